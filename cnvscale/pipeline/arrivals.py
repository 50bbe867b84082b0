"""Sort out what a run was given: samples that come twice, and inputs that cannot be used."""

import re
from dataclasses import replace
from typing import Any

from cnvscale.config import OF_SAMPLES
from cnvscale.errors import CnvscaleError
from cnvscale.pipeline.intake import Arrival
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.alignments import split_index
from cnvscale.store.contents import Sample

STATED = (*OF_SAMPLES, "normal")
_LONGEST_NAME = 70


def statements(sample: Sample) -> dict[str, Any]:
    return {name: value for name in STATED if (value := getattr(sample, name))}


def both_named(one: str, other: str, name: str) -> CnvscaleError:
    return CnvscaleError(
        f"{one} and {other} are both named {name!r}; give each its own name in a sample sheet (--samples)"
    )


def _joined(one: Arrival, other: Arrival) -> Arrival:
    """With all that either says of the sample."""

    def said(of: str) -> dict[str, Any]:
        ours, theirs = ({n: v for n in STATED if (v := getattr(getattr(a, of), n))} for a in (one, other))
        for name in sorted(name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name]):
            raise CnvscaleError(
                f"{one.place} and {other.place} both give {one.sample.name!r}, and differ in its {name}; give it once"
            )
        return ours | theirs

    # Alignments come first, as they can give the scan anew, and then a scan with alleles.
    best = min(one, other, key=lambda arrival: (arrival.input is None, not arrival.sample.alleles))
    return replace(
        best, request=replace(best.request, **said("request")), sample=replace(best.sample, **said("sample"))
    )


def distinct(arrivals: list[Arrival]) -> list[Arrival]:
    """One sample may come twice, as a normal that two folders share."""
    by_name: dict[str, Arrival] = {}
    by_content: dict[str, Arrival] = {}
    for arrival in arrivals:
        name, content = arrival.sample.name, arrival.sample.fingerprint
        if re.search(r"[\x00-\x1f\x7f]", name) or len(name.encode(errors="replace")) > _LONGEST_NAME:
            raise CnvscaleError(
                f"{arrival.place}: the sample's name holds a control character or is over {_LONGEST_NAME} bytes; "
                "give it another in a sample sheet (--samples)"
            )
        if (twin := by_content.setdefault(content, arrival)).sample.name != name:
            raise CnvscaleError(
                f"{twin.place} and {arrival.place}: {twin.sample.name!r} and {name!r} are the same data; give it once"
            )
        if (other := by_name.get(name)) and other.sample.fingerprint != content:
            raise both_named(other.place, arrival.place, name)
        by_name[name] = _joined(other, arrival) if other else arrival
    return list(by_name.values())


def usable(runner: Runner, job: Job, arrivals: list[Arrival], stored: list[Sample]) -> list[Arrival]:
    """Without the tumours whose normals could not be opened.

    A failure under a sample's name keeps that sample out of the run. So where the store has one of that name, the
    failure goes under the input's path, and the stored sample stays.
    """
    names, kept = {sample.name for sample in stored}, []
    labels = {request.name: str(split_index(request.path)[0]) for request in job.requests if request.name}
    for name in names & labels.keys() & runner.failures.keys():
        runner.failures[labels[name]] = runner.failures.pop(name)
    unopened = set(runner.failures) | {labels[name] for name in labels.keys() & runner.failures.keys()}
    for arrival in arrivals:
        name, normal = arrival.sample.name, arrival.request.normal
        if normal and normal not in names and {normal, str(split_index(normal)[0])} & unopened:
            fault = CnvscaleError(f"{arrival.place}: its normal {split_index(normal)[0].name} failed; mend that first")
            runner.fail(arrival.place if name in names else name, fault)
        else:
            kept.append(arrival)
    return kept

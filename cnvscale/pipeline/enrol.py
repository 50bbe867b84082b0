"""Who is in the cohort after a run's arrivals and removals: new samples, new names, and new files for old names."""

import re
from dataclasses import dataclass, replace
from typing import Any

from cnvscale.config import OF_SAMPLES
from cnvscale.errors import CnvscaleError
from cnvscale.pipeline import options
from cnvscale.pipeline.intake import Arrival
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.progress import log
from cnvscale.reads.alignments import split_index
from cnvscale.store.contents import Sample

_LONGEST_NAME = 70
_STATED = (*OF_SAMPLES, "normal")
_NOT_STATED: dict[str, Any] = dict.fromkeys(_STATED) | {"tumour": False}
_MOST_NOTES = 10


@dataclass(frozen=True)
class Enrolment:
    samples: list[Sample]  # in order of name
    new: list[Sample]  # those of them that take no other's place
    replaced: dict[str, Sample]  # by name, what to fall back on if its new scan fails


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
        if (other := by_name.setdefault(name, arrival)).sample.fingerprint != content:
            raise _both_named(other.place, arrival.place, name)
    return list(by_name.values())


def _both_named(one: str, other: str, name: str) -> CnvscaleError:
    return CnvscaleError(
        f"{one} and {other} are both named {name!r}; give each its own name in a sample sheet (--samples)"
    )


def _without(stored: list[Sample], job: Job, failed_before: set[str]) -> list[Sample]:
    for name in sorted(set(job.remove) - {sample.name for sample in stored} - failed_before):
        raise CnvscaleError(f"{job.out}: holds no sample named {name!r}; `cnvscale status` lists them")
    left = [sample for sample in stored if sample.name not in job.remove]
    for sample in left:
        if sample.normal in job.remove:
            raise CnvscaleError(
                f"{job.out}: {sample.normal} is the normal of {sample.name}; remove both, or first call "
                f"{sample.name} again with --forget normal"
            )
    return left


def _statements(sample: Sample) -> dict[str, Any]:
    return {name: value for name in _STATED if (value := getattr(sample, name))}


def _given(job: Job, arrival: Arrival | None, names: dict[str, str]) -> dict[str, Any]:
    """What this run says of a sample. `names` leads from a normal's path to its name."""
    given = {name: _NOT_STATED[name] for name in _STATED if name in job.forget}
    given |= {name: getattr(job.settings, name) for name in OF_SAMPLES if name in job.given_settings}
    if arrival:
        given |= {name: value for name in _STATED if (value := getattr(arrival.request, name)) is not None}
    if normal := given.get("normal"):
        given["normal"] = names.get(str(split_index(normal)[0]), normal)
    return given


def _renames(arrivals: list[Arrival], stored: list[Sample]) -> dict[str, str]:
    """New names by old ones, also of the samples of folders."""
    by_content, names = {sample.fingerprint: sample for sample in stored}, {sample.name for sample in stored}
    olds = [(by_content.get(arrival.sample.fingerprint), arrival) for arrival in arrivals]
    renames = {old.name: new.sample.name for old, new in olds if old and old.name != new.sample.name}
    for old, new in renames.items():
        if new in names and new not in renames:
            raise CnvscaleError(
                f"the file given as {new!r} is that of {old!r}, and {new!r} is another sample; "
                f"choose another name, or first take that one out with `cnvscale remove`"
            )
        log.warning("%s: the same data as %s, which is renamed", new, old)
    return renames


def _arrived(arrival: Arrival, old: Sample | None) -> Sample:
    """Before what this run says of it."""
    new = replace(arrival.sample, row=None)
    if old is None:
        return new
    new = replace(new, **_statements(old) | _statements(new))
    keeps_alleles = old.scan == new.scan or (old.fingerprint == new.fingerprint and not old.counted_against)
    if keeps_alleles and old.alleles:
        new = replace(new, alleles=old.alleles, counted_against=old.counted_against)
    return new


def _check(samples: dict[str, Sample], given: set[str], job: Job, failed: set[str]) -> None:
    folded: dict[str, Sample] = {}
    for sample in samples.values():
        # Some file systems do not tell upper from lower case.
        if (other := folded.setdefault(sample.name.casefold(), sample)) is not sample:
            raise _both_named(other.source, sample.source, sample.name)
        if sample.min_mapq not in (None, job.settings.min_mapq):
            raise CnvscaleError(
                f"{job.out}: {sample.name} was scanned with min_mapq {sample.min_mapq}; keep that, or give its file too"
            )
        normal = sample.normal
        if (
            normal
            and normal not in failed
            and sample.name in given
            and (normal not in samples or samples[normal].normal)
        ):
            raise CnvscaleError(
                f"{sample.source}: its normal {split_index(normal)[0].name!r} is no other, non-tumour sample; "
                "give a sample's name or the path of its alignments"
            )
    job.settings.normal_ploidy(has_tumours=any(sample.is_tumour for sample in samples.values()))


def enrol(
    stored: list[Sample], arrivals: list[Arrival], job: Job, failed: set[str], failed_before: set[str]
) -> Enrolment:
    """Sex, purity and tumour apply to this run's samples, or to all if there are none."""
    stored = _without(stored, job, failed_before)
    renames = _renames(arrivals, stored)
    before = {
        (name := renames.get(s.name, s.name)): replace(
            s, name=name, normal=s.normal and renames.get(s.normal, s.normal)
        )
        for s in stored
    }
    places = [str(split_index(request.path)[0]) for request in job.requests]
    names = {place: request.name or place for place, request in zip(places, job.requests, strict=True)}
    names |= {arrival.place: arrival.sample.name for arrival in arrivals}
    samples, notes = dict(before), []
    for arrival in arrivals:
        name, given = arrival.sample.name, _given(job, arrival, names)
        sample = _arrived(arrival, before.get(name))
        if kept := {option: value for option, value in _statements(sample).items() if option not in given}:
            notes.append(f"{name}: keeps {options.spelled(kept)}")
        samples[name] = replace(sample, **given)
    if not job.requests:
        samples = {name: replace(sample, **_given(job, None, names)) for name, sample in samples.items()}
    _check(samples, {arrival.sample.name for arrival in arrivals}, job, failed)
    for note in notes[:_MOST_NOTES]:
        log.warning("%s; clear one with --forget NAME", note)
    if len(notes) > _MOST_NOTES:
        log.warning("so do %d more samples", len(notes) - _MOST_NOTES)

    normals = {sample.normal for sample in samples.values()}
    everyone = [replace(s, purity=None, tumour=False) if name in normals else s for name, s in sorted(samples.items())]
    replaced = {name: old for name, old in before.items() if old.scan != samples[name].scan}
    for name in replaced:
        log.warning("%s: the input or a scan setting has changed, so it is scanned again", name)
    taken = {*before, *renames}
    return Enrolment(everyone, [sample for sample in everyone if sample.name not in taken], replaced)

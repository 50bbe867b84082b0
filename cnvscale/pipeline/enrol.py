"""Who is in the cohort after a run's arrivals and removals: new samples, new names, and new files for old names."""

from dataclasses import dataclass, replace
from typing import Any

from cnvscale.config import OF_SAMPLES
from cnvscale.errors import CnvscaleError
from cnvscale.pipeline import options
from cnvscale.pipeline.arrivals import STATED, both_named, statements
from cnvscale.pipeline.intake import Arrival
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.progress import log
from cnvscale.reads.alignments import split_index
from cnvscale.storage import Location
from cnvscale.store import format1
from cnvscale.store.contents import Sample
from cnvscale.store.state import State

_NOT_STATED: dict[str, Any] = dict.fromkeys(STATED) | {"tumour": False}
_MOST_NOTES = 10


@dataclass(frozen=True)
class Enrolment:
    samples: list[Sample]  # in order of name
    arrivals: dict[str, Arrival]
    new: list[Sample]  # those of them that take no other's place
    replaced: dict[str, Sample]  # by name, what to fall back on if its new scan fails


def _without(before: State, job: Job) -> list[Sample]:
    known = {*(sample.name for sample in before.samples), *before.leaving, *(before.run.failures if before.run else ())}
    leaving = set(job.remove)
    for name in sorted(leaving - known):
        raise CnvscaleError(f"{job.out}: holds no sample named {name!r}; `cnvscale status` lists them")
    left = [sample for sample in before.samples if sample.name not in leaving]
    for sample in left:
        if sample.normal in leaving:
            raise CnvscaleError(
                f"{job.out}: {sample.normal} is the normal of {sample.name}; remove both, or first call "
                f"{sample.name} again with --forget normal"
            )
    return left


def _given(job: Job, arrival: Arrival | None, names: dict[str, str]) -> dict[str, Any]:
    """What this run says of a sample. `names` leads from a normal's path to its name."""
    given = {name: _NOT_STATED[name] for name in STATED if name in job.forget}
    given |= {name: getattr(job.settings, name) for name in OF_SAMPLES if name in job.given_settings}
    if arrival:
        given |= {name: value for name in STATED if (value := getattr(arrival.request, name)) is not None}
    if normal := given.get("normal"):
        given["normal"] = names.get(str(split_index(normal)[0]), normal)
    return given


def _stored_as(arrivals: list[Arrival], stored: list[Sample]) -> list[Sample | None]:
    """For each arrival, the stored sample with the same data. Format 1 knows that only by a file's path and time."""
    by_content, given = {sample.fingerprint: sample for sample in stored}, {a.sample.name for a in arrivals}
    by_path, names = {s.source: s for s in stored if s.from_format1 and s.name not in given}, {s.name for s in stored}

    def stored_as(arrival: Arrival) -> Sample | None:
        new = arrival.sample
        if new.fingerprint in by_content or new.name in names or not (old := by_path.get(new.source)):
            return by_content.get(new.fingerprint)
        if arrival.input:
            return old if format1.is_file_of(old, arrival.input.stamp) else None
        raise CnvscaleError(
            f"{arrival.place}: {new.name!r} may be {old.name!r}, which version 0.1.0 read from the same path; "
            f"give it that name once, or first take {old.name!r} out with `cnvscale remove`"
        )

    return list(map(stored_as, arrivals))


def _named(arrival: Arrival, old: Sample | None) -> Arrival:
    """Alignments that have only moved keep the name that they were given."""
    if not old or arrival.request.name or not arrival.input:
        return arrival
    has_moved = arrival.is_named_by_header or Location(old.source).name == Location(arrival.sample.source).name
    return replace(arrival, sample=replace(arrival.sample, name=old.name)) if has_moved else arrival


def _renames(arrivals: list[Arrival], olds: list[Sample | None], stored: list[Sample]) -> dict[str, str]:
    """New names by old ones."""
    pairs, names = zip(olds, arrivals, strict=True), {sample.name for sample in stored}
    renames = {old.name: new.sample.name for old, new in pairs if old and old.name != new.sample.name}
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
    if new.from_format1 and not old.from_format1 and new.source == old.source:  # it has been scanned again since
        return replace(old, **statements(new))
    new = replace(new, **statements(old) | statements(new))
    keeps_alleles = old.scan == new.scan or (old.fingerprint == new.fingerprint and not old.counted_against)
    if keeps_alleles and old.alleles:
        new = replace(new, alleles=old.alleles, counted_against=old.counted_against)
    return new


def _fitting(samples: dict[str, Sample], called: set[str], job: Job) -> dict[str, Sample]:
    """Without those that a run with another min_mapq left unfinished."""
    fitting = {}
    for name, sample in samples.items():
        if sample.min_mapq in (None, job.settings.min_mapq):
            fitting[name] = sample
        elif name in called:
            raise CnvscaleError(
                f"{job.out}: {name} was scanned with min_mapq {sample.min_mapq}; keep that, or give its file too"
            )
        else:
            log.warning("%s: left out, as it was begun with min_mapq %d; give it again", name, sample.min_mapq)
    return fitting


def _check(samples: dict[str, Sample], given: set[str]) -> None:
    folded: dict[str, Sample] = {}
    for sample in samples.values():
        # Some file systems do not tell upper from lower case.
        if (other := folded.setdefault(sample.name.casefold(), sample)) is not sample:
            raise both_named(other.source, sample.source, sample.name)
        if (normal := sample.normal) and sample.name in given and (normal not in samples or samples[normal].normal):
            raise CnvscaleError(
                f"{sample.source}: its normal {split_index(normal)[0].name!r} is no other, non-tumour sample; "
                "give a sample's name or the path of its alignments"
            )


def _with_arrivals(before: dict[str, Sample], arrivals: list[Arrival], job: Job) -> dict[str, Sample]:
    """Sex, purity and tumour apply to this run's samples, or to all if there are none."""
    names = {str(split_index(request.path)[0]): request.name for request in job.requests if request.name}
    names |= {arrival.place: arrival.sample.name for arrival in arrivals}
    if not job.requests:
        return {name: replace(sample, **_given(job, None, names)) for name, sample in before.items()}
    said = {arrival.sample.name: _given(job, arrival, names) for arrival in arrivals}
    samples = before | {a.sample.name: _arrived(a, before.get(a.sample.name)) for a in arrivals}
    # One that is now named as a normal has none itself, as when a swapped pair is put right.
    for name in samples.keys() & {given.get("normal") for given in said.values()}:
        samples[name] = replace(samples[name], normal=None)
    notes = []
    for name, given in said.items():
        if kept := {option: value for option, value in statements(samples[name]).items() if option not in given}:
            notes.append(f"{name}: keeps {options.spelled(kept)}; clear one with --forget NAME")
        samples[name] = replace(samples[name], **given)
    for note in notes[:_MOST_NOTES]:
        log.warning("%s", note)
    if len(notes) > _MOST_NOTES:
        log.warning("so do %d more samples", len(notes) - _MOST_NOTES)
    return samples


def enrol(state: State, arrivals: list[Arrival], job: Job) -> Enrolment:
    stored = _without(state, job)
    olds = _stored_as(arrivals, stored)
    arrivals = list(map(_named, arrivals, olds))
    renames, before = _renames(arrivals, olds, stored), {}
    for sample in stored:
        name, normal = renames.get(sample.name, sample.name), sample.normal
        before[name] = replace(sample, name=name, normal=normal and renames.get(normal, normal))
    given = {arrival.sample.name: arrival for arrival in arrivals}
    called = {done.sample.name for done in state.run.called} if state.run else set(before)
    samples = _fitting(_with_arrivals(before, arrivals, job), called | given.keys(), job)
    _check(samples, set(given))

    normals = {sample.normal for sample in samples.values()}
    everyone = [replace(s, purity=None, tumour=False) if name in normals else s for name, s in sorted(samples.items())]
    replaced = {name: old for name, old in before.items() if name in given and old.scan != samples[name].scan}
    for name in replaced:
        log.warning("%s: the input or a scan setting has changed, so it is scanned again", name)
    taken = {*before, *renames}
    return Enrolment(everyone, given, [sample for sample in everyone if sample.name not in taken], replaced)

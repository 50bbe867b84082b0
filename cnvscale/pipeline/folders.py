"""Finished output folders as inputs, whose scans are copied in place of being made."""

import os
from dataclasses import dataclass, replace

from cnvscale.errors import CnvscaleError, DamagedStoreError
from cnvscale.inputs.counts import is_count_file
from cnvscale.inputs.sheet import Request
from cnvscale.pipeline import options
from cnvscale.pipeline.intake import Arrival, passed
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.alignments import split_index
from cnvscale.storage import Location
from cnvscale.store import format1, shards
from cnvscale.store.contents import Reference, Sample
from cnvscale.store.group import write_group
from cnvscale.store.opening import Opened, open_either
from cnvscale.store.schema import SAMPLE_TRACKS
from cnvscale.store.store import ALLELES, SCANS, Store


@dataclass(frozen=True)
class Folder:
    """All that a run needs to know of one, until it copies from it."""

    place: Location
    samples: list[Sample]
    genome: str  # a digest
    options: dict[str, str]
    failed: list[str]


def _may_be_folder(request: Request) -> bool:
    place = split_index(request.path)[0]
    if not place.remote:
        return os.path.isdir(place.url)
    is_named_as_file = place.name.lower().endswith((".bam", ".cram")) or is_count_file(place)
    return not is_named_as_file and not place.url.startswith("http")


def genome_digest(store: Store) -> str:
    return digest(store.genome.names, store.genome.lengths, store.genome.origins, store.genome.bin_size)


def open_folder(place: Location) -> Opened:
    if (opened := open_either(place)) is None or opened.state.run is None:
        raise CnvscaleError(
            f"{place}: this is a folder, and holds no finished run; give a file, or finish `cnvscale call` there"
        )
    return opened


def _describe(_: None, request: Request) -> Folder | None:
    """None for an object that is no folder after all."""
    place = Location.of(request.path)
    if place.remote and open_either(place) is None:
        return None
    store, state, _revision = open_folder(place)
    assert state.run
    called = {done.sample.name for done in state.run.called}
    samples = {sample.name: sample for sample in state.samples if sample.name in called}
    chosen, failed = list(samples.values()), list(state.run.failures)
    if request.name and len(samples) > 1:
        if request.name not in samples:
            raise CnvscaleError(f"{place}: holds several samples, and none is {request.name!r}; name one, or none")
        chosen, failed = [samples[name] for name in (request.name, samples[request.name].normal) if name in samples], []
    return Folder(place, chosen, genome_digest(store), options.comparable(store, state), failed)


def describe(runner: Runner, requests: list[Request]) -> tuple[list[tuple[Request, Folder]], list[Request]]:
    """Those that are folders, and the others."""
    maybe = [request for request in requests if _may_be_folder(request)]
    found = passed(runner, maybe, runner.attempts("open", _describe, None, maybe))
    files = set(requests) - set(maybe) | {request for request, folder in found if folder is None}
    return [(request, folder) for request, folder in found if folder], [r for r in requests if r in files]


def arrivals_of(runner: Runner, found: list[tuple[Request, Folder]], store: Store) -> list[Arrival]:
    """`store` has the genome that they must have."""
    arrivals, genome = [], genome_digest(store)
    for request, folder in found:
        if folder.genome != genome:
            cure = "give its alignments in its place, or call it apart"
            fault = CnvscaleError(f"{folder.place}: has other contigs or bins than {store.root}; {cure}")
            runner.fail(request.name or str(folder.place), fault)
            continue
        if folder.failed:
            log.warning("%s: %s failed there, and cannot be merged", folder.place, ", ".join(folder.failed))
        for sample in folder.samples:
            if (
                request.name and sample is not folder.samples[0]
            ):  # the named one's normal, of which the row says nothing
                arrivals.append(Arrival(Request(request.path), sample, folder=folder.place))
            else:
                arrivals.append(
                    Arrival(request, replace(sample, name=request.name or sample.name), folder=folder.place)
                )
    return arrivals


def convert(source: Store, sample: Sample, target: Store) -> None:
    """A scan of format 1 becomes a group."""
    old, arrays = format1.OldVariables(source, sample, Reference()).with_junctions(), {}
    for name in old.shapes:
        arrays[name] = shards.encode(name, old.read([name])[name], target.block if name in SAMPLE_TRACKS else None)
    write_group(target.folder(SCANS, sample.scan), {"totals": old.totals}, arrays)


def copy_sample(store: Store, job: tuple[Location, Sample]) -> None:
    """Each chunk is checked on the way."""
    (place, sample), source = job, open_folder(job[0]).store
    try:
        if sample.row is not None:
            return convert(source, sample, store)
        # The scan last, as it tells a later run that the sample is here.
        for kind, key in (ALLELES, sample.alleles), (SCANS, sample.scan):
            if key:
                source.group(kind, key).copy_to(store.folder(kind, key))
    except DamagedStoreError as error:
        raise CnvscaleError(f"{error}, into {place}") from None

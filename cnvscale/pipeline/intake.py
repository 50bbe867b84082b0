"""Look at the alignments before anything is written: which they are, what they are called, and whether they fit."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.inputs.sheet import Request
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.reference import Excluded, check_contigs
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.scan import Input
from cnvscale.reads.alignments import open_alignments, split_index, telling_bytes
from cnvscale.reads.fasta import Fasta
from cnvscale.storage import Location
from cnvscale.store.contents import Sample

R = TypeVar("R")

_KEPT_OPEN = 4
# A file that an older scan has read is read again when it is given, and stays usable when it is not.
_SCAN_VERSION = 2


@dataclass(frozen=True)
class Arrival:
    """A sample that this run was given, in alignments, a count table or a folder."""

    request: Request
    sample: Sample
    input: Input | None = None
    layout: str = ""  # a digest of the header's contigs; empty if the store has the sample, and it was not opened
    column: str | None = None
    folder: Location | None = None
    is_named_by_header: bool = False

    @property
    def place(self) -> str:
        return str(split_index(self.request.path)[0])


def _describe(
    context: tuple[Fasta | None, Settings, Excluded], job: tuple[Request, Mapping[str, str], bool]
) -> Arrival:
    """The job has the names of the stored samples that came from this path, by their fingerprints."""
    (fasta, settings, excluded), (request, stored, keep) = context, job
    file, index_file = split_index(request.path)
    size, stamp = file.stat()
    fingerprint = digest(size, *telling_bytes(file, size))

    def named(name: str) -> Sample:
        scan = digest(fingerprint, settings.min_mapq, _SCAN_VERSION)
        return Sample(request.name or name, fingerprint, scan, str(file), settings.min_mapq)

    if fingerprint in stored:
        return Arrival(request, named(stored[fingerprint]), Input(request.path, size, stamp, None))
    opened = _, header, index = open_alignments(file, size, index_file)
    if fasta:
        check_contigs(file, header.names, header.lengths, index.contigs, fasta, settings, excluded)
    sample = named(header.sample or file.name.rpartition(".")[0] or file.name)
    given = Input(request.path, size, stamp, opened if keep else None)
    return Arrival(request, sample, given, digest(header.names, header.lengths), is_named_by_header=bool(header.sample))


def passed(runner: Runner, requests: list[Request], results: list[R | CnvscaleError]) -> list[tuple[Request, R]]:
    """Fails the inputs whose result is a fault, and gives the others."""
    good = []
    for request, result in zip(requests, results, strict=True):
        if isinstance(result, CnvscaleError):
            runner.fail(request.name or str(split_index(request.path)[0]), result)
        else:
            good.append((request, result))
    return good


def describe(
    runner: Runner,
    requests: list[Request],
    fasta: Fasta | None,
    settings: Settings,
    excluded: Excluded,
    stored: list[Sample],
) -> list[Arrival]:
    by_source: dict[str, dict[str, str]] = {}
    for sample in stored:
        by_source.setdefault(sample.source, {})[sample.fingerprint] = sample.name
    jobs = [(r, by_source.get(str(split_index(r.path)[0]), {}), i < _KEPT_OPEN) for i, r in enumerate(requests)]
    results = runner.attempts("open", _describe, (fasta, settings, excluded), jobs)
    return [found for _, found in passed(runner, requests, results)]


def _layout(_: None, given: Input) -> Genome:
    header = given.open()[1]
    return Genome(header.names, header.lengths, np.zeros(len(header.names), np.int64))


def common_genome(runner: Runner, arrivals: list[Arrival]) -> Genome:
    """The contigs of the header that most samples have."""
    counts = Counter(arrival.layout for arrival in arrivals)
    layout = max(counts, key=lambda key: (counts[key], key))
    given = next(arrival.input for arrival in arrivals if arrival.layout == layout and arrival.input)
    return _layout(None, given) if given.opened else runner.one("open", _layout, None, given)

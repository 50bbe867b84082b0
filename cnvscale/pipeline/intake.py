"""Look at the inputs before anything is written: what they are, what they are called, and whether they fit."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.inputs.sheet import Request
from cnvscale.pipeline.job import Job, digest
from cnvscale.pipeline.reference import check_contigs
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.scan import Input
from cnvscale.reads.alignments import open_alignments, split_index
from cnvscale.reads.fasta import Fasta
from cnvscale.store.contents import Sample

_KEPT_OPEN = 4
_LONGEST_NAME = 70
# A file that an older scan has read is read again when it is given, and stays usable when it is not.
_SCAN_VERSION = 2


@dataclass(frozen=True)
class Arrival:
    """A sample that this run was given."""

    request: Request
    name: str
    source: str
    fingerprint: str
    input: Input | None = None
    layout: str = ""  # a digest of the header's contigs; empty if the store has the sample, and it was not opened


def _describe(context: tuple[Fasta | None, Settings], job: tuple[Request, list[Sample], bool]) -> Arrival | str:
    """A fault comes back as its message, as it fails this input alone."""
    (fasta, settings), (request, stored, keep) = context, job
    (file, index_file), min_mapq = split_index(request.path), settings.min_mapq
    try:
        size, stamp = file.stat()
        for sample in stored:
            if sample.fingerprint == digest(request.name or sample.name, stamp, min_mapq, _SCAN_VERSION):
                return Arrival(
                    request, sample.name, str(file), sample.fingerprint, Input(request.path, size, stamp, None)
                )
        opened = _, header, index = open_alignments(file, size, index_file)
        if fasta:
            check_contigs(file, header.names, header.lengths, index.contigs, fasta, settings)
    except CnvscaleError as error:
        return str(error)
    name = request.name or header.sample or file.name.rpartition(".")[0] or file.name
    given = Input(request.path, size, stamp, opened if keep else None)
    layout = digest(header.names, header.lengths.tolist())
    return Arrival(request, name, str(file), digest(name, stamp, min_mapq, _SCAN_VERSION), given, layout)


def describe(runner: Runner, job: Job, fasta: Fasta | None, stored: list[Sample]) -> list[Arrival]:
    by_source: dict[str, list[Sample]] = {}
    for sample in stored:
        by_source.setdefault(sample.source, []).append(sample)
    files = [split_index(request.path)[0] for request in job.requests]
    jobs = [(r, by_source.get(str(files[i]), []), i < _KEPT_OPEN) for i, r in enumerate(job.requests)]
    arrivals = []
    for request, file, found in zip(
        job.requests, files, runner.map("open", _describe, (fasta, job.settings), jobs), strict=True
    ):
        if isinstance(found, str):
            runner.fail(request.name or str(file), CnvscaleError(found))
        else:
            arrivals.append(found)
    return arrivals


def _layout(_: None, given: Input) -> Genome:
    file, index_file = split_index(given.path)
    header = (given.opened or open_alignments(file, given.size, index_file))[1]
    return Genome(header.names, header.lengths, np.zeros(len(header.names), np.int64))


def common_genome(runner: Runner, arrivals: list[Arrival]) -> Genome:
    """The contigs of the header that most samples have."""
    counts = Counter(arrival.layout for arrival in arrivals)
    layout = max(counts, key=lambda key: (counts[key], key))
    given = next(arrival.input for arrival in arrivals if arrival.layout == layout and arrival.input)
    return _layout(None, given) if given.opened else runner.one("open", _layout, None, given)


def check_names(arrivals: list[Arrival], stored: list[Sample]) -> None:
    given = {arrival.name for arrival in arrivals}
    seen: dict[str, Arrival | Sample] = {
        sample.name.casefold(): sample for sample in stored if sample.name not in given
    }
    for arrival in arrivals:
        if re.search(r"[\x00-\x1f\x7f]", arrival.name) or len(arrival.name.encode(errors="replace")) > _LONGEST_NAME:
            raise CnvscaleError(
                f"{arrival.source}: the sample's name holds a control character or is over {_LONGEST_NAME} bytes; "
                "give it another in a sample sheet (--samples)"
            )
        # Some file systems do not tell upper from lower case.
        if (other := seen.setdefault(arrival.name.casefold(), arrival)) is not arrival:
            raise CnvscaleError(
                f"{other.source} and {arrival.source} are both named {arrival.name!r}; "
                "give each its own name in a sample sheet (--samples)"
            )


def _normal_of(request: Request, known: dict[str, str]) -> str | None:
    """The name of its normal, which may have been given by its path."""
    return request.normal and known.get(str(split_index(request.normal)[0]), request.normal)


def enrol(stored: list[Sample], arrivals: list[Arrival], job: Job, failed: set[str]) -> list[Sample]:
    """The manifest with this run's samples in it. Sex, purity and tumour apply to them, or to all if there are none."""
    settings, samples = job.settings, {sample.name: sample for sample in stored}
    sources = [str(split_index(request.path)[0]) for request in job.requests]
    known = {source: request.name or source for source, request in zip(sources, job.requests, strict=True)}
    known |= {arrival.source: arrival.name for arrival in arrivals}
    for arrival in sorted(arrivals, key=lambda arrival: arrival.name):
        name, row = arrival.name, samples[arrival.name].row if arrival.name in samples else len(samples)
        min_mapq, sex = settings.min_mapq if arrival.input else None, arrival.request.sex or settings.sex
        normal, purity = _normal_of(arrival.request, known), arrival.request.purity or settings.purity
        tumour = bool(settings.tumour) if arrival.request.tumour is None else arrival.request.tumour
        samples[name] = Sample(name, row, arrival.fingerprint, arrival.source, min_mapq, sex, purity, normal, tumour)
    if not job.requests:
        samples = {
            n: replace(s, sex=settings.sex or s.sex, purity=settings.purity or s.purity) for n, s in samples.items()
        }
        if settings.tumour is not None:
            samples = {name: replace(sample, tumour=settings.tumour) for name, sample in samples.items()}

    given = {arrival.name for arrival in arrivals}
    for sample in samples.values():
        if sample.min_mapq not in (None, settings.min_mapq):
            raise CnvscaleError(
                f"{job.out}: {sample.name} was scanned with min_mapq {sample.min_mapq}; keep that, or give its file too"
            )
        if (
            (normal := sample.normal)
            and normal not in failed
            and sample.name in given
            and (normal not in samples or samples[normal].normal)
        ):
            raise CnvscaleError(
                f"{sample.source}: its normal {split_index(normal)[0].name!r} is no other, non-tumour sample; "
                "give a sample's name or the path of its alignments"
            )
    normals = {sample.normal for sample in samples.values()}
    return [
        replace(sample, purity=None, tumour=False) if name in normals else sample for name, sample in samples.items()
    ]

"""Bring count tables into the store, in place of a scan."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Bytes, Floats, Ints, Numbers
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.inputs.counts import Binned, as_percent, as_reads, genome_of, read_binned
from cnvscale.methods.events import evidence
from cnvscale.methods.normalise.masks import NO_GC
from cnvscale.pipeline.intake import Arrival
from cnvscale.pipeline.job import Job, digest
from cnvscale.pipeline.reference import check_contigs, contigs_in, gc_of, record_reference, write_annotations
from cnvscale.pipeline.scan import summarise, write_block
from cnvscale.reads.fasta import Fasta
from cnvscale.storage import Location
from cnvscale.store.contents import ReferenceSummary, Sample, ScanSummary
from cnvscale.store.store import Store

_FLAT_GC = 50


@dataclass(frozen=True)
class Counts:
    genome: Genome
    arrivals: list[Arrival]
    columns: dict[str, tuple[Binned, Ints]]
    gc: Bytes | None
    mappability: Bytes | None
    source: str  # of the GC
    is_fasta: bool


def _spread_out(table: Binned, values: Numbers, genome: Genome) -> Floats:
    rows, bins = table.bins_on(genome)
    track = np.full(genome.bins, np.nan)
    track[bins] = values[rows]
    return track


def _annotation(name: str, file: Location | None, tables: list[Binned], genome: Genome) -> Floats | None:
    for table in [read_binned(file)] if file else tables:
        if name in table.annotations or (file and len(table.samples) == 1):
            values = table.annotations[name] if name in table.annotations else next(iter(table.samples.values()))
            return _spread_out(table, values, genome)
    if file:
        raise CnvscaleError(f"{file}: it is unclear which column holds {name}; name that column {name}")
    return None


def _with_true_lengths(genome: Genome, fasta: Fasta, label: Location, settings: Settings) -> Genome:
    """A table need not reach its contigs' ends, and its last bin may run past them."""
    found = match_names(genome.names, fasta.names)
    fits = (found >= 0) & (fasta.lengths[found] > genome.lengths - genome.bin_size)
    lengths = np.where(fits, fasta.lengths[found], genome.lengths)
    check_contigs(label, genome.names, lengths, np.arange(len(lengths)), fasta, settings)
    return replace(genome, lengths=lengths)


def read_counts(job: Job, fasta: Fasta | None) -> Counts:
    tables = [read_binned(Location.of(request.path)) for request in job.requests]
    genome = genome_of(tables)
    if fasta:
        genome = _with_true_lengths(genome, fasta, tables[0].file, job.settings)
    arrivals, columns = [], {}
    for request, table in zip(job.requests, tables, strict=True):
        if not table.samples:
            raise CnvscaleError(f"{table.file}: has no column of counts; add one after contig, start and end")
        for title, values in table.samples.items():
            name = request.name if request.name and len(table.samples) == 1 else title
            if "use" in table.annotations:
                values = np.where(table.annotations["use"] == 0, np.nan, values)
            columns[name] = table, as_reads(values, genome.bin_size, str(table.file))
            table.bins_on(genome)
            fingerprint = digest(name, columns[name][1].tobytes(), table.starts.tobytes())
            arrivals.append(Arrival(request, name, str(table.file), fingerprint))

    given = _annotation("gc", job.gc, tables, genome)
    gc = None if given is None else as_percent(given, NO_GC)
    source = str(job.gc or tables[0].file) if gc is not None else ""
    if gc is None and fasta:
        found, step = contigs_in(fasta, genome), max(10**7 // genome.bin_size, 1)
        pieces = [gc_of(fasta, genome, found, at, min(at + step, genome.bins)) for at in range(0, genome.bins, step)]
        gc, source = np.concatenate(pieces), str(fasta.file)
    mappability = _annotation("mappability", job.mappability, tables, genome)
    return Counts(
        genome,
        arrivals,
        columns,
        gc,
        None if mappability is None else as_percent(mappability, 0),
        source,
        given is None and bool(fasta),
    )


def store_annotations(store: Store, counts: Counts) -> ReferenceSummary:
    gc = np.full(store.genome.bins, _FLAT_GC, np.uint8) if counts.gc is None else counts.gc
    mappability = np.full(len(gc), 100, np.uint8) if counts.mappability is None else counts.mappability
    blocks = [write_annotations(store, i, gc[a:b], mappability[a:b]) for i, (a, b) in enumerate(store.blocks)]
    key = digest(gc.tobytes(), mappability.tobytes())
    return record_reference(store, key, counts.source, blocks, is_fasta=counts.is_fasta)


def store_sample(store: Store, sample: Sample, counts: Counts) -> ScanSummary:
    table, values = counts.columns[sample.name]
    reads = np.nan_to_num(_spread_out(table, values, store.genome), nan=-1).astype(np.int64)
    tracks = np.stack([reads, np.zeros_like(reads), np.full_like(reads, -1)])
    inserts, rows = np.zeros((1, evidence.MAX_INSERT + 1), np.int32), np.zeros(0, evidence.ROW)
    blocks = [write_block(store, sample, i, tracks[:, a:b], {}, inserts, rows) for i, (a, b) in enumerate(store.blocks)]
    return summarise(store, sample, blocks)

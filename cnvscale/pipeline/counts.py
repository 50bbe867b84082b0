"""Bring count tables into the store, in place of a scan. Each is read by a task: to check it, and to store it."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Bytes, Floats, Ints, Numbers
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.inputs.counts import Binned, as_percent, as_reads, genome_of, read_binned
from cnvscale.inputs.sheet import Request
from cnvscale.methods.normalise.masks import NO_GC
from cnvscale.pipeline.intake import Arrival, passed
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.reference import Excluded, check_contigs
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.fasta import Fasta
from cnvscale.storage import Location
from cnvscale.store.contents import Sample
from cnvscale.store.scans import new_block, whole_scan
from cnvscale.store.store import Store

_MISSING = {"gc": NO_GC, "mappability": 0}


@dataclass(frozen=True)
class Table:
    """What is kept of one until it is read again."""

    file: Location
    genome: Genome
    arrivals: list[Arrival]
    annotations: list[str]


def _spread_out(table: Binned, values: Numbers, genome: Genome) -> Floats:
    rows, bins = table.bins_on(genome)
    track = np.full(genome.bins, np.nan)
    track[bins] = values[rows]
    return track


def _reads(table: Binned, column: str, bin_size: int) -> Ints:
    values = table.samples[column]
    if "use" in table.annotations:
        values = np.where(table.annotations["use"] == 0, np.nan, values)
    return as_reads(values, bin_size, str(table.file))


def _fingerprint(table: Binned, reads: Ints) -> str:
    return digest(table.contigs, table.starts.astype(np.int64), reads)


def _describe(_: None, request: Request) -> Table:
    table = read_binned(Location.of(request.path))
    genome, arrivals = genome_of([table]), []
    if not table.samples:
        raise CnvscaleError(f"{table.file}: has no column of counts; add one after contig, start and end")
    table.bins_on(genome)
    for column in table.samples:
        name = request.name if request.name and len(table.samples) == 1 else column
        content = _fingerprint(table, _reads(table, column, genome.bin_size))
        arrivals.append(Arrival(request, Sample(name, content, content, str(table.file)), column=column))
    return Table(table.file, genome, arrivals, list(table.annotations))


def describe(runner: Runner, requests: list[Request]) -> list[Table]:
    return [table for _, table in passed(runner, requests, runner.attempts("open", _describe, None, requests))]


def _lengths_on(genome: Genome, table: Table, other: object) -> Ints:
    """How far a table reaches on each contig of a genome, whose bins it must have."""
    found, lengths = match_names(table.genome.names, genome.names), np.zeros(len(genome.names), np.int64)
    if (found < 0).any():
        raise CnvscaleError(f"{table.file}: has contigs that {other} lacks; bin all files alike")
    if table.genome.bin_size != genome.bin_size or (table.genome.origins != genome.origins[found]).any():
        raise CnvscaleError(
            f"{table.file}: its bins do not all lie on one grid of {genome.bin_size:,} bp; bin all files alike"
        )
    lengths[found] = table.genome.lengths
    return lengths


def true_lengths(genome: Genome, fasta: Fasta) -> Ints:
    """A table need not reach its contigs' ends, and its last bin may run past them."""
    found = match_names(genome.names, fasta.names)
    fits = (found >= 0) & (fasta.lengths[found] > genome.lengths - genome.bin_size)
    return np.where(fits, fasta.lengths[found], genome.lengths)


def common_genome(tables: list[Table], fasta: Fasta | None, settings: Settings, excluded: Excluded) -> Genome:
    first = tables[0]
    lengths = np.max([_lengths_on(first.genome, table, first.file.name) for table in tables], axis=0)
    genome = replace(first.genome, lengths=lengths)
    if fasta:
        genome = replace(genome, lengths=true_lengths(genome, fasta))
        check_contigs(first.file, genome.names, genome.lengths, np.arange(len(lengths)), fasta, settings, excluded)
    return genome


def check_fit(tables: list[Table], store: Store) -> None:
    genome = store.genome
    for table in tables:
        try:
            fits = bool((_lengths_on(genome, table, store.root) < genome.lengths + genome.bin_size).all())
        except CnvscaleError:
            fits = False
        if not fits:
            raise CnvscaleError(
                f"{store.root}: holds samples with other contigs or bins than {table.file}; choose a new output folder"
            )


def read_annotation(context: tuple[Genome, str], file: Location) -> Bytes:
    """GC or mappability, from the column of that name or from a file that has only one."""
    (genome, name), table = context, read_binned(file)
    if name not in table.annotations and len(table.samples) != 1:
        raise CnvscaleError(f"{file}: it is unclear which column holds {name}; name that column {name}")
    values = table.annotations[name] if name in table.annotations else next(iter(table.samples.values()))
    return as_percent(_spread_out(table, values, genome), _MISSING[name])


def store_table(store: Store, arrivals: list[Arrival]) -> None:
    """Some columns of one table."""
    table = read_binned(Location.of(arrivals[0].request.path))
    for arrival in arrivals:
        values = _reads(table, arrival.column, store.genome.bin_size) if arrival.column in table.samples else None
        if values is None or _fingerprint(table, values) != arrival.sample.fingerprint:
            raise CnvscaleError(f"{table.file}: the file changed while it was read; run again once it is complete")
        store_reads(store, arrival.sample.scan, np.nan_to_num(_spread_out(table, values, store.genome), nan=-1))


def store_reads(store: Store, key: str, reads: Numbers) -> None:
    def counts(start: int, stop: int) -> Ints:
        return np.stack([reads[start:stop], np.zeros(stop - start), np.full(stop - start, -1)]).astype(np.int64)

    whole_scan(store, (new_block(store, i, counts(*bins)) for i, bins in enumerate(store.blocks))).write(store, key)

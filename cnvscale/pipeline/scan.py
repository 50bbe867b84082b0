"""The plan and scan stages: from one sample's alignments to its chunks and completion records."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from cnvscale.arrays import Flags, Ints, Records
from cnvscale.config import Settings
from cnvscale.contigs import never_called
from cnvscale.errors import CnvscaleError
from cnvscale.pipeline.alleles import Counting
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.reference import Checksums, check_contigs
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.alignments import Alignments, open_alignments, split_index
from cnvscale.reads.header import Header
from cnvscale.reads.index import Index
from cnvscale.reads.probe import check_read_kind, probe
from cnvscale.reads.scan import Scan, byte_ranges, rules_for
from cnvscale.reads.walker import Rules
from cnvscale.store import records
from cnvscale.store.alleles import SampleAlleles
from cnvscale.store.contents import AlleleBlock, AlleleSummary, BlockSummary, Sample, ScanSummary
from cnvscale.store.schema import SAMPLE_TRACKS
from cnvscale.store.store import Store

Opened = tuple[Alignments, Header, Index]
Scanned = tuple[BlockSummary, AlleleBlock | None]


@dataclass(frozen=True)
class Input:
    path: str
    size: int
    stamp: str
    opened: Opened | None  # kept for the first few samples only, as it can take megabytes


@dataclass(frozen=True)
class Plan:
    alignments: Alignments
    rules: Rules
    ranges: list[Ints]  # per block
    checksums: dict[str, str]


def plan(context: tuple[Store, Settings, bool], given: Input) -> Plan:
    store, settings, whole_genome = context
    file, index_file = split_index(given.path)
    alignments, header, index = given.opened or open_alignments(file, given.size, index_file)
    check_contigs(file, header.names, header.lengths, index.contigs, store.genome, settings)
    rules = probe(alignments, index, rules_for(header, store.genome, settings.min_mapq), whole_genome=whole_genome)
    names = [header.names[contig] for contig in index.contigs if header.names[contig] in header.checksums]
    checksums = {name: header.checksums[name] for name in compress(names, ~never_called(names, settings))}
    return Plan(alignments, rules, byte_ranges(index, rules, store.genome, store.blocks), checksums)


def write_block(
    store: Store, sample: Sample, block: int, counts: Ints, totals: dict[str, int], inserts: Ints, rows: Records
) -> BlockSummary:
    genome, (start, stop) = store.genome, store.blocks[block]
    checksums = store.write_chunks(sample.row, block, dict(zip(SAMPLE_TRACKS, counts, strict=True)))
    reads = counts[0].clip(0)
    contigs, first, _ = genome.pieces(start, stop)
    windows = np.arange(start - start % genome.tile, stop, genome.tile)
    summary = BlockSummary(
        checksums,
        totals,
        inserts,
        contigs[np.add.reduceat(reads, first - start) > 0],
        start // genome.tile,
        np.add.reduceat(reads, (windows - start).clip(0)),
    )
    store.put(f"scans/{sample.fingerprint}/{block}", summary, rows=rows)
    return summary


def scan_block(context: tuple[Store, Sample, Alignments, Rules, Counting | None], job: tuple[int, Ints]) -> Scanned:
    (store, sample, alignments, rules, counting), (block, ranges) = context, job
    bins = store.blocks[block]
    scan = Scan(alignments, rules, *bins, counting.reference.around(*bins) if counting and len(ranges) else b"")
    for first, last in ranges.tolist():
        scan.read(first, last)
    alleles = counting.write_block(SampleAlleles(store, sample), block, scan.alleles) if counting else None
    return write_block(store, sample, block, scan.tally.counts, scan.totals, scan.tally.inserts, scan.rows), alleles


def _finished_block(context: tuple[Store, Sample, Counting | None], block: int) -> Scanned | None:
    """None if it lacks the alleles that are wanted."""
    store, sample, counting = context
    alleles = SampleAlleles(store, sample).block(block) if counting else None
    if counting and (alleles is None or alleles.fingerprint != counting.fingerprint):
        return None
    return records.build(BlockSummary, store.required(f"scans/{sample.fingerprint}/{block}")), alleles


def summarise(store: Store, sample: Sample, blocks: list[BlockSummary], outward: Flags | None = None) -> ScanSummary:
    genome = store.genome
    has_reads = np.zeros(len(genome.names), bool)
    window_reads = np.zeros(-(-genome.bins // genome.tile), np.int64)
    for block in blocks:
        has_reads[block.contigs] = True
        window_reads[block.first_window : block.first_window + len(block.window_reads)] += block.window_reads
    totals = {name: sum(block.totals[name] for block in blocks) for name in blocks[0].totals}
    inserts = np.zeros(blocks[0].inserts.shape, np.int64)
    for block in blocks:
        inserts += block.inserts
    if totals:
        check_read_kind(sample.source, totals)
    checksums = np.array([block.checksums for block in blocks])
    outward = np.zeros(len(inserts), bool) if outward is None else outward
    summary = ScanSummary(checksums, totals, inserts, outward, has_reads, window_reads)
    store.put(f"scans/{sample.fingerprint}/summary", summary)
    return summary


def _stamp(_: None, path: str) -> str:
    return split_index(path)[0].stat()[1]


def scan_sample(
    runner: Runner,
    store: Store,
    sample: Sample,
    given: Input,
    finished: list[int],
    checksums: Checksums | None,
    counting: Counting | None,
    job: Job,
) -> tuple[ScanSummary, AlleleSummary | None]:
    planned = runner.one("plan", plan, (store, job.settings, not job.regions), given, sample.name)
    if checksums:
        checksums.verify(sample.source, planned.checksums)
    resumed = runner.map("resume", _finished_block, (store, sample, counting), finished)
    blocks = {block: found for block, found in zip(finished, resumed, strict=True) if found}
    if counting:
        SampleAlleles(store, sample).withdraw()
    # The longest first, so that no core waits for one late task.
    jobs = sorted(
        ((block, ranges) for block, ranges in enumerate(planned.ranges) if block not in blocks),
        key=lambda task: -np.diff(task[1]).sum(),
    )
    context = store, sample, planned.alignments, planned.rules, counting
    runner.import_early("sklearn.svm")
    scanned = runner.map("scan", scan_block, context, jobs, sample.name, lambda block: block[0].totals["records"])
    blocks |= {block: summary for (block, _), summary in zip(jobs, scanned, strict=True)}
    if runner.one("plan", _stamp, None, given.path) != given.stamp:
        raise CnvscaleError(f"{sample.source}: the file changed while it was read; run again once it is complete")
    summaries, alleles = zip(*(blocks[block] for block in range(len(store.blocks))), strict=True)
    counted = SampleAlleles(store, sample).finish(AlleleSummary.of("scan", list(alleles))) if counting else None
    return summarise(store, sample, list(summaries), planned.rules.outward), counted

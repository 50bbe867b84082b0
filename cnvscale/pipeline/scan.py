"""The plan and scan stages: from one sample's alignments to its groups in the store."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from cnvscale.arrays import Flags, Ints
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.methods.witnesses import Witnesses
from cnvscale.pipeline.job import Job, digest
from cnvscale.pipeline.reference import Excluded, check_contigs
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.alignments import Alignments, open_alignments, split_index
from cnvscale.reads.collector import FlatReference
from cnvscale.reads.header import Header
from cnvscale.reads.index import Index
from cnvscale.reads.probe import check_read_kind, probe
from cnvscale.reads.scan import Scan, byte_ranges, rules_for
from cnvscale.reads.walker import Rules
from cnvscale.reads.witnesses import take_witnesses
from cnvscale.store.contents import Sample
from cnvscale.store.scans import Waiting, new_allele_block, new_block, whole_scan, write_alleles
from cnvscale.store.store import SCANS, Store

Opened = tuple[Alignments, Header, Index]


@dataclass(frozen=True)
class Input:
    path: str
    size: int
    stamp: str
    opened: Opened | None  # kept for the first few samples only, as it can take megabytes

    def open(self) -> Opened:
        file, index_file = split_index(self.path)
        return self.opened or open_alignments(file, self.size, index_file)


@dataclass(frozen=True)
class Plan:
    alignments: Alignments
    rules: Rules
    ranges: list[Ints]  # per block


def examine(context: tuple[Store, Settings, Excluded, Flags], given: Input) -> Witnesses:
    """Refuses a header that does not fit the store. The flags tell the contigs that may be called."""
    (store, settings, excluded, called), (alignments, header, index) = context, given.open()
    check_contigs(alignments.file, header.names, header.lengths, index.contigs, store.genome, settings, excluded)
    return take_witnesses(alignments, header, index, store.genome, called)


def plan(context: tuple[Store, Settings, bool], given: Input) -> Plan:
    (store, settings, whole_genome), (alignments, header, index) = context, given.open()
    rules = probe(alignments, index, rules_for(header, store.genome, settings.min_mapq), whole_genome=whole_genome)
    return Plan(alignments, rules, byte_ranges(index, rules, store.genome, store.blocks))


@dataclass(frozen=True)
class Counting:
    """What a scan needs to count alleles."""

    reference: FlatReference
    key: str  # of the store's reference

    def key_for(self, sample: Sample) -> str:
        return digest(sample.scan, self.key)


@dataclass(frozen=True)
class Scanning:
    store: Store
    sample: Sample
    counting: Counting | None

    @property
    def depth(self) -> Waiting:
        return Waiting(self.store, self.sample.scan)

    @property
    def alleles(self) -> Waiting:
        return Waiting(self.store, f"{self.sample.scan}-{self.counting and self.counting.key}")


def scan_block(context: tuple[Scanning, Alignments, Rules], job: tuple[int, Ints]) -> int:
    """Gives the number of records."""
    (scanning, alignments, rules), (block, ranges) = context, job
    store, counting, bins = scanning.store, scanning.counting, scanning.store.blocks[block]
    scan = Scan(alignments, rules, *bins, counting.reference.around(*bins) if counting and len(ranges) else b"")
    for first, last in ranges.tolist():
        scan.read(first, last)
    if counting:
        scanning.alleles.put(block, new_allele_block(store, scan.alleles.pileup.mismatches, scan.alleles.snps()))
    scanning.depth.put(block, new_block(store, block, scan.tally.counts, scan.totals, scan.inserts, scan.rows))
    return scan.totals["records"]


def _is_finished(scanning: Scanning, block: int) -> bool:
    return scanning.depth.is_whole(block) and (not scanning.counting or scanning.alleles.is_whole(block))


def _pack(context: tuple[Scanning, Input, Flags, Witnesses], kind: str) -> None:
    scanning, given, outward, witnesses = context
    store, sample = scanning.store, scanning.sample
    if split_index(given.path)[0].stat()[1] != given.stamp:
        scanning.depth.remove()
        raise CnvscaleError(f"{sample.source}: the file changed while it was read; run again once it is complete")
    if kind == SCANS:
        whole = whole_scan(store, scanning.depth.blocks(), outward)
        check_read_kind(sample.source, whole.totals)
        whole.write(store, sample.scan, witnesses)
    elif scanning.counting:
        counted = scanning.alleles.allele_blocks()
        snps = np.concatenate([block.snps for block in counted])
        write_alleles(store, scanning.counting.key_for(sample), snps, counted)


def _remove(_: None, blocks: Waiting) -> None:
    blocks.remove()


def scan_sample(
    runner: Runner, scanning: Scanning, given: Input, kinds: list[str], witnesses: Witnesses, job: Job
) -> None:
    """`kinds` are the groups that the store lacks: the scan, its alleles, or both."""
    name, progress = scanning.sample.name, runner.progress
    progress.advance(name, "plan")
    has_regions = bool(job.regions) or "region" in job.kept
    planned = runner.one("plan", plan, (scanning.store, job.settings, not has_regions), given)
    listed = sorted(scanning.depth.listed())
    finished = set(compress(listed, runner.map("resume", _is_finished, scanning, listed)))
    # The longest first, so that no core waits for one late task.
    jobs = sorted(
        ((block, ranges) for block, ranges in enumerate(planned.ranges) if block not in finished),
        key=lambda task: -np.diff(task[1]).sum(),
    )
    runner.import_early("sklearn.svm")
    progress.advance(name, "scan")
    context = scanning, planned.alignments, planned.rules
    runner.map("scan", scan_block, context, jobs, lambda records, done: progress.advance(name, "scan", done, records))
    runner.map("pack", _pack, (scanning, given, planned.rules.outward, witnesses), kinds)
    runner.map("pack", _remove, None, [scanning.depth, scanning.alleles])

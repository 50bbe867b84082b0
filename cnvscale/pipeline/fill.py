"""Bring the store up to date with the inputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from cnvscale.errors import CnvscaleError
from cnvscale.pipeline import counts, folders
from cnvscale.pipeline.alleles import store_given
from cnvscale.pipeline.prepare import Prepared
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.reference import Checksums, check_contigs
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.scan import Counting, Scanning, scan_sample
from cnvscale.reads.collector import flat_reference
from cnvscale.store.contents import Reference, Sample
from cnvscale.store.state import Run
from cnvscale.store.store import ALLELES, SCANS


@dataclass(frozen=True)
class Filler:
    runner: Runner
    prepared: Prepared
    reference: Reference
    last: Run | None
    broken: set[str]  # the keys of damaged scans and alleles; those that are made anew leave it

    @cached_property
    def _vouched(self) -> set[str]:
        """The groups of the last run, which need no look."""
        called = [done.sample for done in self.last.called if done.sample.row is None] if self.last else []
        return {key for sample in called for key in (sample.scan, sample.alleles)}

    @cached_property
    def _checksums(self) -> Checksums | None:
        return Checksums(self.runner, self.prepared.fasta) if self.prepared.fasta else None

    @cached_property
    def _counting(self) -> Counting | None:
        fasta, genome = self.prepared.fasta, self.prepared.store.genome
        return (
            Counting(flat_reference(fasta, genome), self.reference.key) if fasta and self.prepared.job.alleles else None
        )

    def _has(self, kind: str, key: str) -> bool:
        return key not in self.broken and (key in self._vouched or self.prepared.store.find(kind, key) is not None)

    def _store_tables(self, samples: list[Sample]) -> None:
        arrivals, store = self.prepared.arrivals, self.prepared.store
        given = [arrivals[s.name] for s in samples if s.name in arrivals and arrivals[s.name].sample.scan == s.scan]
        given = [arrival for arrival in given if arrival.column is not None]
        there = store.root.each(lambda arrival: self._has(SCANS, arrival.sample.scan), given)
        todo = sorted((a for a, has in zip(given, there, strict=True) if not has), key=lambda a: a.request.path)
        tables = [list(columns) for _, columns in groupby(todo, lambda arrival: arrival.request.path)]
        for columns, fault in zip(tables, self.runner.attempts("scan", counts.store_table, store, tables), strict=True):
            self.runner.sorted_out({arrival.sample.name: fault for arrival in columns})
            self.broken.difference_update(arrival.sample.scan for arrival in columns if not fault)

    def _check_reference(self, sample: Sample) -> None:
        store, fasta, last = self.prepared.store, self.prepared.fasta, self.last
        if fasta and not (last and last.reference.key == self.reference.key and sample.scan in self._vouched):
            needed = np.flatnonzero(store.group(SCANS, sample.scan).read("contig_has_reads"))
            lengths = counts.true_lengths(store.genome, fasta) if sample.min_mapq is None else store.genome.lengths
            check_contigs(sample.source, store.genome.names, lengths, needed, fasta, self.prepared.job.settings)

    def _one(self, sample: Sample) -> Sample | None:
        """With the alleles that it now has. None if it has no scan, and no file to make one from."""
        store, arrival = self.prepared.store, self.prepared.arrivals.get(sample.name)
        if arrival and arrival.sample.scan != sample.scan:
            arrival = None
        if arrival and arrival.folder:
            theirs = [(SCANS, sample.scan), (ALLELES, arrival.sample.alleles)]
            if not all(self._has(*group) for group in theirs if group[1]):
                self.runner.one("copy", folders.copy_sample, store, (arrival.folder, arrival.sample))
                self.broken.difference_update(key for _, key in theirs)

        counting = self._counting if sample.min_mapq is not None else None
        if sample.alleles and not sample.counted_against:
            counting = None
        wanted = {SCANS: sample.scan} | ({ALLELES: counting.key_for(sample)} if counting else {})
        lacking = [kind for kind, key in wanted.items() if not self._has(kind, key)]
        if SCANS not in lacking:
            self._check_reference(sample)
        if lacking and arrival and arrival.input:
            if SCANS not in lacking:
                log.warning("%s: has no allele counts for this reference, so it is scanned again", sample.name)
            scanning = Scanning(store, sample, counting)
            scan_sample(self.runner, scanning, arrival.input, lacking, self._checksums, self.prepared.job)
            self.broken.difference_update(wanted.values())
            lacking = []
        if counting and ALLELES not in lacking:
            sample = replace(sample, alleles=wanted[ALLELES], counted_against=counting.key)
        if self.broken & {sample.scan, sample.alleles}:
            raise CnvscaleError(
                f"{store.root}: the counts of {sample.name} are damaged or missing; give {sample.source} again"
                + ", with its --alleles" * (sample.alleles in self.broken and not sample.counted_against)
            )
        if SCANS in lacking:
            log.warning("%s: left out, as its scan is not finished and %s was not given", sample.name, sample.source)
            return None
        if lacking:
            log.warning(
                "%s: has no allele counts for this reference; give %s to count them", sample.name, sample.source
            )
        return sample

    def fill(self, samples: list[Sample]) -> dict[str, Sample]:
        """Scan or copy what the store lacks. Gives the samples that it then holds."""
        if given := self.prepared.alleles:
            samples = store_given(self.runner, self.prepared.store, samples, given, self.broken)
            self.broken.difference_update(sample.alleles for sample in samples if sample.name in given.samples)
        self._store_tables(samples)
        by_name = {sample.name: sample for sample in samples}
        found = self.runner.each_sample(lambda name: self._one(by_name[name]), list(by_name))
        return {name: sample for name, sample in found.items() if sample}

"""Bring the store up to date with the inputs."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from cnvscale.arrays import Flags
from cnvscale.errors import CnvscaleError, attempt
from cnvscale.methods.witnesses import Witnesses
from cnvscale.pipeline import counts, folders
from cnvscale.pipeline.alleles import store_given
from cnvscale.pipeline.intake import Arrival
from cnvscale.pipeline.options import about_options
from cnvscale.pipeline.prepare import Prepared
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.reference import FastaCheck, SharedReference, check_contigs, wholly_excluded
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.scan import Counting, Scanning, examine, scan_sample
from cnvscale.reads.collector import flat_reference
from cnvscale.store.contents import Reference, Sample
from cnvscale.store.scans import witnesses_of
from cnvscale.store.state import Run
from cnvscale.store.store import ALLELES, SCANS

_OF_CONTIGS = ("exclude", "skip_contigs", "autosomes", "x_contig", "y_contig")  # the options that say which are called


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
    def _called(self) -> Flags:
        return ~self.prepared.roles.skipped & ~wholly_excluded(
            self.prepared.store.genome, self.prepared.options.excluded
        )

    @cached_property
    def _fasta_check(self) -> FastaCheck | None:
        fasta = self.prepared.fasta
        return FastaCheck(self.runner, fasta, self.prepared.store.genome, self._called) if fasta else None

    @cached_property
    def _is_checked(self) -> bool:
        """Whether the last run had this very FASTA, and called these contigs. The key would tell only its GC."""
        last, prepared = self.last, self.prepared
        if not last or last.reference != self.reference:
            return False
        then, now = last.about.get("settings", {}), about_options(prepared.job)
        return all(then.get(name) == now.get(name) for name in _OF_CONTIGS)

    @cached_property
    def _counting(self) -> Counting | None:
        fasta, genome = self.prepared.fasta, self.prepared.store.genome
        return (
            Counting(flat_reference(fasta, genome), self.reference.key) if fasta and self.prepared.job.alleles else None
        )

    def _has(self, kind: str, key: str) -> bool:
        return key not in self.broken and (key in self._vouched or self.prepared.store.find(kind, key) is not None)

    def _store_tables(self, samples: list[Sample]) -> None:
        arrivals, store = self.prepared.enrolment.arrivals, self.prepared.store
        given = [arrivals[s.name] for s in samples if s.name in arrivals and arrivals[s.name].sample.scan == s.scan]
        given = [arrival for arrival in given if arrival.column is not None]
        there = store.root.each(lambda arrival: self._has(SCANS, arrival.sample.scan), given)
        todo = sorted((a for a, has in zip(given, there, strict=True) if not has), key=lambda a: a.request.path)
        tables = [list(columns) for _, columns in groupby(todo, lambda arrival: arrival.request.path)]
        for columns, fault in zip(tables, self.runner.attempts("scan", counts.store_table, store, tables), strict=True):
            self.runner.sorted_out({arrival.sample.name: fault for arrival in columns})
            self.broken.difference_update(arrival.sample.scan for arrival in columns if not fault)

    def _arrival(self, sample: Sample) -> Arrival | None:
        arrival = self.prepared.enrolment.arrivals.get(sample.name)
        return arrival if arrival and arrival.sample.scan == sample.scan else None

    def _copy(self, sample: Sample) -> None:
        if (arrival := self._arrival(sample)) and arrival.folder:
            theirs = [(SCANS, sample.scan), (ALLELES, arrival.sample.alleles)]
            if not all(self._has(*group) for group in theirs if group[1]):
                self.runner.one("copy", folders.copy_sample, self.prepared.store, (arrival.folder, arrival.sample))
                self.broken.difference_update(key for _, key in theirs)

    def _witnesses(self, sample: Sample) -> Witnesses:
        """From its scan or else its file, whose contigs are checked on the way."""
        prepared, arrival = self.prepared, self._arrival(sample)
        store, fasta, settings, excluded = prepared.store, prepared.fasta, prepared.job.settings, prepared.excluded
        if not self._has(SCANS, sample.scan):
            if not (arrival and arrival.input):
                return Witnesses()
            self.runner.progress.advance(sample.name, "plan")
            return self.runner.one("plan", examine, (store, settings, excluded, ~prepared.roles.skipped), arrival.input)
        scan = store.group(SCANS, sample.scan)
        if fasta:
            needed = np.flatnonzero(scan.read("contig_has_reads"))
            lengths = counts.true_lengths(store.genome, fasta) if sample.min_mapq is None else store.genome.lengths
            check_contigs(sample.source, store.genome.names, lengths, needed, fasta, settings, excluded)
        return witnesses_of(scan)

    def _check_reference(self, samples: dict[str, Sample]) -> dict[str, Witnesses]:
        """Fails those that do not fit the FASTA, or the samples before them. Gives the witnesses that it has heard."""
        runner, store, given = (
            self.runner,
            self.prepared.store,
            {n: i for i, n in enumerate(self.prepared.enrolment.arrivals)},
        )
        old = {name for name, s in samples.items() if s.scan in self._vouched and s.scan not in self.broken}
        settled = old if self._is_checked else set()
        order = sorted(set(samples) - settled, key=lambda name: (name not in old, given.get(name, -1), name))
        heard = runner.each_sample(lambda name: self._witnesses(samples[name]), order)

        shared = SharedReference(store.genome, self._called)
        wanted = {contig for each in heard.values() for contig in each.checksums if self._called[contig]}
        for name in sorted(settled):  # they agree with each other, so the first has mostly all that is wanted
            if wanted <= shared.checksums.keys():
                break
            shared.add(name, witnesses_of(store.group(SCANS, samples[name].scan)).checksums)
        if check := self._fasta_check:
            runner.each_sample(lambda n: check.verify(samples[n].source, heard[n], shared.checksums), list(heard))
        for name in (name for name in heard if name not in runner.failures):
            runner.sorted_out({name: attempt(shared.admit, name, samples[name].source, heard[name].checksums)})
        return heard

    def _one(self, sample: Sample, witnesses: Witnesses) -> Sample | None:
        """With the alleles that it now has. None if it has no scan, and no file to make one from."""
        store, arrival = self.prepared.store, self._arrival(sample)
        counting = self._counting if sample.min_mapq is not None else None
        if sample.alleles and not sample.counted_against:
            counting = None
        wanted = {SCANS: sample.scan} | ({ALLELES: counting.key_for(sample)} if counting else {})
        lacking = [kind for kind, key in wanted.items() if not self._has(kind, key)]
        if lacking and arrival and arrival.input:
            if SCANS not in lacking:
                log.warning("%s: has no allele counts for this reference, so it is scanned again", sample.name)
            scanning = Scanning(store, sample, counting)
            scan_sample(self.runner, scanning, arrival.input, lacking, witnesses, self.prepared.job)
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
        self.runner.each_sample(lambda name: self._copy(by_name[name]), list(by_name))
        heard = self._check_reference(by_name)
        found = self.runner.each_sample(lambda n: self._one(by_name[n], heard.pop(n, Witnesses())), list(by_name))
        return {name: sample for name, sample in found.items() if sample}

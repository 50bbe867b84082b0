"""A sample's allele counts in the store. They have completion records of their own, as they can come and go."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Ints, Records
from cnvscale.methods.alleles.snps import DEPTHS, NO_SNPS, SNP
from cnvscale.store import records
from cnvscale.store.contents import AlleleBlock, AlleleSummary, Sample
from cnvscale.store.schema import MISMATCHES
from cnvscale.store.store import Store


@dataclass(frozen=True)
class SampleAlleles:
    store: Store
    sample: Sample

    def _name(self, part: int | str) -> str:
        return f"{self.sample.alleles_folder}/{part}"

    def summary(self) -> AlleleSummary | None:
        return self.store.get(self._name("summary"), AlleleSummary)

    def finish(self, summary: AlleleSummary) -> AlleleSummary:
        self.store.put(self._name("summary"), summary)
        return summary

    def withdraw(self) -> None:
        """Before any block is written anew."""
        (self.store.root / "records" / self._name("summary")).remove()

    def remove(self) -> None:
        self.withdraw()
        (self.store.root / "records" / self.sample.alleles_folder).remove_folder()
        (self.store.root / f"{MISMATCHES}/c/{self.sample.row}").remove_folder()

    def write_block(self, block: int, about: AlleleBlock, snps: Records) -> AlleleBlock:
        # By column, and positions as steps, they take half the space.
        steps = np.diff(snps["at"], prepend=0)
        self.store.put(self._name(block), about, steps=steps, **{name: snps[name] for name in DEPTHS})
        return about

    def block(self, block: int) -> AlleleBlock | None:
        return self.store.get(self._name(block), AlleleBlock)

    def _block_snps(self, block: int, summary: AlleleSummary) -> Records:
        fields = self.store.required(name := self._name(block))
        if records.build(AlleleBlock, fields).fingerprint != summary.fingerprint:
            raise self.store.damaged(f"records/{name}", name)
        snps = np.empty(len(fields["steps"]), SNP)
        snps["at"] = np.cumsum(fields["steps"])
        for column in DEPTHS:
            snps[column] = fields[column]
        return snps

    def snps(self, start: int, stop: int, summary: AlleleSummary) -> Records:
        store = self.store
        parts = store.root.each(lambda block: self._block_snps(block, summary), store.blocks_of(start, stop))
        snps = np.concatenate([NO_SNPS, *parts])
        first, last = np.searchsorted(snps["at"], np.array([start, stop]) * store.genome.bin_size)
        return snps[first:last]

    def mismatches(self, start: int, stop: int, summary: AlleleSummary) -> Ints:
        return self.store.read_tracks(start, stop, self.sample, {MISMATCHES: summary.checksums})[MISMATCHES]

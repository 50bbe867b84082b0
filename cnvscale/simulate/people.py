"""People of one population, each with phased SNPs on the chromosomes of two parents."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Bytes, Flags, Floats, Ints
from cnvscale.simulate.sample import Sequences

_HETEROZYGOUS, _HOMOZYGOUS = 1 / 1300, 1 / 2200  # per base, about as in a human
_RAREST = 0.005  # a 1/f spectrum needs an end; rarer variants would add a hundredth to the heterozygous sites
# That spectrum gives half as many homozygous sites as heterozygous ones. At the rest, all differ from the reference.
_FIXED = _HOMOZYGOUS - _HETEROZYGOUS / 2
_BASES = np.frombuffer(b"ACGT", np.uint8)


class Sites(NamedTuple):
    """The SNPs of a population on one contig."""

    positions: Ints  # 0-based, sorted
    frequencies: Floats
    turns: Ints  # steps along ACGT from the reference's base to the other


@dataclass(frozen=True)
class Person:
    sites: dict[str, Sites]
    alleles: dict[str, Flags]  # parents by sites: whether that chromosome has the other base

    def heterozygous(self, contig: str) -> Ints:
        """0-based positions."""
        positions: Ints = self.sites[contig].positions[self.alleles[contig].sum(axis=0) == 1]
        return positions

    def haplotype(self, genome: Sequences, parent: int) -> Sequences:
        changed = {}
        for contig, reference in genome.items():
            bases, carried = np.frombuffer(reference.upper(), np.uint8).copy(), self.alleles[contig][parent]
            positions = self.sites[contig].positions[carried]
            bases[positions] = other_bases(bases[positions], self.sites[contig].turns[carried])
            changed[contig] = bases.tobytes()
        return changed


def other_bases(bases: Bytes, turns: Ints) -> Bytes:
    """An N stays one."""
    return np.where(np.isin(bases, _BASES), _BASES[(np.searchsorted(_BASES, bases) + turns) % 4], bases)


class Population:
    def __init__(self, lengths: Mapping[str, int], seed: int = 0, density: float = 1.0) -> None:
        """`density` scales the number of SNPs."""
        self._seed, self.sites = seed, dict[str, Sites]()
        rng, varying = np.random.default_rng(seed), -np.log(_RAREST) * _HETEROZYGOUS
        for contig, length in lengths.items():
            positions = np.unique(rng.integers(length, size=rng.poisson(length * density * (varying + _FIXED))))
            fixed = rng.random(len(positions)) < _FIXED / (varying + _FIXED)
            frequencies = np.where(fixed, 1, _RAREST ** rng.random(len(positions)))
            self.sites[contig] = Sites(positions, frequencies, rng.integers(1, 4, len(positions)))

    def person(self, number: int = 0, homozygous: Iterable[tuple[str, int, int]] = ()) -> Person:
        """The same number gives the same person. In a `homozygous` stretch, both chromosomes are the first parent's."""
        rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(number,)))
        alleles = {name: rng.random((2, len(own.positions))) < own.frequencies for name, own in self.sites.items()}
        for contig, start, end in homozygous:
            run = slice(*np.searchsorted(self.sites[contig].positions, [start, end]))
            alleles[contig][1, run] = alleles[contig][0, run]
        return Person(self.sites, alleles)

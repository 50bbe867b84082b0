"""The sex that the sex chromosomes show, and the copy numbers that are normal for it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import NO_INTERVALS, Array, union
from cnvscale.genome import Genome


class System(NamedTuple):
    major: int  # X or Z
    minor: int | None  # Y or W
    alike: str  # the sex with two of the major one
    unlike: str


class Karyotype(NamedTuple):
    sex: str
    copies: Array  # per contig
    paired: Array  # bin intervals with the autosomes' copy number
    silent: Array  # bin intervals that are not called


def _system(genome: Genome) -> System | None:
    found = genome.sex_contigs
    if "X" in found:
        return System(found["X"], found.get("Y"), "female", "male")
    return System(found["Z"], found.get("W"), "male", "female") if "Z" in found else None


def infer(genome: Genome, has_reads: Array, ratio_of: Callable[[int], float | None], ploidy: int) -> str | None:
    """`ratio_of` gives a contig's depth against the autosomes', or None if it has too little sequence to tell."""
    if (system := _system(genome)) is None:
        return None
    minor = None if system.minor is None else ratio_of(system.minor)
    if minor is not None and minor > 0.1 / ploidy:  # a tumour may keep little of its Y
        return system.unlike
    if (major := ratio_of(system.major) if has_reads[system.major] else None) is None:
        return None
    # An empty Y tells nothing if other chromosomes are empty too.
    if minor is not None and genome.lengths[genome.autosomes & ~has_reads].sum() <= 0.02 * genome.lengths.sum():
        return system.alike
    return None if ploidy == 1 else system.unlike if major < 0.75 else system.alike


def karyotype(genome: Genome, copies: Array, sex: str | None, ploidy: int, *, has_autosomes: bool) -> Karyotype:
    """`copies` is the ploidy for each contig that is called, and 0 for the others."""
    if (system := _system(genome)) is None:
        return Karyotype(sex or "", copies, NO_INTERVALS, NO_INTERVALS)
    copies, half = copies.copy(), (ploidy + 1) // 2
    paired, silent = genome.pseudoautosomal(system.major), NO_INTERVALS
    if sex == system.unlike:
        copies[system.major] = min(copies[system.major], half)
    if system.minor is not None:
        silent = genome.pseudoautosomal(system.minor)
        if sex or has_autosomes:
            copies[system.minor] = min(copies[system.minor], half * (sex == system.unlike))
    if not (sex and copies[system.major]):
        paired, silent = NO_INTERVALS, union(np.r_[paired, silent])
    return Karyotype(sex or "", copies, paired, silent)

"""Whether two samples are of one person, from a few SNPs that are drawn by their place alone."""

import numpy as np

from cnvscale.arrays import Floats, Ints, Records
from cnvscale.methods.alleles.shares import depth_of
from cnvscale.methods.alleles.snps import MIN_ALT_READS

SKETCH_SNPS = 2000
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which scatters neighbouring positions
_LEAST_READS = 8  # one heterozygous site in 250 shows only one base in so many
_BOTH_BASES = 0.25  # of the reads; no usual contamination gives as many
# Where one is homozygous and the other has that base too, the other is heterozygous at two sites in five if he is a
# stranger, at one in four if a sibling, and next to never if he is the same.
_SAME_PERSON = 0.1
_LEAST_SITES = 30
_MOST_SITES, _SAMPLES_AT_ONCE = 4000, 500


def drawn(snps: Records, count: int) -> Records:
    """The first so many in one fixed, scattered order of all positions, so that samples draw the same ones."""
    keys = snps["at"].astype(np.uint64) * _GOLDEN
    return snps if len(snps) <= count else snps[np.sort(np.argpartition(keys, count)[:count])]


def _genotypes(sketches: list[Records]) -> tuple[Floats, Floats]:
    """By sample and shared site: whether it is plainly homozygous, and whether plainly heterozygous."""
    snps = np.concatenate(sketches)
    owner = np.repeat(np.arange(len(sketches)), [len(sketch) for sketch in sketches])
    _, site, seen = np.unique(snps["at"], return_inverse=True, return_counts=True)
    rank = np.argsort(np.argsort(-seen, kind="stable"))[site]
    depth, kept = depth_of(snps), rank < _MOST_SITES
    both = np.minimum(snps["ref"], snps["alt"]) >= np.maximum(MIN_ALT_READS, _BOTH_BASES * depth)
    one = (depth >= _LEAST_READS) & (2 * snps["ref"] < _BOTH_BASES * depth)
    tables = np.zeros((2, len(sketches), min(len(seen), _MOST_SITES)), np.float32)
    tables[:, owner[kept], rank[kept]] = one[kept], both[kept]
    return tables[0], tables[1]


def _discord(homozygous: Floats, heterozygous: Floats, rows: slice) -> Floats:
    """Of some samples with all; NaN where they share too few sites. The lesser of the two ways, as LOH goes one way."""
    agree = homozygous[rows] @ homozygous.T
    differ = np.minimum(homozygous[rows] @ heterozygous.T, heterozygous[rows] @ homozygous.T)
    return np.where(agree + differ >= _LEAST_SITES, differ / np.maximum(agree + differ, 1), np.nan)


def same_person(one: Records, other: Records) -> bool | None:
    """None if the sketches cannot tell."""
    discord = float(_discord(*_genotypes([one, other]), slice(0, 1))[0, 1])
    return None if np.isnan(discord) else discord < _SAME_PERSON


def same_people(sketches: list[Records]) -> list[Ints]:
    """For each sample, the others that are of the same person."""
    tables, found = _genotypes(sketches), []
    for start in range(0, len(sketches), _SAMPLES_AT_ONCE):
        same = _discord(*tables, slice(start, start + _SAMPLES_AT_ONCE)) < _SAME_PERSON
        found += [np.setdiff1d(np.flatnonzero(row), [start + i]) for i, row in enumerate(same)]
    return found

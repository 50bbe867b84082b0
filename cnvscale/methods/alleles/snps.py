"""The positions at which reads show another base than the reference's, and the rule by which the scan keeps one."""

import numpy as np

from cnvscale.arrays import Ints, Records

# A flat position; the reads with the reference's base, with the commonest other base, and with the remaining two.
SNP = np.dtype([("at", "i8"), ("ref", "u2"), ("alt", "u2"), ("other", "u2")])
DEPTHS = ("ref", "alt", "other")
NO_SNPS: Records = np.zeros(0, SNP)

MIN_ALT_READS = 3  # at 30x, errors give two like bases more often than people are heterozygous
MIN_ALT_SHARE = 0.05  # in deep data, errors alone reach any fixed number
_MOST_READS = np.iinfo(np.uint16).max


def least_alt(depth: Ints) -> Ints:
    """The scan keeps the positions with `alt >= least_alt(ref + alt)`."""
    least: Ints = np.maximum(MIN_ALT_READS, np.ceil(MIN_ALT_SHARE * depth)).astype(np.int64)
    return least


def new_snps(at: Ints, depths: Ints) -> Records:
    """From a row of ref, alt and other for each position. A row too deep for its fields keeps its proportions."""
    snps = np.empty(len(at), SNP)
    snps["at"] = at
    if depths.max(initial=0) > _MOST_READS:
        depths = depths.astype(np.int64) * _MOST_READS // depths.max(axis=1, keepdims=True).clip(_MOST_READS)
    for name, column in zip(DEPTHS, depths.T, strict=True):
        snps[name] = column
    return snps

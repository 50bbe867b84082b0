"""A tumour's segments without the CNVs that its patient was born with."""

import numpy as np

from cnvscale.arrays import Flags, Records, run_starts
from cnvscale.genome import Genome
from cnvscale.methods.calls import GERMLINE, UNKNOWN_MINOR, sizes
from cnvscale.methods.segment.tiling import NO_DATA, STATE, joined
from cnvscale.methods.tumour.purity import Purity


def is_inherited(segments: Records, purity: Purity, *, has_normal: bool) -> Flags:
    """Only in a tumour. Without a normal, a change is inherited if the normal cells among the tumour's have it too."""
    inherited: Flags = segments["origin"] == GERMLINE
    if not has_normal and (purity.value or 1) < 1:
        inherited |= (segments["copies"] != segments["normal_copies"]) & (segments["fraction"] == 1)
    inherited &= (segments["copies"] != NO_DATA) & purity.is_tumour
    return inherited


def without_inherited(segments: Records, inherited: Flags, genome: Genome) -> Records:
    """Each inherited segment joins the nearest other one with data, or the longer of two that are as near.

    A contig that has no other is normal.
    """
    contig, own = genome.contig_of(segments["start"]), np.flatnonzero(inherited)
    others = np.flatnonzero(~inherited & (segments["copies"] != NO_DATA))
    # A run of inherited segments has one donor, so that none of their edges is left.
    runs = run_starts(inherited, contig)
    run = np.searchsorted(runs, own, side="right") - 1
    start, end = segments["start"][runs[run]], segments["end"][np.r_[runs[1:], len(segments)][run] - 1]
    sides = np.r_[-1, others, -1][np.searchsorted(others, own) + np.array([[0], [1]])]
    gaps = np.array([start - segments["end"][sides[0]], segments["start"][sides[1]] - end], float)
    gaps[(sides < 0) | (contig[sides] != contig[own])] = np.inf
    size = sizes(segments)[sides]
    donor = np.where((gaps[1] < gaps[0]) | ((gaps[1] == gaps[0]) & (size[1] > size[0])), sides[1], sides[0])

    filled, alone = segments.copy(), np.isinf(gaps).all(axis=0)
    for name, normal in (
        ("copies", segments["normal_copies"][own]),
        ("normal_copies", segments["normal_copies"][own]),
        ("minor", UNKNOWN_MINOR),
        ("fraction", 1),
        ("ratio", 1),
    ):
        filled[name][own] = np.where(alone, normal, segments[name][donor])
    untouched_edges = np.cumsum(~(inherited | np.roll(inherited, 1)))
    return joined(filled, run_starts(contig, untouched_edges, *(filled[name] for name in STATE)))

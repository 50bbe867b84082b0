"""The larger bins on which the papers' methods work."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Floats, Ints, Numbers, quotient

MAX_SKIP = 10  # coarse bins; a window may step over a short masked stretch, but depth is unrelated across a long one


@dataclass(frozen=True)
class Coarse:
    """Only the bins that are at least half usable, side by side."""

    starts: Ints  # in small bins
    stops: Ints
    ratio: Floats
    mapq: Floats  # the mean; NaN where there is no read
    edges: Ints  # indices that no window reaches across: contigs' ends and long masked stretches


def coarsen(observed: Numbers, expected: Floats, mapq_sum: Ints, grid: Ints, contig_edges: Ints, size: int) -> Coarse:
    """`grid` holds the edges of the new bins, which are `size` small ones unless a contig's end cuts them."""
    usable = expected > 0
    reads, due, bins, mapq = (
        np.add.reduceat(values, grid[:-1], dtype=np.float64)
        for values in (observed, expected, usable, mapq_sum * usable)
    )
    keep = np.flatnonzero(2 * bins >= size)
    starts, stops = grid[keep], grid[keep + 1]
    skips = np.flatnonzero(np.diff(keep) > MAX_SKIP) + 1
    edges = np.unique(np.r_[0, skips, np.searchsorted(starts, contig_edges), len(keep)])
    return Coarse(starts, stops, reads[keep] / due[keep], quotient(mapq[keep], reads[keep], np.nan), edges)

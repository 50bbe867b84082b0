"""What the scan keeps of split, clipped and discordant reads, and the insert sizes that define a discordant one."""

import numpy as np

from cnvscale.arrays import Array, run_starts

SPLIT, PAIR, CLIP = range(3)
# The side of a break on which the aligned bases lie. A deletion joins a LEFT end to a later RIGHT end.
LEFT, RIGHT = range(2)
MAX_INSERT = 2500
MAX_SIZE = 0xFFFF

ROW = np.dtype(
    [
        ("here", "i8"),  # flat position at which this read leaves the reference
        ("there", "i8"),  # where its other part or its mate does; 0 for a clip
        ("kind", "u1"),
        ("side", "u1"),
        ("other_side", "u1"),
        ("size", "u2"),  # split: bases that fit both ends; pair: the insert, or MAX_SIZE if it has none
        ("group", "u2"),  # a pair's read group
        ("fragment", "u2"),  # the same for the reads of one fragment
    ]
)


def clip_piles(rows: Array) -> tuple[Array, Array]:
    """For each clip, `2 * position + side` and the number of fragments that are clipped there."""
    keys = rows["here"] * 2 + rows["side"]
    distinct = np.unique(keys << 16 | rows["fragment"]) >> 16
    return keys, np.searchsorted(distinct, keys, side="right") - np.searchsorted(distinct, keys)


def without_lone_clips(rows: Array, start: int, stop: int) -> Array:
    """Drop the clips between two flat positions that no other fragment shares."""
    clips = np.flatnonzero(rows["kind"] == CLIP)
    here = rows["here"][clips]
    lone = (clip_piles(rows[clips])[1] < 2) & (here > start) & (here < stop)
    return np.delete(rows, clips[lone])


def histogram_quantiles(histogram: Array, shares: list[float]) -> Array:
    totals = np.cumsum(histogram)
    return np.searchsorted(totals, np.array(shares) * totals[-1])


def insert_limits(histograms: Array) -> Array:
    """Per read group, the longest normal insert and the median one. Zeros if there are too few pairs to tell."""
    limits = np.zeros((len(histograms), 2), np.int64)
    if histograms.sum() < 20:
        return limits

    def measure(histogram: Array) -> tuple[int, int]:
        # The upper tail sets the limit, since real libraries are skewed, and some mix two sizes.
        median, upper, high = histogram_quantiles(histogram, [0.5, 0.84, 0.98])
        return max(median + 6 * (upper - median), median + 2.5 * (high - median), median + 100), median

    seen = histograms.sum(axis=1) >= 100
    limits[:] = measure(histograms.sum(axis=0))
    for group in np.flatnonzero(seen):
        limits[group] = measure(histograms[group])
    limits[~seen, 0] = limits[:, 0].max()
    return limits


def distinct_per_group(groups: Array, fragments: Array, size: int) -> Array:
    """The number of different fragments in each group."""
    keys = np.sort(groups << 16 | fragments)
    return np.bincount(keys[run_starts(keys)] >> 16, minlength=size)

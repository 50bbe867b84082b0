"""What the scan keeps of split, clipped and discordant reads, and the insert sizes that define a discordant one."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Flags, Ints, Records, run_starts

SPLIT, PAIR, CLIP = range(3)
# The side of a break on which the aligned bases lie. A deletion joins a LEFT end to a later RIGHT end.
LEFT, RIGHT = range(2)
MAX_INSERT = 2500
# Mate pairs face outward and lie kilobases apart. Their inserts are tallied in steps of this many bp.
OUTWARD_STEP = 8
MAX_SIZE = 0xFFFF
_LEAST_PAIRS, _LEAST_PAIRS_OF_A_GROUP = 20, 100
_LEAST_MARGIN = 100  # bp from the median insert to the longest normal one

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

# The filled cells of the read groups' histograms of inserts. A block has few pairs of each, if the groups are many.
INSERT_COUNT = np.dtype([("group", "u2"), ("size", "u2"), ("pairs", "u4")])


def insert_counts(histograms: Ints) -> Records:
    filled = np.nonzero(histograms)
    counts = np.empty(len(filled[0]), INSERT_COUNT)
    counts["group"], counts["size"], counts["pairs"] = *filled, histograms[filled]
    return counts


def insert_histograms(parts: Iterable[Records], groups: int) -> Ints:
    """The sum of some `insert_counts`, taken one at a time."""
    histograms = np.zeros((groups, MAX_INSERT + 1), np.int64)
    for counts in parts:
        histograms[counts["group"], counts["size"]] += counts["pairs"]
    return histograms


def read_places(rows: Records) -> Ints:
    """A base of each read. One that ends with its contig leaves the reference at the next one's first position."""
    places: Ints = rows["here"] - (rows["side"] == LEFT)
    return places


def clip_piles(rows: Records) -> tuple[Ints, Ints]:
    """For each clip, `2 * position + side` and the number of fragments that are clipped there."""
    keys = rows["here"] * 2 + rows["side"]
    distinct = np.unique(keys << 16 | rows["fragment"]) >> 16
    return keys, np.searchsorted(distinct, keys, side="right") - np.searchsorted(distinct, keys)


def piled_clips(rows: Records) -> Ints:
    """The places, in order, of the clips that another fragment shares."""
    clips = rows[rows["kind"] == CLIP]
    return np.sort(clips["here"][clip_piles(clips)[1] > 1])


def without_lone_clips(rows: Records, start: int, stop: int) -> Records:
    """Drop the clips between two flat positions that no other fragment shares."""
    clips = np.flatnonzero(rows["kind"] == CLIP)
    here = rows["here"][clips]
    lone = (clip_piles(rows[clips])[1] < 2) & (here > start) & (here < stop)
    return np.delete(rows, clips[lone])


def histogram_quantiles(histogram: Ints, shares: list[float]) -> Ints:
    totals = np.cumsum(histogram)
    quantiles: Ints = np.searchsorted(totals, np.array(shares) * totals[-1])
    return quantiles


def _limits(histograms: Ints) -> Ints:
    """For read groups that face the same way."""
    limits = np.zeros((len(histograms), 2), np.int64)
    if histograms.sum() < _LEAST_PAIRS:
        return limits

    def measure(histogram: Ints) -> tuple[int, int]:
        # Six spreads out, by the upper tail, since real libraries are skewed, and some mix two sizes.
        median, upper, high = histogram_quantiles(histogram, [0.5, 0.84, 0.98])
        return max(median + 6 * (upper - median), median + 2.5 * (high - median)), median

    seen = histograms.sum(axis=1) >= _LEAST_PAIRS_OF_A_GROUP
    limits[:] = measure(histograms.sum(axis=0))
    for group in np.flatnonzero(seen):
        limits[group] = measure(histograms[group])
    limits[~seen, 0] = limits[:, 0].max()
    return limits


def insert_limits(histograms: Ints, outward: Flags) -> Ints:
    """Per read group, the longest normal insert and the median one. Zeros if there are too few pairs to tell."""
    limits = np.zeros((len(histograms), 2), np.int64)
    limits[~outward], limits[outward] = _limits(histograms[~outward]), _limits(histograms[outward]) * OUTWARD_STEP
    longest, median = limits.T
    return np.column_stack([np.maximum(longest, median + _LEAST_MARGIN) * (median > 0), median])


def library_sizes(histograms: Ints, outward: Flags) -> tuple[Ints, float]:
    """The limits, and the mean of the groups' median inserts by their pairs; 0 where there are no pairs."""
    limits, pairs = insert_limits(histograms, outward), histograms.sum(axis=1)
    return limits, float(limits[:, 1] @ pairs / max(pairs.sum(), 1))


def distinct_per_group(groups: Ints, fragments: NDArray[np.integer[Any]], size: int) -> Ints:
    """The number of different fragments in each group."""
    keys = np.sort(groups << 16 | fragments)
    return np.bincount(keys[run_starts(keys)] >> 16, minlength=size)

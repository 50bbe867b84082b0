"""OTSUCNV's global steps, on segments: T-test classes, the normal class, and OTSU's threshold."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, run_lengths, weighted_quantile
from cnvscale.methods.merging import merge_neighbours
from cnvscale.methods.papers.otsu import otsu_threshold

# Sorted draws of one normal law fall into two halves 1.6 spreads apart. Classes twice as far apart are really two.
_APART = 3.2
# The same for OTSU, which always finds a threshold: it cuts one normal law at a ratio of 4 between the two sides'
# median distances.
_REAL_SPLIT = 6.0
_SAME_COPIES = 0.06  # subclones part one copy number into classes within this share of each other
_ABOUT_AS_COMMON = 2 / 3


class Classes(NamedTuple):
    member: Ints  # for each segment, its class
    levels: Floats  # of each class
    bins: Floats


def t_test_classes(ratio: Floats, error: Floats, bins: Floats) -> Classes:
    """Pool segments from anywhere in the genome whose levels cannot be told apart.

    Sorted by level, the segments that could merge are neighbours, so no test of all pairs is needed.
    """
    order = np.argsort(ratio, kind="stable")
    weights = 1 / error**2

    def t_score(first: Floats, second: Floats) -> Floats:
        (count, weight, total, _), (other_count, other_weight, other_total, _) = first.T, second.T
        member_variance = np.maximum(count / weight, other_count / other_weight)
        scores: Floats = np.abs(total / weight - other_total / other_weight) / np.sqrt(member_variance)
        return scores

    rows = np.column_stack([np.ones(len(ratio)), weights, weights * ratio, bins])[order]
    heads, pooled = merge_neighbours(rows, np.zeros(len(rows), np.int64), t_score, _APART)
    _, weight, total, size = pooled.T
    member = np.empty(len(ratio), np.int64)
    member[order] = np.repeat(np.arange(len(heads)), run_lengths(heads, len(rows)))
    return Classes(member, total / weight, size)


def own_classes(ratio: Floats, bins: Floats) -> Classes:
    return Classes(np.arange(len(ratio)), ratio, bins)


def normal_class(classes: Classes) -> int:
    """The largest at the commonest level; or, of levels about as common, the one nearest to the survey's."""
    logs = np.log(classes.levels)
    support = (np.abs(logs[:, None] - logs) < _SAME_COPIES) @ classes.bins
    rivals = np.flatnonzero(support >= _ABOUT_AS_COMMON * support.max())
    rivals = rivals[2 * classes.bins[rivals] >= classes.bins[rivals].max()]
    return int(rivals[np.abs(logs[rivals]).argmin()])


def otsu_split(distances: Floats, bins: Floats) -> tuple[Flags, float]:
    """Which segments lie beyond OTSU's threshold on the distance from the normal level, if they really lie apart.

    This takes no measure of noise, so it can tell where to measure the noise.
    """
    suppressed = np.minimum(distances, np.average(distances, weights=bins))
    threshold = otsu_threshold(suppressed, bins)
    beyond = suppressed > threshold
    if not beyond.any():
        return beyond, threshold
    near, far = (weighted_quantile(distances[side], bins[side]) for side in (~beyond, beyond))
    return beyond & (far > _REAL_SPLIT * near), threshold

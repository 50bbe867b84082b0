"""OTSUCNV's global steps: T-test classes, the normal level, extreme value suppression and OTSU's threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr

from cnvscale.arrays import Floats, Ints, Numbers, quotient, run_starts
from cnvscale.config import Settings
from cnvscale.methods.merging import merge_neighbours

_BAR_WIDTH, _BARS = 0.025, 48  # in depth ratio; the histogram reaches past the loss of both copies
_LEAST_VARIANCE = 1e-12  # flat segments have none, and rounding can make it negative


@dataclass(frozen=True)
class Classes:
    intervals: Ints  # the abnormal stretches
    threshold: float  # on the distance from the normal level
    normal: float


def t_test(first: Floats, second: Floats) -> Floats:
    """The two-sided p of the pooled t-test. A sample is a row of its size, sum and sum of squares."""
    (n1, sum1, squares1), (n2, sum2, squares2) = first.T, second.T
    freedom = n1 + n2 - 2
    variance = quotient(squares1 - sum1**2 / n1 + squares2 - sum2**2 / n2, freedom).clip(_LEAST_VARIANCE)
    t = np.abs(sum1 / n1 - sum2 / n2) / np.sqrt(variance * (1 / n1 + 1 / n2))
    return np.where(freedom > 0, 2 * stdtr(freedom.clip(1), -t), 1)


def shortest_interval_middle(values: Floats, share: float) -> float:
    values = np.sort(values)
    reach = min(int(share * len(values)), len(values) - 1)
    first = np.argmin(values[reach:] - values[: len(values) - reach])
    return float(values[first] + values[first + reach]) / 2


def otsu_threshold(values: Floats, weights: Numbers) -> float:
    """The value above which the upper class starts, chosen for the greatest variance between the two."""
    order = np.argsort(values, kind="stable")
    values, shares = values[order], weights[order] / weights.sum()
    mass, moment = np.cumsum(shares), np.cumsum(shares * values)
    between = quotient((moment[-1] * mass - moment) ** 2, mass * (1 - mass))[:-1]
    between[values[1:] == values[:-1]] = 0
    return float(values[between.argmax()] if between.any() else values[-1])


def classify(intervals: Ints, moments: Floats, contigs: Ints, normal: float, settings: Settings) -> Classes:
    """From segments, each with its size, sum and sum of squares, to abnormal stretches."""
    if not len(intervals):
        return Classes(intervals, 0.0, normal)

    def cost(first: Floats, second: Floats) -> Floats:
        return -t_test(first, second)

    heads, moments = merge_neighbours(moments, contigs, cost, -settings.otsu_alpha)
    starts, stops = intervals[heads, 0], intervals[np.r_[heads[1:], len(intervals)] - 1, 1]
    means = moments[:, 1] / moments[:, 0]
    # Sorted by their means, the segments that could merge are neighbours, so no test of all pairs is needed.
    order = np.argsort(means, kind="stable")
    firsts, classes = merge_neighbours(moments[order], np.zeros(len(order)), cost, -settings.otsu_alpha)
    members = np.diff(np.r_[firsts, len(order)])
    offsets = classes[:, 1] / classes[:, 0] - normal
    distances = np.abs(offsets)
    if settings.otsu_suppression:
        distances = np.minimum(distances, distances.mean())
    threshold = otsu_threshold(distances, members)
    sign = np.zeros(len(order))
    sign[order] = np.repeat(np.sign(offsets) * (distances > threshold), members)
    runs = run_starts(sign, contigs[heads])
    abnormal = np.column_stack([starts[runs], stops[np.r_[runs[1:], len(sign)] - 1]])[sign[runs] != 0]
    return Classes(abnormal, threshold, normal)


def summary(distances: Floats, threshold: float) -> dict[str, Any]:
    """For the report: a histogram of the segments' distances from the normal level, and the threshold on them."""
    bars = (distances / _BAR_WIDTH).clip(0, _BARS - 1).astype(int)
    return {"threshold": threshold, "step": _BAR_WIDTH, "histogram": np.bincount(bars, minlength=_BARS).tolist()}

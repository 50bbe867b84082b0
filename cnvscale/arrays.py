"""Sums, runs and intervals on NumPy arrays. An interval list is an (n, 2) array, 0-based and half-open."""

from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bytes: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.floating[Any]]
Numbers: TypeAlias = NDArray[np.integer[Any] | np.floating[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Records: TypeAlias = NDArray[np.void]  # with named fields

NO_INTERVALS: Ints = np.empty((0, 2), np.int64)


@overload
def running_total(values: Numbers | Flags) -> Floats: ...
@overload
def running_total(values: Numbers | Flags, dtype: type[np.int64]) -> Ints: ...
def running_total(values: Numbers | Flags, dtype: type[np.float64 | np.int64] = np.float64) -> Numbers:
    """The sum of the first i values, for i from 0 to their number."""
    totals: Numbers = np.empty(len(values) + 1, dtype)
    totals[0], totals[1:] = 0, values  # cumsum is several times as slow when it has to convert
    np.cumsum(totals, out=totals)
    return totals


def quotient(above: Numbers | np.floating[Any], below: Numbers, otherwise: float = 0.0) -> Floats:
    result = np.empty(np.broadcast(above, below).shape, np.result_type(above, below, np.float32))
    with np.errstate(all="ignore"):
        np.divide(above, below, out=result)
    np.copyto(result, otherwise, where=~np.greater(below, 0))
    return result


def pooled(values: Numbers, size: int) -> Floats:
    """Sums of `size` neighbours; a remainder is dropped."""
    whole = values[: len(values) // size * size]
    sums: Floats = np.add.reduceat(whole, np.arange(0, len(whole), size), dtype=np.float64)
    return sums


def run_starts(*keys: NDArray[np.generic]) -> Ints:
    """The indices at which any of the keys takes a new value."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(changed)


def true_runs(flags: Flags) -> Ints:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def spread(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Every index of every range, with the number of the range that it belongs to."""
    sizes = np.maximum(stops - starts, 0)
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (starts - (np.cumsum(sizes) - sizes))[owner]


def union(intervals: Ints, gap: int = 0) -> Ints:
    """Sort intervals, and join those at most `gap` apart."""
    intervals = intervals[intervals[:, 1] > intervals[:, 0]]
    if not len(intervals):
        return NO_INTERVALS
    intervals = intervals[np.argsort(intervals[:, 0], kind="stable")]
    reach = np.maximum.accumulate(intervals[:, 1])
    first = np.flatnonzero(np.r_[True, intervals[1:, 0] > reach[:-1] + gap])
    return np.column_stack([intervals[first, 0], reach[np.r_[first[1:], len(reach)] - 1]])


def covered(intervals: Ints, starts: Ints, stops: Ints) -> Floats:
    """How much of each range lies in the intervals, which are sorted and disjoint."""
    if not len(intervals):
        return np.zeros(len(starts))
    totals = running_total(intervals[:, 1] - intervals[:, 0]).repeat(2)[1:-1]
    inside: Floats = np.interp(stops, intervals.ravel(), totals) - np.interp(starts, intervals.ravel(), totals)
    return inside


def reaching(regions: Ints, starts: Ints, stops: Ints) -> Flags:
    """Which ranges reach into the regions, which are sorted and disjoint. No regions stand for everywhere."""
    return (covered(regions, starts, stops) > 0) | (len(regions) == 0)


def painted(intervals: Ints, start: int, stop: int) -> Flags:
    """For each index from start to stop, whether it lies in the intervals, which are sorted and disjoint."""
    edges = np.r_[start, intervals.ravel().clip(start, stop), stop]
    return np.repeat(np.arange(len(edges) - 1) % 2 == 1, np.diff(edges))


def softmax(logs: Floats) -> tuple[Floats, Floats]:
    """Shares along the last axis, and the logarithm of the total that they were divided by."""
    top = logs.max(axis=-1, keepdims=True)
    weights = np.exp(logs - top)
    total = weights.sum(axis=-1, keepdims=True)
    return weights / total, (top + np.log(total))[..., 0]


def run_sums(values: Numbers | Flags, starts: Ints) -> Floats:
    """The sum from each start to the next, along the first axis."""
    if len(starts) == len(values) and (np.diff(starts) == 1).all():
        return values.astype(np.float64)
    return np.add.reduceat(values, starts, dtype=np.float64)


def group_sums(groups: Ints, values: Numbers) -> Floats:
    """The sum for each group, from 0 to the last."""
    return np.bincount(groups, values).astype(np.float64)


def run_lengths(starts: Ints, total: int) -> Ints:
    lengths: Ints = np.diff(np.r_[starts, total])
    return lengths


def moving_mean(values: Floats, size: int) -> Floats:
    """Centred, along the last axis. Beyond the ends the values are 0."""
    from scipy.ndimage import uniform_filter1d  # only cohorts need it

    means: Floats = uniform_filter1d(values, size, mode="constant")
    return means


def weighted_quantile(values: Floats, weights: Floats, share: float = 0.5) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def best_of_each(groups: Ints, *keys: Numbers | Flags) -> Ints:
    """For each group, the index of its member with the least keys; the first key counts most."""
    order = np.lexsort((*reversed(keys), groups))
    return order[run_starts(groups[order])]


def distinct_rows(columns: list[Ints]) -> tuple[Ints, Ints]:
    """The first of each kind of row, and each row's kind. Many times as fast as `np.unique` on records."""
    keys, kinds = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        low = int(column.min(initial=0))
        size = int(column.max(initial=0)) - low + 1
        if kinds * size > np.iinfo(np.int64).max:
            keys, kinds = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, kinds = keys * size + (column - low), kinds * size
    return np.unique(keys, return_index=True, return_inverse=True)[1:]

"""Choose among candidates that overlap."""

from collections import defaultdict

import numpy as np

from cnvscale.arrays import Array, run_starts, union
from cnvscale.methods.calls import (
    is_gain,
    overlapping,
    sizes,
)
from cnvscale.methods.depth import Depth
from cnvscale.methods.partition import DISTINCT, NORMAL_BAND

MIN_DEPTH_SUPPORT = 5.0


def _winners(calls: Array, odds: Array) -> Array:
    """Indices of the candidates that no likelier one explains. A small one may lie within a large one."""
    i, j, overlap = overlapping(calls, calls)
    size = sizes(calls)
    keep = (i != j) & (size[i] <= size[j])
    small, large, overlap = i[keep], j[keep], overlap[keep]
    ratio, background, error = calls["ratio"], calls["background"], calls["error"]
    step = (ratio[small] - ratio[large]) * np.where(is_gain(calls)[small], 1, -1)
    # It must be an event against the large one's level, and not merely the part that makes the large one's case.
    against_large = np.abs(background[small] - ratio[large]) < np.abs(background[small] - background[large])
    stands_out = (step > np.sqrt(2 * DISTINCT) * np.hypot(error[small], error[large])) | (against_large & (step > 0))
    nested = (overlap > 0.9 * size[small]) & (size[small] < 0.6 * size[large]) & stands_out
    clash = (overlap > 0.2 * size[small]) & ~nested
    rivals = defaultdict(list)
    for one, other in zip(small[clash].tolist(), large[clash].tolist(), strict=True):
        rivals[one].append(other)
        rivals[other].append(one)
    won = np.zeros(len(calls), bool)
    for candidate in np.lexsort((calls["end"], calls["start"], -odds)).tolist():
        won[candidate] = not any(won[rival] for rival in rivals[candidate])
    return np.flatnonzero(won)


def _is_hollow(calls: Array, depth: Depth) -> Array:
    """Whether each call has nothing left to show once the calls within it are taken out."""
    outer, inner, overlap = overlapping(calls, calls)
    within = (overlap > 0.9 * sizes(calls)[inner]) & (sizes(calls)[inner] < sizes(calls)[outer])
    outer, inner = outer[within], inner[within]
    bins, hollow = np.column_stack(depth.bins_of(calls)), np.zeros(len(calls), bool)
    order = np.argsort(outer, kind="stable")
    # Depth that is normal, or off the other way, is an event only inside another.
    departure = (calls["ratio"] - 1) * np.where(is_gain(calls), 1, -1)
    least = np.maximum(NORMAL_BAND, np.where(calls["background"] != 1, 3 * calls["error"], 0))
    hollow[(calls["fragments"] == 0) & (departure < least)] = True
    hollow[inner] = False
    for call, children in zip(np.unique(outer), np.split(inner[order], run_starts(outer[order])[1:]), strict=False):
        taken = union(bins[children].clip(*bins[call]))
        rest = np.sum(depth.track.sums(*np.r_[bins[call, 0], taken.ravel(), bins[call, 1]].reshape(-1, 2).T), axis=1)
        support = depth.noise.support(rest[:1], rest[1:2], rest[2:], calls["ratio"][call], calls["background"][call])
        hollow[call] = support[0] < (-3 if calls["fragments"][call] else MIN_DEPTH_SUPPORT)
    return hollow


def select(calls: Array, odds: Array, depth: Depth) -> Array:
    while True:
        won = _winners(calls, odds)
        if not len(hollow := won[_is_hollow(calls[won], depth)]):
            return calls[won]
        calls, odds = np.delete(calls, hollow), np.delete(odds, hollow)


def is_filled(calls: Array, sure: Array) -> Array:
    """Whether each call is no more than two or more sure ones of its level, side by side."""
    i, j, overlap = overlapping(calls, sure)
    inside = (overlap > 0.9 * sizes(sure)[j]) & (np.abs(calls["ratio"][i] - sure["ratio"][j]) < 4 * sure["error"][j])
    return (np.bincount(i, overlap * inside, len(calls)) > 0.9 * sizes(calls)) & (
        np.bincount(i, inside, len(calls)) > 1
    )

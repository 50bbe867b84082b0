"""Sharpen imprecise edges with clipped reads, and find where a gain went when only one junction shows."""

import numpy as np

from cnvscale.arrays import Array, run_starts, spread
from cnvscale.methods.calls import DISPERSED, GAIN, Source, is_gain
from cnvscale.methods.evidence import CLIP, LEFT, RIGHT, clip_piles

_MAX_CHANCE = 0.05
# The share of gains that show one junction of two, at a given edge.
_HALF_SEEN = 0.15


def _sides(calls: Array, name: str) -> Array:
    """Where the aligned bases lie at this edge: inside a gain, outside a deletion."""
    return np.where(is_gain(calls) == (name == "start"), RIGHT, LEFT)


def _strongest(calls: Array, name: str, marks: Array, slack: int, bases: float) -> tuple[Array, Array, Array]:
    """The calls that have a mark in their edge's range, the best such mark, and how often chance would put it there.

    A mark is a row of position, side and count; marks are sorted.
    """
    low, high = (calls[name][:, None] + calls[f"{name}_range"] + [-slack, slack]).T
    call, mark = spread(np.searchsorted(marks[:, 0], low), np.searchsorted(marks[:, 0], high, side="right"))
    as_strong = np.cumsum(np.bincount(marks[:, 2])[::-1])[::-1]
    chance = as_strong[marks[mark, 2]] / 2 * (high - low)[call] / bases
    good = np.flatnonzero((marks[mark, 1] == _sides(calls, name)[call]) & (chance < _MAX_CHANCE))
    good = good[np.lexsort((-marks[mark[good], 2], call[good]))]
    good = good[run_starts(call[good])]
    return call[good], mark[good], chance[good]


def snap_to_clips(calls: Array, rows: Array, bases: float) -> None:
    keys, counts = clip_piles(rows[rows["kind"] == CLIP])
    keys, first = np.unique(keys, return_index=True)
    piles = np.column_stack([keys // 2, keys % 2, counts[first]])[counts[first] >= 2]
    rough = np.flatnonzero(~calls["precise"])
    sharp = calls[rough]
    for name in "start", "end":
        call, pile, _ = _strongest(sharp, name, piles, 50, bases)
        sharp[name][call], sharp[f"{name}_range"][call] = piles[pile, 0], 0
        sharp["clips"][call] += piles[pile, 2]
        sharp["sources"][call] |= Source.CLIPS.value
    sharp["precise"] = (np.ptp(sharp["start_range"], axis=1) <= 60) & (np.ptp(sharp["end_range"], axis=1) <= 60)
    sound = sharp["end"] > sharp["start"]
    calls[rough[sound]] = sharp[sound]


def find_sites(calls: Array, junctions: Array, bases: float) -> Array:
    """A gain from depth alone, with a junction that leads from one of its edges to elsewhere, is a dispersed copy.

    Gives the log odds that this adds to each call.
    """
    at, side = junctions["at"].ravel(), junctions["side"].ravel()
    order = np.argsort(at)
    marks = np.column_stack([at, side, junctions["fragments"].repeat(2)])[order]
    added = np.zeros(len(calls))
    for name in "start", "end":
        gains = np.flatnonzero(calls["kind"] == GAIN)
        call, mark, chance = _strongest(calls[gains], name, marks, 100, bases)
        call, end = gains[call], order[mark]
        size = calls["end"][call] - calls["start"][call]
        far = (at[end ^ 1] < calls["start"][call] - size) | (at[end ^ 1] > calls["end"][call] + size)
        good = (np.abs(at[end] - calls[name][call]) < size / 3) & far
        call, end = call[good], end[good]
        added[call] = np.log1p(_HALF_SEEN / chance[good].clip(1e-3))
        junction = junctions[end // 2]
        calls["kind"][call], calls["site"][call] = DISPERSED, at[end ^ 1]
        calls["inverted"][call] = side[end] == side[end ^ 1]
        calls[name][call], calls[f"{name}_range"][call] = at[end], junction["range"][np.arange(len(end)), end % 2]
        for count, source in ("splits", Source.SPLITS), ("pairs", Source.PAIRS):
            calls[count][call] = junction[count]
            calls["sources"][call[junction[count] > 0]] |= source.value
    return added

"""Sharpen imprecise edges with clipped reads, and find where a gain went when only one junction shows."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, best_of_each, spread
from cnvscale.genome import Genome
from cnvscale.methods.calls import DISPERSED, GAIN, Source, is_gain, sizes
from cnvscale.methods.events.evidence import CLIP, LEFT, RIGHT, clip_piles

_MAX_CHANCE = 0.05
_LEAST_CHANCE = 1e-3
_LEAST_CONTIG_BASES = 100_000  # a shorter contig has too few marks to tell their rate
_HALF_SEEN = 0.15  # the share of gains that show one junction of two, at a given edge
_CLIP_SLACK, _JUNCTION_SLACK = 50, 100  # bp beyond an edge's range
_PRECISE_BASES = 60  # the longest microhomology that the scan accepts
_COUNT_BITS = 32


class Marks(NamedTuple):
    """Places where reads leave the reference, in order."""

    at: Ints
    side: Ints
    fragments: Ints


class Hits(NamedTuple):
    call: Ints
    mark: Ints
    chance: Floats  # that so strong a mark lies in such a range by accident


def _strongest(calls: Records, name: str, marks: Marks, slack: int, genome: Genome) -> Hits:
    """The calls that have a mark in the range of their start or end, with the best such mark."""
    low, high = (calls[name][:, None] + calls[f"{name}_range"] + [-slack, slack]).T
    call, mark = spread(np.searchsorted(marks.at, low), np.searchsorted(marks.at, high, side="right"))
    contig = genome.contig_of(marks.at - (marks.side == LEFT))
    keys = contig << _COUNT_BITS | marks.fragments
    ordered = np.sort(keys)
    as_strong = np.searchsorted(ordered, (contig[mark] + 1) << _COUNT_BITS) - np.searchsorted(ordered, keys[mark])
    chance = as_strong / 2 * (high - low)[call] / genome.lengths[contig[mark]].clip(_LEAST_CONTIG_BASES)
    # The aligned bases lie inside a gain, and outside a deletion.
    side = np.where(is_gain(calls) == (name == "start"), RIGHT, LEFT)
    fits = (marks.side[mark] == side[call]) & (contig[mark] == genome.contig_of(calls["start"])[call])
    good = np.flatnonzero(fits & (chance < _MAX_CHANCE))
    good = good[best_of_each(call[good], -marks.fragments[mark[good]])]
    return Hits(call[good], mark[good], chance[good])


def snap_to_clips(calls: Records, rows: Records, genome: Genome) -> None:
    keys, counts = clip_piles(rows[rows["kind"] == CLIP])
    keys, first = np.unique(keys[counts > 1], return_index=True)
    piles = Marks(keys // 2, keys % 2, counts[counts > 1][first])
    rough = np.flatnonzero(~calls["precise"])
    sharp = calls[rough]
    for name in "start", "end":
        call, pile, _ = _strongest(sharp, name, piles, _CLIP_SLACK, genome)
        sharp[name][call], sharp[f"{name}_range"][call] = piles.at[pile], 0
        sharp["clips"][call] += piles.fragments[pile]
        sharp["sources"][call] |= Source.CLIPS.value
    widest = np.maximum(np.ptp(sharp["start_range"], axis=1), np.ptp(sharp["end_range"], axis=1))
    sharp["precise"] = widest <= _PRECISE_BASES
    calls[rough[sizes(sharp) > 0]] = sharp[sizes(sharp) > 0]


def find_sites(calls: Records, junctions: Records, genome: Genome) -> Floats:
    """A gain from depth alone, with a junction that leads from one of its edges to elsewhere, is a dispersed copy.

    Gives the log odds that this adds to each call.
    """
    at, side = junctions["at"].ravel(), junctions["side"].ravel()
    ends = np.flatnonzero(genome.contig_of((at - (side == LEFT)).clip(0)) == junctions["home"].repeat(2))
    ends = ends[np.argsort(at[ends], kind="stable")]
    marks = Marks(at[ends], side[ends].astype(np.int64), junctions["fragments"].repeat(2)[ends])
    added = np.zeros(len(calls))
    for name in "start", "end":
        gains = np.flatnonzero(calls["kind"] == GAIN)
        call, mark, chance = _strongest(calls[gains], name, marks, _JUNCTION_SLACK, genome)
        call, end = gains[call], ends[mark]
        size = sizes(calls)[call]
        far = (at[end ^ 1] < calls["start"][call] - size) | (at[end ^ 1] > calls["end"][call] + size)
        good = (np.abs(at[end] - calls[name][call]) < size / 3) & far
        call, end = call[good], end[good]
        added[call] = np.log1p(_HALF_SEEN / chance[good].clip(_LEAST_CHANCE))
        junction = junctions[end // 2]
        calls["kind"][call], calls["site"][call] = DISPERSED, at[end ^ 1]
        calls["inverted"][call] = side[end] == side[end ^ 1]
        calls[name][call], calls[f"{name}_range"][call] = at[end], junction["range"][np.arange(len(end)), end % 2]
        for count, source in ("splits", Source.SPLITS), ("pairs", Source.PAIRS):
            calls[count][call] = junction[count]
            calls["sources"][call[junction[count] > 0]] |= source.value
    return added

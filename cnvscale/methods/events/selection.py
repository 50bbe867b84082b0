"""Candidates that overlap: rivals for one event, or events that each add their step to the depth."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, Records, quotient
from cnvscale.methods.calls import overlapping, sizes, spans_of
from cnvscale.methods.events.readings import sums_of
from cnvscale.methods.normalise.track import STRAYS

_RIVALS, _INSIDE = 0.5, 0.8  # shares of the longer one, and of the inner one
# Exact junctions with this many split reads are two alleles, unless both their ends are within a few bases.
_SPLITS_OF_AN_ALLELE, _SAME_END_BASES = 3, 50
# A stretch from depth alone that is not this much longer than a junction's event may be a few such events in a row.
_ENCLOSING_SIZES = 4
_SOLVING_ROUNDS = 40


class Overlaps(NamedTuple):
    """Ordered pairs of candidates."""

    one: Ints
    other: Ints
    share: Floats  # of the expected reads of one, that lie in the other
    rivals: Flags
    inside: Flags  # one lies inside the other
    counts: Flags  # the other's step, if it is real, is part of the depth that one has to explain


def _pairs(calls: Records, contends: Flags) -> tuple[Ints, Ints, Ints]:
    one, other, bases = overlapping(calls, calls[contends])
    other, once = np.flatnonzero(contends)[other], ~contends[one]
    one, other, bases = np.r_[one, other[once]], np.r_[other, one[once]], np.r_[bases, bases[once]]
    return one[one != other], other[one != other], bases[one != other]


def overlaps_of(calls: Records, readings: Records, contends: Flags) -> Overlaps:
    """Of each pair, one at least `contends`. Chimeras overlap by the million, and mean nothing to each other."""
    one, other, bases = _pairs(calls, contends)
    size, joined, is_level = sizes(calls), readings["joined"], readings["is_level"]
    first, last = readings["offset"], readings["end_offset"]
    reads = (np.minimum(last[one], last[other]) - np.maximum(first[one], first[other])).clip(0)
    share = np.where((last > first)[one], quotient(reads, (last - first)[one]), bases / size[one])
    exact = calls["precise"] & (calls["splits"] >= _SPLITS_OF_AN_ALLELE) & (calls["site"] == 0)
    apart = np.abs(spans_of(calls)[one] - spans_of(calls)[other]).max(axis=1, initial=0) > _SAME_END_BASES
    alleles = exact[one] & exact[other] & apart
    # Two stretches from depth alone never compete: one was measured against the other, or without it.
    rivals = (bases >= _RIVALS * np.maximum(size[one], size[other])) & ~alleles & (joined[one] | joined[other])
    inside = (bases >= _INSIDE * size[one]) & (size[other] > size[one]) & ~rivals
    encloses = inside & (~joined[one] | (size[other] >= _ENCLOSING_SIZES * size[one]))
    counts = np.where(is_level[one], inside & is_level[other], joined[other] | is_level[other] | encloses) & ~rivals
    return Overlaps(one, other, share, rivals, inside, counts)


def winners(joined: Flags, odds: Floats, pairs: Overlaps) -> Ints:
    """For each candidate, the rival that beats it, or itself. A likely junction beats depth, whose ends are rough."""
    rivals = defaultdict(list)
    for one, other in zip(pairs.one[pairs.rivals].tolist(), pairs.other[pairs.rivals].tolist(), strict=True):
        rivals[one].append(other)
    winner, won = np.arange(len(odds)), set[int]()
    order = np.lexsort((-odds, ~(joined & (odds > 0))))
    for candidate in order[np.isin(order, list(rivals))].tolist():
        winner[candidate] = next((rival for rival in rivals[candidate] if rival in won), candidate)
        if winner[candidate] == candidate:
            won.add(candidate)
    return winner


class Context(NamedTuple):
    background: Floats  # the depth ratio that each candidate would have without its own step
    around: Floats  # the part of that which comes from what encloses it


def context_of(readings: Records, real: Flags, pairs: Overlaps) -> Context:
    """The steps of the real departures add up to the depth. Solve for them, and give each candidate the others'."""
    counted = pairs.counts & real[pairs.other]
    pairs = Overlaps._make(values[counted] for values in pairs)
    sums, steps = sums_of(readings), np.zeros(len(readings))
    departure, measured = sums.ratio - 1, sums.expected > 0
    for _ in range(_SOLVING_ROUNDS):
        others = np.bincount(pairs.one, pairs.share * steps[pairs.other], len(steps))
        steps = (steps + (departure - others) * measured) / 2  # half a move at a time, or two rivals would swing
    around = np.bincount(pairs.one, pairs.inside * pairs.share * steps[pairs.other], len(steps))
    return Context((1 + others).clip(STRAYS), (1 + around).clip(0))

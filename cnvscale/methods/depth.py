"""What depth says about candidate intervals: their level, what they must differ from, and where their edges lie."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Array, quotient
from cnvscale.jit import kernel
from cnvscale.methods.calls import is_gain
from cnvscale.methods.noise import Noise
from cnvscale.methods.partition import DISTINCT, NORMAL_BAND, Partition
from cnvscale.methods.track import Track

_MAX_EDGE_SEARCH = 3000


class Reading(NamedTuple):
    observed: Array
    expected: Array
    bins: Array
    null: Array  # the ratio that the interval would have if it were no event
    background: Array  # the ratio of the event that encloses it, or 1
    misfit: Array  # nats by which depth prefers other edges

    @property
    def level(self) -> Array:
        return quotient(self.observed, self.expected) + (self.expected <= 0) * self.null

    def take(self, which: Array) -> "Reading":
        return Reading(*(values[which] for values in self))


@kernel
def _place_edge(totals: Array, searches: Array, slopes: Array, scratch: Array, out: Array) -> None:
    """A search: the innermost and outermost place of an edge. A slope: nats per observed and per expected read.

    Gives the best place, the bounds of its 95% interval, and the number of places that are as good as the best.
    """
    for row in range(len(searches)):
        inner, outer = searches[row, 0], searches[row, 1]
        step, count = 1 if outer > inner else -1, abs(outer - inner) + 1
        best = 0
        for i in range(count):
            at = inner + step * i
            scratch[i] = step * (
                slopes[row, 0] * (totals[at, 0] - totals[inner, 0])
                - slopes[row, 1] * (totals[at, 1] - totals[inner, 1])
            )
            if scratch[i] > scratch[best]:
                best = i
        top, mass = scratch[best], 0.0
        for i in range(count):
            mass += np.exp(scratch[i] - top) if scratch[i] > top - 12 else 0.0
            scratch[i] = mass
        low = high = 0
        for i in range(count):
            low, high = low + (scratch[i] < 0.025 * mass), high + (scratch[i] < 0.975 * mass)
        near, far = inner + step * min(low, best), inner + step * max(high, best)
        out[row, 0], out[row, 1], out[row, 2], out[row, 3] = inner + step * best, min(near, far), max(near, far), mass


@dataclass(frozen=True)
class Depth:
    track: Track
    noise: Noise
    parts: Partition

    def bins_of(self, calls: Array) -> tuple[Array, Array]:
        size, count = self.noise.bin_size, len(self.track.state)
        starts = ((calls["start"] + size // 2) // size - self.track.start).clip(0, count - 1)
        return starts, ((calls["end"] + size // 2) // size - self.track.start).clip(starts + 1, count)

    def _sums(self, starts: Array, stops: Array) -> Array:
        return self.track.totals[np.maximum(stops, starts)] - self.track.totals[starts]

    def _ends(self, starts: Array, stops: Array, step: int) -> tuple[Array, Array, Array]:
        """At the left (step 1) or right (-1) edge: the segment just inside, the one just outside, and the level
        of that one's family if it is longer than the interval, so that the interval could be a mere part of it.
        """
        parts = self.parts
        at = np.searchsorted(parts.edges, starts if step > 0 else stops - 1, side="right") - 1
        overlap = np.minimum(stops, parts.edges[at + 1]) - np.maximum(starts, parts.edges[at])
        is_ours = 2 * overlap > parts.edges[at + 1] - parts.edges[at]
        inside = np.where(is_ours | (2 * overlap >= stops - starts), at, at + step)
        outside = (at - step * is_ours).clip(0, len(parts.family) - 1)
        exists = (parts.contigs[outside] == parts.contigs[at]) & ~(is_ours & (outside == at))
        longer = parts.family_sums[outside, 2] > self.track.totals[stops, 2] - self.track.totals[starts, 2]
        return inside, np.where(exists, outside, -1), np.where(exists & longer, parts.levels[outside], np.nan)

    def read(self, calls: Array) -> Reading:
        """Junctions fix a candidate's direction. One from depth alone may depart either way."""
        parts, directed = self.parts, calls["fragments"] > 0
        starts, stops = self.bins_of(calls)
        first, before, left = self._ends(starts, stops, 1)
        last, after, right = self._ends(starts, stops, -1)
        sums = self._sums(starts, stops)
        spans = first < last
        whole = spans & (parts.family[first] == parts.family[last])
        nests = np.flatnonzero(whole)
        strangers = parts.strangers(first[nests], last[nests]).clip(0)
        rest = (sums[nests] - strangers).clip(0)
        apart = self.noise.difference(rest, strangers) > DISTINCT
        sums[nests[apart]] = rest[apart]
        sums = np.where(sums[:, 2:] > 0.5, sums, 0).clip(0)
        level = quotient(sums[:, 0], sums[:, 1], 1)

        sign = np.where(is_gain(calls), 1, -1)
        nested = (parts.family[before] == parts.family[after]) & ~np.isnan(left + right)
        # One member of a family, with smaller events beside it, is no event of its own either.
        spanned = self._sums(parts.edges[first], parts.edges[last + 1])[:, 2]
        member = np.where(parts.family_sums[first, 2] > 1.02 * spanned, parts.levels[first], np.nan)
        member[(parts.family[first] != parts.family[last]) | (np.abs(member - 1) <= NORMAL_BAND)] = np.nan
        nulls = np.column_stack([left, right, np.where(nested, np.nan, 1), member])
        closest = np.nanargmin(np.abs(np.sqrt(nulls) - np.sqrt(level)[:, None]), axis=1)
        hardest = np.nan_to_num(sign * np.fmax(sign * left, sign * right), nan=1)
        null = np.where(directed, hardest, nulls[np.arange(len(calls)), closest])
        background = np.where(nested | directed, null, 1)
        background[np.abs(background - 1) <= NORMAL_BAND] = 1

        # An interval over several events is only as good as its worst part: either end, or the normal depth between.
        mixed = np.flatnonzero(spans & ~whole)
        toward = np.where(directed, sign, np.sign(level - null))[mixed]
        pieces = [
            self._sums(np.maximum(starts[mixed], parts.edges[end]), np.minimum(stops[mixed], parts.edges[end + 1]))
            for end in (first[mixed], last[mixed])
        ]
        least, between = 0.1 * sums[mixed, 2], parts.normal_between(first[mixed], last[mixed])
        # Where several fragments join the outer ends of two like stretches, what lies between is an event of its own.
        joined = (calls["fragments"][mixed] > 1) & (self.noise.difference(*pieces) < DISTINCT)
        joined &= between[:, 2] < 0.5 * sums[mixed, 2]
        sums[mixed[joined]], between[joined] = (pieces[0] + pieces[1])[joined], 0
        level[mixed] = quotient(sums[mixed, 0], sums[mixed, 1], 1)
        for piece in (*pieces, between):
            piece_level = quotient(piece[:, 0], piece[:, 1], np.nan)
            weaker = (toward * piece_level < toward * level[mixed]) & (piece[:, 2] > least)
            sums[mixed[weaker]], level[mixed[weaker]] = piece[weaker], piece_level[weaker]

        misfit = np.zeros(len(calls))
        ends = (starts, first, before, 0, "start_range"), (stops, last, after, 1, "end_range")
        for ours, inside, outside, far, name in ends:
            theirs = parts.edges[inside + far]
            # The edge may lie anywhere in its range, and reads blur it by a bin.
            low, high = (ours + calls[name][:, i] // self.noise.bin_size + (-1, 2)[i] for i in (0, 1))
            ours = theirs.clip(low, high).clip(0, len(self.track.state))
            observed, expected, bins = self._sums(np.minimum(ours, theirs), np.maximum(ours, theirs)).T
            too_long = (ours > theirs) == bool(far)
            flank, plain = (
                self.noise.support(observed, expected, bins, v, level) for v in (parts.levels[outside], null)
            )
            # What the interval leaves out may belong to its flank, or be no event at all.
            against = np.where(too_long, flank, -np.maximum(flank, plain))
            misfit += np.where((outside >= 0) & (outside != inside), against, 0).clip(0)
        return Reading(sums[:, 0], sums[:, 1], sums[:, 2], null, background, misfit)

    def place_edges(self, calls: Array, reading: Reading, *, move: bool = True) -> Array:
        """Give calls the edges and ranges that depth suggests. Returns how many pairs of edges fit as well."""
        starts, stops = self.bins_of(calls)
        reach = ((stops - starts) // 2).clip(10, _MAX_EDGE_SEARCH)
        inward = np.minimum((stops - starts - 1) // 2, reach)
        level, bins = np.maximum(reading.level, 0.02), np.minimum(reading.bins, 16)
        choices, size = np.ones(len(calls)), self.noise.bin_size
        for name, old, step in ("start", starts, 1), ("end", stops, -1):
            # An edge parts the interval from the segment beside it, whatever its level, and stays within that one.
            inside, outside, _ = self._ends(starts, stops, step)
            flank = np.maximum(np.where(outside >= 0, self.parts.levels[outside], reading.null), 0.02)
            limit = self.parts.edges[np.where(outside >= 0, outside, inside) + (step < 0)]
            inner, outer = old + step * inward, old - step * (step * (old - limit)).clip(0, reach)
            dispersion = self.noise.dispersion(bins, quotient(reading.expected, reading.bins) * bins * flank)
            slopes = np.column_stack([np.log(level / flank), level - flank]) / dispersion[:, None]
            out = np.empty((len(calls), 4))
            searches = np.column_stack([inner, outer])
            _place_edge(self.track.totals, searches, slopes, np.empty(2 * _MAX_EDGE_SEARCH + 1), out)
            best = out[:, 0].astype(np.int64) if move else old
            calls[name] = (best + self.track.start) * size
            # The true edge lies anywhere within a bin of the one found.
            ranges = np.column_stack([(out[:, 1] - best).clip(None, 0) - 1, (out[:, 2] - best).clip(0) + 1])
            calls[f"{name}_range"] = ranges * size
            choices *= np.minimum(out[:, 3], reach)
        return choices

    def describe(self, calls: Array, reading: Reading) -> None:
        calls["ratio"], calls["background"] = reading.level, reading.background
        calls["error"] = self.noise.error(reading.observed, reading.expected, reading.bins)

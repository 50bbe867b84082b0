"""Observed and expected reads, bin by bin and summed over stretches."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from cnvscale.arrays import Bytes, Flags, Floats, Ints, quotient, run_sums
from cnvscale.jit import kernel
from cnvscale.methods.normalise.masks import AMBIGUOUS, EXCLUDED, UNKNOWN, USABLE

# Under this depth ratio a stretch is empty: what it holds are strays from other places.
EMPTY = 0.1
STRAYS = 0.02  # the usual depth ratio where there is no copy


class Sums(NamedTuple):
    """Of the usable bins of each of some stretches."""

    observed: Floats
    expected: Floats  # at the normal copy number
    bins: Floats

    @classmethod
    def of(cls, rows: Floats) -> Self:
        return cls(*rows.T)

    @property
    def rows(self) -> Floats:
        return np.column_stack(self)

    @property
    def ratio(self) -> Floats:
        return quotient(self.observed, self.expected, 1)

    def take(self, which: Ints | Flags | slice) -> "Sums":
        return Sums(*(values[which] for values in self))

    def pooled(self, starts: Ints) -> "Sums":
        return Sums(*(run_sums(values, starts) for values in self))

    def against(self, level: Floats | float) -> "Sums":
        """With this ratio as the expected one."""
        return self._replace(expected=self.expected * level)


@dataclass(frozen=True)
class Bins:
    """A range of raw bins from `start` on, sorted into usable and not."""

    start: int
    edges: Ints  # the contigs' ends, counted from `start`
    reads: Ints
    ambiguous: Ints
    mapq_sum: Ints | None
    state: Bytes
    gc_class: Bytes
    mappability: Floats | None


@kernel
def _running_totals(observed: Floats, expected: Floats, out: Floats) -> Floats:
    for i in range(len(observed)):
        out[i + 1, 0] = out[i, 0] + observed[i]
        out[i + 1, 1] = out[i, 1] + expected[i]
        out[i + 1, 2] = out[i, 2] + (expected[i] > 0)
    return out


@dataclass(frozen=True)
class Track:
    """A range of bins from `start` on. Where a bin is not usable, both observed and expected are 0.

    Both are scaled down in a bin that is noisy in the cohort, which then counts as if it had fewer reads.
    """

    start: int
    edges: Ints  # the contigs' ends, counted from `start`
    state: Bytes
    observed: Floats
    expected: Floats
    unmasked: Floats  # the expected reads of ambiguous bins too, and not scaled

    @cached_property
    def totals(self) -> Floats:
        """Running totals, as the rows of `Sums`."""
        return _running_totals(self.observed, self.expected, np.zeros((len(self.state) + 1, len(Sums._fields))))

    def sums(self, starts: Ints, stops: Ints) -> Sums:
        return Sums.of(self.totals.take(stops, axis=0) - self.totals.take(starts, axis=0))

    def share(self, state: int, starts: Ints, stops: Ints) -> Floats:
        """The share of each range's bins that are in a state."""
        places = np.flatnonzero(self.state == state)
        count = np.searchsorted(places, stops) - np.searchsorted(places, starts)
        shares: Floats = count / np.maximum(stops - starts, 1)
        return shares

    def contig_bounds(self, bins: Ints) -> tuple[Ints, Ints]:
        after = np.searchsorted(self.edges, bins, side="right").clip(1, len(self.edges) - 1)
        return self.edges[after - 1], self.edges[after]

    def trimmed(self, starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
        """Without the unusable bins at their ends."""
        usable = Sums.of(self.totals).bins.copy()
        first = np.searchsorted(usable, usable[starts], side="right") - 1
        return first.clip(starts, stops), np.searchsorted(usable, usable[stops]).clip(starts, stops)

    def without(self, bins: Flags) -> "Track":
        state = np.where(bins, np.uint8(EXCLUDED), self.state)
        return Track(self.start, self.edges, state, self.observed * ~bins, self.expected * ~bins, self.unmasked * ~bins)


@kernel
def _expect(reads: Ints, gc_class: Bytes, curve: Floats, copies: Bytes, state: Bytes, out: Floats) -> None:
    """`out` comes with the factors that apply to each bin in its last row."""
    for i in range(len(reads)):
        due = curve[gc_class[i]] * copies[i] * out[2, i]
        if state[i] == USABLE and due <= 0:
            state[i] = UNKNOWN if copies[i] else EXCLUDED
        usable = state[i] == USABLE
        out[0, i], out[1, i] = (np.float32(reads[i]), due) if usable else (np.float32(0), np.float32(0))
        out[2, i] = due if usable or state[i] == AMBIGUOUS else np.float32(0)


def correct(bins: Bins, curve: Floats, copies: Bytes, factors: list[Floats], weights: Floats | None) -> Track:
    """`curve` gives the reads per copy for each GC class, and `factors` what else scales them in each bin."""
    state, out = bins.state.copy(), np.ones((3, len(bins.reads)), np.float32)
    observed, expected, unmasked = out
    for factor in factors:
        unmasked *= factor
    _expect(bins.reads, bins.gc_class, curve, copies, state, out)
    if weights is not None:
        observed *= weights
        expected *= weights
    return Track(bins.start, bins.edges, state, observed, expected, unmasked)

"""From raw bins to a track: which bins can be trusted, and how many reads each should have."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnvscale.arrays import Array
from cnvscale.jit import kernel

NO_GC = 255
GC_CLASSES = 101
MIN_MAPPABILITY = 75
# Why a bin says nothing about copy number.
USABLE, GAP, EDGE, AMBIGUOUS, EXCLUDED, UNKNOWN = range(6)


@kernel
def _classify(
    reads: Array,
    ambiguous: Array,
    gc: Array,
    edges: Array,
    weights: Array,
    margin: int,
    reach: int,
    typical: float,
    state: Array,
    gc_class: Array,
) -> None:
    half = len(weights) // 2
    for piece in range(len(edges) - 1):
        start = edges[piece]
        while start < edges[piece + 1]:
            # One stretch of sequence between gaps at a time, so that no window crosses a gap or a contig's end.
            stop = start
            while stop < edges[piece + 1] and gc[stop] != NO_GC and reads[stop] >= 0:
                stop += 1
            total = doubtful = 0
            for i in range(start, min(start + reach, stop)):
                total, doubtful = total + reads[i], doubtful + ambiguous[i]
            for i in range(start, stop):
                if i + reach < stop:
                    total, doubtful = total + reads[i + reach], doubtful + ambiguous[i + reach]
                if i - reach > start:
                    total, doubtful = total - reads[i - reach - 1], doubtful - ambiguous[i - reach - 1]
                if i < start + max(margin, half) or i >= stop - max(margin, half):
                    state[i] = EDGE
                    continue
                # Against half the usual depth at least, or a few strays would hide a homozygous deletion.
                state[i] = AMBIGUOUS if 4 * doubtful > max(total, typical * (reach + 0.5)) else USABLE
                mean = 0
                for j in range(len(weights)):
                    mean += weights[j] * gc[np.uint64(i - half + j)]
                gc_class[i] = (mean + 512) >> 10
            start = stop + 1


def fragment_weights(read_length: float, insert: float, bin_size: int) -> Array:
    """How much each nearby bin adds to the GC of the fragment behind a read, in 1024ths."""
    insert = max(insert, read_length)
    half = int((insert - read_length / 2) / bin_size + 0.5)
    centres = np.arange(-half, half + 1) * bin_size
    # A forward read's fragment runs from half a read before its middle; a reverse read's is the mirror image.
    forward = np.minimum(centres + bin_size / 2, insert - read_length / 2) - np.maximum(
        centres - bin_size / 2, -read_length / 2
    )
    both = forward.clip(0) + forward.clip(0)[::-1]
    weights = np.floor(1024 * both / both.sum()).astype(np.int64)
    weights[half] += 1024 - weights.sum()
    return weights


def classify_bins(
    reads: Array, ambiguous: Array, gc: Array, edges: Array, weights: Array, typical: float
) -> tuple[Array, Array]:
    """The state and the GC class of each bin. `edges` are the contigs' ends; `typical` is the usual count."""
    state, gc_class = np.full(len(reads), GAP, np.uint8), np.zeros(len(reads), np.uint8)
    margin = len(weights) - 1  # a fragment must fit beside a gap for depth to be whole
    _classify(reads, ambiguous, gc, edges, weights, margin, ambiguity_reach(typical), typical, state, gc_class)
    return state, gc_class


def ambiguity_reach(typical: float) -> int:
    """Bins to each side over which the share of ambiguous reads is taken: enough for some twenty reads."""
    return int(np.clip(10 / max(typical, 1e-3), 1, 500))


@dataclass(frozen=True)
class Track:
    """A range of bins from `start` on. Where a bin is not usable, both observed and expected are 0."""

    start: int
    edges: Array  # the contigs' ends, counted from `start`
    state: Array
    observed: Array
    expected: Array  # at the normal copy number of that place

    @cached_property
    def totals(self) -> Array:
        """Running totals of observed reads, expected reads and usable bins."""
        return _running_totals(self.observed, self.expected, np.zeros((len(self.state) + 1, 3)))

    def sums(self, starts: Array, stops: Array) -> tuple[Array, Array, Array]:
        observed, expected, bins = (self.totals[stops] - self.totals[starts]).T
        return observed, expected, bins

    def share(self, state: int, starts: Array, stops: Array) -> Array:
        """The share of each range's bins that are in a state."""
        places = np.flatnonzero(self.state == state)
        count = np.searchsorted(places, stops) - np.searchsorted(places, starts)
        return count / np.maximum(stops - starts, 1)


@kernel
def _running_totals(observed: Array, expected: Array, out: Array) -> Array:
    for i in range(len(observed)):
        out[i + 1, 0] = out[i, 0] + observed[i]
        out[i + 1, 1] = out[i, 1] + expected[i]
        out[i + 1, 2] = out[i, 2] + (expected[i] > 0)
    return out


@kernel
def _expect(
    reads: Array, gc_class: Array, curve: Array, copies: Array, bias: Array, state: Array, observed: Array, out: Array
) -> None:
    for i in range(len(reads)):
        due = curve[gc_class[i]] * copies[i] * (bias[i] if len(bias) else np.float32(1))
        if state[i] == USABLE and due <= 0:
            state[i] = UNKNOWN if copies[i] else EXCLUDED
        observed[i], out[i] = (reads[i], due) if state[i] == USABLE else (np.int32(0), np.float32(0))


def correct(
    start: int,
    edges: Array,
    reads: Array,
    state: Array,
    gc_class: Array,
    curve: Array,
    copies: Array,
    bias: Array | None,
) -> Track:
    """`curve` gives the reads per copy for each GC class."""
    observed, expected = np.empty(len(reads), np.int32), np.empty(len(reads), np.float32)
    _expect(
        reads, gc_class, curve, copies, np.empty(0, np.float32) if bias is None else bias, state, observed, expected
    )
    return Track(start, edges, state, observed, expected)

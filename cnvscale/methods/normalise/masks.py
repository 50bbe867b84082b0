"""Which bins can be trusted, and the GC content of the fragments behind each."""

import numpy as np

from cnvscale.arrays import Bytes, Flags, Floats, Ints
from cnvscale.jit import helper, kernel

NO_GC = 255
GC_CLASSES = 101
MIN_MAPPABILITY = 75  # percent; as for ambiguous reads
# Why a bin says nothing about copy number.
USABLE, GAP, EDGE, AMBIGUOUS, EXCLUDED, UNKNOWN = range(6)
# Where over one read in this many maps ambiguously, depth may belong to another place.
_READS_PER_DOUBT = 4
_READS_FOR_A_SHARE = 20
_MOST_REACH_BINS = 500
_USUAL_READ, _USUAL_INSERT = 150, 350  # for a count table
_LONGEST_AMPLIFIED = 1000  # mate pairs lie further apart, but come from short fragments too
_BATCH = 2048  # bins whose sums stay in the processor's first cache
_WEIGHT_BITS = 10  # the kernel averages GC in whole numbers
# A run of unknown bins is a gap from this many margins on, so that its two margins cost an eighth more at most.
# A shorter one is a masked repeat or a scaffold's join, and the fragments around it are sequenced as any other.
_MARGINS_PER_GAP = 16


@helper
def _stretch_end(known: Flags, start: int, limit: int, gap: int) -> int:
    """The end of the last known bin before the next run of `gap` unknown ones."""
    stop = at = start
    while at < limit and at - stop < gap:
        if known[at]:
            stop = at + 1
        at += 1
    return stop


@kernel
def _classify(
    reads: Ints,
    ambiguous: Ints,
    known: Flags,
    edges: Ints,
    margin: int,
    reach: int,
    typical: float,
    state: Bytes,
) -> None:
    gap = max(_MARGINS_PER_GAP * margin, 1)
    for piece in range(len(edges) - 1):
        start = edges[piece]
        while start < edges[piece + 1]:
            if not known[start]:
                start += 1
                continue
            # One stretch of sequence between gaps at a time, so that no window crosses a gap or a contig's end.
            stop = _stretch_end(known, start, edges[piece + 1], gap)
            total = doubtful = 0
            for i in range(start, min(start + reach, stop)):
                total, doubtful = total + reads[i], doubtful + ambiguous[i]
            for i in range(start, stop):
                if i + reach < stop:
                    total, doubtful = total + reads[i + reach], doubtful + ambiguous[i + reach]
                if i - reach > start:
                    total, doubtful = total - reads[i - reach - 1], doubtful - ambiguous[i - reach - 1]
                if not known[i]:
                    continue
                if i < start + margin or i >= stop - margin:
                    state[i] = EDGE
                    continue
                # Against half the usual depth at least, or a few strays would hide a homozygous deletion.
                state[i] = AMBIGUOUS if _READS_PER_DOUBT * doubtful > max(total, typical * (reach + 0.5)) else USABLE
            start = stop


@kernel
def _fragment_gc(gc: Bytes, known: Bytes, weights: Floats, sums: Floats, out: Bytes) -> None:
    """The weighted mean of the known GC around each bin, rounded. In batches, whose loops the compiler vectorises."""
    means, totals, count = sums[0], sums[1], len(gc) - len(weights) + 1
    for start in range(0, count, len(means)):
        size = min(len(means), count - start)
        for i in range(size):
            means[i] = totals[i] = 0
        for j in range(len(weights)):
            for i in range(size):
                at = np.uint64(start + i + j)
                share = weights[j] * np.float32(known[at])
                means[i], totals[i] = means[i] + share * np.float32(gc[at]), totals[i] + share
        for i in range(size):
            rounded = (means[i] + np.floor(totals[i] * np.float32(0.5))) / max(totals[i], np.float32(1))
            out[np.uint64(start + i + len(weights) // 2)] = np.int32(rounded)


def fragment_weights(read_length: float, insert: float, bin_size: int) -> Ints:
    """How much each nearby bin adds to the GC of the fragment behind a read, in 1024ths."""
    read_length = read_length or _USUAL_READ
    insert = np.clip(insert or _USUAL_INSERT, read_length, _LONGEST_AMPLIFIED)
    half = int((insert - read_length / 2) / bin_size + 0.5)
    centres = np.arange(-half, half + 1) * bin_size
    # A forward read's fragment runs from half a read before its middle; a reverse read's is the mirror image.
    forward = np.minimum(centres + bin_size / 2, insert - read_length / 2) - np.maximum(
        centres - bin_size / 2, -read_length / 2
    )
    both = forward.clip(0) + forward.clip(0)[::-1]
    weights: Ints = np.floor((1 << _WEIGHT_BITS) * both / both.sum()).astype(np.int64)
    weights[half] += (1 << _WEIGHT_BITS) - weights.sum()
    return weights


def classify_bins(
    reads: Ints, ambiguous: Ints, gc: Bytes, edges: Ints, weights: Ints, typical: float
) -> tuple[Bytes, Bytes]:
    """The state and the GC class of each bin. `edges` are the contigs' ends; `typical` is the usual count."""
    state, gc_class = np.full(len(reads), GAP, np.uint8), np.zeros(len(reads), np.uint8)
    margin = len(weights) - 1  # a fragment must fit beside a gap for depth to be whole
    known, reach = (gc != NO_GC) & (reads >= 0), ambiguity_reach(typical)
    _classify(reads * known, ambiguous * known, known, edges, margin, reach, typical, state)
    _fragment_gc(gc, known.view(np.uint8), weights.astype(np.float32), np.empty((2, _BATCH), np.float32), gc_class)
    return state, gc_class * ((state == USABLE) | (state == AMBIGUOUS))


def ambiguity_reach(typical: float) -> int:
    """Bins to each side over which the share of ambiguous reads is taken."""
    return int(np.clip(_READS_FOR_A_SHARE / 2 / max(typical, 1e-3), 1, _MOST_REACH_BINS))


def halo(weights: Ints, typical: float) -> int:
    """How far, in bins, the state and the GC class of a bin depend on its neighbours."""
    return ambiguity_reach(typical) + (_MARGINS_PER_GAP + 1) * len(weights)


def apply_mappability(state: Bytes, percent: Bytes) -> Floats:
    """Mask the bins that map too poorly. Gives the factor on the expected depth."""
    state[(percent < MIN_MAPPABILITY) & (state == USABLE)] = AMBIGUOUS
    return percent / np.float32(100)

"""Cut depth into pieces of one level: a Viterbi pass proposes edges, and the noise at each scale thins them."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, run_lengths, running_total
from cnvscale.methods.merging import merge_neighbours
from cnvscale.methods.normalise.noise import DISTINCT, Noise
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.segment.viterbi import best_path

# Even steps in the root of the depth ratio up to two copies gained, and wider ones for amplifications.
_LEVELS = np.r_[0.01, np.arange(0.4, 1.45, 0.1) ** 2, 2.6, 4, 8, 24]
# In nats. Lenient, as every proposal is judged later.
_SWITCH_COST = 4.0
# Under this score a piece is not worth judging: chance makes thousands.
NOTABLE = 3.5
# The root of fewer reads than this is not yet normal.
CELL_READS = 30
# Something that takes up less than this share of two like pieces around it lies inside one event.
_MOST_INTERRUPTION = 0.1
_MOST_INTERRUPTING_PIECES = 3  # a spike and its two blurred edges


class Pieces(NamedTuple):
    """Ranges of elements. Where one lies inside another, the outer one's sums are without it."""

    starts: Ints
    stops: Ints
    sums: Sums

    def take(self, which: Ints | Flags) -> "Pieces":
        return Pieces(self.starts[which], self.stops[which], self.sums.take(which))


def cell_size(reads_per_bin: float) -> int:
    """Bins in a cell, the element in which edges are first sought."""
    return int(np.ceil(CELL_READS / reads_per_bin))


def merged(pieces: Pieces, groups: Ints, noise: Noise, limit: float) -> Pieces:
    """Join neighbours of one group until every step has at least this score."""

    def step(first: Floats, second: Floats) -> Floats:
        return noise.difference(Sums.of(first), Sums.of(second))

    heads, rows = merge_neighbours(pieces.sums.rows, groups, step, limit)
    return Pieces(pieces.starts[heads], pieces.stops[heads + run_lengths(heads, len(groups)) - 1], Sums.of(rows))


def direction(sums: Sums, noise: Noise) -> Ints:
    """1 for a piece notably above the expected depth, -1 for one below, and 0 for the others."""
    scores = noise.score(sums)
    return (np.sign(scores) * (np.abs(scores) >= NOTABLE)).astype(np.int64)


def distinct_pieces(elements: Sums, starts: Ints, contigs: Ints, noise: Noise) -> Pieces:
    """Of the proposed starts, each on its contig, keep those where the depth really steps."""
    pieces = merged(
        Pieces(starts, np.r_[starts[1:], len(elements.bins)], elements.pooled(starts)), contigs, noise, NOTABLE
    )
    # To cut an event in two takes as much evidence as to call one.
    sides = 3 * contigs[np.searchsorted(starts, pieces.starts)] + direction(pieces.sums, noise)
    return merged(pieces, sides, noise, DISTINCT)


def partition(cells: Sums, edges: Ints, noise: Noise) -> Pieces:
    """Pieces side by side. None crosses one of the edges."""
    # Mates lie in neighbouring cells, so the dispersion is that of a few cells together.
    dispersion = noise.dispersion(noise.typical(np.array([4 * cell_size(noise.reads_per_bin)])))
    starts, _ = best_path(cells.ratio, cells.expected / dispersion, edges, _LEVELS, _SWITCH_COST)
    return distinct_pieces(cells, starts, np.searchsorted(edges, starts, side="right"), noise)


def bridged(pieces: Pieces, contigs: Ints, altered: Flags, noise: Noise) -> tuple[Pieces, Pieces]:
    """Join like altered pieces across short interruptions. Gives the outer pieces, and those inside them."""
    inner = [pieces.take(np.zeros(0, np.int64))]
    skipped = 1
    while skipped <= _MOST_INTERRUPTING_PIECES:
        left = np.arange(len(contigs) - skipped - 1)
        right, bins = left + skipped + 1, pieces.sums.bins
        between = running_total(bins)[right] - running_total(bins)[left + 1]
        most = np.minimum(_MOST_INTERRUPTION * (bins[left] + bins[right]), np.minimum(bins[left], bins[right]))
        joins = (contigs[left] == contigs[right]) & altered[left] & altered[right] & (between <= most)
        left = left[joins & (noise.difference(pieces.sums.take(left), pieces.sums.take(right)) < DISTINCT)]
        # Of joins that share a piece, the first goes now and the next in a later round.
        left = left[np.diff(left, prepend=-skipped - 2) > skipped + 1]
        if not len(left):
            skipped += 1
            continue
        right, inside = left + skipped + 1, (left[:, None] + 1 + np.arange(skipped)).ravel()
        inner.append(pieces.take(inside))
        rows, stops = pieces.sums.rows, pieces.stops.copy()
        rows[left], stops[left] = rows[left] + rows[right], stops[right]
        keep = np.delete(np.arange(len(contigs)), np.r_[inside, right])
        pieces = Pieces(pieces.starts, stops, Sums.of(rows)).take(keep)
        contigs, altered, skipped = contigs[keep], altered[keep], 1
    return pieces, joined(inner)


def joined(parts: list[Pieces]) -> Pieces:
    starts, stops, rows = zip(*((part.starts, part.stops, part.sums.rows) for part in parts), strict=True)
    return Pieces(np.concatenate(starts), np.concatenate(stops), Sums.of(np.concatenate(rows)))

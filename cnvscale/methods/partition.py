"""Cut depth into stretches of one level: a Viterbi pass proposes edges, and the noise at each scale thins them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnvscale.arrays import Array, quotient, running_total
from cnvscale.jit import kernel
from cnvscale.methods.merging import merge_neighbours
from cnvscale.methods.noise import Noise
from cnvscale.methods.track import Track

_LEVELS = np.r_[0.02, 0.12, 0.25, 0.38, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.22, 1.35, 1.5, 1.75, 2]
_LEVELS = np.r_[_LEVELS, 2.5, 3, 4, 6, 9, 15, 27, 50].astype(np.float32)
# In nats. Lenient, as every proposal is judged later.
_SWITCH_COST = 4.5
# Two stretches stay apart above this log likelihood ratio, which noise reaches about once in a million tries.
DISTINCT = 12.0
# A level within this of 1 is normal, however sure: it is under the step that any call needs.
NORMAL_BAND = 0.06
_BLUR = 400  # bp over which reads spread a sharp edge


@kernel
def _viterbi(observed: Array, expected: Array, edges: Array, cost: float, scratch: Array, begins: Array) -> None:
    """Every switch costs the same, so a path is known by where its last stretch begins. Marks each start with -1."""
    scores, logs, since = scratch[0], scratch[1], scratch[2].view(np.int32)
    for piece in range(len(edges) - 1):
        start, stop = edges[piece], edges[piece + 1]
        for k in range(len(_LEVELS)):
            scores[k], since[k] = 0, start
        best, leader = np.float32(0), start
        for i in range(start, stop):
            if expected[i] > 0:
                reads, due = np.float32(observed[i]), np.float32(expected[i])
                for k in range(len(_LEVELS)):
                    behind = scores[k] - best
                    since[k] = i if behind < -cost else since[k]
                    scores[k] = max(behind, -cost) + reads * logs[k] - due * _LEVELS[k]
                best, leader = scores[0], since[0]
                for k in range(1, len(_LEVELS)):
                    if scores[k] > best:
                        best, leader = scores[k], since[k]
            begins[i] = leader
        while stop > start:
            stop = begins[stop - 1]
            begins[stop] = -1


def propose_edges(observed: Array, expected: Array, contig_edges: Array, dispersion: float) -> Array:
    """The bins at which a stretch starts."""
    begins, scratch = np.empty(len(observed), np.int32), np.zeros((3, len(_LEVELS)), np.float32)
    scratch[1] = np.log(_LEVELS)
    _viterbi(observed, expected, contig_edges, np.float32(_SWITCH_COST * dispersion), scratch, begins)  # type: ignore[arg-type]
    return np.flatnonzero(begins < 0)


@dataclass(frozen=True)
class Partition:
    """Segments that differ from their neighbours. A family is one event, or the normal part of a contig: segments
    of one level, with smaller events between them.
    """

    edges: Array
    sums: Array  # observed, expected and usable bins
    contigs: Array
    family: Array  # named by its first segment

    @cached_property
    def family_sums(self) -> Array:
        totals = np.column_stack([np.bincount(self.family, column, len(self.family)) for column in self.sums.T])
        return totals[self.family]

    @cached_property
    def levels(self) -> Array:
        return quotient(self.family_sums[:, 0], self.family_sums[:, 1], 1)

    def events(self) -> Array:
        """The bin interval of each family that is not normal."""
        last = np.zeros(len(self.family), np.int64)
        np.maximum.at(last, self.family, np.arange(len(self.family)))
        first = np.flatnonzero((self.family == np.arange(len(last))) & (np.abs(self.levels - 1) > NORMAL_BAND))
        return np.column_stack([self.edges[first], self.edges[last[first] + 1]])

    def normal_between(self, first: Array, last: Array) -> Array:
        """The sums of the normal segments between two segments."""
        normal = np.abs(self.levels - 1) <= NORMAL_BAND
        totals = np.column_stack([running_total(column * normal) for column in self.sums.T])
        return totals[last] - totals[first + 1]

    def strangers(self, first: Array, last: Array) -> Array:
        """The sums of the segments of other families between two segments of one family."""
        order = np.argsort(self.family, kind="stable")
        rank = np.argsort(order)
        own = np.column_stack([running_total(column) for column in self.sums[order].T])
        every = np.column_stack([running_total(column) for column in self.sums.T])
        return every[last] - every[first] - (own[rank[last]] - own[rank[first]])


def _families(sums: Array, contigs: Array, noise: Noise) -> Array:
    family = np.arange(len(sums))
    levels = quotient(sums[:, 0], sums[:, 1], 1)
    normal = (np.abs(levels - 1) <= NORMAL_BAND) | (noise.against_normal(sums) < DISTINCT / 2)
    plain = np.flatnonzero(normal)
    family[plain] = plain[np.searchsorted(contigs[plain], contigs[plain])]

    # A dip that is not distinct from both its neighbours may be chance.
    sharp = np.r_[True, noise.difference(sums[:-1], sums[1:]) >= DISTINCT, True]
    bins, normal_bins = running_total(sums[:, 2]), running_total(sums[:, 2] * normal * sharp[:-1] * sharp[1:])
    pairs = []
    for step in range(2, 12):
        left = np.flatnonzero(~normal[:-step] & ~normal[step:] & (contigs[:-step] == contigs[step:]))
        alike = noise.difference(sums[left], sums[left + step]) < DISTINCT
        pairs += [(i, i + step) for i in left[alike].tolist()]
    pairs.sort(key=lambda pair: bins[pair[1]] - bins[pair[0] + 1])
    size, following, preceded = sums[:, 2].copy(), {}, set()
    for _ in range(2):  # a family that has grown can span more
        for left_one, right_one in pairs:
            if left_one in following or right_one in preceded:
                continue
            sizes = size[family[left_one]], size[family[right_one]]
            between = bins[right_one] - bins[left_one + 1]
            # Normal depth between two events parts them, unless it is a mere speck beside both.
            plain_between = normal_bins[right_one] - normal_bins[left_one + 1]
            if between < max(sizes) and plain_between <= min(0.05 * sum(sizes), 0.25 * min(sizes)):
                following[left_one] = member = right_one
                preceded.add(right_one)
                size[family[left_one]] = sum(sizes)
                while member >= 0:
                    family[member], member = family[left_one], following.get(member, -1)
    return family


def _blurred_edges(sums: Array, contigs: Array, widest: int) -> Array:
    """A sliver whose level lies between its neighbours' is their edge, and goes to the nearer of them."""
    levels = quotient(sums[:, 0], sums[:, 1], 1)
    before, after = levels[1:-1] - levels[:-2], levels[2:] - levels[1:-1]
    slivers = np.flatnonzero((sums[1:-1, 2] <= widest) & (before * after > 0) & (contigs[:-2] == contigs[2:]))
    slivers = slivers[np.diff(slivers, prepend=-2) > 1]
    return slivers + np.where(np.abs(before) < np.abs(after), 1, 2)[slivers]


def partition(track: Track, proposed: Array, noise: Noise) -> Partition:
    def cost(first: Array, second: Array) -> Array:
        one, other = (noise.against_normal(sums) for sums in (first, second))
        # A stretch that fits normal depth is likelier to be normal than to be the end of the event beside it.
        unlike = (np.minimum(one, other) < 2) & (np.maximum(one, other) > DISTINCT)
        return noise.difference(first, second) + unlike * DISTINCT / 2

    edges = np.unique(np.r_[proposed, track.edges])
    contigs = np.searchsorted(track.edges, edges[:-1], side="right")
    heads, sums = merge_neighbours(np.diff(track.totals[edges], axis=0), contigs, cost, DISTINCT)
    heads = np.delete(heads, _blurred_edges(sums, contigs[heads], max(_BLUR // noise.bin_size, 1)))
    edges, contigs = np.r_[edges[heads], edges[-1]], contigs[heads]
    sums = np.diff(track.totals[edges], axis=0)
    return Partition(edges, sums, contigs, _families(sums, contigs, noise))

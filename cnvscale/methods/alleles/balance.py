"""The balance of the alleles along the genome: in blocks, and over the pieces that they make up."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, quotient
from cnvscale.methods.alleles.shares import IMBALANCES, SnpModel, log_likelihoods

_LEAST_BLOCK_BASES = 80_000  # some fifty heterozygous sites in a person
_MOST_SITES = 80  # the SNPs of a block share reads and a place, so more of them tell no more
_HOMOZYGOUS_BY_CHANCE = 0.1  # of the blocks of any person
_OUTLYING_NATS = 4.0  # a block's cost grows only slowly beyond this, as it may hold an edge or a repeat
_SQUARES = IMBALANCES**2
_TWO_SPREADS = 2.0  # nats
NOTHING_KNOWN = _SQUARES[-1]  # an error as wide as the range


def block_size(window: int, bin_size: int) -> int:
    """In bins: a whole number of windows."""
    return window << max(int(np.ceil(np.log2(_LEAST_BLOCK_BASES / (window * bin_size)))), 0)


def block_costs(snps: Records, model: SnpModel, edges: Ints, *, known_heterozygous: bool) -> Floats:
    """By block between flat edges and by imbalance: the nats by which it fits worse than the block's best."""
    logs, sites = log_likelihoods(snps, model, edges[:-1], edges[1:])
    logs *= np.minimum(_MOST_SITES / sites.clip(1), 1)[:, None]
    if not known_heterozygous:
        logs = np.logaddexp(logs, logs[:, -1:] + np.log(_HOMOZYGOUS_BY_CHANCE))
    costs = logs.max(axis=1, keepdims=True) - logs
    beyond = np.log(np.maximum(costs / _OUTLYING_NATS, 1))
    softened: Floats = np.add(np.minimum(costs, _OUTLYING_NATS), beyond, dtype=np.float16)
    return softened


class Peaks(NamedTuple):
    """Of some pieces. Near balance the likelihood is that of a normal law in the square of the imbalance."""

    square: Floats
    error: Floats

    @property
    def imbalance(self) -> Floats:
        root: Floats = np.sqrt(self.square.clip(0))
        return root


def peaks_of(costs: Floats) -> Peaks:
    """From each piece's summed costs: a parabola through the best imbalance and its neighbours."""
    costs, rows = costs - costs.min(axis=1, keepdims=True), np.arange(len(costs))
    best = costs.argmin(axis=1)
    near = best.clip(1, len(IMBALANCES) - 2) + np.arange(-1, 2)[:, None]
    x, y = _SQUARES[near], costs[rows, near]
    slopes, middles = np.diff(y, axis=0) / np.diff(x, axis=0), (x[1:] + x[:-1]) / 2
    bend = (slopes[1] - slopes[0]) / (middles[1] - middles[0])
    square = np.where(bend > 0, middles[0] - quotient(slopes[0], bend), _SQUARES[best]).clip(x[0], x[2])
    distance = np.where(costs >= _TWO_SPREADS, np.abs(_SQUARES - square[:, None]), np.inf)
    nearest = distance.argmin(axis=1)
    error = quotient(distance[rows, nearest], np.sqrt(2 * costs[rows, nearest]), np.inf)
    return Peaks(square, np.minimum(error, NOTHING_KNOWN))


@dataclass(frozen=True)
class Balance:
    costs: Floats  # by block and imbalance
    floor: float = 0.0  # the imbalance that sites show with as many copies of each parent, as each has its own bias

    def apparent(self, imbalance: Floats) -> Floats:
        seen: Floats = np.sqrt(imbalance**2 + self.floor**2 * (1 - 4 * imbalance**2))
        return seen

    def at(self, imbalance: Floats) -> Floats:
        """The cost, by block and state, of true imbalances: by state, or by block and state."""
        place = np.interp(self.apparent(imbalance) ** 2, _SQUARES, np.arange(len(_SQUARES))).astype(np.float32)
        place = np.broadcast_to(place, (len(self.costs), place.shape[-1]))
        below = place.astype(np.intp).clip(None, len(_SQUARES) - 2)
        low, high = (np.take_along_axis(self.costs, index, axis=1) for index in (below, below + 1))
        costs: Floats = low + (high - low) * (place - below.astype(np.float32))
        return costs

    def pooled(self, heads: Ints) -> Floats:
        return np.add.reduceat(self.costs, heads, dtype=np.float64)

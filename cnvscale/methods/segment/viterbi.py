"""The best path through a set of depth levels, where every switch costs the same."""

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.jit import kernel


@kernel
def _best_path(
    values: Floats, weights: Floats, edges: Ints, levels: Floats, costs: Floats, scores: Floats, since: Ints, out: Ints
) -> None:
    """A path is known by where its last stretch begins. `out` gets, for each start, -1 less the index of its level."""
    switch, cap = costs[0], costs[1]
    for contig in range(len(edges) - 1):
        start, stop = edges[contig], edges[contig + 1]
        for k in range(levels.shape[1]):
            scores[k], since[k] = 0, start
        best, leader = np.float32(0), 0
        for i in range(start, stop):
            if weights[i] > 0:
                for k in range(levels.shape[1]):
                    behind, miss = scores[k] - best, values[i] - levels[0, k]
                    since[k] = np.int32(i) if behind > switch else since[k]
                    scores[k] = min(behind, switch) + min(weights[i] * levels[1, k] * miss * miss, cap)
                best = scores[leader]
                for k in range(levels.shape[1]):
                    if scores[k] < best:
                        best, leader = scores[k], k
            out[0, i], out[1, i] = since[leader], leader
        while stop > start:
            level, stop = out[1, stop - 1], out[0, stop - 1]
            out[0, stop] = -1 - level


def best_path(
    ratio: Floats, precision: Floats, edges: Ints, levels: Floats, switch: float, cap: float = np.inf
) -> tuple[Ints, Floats]:
    """Where each stretch starts, and its level.

    An element costs half its squared score, up to `cap`, in nats like `switch`. Scores are taken between the roots of
    ratios, whose variance is 1 / (4 * precision) up to a level of 1, and grows with the root of the level above it.
    """
    table = np.array([np.sqrt(levels), 2 / np.sqrt(np.maximum(levels, 1))], np.float32)
    out = np.empty((2, len(ratio)), np.int32)
    scratch = np.empty(len(levels), np.float32), np.empty(len(levels), np.int32)
    values, costs = np.sqrt(ratio, dtype=np.float32), np.array([switch, cap], np.float32)
    _best_path(values, precision.astype(np.float32), edges, table, costs, *scratch, out)
    starts = np.flatnonzero(out[0] < 0)
    return starts, levels[-1 - out[0, starts]]

"""Merge like neighbours, the most alike first."""

from collections.abc import Callable

import numpy as np

from cnvscale.arrays import Floats, Ints, Numbers


def merge_neighbours(
    sums: Floats, groups: Numbers, cost: Callable[[Floats, Floats], Floats], limit: float
) -> tuple[Ints, Floats]:
    """Add up neighbouring rows of one group while their cost is under the limit.

    Gives the first original row of each merged one, and the sums. Each round merges every pair that is cheaper
    than the pairs beside it, so the rounds are few.
    """
    heads = np.arange(len(sums))
    while len(heads) > 1:
        pairs = np.flatnonzero(groups[heads[1:]] == groups[heads[:-1]])
        costs = np.full(len(heads) + 1, np.inf)
        costs[pairs + 1] = cost(sums[pairs], sums[pairs + 1])
        before, own, after = costs[:-2], costs[1:-1], costs[2:]
        # Of two equal pairs that share a row, the odd one goes first.
        odd = np.arange(len(own)) % 2 == 1
        merge = (own < limit) & np.where(odd, (own <= before) & (own <= after), (own < before) & (own < after))
        if not merge.any():
            break
        keep = np.flatnonzero(np.r_[True, ~merge])
        heads, sums = heads[keep], np.add.reduceat(sums, keep)
    return heads, sums

"""Merge the calls of all samples into sites, one for each allele."""

import numpy as np

from cnvscale.arrays import Ints, Records, best_of_each, run_lengths, run_starts
from cnvscale.methods.calls import in_order, is_gain, overlapping, passes, sizes

_SAME_SITE = 0.6  # reciprocal overlap
# Two ends differ if they are further apart than their ranges allow, and than an aligner or a wave could move them.
_EXACT_SLACK_BASES, _ROUGH_SLACK_SHARE, _MOST_SLACK_BASES = 50, 0.2, 200_000


def same_allele(calls: Records, others: Records) -> tuple[Ints, Ints, Ints]:
    """The pairs that may be one event, and their overlap."""
    i, j, overlap = overlapping(calls, others)
    one, other = calls[i], others[j]
    longer = np.maximum(sizes(one), sizes(other))
    same = (overlap >= _SAME_SITE * longer) & (is_gain(one) == is_gain(other))
    rough = np.minimum(_ROUGH_SLACK_SHARE * longer, _MOST_SLACK_BASES)
    slack = np.where(one["precise"] & other["precise"], _EXACT_SLACK_BASES, rough)
    for name in "start", "end":
        ranges = np.ptp(one[f"{name}_range"], axis=1) + np.ptp(other[f"{name}_range"], axis=1)
        same &= np.abs(one[name] - other[name]) <= slack + ranges
    return i[same], j[same], overlap[same]


def calls_at(sites: Records, calls: Records) -> Ints:
    """For each site, the sample's own call of it, or -1. A call belongs to one site."""
    site, call, overlap = same_allele(sites, calls)
    misfit = np.maximum(sizes(sites)[site], sizes(calls)[call]) / overlap
    best = best_of_each(call, misfit, site)
    best = best[best_of_each(site[best], ~passes(calls)[call[best]], misfit[best])]
    own = np.full(len(sites), -1)
    own[site[best]] = call[best]
    return own


def _leaders(calls: Records) -> Ints:
    """For each call, the first one that is the same allele.

    In rounds, so that the work grows with the calls and not with their pairs: the best call of each neighbourhood
    and size leads, and takes in those that match it.
    """
    leader = np.full(len(calls), -1)
    octave = np.log2(sizes(calls)).astype(np.int64)
    cell = (((calls["start"] + calls["end"]) >> (octave + 1)) * 64 + octave) * 2 + is_gain(calls)
    while len(free := np.flatnonzero(leader < 0)):
        heads = free[np.sort(np.unique(cell[free], return_index=True)[1])]
        i, j, _ = same_allele(calls[heads], calls[heads])
        heads = np.delete(heads, i[j < i])
        i, j, _ = same_allele(calls[free], calls[heads])
        best = np.full(len(free), len(heads))
        np.minimum.at(best, i, j)
        leader[free] = np.r_[heads, -1][best]
    return leader


def merge_sites(calls: Records) -> Records:
    """A weak call makes a site only with another. The order of the calls does not matter."""
    best_first = (-calls["quality"], calls["fragments"] == 0, ~calls["precise"], ~passes(calls))
    calls = calls[np.lexsort((calls["site"], calls["kind"], *best_first, calls["end"], calls["start"], is_gain(calls)))]
    heads = run_starts(is_gain(calls), calls["start"], calls["end"])
    calls, votes = calls[heads], run_lengths(heads, len(calls))
    order = np.lexsort((-calls["quality"], -votes, calls["fragments"] == 0, ~calls["precise"], ~passes(calls)))
    calls, votes = calls[order], votes[order]
    heads, site = np.unique(_leaders(calls), return_inverse=True)
    sites, total = calls[heads], np.bincount(site, votes, len(heads))
    np.maximum.at(sites["quality"], site, calls["quality"])
    # Ends from depth alone are the median of all the calls'.
    rough = (sites["fragments"] == 0) & ~sites["precise"]
    for name in "start", "end":
        order = np.lexsort((calls[name], site))
        middle = np.searchsorted(np.cumsum(votes[order]), np.cumsum(total) - total // 2)
        sites[name] = np.where(rough, calls[name][order][middle], sites[name])
    return in_order(sites[passes(sites) | (total > 1)])

"""What one sample's calls gain from the cohort's genotypes, and which calls are variants rather than bias."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Array
from cnvscale.methods.calls import Filter, Source, flag, in_order, is_gain, matching, overlapping, phred, sizes
from cnvscale.methods.cohort import LONGEST_ARTEFACT
from cnvscale.methods.judge import tempered

# A call above this quality stands even if no whole copy number fits it, as a mosaic one may.
_SURE = 15
# However common a site, a sample is given a call there only if its own depth shows this many nats of it.
_OWN_SUPPORT = 2.5
_FROM_SITE = ["start", "end", "start_range", "end_range", "precise", "kind", "site", "inverted"]


def carries(sites: Array, genotypes: Array) -> Array:
    change = genotypes["copies"].astype(np.int64) - genotypes["normal_copies"]
    return (genotypes["copies"] >= 0) & np.where(is_gain(sites), change > 0, change < 0)


def votes(calls: Array, sites: Array, genotypes: Array, *, is_tumour: bool) -> Array:
    """Per site: whether the sample has a sound call there; any that its genotype bears out; and such a one that
    speaks for others, as a tumour's does not.
    """
    cast = np.zeros((3, len(sites)), np.int64)
    site = matching(calls, sites)
    calls, site = calls[site >= 0], site[site >= 0]
    carried = carries(sites, genotypes)[site]
    sound = (calls["filters"] == 0) & (is_tumour | carried | (calls["quality"] > _SURE))
    cast[0, site[sound]] = 1
    cast[1, site[sound | ((calls["filters"] == Filter.LowQual) & carried)]] = 1
    cast[2] = cast[1] * (not is_tumour)
    return cast


def _redundant(sites: Array, table: Array, cast: Array) -> Array:
    """Whether each site is a rough part or copy of a better attested one, with much the same carriers."""
    i, j, overlap = overlapping(sites, sites)
    rank = np.argsort(np.lexsort((-sites["quality"], -cast[0], -cast[1])))
    close = (rank[j] < rank[i]) & (2 * overlap > np.minimum(sizes(sites)[i], sizes(sites)[j]))
    close &= (is_gain(sites)[i] == is_gain(sites)[j]) & ~sites["precise"][i] & (cast[1, j] > 1)
    flags = np.zeros(len(sites), bool)
    for one, other in zip(i[close].tolist(), j[close].tolist(), strict=True):
        ours, theirs = carries(sites[[one, other]], table[:, [one, other]]).T
        flags[one] |= (ours & theirs).sum() > 0.7 * ours.sum()
    return flags


class Tally(NamedTuple):
    votes: Array
    redundant: Array
    kept: Array


def tally(sites: Array, table: Array, cast: Array) -> Tally:
    """One sound call makes a site, and so do more weak ones than meet by chance."""
    redundant = _redundant(sites, table, cast)
    return Tally(cast, redundant, ((cast[0] > 0) | (cast[1] >= 2 + len(table) // 50)) & ~redundant)


def _set_copies(calls: Array, which: Array, genotypes: Array) -> None:
    calls["copies"][which], calls["copy_quality"][which] = genotypes["copies"], genotypes["quality"]
    calls["changed_copies"][which] = np.abs(genotypes["copies"] - genotypes["normal_copies"].astype(np.int64))
    calls["fraction"][which] = 1


def amend(calls: Array, sites: Array, genotypes: Array, tally: Tally, min_quality: float) -> Array:
    """Weaken what the genotypes doubt, sharpen and strengthen what others show too, and add what this one missed."""
    cast, carried = tally.votes, carries(sites, genotypes)
    by_others = tally.kept & (cast[2] > votes(calls, sites, genotypes, is_tumour=False)[2])
    # A rough part of a site that this sample carries gives way to the whole.
    _, part, overlap = overlapping(sites[by_others & carried], calls)
    is_part = np.isin(np.arange(len(calls)), part[2 * overlap > sizes(calls)[part]])
    calls = calls[~(is_part & np.r_[tally.redundant, False][matching(calls, sites)] & (calls["fragments"] == 0))]
    quality = phred(tempered(genotypes["odds"].astype(np.float64)))
    site = matching(calls, sites)
    own = np.flatnonzero(site >= 0)
    own = own[matching(sites, calls)[site[own]] == own]
    site = site[own]

    doubted = ~carried[site] & (calls["quality"][own] <= _SURE) & (calls["background"][own] == 1)
    calls["quality"][own[doubted]] = np.minimum(calls["quality"][own], quality[site])[doubted]
    flag(calls, calls["quality"] < min_quality, Filter.LowQual)

    backed = by_others[site] & carried[site] & (calls["background"][own] == 1)
    own, at = own[backed], site[backed]
    sharper = ~calls["precise"][own] & ((calls["fragments"][own] == 0) | sites["precise"][at])
    for name in _FROM_SITE:
        calls[name][own[sharper]] = sites[name][at[sharper]]
    calls["quality"][own] = np.maximum(calls["quality"][own], quality[at])
    calls["sources"][own] |= Source.COHORT.value
    calls["filters"][own[calls["quality"][own] >= min_quality]] &= 0xFFFF ^ Filter.LowQual.value
    # A site's depth includes any event inside it, which the call's own ratio leaves out.
    alike = np.abs(genotypes["ratio"][at] - calls["ratio"][own]) < 0.1 + 3 * calls["error"][own]
    whole = alike & (calls["fraction"][own] > 0.6)
    _set_copies(calls, own[whole], genotypes[at[whole]])

    missed = np.setdiff1d(
        np.flatnonzero(by_others & carried & (quality >= min_quality) & (genotypes["support"] > _OWN_SUPPORT)), at
    )
    # Depth that a call of its own, or a likelier site, accounts for is no further event.
    passing = calls[calls["filters"] == 0]
    i, j, overlap = overlapping(sites[missed], passing)
    alike = is_gain(sites[missed])[i] == is_gain(passing)[j]
    missed = missed[np.bincount(i, overlap * alike, len(missed)) < 0.2 * sizes(sites[missed])]
    i, j, overlap = overlapping(sites[missed], sites[missed])
    rank = np.argsort(np.lexsort((-cast[0, missed], -quality[missed])))
    missed = np.delete(missed, i[(rank[j] < rank[i]) & (overlap > 0.2 * sizes(sites[missed])[i])])
    added = np.zeros(len(missed), calls.dtype)
    added[_FROM_SITE] = sites[missed][_FROM_SITE]
    added["sources"], added["quality"], added["background"] = Source.COHORT, quality[missed], 1
    added["ratio"], added["normal_copies"] = genotypes["ratio"][missed], genotypes["normal_copies"][missed]
    added["exact_copies"], added["error"] = added["ratio"] * added["normal_copies"], np.nan
    _set_copies(added, np.arange(len(added)), genotypes[missed])
    replaced = (calls["filters"] > 0) & (matching(calls, added) >= 0)
    return in_order(np.concatenate([calls[~replaced], added]))


def copy_own_calls(calls: Array, sites: Array, genotypes: Array) -> None:
    """A tumour's depth fits no whole number, so at each site it has the copies of its smallest call over it."""
    calls = calls[calls["filters"] == 0]
    site, call, overlap = overlapping(sites, calls)
    covers = np.flatnonzero(2 * overlap > sizes(sites)[site])
    covers = covers[np.lexsort((sizes(calls)[call[covers]], site[covers]))]
    site, first = np.unique(site[covers], return_index=True)
    call = call[covers][first]
    genotypes["copies"][site], genotypes["quality"][site] = (
        calls["copies"][call].clip(None, 30_000),
        calls["copy_quality"][call],
    )


def plain_variants(calls: Array) -> Array:
    """The calls that no depth bias could mimic."""
    return calls[(calls["fragments"] > 0) | (sizes(calls) > LONGEST_ARTEFACT)]


def likely_variants(calls: Array) -> Array:
    """With no other sample to compare, also those that sit on a whole copy number."""
    whole = np.abs(calls["exact_copies"] - calls["copies"]) < 2.5 * calls["error"] * calls["normal_copies"] + 0.1
    return np.concatenate([plain_variants(calls), calls[whole & (calls["filters"] == 0)]])

"""What one sample's calls gain from the cohort's genotypes, and which calls are variants rather than bias."""

import numpy as np

from cnvscale.arrays import Array
from cnvscale.methods.calls import Filter, Source, flag, in_order, is_gain, matching, overlapping, phred, sizes
from cnvscale.methods.cohort import LONGEST_ARTEFACT

_FROM_SITE = ["start", "end", "start_range", "end_range", "precise", "kind", "site", "inverted"]


def carries(sites: Array, genotypes: Array) -> Array:
    change = genotypes["copies"].astype(np.int64) - genotypes["normal_copies"]
    return (genotypes["copies"] >= 0) & np.where(is_gain(sites), change > 0, change < 0)  # type: ignore[no-any-return]


def _explained(calls: Array, genotypes: Array) -> Array:
    """Whether a call from depth alone is gone once the site's shared bias is taken out."""
    departure = np.abs(genotypes["ratio"].astype(np.float64) - 1)
    shrunk = departure < 0.6 * np.abs(calls["ratio"] - 1)
    return (calls["fragments"] == 0) & (calls["background"] == 1) & shrunk & (departure < 4 * calls["error"])  # type: ignore[no-any-return]


def votes(calls: Array, sites: Array, genotypes: Array, *, is_tumour: bool) -> Array:
    """Per site: whether the sample has a sound call there, and whether it has one at all that its genotype bears out."""
    cast = np.zeros((2, len(sites)), np.int64)
    site = matching(calls, sites)
    calls, site = calls[site >= 0], site[site >= 0]
    sound = (calls["filters"] == 0) & (is_tumour | ~_explained(calls, genotypes[site]))
    cast[0, site[sound]] = 1
    cast[1, site[sound | ((calls["filters"] == Filter.LowQual) & carries(sites, genotypes)[site])]] = 1
    return cast


def established(cast: Array) -> Array:
    return (cast[0] > 0) | (cast[1] > 2)  # type: ignore[no-any-return]


def _set_copies(calls: Array, which: Array, genotypes: Array) -> None:
    calls["copies"][which], calls["copy_quality"][which] = genotypes["copies"], genotypes["quality"]
    calls["changed_copies"][which] = np.abs(genotypes["copies"] - genotypes["normal_copies"].astype(np.int64))
    calls["fraction"][which] = 1


def amend(calls: Array, sites: Array, genotypes: Array, cast: Array, min_quality: float) -> Array:
    """Drop what all samples share, sharpen and strengthen what others show too, and add what this one missed."""
    calls, carried = calls.copy(), carries(sites, genotypes)
    by_others = established(cast - votes(calls, sites, genotypes, is_tumour=False))
    quality = phred(genotypes["odds"].astype(np.float64))
    site = matching(calls, sites)
    own, site = np.flatnonzero(site >= 0), site[site >= 0]
    flag(calls, own[_explained(calls[own], genotypes[site])], Filter.Shared)

    backed = by_others[site] & carried[site] & (calls["background"][own] == 1)
    own, at = own[backed], site[backed]
    sharper = ~calls["precise"][own] & ((calls["fragments"][own] == 0) | sites["precise"][at])
    for name in _FROM_SITE:
        calls[name][own[sharper]] = sites[name][at[sharper]]
    calls["quality"][own] = np.maximum(calls["quality"][own], quality[at])
    calls["sources"][own] |= Source.COHORT.value
    calls["filters"][own[calls["quality"][own] >= min_quality]] &= 0xFFFF ^ Filter.LowQual.value
    whole = calls["fraction"][own] > 0.6
    _set_copies(calls, own[whole], genotypes[at[whole]])

    missed = np.setdiff1d(np.flatnonzero(by_others & carried & (quality >= min_quality)), at)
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
    return calls[(calls["fragments"] > 0) | (sizes(calls) > LONGEST_ARTEFACT)]  # type: ignore[no-any-return]


def likely_variants(calls: Array) -> Array:
    """With no other sample to compare, also those that sit on a whole copy number."""
    whole = np.abs(calls["exact_copies"] - calls["copies"]) < 2.5 * calls["error"] * calls["normal_copies"] + 0.1
    return np.concatenate([plain_variants(calls), calls[whole & (calls["filters"] == 0)]])

"""What a sample's calls gain from the cohort's genotypes, and what its genotypes take from its calls."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import NO_INTERVALS, Flags, Ints, Records
from cnvscale.methods.calls import (
    Filter,
    Source,
    in_order,
    is_gain,
    matching,
    overlapping,
    passes,
    phred,
    signs,
    sizes,
    spans_of,
)
from cnvscale.methods.cohort.genotypes import MOST_COPIES
from cnvscale.methods.cohort.sites import calls_at
from cnvscale.methods.normalise.noise import HIGHEST_WAVE
from cnvscale.methods.tumour.changes import LARGE_BASES
from cnvscale.methods.tumour.purity import beyond_doubt

# However common a site, a sample is given a call there only if its own reads show this many nats of it.
_OWN_SUPPORT = 2.5
_SAMPLES_PER_CHANCE_CALL = 50  # among so many, two weak calls meet by chance
_CLASH = 0.2  # a site with this share of it in a call already is no further event
_FROM_SITE = ["start", "end", "start_range", "end_range", "precise", "kind", "site", "inverted"]


def carries(genotypes: Records) -> Flags:
    return genotypes["changed"] > 0


class Variants(NamedTuple):
    """What a member must leave out of a panel, as flat intervals."""

    sure: Ints  # junction reads show them, or the whole cohort has whole copy numbers there
    high: Ints  # calls higher than a wave, which are bias if many members have one there
    low: Ints  # other calls and loud stretches, which are bias also if the others predict them


def variants(calls: Records, loud: Records, sites: Records, genotypes: Records, orderly: Flags) -> Variants:
    calls = calls[passes(calls)]
    carried = sites[carries(genotypes) & (genotypes["fraction"] == 1) & orderly]
    sure, others = np.concatenate([calls[calls["fragments"] > 0], carried]), np.concatenate([calls, loud])
    high = (np.abs(others["ratio"] - others["background"]) > HIGHEST_WAVE) & (np.arange(len(others)) < len(calls))
    return Variants(spans_of(sure), spans_of(others[high]), spans_of(others[~high]))


def variants_of_a_normal(calls: Records) -> Variants:
    """With no other sample to compare, a short change in a part of the cells is bias, and so is a doubtful long one."""
    real = beyond_doubt(calls) | ((calls["fraction"] == 1) & (sizes(calls) <= LARGE_BASES))
    return Variants(spans_of(calls[passes(calls) & real]), NO_INTERVALS, NO_INTERVALS)


class Tally(NamedTuple):
    kept: Flags  # by site
    witnesses: Ints  # samples that are no tumours, and whose own reads show it


def _witnessed(measures: Records, genotypes: Records) -> Flags:
    seen: Flags = measures["called"] | (measures["suspected"] & carries(genotypes))
    return seen


def tally(measures: Records, table: Records, plain: Flags) -> Tally:
    """One PASS call makes a site, and so do more weak ones than meet by chance."""
    witnesses = _witnessed(measures[plain], table[plain]).sum(axis=0)
    return Tally(measures["called"].any(axis=0) | (witnesses >= 2 + len(table) // _SAMPLES_PER_CHANCE_CALL), witnesses)


def _new_calls(sites: Records, genotypes: Records, measures: Records) -> Records:
    added = np.zeros(len(sites), sites.dtype)
    added[_FROM_SITE] = sites[_FROM_SITE]
    for name in "ratio", "error", "normal_copies", "copies", "fraction", "splits", "pairs":
        added[name] = genotypes[name]
    added["fragments"], added["background"] = measures["fragments"], measures["background"]
    added["sources"], added["copy_quality"] = Source.COHORT, genotypes["quality"]
    added["exact_copies"] = added["ratio"] * added["normal_copies"]
    added["changed_copies"] = np.abs(added["copies"] - added["normal_copies"])
    return added


def _without_clashes(added: Records, calls: Records) -> Records:
    """Depth that a call of the sample's own, or a likelier site, accounts for is no further event."""

    def clashes(others: Records) -> tuple[Ints, Ints]:
        i, j, overlap = overlapping(added, others)
        clash = (overlap > _CLASH * sizes(added)[i]) & (is_gain(added)[i] == is_gain(others)[j])
        return i[clash & (added["fragments"][i] < 2)], j[clash & (added["fragments"][i] < 2)]

    calls = calls[passes(calls) & (calls["fraction"] == 1)]
    added = np.delete(added, clashes(calls)[0])
    added = added[np.lexsort((-sizes(added), -added["quality"]))]
    i, j = clashes(added)
    return np.delete(added, i[j < i])


def amend(
    calls: Records, sites: Records, measures: Records, genotypes: Records, tally: Tally, min_quality: float
) -> Records:
    """Sharpen and strengthen the calls that others show too, and add those that this sample showed too weakly."""
    calls, own = calls.copy(), calls_at(sites, calls)
    backed = tally.kept & (tally.witnesses > _witnessed(measures, genotypes)) & carries(genotypes)
    # A genotype is no surer than its site.
    quality = np.minimum(phred(genotypes["odds"].astype(np.float64)), sites["quality"] * tally.witnesses)

    at = np.flatnonzero(backed & (own >= 0))
    mine = own[at]
    sharper = ~calls["precise"][mine] & ((calls["fragments"][mine] == 0) | sites["precise"][at])
    for name in _FROM_SITE:
        calls[name][mine[sharper]] = sites[name][at[sharper]]
    calls["quality"][mine] = np.maximum(calls["quality"][mine], quality[at])
    calls["sources"][mine] |= Source.COHORT.value
    calls["filters"][mine[calls["quality"][mine] >= min_quality]] &= 0xFFFF ^ Filter.LowQual.value
    # The allele's frequency settles a copy number that the sample's own depth left open.
    changes = (genotypes["copies"][at] - calls["normal_copies"][mine].astype(np.int64)) * signs(calls)[mine]
    surer = (genotypes["quality"][at] > calls["copy_quality"][mine]) & (calls["fraction"][mine] == 1) & (changes > 0)
    surer &= genotypes["fraction"][at] == 1
    calls["copies"][mine[surer]], calls["changed_copies"][mine[surer]] = genotypes["copies"][at[surer]], changes[surer]
    calls["copy_quality"][mine[surer]] = genotypes["quality"][at[surer]]

    missed = backed & (own < 0) & (quality >= min_quality) & (genotypes["support"] > _OWN_SUPPORT)
    added = _new_calls(sites[missed], genotypes[missed], measures[missed])
    added["quality"] = quality[missed]
    added = _without_clashes(added[(added["copies"] - added["normal_copies"]) * signs(added) > 0], calls)
    replaced = ~passes(calls) & (matching(calls, added) >= 0)
    return in_order(np.concatenate([calls[~replaced], added]))


def agree_with_calls(
    genotypes: Records, sites: Records, calls: Records, segments_at: Records, *, is_tumour: bool
) -> None:
    """Make a sample's genotypes say what its own files do. `segments_at` holds its segment at each site's middle."""
    calls = calls[passes(calls)]
    own = calls_at(sites, calls)
    # A tumour's depth fits no whole number, and the depth of another allele is not this one's.
    site, call, overlap = overlapping(sites, calls)
    taken = np.bincount(site, overlap * (is_gain(sites)[site] == is_gain(calls)[call]), len(sites)) > _CLASH * sizes(
        sites
    )
    wrong_way = (genotypes["copies"] - genotypes["normal_copies"].astype(np.int64)) * signs(sites) <= 0
    lacks = (own < 0) & (genotypes["copies"] >= 0) & (is_tumour | taken | (carries(genotypes) & wrong_way))
    genotypes["copies"][lacks] = segments_at["copies"][lacks].clip(None, MOST_COPIES)
    genotypes["changed"][lacks], genotypes["fraction"][lacks] = 0, 0
    mine = calls[own[own >= 0]]
    genotypes["copies"][own >= 0] = mine["copies"].clip(None, MOST_COPIES)
    genotypes["changed"][own >= 0] = mine["changed_copies"].clip(None, MOST_COPIES)
    genotypes["fraction"][own >= 0], genotypes["quality"][own >= 0] = mine["fraction"], mine["copy_quality"]

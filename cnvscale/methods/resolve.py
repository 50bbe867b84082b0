"""From candidates to calls, by each of the three methods, for a range of whole contigs."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Array, run_starts, union
from cnvscale.config import Settings
from cnvscale.methods import boundaries, filters, judge, junctions
from cnvscale.methods.calls import (
    DELETION,
    GAIN,
    Filter,
    Source,
    flag,
    in_order,
    is_gain,
    matching,
    new_calls,
    overlapping,
    phred,
    sizes,
)
from cnvscale.methods.depth import Depth
from cnvscale.methods.partition import NORMAL_BAND

# Candidates less likely than one in ten are not reported at all.
_MIN_ODDS = np.log(1 / 9)
_MIN_DEPTH_SUPPORT = 5.0
_LONG, _NEAR_EDGE = 1_000_000, 50_000


@dataclass(frozen=True)
class Evidence:
    depth: Depth
    proposed: Array  # the Viterbi pass's edges, in the track's bins
    otsu: Array  # bin intervals on the flat axis
    ocsvm: Array
    rows: Array
    limits: Array
    read_length: float
    spanning: float  # fragments that would show a junction present in every copy
    share: float  # of the genome
    accessory: Array
    complete: bool
    corrected: bool  # for GC, or for the bias that other samples share

    def from_bins(self, intervals: Array, source: Source) -> Array:
        flat = intervals * self.depth.noise.bin_size
        return new_calls(flat[:, 0], flat[:, 1], source)


def _judge_by_depth(calls: Array, evidence: Evidence, *, move: bool, **known: Array) -> tuple[Array, Array]:
    depth = evidence.depth
    reading = depth.read(calls)
    choices = depth.place_edges(calls, reading, move=move)
    if move:
        _, distinct = np.unique(np.column_stack([calls["start"], calls["end"]]), axis=0, return_index=True)
        calls, choices = calls[distinct], choices[distinct]
        reading = depth.read(calls)
    else:
        reading.misfit[:] = 0  # coarse bins never claimed the best edges
    calls["kind"] = np.where(reading.level > reading.background, GAIN, DELETION)
    depth.describe(calls, reading)
    bins = depth.track.totals[-1, 2]
    return calls, judge.judge_depth(calls, reading, choices, depth.noise, bins, evidence.share, **known)


def _judge_by_junctions(calls: Array, evidence: Evidence) -> tuple[Array, Array]:
    depth = evidence.depth
    # Nearly all are chimeras that span megabases. Were one real, depth would have put an edge near both its ends.
    edges = depth.parts.edges
    near = [
        np.searchsorted(edges, ends + _NEAR_EDGE // depth.noise.bin_size + 1)
        > np.searchsorted(edges, ends - _NEAR_EDGE // depth.noise.bin_size)
        for ends in depth.bins_of(calls)
    ]
    worth = np.flatnonzero((sizes(calls) < _LONG) | (calls["fragments"] > 1) | (near[0] & near[1]))
    reading = depth.read(calls[worth])
    described = calls[worth]
    depth.describe(described, reading)
    calls[worth] = described
    span = float(np.diff(depth.track.edges).max() * depth.noise.bin_size)
    return judge.judge_junctions(calls, worth, reading, depth.noise, evidence.spanning, evidence.share, span)


def _winners(calls: Array, odds: Array) -> Array:
    """Indices of the candidates that no likelier one explains. A small one may lie within a large one."""
    i, j, overlap = overlapping(calls, calls)
    size = sizes(calls)
    keep = (i != j) & (size[i] <= size[j])
    small, large, overlap = i[keep], j[keep], overlap[keep]
    ratio, background, error = calls["ratio"], calls["background"], calls["error"]
    step = (ratio[small] - ratio[large]) * np.where(is_gain(calls)[small], 1, -1)
    # It must be an event against the large one's level, and not merely the part that makes the large one's case.
    against_large = np.abs(background[small] - ratio[large]) < np.abs(background[small] - background[large])
    stands_out = (step > 4 * error[small]) | (against_large & (step > 0))
    nested = (overlap > 0.9 * size[small]) & (size[small] < 0.6 * size[large]) & stands_out
    clash = (overlap > 0.2 * size[small]) & ~nested
    rivals = defaultdict(list)
    for one, other in zip(small[clash].tolist(), large[clash].tolist(), strict=True):
        rivals[one].append(other)
        rivals[other].append(one)
    won = np.zeros(len(calls), bool)
    for candidate in np.lexsort((calls["end"], calls["start"], -odds)).tolist():
        won[candidate] = not any(won[rival] for rival in rivals[candidate])
    return np.flatnonzero(won)


def _is_hollow(calls: Array, depth: Depth) -> Array:
    """Whether each call has nothing left to show once the calls within it are taken out."""
    outer, inner, overlap = overlapping(calls, calls)
    within = (overlap > 0.9 * sizes(calls)[inner]) & (sizes(calls)[inner] < sizes(calls)[outer])
    outer, inner = outer[within], inner[within]
    bins, hollow = np.column_stack(depth.bins_of(calls)), np.zeros(len(calls), bool)
    order = np.argsort(outer, kind="stable")
    # Depth that is normal, or off the other way, is an event only inside another.
    departure = (calls["ratio"] - 1) * np.where(is_gain(calls), 1, -1)
    least = np.maximum(NORMAL_BAND, np.where(calls["background"] != 1, 3 * calls["error"], 0))
    hollow[(calls["fragments"] == 0) & (departure < least)] = True
    hollow[inner] = False
    for call, children in zip(np.unique(outer), np.split(inner[order], run_starts(outer[order])[1:]), strict=False):
        taken = union(bins[children].clip(*bins[call]))
        rest = np.sum(depth.track.sums(*np.r_[bins[call, 0], taken.ravel(), bins[call, 1]].reshape(-1, 2).T), axis=1)
        support = depth.noise.support(rest[:1], rest[1:2], rest[2:], calls["ratio"][call], calls["background"][call])
        hollow[call] = support[0] < (-3 if calls["fragments"][call] else _MIN_DEPTH_SUPPORT)
    return hollow


def _select(calls: Array, odds: Array, depth: Depth) -> Array:
    while True:
        won = _winners(calls, odds)
        if not len(hollow := won[_is_hollow(calls[won], depth)]):
            return calls[won]
        calls, odds = np.delete(calls, hollow), np.delete(odds, hollow)


def _combined(evidence: Evidence, found: Array, joined: Array, settings: Settings) -> Array:
    depth, start = evidence.depth, evidence.depth.track.start
    joined_odds, steps = _judge_by_junctions(joined, evidence)
    edges = np.unique(np.r_[evidence.proposed, depth.track.edges])
    stretches = np.r_[depth.parts.events(), np.column_stack([edges[:-1], edges[1:]])] + start
    named = {
        "viterbi": (stretches, Source.DEPTH),
        "otsu": (evidence.otsu, Source.OTSU),
        "ocsvm": (evidence.ocsvm, Source.OCSVM),
    }
    sources = [source for name, source in named.items() if name != settings.combined_without]
    proposals = np.concatenate([evidence.from_bins(*source) for source in sources])
    reading = depth.read(proposals)
    support = depth.noise.support(reading.observed, reading.expected, reading.bins, reading.level, reading.null)
    proposals["kind"] = np.where(reading.level > reading.background, GAIN, DELETION)
    stepped, odds = _judge_by_depth(proposals[support > _MIN_DEPTH_SUPPORT], evidence, move=True, steps=steps)

    bases = len(depth.track.state) * depth.noise.bin_size
    odds += boundaries.find_sites(stepped, found, bases)

    # Two events with junctions of their own are not one with none.
    for gain in False, True:
        sure = joined[(joined_odds > 5) & (is_gain(joined) == gain)]
        i, j, overlap = overlapping(stepped, sure)
        inside = (overlap > 0.9 * sizes(sure)[j]) & (
            np.abs(stepped["ratio"][i] - sure["ratio"][j]) < 4 * sure["error"][j]
        )
        filled = np.bincount(i, overlap * inside, len(stepped)) > 0.9 * sizes(stepped)
        odds[filled & (np.bincount(i, inside, len(stepped)) > 1)] = -np.inf

    calls, odds = np.concatenate([joined, stepped]), np.r_[joined_odds, odds]
    likely = (odds > _MIN_ODDS) & (sizes(calls) >= settings.min_size)
    calls, odds = calls[likely], odds[likely]
    calls["quality"] = phred(odds)
    calls = _select(calls, odds, depth)
    for _, source in sources:
        agrees = matching(calls, proposals[proposals["sources"] == source]) >= 0
        calls["sources"][agrees] |= source.value
    boundaries.snap_to_clips(calls, evidence.rows, bases)
    filters.flag_pseudogenes(calls, joined, depth, evidence.spanning)
    return calls


def _mscnv(evidence: Evidence, joined: Array, settings: Settings) -> Array:
    """A rough region is confirmed by fragments whose orientation and span fit it, and takes its ends from them."""
    regions, odds = _judge_by_depth(evidence.from_bins(evidence.ocsvm, Source.OCSVM), evidence, move=False)
    regions["quality"] = phred(odds)
    odds = _judge_by_junctions(joined, evidence)[0]
    joined["quality"] = phred(odds)
    region, event, _ = overlapping(regions, joined)
    reach = np.where(joined["precise"], settings.mscnv_split_reach, settings.mscnv_pair_reach)[event]
    beyond = np.maximum(
        regions["start"][region] - joined["start"][event], joined["end"][event] - regions["end"][region]
    )
    fits = (beyond <= reach) & (is_gain(regions)[region] == is_gain(joined)[event])
    fits &= (joined["fragments"] >= settings.mscnv_min_fragments)[event] & (odds > _MIN_ODDS)[event]
    region, event = region[fits], np.unique(event[fits])
    confirmed = _select(joined[event], odds[event], evidence.depth)
    confirmed["sources"] |= Source.OCSVM.value
    boundaries.snap_to_clips(confirmed, evidence.rows, len(evidence.depth.track.state) * evidence.depth.noise.bin_size)
    dropped = np.delete(regions, region)
    dropped["filters"] = Filter.NoPairs
    return np.concatenate([confirmed, dropped])


def resolve(evidence: Evidence, settings: Settings) -> Array:
    depth = evidence.depth
    if settings.method == "otsu":
        calls, odds = _judge_by_depth(evidence.from_bins(evidence.otsu, Source.OTSU), evidence, move=False)
        calls["quality"] = phred(odds)
    else:
        found = junctions.cluster(evidence.rows, evidence.limits, evidence.read_length)
        if settings.combined_without == "junctions":
            found = found[:0]
        flat_edges = (depth.track.edges + depth.track.start) * depth.noise.bin_size
        joined = junctions.events(found, flat_edges, settings.min_size)
        combined = settings.method == "combined"
        calls = _combined(evidence, found, joined, settings) if combined else _mscnv(evidence, joined, settings)
    calls = in_order(calls[sizes(calls) >= settings.min_size])
    flag(calls, calls["quality"] < settings.min_quality, Filter.LowQual)
    filters.flag_short(calls, depth.noise.bin_size, evidence.limits[:, 1].mean(), corrected=evidence.corrected)
    filters.flag_artefacts(calls, depth, evidence.rows, evidence.accessory, complete=evidence.complete)
    return calls

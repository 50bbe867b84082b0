"""From candidates to calls, by each of the three methods, for a range of whole contigs."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Array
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
from cnvscale.methods.selection import MIN_DEPTH_SUPPORT, is_filled, select

# Candidates less likely than one in ten are not reported at all.
_MIN_ODDS = np.log(1 / 9)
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
    stepped, odds = _judge_by_depth(proposals[support > MIN_DEPTH_SUPPORT], evidence, move=True, steps=steps)

    bases = len(depth.track.state) * depth.noise.bin_size
    # A junction that a likely event accounts for says nothing more about the depth beside it.
    used = joined[joined_odds > 0]
    unused = ~np.isin(found["at"], np.r_[used["start"], used["end"]]).any(axis=1)
    odds += boundaries.find_sites(stepped, found[unused], bases)

    odds[is_filled(stepped, joined[joined_odds > 5])] = -np.inf
    calls, odds = np.concatenate([joined, stepped]), np.r_[joined_odds, odds]
    likely = (odds > _MIN_ODDS) & (sizes(calls) >= settings.min_size)
    calls, odds = calls[likely], odds[likely]
    calls["quality"] = phred(odds)
    calls = select(calls, odds, depth)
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
    # Before the overlaps are listed, since each chimera spans thousands of regions.
    likely = (joined["fragments"] >= settings.mscnv_min_fragments) & (odds > _MIN_ODDS)
    joined, odds = joined[likely], odds[likely]
    region, event, _ = overlapping(regions, joined)
    reach = np.where(joined["precise"], settings.mscnv_split_reach, settings.mscnv_pair_reach)[event]
    beyond = np.maximum(
        regions["start"][region] - joined["start"][event], joined["end"][event] - regions["end"][region]
    )
    fits = (beyond <= reach) & (is_gain(regions)[region] == is_gain(joined)[event])
    region, event = region[fits], np.unique(event[fits])
    confirmed = select(joined[event], odds[event], evidence.depth)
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

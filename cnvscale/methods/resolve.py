"""From candidates to calls, by each of the three methods, for a range of whole contigs."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Array, run_starts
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

# Candidates less likely than one in ten are not reported at all.
_MIN_ODDS = np.log(1 / 9)
_MIN_DEPTH_SUPPORT = 5.0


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
    calls["kind"] = np.where(reading.level > reading.background, GAIN, DELETION)
    depth.describe(calls, reading)
    bins = depth.track.totals[-1, 2]
    return calls, judge.judge_depth(calls, reading, choices, depth.noise, bins, evidence.share, **known)


def _judge_by_junctions(calls: Array, evidence: Evidence) -> tuple[Array, Array]:
    depth = evidence.depth
    reading = depth.read(calls)
    depth.describe(calls, reading)
    span = float(np.diff(depth.track.edges).max() * depth.noise.bin_size)
    return judge.judge_junctions(calls, reading, depth.noise, evidence.spanning, evidence.share, span)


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


def _combined(evidence: Evidence, found: Array, joined: Array, settings: Settings) -> Array:
    depth, start = evidence.depth, evidence.depth.track.start
    joined_odds, steps = _judge_by_junctions(joined, evidence)
    edges = np.unique(np.r_[evidence.proposed, depth.track.edges])
    stretches = np.r_[depth.parts.events(), np.column_stack([edges[:-1], edges[1:]])] + start
    sources = (stretches, Source.DEPTH), (evidence.otsu, Source.OTSU), (evidence.ocsvm, Source.OCSVM)
    proposals = np.concatenate([evidence.from_bins(*source) for source in sources])
    reading = depth.read(proposals)
    support = depth.noise.support(reading.observed, reading.expected, reading.bins, reading.level, reading.null)
    proposals["kind"] = np.where(reading.level > reading.background, GAIN, DELETION)
    stepped, odds = _judge_by_depth(proposals[support > _MIN_DEPTH_SUPPORT], evidence, move=True, steps=steps)

    calls, odds = np.concatenate([joined, stepped]), np.r_[joined_odds, odds]
    likely = (odds > _MIN_ODDS) & (sizes(calls) >= settings.min_size)
    calls, odds = calls[likely], odds[likely]
    calls["quality"] = phred(odds)
    calls = calls[_winners(calls, odds)]
    for _, source in sources:
        agrees = matching(calls, proposals[proposals["sources"] == source]) >= 0
        calls["sources"][agrees] |= source.value
    bases = len(depth.track.state) * depth.noise.bin_size
    boundaries.find_sites(calls, found, bases)
    boundaries.snap_to_clips(calls, evidence.rows, bases)
    filters.flag_pseudogenes(calls, joined, depth)
    return calls


def _mscnv(evidence: Evidence, joined: Array, settings: Settings) -> Array:
    """A rough region is confirmed by fragments whose orientation and span fit it, and takes its ends from them."""
    regions, odds = _judge_by_depth(evidence.from_bins(evidence.ocsvm, Source.OCSVM), evidence, move=False)
    regions["quality"] = phred(odds)
    joined["quality"] = phred(_judge_by_junctions(joined, evidence)[0])
    joined = joined[joined["fragments"] >= settings.mscnv_min_fragments]
    region, event, _ = overlapping(regions, joined)
    reach = np.where(joined["precise"], settings.mscnv_split_reach, settings.mscnv_pair_reach)[event]
    distance = np.maximum(*(np.abs(regions[name][region] - joined[name][event]) for name in ("start", "end")))
    fits = (distance <= reach) & (is_gain(regions)[region] == is_gain(joined)[event])
    region, event = region[fits], event[fits]
    order = np.lexsort((-joined["quality"][event], region))
    confirmed = joined[np.unique(event[order][run_starts(region[order])])]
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
        flat_edges = (depth.track.edges + depth.track.start) * depth.noise.bin_size
        joined = junctions.events(found, flat_edges, settings.min_size)
        combined = settings.method == "combined"
        calls = _combined(evidence, found, joined, settings) if combined else _mscnv(evidence, joined, settings)
    calls = in_order(calls[sizes(calls) >= settings.min_size])
    flag(calls, calls["quality"] < settings.min_quality, Filter.LowQual)
    filters.flag_artefacts(calls, depth, evidence.rows, evidence.accessory, complete=evidence.complete)
    return calls

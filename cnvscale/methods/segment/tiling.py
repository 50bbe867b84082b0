"""The segments that cover each called contig from end to end."""

import numpy as np

from cnvscale.arrays import (
    Flags,
    Ints,
    Records,
    covered,
    quotient,
    run_lengths,
    run_starts,
    run_sums,
)
from cnvscale.genome import Genome
from cnvscale.methods.alleles.states import NO_STATES, as_calls
from cnvscale.methods.calls import GERMLINE, UNKNOWN_MINOR, Filter, in_order, innermost, matching, sizes, spans_of
from cnvscale.methods.normalise.karyotype import Karyotype
from cnvscale.methods.normalise.track import Sums

NO_DATA = -1
_SAME = 0.95  # the reciprocal overlap of a state with its own call
_SPIKE_SHARE = 0.1  # of its segment, at most
SEGMENT = np.dtype(
    [
        ("start", "i8"),  # flat
        ("end", "i8"),
        ("normal_copies", "u1"),
        ("copies", "i4"),  # or NO_DATA
        ("minor", "i4"),  # those of the parent that gave fewer, or UNKNOWN_MINOR
        ("fraction", "f4"),  # of the cells that have them
        ("origin", "u1"),
        ("quality", "f4"),  # of the call that it is part of; NaN if there is none
        ("ratio", "f4"),
        ("bins", "i8"),  # that are usable
    ]
)
STATE = ("copies", "minor", "fraction", "normal_copies")  # the fields in which the parts of one segment agree


def _paint_states(segments: Records, states: Records) -> Ints:
    """Gives each segment's state, or -1. A state in a block that is partly pseudoautosomal holds for its own part."""
    state = innermost(states, segments["start"], segments["end"])
    state[np.r_[states["normal_copies"], 0][state] != segments["normal_copies"]] = -1
    own, theirs = state >= 0, states[state[state >= 0]]
    for name in "copies", "minor", "fraction", "origin", "quality":
        segments[name][own] = theirs[name]
    is_normal = (segments["copies"] == segments["normal_copies"]) & ~is_neutral_loh(segments)
    segments["fraction"][is_normal] = 1
    return state


def _minor_within(calls: Records, around: Records) -> Ints:
    """Of short calls, which have too few SNPs to tell: what it is if one event made them from the segment around."""
    inherited = (calls["origin"] == GERMLINE) | (calls["fraction"] > around["fraction"])
    host = np.where(inherited, around["normal_copies"], around["copies"])
    minor = np.where(inherited, around["normal_copies"] // 2, around["minor"])
    change, is_even = calls["copies"] - host, 2 * minor == host
    rules = [
        around["minor"] == UNKNOWN_MINOR,
        (calls["copies"] <= 1) | (minor == 0),
        is_even & (np.abs(change) == 1),
        change == 0,
    ]
    return np.select(rules, [UNKNOWN_MINOR, 0, minor + change.clip(None, 0), minor], UNKNOWN_MINOR)


def tile(
    genome: Genome, karyotype: Karyotype, calls: Records, cuts: Ints, no_data: Ints, states: Records = NO_STATES
) -> Records:
    """Each base has the shortest PASS call over it, or else its allelic state, or else the normal one.

    `cuts` are flat positions where the level changes without a call, and `no_data` flat intervals. Depth is not yet
    measured.
    """
    calls = calls[calls["filters"] | Filter.Normal == Filter.Normal]
    twin = matching(calls, as_calls(states), _SAME)
    calls = calls[np.r_[states["copies"], NO_DATA][twin] != calls["copies"]]
    called = np.flatnonzero(karyotype.contig_copies)
    first, last = (genome.shifts[called] + bound[called] for bound in (genome.origins, genome.lengths))
    paired = karyotype.paired_bins * genome.bin_size
    marks = spans_of(calls), spans_of(states), no_data, paired
    edges = np.unique(np.concatenate([first, last, cuts, *(intervals.ravel() for intervals in marks)]))
    starts, ends = edges[:-1], edges[1:]
    contig = np.searchsorted(first, starts, side="right") - 1
    inside = (contig >= 0) & (ends <= np.r_[last, 0][contig])
    starts, ends, contig = starts[inside], ends[inside], contig[inside]

    segments = np.zeros(len(starts), SEGMENT)
    segments["start"], segments["end"], segments["fraction"], segments["quality"] = starts, ends, 1, np.nan
    segments["copies"] = segments["normal_copies"] = karyotype.copies_of(genome, starts, ends)
    segments["minor"] = UNKNOWN_MINOR
    state, owner = _paint_states(segments, states), innermost(calls, starts, ends)
    segments["minor"][owner >= 0] = _minor_within(calls[owner[owner >= 0]], segments[owner >= 0])
    for name in "copies", "fraction", "origin", "quality":
        segments[name][owner >= 0] = calls[name][owner[owner >= 0]]
    # Junction reads tell the copies of what lies between them, with or without depth.
    unknown = (covered(no_data, starts, ends) > 0) & ~np.r_[calls["fragments"] > 0, False][owner]
    for name in "copies", "minor", "fraction", "quality":
        segments[name][unknown] = no_data_segments(1)[name]
    uncalled = (owner < 0) & ~unknown
    cut = np.searchsorted(np.sort(cuts), starts, side="right") * uncalled
    keys = np.where(unknown, -2, owner), cut, state * uncalled, segments["minor"], segments["normal_copies"] * ~unknown
    return joined(segments, run_starts(contig, *keys))


def joined(segments: Records, heads: Ints) -> Records:
    """Each run as one segment, with the state of its head."""
    runs = segments[heads]
    if len(heads):
        runs["end"] = segments["end"][heads + run_lengths(heads, len(segments)) - 1]
        runs["bins"] = run_sums(segments["bins"], heads)
        totals = run_sums(np.nan_to_num(segments["ratio"]) * segments["bins"], heads)
        runs["ratio"] = np.where(runs["bins"] > 0, quotient(totals, runs["bins"]), runs["ratio"])
    return runs


def no_data_segments(count: int) -> Records:
    nothing = np.zeros(count, SEGMENT)
    nothing["copies"], nothing["minor"] = NO_DATA, UNKNOWN_MINOR
    nothing["fraction"] = nothing["quality"] = nothing["ratio"] = np.nan
    return nothing


def is_neutral_loh(segments: Records) -> Flags:
    """The normal number of copies, all from one parent."""
    normal = segments["normal_copies"]
    found: Flags = (normal >= 2) & (segments["copies"] == normal) & (segments["minor"] == 0)
    return found


def segments_at(segments: Records, places: Ints) -> Records:
    """At flat positions. Outside the called contigs there is no data."""
    segments = np.r_[segments, no_data_segments(1)]
    found = np.searchsorted(segments["start"][:-1], places, side="right") - 1
    at_places: Records = segments[np.where(places < segments["end"][found], found, -1)]
    return at_places


def spikes_in(segments: Records, loud: Records) -> Records:
    """The loud stretches that are a small part of one segment, and so no call. None overlaps another."""
    around = segments_at(segments, loud["start"])
    loud = in_order(loud[(loud["end"] <= around["end"]) & (sizes(loud) < _SPIKE_SHARE * sizes(around))])
    return loud[loud["start"] >= np.maximum.accumulate(np.r_[0, loud["end"]])[:-1]]


def without_spikes(segments: Records, sums: Sums, spikes: Records, in_spikes: Sums) -> Sums:
    """The segments' sums, with each spike at the depth of the rest."""
    owner = np.searchsorted(segments["start"], spikes["start"], side="right") - 1
    rest = Sums(*(whole - np.bincount(owner, part, len(segments)) for whole, part in zip(sums, in_spikes, strict=True)))
    return sums._replace(observed=np.where(rest.bins > 0, rest.ratio * sums.expected, sums.observed))


def with_depth(segments: Records, sums: Sums, genome: Genome) -> Records:
    """The parts of a segment that stretches with no data cut up share one ratio.

    A call with no usable depth gets the ratio that its copies would give.
    """
    measured, known = segments.copy(), np.flatnonzero(segments["copies"] != NO_DATA)
    own, sums = segments[known], sums.take(known)
    touching = np.cumsum(np.r_[False, own["start"][1:] == own["end"][:-1]])
    heads = run_starts(genome.contig_of(own["start"]), touching, *(own[name] for name in STATE))
    measured["ratio"] = np.nan
    if len(heads):
        whole = sums.pooled(heads).take(np.repeat(np.arange(len(heads)), run_lengths(heads, len(own))))
        implied = 1 + own["fraction"] * (quotient(own["copies"], own["normal_copies"]) - 1)
        measured["ratio"][known] = np.where(whole.expected > 0, whole.ratio, implied)
        measured["bins"][known] = np.rint(sums.bins)
    return measured


def thinned(segments: Records, genome: Genome, most: int) -> Records:
    """At most so many segments with data. The shortest give way to their neighbours, and then whole contigs do."""
    contig = genome.contig_of(segments["start"])
    altered = (segments["copies"] != segments["normal_copies"]) & (segments["copies"] != NO_DATA)
    best_first = np.lexsort((-genome.lengths, np.bincount(contig, altered, len(genome.names)) == 0))
    best_first = best_first[np.isin(best_first, contig)]
    further = int((segments["copies"] != NO_DATA).sum()) - len(best_first)
    segments = segments[np.isin(contig, best_first[: max(most - further, most // 3, 1)])]
    while (excess := int((segments["copies"] != NO_DATA).sum()) - most) > 0:
        contig, size = genome.contig_of(segments["start"]), segments["end"] - segments["start"]
        alone = np.bincount(contig)[contig] == 1
        # Of two neighbours only the shorter goes, so each has a segment to give way to.
        rank = np.argsort(np.argsort(np.where(alone, np.inf, size), kind="stable"))
        before, after = np.r_[False, contig[1:] == contig[:-1]], np.r_[contig[1:] == contig[:-1], False]
        least = ~alone & (~before | (rank < np.roll(rank, 1))) & (~after | (rank < np.roll(rank, -1)))
        going = np.flatnonzero(least & (2 * rank < excess))
        segments = segments.copy()
        segments["end"][going[before[going]] - 1] = segments["end"][going[before[going]]]
        segments["start"][going[~before[going]] + 1] = segments["start"][going[~before[going]]]
        seams = np.zeros(len(segments), bool)
        seams[going[before[going] & after[going]] + 1] = True
        segments, seams = np.delete(segments, going), np.delete(seams, going)
        same = (segments["copies"] == np.roll(segments["copies"], 1)) & seams
        segments = joined(segments, np.flatnonzero(~same))
    with_data: Records = segments[segments["copies"] != NO_DATA]
    return with_data

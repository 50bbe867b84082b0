"""The table in which candidates and calls travel from step to step."""

from enum import IntFlag
from typing import Literal

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, Records, best_of_each, running_total, spread

DELETION, GAIN, TANDEM, DISPERSED = range(4)
KINDS = ("deletion", "gain", "tandem", "dispersed")
UNKNOWN_ORIGIN, GERMLINE, SOMATIC = range(3)
MAX_QUALITY = 999
UNKNOWN_MINOR = -1  # copies of the parent that gave fewer


class Source(IntFlag):
    DEPTH = 1
    OTSU = 2
    OCSVM = 4
    PAIRS = 8
    SPLITS = 16
    CLIPS = 32
    COHORT = 64
    ALLELES = 128


class Filter(IntFlag):
    LowQual = 1
    Ambiguous = 2
    GapEdge = 4
    PileUp = 8
    NoReads = 16
    AltContig = 32
    Insertion = 64
    NoPairs = 128
    Short = 256
    Partial = 512
    Normal = 1024  # inside another event, and back at the normal copy number: a segment, but no record


CALL = np.dtype(
    [
        ("start", "i8"),  # flat, 0-based
        ("end", "i8"),
        ("kind", "u1"),
        ("start_range", "i4", 2),  # the 95% interval, relative to start
        ("end_range", "i4", 2),
        ("precise", "?"),
        ("site", "i8"),  # where a dispersed copy lies
        ("inverted", "?"),
        ("splits", "i4"),
        ("pairs", "i4"),
        ("clips", "i4"),
        ("fragments", "i4"),  # distinct fragments across the junctions
        ("sources", "u1"),
        ("filters", "u2"),
        ("quality", "f4"),
        ("ratio", "f4"),  # observed over expected depth
        ("error", "f4"),  # its standard error
        ("background", "f4"),  # the ratio of the segment or event around it
        ("change", "f4"),  # mean copies per cell gained against the background, by depth and junction reads
        ("change_error", "f4"),
        ("ambiguous", "f4"),  # share of bins whose reads map ambiguously
        ("normal_copies", "u1"),
        ("copies", "i4"),
        ("exact_copies", "f4"),
        ("changed_copies", "i4"),  # gained or lost against the background
        ("copy_quality", "u1"),
        ("fraction", "f4"),  # of the cells that carry it
        ("origin", "u1"),
    ]
)


def new_calls(starts: Ints, ends: Ints, sources: int = 0) -> Records:
    calls = np.zeros(len(starts), CALL)
    calls["start"], calls["end"], calls["sources"] = starts, ends, sources
    return calls


def sizes(calls: Records) -> Ints:
    bases: Ints = calls["end"] - calls["start"]
    return bases


def is_gain(calls: Records) -> Flags:
    gains: Flags = calls["kind"] != DELETION
    return gains


def signs(calls: Records) -> Ints:
    return np.where(is_gain(calls), 1, -1)


def passes(calls: Records) -> Flags:
    unflagged: Flags = calls["filters"] == 0
    return unflagged


def spans_of(calls: Records) -> Ints:
    return np.column_stack([calls["start"], calls["end"]])


def widened(calls: Records, margin: int = 0) -> Records:
    """Copies that reach as far as their ends may lie, and a margin further."""
    wide = calls.copy()
    wide["start"] += calls["start_range"][:, 0] - margin
    wide["end"] += calls["end_range"][:, 1] + margin
    return wide


def in_order(calls: Records) -> Records:
    return calls[np.lexsort((calls["kind"], calls["end"], calls["start"]))]


def flag(calls: Records, where: Flags, reason: Filter) -> None:
    calls["filters"][where] |= int(reason)


def phred(log_odds: Floats) -> Floats:
    """The chance of being wrong, on the Phred scale."""
    quality: Floats = np.minimum(np.logaddexp(0, log_odds) * 10 / np.log(10), MAX_QUALITY)
    return quality


def confidence(shares: Floats) -> Floats:
    """In the likeliest of the choices along the last axis, on the Phred scale, in whole numbers up to 99."""
    quality: Floats = np.rint(-10 * np.log10((1 - shares.max(axis=-1)).clip(10**-9.9)))
    return quality


def overlapping(calls: Records, others: Records) -> tuple[Ints, Ints, Ints]:
    """Each overlapping pair as indices into both tables, and the size of the overlap."""
    from_calls = _starting_within(calls, others, "left")
    from_others = _starting_within(others, calls, "right")
    i, j = np.r_[from_calls[0], from_others[1]], np.r_[from_calls[1], from_others[0]]
    return i, j, np.minimum(calls["end"][i], others["end"][j]) - np.maximum(calls["start"][i], others["start"][j])


def _starting_within(outer: Records, inner: Records, side: Literal["left", "right"]) -> tuple[Ints, Ints]:
    order = np.argsort(inner["start"], kind="stable")
    starts = inner["start"][order]
    owner, index = spread(np.searchsorted(starts, outer["start"], side), np.searchsorted(starts, outer["end"]))
    return owner, order[index]


def matching(calls: Records, others: Records, share: float = 0.5) -> Ints:
    """For each call, the other of the same direction with the greatest reciprocal overlap, or -1 below `share`."""
    i, j, overlap = overlapping(calls, others)
    shares = overlap / np.maximum(sizes(calls)[i], sizes(others)[j])
    good = np.flatnonzero((shares >= share) & (is_gain(calls)[i] == is_gain(others)[j]))
    good = good[np.lexsort((-j[good], shares[good], i[good]))]
    best = np.full(len(calls), -1)
    last = good[np.r_[i[good][1:] != i[good][:-1], True]] if len(good) else good
    best[i[last]] = j[last]
    return best


def innermost(calls: Records, starts: Ints, ends: Ints) -> Ints:
    """For each range that no call's end cuts, the shortest call over it, or -1."""
    first, last = np.searchsorted(starts, calls["start"]), np.searchsorted(ends, calls["end"], side="right")
    call, piece = spread(first, last)
    best = best_of_each(piece, sizes(calls)[call], call)
    owner = np.full(len(starts), -1)
    owner[piece[best]] = call[best]
    return owner


def mean_over(calls: Records, values: Floats, outside: float, starts: Ints, ends: Ints) -> Floats:
    """The mean over each range of a track that has, at each base, the value of the shortest call there."""
    if not len(calls):
        return np.full(len(starts), outside)
    edges = np.unique(spans_of(calls))
    track = np.r_[values - outside, 0][innermost(calls, edges[:-1], edges[1:])]
    totals = running_total(track * np.diff(edges))
    inside = np.interp(ends, edges, totals) - np.interp(starts, edges, totals)
    means: Floats = (outside + inside / np.maximum(ends - starts, 1)).round(6)
    return means


def shared_bases(calls: Records, others: Records) -> Ints:
    """Row by row."""
    shared: Ints = (np.minimum(calls["end"], others["end"]) - np.maximum(calls["start"], others["start"])).clip(0)
    return shared

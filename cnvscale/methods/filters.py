"""The places and patterns that mimic a CNV."""

import numpy as np

from cnvscale.arrays import Array, covered, union
from cnvscale.methods.calls import DELETION, DISPERSED, Filter, flag, is_gain, matching, sizes
from cnvscale.methods.depth import Depth
from cnvscale.methods.evidence import CLIP
from cnvscale.methods.track import AMBIGUOUS, EDGE, GAP, UNKNOWN

# The reach of local artefacts, in bp: an event longer than this is not explained by what lies at its edge.
_LOCAL = 20_000
_FLANK = 1000
# A few hard bases cost every fragment over them. Without GC correction, so does a whole CpG island.
_TWO_FRAGMENTS, _LONGEST_ISLAND = 800, 3000
_PILE_RATIO, _PILE_SIZE = 3.5, 10_000
_EMPTY_RATIO, _LONGEST_EMPTY = 0.05, 1_000_000
_LONGEST_ELEMENT = 500  # an Alu and its tail
_LONGEST_EXON, _LAST_EXON, _LONGEST_INTRON = 2000, 6000, 200_000


def _count_within(places: Array, starts: Array, stops: Array) -> Array:
    return np.searchsorted(places, stops) - np.searchsorted(places, starts)


def flag_short(calls: Array, bin_size: int, insert: float, *, corrected: bool) -> None:
    shortest = max(2 * insert, _TWO_FRAGMENTS if corrected else _LONGEST_ISLAND, 2 * bin_size)
    flag(calls, (calls["fragments"] == 0) & ~calls["precise"] & (sizes(calls) < shortest), Filter.Short)


def flag_artefacts(calls: Array, depth: Depth, rows: Array, accessory: Array, *, complete: bool) -> None:
    """`accessory` holds the flat intervals of alts and decoys. In a `complete` sample, gaps are known and the
    rest was sequenced.
    """
    track, bin_size = depth.track, depth.noise.bin_size
    starts, stops = depth.bins_of(calls)
    flank = -(-_FLANK // bin_size)
    outer = (starts - flank).clip(0), (stops + flank).clip(None, len(track.state))
    alone, short = calls["fragments"] == 0, sizes(calls) < _LOCAL
    usable = track.sums(starts, stops)[2]

    calls["ambiguous"] = track.share(AMBIGUOUS, starts, stops)
    doubtful = calls["ambiguous"] + track.share(UNKNOWN, starts, stops)
    island = np.minimum(track.share(AMBIGUOUS, outer[0], starts), track.share(AMBIGUOUS, stops, outer[1])) > 0.5
    flag(calls, np.where(alone, (doubtful > 0.5) | (island & short), doubtful > 0.9), Filter.Ambiguous)

    contig = np.searchsorted(track.edges, starts, side="right")
    to_the_end = (track.sums(track.edges[contig - 1], starts)[2] == 0) | (
        track.sums(stops, track.edges[contig])[2] == 0
    )
    suspect = to_the_end | (usable * bin_size > _LONGEST_EMPTY) | (not complete)
    empty = (calls["ratio"] < np.maximum(_EMPTY_RATIO, 0 if complete else 2 * calls["error"].clip(0, 0.1))) & suspect
    # Where the data may be missing, one chimera must not turn it into a deletion.
    unsequenced = empty & ~is_gain(calls) & (calls["fragments"] < 2)
    flag(calls, unsequenced, Filter.NoReads)

    voids = union(np.column_stack([starts, stops])[unsequenced])
    at_gap = track.share(GAP, *outer) + track.share(EDGE, *outer) + covered(voids, *outer) > 0
    mostly_gap = (track.share(GAP, starts, stops) > 0.5) & (usable * bin_size < _LONGEST_EMPTY)
    flag(calls, alone & ~unsequenced & ((at_gap & (usable < max(_LOCAL / bin_size, 5))) | mostly_gap), Filter.GapEdge)
    flag(
        calls, alone & (calls["ratio"] > _PILE_RATIO * calls["background"]) & (sizes(calls) < _PILE_SIZE), Filter.PileUp
    )

    linked = rows[rows["kind"] != CLIP]
    drawn = np.sort(linked["here"][covered(accessory, linked["there"], linked["there"] + 1) > 0])
    # Chimeras reach alts too, so the links must stand out from the rate at large.
    by_chance = len(drawn) * 2 * _FLANK / (len(track.state) * bin_size)
    links = np.maximum(*(_count_within(drawn, calls[name] - _FLANK, calls[name] + _FLANK) for name in ("start", "end")))
    flag(calls, alone & ~is_gain(calls) & (links >= 3 + 4 * by_chance), Filter.AltContig)
    flag(calls, (calls["kind"] == DISPERSED) & (sizes(calls) < _LONGEST_ELEMENT), Filter.Insertion)


def flag_pseudogenes(calls: Array, candidates: Array, depth: Depth, spanning: float) -> None:
    """A processed pseudogene shows as a chain of deleted introns whose depth is whole, and as gained exons."""
    is_intron = (candidates["kind"] == DELETION) & (sizes(candidates) < _LONGEST_INTRON)
    introns = candidates[is_intron & (candidates["fragments"] >= max(2, spanning / 10))]
    introns = introns[np.argsort(introns["start"], kind="stable")]
    following = np.searchsorted(introns["start"], introns["end"])
    first = np.flatnonzero(following < len(introns))
    first = first[introns["start"][following[first]] - introns["end"][first] < _LONGEST_EXON]
    one, two = introns[first], introns[following[first]]
    sums = np.add(depth.track.sums(*depth.bins_of(one)), depth.track.sums(*depth.bins_of(two)))
    introns = np.concatenate([part[sums[0] > 0.85 * sums[1]] for part in (one, two)])

    def near(ours: str, theirs: str, reach: int) -> Array:
        return _count_within(np.sort(introns[theirs]), calls[ours] - reach, calls[ours] + reach) > 0

    exon = is_gain(calls) & (sizes(calls) < _LAST_EXON) & (near("start", "end", 300) | near("end", "start", 300))
    gene = (calls["kind"] == DISPERSED) & near("start", "start", _LAST_EXON) & near("end", "end", _LAST_EXON)
    really_lost = calls["ratio"] + 3 * calls["error"] < calls["background"]
    flag(calls, exon | gene | ((matching(calls, introns) >= 0) & ~really_lost), Filter.Insertion)

"""Things that are real, and mimic a CNV."""

import numpy as np

from cnvscale.arrays import Ints, Records, covered
from cnvscale.genome import Genome
from cnvscale.methods.calls import (
    DELETION,
    DISPERSED,
    Filter,
    flag,
    is_gain,
    matching,
    overlapping,
    passes,
    shared_bases,
    sizes,
    spans_of,
    widened,
)
from cnvscale.methods.events.evidence import CLIP
from cnvscale.methods.events.readings import sums_of

_LINK_BASES = 1000  # how far from an edge a fragment can still reach across it
_LEAST_LINKS, _TIMES_CHANCE = 3, 4
_LONGEST_ELEMENT = 500  # an Alu and its tail
_LONGEST_EXON, _LAST_EXON, _LONGEST_INTRON = 2000, 6000, 200_000
_EXON_EDGE_BASES = 300  # how exactly depth gives the end of an exon
_LONGEST_REPEAT = 200_000
_REPEAT_SHARE = 0.2  # of a stretch's bins that are ambiguous; unique sequence has next to none
_WHOLE_INTRON = 0.85  # the depth ratio above which no copy of it is lost


def _count_within(places: Ints, starts: Ints, stops: Ints) -> Ints:
    return np.searchsorted(places, stops) - np.searchsorted(places, starts)


def _flag_alt_contigs(calls: Records, rows: Records, genome: Genome, accessory: Ints) -> None:
    linked = rows[rows["kind"] != CLIP]
    drawn = np.sort(linked["here"][covered(accessory, linked["there"], linked["there"] + 1) > 0])
    # Chimeras reach alts too, so the links must stand out from the rate along the contig.
    contig = genome.contig_of(calls["start"])
    first, length = genome.offsets[contig] * genome.bin_size, genome.lengths[contig]
    by_chance = _count_within(drawn, first, first + length) * 2 * _LINK_BASES / length
    links = _count_within(drawn, spans_of(calls) - _LINK_BASES, spans_of(calls) + _LINK_BASES).max(axis=1, initial=0)
    alone = (calls["fragments"] == 0) & ~is_gain(calls)
    flag(calls, alone & (links >= _LEAST_LINKS + _TIMES_CHANCE * by_chance), Filter.AltContig)


def _flag_pseudogenes(calls: Records, readings: Records) -> None:
    """A processed pseudogene shows as a chain of deleted introns whose depth is whole, and as gained exons."""
    is_intron = (calls["kind"] == DELETION) & (sizes(calls) < _LONGEST_INTRON) & (calls["fragments"] > 1)
    found = np.flatnonzero(is_intron & (readings["bins"] > 0))
    found = found[np.argsort(calls["start"][found], kind="stable")]
    following = np.searchsorted(calls["start"][found], calls["end"][found])
    one, two = found[following < len(found)], found[following[following < len(found)]]
    sums = sums_of(readings)
    whole = sums.observed[one] + sums.observed[two] > _WHOLE_INTRON * (sums.expected[one] + sums.expected[two])
    chained = whole & (calls["start"][two] - calls["end"][one] < _LONGEST_EXON)
    introns = calls[np.r_[one[chained], two[chained]]]

    def near(ours: str, theirs: str, reach: int) -> Ints:
        return _count_within(np.sort(introns[theirs]), calls[ours] - reach, calls[ours] + reach)

    at_intron = near("start", "end", _EXON_EDGE_BASES) + near("end", "start", _EXON_EDGE_BASES) > 0
    exon = is_gain(calls) & (sizes(calls) < _LAST_EXON) & at_intron
    gene = (calls["kind"] == DISPERSED) & (near("start", "start", _LAST_EXON) * near("end", "end", _LAST_EXON) > 0)
    flag(calls, exon | gene | ((matching(calls, introns) >= 0) & (sums.ratio > _WHOLE_INTRON)), Filter.Insertion)


def flag_shoulders(calls: Records) -> None:
    """An event between two copies of a repeat changes their number too, and both copies share the difference.

    Such a shoulder is no event of its own. It is where the end of the event beside it lies.
    """
    one, main, _ = overlapping(widened(calls, _LINK_BASES), calls)
    lower = (calls["change"][one] * calls["change"][main] > 0) & (
        np.abs(calls["change"][one]) < np.abs(calls["change"][main])
    )
    beside = 2 * shared_bases(calls[one], calls[main]) < sizes(calls)[one]
    in_repeat = (calls["fragments"][one] == 0) & (calls["ambiguous"][one] > _REPEAT_SHARE)
    in_repeat &= sizes(calls)[one] < _LONGEST_REPEAT
    found = lower & beside & in_repeat & passes(calls)[main] & (sizes(calls)[one] < sizes(calls)[main])
    one, main = one[found], main[found]
    flag(calls, one, Filter.Ambiguous)
    one, main = one[~calls["precise"][main]], main[~calls["precise"][main]]
    np.minimum.at(calls["start_range"][:, 0], main, (calls["start"][one] - calls["start"][main]).astype(np.int32))
    np.maximum.at(calls["end_range"][:, 1], main, (calls["end"][one] - calls["end"][main]).astype(np.int32))


def flag_mimics(calls: Records, readings: Records, rows: Records, genome: Genome, accessory: Ints, voids: Ints) -> None:
    """`accessory` holds the flat intervals of alts and decoys, and `voids` those that were not sequenced."""
    _flag_alt_contigs(calls, rows, genome, accessory)
    _flag_pseudogenes(calls, readings)
    flag(calls, (calls["kind"] == DISPERSED) & (sizes(calls) < _LONGEST_ELEMENT), Filter.Insertion)
    in_void = (covered(voids, calls["start"], calls["start"] + 1) + covered(voids, calls["end"] - 1, calls["end"])) > 0
    flag(calls, in_void & (calls["fragments"] > 0), Filter.NoReads)

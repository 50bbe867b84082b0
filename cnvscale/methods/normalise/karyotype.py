"""The normal copy number of every contig, from its role and its depth."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import (
    NO_INTERVALS,
    Bytes,
    Flags,
    Floats,
    Ints,
    covered,
    painted,
    quotient,
    union,
    weighted_quantile,
)
from cnvscale.contigs import Roles
from cnvscale.genome import Genome
from cnvscale.methods.normalise import sexes
from cnvscale.methods.normalise.noise import DISTINCT, Noise
from cnvscale.methods.normalise.track import EMPTY, Sums
from cnvscale.methods.segment.windows import Windows

# No chromosome has this many times the normal copies from end to end; organelles and plasmids do.
_ORGANELLE_RATIO = 5.0
_WHOLE_ERROR = 0.15  # of a contig's dosage, in sets of chromosomes
_QUARTILE_SCORE = 0.674
_LEAST_READS = 50  # that a contig should have, for its dosage to tell anything
# A sample with reads in this share of its sequence was sequenced everywhere. Unknown gaps take up to a tenth more.
_COMPLETE, _UNKNOWN_GAPS = 0.9, 0.1


@dataclass(frozen=True)
class Karyotype:
    ploidy: int
    contig_copies: Bytes  # 0 where the contig is not called
    paired_bins: Ints  # pseudoautosomal intervals, where the copy number is the autosomes'
    silent_bins: Ints  # pseudoautosomal intervals whose reads lie, or also lie, on the other chromosome
    sex: str = ""  # empty if unknown
    x_copies: float | None = None
    y_copies: float | None = None
    note: str = ""

    def copies(self, genome: Genome, start: int, stop: int) -> Bytes:
        """The normal copy number of each bin."""
        contigs, first, last = genome.pieces(start, stop)
        copies = np.repeat(self.contig_copies[contigs], last - first)
        for intervals, value in (self.paired_bins, self.ploidy), (self.silent_bins, 0):
            if covered(intervals, np.array([start]), np.array([stop]))[0]:
                copies[painted(intervals, start, stop)] = value
        return copies

    def copies_at(self, genome: Genome, bins: Ints) -> Bytes:
        paired, silent = (covered(intervals, bins, bins + 1) > 0 for intervals in (self.paired_bins, self.silent_bins))
        return np.where(paired, self.ploidy, self.contig_copies[genome.contig_of_bin(bins)] * ~silent).astype(np.uint8)

    def copies_of(self, genome: Genome, starts: Ints, ends: Ints) -> Bytes:
        """At the middle of flat intervals."""
        return self.copies_at(genome, (starts + ends) // 2 // genome.bin_size)


class Dosage(NamedTuple):
    karyotype: Karyotype
    scales: Floats  # per contig: its depth over that of its normal copies, where that is no CNV; else 1


def all_autosomes(called: Flags, ploidy: int) -> Karyotype:
    return Karyotype(ploidy, np.where(called, ploidy, 0).astype(np.uint8), NO_INTERVALS, NO_INTERVALS)


def is_complete(windows: Windows, contigs: Flags, silent: float, *, gaps_known: bool) -> bool:
    """Whether these contigs were sequenced from end to end. `silent` is the share of the genome that has no read."""
    due = windows.sums.expected * contigs[windows.contigs]
    return bool(due[windows.filled].sum() * (1 - silent) >= (_COMPLETE - _UNKNOWN_GAPS * (not gaps_known)) * due.sum())


def _sets(windows: Windows, contig: int, noise: Noise, *, may_be_absent: bool = False) -> float | None:
    """A sex chromosome's dosage. Strays only add depth, so one that may be absent is read from its lower quartile."""
    shared = covered(windows.genome.pseudoautosomal(contig), windows.edges[:-1], windows.edges[1:]) > 0
    among = (windows.contigs == contig) & ~shared & (windows.filled | may_be_absent) & (windows.sums.expected > 0)
    sums = windows.sums.take(among)
    if sums.expected.sum() < _LEAST_READS:
        return None
    median = weighted_quantile(sums.ratio, sums.expected)
    if not may_be_absent:
        return 2 * median
    return 2 * min(median, weighted_quantile(sums.ratio + _QUARTILE_SCORE * noise.error(sums), sums.expected, 0.25))


def _whole_contigs(windows: Windows, *, empty_too: bool) -> Sums:
    held = windows.filled | empty_too
    return Sums(*(values * held for values in windows.sums)).pooled(windows.contig_starts[:-1])


def _unnamed_sex_contigs(whole: Sums, roles: Roles, noise: Noise) -> Flags:
    """Contigs with half the depth from end to end, in a genome whose names tell no sex chromosome."""
    halved = (np.abs(2 * whole.ratio - 1) < _WHOLE_ERROR) & (noise.score(whole) < -DISTINCT)
    return halved & roles.opaque & (roles.major is None)


def fit_karyotype(
    windows: Windows,
    roles: Roles,
    start: Karyotype,
    noise: Noise,
    stated: str | None,
    *,
    complete: bool,
    is_tumour: bool,
    heterozygous: bool = False,
) -> Dosage:
    """The windows expect the copies of `start`, in which every contig with reads is an autosome.

    `heterozygous` tells whether X is.
    """
    genome, ploidy, half = windows.genome, start.ploidy, (start.ploidy + 1) // 2
    copies, scales = start.contig_copies.copy(), np.ones(len(genome.names))
    whole = _whole_contigs(windows, empty_too=False)
    has_autosomes = whole.observed[roles.autosomes].sum() > 0
    copies[(whole.ratio > _ORGANELLE_RATIO) & roles.opaque] = 0
    if complete:
        copies[(_whole_contigs(windows, empty_too=True).ratio < EMPTY / 2) & roles.autosomes] = 0
    single = _unnamed_sex_contigs(whole, roles, noise) & (ploidy > 1) & (not is_tumour)
    copies[single] = half
    if roles.major is None:
        note = f"contigs with half the depth, taken for sex chromosomes: {single.sum()}" if single.any() else ""
        return Dosage(Karyotype(ploidy, copies, NO_INTERVALS, NO_INTERVALS, stated or "", note=note), scales)

    major, minor = roles.major, roles.minor
    x = _sets(windows, major, noise) if has_autosomes else None
    y = _sets(windows, minor, noise, may_be_absent=complete) if minor is not None and has_autosomes else None
    if minor is not None and complete and has_autosomes and not copies[minor]:
        y = 0.0
    if x and y and max(abs(x - 2), abs(y - 2)) < _WHOLE_ERROR and ploidy > 1:
        note = "the contigs named like sex chromosomes have the depth of autosomes"
        return Dosage(Karyotype(ploidy, copies, NO_INTERVALS, NO_INTERVALS, stated or "", x, y, note), scales)
    reading = sexes.read_sex(
        x, y, stated, sexes.ZW if roles.is_zw else sexes.XY, is_tumour=is_tumour, heterozygous=heterozygous
    )
    copies[major] = min(copies[major], ploidy if reading.major == 2 else half)
    if x and reading.major_as_found:
        scales[major] = x / 2 * ploidy / copies[major]
    if not has_autosomes and copies[major]:  # the level that was fitted is that of a sex chromosome
        scales[:] = ploidy / copies[major]
    paired, silent = genome.pseudoautosomal(major), NO_INTERVALS
    if minor is not None:
        silent = genome.pseudoautosomal(minor)
        if reading.sex or has_autosomes:
            copies[minor] = min(copies[minor], half * reading.minor)
        if y and reading.minor_as_found and copies[minor]:
            scales[minor] = y / 2 * ploidy / copies[minor]
    # Where Y's copy is not masked in the reference, the reads are shared out between the two.
    on_y = windows.sums.take(covered(silent, windows.middles, windows.middles + 1) > 0)
    shared_out = quotient(on_y.observed.sum(), on_y.expected.sum()) > EMPTY
    if shared_out or not (copies[major] and (reading.sex or x)):
        paired, silent = NO_INTERVALS, union(np.r_[paired, silent])
    x, y = (None if sets is None else round(sets * ploidy / 2, 2) for sets in (x, y))
    return Dosage(Karyotype(ploidy, copies, paired, silent, reading.sex, x, y, reading.note), scales)

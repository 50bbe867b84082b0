"""What is learned once per sample, from a sample of its bins: GC curve, level, sex and noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnvscale.arrays import NO_INTERVALS, Array, covered, painted, pooled, spread, union
from cnvscale.config import Settings
from cnvscale.genome import Genome
from cnvscale.methods import baseline, gc, sexes
from cnvscale.methods.noise import Noise, measured, neighbour_dispersions
from cnvscale.methods.partition import DISTINCT, propose_edges
from cnvscale.methods.track import USABLE

SAMPLED_WINDOWS = 600
_SEX_WINDOWS = 100


class NoDepthError(Exception):
    pass


@dataclass(frozen=True)
class Survey:
    """Bins from windows all over the genome."""

    intervals: Array
    reads: Array
    mapq_sum: Array
    state: Array
    gc_class: Array
    bias: Array  # known beforehand: mappability, and what other samples share

    @cached_property
    def bins(self) -> Array:
        return spread(self.intervals[:, 0], self.intervals[:, 1])[1]


@dataclass(frozen=True)
class Model:
    curve: Array  # reads per bin at the autosomes' copy number, by GC class
    noise: Noise
    ploidy: int
    sex: str  # empty if unknown
    contig_copies: Array  # 0 where the contig is not called
    paired_bins: Array  # pseudoautosomal intervals, where the copy number is the autosomes'
    silent_bins: Array  # pseudoautosomal intervals whose reads lie, or also lie, on the other chromosome
    depth_by_gc: Array  # before and after correction

    def copies(self, genome: Genome, start: int, stop: int) -> Array:
        """The normal copy number of each bin."""
        contigs, first, last = genome.pieces(start, stop)
        copies = np.repeat(self.contig_copies[contigs], last - first)
        for intervals, value in (self.paired_bins, self.ploidy), (self.silent_bins, 0):
            if covered(intervals, np.array([start]), np.array([stop]))[0]:
                copies[painted(intervals, start, stop)] = value
        return copies

    def copies_at(self, genome: Genome, bins: Array) -> Array:
        paired = covered(self.paired_bins, bins, bins + 1) > 0
        return np.where(paired, self.ploidy, self.contig_copies[genome.contig_of_bin(bins)])


def sequenced_windows(window_reads: Array) -> tuple[Array, float]:
    """Which windows have more than stray reads, and the typical number of reads in one."""
    ordered = np.sort(window_reads)
    # Roots, so that neither a host of strays nor one pile-up decides.
    weight = np.cumsum((np.sqrt(ordered) - 2).clip(0) + 1e-9 * (ordered > 0))
    typical = float(ordered[np.searchsorted(weight, weight[-1] / 2)])
    return window_reads > 0.05 * typical, typical


def choose_windows(genome: Genome, sequenced: Array) -> Array:
    """Windows spread evenly over the autosomes, and over each sex chromosome."""

    def touching(contigs: Array) -> Array:
        intervals = np.column_stack([genome.offsets[contigs], genome.offsets[contigs + 1] + genome.window - 1])
        return painted(union(intervals // genome.window), 0, len(sequenced))

    def thinned(flags: Array, most: int) -> Array:
        found = np.flatnonzero(flags)
        return found[np.unique(np.linspace(0, len(found) - 1, min(most, len(found))).astype(int))]

    sex = list(genome.sex_contigs.items())
    autosomes = np.flatnonzero(genome.autosomes)
    chosen = [thinned(sequenced & touching(autosomes), SAMPLED_WINDOWS)]
    # An empty Y is a finding, so its windows are taken with or without reads.
    chosen += [thinned(touching(np.array([c])) & (sequenced | (name in "YW")), _SEX_WINDOWS) for name, c in sex]
    return np.unique(np.concatenate(chosen))


def _has_reads(reads: Array) -> Array:
    """False in stretches that are all but empty: gaps, unsequenced parts and homozygous deletions."""
    size = int(np.ceil(40 / max(np.minimum(reads, np.quantile(reads[::7], 0.99) + 1).mean(), 1e-3)))
    sums = pooled(reads, size)
    filled = np.ones(len(reads), bool)
    if len(sums):
        filled[: len(sums) * size] = np.repeat(sums > 0.1 * np.quantile(sums, 0.75), size)
    return filled


def _fit_noise(reads: Array, expected: Array, counting: float, genome: Genome) -> Noise:
    """Measured twice: the second time without the events that stand out of the first measure."""

    def measure(take: Array | slice) -> Noise:
        found = neighbour_dispersions(reads[take].astype(np.float64), expected[take])
        return Noise(
            measured(found[: (genome.window // 2).bit_length()]), float(expected.mean()), counting, genome.bin_size
        )

    noise = measure(slice(None))
    starts = propose_edges(reads, expected.astype(np.float32), np.array([0, len(reads)]), noise.at_a_kilobase)
    seen, due = (np.add.reduceat(values, starts, dtype=np.float64) for values in (reads, expected))
    bins = np.diff(np.r_[starts, len(reads)])
    # Where events are dense they swamp the first measure at the larger scales, so a clear step is held to the smaller.
    scale = np.where(np.abs(seen / due - 1) > 0.15, np.minimum(bins, 64), bins)
    evidence = noise.against_normal(np.column_stack([seen, due, bins]))
    evidence *= noise.dispersion(bins, due) / noise.dispersion(scale, due * scale / bins)
    stands_out = evidence > 0.75 * DISTINCT
    return measure(np.repeat(~stands_out | (bins > 2 * genome.window), bins))


def fit(
    survey: Survey, genome: Genome, has_reads: Array, counting: float, sex: str | None, settings: Settings
) -> Model:
    """`has_reads` tells, for each contig, whether it has any."""
    contig = genome.contig_of_bin(survey.bins)
    copies = np.where(has_reads & ~genome.accessory, settings.ploidy, 0).astype(np.uint8)
    usable = survey.state == USABLE
    basis = usable & (copies[contig] > 0) & genome.autosomes[contig]
    has_autosomes = bool(survey.reads[basis].sum() > 0.02 * survey.reads[usable].sum())
    if not has_autosomes:
        basis = usable & (copies[contig] > 0)
    take = np.flatnonzero(basis)
    if len(take) < 10 or survey.reads[take].sum() < 100:
        raise NoDepthError
    take = take[_has_reads(survey.reads[take])]
    reads, gc_class, bias = survey.reads[take], survey.gc_class[take], survey.bias[take]
    window = np.cumsum(np.diff(survey.bins[take] // genome.window, prepend=0) > 0)
    curve = gc.fit_curve(reads / bias, gc_class, window)
    known = curve[gc_class] > 0
    reads, gc_class, bias = reads[known], gc_class[known], bias[known]
    mean = float(np.minimum(reads, np.quantile(reads[::7], 0.99) + 1).mean())
    level = baseline.normal_level(baseline.stretch_ratios(reads, curve[gc_class] * bias, mean))
    curve = (curve * level).astype(np.float32)
    expected = (curve[gc_class] * bias).astype(np.float64)
    noise = _fit_noise(reads, expected, counting, genome)
    by_gc = np.stack([gc.depth_by_class(reads, due, gc_class) for due in (level * bias, expected)])

    def ratio_of(sex_contig: int) -> float | None:
        shared = covered(genome.pseudoautosomal(sex_contig), survey.bins, survey.bins + 1) > 0
        where = usable & (contig == sex_contig) & ~shared
        due = curve[survey.gc_class[where]] * survey.bias[where]
        if due.sum() < 50:
            return None
        return float(np.median(baseline.stretch_ratios(survey.reads[where][due > 0], due[due > 0], level)))

    if sex is None and has_autosomes:
        sex = sexes.infer(genome, has_reads, ratio_of, settings.ploidy)
    karyotype = sexes.karyotype(genome, copies, sex, settings.ploidy, has_autosomes=has_autosomes)
    # With no autosome, the level that was fitted is that of a sex chromosome.
    if not has_autosomes and karyotype.copies.any():
        curve *= settings.ploidy / karyotype.copies.max()
    # Where Y's copy is not masked in the reference, the reads are shared out between the two.
    paired, silent = karyotype.paired, karyotype.silent
    on_both = survey.reads[covered(silent, survey.bins, survey.bins + 1) > 0]
    if len(on_both) and np.mean(on_both) > 0.1 * level:
        paired, silent = NO_INTERVALS, union(np.r_[paired, silent])
    return Model(curve, noise, settings.ploidy, karyotype.sex, karyotype.copies, paired, silent, by_gc)

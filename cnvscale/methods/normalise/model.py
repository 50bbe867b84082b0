"""A sample's model of expected depth and noise, and its first fit, on the survey."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, pooled, run_lengths, run_starts
from cnvscale.genome import Genome
from cnvscale.methods.normalise import baseline, bias, gc
from cnvscale.methods.normalise.karyotype import Karyotype
from cnvscale.methods.normalise.masks import USABLE
from cnvscale.methods.normalise.noise import DISTINCT, HIGHEST_WAVE, Noise, fit_noise, measured, neighbour_dispersions
from cnvscale.methods.normalise.panel import Panel, concatenate
from cnvscale.methods.normalise.survey import Survey
from cnvscale.methods.normalise.track import EMPTY, Bins, Sums, Track, correct
from cnvscale.methods.segment.pieces import cell_size, partition

_LEAST_BINS, _LEAST_READS = 10, 100
_READS_TO_TELL_EMPTY = 40  # chance leaves no stretch with a tenth of so many


class NoDepthError(Exception):
    pass


@dataclass(frozen=True)
class Model:
    curve: Floats  # reads per bin at the autosomes' copy number, by GC class
    loadings: bias.Loadings
    trend_bins: Floats  # knots on the flat axis, and the factor at each
    trend: Floats
    karyotype: Karyotype
    noise: Noise
    depth_by_gc: Floats  # before and after correction

    def trend_at(self, bins: Ints | Floats) -> Floats:
        return np.interp(bins, self.trend_bins, self.trend) if len(self.trend) else np.ones(len(bins))

    def scaled(self, knots: Floats, factors: Floats) -> "Model":
        """With its trend multiplied by another."""
        if (factors == 1).all():
            return self
        both = np.union1d(self.trend_bins, knots)
        return replace(self, trend_bins=both, trend=self.trend_at(both) * np.interp(both, knots, factors))


@dataclass(frozen=True)
class PanelCells:
    """A panel's cells, and for each of some bins the cell that it lies in."""

    panel: Panel
    cells: Ints

    def of(self, bins: Flags) -> "PanelCells":
        wanted, cells = np.unique(self.cells[bins], return_inverse=True)
        return PanelCells(self.panel.take(wanted), cells.astype(np.int32))


def joined(parts: list[PanelCells]) -> PanelCells:
    firsts = np.cumsum([0, *(len(part.panel.shared) for part in parts[:-1])])
    cells = np.concatenate([part.cells + first for part, first in zip(parts, firsts, strict=True)])
    return PanelCells(concatenate([part.panel for part in parts]), cells)


def corrected(bins: Bins, genome: Genome, model: Model, shared: PanelCells | None) -> Track:
    start, stop = bins.start, bins.start + len(bins.reads)
    factors, weights = [] if bins.mappability is None else [bins.mappability], None
    if shared:
        factors.append(bias.predict(shared.panel, model.loadings)[shared.cells])
        weights = bias.weights_of(shared.panel, model.loadings)[shared.cells]
    if (model.trend != 1).any():
        factors.append(model.trend_at(np.arange(start, stop)))
    curve = (model.curve / model.karyotype.ploidy).astype(np.float32)
    return correct(bins, curve, model.karyotype.copies(genome, start, stop), factors, weights)


def _mean_without_piles(reads: Ints) -> float:
    return max(float(np.minimum(reads, gc.pile_limit(reads)).mean()), 1e-3)


def _has_reads(reads: Ints) -> Flags:
    """False in stretches that are all but empty: gaps, unsequenced parts and homozygous deletions."""
    size = int(np.ceil(_READS_TO_TELL_EMPTY / _mean_without_piles(reads)))
    sums = pooled(reads, size)
    filled = np.ones(len(reads), bool)
    if len(sums):
        filled[: len(sums) * size] = np.repeat(sums > EMPTY * np.quantile(sums, 0.75), size)
    return filled


def survey_noise(bins: Sums, counting: float, genome: Genome) -> Noise:
    """Up to half a tile. Measured twice: the second time without the short events that stand out of the first."""

    def measure(kept: Sums, scales: int) -> Noise:
        between = measured(neighbour_dispersions(kept.observed, kept.expected)[:scales])
        return fit_noise(between, float(bins.expected.mean()), counting, genome.bin_size)

    scales = (genome.tile // 2).bit_length()
    # Where events are dense they swamp the larger scales, so the first measure stops at a few cells.
    size = cell_size(float(bins.expected.mean()))
    noise = measure(bins, min((16 * size).bit_length(), scales))
    starts = np.arange(0, len(bins.bins), size)
    pieces = partition(bins.pooled(starts), np.array([0, len(starts)]), noise)
    quiet = (np.abs(noise.score(pieces.sums)) < DISTINCT) | (pieces.sums.bins > 2 * genome.tile)
    quiet |= np.abs(pieces.sums.ratio - 1) < HIGHEST_WAVE
    return measure(bins.take(np.repeat(quiet, run_lengths(starts[pieces.starts], len(bins.bins)))), scales)


def fit(
    survey: Survey, genome: Genome, karyotype: Karyotype, counting: float, shared: PanelCells | None, own: int | None
) -> Model:
    """The surveyed bins are taken to have the autosomes' copy number. `own` is the sample's row in the panel."""
    take = np.flatnonzero(survey.state == USABLE)
    if len(take) < _LEAST_BINS or survey.reads[take].sum() < _LEAST_READS:
        raise NoDepthError
    take = take[_has_reads(survey.reads[take])]
    tiles = np.cumsum(np.diff(survey.bins[take] // genome.tile, prepend=0) > 0, dtype=np.int64)
    curve = gc.fit_curve(survey.reads[take] / survey.mappability[take], survey.gc_class[take], tiles)
    take = take[curve[survey.gc_class[take]] > 0]
    reads, gc_class = survey.reads[take], survey.gc_class[take]
    bins = Sums(reads.astype(np.float64), curve[gc_class] * survey.mappability[take], np.ones(len(take)))

    def level_of(sums: Sums) -> float:
        return baseline.normal_level(baseline.stretch_ratios(sums.observed, sums.expected, _mean_without_piles(reads)))

    level, loadings = level_of(bins), bias.NO_LOADINGS
    before = gc.depth_by_class(reads, level * survey.mappability[take], gc_class)
    if shared:
        heads = run_starts(shared.cells[take])
        panel = shared.panel.take(shared.cells[take][heads])
        loadings = bias.fit_loadings(
            bins.against(level).pooled(heads), panel, own, int(np.ptp(survey.intervals)) * genome.bin_size
        )
        factors = np.repeat(bias.predict(panel, loadings), run_lengths(heads, len(take)))
        weights = np.repeat(bias.weights_of(panel, loadings), run_lengths(heads, len(take)))
        bins = Sums(bins.observed * weights, bins.expected * factors * weights, bins.bins).take(factors > 0)
        gc_class = gc_class[factors > 0]
        if not len(gc_class):
            raise NoDepthError
        level = level_of(bins)
    bins = bins.against(level)
    by_gc = np.stack([before, gc.depth_by_class(bins.observed, bins.expected, gc_class)])
    noise = survey_noise(bins, counting, genome)
    return Model((curve * level).astype(np.float32), loadings, np.zeros(0), np.zeros(0), karyotype, noise, by_gc)


def with_trends(model: Model, genome: Genome, scales: Floats, trends: dict[int, tuple[Floats, Floats]]) -> Model:
    """With a factor for each contig, and knots and factors along some."""
    knots, factors = [np.zeros(0)], [np.zeros(0)]
    for contig in sorted({*np.flatnonzero(scales != 1).tolist(), *trends}):
        first, last = genome.offsets[contig], genome.offsets[contig + 1] - 1
        places, values = trends.get(contig, (np.array([first]), np.ones(1)))
        knots.append(np.r_[first - 0.4, first - 0.2, places, last + 0.2, last + 0.4])
        factors.append(np.r_[1, np.r_[values[0], values, values[-1]] * scales[contig], 1])
    return replace(model, trend_bins=np.concatenate(knots), trend=np.concatenate(factors))

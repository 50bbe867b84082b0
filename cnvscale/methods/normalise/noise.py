"""How much depth varies at each scale: counting, plus waves of every length, fitted to the sample."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from cnvscale.arrays import Floats, Numbers, quotient
from cnvscale.methods.normalise.track import Sums

SCALES = 31
SIZES = 2.0 ** np.arange(SCALES)  # in bins: of the stretches that are compared, and of the waves
# Two levels are distinct from this score on, which a normal law passes about once in a million tries.
DISTINCT = 5.0
# The reads of a fragment come together. A wave this short is that, so it grows like counting noise.
_FRAGMENT_BASES = 800
# Depth is no truer a measure of a change than this share of it.
LEVEL_ERROR = 0.025
# Replication domains and isochores end here. What grows beyond it is copy number.
LONGEST_WAVE_BASES = 2_000_000
# Beyond the largest stretches that can be measured, waves are taken to average out half as fast as counting noise
# does, and to add half a percent at each scale at least.
_UNMEASURED_GROWTH, _UNMEASURED_WAVE = 2**0.5 - 1, 0.005
HIGHEST_WAVE = 0.3  # in depth ratio; one copy of two is 0.5
_MIN_PAIRS = 12  # a variance from fewer is off by half
_MOST_PAIRS = 20_000
_LEAST_DISPERSION = 0.05  # for tables that hold no noise at all
# Scores beyond 3.5 spreads are left out, which leaves a normal law this much of its variance.
_TRIM, _TRIMMED_VARIANCE = 3.5, 0.994
_MEDIAN_SQUARE = 0.455  # of a standard normal score
_LEAST_READS_FOR_MEDIAN = 30  # fewer take too few values
_FINE_SIZES = 2.0 ** np.arange(0, SCALES + 2, 0.125)


def _averaged(bins: Floats) -> Floats:
    """By stretch and wave: the share of the wave's variance that is left in the mean over the stretch."""
    x = bins[:, None] / SIZES
    left: Floats = 2 * (x + np.expm1(-x)) / x**2
    return left


class Flanked(NamedTuple):
    wave: Floats  # the ratio that its flanks predict for a stretch
    explained: Floats  # the variance of its ratio that this takes away


@dataclass(frozen=True)
class Noise:
    between: Floats  # variance over mean, between neighbouring stretches of 2**k bins; NaN where not measured
    white: float  # the part of it that neighbouring bins do not share
    waves: Floats  # the variance of the depth ratio in waves of 2**k bins
    reads_per_bin: float
    counting: float  # what `white` would be from counting alone: 2 where each fragment has two reads
    bin_size: int

    @cached_property
    def _tables(self) -> tuple[Floats, Floats]:
        """For `_FINE_SIZES`: the dispersion that grows like counting, and the variance from true waves."""
        shares, short = _averaged(_FINE_SIZES) * self.waves, SIZES * self.bin_size <= _FRAGMENT_BASES
        counted = self.white + shares[:, short].sum(axis=1) * _FINE_SIZES * self.reads_per_bin
        return counted, shares[:, ~short].sum(axis=1)

    def _counted(self, bins: Floats) -> Floats:
        return np.interp(bins, _FINE_SIZES, self._tables[0])

    def _wave(self, bins: Floats) -> Floats:
        return np.interp(bins, _FINE_SIZES, self._tables[1])

    def _shared(self, first: Floats, second: Floats) -> Floats:
        """The covariance of the ratios of two neighbouring stretches, of so many bins."""
        one, other, both = (bins**2 * self._wave(bins) for bins in (first, second, first + second))
        most = np.minimum(self._wave(first), self._wave(second))
        return np.clip(quotient(both - one - other, 2 * first * second), 0, most)

    def dispersion(self, sums: Sums, level: Floats | float = 1.0, explained: Floats | float = 0.0) -> Floats:
        """Variance over mean of the reads of stretches at a depth ratio. Waves grow with the ratio."""
        wave = (self._wave(sums.bins) - explained).clip(0)
        dispersions: Floats = self._counted(sums.bins) + wave * sums.expected * level
        return dispersions

    def score(self, sums: Sums, level: Floats | float = 1.0, explained: Floats | float = 0.0) -> Floats:
        """How far above a depth ratio each stretch lies, in standard deviations: the signed root of the deviance."""
        due = np.maximum(sums.expected * level, 1e-9)
        deviance = 2 * (xlogy(sums.observed, sums.observed / due) - (sums.observed - due))
        scores: Floats = np.sign(sums.observed - due) * np.sqrt(
            deviance.clip(0) / self.dispersion(sums, level, explained)
        )
        return scores

    def error(self, sums: Sums, explained: Floats | float = 0.0) -> Floats:
        """The standard error of the depth ratio."""
        ratio = sums.ratio
        counted = self._counted(sums.bins)
        wave = (self._wave(sums.bins) - explained).clip(0)
        errors: Floats = np.sqrt(
            quotient((sums.observed + counted) * counted, sums.expected**2, np.inf) + wave * ratio**2
        )
        return errors

    def difference(self, first: Sums, second: Sums) -> Floats:
        """The score, without its sign, of the step between two neighbouring stretches."""
        level = quotient(first.observed + second.observed, first.expected + second.expected, 1)
        variance = sum(quotient(self.dispersion(sums, level), sums.expected, np.inf) for sums in (first, second))
        variance -= 2 * self._shared(first.bins, second.bins) * level
        variance += (LEVEL_ERROR * (level - 1)) ** 2 / np.maximum(level, LEVEL_ERROR)
        scores: Floats = 2 * np.abs(np.sqrt(first.ratio) - np.sqrt(second.ratio)) / np.sqrt(variance)
        return scores

    def from_flanks(self, bins: Floats, flanks: Sums) -> Flanked:
        """The best linear guess of the wave under stretches of so many bins, from both flanks taken together."""
        side = flanks.bins / 2
        shared = self._shared(bins, side)
        # The covariance of the two flanks is that of one with the stretch and the other, less that with the stretch.
        across = quotient(self._shared(side, bins + side) * (bins + side) - shared * bins, side).clip(0)
        variance = quotient(self._counted(side), flanks.expected, np.inf) + (self._wave(side) + across) / 2
        weight = (shared / variance).clip(0, 1)
        return Flanked(1 + weight * (flanks.ratio - 1), weight * shared)

    def slow_wave(self, bins: float) -> tuple[float, float]:
        """The waves that outlast a stretch of so many bins, taken for one: its variance, and its length in bins."""
        variances = (self.waves + 1e-12) * (bins <= SIZES)
        lengths = np.minimum(SIZES, max(LONGEST_WAVE_BASES / self.bin_size, bins))
        return float(variances.sum()), float(np.exp(np.average(np.log(lengths), weights=variances)))

    def typical(self, bins: Numbers) -> Sums:
        """Stretches of so many bins at the normal depth."""
        sizes = np.asarray(bins, float)
        return Sums(sizes * self.reads_per_bin, sizes * self.reads_per_bin, sizes)


def trimmed_variance(scores: Floats, *, from_median: bool = True) -> float:
    """The variance of scores around 0, without those that CNVs make."""
    squares = scores**2
    variance = np.median(squares) / _MEDIAN_SQUARE if from_median else squares.mean()
    for _ in range(3):
        variance = squares[squares <= _TRIM**2 * variance].mean() / _TRIMMED_VARIANCE
    return float(variance)


def neighbour_dispersions(observed: Floats, expected: Floats, *, patchy: bool = False) -> list[float]:
    """Variance over mean in the difference of two neighbouring stretches of 1, 2, 4 ... elements.

    Noise that is `patchy` may be in a minority of the stretches, so it is not sought from the median.
    """
    found = []
    while len(observed) >= 2 * _MIN_PAIRS:
        pairs = len(observed) // 2
        (o1, o2), (e1, e2) = observed[: 2 * pairs].reshape(-1, 2).T, expected[: 2 * pairs].reshape(-1, 2).T
        observed, expected = o1 + o2, e1 + e2
        take = np.flatnonzero(observed > 0)[:: pairs // _MOST_PAIRS + 1]
        if len(take) < _MIN_PAIRS:
            break
        scores = (o1[take] * e2[take] - o2[take] * e1[take]) / np.sqrt(observed[take] * e1[take] * e2[take])
        from_median = not patchy and np.median(observed[take]) >= _LEAST_READS_FOR_MEDIAN
        found.append(trimmed_variance(scores, from_median=bool(from_median)))
    return found


def measured(dispersions: list[float], first_scale: int = 0, known: Floats | None = None) -> Floats:
    """A table for `Noise.between`, with dispersions from one scale on."""
    table = np.full(SCALES, np.nan) if known is None else known.copy()
    table[first_scale : first_scale + len(dispersions)] = dispersions
    return table


def _completed(between: Floats, reads_per_bin: float, counting: float, bin_size: int, longest: float) -> Floats:
    """A dispersion for every scale. One that doubles with the scale stands for a spread that stays the same."""
    table = between.copy()
    table[0] = counting if np.isnan(table[0]) else max(table[0], _LEAST_DISPERSION)
    for k in range(1, SCALES):
        if np.isnan(table[k]):
            growth = max(_UNMEASURED_GROWTH * (table[k - 1] - counting), _UNMEASURED_WAVE**2 * reads_per_bin * SIZES[k])
            table[k] = table[k - 1] + growth * (np.isnan(table[k:]).all() and SIZES[k] < longest)
        most = 2 * table[k - 1] if bin_size << k > LONGEST_WAVE_BASES else np.inf
        table[k] = np.clip(table[k], table[k - 1], most)
    return table


def fit_noise(between: Floats, reads_per_bin: float, counting: float, bin_size: int, longest: float = np.inf) -> Noise:
    """The mixture of waves that gives the measured dispersions. None is longer than the `longest` contig, in bins."""
    from scipy.optimize import nnls  # slow to import, and reading results does without it

    wanted = _completed(between, reads_per_bin, counting, bin_size, longest)
    # Neighbours of L bins differ with a variance of 4 (S(L) - S(2L)).
    by_wave = 2 * (_averaged(SIZES) - _averaged(2 * SIZES)) * (SIZES * reads_per_bin)[:, None]
    design = np.column_stack([np.ones(SCALES), by_wave]) / wanted[:, None]
    norms = np.linalg.norm(design, axis=0)
    weights = nnls(design / norms, np.ones(SCALES), maxiter=100 * SCALES)[0] / norms
    return Noise(between, max(float(weights[0]), _LEAST_DISPERSION), weights[1:], reads_per_bin, counting, bin_size)

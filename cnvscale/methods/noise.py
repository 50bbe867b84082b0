"""How much depth varies at each scale, measured on the sample, and the likelihood that follows from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnvscale.arrays import Array, quotient

SCALES = 31
_MIN_PAIRS = 24
# Between stretches of 50 kb or more, a difference above this is copy number, not noise.
_MAX_WAVE = 0.05
_MIN_ERROR = 0.01


def _spread(scores: Array, counts_are_large: bool) -> float:
    """The variance of scores, without those that CNVs make."""
    squares = scores**2
    variance = np.median(squares) / 0.455 if counts_are_large else squares.mean()
    for _ in range(3):
        variance = squares[squares <= 12.25 * variance].mean() / 0.994
    return float(variance)


def neighbour_dispersions(observed: Array, expected: Array) -> list[float]:
    """Variance over mean in the difference of two neighbouring stretches of 1, 2, 4 ... elements."""
    found = []
    while len(observed) >= 2 * _MIN_PAIRS:
        pairs = len(observed) // 2
        (o1, o2), (e1, e2) = observed[: 2 * pairs].reshape(-1, 2).T, expected[: 2 * pairs].reshape(-1, 2).T
        observed, expected = o1 + o2, e1 + e2
        take = np.flatnonzero(observed > 0)[:: pairs // 20_000 + 1]
        if len(take) < _MIN_PAIRS // 2:
            break
        scores = (o1[take] * e2[take] - o2[take] * e1[take]) / np.sqrt(observed[take] * e1[take] * e2[take])
        found.append(_spread(scores, bool(np.median(observed[take]) >= 30)))
    return found


def without_steps(observed: Array, expected: Array) -> Array:
    """The expected reads of windows, scaled to each run's level between jumps that no wave is steep enough to make."""
    if len(observed) < 2:
        return expected
    jumps = np.abs(np.diff(np.log(observed / expected)))
    heads = np.flatnonzero(np.r_[True, jumps > max(15 * np.quantile(jumps, 0.25), 0.08)])
    levels = np.add.reduceat(observed, heads) / np.add.reduceat(expected, heads)
    return expected * np.repeat(levels, np.diff(np.r_[heads, len(observed)]))


@dataclass(frozen=True)
class Noise:
    between: Array  # the dispersion between neighbouring stretches of 2**k bins; NaN where not measured
    reads_per_bin: float
    counting: float  # the part of the dispersion that counting alone makes: 2 where each fragment has two reads
    bin_size: int

    @cached_property
    def dispersions(self) -> Array:
        """Variance over mean of a stretch of 2**k bins, against a background far from it."""
        reads = self.reads_per_bin * 2.0 ** np.arange(SCALES)
        between = np.zeros(SCALES)
        for k in range(SCALES):
            before = between[k - 1] if k else 0.0
            if k and np.isnan(self.between[k]) and not np.isnan(self.between[k:]).all():
                between[k] = before
            elif np.isnan(self.between[k]):
                # Too large to measure: what exceeds counting is taken to go on growing, and some wave to be there.
                between[k] = (
                    before + max(0.4 * (before - self.counting), _MIN_ERROR**2 * reads[k]) if k else self.counting
                )
            elif k and self.bin_size << k >= 50_000:
                between[k] = np.clip(self.between[k], before, before + _MAX_WAVE**2 * reads[k])
            else:
                between[k] = max(self.between[k], before, 0.05)
        # Haar's decomposition: a stretch departs from the mean by half its difference from its neighbour, then by
        # half that of the two from theirs, and so on. Waves far longer than it move its flanks as well.
        totals = np.zeros(SCALES)
        for k in range(SCALES):
            last = min(max(k + 4, (500_000 // self.bin_size).bit_length()), SCALES - 1)
            weights = 0.5 ** np.arange(1, last - k + 2)
            totals[k] = (weights * between[k : last + 1]).sum() + weights[-1] * between[last]
        return np.maximum(totals, _MIN_ERROR**2 * reads)

    @property
    def at_a_kilobase(self) -> float:
        """The dispersion by which edges are sought."""
        return float(self.dispersions[max(1000 // self.bin_size, 1).bit_length()])

    def dispersion(self, bins: Array, reads: Array) -> Array:
        """For stretches of so many usable bins, that hold or should hold so many reads."""
        at_scale = np.exp(np.interp(np.log2(np.maximum(bins, 1)), np.arange(SCALES), np.log(self.dispersions)))
        counting = np.minimum(self.counting, at_scale)
        return counting + (at_scale - counting) * quotient(reads, bins * self.reads_per_bin)

    def error(self, observed: Array, expected: Array, bins: Array) -> Array:
        """The standard error of observed over expected."""
        reads = np.maximum(observed, 0.05 * expected)
        return quotient(np.sqrt(reads * self.dispersion(bins, reads)), expected, np.inf)

    def support(self, observed: Array, expected: Array, bins: Array, level: Array, null: Array) -> Array:
        """The log likelihood ratio of one depth ratio over another."""
        level, null = np.maximum(level, 0.02), np.maximum(null, 0.02)
        gain = observed * np.log(level / null) - expected * (level - null)
        return gain / self.dispersion(bins, expected * null)

    def against_normal(self, sums: Array) -> Array:
        """The support for each stretch's own level. A stretch is a row of observed, expected and bins."""
        observed, expected, bins = sums.T
        return self.support(observed, expected, bins, quotient(observed, expected, 1), np.ones(len(sums)))

    def difference(self, first: Array, second: Array) -> Array:
        """The log likelihood ratio that two stretches differ. Each is a row of observed, expected and bins."""
        both = quotient(first[..., 0] + second[..., 0], first[..., 1] + second[..., 1])
        gain = np.zeros(both.shape)
        for observed, expected in (first[..., 0], first[..., 1]), (second[..., 0], second[..., 1]):
            gain += observed * np.log(quotient(observed, expected * both, 1).clip(1e-9))
        smaller = np.where((first[..., 2] < second[..., 2])[..., None], first, second)
        return gain / self.dispersion(smaller[..., 2], smaller[..., 1] * both)


def measured(dispersions: list[float], first_scale: int = 0, known: Array | None = None) -> Array:
    """A table for `Noise.between`, with dispersions from one scale on."""
    table = np.full(SCALES, np.nan) if known is None else known.copy()
    table[first_scale : first_scale + len(dispersions)] = dispersions
    return table

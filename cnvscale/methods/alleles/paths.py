"""The likeliest path through states that each have a depth and an imbalance, under a slow wave in the depth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Bytes, Flags, Floats, Ints, quotient, run_lengths, run_starts, run_sums
from cnvscale.jit import kernel
from cnvscale.methods.alleles.balance import Balance, Peaks, peaks_of
from cnvscale.methods.normalise.noise import LEVEL_ERROR, Noise
from cnvscale.methods.normalise.track import STRAYS, Sums

_OUTLIER = 3.0  # a block counts as at most this many spreads from its state
_SHARE_ERROR = 0.007  # alleles are no truer a measure of an imbalance than this
_SLIGHT_IMBALANCE = 0.02
_LEAST_REGIONS = 10  # that change apart from each other, also in a genome of fewer chromosomes


@kernel
def _best_path(
    misses: Floats,
    costs: Floats,
    entries: Floats,
    opens: Flags,
    kalman: Floats,
    work: Floats,
    before: Bytes,
    path: Bytes,
) -> None:
    """Each state's best path carries its own estimate of the wave. A row of `kalman` is keep, spread and gain."""
    scores, waves, leader = work[0], work[1], 0
    for i in range(len(misses)):
        keep, spread, gain = kalman[i, 0], kalman[i, 1], kalman[i, 2]
        best, leading_wave, former = scores[leader], waves[leader] * keep, leader
        for k in range(len(entries)):
            own_wave = waves[k] * keep
            staying = min(max((misses[i, k] - own_wave) / spread, -_OUTLIER), _OUTLIER)
            entering = min(max((misses[i, k] - leading_wave) / spread, -_OUTLIER), _OUTLIER)
            stay, enter = scores[k] - best + staying**2 / 2, entries[k] + entering**2 / 2
            if opens[i] or enter < stay:
                scores[k], waves[k], before[i, k] = enter + costs[i, k], leading_wave + gain * entering * spread, former
            else:
                scores[k], waves[k], before[i, k] = stay + costs[i, k], own_wave + gain * staying * spread, k
            leader = k if k == 0 or scores[k] < scores[leader] else leader
    for i in range(len(misses) - 1, -1, -1):
        path[i], leader = leader, before[i, leader]


@kernel
def _kalman(own: Floats, keeps: Floats, variance: float, out: Floats) -> None:
    """How sure the wave is does not depend on the path. `own` is each block's variance apart from the wave."""
    unsure = variance
    for i in range(len(own)):
        unsure = keeps[i] ** 2 * unsure + (1 - keeps[i] ** 2) * variance
        gain = unsure / (unsure + own[i])
        out[i, 0], out[i, 1], out[i, 2] = keeps[i], np.sqrt(unsure + own[i]), gain
        unsure *= 1 - gain


class Evidence(NamedTuple):
    """What depth and alleles say of some pieces."""

    ratio: Floats
    error: Floats
    peaks: Peaks
    normal: Floats  # copies in normal cells
    bases: Floats
    regions: Ints  # a chromosome, or a part of one that is much of the genome

    def take(self, which: Ints | Flags) -> "Evidence":
        peaks = Peaks(self.peaks.square[which], self.peaks.error[which])
        places = self.normal[which], self.bases[which], self.regions[which]
        return Evidence(self.ratio[which], self.error[which], peaks, *places)

    def misfits(self, ratio: Floats, apparent: Floats) -> tuple[Floats, Floats]:
        """By piece and state: the squared scores of depth and of alleles."""
        by_depth = (self.ratio[:, None] - ratio) / self.error[:, None]
        return by_depth**2, ((self.peaks.square[:, None] - apparent**2) / self.peaks.error[:, None]) ** 2


@dataclass(frozen=True)
class Blocks:
    """Those that have depth, in order."""

    starts: Ints  # in bins of the flat axis
    stops: Ints
    contigs: Ints
    normal: Ints  # copies in normal cells
    sums: Sums
    balance: Balance
    noise: Noise

    @cached_property
    def opens(self) -> Flags:
        """Where no segment goes on from the block before."""
        opens = np.zeros(len(self.starts), bool)
        opens[run_starts(self.contigs, self.normal)] = True
        return opens

    @cached_property
    def regions(self) -> Ints:
        firsts = run_starts(self.contigs)
        along = np.arange(len(self.contigs)) - firsts[self.by_block(firsts)]
        regions: Ints = self.contigs * _LEAST_REGIONS + along * _LEAST_REGIONS // len(along)
        return regions

    def heads(self, *labels: NDArray[np.generic]) -> Ints:
        return run_starts(np.cumsum(self.opens), *labels)

    def by_block(self, heads: Ints) -> Ints:
        return np.repeat(np.arange(len(heads)), run_lengths(heads, len(self.starts)))

    def with_floor(self, floor: float) -> "Blocks":
        return replace(self, balance=replace(self.balance, floor=floor))

    def evidence(self, heads: Ints) -> Evidence:
        sums, peaks = self.sums.pooled(heads), peaks_of(self.balance.pooled(heads))
        error = np.hypot(self.noise.error(sums), LEVEL_ERROR * (sums.ratio - 1))
        square_error = np.hypot(peaks.error, 2 * _SHARE_ERROR * np.maximum(peaks.imbalance, _SLIGHT_IMBALANCE))
        bases = run_sums(self.stops - self.starts, heads) * self.noise.bin_size
        peaks = peaks._replace(error=square_error)
        return Evidence(sums.ratio, error, peaks, 1.0 * self.normal[heads], bases, self.regions[heads])

    def best_path(self, ratio: Floats, costs: Floats, entries: Floats) -> Bytes:
        """Each block's state. `ratio` and `costs` are by block and state, and `entries` the nats to enter a state."""
        observed, size = self.sums.ratio.clip(STRAYS), float(np.median(self.stops - self.starts))
        variance, length = self.noise.slow_wave(size)
        own = np.maximum(
            (self.noise.error(self.sums) / observed) ** 2 - variance, quotient(np.float64(1), self.sums.observed, 1)
        )
        keeps = np.exp(-np.diff(self.starts, prepend=0) / length) * ~self.opens
        kalman = np.empty((len(own), 3))
        _kalman(own, keeps, variance, kalman)
        misses = np.log(observed[:, None] / ratio.clip(STRAYS), dtype=np.float32)
        return _path(misses, costs, entries, self.opens, kalman)


def _path(misses: Floats, costs: Floats, entries: Floats, opens: Flags, kalman: Floats) -> Bytes:
    path, before = np.empty(len(costs), np.uint8), np.empty(costs.shape, np.uint8)
    misses, costs = (np.ascontiguousarray(values, np.float32) for values in (misses, costs))
    _best_path(misses, costs, entries, opens, kalman, np.zeros((2, len(entries))), before, path)
    return path


def path_by_alleles(costs: Floats, opens: Flags, switch: float) -> Bytes:
    """With no regard to depth."""
    kalman = np.tile([0.0, 1.0, 0.0], (len(costs), 1))
    return _path(np.zeros_like(costs), costs, np.full(costs.shape[1], switch), opens, kalman)

"""The steps that an event can take, in mean copies per cell: their prior, and the likelihood of depth under each."""

import numpy as np

from cnvscale.arrays import Flags, Floats, Records
from cnvscale.methods.calls import signs, sizes
from cnvscale.methods.events.readings import sums_of
from cnvscale.methods.events.tails import Tail
from cnvscale.methods.normalise.noise import Noise
from cnvscale.methods.normalise.track import STRAYS, Sums

# Five to a doubling, from a gain in 1.6% of the cells to 128 copies. Each stands for the band around it.
_PER_DOUBLING = 5
STEPS = 2.0 ** (np.arange(-30, 36) / _PER_DOUBLING)
_HALF_BAND = 2.0 ** (0.5 / _PER_DOUBLING)


def _normalised(weights: Floats) -> Floats:
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


def _whole() -> Floats:
    """One copy is the commonest by far. Mismapped reads and bias move some events into the next band."""
    copies = np.arange(1, 9)
    nearest = np.abs(np.log(STEPS / copies[:, None])).argmin(axis=1)
    return _normalised(np.convolve(np.bincount(nearest, copies**-2.0, len(STEPS)), [0.15, 0.7, 0.15], "same"))


WHOLE = _whole()
_LEAST_WHOLE = int(np.flatnonzero(WHOLE)[0])
ANY = _normalised(1 / (1 + STEPS / 2))  # even in the logarithm, and rarer beyond a few copies
# Events in a part of the cells are mostly long: half of those of this size, and few of the short ones.
_MOSAIC_BASES, _LEAST_PARTIAL, _MOST_PARTIAL = 5_000_000, 0.01, 0.5
_CLONE_SHARE = 1 / 3  # of the short events; fewer partial ones are no sign of a clone
_UNFILLED_BINS = 0.7  # by which a stretch from depth alone is longer than its event, at most
_PRIOR_EVENTS = 10  # what the prior weighs against the sample's own events


def prior_steps(calls: Records, *, any_step: bool) -> Floats:
    """By call and step."""
    share = (sizes(calls) / (sizes(calls) + _MOSAIC_BASES)).clip(_LEAST_PARTIAL, _MOST_PARTIAL)
    share = np.where(any_step, _MOST_PARTIAL, share)[:, None]
    prior: Floats = (1 - share) * WHOLE + share * ANY
    return prior


def learned_steps(prior: Floats, posterior: Floats, likelihoods: Floats, is_level: Flags, teaches: Flags) -> Floats:
    """The prior, once the other events of the sample have joined it. Segments learn from segments alone."""
    own = posterior * teaches[:, None]
    # In any genome a few junctions between repeats have too small a step. In a tumour, many short events have.
    short, looks_partial = own.sum(axis=1) * ~is_level, likelihoods.argmax(axis=1) < _LEAST_WHOLE
    own[~is_level, :_LEAST_WHOLE] *= min(short @ looks_partial / (_CLONE_SHARE * short.sum() + 1e-9), 1) ** 2
    pool = np.where(is_level[:, None], own[is_level].sum(axis=0), own.sum(axis=0))
    return _normalised(_PRIOR_EVENTS * prior + (pool - own).clip(0))


def step_likelihoods(calls: Records, readings: Records, background: Floats, noise: Noise, tail: Tail) -> Floats:
    """By call and step: the log density of the reads, in the units of the score against no event."""
    sums = Sums(*(values[:, None] for values in sums_of(readings)))
    wave, explained, around = readings["wave"][:, None], readings["explained"][:, None], background[:, None]
    steps = (signs(calls) / calls["normal_copies"])[:, None] * STEPS
    # An event from depth alone fills only a part of the bins at its ends.
    filled = np.where(readings["joined"], 1, readings["bins"] / (readings["bins"] + _UNFILLED_BINS))[:, None]
    ends = around + steps / _HALF_BAND * filled, around + steps * _HALF_BAND
    low, high = np.minimum(*ends), np.maximum(*ends)
    # No more can be lost than is there, and what is left of it is strays.
    possible = (high > -0.2 * around) | (STEPS[0] == STEPS)
    low, high = low.clip(0) * wave, np.maximum(high, STRAYS) * wave
    high = np.where((low == 0) & (sums.ratio < 2 * STRAYS), np.minimum(high, 2 * STRAYS), high)
    level = np.clip(sums.ratio, low, high)
    dispersion = noise.dispersion(sums, level, explained)
    band = 2 * (np.sqrt(high) - np.sqrt(low)) * np.sqrt(sums.expected / dispersion) / tail.scale[:, None]
    widening = dispersion / noise.dispersion(sums, around * wave, explained) * (1 + band**2 / (2 * np.pi))
    fit = Tail(tail.scale[:, None], tail.heaviness[:, None]).log_density(noise.score(sums, level, explained))
    return np.where(possible, fit - np.log(widening) / 2, -np.inf)

"""One posterior for every candidate, whatever proposed it.

odds = (events of this size that the sample has) x (likelihood of the depth and the junction reads, summed over the
possible steps in depth) / (look-alikes that noise makes). The first and last are counted in the sample itself.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, gammaln

from cnvscale.arrays import Array, quotient, softmax
from cnvscale.methods.calls import DISPERSED, is_gain, sizes
from cnvscale.methods.depth import Reading
from cnvscale.methods.noise import Noise

# Steps in depth ratio. Half the prior lies on whole copies of a diploid, and the sample then adds its own events.
_STEPS = np.r_[0.08, 0.1, 0.125, 0.16, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7, 0.8, 0.9, 1, 1.15, 1.3]
_STEPS = np.r_[_STEPS, 1.5, 1.75, 2, 2.5, 3, 4, 6, 9, 14, 22, 35, 60]
_BROAD = 1 / (1 + _STEPS**2)
_PRIOR = 0.5 * _BROAD / _BROAD.sum() + 0.35 * (_STEPS == 0.5) + 0.15 * (_STEPS == 1)
_PRIOR_EVENTS = 10
_ROUNDS = 6
_OCTAVES = 32
_NEAR = np.abs(np.arange(_OCTAVES)[:, None] - np.arange(_OCTAVES))
# Events per octave of size that a genome is granted before it has shown any.
_GRANTED = 0.05
# Beyond this many nats, what limits certainty is that the model may be wrong.
_TRUSTED = 20.0
# The best edges fit noise, too, by about this many nats better than the true ones.
_FREE_MISFIT = 3.0


def _octave(calls: Array) -> Array:
    return np.log2(sizes(calls)).astype(np.int64).clip(0, _OCTAVES - 1)


def tempered(nats: Array) -> Array:
    return np.where(nats > _TRUSTED, _TRUSTED * (1 + np.log(nats.clip(_TRUSTED) / _TRUSTED)), nats)


def _depth_likelihoods(reading: Reading, rising: Array, noise: Noise) -> Array:
    """Per candidate and step, against no event."""
    observed, expected, bins, null = (values[:, None] for values in reading[:4])
    levels = null + np.where(rising[:, None], _STEPS, -_STEPS)
    # Half a step more than is there to lose is rounding; more is impossible.
    possible = (levels > -0.2 * null) | (_STEPS[0] == _STEPS)
    return np.where(possible, noise.support(observed, expected, bins, levels, null), -np.inf)


def _count_likelihoods(fragments: Array, means: Array) -> Array:
    """Negative binomial, with a tenth of junctions lying in repeats that hide most of their reads."""
    k = fragments[:, None]

    def log_chance(mean: Array, shape: float) -> Array:
        ways = gammaln(k + shape) - gammaln(shape) - gammaln(k + 1)
        return ways + k * np.log(mean / (mean + shape)) + shape * np.log(shape / (mean + shape))

    return np.logaddexp(np.log(0.9) + log_chance(means, 8), np.log(0.1) + log_chance(means / 2, 1))


def _events_per_octave(octave: Array, chances: Array, granted: float) -> Array:
    """For each candidate, how many others of about its size are real."""
    weights = 0.4**_NEAR / (0.4**_NEAR)[_OCTAVES // 2].sum()
    found = (weights * np.bincount(octave, chances, _OCTAVES)).sum(axis=1)
    return (found[octave] - weights[0, 0] * chances).clip(0) + granted


def _learn(
    likelihoods: Array, against: Callable[[Array | None], Array], octave: Array, granted: float, prior: Array
) -> tuple[Array, Array]:
    """Log odds, and the prior on steps after the sample's own events have joined it.

    `against` gives the log weight of the alternatives, from the chances of the round before.
    """
    chances, weights = np.zeros(len(octave)), np.zeros(likelihoods.shape)
    shares, scale = softmax(likelihoods)
    for round_ in range(_ROUNDS):
        # No candidate vouches for itself.
        own = (_PRIOR_EVENTS * prior + weights.sum(axis=0) - weights).clip(1e-9)
        joint = shares * own / own.sum(axis=1, keepdims=True)
        evidence = joint.sum(axis=1)
        odds = tempered(np.log(evidence) + scale) + np.log(_events_per_octave(octave, chances, granted))
        odds -= against(chances if round_ else None)
        chances = expit(odds)
        weights = joint * (chances / evidence)[:, None]
    learned = _PRIOR_EVENTS * prior + weights.sum(axis=0)
    return odds, learned / learned.sum()


class _LookAlikes:
    """How many candidates of each one's kind, size and support noise makes."""

    def __init__(self, calls: Array, span: float) -> None:
        self.octave, kind = _octave(calls), calls["kind"].astype(np.int64)
        extra = calls["fragments"] - (kind == DISPERSED)
        self.row = kind * 3 + (extra - 1).clip(0, 2)
        # Noise with three fragments or more is mismapping, whose count has a long tail.
        self.tail = np.where(extra > 2, 2 / (extra * (extra - 1.0)).clip(1), 1)
        lengths = 2.0 ** np.arange(_OCTAVES) * (2.0 ** np.arange(_OCTAVES) < span)
        self.scatter = lengths / lengths.sum()

    def count(self, noise: Array) -> Array:
        """`noise` is how much of a look-alike each candidate stands for."""
        counts = np.bincount(self.row * _OCTAVES + self.octave, noise, 12 * _OCTAVES).reshape(12, _OCTAVES)
        near = np.einsum("ro,po->rp", counts, np.where(_NEAR == 0, 0.5, np.where(_NEAR == 1, 0.25, 0)))
        # Chimeras join any two places, so the many long ones tell how few short ones to expect.
        scattered = (counts.sum(axis=1)[self.row] - noise) * self.scatter[self.octave]
        others = (near[self.row, self.octave] - noise / 2).clip(0)
        others *= others / (others + 1)  # a doubt or two among real events is not yet a source of noise
        return (np.maximum(others, scattered) + _GRANTED / 2) * self.tail


def judge_junctions(
    calls: Array, read: Array, reading: Reading, noise: Noise, spanning: float, share: float, span: float
) -> tuple[Array, Array]:
    """Log odds of candidates from junctions, and the steps in depth that the sample's events take.

    The reading is of those with the indices `read`; the others only count as noise. `spanning` fragments cross a
    point at normal depth. The candidates come from this share of the genome, in contigs of up to `span` bp.
    """
    sign, look_alikes = np.where(is_gain(calls)[read], 1, -1), _LookAlikes(calls, span)
    # Each of the three kinds has a third of the events.
    penalty = (reading.misfit - _FREE_MISFIT).clip(0) + np.log(3)
    # At first: those whose depth goes the wrong way are noise, and as many again go the right way.
    doubts = np.ones(len(calls))
    doubts[read] = 2.0 * (sign * (reading.level - reading.null) < 0)
    first = np.log(look_alikes.count(doubts)[read]) + penalty
    smallest = reading.null + sign * np.maximum(sign * (reading.level - reading.null), _STEPS[0])
    hope = noise.support(reading.observed, reading.expected, reading.bins, smallest, reading.null)
    hopeful = np.flatnonzero(tempered(hope) - first > -6)
    take, odds = read[hopeful], np.full(len(calls), -np.inf)

    def against(chances: Array | None) -> Array:
        if chances is None:
            return first[hopeful]
        doubts[read] = 1
        doubts[take] -= chances
        return np.log(look_alikes.count(doubts)[take]) + penalty[hopeful]

    calls, reading = calls[take], reading.take(hopeful)
    local = quotient(reading.expected, reading.bins * noise.reads_per_bin, 1)
    means = (spanning * local * np.where(calls["kind"] == DISPERSED, 2, 1))[:, None] * _STEPS
    likelihoods = _depth_likelihoods(reading, is_gain(calls), noise) + _count_likelihoods(calls["fragments"], means)
    odds[take], steps = _learn(likelihoods, against, _octave(calls), _GRANTED * share, _PRIOR)
    return odds, steps


def judge_depth(
    calls: Array, reading: Reading, choices: Array, noise: Noise, bins: float, share: float, steps: Array = _PRIOR
) -> Array:
    """Log odds of candidates from depth alone, among so many usable bins. `choices` pairs of edges fit each."""
    length = np.maximum(sizes(calls) / noise.bin_size, 1)
    # Intervals in an octave of size, either way; edges closer than the noise can tell apart are no new try.
    tries = 2 * bins * length * np.log(2) / choices
    against = np.log(np.minimum(tries, 2000 * bins / length).clip(2)) + (reading.misfit - _FREE_MISFIT).clip(0)
    likelihoods = _depth_likelihoods(reading, reading.level > reading.null, noise)
    return _learn(likelihoods, lambda _: against, _octave(calls), _GRANTED * share, steps)[0]

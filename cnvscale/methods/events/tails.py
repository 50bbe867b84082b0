"""The sample's own tail at each size: Student's t, fitted to the scores of its windows."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from cnvscale.arrays import Flags, Floats, Ints
from cnvscale.methods.events.readings import OCTAVES

# Gains and losses have different causes, and so do trusted and suspect places.
KINDS = 4
_SCORE_EDGES = np.r_[np.arange(0, 6, 0.125), np.geomspace(6, 1000, 40)]
_SCORES = (_SCORE_EDGES[1:] + _SCORE_EDGES[:-1]) / 2
_SCALES = np.geomspace(0.6, 6, 58)
_HEAVINESS = np.r_[0.002, np.linspace(0.07, 0.8, 20) ** 2]  # one over the degrees of freedom
# With few windows, a scale stays near 1, and a tail near half as heavy as in the octave below, as averaging makes it.
_SCALE_SPREAD, _HEAVINESS_SPREAD = 0.15, 0.05
_LEAST_FREEDOM_FROM_COUNT = 8


def log_t(scores: Floats, scale: Floats, heaviness: Floats) -> Floats:
    freedom = 1 / heaviness
    norm = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - 0.5 * np.log(np.pi * freedom) - np.log(scale)
    logs: Floats = norm - (freedom + 1) / 2 * np.log1p((scores / scale) ** 2 * heaviness)
    return logs


_LOG_DENSITIES = log_t(_SCORES, _SCALES[:, None, None], _HEAVINESS[:, None])


class Tail(NamedTuple):
    scale: Floats
    heaviness: Floats

    def log_density(self, scores: Floats) -> Floats:
        return log_t(scores, self.scale, self.heaviness)


def tail_class(suspect: Flags, rising: Flags, octave: Ints) -> Ints:
    classes: Ints = (2 * suspect + rising) * OCTAVES + octave
    return classes


def histograms(classes: Ints, scores: Floats, weights: Floats | None = None) -> Floats:
    """By class and absolute score."""
    column = (np.searchsorted(_SCORE_EDGES, np.abs(scores), side="right") - 1).clip(None, len(_SCORES) - 1)
    counts = np.bincount(classes * len(_SCORES) + column, weights, KINDS * OCTAVES * len(_SCORES))
    return counts.astype(np.float64).reshape(-1, len(_SCORES))


def fit_tails(counts: Floats, windows: Floats) -> Tail:
    """By class, from `histograms`. `windows` is how many the genome has of each octave."""
    fits = counts @ _LOG_DENSITIES.reshape(-1, len(_SCORES)).T
    fits = (
        fits.reshape(KINDS, OCTAVES, len(_SCALES), len(_HEAVINESS))
        - (np.log(_SCALES)[:, None] / _SCALE_SPREAD) ** 2 / 2
    )
    scale, heaviness = np.ones((KINDS, OCTAVES)), np.zeros((KINDS, OCTAVES))
    for octave in range(OCTAVES):
        usual = heaviness[:, octave - 1, None, None] / 2
        best = (fits[:, octave] - ((_HEAVINESS - usual) / _HEAVINESS_SPREAD) ** 2 / 2).reshape(KINDS, -1).argmax(axis=1)
        scale[:, octave], heaviness[:, octave] = _SCALES[best // len(_HEAVINESS)], _HEAVINESS[best % len(_HEAVINESS)]
    # A spread that was measured on few windows is itself uncertain.
    heaviness = np.maximum(heaviness, 1 / (windows + _LEAST_FREEDOM_FROM_COUNT))
    return Tail(scale.ravel(), heaviness.ravel())

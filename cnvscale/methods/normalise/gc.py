"""The curve of depth against GC content."""

import numpy as np

from cnvscale.arrays import Bytes, Floats, Ints, Numbers, quotient
from cnvscale.methods.normalise.masks import GC_CLASSES

_CLASSES = np.arange(GC_CLASSES)
_DISTANCE = _CLASSES[None, :] - _CLASSES[:, None]
_WIDTHS = np.array([0.7, 1, 1.5, 2, 3, 4, 6])  # in points of GC
_READS_PER_POINT = 20_000  # for an error of 1%
_FIT_ROUNDS = 6  # the tiles' levels and the curve depend on each other
_LEAST_BINS = 30  # fewer give a depth that is mostly chance
_BINS_PER_TAIL_BIN = 100  # a small genome cannot spare that many at each end of its GC range
_RIDGE = 0.01  # on the slope, so that the line is flat where a single class holds all the data
_PILE_STRIDE = 7  # a sample of the bins gives the quantile at less cost
# A pile-up lies well above the high counts, by a margin of reads too, since at low depth those are near 0.
_HIGH_QUANTILE, _PILE_TIMES, _PILE_MARGIN = 0.95, 3, 10
_LEAST_DEPTH = 0.25  # where GC costs more reads than this leaves, the loss differs too much from place to place


def pile_limit(reads: Numbers) -> float:
    """The count above which a bin is a pile-up or an amplicon, and would outweigh the rest."""
    return float(_PILE_TIMES * np.quantile(reads[::_PILE_STRIDE], _HIGH_QUANTILE) + _PILE_MARGIN)


def _smooth(observed: Floats, exposure: Floats) -> Floats:
    """A local straight line through each class's rate, as wide as it must be to rest on enough reads."""
    kernels = np.exp(-0.5 * (_DISTANCE / _WIDTHS[:, None, None]) ** 2)
    enough = (kernels * exposure).sum(axis=2) >= _READS_PER_POINT
    weights = kernels[np.where(enough.any(axis=0), enough.argmax(axis=0), -1), _CLASSES]
    s0, s1, s2 = ((weights * exposure * _DISTANCE**power).sum(axis=1) for power in range(3))
    t0, t1 = ((weights * observed * _DISTANCE**power).sum(axis=1) for power in range(2))
    s2 = s2 + _RIDGE * s0
    return quotient(s2 * t0 - s1 * t1, s0 * s2 - s1**2).clip(0)


def fit_curve(reads: Numbers, gc_class: Bytes, tile: Ints) -> Floats:
    """Relative depth per GC class; 0 where it is not known.

    Each tile gets a level of its own, so that a gained or lost arm does not bend the curve.
    """
    cell = tile * GC_CLASSES + gc_class
    shape = (tile.max() + 1, GC_CLASSES)
    bins = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
    capped = np.minimum(reads, pile_limit(reads))
    observed = np.bincount(cell, capped, bins.size).reshape(shape)
    curve: Floats = np.ones(GC_CLASSES)
    for _ in range(_FIT_ROUNDS):
        levels = quotient(observed.sum(axis=1), (bins * curve).sum(axis=1))
        curve = _smooth(observed.sum(axis=0), (levels[:, None] * bins).sum(axis=0))
        curve /= np.average(curve, weights=bins.sum(axis=0))
    # A class is known when enough bins lie at it or beyond it on both sides, and its reads are not mostly lost.
    below = np.cumsum(bins.sum(axis=0))
    above = np.cumsum(bins.sum(axis=0)[::-1])[::-1]
    known = (np.minimum(below, above) >= min(_LEAST_BINS, len(reads) / _BINS_PER_TAIL_BIN)) & (curve > _LEAST_DEPTH)
    return np.where(known, curve, 0)


def depth_by_class(reads: Numbers, expected: Floats, gc_class: Bytes) -> Floats:
    """Observed over expected reads per GC class; NaN where there are too few bins to show."""
    enough = np.bincount(gc_class, expected > 0, GC_CLASSES) >= _LEAST_BINS
    ratios = quotient(np.bincount(gc_class, reads, GC_CLASSES), np.bincount(gc_class, expected, GC_CLASSES))
    return np.where(enough, ratios, np.nan)

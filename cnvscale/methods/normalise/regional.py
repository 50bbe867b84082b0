"""Depth also follows the GC content of the megabases around a bin, as replication timing does."""

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.methods.normalise.noise import trimmed_variance

BLOCK_BASES = 1_000_000
# Blocks are compared with those this far on: beyond what the local curve has fitted, and mostly in the same segment.
_LAG = 5
_LEAST_PAIRS = 30
_FREEDOM = 4  # of the Student's t by which the steps between segments lose their say
_SURE = 3.0  # standard errors; a slope is shrunk to nothing below it


def regional_factors(gc: Floats, ratio: Floats, contigs: Ints) -> Floats:
    """The factor on each block's expected depth, from a straight line through the differences between blocks."""
    pairs = np.flatnonzero(contigs[_LAG:] == contigs[:-_LAG])
    across, up = gc[pairs + _LAG] - gc[pairs], np.log(ratio[pairs + _LAG] / ratio[pairs])
    if len(pairs) < _LEAST_PAIRS or np.ptp(gc) < 0.1:
        return np.ones(len(gc))
    slope = 0.0
    for _ in range(10):
        left = up - slope * across
        variance = trimmed_variance(left) + 1e-12
        trust = (_FREEDOM + 1) / (_FREEDOM + left**2 / variance)
        slope = float((trust * across) @ up / ((trust * across) @ across))
    # Each block is in two pairs, and like its neighbours.
    error = np.sqrt(_LAG * variance / ((trust * across) @ across))
    slope *= max(1 - float((_SURE * error / slope) ** 4), 0) if slope else 0
    return np.exp(slope * (gc - np.median(gc)))

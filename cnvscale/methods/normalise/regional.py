"""Depth also follows the GC content of the megabases around a bin, as replication timing does."""

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.methods.normalise.regression import robust_fit

BLOCK_BASES = 1_000_000
# Blocks are compared with those this far on: beyond what the local curve has fitted, and mostly in the same segment.
_LAG = 5
_LEAST_PAIRS = 30
_LEAST_GC_STEP = 0.1  # percent
_SURE = 3.0  # standard errors; a slope is shrunk to nothing below it


def regional_factors(gc: Floats, ratio: Floats, contigs: Ints) -> Floats:
    """The factor on each block's expected depth, from a straight line through the differences between blocks."""
    pairs = np.flatnonzero(contigs[_LAG:] == contigs[:-_LAG])
    across, up = gc[pairs + _LAG] - gc[pairs], np.log(ratio[pairs + _LAG] / ratio[pairs])
    if len(pairs) < _LEAST_PAIRS or np.abs(across).max() < _LEAST_GC_STEP:
        return np.ones(len(gc))
    (slope,), (error,) = robust_fit(across[None], up)
    # Each block is in two pairs, and like its neighbours.
    slope *= max(1 - (_SURE * np.sqrt(_LAG) * error / slope) ** 4, 0) if slope else 0
    factors: Floats = np.exp(slope * (gc - np.median(gc)))
    return factors

"""Smooth trends along a contig, such as the slope from the origin to the terminus of a growing bacterium."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from cnvscale.arrays import Floats, Ints

_BLOCKS = 32
LEAST_WINDOWS = 3 * _BLOCKS  # so that a block's median outvotes a spike
# Along a trend, each rise is like the one before. In noise, waves or steps, the two differ by more than either.
_MOST_BEND = 0.7
_SLOPE_BLOCKS = 5  # a step or a short event spoils two of so many rises at most
_STEP = 4.0  # a rise this many typical bends from those around it is a change in copy number


def fit_trend(places: Ints, ratio: Floats) -> tuple[Floats, Floats] | None:
    """Knots and factors of a line through one contig's windows that keeps out of its steps; None if it is flat."""
    if len(ratio) < LEAST_WINDOWS:
        return None
    knots = np.array([block.mean() for block in np.array_split(places, _BLOCKS)])
    logs = np.log([np.median(block) for block in np.array_split(ratio, _BLOCKS)])
    long_rises = logs[2:] - logs[:-2]
    if np.median(np.abs(long_rises[2:] - long_rises[:-2])) >= _MOST_BEND * np.median(np.abs(long_rises)):
        return None
    rises = np.diff(logs)
    usual = np.median(sliding_window_view(np.pad(rises, _SLOPE_BLOCKS // 2, "reflect"), _SLOPE_BLOCKS), axis=1)
    allowed = _STEP * np.median(np.abs(np.diff(rises))) + np.abs(usual)
    rises = np.where(np.abs(rises - usual) > allowed, usual, rises)
    line = np.cumsum(np.r_[0, usual[0] / 2, rises, usual[-1] / 2])
    return np.r_[places[0], knots, places[-1]], np.exp(line - np.median(line[1:-1] - logs))

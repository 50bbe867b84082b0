"""A call's change in mean copies per cell, and how well it fits the multiples of a spacing."""

import numpy as np

from cnvscale.arrays import Floats, Records, softmax
from cnvscale.methods.calls import sizes
from cnvscale.methods.normalise.noise import LEVEL_ERROR

MULTIPLES = np.arange(1, 9)
LARGE_BASES = 1_000_000  # few inherited events are this long
# Each further copy is this much rarer: in the germline, and among the focal and the large gains of breast tumours.
GERMLINE_DECAY, _FOCAL_DECAY, _LARGE_DECAY = 0.35, 0.7, 0.4
# No cell lives without any copy of this much, and few are born with a change of a tenth of it.
_LONGEST_LOST_BASES, _RARE = 10_000_000, 0.01
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


def somatic_decay(calls: Records) -> Floats:
    return np.where(sizes(calls) > LARGE_BASES, _LARGE_DECAY, _FOCAL_DECAY)


def total_change(calls: Records) -> Floats:
    """Against the normal copy number, with the step of what encloses the call."""
    total: Floats = (calls["background"].astype(np.float64) - 1) * calls["normal_copies"] + calls["change"]
    return total


def change_error(calls: Records, change: Floats) -> Floats:
    error: Floats = np.hypot(calls["change_error"].astype(np.float64).clip(None, 100), 2 * LEVEL_ERROR * change)
    return error


def lattice(calls: Records, change: Floats, spacing: Floats | float, decay: Floats | float) -> Floats:
    """The density of each change if it is a whole multiple of a spacing; by spacing, if there are several."""
    error, is_loss = change_error(calls, change)[:, None], (change < 0)[:, None]
    most = np.where(is_loss, calls["normal_copies"][:, None], len(MULTIPLES))
    prior = (most >= MULTIPLES) * np.asarray(decay)[..., None] ** MULTIPLES
    prior *= np.where(is_loss & (most == MULTIPLES) & (sizes(calls) > _LONGEST_LOST_BASES)[:, None], _RARE, 1)
    prior /= prior.sum(axis=1, keepdims=True)
    misses = (np.abs(change)[:, None] - np.asarray(spacing)[..., None, None] * MULTIPLES) / error
    return np.exp(softmax(np.log(prior / error + 1e-300) - misses**2 / 2 - _LOG_ROOT_TWO_PI)[1])

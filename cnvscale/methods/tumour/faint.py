"""The purity of a tumour whose arms are too faint to call one by one, from all of them together."""

import numpy as np

from cnvscale.arrays import Floats, Records, run_starts
from cnvscale.methods.events.tails import log_t
from cnvscale.methods.normalise.noise import LEVEL_ERROR

# Changes in copies, and the share of a typical carcinoma's genome that has each.
_CHANGES = np.array([-1, 0, 1, 2, 3])
_SHARES = np.array([0.2, 0.55, 0.18, 0.05, 0.02])
_SWITCH = 0.1  # from one block to the next; segments are some tens of megabases long
_HEAVINESS = np.array(1 / 6)  # for blocks that hold an edge or a focal event
# The normal level is itself off, by up to this share of a step, where faint arms were taken for normal.
_OFFSETS = np.array([-0.2, 0, 0.2])


def block_likelihoods(blocks: Records, purities: Floats, ploidy: int) -> Floats:
    """For each purity: the log likelihood of the blocks, summed over all paths through the copy numbers."""
    steps = purities[:, None, None] * (_CHANGES + _OFFSETS[:, None]) / ploidy
    opens = np.isin(np.arange(len(blocks)), run_starts(blocks["contig"]))
    chances, total = np.broadcast_to(_SHARES, steps.shape), np.zeros(steps.shape[:2])
    for block, is_first in zip(blocks, opens, strict=True):
        error = np.hypot(block["error"], LEVEL_ERROR * steps)
        switch = 1.0 if is_first else _SWITCH
        joint = ((1 - switch) * chances + switch * _SHARES) * np.exp(
            log_t(block["ratio"] - 1 - steps, error, _HEAVINESS)
        )
        mass = joint.sum(axis=-1)
        chances, total = joint / mass[..., None], total + np.log(mass)
    fits: Floats = np.logaddexp.reduce(total, axis=1)
    return fits

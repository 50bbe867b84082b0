"""The depth bias that samples share, from their pooled reads."""

import numpy as np

from cnvscale.arrays import Array, quotient, running_total
from cnvscale.methods.partition import propose_edges

# A step in the bias makes a false call of every sample, so it needs as much evidence as a call does.
_STRICTNESS = 1.8
_SMOOTHING = 2  # bins to each side
# Where a bias would be lower, the pool has too few reads to tell anything, and the bin is masked.
MIN_BIAS = 0.15


def shared_bias(observed: Array, expected: Array, edges: Array, dispersion: float) -> Array:
    """Steps that stand out of the pool's noise are taken whole; finer ripples, as far as they exceed counting noise."""
    starts = propose_edges(observed, expected, edges, _STRICTNESS * dispersion)
    sums = [np.add.reduceat(values, starts, dtype=np.float64) for values in (observed, expected)]
    steps = np.repeat(quotient(sums[0], sums[1], 1), np.diff(np.r_[starts, len(observed)]))
    index = np.arange(len(observed))
    low, high = (index - _SMOOTHING).clip(0), (index + _SMOOTHING + 1).clip(None, len(observed))
    seen, due = (totals[high] - totals[low] for totals in (running_total(observed), running_total(expected * steps)))
    ripple = quotient(seen - due, due * (due > 1e-6))
    scores = (ripple**2 * due)[due > 1e-6]
    spread = float(np.minimum(scores, 25 * dispersion).mean()) if len(scores) else 0.0
    trust = 1 - dispersion / spread if spread > dispersion else 0.0
    bias = steps * (1 + trust * ripple)
    return np.where(bias < MIN_BIAS, 0, bias).astype(np.float32)

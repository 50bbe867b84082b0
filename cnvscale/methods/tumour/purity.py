"""The share of tumour cells: the spacing on which the changes in depth lie.

A change is in every cell (germline), in the tumour cells (somatic), or in some other share of them (subclonal, mosaic
or mismeasured). The first two lie on a lattice.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from cnvscale.arrays import Flags, Floats, Records, softmax
from cnvscale.methods.calls import GERMLINE, SOMATIC, passes, sizes
from cnvscale.methods.normalise.noise import DISTINCT, LEVEL_ERROR
from cnvscale.methods.tumour.changes import (
    GERMLINE_DECAY,
    LARGE_BASES,
    change_error,
    lattice,
    somatic_decay,
    total_change,
)
from cnvscale.methods.tumour.faint import block_likelihoods

_PURITIES = np.geomspace(0.01, 1, 232)  # 2% apart
_MOST_EVENTS = 1000
# Large events are seldom inherited. Three are enough, as they are measured best and are least often subclonal.
_LARGE_AND_GERMLINE, _ENOUGH_LARGE = 0.05, 3
_FIT_ROUNDS, _PRIOR_EVENTS = 15, 0.3
# Two or three mosaic events may share their cells by descent. From this many on, that is a tumour.
LEAST_SHARED_EVENTS = 3.5
_SURE_NATS = 3.0  # twenty to one
_MOSTLY_SOMATIC = 1 / 3  # of the altered bases
_LEAST_NATS = 1.0
WHOLE_CELLS = 0.9  # mismapped reads make a change in every cell look this small
_LEAST_BLOCKS = 50  # a few arms
_INTERVAL = (0.025, 0.975)
_GERMLINE, _SOMATIC, _OTHER = range(3)


@dataclass(frozen=True)
class Purity:
    value: float | None  # none: a tumour whose purity is not estimable; 1 for any other sample
    low: float | None = None
    high: float | None = None
    is_tumour: bool = False
    in_normal: float | None = None  # the share of tumour cells in the matched normal
    # From depth and alleles: purity, ploidy, and nats behind the best, of the chosen fit and then its rivals.
    fits: list[list[float]] = field(default_factory=list)

    def with_leak(self, leak: float | None) -> "Purity":
        """`leak` is the normal's share of tumour cells over the tumour's."""
        return self if leak is None or self.value is None else replace(self, in_normal=round(leak * self.value, 3))


def _densities(calls: Records, purity: Floats | float) -> Floats:
    """By purity, call and reading: the density of its change as germline, as somatic, and as anything else."""
    total, own = total_change(calls), calls["change"].astype(np.float64)
    germline = lattice(calls, own, 1.0, GERMLINE_DECAY) * (calls["origin"] != SOMATIC)
    germline *= np.where((sizes(calls) > LARGE_BASES) & (calls["origin"] != GERMLINE), _LARGE_AND_GERMLINE, 1)
    somatic = lattice(calls, total, purity, somatic_decay(calls)) * (calls["origin"] != GERMLINE)
    # Even in the logarithm, so that a fine lattice gains nothing by its fineness alone.
    other = 1 / (np.abs(total) + change_error(calls, total)) / np.log(_PURITIES[-1] / _PURITIES[0])
    return np.stack(np.broadcast_arrays(germline, somatic, other), axis=-1)


def _mix(densities: Floats) -> tuple[Floats, Floats]:
    """Fit the shares of the readings. Gives each call's chance of each, and the log likelihood."""
    shares = np.full((*densities.shape[:-2], 1, 3), 1 / 3)
    for _ in range(_FIT_ROUNDS):
        joint = densities * shares
        total = joint.sum(axis=-1, keepdims=True)
        shares = (joint / total).sum(axis=-2, keepdims=True) + _PRIOR_EVENTS
        shares /= shares.sum(axis=-1, keepdims=True)
    return joint / total, np.log(total).sum(axis=(-2, -1))


def germline_chances(calls: Records, purity: float) -> Floats:
    return _mix(_densities(calls, purity))[0][:, _GERMLINE]


def beyond_doubt(calls: Records) -> Flags:
    """Waves that just pass as calls are all about as high, and so look like the steps of a tumour."""
    high = np.abs(calls["change"]) > 2 * DISTINCT * calls["change_error"]
    sure: Flags = (calls["fragments"] > 0) | (high & (sizes(calls) > LARGE_BASES))
    return sure


def _informative(calls: Records) -> Records:
    calls = calls[passes(calls) & (calls["origin"] != GERMLINE)]
    if (large := sizes(calls) > LARGE_BASES).sum() >= _ENOUGH_LARGE:
        calls = calls[large]
    best: Records = calls[np.argsort(calls["change_error"], kind="stable")[:_MOST_EVENTS]]
    return best


def with_interval(value: float, purities: Floats, chances: Floats) -> Purity:
    low, high = purities[np.searchsorted(np.cumsum(chances), _INTERVAL).clip(None, len(purities) - 1)].tolist()
    # However many the events, they share the error of depth as a measure.
    low, high = min(low, value * (1 - LEVEL_ERROR)), min(max(high, value * (1 + LEVEL_ERROR)), 1.0)
    return Purity(round(value, 3), round(low, 3), round(high, 3), True)


def _summary(fits: Floats) -> Purity:
    posterior, best = softmax(fits)[0], _PURITIES[fits.argmax()]
    near = np.abs(np.log(_PURITIES / best)) < np.log(2) / 2  # not the twins at half and twice the spacing
    return with_interval(float(np.average(_PURITIES[near], weights=posterior[near])), _PURITIES, posterior)


def _from_calls(calls: Records, *, declared: bool) -> Purity | None:
    """None if they show no share of cells: none at all, or none that leaves no other reading if not `declared`."""
    if not len(calls):
        return None
    densities = _densities(calls, _PURITIES)
    chances, fits = _mix(densities)
    gain = softmax(fits)[1] - np.log(len(fits)) - _mix(densities[0] * (np.arange(3) != _SOMATIC))[1]
    found, somatic = _summary(fits), chances[fits.argmax(), :, _SOMATIC]
    if declared:
        return found if somatic.sum() > 0.5 and gain > -_LEAST_NATS else None
    # Every genome has some events off the lattice, in its repeats. In a tumour they are much of what is altered.
    most = somatic @ sizes(calls) > _MOSTLY_SOMATIC * sizes(calls).sum()
    shared = somatic.sum() > LEAST_SHARED_EVENTS and gain > _SURE_NATS and most
    return found if shared and (found.high or 1) < WHOLE_CELLS else None


def estimate_purity(calls: Records, blocks: Records, ploidy: int, *, declared: bool) -> Purity:
    """A sample that was not declared is a tumour only if its events leave no other reading."""
    calls = _informative(calls if declared else calls[beyond_doubt(calls)])
    found = _from_calls(calls, declared=declared)
    if not (found or declared):
        return Purity(1.0)
    if len(blocks) < _LEAST_BLOCKS:
        return found or Purity(None, 0.0, 1.0, True)
    # Below this purity one copy is within a few spreads of a block's noise, and calls are only the highest changes.
    callable_from = ploidy * DISTINCT * np.median(blocks["error"])
    if found and (found.low or 0) > callable_from:
        return found
    fits = block_likelihoods(blocks, _PURITIES, ploidy)
    if (sizes(calls) > LARGE_BASES).any():
        return _summary(fits)
    # With no call, what looks like faint arms may be the library's own unevenness. The bound is that for a tumour
    # with any altered arm, which would have been a call at a higher purity.
    fits[max(np.searchsorted(_PURITIES, callable_from), 1) :] = -np.inf
    return found or Purity(None, 0.0, _summary(fits).high, True)

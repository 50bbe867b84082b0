"""Purity, and whole copy numbers from depth ratios.

An event is in every cell (germline), in the tumour cells (somatic), or in some other share of them (mosaic or
subclonal, or mismeasured). The first two put its change in copies on a lattice.
"""

import numpy as np

from cnvscale.arrays import Array, softmax
from cnvscale.methods.calls import (
    DELETION,
    GAIN,
    GERMLINE,
    SOMATIC,
    UNKNOWN_ORIGIN,
    Filter,
    confidence,
    flag,
    is_gain,
    matching,
    sizes,
)

_PURITIES = np.arange(0.08, 0.925, 0.01)
_STEPS = np.arange(1, 9)
_MAX_EVENTS = 1000
_LARGE, _LONGEST_GERMLINE, _LONGEST_LOST = 1_000_000, 5_000_000, 10_000_000
# Depth is never a truer measure than this, in copies per copy.
_MODEL_ERROR = 0.025


def _changes(calls: Array) -> tuple[Array, Array]:
    """The mean number of copies gained or lost per cell, and its standard error."""
    normal = calls["normal_copies"]
    change = (calls["ratio"] - calls["background"]) * normal * np.where(is_gain(calls), 1, -1)
    error = np.hypot(calls["error"].clip(None, 10), _MODEL_ERROR * np.maximum(calls["ratio"], 1)) * normal
    return change.astype(np.float64), error.astype(np.float64)


def _lattice(calls: Array, spacing: Array | float, decay: float) -> Array:
    """The log density of each event's change at 1, 2, 3 ... steps of a spacing, with their prior."""
    change, error = (values[:, None] for values in _changes(calls))
    most = np.where(is_gain(calls), len(_STEPS), np.ceil(calls["normal_copies"] * calls["background"] - 0.25).clip(1))
    prior = np.where(most[:, None] >= _STEPS, decay**_STEPS, 1e-300)
    # No cell lives without a whole arm.
    prior *= np.where(~is_gain(calls) & (sizes(calls) > _LONGEST_LOST), 0.01, 1)[:, None] ** (most[:, None] == _STEPS)
    prior /= prior.sum(axis=1, keepdims=True)
    spacing = np.asarray(spacing)[..., None, None]
    return np.log(prior / error) - 0.5 * ((change - spacing * _STEPS) / error) ** 2 - 0.92


def _kinds(calls: Array, purity: Array | float) -> Array:
    """Per event: the density of its change as germline, as somatic, and as anything else."""
    germline, somatic = (np.exp(softmax(_lattice(calls, *how))[1]) for how in ((1.0, 0.35), (purity, 0.7)))
    other = np.where(is_gain(calls), 1 / (1 + _changes(calls)[0].clip(0)) ** 2, 1 / calls["normal_copies"])
    germline = germline * np.where((sizes(calls) > _LARGE) & (calls["origin"] != GERMLINE), 0.05, 1)
    germline, somatic = germline * (calls["origin"] != SOMATIC), somatic * (calls["origin"] != GERMLINE)
    return np.stack(np.broadcast_arrays(germline, somatic, other), axis=-1)


def _mix(densities: Array) -> tuple[Array, Array]:
    """Fit the shares of the kinds. Gives each event's chance of being of each, and the log likelihood."""
    shares = np.full((*densities.shape[:-2], 1, 3), 1 / 3)
    for _ in range(15):
        joint = densities * shares
        total = joint.sum(axis=-1, keepdims=True)
        shares = (joint / total).sum(axis=-2, keepdims=True) + 0.1
        shares /= shares.sum(axis=-1, keepdims=True)
    return joint / total, np.log(total).sum(axis=(-2, -1))


def _may_be_bias(calls: Array, bin_size: int) -> Array:
    """Short stretches of odd depth with no junction are in every library."""
    return (calls["fragments"] == 0) & (sizes(calls) <= max(50_000, 10 * bin_size))


def flag_partial(calls: Array, purity: float, bin_size: int) -> None:
    """Bias is far more common than a short event in a part of the cells."""
    change, error = _changes(calls)
    flag(calls, _may_be_bias(calls, bin_size) & (change < purity - 3 * error), Filter.Partial)


def estimate_purity(calls: Array, bin_size: int, *, is_tumour: bool = False) -> float:
    """1 unless the events share a fraction of the cells."""
    calls = calls[(calls["filters"] == 0) & (calls["origin"] != GERMLINE)]
    if not is_tumour:
        calls = calls[~_may_be_bias(calls, bin_size) | (sizes(calls) > _LONGEST_GERMLINE)]
    if (large := sizes(calls) > _LARGE).sum() >= 3:  # measured best, and least often subclonal
        calls = calls[large]
    calls = calls[np.argsort(calls["error"], kind="stable")[:_MAX_EVENTS]]
    if len(calls) < (1 if is_tumour else 2):
        return 1.0
    chances, fits = _mix(_kinds(calls, _PURITIES))
    best = int(fits.argmax())
    pure = _mix(_kinds(calls, 1.0))[1]
    somatic = chances[best, :, 1]
    # Every genome has some events off the lattice, in its repeats. In a tumour they make up much of what is altered.
    many = somatic.sum() > 2.5 and (somatic * sizes(calls)).sum() > 0.1 * sizes(calls).sum()
    arms = somatic[sizes(calls) > _LONGEST_GERMLINE].sum() > 1.5
    if not (is_tumour or arms or many) or fits[best] <= pure + (
        0 if is_tumour else 2 if arms else 5 + somatic.sum() / 5
    ):
        return 1.0
    near = slice(max(best - 8, 0), best + 9)
    return round(float((softmax(fits[near])[0] * _PURITIES[near]).sum()), 3)


def assign_copies(calls: Array, purity: float) -> None:
    """Fill in the copy number, in the tumour cells where the event is somatic, and the share of cells with it."""
    if not len(calls):
        return
    change, error = _changes(calls)
    chances = _mix(_kinds(calls, purity))[0]
    somatic = (purity < 1) & (calls["origin"] != GERMLINE)
    # A high gain fits no lattice point, and a change too large for the tumour cells alone must be in all.
    possible = is_gain(calls) | (change < purity * calls["normal_copies"] + 2 * error)
    somatic &= (calls["origin"] == SOMATIC) | ((chances[:, 0] < 0.5) & possible)
    cells = np.where(somatic, purity, 1)
    sign, normal = np.where(is_gain(calls), 1, -1), calls["normal_copies"]
    around = (normal + (calls["background"] - 1) * normal / purity).clip(0)
    exact = (around + sign * change / cells).clip(0)

    steps = np.rint(change / cells)[:, None].clip(2) + np.arange(-2, 3)
    allowed = (steps >= 1) & (is_gain(calls)[:, None] | (steps <= np.rint(around).clip(1)[:, None]))
    scores = -0.5 * ((change[:, None] - steps * cells[:, None]) / error[:, None]) ** 2
    scores = scores + steps * np.log(np.where(somatic, 0.7, 0.35))[:, None]
    shares = softmax(np.where(allowed, scores, -1e300))[0]
    step = np.where(allowed.any(axis=1), steps[np.arange(len(calls)), shares.argmax(axis=1)], np.rint(around))
    calls["copies"], calls["changed_copies"] = (np.rint(around) + sign * step).clip(0), step
    calls["exact_copies"] = exact
    calls["copy_quality"] = confidence(shares)
    partial = (step == 1) & (change < cells - 3 * error)
    calls["fraction"] = np.where(partial, change.clip(0), cells)


def mark_origins(calls: Array, ratio: Array, error: Array) -> None:
    """Germline where the matched normal's depth ratio is nearer to a changed copy number than to the normal one."""
    departure = (ratio - 1) * np.where(is_gain(calls), 1, -1) * calls["normal_copies"]
    origin = np.where(departure > 0.5, GERMLINE, SOMATIC)
    calls["origin"] = np.where(np.isfinite(error), origin, UNKNOWN_ORIGIN)


def genotype_intervals(
    intervals: Array, ratio: Array, error: Array, normal: Array, calls: Array, purity: float
) -> tuple[Array, Array]:
    """The copy number over any intervals and its Phred-scaled confidence; NaN where the ratio is.

    In a tumour it is that of the tumour cells, except where the interval is a call that all cells carry.
    """
    cells, germline = np.full(len(intervals), purity), calls[(calls["filters"] == 0) & (calls["fraction"] > purity)]
    directed = intervals.copy()
    directed["kind"] = np.where(ratio > 1, GAIN, DELETION)
    cells[matching(directed, germline) >= 0] = 1
    exact = np.nan_to_num(normal + (ratio - 1) * normal / cells).clip(0)
    spread = (np.hypot(error.clip(None, 100), _MODEL_ERROR * np.fmax(ratio, 1)) * normal.clip(1) / cells)[:, None]
    numbers = np.rint(exact)[:, None] + np.arange(-3, 4)
    shares = softmax(np.where(numbers >= 0, -0.5 * ((numbers - exact[:, None]) / spread) ** 2, -np.inf))[0]
    unknown = np.where(np.isnan(ratio), np.nan, 0)
    return np.rint(exact) + unknown, confidence(shares) + unknown

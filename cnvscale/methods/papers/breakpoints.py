"""OTSUCNV's adaptive breakpoint search: robust one-sided means, their difference, and its outlying extrema."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Floats, Ints, painted, true_runs, union
from cnvscale.config import Settings
from cnvscale.jit import kernel

# Min-max scaling stops at this depth ratio, or one amplicon would flatten everything else.
_TOP_RATIO = 5.0
# The authors' parameters. Up to this variance of the scaled depth they are fixed.
_QUIET_VARIANCE = 0.0005
_QUIET_WINDOW, _QUIET_WEIGHT, _QUIET_FENCE = 60, 0.5, 3.5
# Above it each follows a line, within limits: noisier depth gets longer means and closer fences.
_WINDOW_BASE, _WINDOW_SLOPE, _MOST_WINDOW = 30, 6000, 80
_WEIGHT_SLOPE, _LEAST_WEIGHT, _MOST_WEIGHT = 50, 0.3, 0.7
_FENCE_BASE, _FENCE_SLOPE, _LEAST_FENCE = 3.8, 100, 3
_QUARTILES = (0.25, 0.75)
_FENCE_ROUNDS = 3  # each leaves out the CNVs that the one before found
_BINS_PER_QUIET_ONE = 3  # the fences rest on over one bin in so many, or they would close in on the noise
_FRESH_EVERY = 16  # bins after which the sliding sums start afresh, as dividing magnifies rounding


@dataclass(frozen=True)
class Search:
    scale: float
    window: int
    min_weight: float
    low: float
    high: float


@kernel
def _differences(values: Floats, steps: Floats, edges: Ints, window: int, min_weight: float, out: Floats) -> None:
    for piece in range(len(edges) - 1):
        start, stop = edges[piece], edges[piece + 1]
        for direction in (1, -1):
            # The window slides: its sums are kept relative to the weight of its own first bin.
            first, end = (start, stop) if direction > 0 else (stop - 1, start - 1)
            back = 1 if direction < 0 else 0
            far, total, mass, weight = first, 0.0, 0.0, 1.0
            for i in range(first, end, direction):
                if far == i or (i - start) % _FRESH_EVERY == 0:
                    far, total, mass, weight = i + direction, values[i], 1.0, 1.0
                while far != end and abs(far - i) < window and weight * steps[far + back] >= min_weight:
                    weight *= steps[far + back]
                    total, mass, far = total + weight * values[far], mass + weight, far + direction
                if direction > 0:
                    out[i] = total / mass
                elif i + 1 < stop:
                    out[i + 1] -= total / mass
                if far != i + direction:
                    step = steps[i + direction + back]
                    total, mass, weight = (total - values[i]) / step, (mass - 1) / step, weight / step
        out[start] = 0.0


def mean_differences(values: Floats, edges: Ints, window: int, min_weight: float) -> Floats:
    """Diff: the robust mean from each bin to the right, less that from the bin before to the left."""
    out = np.zeros(len(values))
    steps = np.exp(-(np.diff(values, prepend=0.0) ** 2))
    _differences(values, steps, edges, window, float(min_weight), out)
    return out


def _scaled(ratio: Floats, scale: float) -> Floats:
    capped: Floats = np.minimum(ratio / scale, 1)
    return capped


def fit_search(ratio: Floats, edges: Ints, settings: Settings) -> Search:
    """The authors' parameters, which follow the variance of the scaled depth, and the boxplot's fences."""
    scale = float(np.clip(ratio.max(initial=1), 1, _TOP_RATIO))
    values = _scaled(ratio, scale)
    variance = float(values.var()) if len(values) else 0.0
    window, min_weight, factor = _QUIET_WINDOW, _QUIET_WEIGHT, _QUIET_FENCE
    if variance > _QUIET_VARIANCE:
        window = int(min(_MOST_WINDOW, _WINDOW_SLOPE * variance + _WINDOW_BASE))
        min_weight = float(np.clip(1 - _WEIGHT_SLOPE * variance, _LEAST_WEIGHT, _MOST_WEIGHT))
        factor = max(_LEAST_FENCE, _FENCE_BASE - _FENCE_SLOPE * variance)
    window = settings.otsu_window or window
    min_weight = min_weight if settings.otsu_min_weight is None else settings.otsu_min_weight
    factor = factor if settings.otsu_fence is None else settings.otsu_fence
    differences = mean_differences(values, edges, window, min_weight)
    # Each CNV lifts Diff for a window to either side, and would widen the fences that are to find the next one.
    quiet, low, high = np.ones(len(values), bool), 0.0, 0.0
    for _ in range(_FENCE_ROUNDS):
        if quiet.sum() > len(values) / _BINS_PER_QUIET_ONE:
            lower, upper = np.quantile(differences[quiet], _QUARTILES).tolist()
            low, high = lower - factor * (upper - lower), upper + factor * (upper - lower)
            outlying = true_runs((differences < low) | (differences > high))
            quiet = ~painted(union(outlying + np.array([-window, window])), 0, len(values))
    return Search(scale, window, min_weight, low, high)


def find_breakpoints(ratio: Floats, edges: Ints, search: Search, extrema_span: int) -> Ints:
    """The indices at which a segment starts."""
    differences = mean_differences(_scaled(ratio, search.scale), edges, search.window, search.min_weight)
    found = [edges[:-1]]
    for signed, fence in (differences, search.high), (-differences, -search.low):
        peak = (signed >= np.r_[-np.inf, signed[:-1]]) & (signed > np.r_[signed[1:], -np.inf])
        runs = true_runs(signed > fence)
        peaks = np.flatnonzero(peak & (signed > fence))
        run = np.searchsorted(runs[:, 0], peaks, side="right") - 1
        order = np.lexsort((-signed[peaks], run))
        rank = np.arange(len(peaks)) - np.searchsorted(run, run)
        found.append(peaks[order][rank < np.maximum((runs[run, 1] - runs[run, 0]) // extrema_span, 1)])
    return np.unique(np.concatenate(found))

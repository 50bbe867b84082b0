"""MSCNV's rough regions: bins that a one-class SVM on depth and mapping quality finds outlying."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, true_runs, union
from cnvscale.config import Settings

_TRAINING_BINS = 1500  # the cost of the fit grows with their square
_LEAST_BINS = 10  # fewer show no bulk to lie outside of
_REACH = 8  # of the grid, in standard deviations; beyond it every bin is outlying
_CELLS_PER_SPREAD = 20  # far finer than the kernel is wide
_AXIS = np.linspace(-_REACH, _REACH, 2 * _REACH * _CELLS_PER_SPREAD + 1)
_BULK = (0.05, 0.95)  # quantiles at which depth is capped, so that CNVs do not set its scale
_MIN_RATIO_SPREAD = 1e-3  # denoising can leave the depth flat
_MIN_MAPQ_SPREAD = 5.0  # unique sequence has almost none, and a point of MAPQ must not count as an outlier


@dataclass(frozen=True)
class Outliers:
    centre: Floats
    spread: Floats
    outlying: Flags  # the SVM's verdict on a grid over both features

    def cells(self, ratio: Floats, mapq: Floats) -> tuple[Ints, ...]:
        scores = (np.nan_to_num((v - self.centre[i]) / self.spread[i]) for i, v in enumerate((ratio, mapq)))
        return tuple(np.rint((s.clip(-_REACH, _REACH) + _REACH) * _CELLS_PER_SPREAD).astype(np.intp) for s in scores)


def fit_outliers(ratio: Floats, mapq: Floats, settings: Settings) -> Outliers:
    """Fit on an even sample of the bins, and score the grid, so that the cost does not grow with the genome."""
    from sklearn.svm import OneClassSVM  # takes most of a second, and only this step needs it

    has_reads = ~np.isnan(mapq)
    if has_reads.sum() < _LEAST_BINS:
        return Outliers(np.zeros(2), np.ones(2), np.zeros((len(_AXIS), len(_AXIS)), bool))
    low, high = np.quantile(ratio, _BULK)
    bulk = ratio.clip(low, high)
    centre = np.array([bulk.mean(), mapq[has_reads].mean()])
    spread = np.array([max(bulk.std(), _MIN_RATIO_SPREAD), max(mapq[has_reads].std(), _MIN_MAPQ_SPREAD)])
    cells = Outliers(centre, spread, np.empty(0, bool)).cells(ratio, mapq)
    take = np.random.default_rng(0).choice(len(ratio), min(len(ratio), _TRAINING_BINS), replace=False)
    svm = OneClassSVM(nu=settings.mscnv_nu, gamma=settings.mscnv_gamma)
    svm.fit(np.column_stack([_AXIS[cell[take]] for cell in cells]))
    # The RBF kernel is a product over the features.
    across, down = (np.exp(-settings.mscnv_gamma * (_AXIS[:, None] - v) ** 2) for v in svm.support_vectors_.T)
    scores = np.einsum("iv,jv->ij", across * svm.dual_coef_[0], down)
    return Outliers(centre, spread, scores < np.quantile(scores[cells], settings.mscnv_outlier_share))


def rough_regions(ratio: Floats, mapq: Floats, edges: Ints, outliers: Outliers, settings: Settings) -> Ints:
    """Index intervals of outlying bins that depart in one direction."""
    outlying = outliers.outlying[outliers.cells(ratio, mapq)]
    # Blank bins between the pieces keep regions from joining across an edge.
    padding = settings.mscnv_max_gap + 1
    place = np.arange(len(ratio)) + padding * np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    regions = []
    for side in ratio < outliers.centre[0], ratio >= outliers.centre[0]:
        flags = np.zeros(len(ratio) + padding * len(edges), bool)
        flags[place] = outlying & side
        runs = true_runs(flags)
        regions.append(union(runs[runs[:, 1] - runs[:, 0] >= settings.mscnv_min_run], settings.mscnv_max_gap))
    return np.searchsorted(place, np.concatenate(regions))

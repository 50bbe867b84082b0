"""MSCNV's one-class SVM, on windows: which stretches are unlike most, by their MAPQ and their spread."""

import numpy as np

from cnvscale.arrays import Flags, Floats, Records

_TRAINING_WINDOWS = 1000
_LEAST_WINDOWS = 50
# The share of windows that the SVM may set apart. They get a tail of their own, so it does no harm to a clean one.
_SUSPECT_SHARE = 0.1
_GAMMA = 0.1  # wide, so that the boundary is one smooth curve around the bulk
# Features count from the typical window upwards, in these units at least: a twentieth of doubt, and one spread.
_UNITS = {"doubt": 0.05, "roughness": 1.0}
_AXIS = np.linspace(0, 8, 81)  # beyond it, everything is suspect


def _cells(stretches: Records, nulls: Records) -> tuple[Floats, ...]:
    cells = []
    for name, least in _UNITS.items():
        middle, upper = np.quantile(nulls[name], [0.5, 0.84])
        scores = (stretches[name] - middle) / max(upper - middle, least)
        cells.append(np.rint(scores.clip(0, _AXIS[-1]) / _AXIS[1]).astype(np.intp))
    return tuple(cells)


def suspects(nulls: Records, readings: Records) -> tuple[Flags, Flags]:
    """Which null windows, and which candidates, lie outside the SVM's boundary."""
    from sklearn.svm import OneClassSVM  # takes most of a second to import

    if len(nulls) < _LEAST_WINDOWS:
        return np.zeros(len(nulls), bool), np.zeros(len(readings), bool)
    cells = _cells(nulls, nulls)
    points = np.column_stack([_AXIS[cell[:: len(nulls) // _TRAINING_WINDOWS + 1]] for cell in cells])
    # With its mirror image, so that only the far side of the bulk is outlying.
    svm = OneClassSVM(nu=_SUSPECT_SHARE, gamma=_GAMMA).fit(points * np.resize([[1, 1], [-1, 1], [1, -1], [-1, -1]], points.shape))
    # The RBF kernel is a product over the features.
    across, down = (np.exp(-_GAMMA * (_AXIS[:, None] - vectors) ** 2) for vectors in svm.support_vectors_.T)
    outside = (across * svm.dual_coef_[0]) @ down.T + svm.intercept_[0] < 0
    outside[:11, :11] = False  # within one unit of the typical window
    return outside[cells], outside[_cells(readings, nulls)]

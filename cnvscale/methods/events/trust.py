"""MSCNV's one-class SVM, on windows: which stretches are unlike most, by their MAPQ and their spread."""

import itertools

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, Records

_TRAINING_WINDOWS = 1000
_LEAST_WINDOWS = 50
# The share of windows that the SVM may set apart. They get a tail of their own, so it does no harm to a clean one.
_SUSPECT_SHARE = 0.1
_ORDINARY = 1.5  # units from the typical window within which nothing is suspect
_GAMMA = 0.1  # wide, so that the boundary is one smooth curve around the bulk
# Features count from the typical window upwards, in these units at least.
_UNITS = {"doubt": 0.1, "roughness": 1.0, "unrest": 1.0, "clipping": 0.005}
_AXIS = np.linspace(0, 6, 13)  # beyond it, everything is suspect


def _cells(stretches: Records, typical: dict[str, Floats]) -> tuple[Ints, ...]:
    cells = []
    for name, (middle, upper) in typical.items():
        scores = (stretches[name] - middle) / max(upper - middle, _UNITS[name])
        cells.append(np.rint(scores.clip(0, _AXIS[-1]) / _AXIS[1]).astype(np.intp))
    return tuple(cells)


def suspects(nulls: Records, readings: Records) -> tuple[Flags, Flags]:
    """Which null windows, and which candidates, lie outside the SVM's boundary."""
    from sklearn.svm import OneClassSVM  # takes most of a second to import

    if len(nulls) < _LEAST_WINDOWS:
        return np.zeros(len(nulls), bool), np.zeros(len(readings), bool)
    typical = {name: np.quantile(nulls[name], [0.5, 0.84]) for name in _UNITS}
    cells = _cells(nulls, typical)
    points = np.column_stack([_AXIS[cell[:: len(nulls) // _TRAINING_WINDOWS + 1]] for cell in cells])
    # Mirrored in turn, so that the bulk lies around the origin and only its far side is outlying.
    mirrors = np.resize(list(itertools.product([1, -1], repeat=len(_UNITS))), points.shape)
    svm = OneClassSVM(nu=_SUSPECT_SHARE, gamma=_GAMMA).fit(points * mirrors)
    # The RBF kernel is a product over the features.
    kernels = [np.exp(-_GAMMA * (_AXIS[:, None] - vectors) ** 2) for vectors in svm.support_vectors_.T]
    outside = np.einsum("v,iv,jv,kv,lv->ijkl", svm.dual_coef_[0], *kernels, optimize=True) + svm.intercept_[0] < 0
    ordinary = slice(np.searchsorted(_AXIS, _ORDINARY, side="right"))
    outside[(ordinary,) * len(_UNITS)] = False
    return outside[cells], outside[_cells(readings, typical)]

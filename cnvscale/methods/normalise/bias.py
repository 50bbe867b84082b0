"""The part of a panel's depth bias that one sample has, by regression on the panel's members."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cnvscale.arrays import Floats, moving_mean
from cnvscale.methods.normalise.noise import trimmed_variance
from cnvscale.methods.normalise.panel import SMOOTH_CELLS, STEP, WIDE_CELLS, Panel
from cnvscale.methods.normalise.regression import FREEDOM, robust_fit
from cnvscale.methods.normalise.track import Sums

# Members are worth more at large scales, where counting noise has averaged out, so each band has its own weights.
# A band lies between two of these moving means, in cells. The last one's weights serve all larger scales too.
_BANDS = (1, SMOOTH_CELLS, WIDE_CELLS, 513)
HALO_CELLS = _BANDS[-2] // 2
_LONGEST_BAND_BASES = 8_000_000  # the last band reaches at least this far, past the waves of replication timing
_ROWS_PER_WEIGHT = 10  # with fewer, a fit would take up the sample's own noise
_WEIGHT_SPREAD = 0.3  # of the prior on each weight
# Where the bias would be lower, too few reads are left to tell anything, and the bin is masked.
_LEAST_BIAS = 0.15
# Where it is higher, most reads come from copies that the reference lacks.
_MOST_BIAS = 2.0
_EXCESS_SHARES = np.array([0, 0.25, 0.5, 1, 2])


@dataclass(frozen=True)
class Loadings:
    shared: float
    members: Floats  # by band and member
    excess: float


NO_LOADINGS = Loadings(1.0, np.zeros((0, 0)), 0.0)


def _band(values: Floats, small: int, large: int) -> Floats:
    finer = values if small == 1 else moving_mean(values, small)
    return (finer - moving_mean(values, large))[..., ::small].copy()


def fit_loadings(cells: Sums, panel: Panel, own: int | None, bases: int) -> Loadings:
    """From the sample's reads and the panel, in cells over so many bases. `own` is its row, if it is a member."""
    usable = np.flatnonzero(cells.expected > 0)
    cells, panel = cells.take(usable), panel.take(usable)
    departure, shared = np.sqrt(cells.ratio) - 1, panel.shared.astype(np.float64)
    # Bands leave out the sample's own segments, which are flat between their ends.
    fine = _BANDS[0], _BANDS[-1]
    of_shared = float(robust_fit(_band(shared, *fine)[None], _band(departure, *fine), 1.0, _WEIGHT_SPREAD).weights[0])
    others = np.array([row for row in range(len(panel.members)) if row != own], int)
    members, weights = panel.members[others] * np.float32(STEP), np.zeros((len(_BANDS) - 1, len(panel.members)))
    widest = max(_BANDS[-1], len(usable) * _LONGEST_BAND_BASES // bases)
    for band, (small, large) in enumerate(pairwise([*_BANDS[:-1], widest])):
        if len(others) and len(usable) // small >= _ROWS_PER_WEIGHT * len(others):
            target = _band(departure - of_shared * shared, small, large)
            weights[band:, others] = robust_fit(_band(members, small, large), target, 0.0, _WEIGHT_SPREAD).weights

    left = departure + 1 - np.sqrt(predict(panel, Loadings(of_shared, weights, 0.0)))
    left -= moving_mean(left, _BANDS[-1])
    squares, widened = left**2 / (trimmed_variance(left) + 1e-12), 1 + _EXCESS_SHARES[:, None] * panel.excess
    misfit = (np.log(widened) + (FREEDOM + 1) * np.log1p(squares / widened / FREEDOM)).sum(axis=1)
    return Loadings(of_shared, weights, float(_EXCESS_SHARES[misfit.argmin()]))


def predict(panel: Panel, loadings: Loadings) -> Floats:
    """The factor on the expected depth of each cell; 0 where the cell is of no use."""
    shared = panel.shared.astype(np.float32)
    departure = np.float32(loadings.shared) * shared
    if loadings.members.size:
        # Each band is one moving mean less the next, so each mean gets the difference of two bands' weights.
        steps = np.diff(loadings.members * STEP, axis=0, prepend=0).astype(np.float32)
        for mixture, size in zip(steps @ panel.members, _BANDS, strict=False):
            departure += moving_mean(mixture, size)
    bias = (1 + departure).clip(0) ** 2
    factors: Floats = bias * (bias >= _LEAST_BIAS) * (bias <= _MOST_BIAS)
    return factors


def weights_of(panel: Panel, loadings: Loadings) -> Floats:
    """How much a read counts in each cell: less where the cohort is noisy, as far as the sample is too."""
    return 1 / (1 + np.float32(loadings.excess) * panel.excess.astype(np.float32))

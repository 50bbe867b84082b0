"""Purity and ploidy: the lattice of whole copies on which a tumour's depth and imbalance lie."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.methods.alleles.balance import NOTHING_KNOWN, Balance
from cnvscale.methods.alleles.paths import Evidence
from cnvscale.methods.alleles.states import mixed
from cnvscale.methods.tumour.changes import LARGE_BASES

MOST_COPIES = 9  # beyond them, a stretch is an amplicon, and tells nothing of the lattice
MAJOR, MINOR = np.array([(a, b) for a in range(MOST_COPIES + 1) for b in range(min(a, MOST_COPIES - a) + 1)], float).T
_PURITIES = np.r_[np.geomspace(0.05, 0.4, 28, endpoint=False), np.linspace(0.4, 1, 25)]
# The copies at the commonest depth. That level may be a blend, where steps are too faint to part.
_COMMONEST = np.arange(0.75, 6.3, 0.25)
_CHANGE = 0.2  # each step of one parent's copies is this much rarer than none
_DOUBLED = 1 / 3  # of all cancers
_SUBCLONAL, _STRAY = 0.1, 0.01  # of the pieces: between two states; anywhere
_SUBCLONE_SPREAD = 0.4  # copies from a whole number
_MOST_PIECES = 120
_WHOLE_PIECE = 1 / 300  # of the genome; a shorter piece counts in part, or one shattered chromosome would decide
_RIVALS, _ZOOMS = 8, 3
_ALIKE_PURITY, _ALIKE_PLOIDY = 0.1, 0.1  # two fits within these shares of each other are one
_ZOOM = np.array(list(product(np.linspace(-1, 1, 5), repeat=2))).T
_FIRST_ZOOM = 0.06, 0.15  # the grid's steps, as a share of the purity and in copies


@dataclass(frozen=True)
class Fit:
    purity: float
    commonest: float  # the tumour cells' copies where the depth ratio is 1
    ploidy: float
    nats: float  # the log likelihood

    @property
    def scale(self) -> float:
        """The depth ratio of normal copies."""
        return float(_scale(self.purity, self.commonest))


def _scale(purity: Floats | float, commonest: Floats | float) -> Floats:
    return np.asarray(2 / (purity * commonest + 2 * (1 - purity)))


def _priors() -> Floats:
    """By state, for a genome that is not doubled and for one that is. Changes come before a doubling and after it."""
    copies = np.arange(MOST_COPIES + 1)
    # What is lost stays lost.
    change = _CHANGE ** np.abs(copies - copies[:, None]) * ((copies[:, None] > 0) | (copies == 0))
    change /= change.sum(axis=1, keepdims=True)
    doubled = change[1, : len(change[::2])] @ change[::2]
    major, minor = MAJOR.astype(int), MINOR.astype(int)
    priors = np.array([parent[major] * parent[minor] * (1 + (major > minor)) for parent in (change[1], doubled)])
    shares: Floats = priors / priors.sum(axis=1, keepdims=True)
    return shares


PRIORS = _priors()


def viable(bases: Floats) -> Floats:
    """By piece and state. No cell lives without any copy of a long stretch."""
    return np.where(MAJOR == 0, np.minimum(LARGE_BASES / bases, 1)[:, None] ** 2, 1)


class Pieces(NamedTuple):
    """Those that decide a fit. All have two copies in normal cells."""

    evidence: Evidence
    weights: Floats
    mean_ratio: float
    balance: Balance


def deciding(evidence: Evidence, balance: Balance) -> Pieces:
    evidence = evidence.take(evidence.normal == 2)
    longest = evidence.take(np.argsort(-evidence.bases, kind="stable")[:_MOST_PIECES])
    weights = np.minimum(longest.bases / (_WHOLE_PIECE * evidence.bases.sum()), 1)
    return Pieces(longest, weights, float(np.average(evidence.ratio, weights=evidence.bases)), balance)


def _normal_law(misses: Floats, variance: Floats) -> Floats:
    density: Floats = np.exp(-0.5 * misses**2 / variance) / np.sqrt(2 * np.pi * variance)
    return density


def likelihoods(pieces: Pieces, purity: Floats, commonest: Floats) -> Floats:
    """By fit. The arrays inside are by fit, piece and state."""
    found, cells = pieces.evidence, purity[:, None, None]
    ratio, imbalance = mixed(MAJOR, MINOR, cells, 2)
    scale = _scale(cells, commonest[:, None, None])
    # A subclone moves one parent by a part of a copy.
    step, tilt = _SUBCLONE_SPREAD * cells * scale / 2, _SUBCLONE_SPREAD * cells / (4 * np.maximum(ratio, cells / 2))
    depth, square, smear_depth, smear_square = (
        values.astype(np.float32)
        for values in (ratio * scale, pieces.balance.apparent(imbalance) ** 2, step, (2 * imbalance + tilt) * tilt)
    )
    seen_depth, depth_error, seen_square, square_error = (
        values.astype(np.float32)[:, None] for values in (found.ratio, found.error, *found.peaks)
    )
    by_depth, by_alleles = seen_depth - depth, seen_square - square
    clonal = _normal_law(by_depth, depth_error**2) * _normal_law(by_alleles, square_error**2)
    near = _normal_law(by_depth, depth_error**2 + smear_depth**2) * _normal_law(
        by_alleles, square_error**2 + smear_square**2
    )
    densities = ((1 - _SUBCLONAL) * clonal + _SUBCLONAL * near) * viable(found.bases).astype(np.float32)
    fits = pieces.weights @ np.log(densities @ PRIORS.T + _STRAY / NOTHING_KNOWN)
    total: Floats = np.logaddexp(fits[:, 0] + np.log1p(-_DOUBLED), fits[:, 1] + np.log(_DOUBLED))
    return total


def refined(pieces: Pieces, purity: float, commonest: float, *, fixed: bool) -> Fit:
    """The best fit near one. A `fixed` purity stays."""
    for zoom in range(_ZOOMS):
        purities = (purity * (1 + _ZOOM[0] * _FIRST_ZOOM[0] * (not fixed) / 3**zoom)).clip(None, 1)
        levels = commonest + _ZOOM[1] * _FIRST_ZOOM[1] / 3**zoom
        nats = likelihoods(pieces, purities, levels)
        purity, commonest = float(purities[nats.argmax()]), float(levels[nats.argmax()])
    ploidy = 2 + 2 * (pieces.mean_ratio / float(_scale(purity, commonest)) - 1) / purity
    return Fit(purity, commonest, ploidy, float(nats.max()))


def _summits(nats: Floats) -> tuple[Ints, Ints]:
    """The grid points that no neighbour beats, the best first."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(nats, 1, constant_values=-np.inf), (3, 3))
    rows, columns = np.nonzero(nats >= around.max(axis=(2, 3)))
    order = np.argsort(-nats[rows, columns], kind="stable")
    return rows[order], columns[order]


def alike(one: Fit, other: Fit) -> bool:
    return (
        abs(one.purity / other.purity - 1) < _ALIKE_PURITY
        and abs(one.ploidy - other.ploidy) < _ALIKE_PLOIDY * one.ploidy
    )


def rival_fits(pieces: Pieces, purity: float | None, ploidy: float | None) -> list[Fit]:
    """The best first. A given purity is kept, and a given ploidy makes sure that the best fit near it is among them."""
    purities = _PURITIES if purity is None else np.array([purity])
    nats = np.array([likelihoods(pieces, np.full(len(_COMMONEST), value), _COMMONEST) for value in purities])
    rows, columns = _summits(nats)
    chosen = list(zip(rows[:_RIVALS], columns[:_RIVALS], strict=True))
    if ploidy is not None:
        ploidies = 2 + 2 * (pieces.mean_ratio / _scale(purities[:, None], _COMMONEST) - 1) / purities[:, None]
        near = np.abs(ploidies - ploidy) <= max(_ALIKE_PLOIDY * ploidy, np.abs(ploidies - ploidy).min())
        row, column = np.unravel_index(np.where(near, nats, -np.inf).argmax(), nats.shape)
        chosen.append((row, column))
    found = [refined(pieces, purities[row], _COMMONEST[column], fixed=purity is not None) for row, column in chosen]
    fits: list[Fit] = []
    for fit in sorted(found, key=lambda fit: -fit.nats):
        if not any(alike(fit, better) for better in fits):
            fits.append(fit)
    return fits


def chosen_fit(fits: list[Fit], ploidy: float | None) -> Fit:
    """The best of those near a given ploidy, or else the nearest."""
    if ploidy is None:
        return fits[0]
    return min(fits, key=lambda fit: max(abs(fit.ploidy / ploidy - 1), 1.5 * _ALIKE_PLOIDY))

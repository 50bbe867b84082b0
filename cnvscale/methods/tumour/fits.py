"""Purity and ploidy: the lattice of whole copies on which a tumour's depth and imbalance lie."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, softmax
from cnvscale.methods.alleles.balance import NOTHING_KNOWN, Balance
from cnvscale.methods.alleles.paths import Evidence
from cnvscale.methods.alleles.states import mixed
from cnvscale.methods.tumour.changes import LARGE_BASES

MOST_COPIES = 9  # beyond them, a stretch is an amplicon, and tells nothing of the lattice
MAJOR, MINOR = np.array([(a, b) for a in range(MOST_COPIES + 1) for b in range(min(a, MOST_COPIES - a) + 1)], float).T
_PURITIES = np.r_[np.geomspace(0.05, 0.4, 28, endpoint=False), np.linspace(0.4, 1, 25)]
# The copies at the commonest depth. That level may be a blend, where steps are too faint to part.
_COMMONEST = np.arange(0.75, 6.3, 0.25)
# Each step of one parent's copies is this much rarer than none: in a quiet genome and in an unstable one. A doubled
# genome is unstable from then on.
_QUIET, _UNSTABLE = 0.1, 0.35
_DOUBLED = 1 / 3  # of all cancers
_SUBCLONAL = 0.1  # of a genome
_SUBCLONE_SPREAD = 0.4  # copies from a whole number
_STRAY = 0.01  # of the short levels, which are inherited or artefacts; long ones never are
_INHERITED_RUNS = 0.01  # of a genome; they have the depth of any state, and one allele
_ARMS = 40  # a genome changes in about so many independent parts
_MOST_PIECES, _MOST_LEVELS = 500, 60
_SAME_LEVEL = 9.0  # squared score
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


def _priors() -> tuple[Floats, Floats]:
    """By history and state, and the chance of each history: quiet or unstable, and then doubled or not."""
    copies = np.arange(MOST_COPIES + 1)

    def changes(rate: float) -> Floats:
        """From so many copies to so many. What is lost stays lost."""
        weights = rate ** np.abs(copies - copies[:, None]) * ((copies[:, None] > 0) | (copies == 0))
        chances: Floats = weights / weights.sum(axis=1, keepdims=True)
        return chances

    parents = [changes(rate)[1] for rate in (_QUIET, _UNSTABLE)]
    after = changes(_UNSTABLE)[::2]
    parents += [parent[: len(after)] @ after for parent in parents]
    major, minor = MAJOR.astype(int), MINOR.astype(int)
    priors = np.array([parent[major] * parent[minor] * (1 + (major > minor)) for parent in parents])
    # Cells with no copy of an arm have died.
    priors /= priors[:, major > 0].sum(axis=1, keepdims=True)
    return priors, np.repeat([1 - _DOUBLED, _DOUBLED], 2) / 2


PRIORS, _HISTORIES = _priors()


class Levels(NamedTuple):
    """What decides a fit: each distinct pair of depth and imbalance, where normal cells have two copies."""

    evidence: Evidence
    mean_ratio: float
    balance: Balance


def levels_of(pieces: Evidence, balance: Balance) -> Levels:
    """Like pieces share their errors and their cause, so a level is known no better than its longest piece."""
    pieces = pieces.take(pieces.normal == 2)
    mean_ratio = float(np.average(pieces.ratio, weights=pieces.bases))
    pieces = pieces.take(np.argsort(-pieces.bases, kind="stable")[:_MOST_PIECES])
    like = np.add(*pieces.misfits(pieces.ratio, pieces.peaks.imbalance)) < _SAME_LEVEL
    leader = np.full(len(like), -1)
    for piece in range(len(like)):
        if leader[piece] < 0:
            leader[(leader < 0) & (like[:, piece] | (np.arange(len(like)) == piece))] = piece
    heads, level = np.unique(leader, return_inverse=True)

    def mean(values: Floats, errors: Floats) -> Floats:
        return np.bincount(level, values / errors**2) / np.bincount(level, errors**-2)

    best = pieces.take(heads)
    peaks = best.peaks._replace(square=mean(*pieces.peaks))
    found = Evidence(mean(pieces.ratio, pieces.error), best.error, peaks, best.normal, np.bincount(level, pieces.bases))
    return Levels(found.take(np.argsort(-found.bases, kind="stable")[:_MOST_LEVELS]), mean_ratio, balance)


def _log_normal(misses: Floats, variance: Floats) -> Floats:
    logs: Floats = -0.5 * (misses**2 / variance + np.log(2 * np.pi * variance))
    return logs


def likelihoods(levels: Levels, purity: Floats, commonest: Floats) -> Floats:
    """By fit. The arrays inside are by fit, level and state.

    Where a level lies is one piece of evidence, or less if it is shorter than an arm. How usual its state is counts
    once for each arm that it fills.
    """
    found, cells = levels.evidence, purity[:, None, None]
    ratio, imbalance = mixed(MAJOR, MINOR, cells, 2)
    scale = _scale(cells, commonest[:, None, None])
    by_depth = found.ratio[:, None] - ratio * scale
    by_alleles = found.peaks.square[:, None] - levels.balance.apparent(imbalance) ** 2
    depth_variance, square_variance = found.error[:, None] ** 2, found.peaks.error[:, None] ** 2
    on_depth = _log_normal(by_depth, depth_variance)
    clonal = on_depth + _log_normal(by_alleles, square_variance)
    # A subclone moves one parent by a part of a copy.
    step, tilt = _SUBCLONE_SPREAD * cells * scale / 2, _SUBCLONE_SPREAD * cells / (4 * np.maximum(ratio, cells / 2))
    subclonal = _log_normal(by_depth, depth_variance + step**2)
    subclonal += _log_normal(by_alleles, square_variance + ((2 * imbalance + tilt) * tilt) ** 2)
    in_run = on_depth + _log_normal(found.peaks.square[:, None] - NOTHING_KNOWN, square_variance)

    arms, short = _ARMS * found.bases / found.bases.sum(), np.log(LARGE_BASES / found.bases).clip(None, 0)
    weight = np.sqrt(arms.clip(None, 1))
    kinds = (clonal, 1 - _SUBCLONAL), (subclonal, _SUBCLONAL), (in_run, _INHERITED_RUNS)
    fits = np.max([weight[:, None] * logs + arms[:, None] * np.log(share) for logs, share in kinds], axis=0)
    fits += 2 * short[:, None] * (MAJOR == 0)  # no cell lives without any copy of a long stretch
    stray = weight * (np.log(_STRAY / NOTHING_KNOWN) + 3 * short) + arms * np.log(_STRAY)
    by_history = [np.maximum((fits + arms[:, None] * np.log(prior)).max(axis=2), stray).sum(axis=1) for prior in PRIORS]
    return softmax(np.column_stack(by_history) + np.log(_HISTORIES))[1]


def refined(levels: Levels, purity: float, commonest: float, *, fixed: bool) -> Fit:
    """The best fit near one. A `fixed` purity stays."""
    for zoom in range(_ZOOMS):
        purities = (purity * (1 + _ZOOM[0] * _FIRST_ZOOM[0] * (not fixed) / 3**zoom)).clip(None, 1)
        copies = commonest + _ZOOM[1] * _FIRST_ZOOM[1] / 3**zoom
        nats = likelihoods(levels, purities, copies)
        purity, commonest = float(purities[nats.argmax()]), float(copies[nats.argmax()])
    ploidy = 2 + 2 * (levels.mean_ratio / float(_scale(purity, commonest)) - 1) / purity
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


def rival_fits(levels: Levels, purity: float | None, ploidy: float | None) -> list[Fit]:
    """The best first. A given purity is kept, and a given ploidy makes sure that the best fit near it is among them."""
    purities = _PURITIES if purity is None else np.array([purity])
    nats = np.array([likelihoods(levels, np.full(len(_COMMONEST), value), _COMMONEST) for value in purities])
    rows, columns = _summits(nats)
    chosen = list(zip(rows[:_RIVALS], columns[:_RIVALS], strict=True))
    if ploidy is not None:
        ploidies = 2 + 2 * (levels.mean_ratio / _scale(purities[:, None], _COMMONEST) - 1) / purities[:, None]
        near = np.abs(ploidies - ploidy) <= max(_ALIKE_PLOIDY * ploidy, np.abs(ploidies - ploidy).min())
        row, column = np.unravel_index(np.where(near, nats, -np.inf).argmax(), nats.shape)
        chosen.append((row, column))
    found = [refined(levels, purities[row], _COMMONEST[column], fixed=purity is not None) for row, column in chosen]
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

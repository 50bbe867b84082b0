"""Purity and ploidy: the lattice of whole copies on which a tumour's depth and imbalance lie."""

from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, group_sums, softmax
from cnvscale.methods.alleles.balance import NOTHING_KNOWN, Balance
from cnvscale.methods.alleles.paths import Evidence
from cnvscale.methods.alleles.states import mixed
from cnvscale.methods.tumour.changes import LARGE_BASES

MOST_COPIES = 9  # beyond them, a stretch is an amplicon, and tells nothing of the lattice
MAJOR, MINOR = np.array([(a, b) for a in range(MOST_COPIES + 1) for b in range(min(a, MOST_COPIES - a) + 1)], float).T
_PURITIES = np.r_[np.geomspace(0.05, 0.4, 28, endpoint=False), np.linspace(0.4, 1, 25)]
# The copies at the commonest depth. That level may be a blend, where steps are too faint to part.
_COMMONEST = np.arange(1, 6.1, 0.25)
# Each step of one parent's copies is this much rarer than none, in genomes from quiet to unstable.
_RATES = np.array([0.03, 0.1, 0.35])
_DOUBLED = 1 / 3  # of all cancers
_AFTER_DOUBLING = np.array([0.01, 0.09, 0.9])  # how often each rate follows: a doubled genome is seldom quiet
_SUBCLONAL, _MIXED = 0.25, 0.01  # against whole numbers: one parent is between two of them; both are
_MIXED_SPREAD = 0.4  # copies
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

    before = [changes(rate)[1] for rate in _RATES]
    after = [changes(rate)[::2] for rate in _RATES]
    parents = before + [parent[: len(later)] @ later for parent in before for later in after]
    chances = np.r_[np.full(len(_RATES), 1 - _DOUBLED), np.tile(_DOUBLED * _AFTER_DOUBLING, len(_RATES))] / len(_RATES)
    major, minor = MAJOR.astype(int), MINOR.astype(int)
    priors = np.array([parent[major] * parent[minor] * (1 + (major > minor)) for parent in parents])
    # Cells with no copy of an arm have died.
    priors /= priors[:, major > 0].sum(axis=1, keepdims=True)
    return priors, chances


PRIORS, _HISTORIES = _priors()


class Levels(NamedTuple):
    """What decides a fit: each distinct pair of depth and imbalance, where normal cells have two copies."""

    evidence: Evidence
    arms: Floats  # how many independent parts of the genome each fills
    events: Floats  # on how many chromosomes it lies; a short piece counts in part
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
        return group_sums(level, values / errors**2) / group_sums(level, errors**-2)

    best = pieces.take(heads)
    peaks = best.peaks._replace(square=mean(*pieces.peaks))
    found = best._replace(ratio=mean(pieces.ratio, pieces.error), peaks=peaks, bases=group_sums(level, pieces.bases))
    arms = (_ARMS * pieces.bases / pieces.bases.sum()).clip(None, 1)
    places, place = np.unique(np.column_stack([level, pieces.regions]), axis=0, return_inverse=True)
    events = group_sums(places[:, 0], np.sqrt(group_sums(place, arms).clip(None, 1)))
    kept = np.argsort(-found.bases, kind="stable")[:_MOST_LEVELS]
    return Levels(found.take(kept), group_sums(level, arms)[kept], events[kept], mean_ratio, balance)


def _log_normal(misses: Floats, variance: Floats) -> Floats:
    logs: Floats = -0.5 * (misses**2 / variance + np.log(2 * np.pi * variance))
    return logs


def _densities(levels: Levels, purity: Floats, commonest: Floats) -> list[tuple[Floats, float]]:
    """For each way in which a level can come from a state: its log density by fit, level and state, and its share."""
    found, apparent = levels.evidence, levels.balance.apparent
    cells, scale = purity[:, None, None], _scale(purity, commonest)[:, None, None]
    (ratio, imbalance), step = mixed(MAJOR, MINOR, cells, 2), cells * scale / 2
    square, square_variance = found.peaks.square[:, None], found.peaks.error[:, None] ** 2
    by_depth, depth_variance = found.ratio[:, None] - ratio * scale, found.error[:, None] ** 2
    by_alleles, on_depth = square - apparent(imbalance) ** 2, _log_normal(by_depth, depth_variance)
    tilt = cells / (4 * np.maximum(ratio, cells / 2))
    per_copy = (2 * imbalance + tilt) * tilt  # by which the square moves
    # Depth tells the share of a subclone, and alleles must then fit the change of one parent by that much.
    part, unsure = (by_depth / step).clip(-1, 1), square_variance + depth_variance * (per_copy / step) ** 2
    moved = [(np.maximum(MAJOR + part, 0), MINOR), (MAJOR, np.maximum(MINOR + part, 0))]
    misses = np.minimum(*(np.abs(square - apparent(mixed(*copies, cells, 2)[1]) ** 2) for copies in moved))
    beyond = (np.abs(by_depth) - step).clip(0) + (-by_depth - (MAJOR + MINOR) * step).clip(0)
    along = -0.5 * (np.log(step**2 + 2 * np.pi * depth_variance) + beyond**2 / depth_variance)
    anywhere = _log_normal(by_depth, depth_variance + (_MIXED_SPREAD * step) ** 2)
    anywhere += _log_normal(by_alleles, square_variance + (_MIXED_SPREAD * per_copy) ** 2)
    return [
        (on_depth + _log_normal(by_alleles, square_variance), 1.0),
        (along + _log_normal(misses, unsure), _SUBCLONAL),
        (anywhere, _MIXED),
        (on_depth + _log_normal(square - NOTHING_KNOWN, square_variance), _INHERITED_RUNS),
    ]


def likelihoods(levels: Levels, purity: Floats, commonest: Floats) -> Floats:
    """By fit. Where a level lies counts once for each event, and how usual its state is once for each arm."""
    arms, events = levels.arms[:, None], levels.events[:, None]
    ways = [events * logs + arms * np.log(share) for logs, share in _densities(levels, purity, commonest)]
    short = np.log(LARGE_BASES / levels.evidence.bases).clip(None, 0)
    fits = reduce(np.maximum, ways) + 2 * short[:, None] * (MAJOR == 0)  # no cell lives without a long stretch
    stray = levels.events * (np.log(_STRAY / NOTHING_KNOWN) + 3 * short) + levels.arms * np.log(_STRAY)
    by_history = [np.maximum((fits + arms * np.log(prior)).max(axis=2), stray).sum(axis=1) for prior in PRIORS]
    nats: Floats = softmax(np.column_stack(by_history) + np.log(_HISTORIES))[1]
    return nats


def _ploidy(levels: Levels, purity: Floats | float, commonest: Floats | float) -> Floats:
    ploidy: Floats = 2 + 2 * (levels.mean_ratio / _scale(purity, commonest) - 1) / purity
    return ploidy


def refined(levels: Levels, purity: float, commonest: float, *, fixed: bool) -> Fit:
    """The best fit near one. A `fixed` purity stays."""
    for zoom in range(_ZOOMS):
        purities = (purity * (1 + _ZOOM[0] * _FIRST_ZOOM[0] * (not fixed) / 3**zoom)).clip(None, 1)
        copies = commonest + _ZOOM[1] * _FIRST_ZOOM[1] / 3**zoom
        nats = likelihoods(levels, purities, copies)
        purity, commonest = float(purities[nats.argmax()]), float(copies[nats.argmax()])
    return Fit(purity, commonest, float(_ploidy(levels, purity, commonest)), float(nats.max()))


def _summits(nats: Floats) -> Ints:
    """The grid points that no neighbour beats, the best first."""
    around = np.lib.stride_tricks.sliding_window_view(np.pad(nats, 1, constant_values=-np.inf), (3, 3))
    is_summit = nats >= around.max(axis=(2, 3))
    return np.argwhere(is_summit)[np.argsort(-nats[is_summit], kind="stable")]


def alike(one: Fit, other: Fit) -> bool:
    return (
        abs(one.purity / other.purity - 1) < _ALIKE_PURITY
        and abs(one.ploidy - other.ploidy) < _ALIKE_PLOIDY * one.ploidy
    )


def rival_fits(levels: Levels, purity: float | None, ploidy: float | None) -> list[Fit]:
    """The best first. A given purity is kept, and a given ploidy makes sure that the best fit near it is among them."""
    purities = _PURITIES if purity is None else np.array([purity])
    # The grid is laid so that the largest level, wherever it lies, can have whole copies.
    normal_cells = 2 * (1 - purities[:, None]) / purities[:, None]
    commonest = (_COMMONEST + normal_cells) / levels.evidence.ratio[0] - normal_cells
    nats = np.array(
        [likelihoods(levels, np.full(len(row), p), row) for p, row in zip(purities, commonest, strict=True)]
    )
    chosen = _summits(nats)[:_RIVALS].tolist()
    if ploidy is not None:
        apart = np.abs(_ploidy(levels, purities[:, None], commonest) - ploidy)
        near = apart <= max(_ALIKE_PLOIDY * ploidy, apart.min())
        chosen.append(np.unravel_index(np.where(near, nats, -np.inf).argmax(), nats.shape))
    found = [refined(levels, purities[i], commonest[i, j], fixed=purity is not None) for i, j in chosen]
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

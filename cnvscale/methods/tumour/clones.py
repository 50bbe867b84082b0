"""Given a fit, the copies of each parent's chromosome along a tumour's genome, and its subclones."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, Records
from cnvscale.methods.alleles.balance import Balance
from cnvscale.methods.alleles.paths import Blocks, Evidence
from cnvscale.methods.alleles.states import mixed, new_states
from cnvscale.methods.tumour.changes import LARGE_BASES
from cnvscale.methods.tumour.fits import MAJOR, MINOR, MOST_COPIES, PRIORS, Fit

_OWN = len(MAJOR)  # the state of a piece that keeps its own depth and imbalance
_OFF_LATTICE = 16.0  # the squared score against the nearest state: four spreads
_LEAST_SUBCLONE = 0.2  # of the tumour cells; a smaller step is as likely a bias
_LEAST_SWITCH_NATS = 6.0  # so that the block with an edge in it is no segment of its own
_SUBCLONE_NATS = 4.0  # to enter one, beyond a switch
_GRANTED_SEGMENTS = 10  # what the prior of the states weighs against the sample's own
_NEVER = 1e4  # nats
# A subclone differs from the other tumour cells by one event.
_MOVES = np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (1, -1), (-1, 1), (1, 1), (-1, -1)])
_SHARES = np.linspace(0.1, 0.9, 33)
_DOUBLE_MOVE = 4.0  # squared score by which a change in both parents must fit better


class Path(NamedTuple):
    heads: Ints
    states: Ints  # of each segment


def _possible(normal: Floats | Ints) -> Flags:
    """By piece and state. A single X has no second parent."""
    possible: Flags = (normal[:, None] == 2) | (MINOR == 0)
    return possible


def _misfits(found: Evidence, balance: Balance, fit: Fit, one: Floats, other: Floats) -> Floats:
    """By piece and state: the squared score."""
    ratio, imbalance = mixed(one, other, fit.purity, found.normal[:, None])
    by_depth, by_alleles = found.misfits(ratio * fit.scale, balance.apparent(imbalance))
    misfits: Floats = by_depth + by_alleles * (found.normal == 2)[:, None]
    return misfits


def _mean_copies(found: Evidence, balance: Balance, fit: Fit) -> tuple[Floats, Floats]:
    """In the tumour cells: in all, and of the major parent less the minor."""
    total = found.ratio / fit.scale * found.normal
    imbalance = np.sqrt((found.peaks.square - balance.floor**2).clip(0))
    return (total - (1 - fit.purity) * found.normal) / fit.purity, 2 * total * imbalance / fit.purity


def _nearest(found: Evidence, balance: Balance, fit: Fit) -> tuple[Ints, Flags]:
    """Each piece's best state, and whether it surely lies off that."""
    misfits = np.where(_possible(found.normal), _misfits(found, balance, fit, MAJOR, MINOR), np.inf)
    best, (total, lead) = misfits.argmin(axis=1), _mean_copies(found, balance, fit)
    by_depth = np.abs(total - (MAJOR + MINOR)[best])
    by_alleles = np.abs(lead - (MAJOR - MINOR)[best]) / 2 * (found.normal == 2)
    by_alleles *= found.bases >= LARGE_BASES  # in less, a few false sites could tilt the balance
    return best, (misfits.min(axis=1) > _OFF_LATTICE) & (np.maximum(by_depth, by_alleles) > _LEAST_SUBCLONE)


def best_path(blocks: Blocks, heads: Ints, fit: Fit) -> Path:
    """`heads` cuts the blocks into pieces, which tell how often each state is entered, and offer their own."""
    found, balance, piece = blocks.evidence(heads), blocks.balance, blocks.by_block(heads)
    nearest, off = _nearest(found, balance, fit)
    counts = np.bincount(nearest[~off], minlength=_OWN) + _GRANTED_SEGMENTS * PRIORS.mean(axis=0)
    entries = (
        max(np.log(len(piece) / len(heads)), _LEAST_SWITCH_NATS) + np.r_[-np.log(counts / counts.sum()), _SUBCLONE_NATS]
    )

    ratio, imbalance = mixed(MAJOR, MINOR, fit.purity, np.array([[1], [2]]))
    own = np.sqrt((found.peaks.square - balance.floor**2).clip(0))
    costs = np.c_[balance.at(imbalance[1]), balance.at(own[piece, None])] * (blocks.normal == 2)[:, None]
    costs += _NEVER * ~np.c_[_possible(blocks.normal), off[piece]]
    path = blocks.best_path(np.c_[fit.scale * ratio[blocks.normal - 1], found.ratio[piece]], costs, entries)

    cuts = blocks.heads(path, piece * (path == _OWN))
    # What the path has left of a piece may be on the lattice after all.
    found, states = blocks.evidence(cuts), path[cuts].astype(np.int64)
    nearest, off = _nearest(found, balance, fit)
    states = np.where(states == _OWN, np.where(off, _OWN, nearest), states)
    distinct = np.flatnonzero(blocks.opens[cuts] | (states == _OWN) | (np.diff(states, prepend=-1) != 0))
    return Path(cuts[distinct], states[distinct])


def _subclones(found: Evidence, balance: Balance, fit: Fit, usual: int) -> tuple[Floats, Floats, Floats]:
    """The copies of the two parents in each piece's subclone, and its share of the tumour cells.

    Of two states that blend, the subclone has the one further from `usual` copies of each parent.
    """
    state, move = np.divmod(np.arange(_OWN * len(_MOVES)), len(_MOVES))
    base = np.column_stack([MAJOR, MINOR])[state]
    moved = base + _MOVES[move]
    distances = [((copies - usual) ** 2).sum(axis=1) for copies in (base, moved)]
    kept = (moved.min(axis=1) >= 0) & ((base > 0) | (moved == 0)).all(axis=1)  # what is lost stays lost
    kept &= distances[1] >= distances[0]
    base, moved = base[kept].repeat(len(_SHARES), axis=0), moved[kept].repeat(len(_SHARES), axis=0)
    share = np.resize(_SHARES, len(base))
    one, other = (base + share[:, None] * (moved - base)).T
    misfits = _misfits(found, balance, fit, one, other) + _DOUBLE_MOVE * (moved != base).all(axis=1)
    misfits += _NEVER * ((found.normal[:, None] == 1) & (base[:, 1] + moved[:, 1] > 0))
    best = misfits.argmin(axis=1)
    return moved[best].max(axis=1), moved[best].min(axis=1), share[best]


def allelic_states(blocks: Blocks, path: Path, fit: Fit) -> Records:
    found, balance = blocks.evidence(path.heads), blocks.balance
    own, on_lattice = path.states == _OWN, path.states % _OWN
    major, minor, share = MAJOR[on_lattice], MINOR[on_lattice], np.ones(len(own))
    total, lead = _mean_copies(found, balance, fit)
    amplified = own & (total > MOST_COPIES)
    minor[amplified] = np.rint((total - lead) / 2 * (found.normal == 2)).clip(0, np.rint(total) // 2)[amplified]
    major[amplified] = (np.rint(total) - minor)[amplified]
    sub = own & ~amplified
    usual = 1 + int(np.average(major >= 2, weights=found.bases) > 0.5)
    major[sub], minor[sub], share[sub] = _subclones(found.take(sub), balance, fit, usual)

    states = new_states(blocks, path.heads)
    states["copies"], states["minor"], states["fraction"] = major + minor, minor, share * fit.purity
    states["imbalance"] = np.where(own, found.peaks.imbalance, mixed(major, minor, fit.purity, 2)[1])
    as_normal = _misfits(found, balance, fit, np.ones(1), found.normal[:, None] - 1)[:, 0]
    as_found = _misfits(found, balance, fit, major[:, None], minor[:, None])[:, 0] * ~own
    is_normal = (major == 1) & (minor == found.normal - 1)
    states["odds"] = (as_normal - as_found) / 2 * ~is_normal
    return states


def depth_levels(blocks: Blocks, path: Path, fit: Fit) -> Floats:
    """Each segment's depth ratio as its state has it."""
    found, on_lattice = blocks.evidence(path.heads), path.states % _OWN
    ratio = mixed(MAJOR[on_lattice], MINOR[on_lattice], fit.purity, found.normal)[0] * fit.scale
    return np.where(path.states == _OWN, found.ratio, ratio)


def is_balanced(path: Path) -> Flags:
    balanced: Flags = np.r_[(MAJOR == MINOR) & (MAJOR > 0), False][path.states]
    return balanced

"""A sample that is no tumour: its long homozygous runs, and the changes that alleles show in a part of its cells."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, Records
from cnvscale.methods.alleles.paths import Blocks
from cnvscale.methods.alleles.states import mixed, new_states
from cnvscale.methods.tumour.changes import LARGE_BASES

# The copies of the two parents in the altered cells: copy-neutral LOH, a gain and a loss.
_KINDS = np.array([(2.0, 0.0), (2.0, 1.0), (1.0, 0.0)])
_FRACTIONS, _FINE_FRACTIONS = np.geomspace(0.05, 1, 14), np.linspace(0.02, 1, 197)
_SWITCH_NATS = 12.0  # a person has about one such change, of some tens of kinds, in 30,000 blocks
_SURE_SCORE = 4.0  # from the alleles alone; what only depth shows is left to its own segments
HOMOZYGOUS = 0.45  # an imbalance from which no heterozygous site is left to see


class Mosaics(NamedTuple):
    states: Records  # normal ones too
    homozygous: Ints  # flat intervals


def _grid(fractions: Floats) -> tuple[Floats, Floats, Floats]:
    major, minor = _KINDS.repeat(len(fractions), axis=0).T
    return major, minor, np.resize(fractions, len(major))


def find_mosaics(blocks: Blocks) -> Mosaics:
    """The blocks' depth is against the normal level."""
    ratio, imbalance = (
        np.r_[usual, values] for usual, values in zip((1, 0), mixed(*_grid(_FRACTIONS), 2), strict=True)
    )
    entries = np.r_[0, np.full(len(ratio) - 1, _SWITCH_NATS)] + _SWITCH_NATS / 4
    path = blocks.best_path(ratio[None], blocks.balance.at(imbalance), entries)
    # One change may pass through neighbouring fractions.
    kind = np.where(blocks.normal == 2, (path.astype(np.int64) - 1) // len(_FRACTIONS), -1)
    heads = blocks.heads(kind, imbalance[path] >= HOMOZYGOUS)
    found = blocks.evidence(heads)

    major, minor, cells = _grid(_FINE_FRACTIONS)
    ratio, imbalance = mixed(major, minor, cells, 2)
    misfits = np.add(*found.misfits(ratio, blocks.balance.apparent(imbalance)))
    by_depth, by_alleles = (values[:, 0] for values in found.misfits(np.ones(1), blocks.balance.apparent(np.zeros(1))))
    best, states = misfits.argmin(axis=1), new_states(blocks, heads)
    states["copies"], states["minor"] = (major + minor)[best], minor[best]
    states["fraction"], states["imbalance"] = cells[best], imbalance[best]
    states["odds"] = (by_depth + by_alleles - misfits.min(axis=1)) / 2 - np.log(len(path))  # it could lie anywhere

    long = (kind[heads] >= 0) & (found.bases >= LARGE_BASES)
    is_run = long & (states["copies"] == 2) & (imbalance[best] >= HOMOZYGOUS)
    shown = long & (by_alleles > _SURE_SCORE**2) & (found.peaks.imbalance > blocks.balance.floor)
    # Depth tells all there is of a change in every cell, or of one that is not a single copy's.
    partial = (cells[best] < 1 - _SURE_SCORE * 2 * found.error) | (states["copies"] == 2)
    shown &= partial & (misfits.min(axis=1) < _SURE_SCORE**2) & (found.peaks.imbalance < HOMOZYGOUS)
    shown &= ~is_run
    runs = np.column_stack([states["start"], states["end"]])[is_run]

    states["copies"][~shown], states["minor"][~shown] = states["normal_copies"][~shown], found.normal[~shown] // 2
    states["fraction"][~shown], states["imbalance"][~shown], states["odds"][~shown] = 1, 0, 0
    first = np.flatnonzero(blocks.opens[heads] | shown | np.roll(shown, 1))
    states["end"][first] = new_states(blocks, heads[first])["end"]
    return Mosaics(states[first], runs)

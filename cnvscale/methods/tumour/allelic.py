"""A tumour's fit and its segments, from depth and alleles together. Each is found with the other's help."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, softmax, weighted_quantile
from cnvscale.methods.alleles.balance import peaks_of
from cnvscale.methods.alleles.mosaics import HOMOZYGOUS
from cnvscale.methods.alleles.paths import Blocks
from cnvscale.methods.alleles.states import mixed
from cnvscale.methods.calls import sizes
from cnvscale.methods.normalise.noise import DISTINCT, Noise
from cnvscale.methods.tumour import clones, fits
from cnvscale.methods.tumour.changes import LARGE_BASES
from cnvscale.methods.tumour.purity import LEAST_SHARED_EVENTS, WHOLE_CELLS, Purity, with_interval

_ROUNDS = 2
_MOST_FLOOR = 0.05  # that sites' own biases and a little contamination give
_MOST_BALANCED = 0.2  # of a genome, as few tumours have less of it in balance
_NEARBY = np.linspace(0.7, 1.3, 61)
_MOSTLY_CLONAL = 0.5  # of the altered bases
_MOST_SHOWN = 5


class Wanted(NamedTuple):
    """What the user has said."""

    is_tumour: bool
    purity: float | None
    ploidy: float | None


class Tumour(NamedTuple):
    purity: Purity
    scale: float  # the depth ratio of normal copies
    states: Records
    noise: Noise


def with_floor(blocks: Blocks, heads: Ints) -> Blocks:
    """The least imbalance that much of the genome shows is taken for balance."""
    found = blocks.evidence(heads)
    weights = (found.normal == 2) / found.peaks.error**2
    least = weighted_quantile(found.peaks.imbalance, weights, _MOST_BALANCED) if weights.any() else 0.0
    return blocks.with_floor(min(least, _MOST_FLOOR))


def may_be_tumour(blocks: Blocks, heads: Ints) -> bool:
    found = blocks.evidence(heads)
    tilted = found.peaks.square - blocks.balance.floor**2 > DISTINCT * found.peaks.error
    tilted &= (found.peaks.imbalance < HOMOZYGOUS) & (found.bases >= LARGE_BASES) & (found.normal == 2)
    return bool(tilted.sum() > LEAST_SHARED_EVENTS)


def _without_runs(blocks: Blocks, heads: Ints, purity: float) -> Blocks:
    """Where normal cells would show the lost allele, a stretch without it was homozygous before, and tells nothing."""
    if mixed(np.array(2.0), np.array(0.0), purity, 2)[1] > HOMOZYGOUS - _MOST_FLOOR:
        return blocks
    is_run = (blocks.evidence(heads).peaks.imbalance > 0.5 - (0.5 - HOMOZYGOUS) / 2)[blocks.by_block(heads)]
    return replace(blocks, balance=replace(blocks.balance, costs=blocks.balance.costs * ~is_run[:, None]))


def _refloored(blocks: Blocks, path: clones.Path) -> Blocks:
    balanced = clones.is_balanced(path)[blocks.by_block(path.heads)] & (blocks.normal == 2)
    peak = peaks_of(blocks.balance.costs[balanced].sum(axis=0, dtype=np.float64)[None])
    return blocks.with_floor(min(float(peak.imbalance[0]), _MOST_FLOOR)) if balanced.any() else blocks


def _is_shown(states: Records, fit: fits.Fit, wanted: Wanted) -> bool:
    """A declared tumour needs one sure change to be fitted. Any other sample needs what leaves no other reading."""
    sure = states[(states["odds"] > DISTINCT**2 / 2) & (sizes(states) >= LARGE_BASES)]
    clonal = sure[sure["fraction"] == np.float32(fit.purity)]
    if wanted.is_tumour:
        return bool(len(clonal) or wanted.purity or wanted.ploidy)
    shared = len(clonal) > LEAST_SHARED_EVENTS and sizes(clonal).sum() > _MOSTLY_CLONAL * sizes(sure).sum()
    return bool(shared and (fit.purity < WHOLE_CELLS or round(fit.commonest) != 2))


def _purity(levels: fits.Levels, rivals: list[fits.Fit], fit: fits.Fit, wanted: Wanted) -> Purity:
    shown = [fit, *(rival for rival in rivals if rival is not fit)][:_MOST_SHOWN]
    rows = [[round(f.purity, 3), round(f.ploidy, 2), round(rivals[0].nats - f.nats, 1)] for f in shown]
    if wanted.purity:
        return Purity(wanted.purity, is_tumour=True, fits=rows)
    nearby = (fit.purity * _NEARBY).clip(None, 1)
    chances = softmax(fits.likelihoods(levels, nearby, np.full(len(nearby), fit.commonest)))[0]
    return replace(with_interval(fit.purity, nearby, chances), fits=rows)


def fit_tumour(blocks: Blocks, heads: Ints, wanted: Wanted, remeasured: Callable[[Floats], Noise]) -> Tumour | None:
    """`heads` cuts the blocks where depth or alleles step. `remeasured` gives the noise around the blocks' levels."""
    if not (blocks.normal == 2).any():
        return None
    cuts = heads
    for _ in range(_ROUNDS):
        levels = fits.levels_of(blocks.evidence(cuts), blocks.balance)
        rivals = fits.rival_fits(levels, wanted.purity, wanted.ploidy)
        fit = fits.chosen_fit(rivals, wanted.ploidy)
        blocks = _without_runs(blocks, heads, fit.purity)
        # Steps that were too faint for depth alone have been taken for waves.
        path = clones.best_path(blocks, heads, fit)
        ratios = clones.depth_levels(blocks, path, fit)[blocks.by_block(path.heads)]
        blocks = replace(_refloored(blocks, path), noise=remeasured(ratios))
        path = clones.best_path(blocks, heads, fit)
        cuts = path.heads
    states = clones.allelic_states(blocks, path, fit)
    if not _is_shown(states, fit, wanted):
        return None
    return Tumour(_purity(levels, rivals, fit, wanted), fit.scale, states, blocks.noise)

"""Segments: the levels of the whole genome, from windows, and the noise at the scales beyond a window."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, Records, run_lengths, run_starts, running_total
from cnvscale.methods.normalise.noise import (
    DISTINCT,
    HIGHEST_WAVE,
    LONGEST_WAVE_BASES,
    SIZES,
    Noise,
    fit_noise,
    measured,
    neighbour_dispersions,
)
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.segment import classes
from cnvscale.methods.segment.pieces import Pieces, bridged, distinct_pieces, joined, merged
from cnvscale.methods.segment.viterbi import best_path
from cnvscale.methods.segment.windows import Windows

# Fewer windows than this cannot outvote a spike among them. Such a stretch is left to the small scale.
LEAST_WINDOWS = 12
# In the root of the depth ratio: fine steps around 1, where faint arms lie.
_LEVELS = np.r_[np.arange(0.3, 0.9, 0.02), np.arange(0.9, 1.1, 0.004), np.geomspace(1.1, 10, 50)] ** 2
_OUTLIER = 3.0  # a window counts as at most this many spreads from its segment
_SWITCH_COST = 6.0  # nats
# Noise and segments depend on each other. The first measure has the steps in it, and the later ones do not.
_ROUNDS = 3
_JUMP_WINDOWS = 3  # on each side of an edge; a wave changes little over so few
_WAVES = 4  # so many like waves in a row are rare

LEVEL = np.dtype(
    [
        ("start", "i8"),  # in bins of the flat axis
        ("stop", "i8"),
        ("observed", "f8"),  # without spikes, and without the segments inside it
        ("expected", "f8"),
        ("bins", "f8"),
        ("altered", "?"),  # not of the normal class
        ("inner", "?"),  # it interrupts another segment
        ("odds", "f4"),  # in nats, where alleles and depth together have settled it; else 0
        ("reach", "i8"),  # bins within which such a segment's edges are known
    ]
)
# A stretch of an autosome that is too long to share a wave with the next.
BLOCK = np.dtype([("contig", "i8"), ("ratio", "f8"), ("error", "f8")])


@dataclass(frozen=True)
class Segmentation:
    levels: Records
    baseline: float  # the normal class's ratio, by which the levels are already divided
    noise: Noise
    threshold: float  # OTSU's
    blocks: Records
    used: Ints  # the windows that have depth
    robust: Sums  # theirs, without spikes, and against the baseline
    surveyed: Noise


def sums_of(levels: Records) -> Sums:
    return Sums(levels["observed"], levels["expected"], levels["bins"])


def _robust(windows: Sums, edges: Ints, noise: Noise, size: int) -> tuple[Sums, Ints]:
    """The windows with their spikes clipped and short departures left out, and where their level seems to change."""
    dispersion = noise.between[size.bit_length() - 1]
    if np.isnan(dispersion):
        dispersion = noise.dispersion(noise.typical(np.array([size])))[0]
    precision = windows.expected / max(dispersion, noise.white)
    starts, levels = best_path(windows.ratio, precision, edges, _LEVELS, _SWITCH_COST, _OUTLIER**2 / 2)
    counts = run_lengths(starts, len(precision))
    level = np.repeat(levels, counts)
    spread = np.maximum(level, 1) ** 0.25 / (2 * np.sqrt(precision))
    clipped = np.clip(np.sqrt(windows.ratio), np.sqrt(level) - _OUTLIER * spread, np.sqrt(level) + _OUTLIER * spread)
    return windows._replace(observed=clipped**2 * windows.expected), starts


def _cut(windows: Sums, starts: Ints, contigs: Ints, noise: Noise, size: int) -> tuple[Pieces, Flags]:
    """Segments of enough windows, and which windows they hold."""
    pieces = distinct_pieces(windows, starts, contigs[starts], noise)
    long = pieces.sums.bins >= LEAST_WINDOWS * size
    held = np.repeat(long, pieces.stops - pieces.starts)
    return merged(pieces.take(long), contigs[pieces.starts[long]], noise, DISTINCT), held


def _without_sharp_steps(windows: Sums, starts: Ints, edges: Ints, noise: Noise) -> Sums:
    """No wave jumps. What lies between two jumps, and is not low, is a segment however many there are."""
    bounds, totals = np.r_[starts, len(windows.bins)], np.column_stack([running_total(values) for values in windows])
    at = starts[1:]
    before, after = np.maximum(at - _JUMP_WINDOWS, bounds[:-2]), np.minimum(at + _JUMP_WINDOWS, bounds[2:])
    sharp = noise.difference(Sums.of(totals[at] - totals[before]), Sums.of(totals[after] - totals[at])) >= DISTINCT
    heads = np.union1d(edges[:-1], at[sharp])
    ratio = windows.pooled(heads).ratio
    level = np.where(np.abs(ratio - 1) > HIGHEST_WAVE / 2, ratio, 1)
    return windows._replace(observed=windows.observed / np.repeat(level, run_lengths(heads, len(windows.bins))))


def remeasured(noise: Noise, windows: Sums, size: int, longest: int, *, with_steps: bool = False) -> Noise:
    """While the windows still hold the steps between segments, no scale beyond a wave's is believed to add noise."""
    whole, first = windows.take(2 * windows.bins > size), size.bit_length() - 1
    between = measured(neighbour_dispersions(whole.observed, whole.expected, patchy=True), first)
    # Up to a window, the survey has measured it.
    between = np.where((size >= SIZES) & ~np.isnan(noise.between), noise.between, between)
    if with_steps and (known := between[max(LONGEST_WAVE_BASES // noise.bin_size, size) >= SIZES]).size:
        between[len(known) :] = np.nanmax(known, initial=noise.white)
    return fit_noise(between, noise.reads_per_bin, noise.counting, noise.bin_size, longest)


def _window_levels(segments: Pieces, levels: Floats, count: int) -> Floats:
    steps = np.zeros(count + 1)
    np.add.at(steps, segments.starts, levels - 1)
    np.add.at(steps, segments.stops, 1 - levels)
    return 1 + running_total(steps)[1:-1]


def _blocks(windows: Sums, contigs: Ints, middles: Ints, noise: Noise) -> Records:
    heads = run_starts(contigs, middles * noise.bin_size // (2 * LONGEST_WAVE_BASES))
    blocks, sums = np.zeros(len(heads), BLOCK), windows.pooled(heads)
    blocks["contig"], blocks["ratio"], blocks["error"] = contigs[heads], sums.ratio, noise.error(sums)
    return blocks


def segment(windows: Windows, autosomes: Flags, noise: Noise, without: str | None = None) -> Segmentation:
    """`autosomes` tells which contigs set the baseline. `without` names a step to leave out."""
    used = np.flatnonzero(windows.filled)
    contigs, size = windows.contigs[used], windows.size
    nothing = Segmentation(
        np.zeros(0, LEVEL), 1.0, noise, 0.0, np.zeros(0, BLOCK), used[:0], windows.sums.take(used[:0]), noise
    )
    if len(used) < LEAST_WINDOWS:
        return nothing
    edges = np.unique(np.searchsorted(used, windows.contig_starts))
    robust, starts = _robust(windows.sums.take(used), edges, noise, size)
    longest = int(np.diff(windows.genome.offsets).max())
    surveyed, even = noise, _without_sharp_steps(robust, starts, edges, noise)
    noise = of_waves = remeasured(surveyed, even, size, longest, with_steps=True)
    for _ in range(_ROUNDS):
        segments, held = _cut(robust, starts, contigs, noise, size)
        sums, basis = segments.sums, autosomes[contigs[segments.starts]]
        if not len(basis):
            return nothing
        weights = sums.bins * (basis if basis.any() else 1)
        found = classes.t_test_classes(sums.ratio, noise.error(sums), weights)
        if without == "classes":
            found = classes.own_classes(sums.ratio, weights)
        normal = classes.normal_class(found)
        baseline = float(found.levels[normal])
        apart, threshold = classes.otsu_split(np.abs(sums.ratio / baseline - 1), sums.bins)
        # A class shows a level that none of its members could alone.
        class_error = np.bincount(found.member, noise.error(sums) ** -2) ** -0.5
        distinct = np.abs(found.levels - baseline) > DISTINCT * class_error
        apart = (apart & (without != "otsu")) | distinct[found.member]
        # What is as short and as low as a wave stays in the noise, however sharp its ends.
        apart &= (sums.bins * noise.bin_size > _WAVES * LONGEST_WAVE_BASES) | (
            np.abs(sums.ratio / baseline - 1) > HIGHEST_WAVE / 2
        )
        level = _window_levels(segments, np.where(apart, sums.ratio / baseline, 1), len(used))
        noise = remeasured(surveyed, robust._replace(observed=robust.observed / level).take(held), size, longest)

    segments = segments._replace(sums=sums.against(baseline))
    altered = found.member != normal
    outer, inner = bridged(segments, contigs[segments.starts], altered, noise)
    every = joined([outer, inner])
    levels = np.zeros(len(every.starts), LEVEL)
    levels["start"], levels["stop"] = windows.edges[used[every.starts]], windows.edges[used[every.stops - 1] + 1]
    levels["observed"], levels["expected"], levels["bins"] = every.sums
    levels["inner"] = np.arange(len(levels)) >= len(outer.starts)
    levels["altered"] = altered[np.searchsorted(segments.starts, every.starts)] | levels["inner"]
    own = held & autosomes[contigs]
    robust, levels = robust.against(baseline), np.sort(levels, order=["start", "stop"])
    blocks = _blocks(robust.take(own), contigs[own], windows.middles[used][own], of_waves)
    return Segmentation(levels, baseline, noise, threshold, blocks, used, robust, surveyed)

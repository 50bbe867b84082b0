"""Segments: the levels of the whole genome, from windows, and the noise at the scales beyond a window."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, Records, run_lengths, running_total
from cnvscale.methods.normalise.noise import DISTINCT, Noise, fit_noise, measured, neighbour_dispersions
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.segment import classes
from cnvscale.methods.segment.pieces import NOTABLE, Pieces, bridged, joined, merged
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

LEVEL = np.dtype(
    [
        ("start", "i8"),  # in bins of the flat axis
        ("stop", "i8"),
        ("observed", "f8"),  # without spikes, and without the segments inside it
        ("expected", "f8"),
        ("bins", "f8"),
        ("altered", "?"),  # not of the normal class
        ("inner", "?"),  # it interrupts another segment
    ]
)


@dataclass(frozen=True)
class Segmentation:
    levels: Records
    baseline: float  # the normal class's ratio, by which the levels are already divided
    noise: Noise
    threshold: float  # OTSU's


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
    pieces = Pieces(starts, np.r_[starts[1:], len(contigs)], windows.pooled(starts))
    pieces = merged(pieces, contigs[starts], noise, NOTABLE)
    long = pieces.sums.bins >= LEAST_WINDOWS * size
    held = np.repeat(long, pieces.stops - pieces.starts)
    return merged(pieces.take(long), contigs[pieces.starts[long]], noise, DISTINCT), held


def _remeasured(noise: Noise, windows: Sums, size: int) -> Noise:
    whole = windows.take(2 * windows.bins > size)
    found = neighbour_dispersions(whole.observed, whole.expected)
    first = size.bit_length() - 1
    # The survey has measured the smaller of these scales, and without short events.
    known = np.flatnonzero(~np.isnan(noise.between))
    skipped = max(min(int(known.max(initial=0)) + 1 - first, 1), 0)
    between = measured(found[skipped:], first + skipped, np.where(np.arange(len(noise.between)) <= first, noise.between, np.nan))
    return fit_noise(between, noise.reads_per_bin, noise.counting, noise.bin_size)


def _window_levels(segments: Pieces, levels: Floats, count: int) -> Floats:
    steps = np.zeros(count + 1)
    np.add.at(steps, segments.starts, levels - 1)
    np.add.at(steps, segments.stops, 1 - levels)
    return 1 + running_total(steps)[1:-1]


def segment(windows: Windows, autosomes: Flags, noise: Noise, without: str | None = None) -> Segmentation:
    """`autosomes` tells which contigs set the baseline. `without` names a step to leave out."""
    used = np.flatnonzero(windows.filled)
    contigs, size = windows.contigs[used], windows.size
    nothing = Segmentation(np.zeros(0, LEVEL), 1.0, noise, 0.0)
    if len(used) < LEAST_WINDOWS:
        return nothing
    edges = np.unique(np.searchsorted(used, windows.contig_starts))
    robust, starts = _robust(windows.sums.take(used), edges, noise, size)
    surveyed, noise = noise, _remeasured(noise, robust, size)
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
        apart = (apart & (without != "otsu")) | (np.abs(noise.score(sums, baseline)) > DISTINCT)
        level = _window_levels(segments, np.where(apart, sums.ratio / baseline, 1), len(used))
        noise = _remeasured(surveyed, robust._replace(observed=robust.observed / level).take(held), size)

    segments = segments._replace(sums=sums.against(baseline))
    altered = found.member != normal
    outer, inner = bridged(segments, contigs[segments.starts], altered, noise)
    every = joined([outer, inner])
    levels = np.zeros(len(every.starts), LEVEL)
    levels["start"], levels["stop"] = windows.edges[used[every.starts]], windows.edges[used[every.stops - 1] + 1]
    levels["observed"], levels["expected"], levels["bins"] = every.sums
    levels["inner"] = np.arange(len(levels)) >= len(outer.starts)
    levels["altered"] = altered[np.searchsorted(segments.starts, every.starts)] | levels["inner"]
    return Segmentation(np.sort(levels, order=["start", "stop"]), baseline, noise, threshold)

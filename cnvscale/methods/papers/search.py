"""The two papers' searches, in three steps: fit on the survey, search each span, and join the spans."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cnvscale.arrays import (
    NO_INTERVALS,
    Floats,
    Ints,
    Records,
    quotient,
    run_sums,
    running_total,
    union,
)
from cnvscale.config import Settings
from cnvscale.genome import Genome
from cnvscale.methods.calls import Source, new_calls
from cnvscale.methods.normalise.masks import USABLE
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.normalise.survey import Survey
from cnvscale.methods.normalise.track import Track
from cnvscale.methods.papers import breakpoints, ocsvm, otsu
from cnvscale.methods.papers.coarse import MAX_SKIP, coarsen
from cnvscale.methods.papers.denoise import total_variation

_PAPER_BINS = {"otsu": 1000, "mscnv": 500}  # bp
_MOMENTS = 3  # size, sum and sum of squares: all that a t-test needs
_DENOISING_REACH = 100  # coarse bins beyond which total variation has forgotten a value


@dataclass(frozen=True)
class Fitted:
    """One of the two is set."""

    search: breakpoints.Search | None
    normal: float
    outliers: ocsvm.Outliers | None


@dataclass(frozen=True)
class Found:
    """In one span, in bins of the flat axis: OTSUCNV's segments, or MSCNV's rough regions."""

    intervals: Ints
    moments: Floats  # of each segment: its size, sum and sum of squares
    continues: bool  # the first segment is part of the last one of the span before


def coarse_size(genome: Genome, settings: Settings) -> int:
    return max((settings.bin_size or _PAPER_BINS[settings.method]) // genome.bin_size, 1)


def halo(fitted: Fitted, size: int) -> int:
    """In bins: two windows, each of which may skip masked bins."""
    return 2 * (fitted.search.window if fitted.search else _DENOISING_REACH) * (MAX_SKIP + 1) * size


def fit(survey: Survey, genome: Genome, model: Model, settings: Settings) -> Fitted | None:
    """None if no coarse bin has enough usable depth."""
    share = model.karyotype.copies_at(genome, survey.bins) / model.karyotype.ploidy * model.trend_at(survey.bins)
    expected = model.curve[survey.gc_class] * survey.mappability * share * (survey.state == USABLE)
    size = coarse_size(genome, settings)
    grid = np.r_[np.arange(0, len(expected), size), len(expected)]
    coarse = coarsen(survey.reads * (expected > 0), expected, survey.mapq_sum, grid, grid[:1], size)
    if not len(coarse.ratio):
        return None
    if settings.method == "otsu":
        normal = otsu.shortest_interval_middle(coarse.ratio, settings.otsu_normal_share)
        return Fitted(breakpoints.fit_search(coarse.ratio, coarse.edges, settings), normal, None)
    smooth = total_variation(coarse.ratio, coarse.edges, settings.mscnv_lambda)
    return Fitted(None, 1.0, ocsvm.fit_outliers(smooth, coarse.mapq, settings))


def search(
    track: Track, mapq_sum: Ints, span: tuple[int, int], genome: Genome, fitted: Fitted, settings: Settings
) -> Found:
    """The track holds the span and its halo."""
    size, low, (start, stop) = coarse_size(genome, settings), track.start, span
    grid = genome.grid(low, low + len(track.state), size) - low
    coarse = coarsen(track.observed, track.expected, mapq_sum, grid, track.edges, size)
    starts, stops = coarse.starts + low, coarse.stops + low
    if fitted.outliers:
        smooth = total_variation(coarse.ratio, coarse.edges, settings.mscnv_lambda)
        first, last = ocsvm.rough_regions(smooth, coarse.mapq, coarse.edges, fitted.outliers, settings).T
        rough = np.column_stack([starts[first], stops[last - 1]])
        return Found(rough[(rough[:, 0] < stop) & (rough[:, 1] > start)], np.empty((0, _MOMENTS)), False)
    own = np.flatnonzero((starts >= start) & (starts < stop))
    if not fitted.search or not len(own):
        return Found(NO_INTERVALS, np.empty((0, _MOMENTS)), False)
    breaks = breakpoints.find_breakpoints(coarse.ratio, coarse.edges, fitted.search, settings.otsu_extrema_span)
    cuts = np.r_[own[0], breaks[(breaks > own[0]) & (breaks <= own[-1])], own[-1] + 1]
    moments = np.column_stack([np.diff(running_total(coarse.ratio**power)[cuts]) for power in range(_MOMENTS)])
    return Found(np.column_stack([starts[cuts[:-1]], stops[cuts[1:] - 1]]), moments, own[0] not in breaks)


def join(parts: list[Found], genome: Genome, fitted: Fitted, settings: Settings) -> tuple[Records, dict[str, Any]]:
    """The proposed calls, and what the report shows of OTSU's threshold."""
    intervals = np.concatenate([part.intervals for part in parts])
    if fitted.outliers:
        starts, ends = (union(intervals, -1) * genome.bin_size).T  # regions that only touch stay apart
        return new_calls(starts, ends, Source.OCSVM), {}
    moments = np.concatenate([part.moments for part in parts])
    opens = np.concatenate([(np.arange(len(part.moments)) > 0) | (not part.continues) for part in parts])
    if len(heads := np.flatnonzero(opens)):
        intervals = np.column_stack([intervals[heads, 0], np.maximum.reduceat(intervals[:, 1], heads)])
        moments = run_sums(moments, heads)
    classes = otsu.classify(intervals, moments, genome.contig_of_bin(intervals[:, 0]), fitted.normal, settings)
    count, total, _ = moments.T
    summary = otsu.summary(np.abs(quotient(total, count) - fitted.normal), classes.threshold)
    starts, ends = (classes.intervals * genome.bin_size).T
    return new_calls(starts, ends, Source.OTSU), summary

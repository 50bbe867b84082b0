"""From a scanned sample to its calls: survey, fit, segment, classify and resolve."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cnvscale.arrays import NO_INTERVALS, Array, covered, painted, quotient, run_starts, running_total, union
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.methods import breakpoints, copies, model, noise, ocsvm, otsu, track
from cnvscale.methods.calls import CALL, Filter, sizes
from cnvscale.methods.coarse import MAX_SKIP, Coarse, coarsen
from cnvscale.methods.coverage import PATCHY, is_patchy
from cnvscale.methods.denoise import total_variation
from cnvscale.methods.depth import Depth
from cnvscale.methods.model import Model, Survey
from cnvscale.methods.partition import partition, propose_edges
from cnvscale.methods.resolve import Evidence, resolve
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import SPAN, Reader, spans
from cnvscale.store import records
from cnvscale.store.contents import Fit

_HALO = 20_000
_PAPER_BINS = {"otsu": 1000, "mscnv": 500}
# A read shows a junction if at least this much of it lies on each side.
_ANCHOR = 28


@dataclass(frozen=True)
class Fitted:
    model: Model
    masked: Array
    search: breakpoints.Search | None
    normal: float
    outliers: ocsvm.Outliers | None


@dataclass(frozen=True)
class Segments:
    """What one span found, in bins of the flat axis."""

    proposed: Array
    windows: Array  # observed, expected and usable bins of each window's longest stretch
    otsu_intervals: Array
    otsu_moments: Array
    otsu_continues: bool  # the first interval is part of the last one of the span before
    ocsvm: Array


@dataclass(frozen=True)
class Analysis:
    fit: Fit
    calls: Array
    otsu: dict[str, Any]


def _coarse_size(method: str, genome: Genome, settings: Settings) -> int:
    return max((settings.bin_size or _PAPER_BINS[method]) // genome.bin_size, 1)


def survey(reader: Reader, intervals: Array) -> bytes:
    """A `Survey`, packed, since it passes through the client and the scheduler."""
    start, stop = int(intervals.min()), int(intervals.max())
    bins, take = reader.bins(start, stop, mapq=True), np.flatnonzero(painted(intervals, start, stop))
    assert bins.mapq_sum is not None
    bias = np.ones(len(take), np.float32) if bins.bias is None else bins.bias[take]
    found = Survey(intervals, bins.reads[take], bins.mapq_sum[take], bins.state[take], bins.gc_class[take], bias)
    return records.pack(records.flatten(found))


def _coarse_sample(found: Survey, expected: Array, size: int, source: str) -> Coarse:
    grid = np.r_[np.arange(0, len(expected), size), len(expected)]
    coarse = coarsen(found.reads * (expected > 0), expected, found.mapq_sum, grid, grid[:1], size)
    if not len(coarse.ratio):
        raise CnvscaleError(f"{source}: no bin of that size has enough usable depth; give a smaller --bin-size")
    return coarse


def fit(context: tuple[Reader, Settings, Array, str | None], packed: list[bytes]) -> Fitted:
    reader, settings, regions, sex = context
    genome, masked, source = reader.store.genome, reader.masked, reader.sample.source
    parts = [records.unpack(part) for part in packed]
    found = Survey(**{name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    contig = genome.contig_of_bin(found.bins)
    judged = genome.autosomes[contig] if genome.autosomes[contig].any() else reader.scan.has_reads[contig]

    def patchy() -> bool:
        return is_patchy(found.reads[judged & ~np.isin(found.state, (track.GAP, track.EXCLUDED))], genome.bin_size)

    if patchy():
        if len(regions):
            # The file is a slice: what lies outside the regions was cut away, not lost.
            outside = np.r_[0, genome.bins_within(regions).ravel(), genome.bins].reshape(-1, 2)
            masked = union(np.r_[masked, outside])
            found.state[covered(masked, found.bins, found.bins + 1) > 0] = track.EXCLUDED
        if not len(regions) or patchy():
            raise CnvscaleError(f"{source}: {PATCHY}")
    try:
        fitted = model.fit(found, genome, reader.scan.has_reads, reader.scan.reads_per_fragment, sex, settings)
    except model.NoDepthError:
        raise CnvscaleError(
            f"{source}: too few uniquely mapped reads outside gaps and excluded regions to measure depth; "
            "check the file, the regions and min_mapq"
        ) from None

    share = fitted.copies_at(genome, found.bins) / fitted.ploidy
    expected = fitted.curve[found.gc_class] * found.bias * share * (found.state == track.USABLE)
    search, normal, outliers = None, 1.0, None
    if settings.method != "mscnv":
        coarse = _coarse_sample(found, expected, _coarse_size("otsu", genome, settings), source)
        search = breakpoints.fit_search(coarse.ratio, coarse.edges, settings)
        normal = otsu.shortest_interval_middle(coarse.ratio, settings.otsu_normal_share)
    if settings.method != "otsu":
        coarse = _coarse_sample(found, expected, _coarse_size("mscnv", genome, settings), source)
        smooth = total_variation(coarse.ratio, coarse.edges, settings.mscnv_lambda)
        outliers = ocsvm.fit_outliers(smooth, coarse.mapq, settings)
    return Fitted(fitted, masked, search, normal, outliers)


def segment(context: tuple[Reader, Fitted, Settings], span: tuple[int, int]) -> Segments:
    (reader, fitted, settings), (start, stop) = context, span
    genome = reader.store.genome
    size = max(_coarse_size(method, genome, settings) for method in _PAPER_BINS)
    reach = 2 * (fitted.search.window if fitted.search else 100) * (MAX_SKIP + 1) * size
    low, high = reader.widened(start, stop, max(_HALO, reach))
    bins = reader.bins(low, high, mapq=True)
    depth = reader.corrected(bins, fitted.model)

    def coarse_bins(method: str) -> Coarse:
        assert bins.mapq_sum is not None
        size = _coarse_size(method, genome, settings)
        return coarsen(
            depth.observed, depth.expected, bins.mapq_sum, genome.grid(low, high, size) - low, bins.edges, size
        )

    def ours(positions: Array) -> Array:
        return (positions >= start - low) & (positions < stop - low)

    proposed = propose_edges(depth.observed, depth.expected, depth.edges, fitted.model.noise.at_a_kilobase)
    windows = np.arange(start + -start % genome.window, stop, genome.window) - low
    edges = np.unique(np.r_[proposed, windows, windows + genome.window, high - low].clip(None, high - low))
    stretches, window = np.diff(depth.totals[edges], axis=0), (edges[:-1] + low) // genome.window
    order = np.lexsort((-stretches[:, 2], window))
    longest = order[run_starts(window[order])]
    longest = longest[ours(window[longest] * genome.window - low)]

    intervals, moments, continues, rough = NO_INTERVALS, np.empty((0, 3)), False, NO_INTERVALS
    if fitted.search and len(own := np.flatnonzero(ours((coarse := coarse_bins("otsu")).starts))):
        breaks = breakpoints.find_breakpoints(coarse.ratio, coarse.edges, fitted.search, settings.otsu_extrema_span)
        cuts = np.r_[own[0], breaks[(breaks > own[0]) & (breaks <= own[-1])], own[-1] + 1]
        moments = np.column_stack([np.diff(running_total(coarse.ratio**power)[cuts]) for power in range(3)])
        intervals = np.column_stack([coarse.starts[cuts[:-1]], coarse.stops[cuts[1:] - 1]]) + low
        continues = own[0] not in breaks
    if fitted.outliers:
        coarse = coarse_bins("mscnv")
        smooth = total_variation(coarse.ratio, coarse.edges, settings.mscnv_lambda)
        first, last = ocsvm.rough_regions(smooth, coarse.mapq, coarse.edges, fitted.outliers, settings).T
        rough = np.column_stack([coarse.starts[first], coarse.stops[last - 1]])
        rough = rough[(rough[:, 0] < stop - low) & (rough[:, 1] > start - low)] + low
    return Segments(proposed[ours(proposed)] + low, stretches[longest], intervals, moments, continues, rough)


def classify(context: tuple[Genome, Fitted, Settings], parts: list[Segments]) -> tuple[Model, Array, dict[str, Any]]:
    """The global steps: the noise at the largest scales, and OTSU's abnormal stretches."""
    genome, fitted, settings = context
    observed, expected, bins = np.concatenate([part.windows for part in parts]).T
    filled = (bins > genome.window / 3) & (observed > 0.1 * expected)
    large = noise.neighbour_dispersions(observed[filled], noise.without_steps(observed[filled], expected[filled]))
    between = noise.measured(large, round(np.log2(genome.window)), fitted.model.noise.between)
    refined = replace(fitted.model, noise=replace(fitted.model.noise, between=between))
    if not fitted.search:
        return refined, NO_INTERVALS, {}

    intervals = np.concatenate([part.otsu_intervals for part in parts])
    moments = np.concatenate([part.otsu_moments for part in parts])
    opens = np.concatenate([(np.arange(len(part.otsu_moments)) > 0) | (not part.otsu_continues) for part in parts])
    if len(heads := np.flatnonzero(opens)):
        intervals = np.column_stack([intervals[heads, 0], np.maximum.reduceat(intervals[:, 1], heads)])
        moments = np.add.reduceat(moments, heads)
    classes = otsu.classify(intervals, moments, genome.contig_of_bin(intervals[:, 0]), fitted.normal, settings)
    distances = np.abs(quotient(moments[:, 1], moments[:, 0]) - fitted.normal)
    histogram = np.bincount((distances / 0.025).clip(0, 47).astype(int), minlength=48).tolist()
    return refined, classes.intervals, {"threshold": classes.threshold, "step": 0.025, "histogram": histogram}


def resolve_group(
    context: tuple[Reader, Model, Settings, bool], job: tuple[tuple[int, int], Array, Array, Array]
) -> Array:
    (reader, fitted, settings, complete), ((start, stop), proposed, abnormal, rough) = context, job
    genome, scan = reader.store.genome, reader.scan
    corrected = reader.track(start, stop, fitted)
    depth = Depth(corrected, fitted.noise, partition(corrected, proposed - start, fitted.noise))
    reach = max(reader.insert, scan.read_length) - 2 * _ANCHOR
    spanning = fitted.noise.reads_per_bin / genome.bin_size / scan.reads_per_fragment * max(reach, 1)
    accessory = np.column_stack([genome.offsets[:-1], genome.offsets[1:]])[genome.accessory] * genome.bin_size
    evidence = Evidence(
        depth,
        proposed - start,
        abnormal,
        rough,
        reader.store.read_rows(start, stop, reader.sample),
        reader.limits,
        scan.read_length,
        spanning,
        (stop - start) / np.diff(genome.offsets)[fitted.contig_copies > 0].sum().clip(stop - start),
        union(accessory),
        complete,
        reader.reference.has_gc or bool(reader.bias),
    )
    calls = resolve(evidence, settings)
    return calls[fitted.copies_at(genome, (calls["start"] + calls["end"]) // 2 // genome.bin_size) > 0]


def analyse(runner: Runner, reader: Reader, settings: Settings, regions: Array, sex: str | None) -> Analysis:
    """`regions` are flat intervals. They matter here only if the file is a slice that has nothing else."""
    genome, name, excluded = reader.store.genome, reader.sample.name, reader.masked
    sequenced, _ = model.sequenced_windows(reader.scan.window_reads)
    windows = model.choose_windows(genome, sequenced) * genome.window
    chosen = union(np.column_stack([windows, windows + genome.window]))
    pieces = [piece for span in spans(genome.bins) if len(piece := union(chosen.clip(*span)))]
    if not reader.scan.has_reads[~genome.accessory].any() or not pieces:
        raise CnvscaleError(f"{reader.sample.source}: no read counts on a contig that can be called; check the file")
    surveys = runner.map("survey", survey, reader, pieces, name)
    fitted = runner.one("fit", fit, (reader, settings, regions, sex), surveys, name)
    reader = replace(reader, masked=fitted.masked)

    def wanted(start: int, stop: int) -> bool:
        in_use = covered(reader.masked, np.array([start]), np.array([stop]))[0] < stop - start
        return bool(in_use and fitted.model.contig_copies[genome.pieces(start, stop)[0]].any())

    if not (todo := [span for span in spans(genome.bins) if wanted(*span)]):
        return Analysis(Fit(fitted.model, fitted.masked, reader.bias), np.zeros(0, CALL), {})
    parts = runner.map("segment", segment, (reader, fitted, settings), todo, name)
    light = [replace(part, proposed=part.proposed[:0], ocsvm=NO_INTERVALS) for part in parts]
    refined, abnormal, summary = runner.one("classify", classify, (genome, fitted, settings), light, name)
    proposed = np.concatenate([part.proposed for part in parts])
    rough = union(np.concatenate([part.ocsvm for part in parts]), -1)

    def inside(values: Array, group: tuple[int, int]) -> Array:
        return values[slice(*np.searchsorted(values if values.ndim == 1 else values[:, 0], group))]

    groups = sorted((group for group in genome.groups(SPAN) if wanted(*group)), key=lambda group: group[0] - group[1])
    jobs = [(group, inside(proposed, group), inside(abnormal, group), inside(rough, group)) for group in groups]
    reference = reader.reference
    complete = reference.has_gc and sequenced.sum() * genome.window >= 0.9 * reference.sequence_bins
    found = runner.map("resolve", resolve_group, (reader, refined, settings, bool(complete)), jobs, name)
    calls = np.concatenate([calls for _, calls in sorted(zip(groups, found, strict=True), key=lambda pair: pair[0])])
    contig = genome.contig_of(calls["start"])
    calls["end"] = np.minimum(calls["end"], genome.shifts[contig] + genome.lengths[contig])
    calls = calls[2 * covered(excluded * genome.bin_size, calls["start"], calls["end"]) < sizes(calls)]
    calls["normal_copies"] = refined.copies_at(genome, (calls["start"] + calls["end"]) // 2 // genome.bin_size)
    # What may be missing data must not read as a deletion in a plot, a genotype or a cohort either.
    voids = genome.nearest_bins(calls[calls["filters"] & Filter.NoReads > 0])
    return Analysis(Fit(refined, union(np.r_[fitted.masked, voids]), reader.bias), calls, summary)


def measure_normal(context: tuple[Reader, Model], calls: Array) -> Array:
    """The calls, each marked somatic or germline by the depth of the matched normal."""
    reader, fitted = context
    observed, expected, bins = reader.sums(reader.store.genome.nearest_bins(calls), fitted).T
    copies.mark_origins(calls, quotient(observed, expected, 1), fitted.noise.error(observed, expected, bins))
    return calls

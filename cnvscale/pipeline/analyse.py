"""The stages from a scanned sample to its calls. Each loads what it needs, calls a method, and hands on the result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, painted, union
from cnvscale.config import Settings
from cnvscale.contigs import Roles
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.methods.alleles.balance import block_size
from cnvscale.methods.alleles.snps import NO_SNPS
from cnvscale.methods.alleles.zygosity import Zygosity
from cnvscale.methods.calls import passes, sizes
from cnvscale.methods.events import candidates, verdicts
from cnvscale.methods.events.candidates import Contigs, Findings
from cnvscale.methods.events.posterior import Setting
from cnvscale.methods.normalise import coverage, model, survey
from cnvscale.methods.normalise.karyotype import all_autosomes
from cnvscale.methods.normalise.model import Model, PanelCells
from cnvscale.methods.normalise.survey import Survey
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.segment.genome_wide import Known, LargeScale, large_scale
from cnvscale.methods.segment.tiling import tile
from cnvscale.methods.segment.windows import Windows, pool, window_size, windows_of
from cnvscale.methods.tumour.allelic import Wanted
from cnvscale.methods.tumour.copies import parted, with_copies
from cnvscale.methods.tumour.origin import origins
from cnvscale.methods.tumour.purity import Purity, estimate_purity
from cnvscale.methods.tumour.settled import covering
from cnvscale.pipeline import balance, papers
from cnvscale.pipeline.balance import Balance, SnpReader
from cnvscale.pipeline.tasks import Held, Tasks
from cnvscale.pipeline.tracks import Reader, spans
from cnvscale.store.contents import Fit
from cnvscale.store.panels import SPAN

R = TypeVar("R")


@dataclass(frozen=True)
class Brief:
    """What a sample is to be called with."""

    settings: Settings
    roles: Roles
    regions: Ints  # flat intervals; they matter here only if the file is a slice that has nothing else
    sex: str | None
    ploidy: int  # of normal cells
    wanted: Wanted


@dataclass(frozen=True)
class Called:
    """One sample with its calls, before a cohort has its say."""

    fit: Fit  # with what was not sequenced masked
    calls: Records
    cuts: Ints
    loud: Records
    no_data: Ints  # flat intervals
    states: Records  # allelic ones, from end to end; none where the sample falls back to depth
    purity: Purity
    zygosity: Zygosity
    otsu: dict[str, Any]

    @property
    def altered_bases(self) -> int:
        return int(sizes(self.calls[passes(self.calls)]).sum())

    def segments(self, genome: Genome) -> Records:
        """Their depth is not yet measured."""
        return tile(genome, self.fit.model.karyotype, self.calls, self.cuts, self.no_data, self.states)


class Normal(NamedTuple):
    reader: Reader
    called: Called


Surveyed = tuple[Survey, PanelCells | None]


class Normalised(NamedTuple):
    """The first model, to which every contig is still an autosome."""

    reader: Reader  # with what lies outside a slice masked
    model: Model
    surveys: Held[Surveyed]


def survey_span(reader: Reader, intervals: Ints) -> Surveyed:
    start, stop = int(intervals.min()), int(intervals.max())
    shared = reader.panel_cells(start, stop)
    found = survey.survey_of(reader.bins(start, stop, mapq=True), intervals)
    return found, shared and shared.of(painted(intervals, start, stop))


def fit(context: tuple[Reader, Brief], parts: list[Surveyed]) -> tuple[Model, Ints]:
    """The first model, and the bins to mask."""
    reader, brief = context
    found = survey.concatenate([part for part, _ in parts])
    shared = model.joined([cells for _, cells in parts if cells]) if reader.panel else None
    genome, scan, source = reader.genome, reader.scan, reader.sample.source
    if (outside := coverage.cut_away(found, genome, brief.regions)) is None:
        raise CnvscaleError(f"{source}: {coverage.PATCHY}")
    called = scan.has_reads & ~brief.roles.skipped
    found = found.without(outside).on(survey.basis(genome, brief.roles, scan.tile_reads), genome)
    members = reader.panel.members if reader.panel else []
    own = members.index(reader.sample.scan) if reader.sample.scan in members else None
    try:
        fitted = model.fit(found, genome, all_autosomes(called, brief.ploidy), scan.reads_per_fragment, shared, own)
    except model.NoDepthError:
        raise CnvscaleError(
            f"{source}: too few uniquely mapped reads outside gaps and excluded regions to measure depth; "
            "check the file, the regions and min_mapq"
        ) from None
    return fitted, union(np.r_[reader.masked, outside])


def pool_span(context: tuple[Reader, Model], span: tuple[int, int]) -> Floats:
    """The sums of the windows that start in a span."""
    (reader, fitted), size = context, window_size(context[1].noise)
    edges = windows_of(reader.genome, *span, size)
    if len(edges) < 2:
        return np.zeros((0, len(Sums._fields) + 1))
    bins = reader.bins(int(edges[0]), int(edges[-1]))
    return pool(reader.corrected(bins, fitted), bins.gc_class, fitted.noise, reader.genome)


def segment(
    context: tuple[Reader, Model, Brief, Balance | None],
    parts: list[Floats],
    own: list[Records],
    costs: list[tuple[Floats, int]],
) -> LargeScale:
    reader, fitted, brief, weighed = context
    windows = Windows.of(reader.genome, window_size(fitted.noise), np.concatenate(parts))
    known = Known(brief.roles, brief.sex, brief.wanted, reader.has_gc)
    return large_scale(windows, fitted, weighed and weighed.alleles(own, costs), known, brief.settings)


def find(
    context: tuple[SnpReader, LargeScale, Brief], job: tuple[tuple[int, int], Records, Records | None]
) -> Findings:
    (source, known, brief), ((start, stop), levels, proposed) = context, job
    reader = source.reader
    genome, bins, shared = reader.genome, reader.bins(start, stop, mapq=True), reader.panel_cells(start, stop)
    sequence = np.full(stop - start, reader.has_gc)
    if shared:
        sequence |= shared.panel.sequenced[shared.cells]
    track, rows = model.corrected(bins, genome, known.model, shared), reader.variables.junctions(start, stop)
    alleles = source.read(start, stop) if known.snps else NO_SNPS, reader.mismatches(start, stop)
    skipped = genome.intervals_of(brief.roles.skipped)
    contigs = Contigs(genome, bins, track, rows, sequence, skipped, reader.library, *alleles)
    return candidates.find(contigs, replace(known, levels=levels), brief.settings, proposed)


def _purity(calls: Records, known: LargeScale, wanted: Wanted) -> Purity:
    if known.purity or wanted.purity:
        return known.purity or Purity(wanted.purity, is_tumour=wanted.is_tumour)
    return estimate_purity(calls, known.blocks, known.model.karyotype.ploidy, declared=wanted.is_tumour)


def judge(context: tuple[Reader, LargeScale, Brief, Normal | None, Callable[[Called], R]], parts: list[Findings]) -> R:
    """Decides the calls and their copy numbers, and gives them to the function in its context."""
    reader, known, brief, normal, keep = context
    genome, found, wanted = reader.genome, candidates.gathered(parts), brief.wanted
    corrected = reader.has_gc or reader.panel is not None
    is_tumour = wanted.is_tumour or known.purity is not None
    setting = Setting(known, reader.library, genome, brief.settings, corrected, is_tumour)
    calls, cuts, loud = verdicts.decide(found, setting, reader.masked * genome.bin_size)
    inherited, leak = None, None
    if normal:
        theirs = normal.called.fit.model
        sums = normal.reader.measure(genome.nearest_bins(calls), theirs).sums
        calls["origin"], inherited, leak = origins(calls, sums, theirs.noise, normal.called.calls)
    purity = _purity(calls, known, wanted)
    calls, own = with_copies(calls, purity.value, inherited, known.states)
    # What may be missing data must not read as a deletion in a plot, a genotype or a cohort either.
    fitted = Fit(known.model, union(np.r_[reader.masked, found.voids]), reader.panel.key if reader.panel else "")
    no_data, states = found.no_data * genome.bin_size, covering(known.states, calls, own, genome)
    return keep(
        Called(fitted, parted(calls), cuts, loud, no_data, states, purity.with_leak(leak), known.zygosity, known.otsu)
    )


def normalise(tasks: Tasks, reader: Reader, brief: Brief) -> Normalised:
    genome, tile_reads = reader.genome, reader.scan.tile_reads
    chosen = survey.choose_tiles(genome, tile_reads, survey.basis(genome, brief.roles, tile_reads))
    pieces = [piece for span in spans(genome.bins) if len(piece := union(chosen.clip(*span)))]
    if not reader.scan.has_reads[~brief.roles.skipped].any() or not pieces:
        raise CnvscaleError(f"{reader.sample.source}: no read counts on a contig that can be called; check the file")
    surveys = tasks.start("survey", survey_span, reader, pieces)
    fitted, masked = tasks.combine("fit", fit, (reader, brief), surveys)
    return Normalised(replace(reader, masked=masked), fitted, surveys)


def _snp_source(tasks: Tasks, reader: Reader, brief: Brief, own: Held[Records], normal: Normal | None) -> SnpReader:
    """The matched normal tells the heterozygous sites, if it has enough of them and is the same person."""
    if normal is None:
        return SnpReader(reader)
    same = balance.is_same_person(tasks, own, normal.called.zygosity.sketch)
    if same is False and brief.settings.check_identity:
        raise CnvscaleError(
            f"{reader.sample.source}: its alleles are not those of its normal, {normal.reader.sample.name}; "
            "give the normal of the same person, or insist with --no-check-identity"
        )
    return SnpReader(reader, normal.reader if same is not False and not normal.called.zygosity.unused else None)


def _large_scale(tasks: Tasks, first: Normalised, brief: Brief, normal: Normal | None) -> tuple[LargeScale, SnpReader]:
    (reader, fitted, _), genome = first, first.reader.genome
    pooled = tasks.start("pool", pool_span, (reader, fitted), spans(genome.bins))
    source, weighed, own, costs = SnpReader(reader), None, Held[Records]([]), Held[tuple[Floats, int]]([])
    if reader.allele_source:
        contigs = survey.basis(genome, brief.roles, reader.scan.tile_reads)
        own = balance.draw_snps(tasks, source, contigs)
        source = _snp_source(tasks, reader, brief, own, normal)
        size = block_size(window_size(fitted.noise), genome.bin_size)
        weighed, costs = balance.weigh(tasks, own, source, contigs, size)
    return tasks.combine("segment", segment, (reader, fitted, brief, weighed), pooled, own, costs), source


def call(tasks: Tasks, first: Normalised, brief: Brief, normal: Normal | None, keep: Callable[[Called], R]) -> R:
    """Segments, short events and copy numbers. The last task gives them to `keep`."""
    reader, genome, settings, proposed = first.reader, first.reader.genome, brief.settings, None
    known, source = _large_scale(tasks, first, brief, normal)
    if settings.method != "combined":
        proposed, otsu = papers.propose(tasks, reader, known.model, settings, first.surveys)
        known = replace(known, levels=known.levels[:0], states=known.states[:0], otsu=otsu)

    def job(start: int, stop: int) -> tuple[tuple[int, int], Records, Records | None]:
        levels = known.levels[(known.levels["start"] >= start) & (known.levels["start"] < stop)]
        if proposed is None:
            return (start, stop), levels, None
        own = slice(*np.searchsorted(proposed["start"] // genome.bin_size, [start, stop]))
        return (start, stop), levels, proposed[own]

    called, every = known.model.karyotype.contig_copies, genome.groups(SPAN)
    groups = [group for group in every if called[genome.pieces(*group)[0]].any()] or every[:1]
    # The longest first, so that no core waits for one late task.
    order = np.argsort([start - stop for start, stop in groups], kind="stable")
    jobs, known = [job(*groups[i]) for i in order], replace(known, levels=known.levels[:0])
    found = tasks.start("find", find, (source, known, brief), jobs).take(np.argsort(order).tolist())
    result: R = tasks.combine("judge", judge, (reader, known, brief, normal, keep), found)
    return result

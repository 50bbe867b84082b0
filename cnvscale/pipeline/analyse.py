"""The stages from a scanned sample to its calls. Each loads what it needs, calls a method, and hands on the result."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, painted, union
from cnvscale.config import Settings
from cnvscale.contigs import Roles
from cnvscale.errors import CnvscaleError
from cnvscale.methods.alleles.balance import block_size
from cnvscale.methods.alleles.identity import SKETCH_SNPS, drawn, same_person
from cnvscale.methods.alleles.snps import NO_SNPS
from cnvscale.methods.alleles.zygosity import Alleles
from cnvscale.methods.events import candidates, verdicts
from cnvscale.methods.events.candidates import Contigs, Findings
from cnvscale.methods.events.posterior import Setting
from cnvscale.methods.normalise import coverage, model, survey
from cnvscale.methods.normalise.karyotype import all_autosomes
from cnvscale.methods.normalise.model import Model, PanelCells
from cnvscale.methods.normalise.survey import Survey
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.segment.genome_wide import Known, LargeScale, large_scale
from cnvscale.methods.segment.windows import Windows, pool, window_size, windows_of
from cnvscale.methods.tumour.allelic import Wanted
from cnvscale.pipeline import balance, papers
from cnvscale.pipeline.balance import SnpReader
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Reader, spans
from cnvscale.store import records
from cnvscale.store.panels import SPAN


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
class Analysis:
    reader: Reader  # with what was not sequenced masked
    calls: Records  # without copy numbers
    cuts: Ints
    loud: Records
    no_data: Ints  # flat intervals
    known: LargeScale  # without its levels

    @property
    def model(self) -> Model:
        return self.known.model


def survey_span(reader: Reader, intervals: Ints) -> bytes:
    """A `Survey` and the panel's cells in it, packed, since they pass through the client and the scheduler."""
    start, stop = int(intervals.min()), int(intervals.max())
    fields = records.flatten(survey.survey_of(reader.bins(start, stop, mapq=True), intervals))
    if shared := reader.panel_cells(start, stop):
        fields |= records.flatten(shared.of(painted(intervals, start, stop)), "shared.")
    return records.pack(fields)


def _unpacked(packed: list[bytes]) -> tuple[Survey, PanelCells | None]:
    parts = [records.unpack(part) for part in packed]
    shared = [records.build(PanelCells, part, "shared.") for part in parts if "shared.cells" in part]
    return survey.concatenate([records.build(Survey, part) for part in parts]), model.joined(shared) if shared else None


def fit(context: tuple[Reader, Brief], packed: list[bytes]) -> tuple[Model, Ints]:
    """The first model, and the bins to mask."""
    (reader, brief), (found, shared) = context, _unpacked(packed)
    genome, scan, source = reader.store.genome, reader.scan, reader.sample.source
    if (outside := coverage.cut_away(found, genome, brief.regions)) is None:
        raise CnvscaleError(f"{source}: {coverage.PATCHY}")
    called = scan.has_reads & ~brief.roles.skipped
    found = found.without(outside).on(survey.basis(genome, brief.roles, scan.window_reads), genome)
    members = reader.panel.members if reader.panel else []
    own = members.index(reader.sample.fingerprint) if reader.sample.fingerprint in members else None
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
    edges = windows_of(reader.store.genome, *span, size)
    if len(edges) < 2:
        return np.zeros((0, len(Sums._fields) + 1))
    bins = reader.bins(int(edges[0]), int(edges[-1]))
    return pool(reader.corrected(bins, fitted), bins.gc_class, fitted.noise, reader.store.genome)


def segment(context: tuple[Reader, Model, Brief], job: tuple[list[Floats], Alleles | None]) -> LargeScale:
    (reader, fitted, brief), (parts, alleles) = context, job
    windows = Windows.of(reader.store.genome, window_size(fitted.noise), np.concatenate(parts))
    known = Known(brief.roles, brief.sex, brief.wanted, reader.reference.has_gc)
    return large_scale(windows, fitted, alleles, known, brief.settings)


def find(
    context: tuple[SnpReader, LargeScale, Brief], job: tuple[tuple[int, int], Records, Records | None]
) -> Findings:
    (source, known, brief), ((start, stop), levels, proposed) = context, job
    reader = source.reader
    genome, bins, shared = reader.store.genome, reader.bins(start, stop, mapq=True), reader.panel_cells(start, stop)
    sequence = np.full(stop - start, reader.reference.has_gc)
    if shared:
        sequence |= shared.panel.sequenced[shared.cells]
    track, rows = model.corrected(bins, genome, known.model, shared), reader.store.read_rows(start, stop, reader.sample)
    alleles = source.read(start, stop) if known.snps else NO_SNPS, reader.mismatches(start, stop)
    skipped = genome.intervals_of(brief.roles.skipped)
    contigs = Contigs(genome, bins, track, rows, sequence, skipped, reader.library, *alleles)
    return candidates.find(contigs, replace(known, levels=levels), brief.settings, proposed)


def judge(context: tuple[Reader, LargeScale, Brief], parts: list[Findings]) -> Analysis:
    reader, known, brief = context
    genome, found = reader.store.genome, candidates.gathered(parts)
    corrected = reader.reference.has_gc or reader.panel is not None
    setting = Setting(
        known, reader.library, genome, brief.settings, corrected, brief.wanted.is_tumour or known.purity is not None
    )
    calls, cuts, loud = verdicts.decide(found, setting, reader.masked * genome.bin_size)
    # What may be missing data must not read as a deletion in a plot, a genotype or a cohort either.
    reader = replace(reader, masked=union(np.r_[reader.masked, found.voids]))
    return Analysis(reader, calls, cuts, loud, found.no_data * genome.bin_size, known)


def _surveys(runner: Runner, reader: Reader, roles: Roles) -> list[bytes]:
    genome, tile_reads = reader.store.genome, reader.scan.window_reads
    chosen = survey.choose_tiles(genome, tile_reads, survey.basis(genome, roles, tile_reads))
    pieces = [piece for span in spans(genome.bins) if len(piece := union(chosen.clip(*span)))]
    if not reader.scan.has_reads[~roles.skipped].any() or not pieces:
        raise CnvscaleError(f"{reader.sample.source}: no read counts on a contig that can be called; check the file")
    return runner.map("survey", survey_span, reader, pieces, reader.sample.name)


def _alleles(
    runner: Runner, reader: Reader, brief: Brief, fitted: Model, normal: Analysis | None
) -> tuple[SnpReader, Alleles | None]:
    """The matched normal tells the heterozygous sites, if it has enough of them and is the same person."""
    source, genome = SnpReader(reader), reader.store.genome
    if not reader.alleles:
        return source, None
    contigs = survey.basis(genome, brief.roles, reader.scan.window_reads)
    own = balance.draw_snps(runner, source, contigs)
    same = normal and same_person(drawn(own, SKETCH_SNPS), normal.known.zygosity.sketch)
    if normal and same is False and brief.settings.check_identity:
        raise CnvscaleError(
            f"{reader.sample.source}: its alleles are not those of its normal, {normal.reader.sample.name}; "
            "give the normal of the same person, or insist with --no-check-identity"
        )
    if normal and same is not False and normal.known.snps:
        source = SnpReader(reader, normal.reader)
    return source, balance.gather(runner, own, source, contigs, block_size(window_size(fitted.noise), genome.bin_size))


def analyse(runner: Runner, reader: Reader, brief: Brief, normal: Analysis | None = None) -> Analysis:
    genome, name, settings = reader.store.genome, reader.sample.name, brief.settings
    surveys = _surveys(runner, reader, brief.roles)
    fitted, masked = runner.one("fit", fit, (reader, brief), surveys, name)
    reader = replace(reader, masked=masked)
    source, alleles = _alleles(runner, reader, brief, fitted, normal)
    pooled = runner.map("pool", pool_span, (reader, fitted), spans(genome.bins), name)
    known = runner.one("segment", segment, (reader, fitted, brief), (pooled, alleles), name)
    proposed = None
    if settings.method != "combined":
        proposed, otsu = papers.propose(runner, reader, known.model, settings, surveys)
        known = replace(known, levels=known.levels[:0], states=known.states[:0], otsu=otsu)

    def job(start: int, stop: int) -> tuple[tuple[int, int], Records, Records | None]:
        levels = known.levels[(known.levels["start"] >= start) & (known.levels["start"] < stop)]
        if proposed is None:
            return (start, stop), levels, None
        return (
            (start, stop),
            levels,
            proposed[slice(*np.searchsorted(proposed["start"] // genome.bin_size, [start, stop]))],
        )

    called, every = known.model.karyotype.contig_copies, genome.groups(SPAN)
    groups = [group for group in every if called[genome.pieces(*group)[0]].any()] or every[:1]
    # The longest first, so that no core waits for one late task.
    longest_first = sorted(groups, key=lambda group: group[0] - group[1])
    jobs, known = [job(*group) for group in longest_first], replace(known, levels=known.levels[:0])
    found = dict(zip(longest_first, runner.map("find", find, (source, known, brief), jobs, name), strict=True))
    return runner.one("judge", judge, (reader, known, brief), [found[group] for group in groups], name)

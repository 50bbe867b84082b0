"""A sample's last stage: its files, its result in the store, and its share of the cohort's files."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cnvscale.arrays import Bytes, Flags, Floats, Ints, Records, reaching
from cnvscale.genome import Genome
from cnvscale.inputs.regions import Regions
from cnvscale.methods.alleles.snps import NO_SNPS
from cnvscale.methods.calls import Filter, passes
from cnvscale.methods.events.evidence import ROW
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.segment.tiling import spikes_in, with_depth, without_spikes
from cnvscale.output import qc, report, tables, vcf
from cnvscale.output.allele_track import MOST_SNPS
from cnvscale.output.loh import neutral_loh
from cnvscale.output.names import file_name
from cnvscale.output.view import SampleView, genes_of, locus_edges, overview_step
from cnvscale.pipeline.analyse import Called
from cnvscale.pipeline.balance import SnpReader, snps_used
from cnvscale.pipeline.desk import Desk
from cnvscale.pipeline.joint import Analysed, load
from cnvscale.pipeline.reference import contigs_in
from cnvscale.pipeline.tasks import Tasks
from cnvscale.pipeline.tracks import Measured, Reader, Shelf, concatenate
from cnvscale.pipeline.views import corrected_windows, junction_reads, mitochondrial_reads, profile_of, snps_to_draw
from cnvscale.reads.fasta import Fasta
from cnvscale.store.contents import SampleResult
from cnvscale.store.group import write_group
from cnvscale.store.panels import SPAN
from cnvscale.store.results import WINDOW_TRACKS, result_arrays, result_attributes, window_bins
from cnvscale.store.store import RESULTS, SHARES, Store


@dataclass(frozen=True)
class Destination:
    shelf: Shelf
    desk: Desk
    fasta: Fasta | None
    genes: Regions | None
    regions: Ints
    about: dict[str, Any]

    @property
    def genome(self) -> Genome:
        return self.shelf.store.genome

    def reports(self, rows: Records) -> Flags:
        """Which calls, sites or segments reach into the regions that were asked for."""
        return reaching(self.regions, rows["start"], rows["end"])

    def loh(self, segments: Records) -> Records:
        events = neutral_loh(segments, self.genome)
        return events[self.reports(events)]

    def bases(self, calls: Records) -> dict[int, str]:
        genome, flat = self.genome, vcf.anchors(calls, self.genome)
        if self.fasta is None:
            return dict.fromkeys(flat.tolist(), "N")
        contig = genome.contig_of(flat)
        found = self.fasta.bases(contigs_in(self.fasta, genome)[contig], flat - genome.shifts[contig])
        return dict(zip(flat.tolist(), found, strict=True))

    def stage(self, owner: str, files: dict[str, bytes]) -> dict[str, int]:
        """Put files, by their endings, on the desk. Gives their sizes."""
        (self.desk.folder / "out").write_all({file_name(owner, ending): data for ending, data in files.items()})
        return {ending: len(data) for ending, data in files.items()}


@dataclass(frozen=True)
class Share:
    """What the cohort's files take from a sample, so that later runs need not open its result."""

    calls: Records
    segments: Records
    is_tumour: bool
    measures: dict[str, Any]  # without what the others have to say
    heat: Bytes
    seg: str


def load_share(store: Store, result: str) -> Share:
    return store.get(f"{SHARES}/{result}", Share)


class Writing(NamedTuple):
    analysed: Analysed
    normal: Analysed | None
    result: str  # the key of the group to write
    same_person: list[str] | None
    is_amended: bool  # then its calls are on the desk


@dataclass(frozen=True)
class Drawing:
    """One group of contigs' part of a sample's pictures and tracks."""

    overview: Measured
    loci: Measured
    segments: Sums
    windows: Floats
    reads: Records
    bases: dict[int, str]
    snps: Records


def _snps(source: SnpReader, start: int, stop: int) -> Records:
    """A group's share of them is that of what was sequenced, which in a slice is little."""
    tile, sequenced = source.reader.genome.tile, source.reader.scan.tile_reads > 0
    share = sequenced[start // tile : -(-stop // tile)].sum() / max(sequenced.sum(), 1)
    return snps_to_draw(source, start, stop, int(np.ceil(MOST_SNPS * share)))


def draw(
    context: tuple[Destination, Reader, Called, SnpReader | None], job: tuple[tuple[int, int], Ints, Records]
) -> Drawing:
    (destination, reader, called, source), ((start, stop), drawn, segments) = context, job
    genome, model = reader.genome, called.fit.model
    grid, loci = genome.grid(start, stop, overview_step(genome)), locus_edges(called.calls[drawn], genome)
    windows, spikes = genome.grid(start, stop, window_bins(genome)), spikes_in(segments, called.loud)
    wanted = [
        np.column_stack([grid[:-1], grid[1:]]),
        np.column_stack([loci[:, :-1].ravel(), loci[:, 1:].ravel()]),
        genome.nearest_bins(segments),
        genome.nearest_bins(spikes),
        np.column_stack([windows[:-1], windows[1:]]),
    ]
    found, cuts = reader.measure(np.concatenate(wanted), model, mapq=True), np.cumsum([0, *map(len, wanted)]).tolist()
    overview, at_loci, in_segments, in_spikes, in_windows = (found.take(slice(*cut)) for cut in pairwise(cuts))
    rows = reader.variables.junctions(start, stop) if len(drawn) else np.zeros(0, ROW)
    reads = junction_reads(reader, rows, called.calls[drawn])
    reads["call"] = drawn[reads["call"]]
    bins = called.calls["start"] // genome.bin_size
    own = np.r_[called.calls[(bins >= start) & (bins < stop)], vcf.as_records(destination.loh(segments))]
    return Drawing(
        overview.copy(),
        at_loci.copy(),
        without_spikes(segments, in_segments.sums, spikes, in_spikes.sums),
        corrected_windows(in_windows.sums, model.noise),
        reads,
        destination.bases(own),
        _snps(source, start, stop) if source else NO_SNPS,
    )


def write_files(
    context: tuple[Destination, Reader, Called, Writing, Ints, Records], parts: list[Drawing]
) -> dict[str, int]:
    destination, reader, called, writing, drawn, segments = context
    store, genome, sample = destination.shelf.store, destination.genome, reader.sample
    calls = _reported(destination, called.calls)
    overview = profile_of(concatenate([p.overview for p in parts]), genome.grid(0, genome.bins, overview_step(genome)))
    loci = profile_of(concatenate([p.loci for p in parts]), locus_edges(calls[drawn], genome))
    measured = with_depth(segments, Sums.of(np.concatenate([p.segments.rows for p in parts])), genome)
    result = SampleResult(called.fit, calls, measured, called.purity, called.zygosity, called.otsu, destination.about)
    measures = qc.measures(sample, reader.scan, result, genome, reader.library.insert, mitochondrial_reads(reader))
    loh = destination.loh(measured)
    view = SampleView(
        sample,
        genome,
        result,
        destination.regions,
        reader.scan,
        qc.with_same_person(measures, writing.same_person),
        genes_of(calls, destination.genes),
        {flat: base for part in parts for flat, base in part.bases.items()},
        overview,
        drawn,
        loci,
        np.concatenate([part.reads for part in parts]),
        np.concatenate([part.snps for part in parts]),
        loh,
        genes_of(loh, destination.genes),
    )
    seg = tables.seg_rows(view)
    files = vcf.sample_files(view) | tables.sample_files(view, destination.genes, seg)
    files |= {"report.html": report.sample_page(view), "qc_mqc.json": qc.multiqc(view)}
    sizes = destination.stage(sample.name, files)
    windows = dict(zip(WINDOW_TRACKS, np.concatenate([part.windows for part in parts], axis=1), strict=True))
    write_group(
        store.folder(RESULTS, writing.result), result_attributes(result), result_arrays(result, genome) | windows
    )
    sure = called.calls[passes(called.calls)]
    share = Share(sure, segments, called.purity.is_tumour, measures, report.heatmap_row(view), seg)
    store.put(f"{SHARES}/{writing.result}", share)
    return sizes


def _reported(destination: Destination, calls: Records) -> Records:
    reported: Records = calls[destination.reports(calls) & (calls["filters"] & Filter.Normal == 0)]
    return reported


def write_sample(tasks: Tasks, destination: Destination, writing: Writing) -> dict[str, int]:
    """Gives the sizes of its files, by their endings."""
    shelf, genome, called = destination.shelf, destination.genome, load(destination.shelf.store, writing.analysed)
    if writing.is_amended:
        called = replace(called, calls=destination.desk.get(f"calls/{writing.analysed.key}")["rows"])
    reader, normal = shelf.fitted(writing.analysed.sample, called.fit), writing.normal
    segments, calls = called.segments(genome), _reported(destination, called.calls)
    drawn = report.calls_to_draw(calls)

    def inside(rows: Records, group: tuple[int, int]) -> slice:
        return slice(*np.searchsorted(rows["start"] // genome.bin_size, group))

    jobs = [(g, drawn[inside(calls[drawn], g)], segments[inside(segments, g)]) for g in genome.groups(SPAN)]
    source = snps_used(reader, called.zygosity, normal and shelf.reader(normal.sample, reader.masked, ""))
    parts = tasks.start("draw", draw, (destination, reader, replace(called, calls=calls), source), jobs)
    return tasks.combine("write", write_files, (destination, reader, called, writing, drawn, segments), parts)

"""The last stage: each sample's files, and the cohort's."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from cnvscale.arrays import Bytes, Flags, Ints, Records, reaching
from cnvscale.inputs.regions import Regions
from cnvscale.methods.alleles.snps import NO_SNPS
from cnvscale.methods.calls import Filter, is_gain
from cnvscale.methods.events.evidence import ROW
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.segment.tiling import spikes_in, with_depth, without_spikes
from cnvscale.output import qc, report, tables, vcf
from cnvscale.output.allele_track import MOST_SNPS
from cnvscale.output.loh import neutral_loh
from cnvscale.output.names import file_stem
from cnvscale.output.view import CohortView, SampleView, genes_of, locus_edges, overview_step
from cnvscale.pipeline.balance import SnpReader, snps_used
from cnvscale.pipeline.joint import Called
from cnvscale.pipeline.reference import contigs_in
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Measured, concatenate
from cnvscale.pipeline.views import junction_reads, profile_of, snps_to_draw
from cnvscale.reads.fasta import Fasta
from cnvscale.storage import Location
from cnvscale.store.contents import Fit, SampleResult
from cnvscale.store.panels import SPAN
from cnvscale.store.store import Store

_COHORT_ENDINGS = ("cnv.vcf.gz", "cnv.vcf.gz.tbi", "cnv.vcf.gz.csi", "copy_number.tsv", "qc.tsv", "report.html", "seg")


@dataclass(frozen=True)
class Destination:
    out: Location
    store: Store
    fasta: Fasta | None
    genes: Regions | None
    regions: Ints
    about: dict[str, Any]

    def reports(self, rows: Records) -> Flags:
        """Which calls, sites or segments reach into the regions that were asked for."""
        return reaching(self.regions, rows["start"], rows["end"])

    def loh(self, segments: Records) -> Records:
        events = neutral_loh(segments, self.store.genome)
        return events[self.reports(events)]

    def bases(self, calls: Records) -> dict[int, str]:
        genome, flat = self.store.genome, vcf.anchors(calls, self.store.genome)
        if self.fasta is None:
            return dict.fromkeys(flat.tolist(), "N")
        contig = genome.contig_of(flat)
        found = self.fasta.bases(contigs_in(self.fasta, genome)[contig], flat - genome.shifts[contig])
        return dict(zip(flat.tolist(), found, strict=True))


@dataclass(frozen=True)
class Drawing:
    """One group of contigs' part of a sample's pictures."""

    overview: Measured
    loci: Measured
    segments: Sums
    reads: Records
    bases: dict[int, str]
    snps: Records


def _snps(source: SnpReader, start: int, stop: int) -> Records:
    """A group's share of them is that of what was sequenced, which in a slice is little."""
    tile, sequenced = source.reader.store.genome.tile, source.reader.scan.window_reads > 0
    share = sequenced[start // tile : -(-stop // tile)].sum() / max(sequenced.sum(), 1)
    return snps_to_draw(source, start, stop, int(np.ceil(MOST_SNPS * share)))


def draw(context: tuple[Destination, Called, SnpReader | None], job: tuple[tuple[int, int], Ints, Records]) -> Drawing:
    (destination, called, source), ((start, stop), drawn, segments) = context, job
    reader, genome = called.reader, called.reader.store.genome
    grid, loci = genome.grid(start, stop, overview_step(genome)), locus_edges(called.calls[drawn], genome)
    intervals = np.column_stack([np.r_[grid[:-1], loci[:, :-1].ravel()], np.r_[grid[1:], loci[:, 1:].ravel()]])
    spikes = spikes_in(segments, called.analysis.loud)
    intervals = np.r_[intervals, genome.nearest_bins(segments)]
    found = reader.measure(np.r_[intervals, genome.nearest_bins(spikes)], called.model, mapq=True)
    rows = reader.store.read_rows(start, stop, reader.sample) if len(drawn) else np.zeros(0, ROW)
    reads = junction_reads(reader, rows, called.calls[drawn])
    reads["call"] = drawn[reads["call"]]
    bins = called.calls["start"] // genome.bin_size
    bases = destination.bases(
        np.r_[called.calls[(bins >= start) & (bins < stop)], vcf.as_records(destination.loh(segments))]
    )
    cuts = pairwise([0, len(grid) - 1, len(intervals) - len(segments), len(intervals), None])
    overview, at_loci, in_segments, in_spikes = (found.take(slice(*cut)) for cut in cuts)
    sums = without_spikes(segments, in_segments.sums, spikes, in_spikes.sums)
    return Drawing(overview, at_loci, sums, reads, bases, _snps(source, start, stop) if source else NO_SNPS)


def write_files(
    context: tuple[Destination, Called], job: tuple[Ints, Records, list[Drawing], list[str] | None]
) -> tuple[dict[str, Any], Bytes]:
    (destination, called), (drawn, segments, parts, same_person) = context, job
    reader, genome, calls = called.reader, destination.store.genome, called.calls
    sample, known = reader.sample, called.analysis.known
    overview = profile_of(concatenate([p.overview for p in parts]), genome.grid(0, genome.bins, overview_step(genome)))
    loci = profile_of(concatenate([p.loci for p in parts]), locus_edges(calls[drawn], genome))
    segments = with_depth(segments, Sums.of(np.concatenate([p.segments.rows for p in parts])), genome)
    fit = Fit(called.model, reader.masked, reader.panel.name if reader.panel else "")
    result = SampleResult(
        sample.fingerprint, fit, calls, segments, called.purity, known.zygosity, known.otsu, destination.about
    )
    measures = qc.measures(sample, reader.scan, result, genome, reader.library.insert, same_person)
    loh = destination.loh(segments)
    view = SampleView(
        sample,
        genome,
        result,
        destination.regions,
        reader.scan,
        measures,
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
    files = vcf.sample_files(view) | tables.sample_files(view, destination.genes)
    files |= {"report.html": report.sample_page(view), "qc_mqc.json": qc.multiqc(view)}
    for ending in set(tables.OPTIONAL_ENDINGS) - set(files):
        (destination.out / f"{file_stem(sample.name)}.{ending}").remove()
    destination.out.write_all({f"{file_stem(sample.name)}.{ending}": data for ending, data in files.items()})
    destination.store.put(f"results/{sample.row}", result)
    return measures, report.heatmap_row(view)


def write_sample(
    runner: Runner, destination: Destination, called: Called, normal: Called | None, same_person: list[str] | None
) -> tuple[dict[str, Any], Bytes]:
    """Gives its QC measures, and its row of the cohort's heatmap."""
    genome, name = destination.store.genome, called.reader.sample.name
    segments, calls = called.segments, called.calls
    called = replace(called, calls=calls[destination.reports(calls) & (calls["filters"] & Filter.Normal == 0)])
    drawn = report.calls_to_draw(called.calls)

    def inside(rows: Records, group: tuple[int, int]) -> slice:
        return slice(*np.searchsorted(rows["start"] // genome.bin_size, group))

    jobs = [(g, drawn[inside(called.calls[drawn], g)], segments[inside(segments, g)]) for g in genome.groups(SPAN)]
    source = snps_used(called.reader, called.analysis.known.zygosity, normal.reader if normal else None)
    parts = runner.map("draw", draw, (destination, called, source), jobs, name)
    written = runner.one("write", write_files, (destination, called), (drawn, segments, parts, same_person), name)
    runner.progress.advance(name, "done")
    return written


def write_cohort(
    destination: Destination,
    names: list[str],
    ploidy: int,
    sites: Records,
    table: Records,
    measures: list[dict[str, Any]],
    heatmap: Bytes,
) -> None:
    genome = destination.store.genome
    view = CohortView(
        names,
        ploidy,
        genome,
        sites,
        table,
        measures,
        heatmap,
        genes_of(sites, destination.genes),
        destination.bases(sites),
        destination.about,
    )
    files = vcf.cohort_files(view) | tables.cohort_files(view) | {"report.html": report.cohort_page(view)}
    out = destination.out
    files["seg"] = tables.cohort_seg(out.each(lambda name: (out / f"{file_stem(name)}.seg").read(), names))
    out.write_all({f"cohort.{ending}": data for ending, data in files.items()})
    contig, start, end = genome.locate(sites)
    values = {
        "sample_name": np.array(names, object),
        "site_contig": np.array(genome.names, object)[contig],
        "site_start": start,
        "site_end": end,
        "site_type": np.where(is_gain(sites), "DUP", "DEL").astype(object),
        "copy_number": table["copies"].T,
        "copy_number_quality": table["quality"].T,
    }
    destination.store.write_cohort(values, destination.about)


def remove_cohort(destination: Destination) -> None:
    """What an earlier run wrote for the cohort no longer agrees with the one sample that is left."""
    (destination.store.root / "cohort").remove_folder()
    for name in set(destination.out.names()) & {f"cohort.{ending}" for ending in _COHORT_ENDINGS}:
        (destination.out / name).remove()

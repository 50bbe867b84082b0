"""BED, SEG, the depth track, and the tables of a sample and of the cohort."""

import gzip
from collections.abc import Iterable
from typing import Any

import numpy as np

from cnvscale.arrays import quotient, run_starts
from cnvscale.inputs.regions import Regions
from cnvscale.methods.segment.tiling import thinned
from cnvscale.methods.tumour.inherited import is_inherited, without_inherited
from cnvscale.output.names import cell, file_stem, one_word, provenance
from cnvscale.output.summaries import arm_columns, gene_columns
from cnvscale.output.view import (
    CohortView,
    SampleView,
    allele_counts,
    call_columns,
    fit_columns,
    minor_column,
    overview_step,
    run_columns,
    segment_columns,
)

# GISTIC drops a sample that has more.
MAX_SEGMENTS = 2500
# Not every run gives these, and one that does not must not leave an earlier one's.
OPTIONAL_ENDINGS = ("genes.tsv", "fits.tsv", "roh.bed")
_TRACK_OPTIONS = 'description="depth ratio" graphType=points viewLimits=0:3 autoScale=off'
_LEAST_RATIO = 2.0**-5
_SEG_COLUMNS = ("ID", "chrom", "loc.start", "loc.end", "num.mark", "seg.mean")


def comments(about: dict[str, Any]) -> str:
    return "".join(f"#{key}={value}\n" for key, value in provenance(about).items())


def _text(value: Any) -> str:
    return "NA" if value is None else cell(value) if isinstance(value, str) else str(value)


def table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    return "".join("\t".join(map(_text, row)) + "\n" for row in [header, *rows])


def _by_column(columns: dict[str, list[Any]]) -> str:
    return table(columns, zip(*columns.values(), strict=True))


def _bed(columns: dict[str, list[Any]]) -> str:
    """The PASS calls as plain BED6, since IGV gives any further column a meaning of its own."""
    names = "contig", "start", "end", "type", "copy_number", "genes", "quality", "filter"
    return "".join(
        f"{contig}\t{start}\t{end}\t{kind}:CN{copies}{':' * bool(genes)}{one_word(genes)}\t{int(quality)}\t.\n"
        for contig, start, end, kind, copies, genes, quality, verdict in zip(*(columns[n] for n in names), strict=True)
        if verdict == "PASS"
    )


def _roh_bed(view: SampleView) -> str:
    columns = run_columns(view.result.zygosity.runs, view.genome, view.regions)
    return "".join(f"{contig}\t{start}\t{end}\n" for contig, start, end in zip(*columns.values(), strict=True))


def _seg(view: SampleView) -> str:
    """The segments that have data, as many as GISTIC takes. It would take inherited CNVs for recurrent drivers."""
    segments = view.result.segments
    inherited = is_inherited(segments, view.result.purity, has_normal=view.sample.normal is not None)
    segments = thinned(view.reported(without_inherited(segments, inherited, view.genome)), view.genome, MAX_SEGMENTS)
    contig, starts, ends = view.genome.locate(segments)
    columns = (
        [view.sample.name] * len(segments),
        [view.genome.names[i] for i in contig.tolist()],
        (starts + 1).tolist(),
        ends.tolist(),
        segments["bins"].clip(1).tolist(),
        (np.log2(segments["ratio"].astype(float).clip(_LEAST_RATIO)).round(4) + 0.0).tolist(),
    )
    return table(_SEG_COLUMNS, zip(*columns, strict=True))


def cohort_seg(files: Iterable[bytes]) -> bytes:
    """The rows of the samples' SEG files under one header."""
    header = table(_SEG_COLUMNS, []).encode()
    return b"".join([header, *(file.partition(header)[2] for file in files)])


def _wig(view: SampleView) -> bytes:
    """The depth ratio in fixed steps. Points that are not known are left out, not 0."""
    genome, overview = view.genome, view.overview
    step = overview_step(genome)
    known = np.flatnonzero(~np.isnan(overview.ratio))
    contig = genome.contig_of_bin(overview.edges[known])
    starts = overview.edges[known] * genome.bin_size - genome.shifts[contig]
    spans = np.minimum(step * genome.bin_size, genome.lengths[contig] - starts)
    distinct, which = np.unique(np.rint(overview.ratio[known] * 100), return_inverse=True)
    lines = np.array([f"{value / 100:.2f}\n" for value in distinct.tolist()], object)[which]
    heads = run_starts(contig, known - np.arange(len(known)), spans)
    for i, name, start, span in zip(
        heads.tolist(), contig[heads].tolist(), starts[heads].tolist(), spans[heads].tolist(), strict=True
    ):
        where = f"chrom={genome.names[name]} start={start + 1}"
        lines[i] = f"fixedStep {where} step={step * genome.bin_size} span={span}\n{lines[i]}"
    title = f'track type=wiggle_0 name="{file_stem(view.sample.name)}" {_TRACK_OPTIONS}\n'
    return gzip.compress(
        (title + comments(view.result.about) + "".join(lines.tolist())).encode(errors="replace"), 1, mtime=0
    )


def _files(texts: dict[str, str], about: dict[str, Any]) -> dict[str, bytes]:
    return {ending: (comments(about) + text).encode(errors="replace") for ending, text in texts.items()}


def sample_files(view: SampleView, genes: Regions | None) -> dict[str, bytes]:
    columns = call_columns(view.result.calls, view.genome, view.genes)
    texts = {
        "cnv.bed": _bed(columns),
        "cnv.tsv": _by_column(columns | minor_column(view.result.calls, view.result.segments)),
        "seg": _seg(view),
    }
    plain = {
        "segments.tsv": segment_columns(view.segments, view.genome),
        "arms.tsv": arm_columns(view.sample, view.result, view.genome, view.regions),
    }
    if view.result.zygosity.homozygous_share is not None:
        texts["roh.bed"] = _roh_bed(view)
    if view.result.purity.fits:
        plain["fits.tsv"] = fit_columns(view.result.purity)
    if genes:
        plain["genes.tsv"] = gene_columns(genes, view.result.segments, view.genome, view.regions)
    files = {ending: _by_column(each).encode(errors="replace") for ending, each in plain.items()}
    return files | _files(texts, view.result.about) | {"depth.wig.gz": _wig(view)}


def cohort_files(view: CohortView) -> dict[str, bytes]:
    columns = call_columns(view.sites, view.genome, view.genes)
    sites = {name: columns[name] for name in ("contig", "start", "end", "type", "genes")}
    sites["frequency"] = quotient(*allele_counts(view.genotypes)).round(4).tolist()
    copies = view.genotypes["copies"]
    texts = np.array([*map(str, range(copies.max(initial=0) + 1)), "NA"], object)
    rows = (
        "\t".join([*map(_text, site), *texts[copies[:, i]].tolist()]) + "\n"
        for i, site in enumerate(zip(*sites.values(), strict=True))
    )
    files = {
        "copy_number.tsv": table([*sites, *view.names], []) + "".join(rows),
        "qc.tsv": table(view.measures[0], (row.values() for row in view.measures)),
    }
    return _files(files, view.about)

"""BED, SEG, the depth track, and the tables of a sample and of the cohort."""

import gzip
import json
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
    SitesView,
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
_TRACK_OPTIONS = 'description="depth ratio" graphType=points viewLimits=0:3 autoScale=off'
_LEAST_RATIO = 2.0**-5
SEG_HEADER = "ID\tchrom\tloc.start\tloc.end\tnum.mark\tseg.mean\n"
_SITE_COLUMNS = ("contig", "start", "end", "type", "genes")


def comments(about: dict[str, Any]) -> str:
    return "".join(f"#{key}={value}\n" for key, value in provenance(about).items())


def _text(value: Any) -> str:
    return "NA" if value is None else cell(value) if isinstance(value, str) else str(value)


def _lines(rows: Iterable[Iterable[Any]]) -> str:
    return "".join("\t".join(map(_text, row)) + "\n" for row in rows)


def table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    return _lines([header, *rows])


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


def seg_rows(view: SampleView) -> str:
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
    return _lines(zip(*columns, strict=True))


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
    """A table starts with its header row, so where it came from is said in a file beside it."""
    texts = texts | {"run.json": json.dumps(about, indent=1) + "\n"}
    return {ending: text.encode(errors="replace") for ending, text in texts.items()}


def sample_files(view: SampleView, genes: Regions | None, seg: str) -> dict[str, bytes]:
    """`seg` is what `seg_rows` gives."""
    result, columns = view.result, call_columns(view.result.calls, view.genome, view.genes)
    texts = {
        "cnv.bed": comments(result.about) + _bed(columns),
        "cnv.tsv": _by_column(columns | minor_column(result.calls, result.segments)),
        "seg": SEG_HEADER + seg,
        "segments.tsv": _by_column(segment_columns(view.segments, view.genome)),
        "arms.tsv": _by_column(arm_columns(view.sample, result, view.genome, view.regions)),
    }
    if result.zygosity.homozygous_share is not None:
        texts["roh.bed"] = comments(result.about) + _roh_bed(view)
    if result.purity.fits:
        texts["fits.tsv"] = _by_column(fit_columns(result.purity))
    if genes:
        texts["genes.tsv"] = _by_column(gene_columns(genes, result.segments, view.genome, view.regions))
    return _files(texts, result.about) | {"depth.wig.gz": _wig(view)}


def matrix_header(names: list[str]) -> str:
    return table([*_SITE_COLUMNS, "frequency", *names], [])


def matrix_rows(view: SitesView) -> bytes:
    columns, copies = call_columns(view.sites, view.genome, view.genes), view.genotypes["copies"].T.copy()
    sites = [
        *(columns[name] for name in _SITE_COLUMNS),
        quotient(*allele_counts(view.genotypes, view.sites)).round(4).tolist(),
    ]
    texts = np.array([*map(str, range(copies.max(initial=0) + 1)), "NA"], object)
    rows = ([*map(_text, site), *texts[row].tolist()] for *site, row in zip(*sites, copies, strict=True))
    return "".join("\t".join(row) + "\n" for row in rows).encode(errors="replace")


def cohort_files(view: CohortView) -> dict[str, bytes]:
    return _files({"qc.tsv": table(view.measures[0], (row.values() for row in view.measures))}, view.about)

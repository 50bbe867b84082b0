"""The HTML reports: one file each, with its data as JSON and its script and style inline."""

import base64
import html
import json
import math
from importlib.resources import files
from typing import Any

import numpy as np

from cnvscale.arrays import Bytes, Flags, Floats, Ints, Numbers, Records, quotient, running_total
from cnvscale.genome import Genome
from cnvscale.methods.calls import is_gain, sizes
from cnvscale.methods.segment.tiling import thinned
from cnvscale.output.allele_track import allele_track
from cnvscale.output.names import file_stem, provenance
from cnvscale.output.qc import MEASURES
from cnvscale.output.view import (
    LOCUS_POINTS,
    CohortView,
    SampleView,
    call_columns,
    fit_columns,
    minor_column,
    segment_columns,
)

# These keep a report under 10 MB. The VCF has every call.
MOST_CALLS = 8000
_MOST_GENES = 8
_MOST_CONTIGS = 2000
_HEATMAP_COLUMNS = 1000
_MOST_CELLS = 2_000_000
_UNKNOWN = 255
_FRACTION_STEPS = 250  # to fit a byte


def calls_to_draw(calls: Records) -> Ints:
    """Indices in order of position: PASS calls before others, and long ones before short."""
    return np.sort(np.lexsort((-sizes(calls), calls["filters"] > 0))[:MOST_CALLS])


def _packed(values: Numbers | Flags, dtype: str = "u1") -> str:
    return base64.b64encode(np.ascontiguousarray(values, dtype).tobytes()).decode()


def _ratio_codes(ratio: Floats) -> Floats:
    """Steps of 1/64 up to a ratio of 2.5, and of 6% above it. report.js reverses this."""
    with np.errstate(divide="ignore"):
        codes = np.where(ratio <= 2.5, ratio * 64, 160 + np.log(ratio / 2.5) / np.log(1.06))
    return np.where(np.isnan(ratio), _UNKNOWN, np.rint(codes).clip(0, _UNKNOWN - 1))


def _contigs(genome: Genome) -> dict[str, Any]:
    longest = np.sort(np.argsort(-genome.lengths, kind="stable")[:_MOST_CONTIGS])
    return {
        "name": [genome.names[i] for i in longest],
        "shift": genome.shifts[longest].tolist(),
        "start": (genome.offsets[longest] * genome.bin_size).tolist(),
        "end": (genome.shifts + genome.lengths)[longest].tolist(),
    }


def _few(names: list[str]) -> list[str]:
    return [*names[:_MOST_GENES], f"and {len(names) - _MOST_GENES} more"] if len(names) > _MOST_GENES else names


def _rows(calls: Records, genome: Genome, genes: list[list[str]], chosen: Ints) -> dict[str, list[Any]]:
    short = [_few(genes[i]) for i in chosen]
    return call_columns(calls[chosen], genome, short) | {"flat": calls["start"][chosen].tolist()}


def _finite(values: Floats) -> list[float | None]:
    return [round(value, 4) if math.isfinite(value) else None for value in values.tolist()]


def _segments(segments: Records, genome: Genome) -> dict[str, Any]:
    """The longest ones, with their mean copies per cell."""
    shown = thinned(segments, genome, MOST_CALLS)
    copies = shown["ratio"].astype(float) * shown["normal_copies"]
    return {"start": shown["start"].tolist(), "end": shown["end"].tolist(), "copies": _finite(copies)}


def _alleles(view: SampleView) -> dict[str, Any] | None:
    if view.result.zygosity.unused:
        return None
    track = allele_track(view.sample, view.result, view.snps, view.genome)
    longest = np.sort(np.argsort(-sizes(track.segments), kind="stable")[:MOST_CALLS])
    segments = track.segments[longest]
    return {
        "bin": _packed(track.positions // view.genome.bin_size, "<u4"),
        "fraction": _packed(np.rint(track.fractions * _FRACTION_STEPS)),
        "steps": _FRACTION_STEPS,
        "segments": {name: segments[name].tolist() for name in ("start", "end", "minor")}
        | {"imbalance": _finite(track.imbalances[longest])},
        "runs": track.runs.tolist(),
    }


def _loh(view: SampleView) -> dict[str, list[Any]]:
    genes = [",".join(_few(names)) for names in view.loh_genes]
    return segment_columns(view.loh, view.genome) | {"flat": view.loh["start"].tolist(), "genes": genes}


def _page(kind: str, title: str, data: dict[str, Any]) -> bytes:
    def asset(name: str) -> str:
        return files("cnvscale.output").joinpath("assets", name).read_text(encoding="utf-8")

    # With no "<" in it, nothing in the data can end its script element.
    document = json.dumps(data | {"titles": MEASURES}, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(title)} - cnvscale</title><style>{asset('report.css')}</style></head><body>"
        f"<h1>{html.escape(title)}</h1>{asset(kind + '.html')}"
        f'<script id="data" type="application/json">{document}</script>'
        f"<script>{asset('report.js')}{asset(kind + '.js')}</script></body></html>"
    ).encode(errors="replace")


def sample_page(view: SampleView) -> bytes:
    genome, result, overview = view.genome, view.result, view.overview
    model, size = result.fit.model, genome.bin_size
    calls, edges = result.calls[view.drawn], view.loci.edges
    known = np.flatnonzero(~np.isnan(overview.ratio))
    middles = (overview.edges[known] + overview.edges[known + 1]) // 2
    reads = view.reads[np.argsort(view.reads["call"], kind="stable")]
    starts = result.calls["start"][reads["call"]]
    inserts = view.scan.inserts[~view.scan.outward].sum(axis=0)[:-1].reshape(-1, 10).sum(axis=1)
    inserts[np.cumsum(inserts) > 0.9999 * inserts.sum()] = 0
    bins = 2 ** np.arange(0, min(genome.bins, 10**7 // size).bit_length())
    expected = bins * model.noise.reads_per_bin
    data = {
        "about": provenance(result.about),
        "measures": view.measures,
        "normal": view.sample.normal,
        "skipped": [genome.names[i] for i in np.flatnonzero(model.karyotype.contig_copies == 0)[:60]],
        "contigs": _contigs(genome),
        "binSize": size,
        "totalCalls": len(result.calls),
        "calls": _rows(result.calls, genome, view.genes, view.drawn)
        | {"normal": calls["normal_copies"].tolist()}
        | minor_column(calls, result.segments),
        "normalPloidy": model.karyotype.ploidy,
        "alleles": _alleles(view),
        "loh": _loh(view),
        "fits": fit_columns(result.purity),
        "segments": _segments(result.segments, genome),
        "overview": {
            "bin": _packed(middles, "<u4"),
            "ratio": _packed(_ratio_codes(overview.ratio[known])),
            "normal": _packed(model.karyotype.copies_at(genome, middles)),
        },
        "loci": {
            "steps": _packed(
                np.column_stack([edges[:, [0, LOCUS_POINTS // 2, -1]], np.diff(edges).max(axis=1)]), "<u4"
            ),
            "ratio": _packed(_ratio_codes(view.loci.ratio)),
            "mapq": _packed(np.nan_to_num(view.loci.mapq, nan=_UNKNOWN)),
        },
        "reads": {
            "first": np.searchsorted(reads["call"], np.r_[view.drawn, len(result.calls)]).tolist(),
            "ends": _packed(
                (np.column_stack([reads["here"], reads["there"]]) - starts[:, None]).clip(-(2**31), 2**31 - 1), "<i4"
            ),
            "kind": _packed(reads["kind"]),
        },
        "gc": [_finite(curve) for curve in model.depth_by_gc],
        "inserts": np.trim_zeros(inserts, "b").tolist(),
        "noise": {
            "size": (bins * size).tolist(),
            "measured": _finite(model.noise.error(model.noise.typical(bins))),
            "counting": _finite(np.sqrt(model.noise.counting / expected)),
        },
        "otsu": result.otsu,
    }
    return _page("sample", view.sample.name, data)


def heatmap_row(view: SampleView) -> Bytes:
    overview = view.overview
    edges = np.linspace(0, view.genome.bins, _HEATMAP_COLUMNS + 1)
    reads, due = (
        np.diff(np.interp(edges, overview.edges, running_total(v))) for v in (overview.observed, overview.expected)
    )
    return _ratio_codes(np.where(due > 0.2 * due.mean(), quotient(reads, due), np.nan)).astype(np.uint8)


def sites_to_draw(sites: Records, carriers: Ints, samples: int) -> Ints:
    """Indices in order of position: common sites before rare ones, and long ones before short."""
    return np.sort(np.lexsort((-sizes(sites), -carriers))[: min(MOST_CALLS, _MOST_CELLS // samples)])


def cohort_page(view: CohortView) -> bytes:
    genome, chosen, genotypes = view.drawn.genome, view.drawn.numbers, view.drawn.genotypes
    change = (genotypes["copies"] - genotypes["normal_copies"].astype(np.int32)).clip(-2, 2) + 2
    frequency = quotient(view.carried, view.known)
    columns = _rows(view.drawn.sites, genome, view.drawn.genes, np.arange(len(chosen)))
    data = {
        "about": provenance(view.about),
        "measures": view.measures,
        "links": [file_stem(name) + ".report.html" for name in view.names],
        "contigs": _contigs(genome),
        "length": genome.bins * genome.bin_size,
        "heatmap": _packed(view.heatmap),
        "totalSites": len(view.sites),
        "spectrum": [
            np.histogram(frequency[kind], 20, (0, 1))[0].tolist()
            for kind in (~is_gain(view.sites), is_gain(view.sites))
        ],
        "sites": {name: columns[name] for name in ("contig", "start", "end", "type", "kind", "genes", "flat")}
        | {
            "frequency": _finite(frequency[chosen]),
            "carriers": view.carriers[chosen].tolist(),
        },
        "changes": _packed(np.where(genotypes["copies"] < 0, _UNKNOWN, change)),
    }
    return _page("cohort", f"Cohort of {len(view.names)} samples", data)

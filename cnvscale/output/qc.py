"""A sample's measures of quality, and which samples of a cohort stand out."""

import html
import json
from typing import Any

import numpy as np

from cnvscale.genome import Genome
from cnvscale.methods.calls import is_gain, sizes
from cnvscale.methods.normalise.noise import DISTINCT, Noise
from cnvscale.methods.segment.tiling import NO_DATA
from cnvscale.output.names import provenance, without_markup
from cnvscale.output.notes import note, noting_same_person
from cnvscale.output.overall import Overall, overall
from cnvscale.output.view import SampleView
from cnvscale.store.contents import Sample, SampleResult, ScanSummary

MEASURES = {
    "sample": "Sample",
    "reads": "Reads counted",
    "coverage": "Coverage",
    "sex": "Sex",
    "x_copies": "Copies of X or Z",
    "y_copies": "Copies of Y or W",
    "tumour": "Tumour",
    "purity": "Purity",
    "purity_low": "Purity, at least",
    "purity_high": "Purity, at most",
    "tumour_in_normal": "Tumour cells in the normal",
    "ploidy": "Ploidy",
    "median_insert": "Median insert, bp",
    "duplicate_share": "Duplicates",
    "clipped_share": "Clipped reads",
    "noise": "Noise over counting, at 10 kb",
    "gc_bias": "GC bias, spread of depth",
    "smallest_event": "Smallest one-copy loss that depth shows, bp",
    "deletions": "PASS deletions",
    "duplications": "PASS duplications",
    "altered_share": "Genome altered",
    "skipped_contigs": "Contigs skipped",
    "note": "Note",
    "genome_doubled": "Genome doubled",
    "loh_share": "Genome with LOH",
    "subclonal_share": "Genome subclonal",
    "alleles": "Allele counts",
    "heterozygous_sites": "Heterozygous sites",
    "contamination": "Contamination",
    "homozygous_share": "Genome in runs of homozygosity",
    "mitochondrial_copies": "Mitochondrial genomes per cell",
    "same_person": "Same person as",
}
# For each measure that can mark an outlier: the least ratio to the cohort's median that counts, and an offset that
# keeps small counts from doing so.
_OUTLYING = {
    "coverage": (2.0, 0),
    "noise": (1.5, 0),
    "deletions": (2.0, 5),
    "duplications": (2.0, 5),
    "median_insert": (1.4, 0),
}
_MIN_COHORT = 5
_ANSWERS = {True: "yes", False: "no", None: None}


def smallest_event(noise: Noise, step: float) -> int | None:
    """The length from which a loss of this step in depth ratio stands out half the time, without junction reads."""
    bins = np.unique(np.rint(1.1 ** np.arange(190)))
    normal = noise.typical(bins)
    shown = noise.score(normal._replace(observed=normal.observed * (1 - step))) < -DISTINCT
    return int(bins[shown.argmax()]) * noise.bin_size if shown.any() else None


def _mitochondrial_copies(reads_per_bin: float | None, result: SampleResult, whole: Overall) -> float | None:
    """The autosomes' mean depth stands for their mean copies in all cells, of which a tumour's may have more."""
    model, cells = result.fit.model, result.purity.value or 0
    if reads_per_bin is None or not (autosomal := model.noise.reads_per_bin * whole.depth_ratio):
        return None
    copies = cells * (whole.ploidy or model.karyotype.ploidy) + (1 - cells) * model.karyotype.ploidy
    return round(copies * reads_per_bin / autosomal, 1)


def measures(
    sample: Sample, scan: ScanSummary, result: SampleResult, genome: Genome, insert: float, mitochondrial: float | None
) -> dict[str, Any]:
    """`mitochondrial` are the reads in a bin of the mitochondrion."""
    model, totals = result.fit.model, scan.totals
    karyotype, purity, segments = model.karyotype, result.purity, result.segments
    noise, passing = model.noise, result.calls[result.calls["filters"] == 0]
    bins = np.array([max(10_000 // genome.bin_size, 1)])
    known = segments[segments["copies"] != NO_DATA]
    whole, zygosity = overall(sample, result, genome), result.zygosity
    coverage = noise.reads_per_bin * whole.depth_ratio * scan.read_length / genome.bin_size
    by_gc = model.depth_by_gc[0][~np.isnan(model.depth_by_gc[0])]
    return {
        "sample": sample.name,
        "reads": int(scan.tile_reads.sum()),
        "coverage": round(coverage, 2) if totals else None,
        "sex": karyotype.sex or "unknown",
        "x_copies": karyotype.x_copies,
        "y_copies": karyotype.y_copies,
        "tumour": _ANSWERS[purity.is_tumour],
        "purity": purity.value,
        "purity_low": purity.low,
        "purity_high": purity.high,
        "tumour_in_normal": purity.in_normal,
        "ploidy": whole.ploidy,
        "median_insert": int(insert) if scan.inserts.any() else None,
        "duplicate_share": round(totals["duplicates"] / (totals["duplicates"] + totals["reads"]), 4)
        if totals
        else None,
        "clipped_share": round(totals["clipped"] / totals["reads"], 4) if totals else None,
        "noise": round(float(noise.dispersion(noise.typical(bins))[0]) / noise.counting, 2),
        "gc_bias": round(float(by_gc.std()), 3) if len(by_gc) > 1 else None,
        "smallest_event": smallest_event(noise, (purity.value or 1) / karyotype.ploidy),
        "deletions": int((~is_gain(passing)).sum()),
        "duplications": int(is_gain(passing).sum()),
        "altered_share": round(
            float(sizes(known[known["copies"] != known["normal_copies"]]).sum() / max(sizes(known).sum(), 1)), 4
        ),
        "skipped_contigs": int((karyotype.contig_copies == 0).sum()),
        "note": note(result, whole),
        "genome_doubled": _ANSWERS[whole.is_doubled],
        "loh_share": whole.loh_share,
        "subclonal_share": whole.subclonal_share,
        "alleles": "not used" if zygosity.unused else zygosity.source,
        "heterozygous_sites": zygosity.heterozygous,
        "contamination": None if zygosity.contamination is None else round(zygosity.contamination, 3),
        "homozygous_share": zygosity.homozygous_share,
        "mitochondrial_copies": _mitochondrial_copies(mitochondrial, result, whole),
    }


def with_same_person(row: dict[str, Any], names: list[str] | None) -> dict[str, Any]:
    """`names` are of other samples, or None if the alleles cannot tell."""
    return row | {
        "note": noting_same_person(row["note"], names or []),
        "same_person": None if names is None else ",".join(names),
    }


def with_outliers(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each row with the names of the measures in which it lies far from the others."""
    reasons: list[list[str]] = [[] for _ in rows]
    for name, (least, offset) in _OUTLYING.items():
        known = [i for i, row in enumerate(rows) if row[name] is not None and row[name] + offset > 0]
        if len(known) >= _MIN_COHORT:
            logs = np.log([rows[i][name] + offset for i in known])
            distance = np.abs(logs - np.median(logs))
            for i in np.flatnonzero(distance > max(np.log(least), 3.5 * 1.4826 * np.median(distance))):
                reasons[known[i]].append(name)
    return [row | {"outlier": ",".join(names)} for row, names in zip(rows, reasons, strict=True)]


def multiqc(view: SampleView) -> bytes:
    values = {name: value for name, value in view.measures.items() if name != "sample" and value is not None}
    # Some of them hold the names of samples and contigs, and MultiQC puts them into its page as they are.
    values |= {name: html.escape(value) for name, value in values.items() if isinstance(value, str)}
    document = {
        "id": "cnvscale",
        "section_name": "cnvscale",
        "description": "Copy-number calls and the quality of the depth behind them.",
        "plot_type": "table",
        "pconfig": {"id": "cnvscale_table", "title": "cnvscale"},
        "headers": {
            name: {"title": MEASURES[name]} | ({"format": "{:,.3g}"} if isinstance(value, float) else {})
            for name, value in values.items()
        },
        "data": {without_markup(view.sample.name): values},
        "provenance": provenance(view.result.about),
    }
    return json.dumps(document, indent=1).encode()

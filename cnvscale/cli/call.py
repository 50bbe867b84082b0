"""Call CNVs in alignments, count tables or finished output folders."""

import argparse
import dataclasses
import time
from typing import Any

import cnvscale
from cnvscale.cli.terminal import print_table, printable, showing_progress
from cnvscale.config import Settings
from cnvscale.errors import redacted

_SUMMARY = ("sample", "coverage", "sex", "purity", "ploidy", "deletions", "duplications", "skipped_contigs", "alleles")
_OF_TUMOURS = ("genome_doubled", "loh_share")
_MOST_ROWS = 25


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.argument_default = argparse.SUPPRESS
    parser.usage = "cnvscale call SAMPLE.bam [MORE ...] -r ref.fa -o OUT [options]"
    add = parser.add_argument
    add("inputs", nargs="*", metavar="INPUT", help="BAM, CRAM, WIG, table or finished OUT; none: the samples in OUT")
    add("-o", "--out", required=True, help="output folder, or s3:// or gs:// prefix")
    add("-r", "--reference", metavar="FASTA", help="the reference that the reads were aligned to")
    add("--no-reference", action="store_true", help="do without GC correction and known gaps")
    add("--samples", metavar="SHEET", help="CSV or TSV with path, and optionally name, sex, tumour, normal and purity")
    add("--normal", action="append", metavar="BAM", help="the matched normal of the inputs")
    add("--region", action="append", help="report only calls in chr:start-end or a BED; repeatable")
    add("--exclude", action="append", metavar="BED", help="ignore these intervals; repeatable")
    add("--genes", metavar="FILE", help="GTF, GFF3 or BED, to name the genes that calls touch")
    add("--panel", metavar="STORE", help="a finished cohort whose depth bias to use")
    add("--gc", metavar="FILE", help="GC per bin, for count tables")
    add("--mappability", metavar="FILE", help="mappability per bin, for count tables")
    add("--alleles", metavar="VCF", help="take allele depths (AD) from this VCF or BCF, in place of counting them")
    add("--no-alleles", dest="alleles", action="store_false", help="neither count alleles nor use stored ones")
    add(
        "--forget",
        action="append",
        metavar="OPTION",
        help="clear an option that an earlier run left, or all; repeatable",
    )
    add("--renew", action="store_true", help="learn the bias model anew, and rewrite every sample's files")
    add("--config", metavar="FILE", help="settings in TOML; options override it")
    add("--scheduler", dest="client", metavar="ADDRESS", help="a Dask scheduler to use in place of a local cluster")
    add("--dashboard", nargs="?", type=int, const=True, metavar="PORT", help="serve Dask's dashboard on loopback")
    groups = {True: parser.add_argument_group("settings"), False: parser.add_argument_group("further settings")}
    for field in dataclasses.fields(Settings):
        about = field.metadata
        text = about["meaning"] + ("" if field.default is None else f" (default: {field.default})")
        how: dict[str, Any] = {"metavar": "|".join(about["allowed"]) or "CONTIG" if about["kind"] is str else "N"}
        if about["kind"] is bool:
            how = {"action": argparse.BooleanOptionalAction}
        spellings = ["--" + field.name.replace("_", "-"), *["--tumor"] * (field.name == "tumour")]
        groups[about["common"]].add_argument(*spellings, help=text, default=argparse.SUPPRESS, **how)


def print_summary(results: "cnvscale.Results", out: str, seconds: float) -> None:
    rows = results.measures
    names = _SUMMARY + _OF_TUMOURS * any(row["tumour"] == "yes" for row in rows)
    print_table(names, [[row[name] for name in names] for row in rows[:_MOST_ROWS]])
    if len(rows) > _MOST_ROWS:
        print(f"and {len(rows) - _MOST_ROWS} more, in cohort.qc.tsv")
    for row in rows[:_MOST_ROWS]:
        if row.get("note"):
            print(printable(f"{row['sample']}: {row['note']}"))
    if outliers := [f"{row['sample']} ({row['outlier']})" for row in rows if row["outlier"]]:
        print(printable(f"QC outliers: {', '.join(outliers)}"))
    print(
        printable(f"Done in {seconds:.1f} s. Calls (*.cnv.vcf.gz) and reports (*.report.html) are in {redacted(out)}")
    )


def run(out: str, **options: Any) -> None:
    started = time.monotonic()
    try:
        with showing_progress() as watcher:
            results = cnvscale.call(out=out, progress=watcher, **options)
    except cnvscale.SamplesFailedError:
        print_summary(cnvscale.open(out), out, time.monotonic() - started)
        raise
    print_summary(results, out, time.monotonic() - started)

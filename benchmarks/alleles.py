"""The allele counts of the scan: how well they show real heterozygous sites, and what they cost."""

import statistics

import pysam
from common import cache, print_table
from pysam import bcftools
from speed import floor, stage_times

import cnvscale

START, END = 10_000_000, 10_100_000


def heterozygous_snps(path):
    with pysam.VariantFile(path) as file:
        return {
            record.start
            for record in file
            if START <= record.start < END
            and all(len(allele) == 1 for allele in record.alleles)
            and len(set(record.samples[0]["GT"])) == 2
        }


def bcftools_sites(data, bam):
    pileup, calls = (str(data.fresh(name) / "x.bcf") for name in ("pileup", "bcftools"))
    bcftools.mpileup("-f", str(data.source), "-Ou", "-o", pileup, str(bam), catch_stdout=False)
    bcftools.call("-mv", "-Ob", "-o", calls, pileup, catch_stdout=False)
    return heterozygous_snps(calls)


def real_sites(data):
    """By a plain rule, which measures the counts and no model."""
    bam, region = data.public_file("alignments/chr20-slices/HG002.bam"), f"20:{START + 1}-{END}"
    truth = heterozygous_snps(data.public_file("variants/chr20/composite.vcf.gz"))
    table = cnvscale.call(bam, reference=data.source, out=data.fresh("alleles"), region=region).alleles(region)
    depths = table[["ref_depth", "alt_depth"]]
    ours = set(table["position"][depths.min(axis=1) >= (0.2 * depths.sum(axis=1)).clip(3)])
    rows = [
        [name, len(found & truth), len(found - truth), len(found & truth) / len(truth), len(found & truth) / len(found)]
        for name, found in {"cnvscale": ours, "bcftools": bcftools_sites(data, bam)}.items()
    ]
    print_table(f"HG002's {len(truth)} heterozygous SNPs", ["", "true", "false", "recall", "precision"], rows)


def scan_time(data):
    bam = data.person() / "30x.bam"
    cache(bam)

    def scan(alleles):
        return lambda: stage_times(bam, data.fresh("speed"), alleles=alleles)[0]["scan_block"]

    jobs = {"floor": lambda: floor(bam)().cpu, "scan": scan(True), "scan, `--no-alleles`": scan(False)}
    jobs["scan"]()
    runs = [{name: job() for name, job in jobs.items()} for _ in range(data.repeats)]
    seconds = {name: statistics.median(run[name] for run in runs) for name in jobs}
    rows = [[name, round(value, 2), round(value / seconds["floor"], 2)] for name, value in seconds.items()]
    print_table("The scan of `person/30x`", ["", "CPU s", "over the floor's"], rows)


PARTS = [real_sites, scan_time]

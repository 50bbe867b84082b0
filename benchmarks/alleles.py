"""Alleles: copies of each parent, purity and ploidy; how well the scan shows real heterozygous sites, and its cost."""

import statistics

import pysam
import score_tumour
from common import cache, print_table
from pysam import bcftools
from speed import floor, stage_times

import cnvscale

START, END = 10_000_000, 10_100_000


def scored(data, truth, name, *inputs, **options):
    """The true purity and ploidy, the share with the right copies, the sample's measures and its segments."""
    results = cnvscale.call(*inputs, out=(out := data.fresh("alleles")), **options)
    purity, ploidy = (float(line.split("=")[1]) for line in truth.read_text().splitlines()[:2])
    found = score_tumour.score(*map(score_tumour.read_segments, (truth, out / f"{name}.segments.tsv")))
    return purity, ploidy, found["right_copies"], results.qc.loc[name], results.segments.query("sample == @name")


def karyotypes(data):
    rows = []
    for label in "with its normal", "alone":
        found = []
        for folder in sorted(data.tumours().iterdir()):
            options = {"tumour": True} if label == "alone" else {"normal": folder / "normal.tsv.gz"}
            options["alleles"] = folder / "snps.vcf.gz"
            found.append(scored(data, folder / "truth.tsv", "tumour", folder / "tumour.tsv.gz", **options))
        right = [share for _, _, share, *_ in found]
        purities = [abs(purity - measures["purity"]) for purity, _, _, measures, _ in found]
        ploidies = [abs(ploidy - measures["ploidy"]) for _, ploidy, _, measures, _ in found]
        within = sum(miss <= 0.03 for miss in purities)
        rows.append([label, statistics.mean(right), min(right), within, float(max(purities)), float(max(ploidies))])
    header = ["called", "right copies: mean", "least", "purities within 0.03", "worst miss of purity", "of ploidy"]
    print_table(f"Twelve real karyotypes, seed {data.seed}", header, rows)


def from_reads(data):
    folder, rows = data.alleles(), []
    ways = {"with its normal": {"normal": folder / "normal.bam"}, "`--tumour`": {"tumour": True}}
    runs = [(name, *way) for name in ("diploid_p30", "doubled_p60") for way in ways.items()]
    for name, label, options in [*runs, ("mosaic", "alone", {}), ("normal", "alone", {})]:
        options = options | {"reference": folder / "ref.fa"}
        *_, right, measures, segments = scored(
            data, folder / f"{name}.truth.tsv", name, folder / f"{name}.bam", **options
        )
        long = segments.query("end - start > 100_000 and state in ('gain', 'loss', 'loh')")
        fractions = ", ".join(f"{value:.3g}" for value in sorted(set(long["cell_fraction"])))
        rows.append([f"`{name}`", label, right, measures["tumour"], measures["purity"], measures["ploidy"], fractions])
    header = ["sample", "called", "right copies", "tumour", "purity", "ploidy", "cell fractions of long changes"]
    print_table(f"From reads, seed {data.seed}", header, rows)


def contamination(data):
    folder, rows = data.alleles(), []
    mixtures = {"normal": "none", "with_stranger": "3% of a stranger", "with_reference": "3% of the reference"}
    for name, label in mixtures.items():
        results = cnvscale.call(folder / f"{name}.bam", reference=folder / "ref.fa", out=data.fresh("alleles"))
        partial = results.segments.query("end - start > 100_000 and cell_fraction < 1")
        rows.append([label, results.measures[0]["contamination"], len(partial)])
    print_table("Contamination of `normal`", ["reads mixed in", "found", "mosaic or LOH segments"], rows)


def stomach(data):
    tumour, normal, snps = (
        data.public_file(f"tumours/facets-stomach/{name}") for name in ("tumour.tsv.gz", "normal.tsv.gz", "snps.vcf.gz")
    )
    measures = cnvscale.call(tumour, normal=normal, alleles=snps, out=data.fresh("alleles")).qc.loc["tumour"]
    names = ["purity", "purity_low", "purity_high", "ploidy", "genome_doubled", "loh_share"]
    print_table("The stomach tumour of FACETS", names, [[measures[name] for name in names]])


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
    bam, region = data.public_file("alignments/chr20-slices/HG002.bam"), f"20:{START + 1}-{END}"
    truth = heterozygous_snps(data.public_file("variants/chr20/composite.vcf.gz"))
    table = cnvscale.call(bam, reference=data.source, out=data.fresh("alleles"), region=region).alleles(region)
    ours = set(table["position"][table["heterozygous"]])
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


PARTS = [karyotypes, from_reads, contamination, stomach, real_sites, scan_time]

#!/usr/bin/env python3
"""Give real tumours' karyotypes a purity, and draw counts for a 60x tumour and its 30x normal.

Each folder gets tumour.tsv.gz and normal.tsv.gz (10 kb bins), snps.vcf.gz (allele depths at a seventh of a real
genome's heterozygous sites) and truth.tsv. Subclonal stretches have -1 copies there, and are not scored.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import pysam

BIN, READ = 10_000, 150
COVERAGE = {"tumour": 60, "normal": 30}
PURITIES = [0.15, 0.9, 0.3, 0.6, 0.2, 0.75, 0.4, 0.5, 0.25, 0.98, 0.35, 0.65]
LENGTHS = dict(zip([*map(str, range(1, 23)), "X"], [  # GRCh37
    249250621, 243199373, 198022430, 191154276, 180915260, 171115067, 159138663, 146364022,
    141213431, 135534747, 135006516, 133851895, 115169878, 107349540, 102531392, 90354753,
    81195210, 78077248, 59128983, 63025520, 48129895, 51304566, 155270560,
], strict=True))  # fmt: skip


def wave(count: int, step: int, size: float, rng: np.random.Generator) -> np.ndarray:
    knots = np.arange(0, count + step, step)
    return np.interp(np.arange(count), knots, rng.normal(0, size, len(knots)))


def clonal_copies(bins: pd.DataFrame, segments: pd.DataFrame) -> np.ndarray:
    """Major and minor copies per bin. A bin between two segments takes the earlier one's."""
    copies = np.ones((len(bins), 2))
    for contig, own in segments.groupby("contig"):
        here = (bins.contig == contig).to_numpy()
        which = (np.searchsorted(own.start, bins.start[here] + BIN // 2) - 1).clip(0)
        copies[here] = own[["major", "minor"]].to_numpy()[which]
    return copies


def write_truth(bins: pd.DataFrame, copies: np.ndarray, purity: float, path: Path) -> None:
    whole = (copies == np.rint(copies)).all(axis=1, keepdims=True)
    states = bins[["contig"]].join(pd.DataFrame(np.where(whole, copies, -1).astype(int), columns=["major", "minor"]))
    runs = bins.join(states[["major", "minor"]]).groupby(states.ne(states.shift()).any(axis=1).cumsum())
    table = runs.agg({"contig": "first", "start": "first", "end": "last", "major": "first", "minor": "first"})
    path.write_text(
        f"#purity={purity}\n#ploidy={copies.sum(axis=1).mean():.2f}\n" + table.to_csv(sep="\t", index=False)
    )


def write_snps(
    bins: pd.DataFrame,
    depths: dict[str, np.ndarray],
    mixes: dict[str, np.ndarray],
    rng: np.random.Generator,
    path: Path,
) -> None:
    sites = np.repeat(
        np.arange(len(bins)), rng.poisson(np.exp(wave(len(bins), 10, 0.6, rng)) * (wave(len(bins), 200, 1, rng) > -1.8))
    )
    position = bins.start.to_numpy()[sites] + rng.integers(1, BIN, len(sites))
    order = np.lexsort((position, sites))
    sites, position, phase = sites[order], position[order], rng.integers(2, size=len(sites))
    # The aligner favours the reference allele, and one site in a hundred is a collapsed repeat.
    favour = np.where(rng.random(len(sites)) < 0.01, np.exp(rng.normal(0, 1, len(sites))), 0.95)
    table = pd.DataFrame({"#CHROM": bins.contig.to_numpy()[sites], "POS": position, "ID": ".", "REF": "A", "ALT": "G"})
    table = table.assign(QUAL=".", FILTER="PASS", INFO=".", FORMAT="AD")
    for name, mix in mixes.items():
        alt, ref = mix[sites, phase] * favour, mix[sites, 1 - phase]
        share = (alt / np.maximum(alt + ref, 1e-9)).clip(0.002, 0.998)
        total = rng.poisson(depths[name][sites])
        seen = rng.binomial(total, rng.beta(300 * share, 300 * (1 - share)))
        table[name] = pd.Series(total - seen).astype(str) + "," + pd.Series(seen).astype(str)
    contigs = "".join(f"##contig=<ID={name},length={length}>\n" for name, length in LENGTHS.items())
    header = f'##fileformat=VCFv4.2\n{contigs}##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Allele depths">\n'
    path.write_text(header + table.drop_duplicates(["#CHROM", "POS"]).to_csv(sep="\t", index=False))
    pysam.tabix_index(str(path), preset="vcf", force=True)


def make(segments: pd.DataFrame, purity: float, rng: np.random.Generator, out: Path) -> None:
    bins = pd.concat(
        [pd.DataFrame({"contig": c, "start": np.arange(0, n - BIN, BIN)}) for c, n in LENGTHS.items()],
        ignore_index=True,
    )
    count = len(bins)
    bins["end"], bins["gc"] = (
        bins.start + BIN,
        (0.41 + wave(count, 100, 0.04, rng) + rng.normal(0, 0.02, count)).clip(0.3, 0.65),
    )
    copies = clonal_copies(bins, segments)
    for contig in rng.choice(list(LENGTHS), rng.integers(4), replace=False):
        copies[bins.contig == contig, 0] += rng.uniform(0.3, 0.6)
    inherited = np.ones((count, 2))
    for start in rng.integers(count, size=80):
        inherited[start : start + int(20 ** rng.random()), rng.integers(2)] = rng.choice([0, 0, 2])
    mixes = {"tumour": inherited * (purity * copies + 1 - purity), "normal": inherited}

    shared, depths = 0.03 * rng.standard_t(3, count).clip(-30, 30), {}
    out.mkdir(parents=True, exist_ok=True)
    for name, mix in mixes.items():
        bias = (
            shared * rng.uniform(0.7, 1.3)
            + 0.012 * rng.standard_t(3, count).clip(-30, 30)
            + wave(count, 150, 0.015, rng)
        )
        bias += rng.normal(0, 1) * (bins.gc - 0.41) - rng.uniform(2, 10) * (bins.gc - 0.41) ** 2
        depth = mix.sum(axis=1) * np.exp(bias.to_numpy())
        depths[name] = depth * COVERAGE[name] / depth.mean()
        counts = bins.assign(**{name: rng.poisson(depths[name] * BIN / READ)})
        counts.to_csv(
            out / f"{name}.tsv.gz",
            sep="\t",
            index=False,
            float_format="%.3f",
            compression={"method": "gzip", "compresslevel": 1},
        )
    write_snps(bins, depths, mixes, rng, out / "snps.vcf")
    write_truth(bins, copies, purity, out / "truth.tsv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("karyotypes", type=Path, help="a table of sample, contig, start, end, major and minor")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    rng, karyotypes = np.random.default_rng(args.seed), pd.read_csv(args.karyotypes, sep="\t", dtype={"contig": str})
    for name, purity in zip(rng.permutation(karyotypes["sample"].unique()), PURITIES, strict=False):
        make(karyotypes[karyotypes["sample"] == name], purity, rng, args.out / f"p{purity * 100:.0f}")


if __name__ == "__main__":
    main()

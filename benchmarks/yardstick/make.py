#!/usr/bin/env python3
"""Build a yardstick suite: ref.fa, and NAME.bam with NAME.truth.tsv for each sample."""

from __future__ import annotations

import argparse
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pysam
from align import sequence
from simulate import CNV_KINDS, Event, Library, place, planted, read_genome

MILD = Library(gc_bias=0.15, wave=0.02, chimeras=0.002, duplicates=0.01)
ROUGH = Library(gc_bias=0.35, wave=0.06, chimeras=0.01, duplicates=0.06)
TELOMERE = "N" * 5000
SLICES = {  # suite: contig: stretch of the source, in Mb
    "purity": {"chr1": (20, 32), "chr2": (55, 63)},
    "cohort": {"chr1": (10, 13), "chr2": (44, 46), "chrX": (14, 16), "chrY": (51, 52)},
}


def write_reference(source: Path, out: Path, slices: dict[str, tuple[int, int]] | None) -> Path:
    fasta = out / "ref.fa"
    with pysam.FastxFile(str(source)) as records, fasta.open("w") as f:
        contigs = {r.name: r.sequence for r in records}
        if slices:
            first = next(iter(contigs.values()))
            contigs = {name: TELOMERE + first[a * 10**6 : b * 10**6] + TELOMERE for name, (a, b) in slices.items()}
        for name, bases in contigs.items():
            f.write(f">{name}\n")
            f.writelines(bases[i : i + 60] + "\n" for i in range(0, len(bases), 60))
    pysam.faidx(str(fasta))
    return fasta


def write_truth(events: list[Event], bam: Path) -> None:
    rows = [
        f"{e.contig}\t{e.start}\t{e.end}\t{e.kind}\t{e.copies}\t{e.site}\t{int(e.silent)}\n"
        for e in events
        if e.kind in CNV_KINDS
    ]
    bam.with_suffix(".truth.tsv").write_text("#contig\tstart\tend\tkind\tcopies\tsite\tsilent\n" + "".join(rows))


def mix(parts: dict[Path, float], events: list[Event], bam: Path) -> None:
    """Merge a fraction of the fragments of each BAM."""
    inputs = " ".join(
        f"<(samtools view -u --subsample {f:.5f} --subsample-seed {sum(bam.stem.encode())} '{p}')"
        for p, f in parts.items()
    )
    subprocess.run(
        ["bash", "-c", f"samtools merge -f -c -p -@2 '{bam}' {inputs} && samtools index '{bam}'"], check=True
    )
    write_truth(events, bam)


def copies(kind: str, rng: np.random.Generator, most: int) -> int:
    return int(rng.choice([0, 1]) if kind == "deletion" else rng.integers(3, most + 1))


def low(fasta: Path, out: Path, seed: int, rng: np.random.Generator) -> None:
    """The OTSUCNV paper's protocol: 3-50 kb events at 2x, 6x and 10x."""
    kinds = ["deletion"] * 40 + ["tandem"] * 25 + ["dispersed"] * 15
    events = place(
        read_genome(fasta), [(k, int(rng.integers(3000, 50_000)), copies(k, rng, 5), False) for k in kinds], rng
    )
    sequence(fasta, planted(events), 10, MILD, seed, out / "10x.bam")
    write_truth(events, out / "10x.bam")
    for coverage in (2, 6):
        mix({out / "10x.bam": coverage / 10}, events, out / f"{coverage:02d}x.bam")


def purity(fasta: Path, out: Path, seed: int, rng: np.random.Generator) -> None:
    """The MSCNV paper's protocol: 1-9 kb events, 20-40x, purity 0.2-0.8; and two samples with no CNV."""
    kinds = ["deletion"] * 30 + ["tandem"] * 35 + ["dispersed"] * 35
    events = place(
        read_genome(fasta), [(k, int(rng.integers(1000, 9000)), copies(k, rng, 6), False) for k in kinds], rng
    )
    tumour, normal = out / "tumour.tmp.bam", out / "null_32x.bam"
    sequence(fasta, planted(events), 32, MILD, seed, tumour)
    sequence(fasta, planted([]), 32, MILD, seed + 1, normal)
    write_truth([], normal)
    mix({normal: 2 / 32}, [], out / "null_02x.bam")
    for coverage in (20, 30, 40):
        for share in (0.2, 0.4, 0.6, 0.8):
            parts = {tumour: coverage * share / 32, normal: coverage * (1 - share) / 32}
            mix(parts, events, out / f"{coverage}x_p{share * 100:.0f}.bam")
    for path in out.glob("tumour.tmp.*"):
        path.unlink()


def germline(fasta: Path, out: Path, seed: int, rng: np.random.Generator) -> None:
    """A rough library: 1 kb to 2 Mb, mostly heterozygous, a quarter repeat-mediated, with decoys."""
    genome = read_genome(fasta)
    scale = sum(map(len, genome.values())) / 63e6
    kinds = ["deletion"] * int(90 * scale) + ["tandem"] * int(45 * scale) + ["dispersed"] * int(15 * scale)
    wanted = []
    for kind in kinds:
        step = 1 if rng.random() < 0.8 else 2
        length = int(1000 * 100 ** (rng.random() ** 1.5))
        wanted.append((kind, length, 2 - step if kind == "deletion" else 2 + step, rng.random() < 0.25))
    wanted += [("deletion", int(2e6 * scale), 1, True), ("tandem", int(7e5 * scale), 3, True)]
    wanted += [("inversion", int(rng.integers(1000, 20_000)), 2, False) for _ in range(int(15 * scale))]
    wanted += [("insertion", 300, 2, False) for _ in range(int(40 * scale))]
    events = place(genome, wanted, rng)
    sequence(fasta, planted(events), 33, ROUGH, seed, out / "30x.bam")
    write_truth(events, out / "30x.bam")
    mix({out / "30x.bam": 1 / 6}, events, out / "05x.bam")


def cohort(fasta: Path, out: Path, seed: int, rng: np.random.Generator) -> None:
    """Twenty people at 10-20x, half male: rare and common sites, and depth artefacts that all share."""
    genome = read_genome(fasta)
    del genome["chrY"]
    kinds = ["deletion"] * 50 + ["tandem"] * 30
    sites = place(genome, [(k, int(1000 * 20 ** rng.random()), 2, rng.random() < 0.4) for k in kinds], rng)
    frequencies = 0.02 * 25 ** rng.random(len(sites))
    for person in range(20):
        male, bam = person % 2 == 1, out / f"p{person:02d}.bam"
        own, truth = [], []
        for site, frequency in zip(sites, frequencies, strict=True):
            ploidy = 1 if male and site.contig == "chrX" else 2
            step = int(rng.binomial(ploidy, frequency)) * (-1 if site.kind == "deletion" else 1)
            if step:
                own.append(replace(site, copies=2 + step * 2 // ploidy))
                truth.append(replace(site, copies=ploidy + step))
        library = replace(ROUGH, gc_bias=rng.uniform(0.1, 0.4), wave=0.03, artefacts=6)
        sequence(fasta, planted(own, male), rng.uniform(11, 21), library, 100 * seed + person, bam, bam.stem)
        write_truth(truth, bam)


def main() -> None:
    suites = {"low": low, "purity": purity, "germline": germline, "cohort": cohort}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("source", type=Path, help="a real chromosome of at least 63 Mb, as FASTA")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    fasta = write_reference(args.source, args.out, SLICES.get(args.suite))
    suites[args.suite](fasta, args.out, args.seed, np.random.default_rng([args.seed, len(args.suite)]))


if __name__ == "__main__":
    main()

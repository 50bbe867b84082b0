#!/usr/bin/env python3
"""Build a suite from real people's phased variants on one real chromosome.

`person` has their structural variants, in a genome of which the reference lacks a fortieth.
`alleles` has one person's first 20 Mb as a normal, as two tumours, and as a mosaic.
"""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam
from align import sequence
from make import MILD
from simulate import Haplotype, Library, read_genome

LIBRARY = Library(gc_bias=0.25, wave=0.04, chimeras=0.01, duplicates=0.06, tails=0.04)
N, GAP, SEGMENT = ord("N"), 50_000, 2_000_000
SAMPLES = {  # coverage, share of altered cells, and their copies of each parent's chromosome in ten segments
    "normal": (30, 0, "11 11 11 11 11 11 11 11 11 11"),
    "diploid_p30": (40, 0.3, "11 10 10 11 11 21 11 02 11 11"),
    "doubled_p60": (40, 0.6, "22 20 21 21 22 32 22 12 42 02"),
    "mosaic": (30, 0.2, "20 20 11 11 11 11 11 11 12 12"),
}


class Variant(NamedTuple):
    start: int
    end: int
    alt: bytes
    carried: tuple[int, int]

    @property
    def change(self) -> int:
        return len(self.alt) - (self.end - self.start)


def read_variants(vcf: Path) -> list[Variant]:
    with pysam.VariantFile(str(vcf)) as records:
        return [Variant(r.start, r.start + len(r.ref), r.alts[0].encode(), r.samples[0]["GT"]) for r in records]


def haplotype(ref: np.ndarray, variants: list[Variant], which: int) -> Haplotype:
    bases, origin, cursor = [], [], 0
    for v in variants:
        if v.carried[which] and v.start >= cursor:
            bases += [ref[cursor : v.start], np.frombuffer(v.alt, np.uint8)]
            origin += [np.arange(cursor, v.start), np.minimum(np.arange(len(v.alt)) + v.start, v.end - 1)]
            cursor = v.end
    origin.append(np.arange(cursor, len(ref)))
    return Haplotype(
        np.concatenate([*bases, ref[cursor:]]), np.concatenate(origin).astype(np.int32), np.empty(0, np.int64)
    )


def write_fasta(contig: str, bases: np.ndarray, out: Path) -> Path:
    text = bases.tobytes().decode()
    (out / "ref.fa").write_text(f">{contig}\n" + "".join(text[i : i + 60] + "\n" for i in range(0, len(text), 60)))
    pysam.faidx(str(out / "ref.fa"))
    return out / "ref.fa"


def person(contig: str, bases: np.ndarray, variants: list[Variant], out: Path, seed: int) -> None:
    large = [v for v in variants if abs(v.change) >= 50]
    free = [
        at
        for at in range(0, len(bases) - GAP, GAP)
        if not any(at - 5000 < v.end and v.start < at + GAP + 5000 for v in large)
    ]
    ref = bases.copy()
    for at in np.random.default_rng(seed).choice(free, len(bases) // GAP // 40, replace=False):
        ref[at : at + GAP] = N
    copies = [haplotype(bases, variants, which) for which in (0, 1)]
    sequence(write_fasta(contig, ref, out), lambda *_: copies, 35, LIBRARY, seed, out / "30x.bam")
    rows = [f"{contig}\t{v.start + 1}\t{v.end}\t{v.change}\t{v.carried[0]}\t{v.carried[1]}\n" for v in large]
    (out / "30x.truth.tsv").write_text("#contig\tstart\tend\tchange\tfirst\tsecond\n" + "".join(rows))


def alleles(contig: str, bases: np.ndarray, variants: list[Variant], out: Path, seed: int) -> None:
    ref = np.concatenate([bases[: 10 * SEGMENT], np.full(5000, N, np.uint8)])
    fasta = write_fasta(contig, ref, out)
    parents = [haplotype(ref, [v for v in variants if v.end < 10 * SEGMENT], which) for which in (0, 1)]
    segment = (np.arange(len(ref) // 100 + 1) * 100 // SEGMENT).clip(0, 9)
    for number, (name, (coverage, cells, states)) in enumerate(SAMPLES.items()):
        altered = np.array([[int(digit) for digit in state] for state in states.split()])
        mean = 1 + cells * (altered - 1)
        copies = [parent._replace(dosage=mean[segment, which] / mean.mean()) for which, parent in enumerate(parents)]
        library = replace(MILD, gc_bias=0.1 + 0.05 * number)
        sequence(
            fasta, lambda *_, copies=copies: copies, coverage, library, 10 * seed + number, out / f"{name}.bam", name
        )
        rows = [f"{contig}\t{i * SEGMENT}\t{(i + 1) * SEGMENT}\t{max(s)}\t{min(s)}\n" for i, s in enumerate(altered)]
        header = f"#purity={cells}\n#ploidy={altered.sum(axis=1).mean():.2f}\ncontig\tstart\tend\tmajor\tminor\n"
        (out / f"{name}.truth.tsv").write_text(header + "".join(rows))


def main() -> None:
    suites = {"person": person, "alleles": alleles}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("source", type=Path, help="one real chromosome, as FASTA")
    parser.add_argument("variants", type=Path, help="its variants, as VCF, with one ALT and a phased GT each")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    ((contig, bases),) = read_genome(args.source).items()
    suites[args.suite](contig, bases, read_variants(args.variants), args.out, args.seed)


if __name__ == "__main__":
    main()

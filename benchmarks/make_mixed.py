#!/usr/bin/env python3
"""Mix a stranger's reads into the `alleles` suite's normal, so that they are 3% of all."""

import argparse
from pathlib import Path

import common  # noqa: F401
import numpy as np
import people
import pysam
from align import sequence
from make import MILD
from simulate import read_genome

SHARE, COVERAGE = 0.03, 30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of the suite")
    parser.add_argument("variants", type=Path, help="those that it was made from")
    args = parser.parse_args()
    fasta, rng = args.folder / "ref.fa", np.random.default_rng(0)
    (bases,) = read_genome(fasta).values()
    known = [v for v in people.read_variants(args.variants) if v.end < 10 * people.SEGMENT]
    # In a population, a chromosome has a variant a third of the time for each copy that the normal has of it.
    redrawn = [v._replace(carried=tuple(rng.random(2) < sum(v.carried) / 3)) for v in known]
    for name, variants in {"with_stranger": redrawn, "with_reference": []}.items():
        copies, reads = [people.haplotype(bases, variants, which) for which in (0, 1)], args.folder / "stranger.bam"
        sequence(fasta, lambda *_, copies=copies: copies, COVERAGE * SHARE / (1 - SHARE), MILD, 99, reads, "normal")
        mixed = str(args.folder / f"{name}.bam")
        pysam.merge("-f", "-c", "-p", "-1", mixed, str(args.folder / "normal.bam"), str(reads))
        pysam.index(mixed)


if __name__ == "__main__":
    main()

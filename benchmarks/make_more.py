#!/usr/bin/env python3
"""Build the suites that the yardstick lacks, with its simulator: small events, a clipped library, deep coverage."""

import argparse
from dataclasses import replace
from pathlib import Path

import common  # noqa: F401 (puts the yardstick on the path)
import numpy as np
from align import sequence
from make import ROUGH, write_reference, write_truth
from simulate import place, planted, read_genome

# suite: stretch of the source in Mb, coverage, library, shortest and longest event
SUITES = {
    "small": ((0, 12), 33, ROUGH, 300, 1000),
    "clipped": ((0, 12), 33, replace(ROUGH, chimeras=0.11), 1000, 30_000),
    "deep": ((0, 4), 320, ROUGH, 1000, 30_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    (start, stop), coverage, library, shortest, longest = SUITES[args.suite]
    args.out.mkdir(parents=True, exist_ok=True)
    fasta, rng = (
        write_reference(args.source, args.out, {"chr1": (start + 33, stop + 33)}),
        np.random.default_rng(args.seed),
    )
    kinds = [("deletion", 1), ("deletion", 1), ("deletion", 0), ("tandem", 3), ("tandem", 3), ("tandem", 4)] * (
        stop - start
    )
    wanted = [(kind, int(rng.integers(shortest, longest)), copies, False) for kind, copies in kinds]
    events, bam = place(read_genome(fasta), wanted, rng), args.out / f"{args.suite}.bam"
    sequence(fasta, planted(events), coverage, library, args.seed, bam)
    write_truth(events, bam)


if __name__ == "__main__":
    main()

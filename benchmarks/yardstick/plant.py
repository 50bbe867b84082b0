#!/usr/bin/env python3
"""Plant CNVs in real people's binned depth. Writes depth.tsv.gz, and NAME.truth.tsv for each person.

The noise, the batches and the common variants are real. Every sixth person also gets a 20 Mb mosaic gain or loss.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

EVENTS, SHORTEST, LONGEST = 14, 8_000, 1_500_000
MOSAIC_SIZE, MOSAIC_SHARE = 20_000_000, 0.25
READ = 100


def ordinary_bins(depth: np.ndarray) -> np.ndarray:
    """Where most people have about their usual depth, so that a planted event is not lost in a repeat."""
    middle = np.median(depth / np.median(depth, axis=0), axis=1)
    return (middle > 0.6) & (middle < 1.4)


def place(free: np.ndarray, ordinary: np.ndarray, size: int, rng: np.random.Generator) -> slice:
    while True:
        start = int(rng.integers(100, len(free) - size - 100))
        around = slice(start - 100, start + size + 100)
        if free[around].all() and min(ordinary[around].mean(), ordinary[start : start + size].mean()) > 0.85:
            free[around] = False
            return slice(start, start + size)


def changed(depth: np.ndarray, ratio: float, width: int, rng: np.random.Generator) -> np.ndarray:
    """A loss drops reads at random, so it keeps its counting noise."""
    if ratio > 1:
        return depth * ratio
    return rng.binomial(np.rint(depth * width / READ).astype(int), max(ratio, 0.01)) * READ / width


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="one contig: name, start, end, then mean depth with a column a person")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    rng, table = np.random.default_rng(args.seed), pd.read_csv(args.table, sep="\t")
    contig, starts, ends = (table.iloc[:, i].to_numpy() for i in range(3))
    width, ordinary = ends[0] - starts[0], ordinary_bins(table.iloc[:, 3:].to_numpy())

    for number, name in enumerate(table.columns[3:]):
        sizes = SHORTEST * (LONGEST / SHORTEST) ** (rng.random(EVENTS) ** 1.5)
        wanted = [(int(size), int(rng.choice([0, 1, 3, 4], p=[0.1, 0.45, 0.35, 0.1])), 1.0) for size in sizes]
        if number % 6 == 0:
            wanted.append((MOSAIC_SIZE, 1 if number % 12 else 3, MOSAIC_SHARE))
        depth, free, truth = table[name].to_numpy(copy=True), np.ones(len(table), bool), []
        for size, copies, cells in sorted(wanted, reverse=True):
            bins = place(free, ordinary, size // width, rng)
            depth[bins] = changed(depth[bins], 1 + cells * (copies / 2 - 1), width, rng)
            truth.append(
                (contig[0], starts[bins][0], ends[bins][-1], "deletion" if copies < 2 else "tandem", copies, -1, 1)
            )
        table[name] = depth
        columns = ["#contig", "start", "end", "kind", "copies", "site", "silent"]
        pd.DataFrame(sorted(truth), columns=columns).to_csv(args.out / f"{name}.truth.tsv", sep="\t", index=False)
    table.to_csv(
        args.out / "depth.tsv.gz",
        sep="\t",
        index=False,
        float_format="%.2f",
        compression={"method": "gzip", "compresslevel": 1},
    )


if __name__ == "__main__":
    main()

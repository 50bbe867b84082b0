#!/usr/bin/env python3
"""Score allele-specific segments. Both files are TSV with the columns contig, start, end, major and minor."""

from __future__ import annotations

import argparse
import csv
import json
from pathlib import Path

Segment = tuple[str, int, int, int, int]


def read_segments(path: Path) -> list[Segment]:
    rows = csv.DictReader((line for line in path.read_text().splitlines() if not line.startswith("#")), delimiter="\t")
    known = (row for row in rows if row["major"].isdigit() and row["minor"].isdigit())
    return [(row["contig"], *(int(row[name]) for name in ("start", "end", "major", "minor"))) for row in known]


def score(truth: list[Segment], called: list[Segment]) -> dict[str, float]:
    """`right_copies` is the share of the genome with both numbers right; what is not called counts as wrong."""
    right = sum(
        max(0, min(t[2], c[2]) - max(t[1], c[1])) for t in truth for c in called if t[0] == c[0] and t[3:] == c[3:]
    )
    return {
        "right_copies": round(right / sum(t[2] - t[1] for t in truth), 3),
        "segments": len(called),
        "true_segments": len(truth),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("segments", type=Path)
    args = parser.parse_args()
    print(json.dumps(score(read_segments(args.truth), read_segments(args.segments))))

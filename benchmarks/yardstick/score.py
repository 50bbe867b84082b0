#!/usr/bin/env python3
"""Score CNV calls against a truth table. Calls are a VCF, or TSV rows of contig, start, end, DEL|DUP.

A call matches an event of the same direction at 50% reciprocal overlap, one to one. Only PASS
records count. An unmatched call under 1 kb is ignored; so is an unmatched event under 1 kb.
"""

from __future__ import annotations

import argparse
import gzip
import json
from pathlib import Path
from statistics import median
from typing import NamedTuple

FLOOR = 1000


class Interval(NamedTuple):
    contig: str
    start: int
    end: int
    gain: bool
    kind: str = ""
    silent: bool = False
    copies: float | None = None

    @property
    def size(self) -> int:
        return self.end - self.start

    def overlap(self, other: Interval) -> int:
        if (self.contig, self.gain) != (other.contig, other.gain):
            return 0
        return max(0, min(self.end, other.end) - max(self.start, other.start))


def rows(path: Path) -> list[list[str]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as f:
        return [line.rstrip("\n").split("\t") for line in f if line.strip() and not line.startswith("#")]


def read_truth(path: Path) -> list[Interval]:
    return [Interval(r[0], int(r[1]), int(r[2]), r[3] != "deletion", r[3], r[6] == "1", int(r[4])) for r in rows(path)]


def read_calls(path: Path) -> list[Interval]:
    if ".vcf" not in path.suffixes:
        return [Interval(r[0], int(r[1]), int(r[2]), r[3] == "DUP") for r in rows(path)]
    calls = []
    for r in rows(path):
        info = dict(item.partition("=")[::2] for item in r[7].split(";"))
        if r[6] in ("PASS", ".") and info.get("SVTYPE") in ("DEL", "DUP"):
            kind = (
                "tandem" if r[4] == "<DUP:TANDEM>" else "dispersed" if info.get("EVENTTYPE") == "DUP:DISPERSED" else ""
            )
            copies = dict(zip(r[8].split(":"), r[9].split(":"), strict=False)).get("CN", ".")
            calls.append(
                Interval(
                    r[0],
                    int(r[1]),
                    int(info["END"]),
                    info["SVTYPE"] == "DUP",
                    kind,
                    copies=None if copies == "." else float(copies),
                )
            )
    return calls


def union(intervals: list[Interval]) -> list[Interval]:
    merged: list[Interval] = []
    for i in sorted(intervals, key=lambda i: (i.gain, i.contig, i.start)):
        if merged and merged[-1].overlap(i):
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, i.end))
        else:
            merged.append(i)
    return merged


def ratio(a: float, b: float) -> float | None:
    return round(a / b, 3) if b else None


def score(truth: list[Interval], calls: list[Interval]) -> dict[str, float | None]:
    pairs = sorted(
        (
            (t.overlap(c) / max(t.size, c.size), i, j)
            for i, t in enumerate(truth)
            for j, c in enumerate(calls)
            if t.overlap(c)
        ),
        reverse=True,
    )
    matched: dict[int, int] = {}
    for share, i, j in pairs:
        if share >= 0.5 and i not in matched and j not in matched.values():
            matched[i] = j
    found = len(matched)
    missed = sum(t.size >= FLOOR for i, t in enumerate(truth) if i not in matched)
    false = sum(c.size >= FLOOR for j, c in enumerate(calls) if j not in matched.values())
    visible = [(truth[i], calls[j]) for i, j in matched.items() if not truth[i].silent]
    errors = [e for t, c in visible for e in (abs(t.start - c.start), abs(t.end - c.end))]
    typed = [t.kind == c.kind for t, c in visible if t.gain]
    counted = [calls[j].copies is not None and round(calls[j].copies) == truth[i].copies for i, j in matched.items()]
    called = union(calls)
    shared = sum(t.overlap(c) for t in truth for c in called)
    return {
        "found": found,
        "missed": missed,
        "false": false,
        "event_f1": ratio(2 * found, 2 * found + missed + false),
        "base_f1": ratio(2 * shared, sum(i.size for i in truth + called)),
        "median_boundary_bp": median(errors) if errors else None,
        "within_10bp": ratio(sum(e <= 10 for e in errors), len(errors)),
        "duplication_type": ratio(sum(typed), len(typed)),
        "copy_number": ratio(sum(counted), len(counted)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("calls", type=Path)
    args = parser.parse_args()
    print(json.dumps(score(read_truth(args.truth), read_calls(args.calls))))

#!/usr/bin/env python3
"""Run the benchmarks and print their tables as Markdown. Their data are built once, in DATA."""

import argparse
import sys
from pathlib import Path

from common import Absent, Data


def main():
    import accuracy
    import alleles
    import real
    import remote
    import scale
    import speed

    parts = {
        f"{module.__name__}.{part.__name__}": part
        for module in (real, accuracy, alleles, speed, scale, remote)
        for part in module.PARTS
    }
    parser = argparse.ArgumentParser(description=__doc__, epilog="parts: " + " ".join(parts))
    parser.add_argument("source", type=Path, metavar="CHR20", help="GRCh37 chromosome 20, as FASTA")
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder outside the checkout")
    parser.add_argument("only", nargs="*", metavar="PART", help="the start of a part's name; none: all")
    parser.add_argument("--public", type=Path, help="the folder of public data sets, for the part `real`")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    data = Data(args.data.resolve(), args.source.resolve(), args.public, args.seed, args.repeats)
    for name, part in parts.items():
        if name.startswith(tuple(args.only) or ""):
            try:
                part(data)
            except Absent as absent:
                print(f"skipping {name}: {absent}", file=sys.stderr)


if __name__ == "__main__":
    main()

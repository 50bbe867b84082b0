#!/usr/bin/env python3
"""Run the benchmarks and print their tables as Markdown. Their data are built once, in DATA."""

import argparse
from pathlib import Path

from common import Data


def main():
    import accuracy
    import remote
    import scale
    import speed

    parts = {
        f"{module.__name__}.{part.__name__}": part
        for module in (accuracy, speed, scale, remote)
        for part in module.PARTS
    }
    parser = argparse.ArgumentParser(description=__doc__, epilog="parts: " + " ".join(parts))
    parser.add_argument("source", type=Path, metavar="CHR20", help="GRCh37 chromosome 20, as FASTA")
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder outside the checkout")
    parser.add_argument("only", nargs="*", metavar="PART", help="the start of a part's name; none: all")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    for name, part in parts.items():
        if name.startswith(tuple(args.only) or ""):
            part(Data(args.data.resolve(), args.source.resolve(), args.seed, args.repeats))


if __name__ == "__main__":
    main()

"""Give the copy number of every sample over some intervals."""

import argparse

import cnvscale


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the output folder of `cnvscale call`")
    parser.add_argument("regions", nargs="+", metavar="REGIONS", help="chr:start-end, a BED or a VCF")
    parser.add_argument("-s", "--sample", action="append", help="a sample to genotype; repeatable; none: all")


def run(out: str, regions: list[str], sample: list[str] | None) -> None:
    from cnvscale.output.tables import table

    frame = cnvscale.open(out).genotype(regions, sample)
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    print(table(frame.columns, rows), end="")

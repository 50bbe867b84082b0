"""Draw the genome, a chromosome or a locus."""

import argparse
import re

import cnvscale
from cnvscale.cli.terminal import printable
from cnvscale.errors import redacted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the output folder of `cnvscale call`")
    parser.add_argument("region", nargs="?", metavar="REGION", help="a contig or chr:start-end; none: the genome")
    parser.add_argument("-s", "--sample", action="append", help="a sample to draw; repeatable; none: all")
    parser.add_argument(
        "-o", "--output", metavar="FILE", help="ends in .png, .svg or .pdf (default: OUT/plot.REGION.png)"
    )


def run(out: str, region: str | None, sample: list[str] | None, output: str | None) -> None:
    name = re.sub(r"[^\w.-]", "_", redacted(region or "genome").replace(",", ""))
    output = output or f"{out.rstrip('/')}/plot.{name}.png"
    cnvscale.open(out).plot(region, sample, output)
    print(printable(redacted(output)))

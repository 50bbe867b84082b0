"""Show how far a run has come."""

import argparse

import cnvscale
from cnvscale.cli.terminal import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the output folder of `cnvscale call`")


def run(out: str) -> None:
    rows = [[r["sample"], r["state"], f"{r['blocks_done']}/{r['blocks']}", r["failure"]] for r in cnvscale.status(out)]
    print_table(["sample", "state", "blocks", "failure"], rows)

"""Make a small sample with known CNVs, call it, and compare."""

import argparse
import time

import cnvscale
from cnvscale.cli.call import print_summary
from cnvscale.cli.terminal import print_table, showing_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="folder for the sample and its results")


def run(out: str) -> None:
    started = time.monotonic()
    with showing_progress() as watcher:
        results, comparison = cnvscale.demo(out, watcher)
    print_table(list(comparison.columns), comparison.to_numpy().tolist())
    print()
    print_summary(results, out, time.monotonic() - started)

"""Make a small sample and a tumour with known CNVs, call them, and compare."""

import argparse
import time

import cnvscale
from cnvscale.cli.call import print_summary
from cnvscale.cli.terminal import print_table, showing_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="folder for the samples and their results")


def run(out: str) -> None:
    for demo, folder in (cnvscale.demo, out), (cnvscale.demo_tumour, f"{out.rstrip('/')}/tumour"):
        started = time.monotonic()
        with showing_progress() as watcher:
            results, comparison = demo(folder, watcher)
        print_table(list(comparison.columns), comparison.to_numpy().tolist())
        print()
        print_summary(results, folder, time.monotonic() - started)
        print()

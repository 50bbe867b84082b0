"""Take samples out of a cohort, with their files."""

import argparse
from typing import Any

import cnvscale
from cnvscale.cli.terminal import printable, showing_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", metavar="OUT", help="the output folder of `cnvscale call`")
    add("samples", nargs="+", metavar="SAMPLE", help="a name that `cnvscale status` lists")
    add("-r", "--reference", metavar="FASTA", help="the reference, if it has moved")
    add("--workers", metavar="N", help="cores to use; unset: all")
    add("--scheduler", dest="client", metavar="ADDRESS", help="a Dask scheduler to use in place of a local cluster")


def run(out: str, samples: list[str], **options: Any) -> None:
    with showing_progress() as watcher:
        left = cnvscale.remove(out, samples, progress=watcher, **options).samples
    print(printable(f"Removed {', '.join(samples)}. {len(left)} called sample(s) remain."))

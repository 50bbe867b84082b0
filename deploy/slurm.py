#!/usr/bin/env python3
"""Run `cnvscale call` on workers that SLURM starts. Needs the slurm and dashboard extras.

    python deploy/slurm.py --jobs 20 --queue short -- --samples samples.csv -r ref.fa -o OUT

The scheduler must be reachable from the nodes, so it accepts only TLS with keys that are made for this run.
The dashboard is on loopback; reach it with `ssh -L`.
"""

import argparse
import sys
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

from cnvscale.cli.main import main as cnvscale_main


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=4, help="SLURM jobs, each one worker")
    parser.add_argument("--cores", type=int, default=4, help="cores per job")
    parser.add_argument("--memory", default="6GB", help="memory per job")
    parser.add_argument("--walltime", default="04:00:00")
    parser.add_argument("--queue")
    parser.add_argument("--account")
    parser.add_argument("--host", help="the address by which the nodes reach this machine")
    parser.add_argument("--keys", type=Path, default=Path.home() / ".cnvscale", help="a folder that the nodes see")
    parser.add_argument("--dry-run", action="store_true", help="print the job script and stop")
    parser.add_argument("call", nargs="+", help="after --, the arguments of `cnvscale call`")
    return parser.parse_args(arguments)


def make_cluster(options: argparse.Namespace) -> SLURMCluster:
    options.keys.mkdir(mode=0o700, parents=True, exist_ok=True)
    scheduler = {"dashboard_address": "127.0.0.1:8787", "preload": ["cnvscale.pipeline.dashboard"]}
    on_loopback = ["--host", "127.0.0.1"] if options.host == "127.0.0.1" else []
    return SLURMCluster(
        job_name="cnvscale",
        cores=options.cores,
        processes=1,
        memory=options.memory,
        walltime=options.walltime,
        queue=options.queue,
        account=options.account,
        security=True,
        protocol="tls://",
        shared_temp_directory=str(options.keys),
        scheduler_options=scheduler | ({"host": options.host} if options.host else {}),
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0", *on_loopback],
        # Dask's default makes malloc return every buffer to the system at once, which slows the scan.
        job_script_prologue=["export MALLOC_TRIM_THRESHOLD_=134217728 MALLOC_MMAP_THRESHOLD_=33554432"],
    )


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    with dask.config.set({"distributed.comm.require-encryption": True}), make_cluster(options) as cluster:
        if options.dry_run:
            print(cluster.job_script())
            return 0
        cluster.scale(jobs=options.jobs)
        with Client(cluster) as client:
            return cnvscale_main(["call", *options.call, "--dashboard"], client=client)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

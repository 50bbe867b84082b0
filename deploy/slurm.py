#!/usr/bin/env python3
"""Run `cnvscale call` on workers that SLURM starts. Needs the slurm and dashboard extras.

    python deploy/slurm.py --jobs 20 --queue short -- --samples samples.csv -r ref.fa -o OUT

The scheduler must be reachable from the nodes, so it accepts only TLS with keys that are made for this run.
The dashboard is on loopback; reach it with `ssh -L`. Each job logs to slurm-JOB.out in the working folder.
"""

import argparse
import shlex
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster
from dask_jobqueue.slurm import SLURMJob
from distributed import Client, Status

from cnvscale.cli import main as cli


class Job(SLURMJob):
    """Keeps sbatch's refusal, which Dask would only log before it waits for ever."""

    refusal = ""

    async def start(self) -> None:
        try:
            await super().start()
        except (OSError, RuntimeError) as error:
            self.refusal = str(error).rpartition("stderr:")[2].strip() or str(error)
            self.status = Status.running  # or Dask raises an error of its own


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
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be 1 or more")
    options.keys = options.keys.expanduser().absolute()
    if shlex.quote(str(options.keys)) != str(options.keys):  # dask-jobqueue does not quote it in the job script
        parser.error(f"{options.keys}: give --keys a folder with only letters, digits and ._- in its path")
    return options


def make_cluster(options: argparse.Namespace) -> SLURMCluster:
    options.keys.mkdir(mode=0o700, parents=True, exist_ok=True)
    scheduler = {"dashboard_address": "127.0.0.1:8787", "preload": ["cnvscale.pipeline.dashboard"]}
    on_loopback = ["--host", "127.0.0.1"] if options.host == "127.0.0.1" else []
    return SLURMCluster(
        job_cls=Job,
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


def submit(cluster: SLURMCluster, count: int) -> set[str]:
    """Gives the ids of the jobs that SLURM took, which a site's limit may make fewer."""
    cluster.scale(jobs=count)
    while not (jobs := list(cluster.workers.values())):
        time.sleep(0.1)
    if refused := [job.refusal for job in jobs if job.refusal]:
        print(f"cnvscale: sbatch failed for {len(refused)} of {count} jobs:\n{refused[0]}", file=sys.stderr)
    return {job.job_id for job in jobs if not job.refusal}


def have_ended(ids: set[str]) -> bool:
    queue = subprocess.run(["squeue", "--me", "--all", "--noheader", "--format=%i"], capture_output=True, text=True)
    return queue.returncode == 0 and ids.isdisjoint(queue.stdout.split())  # a busy controller may give no answer


def watch(cluster: SLURMCluster, ids: set[str], over: threading.Event) -> None:
    """Interrupt the run once no job is left, as it would wait for a worker for ever."""
    pause = 1
    while not over.wait(pause):
        if cluster.scheduler.workers:
            pause = 1
        elif not have_ended(ids):
            pause = min(2 * pause, 60)  # jobs may queue for hours, and all users share the controller
        elif not over.is_set():
            over.set()
            print("cnvscale: error: all SLURM jobs have ended; see slurm-*.out, and check --walltime", file=sys.stderr)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)


def call(cluster: SLURMCluster, ids: set[str], arguments: list[str]) -> int:
    over = threading.Event()
    threading.Thread(target=watch, args=(cluster, ids, over), daemon=True).start()
    try:
        with Client(cluster) as client:
            code = cli.main(arguments, client=client)
        return cli.FAILED if over.is_set() else code
    finally:
        over.set()


def main(arguments: list[str]) -> int:
    options = parse(arguments)
    command = ["call", *options.call, "--dashboard"]
    cli.parse(command)  # so that a mistyped option submits nothing
    # Unwinding cancels the jobs and removes the keys.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with dask.config.set({"distributed.comm.require-encryption": True}), make_cluster(options) as cluster:
        if options.dry_run:
            print(cluster.job_script())
            return 0
        ids = submit(cluster, options.jobs)
        return call(cluster, ids, command) if ids else cli.FAILED


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(cli.INTERRUPTED)

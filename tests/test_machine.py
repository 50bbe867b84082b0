"""A run keeps to the cores and the memory that it is granted, and ends in good order."""

import os
import resource
import signal
import subprocess
import threading

import distributed
import psutil
import pytest
from services import Handler, http_server, process
from support import COMMAND, command, wait_until

import cnvscale
from cnvscale import machine
from cnvscale.config import Settings
from cnvscale.pipeline import cluster


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    for name in "SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE":
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"own": "0::/", "cpu.max": "max 100000"}, 64),
        ({"own": "0::/", "cpu.max": "50000 100000"}, 1),
        ({"own": "0::/job/step", "job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ({"own": "3:cpu,cpuacct:/job\n0::/"} | v1("cpu,cpuacct", "-1") | v1("cpu,cpuacct/job", "200000"), 2),
        ({"own": "4:cpuset:/\n1:cpu:/not/mounted/in/a/container"} | v1("cpu", "400000"), 4),
    ],
)
def test_a_quota_binds_from_any_group_above(cgroups, files, cores):
    for name, text in files.items():
        (cgroups / name).parent.mkdir(parents=True, exist_ok=True)
        (cgroups / name).write_text(text + "\n")
    assert machine.allowed_cores(64) == cores


@pytest.mark.parametrize(
    ("granted", "workers", "threads"), [("1", None, 1), ("1", 3, 3), ("9", None, 4), ("", None, 4)]
)
def test_slurm_sets_the_threads_unless_the_user_does(cgroups, monkeypatch, granted, workers, threads):
    monkeypatch.setattr(cluster, "CPU_COUNT", 4)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", granted)
    with cluster.connect(None, Settings(workers=workers), None, remote_files=False) as client:
        assert sum(client.nthreads().values()) == threads


@pytest.mark.parametrize(("megabytes", "workers"), [(500, 1), (700, 1), (920, 200)])
def test_too_little_address_space_is_said(clean, tmp_path, megabytes, workers):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20, megabytes << 20))

    options = ["--workers", workers, "--no-processes", "--block-size", 2000]
    done = command("call", clean.bam, "-r", clean.fasta, "-o", tmp_path, *options, preexec_fn=cap)
    assert done.returncode == 1 and "out of memory" in done.stderr and "Traceback" not in done.stderr, done.stderr


@pytest.mark.parametrize("moment", ["starting", "working"])
def test_ctrl_c_with_worker_processes_prints_one_line(clean, tmp_path, moment):
    asked, interrupted = threading.Event(), threading.Event()

    class Stalling(Handler):
        def do_HEAD(self):
            asked.set()
            interrupted.wait(120)

        do_GET = do_HEAD

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    options = ["-r", clean.fasta, "-o", tmp_path, "--workers", 1, "--processes"]
    pipes = {"stderr": subprocess.PIPE, "text": True, "preexec_fn": as_in_a_terminal}
    with http_server(Stalling) as url, process(*COMMAND, "call", f"{url}/x.bam", *options, **pipes) as running:
        # The first child tracks semaphores, and the second is the worker.
        wait_until(asked.is_set if moment == "working" else lambda: len(psutil.Process(running.pid).children()) > 1)
        os.killpg(running.pid, signal.SIGINT)
        said = running.communicate(timeout=90)[1]
        interrupted.set()
    lines = [line for line in said.splitlines() if not line[:4].isdigit()]
    assert (running.returncode, lines) == (130, ["cnvscale: interrupted; run the same command again to go on"])


def test_a_closed_client_is_said(client, clean, tmp_path):
    with distributed.Client(client.scheduler.address, set_as_default=False) as closed:
        pass
    with pytest.raises(cnvscale.CnvscaleError, match="the Dask client is closed"):
        cnvscale.call(clean.bam, reference=clean.fasta, out=tmp_path, client=closed)

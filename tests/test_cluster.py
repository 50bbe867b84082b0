"""Real clusters: the same records however the work is cut, nothing beyond loopback, and faults on the way."""

import asyncio
import math
import os
import pty
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import distributed
import psutil
import pytest
from services import Cluster, Handler, http_server, kill, process
from support import COMMAND, command, free_port, records, wait_until

import cnvscale


def arguments(clean, out, *more):
    return ["call", clean.bam, "-r", clean.fasta, "-o", out, *more]


def same_records(clean, out):
    return records(out / "clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")


def finished_blocks(out):
    return list(out.glob("store.zarr/records/blocks/" + "?" * 20 + "/[0-9]*"))


@contextmanager
def held_back(bam, out):
    """Serves a BAM, but no further once `out` has more finished blocks than the gate allows."""
    gate = SimpleNamespace(most=20)

    class Holding(Handler):
        def do_GET(self):
            wait_until(lambda: len(finished_blocks(out)) <= gate.most)
            with suppress(ConnectionError):
                self.answer_range((bam.parent / self.path[1:]).read_bytes())

        do_HEAD = do_GET

    with http_server(Holding) as url:
        gate.path = f"{url}/{bam.name}"
        try:
            yield gate
        finally:
            gate.most = math.inf


def held_arguments(gate, clean, out, *more):
    return "call", gate.path, "-r", clean.fasta, "-o", out, "--block-size", 10_000, *more


@pytest.mark.parametrize(
    "options",
    [
        ("--workers", 1, "--block-size", 100_000),
        ("--workers", 4, "--block-size", 19_900),
        ("--workers", 4, "--processes", "--block-size", 200_000),
    ],
)
def test_workers_and_blocks_change_no_record(clean, tmp_path, options):
    done = command(*arguments(clean, tmp_path, *options))
    assert done.returncode == 0 and same_records(clean, tmp_path)
    assert all(re.fullmatch(r"[\d :-]{20}(clean: \w+|\d+% done.*)", line) for line in done.stderr.splitlines()), (
        done.stderr
    )


def lets_in(address, security):
    async def ask():
        comm = await distributed.comm.connect(address, timeout=1, **security.get_connection_args("client"))
        await comm.close()

    try:
        asyncio.run(asyncio.wait_for(ask(), 5))
    except (OSError, TimeoutError):
        return False
    return True


def test_a_scheduler_with_no_key_would_be_noticed(client):
    assert lets_in(client.scheduler.address, distributed.Security())


@pytest.mark.parametrize("options", [(), ("--dashboard", 0), ("--processes",), ("--processes", "--dashboard", 0)])
def test_nothing_listens_beyond_loopback_or_lets_a_stranger_in(clean, tmp_path, options):
    def first_read_waits(handler):
        asked.set()
        checked.wait(120)

    asked, checked = threading.Event(), threading.Event()

    class Stalling(Handler):
        do_GET = do_HEAD = first_read_waits

    with (
        http_server(Stalling) as url,
        process(
            *COMMAND, "call", f"{url}/x.bam", "-r", clean.fasta, "-o", tmp_path, "--workers", 1, *options
        ) as running,
    ):
        assert asked.wait(90)
        family = [psutil.Process(running.pid), *psutil.Process(running.pid).children(recursive=True)]
        listening = [c.laddr for member in family for c in member.net_connections("inet") if c.status == "LISTEN"]
        strangers = {"tcp": distributed.Security(), "tls": distributed.Security.temporary()}
        with ThreadPoolExecutor(16) as pool:
            tries = [
                pool.submit(lets_in, f"{kind}://127.0.0.1:{at.port}", key)
                for at in listening
                for kind, key in strangers.items()
            ]
        assert running.poll() is None
        checked.set()
    assert len(listening) >= 2 and {at.ip for at in listening} == {"127.0.0.1"}
    assert not any(attempt.result() for attempt in tries)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_goes_on_from_its_blocks(clean, tmp_path, how):
    with held_back(clean.bam, tmp_path) as gate:
        given = held_arguments(gate, clean, tmp_path)
        with process(*COMMAND, *given, stderr=subprocess.PIPE, text=True) as running:
            wait_until(lambda: len(finished_blocks(tmp_path)) > gate.most)
            running.send_signal(how)
            gate.most = 40
            said = running.communicate(timeout=60)[1]
        if how == signal.SIGINT:
            assert running.returncode == 130 and "Traceback" not in said
            assert said.endswith("run the same command again to go on\n")
        assert "partly scanned" in command("status", tmp_path).stdout and not list(tmp_path.glob("*.vcf.gz"))
        before, gate.most = {path: path.stat().st_mtime_ns for path in finished_blocks(tmp_path)}, 70
        with process(*COMMAND, *given) as running:
            wait_until(lambda: len(finished_blocks(tmp_path)) > gate.most)
            assert before == {path: path.stat().st_mtime_ns for path in before}
            gate.most = math.inf
            assert running.wait(120) == 0 and same_records(clean, tmp_path)


def test_a_run_that_stood_still_past_its_lease_changes_nothing(clean, tmp_path):
    with held_back(clean.bam, tmp_path) as gate:
        given = held_arguments(gate, clean, tmp_path, "--min-size", 20_000)
        with process(*COMMAND, *given, stderr=subprocess.PIPE, text=True) as paused:
            wait_until(lambda: len(finished_blocks(tmp_path)) > gate.most)
            paused.send_signal(signal.SIGSTOP)
            gate.most = math.inf
            assert command(*arguments(clean, tmp_path, "--forget", "min-size")).returncode == 0
            files = {
                path: path.read_bytes() for path in [*tmp_path.glob("clean.*"), tmp_path / "store.zarr/records/state"]
            }
            paused.send_signal(signal.SIGCONT)
            said = paused.communicate(timeout=120)[1]
    assert paused.returncode == 1 and "another run took over" in said and "Traceback" not in said
    assert files == {path: path.read_bytes() for path in files} and same_records(clean, tmp_path)


def test_a_lost_worker_costs_nothing_and_a_lost_scheduler_is_said(clean, tmp_path):
    with Cluster(tmp_path) as cluster:
        for victim, out in (cluster.workers[0], tmp_path / "a"), (cluster.scheduler, tmp_path / "b"):
            with held_back(clean.bam, out) as gate:
                given = held_arguments(gate, clean, out, "--scheduler", cluster.address)
                with process(*COMMAND, *given, stderr=subprocess.PIPE, text=True) as running:
                    wait_until(lambda out=out, gate=gate: len(finished_blocks(out)) > gate.most)
                    kill(victim)
                    gate.most = math.inf
                    said = running.communicate(timeout=120)[1]
            assert f"dashboard: http://127.0.0.1:{cluster.dashboard_port}/" in said and "Traceback" not in said
    assert same_records(clean, tmp_path / "a")
    assert running.returncode == 1 and "the scheduler was lost" in said


def test_a_request_that_breaks_before_the_client_knows_is_said(clean, tmp_path, monkeypatch):
    def broken(*_):
        raise distributed.comm.CommClosedError

    with Cluster(tmp_path) as cluster, distributed.Client(cluster.address) as client:
        monkeypatch.setattr(client, "gather", broken)
        with pytest.raises(cnvscale.CnvscaleError, match="the scheduler was lost"):
            cnvscale.call(clean.bam, reference=clean.fasta, out=tmp_path / "out", client=client)


def test_other_versions_are_refused(clean, tmp_path):
    (tmp_path / "site/pysam-0.1.dist-info").mkdir(parents=True)
    (tmp_path / "site/pysam-0.1.dist-info/METADATA").write_text("Name: pysam\nVersion: 0.1\n")
    with Cluster(tmp_path, 1, {"PYTHONPATH": str(tmp_path / "site")}) as cluster:
        done = command(*arguments(clean, tmp_path / "out", "--scheduler", cluster.address))
    assert done.returncode == 1 and "has pysam 0.1 (here" in done.stderr


def test_no_scheduler_there(clean, tmp_path):
    quick = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"}
    done = command(*arguments(clean, tmp_path, "--scheduler", f"127.0.0.1:{free_port()}"), env=quick)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "cannot connect" in done.stderr


def test_a_terminal_gets_a_bar_with_the_time_left(clean, tmp_path):
    screen, terminal = pty.openpty()
    shown = b""
    with process(
        *COMMAND,
        *arguments(clean, tmp_path, "--block-size", 1000),
        stdout=terminal,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ):
        while b"Done in" not in shown:
            shown += os.read(screen, 4096)
    assert b"clean: scan" in shown and re.search(rb"\d:\d\d left", shown) and b"deletions" in shown

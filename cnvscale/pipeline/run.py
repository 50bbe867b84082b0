"""A whole run, from the inputs to the outputs."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from distributed import Client

from cnvscale.errors import CnvscaleError
from cnvscale.pipeline.cluster import connect
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.prepare import Prepared, prepare
from cnvscale.pipeline.progress import METADATA_KEY, Progress, log
from cnvscale.pipeline.publish import check_files
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.update import Update
from cnvscale.reads.fasta import Fasta, open_fasta
from cnvscale.storage import Location
from cnvscale.store.lease import Lease, lease_file
from cnvscale.store.opening import STATE, Opened, open_store
from cnvscale.store.state import State
from cnvscale.store.store import STORE_NAME, Store

Watcher = Callable[[dict[str, Any]], None]


def _sees_lease(_: None, store: Location) -> bool:
    return lease_file(store).read_if_there() is not None


@contextmanager
def _reporting(runner: Runner, watcher: Watcher | None, publish: bool) -> Iterator[list[Lease]]:
    """Tell the watcher and the dashboard how things stand, and stop the run if a lease put in the list is lost."""
    done, leases = threading.Event(), list[Lease]()

    def report() -> None:
        snapshot = runner.progress.snapshot()
        if watcher:
            watcher(snapshot)
        if publish and runner.client.status == "running":
            with suppress(OSError, CancelledError):
                runner.client.set_metadata(METADATA_KEY, snapshot)

    def loop() -> None:
        while not done.is_set():
            done.wait(0.25)
            report()
            if leases and leases[0].lost:
                runner.stop(leases[0].overtaken())

    thread = threading.Thread(target=loop, name="cnvscale-progress", daemon=True)
    thread.start()
    try:
        yield leases
    finally:
        done.set()
        thread.join(2)


def _check_lease(runner: Runner, job: Job, existing: Opened | None, *, own_cluster: bool) -> None:
    root = job.out / STORE_NAME
    if ((root / STATE).read_if_there() or b"") != (existing.revision if existing else b""):
        raise CnvscaleError(f"{root}: another run has just written here; run the same command again")
    if own_cluster or root.remote:
        return
    # A worker that dies meanwhile has nothing to say.
    if not all(runner.client.run(_sees_lease, None, root, on_error="ignore").values()):
        raise CnvscaleError(f"{job.out}: the workers do not see this folder; use a shared disk, s3:// or gs://")


class Outcome(NamedTuple):
    store: Store
    state: State
    failures: dict[str, str]


def _own_failures(failures: dict[str, str], prepared: Prepared, before: State) -> dict[str, str]:
    """A sample that failed before is tried again, but does not fail a run that is about others."""
    job, given = prepared.job, prepared.enrolment.arrivals
    stored = {sample.name for sample in before.samples} if job.requests or job.remove else set()
    others = [name for name in (before.run.failures if before.run else ()) if name in stored and name not in given]
    for name in failures.keys() & others:
        log.warning("%s: still fails, and stays out; `cnvscale status` says why, and `cnvscale remove` drops it", name)
    return {name: message for name, message in failures.items() if name not in others}


def run(job: Job, client: Client | str | None, dashboard: int | None, watcher: Watcher | None) -> Outcome:
    root = job.out / STORE_NAME
    remote = job.out.remote or any("://" in request.path for request in job.requests)
    with ThreadPoolExecutor(2) as pool:
        opening: Future[Fasta] | None = pool.submit(open_fasta, job.reference) if job.reference else None
        stored = pool.submit(open_store, root)
        with connect(client, job.settings, dashboard, remote_files=remote) as connected:
            if dashboard is not None or isinstance(client, str):
                log.warning("dashboard: %s (cnvscale's page: /cnvscale)", connected.dashboard_link)
            runner, existing = Runner(connected, Progress()), stored.result()
            with _reporting(runner, watcher, dashboard is not None or client is not None) as leases:
                prepared, state = prepare(runner, job, opening, existing), existing.state if existing else State()
                intact = check_files(prepared, state)
                with Lease(root) as lease:
                    leases.append(lease)
                    _check_lease(runner, job, existing, own_cluster=client is None)
                    is_current = bool(existing and existing.revision)
                    after = Update(runner, lease, prepared, state, intact, is_current).run()
    return Outcome(prepared.store, after, _own_failures(runner.failures, prepared, state))

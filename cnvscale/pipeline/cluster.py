"""Start a loopback cluster whose key only this run holds, or join one and check that its workers can do the job."""

import importlib.metadata
import importlib.util
import logging
import os
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from multiprocessing import resource_tracker

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security
from distributed.comm.core import CommClosedError

from cnvscale import machine
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError, redacted

LOOPBACK = "127.0.0.1"
SCHEDULER_LOST = "the scheduler was lost; run the same command again to go on"
PACKAGES = ("cnvscale", "dask", "distributed", "numba", "numcodecs", "numpy", "pysam", "scikit-learn", "scipy", "zarr")
# The kernels release the GIL but the steps between them do not, so beyond a few threads processes do better.
_THREADS_PER_PROCESS = 4
_LEAN = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.gil.enabled": False,
    # The nanny's default makes malloc return every buffer to the system at once, which doubles the scan's time.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": machine.KEPT_BYTES,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": machine.LARGEST_KEPT_BUFFER,
}
_NO_PAGES: dict[str, object] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
# The dashboard only shows. Its proxy would pass requests on.
_PAGES = [
    f"distributed.http.{page}"
    for page in ("scheduler.prometheus", "scheduler.info", "scheduler.json", "health", "statics")
]


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs harmless tracebacks as it closes, and real faults reach the user as our own messages."""
    levels = {handler: handler.level for handler in logging.getLogger("distributed").handlers}
    for handler in levels:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)


@contextmanager
def _deaf_children() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too, but it is for this process to close them.

    The threads that start here inherit the blocked signal, and hand it on to every worker that they ever start.
    """
    resource_tracker.ensure_running()  # now, since starting it unblocks the signal
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _interrupt_put_off() -> Iterator[None]:
    """A cluster that is half started cannot be closed, so the first Ctrl-C waits for it. A second does not."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, handler))
    try:
        yield
    finally:
        if signal.signal(signal.SIGINT, handler) is handler:
            signal.raise_signal(signal.SIGINT)


def _start(settings: Settings, dashboard: int | None, *, remote_files: bool) -> LocalCluster:
    if dashboard is not None and not importlib.util.find_spec("bokeh"):
        raise CnvscaleError('the dashboard needs the dashboard extra; run pip install ".[dashboard]"')
    cores = settings.workers or machine.allowed_cores(CPU_COUNT)
    processes = cores > _THREADS_PER_PROCESS if settings.processes is None else settings.processes
    workers = cores if processes else 1
    if processes and settings.processes is None:
        workers = next(n for n in range(-(-cores // _THREADS_PER_PROCESS), cores + 1) if cores % n == 0)
    with warnings.catch_warnings(), _deaf_children() if processes else nullcontext():
        warnings.filterwarnings("ignore", "Port .* is already in use")  # the link that is printed has the real port
        return LocalCluster(
            n_workers=workers,
            # While one thread waits for a request, another computes.
            threads_per_worker=cores // workers * (2 if remote_files else 1),
            processes=processes,
            # Loopback keeps out other machines, but not the other users of this one.
            protocol="tls",
            security=Security.temporary(),
            host=LOOPBACK,
            scheduler_port=0,
            dashboard_address=f"{LOOPBACK}:{dashboard or 0}",
            worker_dashboard_address=None,
            memory_limit=0,
            silence_logs=logging.CRITICAL + 1,
            scheduler_kwargs={
                "dashboard": dashboard is not None,
                "preload": ["cnvscale.pipeline.dashboard"] if dashboard is not None else [],
            },
        )


def _check_versions(client: Client) -> None:
    def versions(packages: tuple[str, ...] = PACKAGES) -> dict[str, str]:
        # A closure travels by value, so this runs on a worker that has no cnvscale.
        found = {}
        for name in packages:
            try:
                found[name] = importlib.metadata.version(name)
            except importlib.metadata.PackageNotFoundError:
                found[name] = "none"
        return found

    ours = versions()
    for worker, theirs in client.run(versions, on_error="ignore").items():
        if differing := [f"{name} {theirs[name]} (here {ours[name]})" for name in ours if theirs[name] != ours[name]]:
            raise CnvscaleError(f"worker {worker} has {', '.join(differing)}; install the same versions everywhere")


def _join(address: str) -> Client:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mismatched versions")
            return Client(
                address,
                timeout=os.environ.get("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "15s"),
                set_as_default=False,
            )
    except (OSError, ValueError, TypeError) as error:
        raise CnvscaleError(
            redacted(f"scheduler {address}: cannot connect ({error}); check the address and Dask's TLS settings")
        ) from None


@contextmanager
def connect(
    given: Client | str | None, settings: Settings, dashboard: int | None, *, remote_files: bool
) -> Iterator[Client]:
    with ExitStack() as stack:
        if not isinstance(given, Client):
            stack.enter_context(_quiet())
        if given is None:
            machine.check_address_space()
            stack.enter_context(
                dask.config.set(
                    _LEAN | _NO_PAGES | ({} if dashboard is None else {"distributed.scheduler.http.routes": _PAGES})
                )
            )
            try:
                with _interrupt_put_off():
                    cluster = stack.enter_context(_start(settings, dashboard, remote_files=remote_files))
            except RuntimeError as error:
                cause = error.__cause__ or error
                raise CnvscaleError(f"the local cluster did not start ({cause}); check Dask's settings") from None
            yield stack.enter_context(Client(cluster, set_as_default=False))
            return
        client = given if isinstance(given, Client) else stack.enter_context(_join(given))
        if client.status != "running":
            raise CnvscaleError(f"the Dask client is {client.status}; give one that is connected, or none")
        try:
            if not client.nthreads():
                logging.getLogger("cnvscale").info("waiting for the scheduler's first worker")
                client.wait_for_workers(1)
            _check_versions(client)
            yield client
        except CommClosedError:  # a request may fail before the client's status shows the loss
            raise CnvscaleError(SCHEDULER_LOST) from None

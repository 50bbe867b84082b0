"""Run the tasks of one stage, for many samples at a time."""

import importlib
import pickle
import queue
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, TypeVar

import dask
import deflate
from distributed import Client, Future, KilledWorker, fire_and_forget

from cnvscale.errors import CnvscaleError
from cnvscale.pipeline.cluster import SCHEDULER_LOST
from cnvscale.pipeline.progress import Progress

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

_MOST_SAMPLES_AT_ONCE = 48


@lru_cache(maxsize=8)
def _unpacked(packed: bytes) -> Any:
    return pickle.loads(deflate.gzip_decompress(packed))


def _work(item: bytes, shared: bytes) -> Any:
    """Arguments travel as bytes: Dask then neither searches nor prints them, and what tasks share is packed once.

    A fault that the user is meant to read is a result, so that no worker logs a traceback for it.
    """
    function, context = _unpacked(shared)
    try:
        return function(context, pickle.loads(item))
    except CnvscaleError as error:
        return error


def _import(module: str) -> None:
    importlib.import_module(module)


class Runner:
    def __init__(self, client: Client, progress: Progress) -> None:
        self.client, self.progress = client, progress
        self.failures: dict[str, str] = {}
        self._imported: set[str] = set()
        self._stopped: BaseException | None = None
        self._submitting = threading.Lock()

    def stop(self, reason: BaseException) -> None:
        """End every stage, in every thread."""
        self._stopped = self._stopped or reason

    def check(self) -> None:
        if self._stopped:
            raise self._stopped

    def map(
        self,
        stage: str,
        function: Callable[[C, T], R],
        context: C,
        items: Sequence[T],
        sample: str = "",
        reads: Callable[[R], int] = lambda _: 0,
    ) -> list[R]:
        """One task an item. Finished tasks are released at once, or a worker's death would run them again."""
        self.check()
        if not items:
            return []
        self.progress.advance(sample, stage)
        shared, token = bytes(deflate.gzip_compress(pickle.dumps((function, context)), 1)), uuid.uuid4().hex
        keys = {f"{stage}-{token[:24]}{i:08x}": i for i in range(len(items))}
        packed = [pickle.dumps(item) for item in items]
        finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        results: dict[int, R] = {}
        futures = []
        try:
            with self._submitting, dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"}):
                # Not as a keyword: Dask would make a large one a task named after it, which all stages then share.
                futures = self.client.map(_work, packed, [shared] * len(items), key=list(keys), pure=False)
            for future in futures:
                future.add_done_callback(finished.put)
            while len(results) < len(items):
                batch = self._next_batch(finished)
                for future, result in zip(batch, self.client.gather(batch), strict=True):
                    if isinstance(result, CnvscaleError):
                        raise result
                    results[keys[str(future.key)]] = result
                    future.release()
                    self.progress.advance(sample, stage, len(results) / len(items), reads(result))
        except KilledWorker:
            raise CnvscaleError(
                f"{sample or 'the run'}: workers died in the {stage} stage; give them more memory, and run again"
            ) from None
        except (CancelledError, OSError):
            self.check()
            if self.client.status == "running":
                raise
            self.stop(CnvscaleError(SCHEDULER_LOST))
            self.check()
        finally:
            for future in futures:
                future.release()
        return [results[i] for i in range(len(items))]

    def _next_batch(self, finished: "queue.SimpleQueue[Future[Any]]") -> "list[Future[Any]]":
        while True:
            self.check()
            try:
                return [finished.get(timeout=0.2), *(finished.get() for _ in range(finished.qsize()))]
            except queue.Empty:
                if self.client.status != "running":
                    raise CancelledError from None

    def import_early(self, module: str) -> None:
        """Have a worker load a slow module beside other tasks, so that a later, lone task need not."""
        if module not in self._imported:
            self._imported.add(module)
            fire_and_forget(self.client.submit(_import, module, key=f"import-{uuid.uuid4().hex}"))

    def one(self, stage: str, function: Callable[[C, T], R], context: C, item: T, sample: str = "") -> R:
        return self.map(stage, function, context, [item], sample)[0]

    def each_sample(self, job: Callable[[str], R], names: Sequence[str]) -> dict[str, R]:
        """Run a job for every sample that has not failed, a few at a time, so that the scheduler holds few tasks.

        A fault fails that sample alone.
        """
        results: dict[str, R] = {}

        def attempt(name: str) -> None:
            try:
                self.check()
                results[name] = job(name)
            except CnvscaleError as error:
                self.check()
                self.fail(name, error)

        todo = [name for name in names if name not in self.failures]
        threads = sum(self.client.nthreads().values()) if len(todo) > 1 else 1
        with ThreadPoolExecutor(min(threads + 2, _MOST_SAMPLES_AT_ONCE), "cnvscale-sample") as pool:
            try:
                list(pool.map(attempt, todo))
            except BaseException as error:
                self.stop(error)
                raise
        return {name: results[name] for name in todo if name in results}

    def fail(self, name: str, error: CnvscaleError) -> None:
        self.failures[name] = str(error)
        self.progress.fail(name, str(error))

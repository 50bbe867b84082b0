"""Run tasks on a Dask cluster, for many samples at a time."""

import importlib
import pickle
import queue
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import dask
import deflate
from distributed import Client, Future, KilledWorker, fire_and_forget

from cnvscale.errors import CnvscaleError, DamagedStoreError, UnexpectedError, attempt
from cnvscale.pipeline.cluster import SCHEDULER_LOST
from cnvscale.pipeline.progress import Progress, log
from cnvscale.pipeline.tasks import Held, Serial, Tasks

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

_MOST_SAMPLES_AT_ONCE = 48
# With so many samples for each thread, whole ones keep the cluster busy, and spare it a dozen tasks each.
_SAMPLES_A_THREAD = 2


@lru_cache(maxsize=8)
def _unpacked(packed: bytes) -> Any:
    return pickle.loads(deflate.gzip_decompress(packed))


def _packed(function: Callable[..., Any], context: object) -> bytes:
    return bytes(deflate.gzip_compress(pickle.dumps((function, context)), 1))


def _work(item: bytes, shared: bytes) -> Any:
    """Arguments travel as bytes: Dask then neither searches nor prints them, and what tasks share is packed once.

    A fault is a result, so that no worker logs a traceback for it.
    """
    function, context = _unpacked(shared)
    return attempt(function, context, pickle.loads(item))


def _combine(shared: bytes, *held: list[Any]) -> Any:
    function, context = pickle.loads(deflate.gzip_decompress(shared))
    faults = (part for parts in held for part in parts if isinstance(part, CnvscaleError))
    return next(faults, None) or attempt(function, context, *held)


def _whole(context: tuple[Callable[[Tasks, C, T], R], C], item: T) -> R:
    return context[0](Serial(), context[1], item)


def _import(module: str) -> None:
    importlib.import_module(module)


def _key(stage: str) -> str:
    return f"{stage}-{uuid.uuid4().hex[:24]}"


class Runner(Tasks):
    def __init__(self, client: Client, progress: Progress) -> None:
        self.client, self.progress = client, progress
        self.failures: dict[str, str] = {}
        self._imported: set[str] = set()
        self._stopped: BaseException | None = None
        self._submitting = threading.Lock()

    @cached_property
    def threads(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def stop(self, reason: BaseException) -> None:
        """End every stage, in every thread."""
        self._stopped = self._stopped or reason

    def check(self) -> None:
        if self._stopped:
            raise self._stopped

    def go_on_after(self, reason: BaseException) -> None:
        if isinstance(self._stopped, type(reason)):
            self._stopped = None

    @contextmanager
    def _connected(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except (CancelledError, OSError, RuntimeError):
            self.check()
            if self.client.status == "running":
                raise
            self.stop(CnvscaleError(SCHEDULER_LOST))
            self.check()

    @contextmanager
    def _submission(self) -> Iterator[None]:
        large_graphs = {"distributed.admin.large-graph-warning-threshold": "2GB"}
        with self._connected(), self._submitting, dask.config.set(large_graphs):
            yield

    def start(self, stage: str, function: Callable[[C, T], R], context: C, items: Sequence[T]) -> Held[R]:
        shared, key, packed = _packed(function, context), _key(stage), [pickle.dumps(item) for item in items]
        keys = [f"{key}{i:08x}" for i in range(len(items))]
        with self._submission():
            # Not as a keyword: Dask would make a large one a task named after it, which all stages then share.
            return Held(self.client.map(_work, packed, [shared] * len(items), key=keys, pure=False) if items else [])

    def combine(self, stage: str, function: Callable[..., R], context: object, *held: Held[Any]) -> R:
        shared, parts = _packed(function, context), [each.parts for each in held]
        with self._submission():
            last = Held[R]([self.client.submit(_combine, shared, *parts, key=f"{_key(stage)}{0:08x}", pure=False)])
        return self._gathered(stage, last)[0]

    def map(
        self,
        stage: str,
        function: Callable[[C, T], R],
        context: C,
        items: Sequence[T],
        on_each: Callable[[R, float], None] | None = None,
    ) -> list[R]:
        """For small results. `on_each` is told of each, with the share that is done."""
        return self._gathered(stage, self.start(stage, function, context, items), on_each)

    def one(self, stage: str, function: Callable[[C, T], R], context: C, item: T) -> R:
        return self.map(stage, function, context, [item])[0]

    def attempts(
        self, stage: str, function: Callable[[C, T], R], context: C, items: Sequence[T]
    ) -> list[R | CnvscaleError]:
        """As `map`, but a fault is its item's result."""
        results = dict(self._as_finished(stage, self.start(stage, function, context, items)))
        return [results[i] for i in range(len(items))]

    def _gathered(self, stage: str, held: Held[R], on_each: Callable[[R, float], None] | None = None) -> list[R]:
        results: dict[int, R] = {}
        for index, result in self._as_finished(stage, held):
            if isinstance(result, CnvscaleError):
                for future in held.parts:
                    future.release()
                raise result
            results[index] = result
            if on_each:
                on_each(result, len(results) / len(held.parts))
        return [results[i] for i in range(len(results))]

    def _as_finished(self, stage: str, held: Held[R]) -> Iterator[tuple[int, R | CnvscaleError]]:
        """Finished tasks are released at once, or a worker's death would run them again."""
        finished: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        waiting = {future.key: i for i, future in enumerate(held.parts)}
        try:
            with self._connected():
                for future in held.parts:
                    future.add_done_callback(finished.put)
                while waiting:
                    batch = self._next_batch(finished)
                    for future, result in zip(batch, self._results(stage, batch), strict=True):
                        future.release()
                        yield waiting.pop(future.key), result
        finally:
            for future in held.parts:
                future.release()

    def _results(self, stage: str, batch: "list[Future[Any]]") -> list[Any]:
        try:
            return list(self.client.gather(batch))
        except KilledWorker:
            if len(batch) > 1:
                return [self._results(stage, [future])[0] for future in batch]
            return [CnvscaleError(f"workers died in the {stage} stage; give them more memory, and run again")]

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
            with self._submission():
                fire_and_forget(self.client.submit(_import, module, key=f"import-{uuid.uuid4().hex}"))

    def each_sample(self, job: Callable[[str], R], names: Sequence[str]) -> dict[str, R]:
        """Lead a job from here for every sample that has not failed: a few at a time, so that the scheduler holds few
        tasks. A fault fails that sample alone."""
        results: dict[str, R] = {}

        def lead(name: str) -> None:
            self.check()
            result = attempt(job, name)
            self.check()
            results.update(self.sorted_out({name: result}))

        todo = [name for name in names if name not in self.failures]
        at_once = min(self.threads + 2, _MOST_SAMPLES_AT_ONCE) if len(todo) > 1 else 1
        with ThreadPoolExecutor(at_once, "cnvscale-sample") as pool:
            try:
                list(pool.map(lead, todo))
            except BaseException as error:
                self.stop(error)
                raise
        return {name: results[name] for name in todo if name in results}

    def whole_samples(
        self, stage: str, function: Callable[[Tasks, C, T], R], context: C, items: Mapping[str, T]
    ) -> dict[str, R]:
        """The same for a job that needs nothing from here. Of few samples, each is spread over the cluster."""
        names, results = [name for name in items if name not in self.failures], dict[str, R]()
        if len(names) < 2 or len(names) < _SAMPLES_A_THREAD * self.threads:
            return self.each_sample(lambda name: function(_OfSample(self, name), context, items[name]), names)
        held = self.start(stage, _whole, (function, context), [items[name] for name in names])
        for index, result in self._as_finished(stage, held):
            self.progress.advance(names[index], stage, 1)
            results |= self.sorted_out({names[index]: result})
        return {name: results[name] for name in names if name in results}

    def sorted_out(self, results: Mapping[str, R | CnvscaleError]) -> dict[str, R]:
        """Those that are no faults. The others fail their samples."""
        for name, result in results.items():
            if isinstance(result, CnvscaleError):
                self.fail(name, result)
        return {name: result for name, result in results.items() if not isinstance(result, CnvscaleError)}

    def fail(self, name: str, error: CnvscaleError) -> None:
        """Damage is the whole run's concern, as there may be more of it, and it may be mended."""
        if isinstance(error, DamagedStoreError):
            self.stop(error)
            raise error
        if isinstance(error, UnexpectedError):
            log.debug("%s: %s", name, error.traceback)
        self.failures[name] = str(error)
        self.progress.fail(name, str(error))


@dataclass(frozen=True)
class _OfSample(Tasks):
    """The cluster, with each stage noted as a sample's progress."""

    runner: Runner
    name: str

    def start(self, stage: str, function: Callable[[C, T], R], context: C, items: Sequence[T]) -> Held[R]:
        self.runner.progress.advance(self.name, stage)
        return self.runner.start(stage, function, context, items)

    def combine(self, stage: str, function: Callable[..., R], context: object, *held: Held[Any]) -> R:
        return self.runner.combine(stage, function, context, *held)

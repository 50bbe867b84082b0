"""Where each sample stands, for the terminal, the log and the dashboard."""

import logging
import threading
import time
from dataclasses import dataclass, field
from typing import Any

METADATA_KEY = "cnvscale-progress"
# The part of a sample's time that has passed when each stage starts and ends.
_SHARES = {
    "scan": (0.0, 0.86),
    "survey": (0.86, 0.88),
    "pool": (0.88, 0.92),
    "find": (0.92, 0.96),
    "call": (0.86, 0.96),
    "draw": (0.96, 0.99),
    "write": (0.96, 0.99),
    "done": (1.0, 1.0),
    "failed": (1.0, 1.0),
}
log = logging.getLogger("cnvscale")


@dataclass
class _Sample:
    stage: str = "waiting"
    share: float = 0.0
    reads: int = 0
    started: float = field(default_factory=time.monotonic)
    scan_seconds: float = 0.0
    failure: str = ""


def _seconds_left(share: float, started: float) -> float | None:
    return (time.monotonic() - started) * (1 - share) / share if share > 0.01 else None


class Progress:
    def __init__(self) -> None:
        self._samples: dict[str, _Sample] = {}
        self._lock = threading.Lock()
        self._started = time.monotonic()

    def expect(self, names: list[str]) -> None:
        with self._lock:
            self._samples |= {name: _Sample() for name in names}

    def advance(self, name: str, stage: str, done: float = 0.0, reads: int = 0) -> None:
        if (sample := self._samples.get(name)) is None:
            return
        if sample.stage == "waiting":
            sample.started = time.monotonic()
        if stage != sample.stage and stage in _SHARES:
            log.info("%s: %s", name, stage)
        start, end = _SHARES.get(stage, (0.0, 0.0))
        sample.stage, sample.share = stage, max(sample.share, start + done * (end - start))
        if reads:
            sample.reads += reads
            sample.scan_seconds = time.monotonic() - sample.started

    def fail(self, name: str, message: str) -> None:
        with self._lock:
            self._samples[name] = _Sample("failed", 1.0, failure=message)

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            samples = list(self._samples.items())
        share = sum(sample.share for _, sample in samples) / max(len(samples), 1)
        rows = [
            {
                "name": name,
                "stage": sample.stage,
                "share": sample.share,
                "reads_per_second": sample.reads / sample.scan_seconds if sample.scan_seconds else None,
                "seconds_left": _seconds_left(sample.share, sample.started),
                "failure": sample.failure,
            }
            for name, sample in samples
        ]
        return {"share": share, "seconds_left": _seconds_left(share, self._started), "samples": rows}

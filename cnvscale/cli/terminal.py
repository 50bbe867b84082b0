"""Progress and tables for the person or the log at the other end."""

import logging
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

_LOG_EVERY_SECONDS = 15


def printable(text: str) -> str:
    """Without the control characters by which a name could command the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.splitlines()))


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    cells = [[printable("-" if value is None else str(value)) for value in row] for row in [header, *rows]]
    widths = [max(len(row[i]) for row in cells) for i in range(len(header))]
    for row in cells:
        print("  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())


def _time_left(snapshot: dict[str, Any]) -> str:
    seconds = snapshot["seconds_left"]
    return f"{int(seconds) // 60}:{int(seconds) % 60:02d} left" if seconds else ""


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the progress bar replaces it to print above itself.
        clean = printable_lines if record.levelno == logging.DEBUG else printable  # a traceback has many
        print(clean(self.format(record)), file=sys.stderr, flush=True)


@contextmanager
def showing_progress() -> Iterator[Callable[[dict[str, Any]], None]]:
    """A bar on a terminal; plain log lines in a pipe or a file."""
    log, handler, on_terminal = logging.getLogger("cnvscale"), _Lines(), sys.stderr.isatty()
    handler.setFormatter(
        logging.Formatter("%(message)s" if on_terminal else "%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    if log.level != logging.DEBUG:
        log.setLevel(logging.WARNING if on_terminal else logging.INFO)
    log.addHandler(handler)
    try:
        with _bar() if on_terminal else _log_lines(log) as watcher:
            yield watcher
    finally:
        log.removeHandler(handler)


@contextmanager
def _log_lines(log: logging.Logger) -> Iterator[Callable[[dict[str, Any]], None]]:
    last = time.monotonic()

    def watch(snapshot: dict[str, Any]) -> None:
        nonlocal last
        if time.monotonic() > last + _LOG_EVERY_SECONDS:
            last = time.monotonic()
            log.info("%.0f%% done %s", 100 * snapshot["share"], _time_left(snapshot))

    yield watch


@contextmanager
def _bar() -> Iterator[Callable[[dict[str, Any]], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    texts = [TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[left]}")]
    columns = texts[0], BarColumn(), TaskProgressColumn(), texts[1]
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("starting", total=1, left="")

        def watch(snapshot: dict[str, Any]) -> None:
            active = [s for s in snapshot["samples"] if s["stage"] not in ("waiting", "done", "failed")]
            text = f"{active[0]['name']}: {active[0]['stage']}" if active else "working"
            more = f" (and {len(active) - 1} more)" if len(active) > 1 else ""
            bar.update(
                task,
                description=printable(text + more),
                completed=snapshot["share"],
                left=_time_left(snapshot),
                refresh=True,
            )

        yield watch

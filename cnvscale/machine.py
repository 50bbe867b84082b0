"""What this process may use of the machine: its cores, its memory, and its address space under `ulimit -v`."""

import ctypes
import math
import os
import re
import resource
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from cnvscale.errors import CnvscaleError

OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MB = 1 << 20
_LEAST_ADDRESS_SPACE = 900 * _MB  # the libraries and the threads of the smallest run take over 800 MB
_LEAST_ROOM = 48 * _MB  # for the 32 MB that OpenBLAS asks for until it gets them, and a thread's stack
_WATCH_SECONDS = 0.05
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # of glibc's malloc.h
# By default malloc hands large buffers back to the system at once, and fetching them again takes a tenth of a run.
KEPT_BYTES, LARGEST_KEPT_BUFFER = 128 * _MB, 32 * _MB


def _quota(group: Path) -> Iterator[int]:
    """In whole cores, by the files of cgroups v2 or v1. No quota is `max` in one and -1 in the other."""
    for names in ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"):
        with suppress(OSError, ValueError):
            quota, period = (int(word) for name in names for word in (group / name).read_text().split())
            if quota > 0:
                yield math.ceil(quota / period)


def _quotas() -> Iterator[int]:
    """Of this process's control group and of all above it, since each binds those below."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                for group in own, *own.parents:
                    yield from _quota(CGROUPS / controllers / group)


def allowed_cores(visible: int) -> int:
    """Those of the visible cores that SLURM and the control groups grant."""
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min([visible, *_quotas(), (granted.isdecimal() and int(granted)) or visible])


def _address_limit() -> int | None:
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def _too_little(limit: int) -> str:
    return (
        f"out of memory: the address space is limited to {limit // _MB:,} MB (ulimit -v); "
        f"raise the limit to {2 * max(limit, _LEAST_ADDRESS_SPACE) // _MB:,} MB or more, or lift it"
    )


def check_address_space() -> None:
    """Refuse a limit that no run fits in."""
    if (limit := _address_limit()) and limit < _LEAST_ADDRESS_SPACE:
        raise CnvscaleError(_too_little(limit))


def exit_if_out_of_address_space(status: int) -> None:
    """At once, since closing in good order needs new threads."""
    if limit := _address_limit():
        with suppress(OSError):
            peak = re.search(rb"VmPeak:\s*(\d+) kB", Path("/proc/self/status").read_bytes())
            if peak and int(peak[1]) * 1024 > limit - _LEAST_ROOM:
                os.write(sys.stderr.fileno(), f"cnvscale: error: {_too_little(limit)}\n".encode())
                os._exit(status)


def _set_malloc(option: int, value: int) -> None:
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(option, value)


def keep_freed_memory() -> None:
    if not _address_limit() and sys.platform == "linux":
        _set_malloc(_M_TRIM_THRESHOLD, KEPT_BYTES)
        _set_malloc(_M_MMAP_THRESHOLD, LARGEST_KEPT_BUFFER)


def guard_address_space(status: int) -> None:
    """Under a limit, spare the space and exit near its end: there Dask waits for ever for a thread that never ran."""
    if not _address_limit() or sys.platform != "linux":
        return
    # Else malloc reserves 64 MB for each thread, which doubles what a run needs. The variable is for the workers.
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")
    _set_malloc(_M_ARENA_MAX, 1)

    def watch() -> None:
        while True:
            exit_if_out_of_address_space(status)
            time.sleep(_WATCH_SECONDS)

    threading.Thread(target=watch, name="cnvscale-memory", daemon=True).start()

"""The remote chunks that this process last wrote or read. Four stages in a row ask for the same ones."""

import threading
from collections import OrderedDict

from cnvscale.storage import Location

_MOST_BYTES = 128 << 20
_kept: OrderedDict[tuple[str, int], bytes] = OrderedDict()
_size = 0
_lock = threading.Lock()


def find(file: Location, checksum: int) -> bytes | None:
    return _kept.get((file.url, checksum))


def keep(file: Location, checksum: int, data: bytes) -> None:
    global _size
    if file.remote:
        with _lock:
            _size += len(data) - len(_kept.pop((file.url, checksum), b""))
            _kept[file.url, checksum] = data
            while _size > _MOST_BYTES:
                _size -= len(_kept.popitem(last=False)[1])

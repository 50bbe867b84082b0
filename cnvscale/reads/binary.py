"""Little-endian numbers and names out of byte arrays, for kernels. Callers check the bounds."""

import numpy as np

from cnvscale.arrays import Bytes, Ints
from cnvscale.jit import helper, kernel

_HASH_MASK = (1 << 55) - 1


# Unsigned indices spare the test for negative ones, so that the byte loads fuse into one.
@helper
def u16(data: Bytes, at: int) -> int:
    i = np.uint64(at)
    return np.int64(np.uint16(data[i] | (data[i + np.uint64(1)] << 8)))  # type: ignore[return-value]


@helper
def i32(data: Bytes, at: int) -> int:
    return np.int64(np.int32(u16(data, at) | (u16(data, at + 2) << 16)))  # type: ignore[return-value]


@helper
def u32(data: Bytes, at: int) -> int:
    return i32(data, at) & 0xFFFFFFFF


@helper
def i64(data: Bytes, at: int) -> int:
    return u32(data, at) | (i32(data, at + 4) << 32)


@helper
def number(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The value of the decimal digits here, and where they end."""
    value = 0
    while at < end and 48 <= data[at] <= 57:
        value = min(value * 10 + data[at] - 48, 1 << 32)
        at += 1
    return value, at


@helper
def hash_until(data: Bytes, at: int, end: int, stop: int) -> tuple[int, int]:
    """The hash of the bytes before `stop`, and where they end."""
    value = 0
    while at < end and data[at] != stop:
        value = (value * 131 + data[at]) & _HASH_MASK
        at += 1
    return value, at


@helper
def look_up(table: Ints, key: int) -> int:
    """The index that `name_table` gave the name with this hash, or -1."""
    low, high = 0, table.shape[1]
    while low < high:
        middle = (low + high) // 2
        if table[0, middle] < key:
            low = middle + 1
        else:
            high = middle
    return table[1, low] if low < table.shape[1] and table[0, low] == key else -1


def name_table(names: list[str]) -> Ints:
    """Sorted hashes over the indices of their names."""
    text = np.frombuffer("".join(f"{name}\0" for name in names).encode(), np.uint8)
    hashes = np.zeros(len(names), np.int64)
    _hash_names(text, hashes)
    order = np.argsort(hashes)
    return np.stack([hashes[order], order])


@kernel
def _hash_names(text: Bytes, hashes: Ints) -> None:
    end = -1
    for i in range(len(hashes)):
        hashes[i], end = hash_until(text, end + 1, len(text), 0)

"""BGZF: a series of gzip blocks of at most 64 KB that each state their size."""

import ctypes
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import deflate
import numpy as np
from deflate import _deflate

from cnvscale.arrays import Bytes
from cnvscale.jit import kernel
from cnvscale.reads.binary import u16, u32
from cnvscale.storage import Location

MAX_BLOCK = 1 << 16
_PIECE = 8 << 20
EOF_BLOCK = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
TEXT_A_BLOCK = 0xFF00  # as htslib has it
_HEAD = EOF_BLOCK[:16]  # up to the block's size
_BLOCK_TYPE = 0b110  # these bits of a deflate stream's first byte

_library = ctypes.CDLL(_deflate.__file__)
_library.libdeflate_alloc_decompressor.restype = ctypes.c_size_t
_library.libdeflate_free_decompressor.argtypes = [ctypes.c_size_t]
# decompressor, input, its size, output, its size, and where to put the size that came out (0: it must be exact)
gunzip = _library.libdeflate_gzip_decompress
gunzip.argtypes = [ctypes.c_size_t] * 6
gunzip.restype = ctypes.c_int


class BgzfError(Exception):
    pass


@contextmanager
def decompressor() -> Iterator[Any]:
    handle = _library.libdeflate_alloc_decompressor()
    try:
        yield handle
    finally:
        _library.libdeflate_free_decompressor(handle)


@kernel
def block_size(data: Bytes, at: int) -> int:
    """The size of the block that starts here; 0 if the data ends inside it; -1 if no block starts here."""
    if at + 12 > len(data):
        return 0
    if data[at] != 0x1F or data[at + 1] != 0x8B or data[at + 2] != 8 or not data[at + 3] & 4:
        return -1
    extra, extra_end = at + 12, at + 12 + u16(data, at + 10)
    if extra_end > len(data):
        return 0
    while extra + 6 <= extra_end:
        if u16(data, extra) == 0x4342 and u16(data, extra + 2) == 2:
            size = u16(data, extra + 4) + 1
            if at + size > len(data):
                return 0
            return size if at + size >= extra_end + 8 and u32(data, at + size - 4) <= MAX_BLOCK else -1
        extra += 4 + u16(data, extra + 2)
    return -1


def is_bgzf(data: bytes) -> bool:
    return data[:4] == b"\x1f\x8b\x08\x04" and block_size(np.frombuffer(data, np.uint8), 0) >= 0


def is_stored(data: bytes) -> bool:
    """Whether the first block is one without compression, as `samtools view -u` writes."""
    return data.startswith(_HEAD[:4]) and len(data) > len(_HEAD) + 2 and not data[len(_HEAD) + 2] & _BLOCK_TYPE


def compress(data: bytes, level: int) -> bytes:
    """As blocks, without the one that ends a file. pysam's writer is several times as slow."""
    parts: list[bytes | bytearray] = []
    for at in range(0, len(data), TEXT_A_BLOCK):
        packed = deflate.deflate_compress(text := data[at : at + TEXT_A_BLOCK], level)
        size = len(_HEAD) + 2 + len(packed) + 8
        parts += [_HEAD, struct.pack("<H", size - 1), packed, struct.pack("<II", deflate.crc32(text), len(text))]
    return b"".join(parts)


def blocks(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each whole block, inflated and checked, with the offset at which it ends."""
    view, at = np.frombuffer(data, np.uint8), 0
    while size := block_size(view, at):
        if size < 0:
            raise BgzfError
        block, at = data[at : at + size], at + size
        try:
            yield at, bytes(deflate.gzip_decompress(block)) if any(block[-4:]) else b""
        except (deflate.DeflateError, ValueError):
            raise BgzfError from None


def inflated(file: Location, size: int, starts: list[tuple[int, int]]) -> Iterator[bytes]:
    """The text of a bgzipped file. Notes in `starts` where each block starts."""
    at = text_at = 0
    while at < size:
        base = at
        for end, text in blocks(file.read(at, min(at + _PIECE, size))):
            starts.append((at, text_at))
            at, text_at = base + end, text_at + len(text)
            yield text
        if at == base:
            raise BgzfError

"""BAI, CSI and CRAI, each reduced to two step functions: where to start reading for a position, and where to stop.

A key is `contig << 32 | position`. An offset is virtual in a BAM and a container's first byte in a CRAM.
"""

import gzip
import io
import struct
import zlib
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Bytes, Ints, run_starts
from cnvscale.jit import kernel
from cnvscale.reads.binary import i32, i64, u32

MAX_INDEX = 1 << 29
CONTIG_END = (1 << 32) - 1


class BadIndexError(Exception):
    pass


@dataclass(frozen=True)
class Index:
    start_keys: Ints
    start_offsets: Ints  # every read that reaches the key or beyond lies at or after this offset
    stop_keys: Ints
    stop_offsets: Ints  # every read that starts before the key lies before this offset; one more than keys
    contigs: Ints  # those that have reads

    def ranges(self, starts: Ints, stops: Ints) -> Ints:
        """For intervals of keys, the intervals of offsets that hold their reads."""
        first = np.searchsorted(self.start_keys, starts, side="right") - 1
        last = np.searchsorted(self.stop_keys, stops)
        return np.column_stack([self.start_offsets[first.clip(0)], self.stop_offsets[last]])


@kernel
def _read_bins(data: Bytes, at: int, contigs: int, shift: int, depth: int, is_csi: bool, out: Ints) -> int:
    """Fill a row per bin: key, least offset of a read that reaches it, first and last offset. -1 if malformed."""
    rows, size = 0, len(data)
    for contig in range(contigs):
        if at + 4 > size:
            return -1
        bins, first_row = i32(data, at), rows
        at += 4
        for _ in range(bins):
            if at + (16 if is_csi else 8) > size:
                return -1
            number = u32(data, at)
            least = i64(data, at + 4) if is_csi else 0
            at += 16 if is_csi else 8
            chunks = i32(data, at - 4)
            if chunks < 0 or at + 16 * chunks > size:
                return -1
            level = 0
            while level <= depth and number >= 1 << (3 * level):
                number -= 1 << (3 * level)
                level += 1
            if level <= depth and chunks:  # beyond the deepest level lies only the bin of statistics
                first, last = i64(data, at), i64(data, at + 8)
                for chunk in range(at, at + 16 * chunks, 16):
                    first, last = min(first, i64(data, chunk)), max(last, i64(data, chunk + 8))
                out[rows, 0] = contig << 32 | min(number << (shift + 3 * (depth - level)), CONTIG_END - 1)
                out[rows, 1], out[rows, 2], out[rows, 3] = least, first, last
                rows += 1
            at += 16 * chunks
        if not is_csi:
            windows = i32(data, at) if at + 4 <= size else -1
            if windows < 0 or at + 4 + 8 * windows > size:
                return -1
            for row in range(first_row, rows):
                window = (out[row, 0] & CONTIG_END) >> 14
                if window < windows:
                    out[row, 1] = i64(data, at + 4 + 8 * window)
            at += 4 + 8 * windows
    return rows


def _gunzip(data: bytes) -> bytes:
    try:
        plain = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_INDEX + 1)
    except (OSError, EOFError, zlib.error):
        raise BadIndexError from None
    if len(plain) > MAX_INDEX:
        raise BadIndexError
    return plain


def parse_bam_index(data: bytes, contigs: int) -> Index | None:
    """None if it lists no read."""
    is_csi = data[:4] != b"BAI\1"
    shift, depth, at = 14, 5, 4
    try:
        if is_csi:
            data = data if data[:4] == b"CSI\1" else _gunzip(data)
            magic, shift, depth, extra = struct.unpack_from("<4sIII", data)
            if magic != b"CSI\1" or depth > 10 or shift + 3 * depth > 62:
                raise BadIndexError
            at = 16 + extra
        (listed,) = struct.unpack_from("<I", data, at)
    except struct.error:
        raise BadIndexError from None
    table = np.empty((len(data) // 24 + 1, 4), np.int64)
    if listed != contigs:
        raise BadIndexError
    rows = _read_bins(np.frombuffer(data, np.uint8), at + 4, contigs, shift, depth, is_csi, table)
    if rows < 0 or (table[:rows] < 0).any():
        raise BadIndexError
    if not rows:
        return None
    keys, least, first, last = table[np.argsort(table[:rows, 0], kind="stable")].T
    heads = run_starts(keys >> 32)
    present = keys[heads] >> 32
    start_keys = np.r_[present << 32, keys, present << 32 | CONTIG_END]
    start_offsets = np.r_[np.minimum.reduceat(first, heads), least, np.maximum.reduceat(last, heads)]
    order = np.argsort(start_keys, kind="stable")
    stop_offsets = np.minimum.accumulate(np.r_[first, last.max()][::-1])[::-1]
    return Index(start_keys[order], np.maximum.accumulate(start_offsets[order]), keys, stop_offsets, present)


def parse_cram_index(data: bytes, data_end: int) -> Index | None:
    """`data_end` is where the file's closing container starts."""
    try:
        rows = np.array(_gunzip(data).split(), np.int64).reshape(-1, 6)
    except (ValueError, OverflowError):
        raise BadIndexError from None
    if not len(rows):
        return None
    containers = np.unique(rows[:, 3])
    # The last slice ends where the data does, but for its container's header.
    slack = data_end - rows[:, 3:].sum(axis=1).max()
    if not 0 <= slack <= 4096 or containers[0] < 26 or containers[-1] >= data_end or rows[:, :3].max() >= CONTIG_END:
        raise BadIndexError
    rows = rows[rows[:, 0] >= 0]
    if not len(rows):
        return None
    contig, start, span, offset = rows[np.lexsort((rows[:, 1], rows[:, 0], rows[:, 3]))].T[:4]
    ends = np.r_[containers[1:], data_end][np.searchsorted(containers, offset)]
    keys = contig << 32 | (start - 1).clip(0)
    if (np.diff(keys) < 0).any():
        raise BadIndexError
    reach = np.maximum.accumulate(keys + span.clip(1))
    return Index(np.r_[0, reach], np.r_[offset, ends[-1]], keys, np.r_[offset[0], ends], np.unique(contig))

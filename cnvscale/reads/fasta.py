"""The reference, plain or bgzipped, read by byte ranges. A missing index is built in memory, never written."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from cnvscale.arrays import Bytes, Ints, running_total, union
from cnvscale.errors import CnvscaleError
from cnvscale.jit import kernel
from cnvscale.methods.normalise.masks import NO_GC
from cnvscale.reads import bgzf
from cnvscale.storage import Location

_PIECE = 8 << 20
_FIRST_PIECE = 1 << 16  # of a checksum; most chromosomes start with a gap
_SMALL = 256 << 20
_UPPER = bytes(range(256)).upper()
_BLANK = bytes(range(33))


@kernel
def _count_gc(data: Bytes, pieces: Ints, bin_size: int, out: Bytes) -> bool:
    """A piece: where its contig's first base would lie in the data, first and last base, bases and bytes a line,
    and its first bin in `out`. False if the bytes are not the bases that the index promises.
    """
    for p in range(len(pieces)):
        zero, first, last = pieces[p, 0], pieces[p, 1], pieces[p, 2]
        line, width, i = pieces[p, 3], pieces[p, 4], pieces[p, 5]
        begin = zero + first // line * width + first % line
        for start in range(first, last, bin_size):
            stop = min(start + bin_size, last)
            end = zero + (stop - 1) // line * width + (stop - 1) % line + 1
            if begin < 0 or end > len(data):
                return False
            strong = unknown = letters = np.uint32(0)
            for at in range(np.uint64(begin), np.uint64(end)):
                base = np.uint8(data[at] & 0xDF)
                strong = np.uint32(strong + np.uint32((base == 67) | (base == 71) | (base == 83)))  # C G S
                unknown = np.uint32(unknown + np.uint32(base == 78))
                letters = np.uint32(letters + np.uint32(base >= 65))
            if letters != stop - start:
                return False
            known = np.int64(letters) - np.int64(unknown)
            out[i] = (100 * np.int64(strong) + known // 2) // known if 2 * known > letters else NO_GC
            begin, i = end, i + 1
    return True


@dataclass(frozen=True)
class Fasta:
    file: Location
    size: int
    stamp: str
    names: list[str]
    layout: Ints  # per contig, as in a .fai: length, offset, bases a line, bytes a line
    blocks: Ints | None  # if bgzipped, as in a .gzi: each block's offset in the file and in the text

    @property
    def lengths(self) -> Ints:
        return self.layout[:, 0]

    def _offset(self, contigs: Ints, positions: Ints) -> Ints:
        _, offset, line, width = self.layout[contigs].T
        result: Ints = offset + positions // line * width + positions % line
        return result

    def _read(self, start: int, stop: int) -> bytes:
        if self.blocks is None:
            return self.file.read(start, stop)
        first = np.searchsorted(self.blocks[:, 1], start, side="right") - 1
        last = np.searchsorted(self.blocks[:, 1], stop)
        packed = self.file.read(int(self.blocks[first, 0]), int(np.r_[self.blocks[last : last + 1, 0], self.size][0]))
        try:
            text = b"".join(block for _, block in bgzf.blocks(packed))
        except bgzf.BgzfError:
            raise self._stale() from None
        return text[start - self.blocks[first, 1] : stop - self.blocks[first, 1]]

    def _gather(self, starts: Ints, stops: Ints) -> tuple[Bytes, Ints]:
        """The bytes of many ranges in few requests, and where each range starts among them."""
        near = 1 << 16 if self.file.remote or self.blocks is not None else 1 << 12
        if self.file.remote and self.size < _SMALL:
            near = 1 << 20  # a request costs about as much as a megabyte, and all there is to fetch is little
        merged = union(np.column_stack([starts, stops]), near)
        parts = list(self.file.each(lambda part: self._read(*part), merged.tolist()))
        if [len(part) for part in parts] != (merged[:, 1] - merged[:, 0]).tolist():
            raise self._stale()
        owner = np.searchsorted(merged[:, 0], starts, side="right") - 1
        places = running_total(merged[:, 1] - merged[:, 0], np.int64)[owner] + starts - merged[owner, 0]
        return np.frombuffer(b"".join(parts), np.uint8), places

    def _stale(self) -> CnvscaleError:
        return CnvscaleError(
            f"{self.file}: the text does not fit its index, or its lines differ in length; run samtools faidx on it"
        )

    def count_gc(self, contigs: Ints, starts: Ints, stops: Ints, bins: Ints, bin_size: int, out: Bytes) -> None:
        """Put the GC percentage of stretches of contigs into `out`, each from its bin on."""
        if not len(contigs):
            return
        first = self._offset(contigs, starts)
        data, places = self._gather(first - 1, self._offset(contigs, stops - 1) + 1)
        zero = places + 1 - (first - self.layout[contigs, 1])
        pieces = np.column_stack([zero, starts, stops, self.layout[contigs, 2:], bins])
        if (data[places[starts == 0]] != ord("\n")).any() or not _count_gc(data, pieces, bin_size, out):
            raise self._stale()

    def sequences(self, contigs: Ints, starts: Ints, stops: Ints) -> Iterator[bytes]:
        """Stretches of contigs, in capitals."""
        if not len(contigs):
            return
        first, last = self._offset(contigs, starts), self._offset(contigs, stops - 1) + 1
        data, places = self._gather(first, last)
        for place, size, length in np.column_stack([places, last - first, stops - starts]).tolist():
            text = data[place : place + size].tobytes().translate(_UPPER, _BLANK)
            if len(text) != length:
                raise self._stale()
            yield text

    def bases(self, contigs: Ints, positions: Ints) -> str:
        """One base at each place, as VCF allows it: A, C, G, T or N."""
        bases = np.full(len(contigs), ord("N"), np.uint8)
        # In batches, since nearby places are fetched with all that lies between them.
        known = np.flatnonzero(contigs >= 0)
        at = self._offset(contigs[known], positions[known])
        for batch in np.array_split(np.argsort(at), len(at) // 1024 + 1):
            data, places = self._gather(at[batch], at[batch] + 1)
            bases[known[batch]] = data[places] & 0xDF
        return np.where(np.isin(bases, list(b"ACGT")), bases, ord("N")).astype(np.uint8).tobytes().decode()

    def checksum(self, contig: int, *, unless_masked: bool = False) -> str | None:
        """The M5 of the SAM spec. With `unless_masked`, None as soon as an N is met."""
        start, last = self._offset(np.array([contig, contig]), np.array([0, self.lengths[contig] - 1])).tolist()
        digest = hashlib.md5(usedforsecurity=False)
        for at, stop in pairwise([start, *range(start + _FIRST_PIECE, last + 1, _PIECE), last + 1]):
            bases = self._read(at, stop).translate(_UPPER, _BLANK)
            if unless_masked and b"N" in bases:
                return None
            digest.update(bases)
        return digest.hexdigest()


def _build_index(pieces: Iterator[bytes]) -> list[list[Any]]:
    """The rows of a .fai."""
    rows: list[list[Any]] = []
    base, rest, in_sequence = 0, b"", False
    for piece in pieces:
        data, at = rest + piece, 0
        while at < len(data):
            if data[at] == ord(">") and not in_sequence:
                if (end := data.find(b"\n", at)) < 0:
                    break
                name = (data[at + 1 : end].split() or [b""])[0].decode(errors="replace")
                rows.append([name, 0, base + end + 1, 0, 0])
                at, in_sequence = end + 1, True
                continue
            end = data.find(b">", at)
            in_sequence, end = end < 0, len(data) if end < 0 else end
            if rows:
                row, text = rows[-1], data[at:end]
                if not row[4] and (newline := text.find(b"\n")) >= 0:
                    row[3], row[4] = row[1] + len(text[:newline].rstrip()), base + at + newline + 1 - row[2]
                row[1] += len(text) - text.count(b"\n") - text.count(b"\r")
            at = end
        base, rest = base + at, data[at:]
    return [[name, length, offset, line or length, width or length] for name, length, offset, line, width in rows]


def open_fasta(file: Location) -> Fasta:
    with ThreadPoolExecutor(1) as pool:
        indexed = pool.submit(file.read_beside, file.name + ".fai")
        size, stamp = file.stat()
        start = file.read(0, min(size, bgzf.MAX_BLOCK)) if size else b""
    packed = start[:2] == b"\x1f\x8b"
    if packed and not bgzf.is_bgzf(start):
        raise CnvscaleError(f"{file}: plain gzip cannot be read in parts; unpack it (gunzip), or pack it with bgzip")
    fai = indexed.result()
    gzi = file.read_beside(file.name + ".gzi") if packed else None
    try:
        if (
            not (next(bgzf.blocks(start), (0, b""))[1] if packed else start)
            .lstrip(b"\xef\xbb\xbf\r\n")
            .startswith(b">")
        ):
            raise CnvscaleError(f"{file}: this is not a FASTA; give the reference that the reads were aligned to")
        if fai is not None and (gzi is not None or not packed):
            rows: list[list[Any]] = [line.split("\t")[:5] for line in fai.decode().splitlines() if line]
            blocks = np.r_[0, 0, np.frombuffer(gzi[8:], "<i8")].reshape(-1, 2) if gzi else None
        else:
            found: list[tuple[int, int]] = []
            plain = (bytes(data) for _, data in file.stream(0, size))
            rows = _build_index(bgzf.inflated(file, size, found) if packed else plain)
            blocks = np.array(found) if packed else None
        layout = np.array([[int(value) for value in row[1:]] for row in rows], np.int64).reshape(len(rows), 4)
    except bgzf.BgzfError:
        raise CnvscaleError(f"{file}: a block is damaged or cut short; copy the file again") from None
    except (ValueError, OverflowError):
        raise CnvscaleError(f"{file}.fai: not a valid index; run samtools faidx on the FASTA") from None
    layout[:, 1:] = layout[:, 1:].clip(1)
    return Fasta(file, size, stamp, [str(row[0]) for row in rows], layout, blocks)

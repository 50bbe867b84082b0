"""Write a BAM of reads that align from end to end, whose records all have one size and so make an array."""

import gzip
import itertools
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam
from numpy.lib.stride_tricks import sliding_window_view

from cnvscale.arrays import Bytes, Ints, Records, running_total
from cnvscale.reads import bgzf
from cnvscale.simulate.sample import Library, Sequences, sam_header, write_sorted

_MAPQ, _BASE_QUALITY = 60, 30
_NAME_DIGITS = 7  # of 5 bits each
_BATCH = 10_000  # records that the processor's cache holds
_FOUR_BITS = bytes({65: 1, 67: 2, 71: 4, 84: 8}.get(letter, 15) for letter in range(256))
_PROPER_PAIR, _REVERSE, _MATE_REVERSE, _FIRST, _SECOND = 0x3, 0x10, 0x20, 0x40, 0x80


class Fragments(NamedTuple):
    haplotype: int
    contig: str
    starts: Ints  # fragments by reads, the left one first


def _layout(library: Library) -> np.dtype[np.void]:
    size = library.read_length
    return np.dtype(
        [
            *((name, "<i4") for name in ("size", "contig", "start")),
            ("name_size", "u1"),
            ("mapq", "u1"),
            *((name, "<u2") for name in ("bin", "operations", "flag")),
            *((name, "<i4") for name in ("length", "mate_contig", "mate_start", "span")),
            ("name", "u1", _NAME_DIGITS + 1),
            ("cigar", "<u4"),
            ("bases", "u1", (size + 1) // 2),
            ("qualities", "u1", size),
            ("tags", f"S{len(library.group.encode()) + 4}"),
        ]
    )


def _blank(library: Library) -> Records:
    """One record, with what all have in common."""
    record = np.zeros(1, _layout(library))
    record["size"], record["name_size"], record["mapq"] = record.itemsize - 4, _NAME_DIGITS + 1, _MAPQ
    record["operations"], record["cigar"], record["length"] = 1, library.read_length << 4, library.read_length
    record["qualities"], record["tags"] = _BASE_QUALITY, f"RGZ{library.group}".encode()
    record["mate_contig"] = record["mate_start"] = -1
    return record


def _index_bins(starts: Ints, size: int) -> Ints:
    """The smallest bin of a BAI that holds each read."""
    bins = np.zeros(len(starts), np.int64)
    for level, shift in enumerate(range(26, 13, -3), 1):
        bins = np.where(starts >> shift == (starts + size - 1) >> shift, (8**level - 1) // 7 + (starts >> shift), bins)
    return bins


def _base_pairs(haplotypes: Sequence[Sequences]) -> Bytes:
    """All haplotypes end to end. Each byte holds its base and the next, so a read is every other byte."""
    text = b"".join(bases for haplotype in haplotypes for bases in haplotype.values())
    codes = np.frombuffer(text.translate(_FOUR_BITS) + b"\0", np.uint8)
    return (codes[:-1] << 4 | codes[1:]).astype(np.uint8, copy=False)


def _misread(bases: Bytes, size: int, rate: float, rng: np.random.Generator) -> None:
    read, at = np.divmod(np.unique(rng.integers(len(bases) * size, size=rng.poisson(len(bases) * size * rate))), size)
    shift = 4 * (1 - at % 2)
    right = bases[read, at // 2] >> shift & 15
    turned = right << rng.integers(1, 4, len(read))
    np.bitwise_xor.at(bases, (read, at // 2), (((turned | turned >> 4) & 15 ^ right) << shift).astype(np.uint8))


def _batches(
    haplotypes: Sequence[Sequences],
    fragments: Sequence[Fragments],
    library: Library,
    error_rate: float,
    rng: np.random.Generator,
) -> Iterator[Records]:
    """Sorted."""
    size, blank, named = library.read_length, _blank(library), 0
    offsets = running_total(np.array([len(bases) for bases in haplotypes[0].values()]), np.int64)
    windows = sliding_window_view(_base_pairs(haplotypes), size)[:, ::2]
    for contig, name in enumerate(haplotypes[0]):
        if not (own := [each for each in fragments if each.contig == name]):
            continue
        mates = np.concatenate([each.starts for each in own])
        source = np.repeat([each.haplotype for each in own], [len(each.starts) for each in own])
        order = np.argsort(mates.ravel(), kind="stable")
        for first in range(0, len(order), _BATCH):
            fragment, side = np.divmod(order[first : first + _BATCH], mates.shape[1])
            records, starts = (
                blank.view(np.uint8)[None].repeat(len(side), 0).view(blank.dtype)[:, 0],
                mates[fragment, side],
            )
            records["contig"], records["start"], records["bin"] = contig, starts, _index_bins(starts, size)
            records["name"][:, :-1] = ord("A") + ((named + fragment)[:, None] >> 5 * np.arange(_NAME_DIGITS) & 31)
            records["flag"] = _REVERSE * (fragment % 2)
            if library.insert:
                strands, turn = np.where(side, _REVERSE, _MATE_REVERSE), np.where(side == fragment % 2, _FIRST, _SECOND)
                records["flag"], records["mate_contig"] = _PROPER_PAIR + strands + turn, contig
                records["mate_start"] = mates[fragment, 1 - side]
                records["span"] = (np.diff(mates[fragment])[:, 0] + size) * (1 - 2 * side)
            bases = windows[source[fragment] * offsets[-1] + offsets[contig] + starts]
            bases[:, -1] &= 0xF0 if size % 2 else 0xFF
            _misread(bases, size, error_rate, rng)
            records["bases"] = bases
            yield records
        named += len(mates)


def _head_and_records(header: str, lines: Sequence[str]) -> tuple[bytes, list[bytes]]:
    """As htslib encodes and sorts them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "part.bam"
        write_sorted(path, header, [])
        at = len(gzip.decompress(path.read_bytes()))
        write_sorted(path, header, lines)
        data = gzip.decompress(path.read_bytes())
    head, records = data[:at], []
    while at < len(data):
        records.append(data[at : at + 4 + int.from_bytes(data[at : at + 4], "little")])
        at += len(records[-1])
    return head, records


def _merged(batches: Iterator[Records], others: list[bytes]) -> Iterator[bytes]:
    places = np.array([struct.unpack_from("<ii", record, 4) for record in others], np.int64).reshape(-1, 2)
    keys, done = places[:, 0] << 32 | places[:, 1], 0
    for batch in batches:
        own = batch["contig"].astype(np.int64) << 32 | batch["start"]
        due = int(np.searchsorted(keys, own[-1]))
        first, *rest = np.split(batch, np.searchsorted(own, keys[done:due]))
        yield first.tobytes() + b"".join(a + b.tobytes() for a, b in zip(others[done:due], rest, strict=True))
        done = due
    yield b"".join(others[done:])


def write_reads(
    path: Path,
    haplotypes: Sequence[Sequences],
    fragments: Sequence[Fragments],
    lines: Sequence[str],
    library: Library,
    error_rate: float,
    rng: np.random.Generator,
) -> None:
    """Sorted and indexed. `lines` are further records in SAM, which get no errors."""
    head, others = _head_and_records(sam_header(haplotypes[0], [library], path.stem), lines)
    records = _merged(_batches(haplotypes, fragments, library, error_rate, rng), others)
    with path.open("wb") as file:
        for data in itertools.chain([head], records):
            file.write(bgzf.compress(data, level=1))
        file.write(bgzf.EOF_BLOCK)
    pysam.index(str(path))

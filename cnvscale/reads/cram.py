"""CRAM containers to BAM records, through the htslib that pysam ships.

htslib is called directly because pysam holds the GIL while it decodes. It never looks for a reference, and so
downloads none: either bases are not asked for, or it is given a FASTA that has every contig.
"""

import ctypes
import io
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pysam.libchtslib as libchtslib
from numpy.typing import NDArray

from cnvscale.arrays import Bytes, Ints
from cnvscale.jit import kernel
from cnvscale.storage import scratch_folder

EOF_CONTAINERS = {
    2: bytes.fromhex("0b000000ffffffff0fe0454f460000000001000001000606010001000100"),
    3: bytes.fromhex("0f000000ffffffff0fe0454f4600000000010005bdd94f0001000606010001000100ee63014b"),
}
# All but QNAME, SEQ, QUAL and TLEN. For TLEN, htslib would load the reference in slices that hold several contigs.
_OPTIONS = b"cram,decode_md=0,required_fields=0x18fe"
# With SEQ and QUAL. Slices reach beyond the bases that `partial_fasta` has, so the FASTA is checked beforehand.
_OPTIONS_WITH_BASES = b"cram,decode_md=0,required_fields=0x1efe,ignore_md5=1"
_RAW_SLICE_HEADER = b"\0\2"  # a block's method and content type
_CRC_SIZE, _MD5_SIZE = 4, 16
_BATCH = 1 << 20  # words
_MORE, _END, _DAMAGED, _TOO_LONG = range(4)


class CramError(Exception):
    pass


class LongRecordError(Exception):
    pass


def _bind(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, _library))


_library = ctypes.CDLL(libchtslib.__file__)
_pointer, _text, _int = ctypes.c_size_t, ctypes.c_char_p, ctypes.c_int
_parse_format = _bind("hts_parse_format", _int, ctypes.c_void_p, _text)
_open = _bind("hts_open_format", _pointer, _text, _text, ctypes.c_void_p)
_close = _bind("hts_close", _int, _pointer)
_set_reference = _bind("hts_set_fai_filename", _int, _pointer, _text)
_read_header = _bind("sam_hdr_read", _pointer, _pointer)
_header_text = _bind("sam_hdr_str", _text, _pointer)
_free_header = _bind("sam_hdr_destroy", None, _pointer)
_new_record = _bind("bam_init1", _pointer)
_free_record = _bind("bam_destroy1", None, _pointer)
_read_record = _bind("sam_read1", _int, _pointer, _pointer, _pointer)
_copy = ctypes.CFUNCTYPE(_pointer, _pointer, _pointer, _pointer)(ctypes.cast(ctypes.memmove, ctypes.c_void_p).value)  # type: ignore[arg-type]
_bind("hts_set_log_level", None, _int)(0)  # faults are reported by our own messages
_format, _format_with_bases = ctypes.create_string_buffer(64), ctypes.create_string_buffer(64)  # each an htsFormat
_parse_format(_format, _OPTIONS)
_parse_format(_format_with_bases, _OPTIONS_WITH_BASES)


@kernel
def _decode(
    read: Any, copy: Any, file: int, header: int, record: NDArray[np.uint32], out: NDArray[np.uint32]
) -> tuple[int, int]:
    """Write records in BAM's layout until a batch is full. `record` is htslib's bam1_t, as 32-bit words."""
    at = 0
    while at < _BATCH:
        status = read(file, header, record.ctypes.data)
        if status < 0:
            return _END if status == -1 else _DAMAGED, at
        name_size, operations, size = record[4] >> 16, record[5], record[16] - (record[4] >> 16)
        if operations > 0xFFFF or 4 * (at + 10) + size > 4 * len(out):
            return _TOO_LONG, at
        # A blank name of 1 to 4 bytes keeps each record on a word boundary.
        blank = 4 - size % 4
        out[at], out[at + 1], out[at + 2] = 32 + blank + size, record[2], record[0]
        out[at + 3], out[at + 4] = (record[3] >> 8 & 0xFF00) | blank, (record[4] & 0xFFFF) << 16 | operations
        out[at + 5], out[at + 6], out[at + 7], out[at + 8] = record[6], record[7], record[8], 0
        source = np.int64(record[14]) | np.int64(record[15]) << 32
        copy(out.ctypes.data + 4 * (at + 9) + blank, source + name_size, size)
        at += 9 + (blank + size) // 4
    return _MORE, at


@contextmanager
def partial_fasta(names: list[str], starts: Ints, lengths: Ints, bases: bytes) -> Iterator[str]:
    """A temporary reference that is true only in these bases. The contigs' starts are counted from the first.

    The rest is a hole in the file, which takes no space. So the real FASTA may be remote, and have other names.
    """
    inside = (starts < len(bases)) & (starts + lengths > 0)
    hole = -int(starts[inside].min(initial=0))
    offsets = np.where(inside, starts + hole, 0)
    rows = zip(names, lengths.tolist(), offsets.tolist(), strict=True)
    with scratch_folder() as folder:
        index = "".join(f"{name}\t{length}\t{offset}\t{length}\t{length + 1}\n" for name, length, offset in rows)
        (folder / "part.fa.fai").write_bytes(index.encode())
        with (folder / "part.fa").open("wb") as fasta:
            fasta.seek(hole)
            fasta.write(bases)
            fasta.truncate(int((offsets + lengths).max()))
        yield fasta.name


def _opened(path: str, stack: ExitStack, fasta: str | None = None) -> tuple[int, int]:
    if not (file := _open(path.encode(), b"r", _format_with_bases if fasta else _format)):
        raise CramError
    stack.callback(_close, file)
    if fasta and _set_reference(file, fasta.encode()):
        raise CramError
    if not (header := _read_header(file)):
        raise CramError
    stack.callback(_free_header, header)
    return file, header


def _number(stream: io.BytesIO, *, is_long: bool = False) -> int:
    """An ITF-8, whose first byte has a leading 1 for each that follows. An LTF-8 is only passed over."""
    first = stream.read(1)[0]
    more = min(8 - (first ^ 0xFF).bit_length(), 8 if is_long else 4)
    rest = int.from_bytes(stream.read(more))
    if more < 4:
        return (first & 0x7F >> more) << 8 * more | rest
    value = (first & 0xF) << 28 | rest >> 8 << 4 | rest & 0xF
    return value - (value >> 31 << 32)


def first_slice(container: bytes, version: int) -> tuple[int, int, int, str]:
    """Its contig, start and end, and the MD5 of the reference there. That is empty if the slice needs no FASTA."""
    stream = io.BytesIO(container[4:])

    def numbers(count: int) -> list[int]:
        return [_number(stream) for _ in range(count)]

    try:
        numbers(4)  # the contig, start, span and records of the whole container
        _number(stream, is_long=version > 2)  # the records before it
        _number(stream, is_long=True)  # its bases
        numbers(1)  # its blocks
        landmarks = numbers(_number(stream))
        stream.seek(landmarks[0] + _CRC_SIZE * (version > 2), io.SEEK_CUR)
        if stream.read(2) != _RAW_SLICE_HEADER:
            raise CramError
        numbers(3)  # the block's name and sizes
        contig, start, span, _records = numbers(4)
        _number(stream, is_long=version > 2)
        numbers(1)
        numbers(_number(stream))  # the names of the slice's blocks
        is_embedded, checksum = _number(stream) >= 0, stream.read(_MD5_SIZE)
    except (IndexError, ValueError):
        raise CramError from None
    is_given = len(checksum) == _MD5_SIZE and any(checksum) and not is_embedded
    return contig, start - 1, start - 1 + span, checksum.hex() if is_given else ""


def header_text(path: str) -> bytes:
    with ExitStack() as stack:
        return _header_text(_opened(path, stack)[1]) or b""


def bam_records(path: str, buffer: Bytes, fasta: str | None) -> Generator[int, None, None]:
    """Fill the byte buffer with one batch of whole records after another, and give the size of each.

    Without a FASTA, they have no bases.
    """
    with ExitStack() as stack:
        file, header = _opened(path, stack, fasta)
        address = _new_record()
        stack.callback(_free_record, address)
        record = np.ctypeslib.as_array((ctypes.c_uint32 * 20).from_address(address))
        status = _MORE
        while status == _MORE:
            status, words = _decode(_read_record, _copy, file, header, record, buffer.view(np.uint32))
            if status > _END:
                raise CramError if status == _DAMAGED else LongRecordError
            yield 4 * words

"""Open a BAM or CRAM with its index, refusing what cannot be read."""

import hashlib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from cnvscale.errors import CnvscaleError
from cnvscale.reads import bgzf, cram
from cnvscale.reads.header import FIRST_READ, MAX_HEADER, Header, from_bam, from_cram_text
from cnvscale.reads.index import BadIndexError, Index, parse_bam_index, parse_cram_index
from cnvscale.storage import Location, scratch_folder

INDEX_MARK = "##idx##"  # htslib's way to name an index: FILE##idx##INDEX
REINDEX = "index it again (samtools index)"
_PIECES, _PIECE, _LARGE_PIECE = 16, 1024, 8 << 20


@dataclass(frozen=True)
class Alignments:
    file: Location
    size: int
    cram_header: bytes  # the bytes before the first container; empty in a BAM
    cram_contigs: list[str] = field(default_factory=list)

    @contextmanager
    def as_cram_file(self, containers: Iterable[memoryview]) -> Iterator[str]:
        """A temporary CRAM that holds only these containers."""
        with scratch_folder() as folder:
            with (folder / "part.cram").open("wb") as part:
                part.write(self.cram_header)
                part.writelines(containers)
                part.write(cram.EOF_CONTAINERS[self.cram_header[4]])
            yield part.name

    def damaged(self, what: str) -> CnvscaleError:
        return CnvscaleError(
            f"{self.file}: {what}, so the file is damaged or its index is out of date; {REINDEX} or copy it again"
        )


def split_index(path: str) -> tuple[Location, Location | None]:
    file, _, index = path.partition(INDEX_MARK)
    return Location.of(file), Location.of(index) if index else None


def telling_bytes(file: Location, size: int) -> list[bytes]:
    """Pieces that tell this file from any other of its size.

    A change to compressed data moves all that follows it, so a few pieces do. Where the blocks are stored without
    compression it does not, and the checksums of the whole file take their place.
    """
    starts = sorted({max(size - _PIECE, 0) * i // _PIECES for i in range(_PIECES + 1)}) if size else []
    pieces = list(file.each(lambda at: file.read(at, min(at + _PIECE, size)), starts))
    if pieces and bgzf.is_stored(pieces[0]):
        whole = (file.read(at, min(at + _LARGE_PIECE, size)) for at in range(0, size, _LARGE_PIECE))
        # Not CRC-32, in which each block's own would cancel any change to its data.
        return [hashlib.sha1(data, usedforsecurity=False).digest() for data in whole]
    return pieces


def _first_text(start: bytes) -> bytes:
    if start[:2] != b"\x1f\x8b":
        return start
    try:
        if bgzf.is_bgzf(start):
            blocks = bgzf.blocks(start)
            text = b""
            while len(text) < 4 and (block := next(blocks, None)):
                text += block[1]
            return text
        return zlib.decompressobj(31).decompress(start, 4096)
    except (zlib.error, bgzf.BgzfError):
        return b""


def _refusal(file: Location, text: bytes) -> CnvscaleError:
    if file.name.endswith((".bai", ".csi", ".crai", ".fai")):
        cause = "this is an index; give only the BAM or CRAM, which it lies beside"
    elif text[:4] in (b"@HD\t", b"@SQ\t", b"@RG\t", b"@PG\t", b"@CO\t") or text.split(b"\n")[0].count(b"\t") >= 10:
        cause = "this is SAM text; convert it (samtools sort -o x.bam) and index it"
    elif text[:1] == b"@":
        cause = "this is FASTQ; align the reads first (bwa mem), then sort and index them"
    elif text[:1] == b">":
        cause = "this is FASTA; give it with -r, and a BAM or CRAM as the input"
    else:
        cause = "this is not a BAM or CRAM, or its first block is damaged; check the file (samtools quickcheck)"
    return CnvscaleError(f"{file}: {cause}")


def _read_index(file: Location, given: Location | None, endings: list[str]) -> tuple[Location, bytes]:
    if given:
        return given, given.read()
    stems = dict.fromkeys([file.name, file.name.rpartition(".")[0] or file.name])
    for name in (stem + ending for stem in stems for ending in endings):
        if (data := file.read_beside(name)) is not None:
            return file.sibling(name), data
    raise CnvscaleError(
        f"{file}: no index ({' or '.join(endings)}) can be read beside it; sort by coordinate and run samtools index"
    )


def open_alignments(file: Location, size: int, index_file: Location | None = None) -> tuple[Alignments, Header, Index]:
    if not size:
        raise CnvscaleError(f"{file}: the file is empty; copy or make it again")
    start, tail = file.each(lambda part: file.read(*part), [(0, min(FIRST_READ, size)), (max(size - 38, 0), size)])
    is_cram = start[:4] == b"CRAM" and size > 26
    if not is_cram and not (bgzf.is_bgzf(start) and _first_text(start)[:4] == b"BAM\1"):
        raise _refusal(file, _first_text(start))
    if is_cram and start[4] not in cram.EOF_CONTAINERS:
        raise CnvscaleError(f"{file}: CRAM {start[4]}.{start[5]} is not supported; convert it to CRAM 3")
    ending = cram.EOF_CONTAINERS[start[4]] if is_cram else bgzf.EOF_BLOCK
    # Writers differ in the four unused bits of the closing container's first number.
    if not tail.endswith((ending, ending[:8] + b"\xff" + ending[9:]) if is_cram else ending):
        raise CnvscaleError(f"{file}: the end-of-file marker is missing, so it is truncated; copy or make it again")

    try:
        if is_cram:
            index_file, data = _read_index(file, index_file, [".crai"])
            index = parse_cram_index(data, size - len(ending))
            length = int(index.start_offsets[0]) if index else 26
            if length > MAX_HEADER:
                raise cram.CramError
            alignments = Alignments(file, size, start[:length] if length <= len(start) else file.read(0, length))
            if index:
                with alignments.as_cram_file([]) as path:
                    header = from_cram_text(file, cram.header_text(path))
                alignments = replace(alignments, cram_contigs=header.names)
        else:
            alignments, header = Alignments(file, size, b""), from_bam(file, size, start)
            index_file, data = _read_index(file, index_file, [".bai", ".csi"])
            index = parse_bam_index(data, len(header.names))
        if index is None:
            raise CnvscaleError(f"{file}: its index lists no aligned read; align the reads, or {REINDEX}")
        furthest = max(index.start_offsets[-1], index.stop_offsets[-1]) >> (0 if is_cram else 16)
        if furthest > size or index.contigs[-1] >= len(header.names):
            raise BadIndexError
    except BadIndexError:
        raise CnvscaleError(f"{index_file}: not an index of {file.name} as it is now; {REINDEX}") from None
    except (bgzf.BgzfError, cram.CramError):
        raise Alignments(file, size, b"").damaged("the header cannot be read") from None
    return alignments, header, index

"""A VCF or BCF as text, in pieces of whole lines, and what its header says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cnvscale import bcf
from cnvscale.errors import CnvscaleError
from cnvscale.reads import bgzf
from cnvscale.storage import Location

_PIECE = 4 << 20
_FIXED_COLUMNS = 9  # CHROM to FORMAT


@dataclass(frozen=True)
class VcfHeader:
    samples: list[str]
    lengths: dict[str, int]  # of the contigs that state one
    has_depths: bool
    is_mutect: bool


def _unpacked(file: Location) -> Iterator[bytes]:
    size = file.stat()[0]
    start = file.read(0, min(size, bgzf.MAX_BLOCK)) if size else b""
    if bgzf.is_bgzf(start):
        try:
            if file.read(max(size - len(bgzf.EOF_BLOCK), 0), size) != bgzf.EOF_BLOCK:
                raise bgzf.BgzfError
            yield from bgzf.inflated(file, size, [])
        except bgzf.BgzfError:
            raise CnvscaleError(f"{file}: a block is damaged or cut short; copy the file again") from None
    elif start[:2] == b"\x1f\x8b":
        yield file.read_text().encode()
    elif size:
        yield from (bytes(data) for _, data in file.stream(0, size))


def _text(file: Location) -> Iterator[bytes]:
    parts = _unpacked(file)
    first = next(parts, b"")
    if first.startswith(bcf.MAGIC):
        yield from bcf.as_vcf(file)
    elif first.startswith(b"##fileformat=VCF"):
        yield first
        yield from parts
    else:
        raise CnvscaleError(f"{file}: this is not a VCF or BCF; give one with allele depths (FORMAT/AD)")


def pieces(file: Location) -> Iterator[bytes]:
    """Each ends in a line break."""
    pending = bytearray()
    for part in _text(file):
        pending += part
        if len(pending) >= _PIECE and (end := pending.rfind(b"\n") + 1):
            yield bytes(memoryview(pending)[:end])
            del pending[:end]
    yield bytes(pending) + b"\n"


def read_header(file: Location) -> VcfHeader:
    head = b""
    for piece in pieces(file):
        head += piece
        if re.search(rb"(?m)^(#CHROM|[^#\r\n])", piece):
            break
    if not (titles := re.search(rb"(?m)^#CHROM[^\r\n]*", head)):
        raise CnvscaleError(f"{file}: its header has no #CHROM line; check the file with bcftools view")
    text = head[: titles.start()].decode(errors="replace")
    contigs = re.findall(r"(?m)^##contig=<ID=([^,>]+).*?,\s*length=(\d{1,12})\b", text)
    return VcfHeader(
        titles[0].decode(errors="replace").split("\t")[_FIXED_COLUMNS:],
        {name: int(length) for name, length in contigs},
        "\n##FORMAT=<ID=AD," in text,
        "\n##source=Mutect" in text,
    )

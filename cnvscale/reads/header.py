"""What the header of a BAM or CRAM says: the contigs, the read groups and the sample."""

import re
import struct
from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Ints
from cnvscale.errors import CnvscaleError
from cnvscale.reads import bgzf
from cnvscale.storage import Location

MAX_HEADER = 1 << 28
MAX_NAME = 2000
MAX_CONTIGS = 2_000_000
MAX_BASES = 10**11
MAX_GROUPS = 10_000
FIRST_READ = 1 << 17

_SORT = "sort it by coordinate (samtools sort) and index it"


@dataclass(frozen=True)
class Header:
    names: list[str]
    lengths: Ints
    groups: list[str]
    sample: str | None
    checksums: dict[str, str]  # M5, by contig


def _lines(text: str, kind: str) -> list[dict[str, str]]:
    lines = re.findall(rf"^@{kind}\t([^\r\n]*)", text, re.MULTILINE)
    return [{field[:2]: field[3:] for field in line.split("\t")} for line in lines]


def _header(file: Location, text: str, names: list[str], lengths: list[int]) -> Header:
    if any(line.get("SO") == "queryname" for line in _lines(text, "HD")):
        raise CnvscaleError(f"{file}: the reads are sorted by name; {_SORT}")
    if not names:
        raise CnvscaleError(f"{file}: the header lists no contig, so the reads are unaligned; align them first")
    if len(set(names)) < len(names) or not 0 < min(lengths) <= max(lengths) < 1 << 31:
        raise CnvscaleError(f"{file}: the header repeats a contig or gives an impossible length; mend the header")
    if not all(re.fullmatch(r"[^\x00-\x20\x7f]+", name) for name in names) or max(map(len, names)) > MAX_NAME:
        raise CnvscaleError(f"{file}: a contig's name is empty, too long or holds white space; mend the header")
    groups = _lines(text, "RG")
    sizes = ("contigs", len(names), MAX_CONTIGS), ("bases", sum(lengths), MAX_BASES)
    for what, count, limit in (*sizes, ("read groups", len(groups), MAX_GROUPS)):
        if count > limit:
            raise CnvscaleError(f"{file}: the header lists more than {limit:,} {what}; drop those you do not need")
    samples = sorted({group["SM"] for group in groups if group.get("SM")})
    if len(samples) > 1:
        raise CnvscaleError(
            f"{file}: holds {len(samples)} samples ({', '.join(samples[:3])}); give each its own file (samtools split)"
        )
    ids = [group.get("ID", "")[:1000] for group in groups]
    given = {line.get("SN", ""): line.get("M5", "").lower() for line in _lines(text, "SQ")} if "\tM5:" in text else {}
    checksums = {name: given[name] for name in names if re.fullmatch("[0-9a-f]{32}", given.get(name, ""))}
    return Header(names, np.array(lengths, np.int64), ids, samples[0] if samples else None, checksums)


def from_cram_text(file: Location, data: bytes) -> Header:
    text = data.decode(errors="replace")
    contigs = _lines(text, "SQ")
    names = [line.get("SN", "") for line in contigs]
    lengths = [int(line["LN"]) if re.fullmatch(r"[0-9]{1,12}", line.get("LN", "")) else 0 for line in contigs]
    return _header(file, text, names, lengths)


class _Inflated:
    """The start of a BGZF file, inflated as far as it is read."""

    def __init__(self, file: Location, size: int, start: bytes) -> None:
        self.file, self.size = file, size
        self.blocks, self.base, self.fetched = bgzf.blocks(start), 0, 0
        self.data, self.at = bytearray(), 0

    def take(self, count: int) -> bytes:
        if self.at + count > MAX_HEADER:
            raise CnvscaleError(f"{self.file}: the header is over {MAX_HEADER >> 20} MB or damaged; mend the header")
        while len(self.data) < self.at + count:
            if block := next(self.blocks, None):
                self.fetched = self.base + block[0]
                self.data += block[1]
            elif self.base < self.fetched < self.size:
                self.base = self.fetched
                self.blocks = bgzf.blocks(self.file.read(self.base, min(2 * self.base + FIRST_READ, self.size)))
            else:
                raise bgzf.BgzfError
        self.at += count
        return bytes(self.data[self.at - count : self.at])

    def number(self) -> int:
        return int(struct.unpack("<I", self.take(4))[0])


def from_bam(file: Location, size: int, start: bytes) -> Header:
    stream = _Inflated(file, size, start)
    stream.take(4)
    text = stream.take(stream.number()).decode(errors="replace")
    names, lengths = [], []
    for _ in range(min(stream.number(), MAX_CONTIGS + 1)):
        entry = stream.take(stream.number() + 4)
        names.append(entry[:-5].decode(errors="replace"))
        lengths.append(int.from_bytes(entry[-4:], "little"))
    return _header(file, text, names, lengths)

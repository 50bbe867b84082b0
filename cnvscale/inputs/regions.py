"""Intervals, from `chr:start-end`, a contig's name, a BED file, a VCF or a BCF."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cnvscale import bcf
from cnvscale.arrays import Ints
from cnvscale.errors import CnvscaleError, redacted
from cnvscale.genome import Genome, match_names
from cnvscale.inputs.table import lines_of, rows_of, whole_number
from cnvscale.storage import Location

_TO_THE_END = 1 << 40
_MOST_IN_A_LABEL = 3
_SPAN = re.compile(r"(.+):\s*([\d,_]+)\s*(?:-|\u2013|\.\.)\s*([\d,_]*)")


class Interval(NamedTuple):
    contig: str
    start: int
    end: int
    name: str
    where: str  # for messages


@dataclass(frozen=True)
class Regions:
    flat: Ints  # in the order given
    names: list[str]


def _record_end(position: int, ref: str, alts: str, info: str) -> int:
    """Of the reference that a record covers. An insertion or a breakend covers none, whatever its SVLEN."""
    tags = dict(re.findall(r"(?:^|;)(END|SVLEN|SVTYPE)=-?(\w+)", info))
    end, length = (whole_number(tags.get(name, "")) for name in ("END", "SVLEN"))
    kind = tags.get("SVTYPE")
    if kind in ("INS", "BND", "TRA") or re.search(r"[\[\]]|<(INS|BND|TRA)|^\.\w|\w\.$", alts):
        return position
    # Only a duplication that is spelled out as an insertion says where its bases come from.
    if all(alt.isalpha() and len(alt) > len(ref) for alt in alts.split(",")):
        return end if end and kind == "DUP" else position
    return end or position + (len(ref) - 1 or length or 0)


def _from_vcf(file: Location, lines: list[str]) -> Iterator[Interval]:
    for number, line in enumerate(lines, 1):
        if line.startswith("#") or not line.strip():
            continue
        fields = line.split("\t")
        if len(fields) < 8 or (position := whole_number(fields[1])) is None:
            raise CnvscaleError(f"{file}, line {number}: not a VCF record; check the file with bcftools view")
        if (stop := _record_end(position, fields[3], fields[4], fields[7])) > position:
            yield Interval(fields[0], position, stop, fields[2].strip("."), f"{file}, line {number}")


def bed_intervals(file: Location, lines: list[str]) -> Iterator[Interval]:
    """A row with one cell is a whole contig, as in Delly's exclusion lists."""
    lines = ["" if re.match(r'"?(#|track\s|browser\s)', line) else line for line in lines]
    started = False
    for number, cells in rows_of(file, lines):
        where = f"{file}, line {number}"
        cells = cells[next(i for i, cell in enumerate(cells) if cell) :]
        start, end = (whole_number(cell) for cell in [*cells, "", ""][1:3])
        if start is not None and end is not None:
            if end < start:
                raise CnvscaleError(f"{where}: the end {end} lies before the start {start}; swap them")
            started = True
            yield Interval(cells[0], start, end, [*cells, ""][3], where)
        elif not any(cells[1:]):
            whole = Interval(cells[0], 0, _TO_THE_END, "", where)
            yield whole if started else whole._replace(where="")
        elif started or start is not None or end is not None or re.match(r"-?\d", cells[1]):
            raise CnvscaleError(f"{where}: {' '.join(cells[:3])!r} is no interval; give contig, start and end in full")


def _from_file(file: Location) -> Iterator[Interval]:
    lines = lines_of(b"".join(bcf.as_vcf(file)).decode() if bcf.is_bcf(file) else file.read_text())
    return (_from_vcf if lines[0].startswith("##fileformat=VCF") else bed_intervals)(file, lines)


def _from_span(found: re.Match[str]) -> Interval:
    start, end = (int("0" + re.sub(r"\D", "", part)[:15]) for part in found.groups()[1:])
    if found[3] and end < start:
        raise CnvscaleError(f"region {found[0]}: the end lies before the start; write contig:start-end")
    return Interval(found[1], max(start - 1, 0), end if found[3] else _TO_THE_END, "", f"region {found[0]}")


def _from_text(text: str, genome: Genome, *, is_contig: bool) -> Iterator[Interval]:
    if is_contig:
        yield Interval(text, 0, _TO_THE_END, "", f"region {text}")
    elif "://" in text or os.path.exists(text) or re.search(r"\.(bed|[bv]cf|tsv|csv|txt|gz)$", text, re.IGNORECASE):
        yield from _from_file(Location.of(text))
    elif found := _SPAN.fullmatch(text):
        yield _from_span(found)
    elif match_names([contig := text.rpartition(":")[0]], genome.names)[0] >= 0:
        raise CnvscaleError(
            f"region {text}: needs a start and an end in bp; write it like {contig}:1,000,001-1,200,000"
        )
    else:
        raise CnvscaleError(
            f"region {text}: no such contig or file; write {genome.names[0]}, {genome.names[0]}:start-end or a BED"
        )


def reach_from_start(texts: Iterable[str]) -> dict[str, int]:
    """How far the regions cover each contig from its start, before the genome is known. Any text may name a contig."""
    reach = dict.fromkeys((text.strip() for text in texts), _TO_THE_END)
    files = [text for text in reach if "://" in text or os.path.isfile(text)]  # a pipe can be read only once
    intervals = [interval[:3] for text in files for interval in _from_file(Location.of(text))]
    spans = (found for text in reach if (found := _SPAN.fullmatch(text)))
    for contig, start, end in sorted([*intervals, *(_from_span(found)[:3] for found in spans)]):
        if start <= reach.get(contig, 0):
            reach[contig] = max(reach.get(contig, 0), end)
    return reach


def place(intervals: list[Interval], genome: Genome, label: str, *, strict: bool) -> Regions:
    """Unless `strict`, intervals on other contigs are passed over, as long as some remain."""
    contigs = match_names([interval.contig for interval in intervals], genome.names)
    bounds = np.array([interval[1:3] for interval in intervals], np.int64).reshape(-1, 2)
    clipped = bounds.clip(genome.origins[contigs, None], genome.lengths[contigs, None])
    good = (contigs >= 0) & (clipped[:, 1] > clipped[:, 0])
    for i in np.flatnonzero(~good) if strict else ():
        # An interval with no place of its own is a lone word above the table: a contig if known, else a title.
        if (interval := intervals[i]).where and interval.end > interval.start:
            if contigs[i] < 0:
                cause = f"there is no contig {interval.contig}; contigs are named like {genome.names[0]}"
            else:
                cause = f"it lies beyond the {genome.lengths[contigs[i]]:,} bp of {interval.contig}; check the build"
            raise CnvscaleError(f"{interval.where}: {cause}")
    if not good.any() and (intervals or strict):
        raise CnvscaleError(f"{label}: no interval lies on a contig such as {genome.names[0]}; check names and build")
    return Regions((clipped + genome.shifts[contigs, None])[good], [intervals[i].name for i in np.flatnonzero(good)])


def read_regions(
    texts: Iterable[str | os.PathLike[str]], genome: Genome, *, strict: bool = True, may_be_empty: bool = False
) -> Regions:
    given = [os.fspath(text).strip() for text in texts]
    named = zip(given, (match_names(given, genome.names) >= 0).tolist(), strict=True)
    intervals = [interval for text, is_contig in named for interval in _from_text(text, genome, is_contig=is_contig)]
    label = redacted(" ".join(given[:_MOST_IN_A_LABEL])) + " and more" * (len(given) > _MOST_IN_A_LABEL)
    return place(intervals, genome, label, strict=strict and bool(intervals if may_be_empty else given))

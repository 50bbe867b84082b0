"""Delimited text, as people and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

from cnvscale.errors import CnvscaleError
from cnvscale.storage import Location

_GROUPED = re.compile(r"\d{1,3}([,. '\u00a0\u202f\u2019])\d{3}(\1\d{3})*")


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def separator(lines: list[str]) -> str:
    """The separator that most lines hold, comments aside; a space stands for any white space."""
    filled = [line for line in lines[:200] if line.strip() and not line.lower().startswith("sep=")]
    rows = [line for line in filled if not line.startswith("#")] or filled
    counts = Counter({mark: sum(mark in line for line in rows) for mark in "\t;|,"})
    return next((mark for mark, count in counts.items() if count and 2 * count >= len(rows)), " ")


def rows_of(file: Location, lines: list[str], *, spaces: bool = True) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers. Unless `spaces`, a cell may hold spaces."""
    mark = separator(lines)
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter="\t" if mark == " " and not spaces else mark,
        skipinitialspace=mark != "\t",
    )
    try:
        for row in reader:
            if any(cells := [cell.replace("\u00a0", " ").strip() for cell in row]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise CnvscaleError(f"{file}, line {reader.line_num}: {error}; save it as a plain CSV or TSV") from None


def whole_number(text: str) -> int | None:
    """A position, with or without thousands separators. None if it is not one."""
    if re.fullmatch(r"\d{1,15}(\.00?)?", text, re.ASCII):
        return int(text.partition(".")[0])
    # R writes a round number as 1e+05, exactly. A spreadsheet's 1.2E+08 has lost digits, unless it shows them all.
    if found := re.fullmatch(r"\d(?:\.(\d{1,12}))?([eE])\+?(\d{1,2})", text, re.ASCII):
        exact = float(text) % 1 == 0 and (found[2] == "e" or len(found[1] or "") >= int(found[3]))
        return int(float(text)) if exact and int(found[3]) < 15 else None
    return int(re.sub(r"\D", "", text)) if _GROUPED.fullmatch(text) and len(text) < 20 else None


def column_name(text: str) -> str:
    return re.sub(r"[\s_-]+", "_", text.lstrip("#").strip().lower())

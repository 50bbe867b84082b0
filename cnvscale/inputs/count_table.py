"""A table of contig, start, end and values, as mosdepth, R and spreadsheets write it."""

import io
import re
from itertools import islice

import numpy as np
import pandas as pd

from cnvscale.arrays import Floats, Ints
from cnvscale.errors import CnvscaleError
from cnvscale.inputs.table import column_name, lines_of, rows_of, separator, whole_number
from cnvscale.storage import Location

_PLACE = ("contig", "chr", "chrom", "chromosome", "seqnames"), ("start", "chromstart"), ("end", "stop", "chromend")
_ANNOTATIONS = {"gc": "gc", "gc_content": "gc", "mappability": "mappability", "map": "mappability", "use": "use"}
_IGNORED = ("name", "id", "feature", "strand", "width", "bases", "blacklist", "residual")
_UNNAMED = ("", "count", "counts", "reads", "depth", "coverage", "value")
_MISSING = ("", "na", "nan", "n/a", "#n/a", "null", "none", ".", "-")
_LAST_COMMENTS = 10  # of a block of comments, the lines among which the titles may stand


def _without_preamble(text: str) -> tuple[int, str]:
    """How many lines of a SAM header, as GATK writes, or of comments stand above the table, and the rest."""
    found = re.match(rf"(?:@[A-Z][A-Z]\W.*\n)*+(?:#.*\n(?=(?:#.*\n){{{_LAST_COMMENTS}}}))*+", text)
    end = found.end() if found else 0
    return text.count("\n", 0, end), text[end:]


def _layout(file: Location, head: list[str]) -> tuple[int, list[str], list[int]]:
    """The lines above the first row of data, the titles of its columns, and which hold contig, start and end."""
    header: list[str] = []
    for number, cells in islice(rows_of(file, head), 100):
        roles, first = [column_name(title) for title in header], next(i for i, cell in enumerate(cells) if cell)
        named = [roles.index(name) for names in _PLACE for name in names if name in roles]
        place = named if len(named) == 3 else [first, first + 1, first + 2]
        if len(cells) > max(*place, 3) and None not in (whole_number(cells[place[1]]), whole_number(cells[place[2]])):
            return number - 1, header + [""] * (len(cells) - len(header)), place
        if len(named) < 3 and sum(map(bool, cells)) > 3:
            header = cells
    raise CnvscaleError(f"{file}: no row of contig, start, end and count; give a sample sheet with --samples")


def _decimal(cell: str) -> float | None:
    try:
        return float({"true": "1", "false": "0"}.get(cell, "nan" if cell in _MISSING else cell.replace(",", ".")))
    except ValueError:
        return None


def _numbers(file: Location, column: pd.Series, title: str, *, whole: bool | None) -> Floats | None:
    """None for a column of text. If `whole` is None, points and commas group digits only where all cells allow it."""
    if column.dtype.kind in "iufb":
        return np.asarray(column, float)
    codes, found = column.fillna("").astype(str).factorize()
    cells = [cell.strip() for cell in found]
    values: list[float | None] = [
        np.nan if cell.lower() in _MISSING and not whole else whole_number(cell) for cell in cells
    ]
    if whole is False or (whole is None and None in values):
        values = [_decimal(cell.lower()) for cell in cells]
    if None not in values:
        numbers: Floats = np.array(values, float)[codes]
        return numbers
    if not whole and all(value is None or np.isnan(value) for value in values):
        return None
    raise CnvscaleError(f"{file}: {cells[values.index(None)]!r} in column {title} is not a number; mend that cell")


def _frame(file: Location, text: str, mark: str, skipped: int, width: int, place: list[int]) -> pd.DataFrame:
    def read(dtype: object) -> pd.DataFrame:
        return pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if mark == " " else mark,
            names=range(width),
            skiprows=skipped,
            dtype=dtype,
            na_values=["", "NA"],
            keep_default_na=False,
            skipinitialspace=mark != "\t",
            low_memory=False,
        )

    try:
        frame = read({place[0]: str})
        # Unless the positions are plain, a point may group digits, and every cell is read as text.
        return frame if all(frame[column].dtype.kind == "i" for column in place[1:]) else read(str)
    except (ValueError, OverflowError) as error:
        raise CnvscaleError(f"{file}: {str(error).strip()}; give every row the same columns") from None


def read_table(
    file: Location, text: str, stem: str
) -> tuple[list[str], Ints, Ints, Ints, dict[str, Floats], dict[str, Floats]]:
    """The contigs; each row's contig, start and end; the samples' columns; and those of GC and the like."""
    above, text = _without_preamble(text)
    head = lines_of(text[: 1 << 20])[:200]
    skipped, titles, place = _layout(file, head)
    # Empty lines stand in for the preamble, so that a message has the right line number.
    frame = _frame(file, "\n" * above + text, separator(head), above + skipped, len(titles), place)
    names = frame[place[0]].fillna("").str.strip()
    is_bin = (names != "") & ~names.str.startswith("#")
    frame, (contig, contigs) = frame[is_bin], names[is_bin].factorize()
    if not len(contigs) or any(re.search(r"[\x00-\x20]", name) for name in contigs):
        raise CnvscaleError(f"{file}: a contig's name is missing or holds white space; keep only rows of bins")
    starts, ends = (
        np.asarray(_numbers(file, frame[i], name, whole=True))
        for i, name in zip(place[1:], ("start", "end"), strict=True)
    )
    if min(starts.min(), ends.min()) < 0 or max(starts.max(), ends.max()) >= 1 << 31:
        raise CnvscaleError(f"{file}: a position is negative or over 2 Gb; mend that row")
    # Tables from R count from 1 and include their ends, so that each bin starts one after the last has ended.
    steps = (starts[1:] - ends[:-1])[contig[1:] == contig[:-1]]
    if len(steps) and np.median(steps) == 1:
        starts = starts - 1

    samples: dict[str, Floats] = {}
    annotations = {}
    columns = [
        i for i in frame.columns if i not in place and column_name(titles[i]) not in _IGNORED and frame[i].notna().any()
    ]
    for i in (i for i in columns if titles[i] or i > place[0]):
        role = column_name(titles[i])
        values = _numbers(file, frame[i], titles[i] or str(i + 1), whole=False if role in _ANNOTATIONS else None)
        if values is not None and role in _ANNOTATIONS:
            annotations[_ANNOTATIONS[role]] = values
        elif values is not None:
            name = titles[i] if role not in _UNNAMED else stem if stem not in samples else f"{stem}_{len(samples) + 1}"
            if name in samples:
                raise CnvscaleError(f"{file}: two columns are named {name!r}; give each sample its own name")
            samples[name] = values
    return list(contigs), contig, starts.astype(np.int64), ends.astype(np.int64), samples, annotations

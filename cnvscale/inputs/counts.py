"""Binned counts in place of alignments: fixed-step WIG, or a table of contig, start, end and values."""

import io
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from cnvscale.arrays import Array
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.inputs.table import column_name, lines_of, rows_of, separator, whole_number
from cnvscale.storage import Location

MAX_BINS = 200_000_000
_ENDING = re.compile(r"(\.(regions|reads|rd|counts?))?\.(wig|bed|bedgraph|bg|tsv|csv|txt)(\.gz)?$", re.IGNORECASE)
_ANNOTATIONS = {"gc": "gc", "gc_content": "gc", "mappability": "mappability", "map": "mappability", "use": "use"}
_IGNORED = ("name", "id", "feature", "strand", "width", "bases", "blacklist", "residual")
_UNNAMED = ("", "count", "counts", "reads", "depth", "coverage", "value")
_MISSING = ("", "na", "nan", "n/a", "#n/a", "null", "none", ".", "-")


@dataclass(frozen=True)
class Binned:
    file: Location
    contigs: list[str]
    contig: Array  # per row
    starts: Array
    ends: Array
    samples: dict[str, Array]  # NaN where a value is missing
    annotations: dict[str, Array]

    def bins_on(self, genome: Genome) -> tuple[Array, Array]:
        """The rows that lie on the genome, and their bins."""
        contig = match_names(self.contigs, genome.names)[self.contig]
        rows = np.flatnonzero((contig >= 0) & (self.starts < genome.lengths[contig]))
        bins, off_grid = np.divmod(self.starts[rows] + genome.shifts[contig[rows]], genome.bin_size)
        if not len(rows) or off_grid.any() or _bin_size(self) != genome.bin_size:
            raise CnvscaleError(
                f"{self.file}: its bins do not all lie on one grid of {genome.bin_size:,} bp; bin all files alike"
            )
        if len(np.unique(bins)) < len(bins):
            raise CnvscaleError(f"{self.file}: lists a bin twice; keep one row for each")
        return rows, bins


def is_count_file(file: Location) -> bool:
    return _ENDING.search(file.name) is not None


def _bin_size(binned: Binned) -> int:
    return int((binned.ends - binned.starts).max())


def genome_of(tables: list[Binned]) -> Genome:
    first, size = tables[0], _bin_size(tables[0])
    lengths, origins = np.zeros(len(first.contigs), np.int64), np.zeros(len(first.contigs), np.int64)
    origins[first.contig] = first.starts % max(size, 1)
    for table in tables:
        contig = match_names(table.contigs, first.contigs)[table.contig]
        if (contig < 0).any():
            raise CnvscaleError(f"{table.file}: has contigs that {first.file.name} lacks; bin all files alike")
        np.maximum.at(lengths, contig, table.ends)
    short = first.ends - first.starts < size
    if size < 1 or (first.ends <= first.starts).any() or (short & (first.ends != lengths[first.contig])).any():
        raise CnvscaleError(f"{first.file}: the bins differ in size; count in bins of one size (mosdepth --by 1000)")
    if lengths.max() >= 1 << 31 or lengths.sum() // size > MAX_BINS:
        raise CnvscaleError(f"{first.file}: spans over {MAX_BINS:,} bins or 2 Gb of a contig; use larger bins")
    return Genome(first.contigs, lengths, origins, size)


def _read_wig(file: Location, text: str, stem: str) -> Binned:
    names: dict[str, int] = {}
    parts = []
    pieces = re.split(r"^[ \t]*fixedStep(.*)$", text, flags=re.MULTILINE | re.IGNORECASE)
    for declaration, body in zip(pieces[1::2], pieces[2::2], strict=True):
        fields = dict(re.findall(r"(\w+)=(\S+)", declaration))
        try:
            start, step = int(fields["start"]) - 1, int(fields.get("step", 1))
            values = np.array(re.sub(r"(?m)^(#|track|browser).*", "", body).replace("NA", "nan").split(), float)
            if not (0 <= start < 1 << 31 and 0 < step < 1 << 31):
                raise ValueError
            contig = names.setdefault(fields["chrom"], len(names))
        except (KeyError, ValueError):
            raise CnvscaleError(
                f"{file}: the block 'fixedStep{declaration[:80]}' is not valid; it needs chrom, start, step and numbers"
            ) from None
        starts = start + step * np.arange(len(values))
        parts.append((np.full(len(values), contig), starts, starts + step, values))
    contig_of, starts, ends, values = (np.concatenate(column) for column in zip(*parts, strict=True))
    if not len(values):
        raise CnvscaleError(f"{file}: holds no value; make the file again")
    return Binned(file, list(names), contig_of, starts, ends, {stem: values}, {})


def _numbers(file: Location, column: Any, name: str, *, positions: bool) -> Array:
    """Most columns are numbers already; the others are read cell by cell."""
    if column.dtype.kind in "iu" or (column.dtype.kind in "fb" and not positions):
        return np.asarray(column, float)
    codes, cells = column.fillna("").astype(str).factorize()
    values = np.empty(len(cells))
    for i, cell in enumerate(cell.strip().lower() for cell in cells):
        whole = whole_number(cell) if positions or name not in _ANNOTATIONS else None
        try:
            if whole is None and positions:
                raise ValueError
            plain = {"true": "1", "false": "0"}.get(cell, "nan" if cell in _MISSING else cell.replace(",", "."))
            values[i] = float(plain) if whole is None else whole
        except ValueError:
            raise CnvscaleError(f"{file}: {cell!r} in column {name} is not a number; mend that cell") from None
    return values[codes]


def _read_table(file: Location, text: str, stem: str) -> Binned:
    import pandas as pd  # only count tables need it

    head = lines_of(text[: 1 << 20])[:200]
    header: list[str] = []
    for number, cells in islice(rows_of(file, head), 100):
        skipped = number - 1
        margin = next(i for i, cell in enumerate(cells) if cell)
        if len(cells) > margin + 3 and None not in map(whole_number, cells[margin + 1 : margin + 3]):
            break
        header = cells if sum(map(bool, cells)) > 3 else header
    else:
        raise CnvscaleError(f"{file}: no row of contig, start, end and count; give such a table, or a fixed-step WIG")
    mark = separator(head)
    try:
        frame = pd.read_csv(
            io.StringIO(text),
            sep=r"\s+" if mark == " " else mark,
            header=None,
            names=range(max(len(cells), len(header))),
            skiprows=skipped,
            dtype={margin: str},
            na_values={column: [""] for column in range(max(len(cells), len(header)))},
            keep_default_na=False,
            skipinitialspace=mark != "\t",
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        raise CnvscaleError(f"{file}: {str(error).strip()}; give every row the same columns") from None
    names = frame[margin].str.strip()
    frame = frame[names.notna() & (names != "") & ~names.str.startswith("#", na=False)]
    contig, contigs = frame[margin].str.strip().factorize()
    if any(re.search(r"[\x00-\x20]", name) for name in contigs):
        raise CnvscaleError(f"{file}: a contig's name holds white space; keep only rows of bins under the header")
    starts, ends = (_numbers(file, frame[margin + i], n, positions=True) for i, n in ((1, "start"), (2, "end")))
    samples, annotations = {}, {}
    columns = [column for column in frame.columns[margin + 3 :] if frame[column].notna().any()]
    for column in columns:
        title = header[column] if column < len(header) else ""
        role = column_name(title)
        if role in _ANNOTATIONS:
            annotations[_ANNOTATIONS[role]] = _numbers(file, frame[column], role, positions=False)
        elif role not in _IGNORED:
            name = (
                title
                if role not in _UNNAMED
                else stem
                if header or len(columns) == 1
                else f"{stem}_{column - margin - 2}"
            )
            if name in samples:
                raise CnvscaleError(f"{file}: two columns are named {title!r}; give each sample its own name")
            samples[name] = _numbers(file, frame[column], title or str(column + 1), positions=False)
    # Tables from R count from 1 and include their ends, so that each bin starts one after the last has ended.
    if len(starts) > 1 and np.median(starts[1:] - ends[:-1]) == 1:
        starts -= 1
    if min(starts.min(), ends.min()) < 0:
        raise CnvscaleError(f"{file}: a position is negative; mend that row")
    return Binned(file, list(contigs), contig, starts.astype(np.int64), ends.astype(np.int64), samples, annotations)


def read_binned(file: Location) -> Binned:
    text, stem = file.read_text().replace("\r\n", "\n").replace("\r", "\n"), _ENDING.sub("", file.name)
    if re.search(r"^\s*variableStep", text[:100_000], re.MULTILINE):
        raise CnvscaleError(f"{file}: variableStep has no fixed bins; give a fixedStep WIG or a table")
    is_wig = re.search(r"^[ \t]*fixedStep", text[:100_000], re.MULTILINE | re.IGNORECASE)
    return (_read_wig if is_wig else _read_table)(file, text, stem)


def as_reads(values: Array, bin_size: int, label: str) -> Array:
    """Whole counts, -1 where missing. Fractions are mean depths, and become reads of 100 bp."""
    known = np.isfinite(values) & (values != -1)
    if (values[known] < 0).any():
        raise CnvscaleError(f"{label}: holds negative values; give read counts or depths, not log ratios")
    scale = 1 if (values[known] % 1 == 0).all() else bin_size / 100
    return np.where(known, np.rint(np.nan_to_num(values).clip(0, 2e9) * scale), -1).astype(np.int64)


def as_percent(values: Array, missing: int) -> Array:
    """From fractions or percentages."""
    known = np.isfinite(values) & (values >= 0)
    scale = 100 if values[known].max(initial=0) <= 1 else 1
    return np.where(known, np.rint(np.nan_to_num(values).clip(0, 100) * scale).clip(0, 100), missing).astype(np.uint8)

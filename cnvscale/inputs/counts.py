"""Binned counts in place of alignments: fixed-step WIG, or a table of contig, start, end and values."""

import re
from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Bytes, Flags, Floats, Ints, spread
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.storage import Location

MAX_BINS = 200_000_000
_ENDING = re.compile(r"(\.(regions|reads|rd|counts?))?\.(wig|bed|bedgraph|bg|tsv|csv|txt)(\.gz)?$", re.IGNORECASE)


@dataclass(frozen=True)
class Binned:
    file: Location
    contigs: list[str]
    contig: Ints  # per row
    starts: Ints
    ends: Ints
    samples: dict[str, Floats]  # NaN where a value is missing
    annotations: dict[str, Floats]

    def bins_on(self, genome: Genome) -> tuple[Ints, Ints]:
        """The rows that lie on the genome, and their bins. One that runs past its contig's end is only part full."""
        contig = match_names(self.contigs, genome.names)[self.contig]
        rows = np.flatnonzero((contig >= 0) & (self.ends <= genome.lengths[contig]))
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


def _is_last(binned: Binned) -> Flags:
    """The rows with which their contigs end."""
    lengths = np.zeros(len(binned.contigs), np.int64)
    np.maximum.at(lengths, binned.contig, binned.ends)
    last: Flags = binned.ends == lengths[binned.contig]
    return last


def _unmerged(binned: Binned) -> Binned:
    """A row for each bin, where equal neighbours share one, as in a bedGraph. Other uneven rows stay as they are."""
    widths = binned.ends - binned.starts
    inner = widths[~_is_last(binned)]
    if not len(inner) or widths.min() < 1:
        return binned
    # Longer runs of one value are rarer than shorter ones, so the commonest row is a single bin.
    found, rows = np.unique(inner, return_counts=True)
    size = int(found[rows.argmax()])
    equal = (binned.starts[1:] == binned.ends[:-1]) & (binned.contig[1:] == binned.contig[:-1])
    for values in (binned.samples | binned.annotations).values():
        equal &= values[1:] == values[:-1]
    # A writer that works in pieces leaves a few equal neighbours apart; one that never merges leaves them all.
    if size == 1 or (inner % size).any() or (widths >= 2 * size).sum() <= equal.sum():
        return binned
    bins = -(-widths // size)
    if bins.sum() > MAX_BINS:
        raise CnvscaleError(f"{binned.file}: spans over {MAX_BINS:,} bins; use larger bins")
    row, step = spread(np.zeros_like(bins), bins)
    starts = binned.starts[row] + step * size
    return replace(
        binned,
        contig=binned.contig[row],
        starts=starts,
        ends=np.minimum(starts + size, binned.ends[row]),
        samples={name: values[row] for name, values in binned.samples.items()},
        annotations={name: values[row] for name, values in binned.annotations.items()},
    )


def _without(binned: Binned, rows: Flags) -> Binned:
    return replace(binned, samples={name: np.where(rows, np.nan, values) for name, values in binned.samples.items()})


def read_binned(file: Location) -> Binned:
    """A contig's short last bin is missing: its count is low, and so is its mean depth, as no read crosses the end."""
    text, stem = file.read_text().replace("\r\n", "\n").replace("\r", "\n"), _ENDING.sub("", file.name)
    if re.search(r"^\s*variableStep", text[:100_000], re.MULTILINE):
        raise CnvscaleError(f"{file}: variableStep has no fixed bins; give a fixedStep WIG or a table")
    is_wig = re.search(r"^[ \t]*fixedStep", text[:100_000], re.MULTILINE | re.IGNORECASE)
    if is_wig:
        wig = _read_wig(file, text, stem)
        return _without(wig, _is_last(wig))  # a WIG does not say how long that bin is
    from cnvscale.inputs.count_table import read_table  # only tables need pandas

    table = _unmerged(Binned(file, *read_table(file, text, stem)))
    return _without(table, table.ends - table.starts < _bin_size(table))


def as_reads(values: Floats, bin_size: int, label: str) -> Ints:
    """Whole counts, -1 where missing. Fractions are mean depths, and become reads of 100 bp."""
    known = np.isfinite(values) & (values != -1)
    if (values[known] < 0).any():
        raise CnvscaleError(f"{label}: holds negative values; give read counts or depths, not log ratios")
    scale = 1 if (values[known] % 1 == 0).all() else bin_size / 100
    return np.where(known, np.rint(np.nan_to_num(values).clip(0, 2e9) * scale), -1).astype(np.int64)


def as_percent(values: Floats, missing: int) -> Bytes:
    """From fractions or percentages."""
    known = np.isfinite(values) & (values >= 0)
    scale = 100 if values[known].max(initial=0) <= 1 else 1
    return np.where(known, np.rint(np.nan_to_num(values).clip(0, 100) * scale).clip(0, 100), missing).astype(np.uint8)

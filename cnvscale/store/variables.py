"""A sample's arrays by name, wherever they lie, and its tables as records."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Ints, Records, running_total
from cnvscale.genome import Genome
from cnvscale.methods.alleles.snps import DEPTHS, NO_SNPS, SNP
from cnvscale.methods.events.evidence import ROW, read_places
from cnvscale.store.contents import ScanSummary
from cnvscale.store.group import Group
from cnvscale.store.schema import VARIABLES

Columns = dict[str, NDArray[Any]]
SUMMARY = ("insert_pairs", "faces_outward", "contig_has_reads", "tile_reads")


def names_along(dimension: str) -> list[str]:
    return [name for name, variable in VARIABLES.items() if variable.dimensions[0] == dimension]


def columns_of(table: str, rows: Records, genome: Genome) -> Columns:
    """A field `x` is the variable `table_x`. A flat start and end become a contig and positions on it."""
    columns = {f"{table}_{field}": rows[field] for field in rows.dtype.names or ()}
    if f"{table}_start" in columns:
        columns |= zip((f"{table}_{part}" for part in ("contig", "start", "end")), genome.locate(rows), strict=True)
    return columns


def rows_of(table: str, columns: Mapping[str, NDArray[Any]], dtype: np.dtype[np.void], genome: Genome) -> Records:
    fields = dtype.names or ()
    rows = np.empty(len(columns[f"{table}_{fields[0]}"]), dtype)
    for field in fields:
        shift = genome.shifts[columns[f"{table}_contig"]] if field in ("start", "end") else None
        rows[field] = columns[f"{table}_{field}"] if shift is None else columns[f"{table}_{field}"] + shift
    return rows


def snp_columns(snps: Records, genome: Genome) -> Columns:
    contig = genome.contig_of(snps["at"])
    places = {"snp_contig": contig, "snp_position": snps["at"] - genome.shifts[contig]}
    return places | {f"snp_{name}": snps[name] for name in DEPTHS}


def tile_of(flat: Ints, genome: Genome) -> Ints:
    tiles: Ints = (flat // genome.bin_size).clip(0, genome.bins - 1) // genome.tile
    return tiles


class Variables(ABC):
    """The stages read a sample through this alone, so they work on the store and on a Dataset alike."""

    def __init__(self, genome: Genome, totals: dict[str, int], shapes: Mapping[str, Sequence[int]]) -> None:
        self.genome, self.totals, self.shapes = genome, totals, shapes

    @abstractmethod
    def read(self, names: Sequence[str], start: int = 0, stop: int | None = None) -> Columns:
        """A range along their first axis."""

    def __contains__(self, name: str) -> bool:
        return name in self.shapes

    def summary(self) -> ScanSummary:
        return ScanSummary(self.totals, *self.read(SUMMARY).values())

    @cached_property
    def _first_rows(self) -> dict[str, Ints]:
        """Of each tile, in the tables."""
        counts = self.read([name for name in ("tile_junctions", "tile_snps") if name in self])
        return {name: running_total(values, np.int64) for name, values in counts.items()}

    def _table(self, table: str, start: int, stop: int) -> Columns:
        first, last = self._first_rows[f"tile_{table}s"][[start // self.genome.tile, -(-stop // self.genome.tile)]]
        return self.read(names_along(table), int(first), int(last))

    def junctions(self, start: int, stop: int) -> Records:
        """The rows of the reads in a range of bins."""
        rows = rows_of("junction", self._table("junction", start, stop), ROW, self.genome)
        bins = read_places(rows) // self.genome.bin_size
        return rows[(bins >= start) & (bins < stop)]

    def snps(self, start: int, stop: int) -> Records:
        """Those of a range of bins, sorted."""
        if "tile_snps" not in self:
            return NO_SNPS
        columns = self._table("snp", start, stop)
        columns["snp_at"] = self.genome.shifts[columns["snp_contig"]] + columns["snp_position"]
        first, last = np.searchsorted(columns["snp_at"], np.array([start, stop]) * self.genome.bin_size)
        return rows_of("snp", columns, SNP, self.genome)[first:last]


class StoredVariables(Variables):
    def __init__(self, genome: Genome, scan: Group, others: list[Group]) -> None:
        self._scan = scan
        self._groups = {name: group for group in (scan, *others) for name in group.layouts}
        shapes = {name: group.layouts[name].shape for name, group in self._groups.items()}
        super().__init__(genome, scan.attributes["totals"], shapes)

    def read(self, names: Sequence[str], start: int = 0, stop: int | None = None) -> Columns:
        values = self._scan.folder.each(lambda name: self._groups[name].read(name, start, stop), names)
        return dict(zip(names, values, strict=True))

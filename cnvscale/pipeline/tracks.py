"""Read any range of a sample from the store as a corrected track. Halos are read from the store, not from tasks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, covered, painted, running_total
from cnvscale.genome import Genome
from cnvscale.methods.events import evidence
from cnvscale.methods.events.library import Library
from cnvscale.methods.normalise import masks
from cnvscale.methods.normalise.bias import HALO_CELLS
from cnvscale.methods.normalise.model import Model, PanelCells, corrected
from cnvscale.methods.normalise.survey import sequenced_tiles
from cnvscale.methods.normalise.track import Bins, Sums, Track
from cnvscale.store.contents import Fit, Reference, Sample, ScanSummary
from cnvscale.store.opening import panel_of, variables_of
from cnvscale.store.panels import SPAN, StoredPanel
from cnvscale.store.schema import REFERENCE, SAMPLE_TRACKS
from cnvscale.store.store import Store
from cnvscale.store.variables import Variables


def spans(bins: int) -> list[tuple[int, int]]:
    return [(at, min(at + SPAN, bins)) for at in range(0, bins, SPAN)]


class Measured(NamedTuple):
    """Over some intervals: the usable bins' sums; and all reads, with their MAPQ sum."""

    sums: Sums
    reads: Floats
    mapq_sum: Floats  # NaN for a count table

    def take(self, which: slice) -> "Measured":
        return Measured(self.sums.take(which), self.reads[which], self.mapq_sum[which])

    def copy(self) -> "Measured":
        """Of a slice, which would keep the whole alive."""
        return concatenate([self])


def concatenate(parts: list[Measured]) -> Measured:
    sums, reads, mapq_sum = zip(*parts, strict=True)
    return Measured(
        Sums.of(np.concatenate([part.rows for part in sums])), np.concatenate(reads), np.concatenate(mapq_sum)
    )


@dataclass(frozen=True)
class Reader:
    variables: Variables
    sample: Sample
    scan: ScanSummary
    has_gc: bool
    masked: Ints
    panel: StoredPanel | None

    @property
    def genome(self) -> Genome:
        return self.variables.genome

    @property
    def allele_source(self) -> str:
        """`scan`, `file`, or empty."""
        return "scan" if "mismatches" in self.variables else "file" if "tile_snps" in self.variables else ""

    def mismatches(self, start: int, stop: int) -> Ints | None:
        """Per bin. Only a scan gives them."""
        return self.variables.read(["mismatches"], start, stop)["mismatches"] if self.allele_source == "scan" else None

    @cached_property
    def library(self) -> Library:
        scan = self.scan
        limits, insert = evidence.library_sizes(scan.inserts, scan.outward)
        return Library(limits, scan.read_length, insert or scan.read_length, scan.reads_per_fragment)

    @cached_property
    def _typical(self) -> float:
        return sequenced_tiles(self.scan.tile_reads)[1] / self.genome.tile

    @cached_property
    def _weights(self) -> Ints:
        return masks.fragment_weights(self.library.read_length, self.library.insert, self.genome.bin_size)

    def widened(self, start: int, stop: int, halo: int) -> tuple[int, int]:
        """The range with a halo, which never crosses a contig's end."""
        genome = self.genome
        first, last = genome.contig_of_bin(np.array([start, stop - 1]))
        return max(start - halo, int(genome.offsets[first])), min(stop + halo, int(genome.offsets[last + 1]))

    def edges(self, start: int, stop: int) -> Ints:
        edges: Ints = np.r_[self.genome.pieces(start, stop)[1], stop] - start
        return edges

    def bins(self, start: int, stop: int, *, mapq: bool = False) -> Bins:
        low, high = self.widened(start, stop, masks.halo(self._weights, self._typical))
        mapq = mapq and bool(self.scan.totals)
        names = [*SAMPLE_TRACKS[: 2 + mapq], *(name for name in REFERENCE if name in self.variables)]
        raw = self.variables.read(names, low, high)
        gc = raw["bin_gc"] if "bin_gc" in raw else np.zeros(high - low, np.uint8)
        state, gc_class = masks.classify_bins(
            raw["reads"], raw["ambiguous_reads"], gc, self.edges(low, high), self._weights, self._typical
        )
        own = slice(start - low, stop - low)
        state, mappability = state[own], None
        if "bin_mappability" in raw:
            mappability = masks.apply_mappability(state, raw["bin_mappability"][own])
        if covered(self.masked, np.array([start]), np.array([stop]))[0]:
            state[painted(self.masked, start, stop)] = masks.EXCLUDED
        reads, ambiguous, mapq_sum = (
            raw["reads"][own],
            raw["ambiguous_reads"][own],
            raw["mapq_sum"][own] if mapq else None,
        )
        return Bins(start, self.edges(start, stop), reads, ambiguous, mapq_sum, state, gc_class[own], mappability)

    def panel_cells(self, start: int, stop: int) -> PanelCells | None:
        if self.panel is None:
            return None
        size = self.panel.cell
        first, last = max(start // size - HALO_CELLS, 0), (stop - 1) // size + 1 + HALO_CELLS
        return PanelCells(self.panel.read(first, last), np.arange(start, stop, dtype=np.int32) // size - first)

    def corrected(self, bins: Bins, model: Model) -> Track:
        return corrected(bins, self.genome, model, self.panel_cells(bins.start, bins.start + len(bins.reads)))

    def track(self, start: int, stop: int, model: Model) -> Track:
        return self.corrected(self.bins(start, stop), model)

    def measure(self, intervals: Ints, model: Model, *, mapq: bool = False) -> Measured:
        """Over bin intervals, a span at a time. Without `mapq`, only the sums are filled in."""
        sums, raw = np.zeros((len(intervals), len(Sums._fields))), np.zeros((2, len(intervals)))
        for start, stop in spans(self.genome.bins):
            inside = np.flatnonzero((intervals[:, 0] < stop) & (intervals[:, 1] > start))
            if not len(inside):
                continue
            parts = intervals[inside].clip(start, stop)
            start, stop = int(parts.min()), int(parts.max())
            if stop == start or not model.karyotype.contig_copies[self.genome.pieces(start, stop)[0]].any():
                continue
            bins = self.bins(start, stop, mapq=mapq)
            starts, stops = (parts - start).T
            sums[inside] += self.corrected(bins, model).sums(starts, stops).rows
            for row, values in zip(raw, (bins.reads, bins.mapq_sum) if mapq else (), strict=False):
                if values is not None:
                    totals = running_total(values.clip(0), np.int64)
                    row[inside] += totals[stops] - totals[starts]
        reads, mapq_sum = raw
        return Measured(Sums.of(sums), reads, mapq_sum if self.scan.totals else np.full(len(reads), np.nan))


@dataclass(frozen=True)
class Shelf:
    """All that a task needs to open any sample of a store."""

    store: Store
    reference: Reference

    def reader(self, sample: Sample, masked: Ints, panel: str) -> Reader:
        variables = variables_of(self.store, sample, self.reference)
        return Reader(
            variables, sample, variables.summary(), self.reference.has_gc, masked, panel_of(self.store, panel)
        )

    def fitted(self, sample: Sample, fit: Fit) -> Reader:
        return self.reader(sample, fit.masked, fit.panel)

"""Read any range of a sample from the store as a corrected track. Halos are read from the store, not from tasks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnvscale.arrays import Array, covered, painted, running_total
from cnvscale.methods import evidence, track
from cnvscale.methods.model import Model, sequenced_windows
from cnvscale.methods.track import Track
from cnvscale.store.contents import ReferenceSummary, Sample, ScanSummary
from cnvscale.store.schema import REFERENCE_TRACKS, SAMPLE_TRACKS
from cnvscale.store.store import Store

# Bins per task of the block stages. It does not follow the chunk size, so that no result can depend on that.
SPAN = 640_000


def spans(bins: int) -> list[tuple[int, int]]:
    return [(at, min(at + SPAN, bins)) for at in range(0, bins, SPAN)]


@dataclass(frozen=True)
class Bins:
    """A range of raw bins, sorted into usable and not."""

    start: int
    edges: Array
    reads: Array
    mapq_sum: Array | None
    state: Array
    gc_class: Array
    bias: Array | None


@dataclass(frozen=True)
class Reader:
    store: Store
    sample: Sample
    scan: ScanSummary
    reference: ReferenceSummary
    masked: Array
    bias: str

    @cached_property
    def limits(self) -> Array:
        return evidence.insert_limits(self.scan.inserts)

    @cached_property
    def insert(self) -> float:
        """The median insert, or the read length where there are no pairs."""
        pooled = self.scan.inserts.sum(axis=0)
        return float(evidence.histogram_quantiles(pooled, [0.5])[0]) if self.limits.any() else self.scan.read_length

    @cached_property
    def _typical(self) -> float:
        return sequenced_windows(self.scan.window_reads)[1] / self.store.genome.window

    @cached_property
    def _weights(self) -> Array:
        # A count table's reads are taken to be of the common kind.
        read_length, insert = (self.scan.read_length, self.insert) if self.scan.totals else (150, 350)
        return track.fragment_weights(read_length, insert, self.store.genome.bin_size)

    def widened(self, start: int, stop: int, halo: int) -> tuple[int, int]:
        """The range with a halo, which never crosses a contig's end."""
        genome = self.store.genome
        first, last = genome.contig_of_bin(np.array([start, stop - 1]))
        return max(start - halo, int(genome.offsets[first])), min(stop + halo, int(genome.offsets[last + 1]))

    def edges(self, start: int, stop: int) -> Array:
        return np.r_[self.store.genome.pieces(start, stop)[1], stop] - start

    def _shared_bias(self, start: int, stop: int) -> Array:
        first = start // SPAN
        names = [f"bias/{self.bias}/{span}" for span in range(first, (stop - 1) // SPAN + 1)]
        parts = [fields["bias"] for fields in self.store.root.each(self.store.required, names)]
        return np.concatenate(parts)[start - first * SPAN : stop - first * SPAN].astype(np.float32)

    def bins(self, start: int, stop: int, *, mapq: bool = False) -> Bins:
        low, high = self.widened(start, stop, track.ambiguity_reach(self._typical) + len(self._weights))
        checksums = dict(zip(SAMPLE_TRACKS[: 2 + mapq], self.scan.checksums.T, strict=False))
        checksums |= zip(REFERENCE_TRACKS, self.reference.checksums.T, strict=False)
        raw = self.store.read_tracks(low, high, self.sample, checksums)
        gc = raw["bin_gc"] if "bin_gc" in raw else np.zeros(high - low, np.uint8)
        state, gc_class = track.classify_bins(
            raw["reads"], raw["ambiguous_reads"], gc, self.edges(low, high), self._weights, self._typical
        )
        own = slice(start - low, stop - low)
        state, bias = state[own], self._shared_bias(start, stop) if self.bias else None
        if bias is not None:
            state[(bias == 0) & (state == track.USABLE)] = track.UNKNOWN
        if "bin_mappability" in raw:
            mappability = raw["bin_mappability"][own]
            state[(mappability < track.MIN_MAPPABILITY) & (state == track.USABLE)] = track.AMBIGUOUS
            bias = mappability / np.float32(100) * (1 if bias is None else bias)
        if covered(self.masked, np.array([start]), np.array([stop]))[0]:
            state[painted(self.masked, start, stop)] = track.EXCLUDED
        mapq_sum = raw["mapq_sum"][own].clip(0) if mapq else None
        return Bins(start, self.edges(start, stop), raw["reads"][own], mapq_sum, state, gc_class[own], bias)

    def corrected(self, bins: Bins, model: Model) -> Track:
        copies = model.copies(self.store.genome, bins.start, bins.start + len(bins.reads))
        curve = model.curve / np.float32(model.ploidy)
        return track.correct(bins.start, bins.edges, bins.reads, bins.state, bins.gc_class, curve, copies, bins.bias)

    def track(self, start: int, stop: int, model: Model) -> Track:
        return self.corrected(self.bins(start, stop), model)

    def sums(self, intervals: Array, model: Model, *, mapq: bool = False) -> Array:
        """Per bin interval: observed, expected and usable bins; with `mapq`, also all its reads and their MAPQ sum."""
        totals = np.zeros((len(intervals), 5 if mapq else 3))
        for start, stop in spans(self.store.genome.bins):
            inside = np.flatnonzero((intervals[:, 0] < stop) & (intervals[:, 1] > start))
            if not len(inside):
                continue
            parts = intervals[inside].clip(start, stop)
            start, stop = int(parts.min()), int(parts.max())
            if stop == start or not model.contig_copies[self.store.genome.pieces(start, stop)[0]].any():
                continue
            bins = self.bins(start, stop, mapq=mapq)
            starts, stops = (parts - start).T
            columns = list(self.corrected(bins, model).sums(starts, stops))
            if bins.mapq_sum is not None:
                raw = running_total(bins.reads.clip(0), np.int64), running_total(bins.mapq_sum, np.int64)
                columns += [values[stops] - values[starts] for values in raw]
            totals[inside] += np.column_stack(columns)
        if not self.scan.totals:
            totals[:, 4:] = np.nan  # a count table knows no MAPQ
        return totals

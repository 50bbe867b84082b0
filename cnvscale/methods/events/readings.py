"""What depth says about any stretch: its reads, the wave that its flanks show, and how far it can be trusted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, painted, quotient, run_sums, running_total
from cnvscale.methods.normalise.noise import Noise
from cnvscale.methods.normalise.track import Bins, Sums, Track
from cnvscale.methods.segment.pieces import cell_size

READING = np.dtype(
    [
        ("observed", "f8"),
        ("expected", "f8"),  # at the normal copy number
        ("bins", "f8"),
        ("offset", "f8"),  # the expected reads from the contig's start to the stretch's, and to its end
        ("end_offset", "f8"),
        ("wave", "f4"),
        ("explained", "f4"),
        ("doubt", "f4"),  # the features by which the SVM tells what to trust
        ("roughness", "f4"),
        ("unrest", "f4"),
        ("clipping", "f4"),
        ("misfit", "f4"),  # nats by which depth prefers other edges than the junction's
        ("lead", "f4"),  # log odds that a lone junction at an edge adds
        ("alleles", "f4"),  # log odds that alleles and mismatches add
        ("settled", "f4"),  # the odds of a segment that alleles and depth have settled together; else 0
        ("joined", "?"),  # proposed by junction reads
        ("is_level", "?"),  # from the large scale
        ("free_edges", "u1"),  # how many of its edges were chosen to fit the depth
    ]
)
# A window with no event in it.
NULL = np.dtype(
    [("octave", "u1"), ("score", "f4"), ("doubt", "f4"), ("roughness", "f4"), ("unrest", "f4"), ("clipping", "f4")]
)
OCTAVES = 32
# Enough to show a tail of one window in a few thousand.
_NULLS_PER_OCTAVE = 20_000
# Longer flanks would have less counting noise, but share less of the wave.
_FLANK_SIZES = 1
_SURROUNDINGS_BASES = 1000  # a fragment's reach, and as much again
_NEIGHBOURHOOD_BASES, _NEIGHBOURHOOD_BINS = 100_000, 20
_READ_BASES, _HOMOLOGY_BASES = 200, 20
_FEW_READS = 200  # so that two clipped reads among a few are no large share
_BEST_MAPQ = 60
_MOST_SQUARE = 9.0  # of a step between cells, so that roughness means many steps and not one


def sums_of(readings: Records) -> Sums:
    return Sums(readings["observed"], readings["expected"], readings["bins"])


def octave_of(size: Floats | Ints) -> Ints:
    return np.log2(np.maximum(size, 1)).astype(np.int64).clip(0, OCTAVES - 1)


def others_nearby(kind: Ints, kinds: int, octave: Ints, weights: Floats, fading: float) -> Floats:
    """For each candidate, the weight per octave of the others of its kind. Each octave further counts less."""
    near = fading ** np.abs(np.arange(OCTAVES)[:, None] - np.arange(OCTAVES)) * (1 - fading) / (1 + fading)
    counts = np.bincount(kind * OCTAVES + octave, weights, kinds * OCTAVES).reshape(kinds, OCTAVES) @ near
    others: Floats = (counts[kind, octave] - near[0, 0] * weights).clip(0)
    return others


def null_sizes(octave: Ints) -> Ints:
    """In bins: the middle of each octave."""
    return np.floor(2.0 ** (octave + 0.5)).astype(np.int64)


def null_strides(octave: Ints, usable_bins: float) -> Ints:
    return np.maximum(null_sizes(octave), int(usable_bins) // _NULLS_PER_OCTAVE)


def doubt_of(bins: Bins, track: Track, noise: Noise) -> Floats:
    """Per bin, from 0 to 1: how much of it is masked, noisy in the cohort, or short of the best MAPQ."""
    # A bin's weight already allows for some more noise than usual.
    doubt: Floats = (1 - 2 * quotient(track.expected, track.unmasked)).clip(0)
    if bins.mapq_sum is not None:
        lacking = (bins.reads - bins.mapq_sum / np.float32(_BEST_MAPQ)).astype(np.float32)
        doubt += lacking / np.maximum(bins.reads, np.float32(noise.reads_per_bin))
    return doubt.clip(0, 1)


@dataclass(frozen=True)
class Depth:
    """Some whole contigs. Stretches are given in the track's bins."""

    track: Track
    noise: Noise
    grid: Ints  # the edges of the cells
    cells: Sums  # against the segments
    loud: Ints  # sorted, disjoint intervals of cells that hold an event or an artefact
    crowd: Ints  # the loud pieces one by one, in order
    doubt: Floats  # per bin
    clips: Ints  # the flat places, in order, of reads that are clipped where others are too

    def _cells_at(self, bins: Ints) -> Ints:
        return np.searchsorted(self.grid, bins)

    @cached_property
    def _quiet(self) -> Floats:
        """Running totals of the cells that are not loud."""
        totals = np.zeros((len(self.grid), len(Sums._fields)))
        quiet = ~painted(self.loud, 0, len(self.grid) - 1)
        for column, values in zip(totals.T, self.cells, strict=True):
            np.cumsum(values * quiet, out=column[1:])
        return totals

    @cached_property
    def _doubts(self) -> Floats:
        return running_total(run_sums(self.doubt, self.grid[:-1]))

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        """Running totals of the squared scores of the steps into each cell, and of their number."""
        size = cell_size(self.noise.reads_per_bin)
        root, expected = np.sqrt(self.cells.ratio, dtype=np.float32), self.cells.expected.astype(np.float32)
        # Under an amplification, noise grows with the depth.
        expected = np.minimum(expected, np.float32(self.noise.reads_per_bin * size))
        precision = quotient(expected[1:] * expected[:-1], expected[1:] + expected[:-1])
        dispersion = np.float32(self.noise.dispersion(self.noise.typical(np.array([size])))[0])
        squares = np.minimum(
            4 * np.diff(root) ** 2 * precision / dispersion / np.maximum(root[1:] ** 2, 1), _MOST_SQUARE
        )
        return running_total(np.r_[np.float32(0), squares.round(3)]), running_total(np.r_[False, precision > 0])

    def _quiet_rows(self, first: Ints, last: Ints) -> Floats:
        """The rows of `Sums`, between the edges of cells."""
        return (self._quiet.take(last, axis=0) - self._quiet.take(first, axis=0)).round(3).clip(0)

    def read(self, starts: Ints, stops: Ints) -> Records:
        readings = np.zeros(len(starts), READING)
        sums, (low, high) = self.track.sums(starts, stops), self.track.contig_bounds(starts)
        readings["observed"], readings["expected"], readings["bins"] = sums
        readings["offset"], readings["end_offset"] = (self.track.sums(low, at).expected for at in (starts, stops))
        reach = _FLANK_SIZES * (stops - starts)
        inner = self._cells_at(starts), self._cells_at(stops)
        outer = self._cells_at(np.maximum(starts - reach, low)), self._cells_at(np.minimum(stops + reach, high))
        flanks = Sums.of(self._quiet_rows(outer[0], inner[0]) + self._quiet_rows(inner[1], outer[1]))
        readings["wave"], readings["explained"] = self.noise.from_flanks(sums.bins, flanks)

        margin = -(-_SURROUNDINGS_BASES // self.noise.bin_size)
        first, last = self._cells_at(np.maximum(starts - margin, low)), self._cells_at(np.minimum(stops + margin, high))
        readings["doubt"] = quotient(
            self._doubts[last] - self._doubts[first], self.grid[last] - self.grid[first]
        ).round(3)
        # Artefacts come in crowds.
        reach = np.maximum(stops - starts, max(_NEIGHBOURHOOD_BASES // self.noise.bin_size, _NEIGHBOURHOOD_BINS))
        middles = self.grid[self.crowd].sum(axis=1) // 2
        bounds = np.searchsorted(
            middles, [np.maximum(starts - reach, low), starts, stops, np.minimum(stops + reach, high)]
        )
        readings["unrest"] = bounds[1] - bounds[0] + bounds[3] - bounds[2]
        # The steps at a stretch's own edges are what an event should have.
        last = (inner[1] - 1).clip(0)
        first = np.minimum(inner[0] + 2, last)
        squares, count = (totals[last] - totals[first] for totals in self._steps)
        # A squared score has a variance of 2, and neighbours share a cell. Places also differ by a quarter in noise.
        readings["roughness"] = quotient(squares - count, np.sqrt(3 * count + (count / 4) ** 2)).round(3)
        return readings

    def clipping(self, starts: Ints, ends: Ints) -> Floats:
        """The share of clipped reads in and around flat intervals, apart from those that their own ends explain.

        Reads of a copy that the reference lacks pile up on its likeness, and are clipped where the two differ.
        """

        def within(low: Ints, high: Ints) -> Ints:
            return np.searchsorted(self.clips, high) - np.searchsorted(self.clips, low)

        count = within(starts - _READ_BASES, ends + _READ_BASES)
        count -= sum(within(at - _HOMOLOGY_BASES, at + _HOMOLOGY_BASES) for at in (starts, ends))
        reads = (ends - starts + 2 * _READ_BASES) / self.noise.bin_size * self.noise.reads_per_bin
        per_read: Floats = count.clip(0) / (reads + _FEW_READS)
        return per_read

    def nulls(self, usable_bins: float) -> Records:
        """Windows of each octave of size, at fixed places in a genome of so many usable bins."""
        octaves = np.arange(octave_of(np.diff(self.track.edges)).max() + 1)
        strides, start = null_strides(octaves, usable_bins), self.track.start
        places = [np.arange(-start % stride, len(self.track.state), stride) for stride in strides.tolist()]
        octave, starts = np.repeat(octaves, [len(found) for found in places]), np.concatenate(places)
        stops = starts + null_sizes(octave)
        fits = stops <= self.track.contig_bounds(starts)[1]
        octave, starts, stops = octave[fits], starts[fits], stops[fits]
        # On the cells' edges, as their sums are.
        first, last = self._cells_at(starts), self._cells_at(stops)
        starts, stops, sums = self.grid[first], self.grid[last], Sums.of(self._quiet_rows(first, last))
        held = (2 * sums.bins > stops - starts) & (sums.expected > 0)
        readings = self.read(starts[held], stops[held])
        nulls = np.zeros(len(readings), NULL)
        nulls["octave"] = octave[held]
        for name in "doubt", "roughness", "unrest":
            nulls[name] = readings[name]
        nulls["clipping"] = self.clipping(*((bins[held] + start) * self.noise.bin_size for bins in (starts, stops)))
        nulls["score"] = self.noise.score(sums.take(held), readings["wave"], readings["explained"])
        return nulls

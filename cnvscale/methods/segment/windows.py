"""Depth pooled in windows: the whole genome at a size that one task can hold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from cnvscale.arrays import Bytes, Flags, Floats, Ints, quotient, run_sums
from cnvscale.genome import Genome
from cnvscale.methods.normalise.noise import DISTINCT, HIGHEST_WAVE, Noise
from cnvscale.methods.normalise.track import EMPTY, Sums, Track
from cnvscale.methods.segment.pieces import partition

# A window is longer than most germline events, and has enough reads to show one copy in ten spreads.
_LEAST_BASES, _LEAST_READS = 12_000, 700
_PARTS = 16  # of a window, in which short events are sought
_LONGEST_LEFT_OUT = 3  # windows


def window_size(noise: Noise) -> int:
    """In bins; a power of two, like the sizes at which noise is measured."""
    return 1 << int(np.ceil(np.log2(max(_LEAST_BASES / noise.bin_size, _LEAST_READS / noise.reads_per_bin, 1))))


def windows_of(genome: Genome, start: int, stop: int, size: int) -> Ints:
    """The edges of the windows that start in a range of bins."""
    edges = genome.grid(max(start - size, 0), min(stop + size, genome.bins), size)
    return edges[np.searchsorted(edges, start) : np.searchsorted(edges, stop) + 1]


def pool(track: Track, gc_class: Bytes, noise: Noise, genome: Genome) -> Floats:
    """For each window of a track: the columns of `Sums`, and its GC. Spikes and short events are left out."""
    size, start, stop = window_size(noise), track.start, track.start + len(track.state)
    grid = genome.grid(start, stop, max(size // _PARTS, 1)) - start
    usable = track.expected > 0
    parts = Sums(*(run_sums(values, grid[:-1]) for values in (track.observed, track.expected, usable)))
    pieces = partition(parts, np.searchsorted(grid, track.edges), noise)
    stands_out = (np.abs(noise.score(pieces.sums)) >= DISTINCT) & (np.abs(pieces.sums.ratio - 1) > HIGHEST_WAVE)
    (low, high), first, last = track.contig_bounds(grid[pieces.starts]), grid[pieces.starts], grid[pieces.stops]
    short = (last - first < _LONGEST_LEFT_OUT * size) & (first > low) & (last < high)
    kept = np.repeat(~(stands_out & short), pieces.stops - pieces.starts)
    heads = np.searchsorted(grid, genome.grid(start, stop, size)[:-1] - start)
    *sums, gc = (run_sums(values * kept, heads) for values in (*parts, run_sums(gc_class * usable, grid[:-1])))
    return np.column_stack([*sums, quotient(gc, Sums(*sums).bins)])


@dataclass(frozen=True)
class Windows:
    """Side by side over the whole flat axis. None crosses a contig's end."""

    genome: Genome
    size: int
    sums: Sums
    gc: Floats  # the mean over the usable bins, in percent

    @classmethod
    def of(cls, genome: Genome, size: int, pooled: Floats) -> Self:
        *sums, gc = pooled.T
        return cls(genome, size, Sums(*sums), gc)

    @cached_property
    def edges(self) -> Ints:
        return self.genome.grid(0, self.genome.bins, self.size)

    @cached_property
    def middles(self) -> Ints:
        return (self.edges[:-1] + self.edges[1:]) // 2

    @cached_property
    def contigs(self) -> Ints:
        return self.genome.contig_of_bin(self.edges[:-1])

    @cached_property
    def contig_starts(self) -> Ints:
        """The first window of each contig, then the number of windows."""
        return np.searchsorted(self.edges, self.genome.offsets)

    @cached_property
    def filled(self) -> Flags:
        return self.sums.observed > EMPTY * self.sums.expected

    def against(self, level: Floats | float) -> "Windows":
        """Where the level is 0, the window is no longer usable."""
        used = np.asarray(level) > 0
        return Windows(self.genome, self.size, Sums(*(values * used for values in self.sums.against(level))), self.gc)

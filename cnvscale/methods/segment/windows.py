"""Depth pooled in windows: the whole genome at a size that one task can hold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints
from cnvscale.genome import Genome
from cnvscale.methods.normalise.noise import Noise
from cnvscale.methods.normalise.track import EMPTY, Sums

# A window is longer than most germline events, and has enough reads to show one copy in ten spreads.
_LEAST_BASES, _LEAST_READS = 12_000, 700


def window_size(noise: Noise) -> int:
    """In bins; a power of two, like the sizes at which noise is measured."""
    return 1 << int(np.ceil(np.log2(max(_LEAST_BASES / noise.bin_size, _LEAST_READS / noise.reads_per_bin, 1))))


def windows_of(genome: Genome, start: int, stop: int, size: int) -> Ints:
    """The edges of the windows that start in a range of bins."""
    edges = genome.grid(max(start - size, 0), min(stop + size, genome.bins), size)
    return edges[np.searchsorted(edges, start) : np.searchsorted(edges, stop) + 1]


@dataclass(frozen=True)
class Windows:
    """Side by side over the whole flat axis. None crosses a contig's end."""

    genome: Genome
    size: int
    sums: Sums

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
        return Windows(self.genome, self.size, Sums(*(values * used for values in self.sums.against(level))))

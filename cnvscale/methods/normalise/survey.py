"""The tiles from all over the genome that a sample's model is fitted on."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from cnvscale.arrays import Bytes, Flags, Floats, Ints, covered, painted, spread, union
from cnvscale.contigs import Roles
from cnvscale.genome import Genome
from cnvscale.methods.normalise.masks import EXCLUDED
from cnvscale.methods.normalise.track import Bins

_MOST_TILES = 600  # 60 Mb: enough for rare GC values, and quick
_STRAY_SHARE = 0.05
_STRAY_READS = 4


@dataclass(frozen=True)
class Survey:
    intervals: Ints
    reads: Ints
    mapq_sum: Ints
    state: Bytes
    gc_class: Bytes
    mappability: Floats

    @cached_property
    def bins(self) -> Ints:
        return spread(self.intervals[:, 0], self.intervals[:, 1])[1]

    def _excluding(self, bins: Flags) -> "Survey":
        return replace(self, state=np.where(bins, np.uint8(EXCLUDED), self.state))

    def without(self, intervals: Ints) -> "Survey":
        return self._excluding(covered(intervals, self.bins, self.bins + 1) > 0) if len(intervals) else self

    def on(self, contigs: Flags, genome: Genome) -> "Survey":
        return self._excluding(~contigs[genome.contig_of_bin(self.bins)])


def survey_of(bins: Bins, intervals: Ints) -> Survey:
    take = np.flatnonzero(painted(intervals, bins.start, bins.start + len(bins.reads)))
    mapq_sum = np.zeros(len(take), np.int32) if bins.mapq_sum is None else bins.mapq_sum[take]
    mappability = np.ones(len(take), np.float32) if bins.mappability is None else bins.mappability[take]
    return Survey(intervals, bins.reads[take], mapq_sum, bins.state[take], bins.gc_class[take], mappability)


def concatenate(parts: list[Survey]) -> Survey:
    return Survey(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Survey)))


def sequenced_tiles(tile_reads: Ints) -> tuple[Flags, float]:
    """Which tiles have more than stray reads, and the typical number of reads in one."""
    ordered = np.sort(tile_reads)
    # Roots, so that neither a host of strays nor one pile-up decides.
    weight = np.cumsum((np.sqrt(ordered) - np.sqrt(_STRAY_READS)).clip(0) + 1e-9 * (ordered > 0))
    typical = float(ordered[np.searchsorted(weight, weight[-1] / 2)])
    return tile_reads > _STRAY_SHARE * typical, typical


def _tiles_of(genome: Genome, contigs: Flags, count: int) -> Flags:
    bounds = genome.intervals_of(contigs) // genome.bin_size + np.array([0, genome.tile - 1])
    return painted(union(bounds // genome.tile), 0, count)


def basis(genome: Genome, roles: Roles, tile_reads: Ints) -> Flags:
    """The contigs that set the normal depth: the autosomes, unless the file has next to nothing else than X and Y."""
    reads = (
        tile_reads[_tiles_of(genome, contigs, len(tile_reads))].sum() for contigs in (roles.autosomes, ~roles.skipped)
    )
    return roles.autosomes if next(reads) > _STRAY_SHARE * next(reads) else ~roles.skipped


def choose_tiles(genome: Genome, tile_reads: Ints, contigs: Flags) -> Ints:
    """The bin intervals of sequenced tiles, spread evenly over some contigs."""
    tiles = np.flatnonzero(sequenced_tiles(tile_reads)[0] & _tiles_of(genome, contigs, len(tile_reads)))
    tiles = tiles[np.linspace(0, len(tiles) - 1, min(_MOST_TILES, len(tiles))).astype(int)]
    return union((np.column_stack([tiles, tiles + 1]) * genome.tile).clip(None, genome.bins))

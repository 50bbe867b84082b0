"""The contigs, laid end to end on one flat axis of bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from cnvscale.arrays import Flags, Ints, Records, running_total, spread, union

BIN_SIZE = 100

# By contig length: GRCh37, GRCh38 and CHM13 v2. From the Genome Reference and T2T consortia.
_PSEUDOAUTOSOMAL = {
    155_270_560: ("X", [(60_000, 2_699_520), (154_931_043, 155_260_560)]),
    59_373_566: ("Y", [(10_000, 2_649_520), (59_034_049, 59_363_566)]),
    156_040_895: ("X", [(10_000, 2_781_479), (155_701_382, 156_030_895)]),
    57_227_415: ("Y", [(10_000, 2_781_479), (56_887_902, 57_217_415)]),
    154_259_566: ("X", [(0, 2_394_410), (153_925_834, 154_259_566)]),
    62_460_029: ("Y", [(0, 2_458_320), (62_122_809, 62_460_029)]),
}


def plain_name(name: str) -> str:
    name = name.lower().removeprefix("chr")
    return "mt" if name == "m" else name


def match_names(names: Sequence[str], known: Sequence[str]) -> Ints:
    """The index of each name among the known ones, or -1. `chr1` is `1` unless both are known."""
    exact = {name: i for i, name in enumerate(known)}
    found = np.array([exact.get(name, -1) for name in names], np.int64)
    if (found < 0).any():
        loose = {plain_name(name): i for i, name in enumerate(known)}
        for i in np.flatnonzero(found < 0).tolist():
            found[i] = loose.get(plain_name(names[i]), -1)
    return found


@dataclass(frozen=True, eq=False)
class Genome:
    """A flat position is in bp along the bin axis: bin i covers i * bin_size up to (i + 1) * bin_size."""

    names: list[str]
    lengths: Ints
    origins: Ints  # where each contig's first bin starts; not 0 only in some count tables
    bin_size: int = BIN_SIZE

    @cached_property
    def offsets(self) -> Ints:
        """The first bin of each contig, then the number of bins."""
        return running_total(np.maximum(-((self.origins - self.lengths) // self.bin_size), 1), np.int64)

    @cached_property
    def shifts(self) -> Ints:
        """What to add to a position on each contig to make it flat."""
        shifts: Ints = self.offsets[:-1] * self.bin_size - self.origins
        return shifts

    @property
    def bins(self) -> int:
        return int(self.offsets[-1])

    @property
    def tile(self) -> int:
        """Bins in a tile, the unit in which coverage is summarised and surveyed."""
        return max(100_000 // self.bin_size, 50)

    @property
    def human_sex_contigs(self) -> dict[str, int]:
        """The contigs that have the length of a human X or Y."""
        found = np.flatnonzero(np.isin(self.lengths, list(_PSEUDOAUTOSOMAL)))
        return {_PSEUDOAUTOSOMAL[self.lengths[contig]][0]: int(contig) for contig in found[::-1]}

    def pseudoautosomal(self, contig: int) -> Ints:
        """Bin intervals."""
        # A count table knows its contigs' lengths only to within a bin.
        known = (
            found for length, found in _PSEUDOAUTOSOMAL.items() if abs(length - self.lengths[contig]) < self.bin_size
        )
        _, regions = next(known, ("", []))
        inside = np.array(regions, np.int64).reshape(-1, 2).clip(self.origins[contig], self.lengths[contig])
        return self.bins_of(inside + self.shifts[contig])

    def bins_of(self, flat: Ints) -> Ints:
        """The bin intervals that cover flat intervals."""
        return np.column_stack([flat[:, 0] // self.bin_size, -(-flat[:, 1] // self.bin_size)])

    def bins_within(self, flat: Ints) -> Ints:
        """The bin intervals that flat intervals cover whole."""
        return union(np.column_stack([-(-flat[:, 0] // self.bin_size), flat[:, 1] // self.bin_size]))

    def nearest_bins(self, calls: Records) -> Ints:
        """The bin interval of each row with a flat start and end: one bin at least, and on the same contig."""
        last = (calls["end"] - 1) // self.bin_size
        starts = np.minimum((calls["start"] + self.bin_size // 2) // self.bin_size, last)
        return np.column_stack([starts, np.maximum((calls["end"] + self.bin_size // 2) // self.bin_size, starts + 1)])

    def locate(self, calls: Records) -> tuple[Ints, Ints, Ints]:
        """The contig of each row with a flat start and end, and both on that contig."""
        contig = self.contig_of(calls["start"])
        return contig, calls["start"] - self.shifts[contig], calls["end"] - self.shifts[contig]

    def contig_of_bin(self, bins: Ints | int) -> Ints:
        return np.searchsorted(self.offsets, bins, side="right") - 1

    def contig_of(self, flat: Ints) -> Ints:
        return self.contig_of_bin(flat // self.bin_size)

    def pieces(self, start: int, stop: int) -> tuple[Ints, Ints, Ints]:
        """The contigs that a range of bins touches, with the first and last bin edge of each inside it."""
        contigs = np.arange(int(self.contig_of_bin(start)), int(self.contig_of_bin(stop - 1)) + 1)
        return contigs, self.offsets[contigs].clip(start), self.offsets[contigs + 1].clip(None, stop)

    def grid(self, start: int, stop: int, size: int) -> Ints:
        """Edges that cut a range of bins every `size` bins, counted from the start of each contig."""
        contigs, first, last = self.pieces(start, stop)
        zero = self.offsets[contigs]
        owner, step = spread((first - zero) // size, -((zero - last) // size))
        edges: Ints = np.r_[(zero[owner] + step * size).clip(start), stop]
        return edges

    def intervals_of(self, contigs: Flags) -> Ints:
        """Flat intervals."""
        return union(np.column_stack([self.offsets[:-1], self.offsets[1:]])[contigs] * self.bin_size)

    def groups(self, size: int) -> list[tuple[int, int]]:
        """Bin ranges of whole contigs, each of about `size` bins or one contig."""
        marks = np.arange(size, self.bins, size)
        after = np.searchsorted(self.offsets, marks)
        nearest = after - (self.offsets[after] - marks > marks - self.offsets[after - 1])
        return list(pairwise(np.unique(np.r_[0, self.offsets[nearest], self.bins]).tolist()))

    def same_as(self, other: "Genome") -> bool:
        return (
            (self.names, self.bin_size) == (other.names, other.bin_size)
            and np.array_equal(self.lengths, other.lengths)
            and np.array_equal(self.origins, other.origins)
        )

"""Give the allele kernels their reference and their buffers, and keep the positions that pass the rule."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Ints, Records
from cnvscale.genome import BIN_SIZE, Genome, match_names
from cnvscale.methods.alleles.snps import NO_SNPS, least_alt, new_snps
from cnvscale.reads import alleles
from cnvscale.reads.alleles import REACH, Pileup
from cnvscale.reads.fasta import Fasta


@dataclass(frozen=True)
class FlatReference:
    """A FASTA along the flat axis."""

    fasta: Fasta
    genome: Genome
    contigs: Ints  # for each contig of the genome, that of the FASTA, or -1

    def around(self, start: int, stop: int) -> bytes:
        """The bases of a range of bins and of REACH on each side, in capitals; N where there are none."""
        genome, low, high = self.genome, start * BIN_SIZE - REACH, stop * BIN_SIZE + REACH
        contigs, first, last = genome.pieces(max(low // BIN_SIZE, 0), min(high // BIN_SIZE, genome.bins))
        known = self.contigs[contigs] >= 0
        contigs, starts, shifts = contigs[known], first[known] * BIN_SIZE, genome.shifts[contigs[known]]
        stops = np.minimum(last[known] * BIN_SIZE - shifts, genome.lengths[contigs])
        bases = bytearray(b"N") * (high - low)
        texts = self.fasta.sequences(self.contigs[contigs], starts - shifts, stops)
        for at, text in zip((starts - low).tolist(), texts, strict=True):
            bases[at : at + len(text)] = text
        return bytes(bases)


def flat_reference(fasta: Fasta, genome: Genome) -> FlatReference:
    """A contig of another length, such as the mitochondrion of hg19 in GRCh37, is another sequence."""
    found = match_names(genome.names, fasta.names)
    # Every task gets this, and needs no names.
    return FlatReference(replace(fasta, names=[]), genome, np.where(fasta.lengths[found] == genome.lengths, found, -1))


class Collector:
    """The alleles of one range of bins. With no bases, it collects nothing."""

    def __init__(self, start: int, stop: int, bases: bytes) -> None:
        self.bases, self._kept = bases, [NO_SNPS]
        self.pileup = Pileup(
            start * BIN_SIZE,
            (stop if bases else start) * BIN_SIZE,
            alleles.packed(bases),
            np.zeros((alleles.DEPTH + 1, alleles.WINDOW), np.int32),
            np.zeros(stop - start, np.int64),
            np.empty((0, 4), np.int64),
            np.zeros(3, np.int64),
        )

    def _drain(self) -> None:
        rows = self.pileup.rows[: self.pileup.state[alleles.ROWS]]
        rows = rows[rows[:, 2] >= least_alt(rows[:, 1] + rows[:, 2])]
        self._kept.append(new_snps(rows[:, 0], rows[:, 1:]))
        self.pileup.state[alleles.ROWS] = 0

    def make_room(self, size: int) -> None:
        """For so many bytes of records."""
        self._drain()
        if self.bases and alleles.most_rows(size) > len(self.pileup.rows):
            self.pileup = self.pileup._replace(rows=np.empty((2 * alleles.most_rows(size), 4), np.int64))

    def snps(self) -> Records:
        """Once all reads are counted."""
        self.make_room(0)
        alleles.slide(self.pileup, self.pileup.stop + REACH)
        self._drain()
        snps = np.concatenate(self._kept)
        return snps[np.argsort(snps["at"], kind="stable")]

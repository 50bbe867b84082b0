"""The stages that read a sample's SNPs: a draw from all over the genome, and then the cost of each block."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Floats, Records, covered
from cnvscale.methods.alleles import shares
from cnvscale.methods.alleles.balance import block_costs
from cnvscale.methods.alleles.identity import SKETCH_SNPS, drawn, same_person
from cnvscale.methods.alleles.shares import SnpModel
from cnvscale.methods.alleles.zygosity import Alleles, Zygosity
from cnvscale.methods.segment.windows import windows_of
from cnvscale.pipeline.tasks import Held, Tasks
from cnvscale.pipeline.tracks import Reader, spans

_DRAWN_SNPS = 50_000  # enough to show a stranger's share to a few tenths of a percent


class SnpReader(NamedTuple):
    """A sample's usable SNPs. With a matched normal, only those that are heterozygous there."""

    reader: Reader
    normal: Reader | None = None

    def read(self, start: int, stop: int) -> Records:
        snps = shares.usable(self.reader.variables.snps(start, stop))
        bins = snps["at"] // self.reader.genome.bin_size
        kept = covered(self.reader.masked, bins, bins + 1) == 0
        if self.normal:
            theirs = shares.usable(self.normal.variables.snps(start, stop))
            kept &= np.isin(snps["at"], theirs["at"][shares.is_heterozygous(theirs)], assume_unique=True)
        found: Records = snps[kept]
        return found


def snps_used(reader: Reader, zygosity: Zygosity, normal: Reader | None) -> SnpReader | None:
    """Those that a sample was called with; none if it fell back to depth."""
    return None if zygosity.unused else SnpReader(reader, normal if zygosity.by_normal else None)


def _draw(context: tuple[SnpReader, Flags], span: tuple[int, int]) -> Records:
    source, contigs = context
    genome, snps = source.reader.genome, source.read(*span)
    # A slice has all its SNPs in one span.
    reads = source.reader.scan.tile_reads
    share = reads[span[0] // genome.tile : -(-span[1] // genome.tile)].sum() / max(reads.sum(), 1)
    return drawn(snps[contigs[genome.contig_of(snps["at"])]], int(np.ceil(_DRAWN_SNPS * share)))


def draw_snps(tasks: Tasks, source: SnpReader, contigs: Flags) -> Held[Records]:
    return tasks.start("snps", _draw, (source, contigs), spans(source.reader.genome.bins))


def _is_same_person(sketch: Records, own: list[Records]) -> bool | None:
    return same_person(drawn(np.concatenate(own), SKETCH_SNPS), sketch)


def is_same_person(tasks: Tasks, own: Held[Records], sketch: Records) -> bool | None:
    return tasks.combine("snps", _is_same_person, sketch, own)


def _fit(_: None, snps: list[Records]) -> SnpModel:
    return shares.fit_snps(np.concatenate(snps))


def _costs(context: tuple[SnpReader, SnpModel, int], span: tuple[int, int]) -> tuple[Floats, int]:
    """Of the blocks that start in a span. Also the number of SNPs in them."""
    source, model, size = context
    genome = source.reader.genome
    edges = windows_of(genome, *span, size)
    if len(edges) < 2:
        return np.zeros((0, len(shares.IMBALANCES)), np.float16), 0
    snps = source.read(int(edges[0]), int(edges[-1]))
    return block_costs(snps, model, edges * genome.bin_size, known_heterozygous=source.normal is not None), len(snps)


class Balance(NamedTuple):
    """A sample's alleles, as far as they are known outside the tasks."""

    source: str
    model: SnpModel
    by_normal: bool

    def alleles(self, own: list[Records], costs: list[tuple[Floats, int]]) -> Alleles:
        blocks, sites = np.concatenate([part for part, _ in costs]), sum(count for _, count in costs)
        return Alleles(self.source, np.concatenate(own), self.model, blocks, sites, self.by_normal)


def weigh(
    tasks: Tasks, own: Held[Records], source: SnpReader, contigs: Flags, size: int
) -> tuple[Balance, Held[tuple[Floats, int]]]:
    """`own` is the sample's draw without regard to its normal, and `size` that of a block."""
    model = tasks.combine("snps", _fit, None, draw_snps(tasks, source, contigs) if source.normal else own)
    costs = tasks.start("balance", _costs, (source, model, size), spans(source.reader.genome.bins))
    return Balance(source.reader.allele_source, model, source.normal is not None), costs

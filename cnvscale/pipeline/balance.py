"""The stages that read a sample's SNPs: a draw from all over the genome, and then the cost of each block."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Floats, Records, covered
from cnvscale.methods.alleles import shares
from cnvscale.methods.alleles.balance import block_costs
from cnvscale.methods.alleles.identity import drawn
from cnvscale.methods.alleles.shares import SnpModel
from cnvscale.methods.alleles.zygosity import Alleles, Zygosity
from cnvscale.methods.segment.windows import windows_of
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Reader, spans

_DRAWN_SNPS = 50_000  # enough to show a stranger's share to a few tenths of a percent


class SnpReader(NamedTuple):
    """A sample's usable SNPs. With a matched normal, only those that are heterozygous there."""

    reader: Reader
    normal: Reader | None = None

    def read(self, start: int, stop: int) -> Records:
        snps = shares.usable(self.reader.snps(start, stop))
        bins = snps["at"] // self.reader.store.genome.bin_size
        kept = covered(self.reader.masked, bins, bins + 1) == 0
        if self.normal:
            theirs = shares.usable(self.normal.snps(start, stop))
            kept &= np.isin(snps["at"], theirs["at"][shares.is_heterozygous(theirs)], assume_unique=True)
        found: Records = snps[kept]
        return found


def snps_used(reader: Reader, zygosity: Zygosity, normal: Reader | None) -> SnpReader | None:
    """Those that a sample was called with; none if it fell back to depth."""
    return None if zygosity.unused else SnpReader(reader, normal if zygosity.by_normal else None)


def _draw(context: tuple[SnpReader, Flags], span: tuple[int, int]) -> Records:
    source, contigs = context
    genome, snps = source.reader.store.genome, source.read(*span)
    # A slice has all its SNPs in one span.
    reads = source.reader.scan.window_reads
    share = reads[span[0] // genome.tile : -(-span[1] // genome.tile)].sum() / max(reads.sum(), 1)
    return drawn(snps[contigs[genome.contig_of(snps["at"])]], int(np.ceil(_DRAWN_SNPS * share)))


def draw_snps(runner: Runner, source: SnpReader, contigs: Flags) -> Records:
    reader = source.reader
    return np.concatenate(
        runner.map("snps", _draw, (source, contigs), spans(reader.store.genome.bins), reader.sample.name)
    )


def _fit(_: None, snps: Records) -> SnpModel:
    return shares.fit_snps(snps)


def _costs(context: tuple[SnpReader, SnpModel, int], span: tuple[int, int]) -> tuple[Floats, int]:
    """Of the blocks that start in a span. Also the number of SNPs in them."""
    source, model, size = context
    genome = source.reader.store.genome
    edges = windows_of(genome, *span, size)
    if len(edges) < 2:
        return np.zeros((0, len(shares.IMBALANCES)), np.float16), 0
    snps = source.read(int(edges[0]), int(edges[-1]))
    return block_costs(snps, model, edges * genome.bin_size, known_heterozygous=source.normal is not None), len(snps)


def gather(runner: Runner, own: Records, source: SnpReader, contigs: Flags, size: int) -> Alleles:
    """`own` is the sample's draw without regard to its normal, and `size` that of a block."""
    reader, name = source.reader, source.reader.sample.name
    fitted = draw_snps(runner, source, contigs) if source.normal else own
    model = runner.one("snps", _fit, None, fitted, name)
    costs, sites = zip(
        *runner.map("balance", _costs, (source, model, size), spans(reader.store.genome.bins), name), strict=True
    )
    return Alleles(reader.allele_source, own, model, np.concatenate(costs), sum(sites), source.normal is not None)

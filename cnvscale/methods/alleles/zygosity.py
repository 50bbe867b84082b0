"""What a sample's alleles say by themselves: whether they can be used, and whether they are one diploid person's."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import NO_INTERVALS, Flags, Floats, Ints, Records, covered, run_lengths, run_starts
from cnvscale.genome import Genome
from cnvscale.methods.alleles.balance import peaks_of
from cnvscale.methods.alleles.contamination import contamination
from cnvscale.methods.alleles.identity import SKETCH_SNPS, drawn
from cnvscale.methods.alleles.paths import path_by_alleles
from cnvscale.methods.alleles.shares import IMBALANCES, SnpModel, depth_of
from cnvscale.methods.alleles.snps import NO_SNPS

_LEAST_DEPTH = 10  # with fewer reads, most heterozygous sites look homozygous or are not seen
# An outbred genome has a heterozygous site in a few kb. What an inbred one shows is mismapped reads.
_LEAST_SITES, _MOST_SPACING, _LEAST_HETEROZYGOUS = 50, 10_000, 0.15
_MOST_CONTAMINATION = 0.1  # more would pass for imbalance
_SWITCH_NATS = 12.0
_SHOWS_BOTH_NATS = 2.0  # against a block that has one allele only
_LEAST_BLOCKS = 50  # more than the pseudoautosomal regions have
_BOTH_PARENTS = 0.25  # an imbalance up to which heterozygous sites are far from looking homozygous
TRIPLOID_IMBALANCE, _TRIPLOID_SLACK, _NEARLY_ALL = 1 / 6, 0.03, 0.85
_WHOLE_CHROMOSOME = 0.9
_SHORTEST_CHROMOSOME = 0.1  # of the longest; what is shorter is a scaffold


@dataclass(frozen=True)
class Alleles:
    """A sample's SNPs, as the stages have gathered them."""

    source: str
    drawn: Records  # usable ones from all over the autosomes
    model: SnpModel
    costs: Floats  # by block and imbalance
    sites: int  # that went into the blocks
    by_normal: bool  # only those count that are heterozygous in the matched normal


@dataclass(frozen=True)
class Zygosity:
    source: str = ""  # of the allele counts; empty if there are none
    unused: str = "there are no allele counts"  # why the sample falls back to depth; empty if it does not
    heterozygous: int | None = None
    contamination: float | None = None
    by_normal: bool = False
    is_triploid: bool = False
    runs: Ints = field(default_factory=NO_INTERVALS.copy)  # flat intervals of homozygosity
    homozygous_share: float | None = None  # of the autosomes
    disomies: list[str] = field(default_factory=list)  # contigs that are one run
    sketch: Records = field(default_factory=NO_SNPS.copy)

    @property
    def sets(self) -> float:
        """The commonest copy number over the normal one."""
        return 1.5 if self.is_triploid else 1.0


class Assessed(NamedTuple):
    zygosity: Zygosity
    model: SnpModel | None  # none where the sample falls back to depth, and all costs are 0
    edges: Ints  # of the blocks, in bins
    costs: Floats
    labels: Ints  # by block: its piece of one imbalance

    def is_heterozygous(self, contig: int | None, genome: Genome) -> bool:
        """Whether it shows both alleles in half as many of its blocks with SNPs as the whole genome does."""
        listed = self.costs.any(axis=1)
        both, own = self.costs[listed, -1] > _SHOWS_BOTH_NATS, genome.contig_of_bin(self.edges[:-1][listed]) == contig
        return bool(own.sum() >= _LEAST_BLOCKS and 2 * both[own].mean() > both.mean())


def _too_few(alleles: Alleles, heterozygous: int, bases: float) -> str:
    if len(alleles.drawn) and np.median(depth_of(alleles.drawn)) < _LEAST_DEPTH:
        return "too few reads at each site"
    # A file may list any part of the sites.
    least = max(_LEAST_SITES, bases / _MOST_SPACING * (alleles.source == "scan"))
    return "too few heterozygous sites" * (heterozygous < least or alleles.model.heterozygous < _LEAST_HETEROZYGOUS)


def _strangers_share(snps: Records, both_parents: Flags) -> float | None:
    """A stranger's depth is even, so his share is lower where a tumour has more copies."""
    share, depth = contamination(snps[both_parents]), depth_of(snps)
    return None if share is None else round(share * float(depth[both_parents].mean() / depth.mean()), 3)


def assess(
    alleles: Alleles | None,
    genome: Genome,
    edges: Ints,
    autosomes: Flags,
    bases: float,
    ploidy: int,
    *,
    is_tumour: bool,
) -> Assessed:
    """`bases` is how much of the genome has depth."""
    contigs = genome.contig_of_bin(edges[:-1])

    def by_depth(zygosity: Zygosity) -> Assessed:
        return Assessed(zygosity, None, edges, np.zeros((len(contigs), len(IMBALANCES)), np.float16), contigs)

    if alleles is None:
        return by_depth(Zygosity())
    heterozygous = round(alleles.sites * alleles.model.heterozygous)
    unused = _too_few(alleles, heterozygous, bases) if ploidy == 2 else "the sample is not diploid"
    found = Zygosity(
        alleles.source, unused, heterozygous, by_normal=alleles.by_normal, sketch=drawn(alleles.drawn, SKETCH_SNPS)
    )
    if unused:
        return by_depth(found)
    opens = np.diff(contigs, prepend=-1) > 0
    heads = run_starts(contigs, path_by_alleles(alleles.costs[:, ::2], opens, _SWITCH_NATS))
    labels = np.repeat(np.arange(len(heads)), run_lengths(heads, len(contigs)))
    imbalance = peaks_of(np.add.reduceat(alleles.costs, heads, dtype=np.float64)).imbalance[labels]

    block = np.searchsorted(edges, alleles.drawn["at"] // genome.bin_size, side="right") - 1
    share = _strangers_share(alleles.drawn, imbalance[block] < _BOTH_PARENTS)
    if (share or 0) > _MOST_CONTAMINATION:
        return by_depth(replace(found, contamination=share, unused="the sample is a mixture of people"))
    telling = autosomes[contigs] & (alleles.costs[:, -1] > 0)
    thirds = (np.abs(imbalance[telling] - TRIPLOID_IMBALANCE) < _TRIPLOID_SLACK).sum() > _NEARLY_ALL * telling.sum()
    found = replace(found, contamination=share, is_triploid=bool(thirds) and not is_tumour)
    return Assessed(found, alleles.model, edges, alleles.costs, labels)


def with_runs(zygosity: Zygosity, runs: Ints, starts: Ints, ends: Ints, genome: Genome, autosomes: Flags) -> Zygosity:
    """`starts` and `ends` are those of the flat stretches that have depth."""
    contigs, count = genome.contig_of(starts), len(genome.names)
    in_runs, whole = (
        np.bincount(contigs, covered(runs, starts, ends), count),
        np.bincount(contigs, ends - starts, count),
    )
    share = float(in_runs[autosomes].sum() / max(whole[autosomes].sum(), 1))
    chromosomes = (whole > 0) & (genome.lengths > _SHORTEST_CHROMOSOME * genome.lengths.max())
    single = np.flatnonzero(chromosomes & (in_runs > _WHOLE_CHROMOSOME * whole))
    return replace(zygosity, runs=runs, homozygous_share=round(share, 4), disomies=[genome.names[i] for i in single])

"""The track of allele fractions that plots and reports share."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, run_starts
from cnvscale.genome import Genome
from cnvscale.methods.alleles.shares import depth_of
from cnvscale.methods.alleles.states import mixed
from cnvscale.methods.segment.summaries import is_subclonal
from cnvscale.methods.segment.tiling import NO_DATA, STATE, joined
from cnvscale.output.overall import acquired
from cnvscale.store.contents import Sample, SampleResult

MOST_SNPS = 20_000  # some twenty to a pixel; more would only hide each other


@dataclass(frozen=True)
class AlleleTrack:
    positions: Ints  # flat
    fractions: Floats  # of the reads, with the other base than the reference's
    segments: Records
    imbalances: Floats  # by segment: how far from a half its copies put a heterozygous SNP
    runs: Ints  # flat intervals of homozygosity


def allele_track(sample: Sample, result: SampleResult, snps: Records, genome: Genome) -> AlleleTrack:
    segments, purity = acquired(sample, result), result.purity.value or 1
    segments = segments[segments["copies"] != NO_DATA]
    segments = joined(segments, run_starts(genome.contig_of(segments["start"]), *(segments[name] for name in STATE)))
    segments = segments[(segments["normal_copies"] == 2) & (segments["minor"] >= 0) & (segments["copies"] > 0)]
    minor, cells = segments["minor"], segments["fraction"]
    ratio, imbalances = mixed(segments["copies"] - minor, minor, cells, 2)
    # A segment does not tell the copies of the tumour cells outside its subclone. Depth shows where they are not two.
    told = ~is_subclonal(segments, purity) | (2 * np.abs(segments["ratio"] - ratio) < (purity - cells) / 2)
    told |= not result.purity.is_tumour
    return AlleleTrack(snps["at"], snps["alt"] / depth_of(snps), segments[told], imbalances[told], result.zygosity.runs)

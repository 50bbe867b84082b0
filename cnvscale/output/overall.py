"""What a sample's autosomes come to: its ploidy, and how much of them has changed in which way."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cnvscale.arrays import Flags, Records
from cnvscale.contigs import roles_of
from cnvscale.genome import Genome
from cnvscale.methods.calls import new_calls
from cnvscale.methods.segment import summaries
from cnvscale.methods.tumour.inherited import is_inherited
from cnvscale.output.view import rounded
from cnvscale.store.contents import Sample, SampleResult


@dataclass(frozen=True)
class Overall:
    """None stands for what is not known."""

    ploidy: float | None
    is_doubled: bool | None
    loh_share: float | None
    subclonal_share: float | None
    depth_ratio: float  # the mean; 1 where the sample has the normal ploidy
    is_all_even: bool  # in each parent's copies


def acquired(sample: Sample, result: SampleResult) -> Records:
    """A tumour's segments without its inherited CNVs; all of any other sample's."""
    own: Records = result.segments[~is_inherited(result.segments, result.purity, has_normal=sample.normal is not None)]
    return own


def on_autosomes(segments: Records, genome: Genome, settings: dict[str, Any]) -> Flags:
    given = (settings.get(name) for name in ("x_contig", "y_contig", "skip_contigs", "autosomes"))
    found: Flags = roles_of(genome, *given).autosomes[genome.contig_of(segments["start"])]
    return found


def overall(sample: Sample, result: SampleResult, genome: Genome) -> Overall:
    segments, purity, zygosity = acquired(sample, result), result.purity, result.zygosity
    everything = new_calls(np.array([0]), np.array([genome.bins * genome.bin_size]))
    whole = summaries.Cover(everything, segments[on_autosomes(segments, genome, result.about["settings"])])
    (loh,), (ratio,) = rounded(summaries.loh_share(whole), 4), rounded(whole.mean(whole.pieces["ratio"]), 4)
    if not purity.is_tumour:
        ploidy, doubled = round(result.fit.model.karyotype.ploidy * zygosity.sets), None if loh is None else False
        return Overall(ploidy, doubled, loh, None, (ratio or 1) if zygosity.is_triploid else 1, False)
    if purity.value is None:
        return Overall(None, None, loh, None, ratio or 1, False)
    (doubled_share,) = rounded(summaries.doubled_share(whole), 4)
    subclonal = summaries.is_subclonal(whole.pieces, purity.value)
    return Overall(
        rounded(whole.mean(summaries.tumour_copies(whole.pieces, purity.value)), 2)[0],
        None if doubled_share is None else doubled_share > 0.5,
        loh,
        rounded(whole.mean(subclonal), 4)[0],
        ratio or 1,
        doubled_share is not None and not summaries.has_odd_copies(whole.pieces[~subclonal]),
    )

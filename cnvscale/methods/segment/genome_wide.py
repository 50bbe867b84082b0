"""From the windows of a whole genome to its karyotype, trends, segments and finished model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cnvscale.arrays import Floats, Records, run_starts, run_sums
from cnvscale.config import Settings
from cnvscale.contigs import Roles
from cnvscale.methods.alleles.balance import block_size
from cnvscale.methods.alleles.shares import SnpModel
from cnvscale.methods.alleles.zygosity import Alleles, Zygosity, assess
from cnvscale.methods.normalise import regional, trend
from cnvscale.methods.normalise.karyotype import fit_karyotype, is_complete
from cnvscale.methods.normalise.model import Model, with_trends
from cnvscale.methods.papers.otsu import summary
from cnvscale.methods.segment.allelic import follow_alleles
from cnvscale.methods.segment.large import segment, sums_of
from cnvscale.methods.segment.windows import Windows
from cnvscale.methods.tumour.allelic import Wanted
from cnvscale.methods.tumour.purity import Purity


@dataclass(frozen=True)
class Known:
    """What is known of a sample beforehand."""

    roles: Roles
    sex: str | None
    wanted: Wanted
    gaps_known: bool


@dataclass(frozen=True)
class LargeScale:
    model: Model
    levels: Records
    blocks: Records
    complete: bool  # sequenced everywhere
    usable_bins: float
    otsu: dict[str, Any]  # for the report
    states: Records  # none where the sample falls back to depth
    purity: Purity | None  # where they are a tumour's
    zygosity: Zygosity
    snps: SnpModel | None
    floor: float  # the imbalance that balanced sites show


def _trends(windows: Windows) -> dict[int, tuple[Floats, Floats]]:
    found: dict[int, tuple[Floats, Floats]] = {}
    ratio, starts = windows.sums.ratio, windows.contig_starts
    for contig in np.flatnonzero(np.diff(starts) >= trend.LEAST_WINDOWS).tolist():
        own = starts[contig] + np.flatnonzero(windows.filled[starts[contig] : starts[contig + 1]])
        if line := trend.fit_trend(windows.middles[own], ratio[own]):
            # The trend is a shape. The contig's level stays, for the segments to judge.
            found[contig] = line[0], line[1] / np.median(line[1])
    return found


def _regional(windows: Windows) -> tuple[Floats, Floats]:
    """Knots and factors."""
    used = np.flatnonzero(windows.filled)
    if not len(used):
        return np.zeros(0), np.zeros(0)
    block = max(regional.BLOCK_BASES // windows.genome.bin_size, windows.size)
    heads = run_starts(windows.contigs[used], windows.middles[used] // block)
    sums = windows.sums.take(used)
    # A window counts for no more than one copy gained or lost, so that a pile-up does not move its block.
    blocks = sums._replace(observed=sums.ratio.clip(0.5, 1.5) * sums.expected).pooled(heads)
    knots, gc = (run_sums(values[used] * sums.bins, heads) / blocks.bins for values in (windows.middles, windows.gc))
    whole = 2 * blocks.bins > block
    return knots[whole], regional.regional_factors(gc[whole], blocks.ratio[whole], windows.contigs[used][heads][whole])


def large_scale(
    windows: Windows, model: Model, alleles: Alleles | None, known: Known, settings: Settings
) -> LargeScale:
    """The windows expect what the model does, to which every contig is still an autosome."""
    genome, roles, ploidy = windows.genome, known.roles, model.karyotype.ploidy
    # A contig with no read at all is not in the windows, and may be all of a slice's genome.
    silent = genome.lengths[roles.autosomes & (model.karyotype.contig_copies == 0)].sum() / genome.lengths.sum()
    complete = is_complete(windows, roles.autosomes, silent, gaps_known=known.gaps_known)
    usable, is_tumour = max(float(windows.sums.bins[windows.filled].sum()), 1.0), known.wanted.is_tumour
    edges = genome.grid(0, genome.bins, block_size(windows.size, genome.bin_size))
    assessed = assess(alleles, genome, edges, roles.autosomes, usable * genome.bin_size, ploidy, is_tumour=is_tumour)
    by_gc = _regional(windows)
    even = windows.against(model.scaled(*by_gc).trend_at(windows.middles) / assessed.zygosity.sets)
    karyotype, scales = fit_karyotype(
        even,
        roles,
        model.karyotype,
        model.noise,
        known.sex,
        complete=complete,
        is_tumour=is_tumour,
        heterozygous=assessed.is_heterozygous(roles.major, genome),
    )
    windows = windows.against(karyotype.copies_at(genome, windows.middles) / ploidy)
    model = with_trends(replace(model, karyotype=karyotype), genome, scales, _trends(windows))
    model = model.scaled(*by_gc)
    windows = windows.against(model.trend_at(windows.middles))
    found = segment(windows, roles.autosomes, model.noise, settings.combined_without)
    otsu = summary(np.abs(sums_of(found.levels).ratio - 1), found.threshold)
    joint = follow_alleles(windows, found, karyotype, roles, assessed, known.wanted)
    noise = replace(joint.noise, reads_per_bin=joint.noise.reads_per_bin * joint.scale)
    model = replace(model, curve=model.curve * np.float32(found.baseline * joint.scale), noise=noise)
    return LargeScale(
        model,
        joint.levels,
        found.blocks,
        complete,
        max(float(windows.sums.bins[windows.filled].sum()), 1.0),
        otsu,
        joint.states,
        joint.purity,
        joint.zygosity,
        assessed.model,
        joint.floor,
    )

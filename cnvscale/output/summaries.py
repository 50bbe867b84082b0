"""Copy number by chromosome arm and by gene, as users see it. None stands for what is not known."""

from typing import Any

import numpy as np

from cnvscale.arms import arms_of
from cnvscale.arrays import Ints, Records, reaching, union
from cnvscale.genome import Genome
from cnvscale.inputs.regions import Regions
from cnvscale.methods.calls import new_calls
from cnvscale.methods.segment.summaries import Cover, arm_calls, changed_shares, loh_share, median_copies
from cnvscale.output.overall import acquired, on_autosomes
from cnvscale.output.view import counted, rounded, segment_columns
from cnvscale.store.contents import Sample, SampleResult

_OF_A_SEGMENT = ("contig", "start", "end", "copy_number", "major", "minor", "cell_fraction", "depth_ratio")
_CALLS = {1: "gain", 0: "neutral", -1: "loss"}


def _cover(names: list[str], flat: Ints, segments: Records, regions: Ints) -> tuple[list[str], Cover]:
    wanted = np.flatnonzero(reaching(regions, flat[:, 0], flat[:, 1]))
    return [names[i] for i in wanted.tolist()], Cover(new_calls(flat[wanted, 0], flat[wanted, 1]), segments)


def arm_columns(sample: Sample, result: SampleResult, genome: Genome, regions: Ints) -> dict[str, list[Any]]:
    karyotype, segments = result.fit.model.karyotype, acquired(sample, result)
    sets = 1.0
    if result.purity.is_tumour:
        autosomal = segments[on_autosomes(segments, genome, result.about["settings"])]
        sets = median_copies(autosomal, karyotype.ploidy) / karyotype.ploidy
    names, arms = _cover(*arms_of(genome, karyotype.contig_copies > 0), segments, regions)
    typical, (gained, lost) = arms.typical(), changed_shares(arms, sets)
    columns = segment_columns(typical, genome)
    return (
        {"arm": names}
        | {name: columns[name] for name in _OF_A_SEGMENT}
        | {
            "baseline": rounded(np.where(arms.counts > 0, sets * typical["normal_copies"], np.nan), 2),
            "data_share": rounded(arms.data_share, 3),
            "gained_share": rounded(gained, 3),
            "lost_share": rounded(lost, 3),
            "loh_share": rounded(loh_share(arms), 3),
            "call": [_CALLS.get(call) for call in arm_calls(arms, gained, lost).tolist()],
        }
    )


def _whole_genes(genes: Regions, genome: Genome) -> tuple[list[str], Ints]:
    """In the genome's order. Spans of one name that overlap, as transcripts do, are one gene."""
    names = sorted(set(genes.names))
    numbers, axis = {name: i for i, name in enumerate(names)}, genome.bins * genome.bin_size + 1
    apart = genes.flat + axis * np.array([numbers[name] for name in genes.names], np.int64)[:, None]
    number, flat = np.divmod(union(apart, gap=-1), axis)
    order = np.argsort(flat[:, 0], kind="stable")
    return [names[i] for i in number[order, 0].tolist()], flat[order]


def gene_columns(genes: Regions, segments: Records, genome: Genome, regions: Ints) -> dict[str, list[Any]]:
    names, cover = _cover(*_whole_genes(genes, genome), segments, regions)
    columns = segment_columns(cover.typical(), genome)
    return (
        {"gene": names}
        | {name: columns[name] for name in (*_OF_A_SEGMENT, "state", "origin")}
        | {
            "least_copies": counted(cover.extreme_copies(-1)),
            "most_copies": counted(cover.extreme_copies(1)),
            "segments": cover.counts.tolist(),
        }
    )

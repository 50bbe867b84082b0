"""All that the writers know of a sample or a cohort."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Bytes, Floats, Ints, Records, reaching
from cnvscale.genome import Genome
from cnvscale.inputs.regions import Regions
from cnvscale.methods.calls import KINDS, UNKNOWN_MINOR, Filter, Source, is_gain, new_calls, overlapping
from cnvscale.methods.segment.summaries import minor_of
from cnvscale.methods.segment.tiling import NO_DATA, is_neutral_loh
from cnvscale.methods.tumour.purity import Purity
from cnvscale.store.contents import Sample, SampleResult, ScanSummary

LOCUS_POINTS = 60
READ = np.dtype([("call", "i8"), ("here", "i8"), ("there", "i8"), ("kind", "u1")])
_ORIGINS = ("", "germline", "somatic")


@dataclass(frozen=True)
class Profile:
    """Depth and MAPQ between edges, which are in bins. NaN where too little is known."""

    edges: Ints
    ratio: Floats
    mapq: Floats
    reads: Floats
    observed: Floats
    expected: Floats


@dataclass(frozen=True)
class SampleView:
    sample: Sample
    genome: Genome
    result: SampleResult
    regions: Ints  # flat intervals to report; none for all
    scan: ScanSummary
    measures: dict[str, Any]
    genes: list[list[str]]  # per call
    bases: dict[int, str]  # by flat position
    overview: Profile
    drawn: Ints  # the calls that have a row in `loci`
    loci: Profile
    reads: Records
    snps: Records  # some, to draw
    loh: Records  # the copy-neutral events to report, as segments
    loh_genes: list[list[str]]

    def reported(self, segments: Records) -> Records:
        return segments[reaching(self.regions, segments["start"], segments["end"])]

    @property
    def segments(self) -> Records:
        return self.reported(self.result.segments)


@dataclass(frozen=True)
class SitesView:
    """Some of a cohort's sites."""

    genome: Genome
    sites: Records
    numbers: Ints  # their indices among all
    genotypes: Records  # samples by sites
    genes: list[list[str]]
    bases: dict[int, str]

    def take(self, which: Ints) -> "SitesView":
        genes = [self.genes[i] for i in which.tolist()]
        return SitesView(
            self.genome, self.sites[which], self.numbers[which], self.genotypes[:, which], genes, self.bases
        )


@dataclass(frozen=True)
class CohortView:
    names: list[str]
    sites: Records
    carried: Ints  # by site, as `allele_counts` gives them
    known: Ints
    carriers: Ints
    drawn: SitesView
    measures: list[dict[str, Any]]
    heatmap: Bytes
    about: dict[str, Any]


def overview_step(genome: Genome) -> int:
    """Bins to a point of the depth track: a round size from 1 kb up, that gives at most 160,000 points."""
    sizes = (base * 10**power for power in range(3, 10) for base in (1, 2, 5))
    return next(max(size // genome.bin_size, 1) for size in sizes if genome.bins * genome.bin_size <= 160_000 * size)


def locus_edges(calls: Records, genome: Genome) -> Ints:
    """Per call, even steps over it and as much again on each side."""
    bins, contig = genome.nearest_bins(calls), genome.contig_of(calls["start"])
    step = -(-3 * (bins[:, 1] - bins[:, 0]) // LOCUS_POINTS)
    edges = bins.sum(axis=1)[:, None] // 2 + step[:, None] * (np.arange(LOCUS_POINTS + 1) - LOCUS_POINTS // 2)
    on_contig: Ints = edges.clip(genome.offsets[contig, None], genome.offsets[contig + 1, None])
    return on_contig


def genes_of(calls: Records, genes: Regions | None) -> list[list[str]]:
    found: list[dict[str, None]] = [{} for _ in range(len(calls))]
    if genes:
        call, gene, _ = overlapping(calls, new_calls(genes.flat[:, 0], genes.flat[:, 1]))
        order = np.lexsort((gene, genes.flat[gene, 0], call))
        for i, j in zip(call[order].tolist(), gene[order].tolist(), strict=True):
            found[i][genes.names[j]] = None
    return [list(names) for names in found]


def _spelled(values: NDArray[np.integer[Any]], kind: type[Filter] | type[Source]) -> list[list[str]]:
    names = {value: [str(member.name) for member in kind(value)] for value in np.unique(values).tolist()}
    return [names[value] for value in values.tolist()]


def call_columns(calls: Records, genome: Genome, genes: list[list[str]]) -> dict[str, list[Any]]:
    """The calls as users see them, in tables, reports and the API. Positions are 0-based and half-open."""
    contig, start, end = genome.locate(calls)

    def plain(name: str, digits: int) -> Any:
        return calls[name].astype(float).round(digits).tolist()

    return {
        "contig": [genome.names[i] for i in contig.tolist()],
        "start": start.tolist(),
        "end": end.tolist(),
        "type": np.where(is_gain(calls), "DUP", "DEL").tolist(),
        "quality": plain("quality", 1),
        "filter": [";".join(names) or "PASS" for names in _spelled(calls["filters"], Filter)],
        "copy_number": calls["copies"].tolist(),
        "depth_ratio": plain("ratio", 3),
        "cell_fraction": plain("fraction", 2),
        "kind": [KINDS[kind] for kind in calls["kind"].tolist()],
        "precise": calls["precise"].tolist(),
        "split_reads": calls["splits"].tolist(),
        "pairs": calls["pairs"].tolist(),
        "sources": [",".join(names) for names in _spelled(calls["sources"], Source)],
        "origin": [_ORIGINS[origin] for origin in calls["origin"].tolist()],
        "genes": [",".join(names) for names in genes],
    }


def rounded(values: Floats, digits: int) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.astype(float).round(digits).tolist()]


def counted(copies: Ints) -> list[int | None]:
    """A negative number stands for one that is not known."""
    return [None if value < 0 else value for value in copies.tolist()]


def minor_column(calls: Records, segments: Records) -> dict[str, list[Any]]:
    """What a sample's calls have beyond a cohort's sites."""
    return {"minor": counted(minor_of(calls, segments))}


def fit_columns(purity: Purity) -> dict[str, list[Any]]:
    """The chosen fit, and then its runners-up."""
    columns = {name: [fit[i] for fit in purity.fits] for i, name in enumerate(("purity", "ploidy", "nats_behind"))}
    return columns | {"chosen": [i == 0 for i in range(len(purity.fits))]}


def run_columns(runs: Ints, genome: Genome, regions: Ints) -> dict[str, list[Any]]:
    """The runs of homozygosity that reach into the regions."""
    runs = runs[reaching(regions, runs[:, 0], runs[:, 1])]
    contig, start, end = genome.locate(new_calls(runs[:, 0], runs[:, 1]))
    return {
        "contig": [genome.names[i] for i in contig.tolist()],
        "start": start.tolist(),
        "end": np.minimum(end, genome.lengths[contig]).tolist(),
    }


def segment_columns(segments: Records, genome: Genome) -> dict[str, list[Any]]:
    """The segments as users see them. None stands for no data."""
    contig, start, end = genome.locate(segments)
    copies, normal = segments["copies"], segments["normal_copies"]
    minor = np.where(copies == NO_DATA, UNKNOWN_MINOR, segments["minor"])
    states = {"no_data": copies == NO_DATA, "gain": copies > normal, "loss": copies < normal}
    states["loh"] = is_neutral_loh(segments)
    return {
        "contig": [genome.names[i] for i in contig.tolist()],
        "start": start.tolist(),
        "end": end.tolist(),
        "copy_number": counted(copies),
        "major": counted(np.where(minor == UNKNOWN_MINOR, UNKNOWN_MINOR, copies - minor)),
        "minor": counted(minor),
        "cell_fraction": rounded(segments["fraction"], 3),
        "depth_ratio": rounded(segments["ratio"], 4),
        "state": np.select(list(states.values()), list(states), "neutral").tolist(),
        "normal_copies": normal.tolist(),
        "quality": rounded(segments["quality"], 1),
        "origin": [_ORIGINS[origin] for origin in segments["origin"].tolist()],
        "usable_bins": segments["bins"].tolist(),
    }


def allele_counts(genotypes: Records, sites: Records) -> tuple[Ints, Ints]:
    """Per site, AC and AN as the genotypes spell them. A gain of several copies is `./1`, which adds one to each."""
    is_known, changed = genotypes["copies"] >= 0, genotypes["changed"]
    alleles = np.where(is_gain(sites) & (changed > 1), 1, genotypes["normal_copies"].astype(np.int32)) * is_known
    return changed.clip(0, alleles).sum(axis=0), alleles.sum(axis=0)

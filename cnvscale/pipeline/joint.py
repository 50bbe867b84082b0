"""The stages across samples: merge their sites, and genotype all at all."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Flags, Records
from cnvscale.methods.calls import Filter, passes, sizes
from cnvscale.methods.cohort import genotypes, measures, sharing
from cnvscale.methods.cohort.sites import merge_sites
from cnvscale.methods.events import junctions
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.segment.tiling import segments_at, tile
from cnvscale.methods.tumour.purity import Purity
from cnvscale.pipeline.analyse import Analysis
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Reader
from cnvscale.store.panels import SPAN

_CELLS_PER_TASK = 10_000  # samples times sites, each of which is tried with 67 biases
_MOST_FITTED = 100


@dataclass(frozen=True)
class Called:
    """One sample, with its calls and their copy numbers."""

    analysis: Analysis
    calls: Records
    purity: Purity
    states: Records  # allelic ones, from end to end; none where the sample falls back to depth

    @property
    def reader(self) -> Reader:
        return self.analysis.reader

    @property
    def model(self) -> Model:
        return self.analysis.model

    @property
    def altered_bases(self) -> int:
        return int(sizes(self.calls[passes(self.calls)]).sum())

    @property
    def segments(self) -> Records:
        """Their depth is not yet measured."""
        found = self.analysis
        return tile(self.reader.store.genome, self.model.karyotype, self.calls, found.cuts, found.no_data, self.states)


@dataclass(frozen=True)
class Genotyped:
    names: list[str]
    sites: Records
    measures: Records  # samples by sites
    table: Records
    plain: Flags  # the samples that are no tumours


def _merge(_: None, calls: Records) -> Records:
    return merge_sites(calls)


def measure(sites: Records, called: Called) -> Records:
    reader, model, library = called.reader, called.model, called.reader.library
    genome, linked = reader.store.genome, [sites[:0]]
    for start, stop in genome.groups(SPAN):
        bins = sites["start"] // genome.bin_size
        if len(joined := sites[(bins >= start) & (bins < stop) & (sites["fragments"] > 0)]):
            linked.append(
                junctions.events_at(joined, reader.store.read_rows(start, stop, reader.sample), genome, library)
            )
    sums = reader.measure(genome.nearest_bins(sites), model).sums
    return measures.measure(sites, sums, genome, model, library, called.calls, np.concatenate(linked))


def _genotype(context: tuple[Flags, bool], job: tuple[Records, Records]) -> Records:
    return genotypes.genotype(*job, context[0], shared_bias=context[1])


def genotype_all(runner: Runner, samples: dict[str, Called], *, fit_bias: bool) -> Genotyped:
    """Of the samples that get through, in order of name."""
    genome = next(iter(samples.values())).reader.store.genome
    seeds = np.concatenate([s.calls[(s.calls["filters"] | Filter.LowQual) == Filter.LowQual] for s in samples.values()])
    bins = seeds["start"] // genome.bin_size
    groups = [seeds[(bins >= start) & (bins < stop)] for start, stop in genome.groups(SPAN)]
    sites = np.concatenate([seeds[:0], *runner.map("merge", _merge, None, [group for group in groups if len(group)])])
    measured = runner.each_sample(
        lambda name: runner.one("measure", measure, sites, samples[name], name), sorted(samples)
    )
    names = list(measured)
    table = np.array(list(measured.values()), measures.MEASURE).reshape(len(names), len(sites))
    plain = np.array([not samples[name].purity.is_tumour for name in names], bool)
    step = _CELLS_PER_TASK // min(max(len(names), 1), _MOST_FITTED)
    jobs = [(table[:, at : at + step], sites[at : at + step]) for at in range(0, max(len(sites), 1), step)]
    parts = runner.map("genotype", _genotype, (plain, fit_bias), jobs)
    return Genotyped(names, sites, table, np.concatenate(parts, axis=1), plain)


def call_jointly(runner: Runner, samples: dict[str, Called], min_quality: float) -> tuple[dict[str, Called], Genotyped]:
    """Each sample's calls as the cohort amends them, and the sites that someone carries."""
    found = genotype_all(runner, samples, fit_bias=False)
    sites, tally, amended = found.sites, sharing.tally(found.measures, found.table, found.plain), {}
    for name, measured, row in zip(found.names, found.measures, found.table, strict=True):
        sample = samples[name]
        if not sample.purity.is_tumour:
            sample = replace(sample, calls=sharing.amend(sample.calls, sites, measured, row, tally, min_quality))
        around = segments_at(sample.segments, (sites["start"] + sites["end"]) // 2)
        sharing.agree_with_calls(row, sites, sample.calls, around, is_tumour=sample.purity.is_tumour)
        amended[name] = sample
    kept = tally.kept & sharing.carries(found.table).any(axis=0)
    return amended, replace(found, sites=sites[kept], measures=found.measures[:, kept], table=found.table[:, kept])

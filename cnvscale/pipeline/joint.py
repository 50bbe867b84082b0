"""The steps across samples: learn the bias that they share, merge their sites, and genotype all at all."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Array, painted, quotient, union
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.methods import cohort, sharing
from cnvscale.methods.bias import shared_bias
from cnvscale.methods.calls import Filter, in_order, matching
from cnvscale.methods.model import Model
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import SPAN, Reader, spans
from cnvscale.storage import Location
from cnvscale.store.store import STORE_NAME, Store, open_store

_CELLS_PER_TASK = 10_000


@dataclass(frozen=True)
class Called:
    """One sample, with its calls."""

    reader: Reader
    model: Model
    calls: Array
    purity: float
    otsu: dict[str, object]

    @property
    def is_tumour(self) -> bool:
        return self.purity < 1 or self.reader.sample.normal is not None


@dataclass(frozen=True)
class Sites:
    sites: Array
    table: Array  # samples by sites


def _merge(_: None, calls: Array) -> Array:
    return in_order(cohort.merge_sites(calls))


def measure(sites: Array, called: Called) -> Array:
    genome, noise = called.reader.store.genome, called.model.noise
    intervals = genome.nearest_bins(sites)
    observed, expected, bins = called.reader.sums(intervals, called.model).T
    measures = np.zeros(len(sites), cohort.MEASURE)
    dispersion = noise.dispersion(bins, expected)
    measures["reads"], measures["expected"] = quotient(observed, dispersion), quotient(expected, dispersion)
    measures["normal_copies"] = called.model.copies_at(genome, intervals.sum(axis=1) // 2)
    joined = called.calls[(called.calls["fragments"] > 0) & (called.calls["filters"] == 0)]
    measures["joined"] = matching(sites, joined) >= 0
    return measures


def _genotype(context: tuple[Array, bool], job: tuple[Array, Array]) -> Array:
    return cohort.genotype(*job, context[0], shared_bias=context[1])


def genotype_all(runner: Runner, samples: dict[str, Called], *, fit_bias: bool) -> tuple[list[str], Sites]:
    """Gives the samples that got through, in order of name, and their genotypes."""
    genome = next(iter(samples.values())).reader.store.genome
    seeds = np.concatenate([s.calls[(s.calls["filters"] | Filter.LowQual) == Filter.LowQual] for s in samples.values()])
    bins = seeds["start"] // genome.bin_size
    groups = [seeds[(bins >= start) & (bins < stop)] for start, stop in genome.groups(SPAN)]
    sites = np.concatenate([seeds[:0], *runner.map("merge", _merge, None, [group for group in groups if len(group)])])
    measured = runner.each_sample(
        lambda name: runner.one("measure", measure, sites, samples[name], name), sorted(samples)
    )
    names = list(measured)
    measures = np.array(list(measured.values()), cohort.MEASURE).reshape(len(names), len(sites))
    panel = np.array([not samples[name].is_tumour for name in names], bool)
    step = max(_CELLS_PER_TASK // min(len(names), 100), 1) if names else 1
    jobs = [(measures[:, at : at + step], sites[at : at + step]) for at in range(0, max(len(sites), 1), step)]
    parts = runner.map("genotype", _genotype, (panel, fit_bias), jobs)
    return names, Sites(sites, np.concatenate(parts, axis=1))


def call_jointly(runner: Runner, samples: dict[str, Called], min_quality: float) -> tuple[dict[str, Called], Sites]:
    """Each sample's calls as the cohort amends them, and the sites that someone carries."""
    names, found = genotype_all(runner, samples, fit_bias=False)
    votes = np.zeros((3, len(found.sites)), np.int64)
    for name, genotypes in zip(names, found.table, strict=True):
        votes += sharing.votes(samples[name].calls, found.sites, genotypes, is_tumour=samples[name].is_tumour)
    amended, tally = {}, sharing.tally(found.sites, found.table, votes)
    for name, genotypes in zip(names, found.table, strict=True):
        sample = samples[name]
        if sample.is_tumour:
            sharing.copy_own_calls(sample.calls, found.sites, genotypes)
            amended[name] = sample
        else:
            amended[name] = replace(
                sample, calls=sharing.amend(sample.calls, found.sites, genotypes, tally, min_quality)
            )
    kept = tally.kept & sharing.carries(found.sites, found.table).any(axis=0)
    return amended, Sites(found.sites[kept], found.table[:, kept])


def _learn_span(context: tuple[str, list[tuple[Reader, Model, Array]]], span: tuple[int, int]) -> None:
    (name, members), (start, stop) = context, span
    low, high = members[0][0].widened(start, stop, 2000)
    observed, expected = np.zeros(high - low, np.int64), np.zeros(high - low, np.float32)
    carriers = np.zeros(high - low, np.int32)
    for reader, model, variants in members:
        track, varies = reader.track(low, high, model), painted(variants, low, high)
        observed += track.observed * ~varies
        expected += track.expected * ~varies
        carriers += varies
    # One or two that are left over could be the odd ones themselves.
    too_few = (carriers > 0) & (len(members) - carriers < 3)
    observed[too_few], expected[too_few] = 0, 0
    noises = [model.noise for _, model, _ in members]
    counting = float(np.mean([np.clip(noise.at_a_kilobase, 1, max(noise.counting, 2)) for noise in noises]))
    pooled = observed.clip(None, 2**31 - 1).astype(np.int32)
    bias = shared_bias(pooled, expected, track.edges, counting)[start - low : stop - low]
    reader.store.put(f"bias/{name}/{start // SPAN}", {"bias": bias.clip(None, 60_000).astype(np.float16)})


def learn_bias(runner: Runner, name: str, members: list[Called], variants: list[Array]) -> None:
    """Pool the members' depth outside their variants, and store the bias under a name."""
    store = members[0].reader.store
    pool = [(m.reader, m.model, union(store.genome.nearest_bins(v))) for m, v in zip(members, variants, strict=True)]
    runner.map("bias", _learn_span, (name, pool), spans(store.genome.bins))
    store.put(f"bias/{name}/summary", {})


def has_bias(store: Store, name: str) -> bool:
    return store.fields(f"bias/{name}/summary") is not None


def remove_other_biases(store: Store, in_use: set[str]) -> None:
    for name in set((store.root / "records/bias").names()) - in_use:
        (store.root / "records/bias" / name / "summary").remove()  # first, so that what is left never reads as whole
        (store.root / "records/bias" / name).remove_folder()


def open_panel(root: Location, ours: Genome) -> tuple[Store, str]:
    """A finished cohort's store, and the name of its bias."""
    opened = open_store(root) or open_store(root / STORE_NAME)
    run = opened[0].fields("run") if opened else None
    if not opened or not run or not run["bias"]:
        raise CnvscaleError(
            f"{root}: not a finished cohort with a bias model, which takes min_cohort samples (6 by default) that are "
            "not tumours; call more samples together first"
        )
    if not opened[0].genome.same_as(ours):
        raise CnvscaleError(f"{root}: the panel has other contigs or bins than these samples; use one of this build")
    return opened[0], run["bias"]


def borrow_bias(store: Store, panel: Store, theirs: str) -> str:
    """Copy a panel's bias, so that plots and genotypes still come from this store alone."""
    name = digest("panel", theirs)
    if not has_bias(store, name):
        for span in range(len(spans(store.genome.bins))):
            store.put(f"bias/{name}/{span}", panel.required(f"bias/{theirs}/{span}"))
        store.put(f"bias/{name}/summary", {})
    return name

"""The stages across samples: merge their sites, and genotype all at all.

They take turns by batch of samples and by partition of the genome, and hand each other strips of the matrix on the
run's desk. No task holds more than one strip, and the client none.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Records
from cnvscale.errors import CnvscaleError, attempt
from cnvscale.methods.calls import CALL, Filter, passes
from cnvscale.methods.cohort import genotypes, measures, sharing
from cnvscale.methods.cohort.sharing import Tally, Variants
from cnvscale.methods.cohort.sites import merge_sites
from cnvscale.methods.events import junctions
from cnvscale.pipeline.analyse import Called
from cnvscale.pipeline.desk import Desk
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tasks import batched
from cnvscale.pipeline.tracks import Reader, Shelf
from cnvscale.store.contents import Sample
from cnvscale.store.panels import SPAN
from cnvscale.store.store import ANALYSES, Store
from cnvscale.store.strips import Strips

MOST_CELLS = 2_000_000  # samples times sites in one task, which then needs about half a gigabyte
_MOST_IN_A_BATCH = 100
_TASKS_A_THREAD = 4  # so that the last ones end together
_CELLS_AT_ONCE = 10_000  # each of which is tried with 67 biases
_MOST_FITTED = 100
_VERDICT = np.dtype([("kept", "?"), ("witnesses", "i8"), ("real", "?")])


class Analysed(NamedTuple):
    """A sample whose calls are in the store."""

    sample: Sample
    key: str
    panel: str


def load(store: Store, analysed: Analysed) -> Called:
    return store.get(f"{ANALYSES}/{analysed.key}", Called)


def batches_of(samples: list[Analysed], threads: int, sites: int = 1) -> list[list[Analysed]]:
    size = max(min(len(samples) // (_TASKS_A_THREAD * threads), MOST_CELLS // max(sites, 1), _MOST_IN_A_BATCH), 1)
    return batched(samples, size)


def _seeds(context: tuple[Store, Strips], job: tuple[int, list[Analysed]]) -> None:
    (store, seeds), (index, batch) = context, job
    calls = np.concatenate([load(store, analysed).calls for analysed in batch])
    calls = calls[calls["filters"] | Filter.LowQual == Filter.LowQual]
    bins = calls["start"] // store.genome.bin_size
    seeds.write(index, [calls[(bins >= start) & (bins < stop)] for start, stop in store.genome.groups(SPAN)])


def _merge(seeds: Strips, group: int) -> Records:
    calls = np.concatenate(seeds.across(group))
    return merge_sites(calls) if len(calls) else calls


def _keep_sites(desk: Desk, parts: list[Records]) -> int:
    desk.put("sites", rows=(sites := np.concatenate(parts, dtype=CALL)))
    return len(sites)


def _find_sites(runner: Runner, store: Store, desk: Desk, samples: list[Analysed]) -> int:
    """Gives their number."""
    batches = batches_of(samples, runner.threads)
    seeds = desk.strips("seeds", len(batches), len(store.genome.groups(SPAN)))
    runner.map("seeds", _seeds, (store, seeds), list(enumerate(batches)))
    return runner.combine("merge", _keep_sites, desk, runner.start("merge", _merge, seeds, range(seeds.pieces)))


def measure(sites: Records, reader: Reader, called: Called) -> Records:
    genome, model, library, linked = reader.genome, called.fit.model, reader.library, [sites[:0]]
    for start, stop in genome.groups(SPAN):
        bins = sites["start"] // genome.bin_size
        if len(joined := sites[(bins >= start) & (bins < stop) & (sites["fragments"] > 0)]):
            linked.append(junctions.events_at(joined, reader.variables.junctions(start, stop), genome, library))
    sums = reader.measure(genome.nearest_bins(sites), model).sums
    return measures.measure(sites, sums, genome, model, library, called.calls, np.concatenate(linked))


def pieces_of(table: Records, width: int) -> list[Records]:
    """Cut between its columns; one piece at least."""
    return [table[..., at : at + width] for at in range(0, max(table.shape[-1], 1), width)]


def _measure(
    context: tuple[Shelf, Desk, Strips, int], job: tuple[int, list[Analysed]]
) -> dict[str, bool | CnvscaleError]:
    """Gives whether each sample is a tumour."""
    (shelf, desk, measured, width), (index, batch) = context, job
    sites, rows = desk.get("sites")["rows"], []

    def one(analysed: Analysed) -> bool:
        called = load(shelf.store, analysed)
        rows.append(measure(sites, shelf.fitted(analysed.sample, called.fit), called))
        return called.purity.is_tumour

    outcomes = {analysed.sample.name: attempt(one, analysed) for analysed in batch}
    measured.write(index, pieces_of(np.array(rows, measures.MEASURE).reshape(len(rows), len(sites)), width))
    return outcomes


class Row(NamedTuple):
    """A sample at every site."""

    analysed: Analysed
    measures: Records
    genotypes: Records


@dataclass(frozen=True)
class Genotyped:
    """Where the sites, the measures and the genotypes lie. The batches are apart, as each task needs only its own."""

    desk: Desk
    measured: Strips  # a strip for each batch
    table: Strips  # a strip for each partition
    width: int  # of a partition, in sites

    def sites(self) -> Records:
        sites: Records = self.desk.get("sites")["rows"]
        return sites

    def verdicts(self) -> Records:
        verdicts: Records = self.desk.get("verdicts")["rows"]
        return verdicts

    def tally(self) -> Tally:
        verdicts = self.verdicts()
        return Tally(verdicts["kept"], verdicts["witnesses"])

    def rows(self, index: int, batch: list[Analysed]) -> list[Row]:
        table = np.concatenate(self.table.across(index), axis=1)
        return list(map(Row, batch, self.measured.strip(index), table))


def _sites_at_once(samples: int) -> int:
    return _CELLS_AT_ONCE // min(samples, _MOST_FITTED)


def _genotype(context: tuple[Genotyped, Flags, int, bool], partition: int) -> Records:
    found, plain, step, fit_bias = context
    sites, parts = pieces_of(found.sites(), found.width)[partition], found.measured.across(partition)
    measured = np.concatenate(parts)
    table = np.concatenate(
        [
            genotypes.genotype(some, at, plain, shared_bias=fit_bias)
            for some, at in zip(pieces_of(measured, step), pieces_of(sites, step), strict=True)
        ],
        axis=1,
    )
    found.table.write(partition, np.split(table, np.cumsum([len(part) for part in parts])[:-1]))
    verdicts = np.zeros(len(sites), _VERDICT)
    verdicts["kept"], verdicts["witnesses"] = sharing.tally(measured, table, plain)
    if fit_bias:
        verdicts["real"] = passes(sites) & genotypes.orderly(sites, measured, table)
    return verdicts


def _keep_verdicts(desk: Desk, parts: list[Records]) -> None:
    desk.put("verdicts", rows=np.concatenate(parts))


def genotype_all(
    runner: Runner, shelf: Shelf, desk: Desk, samples: list[Analysed], *, fit_bias: bool
) -> tuple[Genotyped, list[list[Analysed]]]:
    """Also gives the samples that got through, in their batches."""
    sites = _find_sites(runner, shelf.store, desk, samples)
    batches, step = batches_of(samples, runner.threads, sites), _sites_at_once(len(samples))
    # A whole number of steps, so that no genotype depends on the number of threads.
    width = step * max(min(sites // (_TASKS_A_THREAD * runner.threads), MOST_CELLS // len(samples)) // step, 1)
    partitions = max(-(-sites // width), 1)
    measured, table = desk.strips("measures", len(batches), partitions), desk.strips("table", partitions, len(batches))
    outcomes = runner.map("measure", _measure, (shelf, desk, measured, width), list(enumerate(batches)))
    is_tumour = runner.sorted_out({name: outcome for batch in outcomes for name, outcome in batch.items()})
    batches = [[analysed for analysed in batch if analysed.sample.name in is_tumour] for batch in batches]
    found, plain = Genotyped(desk, measured, table, width), ~np.array(list(is_tumour.values()), bool)
    if not is_tumour:
        return found, []
    verdicts = runner.start("genotype", _genotype, (found, plain, step, fit_bias), range(partitions))
    runner.combine("genotype", _keep_verdicts, desk, verdicts)
    return found, batches


def _variants(context: tuple[Store, Genotyped], job: tuple[int, list[Analysed]]) -> dict[str, Variants]:
    store, found = context
    sites, real, carried = found.sites(), found.verdicts()["real"], {}
    for row in found.rows(*job):
        called = load(store, row.analysed)
        carried[row.analysed.sample.name] = sharing.variants(called.calls, called.loud, sites, row.genotypes, real)
    return carried


def variants_of(runner: Runner, shelf: Shelf, desk: Desk, members: list[Analysed]) -> dict[str, Variants]:
    """What each must leave out of a panel."""
    if not members:
        return {}
    found, batches = genotype_all(runner, shelf, desk, members, fit_bias=True)
    parts = runner.map("genotype", _variants, (shelf.store, found), list(enumerate(batches)))
    return {name: carried for part in parts for name, carried in part.items()}

"""The stage that finds which samples of a run are of one person."""

from cnvscale.arrays import Records
from cnvscale.methods.alleles.identity import same_people
from cnvscale.pipeline.joint import Analysed, batches_of, load
from cnvscale.pipeline.runner import Runner
from cnvscale.store.store import Store


def _sketches(store: Store, batch: list[Analysed]) -> dict[str, Records]:
    """A sample that fell back to depth is left out: with no heterozygous sites, it would match anyone."""
    zygosities = {analysed.sample.name: load(store, analysed).zygosity for analysed in batch}
    return {name: zygosity.sketch for name, zygosity in zygosities.items() if not zygosity.unused}


def _compare(_: None, parts: list[dict[str, Records]]) -> dict[str, list[str]]:
    sketches = {name: sketch for part in parts for name, sketch in part.items()}
    names = list(sketches)
    if len(names) < 2:
        return {name: [] for name in names}
    found = same_people(list(sketches.values()))
    return {name: [names[i] for i in others.tolist()] for name, others in zip(names, found, strict=True)}


def same_persons(runner: Runner, store: Store, called: list[Analysed]) -> dict[str, list[str]]:
    """The others of each sample's person, but for a tumour and its own normal."""
    batches = batches_of([analysed for analysed in called if analysed.sample.alleles], runner.threads)
    if not batches:
        return {}
    found: dict[str, list[str]] = runner.combine(
        "people", _compare, None, runner.start("people", _sketches, store, batches)
    )
    pairs = {frozenset([analysed.sample.name, analysed.sample.normal]) for analysed in called}
    return {
        name: [other for other in others if frozenset([name, other]) not in pairs] for name, others in found.items()
    }

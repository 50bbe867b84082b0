"""The stage that finds which samples of a run are of one person."""

from cnvscale.arrays import Ints, Records
from cnvscale.methods.alleles.identity import same_people
from cnvscale.pipeline.joint import Called
from cnvscale.pipeline.runner import Runner


def _compare(_: None, sketches: list[Records]) -> list[Ints]:
    return same_people(sketches)


def same_persons(runner: Runner, called: dict[str, Called]) -> dict[str, list[str]]:
    """The others of each sample's person, but for a tumour and its own normal.

    A sample that fell back to depth is left out: with no heterozygous sites, it would match anyone.
    """
    zygosities = {name: called[name].analysis.known.zygosity for name in sorted(called)}
    names = [name for name, zygosity in zygosities.items() if not zygosity.unused]
    if len(names) < 2:
        return {name: [] for name in names}
    found = runner.one("people", _compare, None, [zygosities[name].sketch for name in names])
    pairs = {frozenset([name, called[name].reader.sample.normal]) for name in names}
    return {
        name: [names[i] for i in others.tolist() if frozenset([name, names[i]]) not in pairs]
        for name, others in zip(names, found, strict=True)
    }

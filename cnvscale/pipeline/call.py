"""Call the samples of a store: alone, against a normal, and with the cohort's panel. The calls stay in the store."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

from cnvscale.arrays import Ints
from cnvscale.errors import CnvscaleError
from cnvscale.methods.cohort.sharing import variants_of_a_normal
from cnvscale.methods.tumour.allelic import Wanted
from cnvscale.pipeline import analyse, joint, panels
from cnvscale.pipeline.analyse import Brief, Called, Normal
from cnvscale.pipeline.desk import Desk
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.joint import Analysed, load
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tasks import Tasks
from cnvscale.pipeline.tracks import Shelf
from cnvscale.store.contents import Sample
from cnvscale.store.store import ANALYSES, PANELS, Store

# A panel of m members adds about 1/m to a sample's variance, and each member is called three times.
_PANEL_SAMPLES = 20
_MOST_INHERITED = 0.02  # of a genome that inherited CNVs alter


class Order(NamedTuple):
    """What one sample is to be called with."""

    analysed: Analysed
    purity: float | None
    normal: Analysed | None
    learns_from_normal: bool


def _keep(store: Store, key: str, called: Called) -> int:
    store.put(f"{ANALYSES}/{key}", called)
    return called.altered_bases


def _call(tasks: Tasks, context: tuple[Shelf, Ints, Brief], order: Order) -> bool:
    """Gives whether its normal looks more like a tumour than it does."""
    (shelf, excluded, brief), (sample, key, panel), normal = context, order.analysed, None
    if order.normal:
        theirs = load(shelf.store, order.normal)
        normal = Normal(shelf.fitted(order.normal.sample, theirs.fit), theirs)
        if order.learns_from_normal and not shelf.store.find(PANELS, panel):
            member = panels.Member(normal.reader, theirs.fit.model, variants_of_a_normal(theirs.calls))
            panels.learn(tasks, shelf.store, panel, [member])
    sex = sample.sex or (normal.called.fit.model.karyotype.sex or None if normal else None)
    wanted = Wanted(sample.is_tumour, order.purity, brief.settings.ploidy if sample.is_tumour else None)
    brief = replace(brief, sex=sex, wanted=wanted)
    first = analyse.normalise(tasks, shelf.reader(sample, excluded, panel), brief)
    altered = analyse.call(tasks, first, brief, normal, partial(_keep, shelf.store, key))
    inherited = _MOST_INHERITED * shelf.store.genome.lengths.sum()
    return bool(normal and normal.called.altered_bases > 2 * altered + inherited)


def panel_members(samples: Mapping[str, Sample], min_cohort: int) -> list[Sample]:
    """A fixed draw from those that are no declared tumours, if they are enough."""
    plain = sorted((sample for sample in samples.values() if not sample.is_tumour), key=lambda s: digest(s.name))
    return plain[: max(_PANEL_SAMPLES, min_cohort)] if len(plain) >= min_cohort else []


@dataclass(frozen=True)
class Caller:
    runner: Runner
    shelf: Shelf
    desk: Desk
    samples: dict[str, Sample]  # with only the alleles that are to be used
    excluded: Ints
    brief: Brief  # without what it says of one sample
    options: str  # a digest of all the above that is not a sample's own

    @cached_property
    def _normals(self) -> set[str | None]:
        return {sample.normal for sample in self.samples.values()}

    def _order(self, sample: Sample, panel: str, normal: Analysed | None = None) -> Order:
        purity, own = 1.0 if sample.name in self._normals else sample.purity, bool(normal and not panel)
        if normal and own:
            panel = digest("panel", normal.key)
        stated = sample.sex, purity, sample.is_tumour
        key = digest(self.options, sample.scan, sample.alleles, stated, panel, normal and normal.key)
        return Order(Analysed(sample, key, panel), purity, normal, own)

    def _analysed(self, orders: list[Order]) -> dict[str, Analysed]:
        """Those that get through. What the store has already is not called again."""
        stored = set((self.shelf.store.records / ANALYSES).names()) if orders else set()
        by_name = {order.analysed.sample.name: order for order in orders}
        todo = {name: order for name, order in by_name.items() if order.analysed.key not in stored}
        context = self.shelf, self.excluded, self.brief
        for name, is_swapped in self.runner.whole_samples("call", _call, context, todo).items():
            if is_swapped:
                log.warning(
                    "%s: its normal %s looks like a tumour; are the two swapped?", name, self.samples[name].normal
                )
        return {name: order.analysed for name, order in sorted(by_name.items()) if name not in self.runner.failures}

    def cohort_panel(self) -> str:
        """Learn one from the samples that are no tumours, if they are enough. Gives its key."""
        # A panel holds depth alone.
        members = [replace(s, alleles="") for s in panel_members(self.samples, self.brief.settings.min_cohort)]
        alone = self._analysed([self._order(sample, "") for sample in members])
        alone = {name: each for name, each in alone.items() if not load(self.shelf.store, each).purity.is_tumour}
        if len(alone) < self.brief.settings.min_cohort:
            return ""
        # A member's faint or short events hide in its bias, and would reach the others. A first panel shows them.
        first = self._learn(alone, alone)
        return self._learn(alone, self._analysed([self._order(each.sample, first) for each in alone.values()]))

    def _learn(self, alone: dict[str, Analysed], latest: dict[str, Analysed]) -> str:
        """From the members' depth as it was fitted alone, without the variants of their latest calls."""
        store, key = self.shelf.store, digest("panel", [each.key for each in latest.values()])
        if not store.find(PANELS, key):
            carried = joint.variants_of(self.runner, self.shelf, self.desk / key, list(latest.values()))
            fits = {name: load(store, alone[name]).fit for name in carried}
            members = [
                panels.Member(self.shelf.fitted(alone[name].sample, fit), fit.model, carried[name])
                for name, fit in fits.items()
            ]
            if not members:
                return ""
            panels.learn(self.runner, store, key, members)
        return key

    def everyone(self, panel: str) -> dict[str, Analysed]:
        called = self._analysed([self._order(sample, panel) for sample in self.samples.values() if not sample.normal])
        tumours = [sample for sample in self.samples.values() if sample.normal]
        for sample in tumours:
            if sample.normal not in called and sample.name not in self.runner.failures:
                fault = CnvscaleError(f"{sample.source}: its normal {sample.normal} failed; mend that first")
                self.runner.fail(sample.name, fault)
        orders = [self._order(sample, panel, called[sample.normal]) for sample in tumours if sample.normal in called]
        return dict(sorted((called | self._analysed(orders)).items()))

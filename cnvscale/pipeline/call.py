"""Call every sample of a store: alone, against its normal, and with the cohort's panel."""

from dataclasses import dataclass, replace

from cnvscale.arrays import Ints
from cnvscale.config import Settings
from cnvscale.contigs import Roles
from cnvscale.errors import CnvscaleError
from cnvscale.methods.calls import passes
from cnvscale.methods.cohort.genotypes import orderly
from cnvscale.methods.cohort.sharing import variants, variants_of_a_normal
from cnvscale.methods.tumour.copies import with_copies
from cnvscale.methods.tumour.origin import origins
from cnvscale.methods.tumour.purity import Purity, estimate_purity
from cnvscale.pipeline import joint, panels
from cnvscale.pipeline.analyse import Analysis, Brief, analyse
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.joint import Called
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Reader
from cnvscale.store.panels import StoredPanel, find_panel
from cnvscale.store.schema import FORMAT
from cnvscale.version import VERSION

# More samples than this would add little to a panel but time.
_PANEL_SAMPLES = 40
_MOST_INHERITED = 0.02  # of a genome that inherited CNVs alter


def count_copies(context: tuple[Called | None, bool], found: Analysis) -> Called:
    """The context is the sample's normal, and whether it is a normal itself."""
    normal, is_normal = context
    sample, model, calls = found.reader.sample, found.model, found.calls
    inherited, leak = None, None
    if normal:
        sums = normal.reader.measure(found.reader.store.genome.nearest_bins(calls), normal.model).sums
        calls["origin"], inherited, leak = origins(calls, sums, normal.model.noise, normal.calls)
    if sample.purity or is_normal:
        purity = Purity(sample.purity or 1.0, is_tumour=sample.is_tumour)
    else:
        purity = estimate_purity(calls, found.blocks, model.karyotype.ploidy, declared=sample.is_tumour)
    return Called(found, with_copies(calls, purity.value, inherited), purity.with_leak(leak))


@dataclass(frozen=True)
class Caller:
    runner: Runner
    readers: dict[str, Reader]
    settings: Settings
    roles: Roles
    regions: Ints

    def _panel_name(self, readers: list[Reader]) -> str:
        samples = [(reader.sample.fingerprint, reader.sample.sex) for reader in readers]
        inputs = readers[0].reference.fingerprint, readers[0].masked.tolist(), self.regions.tolist()
        return digest(VERSION, FORMAT, samples, inputs, self.settings.of_results())

    def _one(self, name: str, panel: StoredPanel | None, normal: Called | None = None) -> Called:
        reader = replace(self.readers[name], panel=panel)
        sex = reader.sample.sex or (normal.model.karyotype.sex or None if normal else None)
        found = analyse(
            self.runner, reader, Brief(self.settings, self.roles, self.regions, sex, reader.sample.is_tumour)
        )
        is_normal = any(other.sample.normal == name for other in self.readers.values())
        return self.runner.one("copies", count_copies, (normal, is_normal), found, name)

    def cohort_panel(self) -> StoredPanel | None:
        """Learn from the samples that are no tumours, if they are enough."""
        plain = sorted(
            (r for r in self.readers.values() if not r.sample.is_tumour), key=lambda r: digest(r.sample.name)
        )
        chosen = plain[: max(_PANEL_SAMPLES, self.settings.min_cohort)]
        if len(chosen) < self.settings.min_cohort:
            return None
        name = self._panel_name(chosen)
        if stored := find_panel(chosen[0].store, name):
            return stored
        alone = self.runner.each_sample(lambda sample: self._one(sample, None), [r.sample.name for r in chosen])
        alone = {sample: called for sample, called in alone.items() if not called.purity.is_tumour}
        if len(alone) < self.settings.min_cohort:
            return None
        # A member's faint or short events hide in its bias, and would reach the others. A first panel shows them.
        first = self._learn(digest(name, "first"), alone, alone)
        return self._learn(name, alone, self.runner.each_sample(lambda sample: self._one(sample, first), list(alone)))

    def _learn(self, name: str, alone: dict[str, Called], latest: dict[str, Called]) -> StoredPanel:
        """From the members' depth as it was fitted alone, without the variants of their latest calls."""
        found = joint.genotype_all(self.runner, latest, fit_bias=True)
        real = passes(found.sites) & orderly(found.sites, found.measures, found.table)
        carried = [
            variants(latest[sample].calls, latest[sample].analysis.loud, found.sites, genotypes, real)
            for sample, genotypes in zip(found.names, found.table, strict=True)
        ]
        return panels.learn(self.runner, name, [alone[sample] for sample in found.names], carried)

    def everyone(self, panel: StoredPanel | None) -> dict[str, Called]:
        normals = {name: reader.sample.normal for name, reader in self.readers.items()}
        called = self.runner.each_sample(lambda name: self._one(name, panel), [n for n in normals if not normals[n]])

        def with_normal(name: str) -> Called:
            if (normal := called.get(normals[name] or "")) is None:
                raise CnvscaleError(
                    f"{self.readers[name].sample.source}: its normal {normals[name]} failed; mend that first"
                )
            own = self._panel_name([normal.reader])
            own_panel = panel or find_panel(normal.reader.store, own)
            own_panel = own_panel or panels.learn(self.runner, own, [normal], [variants_of_a_normal(normal.calls)])
            tumour = self._one(name, own_panel, normal)
            if (
                normal.altered_bases
                > 2 * tumour.altered_bases + _MOST_INHERITED * normal.reader.store.genome.lengths.sum()
            ):
                log.warning("%s: its normal %s looks like a tumour; are the two swapped?", name, normals[name])
            return tumour

        return called | self.runner.each_sample(with_normal, [name for name in normals if normals[name]])

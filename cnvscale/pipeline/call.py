"""Call every sample of a store: alone, against its normal, and with the cohort's panel."""

from dataclasses import dataclass, replace
from functools import cached_property

from cnvscale.arrays import Ints
from cnvscale.config import Settings
from cnvscale.contigs import Roles
from cnvscale.errors import CnvscaleError
from cnvscale.methods.calls import passes
from cnvscale.methods.cohort.genotypes import orderly
from cnvscale.methods.cohort.sharing import variants, variants_of_a_normal
from cnvscale.methods.tumour.allelic import Wanted
from cnvscale.methods.tumour.copies import parted, with_copies
from cnvscale.methods.tumour.origin import origins
from cnvscale.methods.tumour.purity import Purity, estimate_purity
from cnvscale.methods.tumour.settled import covering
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


def count_copies(context: tuple[Called | None, float | None], found: Analysis) -> Called:
    """The context is the sample's normal, and its purity if that is given."""
    (normal, given), sample, known, calls = context, found.reader.sample, found.known, found.calls
    genome, inherited, leak = found.reader.store.genome, None, None
    if normal:
        sums = normal.reader.measure(genome.nearest_bins(calls), normal.model).sums
        calls["origin"], inherited, leak = origins(calls, sums, normal.model.noise, normal.calls)
    if known.purity or given:
        purity = known.purity or Purity(given, is_tumour=sample.is_tumour)
    else:
        purity = estimate_purity(calls, known.blocks, known.model.karyotype.ploidy, declared=sample.is_tumour)
    calls, own = with_copies(calls, purity.value, inherited, known.states)
    return Called(found, parted(calls), purity.with_leak(leak), covering(known.states, calls, own, genome))


@dataclass(frozen=True)
class Caller:
    runner: Runner
    readers: dict[str, Reader]
    settings: Settings
    roles: Roles
    regions: Ints

    def _panel_name(self, readers: list[Reader]) -> str:
        samples = [
            (reader.sample.fingerprint, reader.sample.sex, reader.alleles and reader.alleles.fingerprint)
            for reader in readers
        ]
        inputs = readers[0].reference.fingerprint, readers[0].masked.tolist(), self.regions.tolist()
        return digest(VERSION, FORMAT, self.ploidy, samples, inputs, self.settings.of_results())

    @cached_property
    def ploidy(self) -> int:
        return self.settings.normal_ploidy(has_tumours=any(reader.sample.is_tumour for reader in self.readers.values()))

    @cached_property
    def _normals(self) -> set[str | None]:
        return {reader.sample.normal for reader in self.readers.values()}

    def _one(self, reader: Reader, panel: StoredPanel | None, normal: Called | None = None) -> Called:
        sample = reader.sample
        sex = sample.sex or (normal.model.karyotype.sex or None if normal else None)
        purity = 1.0 if sample.name in self._normals else sample.purity
        wanted = Wanted(sample.is_tumour, purity, self.settings.ploidy if sample.is_tumour else None)
        brief = Brief(self.settings, self.roles, self.regions, sex, self.ploidy, wanted)
        found = analyse(self.runner, replace(reader, panel=panel), brief, normal.analysis if normal else None)
        return self.runner.one("copies", count_copies, (normal, purity), found, sample.name)

    def _member(self, name: str, panel: StoredPanel | None) -> Called:
        """A panel holds depth alone."""
        return self._one(replace(self.readers[name], alleles=None), panel)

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
        alone = self.runner.each_sample(lambda sample: self._member(sample, None), [r.sample.name for r in chosen])
        alone = {sample: called for sample, called in alone.items() if not called.purity.is_tumour}
        if len(alone) < self.settings.min_cohort:
            return None
        # A member's faint or short events hide in its bias, and would reach the others. A first panel shows them.
        first = self._learn(digest(name, "first"), alone, alone)
        return self._learn(
            name, alone, self.runner.each_sample(lambda sample: self._member(sample, first), list(alone))
        )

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
        called = self.runner.each_sample(
            lambda name: self._one(self.readers[name], panel), [n for n in normals if not normals[n]]
        )

        def with_normal(name: str) -> Called:
            if (normal := called.get(normals[name] or "")) is None:
                raise CnvscaleError(
                    f"{self.readers[name].sample.source}: its normal {normals[name]} failed; mend that first"
                )
            own = self._panel_name([normal.reader])
            own_panel = panel or find_panel(normal.reader.store, own)
            own_panel = own_panel or panels.learn(self.runner, own, [normal], [variants_of_a_normal(normal.calls)])
            tumour = self._one(self.readers[name], own_panel, normal)
            if (
                normal.altered_bases
                > 2 * tumour.altered_bases + _MOST_INHERITED * normal.reader.store.genome.lengths.sum()
            ):
                log.warning("%s: its normal %s looks like a tumour; are the two swapped?", name, normals[name])
            return tumour

        return called | self.runner.each_sample(with_normal, [name for name in normals if normals[name]])

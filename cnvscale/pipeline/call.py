"""Call every sample of a store: alone, against its normal, and with the cohort."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Array
from cnvscale.config import Settings
from cnvscale.errors import CnvscaleError
from cnvscale.methods import copies, sharing
from cnvscale.pipeline import joint
from cnvscale.pipeline.analyse import analyse, measure_normal
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.joint import Called
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Reader
from cnvscale.store.contents import Sample
from cnvscale.version import VERSION

# More samples than this would add little to a bias but time.
_BIAS_SAMPLES = 40


def _with_copies(context: tuple[Sample, int, str], calls: Array) -> tuple[Array, float]:
    sample, bin_size, method = context
    purity = sample.purity or copies.estimate_purity(calls, bin_size, is_tumour=sample.normal is not None)
    if method == "combined":  # the papers' coarse edges dilute the depth ratio
        copies.flag_partial(calls, purity, bin_size)
    copies.assign_copies(calls, purity)
    return calls, purity


@dataclass(frozen=True)
class Caller:
    runner: Runner
    readers: dict[str, Reader]
    settings: Settings
    regions: Array

    def _bias_name(self, readers: list[Reader]) -> str:
        samples = [(reader.sample.fingerprint, reader.sample.sex) for reader in readers]
        inputs = readers[0].reference.fingerprint, readers[0].masked.tolist(), self.regions.tolist()
        return digest(VERSION, samples, inputs, self.settings.of_results())

    def _one(self, name: str, bias: str, normal: Called | None = None) -> Called:
        reader = replace(self.readers[name], bias=bias)
        sex = reader.sample.sex or (normal.model.sex or None if normal else None)
        analysis = analyse(self.runner, reader, self.settings, self.regions, sex)
        calls = analysis.calls
        if normal:
            calls = self.runner.one("origin", measure_normal, (replace(normal.reader, bias=bias), normal.model), calls)
        context = reader.sample, reader.store.genome.bin_size, self.settings.method
        calls, purity = self.runner.one("copies", _with_copies, context, calls, name)
        return Called(replace(reader, masked=analysis.fit.masked), analysis.fit.model, calls, purity, analysis.otsu)

    def cohort_bias(self) -> str:
        """Learn the bias that the samples share, and give its name; empty if they are too few."""
        plain = [r for r in self.readers.values() if not r.sample.normal and (r.sample.purity or 1) == 1]
        chosen = sorted(plain, key=lambda reader: digest(reader.sample.name))[
            : max(_BIAS_SAMPLES, self.settings.min_cohort)
        ]
        if len(chosen) < self.settings.min_cohort:
            return ""
        name = self._bias_name(chosen)
        if joint.has_bias(chosen[0].store, name):
            return name
        alone = self.runner.each_sample(lambda sample: self._one(sample, ""), [r.sample.name for r in chosen])
        alone = {sample: called for sample, called in alone.items() if not called.is_tumour}
        if len(alone) < self.settings.min_cohort:
            return ""
        names, found = joint.genotype_all(self.runner, alone, fit_bias=True)
        variants = [
            np.concatenate(
                [sharing.plain_variants(alone[sample].calls), found.sites[sharing.carries(found.sites, row)]]
            )
            for sample, row in zip(names, found.table, strict=True)
        ]
        joint.learn_bias(self.runner, name, [alone[sample] for sample in names], variants)
        return name

    def everyone(self, bias: str) -> dict[str, Called]:
        normals = {name: reader.sample.normal for name, reader in self.readers.items()}
        called = self.runner.each_sample(lambda name: self._one(name, bias), [n for n in normals if not normals[n]])

        def with_normal(name: str) -> Called:
            if (normal := called.get(normals[name] or "")) is None:
                raise CnvscaleError(
                    f"{self.readers[name].sample.source}: its normal {normals[name]} failed; mend that first"
                )
            if normal.purity < 1:
                log.warning("%s: its normal %s looks like a tumour; are the two swapped?", name, normals[name])
            own = bias or self._bias_name([normal.reader])
            if not joint.has_bias(normal.reader.store, own):
                joint.learn_bias(self.runner, own, [normal], [sharing.likely_variants(normal.calls)])
            return self._one(name, own, normal)

        return called | self.runner.each_sample(with_normal, [name for name in normals if normals[name]])

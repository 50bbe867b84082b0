"""The stages of a sample as functions from a Dataset to a Dataset. They run the very steps that `call` does."""

import uuid
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from cnvscale.arrays import Floats, quotient
from cnvscale.config import Settings
from cnvscale.contigs import roles_of
from cnvscale.datasets import DatasetVariables, variable
from cnvscale.methods.calls import Filter
from cnvscale.methods.normalise.masks import EXCLUDED, USABLE
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.normalise.track import Bins, Sums
from cnvscale.methods.segment.tiling import spikes_in, with_depth, without_spikes
from cnvscale.methods.tumour.allelic import Wanted
from cnvscale.pipeline import analyse
from cnvscale.pipeline.analyse import Brief, Called, Normalised
from cnvscale.pipeline.tasks import Delayed
from cnvscale.pipeline.tracks import Reader
from cnvscale.results import find_store
from cnvscale.storage import Location
from cnvscale.store.contents import Sample, SampleResult
from cnvscale.store.opening import panel_of
from cnvscale.store.panels import SPAN
from cnvscale.store.results import result_arrays, result_attributes
from cnvscale.store.schema import NORMALISED, RESULT


def _intervals(values: list[list[int]]) -> Any:
    return np.array(values, np.int64).reshape(-1, 2)


def _first_model(dataset: xr.Dataset, given: dict[str, Any]) -> tuple[Normalised, Brief]:
    """With the settings of the run that made the Dataset, but for those that are given."""
    variables, about = DatasetVariables(dataset), dataset.attrs
    stored = {name: value for name, value in about["about"]["settings"].items() if name in Settings().of_store()}
    settings = Settings().updated(stored | about["stated"]).updated(given)
    is_tumour = bool(settings.tumour) or (settings.purity or 1) < 1
    roles = roles_of(variables.genome, settings.x_contig, settings.y_contig, settings.skip_contigs, settings.autosomes)
    ploidy = settings.normal_ploidy(has_tumours=is_tumour) if "ploidy" in given else about["karyotype"]["ploidy"]
    wanted = Wanted(is_tumour, settings.purity, settings.ploidy if is_tumour else None)
    brief = Brief(settings, roles, _intervals(about["regions"]), settings.sex, ploidy, wanted)
    panel = panel_of(find_store(Location.of(about["store"])).store, about["panel"]) if about["panel"] else None
    sample = Sample(about["sample"], "", about["scan"], about["source"])
    reader = Reader(variables, sample, variables.summary(), about["has_gc"], _intervals(about["excluded"]), panel)
    return analyse.normalise(Delayed(), reader, brief), brief


def _normalised_span(reader: Reader, model: Model, block_info: Any = None) -> Floats:
    _, (start, stop) = block_info[None]["array-location"]
    track = reader.track(start, stop, model)
    sums, usable = Sums(track.observed, track.expected, np.ones(stop - start)), track.expected > 0
    return np.where(usable, [track.unmasked, sums.ratio, model.noise.error(sums)], np.nan).astype(np.float32)


def normalise(dataset: xr.Dataset, **settings: Any) -> xr.Dataset:
    """Add `expected_reads`, `depth_ratio` and `depth_spread` for each bin.

    `dataset` is from `Results.sample`, and any setting may be a keyword. The model of GC, of the cohort's bias and of
    the noise is fitted at once. The three tracks are lazy: each chunk reads its own halo, up to its contig's end.
    """
    (reader, model, _), _ = _first_model(dataset, settings)
    chunks = da.core.normalize_chunks((len(NORMALISED), SPAN), (len(NORMALISED), reader.genome.bins))
    load, meta = partial(_normalised_span, reader, model), np.empty((0, 0), np.float32)
    tracks = da.map_blocks(load, chunks=chunks, dtype=np.float32, meta=meta, name=f"normalise-{uuid.uuid4().hex}")
    return dataset.assign({name: variable(name, tracks[i]) for i, name in enumerate(NORMALISED)})


@dataclass(frozen=True)
class _AsExpected(Reader):
    """Its bins have one more factor, which turns what the first model expects into the Dataset's `expected_reads`."""

    first: Model

    def bins(self, start: int, stop: int, *, mapq: bool = False) -> Bins:
        bins, wanted = super().bins(start, stop, mapq=mapq), self.variables.read(["expected_reads"], start, stop)
        own, given = self.corrected(bins, self.first).unmasked, wanted["expected_reads"]
        is_given = np.nan_to_num(given) > 0
        factor = np.where(is_given, quotient(np.nan_to_num(given), own, 1), 1).astype(np.float32)
        state = np.where((bins.state == USABLE) & (own > 0) & ~is_given, np.uint8(EXCLUDED), bins.state)
        return replace(bins, state=state, mappability=factor if bins.mappability is None else factor * bins.mappability)


def _measured(reader: Reader, about: dict[str, Any], called: Called) -> SampleResult:
    genome, segments = reader.genome, called.segments(reader.genome)
    spikes, reader = spikes_in(segments, called.loud), replace(reader, masked=called.fit.masked)
    sums = reader.measure(genome.nearest_bins(segments), called.fit.model).sums
    in_spikes = reader.measure(genome.nearest_bins(spikes), called.fit.model).sums
    segments = with_depth(segments, without_spikes(segments, sums, spikes, in_spikes), genome)
    calls = called.calls[called.calls["filters"] & Filter.Normal == 0]
    return SampleResult(called.fit, calls, segments, called.purity, called.zygosity, called.otsu, about)


def segment(dataset: xr.Dataset, **settings: Any) -> xr.Dataset:
    """Replace the segments, the calls and the model with those that follow from the Dataset's counts.

    Depth is judged against `expected_reads`, from `normalise` or from a stage of your own; a bin where it is NaN is
    masked. Without it, the sample is normalised first. Any setting may be a keyword. The calls are the sample's own:
    no cohort amends them, and no normal tells their origin.
    """
    first, brief = _first_model(dataset, settings)
    if "expected_reads" in dataset:
        own = {name: getattr(first.reader, name) for name in Reader.__dataclass_fields__}
        first = first._replace(reader=_AsExpected(**own, first=first.model))
    about = dataset.attrs["about"] | {"settings": dataset.attrs["about"]["settings"] | brief.settings.of_store()}
    result = analyse.call(Delayed(), first, brief, None, partial(_measured, first.reader, about))
    arrays = {name: variable(name, values) for name, values in result_arrays(result, first.reader.genome).items()}
    return dataset.drop_vars(list(RESULT), errors="ignore").assign(arrays).assign_attrs(result_attributes(result))

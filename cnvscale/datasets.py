"""The store as lazy xarray Datasets that check each chunk, and a Dataset as what the stages read."""

import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.pipeline.tracks import Shelf
from cnvscale.pipeline.views import corrected_windows
from cnvscale.store import format1, results, shards
from cnvscale.store.group import Column
from cnvscale.store.opening import contig_arrays, result_of, sizes_of, variables_of
from cnvscale.store.panels import SPAN
from cnvscale.store.schema import REFERENCE, SAMPLE_TRACKS, VARIABLES
from cnvscale.store.state import Finished, Options, Run
from cnvscale.store.store import RESULTS, Store
from cnvscale.store.variables import Columns, Variables

_TRACKS = (*SAMPLE_TRACKS, "mismatches")
_LARGEST_CHUNK = 8 * SPAN  # 20 MB, which keeps the graph of ten thousand genomes small


def variable(name: str, values: Any, before: tuple[str, ...] = ()) -> xr.Variable:
    """With the dimensions and the meaning that the store declares for it."""
    if isinstance(values, Column):
        rows = values.rows * max(SPAN // (values.rows * int(np.prod(values.shape[1:]) or 1)), 1)
        meta = np.empty((0,) * values.ndim, values.dtype)
        values = da.from_array(values, (rows, *(-1 for _ in values.shape[1:])), name=False, fancy=False, meta=meta)
    return xr.Variable((*before, *VARIABLES[name].dimensions), values, {"description": VARIABLES[name].meaning})


def _dataset(arrays: Mapping[str, Any], genome: Genome, attributes: dict[str, Any]) -> xr.Dataset:
    variables = {name: variable(name, values) for name, values in (contig_arrays(genome) | dict(arrays)).items()}
    return xr.Dataset(variables, attrs=sizes_of(genome) | attributes)


def _read(variables: Variables, name: str, start: int, stop: int) -> NDArray[Any]:
    return variables.read([name], start, stop)[name]


def _columns(variables: Variables, names: Sequence[str]) -> dict[str, Column]:
    return {
        name: Column(partial(_read, variables, name), tuple(variables.shapes[name]), shards.dtype_of(name), SPAN)
        for name in names
    }


def _read_windows(store: Store, run: Run, done: Finished, name: str, start: int, stop: int) -> NDArray[Any]:
    """Format 1 has none, so they are worked out."""
    if done.sample.row is None:
        return store.group(RESULTS, done.result).read(name, start, stop)
    fit, genome = result_of(store, done).fit, store.genome
    edges = genome.grid(0, genome.bins, results.window_bins(genome))[start : stop + 1]
    reader = Shelf(store, run.reference).fitted(done.sample, fit)
    sums = reader.measure(np.column_stack([edges[:-1], edges[1:]]), fit.model).sums
    values: NDArray[Any] = corrected_windows(sums, fit.model.noise)[results.WINDOW_TRACKS.index(name)]
    return values


def of_sample(store: Store, run: Run, options: Options, done: Finished) -> xr.Dataset:
    genome, sample, result = store.genome, done.sample, result_of(store, done)
    variables = variables_of(store, sample, run.reference)
    if isinstance(variables, format1.OldVariables):
        variables = variables.with_junctions()
    windows = int(results.first_windows(genome)[-1])
    arrays: dict[str, Any] = _columns(variables, list(variables.shapes)) | results.result_arrays(result, genome)
    for name in results.WINDOW_TRACKS:
        arrays[name] = Column(partial(_read_windows, store, run, done, name), (windows,), shards.dtype_of(name), SPAN)
    stated = {name: getattr(sample, name) for name in ("sex", "purity")} | {"tumour": sample.is_tumour}
    attributes = {
        "sample": sample.name,
        "source": sample.source,
        "scan": sample.scan,
        "store": store.root.url,
        "totals": variables.totals,
        "has_gc": run.reference.has_gc,
        "stated": stated,
        "regions": options.regions.tolist(),
        "excluded": options.excluded.tolist(),
    }
    return _dataset(arrays, genome, attributes | results.result_attributes(result))


def _of_all(store: Store, run: Run, name: str, block_info: Any = None) -> NDArray[Any]:
    (row, _), (start, stop) = block_info[None]["array-location"]
    done = run.called[row]
    if name in results.WINDOW_TRACKS:
        return _read_windows(store, run, done, name, start, stop)[None]
    variables = variables_of(store, done.sample, run.reference)
    if name not in variables:
        return np.full((1, stop - start), VARIABLES[name].fill, shards.dtype_of(name))
    return _read(variables, name, start, stop)[None]


def of_cohort(store: Store, run: Run, cohort: Mapping[str, Any]) -> xr.Dataset:
    """No sample is opened until some of its values are wanted."""
    genome, names = store.genome, np.array([done.sample.name for done in run.called], object)
    arrays = dict(cohort) | {"sample_name": names}
    if run.called:
        first = variables_of(store, run.called[0].sample, run.reference)
        arrays |= _columns(first, [name for name in REFERENCE if name in first])
    dataset = _dataset(arrays, genome, {"about": run.about}).assign_coords(sample=names)
    lengths = dict.fromkeys(_TRACKS, genome.bins)
    for name, length in (
        lengths | dict.fromkeys(results.WINDOW_TRACKS, int(results.first_windows(genome)[-1]))
    ).items():
        chunks, dtype = da.core.normalize_chunks((1, _LARGEST_CHUNK), (len(names), length)), shards.dtype_of(name)
        load, key = partial(_of_all, store, run, name), f"{name}-{uuid.uuid4().hex}"
        values = da.map_blocks(load, chunks=chunks, dtype=dtype, meta=np.empty((0, 0), dtype), name=key)
        dataset[name] = variable(name, values, ("sample",))
    return dataset


class DatasetVariables(Variables):
    """One sample's Dataset, whatever has been done to it."""

    def __init__(self, dataset: xr.Dataset) -> None:
        if "totals" not in dataset.attrs or dataset["reads"].dims != ("bin",):
            raise CnvscaleError("the Dataset is not that of one sample; take it from cnvscale.open(OUT).sample(NAME)")
        names, lengths, origins = (dataset[f"contig_{name}"].values for name in ("name", "length", "origin"))
        genome = Genome(names.tolist(), lengths, origins, dataset.attrs["bin_size"])
        if dataset.sizes["bin"] != genome.bins:
            raise CnvscaleError("the Dataset has only a part of the bins; run the stage on all, and select afterwards")
        self._arrays = {str(name): array.data for name, array in dataset.variables.items()}
        super().__init__(genome, dataset.attrs["totals"], {name: array.shape for name, array in self._arrays.items()})

    def read(self, names: Sequence[str], start: int = 0, stop: int | None = None) -> Columns:
        # This runs inside tasks, which must not wait for others.
        values = da.compute(*(self._arrays[name][start:stop] for name in names), scheduler="synchronous")
        return {
            name: np.ascontiguousarray(array, shards.dtype_of(name)) for name, array in zip(names, values, strict=True)
        }

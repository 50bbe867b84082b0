"""What a finished run gives back. Everything here comes from the store alone."""

import os
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cnvscale.arrays import Floats, Ints, quotient, reaching
from cnvscale.errors import CnvscaleError, DamagedStoreError
from cnvscale.inputs.regions import Regions, read_regions
from cnvscale.methods.alleles.shares import is_heterozygous
from cnvscale.methods.calls import new_calls
from cnvscale.methods.segment.intervals import genotype_intervals
from cnvscale.output.allele_track import MOST_SNPS, AlleleTrack, allele_track
from cnvscale.output.summaries import arm_columns, gene_columns
from cnvscale.output.view import call_columns, fit_columns, genes_of, minor_column, run_columns, segment_columns
from cnvscale.pipeline import views
from cnvscale.pipeline.balance import snps_used
from cnvscale.pipeline.tracks import Reader, Shelf
from cnvscale.storage import Location
from cnvscale.store.contents import SampleResult
from cnvscale.store.opening import Opened, cohort_arrays, open_either, result_of
from cnvscale.store.panels import SPAN
from cnvscale.store.state import State
from cnvscale.store.store import STORE_NAME, Store

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure

Texts = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_MOST_PANELS = 40
_LONGEST_LOCUS = 1_000_000
# These columns keep their type even where no value is known.
_TYPES = dict.fromkeys(("copy_number", "major", "minor", "least_copies", "most_copies"), "Int64") | dict.fromkeys(
    ("cell_fraction", "depth_ratio", "quality", "baseline", "gained_share", "lost_share", "loh_share"), "float64"
)
_TYPES |= {"start": "int64", "end": "int64", "chosen": "bool"}


def as_list(texts: Texts) -> list[str]:
    try:
        return [os.fspath(text) for text in ([texts] if isinstance(texts, str | os.PathLike) else texts)]
    except TypeError:
        raise CnvscaleError('paths, names and regions must be text; write a region like "chr1:1001-2000"') from None


def find_store(out: Location) -> Opened:
    if opened := open_either(out):
        return opened
    raise CnvscaleError(f"{out}: holds no {STORE_NAME}; give the output folder of `cnvscale call`")


class Results:
    """Positions in tables are 0-based and half-open. Regions are typed as `chr1:1001-2000`, counting from 1."""

    def __init__(self, store: Store, state: State) -> None:
        if state.run is None:
            raise CnvscaleError(f"{store.root}: no run has finished here; run `cnvscale call` again to finish it")
        self._store, self._run, self._options = store, state.run, state.options
        self._called = {done.sample.name: done for done in state.run.called}
        self._samples = {name: done.sample for name, done in self._called.items()}

    def __repr__(self) -> str:
        return f"<cnvscale.Results of {len(self._samples)} sample(s) in {self._store.root}>"

    @property
    def samples(self) -> list[str]:
        return list(self._samples)

    @property
    def about(self) -> dict[str, Any]:
        """The version, reference, settings and cohort of the run."""
        return dict(self._run.about)

    @property
    def measures(self) -> list[dict[str, Any]]:
        """The rows of `qc`, as plain values."""
        return [dict(row) for row in self._run.measures if row["sample"] in self._samples]

    @property
    def failures(self) -> dict[str, str]:
        """The message for each sample or file that failed in the run."""
        return dict(self._run.failures)

    @property
    def qc(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.measures or {"sample": []}).set_index("sample")

    @cached_property
    def calls(self) -> "pd.DataFrame":
        """The calls of all samples. Those to rely on have `filter == "PASS"`."""
        import pandas as pd

        # A blank first row gives the columns their types even where there is no call.
        tables, minors = [new_calls(np.zeros(1, np.int64), np.ones(1, np.int64))], [None]
        for result in map(self._result, self._samples):
            tables.append(result.calls)
            minors += minor_column(result.calls, result.segments)["minor"]
        calls = np.concatenate(tables)
        names = np.repeat(np.array(["", *self.samples], object), [len(table) for table in tables]).tolist()
        columns = {"sample": names} | call_columns(calls, self._store.genome, genes_of(calls, self._genes))
        return pd.DataFrame(columns | {"minor": pd.array(minors, "Int64")})[1:].reset_index(drop=True)

    @cached_property
    def segments(self) -> "pd.DataFrame":
        """The segments that cover every called contig of every sample."""

        def columns(name: str) -> dict[str, list[Any]]:
            segments = self._result(name).segments
            return segment_columns(
                segments[reaching(self._regions, segments["start"], segments["end"])], self._store.genome
            )

        return self._stacked(columns)

    @cached_property
    def arms(self) -> "pd.DataFrame":
        """The copy number of every chromosome arm of every sample."""
        genome = self._store.genome
        return self._stacked(lambda name: arm_columns(self._samples[name], self._result(name), genome, self._regions))

    @cached_property
    def genes(self) -> "pd.DataFrame":
        """The copy number of every gene in every sample."""
        if (genes := self._genes) is None:
            raise CnvscaleError(f"{self._store.root}: the last run had no genes; call again with --genes")
        genome = self._store.genome
        return self._stacked(lambda name: gene_columns(genes, self._result(name).segments, genome, self._regions))

    @cached_property
    def fits(self) -> "pd.DataFrame":
        """The purity and ploidy of every fitted tumour: the chosen fit, and then the runners-up."""
        return self._stacked(lambda name: fit_columns(self._result(name).purity))

    @cached_property
    def homozygous_runs(self) -> "pd.DataFrame":
        """The runs of homozygosity of every sample that is no tumour."""
        genome = self._store.genome
        return self._stacked(lambda name: run_columns(self._result(name).zygosity.runs, genome, self._regions))

    @property
    def _regions(self) -> Ints:
        return self._options.regions

    @property
    def _genes(self) -> Regions | None:
        options = self._options
        return Regions(options.gene_spans, options.gene_names) if "genes" in options.given else None

    def _stacked(self, columns_of: Callable[[str], dict[str, list[Any]]]) -> "pd.DataFrame":
        import pandas as pd

        frames = [pd.DataFrame({"sample": name} | columns_of(name)) for name in self._samples]
        frames = frames or [pd.DataFrame({"sample": []})]
        types = {column: kind for column, kind in _TYPES.items() if column in frames[0]}
        filled = [frame for frame in frames if len(frame)] or frames[:1]
        return pd.concat([frame.astype(types) for frame in filled], ignore_index=True)

    @property
    def copy_numbers(self) -> "pd.DataFrame":
        """The cohort's copy numbers, sites by samples."""
        import pandas as pd

        if not (cohort := self._cohort()):
            raise CnvscaleError(f"{self._store.root}: one sample makes no cohort; see `calls`, or call more samples")
        keys = ["contig", "start", "end", "type"]
        index = pd.MultiIndex.from_arrays([cohort[f"site_{key}"][:].tolist() for key in keys], names=keys)
        frame = pd.DataFrame(cohort["copy_number"][:], index, self.samples, dtype="Int16")
        return frame.mask(frame < 0)

    def _chosen(self, samples: str | Iterable[str] | None) -> list[str]:
        names = as_list(samples) if samples else self.samples
        for name in names or [""]:
            if name not in self._samples:
                raise CnvscaleError(f"{self._store.root}: no called sample is named {name!r}; see `cnvscale status`")
        return names

    def _result(self, name: str) -> SampleResult:
        try:
            return result_of(self._store, self._called[name])
        except DamagedStoreError:
            if (now := find_store(self._store.root).state.run) and self._called[name] not in now.called:
                raise CnvscaleError(
                    f"{self._store.root}: a later run has replaced these results; open it again"
                ) from None
            raise

    def _reader(self, name: str) -> tuple[Reader, SampleResult]:
        result = self._result(name)
        return Shelf(self._store, self._run.reference).fitted(self._samples[name], result.fit), result

    def _cohort(self) -> dict[str, Any]:
        """Its arrays, which are read when they are sliced; none for one sample."""
        return cohort_arrays(self._store, self._run) if len(self._samples) > 1 else {}

    @property
    def dataset(self) -> "xr.Dataset":
        """The lazy arrays of all samples: counts, corrected depth, and the cohort's sites and genotypes."""
        from cnvscale import datasets

        return datasets.of_cohort(self._store, self._run, self._cohort())

    def sample(self, name: str | None = None) -> "xr.Dataset":
        """All of one sample as a lazy Dataset, which `cnvscale.normalise` and `cnvscale.segment` take."""
        from cnvscale import datasets

        if len(names := self._chosen(name)) > 1:
            raise CnvscaleError(f"{self._store.root}: holds {len(names)} samples; name one of them")
        return datasets.of_sample(self._store, self._run, self._options, self._called[names[0]])

    def _interval(self, region: str | None) -> Ints:
        """Flat, as a list of one."""
        genome = self._store.genome
        found = (
            np.array([[0, genome.bins * genome.bin_size]]) if region is None else read_regions([region], genome).flat
        )
        if len(found) > 1:
            raise CnvscaleError(f"{region}: holds {len(found)} intervals; give one, as contig:start-end")
        return found

    def _range(self, region: str | None) -> tuple[int, int]:
        """In bins."""
        start, stop = self._store.genome.bins_of(self._interval(region))[0].tolist()
        return start, stop

    def alleles(self, region: str | None = None, samples: str | Iterable[str] | None = None) -> "pd.DataFrame":
        """The reads with the reference's base and with the commonest other one, wherever a sample has some of those."""
        import pandas as pd

        genome, names = self._store.genome, self._chosen(samples)
        bins, (low, high) = self._range(region), self._interval(region)[0]
        tables = [self._reader(name)[0].variables.snps(*bins) for name in names]
        tables = [snps[(snps["at"] >= low) & (snps["at"] < high)] for snps in tables]
        snps = np.concatenate(tables)
        contig = genome.contig_of(snps["at"])
        return pd.DataFrame(
            {
                "sample": np.repeat(np.array(names, object), [len(table) for table in tables]),
                "contig": np.array(genome.names, object)[contig],
                "position": snps["at"] - genome.shifts[contig],
                "ref_depth": snps["ref"].astype(np.int64),
                "alt_depth": snps["alt"].astype(np.int64),
                "heterozygous": is_heterozygous(snps),
            }
        )

    def depth(self, region: str | None = None, bin_size: int | None = None) -> "xr.Dataset":
        """Lazy `reads`, `ratio` (corrected, against normal depth; NaN where masked) and `mapq`, by sample and bin."""
        import dask.array as da
        import xarray as xr

        genome, (start, stop) = self._store.genome, self._range(region)
        step, rest = divmod(bin_size or genome.bin_size, genome.bin_size)
        if rest or step < 1:
            raise CnvscaleError(f"bin_size: {bin_size} is not a multiple of {genome.bin_size} bp; round it")
        edges = genome.grid(start, stop, step := int(step))
        contig = genome.contig_of_bin(edges[:-1]).astype(np.int32)

        def load(block_info: Any = None) -> Floats:
            _, (row, _), (first, last) = block_info[None]["array-location"]
            reader, result = self._reader(self.samples[row])
            found = views.profile(reader, result.fit.model, edges[first : last + 1])
            return np.stack([found.reads, found.ratio, found.mapq]).astype(np.float32)[:, None]

        chunks = da.core.normalize_chunks((3, 1, max(SPAN // step, 1)), (3, len(self._samples), len(contig)))
        name = f"depth-{uuid.uuid4().hex}"
        values = da.map_blocks(load, chunks=chunks, dtype=np.float32, meta=np.empty((0, 0, 0), np.float32), name=name)
        positions = {
            "contig": np.array(genome.names, object)[contig],
            "start": edges[:-1] * genome.bin_size - genome.shifts[contig],
            "end": np.minimum(edges[1:] * genome.bin_size - genome.shifts[contig], genome.lengths[contig]),
        }
        return xr.Dataset(
            {key: (("sample", "bin"), values[i]) for i, key in enumerate(("reads", "ratio", "mapq"))},
            {"sample": self.samples} | {key: ("bin", value) for key, value in positions.items()},
        )

    def genotype(self, regions: "Texts | pd.DataFrame", samples: str | Iterable[str] | None = None) -> "pd.DataFrame":
        """The copy number of each sample over regions, BED files, VCFs or a table like `calls`, with its confidence."""
        import pandas as pd

        genome, names = self._store.genome, self._chosen(samples)
        if isinstance(regions, pd.DataFrame):
            if not {"contig", "start", "end"} <= set(regions):
                raise CnvscaleError("the DataFrame of regions needs the columns contig, start and end")
            regions = [f"{row.contig}:{row.start + 1}-{row.end}" for row in regions.itertuples()]
        given = read_regions(as_list(regions), genome, may_be_empty=True)
        intervals = new_calls(given.flat[:, 0], given.flat[:, 1])
        bins, (contig, start, end) = genome.nearest_bins(intervals), genome.locate(intervals)
        where = {"contig": np.array(genome.names, object)[contig], "start": start, "end": end, "name": given.names}

        def one(name: str) -> "pd.DataFrame":
            reader, result = self._reader(name)
            model = result.fit.model
            sums = reader.measure(bins, model).sums
            found = genotype_intervals(intervals, sums, result.segments, model.noise, result.purity.value or 1)
            values = {
                "copy_number": pd.array(found.copies, "Int64"),
                "quality": pd.array(found.quality, "Int64"),
                "depth_ratio": quotient(sums.observed, sums.expected, np.nan).round(3),
                "normal_copies": model.karyotype.copies_at(genome, bins.sum(axis=1) // 2),
                "usable_share": (sums.bins / np.diff(bins)[:, 0]).round(2),
                "cell_fraction": found.fraction.round(2),
            }
            return pd.DataFrame(where | {"sample": name} | values)

        with ThreadPoolExecutor(8 if self._store.root.remote else 2) as pool:
            return pd.concat(pool.map(one, names)).sort_index(kind="stable").reset_index(drop=True)

    def _allele_track(self, reader: Reader, result: SampleResult, start: int, stop: int) -> AlleleTrack | None:
        normal = self._reader(reader.sample.normal) if reader.sample.normal in self._samples else None
        source = snps_used(reader, result.zygosity, normal[0] if normal else None)
        if source is None:
            return None
        snps = views.snps_to_draw(source, start, stop, MOST_SNPS)
        return allele_track(reader.sample, result, snps, self._store.genome)

    def plot(self, region: str | None = None, samples: str | Iterable[str] | None = None, path: Texts = ()) -> "Figure":
        """The genome, a contig, or a locus with its flanks. Saved as PNG, SVG or PDF if a path is given."""
        from cnvscale.output import plot

        genome, names, files = self._store.genome, self._chosen(samples), [Location.of(p) for p in as_list(path)]
        if len(names) > _MOST_PANELS:
            raise CnvscaleError(
                f"{len(names)} samples are too many to stack; choose up to {_MOST_PANELS} with --sample"
            )
        for file in files:
            if file.name.rpartition(".")[2].lower() not in plot.FORMATS:
                raise CnvscaleError(f"{file}: the ending names no format; end it in .png, .svg or .pdf")
        start, stop = self._range(region)
        is_locus = region is not None and (stop - start) * genome.bin_size <= _LONGEST_LOCUS
        panels = []
        for name in names:
            reader, result = self._reader(name)
            low, high = reader.widened(start, stop, max((stop - start) // 2, 10) * is_locus)
            points = 150 if is_locus else 4000
            step = max(
                (high - low) // points, min(int(20 / result.fit.model.noise.reads_per_bin), (high - low) // 30), 1
            )
            edges = genome.grid(low, high, step)
            flat = low * genome.bin_size, high * genome.bin_size
            calls = result.calls[
                (result.calls["filters"] == 0) & (result.calls["start"] < flat[1]) & (result.calls["end"] > flat[0])
            ]
            reads = views.locus_reads(reader, calls, start, stop) if is_locus else None
            normal = result.fit.model.karyotype.copies_at(genome, edges[:-1])
            segments = result.segments[(result.segments["start"] < flat[1]) & (result.segments["end"] > flat[0])]
            profile, alleles = (
                views.profile(reader, result.fit.model, edges),
                self._allele_track(reader, result, low, high),
            )
            panels.append(plot.Panel(name, profile, normal, segments, calls, reads, alleles, result.purity.fits))
        drawn = plot.figure(panels, genome, *flat)
        for file in files:
            file.write(plot.encode(drawn, file.name.rpartition(".")[2].lower(), self.about))
        return drawn

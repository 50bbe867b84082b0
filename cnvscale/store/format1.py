"""A store of format 1, read as today's. Nothing here writes."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cnvscale.arrays import NO_INTERVALS, Ints, Records, covered, union
from cnvscale.config import OF_SAMPLES, Settings
from cnvscale.genome import Genome
from cnvscale.methods.alleles.zygosity import Zygosity
from cnvscale.methods.calls import CALL
from cnvscale.methods.events.evidence import ROW, read_places
from cnvscale.methods.normalise.bias import NO_LOADINGS
from cnvscale.methods.normalise.karyotype import Karyotype
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.normalise.noise import fit_noise
from cnvscale.methods.normalise.panel import Panel
from cnvscale.methods.segment.tiling import tile
from cnvscale.methods.tumour.purity import Purity
from cnvscale.storage import Location
from cnvscale.store import records, shards
from cnvscale.store.contents import Fit, Reference, Sample, SampleResult
from cnvscale.store.group import damaged
from cnvscale.store.panels import SPAN, StoredPanel
from cnvscale.store.schema import REFERENCE, SAMPLE_TRACKS
from cnvscale.store.state import ANY_SIZE, COHORT, Basis, Finished, Options, Run, State
from cnvscale.store.store import Store
from cnvscale.store.variables import Columns, Variables, columns_of, tile_of

MARK = "format1-"  # starts the key of a reference or a panel that is still of this format
# All that it has and format 2 has not.
MANIFEST, RECORDS = "manifest", ("run", "reference")
FOLDERS = (*SAMPLE_TRACKS, *REFERENCE, "records/scans", "records/results", "records/bias")

_ENDINGS = ("cnv.vcf.gz", "cnv.vcf.gz.tbi", "cnv.vcf.gz.csi", "report.html")
_SAMPLE_ENDINGS = (*_ENDINGS, "cnv.bed", "cnv.tsv", "seg", "depth.wig.gz", "qc_mqc.json")
_COHORT_ENDINGS = (*_ENDINGS, "copy_number.tsv", "qc.tsv")
_OTHER_DEFAULTS = {"ploidy": 2, "min_cohort": 6}


def _excluded(store: Store, samples: list[Sample]) -> Ints:
    """No record holds it, but it is what every sample has masked."""
    masks = [store.required(f"results/{sample.row}")["fit.masked"] for sample in samples]
    edges = np.unique(np.concatenate(masks))
    shared = np.all([covered(mask, edges[:-1], edges[1:]) > 0 for mask in masks], axis=0)
    return union(np.column_stack([edges[:-1], edges[1:]])[shared])


def _options(store: Store, run: dict[str, Any], called: list[Sample]) -> Options:
    settings, defaults = dict(run["about"]["settings"]), Settings().of_results() | _OTHER_DEFAULTS
    files = {"region": settings.pop("regions", None), "exclude": settings.pop("exclude", None)}
    files |= {"panel": settings.pop("panel", [None])[0], "genes": "the stored ones" if "gene_spans" in run else None}
    given = {name: value for name, value in settings.items() if value != defaults[name] and name not in OF_SAMPLES}
    reference = store.fields("reference") or {"is_fasta": False, "source": "", "checksums": np.zeros(0)}
    if reference["is_fasta"]:
        files["reference"] = reference["source"]
    elif reference["checksums"].size:
        files |= {"gc": reference["source"], "mappability": "the stored one"}
    else:
        files["no_reference"] = True
    return Options(
        given | {name: value for name, value in files.items() if value},
        NO_INTERVALS,
        _excluded(store, called) if files["exclude"] else NO_INTERVALS,
        run.get("gene_spans", NO_INTERVALS),
        run.get("gene_names", []),
        MARK + run["bias"] if files["panel"] else "",
    )


def open_store(root: Location) -> tuple[Store, State] | None:
    if (data := (root / "records" / MANIFEST).read_if_there()) is None:
        return None
    manifest = records.unpack(data)
    if manifest["format"] != 1:
        raise ValueError
    store = Store(root, records.build(Genome, manifest), manifest["block"])
    samples = [Sample(scan=entry["fingerprint"], from_format1=True, **entry) for entry in manifest["samples"]]
    rows = set((store.records / "results").names())
    written = [sample.name for sample in samples if str(sample.row) in rows]
    endings = dict.fromkeys(written, _SAMPLE_ENDINGS) | {COHORT: _COHORT_ENDINGS * (len(written) > 1)}
    state = State(samples, files={owner: {ending: [ANY_SIZE] for ending in own} for owner, own in endings.items()})
    if (run := store.fields("run")) is None:
        return store, state
    scans = set(run["fingerprints"])
    called = sorted((sample for sample in samples if sample.scan in scans), key=lambda sample: sample.name)
    stored = store.fields("reference") or {"source": "", "is_fasta": False}
    reference = Reference(MARK + run["reference"], stored["source"], "", stored["is_fasta"])
    basis, finished = Basis(panel=run["bias"] and MARK + run["bias"]), [Finished(sample, "") for sample in called]
    last = Run(finished, reference, basis, run["measures"], run["failures"], run["about"])
    return store, replace(state, options=_options(store, run, called), reference=reference, run=last)


def _read_track(store: Store, track: tuple[str, Ints], start: int, stop: int | None) -> Any:
    """Each chunk is a file, in today's encoding. A track is their folder and their checksums."""
    folder, checksums = track
    name, stop = folder.partition("/")[0], store.genome.bins if stop is None else min(stop, store.genome.bins)

    def read(block: int) -> Any:
        data = (file := store.root / folder / str(block)).read_if_there()
        if data is None or zlib.crc32(data) != checksums[block]:
            raise damaged(file)
        return shards.decode_chunk(name, data, [0])[max(start - block * store.block, 0) : stop - block * store.block]

    blocks = range(start // store.block, -(-stop // store.block))
    return np.concatenate([np.zeros(0, shards.dtype_of(name)), *store.root.each(read, blocks)])


def _reference_checksums(store: Store, reference: Reference) -> dict[str, Ints]:
    if not reference.key:
        return {}
    stored = store.required("reference")
    if MARK + stored["fingerprint"] != reference.key:
        raise damaged(store.records / "reference")
    return dict(zip(REFERENCE, stored["checksums"].T, strict=False))


def reference_tracks(store: Store, reference: Reference) -> Columns:
    checksums = _reference_checksums(store, reference)
    return {name: _read_track(store, (f"{name}/c", own), 0, None) for name, own in checksums.items()}


def is_file_of(sample: Sample, stamp: str) -> bool:
    """Whether alignments at the sample's path have not changed since they were scanned."""
    return hashlib.sha256(repr((sample.name, stamp, sample.min_mapq)).encode()).hexdigest()[:20] == sample.fingerprint


def is_scanned(store: Store, sample: Sample) -> bool:
    return store.fields(f"scans/{sample.scan}/summary") is not None


def finished_blocks(store: Store, sample: Sample) -> int:
    return sum(name.isdigit() for name in (store.records / "scans" / sample.scan).names())


class OldVariables(Variables):
    def __init__(self, store: Store, sample: Sample, reference: Reference) -> None:
        self._store, self._scan, summary = store, sample.scan, store.required(f"scans/{sample.scan}/summary")
        self._tracks = {
            name: (f"{name}/c/{sample.row}", own)
            for name, own in zip(SAMPLE_TRACKS, summary["checksums"].T, strict=True)
        } | {name: (f"{name}/c", own) for name, own in _reference_checksums(store, reference).items()}
        self._small = {
            "insert_pairs": summary["inserts"],
            "faces_outward": np.zeros(len(summary["inserts"]), bool),
            "contig_has_reads": summary["has_reads"],
            "tile_reads": summary["window_reads"],
        }
        shapes = {name: values.shape for name, values in self._small.items()}
        super().__init__(store.genome, summary["totals"], shapes | dict.fromkeys(self._tracks, (store.genome.bins,)))

    def _rows(self, start: int, stop: int) -> Records:
        store = self._store
        names = [f"scans/{self._scan}/{block}" for block in range(start // store.block, -(-stop // store.block))]
        return np.concatenate([fields["rows"] for fields in store.root.each(store.required, names)]).astype(ROW)

    @cached_property
    def _junction_table(self) -> Columns:
        rows = self._rows(0, self.genome.bins)
        tiles = tile_of(read_places(rows), self.genome)
        counts = {"tile_junctions": np.bincount(tiles, minlength=len(self._small["tile_reads"]))}
        return counts | columns_of("junction", rows[np.argsort(tiles, kind="stable")], self.genome)

    def with_junctions(self) -> "OldVariables":
        """Their number is known only once they are all read."""
        self._small |= self._junction_table
        self.shapes = {**self.shapes, **{name: self._small[name].shape for name in self._junction_table}}
        return self

    def read(self, names: Sequence[str], start: int = 0, stop: int | None = None) -> Columns:
        return {
            name: _read_track(self._store, self._tracks[name], start, stop)
            if name in self._tracks
            else self._small[name][start:stop]
            for name in names
        }

    def junctions(self, start: int, stop: int) -> Records:
        rows = self._rows(start, stop)
        bins = read_places(rows) // self.genome.bin_size
        return rows[(bins >= start) & (bins < stop)]


class OldPanel(StoredPanel):
    """One factor for each bin, which every sample took whole."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self.key, self.cell, self.members = store, key, 1, []

    def read(self, first: int, last: int) -> Panel:
        store, last = self._store, min(last, self._store.genome.bins)
        names = [f"bias/{self.key.removeprefix(MARK)}/{span}" for span in range(first // SPAN, -(-last // SPAN))]
        spans = np.concatenate([fields["bias"] for fields in store.root.each(store.required, names)])
        bias = spans[first % SPAN :][: last - first].astype(np.float32)
        return Panel(np.sqrt(bias) - 1, np.zeros((0, len(bias)), np.int8), np.zeros_like(bias), bias < 0)


def result(store: Store, sample: Sample) -> SampleResult:
    """It has no segments, so they are made from its calls."""
    genome, fields = store.genome, store.required(f"results/{sample.row}")
    if fields["fingerprint"] != sample.scan:
        raise damaged(store.records / f"results/{sample.row}")
    old = {name.removeprefix("fit.model."): value for name, value in fields.items()}
    karyotype = Karyotype(old["ploidy"], old["contig_copies"], old["paired_bins"], old["silent_bins"], old["sex"])
    noise = fit_noise(*(old[f"noise.{name}"] for name in ("between", "reads_per_bin", "counting", "bin_size")))
    model = Model(old["curve"], NO_LOADINGS, np.zeros(0), np.zeros(0), karyotype, noise, old["depth_by_gc"])
    calls = np.zeros(len(old["calls"]), CALL)
    for name in old["calls"].dtype.names:
        calls[name] = old["calls"][name]
    segments = tile(genome, karyotype, calls, NO_INTERVALS.ravel(), old["fit.masked"] * genome.bin_size)
    segments["ratio"] = np.nan
    fit = Fit(model, old["fit.masked"], old["fit.bias"] and MARK + old["fit.bias"])
    purity = Purity(old["purity"], is_tumour=old["purity"] < 1)
    return SampleResult(fit, calls, segments, purity, Zygosity(), old["otsu"], old["about"])


def cohort(store: Store) -> Columns:
    import zarr

    try:
        group = zarr.open_group((store.root / "cohort").url, mode="r", use_consolidated=False)
        return {name: np.asarray(array[...]) for name, array in group.arrays()}
    except (OSError, ValueError, RuntimeError):
        raise damaged(store.root / "cohort") from None

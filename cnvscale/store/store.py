"""Read and write the store. Nothing is read without its completion record, or against its checksum."""

import dataclasses
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Records
from cnvscale.errors import CnvscaleError, DamagedStoreError
from cnvscale.genome import Genome
from cnvscale.methods.events.evidence import read_places
from cnvscale.storage import Location
from cnvscale.store import format1, recent, records, schema
from cnvscale.store.contents import ReferenceSummary, Sample, SampleResult, ScanSummary
from cnvscale.store.schema import FORMAT, MISMATCHES, REFERENCE_TRACKS, SAMPLE_TRACKS
from cnvscale.version import VERSION

T = TypeVar("T")
STORE_NAME = "store.zarr"


@dataclass(frozen=True)
class Store:
    root: Location
    genome: Genome
    block: int  # bins in a chunk

    @cached_property
    def blocks(self) -> list[tuple[int, int]]:
        return [(at, min(at + self.block, self.genome.bins)) for at in range(0, self.genome.bins, self.block)]

    def blocks_of(self, start: int, stop: int) -> range:
        return range(start // self.block, (stop - 1) // self.block + 1)

    def put(self, name: str, value: Any, **extra: NDArray[np.generic]) -> None:
        fields = records.flatten(value) if dataclasses.is_dataclass(value) else value
        file, data = self.root / "records" / name, records.pack(fields | extra)
        file.write(data)
        if "rows" in extra:  # a block's record, whose name fixes its content
            recent.keep(file, 0, data)

    def fields(self, name: str) -> dict[str, Any] | None:
        file = self.root / "records" / name
        data = recent.find(file, 0) or file.read_if_there()
        try:
            return None if data is None else records.unpack(data)
        except records.BadRecordError:
            raise self.damaged(f"records/{name}", name) from None

    def get(self, name: str, kind: type[T]) -> T | None:
        fields = self.fields(name)
        return None if fields is None else records.build(kind, fields)

    def required(self, name: str) -> dict[str, Any]:
        """A record that another one vouches for."""
        if (fields := self.fields(name)) is None:
            raise self.damaged(f"records/{name}", name)
        return fields

    def damaged(self, key: str, record: str = "") -> DamagedStoreError:
        """Withdraws the record that vouched for it and its folder's summary, so that the next run makes it again."""
        try:
            for name in (record, f"{record.rpartition('/')[0]}/summary".lstrip("/")) if record else ():
                (self.root / "records" / name).remove()
        except CnvscaleError:
            return DamagedStoreError(f"{self.root / key}: damaged or missing; call again into a new output folder")
        return DamagedStoreError(
            f"{self.root / key}: damaged or missing; run `cnvscale call` on the same inputs again to make it anew"
        )

    def scan_summary(self, sample: Sample) -> ScanSummary | None:
        fields = self.fields(f"scans/{sample.fingerprint}/summary")
        return None if fields is None else records.build(ScanSummary, format1.scan(fields))

    def result(self, sample: Sample) -> SampleResult | None:
        fields = self.fields(f"results/{sample.row}")
        return format1.result(fields, self.genome) if fields and fields["fingerprint"] == sample.fingerprint else None

    def reference(self) -> ReferenceSummary | None:
        return self.get("reference", ReferenceSummary)

    def finished_blocks(self, sample: Sample) -> set[int]:
        return {int(name) for name in (self.root / "records/scans" / sample.fingerprint).names() if name.isdigit()}

    def write_chunks(
        self, row: int | None, block: int, tracks: Mapping[str, NDArray[np.integer[Any]]]
    ) -> NDArray[np.uint32]:
        """Gives their checksums."""
        files = {schema.chunk_key(n, row, block): schema.encode_chunk(n, v, self.block) for n, v in tracks.items()}
        self.root.write_all(files)
        checksums = np.array([zlib.crc32(data) for data in files.values()], np.uint32)
        for (key, data), checksum in zip(files.items(), checksums, strict=True):
            recent.keep(self.root / key, checksum, data)
        return checksums

    def read_tracks(
        self, start: int, stop: int, sample: Sample, checksums: Mapping[str, NDArray[np.uint32]]
    ) -> dict[str, NDArray[Any]]:
        """A range of bins of the tracks, of the sample or of the reference, whose checksums are given."""
        names = list(checksums)
        blocks = self.blocks_of(start, stop)

        def read(job: tuple[str, int]) -> NDArray[Any]:
            name, block = job
            ours = name not in REFERENCE_TRACKS
            key = schema.chunk_key(name, sample.row if ours else None, block)
            file, checksum = self.root / key, checksums[name][block]
            data = recent.find(file, checksum) or file.read_if_there()
            if data is None or zlib.crc32(data) != checksum:
                folder = sample.alleles_folder if name == MISMATCHES else f"scans/{sample.fingerprint}"
                raise self.damaged(key, f"{folder}/{block}" if ours else "reference")
            recent.keep(file, checksum, data)
            return schema.decode_chunk(name, data)[max(start - block * self.block, 0) : stop - block * self.block]

        chunks = self.root.each(read, [(name, block) for name in names for block in blocks])
        return {name: np.concatenate([next(chunks) for _ in blocks]) for name in names}

    def read_rows(self, start: int, stop: int, sample: Sample) -> Records:
        """The junction rows of the reads that start in a range of whole contigs."""
        names = [f"scans/{sample.fingerprint}/{i}" for i in self.blocks_of(start, stop)]
        rows = np.concatenate([fields["rows"] for fields in self.root.each(self.required, names)])
        bins = read_places(rows) // self.genome.bin_size
        return rows[(bins >= start) & (bins < stop)]

    def write_manifest(self, samples: Sequence[Sample]) -> None:
        entries = [dataclasses.asdict(sample) for sample in samples]
        self.put("manifest", records.flatten(self.genome) | {"block": self.block, "format": FORMAT, "samples": entries})

    def write_layout(self, samples: Sequence[Sample]) -> None:
        """The documents by which zarr and xarray read the store."""
        genome = self.genome
        values = {
            "sample_name": np.array([sample.name for sample in samples], object),
            "contig_name": np.array(genome.names, object),
            "contig_length": genome.lengths,
            "contig_offset": genome.offsets[:-1],
            "contig_origin": genome.origins,
        }
        shapes: dict[str, tuple[int, ...]] = dict.fromkeys([*SAMPLE_TRACKS, MISMATCHES], (len(samples), genome.bins))
        shapes |= dict.fromkeys(REFERENCE_TRACKS, (genome.bins,))
        attributes = {"cnvscale_format": FORMAT, "cnvscale_version": VERSION, "bin_size": genome.bin_size}
        self.root.write_all(schema.documents(values, shapes, self.block, {"": attributes, "records": {}}))

    def write_cohort(self, values: Mapping[str, NDArray[Any]], about: dict[str, Any]) -> None:
        files = schema.documents({f"cohort/{name}": array for name, array in values.items()}, {}, 0, {"cohort": about})
        group = {"cohort/zarr.json": files.pop("cohort/zarr.json")}
        (self.root / "cohort").remove_folder()
        self.root.write_all(files)
        self.root.write_all(group)

    def read_cohort(self) -> dict[str, NDArray[Any]]:
        import zarr

        try:
            group = zarr.open_group((self.root / "cohort").url, mode="r", use_consolidated=False)
            return {name: np.asarray(array[...]) for name, array in group.arrays()}
        except (OSError, ValueError, RuntimeError):
            raise self.damaged("cohort") from None


def open_store(root: Location) -> tuple[Store, list[Sample]] | None:
    """None if there is no store yet."""
    document, manifest = root.each(lambda key: (root / key).read_if_there(), ["zarr.json", "records/manifest"])
    try:
        version = json.loads(document)["attributes"]["cnvscale_format"] if document else FORMAT
        fields = records.unpack(manifest) if manifest is not None and version <= FORMAT else {}
    except (ValueError, KeyError, TypeError, records.BadRecordError):
        raise DamagedStoreError(f"{root}: damaged, or not a cnvscale store; call into a new output folder") from None
    if (newest := max(version, fields.get("format", 0))) > FORMAT:
        raise CnvscaleError(f"{root}: store format {newest} is newer than this cnvscale reads ({FORMAT}); upgrade it")
    if not fields:
        return None
    return Store(root, records.build(Genome, fields), fields["block"]), [Sample(**s) for s in fields["samples"]]


def is_current(root: Location) -> bool:
    """Whether the manifest is of today's format."""
    data = (root / "records/manifest").read_if_there()
    return data is not None and records.unpack(data)["format"] == FORMAT

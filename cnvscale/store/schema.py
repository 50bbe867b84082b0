"""Every array of the store, declared once, and the zarr documents that describe them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

FORMAT = 2


class Variable(NamedTuple):
    dimensions: tuple[str, ...]
    dtype: str
    fill: Any
    meaning: str


VARIABLES = {
    "sample_name": Variable(("sample",), "str", "", "The sample's name"),
    "contig_name": Variable(("contig",), "str", "", "The contig's name"),
    "contig_length": Variable(("contig",), "<i8", -1, "Its length in bp"),
    "contig_offset": Variable(("contig",), "<i8", -1, "Its first bin"),
    "contig_origin": Variable(("contig",), "<i8", -1, "Where that bin starts; 0 except in some count tables"),
    "bin_gc": Variable(("bin",), "u1", 255, "GC in percent; 255 in gaps, or with no reference"),
    "bin_mappability": Variable(("bin",), "u1", 100, "Mappability in percent, where a count table gave it"),
    "reads": Variable(("sample", "bin"), "<i4", -1, "Reads whose middle lies in the bin; -1 if not known"),
    "ambiguous_reads": Variable(("sample", "bin"), "<i4", -1, "Those of them with a MAPQ under min_mapq"),
    "mapq_sum": Variable(("sample", "bin"), "<i4", -1, "The sum of their MAPQ, each capped at 60; -1 for counts"),
    "mismatches": Variable(
        ("sample", "bin"), "<i4", -1, "Counted bases in the bin that differ from the reference; -1 if none were counted"
    ),
    "cohort/sample_name": Variable(("sample",), "str", "", "The samples that were called together"),
    "cohort/site_contig": Variable(("site",), "str", "", "The site's contig"),
    "cohort/site_start": Variable(("site",), "<i8", -1, "Its start, 0-based"),
    "cohort/site_end": Variable(("site",), "<i8", -1, "Its end"),
    "cohort/site_type": Variable(("site",), "str", "", "DEL or DUP"),
    "cohort/copy_number": Variable(("site", "sample"), "<i2", -1, "The copy number; -1 if not known"),
    "cohort/copy_number_quality": Variable(("site", "sample"), "u1", 0, "Its Phred-scaled confidence"),
}
SAMPLE_TRACKS = ("reads", "ambiguous_reads", "mapq_sum")
MISMATCHES = "mismatches"  # a sample's track too, but one that the records of its alleles vouch for
REFERENCE_TRACKS = ("bin_gc", "bin_mappability")

_CODEC = Blosc("zstd", 1, Blosc.SHUFFLE)


def chunk_key(name: str, row: int | None, block: int) -> str:
    return f"{name}/c/{block}" if row is None else f"{name}/c/{row}/{block}"


def encode_chunk(name: str, values: NDArray[np.integer[Any]], size: int) -> bytes:
    """Tracks are encoded here, not by zarr, whose overhead per chunk would be a tenth of the scan."""
    variable = VARIABLES[name]
    chunk = np.full(size, variable.fill, variable.dtype)
    chunk[: len(values)] = np.minimum(values, np.iinfo(variable.dtype).max)
    return bytes(_CODEC.encode(chunk))


def decode_chunk(name: str, data: bytes) -> NDArray[Any]:
    return np.frombuffer(_CODEC.decode(data), VARIABLES[name].dtype)


def documents(
    values: Mapping[str, NDArray[Any]],
    empty: Mapping[str, tuple[int, ...]],
    block: int,
    groups: Mapping[str, dict[str, Any]],
) -> dict[str, bytes]:
    """The files of some groups, of arrays with their values, and of tracks of a shape that tasks will fill."""
    import zarr  # only writers of the layout need it
    from zarr.codecs import BloscCodec

    files: dict[str, Any] = {}
    store = zarr.storage.MemoryStore(files)
    for path, attributes in groups.items():
        zarr.create_group(store, path=path, attributes=attributes)
    for name, shape in ({name: array.shape for name, array in values.items()} | dict(empty)).items():
        variable = VARIABLES[name]
        chunks = (1, block)[-len(shape) :] if name in empty else tuple(min(max(n, 1), 4096) for n in shape)
        if name.startswith("contig"):
            chunks = shape
        array = zarr.create_array(
            store,
            name=name,
            shape=shape,
            chunks=chunks,
            dtype=variable.dtype,
            fill_value=variable.fill,
            compressors=BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
            dimension_names=variable.dimensions,
            attributes={"description": variable.meaning},
            config={"write_empty_chunks": True},
        )
        if name in values and values[name].size:
            array[...] = values[name]
    implied = "zarr.json" if "" not in groups else None
    return {key: buffer.to_bytes() for key, buffer in files.items() if key != implied}

"""Arrays as zarr 3 shards: cut along their first axis into chunks, which lie side by side in one file.

zarr reads these files, but does not write them here: its few milliseconds for each array and chunk would double the
time of a small sample, and a shard must be made of chunks that other tasks have compressed.
"""

import json
import math
from functools import cache
from typing import Any, NamedTuple

import deflate
import numpy as np
from numcodecs import Blosc, VLenUTF8
from numpy.typing import NDArray

from cnvscale.store.schema import PANEL, VARIABLES

_TABLE_ROWS = 1 << 16  # in a chunk: a few genes' worth of the largest table
_PLAIN_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


class Encoded(NamedTuple):
    shape: tuple[int, ...]
    rows: int  # in a chunk
    chunks: list[bytes]


class Layout(NamedTuple):
    """What it takes to find each chunk of an array, and to check it."""

    shape: list[int]
    rows: int  # in a chunk
    sizes: list[int]
    checksums: list[int]
    one_shard: bool  # else one for each chunk

    @staticmethod
    def of(array: Encoded) -> "Layout":
        checksums = [deflate.crc32(chunk) for chunk in array.chunks]
        return Layout(list(array.shape), array.rows, list(map(len, array.chunks)), checksums, True)

    def shard_key(self, name: str, chunk: int) -> str:
        return f"{name}/c/{0 if self.one_shard else chunk}" + "/0" * (len(self.shape) - 1)


@cache
def _codec(name: str) -> Blosc:
    """Every stage of every sample reads the panel, which is mostly noise, so there speed counts more than size."""
    return Blosc("lz4" if name in PANEL else "zstd", 1, Blosc.SHUFFLE)


def dtype_of(name: str) -> np.dtype[Any]:
    kind = VARIABLES[name].dtype
    return np.dtype(object) if kind == "str" else np.dtype(kind).newbyteorder("<")


def encode_chunk(name: str, values: NDArray[Any], rows: int) -> bytes:
    dtype = dtype_of(name)
    chunk = np.full((rows, *values.shape[1:]), VARIABLES[name].fill, dtype)
    # A count too great for its type must not wrap around.
    narrowed = dtype.kind == values.dtype.kind == "i" and dtype.itemsize < values.itemsize
    chunk[: len(values)] = np.minimum(values, np.iinfo(dtype).max) if narrowed else values
    return bytes(_codec(name).encode(VLenUTF8().encode(chunk) if dtype.hasobject else chunk))


def decode_chunk(name: str, data: bytes, shape: list[int]) -> NDArray[Any]:
    dtype, plain = dtype_of(name), _codec(name).decode(data)
    values: NDArray[Any] = VLenUTF8().decode(plain) if dtype.hasobject else np.frombuffer(plain, dtype)
    return values.reshape(-1, *shape[1:])


def encode(name: str, values: NDArray[Any], rows: int | None = None) -> Encoded:
    rows = rows or max(min(_TABLE_ROWS, len(values)), 1)
    starts = range(0, len(values) if values.size else 0, rows)
    return Encoded(values.shape, rows, [encode_chunk(name, values[at : at + rows], rows) for at in starts])


def joined(parts: list[Encoded]) -> Encoded:
    """All but the last must end with a whole chunk."""
    shape = sum(part.shape[0] for part in parts), *parts[0].shape[1:]
    return Encoded(shape, parts[0].rows, [chunk for part in parts for chunk in part.chunks])


def shard(chunks: list[bytes]) -> bytes:
    """The chunks, and then each one's offset and size."""
    sizes = np.array(list(map(len, chunks)), "<u8")
    return b"".join([*chunks, np.column_stack([np.cumsum(sizes) - sizes, sizes]).astype("<u8").tobytes()])


def array_document(name: str, layout: Layout) -> bytes:
    variable, dtype = VARIABLES[name], dtype_of(name)
    others = [max(size, 1) for size in layout.shape[1:]]
    blosc = {"cname": _codec(name).cname, "clevel": 1, "shuffle": "shuffle", "blocksize": 0}
    codecs = [
        {"name": "vlen-utf8", "configuration": {}} if dtype.hasobject else _PLAIN_BYTES,
        {"name": "blosc", "configuration": blosc | {"typesize": 1 if dtype.hasobject else dtype.itemsize}},
    ]
    sharding = {"chunk_shape": [layout.rows, *others], "codecs": codecs, "index_codecs": [_PLAIN_BYTES]}
    shard_rows = layout.rows * (max(len(layout.sizes), 1) if layout.one_shard else 1)
    document = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": layout.shape,
        "data_type": "string" if dtype.hasobject else dtype.name,
        "fill_value": "NaN" if isinstance(variable.fill, float) and math.isnan(variable.fill) else variable.fill,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [shard_rows, *others]}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding | {"index_location": "end"}}],
        "dimension_names": variable.dimensions,
        "attributes": {"description": variable.meaning},
    }
    return json.dumps(document).encode()


def group_document(attributes: dict[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}, allow_nan=False).encode()

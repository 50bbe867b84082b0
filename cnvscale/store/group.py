"""A zarr group that is written once. Its own document comes last, and lists the checksum of every chunk."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import Any

import deflate
import numpy as np
from numpy.typing import NDArray

from cnvscale.errors import DamagedStoreError
from cnvscale.storage import Location
from cnvscale.store import recent, shards
from cnvscale.store.shards import Encoded, Layout

DOCUMENT = "zarr.json"
_LAYOUTS, _CHECKSUM = "cnvscale_chunks", "cnvscale_checksum"

Arrays = Mapping[str, NDArray[Any] | Encoded]


def damaged(file: Location) -> DamagedStoreError:
    return DamagedStoreError(
        f"{file}: damaged or missing; run `cnvscale call` on the same inputs again to make it anew"
    )


def _document(attributes: dict[str, Any]) -> bytes:
    return shards.group_document(attributes | {_CHECKSUM: deflate.crc32(json.dumps(attributes).encode())})


@dataclass(frozen=True)
class Column:
    """An array that is read when it is sliced, as Dask wants one."""

    read: Callable[[int, int], NDArray[Any]]  # a range along the first axis
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    rows: int  # that are best read together

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: slice | tuple[slice, ...]) -> NDArray[Any]:
        first, *others = key if isinstance(key, tuple) else (key,)
        return self.read(*first.indices(self.shape[0])[:2])[(slice(None), *others)]


@dataclass(frozen=True)
class Group:
    folder: Location
    attributes: dict[str, Any]
    layouts: dict[str, Layout]

    def _chunks(self, name: str, wanted: range) -> Iterator[bytes]:
        """With one request for each shard."""
        layout = self.layouts[name]
        for key, indices in groupby(wanted, lambda chunk: layout.shard_key(name, chunk)):
            file, chunks = self.folder / key, list(indices)
            kept = [data for chunk in chunks if (data := recent.find(file, layout.checksums[chunk]))]
            if len(kept) == len(chunks):
                yield from kept
                continue
            start, at = sum(layout.sizes[: chunks[0]]) if layout.one_shard else 0, 0
            stored = file.read_if_there(start, start + sum(layout.sizes[chunk] for chunk in chunks)) or b""
            for chunk in chunks:
                data, at = stored[at : at + layout.sizes[chunk]], at + layout.sizes[chunk]
                if deflate.crc32(data) != layout.checksums[chunk]:
                    raise damaged(file)
                recent.keep(file, layout.checksums[chunk], data)
                yield data

    def read(self, name: str, start: int = 0, stop: int | None = None) -> NDArray[Any]:
        """Along the first axis."""
        shape, rows = self.layouts[name][:2]
        stop = shape[0] if stop is None else min(stop, shape[0])
        values = np.empty((max(stop - start, 0), *shape[1:]), shards.dtype_of(name))
        wanted = range(start // rows, -(-stop // rows)) if values.size else range(0)
        for chunk, data in zip(wanted, self._chunks(name, wanted), strict=True):
            part = shards.decode_chunk(name, data, shape)[max(start - chunk * rows, 0) : stop - chunk * rows]
            at = max(chunk * rows - start, 0)
            values[at : at + len(part)] = part
        return values

    def column(self, name: str) -> Column:
        layout = self.layouts[name]
        return Column(partial(self.read, name), tuple(layout.shape), shards.dtype_of(name), layout.rows)

    def read_all(self, names: list[str]) -> dict[str, NDArray[Any]]:
        return dict(zip(names, self.folder.each(self.read, names), strict=True))

    def encoded(self, name: str) -> Encoded:
        layout = self.layouts[name]
        return Encoded(tuple(layout.shape), layout.rows, list(self._chunks(name, range(len(layout.sizes)))))

    def copy_to(self, folder: Location) -> None:
        arrays = dict(zip(self.layouts, self.folder.each(self.encoded, self.layouts), strict=True))
        write_group(folder, self.attributes, arrays)

    def verify(self) -> None:
        """Of arrays in one shard each. Also what only zarr reads: their documents and the shards' indexes."""
        for name, layout in self.layouts.items():
            document, shard = self.folder / name / DOCUMENT, self.folder / layout.shard_key(name, 0)
            if document.read_if_there() != shards.array_document(name, layout):
                raise damaged(document)
            data = (shard.read_if_there() or b"") if layout.sizes else b""
            chunks = [data[start:stop] for start, stop in pairwise(accumulate(layout.sizes, initial=0))]
            if list(map(deflate.crc32, chunks)) != layout.checksums or shards.shard(chunks) != data:
                raise damaged(shard)


def _files_of(name: str, array: Encoded) -> dict[str, bytes]:
    layout = Layout.of(array)
    files = {f"{name}/{DOCUMENT}": shards.array_document(name, layout)}
    return files | ({layout.shard_key(name, 0): shards.shard(array.chunks)} if array.chunks else {})


def group_files(
    attributes: dict[str, Any], arrays: Arrays, in_parts: Mapping[str, Layout] | None = None
) -> dict[str, bytes]:
    """`in_parts` are further arrays, whose shards other tasks write."""
    files, layouts = {}, dict(in_parts or {})
    for name, layout in layouts.items():
        files[f"{name}/{DOCUMENT}"] = shards.array_document(name, layout)
    for name, array in arrays.items():
        encoded = array if isinstance(array, Encoded) else shards.encode(name, array)
        files, layouts[name] = files | _files_of(name, encoded), Layout.of(encoded)
    return files | {DOCUMENT: _document(attributes | {_LAYOUTS: layouts})}


def write_group(folder: Location, attributes: dict[str, Any], arrays: Arrays) -> None:
    encoded = {name: a if isinstance(a, Encoded) else shards.encode(name, a) for name, a in arrays.items()}
    files = group_files(attributes, encoded)
    document = files.pop(DOCUMENT)
    folder.write_all(files)
    (folder / DOCUMENT).write(document)
    for name, array in encoded.items() if folder.remote else ():
        layout = Layout.of(array)
        for checksum, data in zip(layout.checksums, array.chunks, strict=True):
            recent.keep(folder / layout.shard_key(name, 0), checksum, data)


def find_group(folder: Location) -> Group | None:
    """None if it is not there, or not yet whole."""
    if (data := (folder / DOCUMENT).read_if_there()) is None:
        return None
    try:
        attributes = json.loads(data)["attributes"]
        del attributes[_CHECKSUM]
        if _document(attributes) != data:
            raise ValueError
    except (ValueError, KeyError, TypeError):
        raise damaged(folder / DOCUMENT) from None
    layouts = {name: Layout(*layout) for name, layout in attributes.pop(_LAYOUTS).items()}
    return Group(folder, attributes, layouts)


def open_group(folder: Location) -> Group:
    """One that the store's state vouches for."""
    if (group := find_group(folder)) is None:
        raise damaged(folder / DOCUMENT)
    return group

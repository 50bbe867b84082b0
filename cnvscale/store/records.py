"""Records: small files that hold arrays and plain values, as a checksummed, zstd-compressed .npz."""

import dataclasses
import io
import json
import typing
import zipfile
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from numcodecs import Zstd

T = TypeVar("T")
_CODEC = Zstd(1, checksum=True)


class BadRecordError(Exception):
    pass


def pack(fields: Mapping[str, Any]) -> bytes:
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    plain = json.dumps({name: value for name, value in fields.items() if name not in arrays})
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, json=np.frombuffer(plain.encode(), np.uint8), **arrays)
    return bytes(_CODEC.encode(buffer.getbuffer()))


def unpack(data: bytes) -> dict[str, Any]:
    try:
        with np.load(io.BytesIO(_CODEC.decode(data))) as archive:
            fields = dict(archive)
        plain: dict[str, Any] = json.loads(fields.pop("json").tobytes())
        return fields | plain
    except (RuntimeError, ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile):
        raise BadRecordError from None


def flatten(value: Any, prefix: str = "") -> dict[str, Any]:
    """The fields of a dataclass, those of the dataclasses in it under dotted names."""
    fields: dict[str, Any] = {}
    for field in dataclasses.fields(value):
        name, inner = prefix + field.name, getattr(value, field.name)
        fields |= flatten(inner, name + ".") if dataclasses.is_dataclass(inner) else {name: inner}
    return fields


def build(kind: type[T], fields: Mapping[str, Any], prefix: str = "") -> T:
    values = {
        name: build(hint, fields, f"{prefix}{name}.") if dataclasses.is_dataclass(hint) else fields[prefix + name]  # type: ignore[arg-type]
        for name, hint in typing.get_type_hints(kind).items()
    }
    return kind(**values)

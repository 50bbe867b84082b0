"""Records: a line of JSON and then the bytes of the arrays that it lists, in one checksummed zstd frame.

Not .npz, whose reader parses Python syntax, which CPython 3.11 cannot do in two threads at once.
"""

import dataclasses
import json
import math
import typing
from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numcodecs import Zstd

T = TypeVar("T")
_CODEC = Zstd(1, checksum=True)
_hints = cache(typing.get_type_hints)


class BadRecordError(Exception):
    pass


def pack(fields: Mapping[str, Any]) -> bytes:
    arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
    header = {
        "values": {name: value for name, value in fields.items() if name not in arrays},
        "arrays": {name: [np.lib.format.dtype_to_descr(array.dtype), array.shape] for name, array in arrays.items()},
    }
    return bytes(_CODEC.encode(b"".join([json.dumps(header).encode(), b"\n", *(a.tobytes() for a in arrays.values())])))


def unpack(packed: bytes) -> dict[str, Any]:
    try:
        data = _CODEC.decode(packed)
        at = data.index(b"\n") + 1
        header = json.loads(data[:at])
        fields: dict[str, Any] = header["values"]
        for name, (layout, shape) in header["arrays"].items():
            dtype = np.dtype(
                layout if isinstance(layout, str) else [(n, kind, *map(tuple, size)) for n, kind, *size in layout]
            )
            size = dtype.itemsize * math.prod(shape)
            fields[name] = np.frombuffer(bytearray(memoryview(data)[at : at + size]), dtype).reshape(shape)
            at += size
    except (RuntimeError, ValueError, MemoryError):
        raise BadRecordError from None
    return fields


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
        for name, hint in _hints(kind).items()  # type: ignore[arg-type]
    }
    return kind(**values)

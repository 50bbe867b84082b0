"""What a run is asked to do."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import deflate
import numpy as np

from cnvscale.arrays import Bytes
from cnvscale.config import Settings
from cnvscale.inputs.sheet import Request
from cnvscale.storage import Location


@dataclass(frozen=True)
class Job:
    requests: list[Request]
    out: Location
    given_settings: dict[str, Any] = field(default_factory=dict)
    reference: Location | None = None
    no_reference: bool = False
    regions: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    genes: Location | None = None
    panel: Location | None = None
    gc: Location | None = None
    mappability: Location | None = None
    alleles: Location | bool | None = None  # a file of them, or whether to count and use them
    forget: list[str] = field(default_factory=list)  # options that are not to be kept
    renew: bool = False
    remove: list[str] = field(default_factory=list)  # samples
    kept: dict[str, Any] = field(default_factory=dict)  # the options of earlier runs that still hold
    settings: Settings = field(default_factory=Settings)  # given and kept


def key_of_tracks(tracks: Mapping[str, Bytes]) -> str:
    """That of a reference's group."""
    return digest(sorted((name, deflate.crc32(values.tobytes())) for name, values in tracks.items()))


def digest(*parts: object) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else part
        hashed.update(hashlib.sha256(data if isinstance(data, bytes) else repr(data).encode()).digest())
    return hashed.hexdigest()[:20]

"""What a run is asked to do."""

import hashlib
from dataclasses import dataclass

from cnvscale.config import Settings
from cnvscale.inputs.sheet import Request
from cnvscale.storage import Location


@dataclass(frozen=True)
class Job:
    requests: list[Request]
    out: Location
    settings: Settings
    reference: Location | None
    no_reference: bool
    regions: list[str]
    exclude: list[str]
    genes: Location | None
    panel: Location | None
    gc: Location | None
    mappability: Location | None
    alleles: Location | bool  # a file of them, or whether to count and use them


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]

"""What a scan keeps of the reference that its reads were aligned to, and whether a FASTA agrees with that."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

# The shares of a read's bases that differ: from another sequence, and at most from its own, as in a divergent strain.
# The two explain a share of 43% equally well, so bisulfite's quarter passes too.
_BY_CHANCE, _DIVERGENT = 0.75, 0.15
_SURE_NATS = 14  # a million to one


class Stretch(NamedTuple):
    start: int
    end: int
    text: str  # a read's bases in capitals, or the MD5 of the reference's in lower case

    @property
    def is_checksum(self) -> bool:
        return not (self.text.isalpha() and self.text.isupper())


@dataclass(frozen=True)
class Witnesses:
    """Both are by the index of the contig."""

    checksums: dict[int, str] = field(default_factory=dict)  # the header's M5
    stretches: dict[int, str] = field(default_factory=dict)  # as `spelled` gives them, which takes little memory


def spelled(stretches: Iterable[Stretch]) -> str:
    return " ".join(f"{start}-{end}:{text}" for start, end, text in stretches)


def parsed(words: str) -> list[Stretch]:
    parts = (word.replace("-", ":").split(":") for word in words.split())
    return [Stretch(int(start), int(end), text) for start, end, text in parts]


def agree(seen: Iterable[tuple[Stretch, bytes]]) -> bool | None:
    """Whether one contig's stretches fit a FASTA's bases there. None if too much of it is masked to tell."""
    nats, is_exact = 0.0, False
    for stretch, bases in seen:
        if not stretch.is_checksum:
            pairs = zip(stretch.text.encode(), bases, strict=True)
            differ = [ours != theirs for ours, theirs in pairs if theirs in b"ACGT"]
            nats += sum(differ) * math.log(_BY_CHANCE / _DIVERGENT)
            nats += (len(differ) - sum(differ)) * math.log((1 - _BY_CHANCE) / (1 - _DIVERGENT))
        elif hashlib.md5(bases, usedforsecurity=False).hexdigest() == stretch.text:
            is_exact = True
        elif b"N" not in bases:
            return False
    return nats < 0 if abs(nats) > _SURE_NATS else is_exact or None

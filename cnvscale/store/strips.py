"""A table of samples by sites that passes between two stages: one writes it in strips, and the next reads across."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Records, running_total
from cnvscale.storage import Location
from cnvscale.store import records
from cnvscale.store.group import damaged

_OFFSET = np.dtype("<i8")


@dataclass(frozen=True)
class Strips:
    """A strip is one file: the offsets of its pieces, and then each as a record."""

    folder: Location
    strips: int
    pieces: int  # in each

    def write(self, strip: int, pieces: list[Records]) -> None:
        packed = [records.pack({"rows": piece}) for piece in pieces]
        offsets = running_total(np.array(list(map(len, packed))), np.int64) + (self.pieces + 1) * _OFFSET.itemsize
        (self.folder / str(strip)).write(b"".join([offsets.astype(_OFFSET).tobytes(), *packed]))

    def _read(self, strip: int, first: int, last: int) -> list[Records]:
        file = self.folder / str(strip)
        try:
            offsets = np.frombuffer(file.read(first * _OFFSET.itemsize, (last + 1) * _OFFSET.itemsize), _OFFSET)
            data, ends = file.read(int(offsets[0]), int(offsets[-1])), (offsets - offsets[0]).tolist()
            return [records.unpack(data[ends[i] : ends[i + 1]])["rows"] for i in range(last - first)]
        except (records.BadRecordError, ValueError, IndexError):
            raise damaged(file) from None

    def strip(self, strip: int) -> Records:
        """Its pieces, side by side."""
        return np.concatenate(self._read(strip, 0, self.pieces), axis=-1)

    def across(self, first: int, last: int | None = None) -> list[Records]:
        """Of each strip, one piece or a range of them side by side."""

        def read(strip: int) -> Records:
            return np.concatenate(self._read(strip, first, first + 1 if last is None else last), axis=-1)

        return list(self.folder.each(read, range(self.strips)))

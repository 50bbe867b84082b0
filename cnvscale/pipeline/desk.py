"""Where the tasks of one run leave things for each other, and the files that it will publish. It ends with the run."""

from dataclasses import dataclass
from typing import Any

from cnvscale.storage import Location
from cnvscale.store import records
from cnvscale.store.strips import Strips


@dataclass(frozen=True)
class Desk:
    folder: Location

    def __truediv__(self, name: str) -> "Desk":
        return Desk(self.folder / name)

    def put(self, name: str, **fields: Any) -> None:
        (self.folder / name).write(records.pack(fields))

    def get(self, name: str) -> dict[str, Any]:
        return records.unpack((self.folder / name).read())

    def strips(self, name: str, strips: int, pieces: int) -> Strips:
        return Strips(self.folder / name, strips, pieces)

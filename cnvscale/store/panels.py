"""A panel in the store."""

from abc import ABC, abstractmethod

from cnvscale.methods.normalise.panel import Panel
from cnvscale.store import shards
from cnvscale.store.group import Group, write_group
from cnvscale.store.shards import Encoded
from cnvscale.store.store import PANELS, Store

# Bins per task of the stages after the scan. It does not follow the block size, so that no result can depend on that.
SPAN = 640_000
_CELLS_A_CHUNK = 16_000  # a plot or a genotype reads no more than this


class StoredPanel(ABC):
    key: str
    cell: int  # in bins
    members: list[str]  # the keys of their scans

    @abstractmethod
    def read(self, first: int, last: int) -> Panel:
        """A range of cells, as far as the genome goes."""


class GroupPanel(StoredPanel):
    def __init__(self, group: Group) -> None:
        self.group, self.key = group, group.folder.name
        self.cell, self.members = group.attributes["cell_bins"], group.attributes["members"]

    def read(self, first: int, last: int) -> Panel:
        names = "cell_shared", "cell_members", "cell_excess", "cell_sequenced"
        shared, members, excess, sequenced = self.group.folder.each(lambda n: self.group.read(n, first, last), names)
        return Panel(shared, members.T, excess, sequenced)


def encode_span(part: Panel, cell: int) -> dict[str, Encoded]:
    """A span holds whole chunks."""
    cells = SPAN // cell
    rows = next(size for size in range(min(_CELLS_A_CHUNK, cells), 0, -1) if cells % size == 0)
    arrays = {
        "cell_shared": part.shared,
        "cell_members": part.members.T,
        "cell_excess": part.excess,
        "cell_sequenced": part.sequenced,
    }
    return {name: shards.encode(name, values, rows) for name, values in arrays.items()}


def write_panel(store: Store, key: str, cell: int, members: list[str], spans: list[dict[str, Encoded]]) -> None:
    arrays = {name: shards.joined([span[name] for span in spans]) for name in spans[0]}
    write_group(store.folder(PANELS, key), {"cell_bins": cell, "members": members}, arrays)

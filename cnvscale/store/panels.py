"""A cohort's panel in the store: a record for each span, and a summary that is written last."""

from dataclasses import dataclass

from cnvscale.methods.normalise import panel
from cnvscale.methods.normalise.panel import Panel
from cnvscale.store import format1, records
from cnvscale.store.store import Store

# Bins per task of the block stages. It does not follow the chunk size, so that no result can depend on that.
SPAN = 640_000


@dataclass(frozen=True)
class StoredPanel:
    name: str
    cell: int  # in bins
    members: list[str]  # the fingerprints of their scans

    def span(self, store: Store, span: int) -> Panel:
        return records.build(Panel, format1.panel(store.required(f"bias/{self.name}/{span}")))

    def read(self, store: Store, first: int, last: int) -> Panel:
        """A range of cells, as far as the genome goes."""
        cells = SPAN // self.cell
        wanted = range(first // cells, min((last - 1) // cells, (store.genome.bins - 1) // SPAN) + 1)
        parts = store.root.each(
            lambda i: self.span(store, i).take(slice(max(first - i * cells, 0), last - i * cells)), wanted
        )
        return panel.concatenate(list(parts))

    def write_span(self, store: Store, span: int, part: Panel) -> None:
        store.put(f"bias/{self.name}/{span}", part)

    def finish(self, store: Store) -> None:
        store.put(f"bias/{self.name}/summary", {"cell": self.cell, "members": self.members})


def find_panel(store: Store, name: str) -> StoredPanel | None:
    summary = store.fields(f"bias/{name}/summary") if name else None
    return None if summary is None else StoredPanel(name, summary.get("cell", 1), summary.get("members", []))


def remove_other_panels(store: Store, in_use: set[str]) -> None:
    for name in set((store.root / "records/bias").names()) - in_use:
        (store.root / "records/bias" / name / "summary").remove()  # first, so that what is left never reads as whole
        (store.root / "records/bias" / name).remove_folder()

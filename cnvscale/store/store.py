"""Where everything lies in a store."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from cnvscale.genome import Genome
from cnvscale.storage import Location
from cnvscale.store import records
from cnvscale.store.contents import Reference, Sample
from cnvscale.store.group import Group, damaged, find_group, open_group
from cnvscale.store.variables import StoredVariables

T = TypeVar("T")
STORE_NAME = "store.zarr"
# The folders of the groups that are named by their content.
REFERENCES, SCANS, ALLELES, RESULTS, PANELS = KINDS = "references", "scans", "alleles", "results", "panels"
# Those of the records that only spare a later run some work.
ANALYSES, SHARES = "analyses", "shares"


@dataclass(frozen=True)
class Store:
    root: Location
    genome: Genome
    block: int  # bins in a scan's task and chunk

    @cached_property
    def blocks(self) -> list[tuple[int, int]]:
        return [(at, min(at + self.block, self.genome.bins)) for at in range(0, self.genome.bins, self.block)]

    @property
    def records(self) -> Location:
        return self.root / "records"

    def put(self, name: str, value: Any) -> None:
        (self.records / name).write(records.pack(records.flatten(value) if dataclasses.is_dataclass(value) else value))

    def fields(self, name: str) -> dict[str, Any] | None:
        data = (self.records / name).read_if_there()
        try:
            return None if data is None else records.unpack(data)
        except records.BadRecordError:
            raise damaged(self.records / name) from None

    def required(self, name: str) -> dict[str, Any]:
        """A record that another one vouches for."""
        if (fields := self.fields(name)) is None:
            raise damaged(self.records / name)
        return fields

    def get(self, name: str, kind: type[T]) -> T:
        return records.build(kind, self.required(name))

    def folder(self, kind: str, key: str) -> Location:
        return self.root / kind / key

    def find(self, kind: str, key: str) -> Group | None:
        return find_group(self.folder(kind, key))

    def group(self, kind: str, key: str) -> Group:
        return open_group(self.folder(kind, key))

    def variables(self, sample: Sample, reference: Reference) -> StoredVariables:
        keys = [(SCANS, sample.scan), (REFERENCES, reference.key), (ALLELES, sample.alleles)]
        scan, *others = self.root.each(lambda at: self.group(*at), [at for at in keys if at[1]])
        return StoredVariables(self.genome, scan, others)

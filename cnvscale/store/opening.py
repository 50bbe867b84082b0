"""Open a store of any released format, and write the state of one."""

import json
from typing import Any, NamedTuple

import numpy as np

from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.storage import Location
from cnvscale.store import format1, records, results, shards, state
from cnvscale.store.contents import Reference, Sample, SampleResult
from cnvscale.store.group import DOCUMENT, group_files, open_group
from cnvscale.store.panels import GroupPanel, StoredPanel
from cnvscale.store.scans import Waiting
from cnvscale.store.schema import FORMAT
from cnvscale.store.state import Finished, Run, State
from cnvscale.store.store import ALLELES, KINDS, PANELS, REFERENCES, RESULTS, SCANS, STORE_NAME, Store
from cnvscale.store.variables import Variables
from cnvscale.version import VERSION

STATE = "records/state"


class Opened(NamedTuple):
    store: Store
    state: State
    revision: bytes  # the state as it is stored; empty in format 1


def open_store(root: Location) -> Opened | None:
    """None if there is no store yet."""
    document, data = root.each(lambda key: (root / key).read_if_there(), [DOCUMENT, STATE])
    try:
        version = json.loads(document)["attributes"]["cnvscale_format"] if document else FORMAT
        fields = records.unpack(data) if data is not None and version <= FORMAT else {}
        if (newest := max(version, fields.get("format", 0))) > FORMAT:
            raise CnvscaleError(
                f"{root}: store format {newest} is newer than this cnvscale reads ({FORMAT}); upgrade it"
            )
        if data is not None:
            return Opened(Store(root, records.build(Genome, fields), fields["block"]), state.from_fields(fields), data)
        if old := format1.open_store(root):
            return Opened(*old, b"")
        if document:
            raise KeyError
    except (ValueError, KeyError, TypeError, records.BadRecordError):
        raise CnvscaleError(f"{root}: damaged, or not a cnvscale store; call into a new output folder") from None
    return None


def open_either(place: Location) -> Opened | None:
    """From an output folder, or from its store under any name."""
    first, second = (place, place / STORE_NAME) if place.name == STORE_NAME else (place / STORE_NAME, place)
    return open_store(first) or open_store(second)


def packed_state(store: Store, now: State) -> bytes:
    return records.pack(records.flatten(store.genome) | {"block": store.block, "format": FORMAT} | state.to_fields(now))


def sizes_of(genome: Genome) -> dict[str, Any]:
    return {"bin_size": genome.bin_size, "window_bins": results.window_bins(genome), "tile_bins": genome.tile}


def _attributes(genome: Genome) -> dict[str, Any]:
    return {"cnvscale_format": FORMAT, "cnvscale_version": VERSION} | sizes_of(genome)


def first_document(genome: Genome) -> dict[str, bytes]:
    """Until a run has finished, it only keeps older versions out."""
    return {DOCUMENT: shards.group_document(_attributes(genome))}


def contig_arrays(genome: Genome) -> dict[str, Any]:
    return {
        "contig_name": np.array(genome.names, object),
        "contig_length": genome.lengths,
        "contig_offset": genome.offsets[:-1],
        "contig_origin": genome.origins,
        "contig_window": results.first_windows(genome)[:-1],
    }


def root_files(genome: Genome, run: Run) -> dict[str, bytes]:
    """What leads zarr and xarray to the groups of a run."""

    def paths(kind: str, keys: list[str]) -> Any:
        return np.array([key and f"{kind}/{key}" for key in keys], object)

    arrays = contig_arrays(genome) | {
        "sample_name": np.array([done.sample.name for done in run.called], object),
        "sample_scan": paths(SCANS, [done.sample.scan for done in run.called]),
        "sample_alleles": paths(ALLELES, [done.sample.alleles for done in run.called]),
        "sample_result": paths(RESULTS, [done.result for done in run.called]),
    }
    groups = {"reference": paths(REFERENCES, [run.reference.key])[0], "panel": paths(PANELS, [run.basis.panel])[0]}
    folders = {f"{name}/{DOCUMENT}": shards.group_document({}) for name in (*KINDS, "records")}
    return folders | group_files(_attributes(genome) | groups, arrays)


def variables_of(store: Store, sample: Sample, reference: Reference) -> Variables:
    return store.variables(sample, reference) if sample.row is None else format1.OldVariables(store, sample, reference)


def scanned_blocks(store: Store, sample: Sample) -> int:
    if sample.row is not None:
        return format1.finished_blocks(store, sample)
    return len(store.blocks) if store.find(SCANS, sample.scan) else len(Waiting(store, sample.scan).listed())


def result_of(store: Store, done: Finished) -> SampleResult:
    if done.sample.row is None:
        return results.read_result(store.group(RESULTS, done.result), store.genome)
    return format1.result(store, done.sample)


def cohort_arrays(store: Store, run: Run) -> dict[str, Any]:
    """Each is read when it is sliced."""
    if run.reference.key.startswith(format1.MARK):
        return format1.cohort(store)
    group = open_group(store.root / "cohort")
    if group.attributes != run.about:
        raise CnvscaleError(f"{store.root}: the last run did not finish; run `cnvscale call` again")
    return {name: group.column(name) for name in group.layouts}


def panel_of(store: Store, key: str) -> StoredPanel | None:
    if key.startswith(format1.MARK):
        return format1.OldPanel(store, key)
    return GroupPanel(store.group(PANELS, key)) if key else None

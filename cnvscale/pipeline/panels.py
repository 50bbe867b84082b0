"""Learn a panel from some samples, or borrow that of another store."""

import numpy as np

from cnvscale.arrays import Ints, painted, union
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.methods.cohort.sharing import Variants
from cnvscale.methods.normalise import panel
from cnvscale.methods.normalise.model import Model
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.joint import Called
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Reader, spans
from cnvscale.storage import Location
from cnvscale.store.panels import SPAN, StoredPanel, find_panel
from cnvscale.store.store import STORE_NAME, Store, open_store


def _learn_span(context: tuple[StoredPanel, list[tuple[Reader, Model, list[Ints]]]], span: tuple[int, int]) -> None:
    (stored, members), (start, stop) = context, span
    store = members[0][0].store
    cells = [
        panel.member_cells(reader.track(start, stop, model), [painted(v, start, stop) for v in variants], stored.cell)
        for reader, model, variants in members
    ]
    stored.write_span(store, start // SPAN, panel.build_panel(cells, stored.cell * store.genome.bin_size))


def learn(runner: Runner, name: str, members: list[Called], variants: list[Variants]) -> StoredPanel:
    store = members[0].reader.store
    depth = float(np.median([member.model.noise.reads_per_bin for member in members]))
    fingerprints = [member.reader.sample.fingerprint for member in members]
    stored = StoredPanel(name, panel.cell_size(depth, store.genome.bin_size, SPAN), fingerprints)
    bins = [[union(store.genome.bins_of(flat)) for flat in own] for own in variants]
    pool = [(member.reader, member.model, own) for member, own in zip(members, bins, strict=True)]
    runner.map("bias", _learn_span, (stored, pool), spans(store.genome.bins))
    stored.finish(store)
    return stored


def open_panel(root: Location, ours: Genome) -> tuple[Store, StoredPanel]:
    """A finished cohort's store, and its panel."""
    opened = open_store(root) or open_store(root / STORE_NAME)
    run = opened[0].fields("run") if opened else None
    if not opened or not run or not (stored := find_panel(opened[0], run["bias"])):
        raise CnvscaleError(
            f"{root}: not a finished cohort with a bias model, which takes min_cohort samples (5 by default) that are "
            "not tumours; call more samples together first"
        )
    if not opened[0].genome.same_as(ours):
        raise CnvscaleError(f"{root}: the panel has other contigs or bins than these samples; use one of this build")
    return opened[0], stored


def borrow(store: Store, source: Store, theirs: StoredPanel) -> StoredPanel:
    """Copy a panel, so that plots and genotypes still come from this store alone."""
    ours = StoredPanel(digest("panel", theirs.name), theirs.cell, theirs.members)
    if not find_panel(store, ours.name):
        for span in range(len(spans(store.genome.bins))):
            ours.write_span(store, span, theirs.span(source, span))
        ours.finish(store)
    return ours

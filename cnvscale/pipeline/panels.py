"""Learn a panel from some samples, or borrow that of another store."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Ints, painted, union
from cnvscale.errors import CnvscaleError, DamagedStoreError
from cnvscale.genome import Genome
from cnvscale.methods.cohort.sharing import Variants
from cnvscale.methods.normalise import panel
from cnvscale.methods.normalise.model import Model
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.tasks import Tasks
from cnvscale.pipeline.tracks import Reader, spans
from cnvscale.storage import Location
from cnvscale.store import format1
from cnvscale.store.opening import Opened, open_either, panel_of
from cnvscale.store.panels import SPAN, StoredPanel, encode_span, write_panel
from cnvscale.store.shards import Encoded
from cnvscale.store.store import PANELS, Store


class Member(NamedTuple):
    reader: Reader
    model: Model
    variants: Variants


def _learn_span(
    context: tuple[int, list[tuple[Reader, Model, list[Ints]]]], span: tuple[int, int]
) -> dict[str, Encoded]:
    (cell, members), (start, stop) = context, span
    cells = [
        panel.member_cells(reader.track(start, stop, model), [painted(v, start, stop) for v in variants], cell)
        for reader, model, variants in members
    ]
    return encode_span(panel.build_panel(cells, cell * members[0][0].genome.bin_size), cell)


def _write(context: tuple[Store, str, int, list[str]], parts: list[dict[str, Encoded]]) -> None:
    write_panel(*context, parts)


def learn(tasks: Tasks, store: Store, key: str, members: list[Member]) -> None:
    depth = float(np.median([member.model.noise.reads_per_bin for member in members]))
    cell, genome = panel.cell_size(depth, store.genome.bin_size, SPAN), store.genome
    pool = [(reader, model, [union(genome.bins_of(flat)) for flat in own]) for reader, model, own in members]
    parts = tasks.start("bias", _learn_span, (cell, pool), spans(genome.bins))
    tasks.combine("bias", _write, (store, key, cell, [member.reader.sample.scan for member in members]), parts)


class Lent(NamedTuple):
    """A panel, and the store that has it."""

    store: Store
    key: str


def _open(place: Location, ours: Genome) -> Lent:
    opened = open_either(place)
    if not opened or not opened.state.run or not (key := opened.state.run.basis.panel):
        raise CnvscaleError(
            f"{place}: not a finished cohort with a bias model, which takes min_cohort samples (5 by default) that are "
            "not tumours; call more samples together first"
        )
    if not opened.store.genome.same_as(ours):
        raise CnvscaleError(f"{place}: the panel has other contigs or bins than these samples; use one of this build")
    return Lent(opened.store, key)


def lent(job: Job, ours: Genome, base: Opened | None) -> Lent | None:
    """The one that is given, or else the store's own copy of the one that is kept."""
    if job.panel:
        return _open(job.panel, ours)
    return Lent(base.store, base.state.options.panel) if base and "panel" in job.kept else None


def _copy_span(source: StoredPanel, span: tuple[int, int]) -> dict[str, Encoded]:
    return encode_span(source.read(span[0] // source.cell, -(-span[1] // source.cell)), source.cell)


def borrow(tasks: Tasks, store: Store, theirs: Lent) -> str:
    """Copy a panel, so that plots and genotypes still come from this store alone. Gives its key."""
    key = theirs.key.removeprefix(format1.MARK)
    if store.find(PANELS, key):
        return key
    try:
        source = panel_of(theirs.store, theirs.key)
        assert source
        parts = tasks.start("bias", _copy_span, source, spans(store.genome.bins))
        tasks.combine("bias", _write, (store, key, source.cell, source.members), parts)
    except DamagedStoreError as error:
        is_ours = theirs.store.root == store.root
        raise CnvscaleError(f"{error}, with --panel" if is_ours else f"{error}, into {theirs.store.root}") from None
    return key

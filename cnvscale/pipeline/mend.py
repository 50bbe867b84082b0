"""Find all the damage in a store at once, and withdraw what can be made again."""

from cnvscale.errors import DamagedStoreError
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tasks import batched
from cnvscale.store.group import DOCUMENT
from cnvscale.store.lease import Lease
from cnvscale.store.state import State
from cnvscale.store.store import ALLELES, ANALYSES, KINDS, RESULTS, SCANS, SHARES, Store

_A_TASK = 16


def _damaged(store: Store, batch: list[tuple[str, str, bool]]) -> list[tuple[str, str]]:
    """Each is a kind, a key, and whether it must be there."""

    def is_damaged(kind: str, key: str, is_due: bool) -> bool:
        try:
            if kind not in KINDS:
                return store.fields(f"{kind}/{key}") is None
            if group := store.find(kind, key):
                group.verify()
            return is_due and not group
        except DamagedStoreError:
            return True

    return [(kind, key) for kind, key, is_due in batch if is_damaged(kind, key, is_due)]


def mend(runner: Runner, lease: Lease, store: Store, state: State) -> set[str]:
    """Gives the keys of the damaged scans and alleles. They stay, as only their files could replace them."""
    called = [done for done in state.run.called if done.sample.row is None] if state.run else []
    due = {(SCANS, done.sample.scan) for done in called} | {(RESULTS, done.result) for done in called}
    due |= {(ALLELES, done.sample.alleles) for done in called if done.sample.alleles}
    folders = {kind: store.root / kind for kind in KINDS} | {kind: store.records / kind for kind in (ANALYSES, SHARES)}
    listings = zip(folders, store.root.each(lambda folder: folder.names(), folders.values()), strict=True)
    there = {(kind, key) for kind, keys in listings for key in keys if key.isalnum()}
    everything = [(*each, each in due) for each in sorted(there | due, key=lambda each: each[::-1])]
    batches = batched(everything, _A_TASK)
    damaged = [each for batch in runner.map("verify", _damaged, store, batches) for each in batch]

    lease.check()
    for kind, key in damaged:
        if kind == RESULTS:
            (folders[SHARES] / key).remove()  # which has the sample's files and result written again
        elif kind not in (SCANS, ALLELES):
            (folders[kind] / key / DOCUMENT if kind in KINDS else folders[kind] / key).remove()
    return {key for kind, key in damaged if kind in (SCANS, ALLELES)}

"""The only code that changes or removes what a user may read: it moves a run's files from its desk into place."""

from collections.abc import Iterable
from dataclasses import replace

from cnvscale.errors import CnvscaleError
from cnvscale.output.names import COHORT_ENDINGS, SAMPLE_ENDINGS, file_name
from cnvscale.pipeline.desk import Desk
from cnvscale.pipeline.outputs import Staged
from cnvscale.pipeline.write_cohort import GROUP
from cnvscale.storage import Location
from cnvscale.store import format1
from cnvscale.store.group import DOCUMENT
from cnvscale.store.lease import Lease
from cnvscale.store.opening import STATE, packed_state, root_files
from cnvscale.store.scans import BLOCKS
from cnvscale.store.state import ANY_SIZE, COHORT, Finished, State
from cnvscale.store.store import ALLELES, ANALYSES, PANELS, REFERENCES, RESULTS, SCANS, SHARES, Store


def check_files(out: Location, state: State, names: Iterable[str]) -> dict[str, Finished]:
    """Refuses if a file that a run for these samples may replace or remove is not as cnvscale left it.

    Gives the samples of the last run whose files are all there.
    """
    there, owners = out.sizes(), {*names, *state.files}
    for owner in sorted(owners | ({COHORT} if len(owners - {COHORT}) > 1 else set())):
        for ending in COHORT_ENDINGS if owner == COHORT else SAMPLE_ENDINGS:
            name, ours = file_name(owner, ending), state.files.get(owner, {}).get(ending, [])
            if name in there and not {there[name], ANY_SIZE} & set(ours):
                cause = "it has been changed since cnvscale wrote it" if ours else "cnvscale did not write it"
                raise CnvscaleError(
                    f"{out / name}: {cause}, and it would be replaced; move it away, or choose another output folder"
                )
    unsettled = set(state.unsettled)
    return {
        name: done
        for done in (state.run.called if state.run else [])
        if (name := done.sample.name) in state.files
        and name not in unsettled
        and all(file_name(name, ending) in there for ending in state.files[name])
    }


def write_state(lease: Lease, store: Store, state: State) -> None:
    lease.publish(store.root, {STATE: packed_state(store, state)})


def _remove(lease: Lease, files: Iterable[Location]) -> None:
    if files := list(files):
        lease.check()
        list(lease.store.each(Location.remove, files))


def _remove_folder(lease: Lease, folder: Location) -> None:
    """A group's document goes first, so that what is left never reads as whole."""
    _remove(lease, [folder / DOCUMENT])
    folder.remove_folder()


def publish(
    lease: Lease, out: Location, store: Store, desk: Desk, staged: Staged, before: State, after: State
) -> State:
    """The state claims each file before it is touched, so a run that dies here leaves none that the next refuses."""
    check_files(out, before, [sample.name for sample in after.samples])
    stay = {sample.name for sample in after.samples} - set(staged.files)
    leaving = {owner: endings for owner, endings in before.files.items() if owner not in stay}
    claimed = dict(before.files)
    for owner, sizes in staged.files.items():
        had = claimed.get(owner, {})
        claimed[owner] = had | {ending: [*had.get(ending, []), size] for ending, size in sizes.items()}
    write_state(
        lease, store, replace(before, files=claimed, unsettled=sorted({*before.unsettled, *leaving, *staged.files}))
    )

    old = {file_name(owner, ending) for owner, endings in leaving.items() for ending in endings}
    new = {file_name(owner, ending) for owner, sizes in staged.files.items() for ending in sizes}
    _remove(lease, (out / name for name in old - new))
    lease.move((desk.folder / "out" / name, out / name) for name in sorted(new))
    if COHORT in leaving:
        _remove_folder(lease, store.root / GROUP)
    for keys in staged.cohort_group[:-1], staged.cohort_group[-1:]:
        if keys:
            lease.move((desk.folder / GROUP / key, store.root / GROUP / key) for key in keys)

    files = {owner: endings for owner, endings in before.files.items() if owner in stay}
    files |= {owner: {ending: [size] for ending, size in sizes.items()} for owner, sizes in staged.files.items()}
    after = replace(after, files=files, unsettled=[owner for owner in before.unsettled if owner in stay])
    assert after.run
    lease.publish(store.root, root_files(store.genome, after.run))
    write_state(lease, store, after)
    return after


def clear_away(lease: Lease, store: Store, state: State) -> None:
    """Remove what the state no longer names."""
    assert state.run
    called = state.run.called
    waiting = {sample.scan for sample in state.samples} - {done.sample.scan for done in called}
    wanted = {
        store.root / REFERENCES: {state.reference.key},
        store.root / SCANS: {sample.scan for sample in state.samples},
        store.root / ALLELES: {sample.alleles for sample in state.samples},
        store.root / RESULTS: {done.result for done in called},
        store.root / PANELS: {state.options.panel, state.run.basis.panel, *(done.panel for done in called)},
        store.records / BLOCKS: waiting,
        store.records / ANALYSES: {done.analysis for done in called},
        store.records / SHARES: {done.result for done in called},
    }
    *listings, records = store.root.each(Location.names, [*wanted, store.records])
    for (folder, keys), names in zip(wanted.items(), listings, strict=True):
        unwanted = [folder / name for name in names if name.partition("-")[0] not in keys and name != DOCUMENT]
        if folder.name in (ANALYSES, SHARES):
            _remove(lease, unwanted)
        else:
            for each in unwanted:
                _remove_folder(lease, each)
    if format1.MANIFEST in records:
        for name in format1.FOLDERS:
            _remove_folder(lease, store.root / name)
        for name in *format1.RECORDS, format1.MANIFEST:
            _remove(lease, [store.records / name])

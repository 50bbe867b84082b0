"""The only code that changes or removes what a user may read: it moves a run's files from its desk into place."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import starmap

from cnvscale.errors import CnvscaleError
from cnvscale.output.names import endings, file_name
from cnvscale.pipeline.desk import Desk
from cnvscale.pipeline.outputs import Staged
from cnvscale.pipeline.prepare import Prepared
from cnvscale.pipeline.write_cohort import GROUP
from cnvscale.storage import Location
from cnvscale.store import format1
from cnvscale.store.group import DOCUMENT
from cnvscale.store.lease import Lease
from cnvscale.store.opening import STATE, packed_state, root_files
from cnvscale.store.scans import BLOCKS
from cnvscale.store.state import ANY_SIZE, COHORT, Finished, State
from cnvscale.store.store import ALLELES, ANALYSES, PANELS, REFERENCES, RESULTS, SCANS, SHARES, Store


def _check_own(out: Location, there: dict[str, int], state: State, files: Iterable[tuple[str, str]]) -> None:
    """Refuses if one of these, by owner and ending, is there and not as cnvscale left it."""
    for owner, ending in files:
        name, ours = file_name(owner, ending), state.files.get(owner, {}).get(ending, [])
        if name in there and not {there[name], ANY_SIZE} & set(ours):
            cause = "it has been changed since cnvscale wrote it" if ours else "cnvscale did not write it"
            raise CnvscaleError(
                f"{out / name}: {cause}, and it would be replaced; move it away, or choose another output folder"
            )


def _files_of(owners: Mapping[str, Iterable[str]]) -> list[tuple[str, str]]:
    return [(owner, ending) for owner, endings in owners.items() for ending in endings]


def check_files(prepared: Prepared, state: State) -> dict[str, Finished]:
    """Before any work, check every file that the run may replace or remove.

    Gives the samples of the last run whose files are all there.
    """
    out, samples, there = prepared.job.out, prepared.enrolment.samples, prepared.job.out.sizes()
    own, shared = endings(prepared.store.genome, has_genes="genes" in prepared.options.given)
    possible = {sample.name: own for sample in samples} | ({COHORT: shared} if len(samples) > 1 else {})
    _check_own(out, there, state, _files_of(possible) + _files_of(state.files))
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
    stay = {sample.name for sample in after.samples} - set(staged.files)
    leaving = {owner: own for owner, own in before.files.items() if owner not in stay}
    _check_own(out, out.sizes(), before, _files_of(leaving) + _files_of(staged.files))
    claimed = dict(before.files)
    for owner, sizes in staged.files.items():
        had = claimed.get(owner, {})
        claimed[owner] = had | {ending: [*had.get(ending, []), size] for ending, size in sizes.items()}
    write_state(
        lease, store, replace(before, files=claimed, unsettled=sorted({*before.unsettled, *leaving, *staged.files}))
    )

    old = set(starmap(file_name, _files_of(leaving)))
    new = set(starmap(file_name, _files_of(staged.files)))
    _remove(lease, (out / name for name in old - new))
    lease.move((desk.folder / "out" / name, out / name) for name in sorted(new))
    if COHORT in leaving:
        _remove_folder(lease, store.root / GROUP)
    for keys in staged.cohort_group[:-1], staged.cohort_group[-1:]:
        if keys:
            lease.move((desk.folder / GROUP / key, store.root / GROUP / key) for key in keys)

    files = {owner: own for owner, own in before.files.items() if owner in stay}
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

"""What a run does to a store, once it holds the lease."""

import uuid
from dataclasses import dataclass, replace

from cnvscale.errors import CnvscaleError, DamagedStoreError
from cnvscale.methods.tumour.allelic import Wanted
from cnvscale.pipeline import folders, panels
from cnvscale.pipeline.analyse import Brief
from cnvscale.pipeline.annotations import store_reference
from cnvscale.pipeline.basis import Calling, call_everyone
from cnvscale.pipeline.call import Caller
from cnvscale.pipeline.desk import Desk
from cnvscale.pipeline.fill import Filler
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.mend import mend
from cnvscale.pipeline.options import of_reference
from cnvscale.pipeline.outputs import Staged, stage_outputs
from cnvscale.pipeline.prepare import Prepared
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.publish import clear_away, publish, write_state
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Shelf
from cnvscale.store import format1
from cnvscale.store.contents import Sample
from cnvscale.store.lease import Lease
from cnvscale.store.opening import first_document
from cnvscale.store.state import Basis, Finished, Run, State
from cnvscale.store.store import SCANS, Store
from cnvscale.version import VERSION


def _convert(store: Store, sample: Sample) -> None:
    """A damaged scan is left behind, to be made anew from its file."""
    try:
        if not store.find(SCANS, sample.scan) and format1.is_scanned(store, sample):
            folders.convert(store, sample, store)
    except DamagedStoreError:
        return


@dataclass
class Update:
    runner: Runner
    lease: Lease
    prepared: Prepared
    state: State  # as it is stored
    intact: dict[str, Finished]  # the samples whose files are all in place
    is_current: bool  # the store is there, and of today's format

    def _enrol(self, wanted: State) -> None:
        """Note the new samples, so that a run that dies can be taken up with no input. The old ones stay as they are.

        Format 1's scans are converted first. Its own files stay, and give the results, until a run has finished.
        """
        store, stored = self.prepared.store, self.state
        self.runner.map("migrate", _convert, store, [sample for sample in stored.samples if sample.row is not None])
        names = {sample.name for sample in stored.samples}
        samples = [replace(sample, row=None) for sample in stored.samples]
        samples += [sample for sample in self.prepared.enrolment.new if sample.name not in names]
        self.state = replace(stored, samples=samples)
        if not stored.run:
            self.state = replace(self.state, options=wanted.options, reference=wanted.reference)
        if not self.is_current or samples != stored.samples or not stored.run:
            write_state(self.lease, store, self.state)
        if not self.is_current:
            self.lease.publish(store.root, first_document(store.genome))
            self.is_current = True

    def _call(self, shelf: Shelf, desk: Desk, filled: dict[str, Sample], panel: str) -> Calling:
        prepared, job, last = self.prepared, self.prepared.job, self.state.run
        key, options = shelf.reference.key, prepared.options
        used = {name: replace(s, alleles=s.alleles_for(key) if job.alleles else "") for name, s in filled.items()}
        ploidy = job.settings.normal_ploidy(has_tumours=any(sample.is_tumour for sample in used.values()))
        brief = Brief(job.settings, prepared.roles, options.regions, None, ploidy, Wanted(False, None, None))
        common = digest(
            VERSION, job.settings.of_store(), ploidy, key, bool(job.alleles), options.regions, options.excluded
        )
        caller = Caller(self.runner, shelf, desk, used, options.excluded, brief, common)
        return call_everyone(caller, last, panel, renew=job.renew)

    def _fall_back(self, samples: dict[str, Sample], stored: Sample) -> None:
        """The failure becomes the file's, so that the next pass calls the stored sample, and its tumours."""
        name, failures = stored.name, self.runner.failures
        log.warning("%s: its new input failed, so the stored one stays", name)
        failures[samples[name].source], samples[name] = failures.pop(name), replace(stored, row=None)
        for tumour in [sample.name for sample in samples.values() if sample.normal == name]:
            failures.pop(tumour, None)

    def _attempt(self, broken: set[str]) -> State | None:
        """None if no sample got through."""
        runner, prepared, store = self.runner, self.prepared, self.prepared.store
        reference = store_reference(runner, store, prepared.annotations, prepared.fasta, self.state.reference)
        panel = panels.borrow(runner, store, prepared.panel) if prepared.panel else ""
        wanted = replace(self.state, options=replace(prepared.options, panel=panel), reference=reference)
        self._enrol(wanted)
        samples = {sample.name: replace(sample, row=None) for sample in prepared.enrolment.samples}
        fallbacks = dict(prepared.enrolment.replaced)
        runner.progress.expect([name for name in samples if name not in runner.failures])
        shelf, filler = Shelf(store, reference), Filler(runner, prepared, reference, self.state.run, broken)
        while True:
            desk = Desk(self.lease.desk / uuid.uuid4().hex[:8])
            samples |= (filled := filler.fill(list(samples.values())))
            calling = self._call(shelf, desk, filled, panel)
            staged = stage_outputs(runner, prepared, shelf, desk, calling, self.intact)
            if not (refused := [name for name in fallbacks if name in runner.failures]):
                break
            for name in refused:
                self._fall_back(samples, fallbacks.pop(name))
        if not staged.called and not prepared.job.remove:
            return None
        return self._finish(desk, staged, calling.basis, replace(wanted, samples=list(samples.values())))

    def _finish(self, desk: Desk, staged: Staged, basis: Basis, wanted: State) -> State:
        run = Run(staged.called, wanted.reference, basis, staged.measures, dict(self.runner.failures), staged.about)
        store, job = self.prepared.store, self.prepared.job
        after = replace(wanted, run=run, leaving=job.remove)
        state = publish(self.lease, job.out, store, desk, staged, self.state, after)
        clear_away(self.lease, store, state)
        if state.leaving:
            write_state(self.lease, store, state := replace(state, leaving=[]))
        return state

    def _mend(self) -> set[str]:
        return mend(self.runner, self.lease, self.prepared.store, self.state)

    def run(self) -> State:
        """A run that brings nothing new checks the whole store first. Any other does so once it meets damage."""
        last, enrolment = self.state.run, self.prepared.enrolment
        try:
            state = self._attempt(self._mend() if last and not (enrolment.new or self.prepared.job.remove) else set())
        except DamagedStoreError as error:
            log.warning("%s: damaged or missing, so the whole store is checked", str(error).partition(": damaged")[0])
            self.runner.go_on_after(error)
            state = self._attempt(self._mend())
        if state is None:
            if not self.state.run:  # an option may be the cause, so it must not stay
                write_state(
                    self.lease, self.prepared.store, replace(self.state, options=of_reference(self.state.options))
                )
            nothing = f"{self.prepared.job.out}: no sample is scanned yet; give its file"
            raise CnvscaleError("\n".join(self.runner.failures.values()) or nothing)
        return state

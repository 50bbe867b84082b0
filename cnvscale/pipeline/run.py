"""A whole run, from the inputs to the outputs."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from distributed import Client

from cnvscale.arrays import Bytes
from cnvscale.errors import CnvscaleError
from cnvscale.output import qc
from cnvscale.pipeline import joint, panels
from cnvscale.pipeline.call import Caller
from cnvscale.pipeline.cluster import connect
from cnvscale.pipeline.fill import fill_store, open_for_writing
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.people import same_persons
from cnvscale.pipeline.prepare import Prepared, prepare
from cnvscale.pipeline.progress import METADATA_KEY, Progress, log
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Reader
from cnvscale.pipeline.write import Destination, remove_cohort, write_cohort, write_sample
from cnvscale.reads.fasta import Fasta, open_fasta
from cnvscale.storage import Location, redacted
from cnvscale.store.contents import Sample
from cnvscale.store.lease import Lease, lease_file
from cnvscale.store.panels import remove_other_panels
from cnvscale.store.store import STORE_NAME, Store, open_store
from cnvscale.version import VERSION

Watcher = Callable[[dict[str, Any]], None]


def _sees_lease(_: None, store: Location) -> bool:
    return lease_file(store).read_if_there() is not None


def _alleles_text(job: Job) -> str | bool:
    return redacted(job.alleles.url) if isinstance(job.alleles, Location) else job.alleles


def _call_and_write(
    runner: Runner, job: Job, prepared: Prepared, store: Store, readers: dict[str, Reader]
) -> dict[str, Any] | None:
    """Gives the record of the run, or None if no sample got through."""
    settings, regions = job.settings, prepared.regions
    caller = Caller(runner, readers, settings, prepared.roles, regions)
    panel = panels.borrow(store, *prepared.panel) if prepared.panel else caller.cohort_panel()
    called, sites = caller.everyone(panel), None
    if len(called) > 1:
        called, sites = joint.call_jointly(runner, called, settings.min_quality)

    reference = next(iter(readers.values())).reference
    options = {"regions": job.regions, "exclude": job.exclude, "panel": [job.panel.url] if job.panel else []}
    about = {
        "version": VERSION,
        "reference": reference.source or "none",
        "settings": settings.of_results()
        | {"alleles": _alleles_text(job)}
        | {name: [redacted(text) for text in texts] for name, texts in options.items() if texts},
    }
    same = same_persons(runner, called)
    if called:
        # Until the new record is written, old and new outputs lie side by side, and must not read as finished.
        (store.root / "records/run").remove()
    destination = Destination(job.out, store, prepared.fasta, prepared.genes, regions, about)

    def write(name: str) -> tuple[dict[str, Any], Bytes]:
        normal = called.get(readers[name].sample.normal or "")
        return write_sample(runner, destination, called[name], normal, same.get(name))

    written = runner.each_sample(write, sorted(called))
    if not written:
        return None
    measures = qc.with_outliers([measured for measured, _ in written.values()])
    if sites is not None:
        keep, rows = destination.reports(sites.sites), np.isin(sites.names, list(written))
        heatmap = np.array([row for _, row in written.values()])
        table = sites.table[rows][:, keep]
        write_cohort(destination, list(written), caller.ploidy, sites.sites[keep], table, measures, heatmap)
    elif len(readers) + len(runner.failures) > 1:
        remove_cohort(destination)
    genes = {"gene_spans": prepared.genes.flat, "gene_names": prepared.genes.names} if prepared.genes else {}
    record = {
        "fingerprints": [readers[name].sample.fingerprint for name in written],
        "reference": reference.fingerprint,
        "alleles": {name: reader.alleles.fingerprint for name, reader in readers.items() if reader.alleles},
        "measures": measures,
        "regions": regions,
        "failures": runner.failures,
        "bias": panel.name if panel else "",
        "about": about,
    }
    store.put("run", record | genes)
    if len(readers) > 1 or panel:
        in_use = [panel, *(sample.reader.panel for sample in called.values())]
        remove_other_panels(store, {used.name for used in in_use if used})
    return record | genes


@contextmanager
def _reporting(runner: Runner, watcher: Watcher | None, publish: bool) -> Iterator[list[Lease]]:
    """Tell the watcher and the dashboard how things stand, and stop the run if a lease put in the list is lost."""
    done, leases = threading.Event(), list[Lease]()

    def report() -> None:
        snapshot = runner.progress.snapshot()
        if watcher:
            watcher(snapshot)
        if publish and runner.client.status == "running":
            with suppress(OSError, CancelledError):
                runner.client.set_metadata(METADATA_KEY, snapshot)

    def loop() -> None:
        while not done.is_set():
            done.wait(0.25)
            report()
            if leases and leases[0].lost:
                runner.stop(leases[0].taken())

    thread = threading.Thread(target=loop, name="cnvscale-progress", daemon=True)
    thread.start()
    try:
        yield leases
    finally:
        done.set()
        thread.join(2)


def run(
    job: Job, client: Client | str | None, dashboard: int | None, watcher: Watcher | None
) -> tuple[Store, list[Sample], dict[str, Any]]:
    """Gives the store, its samples and the record of the run."""
    root = job.out / STORE_NAME
    remote = job.out.remote or any("://" in request.path for request in job.requests)
    with ThreadPoolExecutor(2) as pool:
        opening: Future[Fasta] | None = pool.submit(open_fasta, job.reference) if job.reference else None
        existing = pool.submit(open_store, root)
        with connect(client, job.settings, dashboard, remote_files=remote) as connected:
            if dashboard is not None or isinstance(client, str):
                log.warning("dashboard: %s (cnvscale's page: /cnvscale)", connected.dashboard_link)
            runner = Runner(connected, Progress())
            with _reporting(runner, watcher, dashboard is not None or client is not None) as leases:
                prepared = prepare(runner, job, opening.result() if opening else None, existing.result())
                with Lease(root) as lease:
                    leases.append(lease)
                    if (
                        client is not None
                        and not root.remote
                        and not all(connected.run(_sees_lease, None, root).values())
                    ):
                        raise CnvscaleError(
                            f"{job.out}: the workers do not see this folder; use a shared disk, s3:// or gs://"
                        )
                    store, samples, new = open_for_writing(job, prepared, set(runner.failures))
                    runner.progress.expect([sample.name for sample in samples])
                    readers = fill_store(runner, job, prepared, store, samples, new)
                    record = _call_and_write(runner, job, prepared, store, readers) if readers else None
    if record is None:
        raise CnvscaleError(
            "\n".join(runner.failures.values()) or f"{job.out}: no sample is scanned yet; give its file"
        )
    return store, samples, record

"""A whole run, from the inputs to the outputs."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from distributed import Client

from cnvscale.arrays import Array, covered, union
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.inputs.counts import is_count_file
from cnvscale.inputs.genes import read_genes
from cnvscale.inputs.regions import Regions, read_regions
from cnvscale.output import qc
from cnvscale.pipeline import counts, intake, joint
from cnvscale.pipeline.call import Caller
from cnvscale.pipeline.cluster import connect
from cnvscale.pipeline.intake import Arrival
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.progress import METADATA_KEY, Progress, log
from cnvscale.pipeline.reference import Checksums, check_contigs, prepare_reference
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.scan import scan_sample
from cnvscale.pipeline.tracks import Reader
from cnvscale.pipeline.write import Destination, write_cohort, write_sample
from cnvscale.reads.alignments import split_index
from cnvscale.reads.fasta import Fasta, open_fasta
from cnvscale.storage import Location, redacted
from cnvscale.store.contents import ReferenceSummary, Sample, ScanSummary
from cnvscale.store.lease import Lease, lease_file
from cnvscale.store.store import STORE_NAME, Store, open_store
from cnvscale.version import VERSION

Watcher = Callable[[dict[str, Any]], None]


@dataclass(frozen=True)
class Prepared:
    """The inputs, read and checked. Nothing has been written yet."""

    genome: Genome
    fasta: Fasta | None
    arrivals: list[Arrival]
    counts: counts.Counts | None
    regions: Array
    excluded: Array
    genes: Regions | None
    panel: tuple[Store, str] | None


def _prepare(runner: Runner, job: Job, fasta: Fasta | None, existing: tuple[Store, list[Sample]] | None) -> Prepared:
    kinds = {is_count_file(split_index(request.path)[0]) for request in job.requests}
    if len(kinds) > 1:
        raise CnvscaleError("the inputs mix alignments and count tables; call each kind into its own output folder")
    if (job.gc or job.mappability) and kinds != {True}:
        raise CnvscaleError("--gc and --mappability go with count tables; for alignments give the reference with -r")
    tables = counts.read_counts(job, fasta) if kinds == {True} else None
    arrivals = tables.arrivals if tables else intake.describe(runner, job, fasta, existing[1] if existing else [])
    if not arrivals and (job.requests or not existing):
        nothing = f"{job.out}: holds no samples yet; give a BAM, a CRAM, a count table or --samples"
        raise CnvscaleError("\n".join(runner.failures.values()) or nothing)
    intake.check_names(arrivals)
    genome = existing[0].genome if existing else tables.genome if tables else intake.common_genome(runner, arrivals)
    if tables and not genome.same_as(tables.genome):
        raise CnvscaleError(f"{job.out}: holds samples with other contigs or bins; choose a new output folder")
    if existing and fasta and not tables:
        check_contigs(existing[0].root, genome.names, genome.lengths, np.empty(0, int), fasta, fasta.file)
    return Prepared(
        genome,
        fasta,
        arrivals,
        tables,
        union(read_regions(job.regions, genome).flat),
        union(genome.bins_of(read_regions(job.exclude, genome, strict=False).flat)),
        read_genes(job.genes, genome) if job.genes else None,
        joint.open_panel(job.panel, genome) if job.panel else None,
    )


def _open_for_writing(job: Job, prepared: Prepared, failed: set[str]) -> tuple[Store, list[Sample], set[str]]:
    """Gives the store, its samples, and those of them that are new to it."""
    root, genome = job.out / STORE_NAME, prepared.genome
    block = max(
        job.settings.block_size // genome.bin_size, 1 if genome.bin_size == 100 else 10_000, genome.bins // 100_000
    )
    store, stored = open_store(root) or (Store(root, genome, min(block, genome.bins)), [])
    if not store.genome.same_as(genome):
        raise CnvscaleError(f"{root}: another run has just written other contigs here; choose a new output folder")
    samples = intake.enrol(stored, prepared.arrivals, job, failed)
    for old, new in zip(stored, samples, strict=False):
        if old.fingerprint != new.fingerprint:
            log.warning("%s: the input or a scan setting has changed, so it is scanned again", new.name)
            (root / "records/scans" / old.fingerprint).remove()
    if samples != stored:
        store.write_manifest(samples)
    return store, samples, {sample.fingerprint for sample in samples} - {sample.fingerprint for sample in stored}


def _sees_lease(_: None, store: Location) -> bool:
    return lease_file(store).read_if_there() is not None


def _fill_store(
    runner: Runner, job: Job, prepared: Prepared, store: Store, samples: list[Sample], new: set[str]
) -> dict[str, Reader]:
    """Scan what the store lacks. Gives a reader for every sample that it then holds."""
    by_name, arrivals = {s.name: s for s in samples}, {arrival.name: arrival for arrival in prepared.arrivals}
    checksums = Checksums(runner, prepared.fasta) if prepared.fasta else None

    def reference() -> ReferenceSummary:
        try:
            if prepared.counts:
                return counts.store_annotations(store, prepared.counts)
            if not job.requests and not prepared.fasta and (stored := store.reference()):
                return stored
            return prepare_reference(runner, store, prepared.fasta)
        except CnvscaleError as error:
            runner.stop(error)
            raise

    def scan(name: str) -> ScanSummary | None:
        sample, arrival = by_name[name], arrivals.get(name)
        if summary := None if sample.fingerprint in new else store.scan_summary(sample):
            return summary
        if arrival is None:
            log.warning("%s: left out, as its scan is not finished and %s was not given", name, sample.source)
            return None
        if prepared.counts:
            return counts.store_sample(store, sample, prepared.counts)
        assert arrival.input
        return scan_sample(runner, store, sample, arrival.input, checksums, job)

    with ThreadPoolExecutor(2) as pool:
        pending = pool.submit(reference)
        layout = pool.submit(store.write_layout, samples)
        summaries = runner.each_sample(scan, sorted(by_name))
        annotations = pending.result()
        layout.result()
    return {
        name: Reader(store, by_name[name], summary, annotations, prepared.excluded, "")
        for name, summary in summaries.items()
        if summary
    }


def _call_and_write(
    runner: Runner, job: Job, prepared: Prepared, store: Store, readers: dict[str, Reader]
) -> dict[str, Any] | None:
    """Gives the record of the run, or None if no sample got through."""
    settings, regions = job.settings, prepared.regions
    caller = Caller(runner, readers, settings, regions)
    bias = joint.borrow_bias(store, *prepared.panel) if prepared.panel else caller.cohort_bias()
    called, sites = caller.everyone(bias), None
    if len(called) > 1:
        called, sites = joint.call_jointly(runner, called, settings.min_quality)

    def in_regions(calls: Array) -> Array:
        return covered(regions, calls["start"], calls["end"]) > 0 if len(regions) else np.ones(len(calls), bool)

    reference = next(iter(readers.values())).reference
    options = {"regions": job.regions, "exclude": job.exclude, "panel": [job.panel.url] if job.panel else []}
    about = {
        "version": VERSION,
        "reference": reference.source or "none",
        "settings": settings.of_results()
        | {name: [redacted(text) for text in texts] for name, texts in options.items() if texts},
    }
    destination = Destination(job.out, store, prepared.fasta, prepared.genes, about)
    written = runner.each_sample(
        lambda name: write_sample(
            runner, destination, replace(called[name], calls=called[name].calls[in_regions(called[name].calls)])
        ),
        sorted(called),
    )
    if not written:
        return None
    measures = qc.with_outliers([measured for measured, _ in written.values()])
    if sites is not None:
        keep, rows = in_regions(sites.sites), np.isin(sorted(called), list(written))
        sites = joint.Sites(sites.sites[keep], sites.table[rows][:, keep])
        write_cohort(destination, list(written), sites, measures, np.array([row for _, row in written.values()]))
    genes = {"gene_spans": prepared.genes.flat, "gene_names": prepared.genes.names} if prepared.genes else {}
    record = {
        "fingerprints": [readers[name].sample.fingerprint for name in written],
        "reference": reference.fingerprint,
        "measures": measures,
        "failures": runner.failures,
        "bias": bias,
        "about": about,
    }
    store.put("run", record | genes)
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
                prepared = _prepare(runner, job, opening.result() if opening else None, existing.result())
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
                    store, samples, new = _open_for_writing(job, prepared, set(runner.failures))
                    runner.progress.expect([sample.name for sample in samples])
                    readers = _fill_store(runner, job, prepared, store, samples, new)
                    record = _call_and_write(runner, job, prepared, store, readers) if readers else None
    if record is None:
        raise CnvscaleError(
            "\n".join(runner.failures.values()) or f"{job.out}: no sample is scanned yet; give its file"
        )
    return store, samples, record

"""Bring the store up to date with the inputs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from cnvscale.errors import CnvscaleError
from cnvscale.pipeline import counts, intake
from cnvscale.pipeline.alleles import StoredAlleles, store_given
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.prepare import Prepared
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.reference import Checksums, check_contigs, prepare_reference
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.scan import scan_sample
from cnvscale.pipeline.tracks import Reader
from cnvscale.store.alleles import SampleAlleles
from cnvscale.store.contents import AlleleSummary, ReferenceSummary, Sample, ScanSummary
from cnvscale.store.store import STORE_NAME, Store, is_current, open_store


def open_for_writing(job: Job, prepared: Prepared, failed: set[str]) -> tuple[Store, list[Sample], set[str]]:
    """Gives the store, its samples, and those of them that are new to it."""
    root, genome = job.out / STORE_NAME, prepared.genome
    block = max(
        job.settings.block_size // genome.bin_size, 1 if genome.bin_size == 100 else 10_000, genome.bins // 100_000
    )
    store, stored = open_store(root) or (Store(root, genome, min(block, genome.bins)), [])
    if not store.genome.same_as(genome):
        raise CnvscaleError(f"{root}: another run has just written other contigs here; choose a new output folder")
    samples = intake.enrol(stored, prepared.arrivals, job, failed)
    job.settings.normal_ploidy(has_tumours=any(sample.is_tumour for sample in samples))
    for old, new in zip(stored, samples, strict=False):
        if old.fingerprint != new.fingerprint:
            log.warning("%s: the input or a scan setting has changed, so it is scanned again", new.name)
            (root / "records/scans" / old.fingerprint).remove_folder()
            SampleAlleles(store, old).remove()
        if old.normal and not new.normal:
            log.warning("%s: given without a normal, so %s no longer is its normal", new.name, old.normal)
    if samples != stored or not is_current(root):
        store.write_manifest(samples)
    return store, samples, {sample.fingerprint for sample in samples} - {sample.fingerprint for sample in stored}


def fill_store(
    runner: Runner, job: Job, prepared: Prepared, store: Store, samples: list[Sample], new: set[str]
) -> dict[str, Reader]:
    """Scan what the store lacks. Gives a reader for every sample that it then holds."""
    by_name, arrivals = {s.name: s for s in samples}, {arrival.name: arrival for arrival in prepared.arrivals}
    checksums = Checksums(runner, prepared.fasta) if prepared.fasta else None
    if prepared.alleles:
        store_given(runner, store, samples, prepared.alleles)
    stored_alleles = StoredAlleles(runner, store, prepared.fasta) if job.alleles else None

    def reference() -> ReferenceSummary:
        try:
            if prepared.counts:
                return counts.store_annotations(store, prepared.counts)
            if not job.requests and (stored := store.reference()) and stored.is_of_counts:
                return stored
            return prepare_reference(runner, store, prepared.fasta)
        except CnvscaleError as error:
            runner.stop(error)
            raise

    def scan(name: str) -> tuple[ScanSummary, AlleleSummary | None] | None:
        sample, arrival = by_name[name], arrivals.get(name)
        alleles = stored_alleles.of(sample) if stored_alleles else None
        counting = stored_alleles.counting if stored_alleles and not alleles and sample.min_mapq is not None else None
        if summary := None if sample.fingerprint in new else store.scan_summary(sample):
            if fasta := prepared.fasta:
                needed = np.flatnonzero(summary.has_reads)
                check_contigs(sample.source, store.genome.names, store.genome.lengths, needed, fasta, job.settings)
            if not counting:
                return summary, alleles
            if arrival is None:
                log.warning("%s: has no allele counts for this reference; give %s to count them", name, sample.source)
                return summary, None
            log.warning("%s: has no allele counts for this reference, so it is scanned again", name)
        if arrival is None:
            log.warning("%s: left out, as its scan is not finished and %s was not given", name, sample.source)
            return None
        if prepared.counts:
            return counts.store_sample(store, sample, prepared.counts), alleles
        assert arrival.input
        finished = [] if sample.fingerprint in new else sorted(store.finished_blocks(sample))
        summary, counted = scan_sample(runner, store, sample, arrival.input, finished, checksums, counting, job)
        return summary, alleles or counted

    with ThreadPoolExecutor(2) as pool:
        pending = pool.submit(reference)
        layout = pool.submit(store.write_layout, samples)
        summaries = runner.each_sample(scan, sorted(by_name))
        annotations = pending.result()
        layout.result()
    return {
        name: Reader(store, by_name[name], found[0], annotations, prepared.excluded, None, found[1])
        for name, found in summaries.items()
        if found
    }

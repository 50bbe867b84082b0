"""Read and check all that a run was given, before anything is written."""

from concurrent.futures import Future
from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import union
from cnvscale.contigs import Roles, roles_of
from cnvscale.errors import CnvscaleError
from cnvscale.genome import BIN_SIZE, Genome
from cnvscale.inputs.counts import is_count_file
from cnvscale.inputs.genes import read_genes
from cnvscale.inputs.regions import read_regions
from cnvscale.pipeline import annotations, counts, folders, intake, options, panels
from cnvscale.pipeline.alleles import GivenAlleles, open_alleles
from cnvscale.pipeline.annotations import Annotations
from cnvscale.pipeline.arrivals import distinct, usable
from cnvscale.pipeline.enrol import Enrolment, enrol
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.progress import log
from cnvscale.pipeline.reference import Excluded, check_contigs, check_regions, excluded_contigs
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.alignments import split_index
from cnvscale.reads.fasta import Fasta, open_fasta
from cnvscale.storage import Location
from cnvscale.store.contents import Sample
from cnvscale.store.opening import Opened
from cnvscale.store.state import Options, State
from cnvscale.store.store import STORE_NAME, Store

_LEAST_TABLE_BLOCK = 10_000  # bins; a table's bins may be megabases
_MOST_BLOCKS = 100_000
_MIXED = "the inputs mix alignments and count tables; call each kind into its own output folder"


@dataclass(frozen=True)
class Prepared:
    """The inputs, read and checked. Nothing has been written yet."""

    job: Job  # with the options that it keeps
    store: Store
    fasta: Fasta | None
    enrolment: Enrolment
    annotations: Annotations
    options: Options
    panel: panels.Lent | None
    roles: Roles
    alleles: GivenAlleles | None
    excluded: Excluded


def _no_reference(file: object) -> CnvscaleError:
    return CnvscaleError(f"{file}: no reference was given; give its FASTA with -r, or use --no-reference")


def _fasta(job: Job, opening: "Future[Fasta] | None", base: Opened | None) -> Fasta | None:
    if opening or not job.reference or not base:
        return opening.result() if opening else None
    try:
        return open_fasta(job.reference)
    except CnvscaleError as error:
        raise CnvscaleError(f"{base.store.root}: its reference cannot be opened ({error}); give it with -r") from None


def _new_store(job: Job, genome: Genome) -> Store:
    least = 1 if genome.bin_size == BIN_SIZE else _LEAST_TABLE_BLOCK
    block = max(job.settings.block_size // genome.bin_size, least, genome.bins // _MOST_BLOCKS)
    return Store(job.out / STORE_NAME, genome, min(block, genome.bins))


def _options(job: Job, genome: Genome, stored: Options) -> Options:
    """The files of those that are kept are not read again."""
    found = Options(options.to_keep(job))
    # Format 1 has only the regions' texts.
    if texts := job.regions or (not len(stored.regions) and job.kept.get("region")):
        found = replace(found, regions=union(read_regions(texts, genome).flat))
    elif "region" in job.kept:
        found = replace(found, regions=stored.regions)
    if "exclude" in job.kept or job.exclude:
        given = union(genome.bins_of(read_regions(job.exclude, genome, strict=False).flat))
        found = replace(found, excluded=given if job.exclude else stored.excluded)
    if job.genes:
        genes = read_genes(job.genes, genome)
        found = replace(found, gene_spans=genes.flat, gene_names=genes.names)
    elif "genes" in job.kept:
        found = replace(found, gene_spans=stored.gene_spans, gene_names=stored.gene_names)
    return found


def _are_tables(job: Job, samples: list[Sample]) -> bool:
    kinds = {sample.min_mapq is None for sample in samples}
    if len(kinds) > 1:
        raise CnvscaleError(_MIXED)
    if (job.gc or job.mappability) and kinds != {True}:
        raise CnvscaleError("--gc and --mappability go with count tables; for alignments give the reference with -r")
    return kinds == {True}


def prepare(runner: Runner, job: Job, opening: "Future[Fasta] | None", existing: Opened | None) -> Prepared:
    """`opening` gives the FASTA, if this run names one."""
    found, files = folders.describe(runner, job.requests)
    # The store whose options hold where none are given.
    base = existing
    if found and not (existing and existing.state.run):
        base = folders.open_folder(found[0][1].place)
        options.check_agreement(job, {str(folder.place): folder.options for _, folder in found})
    before = existing.state if existing else State()
    job = options.with_kept(job, base.state.options.given if base else {})
    settings, excluded = job.settings, excluded_contigs(job, base)

    of_counts = [request for request in files if is_count_file(split_index(request.path)[0])]
    if of_counts and len(of_counts) < len(files):
        raise CnvscaleError(_MIXED)
    if files and not of_counts and not job.reference and not job.no_reference:
        raise _no_reference(split_index(files[0].path)[0])
    fasta, tables = _fasta(job, opening, base), counts.describe(runner, of_counts)
    arrivals = [arrival for table in tables for arrival in table.arrivals]
    arrivals += intake.describe(runner, [] if of_counts else files, fasta, settings, excluded, before.samples)
    laid_out = existing or base
    arrivals += folders.arrivals_of(runner, found, laid_out.store) if laid_out else []
    arrivals = usable(runner, job, distinct(arrivals), before.samples)
    if not arrivals and (job.requests or not (before.samples or job.remove)):
        nothing = f"{job.out}: holds no samples yet; give a BAM, a CRAM, a count table or --samples"
        raise CnvscaleError("\n".join(runner.failures.values()) or nothing)

    if laid_out:
        counts.check_fit(tables, laid_out.store)
        genome = laid_out.store.genome
    elif tables:
        genome = counts.common_genome(tables, fasta, settings, excluded)
    else:
        genome = intake.common_genome(runner, arrivals)
    enrolment = enrol(before, arrivals, job)
    job = options.with_ploidy_settled(job, before.samples, enrolment.samples)
    known, given = Annotations({}), enrolment.arrivals
    if is_of_counts := _are_tables(job, enrolment.samples or before.samples):
        known = annotations.of_tables(runner, job, genome, tables, base, all_given=len(given) == len(enrolment.samples))
    elif enrolment.samples and not job.reference and not job.no_reference:
        raise _no_reference(job.out)
    if base and fasta:
        lengths = counts.true_lengths(genome, fasta) if is_of_counts else genome.lengths
        check_contigs(base.store.root, genome.names, lengths, np.empty(0, int), fasta, settings, excluded)

    alleles = None
    if isinstance(job.alleles, Location):
        # As with sex and purity, the file is for this run's samples, or for all if there are none.
        names = list(given) or [sample.name for sample in enrolment.samples]
        alleles = open_alleles(job.alleles, names, genome, fasta or (None if is_of_counts else genome), settings)
    if job.kept:
        log.warning("kept from the last run: %s; clear one with --forget NAME", options.spelled(job.kept))
    prepared = Prepared(
        job,
        existing.store if existing else _new_store(job, genome),
        fasta,
        enrolment,
        known,
        _options(job, genome, base.state.options if base else Options()),
        panels.lent(job, genome, base),
        roles_of(genome, settings.x_contig, settings.y_contig, settings.skip_contigs, settings.autosomes),
        alleles,
        excluded,
    )
    check_regions(prepared.options.regions, genome, prepared.roles)
    return prepared

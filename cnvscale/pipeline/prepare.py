"""Read and check all that a run was given, before anything is written."""

from dataclasses import dataclass

import numpy as np

from cnvscale.arrays import Ints, union
from cnvscale.contigs import Roles, roles_of
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.inputs.counts import is_count_file
from cnvscale.inputs.genes import read_genes
from cnvscale.inputs.regions import Regions, read_regions
from cnvscale.pipeline import counts, intake, panels
from cnvscale.pipeline.alleles import GivenAlleles, open_alleles
from cnvscale.pipeline.intake import Arrival
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.reference import check_contigs
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.alignments import split_index
from cnvscale.reads.fasta import Fasta, open_fasta
from cnvscale.storage import Location
from cnvscale.store.contents import Sample
from cnvscale.store.panels import StoredPanel
from cnvscale.store.store import Store


@dataclass(frozen=True)
class Prepared:
    """The inputs, read and checked. Nothing has been written yet."""

    genome: Genome
    fasta: Fasta | None
    arrivals: list[Arrival]
    counts: counts.Counts | None
    regions: Ints
    excluded: Ints
    genes: Regions | None
    panel: tuple[Store, StoredPanel] | None
    roles: Roles
    alleles: GivenAlleles | None


def _stored_fasta(store: Store) -> Fasta | None:
    """The reference of the last run, for a run that names none."""
    if not (stored := store.reference()) or not stored.is_fasta:
        return None
    try:
        return open_fasta(Location.of(stored.source))
    except CnvscaleError as error:
        raise CnvscaleError(f"{store.root}: its reference cannot be opened ({error}); give it with -r") from None


def prepare(runner: Runner, job: Job, fasta: Fasta | None, existing: tuple[Store, list[Sample]] | None) -> Prepared:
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
    intake.check_names(arrivals, existing[1] if existing else [])
    genome = existing[0].genome if existing else tables.genome if tables else intake.common_genome(runner, arrivals)
    if tables and not genome.same_as(tables.genome):
        raise CnvscaleError(f"{job.out}: holds samples with other contigs or bins; choose a new output folder")
    if existing and not job.requests and not fasta and not job.no_reference:
        fasta = _stored_fasta(existing[0])
    if existing and fasta and not tables:
        check_contigs(existing[0].root, genome.names, genome.lengths, np.empty(0, int), fasta, job.settings)
    settings, alleles = job.settings, None
    if isinstance(job.alleles, Location):
        # As with sex and purity, the file is for this run's samples, or for all if there are none.
        stored = existing[1] if existing and not arrivals else []
        aligned = any(arrival.input for arrival in arrivals) or any(s.min_mapq is not None for s in stored)
        names = [arrival.name for arrival in arrivals] + [sample.name for sample in stored]
        alleles = open_alleles(job.alleles, names, genome, fasta or (genome if aligned else None), settings)
    return Prepared(
        genome,
        fasta,
        arrivals,
        tables,
        union(read_regions(job.regions, genome).flat),
        union(genome.bins_of(read_regions(job.exclude, genome, strict=False).flat)),
        read_genes(job.genes, genome) if job.genes else None,
        panels.open_panel(job.panel, genome) if job.panel else None,
        roles_of(genome, settings.x_contig, settings.y_contig, settings.skip_contigs, settings.autosomes),
        alleles,
    )

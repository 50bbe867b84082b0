"""From the samples' calls to their files and the cohort's, on the run's desk. Files that are up to date are left."""

from dataclasses import dataclass, replace
from typing import Any

from cnvscale.inputs.regions import Regions
from cnvscale.output import qc
from cnvscale.pipeline import amend, joint
from cnvscale.pipeline.basis import Calling
from cnvscale.pipeline.desk import Desk
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.joint import Analysed
from cnvscale.pipeline.options import about_options
from cnvscale.pipeline.people import same_persons
from cnvscale.pipeline.prepare import Prepared
from cnvscale.pipeline.reference import fingerprint_of
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Shelf
from cnvscale.pipeline.write import Destination, Writing, load_share, write_sample
from cnvscale.pipeline.write_cohort import write_cohort
from cnvscale.store.state import COHORT, Basis, Finished
from cnvscale.store.store import SHARES
from cnvscale.version import VERSION

_ID_DIGITS = 12


@dataclass(frozen=True)
class Staged:
    called: list[Finished]
    measures: list[dict[str, Any]]
    about: dict[str, Any]
    files: dict[str, dict[str, int]]  # on the desk: their sizes, by owner and ending
    cohort_group: list[str]


def _about(prepared: Prepared, shelf: Shelf, basis: Basis, called: dict[str, Analysed]) -> dict[str, Any]:
    cohort = digest([(name, analysed.sample.scan) for name, analysed in called.items()])[:_ID_DIGITS]
    return {
        "version": VERSION,
        "reference": str(prepared.fasta.file) if prepared.fasta else "none",
        "gc": shelf.reference.source or "none",
        "settings": about_options(prepared.job),
        "cohort": {"id": cohort, "samples": len(called), "bias": basis.panel[:_ID_DIGITS] or "none"},
    }


def stage_outputs(
    runner: Runner,
    prepared: Prepared,
    shelf: Shelf,
    desk: Desk,
    calling: Calling,
    intact: dict[str, Finished],
) -> Staged:
    """`intact` are the samples of the last run whose files are all in place."""
    basis, called, is_renewed = calling
    store, options, settings = shelf.store, prepared.options, prepared.job.settings
    about, same = _about(prepared, shelf, basis, called), same_persons(runner, store, list(called.values()))
    genes = Regions(options.gene_spans, options.gene_names) if "genes" in options.given else None
    destination = Destination(shelf, desk, prepared.fasta, genes, options.regions, about)

    # A FASTA that gives the GC is in the basis already. Beside a count table's own GC, it still gives the VCF's bases.
    fasta = None if shelf.reference.is_fasta else fingerprint_of(prepared.fasta)
    common = digest(basis.key, options.gene_spans, options.gene_names, fasta)
    recipes = {name: digest(common, each.key, name, each.sample.normal) for name, each in called.items()}
    # A result's key names all that went into it: with the other samples, as they amend its calls.
    everyone = digest(about, [(name, each.key) for name, each in called.items()])
    keys = {name: digest(recipe, everyone) for name, recipe in recipes.items()}
    shares = set((store.records / SHARES).names()) if intact else set()

    def stands(name: str, done: Finished) -> bool:
        is_current = done.result == keys[name] if is_renewed else done.recipe == recipes[name]
        return is_current and done.result in shares and all(other in called for other in done.same_person)

    standing = {
        n: replace(done, sample=called[n].sample) for n, done in intact.items() if n in called and stands(n, done)
    }
    matrix = None
    if len(called) > 1:
        genotyped = joint.genotype_all(runner, shelf, desk, list(called.values()), fit_bias=False)
        if genotyped[1]:
            results = {name: done.result for name, done in standing.items()}
            matrix = amend.amend(runner, store, genotyped, results, options.regions, settings.min_quality)

    writings = {
        name: Writing(each, called.get(each.sample.normal or ""), keys[name], same.get(name), bool(matrix))
        for name, each in called.items()
        if name not in standing
    }
    files = runner.whole_samples("write", write_sample, destination, writings)
    finished = standing | {
        name: Finished(each.sample, keys[name], each.key, each.panel, recipes[name], same.get(name, []))
        for name, each in called.items()
        if name in files
    }
    finished = {name: finished[name] for name in called if name in finished and name not in runner.failures}
    for name in finished:
        runner.progress.advance(name, "done")

    if matrix and finished:
        ploidy = settings.normal_ploidy(has_tumours=any(each.sample.is_tumour for each in called.values()))
        results = {name: done.result for name, done in finished.items()}
        cohort = write_cohort(runner, destination, matrix, results, same, ploidy)
        return Staged(list(finished.values()), cohort.measures, about, files | {COHORT: cohort.sizes}, cohort.group)
    measures = [
        qc.with_same_person(load_share(store, done.result).measures, same.get(n)) for n, done in finished.items()
    ]
    return Staged(list(finished.values()), qc.with_outliers(measures), about, files, [])

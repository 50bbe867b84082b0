"""The stage in which each sample's calls gain from the cohort, and its genotypes are made to agree with its files."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Bytes, Ints, Records, reaching
from cnvscale.errors import CnvscaleError, attempt
from cnvscale.genome import Genome
from cnvscale.methods.cohort import sharing
from cnvscale.methods.cohort.genotypes import GENOTYPE
from cnvscale.methods.segment.tiling import segments_at
from cnvscale.output import vcf
from cnvscale.pipeline.desk import Desk
from cnvscale.pipeline.joint import MOST_CELLS, Analysed, Genotyped, Row, load, pieces_of
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.write import load_share
from cnvscale.store.store import Store
from cnvscale.store.strips import Strips


@dataclass(frozen=True)
class Matrix:
    """The final genotypes, on the desk.

    There is a strip for each batch, and a column for each record of the VCF in its order. A dispersed copy has five,
    as its breakends lie in other partitions.
    """

    desk: Desk  # its record `matrix-sites` has the sites, and the carriers of each
    strips: Strips
    width: int  # of a piece
    names: list[str]  # of the rows


def new_matrix(desk: Desk, genome: Genome, sites: Records, batches: list[list[str]]) -> Matrix:
    names = [name for batch in batches for name in batch]
    width = max(MOST_CELLS // max(len(names), 1), 1)
    pieces = max(-(-len(vcf.record_order(sites, genome)[1]) // width), 1)
    return Matrix(desk, desk.strips("matrix", len(batches), pieces), width, names)


def write_rows(matrix: Matrix, genome: Genome, sites: Records, batch: int, table: Records) -> Bytes:
    """Gives the number of its samples that carry each site."""
    matrix.strips.write(batch, pieces_of(table[:, vcf.record_order(sites, genome)[1]], matrix.width))
    carriers: Bytes = sharing.carries(table).sum(axis=0, dtype=np.uint8)
    return carriers


def _shown(found: Genotyped, regions: Ints) -> Ints:
    sites = found.sites()
    return np.flatnonzero(found.tally().kept & reaching(regions, sites["start"], sites["end"]))


def _lay_out(context: tuple[Genome, Genotyped, Ints], batches: list[list[str]]) -> Matrix:
    genome, found, regions = context
    return new_matrix(found.desk, genome, found.sites()[_shown(found, regions)], batches)


Outcome = tuple[Bytes, dict[str, CnvscaleError | None]]


def _amend(
    context: tuple[Store, Genotyped, Matrix, Ints, float], job: tuple[int, list[Analysed], dict[str, str]]
) -> Outcome:
    """The job also has the results of the samples whose files stay as they are."""
    (store, found, matrix, regions, min_quality), (index, batch, standing) = context, job
    sites, tally, shown = found.sites(), found.tally(), _shown(found, regions)

    def one(row: Row) -> None:
        if result := standing.get(row.analysed.sample.name):
            share = load_share(store, result)
            calls, segments, is_tumour = share.calls, share.segments, share.is_tumour
        else:
            called = load(store, row.analysed)
            calls, is_tumour = called.calls, called.purity.is_tumour
            if not is_tumour:
                calls = sharing.amend(calls, sites, row.measures, row.genotypes, tally, min_quality)
            found.desk.put(f"calls/{row.analysed.key}", rows=calls)
            segments = replace(called, calls=calls).segments(store.genome)
        around = segments_at(segments, (sites["start"] + sites["end"]) // 2)
        sharing.agree_with_calls(row.genotypes, sites, calls, around, is_tumour=is_tumour)

    rows = found.rows(index, batch)
    faults = {row.analysed.sample.name: attempt(one, row) for row in rows}
    table = np.array([row.genotypes[shown] for row in rows], GENOTYPE).reshape(len(rows), len(shown))
    return write_rows(matrix, store.genome, sites[shown], index, table), faults


def _keep(context: tuple[Genotyped, Ints], outcomes: list[Outcome]) -> dict[str, CnvscaleError | None]:
    found, regions = context
    carriers = sum((counts.astype(np.int64) for counts, _ in outcomes), np.int64(0))
    found.desk.put("matrix-sites", sites=found.sites()[_shown(found, regions)], carriers=carriers)
    return {name: fault for _, faults in outcomes for name, fault in faults.items() if fault}


def amend(
    runner: Runner,
    store: Store,
    genotyped: tuple[Genotyped, list[list[Analysed]]],
    standing: dict[str, str],
    regions: Ints,
    min_quality: float,
) -> Matrix:
    """`standing` gives the result of each sample whose files stay. The others' calls are left on the desk."""
    found, batches = genotyped
    names = [[analysed.sample.name for analysed in batch] for batch in batches]
    matrix = runner.one("amend", _lay_out, (store.genome, found, regions), names)
    jobs = [(i, batch, {name: standing.get(name, "") for name in names[i]}) for i, batch in enumerate(batches)]
    outcomes = runner.start("amend", _amend, (store, found, replace(matrix, names=[]), regions, min_quality), jobs)
    runner.sorted_out(runner.combine("amend", _keep, (found, regions), outcomes))
    return matrix

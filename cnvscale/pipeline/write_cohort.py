"""The cohort's last stage. Each partition of the sites writes its part of the VCF and the matrix."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cnvscale.arrays import Bytes, Flags, Ints, Records
from cnvscale.methods.calls import is_gain
from cnvscale.methods.cohort.genotypes import GENOTYPE
from cnvscale.methods.cohort.sharing import carries
from cnvscale.output import qc, report, tables, vcf
from cnvscale.output.names import file_name
from cnvscale.output.view import CohortView, SitesView, allele_counts, genes_of
from cnvscale.pipeline.amend import Matrix
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tasks import batched
from cnvscale.pipeline.write import Destination, load_share
from cnvscale.storage import Location, scratch_folder
from cnvscale.store import shards
from cnvscale.store.group import group_files
from cnvscale.store.shards import Layout
from cnvscale.store.state import COHORT

GROUP = "cohort"
# The store's arrays, and the fields of the genotypes that they hold.
_ARRAYS = {
    "copy_number": "copies",
    "copy_number_quality": "quality",
    "changed_copies": "changed",
    "normal_copies": "normal_copies",
    "cell_fraction": "fraction",
}
_SHARES_A_TASK = 100
_PIECE = 8 << 20


@dataclass(frozen=True)
class Cohort:
    destination: Destination
    matrix: Matrix
    rows: Flags  # those of the matrix whose samples got through
    ploidy: int

    def part(self, ending: str, index: int) -> Location:
        return self.destination.desk.folder / f"parts/{index}.{ending}"

    def staged(self, ending: str) -> Location:
        return self.destination.desk.folder / "out" / file_name(COHORT, ending)

    @property
    def group(self) -> Location:
        return self.destination.desk.folder / GROUP


def _plan(cohort: Cohort, _: None) -> int:
    """Keeps the sites that someone carries, and gives their number."""
    desk, found = cohort.matrix.desk, cohort.matrix.desk.get("matrix-sites")
    kept, (flat, site) = found["carriers"] > 0, vcf.record_order(found["sites"], cohort.destination.genome)
    sites, numbers = found["sites"][kept], np.where(kept, np.cumsum(kept) - 1, -1)[site]
    # A partition starts with the own record of its first site. The first also has the breakends before that.
    anchors = vcf.own_places(found["sites"], cohort.destination.genome)
    own = np.flatnonzero(kept[site] & (flat == anchors[site]))
    firsts = own[np.unique(site[own], return_index=True)[1]][:: cohort.matrix.width]
    chosen = report.sites_to_draw(sites, found["carriers"][kept], int(cohort.rows.sum()))
    desk.put("plan", sites=sites, flat=flat, numbers=numbers, bounds=np.r_[0, firsts[1:], len(site)], chosen=chosen)
    return len(sites)


class Part(NamedTuple):
    chunks: dict[str, tuple[int, int]]  # the size and checksum of that of each array
    carried: Ints
    known: Ints
    carriers: Ints
    drawn: Records  # the genotypes of the sites that the report shows


def _write_part(cohort: Cohort, partition: int) -> Part:
    destination, matrix, plan = cohort.destination, cohort.matrix, cohort.matrix.desk.get("plan")
    (first, last), width = plan["bounds"][partition : partition + 2].tolist(), matrix.width
    columns = first + np.flatnonzero(plan["numbers"][first:last] >= 0)
    numbers, at = np.unique(plan["numbers"][columns], return_index=True)
    strips = matrix.strips.across(first // width, -(-last // width))
    table = np.concatenate([strip[:, columns[at] - first // width * width] for strip in strips])[cohort.rows]
    sites, places = (
        plan["sites"][numbers],
        set(zip(*(plan[key][columns].tolist() for key in ("flat", "numbers")), strict=True)),
    )
    view = SitesView(
        destination.genome, sites, numbers, table, genes_of(sites, destination.genes), destination.bases(sites)
    )
    cohort.part("vcf", partition).write(vcf.cohort_part(view, places))

    view = view.take(np.flatnonzero(numbers // width == partition))
    cohort.part("tsv", partition).write(tables.matrix_rows(view))
    chunks, rows = {}, min(width, len(plan["sites"]))
    for name, field in _ARRAYS.items():
        encoded = shards.encode(name, view.genotypes[field].T, rows)
        layout = Layout.of(encoded)._replace(one_shard=False)
        (cohort.group / layout.shard_key(name, partition)).write(shards.shard(encoded.chunks))
        chunks[name] = layout.sizes[0], layout.checksums[0]
    drawn = view.genotypes[:, np.isin(view.numbers, plan["chosen"])]
    return Part(chunks, *allele_counts(view.genotypes, view.sites), carries(view.genotypes).sum(axis=0), drawn)


def _gather_shares(cohort: Cohort, job: tuple[int, list[str]]) -> list[tuple[dict[str, Any], Bytes]]:
    store, (index, results) = cohort.destination.shelf.store, job
    shares = list(store.root.each(partial(load_share, store), results))
    cohort.part("seg", index).write("".join(share.seg for share in shares).encode(errors="replace"))
    return [(share.measures, share.heat) for share in shares]


def _joined(head: bytes, parts: Iterable[Location]) -> Iterator[bytes]:
    yield head
    for part in parts:
        yield part.read()


def _pieces_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, _PIECE), b"")


def _join(context: tuple[Cohort, list[str], int, int], ending: str) -> dict[str, int]:
    """Gives the sizes of the files, by their endings."""
    cohort, names, partitions, batches = context
    genome, about = cohort.destination.genome, cohort.destination.about
    parts = [cohort.part(ending, i) for i in range(batches if ending == "seg" else partitions)]
    if ending != "vcf":
        head, name = (tables.SEG_HEADER, "seg") if ending == "seg" else (tables.matrix_header(names), "copy_number.tsv")
        return {name: cohort.staged(name).write_pieces(lambda: _joined(head.encode(errors="replace"), parts))}
    with scratch_folder() as folder:
        paths = vcf.indexed(_joined(vcf.cohort_header(genome, about, names, cohort.ploidy), parts), genome, folder)
        return {path.name: cohort.staged(path.name).write_pieces(partial(_pieces_of, path)) for path in paths}


class Written(NamedTuple):
    sizes: dict[str, int]  # of the files, by their endings
    group: list[str]  # the keys of the store's files, with the group's own document last
    measures: list[dict[str, Any]]


def _write_group(cohort: Cohort, names: list[str], sites: Records, parts: list[Part]) -> list[str]:
    genome, layouts = cohort.destination.genome, {}
    for name in _ARRAYS:
        sizes, checksums = ([part.chunks[name][i] for part in parts] for i in (0, 1))
        rows = max(min(cohort.matrix.width, len(sites)), 1)
        layouts[name] = Layout([len(sites), len(names)], rows, sizes, checksums, False)
    contig, start, end = genome.locate(sites)
    arrays = {
        "sample_name": np.array(names, object),
        "site_contig": np.array(genome.names, object)[contig],
        "site_start": start,
        "site_end": end,
        "site_type": np.where(is_gain(sites), "DUP", "DEL").astype(object),
    }
    cohort.group.write_all(files := group_files(cohort.destination.about, arrays, layouts))
    return [*(layout.shard_key(name, i) for name, layout in layouts.items() for i in range(len(parts))), *files]


def _finish(
    context: tuple[Cohort, list[str], dict[str, list[str]]],
    parts: list[Part],
    shares: list[list[tuple[dict[str, Any], Bytes]]],
) -> Written:
    cohort, names, same_persons = context
    destination, plan = cohort.destination, cohort.matrix.desk.get("plan")
    own, heat = zip(*(share for batch in shares for share in batch), strict=True)
    measures = qc.with_outliers([qc.with_same_person(row, same_persons.get(row["sample"])) for row in own])
    carried, known, carriers = (
        np.concatenate([np.zeros(0, int), *(getattr(part, name) for part in parts)])
        for name in ("carried", "known", "carriers")
    )
    sites, chosen = plan["sites"], plan["chosen"]
    drawn = np.concatenate([np.zeros((len(names), 0), GENOTYPE), *(part.drawn for part in parts)], axis=1)
    shown = SitesView(destination.genome, sites[chosen], chosen, drawn, genes_of(sites[chosen], destination.genes), {})
    view = CohortView(names, sites, carried, known, carriers, shown, measures, np.array(heat), destination.about)
    files = tables.cohort_files(view) | {"report.html": report.cohort_page(view)}
    return Written(destination.stage(COHORT, files), _write_group(cohort, names, sites, parts), measures)


def write_cohort(
    runner: Runner,
    destination: Destination,
    matrix: Matrix,
    results: dict[str, str],
    same_persons: dict[str, list[str]],
    ploidy: int,
) -> Written:
    """`results` has the key of each sample's, in the order of the matrix."""
    names, keys = list(results), list(results.values())
    cohort = Cohort(destination, replace(matrix, names=[]), np.array([n in results for n in matrix.names]), ploidy)
    partitions = -(-runner.one("cohort", _plan, cohort, None) // matrix.width)
    batches = batched(keys, _SHARES_A_TASK)
    parts = runner.start("cohort", _write_part, cohort, range(partitions))
    shares = runner.start("cohort", _gather_shares, cohort, list(enumerate(batches)))
    written: Written = runner.combine("cohort", _finish, (cohort, names, same_persons), parts, shares)
    for sizes in runner.map("cohort", _join, (cohort, names, partitions, len(batches)), ["vcf", "tsv", "seg"]):
        written.sizes.update(sizes)
    return written

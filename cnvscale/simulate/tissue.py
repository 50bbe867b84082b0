"""The reads of a person's tissue, in which some cells have other numbers of each parent's chromosomes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.simulate.bam import Fragments, write_reads
from cnvscale.simulate.people import Person
from cnvscale.simulate.sample import (
    Event,
    Library,
    Part,
    Sequences,
    chromosome,
    draw_fragments,
    edges_of,
    sam_lines,
    spelled,
)

_USUAL_LIBRARY = Library(coverage=30)


@dataclass(frozen=True)
class Stretch:
    """A change that leaves no junction reads. Where two overlap, the later one holds."""

    contig: str
    start: int
    end: int
    copies: tuple[int, int]  # of the first parent's chromosome and of the second's
    share: float | None = None  # of all cells, if not all the altered ones


def dosage(stretches: Sequence[Stretch], contig: str, positions: Ints, parent: int, purity: float) -> Floats:
    """The mean copies of a parent's chromosome in the altered cells, which are a share `purity` of all."""
    copies = np.ones(len(positions))
    for stretch in (stretch for stretch in stretches if stretch.contig == contig):
        share = purity if stretch.share is None else stretch.share
        if share > purity:
            raise ValueError(f"{stretch} is in more cells than the {purity} that are altered")
        inside = (positions >= stretch.start) & (positions < stretch.end)
        copies[inside] = 1 + (stretch.copies[parent] - 1) * (share / purity if share else 0)
    return copies


@dataclass(frozen=True)
class _Cells:
    """Those of one kind."""

    donor: int  # 0 for the person, and 1 for a stranger
    share: float
    events: Sequence[Event] = ()
    stretches: Sequence[Stretch] = ()

    def levels(self, contig: str, length: int, parent: int) -> tuple[Ints, Floats]:
        """Edges along a contig, and the dosage between them."""
        bounds = [at for own in self.stretches if own.contig == contig for at in (own.start, own.end)]
        edges = np.unique(np.clip([0, length, *bounds], 0, length))
        return edges, dosage(self.stretches, contig, edges[:-1], parent, self.share)


def _chromosomes(genome: Sequences, copies: Mapping[str, int]) -> Iterator[tuple[str, int, int]]:
    """The contig of each, which copy it is, and of how many."""
    return ((contig, copy, count) for contig in genome for count in [copies.get(contig, 2)] for copy in range(count))


def _dna(cells: _Cells, genome: Sequences, copies: Mapping[str, int]) -> float:
    """Bases to a cell."""
    levels = (cells.levels(contig, len(genome[contig]), copy % 2) for contig, copy, _ in _chromosomes(genome, copies))
    return float(sum(np.diff(edges) @ level for edges, level in levels))


def _on_reference(parts: list[Part], mates: Ints, size: int) -> tuple[Ints, Ints]:
    """The part that each fragment starts in, and where its reads would lie if that part held it whole."""
    edges = edges_of(parts)
    index = np.searchsorted(edges, mates[:, 0], side="right") - 1
    start, end, reverse = np.array([(part.start, part.end, part.reverse) for part in parts])[index].T[:, :, None]
    inside = mates - edges[index, None]
    return index, np.where(reverse, (end - size - inside)[:, ::-1], start + inside)


def _sequence(
    cells: _Cells,
    haplotype: Sequences,
    parts: list[Part],
    parent: int,
    coverage: float,
    library: Library,
    rng: np.random.Generator,
) -> tuple[list[Fragments], list[str]]:
    """One chromosome's fragments that lie within a part, and the SAM records of those across a junction."""
    levels = {part.contig: cells.levels(part.contig, len(haplotype[part.contig]), parent) for part in parts}
    most, bases = max((level.max() for _, level in levels.values()), default=0), spelled(haplotype, parts)
    if not most:
        return [], []
    mates = draw_fragments(bases, coverage * most, library, rng)
    index, places = _on_reference(parts, mates, library.read_length)
    whole = mates[:, -1] + library.read_length <= edges_of(parts)[index + 1]
    kept, plain = np.zeros(len(mates), bool), []
    for contig, (edges, level) in levels.items():
        here = np.flatnonzero(np.array([part.contig == contig for part in parts])[index])
        chance = level[np.searchsorted(edges[1:-1], places[here, 0], side="right")] / most
        kept[here] = rng.random(len(here)) < chance
        plain.append(Fragments(2 * cells.donor + parent, contig, places[here[kept[here] & whole[here]]]))
    return plain, list(sam_lines(parts, bases, mates[kept & ~whole], library, rng))


def write_tissue(
    path: Path,
    genome: Sequences,
    person: Person,
    stretches: Sequence[Stretch] = (),
    events: Sequence[Event] = (),
    library: Library = _USUAL_LIBRARY,
    *,
    seed: int = 0,
    purity: float = 1.0,
    copies: Mapping[str, int] | None = None,
    stranger: tuple[Person, float] | None = None,
    error_rate: float = 0.001,
) -> None:
    """A sorted, indexed BAM named after its file. A share `purity` of the cells has the stretches and somatic events.

    As on a sequencer, the stretches share out the reads and add none: a doubled tumour has the library's coverage too.
    `stranger` is another person, with their share of the reads. A contig's single copy is the first parent's.
    """
    rng, copies = np.random.default_rng(seed), copies or {}
    own = [_Cells(0, purity, events, stretches), _Cells(0, 1 - purity, [e for e in events if not e.somatic])]
    other, foreign = stranger or (person, 0.0)
    scale = (1 - foreign) * _dna(own[1], genome, copies) / sum(c.share * _dna(c, genome, copies) for c in own)
    kinds = [(cells, cells.share * scale) for cells in own] + [(_Cells(1, 1), foreign)]
    haplotypes = [
        donor.haplotype(genome, parent) for donor in (person, other)[: 1 + (foreign > 0)] for parent in (0, 1)
    ]
    plain, lines = list[Fragments](), list[str]()
    for (cells, weight), (contig, copy, count) in itertools.product(kinds, _chromosomes(genome, copies)):
        if weight:
            parts, parent = chromosome(contig, len(genome[contig]), cells.events, copy, count), copy % 2
            haplotype = haplotypes[2 * cells.donor + parent]
            within, across = _sequence(cells, haplotype, parts, parent, weight * library.coverage / 2, library, rng)
            plain += within
            lines += across
    write_reads(path, haplotypes, plain, lines, library, error_rate, rng)

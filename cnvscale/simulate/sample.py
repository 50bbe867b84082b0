"""Plant CNVs in a random genome, and write the alignments that an aligner would make of its reads."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pysam

from cnvscale.arrays import Flags, Floats, Ints

Sequences = dict[str, bytes]
_COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")
_MIN_ALIGNED = 25


@dataclass(frozen=True)
class Event:
    contig: str
    start: int
    end: int
    kind: str  # deletion, tandem, dispersed or inversion
    changed: int = 1  # copies lost or gained
    site: tuple[str, int] = ("", 0)  # of a dispersed copy
    inverted: bool = False
    somatic: bool = False


@dataclass(frozen=True)
class Library:
    coverage: float = 20
    read_length: int = 150
    insert: int = 400  # 0 for single reads
    gc_bias: float = 0.2
    sa_tags: bool = True
    group: str = "1"


@dataclass(frozen=True)
class Part:
    """A stretch of the reference, as part of a chromosome or of a read."""

    contig: str
    start: int
    end: int
    reverse: bool = False


def random_genome(lengths: dict[str, int], rng: np.random.Generator, gc: float = 0.41) -> Sequences:
    """GC drifts along each contig, as it does in real ones."""
    genome = {}
    for name, length in lengths.items():
        share = np.repeat(rng.normal(gc, 0.06, length // 500 + 1), 500)[:length]
        strong = rng.random(length) < share
        genome[name] = np.frombuffer(b"ATGC", np.uint8)[2 * strong + rng.integers(2, size=length)].tobytes()
    return genome


def write_fasta(genome: Sequences, path: Path) -> None:
    with path.open("wb") as file:
        for name, bases in genome.items():
            file.write(f">{name}\n".encode())
            file.writelines(bases[at : at + 60] + b"\n" for at in range(0, len(bases), 60))
    pysam.faidx(str(path))


def chromosome(contig: str, length: int, events: Sequence[Event], copy: int, copies: int) -> list[Part]:
    edits = []
    for event in events:
        body = Part(event.contig, event.start, event.end, event.inverted or event.kind == "inversion")
        # Losses start with the first copy and gains with the last, so that one can lie inside the other.
        times = (event.changed + (copies - 1 - copy if event.kind == "deletion" else copy)) // copies
        if not times or (event.site[0] if event.kind == "dispersed" else event.contig) != contig:
            continue
        if event.kind in ("deletion", "inversion"):
            edits.append((event.start, event.end, [body] * (event.kind == "inversion")))
        else:
            at = event.end if event.kind == "tandem" else event.site[1]
            edits.append((at, at, [body] * times))
    parts, at = [], 0
    for left, right, inserted in sorted(edits, key=lambda edit: edit[:2]):
        if left >= at:
            parts += [Part(contig, at, left), *inserted]
            at = right
    return [part for part in [*parts, Part(contig, at, length)] if part.end > part.start]


def _bases(genome: Sequences, part: Part) -> bytes:
    bases = genome[part.contig][part.start : part.end]
    return bases.translate(_COMPLEMENT)[::-1] if part.reverse else bases


def _align(parts: list[Part], edges: list[int], at: int, length: int, index: int) -> list[tuple[Part, str]]:
    """The parts of a read with their CIGARs, the longest first."""
    found = []
    while index < len(parts) and edges[index] < at + length:
        part, low, high = parts[index], max(at, edges[index]), min(at + length, edges[index + 1])
        start = part.end - (high - edges[index]) if part.reverse else part.start + low - edges[index]
        left, right = (low - at, at + length - high)[:: -1 if part.reverse else 1]
        cigar = f"{left}S" * (left > 0) + f"{high - low}M" + f"{right}S" * (right > 0)
        found.append((Part(part.contig, start, start + high - low, part.reverse), cigar))
        index += 1
    found.sort(key=lambda entry: entry[0].start - entry[0].end)
    return [found[0], *(entry for entry in found[1:] if entry[0].end - entry[0].start >= _MIN_ALIGNED)]


def _lines(name: str, reads: list[tuple[list[tuple[Part, str]], bytes]], library: Library) -> Iterator[str]:
    """The SAM records of one fragment. Its second read comes from the other strand."""
    for which, (aligned, bases) in enumerate(reads):
        entries = [f"{p.contig},{p.start + 1},{'+-'[p.reverse != which]},{cigar},60,0;" for p, cigar in aligned]
        for i, (part, cigar) in enumerate(aligned if library.sa_tags else aligned[:1]):
            flag, mate_fields = 0x10 * (part.reverse != which) + 0x800 * (i > 0), "*\t0\t0"
            if len(reads) == 2:
                mate = reads[1 - which][0][0][0]
                flag += 1 + (0x40 << which) + 0x20 * (mate.reverse == which)
                span = (max(part.end, mate.end) - min(part.start, mate.start)) * (part.contig == mate.contig)
                leftmost = (part.start, which) < (mate.start, 1 - which)
                mate_fields = f"{mate.contig}\t{mate.start + 1}\t{span if leftmost else -span}"
            others = "\tSA:Z:" + "".join(entries[:i] + entries[i + 1 :]) if len(entries) > 1 and library.sa_tags else ""
            text = (bases.translate(_COMPLEMENT)[::-1] if part.reverse else bases).decode()
            place = f"{part.contig}\t{part.start + 1}\t60\t{cigar}"
            yield f"{name}\t{flag}\t{place}\t{mate_fields}\t{text}\t*\tRG:Z:{library.group}{others}\n"


def spelled(genome: Sequences, parts: list[Part]) -> bytes:
    return b"".join(_bases(genome, part) for part in parts)


def edges_of(parts: list[Part]) -> Ints:
    return np.cumsum([0, *(part.end - part.start for part in parts)])


def draw_fragments(bases: bytes, coverage: float, library: Library, rng: np.random.Generator) -> Ints:
    """For each fragment of a chromosome, where each of its reads starts."""
    codes, size = np.frombuffer(bases, np.uint8), library.read_length
    count = rng.poisson(len(bases) * coverage / (size * (2 if library.insert else 1)))
    lengths = np.rint(rng.normal(library.insert, library.insert / 7, count)).astype(int).clip(size)
    starts = rng.integers(max(len(bases), 1), size=count)
    starts, lengths = starts[starts + lengths <= len(bases)], lengths[starts + lengths <= len(bases)]

    def share(flags: Flags) -> Floats:
        totals = np.r_[0, np.cumsum(flags)]
        shares: Floats = (totals[starts + lengths] - totals[starts]) / lengths
        return shares

    gc = share((codes == ord("G")) | (codes == ord("C")))
    chance = (1 - library.gc_bias) ** (((gc - 0.41) / 0.15) ** 2)
    kept = (rng.random(len(starts)) < chance) & (share(codes == ord("N")) == 0)
    return np.column_stack([starts, starts + lengths - size])[kept, : 2 if library.insert else 1]


def sam_lines(
    parts: list[Part], bases: bytes, mates: Ints, library: Library, rng: np.random.Generator
) -> Iterator[str]:
    edges, size = edges_of(parts).tolist(), library.read_length
    prefix = rng.integers(1 << 40)
    for i, (places, indices) in enumerate(
        zip(mates.tolist(), (np.searchsorted(edges, mates, "right") - 1).tolist(), strict=True)
    ):
        reads = [
            (_align(parts, edges, at, size, index), bases[at : at + size])
            for at, index in zip(places, indices, strict=True)
        ]
        yield from _lines(f"{prefix:x}.{i}", reads, library)


def sam_header(genome: Sequences, libraries: Sequence[Library], sample: str) -> str:
    contigs = [f"@SQ\tSN:{name}\tLN:{len(bases)}\n" for name, bases in genome.items()]
    return "".join(contigs + [f"@RG\tID:{library.group}\tSM:{sample}\n" for library in libraries])


def write_sorted(path: Path, header: str, lines: Iterable[str]) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".sam", encoding="utf-8") as sam:
        sam.write(header)
        sam.writelines(lines)
        sam.flush()
        pysam.sort("--no-PG", "-l", "1", "-o", str(path), sam.name)


def write_bam(
    path: Path,
    genome: Sequences,
    events: Sequence[Event] = (),
    libraries: Sequence[Library] = (Library(),),
    *,
    seed: int = 0,
    purity: float = 1.0,
    copies: dict[str, int] | None = None,
) -> None:
    """A sorted, indexed BAM named after its file. Contigs have two copies unless `copies` says otherwise."""
    rng = np.random.default_rng(seed)
    cells = [(purity, list(events)), (1 - purity, [event for event in events if not event.somatic])]

    def lines() -> Iterator[str]:
        for contig, bases in genome.items():
            count = (copies or {}).get(contig, 2)
            for copy, library, (share, carried) in itertools.product(range(count), libraries, cells):
                if share:
                    parts = chromosome(contig, len(bases), carried, copy, count)
                    own = spelled(genome, parts)
                    mates = draw_fragments(own, share * library.coverage / 2, library, rng)
                    yield from sam_lines(parts, own, mates, library, rng)

    write_sorted(path, sam_header(genome, libraries, path.stem), lines())
    pysam.index(str(path))

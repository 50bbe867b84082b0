"""The reference's part of a run: checking it against the reads, and putting its GC into the store."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Bytes, Ints
from cnvscale.config import Settings
from cnvscale.contigs import never_called
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.methods.normalise.masks import NO_GC
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.fasta import Fasta
from cnvscale.store.contents import ReferenceSummary
from cnvscale.store.store import Store


def check_contigs(
    label: object, names: Sequence[str], lengths: Ints, needed: Ints, other: Fasta | Genome, settings: Settings
) -> None:
    """Shared contigs must agree in length, and the needed ones must be there, unless they are never called."""
    found = match_names(names, other.names)
    other_label = other.file if isinstance(other, Fasta) else "the other samples' header"
    cure = "use the reference that the reads were aligned to"
    for i in np.flatnonzero((found >= 0) & (other.lengths[found] != lengths)).tolist():
        # hg19 and GRCh37 differ in their mitochondrion alone.
        if not never_called([names[i]], settings)[0] or len(names) == 1:
            raise CnvscaleError(
                f"{label}: {names[i]} has {lengths[i]:,} bp, but {other.lengths[found[i]]:,} in {other_label}, "
                f"so the genome builds differ; {cure}"
            )
    missing = [names[i] for i in needed[found[needed] < 0]]
    called = [name for name, skipped in zip(missing, never_called(missing, settings), strict=True) if not skipped]
    if called or (missing and len(missing) == len(needed)):
        raise CnvscaleError(f"{label}: has data on {(called or missing)[0]}, which {other_label} lacks; {cure}")


def contigs_in(fasta: Fasta, genome: Genome) -> Ints:
    """For each contig of the genome, that of the FASTA, or -1."""
    found = match_names(genome.names, fasta.names)
    return np.where((found >= 0) & (fasta.lengths[found] >= genome.lengths), found, -1)


def write_annotations(store: Store, block: int, gc: Bytes, mappability: Bytes | None = None) -> NDArray[np.uint32]:
    """Gives the checksums."""
    tracks = {"bin_gc": gc} | ({} if mappability is None else {"bin_mappability": mappability})
    return store.write_chunks(None, block, tracks)


def gc_of(fasta: Fasta, genome: Genome, found: Ints, start: int, stop: int) -> Bytes:
    contigs, first, last = genome.pieces(start, stop)
    starts = first * genome.bin_size - genome.shifts[contigs]
    stops = np.minimum(last * genome.bin_size - genome.shifts[contigs], genome.lengths[contigs])
    gc, known = np.full(stop - start, NO_GC, np.uint8), found[contigs] >= 0
    fasta.count_gc(found[contigs[known]], starts[known], stops[known], first[known] - start, genome.bin_size, gc)
    return gc


def _gc_block(context: tuple[Store, Fasta, Ints], block: int) -> NDArray[np.uint32]:
    store, fasta, found = context
    return write_annotations(store, block, gc_of(fasta, store.genome, found, *store.blocks[block]))


def record_reference(
    store: Store, key: str, source: str, blocks: list[NDArray[np.uint32]], *, is_fasta: bool = False
) -> ReferenceSummary:
    summary = ReferenceSummary(key, source, np.array(blocks), is_fasta)
    store.put("reference", summary)
    return summary


def fingerprint_of(fasta: Fasta | None) -> str:
    return digest(fasta and (str(fasta.file), fasta.stamp, fasta.layout.tobytes()))


def prepare_reference(runner: Runner, store: Store, fasta: Fasta | None) -> ReferenceSummary:
    key = fingerprint_of(fasta)
    if (stored := store.reference()) and stored.fingerprint == key:
        return stored
    if fasta is None:
        return record_reference(store, key, "", [])
    context = store, fasta, contigs_in(fasta, store.genome)
    blocks = runner.map("reference", _gc_block, context, range(len(store.blocks)))
    return record_reference(store, key, str(fasta.file), blocks, is_fasta=True)


def _checksums(fasta: Fasta, contigs: list[int]) -> list[str]:
    return [fasta.checksum(contig) for contig in contigs]


class Checksums:
    """The M5 of the FASTA's contigs, each worked out once a run."""

    def __init__(self, runner: Runner, fasta: Fasta) -> None:
        self.runner, self.fasta = runner, fasta
        self._known: dict[int, str] = {}
        self._lock = threading.Lock()

    def verify(self, label: object, wanted: dict[str, str]) -> None:
        found = match_names(list(wanted), self.fasta.names).tolist()
        with self._lock:
            todo = [contig for contig in found if contig >= 0 and contig not in self._known]
            batches = [todo[i::32] for i in range(min(len(todo), 32))]
            for batch, sums in zip(batches, self.runner.map("checksum", _checksums, self.fasta, batches), strict=True):
                self._known |= zip(batch, sums, strict=True)
        for (name, checksum), contig in zip(wanted.items(), found, strict=True):
            if self._known.get(contig, checksum) != checksum:
                raise CnvscaleError(
                    f"{label}: the checksum (M5) of {name} differs from that of {self.fasta.file}; "
                    "use the reference that the CRAM was made with"
                )

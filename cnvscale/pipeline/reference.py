"""The reference's part of a run: checking it against the reads."""

import threading
from collections.abc import Sequence

import numpy as np

from cnvscale.arrays import Ints
from cnvscale.config import Settings
from cnvscale.contigs import never_called
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.runner import Runner
from cnvscale.reads.fasta import Fasta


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


def fingerprint_of(fasta: Fasta | None) -> str:
    return digest(fasta and (str(fasta.file), fasta.stamp, fasta.layout.tobytes()))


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

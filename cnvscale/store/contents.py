"""What the store's records hold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Flags, Ints, Records
from cnvscale.methods.alleles.zygosity import Zygosity
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.tumour.purity import Purity


@dataclass(frozen=True)
class Sample:
    """An entry of the manifest."""

    name: str
    row: int
    fingerprint: str  # of the input and the scan settings; it names the folder of the completion records
    source: str
    min_mapq: int | None = None  # of its scan; none for counts
    sex: str | None = None
    purity: float | None = None
    normal: str | None = None
    tumour: bool = False  # as declared, without a normal or a purity

    @property
    def is_tumour(self) -> bool:
        return self.tumour or self.normal is not None or (self.purity or 1) < 1

    @property
    def alleles_folder(self) -> str:
        return f"scans/{self.fingerprint}/alleles"


@dataclass(frozen=True)
class BlockSummary:
    """With the block's junction rows, this is its completion record, written after its chunks."""

    checksums: NDArray[np.uint32]  # CRC-32 of the chunk of each track
    totals: dict[str, int]
    inserts: Ints
    contigs: Ints  # those that have reads here
    first_window: int
    window_reads: Ints


@dataclass(frozen=True)
class ScanSummary:
    """A sample's completion record, written after those of all its blocks."""

    checksums: NDArray[np.uint32]
    totals: dict[str, int]  # empty for a count table
    inserts: Ints
    outward: Flags  # per read group
    has_reads: Flags
    window_reads: Ints

    @property
    def read_length(self) -> float:
        return self.totals["bases"] / max(self.totals["reads"], 1) if self.totals else 0.0

    @property
    def reads_per_fragment(self) -> float:
        return 2.0 if self.totals and 2 * self.totals["paired"] > self.totals["reads"] else 1.0


@dataclass(frozen=True)
class AlleleBlock:
    """With the block's SNPs, this is the completion record of its alleles."""

    fingerprint: str  # of the file that gave them, or of the reference that they were counted against
    checksum: int  # CRC-32 of the chunk of mismatches; 0 for a file
    bases: int  # CRC-32 of the reference's bases in and around the block; 0 where none were needed


@dataclass(frozen=True)
class AlleleSummary:
    """The completion record of a sample's alleles, written after those of all blocks."""

    source: str  # "scan" or "file"
    fingerprint: str
    reference: str  # the fingerprint of the last FASTA that was found to have these bases
    checksums: NDArray[np.uint32]
    bases: NDArray[np.uint32]

    @staticmethod
    def of(source: str, blocks: list[AlleleBlock]) -> "AlleleSummary":
        checksums, bases = np.array([(block.checksum, block.bases) for block in blocks], np.uint32).T
        return AlleleSummary(source, blocks[0].fingerprint, blocks[0].fingerprint, checksums, bases)


@dataclass(frozen=True)
class ReferenceSummary:
    fingerprint: str
    source: str
    checksums: NDArray[np.uint32]  # per block and reference track; none where there is neither GC nor mappability
    is_fasta: bool  # whether the source is one

    @property
    def has_gc(self) -> bool:
        return bool(self.source)

    @property
    def is_of_counts(self) -> bool:
        return bool(self.checksums.shape[1:] == (2,))


@dataclass(frozen=True)
class Fit:
    """All that turns a sample's raw bins into a track."""

    model: Model
    masked: Ints  # bin intervals that were excluded
    bias: str  # the name of the panel that applies; empty if none


@dataclass(frozen=True)
class SampleResult:
    fingerprint: str
    fit: Fit
    calls: Records
    segments: Records
    purity: Purity
    zygosity: Zygosity
    otsu: dict[str, Any]  # threshold, normal level and histogram
    about: dict[str, Any]  # version, settings and reference

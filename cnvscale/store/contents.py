"""What the store holds of a sample, as the code uses it."""

from dataclasses import dataclass
from typing import Any

from cnvscale.arrays import Flags, Ints, Records
from cnvscale.methods.alleles.zygosity import Zygosity
from cnvscale.methods.normalise.model import Model
from cnvscale.methods.tumour.purity import Purity


@dataclass(frozen=True)
class Sample:
    name: str
    fingerprint: str  # of the input's content, whatever it is called and wherever it lies
    scan: str  # the key of its group
    source: str
    min_mapq: int | None = None  # of its scan; none for counts
    sex: str | None = None
    purity: float | None = None
    normal: str | None = None
    tumour: bool = False  # as declared, without a normal or a purity
    alleles: str = ""  # the key of its latest allele counts
    counted_against: str = ""  # the key of their reference; empty if they are from a file
    from_format1: bool = False  # then its fingerprint is of its name and its file's time
    row: int | None = None  # only while its scan lies in the arrays of format 1

    @property
    def is_tumour(self) -> bool:
        return self.tumour or self.normal is not None or (self.purity or 1) < 1

    def alleles_for(self, reference: str) -> str:
        """The key of its allele counts, if they hold for the reference of this key."""
        return self.alleles if self.counted_against in ("", reference) else ""


@dataclass(frozen=True)
class Reference:
    key: str = ""  # of its group; empty if there is none
    source: str = ""  # of the GC
    stamp: str = ""  # tells whether that file has changed
    is_fasta: bool = False

    @property
    def has_gc(self) -> bool:
        return bool(self.source)


@dataclass(frozen=True)
class ScanSummary:
    totals: dict[str, int]  # empty for a count table
    inserts: Ints
    outward: Flags  # per read group
    has_reads: Flags
    tile_reads: Ints

    @property
    def read_length(self) -> float:
        return self.totals["bases"] / max(self.totals["reads"], 1) if self.totals else 0.0

    @property
    def reads_per_fragment(self) -> float:
        return 2.0 if self.totals and 2 * self.totals["paired"] > self.totals["reads"] else 1.0


@dataclass(frozen=True)
class Fit:
    """All that turns a sample's raw bins into a track."""

    model: Model
    masked: Ints  # bin intervals that were excluded
    panel: str  # the key of the one that applies; empty if none


@dataclass(frozen=True)
class SampleResult:
    fit: Fit
    calls: Records
    segments: Records
    purity: Purity
    zygosity: Zygosity
    otsu: dict[str, Any]  # threshold, normal level and histogram
    about: dict[str, Any]  # version, settings, reference and cohort

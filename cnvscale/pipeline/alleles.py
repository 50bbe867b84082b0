"""Where a sample's allele counts come from: a file, the store, or a scan against the reference."""

import threading
from dataclasses import dataclass, replace
from functools import partial

import deflate
import numpy as np

from cnvscale.arrays import Ints, Records
from cnvscale.config import Settings
from cnvscale.contigs import never_called
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.reference import check_contigs, fingerprint_of
from cnvscale.pipeline.runner import Runner
from cnvscale.reads import vcf
from cnvscale.reads.allele_depths import AlleleFile
from cnvscale.reads.collector import Collector, FlatReference, flat_reference
from cnvscale.reads.fasta import Fasta
from cnvscale.storage import Location
from cnvscale.store.alleles import SampleAlleles
from cnvscale.store.contents import AlleleBlock, AlleleSummary, Sample
from cnvscale.store.schema import MISMATCHES
from cnvscale.store.store import Store

_SAMPLES_A_PASS = 16  # over a file; each takes about 40 bytes a record
_ANY_LENGTH = 1 << 31


@dataclass(frozen=True)
class GivenAlleles:
    file: AlleleFile
    samples: list[str]
    ends: Ints  # of the contigs, as far as they are known


def _contig_ends(file: AlleleFile, genome: Genome, known: Fasta | Genome | None, settings: Settings) -> Ints:
    """Refuses another build. Without a reference, a count table shows only the least length of its contigs."""
    names, lengths = list(file.header.lengths), np.array(list(file.header.lengths.values()), np.int64)
    if known:
        check_contigs(file.file, names, lengths, np.empty(0, int), known, settings)
    called = ~never_called(genome.names, settings)
    found = match_names(names, genome.names)
    for i in np.flatnonzero((found >= 0) & called[found] & (lengths <= genome.lengths[found] - genome.bin_size))[:1]:
        raise CnvscaleError(
            f"{file.file}: {names[i]} has {lengths[i]:,} bp, but the counts reach {genome.lengths[found[i]]:,}, so "
            "the genome builds differ; give variants that were called on the samples' reference"
        )
    return np.where(called & bool(known), genome.lengths, _ANY_LENGTH)


def open_alleles(
    file: Location, samples: list[str], genome: Genome, known: Fasta | Genome | None, settings: Settings
) -> GivenAlleles:
    """Checks all that the header can show. `known` has the true lengths of the contigs."""
    opened = AlleleFile(file, file.stat()[1], header := vcf.read_header(file))
    if not header.has_depths:
        raise CnvscaleError(
            f"{file}: has no allele depths (FORMAT/AD); call the variants with them (bcftools mpileup -a AD)"
        )
    for name in sorted(set(samples) - set(header.samples)):
        raise CnvscaleError(
            f"{file}: has no sample {name!r}, but {', '.join(header.samples[:5]) or 'none'}"
            f"{' and more' * (len(header.samples) > 5)}; rename it there (bcftools reheader) or in a sheet (--samples)"
        )
    return GivenAlleles(opened, samples, _contig_ends(opened, genome, known, settings))


def _store_batch(context: tuple[Store, GivenAlleles, str], samples: list[Sample]) -> None:
    store, given, fingerprint = context
    found = given.file.read([sample.name for sample in samples], store.genome, given.ends)
    edges = np.array(store.blocks)[1:, 0] * store.genome.bin_size
    for sample, snps in zip(samples, found, strict=True):
        own = SampleAlleles(store, sample)
        own.remove()
        parts = enumerate(np.split(snps, np.searchsorted(snps["at"], edges)))
        write = partial(_write_part, own, AlleleBlock(fingerprint, 0, 0))
        own.finish(AlleleSummary.of("file", list(store.root.each(write, parts))))


def _write_part(own: SampleAlleles, about: AlleleBlock, part: tuple[int, Records]) -> AlleleBlock:
    return own.write_block(part[0], about, part[1])


def store_given(runner: Runner, store: Store, samples: list[Sample], given: GivenAlleles) -> None:
    """In place of the alleles that these samples had."""
    fingerprint, wanted = digest(str(given.file.file), given.file.stamp), set(given.samples)
    chosen = [sample for sample in samples if sample.name in wanted]
    stored = store.root.each(lambda sample: SampleAlleles(store, sample).summary(), chosen)
    todo = [sample for sample, old in zip(chosen, stored, strict=True) if not old or old.fingerprint != fingerprint]
    batches = [todo[at : at + _SAMPLES_A_PASS] for at in range(0, len(todo), _SAMPLES_A_PASS)]
    runner.map("alleles", _store_batch, (store, given, fingerprint), batches)


@dataclass(frozen=True)
class Counting:
    """What a scan needs to count alleles."""

    reference: FlatReference
    fingerprint: str

    def write_block(self, own: SampleAlleles, block: int, found: Collector) -> AlleleBlock:
        (checksum,) = own.store.write_chunks(own.sample.row, block, {MISMATCHES: found.pileup.mismatches}).tolist()
        return own.write_block(block, AlleleBlock(self.fingerprint, checksum, deflate.crc32(found.bases)), found.snps())


def _bases_checksum(reference: FlatReference, bins: tuple[int, int]) -> int:
    return deflate.crc32(reference.around(*bins))


class StoredAlleles:
    """Tells which of the store's allele counts hold with this run's reference."""

    def __init__(self, runner: Runner, store: Store, fasta: Fasta | None) -> None:
        self.runner, self.store = runner, store
        self.counting = Counting(flat_reference(fasta, store.genome), fingerprint_of(fasta)) if fasta else None
        self._bases: list[int] = []
        self._lock = threading.Lock()

    def of(self, sample: Sample) -> AlleleSummary | None:
        own = SampleAlleles(self.store, sample)
        summary = own.summary()
        if summary is None or summary.source == "file":
            return summary
        if self.counting is None:
            return None
        if summary.reference == self.counting.fingerprint:
            return summary
        # A FASTA that was only moved or copied must not cost a cohort its scans.
        with self._lock:
            self._bases = self._bases or self.runner.map(
                "reference", _bases_checksum, self.counting.reference, self.store.blocks
            )
        if ((summary.bases != self._bases) & (summary.bases != 0)).any():
            return None
        return own.finish(replace(summary, reference=self.counting.fingerprint))

"""Allele counts from a file, in place of those of a scan."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Ints
from cnvscale.config import Settings
from cnvscale.contigs import never_called
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome, match_names
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.reference import check_contigs
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tasks import batched
from cnvscale.reads import vcf
from cnvscale.reads.allele_depths import AlleleFile
from cnvscale.reads.fasta import Fasta
from cnvscale.storage import Location
from cnvscale.store.contents import Sample
from cnvscale.store.scans import write_alleles
from cnvscale.store.store import ALLELES, Store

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


def _key_of(given: GivenAlleles, sample: Sample) -> str:
    return digest(sample.scan, str(given.file.file), given.file.stamp, sample.name)


def _store_batch(context: tuple[Store, GivenAlleles], samples: list[Sample]) -> None:
    store, given = context
    found = given.file.read([sample.name for sample in samples], store.genome, given.ends)
    for sample, snps in zip(samples, found, strict=True):
        write_alleles(store, sample.alleles, snps)


def store_given(
    runner: Runner, store: Store, samples: list[Sample], given: GivenAlleles, broken: set[str]
) -> list[Sample]:
    """The samples, with the file's alleles in place of those that they had."""
    wanted = set(given.samples)
    chosen = {s.name: replace(s, alleles=_key_of(given, s), counted_against="") for s in samples if s.name in wanted}
    there = store.root.each(lambda s: s.alleles not in broken and store.find(ALLELES, s.alleles), chosen.values())
    todo = [sample for sample, group in zip(chosen.values(), there, strict=True) if not group]
    runner.map("alleles", _store_batch, (store, given), batched(todo, _SAMPLES_A_PASS))
    return [chosen.get(sample.name, sample) for sample in samples]

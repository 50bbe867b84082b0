"""The simulated people, against what pysam sees in their files."""

import numpy as np
import pandas as pd
import pysam
import pytest
from counts import MB
from support import EVENTS, assert_calls, make_genome, program, run
from tumours import write_pair

from cnvscale.simulate.people import Population
from cnvscale.simulate.sample import Event, Library
from cnvscale.simulate.tissue import Stretch, write_tissue


def counts_of_bases(bam, contig):
    with pysam.AlignmentFile(bam) as file:
        return np.array(file.count_coverage(contig))


def reads_of(counts, bases, positions):
    return counts[np.searchsorted(list(b"ACGT"), np.frombuffer(bases, np.uint8)[positions]), positions]


def test_people_vary_and_share_as_humans_do():
    population = Population({"a": 30 * MB})
    one, other = (population.person(number).alleles["a"].sum(axis=0) for number in (0, 1))
    assert 30 * MB / np.bincount(one)[1:] == pytest.approx([1300, 2200], rel=0.04)
    # Under a 1/f spectrum, a third of one person's heterozygous sites are another's too.
    assert (other[one == 1] == 1).mean() == pytest.approx(1 / 3, abs=0.02)
    before, after = population.person(0).heterozygous("a"), population.person(0, [("a", 0, MB)]).heterozygous("a")
    assert after.tolist() == before[before >= MB].tolist()


@pytest.mark.parametrize("library", [Library(60, gc_bias=0), Library(60, 101, insert=0, gc_bias=0)])
def test_each_parent_has_the_reads_of_its_copies(tmp_path, library):
    lengths = {"a": 200_000, "b": 100_000}
    genome, _ = make_genome(tmp_path, lengths)
    person = Population(lengths, density=4).person()
    stretches = [Stretch("a", 0, 200_000, (3, 2)), Stretch("a", 0, 100_000, (2, 0)), Stretch("b", 0, MB, (1, 2), 0.3)]
    write_tissue(tmp_path / "t.bam", genome, person, stretches, library=library, purity=0.6)
    found = []
    for contig, start in ("a", 0), ("a", 100_000), ("b", 0):
        counts, sites = counts_of_bases(tmp_path / "t.bam", contig), person.heterozygous(contig)
        sites = sites[(sites >= start) & (sites < start + 100_000)]
        found += [reads_of(counts, person.haplotype(genome, parent)[contig], sites).mean() for parent in (0, 1)]
    copies = np.array([1.6, 0.4, 2.2, 1.6, 1, 1.3])
    assert found == pytest.approx(30 * copies / copies.mean(), rel=0.06)
    plain = np.setdiff1d(np.arange(100_000), person.sites["b"].positions)
    assert 1 - reads_of(counts, genome["b"], plain).sum() / counts[:, plain].sum() == pytest.approx(0.001, rel=0.1)


def test_a_stranger_has_a_share_of_the_reads(tmp_path):
    genome, _ = make_genome(tmp_path, {"a": 200_000})
    population = Population({"a": 200_000}, density=10)
    person, stranger = population.person(0), population.person(1)
    doubled = [Stretch("a", 0, MB, (2, 2))]
    write_tissue(tmp_path / "t.bam", genome, person, doubled, stranger=(stranger, 0.1), error_rate=0)
    sites = population.sites["a"].positions[~person.alleles["a"].any(axis=0) & stranger.alleles["a"].all(axis=0)]
    counts = counts_of_bases(tmp_path / "t.bam", "a")
    assert reads_of(counts, genome["a"], sites).sum() / counts[:, sites].sum() == pytest.approx(0.9, abs=0.015)


def test_events_keep_their_junctions_in_a_valid_file(call, clean, tmp_path):
    person = Population({name: len(bases) for name, bases in clean.genome.items()}).person()
    inversion = Event("chr2", 220_000, 230_000, "inversion")
    write_tissue(bam := tmp_path / "p.bam", clean.genome, person, events=[*EVENTS, inversion])
    assert assert_calls(call(bam, clean.fasta), EVENTS)["precise"].all()
    sites = np.arange(220_000, 230_000)
    counts = counts_of_bases(bam, "chr2")
    assert reads_of(counts, clean.genome["chr2"], sites).sum() / counts[:, sites].sum() > 0.995
    write_tissue(bam, clean.genome, person, library=Library(3))
    run(
        program("PicardCommandLine"),
        "ValidateSamFile",
        "-I",
        bam,
        "--IGNORE",
        "MISSING_PLATFORM_VALUE",
        "--IGNORE_WARNINGS",
        "true",
    )


def test_counts_and_allele_depths_follow_the_karyotype(tmp_path):
    lengths = {"chr1": 50 * MB, "chr2": 50 * MB, "chrX": 20 * MB}
    karyotype = [("chr1", 0, 50 * MB, 3, 0), ("chr2", 0, 25 * MB, 2, 1, 0.25)]
    made = write_pair(tmp_path, karyotype, 0.5, lengths=lengths, sex="male", density=0.1, contamination=0.04)
    assert made.ploidy == pytest.approx(2.625)
    counts = pd.read_csv(made.tumour, sep="\t")
    depth = counts.groupby(["contig", counts["start"] // (25 * MB)])["tumour"].mean().to_numpy()
    assert depth / depth[3] == pytest.approx([1.24, 1.24, 1.12, 1, 0.5], abs=0.01)
    with pysam.VariantFile(made.vcf) as file:
        depths = {r.start: [s["AD"] for s in r.samples.values()] for r in file.fetch("chr1")}
    mixed = np.array([depths.pop(at) for at in made.person.heterozygous("chr1").tolist()])
    assert (mixed.max(axis=2) / mixed.sum(axis=2)).mean(axis=0) == pytest.approx([0.785, 0.573], abs=0.01)
    pure = np.array(list(depths.values())).sum(axis=0)
    assert 0.003 < pure[0, 0] / pure[0].sum() < 0.02 and pure[1, 0] / pure[1].sum() < 0.002
    alone = write_pair(tmp_path / "alone", lengths=lengths, tumour_only=True)
    assert alone.normal is None and list(pysam.VariantFile(alone.vcf).header.samples) == ["tumour"]

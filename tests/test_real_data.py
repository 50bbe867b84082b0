"""Public data with known answers, and BWA on a reference with alt contigs."""

import numpy as np
import pysam
import pytest
from support import SHARED, assert_calls, needs_shared, overlap_share, passing, program, run

from cnvscale.simulate.sample import Event, random_genome, write_fasta

CEPH, BINNED = SHARED / "alignments/ceph-platinum", SHARED / "binned"
DELETION, DUPLICATION = (
    Event("chr4", 115_928_730, 115_931_875, "deletion"),
    Event("chrX", 101_055_330, 101_067_156, "tandem"),
)


@needs_shared
@pytest.mark.parametrize("together", [False, True])
def test_ceph(call, together):
    expected = {"NA12878": ([1, 3], "female"), "NA12889": ([0], "male"), "NA12890": ([1], "female")}
    for names in [list(expected)] if together else [[name] for name in expected]:
        ending = "cram" if names == ["NA12878"] else "bam"
        results = call(
            [CEPH / f"{name}_restricted.{ending}" for name in names], no_reference=True, region=CEPH / "regions.bed"
        )
        for name in names:
            copies, sex = expected[name]
            assert (
                assert_calls(results, [DELETION, DUPLICATION][: len(copies)], name, 0.9)["copy_number"].tolist()
                == copies
            )
            assert results.qc.loc[name, "sex"] == sex


@needs_shared
def test_a_glioma(call):
    results = call(BINNED / "qdnaseq-lgg150/LGG150.tsv.gz", tumour=True)
    calls = passing(results)
    known = (
        Event("7", 54_750_000, 55_500_000, "tandem"),
        Event("9", 21_000_000, 28_000_000, "deletion"),
        Event("10", 0, 135_534_747, "deletion"),
    )
    assert len(calls) <= 40 and all(overlap_share(calls, event).max() > 0.9 for event in known)
    assert results.measures[0]["purity"] == pytest.approx(0.75, abs=0.05)


@needs_shared
def test_real_noise_makes_no_calls(call):
    results = call(BINNED / "1kg-100bp/test_hg38.rd.txt.gz")
    assert [len(passing(results, name)) <= 1 for name in results.samples] == [True] * 3


@needs_shared
def test_a_breast_tumour_against_its_normal(call):
    folder = BINNED / "hmmcopy-chr6"
    results = call(
        folder / "tumour.wig", normal=folder / "normal.wig", gc=folder / "gc.wig", mappability=folder / "map.wig"
    )
    somatic = passing(results, "tumour").query("origin == 'somatic'")
    for event in (
        Event("6", 140_000_000, 170_000_000, "deletion"),
        Event("6", 120_000_000, 140_000_000, "tandem"),
        Event("6", 104_000_000, 109_500_000, "tandem"),
        Event("6", 62_000_000, 77_000_000, "deletion"),
    ):
        assert overlap_share(somatic, event).max() > 0.8
    assert passing(results, "normal").eval("end - start").max() < 1_000_000


@needs_shared
def test_arms_in_cell_free_dna(call):
    folder = BINNED / "ichorcna"
    results = call(
        folder / "MBC_315.ctDNA.reads.wig", gc=folder / "gc_hg19_1000kb.wig", mappability=folder / "map_hg19_1000kb.wig"
    )
    for event in Event("11", 80_000_000, 135_000_000, "deletion"), Event("17", 0, 20_000_000, "deletion"):
        assert overlap_share(passing(results), event).max() > 0.6


def mutated(bases, share, rng):
    codes = np.frombuffer(bases, np.uint8).copy()
    changed = rng.random(len(codes)) < share
    codes[changed] = rng.choice(list(b"ACGT"), changed.sum())
    return codes.tobytes()


@pytest.mark.parametrize("has_alt_file", [True, False])
def test_alt_contigs_and_decoys_draw_no_call(call, tmp_path, has_alt_file):
    bwa, samtools, rng = program("bwa"), program("samtools"), np.random.default_rng(0)
    pieces = random_genome({"chr1": 500_000, "novel": 6000, "decoy": 5000}, rng)
    primary = pieces["chr1"]
    # Two alts: one like the primary throughout, and one with a middle of its own, which the sample carries once.
    alike = mutated(primary[60_000:100_000], 0.003, rng)
    other = (
        mutated(primary[200_000:220_000], 0.003, rng) + pieces["novel"] + mutated(primary[226_000:246_000], 0.003, rng)
    )
    write_fasta(
        {"chr1": primary, "chr1_A_alt": alike, "chr1_B_alt": other, "chrUn_C_decoy": pieces["decoy"]},
        tmp_path / "ref.fa",
    )
    if has_alt_file:
        rows = ("chr1_A_alt", 60_001, "40000M"), ("chr1_B_alt", 200_001, "20000M6000I6000D20000M")
        (tmp_path / "ref.fa.alt").write_text(
            "".join(f"{n}\t0\tchr1\t{at}\t60\t{cigar}\t*\t0\t0\t*\t*\n" for n, at, cigar in rows)
        )
    haplotypes = (
        primary[:60_000] + alike + primary[100_000:200_000] + other + primary[246_000:],
        primary[:330_000] + pieces["decoy"] + primary[330_000:400_000] + primary[408_000:],
    )
    with (tmp_path / "reads.fq").open("wb") as file:
        for which, bases in enumerate(haplotypes):
            for i, start in enumerate(rng.integers(len(bases) - 700, size=len(bases) // 25)):
                fragment = bases[start : start + int(rng.normal(400, 50))]
                for read in fragment[:150], fragment[-150:].translate(bytes.maketrans(b"ACGT", b"TGCA"))[::-1]:
                    file.write(b"@%d.%d\n%s\n+\n%s\n" % (which, i, read, b"I" * 150))
    run(bwa, "index", tmp_path / "ref.fa")
    run(bwa, "mem", "-t", 2, "-p", "-o", tmp_path / "s.sam", tmp_path / "ref.fa", tmp_path / "reads.fq")
    run(samtools, "sort", "--write-index", "-o", tmp_path / "s.bam", tmp_path / "s.sam")
    assert pysam.AlignmentFile(tmp_path / "s.bam").count("chr1_B_alt") > 400
    results = call(tmp_path / "s.bam", tmp_path / "ref.fa")
    assert_calls(results, [Event("chr1", 400_000, 408_000, "deletion")], share=0.99)
    assert results.measures[0]["skipped_contigs"] == 3

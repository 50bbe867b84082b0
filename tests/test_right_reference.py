"""No wrong FASTA passes, every right one does, and contigs that are not called stand in nobody's way."""

import hashlib
import shutil
from types import SimpleNamespace

import numpy as np
import pysam
import pytest
from counts import MB, Sample
from support import make_sample, repeat_masked, rewrite

import cnvscale
from cnvscale import CnvscaleError
from cnvscale.errors import SamplesFailedError
from cnvscale.methods.witnesses import Stretch, agree
from cnvscale.pipeline import scan
from cnvscale.reads.fasta import Fasta
from cnvscale.simulate.sample import random_genome, write_fasta

LENGTHS = {"chr1": 250_000, "chr2": 120_000, "chr3": 30_000}
OTHER_BASES = r"s\.(bam|cram): chr2 has other bases in .*wrong\.fa than the reads show; use the reference"


def fasta_of(genome, path):
    write_fasta(genome, path)
    return path


def with_gaps(genome):
    """As in a real assembly."""
    return {name: b"N" * 200 + bases[200:] for name, bases in genome.items()}


def complemented(genome, contig="chr2"):
    """Other bases, with the same GC in every bin."""
    return genome | {contig: genome[contig].translate(bytes.maketrans(b"ACGT", b"TGCA"))}


def with_m5(bam, genome, target):
    def header(fields):
        for line in fields["SQ"]:
            line["M5"] = hashlib.md5(genome[line["SN"]]).hexdigest()
        fields["RG"][0]["SM"] = target.stem
        return fields

    return rewrite(bam, target, header=header)


def as_cram(bam, fasta, target, *options):
    words = [word for option in ("seqs_per_slice=1000", *options) for word in ("--output-fmt-option", option)]
    given = ["-T", str(fasta)] if fasta else []
    pysam.view(*given, "-C", *words, "--write-index", "-o", str(target), str(bam), catch_stdout=False)
    return target


@pytest.fixture(scope="module")
def made(tmp_path_factory, client):
    folder, plain = tmp_path_factory.mktemp("reference"), random_genome(LENGTHS, np.random.default_rng(1))
    genome = with_gaps(plain)
    fasta, wrong = fasta_of(genome, folder / "ref.fa"), fasta_of(complemented(genome), folder / "wrong.fa")
    bam = make_sample(folder / "s.bam", genome, coverage=8)
    return SimpleNamespace(plain=plain, genome=genome, fasta=fasta, wrong=wrong, bam=bam)


@pytest.fixture
def no_scan(monkeypatch):
    def forbid():
        monkeypatch.setattr(scan, "Scan", None)

    return forbid


@pytest.fixture
def hashed(monkeypatch):
    """The contigs whose M5 was worked out to the end."""
    done, checksum = [], Fasta.checksum

    def counting(fasta, contig, **options):
        found = checksum(fasta, contig, **options)
        done.extend([contig] * bool(found))
        return found

    monkeypatch.setattr(Fasta, "checksum", counting)
    return done


@pytest.mark.parametrize("kind", ["bam", "m5", "version=2.1", "version=3.0", "version=3.1", "no_ref=1", "embed_ref=1"])
def test_one_wrong_contig_is_refused_before_the_scan(call, made, tmp_path, no_scan, kind):
    path = with_m5(made.bam, made.genome, tmp_path / "s.bam") if kind == "m5" else made.bam
    if "=" in kind:
        path = as_cram(made.bam, None if kind == "no_ref=1" else made.fasta, tmp_path / "s.cram", kind)
    no_scan()
    with pytest.raises(CnvscaleError, match=OTHER_BASES):
        call(path, made.wrong)


@pytest.mark.parametrize("kind", ["bam", "cram"])
def test_a_wrong_fasta_is_refused_in_a_rerun_and_a_merge(call, made, tmp_path, kind):
    path, out = tmp_path / f"s.{kind}", tmp_path / "out"
    as_cram(made.bam, made.fasta, path) if kind == "cram" else rewrite(made.bam, path)
    call(path, made.fasta, out=out)
    before = (out / "s.cnv.vcf.gz").read_bytes()
    path.unlink()
    for options in {"out": out}, {"inputs": out}:
        with pytest.raises(CnvscaleError, match=OTHER_BASES):
            call(reference=made.wrong, **options)
    assert (out / "s.cnv.vcf.gz").read_bytes() == before
    assert all(cnvscale.open(out).sample("s")["contig_witnesses"].values)


def test_an_m5_shows_one_base_and_is_worked_out_once(call, made, tmp_path, hashed):
    one, two, three = (with_m5(made.bam, made.plain, tmp_path / f"{name}.bam") for name in ("one", "two", "three"))
    near = made.plain | {"chr3": made.plain["chr3"].replace(b"ACGTA", b"ACGTT", 1)}
    with pytest.raises(CnvscaleError, match=r"one\.bam: the checksum \(M5\) of chr3 differs from that in .*near\.fa"):
        call(one, fasta_of(near, tmp_path / "near.fa"))
    hashed.clear()
    lower = fasta_of({name: bases.lower() for name, bases in made.plain.items()}, tmp_path / "lower.fa")
    call([one, two], lower, out=tmp_path / "out")
    call(three, out=tmp_path / "out")
    assert sorted(hashed) == [0, 1, 2]


def test_a_masked_fasta_passes_and_gives_a_cram_the_alleles_of_its_bam(call, made, tmp_path, hashed):
    def with_snps(read):
        bases = list(read.query_sequence)
        for at in range(-read.reference_start % 500, len(bases), 500):
            bases[at] = "A"
        read.query_sequence = "".join(bases)

    bam = rewrite(with_m5(made.bam, made.genome, tmp_path / "m5.bam"), tmp_path / "s.bam", with_snps)
    masked = fasta_of(repeat_masked(made.genome, 0.4), tmp_path / "masked.fa")
    of_bam, of_cram = (call(path, masked).alleles() for path in (bam, as_cram(bam, made.fasta, tmp_path / "s.cram")))
    assert len(of_bam) > 100 and of_bam.equals(of_cram) and not hashed
    with pytest.raises(CnvscaleError, match=OTHER_BASES):
        call(bam, fasta_of(repeat_masked(complemented(made.genome), 0.4), tmp_path / "wrong.fa"))


@pytest.mark.parametrize(
    ("differing", "expected"), [(0, True), (0.1, True), (0.25, True), (0.66, False), (0.75, False)]
)
def test_divergent_reads_agree_and_chance_does_not(differing, expected):
    rng = np.random.default_rng(0)
    for _ in range(300):
        reads = ["".join(rng.choice(["A", "C"], 32, p=[1 - differing, differing])) for _ in range(9)]
        assert agree((Stretch(0, 32, read), b"A" * 32) for read in reads) is expected
    assert agree([(Stretch(0, 32, "C" * 32), b"N" * 28 + b"AAAA")]) is None


def test_the_samples_of_a_cohort_share_their_reference(call, made, tmp_path):
    first = with_m5(made.bam, made.genome, tmp_path / "z.bam")
    later = with_m5(made.bam, complemented(made.genome), tmp_path / "a.bam")
    alone = call(later, no_reference=True, out=tmp_path / "alone")
    for inputs in [first, later], [later], [tmp_path / "alone"]:
        with pytest.raises(SamplesFailedError, match=r"a failed: .*\(M5\) of chr2 differs from that of sample z"):
            call(inputs, no_reference=True, out=tmp_path / "out")
        assert cnvscale.open(tmp_path / "out").samples == ["z"] and alone.samples == ["a"]


def with_strays(bam, target, contig, length):
    def header(fields):
        return fields | {"SQ": [*fields["SQ"], {"SN": contig, "LN": length}]}

    with (
        pysam.AlignmentFile(bam) as old,
        pysam.AlignmentFile(target, "wb0", header=header(old.header.to_dict())) as new,
    ):
        for read in old:
            new.write(read)
        for i in range(4):
            line = f"v{i}\t0\t{contig}\t{100 * i + 1}\t60\t40M\t*\t0\t0\t{'ACGT' * 10}\t*"
            new.write(pysam.AlignedSegment.fromstring(line, new.header))
    pysam.index(str(target))
    return target


@pytest.mark.parametrize("virus", ["KSHV", "NC_001526.4", "gi|333031|lcl|HPV16REF.1|"])
def test_strays_on_a_virus_that_the_fasta_lacks_refuse_nothing(call, made, tmp_path, virus):
    results = call(with_strays(made.bam, tmp_path / "s.bam", virus, 7906), made.fasta)
    assert results.measures[0]["skipped_contigs"] == 1


def test_a_chromosome_that_the_fasta_lacks_is_refused_unless_all_of_it_is_excluded(call, made, tmp_path):
    bam, out = with_strays(made.bam, tmp_path / "s.bam", "chr4", 20_000), tmp_path / "out"
    for exclude in (), "chr4:1-19000":
        with pytest.raises(CnvscaleError, match=r"chr4, which .*ref\.fa lacks"):
            call(bam, made.fasta, exclude=exclude)
    (bed := tmp_path / "x.bed").write_text("4\t9000\t20000\n4\t0\t9000\n")
    call(bam, made.wrong, exclude=[bed, "chr2"], out=out)
    bed.unlink()
    call(reference=shutil.copy(made.wrong, tmp_path / "wrong.fa"), out=out)
    with pytest.raises(CnvscaleError, match=OTHER_BASES):
        call(exclude="chr4", out=out)


def test_the_mitochondrion_is_measured_and_not_called(call, made, clean, tmp_path, caplog):
    genome = made.genome | random_genome({"chrM": 16_569}, np.random.default_rng(2))
    bam = make_sample(tmp_path / "s.bam", genome, coverage=5, gc_bias=0, copies={"chrM": 40})
    fasta = fasta_of(genome, tmp_path / "ref.fa")
    with pytest.raises(CnvscaleError, match="chrM is never called; to call it, give --autosomes chrM"):
        call(bam, fasta, region="chrM:1-5000")
    results = call(bam, fasta, region=["chrM", "chr1"])
    assert "chrM is never called" in caplog.text
    assert results.measures[0]["mitochondrial_copies"] == pytest.approx(40, rel=0.07)
    assert clean.results.measures[0]["mitochondrial_copies"] is None
    assert call(bam, fasta, region="chrM", autosomes="chrM").measures[0]["skipped_contigs"] == 0


def test_a_tumours_mitochondria_are_counted_for_each_cell(call, tmp_path):
    sample = Sample("t", lengths={f"chr{i}": 20 * MB for i in range(1, 9)} | {"chrM": 100_000})
    for i, copies in enumerate([3, 3, 3, 3, 4, 4, 2, 3], 1):
        sample.add(0.8 * (copies - 2), f"chr{i}")
    measures = call(sample.add(298, "chrM").write(tmp_path), purity=0.8, ploidy=3.1).measures[0]
    assert measures["ploidy"] > 3 and measures["mitochondrial_copies"] == pytest.approx(300, rel=0.05)

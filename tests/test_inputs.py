"""Alignments and references as labs have them: the clean file's calls, or a refusal that says what to do."""

import array
import gzip
import os
import re
import resource
import struct

import numpy as np
import pysam
import pytest
from generated import bgzf
from support import EVENTS, assert_calls, command, make_genome, make_sample, records, rewrite

from cnvscale import CnvscaleError, SamplesFailedError
from cnvscale.simulate.sample import Event, write_fasta


def inflated(bam):
    return gzip.decompress(bam.read_bytes())


def indexed(path, *options):
    pysam.index(*options, str(path))
    return path


def written(path, data):
    path.write_bytes(data)
    return path


def cram(clean, folder, options):
    reference = folder / "gone.fa"
    write_fasta(clean.genome, reference)
    pysam.view(
        "-T", str(reference), "-O", f"cram,{options}", "-o", str(folder / "x.cram"), str(clean.bam), catch_stdout=False
    )
    reference.unlink()
    return indexed(folder / "x.cram")


def htsjdk_cram(clean, folder):
    data = cram(clean, folder, "version=2.1").read_bytes()
    return written(folder / "x.cram", data[:-22] + b"\xff" + data[-21:])


def with_cigar_letters(read):
    read.cigarstring = re.sub(r"(\d+)M", lambda found: f"5=1X{int(found[1]) - 6}=", read.cigarstring)


def with_cg_tag(read):
    if read.cigarstring == "150M" and read.reference_start % 5 == 0:
        read.cigarstring = "150S150N"
        read.set_tag("CG", array.array("I", [150 << 4]))


def with_mapq(value):
    return lambda read: setattr(read, "mapping_quality", value)


def short_index_name(clean, folder):
    os.link(clean.bam, folder / "x.bam")
    os.utime(written(folder / "x.bai", clean.bam.with_suffix(".bam.bai").read_bytes()), (1, 1))
    return folder / "x.bam"


def bare_header(clean, folder):
    return rewrite(
        clean.bam, folder / "clean.bam", lambda read: read.set_tag("RG", None), lambda fields: {"SQ": fields["SQ"]}
    )


def odd_blocks(clean, folder):
    sizes = iter(np.random.default_rng(0).choice([0, 1000, 30_001], 100_000).tolist())
    return indexed(written(folder / "x.bam", bgzf(inflated(clean.bam), sizes)))


SAME_ALIGNMENTS = {
    "CRAM 2.1, as htsjdk ends it": htsjdk_cram,
    "CRAM 3.0": lambda clean, folder: cram(clean, folder, "version=3.0"),
    "CRAM 3.1": lambda clean, folder: cram(clean, folder, "version=3.1"),
    "CRAM, contigs in one slice": lambda clean, folder: cram(clean, folder, "multi_seq_per_slice=1"),
    "CRAM, embedded reference": lambda clean, folder: cram(clean, folder, "embed_ref=1"),
    "CRAM, no reference": lambda clean, folder: cram(clean, folder, "no_ref=1"),
    "CSI": lambda clean, folder: indexed(written(folder / "x.bam", clean.bam.read_bytes()), "-c"),
    "x.bai, older than the BAM": short_index_name,
    "empty and uneven blocks": odd_blocks,
    "= and X": lambda clean, folder: rewrite(clean.bam, folder / "x.bam", with_cigar_letters),
    "CG tag": lambda clean, folder: rewrite(clean.bam, folder / "x.bam", with_cg_tag),
    "no @HD or @RG": bare_header,
    "MAPQ 255": lambda clean, folder: rewrite(clean.bam, folder / "x.bam", with_mapq(255)),
    "MAPQ 42": lambda clean, folder: rewrite(clean.bam, folder / "x.bam", with_mapq(42)),
    "spaces and accents": lambda clean, folder: indexed(written(folder / "é [1] *.bam", clean.bam.read_bytes())),
}


@pytest.mark.parametrize("kind", SAME_ALIGNMENTS)
def test_alignments_give_the_clean_files_records(call, clean, tmp_path, kind):
    call(SAME_ALIGNMENTS[kind](clean, tmp_path), clean.fasta, out=tmp_path / "ré sultat [2]")
    assert records(tmp_path / "ré sultat [2]/clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")


def with_iupac_codes(text):
    return re.sub(rb"(?m)^([ACGT]{30})([AG])", lambda found: found[1] + (b"W" if found[2] == b"A" else b"S"), text)


SAME_REFERENCE = {
    "soft-masked": lambda text: re.sub(rb"(?m)^A.*", lambda found: found[0].lower(), text),
    "bgzipped": lambda text: bgzf(text, iter(lambda: 60_000, None)),
    "another order": lambda text: b">" + b">".join(text.split(b">")[:0:-1]),
    "CRLF": lambda text: text.replace(b"\n", b"\r\n"),
    "IUPAC codes": with_iupac_codes,
    "no chr": lambda text: text.replace(b">chr", b">"),
    "further contigs": lambda text: b">chr9 more\nACGT\n" + text,
}


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("kind", SAME_REFERENCE)
def test_references_give_the_clean_files_records(call, clean, tmp_path, kind, has_index):
    (tmp_path / "ref").mkdir()
    fasta = written(tmp_path / "ref/ré f.fa", SAME_REFERENCE[kind](clean.fasta.read_bytes()))
    if has_index:
        pysam.faidx(str(fasta))
    before = sorted(fasta.parent.iterdir())
    call(clean.bam, fasta, out=tmp_path / "out")
    assert records(tmp_path / "out/clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")
    assert sorted(fasta.parent.iterdir()) == before


def test_unusual_contig_names(call, tmp_path):
    genome, fasta = make_genome(
        tmp_path, {"2L": 200_000, "NC_000001.11": 200_000, "a:1-5": 200_000, "HLA-A*01:01:01:01": 3500}
    )
    events = [Event(name, 50_000, 58_000, "deletion") for name in list(genome)[:3]]
    results = call(
        make_sample(tmp_path / "s.bam", genome, events), fasta, region=["2L", "a:1-5", "NC_000001.11:1-90000"]
    )
    assert_calls(results, events, share=1)
    assert results.measures[0]["skipped_contigs"] == 1


def test_a_contig_over_512_mb(call, clean, tmp_path):
    far = 600_000_000

    def move(read):
        read.reference_start += far * (read.reference_id == 0)
        read.next_reference_start += far * (read.next_reference_id == 0)
        if read.has_tag("SA"):
            read.set_tag("SA", re.sub(r"chr1,(\d+)", lambda found: f"chr1,{int(found[1]) + far}", read.get_tag("SA")))

    def lengthen(fields):
        fields["SQ"][0]["LN"] += far
        return fields

    bam = indexed(rewrite(clean.bam, tmp_path / "x.bam", move, lengthen, index=False), "-c")
    call(bam, no_reference=True, out=tmp_path / "out")
    found = pysam.VariantFile(tmp_path / "out/clean.cnv.vcf.gz").fetch("chr1", far, far + 110_000)
    assert [(record.pos, record.stop) for record in found if "PASS" in record.filter] == [(far + 95_000, far + 105_000)]


def test_a_sample_whose_header_has_another_order_joins_the_others(call, clean, tmp_path):
    other = make_sample(tmp_path / "other.bam", dict(reversed(clean.genome.items())), EVENTS)
    results = call([clean.bam, other], clean.fasta)
    for name in "clean", "other":
        assert_calls(results, EVENTS, name, share=1)


def name_sorted(clean, folder):
    pysam.sort("-n", "-o", str(folder / "x.bam"), str(clean.bam))
    return folder / "x.bam"


def with_index_of(source, data, folder):
    written(folder / "x.bam.bai", source.with_suffix(".bam.bai").read_bytes())
    return written(folder / "x.bam", data)


def older_index(clean, folder):
    whole = rewrite(clean.bam, folder / "whole.bam")
    return with_index_of(
        rewrite(clean.bam, folder / "part.bam", lambda read: [read] * (read.reference_id == 0)),
        whole.read_bytes(),
        folder,
    )


def older_crai(clean, folder):
    path = cram(clean, folder, "version=3.0")
    index = folder / "x.cram.crai"
    written(index, gzip.compress(b"".join(gzip.decompress(index.read_bytes()).splitlines(True)[:-1])))
    return path


def flipped(data, share):
    at = int(len(data) * share)
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]


def damaged_cram(clean, folder):
    path = cram(clean, folder, "version=3.0")
    data = path.read_bytes()
    return written(path, data[: len(data) // 2] + bytes(30_000) + data[len(data) // 2 + 30_000 :])


def out_of_order(clean, folder):
    def swap(read):
        read.reference_start -= 5000 * (300_000 < read.reference_start < 300_050)

    return with_index_of(
        rewrite(clean.bam, folder / "a.bam"),
        rewrite(clean.bam, folder / "b.bam", swap, index=False).read_bytes(),
        folder,
    )


def two_samples(fields):
    return fields | {"RG": [*fields["RG"], {"ID": "2", "SM": "other"}]}


def recast(cigar):
    def change(read):
        read.query_sequence, read.cigarstring = None, cigar
        return [read] * (read.reference_start < 290_000)

    return change


def exons(every, off_target):
    return lambda read: (
        [read] * (read.reference_start % every < 300 or int(read.query_name.split(".")[1]) % 100 < off_target)
    )


def unaligned(_, folder):
    (folder / "x.sam").write_text("@HD\tVN:1.6\nr\t4\t*\t0\t0\t*\t*\t0\t0\tACGT\tIIII\n")
    pysam.view("-b", "-o", str(folder / "x.bam"), str(folder / "x.sam"), catch_stdout=False)
    return folder / "x.bam"


REFUSED = {
    "missing": (lambda _, folder: folder / "x.bam", "no such file"),
    "folder": (lambda _, folder: folder, "is a folder"),
    "empty": (lambda _, folder: written(folder / "x.bam", b""), "is empty"),
    "SAM": (lambda clean, folder: written(folder / "x.sam", pysam.view("-h", str(clean.bam)).encode()), "SAM text"),
    "FASTQ": (lambda _, folder: written(folder / "x.fq.gz", gzip.compress(b"@r\nACGT\n+\nIIII\n")), "FASTQ"),
    "FASTA": (lambda clean, _: clean.fasta, "give it with -r"),
    "an index": (lambda clean, _: clean.bam.with_suffix(".bam.bai"), "is an index"),
    "unaligned": (unaligned, "unaligned"),
    "name-sorted": (name_sorted, "sorted by name"),
    "out of order": (out_of_order, "not in coordinate order"),
    "no index": (lambda clean, folder: written(folder / "x.bam", clean.bam.read_bytes()), "no index"),
    "truncated": (lambda clean, folder: with_index_of(clean.bam, clean.bam.read_bytes()[:-5000], folder), "truncated"),
    "another file's index": (
        lambda clean, folder: with_index_of(clean.bam, rewrite(clean.bam, folder / "y.bam").read_bytes(), folder),
        "index",
    ),
    "older index": (older_index, "index"),
    "older CRAI": (older_crai, "not an index of"),
    "damaged early": (
        lambda clean, folder: with_index_of(clean.bam, flipped(clean.bam.read_bytes(), 0.02), folder),
        "damaged",
    ),
    "damaged late": (
        lambda clean, folder: with_index_of(clean.bam, flipped(clean.bam.read_bytes(), 0.83), folder),
        "damaged",
    ),
    "damaged CRAM": (damaged_cram, "damaged"),
    "two samples": (lambda clean, folder: rewrite(clean.bam, folder / "x.bam", header=two_samples), "holds 2 samples"),
    "long reads": (lambda clean, folder: rewrite(clean.bam, folder / "x.bam", recast("8000M")), "long reads"),
    "RNA": (lambda clean, folder: rewrite(clean.bam, folder / "x.bam", recast("70M900N80M")), "RNA"),
    "exome": (lambda clean, folder: rewrite(clean.bam, folder / "x.bam", exons(5000, 1)), "patchy"),
    "panel": (lambda clean, folder: rewrite(clean.bam, folder / "x.bam", exons(70_000, 0)), "patchy"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_bad_alignments_are_refused_by_name_and_leave_no_result(call, clean, tmp_path, kind):
    make, cause = REFUSED[kind]
    path = make(clean, tmp_path)
    with pytest.raises(CnvscaleError, match=cause) as refusal:
        call(path, clean.fasta, out=tmp_path / "out")
    assert str(path) in str(refusal.value) and "; " in str(refusal.value)
    assert not list(tmp_path.glob("out/*.vcf.gz"))


def test_a_slice_runs_with_its_region_and_an_exome_does_not(call, clean, tmp_path):
    sliced = rewrite(
        clean.bam,
        tmp_path / "x.bam",
        lambda read: [read] * (read.reference_id == 0 and 75_000 < read.reference_start < 135_000),
    )
    assert_calls(call(sliced, clean.fasta, region="chr1:75500-135000"), EVENTS[:1])
    with pytest.raises(CnvscaleError, match="patchy"):
        call(rewrite(clean.bam, tmp_path / "y.bam", exons(5000, 1)), clean.fasta, region="chr1")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-61], "genome builds differ"),
        (lambda text: text.replace(b">chr", b">scaffold"), "lacks"),
        (gzip.compress, "plain gzip"),
        (lambda text: b"chr1\t600000\n", "not a FASTA"),
        (lambda text: text[:6000] + text[6000:9000].replace(b"\n", b"") + text[9000:], "lines differ in length"),
    ],
)
def test_bad_references_are_refused(call, clean, tmp_path, change, cause):
    with pytest.raises(CnvscaleError, match=cause) as refusal:
        call(clean.bam, written(tmp_path / "bad.fa", change(clean.fasta.read_bytes())))
    assert "bad.fa" in str(refusal.value)


def test_a_stale_fasta_index_is_refused(call, clean, tmp_path):
    written(tmp_path / "x.fa.fai", clean.fasta.with_suffix(".fa.fai").read_bytes())
    with pytest.raises(CnvscaleError, match="does not fit its index"):
        call(clean.bam, written(tmp_path / "x.fa", clean.fasta.read_bytes().replace(b">chr1", b">chr1 human")))


def test_a_cram_needs_its_own_reference(call, clean, tmp_path):
    path = cram(clean, tmp_path, "version=3.1")
    with pytest.raises(CnvscaleError, match="no reference was given"):
        call(path)
    with pytest.raises(CnvscaleError, match=r"checksum \(M5\) of chr1"):
        call(path, written(tmp_path / "other.fa", clean.fasta.read_bytes().replace(b"ACGTA", b"ACGTT", 1)))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"region": "chr7:1-100"}, "no contig chr7"),
        ({"region": "chr1:700000-800000"}, "beyond"),
        ({"region": "chr1:9-2"}, "before the start"),
        ({"region": "chr1:1M-2M"}, "needs a start and an end"),
        ({"normal": ["a.bam", "b.bam"]}, "one matched normal"),
        ({"bin_size": 10**7, "method": "otsu"}, "smaller --bin-size"),
        ({"bin_size": 250}, "multiple of 100"),
        ({"purity": 40}, "from 0.01 to 1"),
        ({"metod": "otsu"}, "did you mean method"),
        ({"out": "/proc/version/out"}, "cannot write"),
        ({"out": "ftp://127.0.0.1:9/out"}, "not supported"),
        ({"no_reference": True}, "give one"),
        ({"exclude": ["chr1", "chr2"]}, "too few"),
    ],
)
def test_bad_options_are_refused(call, clean, options, cause):
    with pytest.raises(CnvscaleError, match=cause):
        call(clean.bam, clean.fasta, **options)


def test_one_bad_file_fails_alone(call, clean, tmp_path):
    other = make_sample(tmp_path / "other.bam", clean.genome, coverage=3)
    bad = with_index_of(other, flipped(other.read_bytes(), 0.5), tmp_path)
    with pytest.raises(SamplesFailedError) as failed:
        call([bad, clean.bam, tmp_path / "none.bam"], clean.fasta, out=tmp_path / "out")
    assert set(failed.value.failures) == {"other", str(tmp_path / "none.bam")}
    assert records(tmp_path / "out/clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")
    done = command("call", bad, clean.bam, "-r", clean.fasta, "-o", tmp_path / "out")
    assert done.returncode == 3 and "error: other failed: " in done.stderr and "Traceback" not in done.stderr
    assert re.search(r"clean +called +1/1\nother +failed .*damaged", command("status", tmp_path / "out").stdout)


def test_two_inputs_with_one_name_are_refused_up_front(call, clean, tmp_path):
    with pytest.raises(CnvscaleError, match="both named 'clean'"):
        call([clean.bam, rewrite(clean.bam, tmp_path / "x.bam")], clean.fasta, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def oversized(kind, path):
    if kind == "record":
        (path.with_suffix(".sam")).write_text(
            "@SQ\tSN:a\tLN:9000\nr\t0\ta\t1\t60\t9M\t*\t0\t0\t*\t*\tXX:Z:" + "x" * (17 << 20) + "\n"
        )
        pysam.sort("--write-index", "-o", str(path), str(path.with_suffix(".sam")))
        return path
    data = b"BAM\1" + struct.pack("<I", 1 << 30) + bytes(1 << 20)
    if kind == "contigs":
        entry = struct.pack("<I", 8) + b"%07d\0" + struct.pack("<I", 1000)
        data = b"BAM\1" + struct.pack("<II", 0, 2_000_001) + b"".join(entry % i for i in range(2_000_001))
    return written(path, bgzf(data, iter(lambda: 60_000, None)))


@pytest.mark.parametrize(
    ("kind", "cause"), [("header", "over 256 MB"), ("contigs", "more than 2,000,000"), ("record", "limit of 16 MB")]
)
def test_input_past_the_limits_is_refused_within_a_memory_cap(tmp_path, kind, cause):
    path = oversized(kind, tmp_path / "x.bam")

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    done = command("call", path, "--no-reference", "-o", tmp_path / "out", preexec_fn=cap)
    assert (
        (done.returncode, done.stderr.count("error:")) == (1, 1)
        and cause in done.stderr
        and "Traceback" not in done.stderr
    )


def test_the_contigs_that_the_user_skips_or_names_decide_what_the_reference_must_have(call, tmp_path):
    genome, _ = make_genome(tmp_path, {"chr1": 200_000, "plasmid": 20_000, "chrUn_1": 20_000})
    bam = make_sample(tmp_path / "s.bam", genome, coverage=8)
    write_fasta({"chr1": genome["chr1"]}, tmp_path / "less.fa")
    with pytest.raises(CnvscaleError, match="has data on plasmid"):
        call(bam, tmp_path / "less.fa")
    assert set(call(bam, tmp_path / "less.fa", skip_contigs="plasmid").segments["contig"]) == {"chr1"}
    with pytest.raises(CnvscaleError, match="has data on chrUn_1"):
        call(bam, tmp_path / "less.fa", skip_contigs="plasmid", autosomes="chrUn_1")

"""BGZF, records, tags, indexes, CRAM and FASTA, against pysam."""

import hashlib
import re

import numpy as np
import pysam
import pytest
from generated import LENGTHS, bgzf, pysam_counts, scan_file, write_random_bam
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SHARED, needs_shared, rewrite

from cnvscale import storage
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.methods.events import evidence
from cnvscale.methods.events.evidence import CLIP, LEFT, PAIR, RIGHT, SPLIT
from cnvscale.reads import bgzf as bgzf_reader
from cnvscale.reads.alignments import open_alignments
from cnvscale.reads.fasta import open_fasta
from cnvscale.reads.scan import Scan, byte_ranges, rules_for
from cnvscale.storage import Location


def test_the_wheels_export_what_the_kernels_call():
    with bgzf_reader.decompressor() as handle:
        block, out = np.frombuffer(bgzf(b"ACGT", iter([4])), np.uint8), np.zeros(4, np.uint8)
        size = bgzf_reader.block_size(block, 0)
        assert bgzf_reader.gunzip(handle, block.ctypes.data, size, out.ctypes.data, 4, 0) == 0
    assert out.tobytes() == b"ACGT"


@given(st.binary(max_size=3000), st.integers(1, 700))
def test_bgzf_blocks_give_back_the_data(data, size):
    packed = bgzf(data, iter(lambda: size, None))
    assert b"".join(block for _, block in bgzf_reader.blocks(packed)) == data


@settings(max_examples=24)
@given(st.integers(0, 10**6), st.sampled_from(["bai", "csi", "cram"]), st.sampled_from([97, 700, 5000]))
def test_counts_and_inserts_agree_with_pysam_however_the_file_is_cut(tmp_path_factory, monkeypatch, seed, kind, block):
    monkeypatch.setattr(storage, "_LOCAL_PIECE", 3000)
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("bam") / "x.bam"
    data = write_random_bam(path, rng)
    if kind == "cram":
        options = ["no_ref=1", f"seqs_per_slice={rng.choice([7, 50])}", f"slices_per_container={rng.choice([1, 3])}"]
        options.append(f"multi_seq_per_slice={rng.integers(2)}")
        pysam.view(
            "-O", "cram," + ",".join(options), "-o", str(path.with_suffix(".cram")), str(path), catch_stdout=False
        )
        path = path.with_suffix(".cram")
    else:
        path.write_bytes(bgzf(data, iter(lambda: int(rng.choice([1, 37, 900, 900, 20_000])), None)))
    pysam.index(*(["-c", "-m", str(rng.choice([10, 14]))] if kind == "csi" else []), str(path))
    genome, counts, _, inserts = scan_file(path, block)
    assert (counts == pysam_counts(path, genome)).all()

    expected = np.zeros_like(inserts)
    with pysam.AlignmentFile(path) as file:
        for read in file.fetch(until_eof=True):
            facing = read.flag & 0xF3D == 0x21 and read.next_reference_id == read.reference_id
            if facing and read.reference_start <= read.next_reference_start:
                group = int(read.get_tag("RG")[1]) if read.has_tag("RG") else 0
                insert = read.next_reference_start - read.reference_start + read.query_alignment_length
                deleted = sum(size for operation, size in read.cigartuples if operation == 2 and size >= 50)
                insert -= deleted * (read.next_reference_start > read.reference_start + deleted)
                expected[group, min(insert, 2500)] += 1
    assert (inserts == expected).all()


@settings(max_examples=12)
@given(st.integers(0, 10**6))
def test_junction_rows_follow_the_tags_and_not_the_blocks(tmp_path_factory, seed):
    path = tmp_path_factory.mktemp("bam") / "x.bam"
    write_random_bam(path, np.random.default_rng(seed))
    pysam.index(str(path))
    genome, _, rows, _ = scan_file(path, 10**4)
    cut = scan_file(path, 97)[2]
    assert (rows[rows["kind"] != CLIP] == cut[cut["kind"] != CLIP]).all()

    expected = []
    with pysam.AlignmentFile(path) as file:
        for read in file:
            mapq = min(read.mapping_quality, read.get_tag("MQ") if read.has_tag("MQ") else 60)
            if read.flag & 0xF05 == 1 and read.next_reference_id != read.reference_id and mapq >= 10:
                here = genome.shifts[read.reference_id] + (
                    read.reference_start if read.is_reverse else read.reference_end
                )
                expected.append((here, read.is_reverse, read.mate_is_reverse))
    between = (rows["kind"] == PAIR) & (genome.contig_of(rows["here"]) != genome.contig_of(rows["there"]))
    assert rows[between][["here", "side", "other_side"]].tolist() == expected


@pytest.mark.parametrize(
    ("flag", "cigar", "other", "expected"),
    [
        (0, "60M40S", "5001,+,60S40M", (1060, LEFT, 5000, RIGHT, 0)),
        (16, "60M40S", "5001,-,60S40M", (1060, LEFT, 5000, RIGHT, 0)),
        (0, "63M37S", "5001,+,60S40M", (1060, LEFT, 5000, RIGHT, 3)),
        (0, "40S60M", "5001,+,43M57H", (1000, RIGHT, 5040, LEFT, 3)),
        (0, "60M40S", "5001,-,30M2D10M60S", (1060, LEFT, 5042, LEFT, 0)),
        (0, "30M70S", "5001,+,95S5M", None),
    ],
)
def test_a_split_read_gives_its_junction(tmp_path, flag, cigar, other, expected):
    line = f"r\t{flag}\ta\t1001\t60\t{cigar}\t*\t0\t0\t*\t*\tXB:B:s,1,2\tSA:Z:a,{other},60,0;\n"
    (tmp_path / "x.sam").write_text(f"@SQ\tSN:a\tLN:{LENGTHS['a']}\n{line}")
    pysam.sort("--write-index", "-o", str(tmp_path / "x.bam"), str(tmp_path / "x.sam"))
    rows = scan_file(tmp_path / "x.bam", 1000)[2]
    found = rows[rows["kind"] == SPLIT][["here", "side", "there", "other_side", "size"]].tolist()
    assert found == ([expected] if expected else [])


FORMATS = sorted(path for path in (SHARED / "formats").rglob("*") if path.suffix in (".bam", ".cram", ".sam"))


@needs_shared
@pytest.mark.parametrize("source", FORMATS, ids=lambda path: "/".join(path.parts[-3:]))
def test_every_valid_file_gives_htslibs_counts(tmp_path, source):
    reference = (
        str(SHARED / "formats/hts-specs/cram/ce.fa")
        if source.suffix == ".cram" and "level-" not in source.name
        else None
    )
    path = tmp_path / f"x{source.suffix}"
    path.write_bytes(source.read_bytes())
    if not source.stat().st_size:
        with pytest.raises(CnvscaleError, match="empty"):
            scan_file(path, 10**6)
        return
    with pysam.AlignmentFile(path, check_sq=False, reference_filename=reference) as file:
        reads = list(file.fetch(until_eof=True)) if file.nreferences else []
    places = [(read.reference_id % 2**31, read.reference_start) for read in reads]
    if source.suffix == ".sam" or places != sorted(places) or not reads:
        pysam.sort("-o", str(tmp_path / "sorted.bam"), *(["--reference", reference] if reference else []), str(path))
        path = tmp_path / "sorted.bam"
    large = max((start for _, start in places), default=0) >= 1 << 29
    pysam.index(*(["-c"] if large else []), str(path))
    placed = any(read.reference_id >= 0 for read in reads)
    with pysam.AlignmentFile(path, check_sq=False, reference_filename=reference) as file:
        samples = set(re.findall(r"(?m)^@RG.*\tSM:([^\t\n]+)", str(file.header)))
    if not placed or len(samples) > 1:
        with pytest.raises(CnvscaleError, match=r"unaligned|no aligned read|holds \d+ samples"):
            scan_file(path, 10**6)
        if not placed:
            return
        text = re.sub(
            r"\tSM:[^\t\n]+", "", pysam.view("-h", "--no-PG", *(["-T", reference] if reference else []), str(path))
        )
        (tmp_path / "one.sam").write_text(text)
        pysam.sort("--write-index", "-o", str(path := tmp_path / "one.bam"), str(tmp_path / "one.sam"))
    genome, counts, _, _ = scan_file(path, 10**6)
    assert (counts == pysam_counts(path, genome, reference)).all()


@needs_shared
def test_a_real_cram_gives_htslibs_counts():
    folder = SHARED / "alignments/hg002-cram"
    genome, counts, _, _ = scan_file(folder / "NA24385_chr1.cram", 4000)
    assert counts[0].sum() > 150_000
    assert (counts == pysam_counts(folder / "NA24385_chr1.cram", genome, str(folder / "subset.fa.gz"))).all()


@given(st.integers(0, 10**6), st.integers(1, 130), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.booleans())
def test_fasta_is_read_as_written(tmp_path_factory, monkeypatch, seed, width, newline, packed, indexed):
    monkeypatch.setattr(storage, "_LOCAL_PIECE", 50)
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("fasta") / "x.fa"
    contigs = ["".join(rng.choice(list("ACGTacgtNRS"), rng.integers(1, 700))) for _ in range(3)]
    lines = [line for i, text in enumerate(contigs) for line in (f">c{i} a > b", *re.findall(f".{{1,{width}}}", text))]
    data = (newline.join(lines) + newline * int(rng.integers(3))).encode()
    path.write_bytes(bgzf(data, iter(lambda: 211, None)) if packed else data)
    if indexed:
        pysam.faidx(str(path))
    fasta = open_fasta(Location.of(path))
    assert (fasta.names, fasta.lengths.tolist()) == (["c0", "c1", "c2"], list(map(len, contigs)))
    for i, text in enumerate(text.upper() for text in contigs):
        assert fasta.checksum(i) == hashlib.md5(text.encode()).hexdigest()
        assert fasta.bases(np.full(len(text), i), np.arange(len(text))) == re.sub("[RS]", "N", text)
        found = np.zeros(-(-len(text) // 100), np.uint8)
        fasta.count_gc(np.array([i]), np.array([0]), np.array([len(text)]), np.array([0]), 100, found)
        for percent, piece in zip(found, re.findall(".{1,100}", text), strict=True):
            known = piece.replace("N", "")
            expected = 100 * len(re.findall("[GCS]", known)) / len(known) if 2 * len(known) > len(piece) else 255
            assert abs(percent - expected) <= 0.5


def test_a_blocks_inserts_take_room_by_its_pairs_and_not_by_the_read_groups(clean, tmp_path):
    def many_groups(fields):
        return fields | {"RG": [{"ID": str(i), "SM": "s"} for i in range(10_000)]}

    def regroup(read):
        read.set_tag("RG", str(read.reference_start % 10_000))
        return [read] * (read.reference_id == 0 and read.reference_start < 20_000)

    file = Location.of(rewrite(clean.bam, tmp_path / "s.bam", regroup, many_groups))
    alignments, header, index = open_alignments(file, file.stat()[0])
    genome = Genome(header.names, header.lengths, np.zeros(len(header.names), np.int64))
    scan = Scan(alignments, rules := rules_for(header, genome, 10), 0, 200)
    scan.read(*byte_ranges(index, rules, genome, [(0, 200)])[0][0].tolist())
    assert scan.inserts["group"].max() > 9900 and scan.inserts.nbytes <= 8 * scan.totals["reads"]
    assert np.array_equal(evidence.insert_histograms([scan.inserts], 10_000), scan.tally.inserts)

"""Allele counts: from the scan against pysam's pileup, from files, and what the store does with them."""

import gzip
import shutil
from collections import Counter
from itertools import groupby

import numpy as np
import pysam
import pytest
from generated import scan_alleles
from pysam import bcftools
from services import Handler, http_server
from support import SHARED, make_genome, make_sample, needs_shared, rewrite

import cnvscale
from cnvscale import CnvscaleError
from cnvscale.cli.main import parse
from cnvscale.methods.alleles.snps import least_alt, new_snps
from cnvscale.pipeline import scan
from cnvscale.reads import vcf
from cnvscale.reads.alleles import EDGE, MAX_GAPS, MIN_MAPQ, MIN_QUALITY, REACH

LENGTHS = {"chr1": 10_500, "chr2": 130, "chr3": 900}
MATCHES = (0, 7, 8)


def write_fasta(path, sequences):
    lines = (
        f">{name}\n" + "".join(text[i : i + 70] + "\n" for i in range(0, len(text), 70))
        for name, text in sequences.items()
    )
    path.write_text("".join(lines))
    return str(path)


def random_read(rng, header, contig, haplotype, start):
    read = pysam.AlignedSegment(header)
    cigar = [(4, int(rng.integers(1, 20)))] * (rng.random() < 0.2)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        gap = int(rng.choice([1, 2, 3, 7, 8])), int(rng.integers(1, 9))
        cigar += [(0, int(rng.integers(3, 50))), (2, 950) if rng.random() < 0.05 else gap]
    cigar += [(0, int(rng.integers(20, 90)))] + [(int(rng.choice([4, 5])), 7)] * (rng.random() < 0.2)
    at, bases = start, ""
    for operation, size in cigar:
        bases += haplotype[at : at + size] if operation in MATCHES else "G" * size * (operation in (1, 4))
        at += size * (operation in (*MATCHES, 2, 3))
    if at > len(haplotype):
        return None
    errors = rng.choice(list("ACGTACGTNR="), len(bases))
    read.reference_name, read.reference_start, read.cigartuples = contig, start, cigar
    read.mapping_quality = rng.choice([MIN_MAPQ - 1, MIN_MAPQ, 60, 60])
    read.flag = sum(bit for bit in (0x10, 0x100, 0x200, 0x400, 0x800) if rng.random() < 0.03)
    if rng.random() < 0.98:
        read.query_sequence = "".join(np.where(rng.random(len(bases)) < 0.04, errors, list(bases)))
        if rng.random() < 0.9:
            read.query_qualities = rng.choice([2, MIN_QUALITY - 1, MIN_QUALITY, 40, 40, 93], len(bases)).tolist()
    return read


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with a reference and reads of every kind."""
    folder, rng = tmp_path_factory.mktemp("alleles"), np.random.default_rng(1)
    letters = rng.choice(list("ACGTacgtNY"), sum(LENGTHS.values()), p=[0.2] * 4 + [0.045] * 4 + [0.01] * 2)
    sequences = dict(zip(LENGTHS, map("".join, np.split(letters, np.cumsum(list(LENGTHS.values())))), strict=False))
    write_fasta(folder / "ref.fa", sequences)
    header, reads = pysam.AlignmentHeader.from_references(list(LENGTHS), list(LENGTHS.values())), []
    for contig, text in sequences.items():
        size = len(text)
        variant = [np.where(rng.random(size) < 0.03, rng.choice(list("ACGT"), size), list(text.upper())) for _ in "ab"]
        haplotypes = ["".join(bases) for bases in variant]
        for start in rng.integers(size, size=size // 2).tolist():
            starts = start, start + int(rng.choice([0, 10, 40, 200]))
            pair = [random_read(rng, header, contig, haplotypes[start % 2], at) for at in starts]
            for read, mate, order in zip(pair, pair[::-1], rng.permutation([0x40, 0x80]).tolist(), strict=True):
                if read and mate:
                    read.flag |= 1 | order
                    read.next_reference_id, read.next_reference_start = mate.reference_id, mate.reference_start
                if read:
                    read.query_name = f"r{len(reads)}"
                    reads.append(read)
    with pysam.AlignmentFile(folder / "x.bam", "wb", header=header) as file:
        for read in sorted(reads, key=lambda read: (read.reference_id, read.reference_start)):
            file.write(read)
    pysam.index(str(folder / "x.bam"))
    return folder, sequences, pileup_counts(folder / "x.bam", folder / "ref.fa")


def counted_bases(read):
    """The indices of a read's bases that lie well inside an ungapped stretch."""
    at, inside = 0, set()
    for aligned, parts in groupby(read.cigartuples, lambda part: part[0] in MATCHES):
        size = sum(size for operation, size in parts if operation in (*MATCHES, 1, 4))
        inside |= set(range(at + EDGE, at + size - EDGE)) if aligned else set()
        at += size
    return inside if sum(operation in (1, 2) for operation, _ in read.cigartuples) <= MAX_GAPS else set()


def pileup_counts(path, fasta, *region):
    """By contig and position: ref, alt and other."""
    counts, inside = {}, {}
    options = {"stepper": "all", "flag_filter": 0xF04, "min_base_quality": MIN_QUALITY, "truncate": bool(region)}
    with pysam.AlignmentFile(path, reference_filename=str(fasta)) as file, pysam.FastaFile(str(fasta)) as reference:
        for column in file.pileup(*region, ignore_overlaps=False, multiple_iterators=False, **options):
            contig, at, bases = column.reference_name, column.reference_pos, Counter()
            expected = reference.fetch(contig, at, at + 1).upper()
            for seen in column.pileups:
                read = seen.alignment
                if (key := (read.query_name, read.flag)) not in inside:
                    inside[key] = counted_bases(read) if read.query_sequence and read.mapq >= MIN_MAPQ else ()
                has_mate = read.is_paired and read.mate_is_mapped and read.next_reference_id == read.reference_id
                leads = has_mate and (read.reference_start, read.is_read2) < (read.next_reference_start, True)
                if seen.query_position in inside[key] and at < read.reference_start + REACH:
                    base = read.query_sequence[seen.query_position].replace("=", expected)
                    bases[base] += not leads or at < read.next_reference_start + EDGE
            if expected in "ACGT":
                others = sorted(bases[base] for base in "ACGT" if base != expected)
                counts[contig, at] = bases[expected], others[2], others[0] + others[1]
    return counts


def kept(counts, genome):
    shifts = dict(zip(genome.names, genome.shifts.tolist(), strict=True))
    rows = [(shifts[contig] + at, *depths) for (contig, at), depths in counts.items()]
    return sorted(row for row in rows if row[2] >= 3 and 20 * row[2] >= row[1] + row[2])


def assert_as_pileup(found, counts):
    genome, snps, mismatches = found
    assert len(snps) > 200 and snps.tolist() == kept(counts, genome)
    expected = np.zeros(genome.bins, int)
    for (contig, at), (_, alt, other) in counts.items():
        expected[genome.offsets[genome.names.index(contig)] + at // 100] += alt + other
    assert (mismatches == expected).all()


@pytest.mark.parametrize(("block", "step"), [(1, 1), (7, 1), (1000, 1), (13, -1), (1000, -1)])
def test_a_bam_gives_the_pileups_counts_however_it_is_cut(made, block, step):
    folder, _, counts = made
    assert_as_pileup(scan_alleles(folder / "x.bam", folder / "ref.fa", block, slice(None, None, step)), counts)


@pytest.mark.parametrize("options", ["seqs_per_slice=300", "multi_seq_per_slice=1", "embed_ref=1", "no_ref=1"])
def test_a_cram_is_decoded_with_the_given_fasta_alone(made, tmp_path, monkeypatch, options):
    folder, sequences, counts = made
    own, cram = write_fasta(tmp_path / "own.fa", sequences), str(tmp_path / "x.cram")
    pysam.view(
        "-T", own, "-O", f"cram,{options}", "--write-index", "-o", cram, str(folder / "x.bam"), catch_stdout=False
    )
    (tmp_path / "own.fa").unlink()
    monkeypatch.setenv("REF_PATH", str(tmp_path / "nowhere"))
    renamed = {name.removeprefix("chr"): sequences[name] for name in ("chr3", "chr1")}
    pysam.tabix_compress(write_fasta(tmp_path / "given.fa", renamed), str(tmp_path / "given.fa.gz"))
    for block in 11, 1000:
        found = scan_alleles(cram, tmp_path / "given.fa.gz", block)
        assert_as_pileup(found, {key: depths for key, depths in counts.items() if key[0] != "chr2"})


@needs_shared
def test_a_real_cram_gives_the_pileups_counts():
    path, fasta = (SHARED / "alignments/hg002-cram" / name for name in ("NA24385_chr1.cram", "subset.fa.gz"))
    genome, snps, _ = scan_alleles(path, fasta, 4000)
    start, stop = snps["at"][[1000, 1020]].tolist()
    assert snps[1000:1020].tolist() == kept(pileup_counts(path, fasta, genome.names[0], start, stop), genome)


@needs_shared
def test_real_heterozygous_sites_are_found(tmp_path):
    bam, start, stop = SHARED / "alignments/chr20-slices/HG002.bam", 10_000_000, 10_100_000
    reference = np.full(63_025_520, ord("N"), np.uint8)
    with pysam.AlignmentFile(bam) as file:
        for read in file.fetch("20"):
            if read.has_tag("MD"):  # which spells out the reference
                reference[read.reference_start : read.reference_end] = list(read.get_reference_sequence().encode())
    (tmp_path / "ref.fa").write_bytes(b">20\n" + reference.tobytes() + b"\n")
    genome, snps, _ = scan_alleles(bam, tmp_path / "ref.fa", 80_000)
    at, fewer = snps["at"] - genome.shifts[genome.names.index("20")], np.minimum(snps["ref"], snps["alt"])
    het = (fewer >= 3) & (fewer >= 0.2 * (snps["ref"] + snps["alt"])) & (at >= start) & (at < stop)
    with pysam.VariantFile(SHARED / "variants/chr20/composite.vcf.gz") as file:
        snvs = [record for record in file.fetch("20", start, stop) if set(map(len, record.alleles)) == {1}]
        found = np.isin(at[het], truth := [record.start for record in snvs if sum(record.samples[0]["GT"]) == 1])
    assert found.sum() >= 0.8 * len(set(truth)) and found.mean() >= 0.92
    assert snps["alt"][het].sum() / snps["ref"][het].sum() == pytest.approx(1, abs=0.08)


def test_the_rule_and_deep_positions():
    depths = np.arange(200_000)
    assert (least_alt(depths) == np.maximum(3, -(-depths // 20))).all()
    snps = new_snps(np.array([1, 2]), np.array([[131_070, 60_000, 10], [5, 65_535, 0]]))
    assert snps.tolist() == [(1, 65_535, 30_000, 5), (2, 5, 65_535, 0)]


HEADER = """##fileformat=VCFv4.2
##contig=<ID=1,length=300000>
##contig=<ID=2,assembly=x,length=100000>
##contig=<ID=other>
##FILTER=<ID=RefCall,Description="">
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
##FORMAT=<ID=ADF,Number=R,Type=Integer,Description="">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="">
#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT b a
"""
RECORDS = """2 7 . A G . PASS . GT:ADF:AD 0/1:1,1:1,2 0/0:9,0:20,0
1 10 . c t,<NON_REF> . . . GT:AD 0/1:3,4,0 0/1:10,11,1
1 20 . A <NON_REF> . . . GT:AD 0/0:9,0 0/0:9,0
1 30 . A AT,C,*,G . PASS . AD 1,9,2,0,3 5,9,7,1,2
1 40 . AT A . PASS . AD 5,5 5,5
1 50 . A C . RefCall . AD 9,2 9,2
1 60 . A C . PASS . GT:AD ./.:. ./.
1 70 . A C . PASS . GT 0/1 0/1
1 80 . A C . PASS . AD 0,0 8,3
1 80 . A T . PASS . AD 0,0 8,6
1 250000 . T C . PASS . AD 100000,50000 0,9
other 5 . A C . PASS . AD 5,5 5,5
"""
OF_A = [(9, 10, 11, 1), (29, 5, 7, 12), (79, 8, 6, 3), (249_999, 0, 9, 0), (300_006, 20, 0, 0)]


def write_vcf(path, text=HEADER + RECORDS):
    path.write_text(text.replace(" ", "\t"))
    return path


def reader_of(results, name="a"):
    return results._reader(name)[0]


def snps_of(results, name="a"):
    return reader_of(results, name).variables.snps(0, results._store.genome.bins).tolist()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A reference; a BAM that has another base at every 1000th position, in half of its reads; and a count table."""
    folder, rng = tmp_path_factory.mktemp("small"), np.random.default_rng(0)
    genome, fasta = make_genome(folder, {"chr1": 300_000, "chr2": 100_000})

    def vary(read):
        bases = bytearray(genome[read.reference_name][read.reference_start : read.reference_end])
        if (at := -read.reference_start % 1000) < len(bases) and rng.random() < 0.5:
            bases[at] = ord("C" if bases[at] == ord("A") else "A")
        read.cigarstring, read.query_sequence = f"{len(bases)}M", bases.decode()

    bam = rewrite(make_sample(folder / "a.bam", genome, coverage=20), folder / "varied.bam", vary)
    bins = [(name, at) for name in genome for at in range(0, len(genome[name]), 1000)]
    rows = (f"{name}\t{at}\t{at + 1000}\t{rng.poisson(300)}\t{rng.poisson(300)}\n" for name, at in bins)
    (folder / "counts.tsv").write_text("contig\tstart\tend\ta\tb\n" + "".join(rows))
    return fasta, bam, folder / "counts.tsv"


@pytest.fixture
def scanned(monkeypatch):
    done, make = [], scan.new_block
    monkeypatch.setattr(scan, "new_block", lambda *arguments: done.append(arguments[1]) or make(*arguments))
    return done


@pytest.mark.parametrize("kind", ["plain", "crlf", "gzip", "bgzip", "bcf"])
def test_a_file_gives_its_snvs(call, small, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(vcf, "_PIECE", 50)
    text, path = write_vcf(tmp_path / "x.vcf").read_bytes(), tmp_path / "given"
    if kind in ("bgzip", "bcf"):
        bcftools.view("-Ob" if kind == "bcf" else "-Oz", "-o", str(path), str(tmp_path / "x.vcf"), catch_stdout=False)
    else:
        odd = text.replace(b"\n", b"\r\n").replace(b"\t30\t", b"\t30.0\t").strip()
        path.write_bytes({"plain": text, "crlf": odd, "gzip": gzip.compress(text)}[kind])
    results = call(small[2], alleles=path)
    assert snps_of(results) == OF_A
    assert snps_of(results, "b") == [(9, 3, 4, 0), (29, 1, 3, 11), (249_999, 65_535, 32_767, 0), (300_006, 1, 2, 0)]
    assert reader_of(results).allele_source == "file" and reader_of(results).mismatches(0, 5) is None
    assert results.alleles("chr1:30-79", "a").to_numpy().tolist() == [["a", "chr1", 29, 5, 7, True]]


@pytest.mark.parametrize("kind", ["z", "b"])
def test_a_remote_file_is_read(call, small, tmp_path, kind):
    bcftools.view(f"-O{kind}", "-o", str(tmp_path / "x"), str(write_vcf(tmp_path / "x.vcf")), catch_stdout=False)

    class Serving(Handler):
        def do_GET(self):
            self.answer_range((tmp_path / "x").read_bytes())

        do_HEAD = do_GET

    with http_server(Serving) as url:
        assert snps_of(call(small[2], alleles=f"{url}/x")) == OF_A


def test_mutect_gives_its_inherited_variants(call, small, tmp_path):
    filters = "PASS", "germline", "germline;normal_artifact", "germline;strand_bias", "normal_artifact"
    records = "".join(f"1 {i + 1} . A C . {names} . AD 5,5 5,5\n" for i, names in enumerate(filters))
    path = write_vcf(tmp_path / "x.vcf", HEADER.replace("#CHROM", "##source=Mutect2\n#CHROM") + records)
    assert call(small[2], alleles=path).alleles(samples="a")["position"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("b a\n", "b c\n", "has no sample 'a', but b, c"),
        ("ID=AD,", "ID=DP,", "has no allele depths"),
        ("length=300000", "length=200000", "builds differ"),
        ("##fileformat", "#", "not a VCF or BCF"),
        ("#CHROM", "CHROM", "no #CHROM line"),
        ("1 40 ", "1 4.5 ", "no whole VCF record"),
        ("0,9\n", "\n1 5\n", "no whole VCF record"),
        (RECORDS, "other 5 . A C . PASS . AD 5,5 5,5\n", "no SNV .* on a contig such as chr1"),
    ],
)
def test_a_bad_file_is_refused_before_the_scan(call, small, tmp_path, scanned, old, new, cause):
    fasta, bam, table = small
    path = write_vcf(tmp_path / "x.vcf", (HEADER + RECORDS).replace(old, new))
    for inputs in (bam, fasta), (table,):
        with pytest.raises(CnvscaleError, match=f"x.vcf: .*{cause}"):
            call(*inputs, alleles=path)
    assert not scanned


def test_a_file_that_is_cut_short_or_runs_past_a_contig_is_refused(call, small, tmp_path):
    fasta, bam, table = small
    path = write_vcf(tmp_path / "x.vcf", (HEADER + RECORDS).replace("1 250000", "1 300001"))
    with pytest.raises(CnvscaleError, match="chr1:300001 lies beyond"):
        call(bam, fasta, alleles=path)
    assert len(snps_of(call(table, alleles=path))) == len(OF_A) - 1  # a table need not reach a contig's end
    pysam.tabix_compress(str(path), str(packed := tmp_path / "x.vcf.gz"))
    packed.write_bytes(packed.read_bytes()[:-28])
    with pytest.raises(CnvscaleError, match="cut short"):
        call(table, alleles=packed)


@needs_shared
def test_a_real_file_is_read(call):
    folder = SHARED / "tumours/facets-stomach"
    table = call(folder / "normal.tsv.gz", alleles=folder / "snps.vcf.gz").alleles()
    assert len(table) > 12_000 and table.iloc[0].tolist() == ["normal", "1", 69_423, 170, 117, True]


def test_the_options():
    for words, expected in ([], None), (["--no-alleles"], False), (["--alleles", "x.vcf"], "x.vcf"):
        assert parse(["call", "-o", "out", *words])[1].get("alleles") == expected


def test_a_sample_is_scanned_again_only_for_alleles_that_it_lacks(call, small, tmp_path, scanned):
    (fasta, bam, _), out = small, tmp_path / "out"

    def run(*inputs, reference=fasta, **options):
        scanned.clear()
        results = call(inputs, reference, out=out, block_size=150_000, **options)
        assert bool(snps_of(results)) == bool(reader_of(results).allele_source)
        return reader_of(results).allele_source, sorted(scanned)

    def mismatches():
        return cnvscale.open(out).dataset["mismatches"].values[0]

    assert run(bam, alleles=False) == ("", [0, 1, 2]) and (mismatches() == -1).all()
    assert run() == ("", []) and cnvscale.open(out).alleles().empty
    assert run(bam) == ("", []), "--no-alleles stays"
    assert run(bam, alleles=True) == ("scan", [0, 1, 2])
    _, snps, expected = scan_alleles(bam, fasta, 10**4)
    assert snps_of(cnvscale.open(out)) == snps.tolist() and len(snps) > 300 and not (snps["at"] % 1000).any()
    reader = reader_of(cnvscale.open(out))
    assert (mismatches() == expected).all() and (reader.mismatches(1400, 3100) == expected[1400:3100]).all()
    assert reader.variables.snps(1490, 1511)["at"].tolist() == [149_000, 150_000, 151_000]
    assert run(bam, alleles=False) == run(reference=None, no_reference=True) == ("", [])
    assert run(bam, forget="alleles") == run(bam, reference=shutil.copy(fasta, tmp_path / "moved.fa")) == ("scan", [])

    (shard,) = out.glob("store.zarr/alleles/*/snp_alt/c/0")
    shard.write_bytes(b"damaged")
    with pytest.raises(CnvscaleError, match="damaged or missing"):
        cnvscale.open(out).alleles()
    assert run(bam) == ("scan", [0, 1, 2]) and snps_of(cnvscale.open(out)) == snps.tolist()

    (changed := tmp_path / "changed.fa").write_bytes(fasta.read_bytes().replace(b"AAAAAA", b"AAACAA", 1))
    assert run(reference=changed) == ("", [])
    assert run(bam, reference=changed) == ("scan", [0, 1, 2])

    assert run(alleles=write_vcf(tmp_path / "x.vcf")) == ("file", []) and (mismatches() == -1).all()
    (tmp_path / "x.vcf").unlink()
    assert run(bam) == ("file", []) and snps_of(cnvscale.open(out)) == OF_A
    assert run(alleles=write_vcf(tmp_path / "y.vcf", HEADER + RECORDS.partition("\n")[0])) == ("file", [])
    assert snps_of(cnvscale.open(out)) == OF_A[-1:]

"""Random but valid alignments, written byte by byte, and the counts that pysam finds in them."""

import struct
import zlib

import numpy as np
import pysam

from cnvscale.genome import Genome
from cnvscale.methods.events.evidence import insert_histograms
from cnvscale.reads.alignments import open_alignments
from cnvscale.reads.bgzf import EOF_BLOCK
from cnvscale.reads.collector import flat_reference
from cnvscale.reads.fasta import open_fasta
from cnvscale.reads.scan import Scan, byte_ranges, rules_for
from cnvscale.storage import Location

LENGTHS = {"a": 70_000, "empty": 500, "b:1": 200_000, "c": 90}


def bgzf(data, sizes):
    """Blocks of the given sizes in turn, with their checksums right."""
    blocks, at = [], 0
    while at < len(data):
        plain = data[at : at + next(sizes)]
        packed, at = zlib.compress(plain, 1, -15), at + len(plain)
        blocks.append(EOF_BLOCK[:16] + struct.pack("<H", len(packed) + 25) + packed)
        blocks.append(struct.pack("<II", zlib.crc32(plain), len(plain)))
    return b"".join(blocks) + EOF_BLOCK


def random_read(rng, header, number):
    read = pysam.AlignedSegment(header)
    read.query_name, read.reference_name = f"r{number}", rng.choice(["a", "b:1", "c"], p=[0.45, 0.5, 0.05])
    length = LENGTHS[read.reference_name]
    read.reference_start, read.mapping_quality = rng.integers(length - 60), rng.choice([0, 9, 10, 42, 60, 255])
    read.flag = sum(
        bit
        for bit, share in ((0x10, 0.5), (0x100, 0.05), (0x200, 0.05), (0x400, 0.05), (0x800, 0.05))
        if rng.random() < share
    )
    middle = [(int(rng.choice([1, 2, 7, 8])), int(rng.integers(1, 9))) for _ in range(rng.integers(3))]
    if rng.random() < 0.01 and read.reference_start + 40_000 < length:
        middle.append((2, 39_000))
    left, right = ([(int(rng.choice([4, 5])), int(rng.integers(1, 40)))] * int(rng.random() < 0.3) for _ in "lr")
    read.cigartuples = [*left, (0, 20), *middle, (0, 20), *right]
    read.query_sequence = "A" * read.infer_query_length()
    if rng.random() < 0.8:
        read.flag |= 1 | int(rng.choice([0x40, 0x80])) | int(rng.choice([0, 0x20]))
        read.next_reference_id = read.reference_id if rng.random() < 0.9 else 0
        read.next_reference_start = max(read.reference_start + int(rng.integers(-400, 400)), 0) % 69_000
        read.template_length = (read.next_reference_start - read.reference_start) * (
            read.next_reference_id == read.reference_id
        )
    tags = [
        ("XA", "x", "A"),
        ("XB", np.arange(rng.integers(1, 5)).tolist()),
        ("XF", 0.5),
        ("XH", "1A", "H"),
        ("XI", 70_000),
    ]
    tags += [("XZ", "SAZ"), ("MQ", int(rng.choice([0, 60]))), ("RG", f"g{rng.integers(2)}")]
    if left or right:
        cigar = f"{read.infer_read_length() - right[0][1]}S{right[0][1]}M" if right else f"{left[0][1]}M60S"
        tags.append(("SA", f"b:1,{rng.integers(1, 100_000)},{rng.choice(['+', '-'])},{cigar},60,0;"))
    read.set_tags([tags[i] for i in rng.permutation(len(tags)) if rng.random() < 0.8])
    if rng.random() < 0.03:
        read.flag |= 4
        read.cigartuples = None
    return read


def write_random_bam(path, rng, reads=400):
    """Gives the inflated bytes."""
    contigs = [{"SN": name, "LN": length} for name, length in LENGTHS.items()]
    header = pysam.AlignmentHeader.from_dict({"SQ": contigs, "RG": [{"ID": "g0"}, {"ID": "g1"}]})
    made = [random_read(rng, header, i) for i in range(reads)]
    with pysam.AlignmentFile(path, "wb", header=header) as file:
        for read in sorted(made, key=lambda read: (read.reference_id, read.reference_start)):
            file.write(read)
    with pysam.BGZFile(str(path), "rb") as file:
        return file.read()


def middle_of(read):
    """Of the longest part between long deletions."""
    parts = [[read.reference_start] * 2]
    for operation, size in read.cigartuples or ():
        if operation == 2 and size >= 50:
            parts.append([parts[-1][1] + size] * 2)
        elif operation in (0, 2, 3, 7, 8):
            parts[-1][1] += size
    return sum(max(parts, key=lambda part: part[1] - part[0])) // 2


def pysam_counts(path, genome, reference=None):
    counts = np.zeros((3, genome.bins), np.int64)
    with pysam.AlignmentFile(path, reference_filename=reference) as file:
        for read in file.fetch(until_eof=True):
            if not read.flag & 0xF04 and read.reference_id >= 0 and read.reference_start >= 0:
                middle = min(middle_of(read), genome.lengths[read.reference_id] - 1)
                mapq = min(read.mapping_quality, 60)
                counts[:, genome.offsets[read.reference_id] + middle // 100] += 1, mapq < 10, mapq
    return counts


def scan_alleles(path, fasta, block, order=slice(None)):
    """The genome, with its contigs in some order; the SNPs; and the mismatches, read in blocks of so many bins."""
    file = Location.of(path)
    alignments, header, index = open_alignments(file, file.stat()[0])
    genome = Genome(header.names[order], header.lengths[order], np.zeros(len(header.names), np.int64))
    rules, reference = rules_for(header, genome, 10), flat_reference(open_fasta(Location.of(fasta)), genome)
    blocks = [(at, min(at + block, genome.bins)) for at in range(0, genome.bins, block)]
    found = []
    for bins, ranges in zip(blocks, byte_ranges(index, rules, genome, blocks), strict=True):
        scan = Scan(alignments, rules, *bins, reference.around(*bins) if len(ranges) else b"")
        for first, last in ranges.tolist():
            scan.read(first, last)
        found.append((scan.alleles.snps(), scan.alleles.pileup.mismatches))
    return genome, *map(np.concatenate, zip(*found, strict=True))


def scan_file(path, block, limit=300):
    """The genome, the counts and the scans of a file read in blocks of so many bins."""
    file = Location.of(path)
    alignments, header, index = open_alignments(file, file.stat()[0])
    genome = Genome(header.names, header.lengths, np.zeros(len(header.names), np.int64))
    rules = rules_for(header, genome, 10)
    rules = rules._replace(limits=rules.limits + limit, shortest_limit=limit)
    blocks = [(at, min(at + block, genome.bins)) for at in range(0, genome.bins, block)]
    scans = []
    for bins, ranges in zip(blocks, byte_ranges(index, rules, genome, blocks), strict=True):
        scan = Scan(alignments, rules, *bins)
        for first, last in ranges.tolist():
            scan.read(first, last)
        scans.append((scan.tally.counts, scan.rows, scan.inserts))
    counts, rows, inserts = zip(*scans, strict=True)
    return genome, np.concatenate(counts, axis=1), np.concatenate(rows), insert_histograms(inserts, len(rules.limits))

#!/usr/bin/env python3
"""Mutate generated BAMs, indexes and text, with the checksums made valid, and check that the readers only refuse.

Usage: fuzz.py [INPUTS] [SEED]. The tests run a short round, and `make fuzz` a long one.
"""

import hashlib
import os
from pathlib import Path

# Bounds checks need kernels of their own, so they get a cache of their own. It is named after the kernels' sources,
# since Numba does not notice a change to a helper in another file.
HERE = Path(__file__).resolve().parent
SOURCES = sorted([*HERE.parent.glob("cnvscale/reads/*.py"), *HERE.parent.glob("cnvscale/**/evidence.py")])
DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in SOURCES)).hexdigest()[:16]
os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(HERE / "__pycache__" / f"fuzz-{DIGEST}")}

import faulthandler
import gzip
import struct
import sys
import tempfile
import warnings
import zlib
from collections import Counter

import numpy as np
import pysam
from generated import LENGTHS, scan_alleles, scan_file, write_random_bam

from cnvscale import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.inputs.counts import genome_of, read_binned
from cnvscale.reads.allele_depths import AlleleFile
from cnvscale.reads.bgzf import EOF_BLOCK
from cnvscale.reads.fasta import open_fasta
from cnvscale.reads.vcf import read_header
from cnvscale.storage import Location

EXTREMES = [struct.pack("<I", value) for value in (0, 1, 31, 32, 255, 65535, 65536, 2**28, 2**31 - 1, 2**31, 2**32 - 1)]
WORDS = [b"\n", b"\t", b" ", b"-", b"0", b"9" * 12, b"9" * 30, b"=", b",", b";", b'"', b"nan", b"1e9", b"\0", b">"]


def mutated(data, rng, *, keep_size):
    data = bytearray(data)
    for _ in range(rng.integers(1, 5)):
        at, choices = int(rng.integers(len(data))), EXTREMES if keep_size else WORDS
        new = choices[rng.integers(len(choices))] if rng.random() < 0.5 else rng.bytes(1)
        new = new[: len(data) - at] if keep_size else new
        data[at : at + (len(new) if keep_size else int(rng.integers(3)))] = new
    return bytes(data)


def stored(data):
    """Uncompressed blocks, so that a mutation moves none, and the index stays true."""
    blocks = []
    for plain in (data[at : at + 1500] for at in range(0, len(data), 1500)):
        packed = zlib.compress(plain, 0, -15)
        blocks += [
            EOF_BLOCK[:16],
            struct.pack("<H", len(packed) + 25),
            packed,
            struct.pack("<II", zlib.crc32(plain), len(plain)),
        ]
    return b"".join(blocks) + EOF_BLOCK


def targets(folder, rng):
    """For each kind of input: the file, its plain bytes, how they are packed, and how it is read."""
    data = write_random_bam(folder / "a.bam", rng, 60)
    for name in "abch":
        (folder / f"{name}.bam").write_bytes(stored(data))
        pysam.index(*["-c"] * (name == "c"), str(folder / f"{name}.bam"))
    pysam.view(
        "-O",
        "cram,no_ref=1,seqs_per_slice=20",
        "--write-index",
        "-o",
        str(folder / "d.cram"),
        str(folder / "a.bam"),
        catch_stdout=False,
    )

    def scan(name):
        return lambda: scan_file(folder / name, 2000)

    (folder / "h.fa").write_text("".join(f">{name}\n{('AACAN' * size)[:size]}\n" for name, size in LENGTHS.items()))

    def alleles():
        return scan_alleles(folder / "h.bam", folder / "h.fa", 2000)

    assert alleles()[2].any(), "no read differs from the reference, so the allele counter would have nothing to do"

    def depths():
        header = read_header(file := Location.of(folder / "i.vcf"))
        if header.samples:
            genome = Genome(["1"], np.array([900]), np.array([0]))
            AlleleFile(file, "", header).read(header.samples, genome, genome.lengths)

    def counts(name):
        return lambda: (table := read_binned(Location.of(folder / name))).bins_on(genome_of([table]))

    def fasta():
        opened = open_fasta(Location.of(folder / "g.fa"))
        for i in np.flatnonzero(opened.lengths):
            opened.count_gc(
                np.array([i]), np.array([0]), opened.lengths[i : i + 1], np.array([0]), 100, np.zeros(9, np.uint8)
            )

    wig = b"fixedStep chrom=1 start=1 step=100 span=100\n5\n6\n7\nfixedStep chrom=2 start=101 step=100\n8\n"
    vcf = b"##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b\n"
    vcf += b"1 5 . A C,<*> . PASS . GT:AD 0/1:5,6,0 .\n1 9 . G T . . . AD:DP 3,4:7 1,2\n"
    return {
        "VCF": (folder / "i.vcf", vcf.replace(b" ", b"\t"), bytes, depths, 0.1),
        "BAM bases": (folder / "h.bam", data, stored, alleles, 0.2),
        "BAM records": (folder / "a.bam", data, stored, scan("a.bam"), 0.25),
        "BGZF": (folder / "a.bam", stored(data), bytes, scan("a.bam"), 0.05),
        "BAI": (folder / "b.bam.bai", (folder / "b.bam.bai").read_bytes(), bytes, scan("b.bam"), 0.1),
        "CSI": (folder / "c.bam.csi", gzip.decompress((folder / "c.bam.csi").read_bytes()), stored, scan("c.bam"), 0.1),
        "CRAI": (
            folder / "d.cram.crai",
            gzip.decompress((folder / "d.cram.crai").read_bytes()),
            gzip.compress,
            scan("d.cram"),
            0.05,
        ),
        "WIG": (folder / "e.wig", wig, bytes, counts("e.wig"), 0.04),
        "bedGraph": (
            folder / "j.bg",
            b"1 0 100 5\n1 100 200 6\n1 200 500 7\n1 500 650 0\n",
            bytes,
            counts("j.bg"),
            0.03,
        ),
        "table": (
            folder / "f.tsv",
            b"chr\tstart\tend\tn\tgc\n1\t0\t100\t5\t0.4\n1\t100\t200\t6\t0.5\n",
            bytes,
            counts("f.tsv"),
            0.04,
        ),
        "FASTA": (folder / "g.fa", b">a\n" + b"ACGTNACGTA\n" * 20 + b">b x\nACG\nA\n", bytes, fasta, 0.04),
    }


def main(inputs=100_000, seed=0):
    warnings.simplefilter("error", RuntimeWarning)
    rng, outcomes = np.random.default_rng(seed), Counter()
    for number in range(0, inputs, 2000):
        with tempfile.TemporaryDirectory() as folder:
            kinds = targets(Path(folder), rng)
            for name in rng.choice(list(kinds), min(2000, inputs - number), p=[kind[-1] for kind in kinds.values()]):
                path, plain, pack, read, _ = kinds[name]
                data = mutated(plain, rng, keep_size=name in ("BAM records", "BAM bases", "BGZF", "BAI", "CSI"))
                path.write_bytes(pack(data))
                faulthandler.dump_traceback_later(60, exit=True)
                try:
                    read()
                    outcomes[str(name), "read"] += 1
                except CnvscaleError:
                    outcomes[str(name), "refused"] += 1
                except Exception as error:
                    error.add_note(f"{name}, input {outcomes.total()} of seed {seed}: {data[:300]!r}")
                    raise
    print(*(f"{name} {outcome}: {count}" for (name, outcome), count in sorted(outcomes.items())), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

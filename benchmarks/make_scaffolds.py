#!/usr/bin/env python3
"""Cut a tiled sample's reference and reads into 100,000 scaffolds. Usage: make_scaffolds.py TILED_DIR OUT"""

import re
import sys
from pathlib import Path

import pysam

SCAFFOLDS = 100_000


def main(source, out):
    out.mkdir(parents=True, exist_ok=True)
    with pysam.FastaFile(str(source / "ref.fa")) as fasta, (out / "ref.fa").open("w") as cut:
        each = SCAFFOLDS // fasta.nreferences
        size, contigs, lengths = -(-fasta.lengths[0] // each), fasta.references, []
        for contig in contigs:
            bases = fasta.fetch(contig)
            for at in range(0, each * size, size):
                cut.write(f">s{len(lengths)}\n{bases[at : at + size] or 'N'}\n")
                lengths.append(max(min(size, len(bases) - at), 1))
    pysam.faidx(str(out / "ref.fa"))

    def moved(found):
        scaffold, at = divmod(int(found[2]) - 1, size)
        return f"s{contigs.index(found[1]) * each + scaffold},{at + 1},"

    names = [f"s{i}" for i in range(len(lengths))]
    with (
        pysam.AlignmentFile(source / "tiled.bam") as old,
        pysam.AlignmentFile(
            out / "tiled.bam", "wb", reference_names=names, reference_lengths=lengths, threads=2
        ) as new,
    ):
        for read in old:
            if read.is_unmapped or read.reference_start // size != (read.reference_end - 1) // size:
                continue
            fields = read.to_string().split("\t", 8)
            first = read.reference_id * each
            for name, place, at in (2, 3, read.reference_start), (6, 7, read.next_reference_start):
                fields[name], fields[place] = f"s{first + at // size}", str(at % size + 1)
            if read.has_tag("SA"):
                fields[8] = re.sub(r"(?<=SA:Z:)(\w+),(\d+),", moved, fields[8])
            new.write(pysam.AlignedSegment.fromstring("\t".join(fields), new.header))
    pysam.index(str(out / "tiled.bam"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Turn simulated pairs into a BAM.

BWA-MEM aligns every pair that could surprise: junctions, indels, chimeras and repeats. A pair that
matches unique sequence at its origin is written there directly, which makes a suite minutes' work.
"""

from __future__ import annotations

import subprocess
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from simulate import COMPLEMENT, INSERT, READ, SPREAD, Genome, Library, Pairs, Person, fragments, read_genome

K = 64


def kmer_hashes(bases: np.ndarray) -> np.ndarray:
    hashes, width = bases.astype(np.uint64), 1
    while width < K:
        left = hashes[:-width] * np.uint64(0x9E3779B97F4A7C15 + 2 * width)
        hashes = (left ^ (left >> np.uint64(29))) + hashes[width:]
        width *= 2
    return hashes


def repeated_kmers(genome: Genome) -> Genome:
    """For each read start, how many of the read's k-mers occur elsewhere on either strand."""
    joined = np.concatenate(list(genome.values()))
    hashes = np.minimum(kmer_hashes(joined), kmer_hashes(COMPLEMENT[joined[::-1]])[::-1])
    order = np.argsort(hashes)
    same = np.diff(hashes[order]) == 0
    repeated = np.zeros(len(joined) + READ, bool)
    repeated[order[:-1][same]] = repeated[order[1:][same]] = True
    running = np.cumsum(repeated, dtype=np.int32)
    counts = (running[READ - K :] - running[: K - READ]).astype(np.uint8)
    return dict(zip(genome, np.split(counts, np.cumsum([len(s) for s in genome.values()])[:-1]), strict=True))


def lines(*columns: str | np.ndarray) -> bytes:
    """Join columns of constant text, whole numbers and byte rows into lines."""
    count = next(len(c) for c in columns if not isinstance(c, str))
    parts = []
    for column in columns:
        if isinstance(column, str):
            parts.append(np.tile(np.frombuffer(column.encode(), np.uint8), (count, 1)))
        elif column.ndim == 1:
            scaled = abs(column)[:, None] // 10 ** np.arange(len(str(abs(column).max(initial=0))) - 1, -1, -1)
            digits = np.where(scaled > 0, scaled % 10 + ord("0"), 0)
            digits[:, -1] = scaled[:, -1] % 10 + ord("0")
            parts.append(np.column_stack([(column < 0) * ord("-"), digits]).astype(np.uint8))
        else:
            parts.append(column)
    return np.hstack(parts).tobytes().replace(b"\0", b"")


def sam(pairs: Pairs, take: np.ndarray, edits: np.ndarray, contig: str, prefix: str, serial: np.ndarray) -> bytes:
    at, edits = pairs.origin[take] + 1, edits[take].ravel()
    flags = np.where(pairs.left_is_first[take, None], [99, 147], [163, 83]).ravel()
    length = ((at[:, 1] + READ - at[:, 0])[:, None] * [1, -1]).ravel()
    bases, qualities = (a[take].reshape(-1, READ) for a in (pairs.bases, pairs.qualities))
    return lines(
        prefix, np.repeat(serial[take], 2), "\t", flags, f"\t{contig}\t", at.ravel(), f"\t60\t{READ}M\t=\t",
        at[:, ::-1].ravel(), "\t", length, "\t", bases, "\t", qualities,
        "\tNM:i:", edits, "\tAS:i:", READ - 5 * edits, "\tXS:i:0\tRG:Z:1\n",
    )  # fmt: skip


def fastq(pairs: Pairs, take: np.ndarray, prefix: str, serial: np.ndarray) -> bytes:
    bases, qualities, swap = pairs.bases[take], pairs.qualities[take], ~pairs.left_is_first[take]
    bases[:, 1], qualities[:, 1] = COMPLEMENT[bases[:, 1, ::-1]], qualities[:, 1, ::-1].copy()
    bases[swap], qualities[swap] = bases[swap, ::-1], qualities[swap, ::-1]
    return lines(
        f"@{prefix}",
        np.repeat(serial[take], 2),
        "\n",
        bases.reshape(-1, READ),
        "\n+\n",
        qualities.reshape(-1, READ),
        "\n",
    )


def sequence(
    fasta: Path, person: Person, coverage: float, library: Library, seed: int, bam: Path, name: str = "sample"
) -> None:
    """Write a sorted, duplicate-marked and indexed BAM."""
    rng = np.random.default_rng(seed)
    genome, prefix, hard = read_genome(fasta), f"A00217:77:H{seed:05d}DSXX:1:", bam.with_suffix(".fq")
    repeats = repeated_kmers(genome)
    if not Path(f"{fasta}.sa").exists():
        subprocess.run(["bwa", "index", fasta], check=True, capture_output=True)
    script = f"""
        set -eo pipefail; exec 2>"$2.log"
        {{ cat; bwa mem -t "$(nproc)" -K 20000000 -p -I {INSERT},{SPREAD} -R '@RG\\tID:1' "$1" "$3" | grep -v '^@'; }} |
            samblaster -q --addMateTags | samtools sort -@2 -m2G -o "$2" -
        samtools index "$2"; rm "$2.log" "$3"
    """
    with (
        subprocess.Popen(["bash", "-c", script, "-", fasta, bam, hard], stdin=subprocess.PIPE) as job,
        hard.open("wb") as rest,
    ):
        contigs = "".join(f"@SQ\tSN:{name}\tLN:{len(ref)}\n" for name, ref in genome.items())
        job.stdin.write(f"{contigs}@RG\tID:1\tSM:{name}\tPL:ILLUMINA\n".encode())
        written = 0
        for contig, ref in genome.items():
            windows = sliding_window_view(ref, READ)
            for pairs in fragments(ref, person(contig, ref, rng), coverage, library, rng):
                wrong = pairs.bases != windows[pairs.origin]
                edits, shared = wrong.sum(2), repeats[contig][pairs.origin]
                gap = pairs.origin[:, 1] - pairs.origin[:, 0]
                plain = (edits.max(1) <= 3) & (wrong[:, :, :10].sum(2) + wrong[:, :, -10:].sum(2) <= 1).all(1)
                plain &= (gap >= 0) & (gap < 600) & (shared.min(1) == 0) & (shared.max(1) < 70)
                serial = written + np.arange(len(plain))
                job.stdin.write(sam(pairs, plain, edits, contig, prefix, serial))
                rest.write(fastq(pairs, ~plain, prefix, serial))
                written += len(plain)
    if job.returncode:
        raise SystemExit(f"alignment failed: see {bam}.log")

"""The stores behind data/format1*.tar.gz. Run this file with commit 623c256 installed, and a folder, to write them."""

import sys
import tarfile
from pathlib import Path

import numpy as np
from support import make_genome, make_sample

import cnvscale
from cnvscale.simulate.sample import Event

LENGTHS = {"chr1": 200_000, "chr2": 80_000}
DELETION, TANDEM = Event("chr1", 50_000, 60_000, "deletion"), Event("chr2", 30_000, 38_000, "tandem")


def events_of(person):
    return [DELETION] * (person < 3) + [TANDEM] * (person == 0)


def write_cohort(folder):
    genome, fasta = make_genome(folder, LENGTHS)
    bams = [make_sample(folder / f"p{i}.bam", genome, events_of(i), seed=i) for i in range(6)]
    cnvscale.call(bams, reference=fasta, out=folder / "out")
    pack(folder / "out", "format1")


def write_with_options(folder):
    """A tetraploid with three losses: one to be called, one that is excluded, and one outside the region."""
    rng, bins = np.random.default_rng(0), [(contig, at) for contig in ("chr1", "chr2") for at in range(0, 10**7, 10**4)]
    gc, depth = rng.integers(35, 55, len(bins)), np.full(len(bins), 1000.0)
    depth[200:300] = depth[600:700] = depth[1200:1300] = 500
    for name, values in ("gc", gc), ("plant", rng.poisson(depth * gc / 45)):
        rows = (f"{contig}\t{at}\t{at + 10**4}\t{value}\n" for (contig, at), value in zip(bins, values, strict=True))
        (folder / f"{name}.tsv").write_text(f"contig\tstart\tend\t{name}\n" + "".join(rows))
    (folder / "exclude.bed").write_text("chr1\t6000000\t7000000\n")
    (folder / "genes.bed").write_text("chr1\t2100000\t2200000\tLOST\n")
    files = {"gc": folder / "gc.tsv", "exclude": folder / "exclude.bed", "genes": folder / "genes.bed"}
    cnvscale.call(folder / "plant.tsv", out=folder / "options", ploidy=4, region="chr1", **files)
    pack(folder / "options", "format1_options")


def pack(out, name):
    with tarfile.open(Path(__file__).parent / f"data/{name}.tar.gz", "w:gz") as archive:
        archive.add(out / "store.zarr", "store.zarr")


if __name__ == "__main__":
    write_cohort(Path(sys.argv[1]))
    write_with_options(Path(sys.argv[1]))

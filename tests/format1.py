"""The cohort behind data/format1.tar.gz. Run this file with commit 623c256 installed, and a folder, to write it."""

import sys
import tarfile
from pathlib import Path

from support import make_genome, make_sample

import cnvscale
from cnvscale.simulate.sample import Event

LENGTHS = {"chr1": 200_000, "chr2": 80_000}
DELETION, TANDEM = Event("chr1", 50_000, 60_000, "deletion"), Event("chr2", 30_000, 38_000, "tandem")


def events_of(person):
    return [DELETION] * (person < 3) + [TANDEM] * (person == 0)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    genome, fasta = make_genome(folder, LENGTHS)
    bams = [make_sample(folder / f"p{i}.bam", genome, events_of(i), seed=i) for i in range(6)]
    cnvscale.call(bams, reference=fasta, out=folder / "out")
    with tarfile.open(Path(__file__).parent / "data/format1.tar.gz", "w:gz") as archive:
        archive.add(folder / "out/store.zarr", "store.zarr")

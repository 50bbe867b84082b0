"""The demo's sample: a male with one CNV of each kind, and an inversion that is none."""

import numpy as np
import pandas as pd

from cnvscale.simulate.sample import Event, random_genome, write_bam, write_fasta
from cnvscale.storage import Location, scratch_folder

LENGTHS = {"chr1": 1_400_000, "chr2": 900_000, "chrX": 500_000, "chrY": 200_000}
COPIES = {"chrX": 1, "chrY": 1}
EVENTS = [
    Event("chr1", 150_000, 158_000, "deletion"),
    Event("chr1", 320_250, 320_850, "deletion", 2),
    Event("chr1", 480_000, 505_000, "tandem"),
    Event("chr1", 700_000, 712_000, "dispersed", site=("chr2", 150_000)),
    Event("chr1", 900_000, 910_000, "inversion"),
    Event("chr1", 1_050_000, 1_250_000, "deletion"),
    Event("chr2", 400_000, 404_000, "deletion", 2),
    Event("chr2", 620_000, 660_000, "tandem", 3),
    Event("chrX", 250_000, 262_000, "deletion"),
]
_GENES = "chr1\t152000\t171000\tDEMO1\nchr1\t1100000\t1140000\tDEMO2\nchr2\t630000\t650000\tDEMO3\n"


def write_demo(folder: Location) -> tuple[Location, Location, Location]:
    """Gives the BAM, the reference and the genes. Files that are there already are kept."""
    bam, reference, genes = folder / "demo.bam", folder / "ref.fa", folder / "genes.bed"
    if genes.read_if_there() is None:
        genome = random_genome(LENGTHS, np.random.default_rng(1))
        with scratch_folder() as scratch:
            write_fasta(genome, scratch / reference.name)
            write_bam(scratch / bam.name, genome, EVENTS, copies=COPIES)
            folder.write_all({path.name: path.read_bytes() for path in scratch.iterdir()})
        genes.write(_GENES.encode())
    return bam, reference, genes


def compare(calls: pd.DataFrame) -> pd.DataFrame:
    """A row for each planted event, and for each PASS call that matches none."""
    calls = calls[(calls["filter"] == "PASS") & (calls["sample"] == "demo")]
    found = {i: (f"{c.contig}:{c.start + 1}-{c.end}", c.kind, c.copy_number) for i, c in calls.iterrows()}
    rows = []
    for event in EVENTS:
        overlap = calls["end"].clip(upper=event.end) - calls["start"].clip(lower=event.start)
        longer = (calls["end"] - calls["start"]).clip(lower=event.end - event.start)
        hits = calls.index[(calls["contig"] == event.contig) & (2 * overlap >= longer)]
        copies = COPIES.get(event.contig, 2) + event.changed * {"deletion": -1, "inversion": 0}.get(event.kind, 1)
        match = found.pop(hits[0], None) if len(hits) else None
        rows.append(
            (f"{event.contig}:{event.start + 1}-{event.end}", event.kind, copies, *(match or ("no call", None, None)))
        )
    rows += [("nothing", None, None, *call) for call in found.values()]
    return pd.DataFrame(
        rows, columns=["planted", "kind", "copies", "found", "found_kind", "found_copies"], dtype=object
    )

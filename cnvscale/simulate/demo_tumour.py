"""The demo's tumour, whose genome doubled and then gained and lost chromosomes, and its normal."""

from typing import Any

import numpy as np
import pandas as pd

from cnvscale.simulate.people import Population
from cnvscale.simulate.sample import Library, random_genome, write_fasta
from cnvscale.simulate.tissue import Stretch, write_tissue
from cnvscale.storage import Location, scratch_folder

PURITY = 0.6
_SEGMENT_BASES = 1_200_000  # over the megabase from which a change counts towards a fit
_COPIES = {
    "chr1": [(2, 2), (2, 1), (3, 1), (2, 0)],
    "chr2": [(3, 2), (2, 2), (4, 2)],
    "chr3": [(2, 1), (2, 2), (3, 0)],
}
LENGTHS = {contig: len(copies) * _SEGMENT_BASES for contig, copies in _COPIES.items()}
STRETCHES = [
    Stretch(contig, i * _SEGMENT_BASES, (i + 1) * _SEGMENT_BASES, pair)
    for contig, copies in _COPIES.items()
    for i, pair in enumerate(copies)
]
PLOIDY = float(np.mean([sum(stretch.copies) for stretch in STRETCHES]))
# Low for a tumour, so that the demo takes seconds.
_TUMOUR_LIBRARY, _NORMAL_LIBRARY = Library(coverage=20), Library(coverage=15)


def write_pair(folder: Location) -> tuple[Location, Location, Location]:
    """Gives the tumour's BAM, the normal's and the reference. Files that are there already are kept."""
    tumour, normal, reference = folder / "tumour.bam", folder / "normal.bam", folder / "ref.fa"
    if (truth := folder / "truth.tsv").read_if_there() is None:
        genome, person = random_genome(LENGTHS, np.random.default_rng(2)), Population(LENGTHS, 2).person()
        with scratch_folder() as scratch:
            write_fasta(genome, scratch / reference.name)
            write_tissue(scratch / tumour.name, genome, person, STRETCHES, (), _TUMOUR_LIBRARY, seed=1, purity=PURITY)
            write_tissue(scratch / normal.name, genome, person, (), (), _NORMAL_LIBRARY, seed=2)
            folder.write_all({path.name: path.read_bytes() for path in scratch.iterdir()})
        rows = [(stretch.contig, stretch.start, stretch.end, *stretch.copies) for stretch in STRETCHES]
        table = pd.DataFrame(rows, columns=["contig", "start", "end", "major", "minor"])
        truth.write(table.to_csv(sep="\t", index=False).encode())
    return tumour, normal, reference


def compare(qc: pd.DataFrame, segments: pd.DataFrame) -> pd.DataFrame:
    """The purity, the ploidy, and each planted segment's copies beside those of the one that covers most of it."""
    rows: list[tuple[str, Any, Any]] = [
        (name, planted, qc.loc["tumour", name]) for name, planted in (("purity", PURITY), ("ploidy", PLOIDY))
    ]
    for stretch in STRETCHES:
        own = segments[(segments["sample"] == "tumour") & (segments["contig"] == stretch.contig)]
        found = own.loc[(own["end"].clip(upper=stretch.end) - own["start"].clip(lower=stretch.start)).idxmax()]
        where = f"{stretch.contig}:{stretch.start + 1}-{stretch.end}"
        rows.append((where, "{}+{}".format(*stretch.copies), f"{found['major']}+{found['minor']}"))
    return pd.DataFrame(rows, columns=["tumour", "planted", "found"], dtype=object)

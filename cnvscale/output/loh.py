"""Copy-neutral LOH as whole events, from the segments that calls and gaps cut it into."""

import numpy as np

from cnvscale.arrays import Records, running_total
from cnvscale.genome import Genome
from cnvscale.methods.calls import sizes
from cnvscale.methods.segment.tiling import NO_DATA, is_neutral_loh, joined
from cnvscale.methods.tumour.changes import LARGE_BASES


def neutral_loh(segments: Records, genome: Genome) -> Records:
    """One segment for each run in one share of the cells, across short calls and stretches with no data."""
    own = np.flatnonzero(is_neutral_loh(segments))
    own = own[np.argsort(segments["fraction"][own], kind="stable")]
    pieces, has_both = segments[own], (segments["copies"] == segments["normal_copies"]) & (segments["minor"] > 0)
    with_data, balanced = (
        totals[own[1:]] - totals[own[:-1] + 1]
        for totals in (running_total(sizes(segments) * which) for which in (segments["copies"] != NO_DATA, has_both))
    )
    opens = np.ones(len(own), bool)
    opens[1:] = (np.diff(genome.contig_of(pieces["start"])) != 0) | (np.diff(pieces["fraction"]) != 0)
    opens[1:] |= (with_data >= LARGE_BASES) | (balanced > 0)
    runs = joined(pieces, np.flatnonzero(opens))
    return runs[np.argsort(runs["start"], kind="stable")]

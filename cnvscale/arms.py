"""A genome's chromosome arms, where it is a human build that we know."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Ints
from cnvscale.centromeres import BUILDS
from cnvscale.genome import Genome, match_names

# A count table rounds its contigs' lengths to bins, and may leave out the empty bins of a telomere.
_SLACK_BINS, _MOST_LEFT_OUT = 2, 500_000
_MOST_WHOLE_CONTIGS = 1000  # more than any species has chromosomes; the rest are a draft's scaffolds


class Arms(NamedTuple):
    names: list[str]
    flat: Ints


class _Match(NamedTuple):
    build: str
    contigs: Ints  # for each of the build's chromosomes; -1 if the genome lacks it
    fitting: int  # chromosomes that have the build's length
    distance: int  # bp by which their lengths differ


def _match(genome: Genome, build: str) -> _Match:
    lengths = np.array([length for length, _, _ in BUILDS[build].values()])
    contigs = match_names(list(BUILDS[build]), genome.names)
    # Names such as NC_000001.11 do not say which chromosome they are, but an exact length does.
    same_length = genome.lengths == lengths[:, None]
    contigs = np.where((contigs < 0) & same_length.any(axis=1), same_length.argmax(axis=1), contigs)
    missing, slack = (lengths - genome.lengths[contigs])[contigs >= 0], _SLACK_BINS * genome.bin_size
    fits = (missing >= -slack) & (missing <= max(slack, _MOST_LEFT_OUT))
    return _Match(build, contigs, int(fits.sum()), int(np.abs(missing[fits]).sum()))


def _human_arms(genome: Genome) -> list[tuple[int, int, int, str]]:
    """Contig, start, end and name. The build is the one whose lengths most chromosomes have."""
    best = min((_match(genome, build) for build in BUILDS), key=lambda match: (-match.fitting, match.distance))
    if 2 * best.fitting <= (best.contigs >= 0).sum():
        return []
    arms = []
    for contig, (name, (_, left, right)) in zip(best.contigs.tolist(), BUILDS[best.build].items(), strict=True):
        if contig >= 0:
            first, last = int(genome.origins[contig]), int(genome.lengths[contig])
            arms += [(contig, first, min(left, last), f"{name}p"), (contig, right, last, f"{name}q")]
    return [(contig, start, end, name) for contig, start, end, name in arms if start < end]


def arms_of(genome: Genome, called: Flags) -> Arms:
    """Without the centromeres. The longest called contigs that have no known centromere are one arm each."""
    arms = _human_arms(genome)
    others = np.setdiff1d(np.flatnonzero(called), [contig for contig, *_ in arms])
    longest = others[np.argsort(-genome.lengths[others], kind="stable")[:_MOST_WHOLE_CONTIGS]]
    arms += [(i, int(genome.origins[i]), int(genome.lengths[i]), genome.names[i]) for i in longest.tolist()]
    arms.sort()
    places = np.array([arm[:3] for arm in arms], np.int64).reshape(-1, 3)
    return Arms([name for *_, name in arms], places[:, 1:] + genome.shifts[places[:, :1]])

"""Let the segments follow allele balance as well as depth."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, run_starts, spread, union
from cnvscale.contigs import Roles
from cnvscale.methods.alleles.balance import Balance
from cnvscale.methods.alleles.mosaics import find_mosaics
from cnvscale.methods.alleles.paths import Blocks
from cnvscale.methods.alleles.states import NO_STATES, new_states
from cnvscale.methods.alleles.zygosity import TRIPLOID_IMBALANCE, Assessed, Zygosity, with_runs
from cnvscale.methods.calls import UNKNOWN_MINOR, spans_of
from cnvscale.methods.normalise.karyotype import Karyotype
from cnvscale.methods.normalise.noise import Noise
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.segment.large import LEAST_WINDOWS, LEVEL, Segmentation, remeasured
from cnvscale.methods.segment.windows import Windows
from cnvscale.methods.tumour.allelic import Wanted, fit_tumour, may_be_tumour, with_floor
from cnvscale.methods.tumour.purity import Purity

_TRIPLOID_SCALE = 2 / 3
_SURE_NATS = 100.0


class Joint(NamedTuple):
    """The levels are against the normal copy number."""

    levels: Records
    states: Records
    scale: float  # the depth ratio of that number, against the segments' baseline
    noise: Noise
    purity: Purity | None  # where the states are a tumour's
    zygosity: Zygosity
    floor: float


class _Gridded(NamedTuple):
    blocks: Blocks
    heads: Ints  # of the pieces between the steps of depth and of alleles
    of_windows: Ints  # the block of each window that is used


def _gridded(windows: Windows, found: Segmentation, karyotype: Karyotype, assessed: Assessed) -> _Gridded:
    genome, (*_, edges, costs, labels) = windows.genome, assessed
    block = np.searchsorted(edges, windows.edges[found.used], side="right") - 1
    first = run_starts(block)
    held = block[first]
    starts, stops = edges[held], edges[held + 1]
    middles, at = (starts + stops) // 2, windows.middles[found.used[first]]
    normal = karyotype.copies_at(genome, at).astype(np.int64)
    blocks = Blocks(
        starts,
        stops,
        genome.contig_of_bin(starts),
        normal,
        found.robust.pooled(first),
        Balance(costs[held]),
        found.noise,
    )
    steps = np.sort(np.r_[found.levels["start"], found.levels["stop"]])
    heads = blocks.heads(labels[held], np.searchsorted(steps, middles, side="right"))
    return _Gridded(with_floor(blocks, heads), heads, np.searchsorted(held, block))


def _as_levels(states: Records, blocks: Blocks, scale: float) -> Records:
    levels = np.zeros(len(states), LEVEL)
    levels["start"], levels["stop"] = spans_of(states).T // blocks.noise.bin_size
    sums = blocks.sums.against(scale).pooled(np.searchsorted(blocks.starts, levels["start"]))
    levels["observed"], levels["expected"], levels["bins"] = sums
    levels["altered"], levels["odds"] = states["copies"] != states["normal_copies"], states["odds"]
    levels["reach"] = 2 * np.max(blocks.stops - blocks.starts)
    return levels


def _overlaid(levels: Records, new: Records) -> Records:
    """Levels with others laid over them. What is left of one keeps its depth, unless it is no more than an edge."""
    if not len(new):
        return levels
    taken = union(np.column_stack([new["start"], new["stop"]]))
    free = np.r_[0, taken.ravel(), np.iinfo(np.int64).max].reshape(-1, 2)
    level, gap = spread(
        np.searchsorted(free[:, 1], levels["start"], side="right"), np.searchsorted(free[:, 0], levels["stop"])
    )
    left = levels[level]
    left["start"], left["stop"] = np.maximum(left["start"], free[gap, 0]), np.minimum(left["stop"], free[gap, 1])
    share = (left["stop"] - left["start"]) / (levels["stop"] - levels["start"])[level]
    for name in Sums._fields:
        left[name] *= share
    kept = (share == 1) | (~left["inner"] & (left["stop"] - left["start"] > new["reach"][0]))
    return np.sort(np.r_[left[kept], new], order=["start", "stop"])


def _triploid(blocks: Blocks, found: Segmentation) -> tuple[Records, Records]:
    """The levels and the states. Every level is altered, as even the commonest has three copies."""
    levels, states = found.levels.copy(), new_states(blocks, blocks.heads())
    levels["expected"] *= _TRIPLOID_SCALE
    ratio = levels["observed"] / levels["expected"]
    levels["altered"] = np.abs(ratio - 1) > (1 / _TRIPLOID_SCALE - 1) / 2
    levels["odds"] = _SURE_NATS * (levels["altered"] & ~found.levels["altered"])
    states["copies"], states["minor"] = states["normal_copies"], states["normal_copies"] // 2
    states["fraction"], states["imbalance"] = 1, TRIPLOID_IMBALANCE
    return levels, states


def follow_alleles(
    windows: Windows,
    found: Segmentation,
    karyotype: Karyotype,
    roles: Roles,
    assessed: Assessed,
    wanted: Wanted,
) -> Joint:
    """With no alleles to use, only a tumour whose ploidy is given is fitted."""
    zygosity, genome = assessed.zygosity, windows.genome
    by_depth = Joint(found.levels, NO_STATES, 1.0, found.noise, None, zygosity, 0.0)
    if len(found.used) < LEAST_WINDOWS or (zygosity.unused and not wanted.ploidy):
        return by_depth
    blocks, heads, of_windows = _gridded(windows, found, karyotype, assessed)
    if zygosity.is_triploid:
        levels, states = _triploid(blocks, found)
        return by_depth._replace(levels=levels, states=states, scale=_TRIPLOID_SCALE)

    def around(levels: Floats) -> Noise:
        even = found.robust._replace(observed=found.robust.observed / levels[of_windows].clip(1e-3))
        return remeasured(found.surveyed, even, windows.size, int(np.diff(genome.offsets).max()))

    is_tumour = wanted.is_tumour or (wanted.purity is None and may_be_tumour(blocks, heads))
    if is_tumour and (tumour := fit_tumour(blocks, heads, wanted, around)):
        if zygosity.unused:
            tumour.states["minor"] = UNKNOWN_MINOR
        levels = _as_levels(tumour.states, blocks, tumour.scale)
        return Joint(levels, tumour.states, tumour.scale, tumour.noise, tumour.purity, zygosity, blocks.balance.floor)
    if zygosity.unused:
        return by_depth
    states, runs = find_mosaics(blocks)
    starts, ends = (bins * genome.bin_size for bins in (blocks.starts, blocks.stops))
    zygosity = with_runs(zygosity, runs, starts, ends, genome, roles.autosomes)
    # Both copies of such a chromosome may be one parent's.
    is_disomy = np.isin(np.array(genome.names, object)[genome.contig_of(states["start"])], zygosity.disomies)
    states["minor"][is_disomy] = UNKNOWN_MINOR
    mosaic = _as_levels(states, blocks, 1.0)
    levels = _overlaid(found.levels, mosaic[mosaic["altered"]])
    return Joint(levels, states, 1.0, found.noise, None, zygosity, blocks.balance.floor)

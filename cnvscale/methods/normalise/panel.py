"""What a cohort knows about depth: how each member departs from its expected depth, apart from its variants."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Flags, Floats, Ints, moving_mean, quotient
from cnvscale.methods.normalise.noise import DISTINCT, fit_noise, measured, neighbour_dispersions, trimmed_variance
from cnvscale.methods.normalise.track import EMPTY, Sums, Track
from cnvscale.methods.segment.pieces import partition

# A departure is the root of the depth ratio, less 1. Members' are kept in bytes, in steps of this.
STEP = 0.01
_LEAST_CELL_BASES, _LEAST_CELL_READS = 500, 30
# One or two members that are left beside the carriers of a variant could be the odd ones themselves.
_LEAST_WITNESSES = 3
SMOOTH_CELLS = 9
# One member's rare variant must not make its own place look noisy, so no squared score counts for more.
_MOST_SQUARE = 9.0
_RIDGE = 0.01  # of the mean variance, for members that are copies of each other


@dataclass(frozen=True)
class Panel:
    """Cells of a few bins, side by side."""

    shared: Floats  # steps that most members have
    members: NDArray[np.int8]  # by member and cell: what each has beyond `shared`
    excess: Floats  # how much more variance than elsewhere the members leave unexplained
    sequenced: Flags  # some member has reads here, so it is no gap

    def take(self, cells: Ints | slice) -> "Panel":
        return Panel(*(getattr(self, field.name)[..., cells] for field in fields(self)))


def concatenate(parts: list[Panel]) -> Panel:
    return Panel(*(np.concatenate([getattr(part, field.name) for part in parts], axis=-1) for field in fields(Panel)))


def cell_size(reads_per_bin: float, bin_size: int, span: int) -> int:
    """In bins. It divides the span, the bins that are stored together."""
    least = min(int(np.ceil(max(_LEAST_CELL_BASES / bin_size, _LEAST_CELL_READS / reads_per_bin))), span)
    return next(size for size in range(least, span + 1) if span % size == 0)


def _median_of_known(values: Floats, known: Flags) -> Floats:
    ordered, count = np.sort(np.where(known, values, np.inf), axis=0), known.sum(axis=0)
    middle = np.take_along_axis(ordered, np.array([(count - 1).clip(0) // 2, count // 2]), axis=0).mean(axis=0)
    return np.where(count >= min(_LEAST_WITNESSES, len(values)), middle, np.nan)


def _shared_steps(median: Floats, reads: Floats, cell_bases: int) -> Floats:
    """The median departure, where a piece of it stands out of its own noise; else 0."""
    known = np.flatnonzero(~np.isnan(median))
    shared = np.zeros(len(median))
    if len(known):
        cells = Sums((1 + median[known]) ** 2 * reads[known], reads[known], np.ones(len(known)))
        between = measured(neighbour_dispersions(cells.observed, cells.expected))
        noise = fit_noise(between, float(cells.expected.mean()), 1.0, cell_bases)
        pieces = partition(cells, np.array([0, len(known)]), noise)
        steps = (np.sqrt(pieces.sums.ratio) - 1) * (np.abs(noise.score(pieces.sums)) >= DISTINCT)
        shared[known] = np.repeat(steps, pieces.stops - pieces.starts)
    return shared


def left_by_others(departures: Floats) -> Floats:
    """For each member, what its regression on all the others leaves."""
    products = departures.astype(np.float64) @ departures.T
    ridge = _RIDGE * products.diagonal().mean() + 1e-9
    precision = np.linalg.inv(products + ridge * np.eye(len(products)))
    return (precision / precision.diagonal()[:, None]).astype(np.float32) @ departures


def _excess(left: Floats, known: Flags) -> Floats:
    squares = np.zeros(left.shape[1])
    for row, seen in zip(left, known, strict=True):
        if seen.any():
            variance = trimmed_variance(row[seen][:: seen.sum() // 20_000 + 1])
            squares += np.minimum(row**2 / max(variance, 1e-12), _MOST_SQUARE) * seen
    count = known.sum(axis=0).clip(1)
    # Chance alone spreads a mean of squares by sqrt(2 / count).
    return (squares / count - 1 - 2 * np.sqrt(2 / count)).clip(0)


def member_cells(track: Track, variants: Flags, size: int) -> Floats:
    """A member's observed and expected reads in each cell. It expects none in a cell that a variant touches."""
    starts = np.arange(0, len(variants), size)
    plain = ~np.logical_or.reduceat(variants, starts)
    return np.array([np.add.reduceat(values, starts) * plain for values in (track.observed, track.expected)])


def build_panel(members_cells: list[Floats], cell_bases: int) -> Panel:
    observed, expected = np.stack(members_cells, axis=1)
    known = expected > 0
    departures = np.sqrt(quotient(observed, expected, 1)) - 1
    shared = _shared_steps(_median_of_known(departures, known), expected.sum(axis=0), cell_bases)
    own = ((departures - shared) * known).astype(np.float32)
    # Where a member is not known, it is given what the others predict, or its absence would be a step.
    for _ in range(2):
        smooth = moving_mean(own, SMOOTH_CELLS)
        own = np.where(known, own, smooth - left_by_others(smooth))
    excess = np.maximum(*(_excess(left_by_others(values), known) for values in (own, moving_mean(own, SMOOTH_CELLS))))
    members = np.rint(own / STEP).clip(-127, 127).astype(np.int8)
    sequenced = (observed > 2 * EMPTY * expected).any(axis=0)
    return Panel(shared.astype(np.float16), members, excess.astype(np.float16), sequenced)

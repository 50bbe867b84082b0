"""What a cohort knows about depth: how each member departs from its expected depth, apart from its variants."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cnvscale.arrays import Flags, Floats, Ints, moving_mean, painted, quotient, running_total, true_runs
from cnvscale.methods.normalise.noise import DISTINCT, fit_noise, measured, neighbour_dispersions, trimmed_variance
from cnvscale.methods.normalise.track import EMPTY, Sums, Track
from cnvscale.methods.segment.pieces import partition

# A departure is the root of the depth ratio, less 1. Members' are kept in bytes, in steps of this.
STEP = 0.01
_LEAST_CELL_BASES, _LEAST_CELL_READS = 500, 30
# One or two members that are left beside the carriers of a variant could be the odd ones themselves.
_LEAST_WITNESSES = 3
_MOST_RARE = 1 / 3  # of the members; where more have calls that fit no whole copies, the place is at fault
_UNPREDICTED = 0.5  # the share of a call's departure that the others must leave, for it to be the member's own
_HIGHEST = 1.0  # departure that counts in a regression, or one pile-up would set the weights
SMOOTH_CELLS, WIDE_CELLS = 9, 65  # moving means
_FILLING_ROUNDS = 5
# One member's rare variant must not make its own place look noisy, so no squared score counts for more than this
# many typical ones.
_MOST_SQUARE = 9.0
_MOST_EXCESS = 10_000
_MOST_CELLS = 20_000  # for a variance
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
    squares = np.zeros(left.shape, np.float32)
    for row, seen, out in zip(left, known, squares, strict=True):
        if seen.any():
            out[:] = seen * row**2 / max(trimmed_variance(row[seen][:: seen.sum() // _MOST_CELLS + 1]), 1e-12)
    count = known.sum(axis=0).clip(1)
    typical = np.nan_to_num(_median_of_known(squares, known))
    capped = np.minimum(squares, _MOST_SQUARE * np.maximum(typical, 1))
    # Chance alone spreads a mean of squares by sqrt(2 / count).
    excess: Floats = (capped.sum(axis=0) / count - 1 - 2 * np.sqrt(2 / count)).clip(0, _MOST_EXCESS)
    return excess


class Cells(NamedTuple):
    """A member's, or by member."""

    observed: Floats
    expected: Floats
    sure: Flags  # the three kinds of variant of `cohort.sharing.Variants`
    high: Flags
    low: Flags


def member_cells(track: Track, variants: list[Flags], size: int) -> Cells:
    starts = np.arange(0, len(track.state), size)
    sums = (np.add.reduceat(values, starts) for values in (track.observed, track.expected))
    return Cells(*sums, *(np.logical_or.reduceat(bins, starts) for bins in variants))


def _unpredicted(departures: Floats, calls: Flags) -> Flags:
    """The calls, by member and cell, that the other members do not predict."""
    smooth, own = moving_mean(departures, SMOOTH_CELLS), np.zeros(calls.shape, bool)
    for member, left in enumerate(left_by_others(smooth)):
        runs = true_runs(calls[member])
        before, after = (np.diff(running_total(values)[runs]).ravel() for values in (smooth[member], left))
        own[member] = painted(runs[after * before > _UNPREDICTED * before**2], 0, len(left))
    return own


def _filled_in(own: Floats, known: Flags) -> Floats:
    """Where a member is not known, it is given what the others predict, or its absence would be a step."""
    for _ in range(_FILLING_ROUNDS):
        wide = moving_mean(own, WIDE_CELLS)
        bands = wide, moving_mean(own, SMOOTH_CELLS) - wide
        own = np.where(known, own, sum(band - left_by_others(band) for band in bands))
    return own


def _detail(departures: Floats, in_variant: Flags) -> Floats:
    """Well inside a long variant, a member still shows its fine bias, around the variant's level."""
    inside = moving_mean(in_variant.astype(np.float32), SMOOTH_CELLS) > 1 - 0.5 / SMOOTH_CELLS
    level = moving_mean(departures, SMOOTH_CELLS)
    return quotient(departures - level, 1 + level) * inside


def build_panel(members_cells: list[Cells], cell_bases: int) -> Panel:
    observed, expected, sure, high, low = (np.stack(values) for values in zip(*members_cells, strict=True))
    filled = observed > 2 * EMPTY * expected
    departures = np.sqrt(quotient(observed, expected, 1)) - 1
    own = high | _unpredicted(departures.clip(None, _HIGHEST) * ~sure * ~high, low)
    known = (expected > 0) & ~sure & ~(own & (own.mean(axis=0) <= _MOST_RARE))
    expected = expected * known
    shared = _shared_steps(_median_of_known(departures, known), expected.sum(axis=0), cell_bases)
    beyond = (departures - shared).clip(-_HIGHEST, _HIGHEST).astype(np.float32)
    own = _filled_in(beyond * known, known) + _detail(beyond, ~known & filled)
    excess = np.maximum(*(_excess(left_by_others(values), known) for values in (own, moving_mean(own, SMOOTH_CELLS))))
    members = np.rint(own / STEP).clip(-127, 127).astype(np.int8)
    return Panel(shared.astype(np.float16), members, excess.astype(np.float16), filled.any(axis=0))

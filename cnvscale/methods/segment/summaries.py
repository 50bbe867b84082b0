"""What the segments say of given stretches, such as genes and chromosome arms."""

import numpy as np

from cnvscale.arrays import (
    Flags,
    Floats,
    Ints,
    Records,
    best_of_each,
    quotient,
    run_lengths,
    run_starts,
    run_sums,
    weighted_quantile,
)
from cnvscale.methods.calls import UNKNOWN_MINOR, overlapping, sizes
from cnvscale.methods.segment.tiling import NO_DATA, no_data_segments
from cnvscale.methods.tumour.changes import LARGE_BASES

_LEAST_DATA = 0.1  # of an arm, for a call; the scraps of an acrocentric short arm are less
_ROUNDING = 0.001  # of a purity, as it is kept


class Cover:
    """The segments with data over each of some stretches, which may overlap each other."""

    def __init__(self, stretches: Records, segments: Records) -> None:
        segments = segments[segments["copies"] != NO_DATA]
        self.stretches = stretches
        self._owner, segment, self._bases = overlapping(stretches, segments)
        self.pieces = segments[segment]

    def _sum(self, values: Floats | Flags) -> Floats:
        return np.bincount(self._owner, values * self._bases, len(self.stretches)).astype(np.float64)

    def mean(self, values: Floats | Flags) -> Floats:
        """Of a value for each piece, over the bases where it is known. NaN if there is none."""
        known = ~np.isnan(values)
        return quotient(self._sum(np.where(known, values, 0)), self._sum(known), np.nan)

    @property
    def data_share(self) -> Floats:
        return self._sum(np.ones(len(self.pieces))) / sizes(self.stretches)

    @property
    def counts(self) -> Ints:
        return np.bincount(self._owner, minlength=len(self.stretches))

    def extreme_copies(self, sign: int) -> Ints:
        """The most copies if the sign is 1, and the least if it is -1."""
        copies: Ints = self._first(np.arange(len(self.pieces)), -sign * self.pieces["copies"])["copies"]
        return copies

    def typical(self) -> Records:
        """A segment for each stretch: the commonest copies, their commonest minor copies, and the mean ratio."""
        chosen = np.arange(len(self.pieces))
        for name in "copies", "minor":
            chosen = self._commonest(chosen, self.pieces[name])
        typical = self._first(chosen, -self._bases)
        typical["start"], typical["end"] = self.stretches["start"], self.stretches["end"]
        typical["ratio"] = self.mean(self.pieces["ratio"])
        return typical

    def _first(self, among: Ints, key: Ints) -> Records:
        """For each stretch, its piece with the least key."""
        best = among[best_of_each(self._owner[among], key[among])]
        found = no_data_segments(len(self.stretches))
        found[self._owner[best]] = self.pieces[best]
        return found

    def _commonest(self, among: Ints, values: Ints) -> Ints:
        """The pieces that have the value which covers most of their stretch; the lower one in a tie."""
        among = among[np.lexsort((values[among], self._owner[among]))]
        heads = run_starts(self._owner[among], values[among])
        wins = np.zeros(len(heads), bool)
        wins[best_of_each(self._owner[among[heads]], -run_sums(self._bases[among], heads))] = True
        winners: Ints = among[np.repeat(wins, run_lengths(heads, len(among)))]
        return winners


def median_copies(segments: Records, otherwise: int) -> int:
    """By length, and one at least."""
    known = segments[segments["copies"] != NO_DATA]
    return max(round(weighted_quantile(known["copies"], sizes(known).astype(float))), 1) if len(known) else otherwise


def changed_shares(arms: Cover, sets: float) -> tuple[Floats, Floats]:
    """The shares gained and lost, against `sets` times the normal copies.

    Where that is no whole number, as for a triploid tumour's single X, both nearest numbers are neutral.
    """
    change = arms.pieces["copies"] - (sets * arms.pieces["normal_copies"].astype(float)).round(6)
    return arms.mean(change >= 1), arms.mean(change <= -1)


def loh_share(arms: Cover) -> Floats:
    """The share with no copy of one parent's chromosome. NaN where the alleles tell nothing."""
    told = (arms.pieces["minor"] != UNKNOWN_MINOR) & (arms.pieces["normal_copies"] >= 2)
    return np.where(arms.mean(told) > 0, arms.mean(told & (arms.pieces["minor"] == 0)), np.nan)


def arm_calls(arms: Cover, gained: Floats, lost: Floats) -> Floats:
    """1 where most of an arm is gained, -1 where most is lost, and else 0. NaN where too little has data."""
    return np.where(arms.data_share >= _LEAST_DATA, (gained > 0.5).astype(float) - (lost > 0.5), np.nan)


def doubled_share(cover: Cover) -> Floats:
    """The share with two copies or more from one parent, of what the alleles tell."""
    major = cover.pieces["copies"] - cover.pieces["minor"]
    return cover.mean(np.where(cover.pieces["minor"] == UNKNOWN_MINOR, np.nan, major >= 2))


def has_odd_copies(segments: Records) -> bool:
    """Of either parent's chromosome, and over more than short calls cover."""
    known = segments[segments["minor"] != UNKNOWN_MINOR]
    return bool(sizes(known) @ ((known["copies"] | known["minor"]) % 2) >= LARGE_BASES)


def is_subclonal(segments: Records, purity: float) -> Flags:
    fewer: Flags = segments["fraction"] < purity - _ROUNDING
    return fewer


def tumour_copies(segments: Records, purity: float) -> Floats:
    """The mean of all tumour cells. Only depth tells the copies of those outside a subclone."""
    by_depth = segments["normal_copies"] * (1 + (segments["ratio"] - 1) / purity)
    return np.where(is_subclonal(segments, purity), by_depth.clip(0), segments["copies"])


def minor_of(calls: Records, segments: Records) -> Ints:
    """That of the segment with a call's copies which overlaps it most."""
    call, segment, bases = overlapping(calls, segments)
    alike = np.flatnonzero(calls["copies"][call] == segments["copies"][segment])
    best, minor = alike[best_of_each(call[alike], -bases[alike])], np.full(len(calls), UNKNOWN_MINOR)
    minor[call[best]] = segments["minor"][segment[best]]
    return minor

"""How many fragments show a junction."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln

from cnvscale.arrays import Floats, Ints, Records
from cnvscale.methods.calls import DISPERSED, sizes

# A read shows a junction if at least this much of it lies on each side; aligners seed on about 20 bases and want more.
_ANCHOR = 28
# The count varies by about a third with the sequence around the junction. One in ten lies in a repeat that hides
# any share of its reads.
_SHAPE, _HIDDEN_SHARE = 8.0, 0.1


@dataclass(frozen=True)
class Library:
    limits: Ints  # per read group: the longest normal insert, and the median one
    read_length: float  # 0 for a count table
    insert: float
    reads_per_fragment: float

    def pair_share(self, calls: Records) -> Floats:
        """The share of the pairs across each event that it makes discordant."""
        longest, median = self.limits.max(axis=0)
        if not longest:
            return np.zeros(len(calls))
        # The limit lies six spreads above the median; a logistic curve of this width is close to a normal law's.
        return np.where(calls["kind"] == DISPERSED, 1, expit(10 * (sizes(calls) / (longest - median) - 1)))

    def fragments_per_copy(self, calls: Records, reads_per_base: float) -> Floats:
        """For each event, given the reads that one copy adds."""
        by_splits = max(self.reads_per_fragment * (self.read_length - 2 * _ANCHOR), 1)
        by_pairs = max(self.insert - 2 * _ANCHOR - by_splits, 0) * self.pair_share(calls)
        junctions = np.where(calls["kind"] == DISPERSED, 2, 1)
        return reads_per_base / self.reads_per_fragment * (by_splits + by_pairs) * junctions


def _negative_binomial(count: Floats, mean: Floats, shape: float) -> Floats:
    ways = gammaln(count + shape) - gammaln(shape) - gammaln(count + 1)
    return ways + count * np.log(mean / (mean + shape)) + shape * np.log(shape / (mean + shape))


def count_likelihood(fragments: Ints, mean: Floats) -> Floats:
    """The log chance that so many fragments show a real junction."""
    count, mean = fragments.astype(np.float64), np.maximum(mean, 1e-9)
    plain, hidden = _negative_binomial(count, mean, _SHAPE), _negative_binomial(count, mean / 2, 1)
    return np.logaddexp(np.log(1 - _HIDDEN_SHARE) + plain, np.log(_HIDDEN_SHARE) + hidden)


def copies_from_fragments(fragments: Ints, per_copy: Floats) -> tuple[Floats, Floats]:
    """The copies that carry a junction, and the variance of that."""
    copies = fragments / per_copy
    return copies, (fragments + 1) / per_copy**2 + copies**2 / _SHAPE

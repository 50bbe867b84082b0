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
_NEVER_SPLIT = 0.05  # junctions with bases inserted, or a long homology
_PRIOR_FRAGMENTS = 30  # what the prediction weighs against the sample's own events
_AMPLICON = 4  # copies gained; one such would outweigh all other events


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

    def reaches(self, calls: Records) -> tuple[Floats, Floats]:
        """For each event, the bases over which a read that starts there shows it as a split, or else as a pair."""
        by_splits = max(self.read_length - 2 * _ANCHOR, 1)
        by_pairs = max((self.insert - 2 * _ANCHOR) / self.reads_per_fragment - by_splits, 0) * self.pair_share(calls)
        junctions = np.where(calls["kind"] == DISPERSED, 2.0, 1.0)
        return by_splits * junctions, by_pairs * junctions


@dataclass(frozen=True)
class JunctionModel:
    library: Library
    reads_per_base: float  # of one copy
    splits: float = 1.0  # fragments seen over those predicted, as aligners differ in how many they give away
    pairs: float = 1.0

    def _by_kind(self, calls: Records) -> tuple[Floats, Floats]:
        splits, pairs = (reach * self.reads_per_base for reach in self.library.reaches(calls))
        # A fragment whose split the aligner misses may still be a discordant pair.
        missed = splits * max(1 - self.splits, 0) * self.library.pair_share(calls)
        return splits * self.splits, (pairs + missed) * self.pairs

    def per_copy(self, calls: Records) -> Floats:
        return np.add(*self._by_kind(calls))

    def likelihoods(self, calls: Records, steps: Floats) -> Floats:
        """By call and step in copies: the log chance of its number of fragments, and that one is split or none."""
        splits, pairs = self._by_kind(calls)
        no_split = _NEVER_SPLIT + (1 - _NEVER_SPLIT) * (pairs / (splits + pairs)) ** calls["fragments"]
        kind = np.log(np.where(calls["splits"] > 0, 1 - no_split + _NEVER_SPLIT, no_split))
        logs: Floats = count_likelihood(calls["fragments"][:, None], (splits + pairs)[:, None] * steps) + kind[:, None]
        return logs


def fit_junctions(
    library: Library, reads_per_base: float, calls: Records, posterior: Floats, steps: Floats
) -> JunctionModel:
    """From the candidates' chances of each step."""
    copies = posterior @ steps
    ordinary = copies < _AMPLICON
    chance, copies = posterior.sum(axis=1) * ordinary, copies * ordinary

    def seen_over_due(seen: Ints, due: Floats) -> float:
        return float((chance @ seen + _PRIOR_FRAGMENTS) / (copies @ due + _PRIOR_FRAGMENTS))

    splits = seen_over_due(calls["splits"], library.reaches(calls)[0] * reads_per_base)
    pairs = JunctionModel(library, reads_per_base, splits)._by_kind(calls)[1]
    return JunctionModel(library, reads_per_base, splits, seen_over_due(calls["fragments"] - calls["splits"], pairs))


def _negative_binomial(count: Floats, mean: Floats, shape: float) -> Floats:
    ways = gammaln(count + shape) - gammaln(shape) - gammaln(count + 1)
    logs: Floats = ways + count * np.log(mean / (mean + shape)) + shape * np.log(shape / (mean + shape))
    return logs


def count_likelihood(fragments: Ints, mean: Floats) -> Floats:
    """The log chance that so many fragments show a real junction."""
    count, mean = fragments.astype(np.float64), np.maximum(mean, 1e-9)
    plain, hidden = _negative_binomial(count, mean, _SHAPE), _negative_binomial(count, mean / 2, 1)
    logs: Floats = np.logaddexp(np.log(1 - _HIDDEN_SHARE) + plain, np.log(_HIDDEN_SHARE) + hidden)
    return logs

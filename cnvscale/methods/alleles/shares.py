"""What the reads of a SNP say about the share of each parent's chromosome around it.

The *imbalance* is how far those shares lie from a half: 0 with one copy of each, and a half where one is gone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, gammaln

from cnvscale.arrays import Flags, Floats, Ints, Records, run_starts, spread
from cnvscale.methods.alleles.snps import MIN_ALT_SHARE, least_alt

IMBALANCES = np.linspace(0, 0.5, 51)
_MOST_READS = 200  # beyond this, a site's own bias outweighs counting
_MOST_THIRD_BASES = 0.1  # of the reads; more come from other places
_LEAST_SHARE = 0.002  # errors leave no allele without reads
# The shares of the other base where the parents agree: both have it, or it is an error, a mutation or a stranger's.
_HOMOZYGOUS, _STRAY = np.array([0.998, 0.99, 0.97]), np.array([0.01, 0.03, 0.08])
_LEAST_WEIGHT = 0.005  # of a kind of site
_FIT_ROUNDS = 20
_TELLING = IMBALANCES <= 0.45  # further out, a heterozygous site looks homozygous
_SITE_SPREAD = 0.03  # by which mapping moves a site's share
_APART = 3.5  # spreads from a half, beyond which a site is not plainly heterozygous
_PRIOR_READS = 1000  # what no preference for the reference weighs against the sample's own


class Counts(NamedTuple):
    """The distinct pairs of counts among some SNPs."""

    ref: Ints
    alt: Ints
    pair: Ints  # for each SNP

    @property
    def sites(self) -> Ints:
        return np.bincount(self.pair, minlength=len(self.ref))


@dataclass(frozen=True)
class SnpModel:
    preference: float  # reads of the other base over those of the reference's, with as many copies of each
    weights: Floats  # of the kinds of site: heterozygous, then the columns of `_other_kinds`

    @property
    def heterozygous(self) -> float:
        return float(self.weights[0])


def depth_of(snps: Records) -> Ints:
    depth: Ints = snps["ref"].astype(np.int64) + snps["alt"]
    return depth


def usable(snps: Records) -> Records:
    """Those that the scan would keep, whatever they came from, and that have two alleles at most."""
    depth = depth_of(snps)
    return snps[(snps["alt"] >= least_alt(depth)) & (snps["other"] <= 1 + _MOST_THIRD_BASES * depth)]


def is_heterozygous(snps: Records) -> Flags:
    """With one copy of each parent's chromosome: the rarer base is likelier half of the reads than a stray share."""
    depth, rarer = depth_of(snps), np.minimum(snps["ref"], snps["alt"])
    nats = depth * np.log(0.5) - rarer * np.log(MIN_ALT_SHARE) - (depth - rarer) * np.log1p(-MIN_ALT_SHARE)
    near_half = depth / 2 - rarer <= _APART * np.sqrt(depth / 4 + (_SITE_SPREAD * depth) ** 2)
    both: Flags = (nats > 0) & near_half & (rarer > 1) & (snps["alt"] >= least_alt(depth))
    return both


def counts_of(snps: Records) -> Counts:
    scale = np.minimum(_MOST_READS / depth_of(snps).clip(1), 1)
    ref, alt = np.floor(snps["ref"] * scale).astype(np.int64), np.ceil(snps["alt"] * scale).astype(np.int64)
    keys = ref * (_MOST_READS + 2) + alt
    seen = np.bincount(keys) > 0
    return Counts(*np.divmod(np.flatnonzero(seen), _MOST_READS + 2), (np.cumsum(seen) - 1)[keys])


def binomial(counts: Counts, shares: Floats) -> Floats:
    """By pair and share of the other base: the chance of the counts, given their sum."""
    ref, alt = counts.ref[:, None], counts.alt[:, None]
    ways = gammaln(ref + alt + 1) - gammaln(ref + 1) - gammaln(alt + 1)
    chances: Floats = np.exp(ways + alt * np.log(shares) + ref * np.log1p(-shares))
    return chances


def _kept(counts: Counts, shares: Floats) -> Floats:
    """By pair and share: the chance that a site of that depth has enough reads of the other base to be listed."""
    depths, which = np.unique(counts.ref + counts.alt, return_inverse=True)
    chances: Floats = bdtrc(least_alt(depths)[:, None] - 1, depths[:, None], shares)[which]
    return chances


def _heterozygous(counts: Counts, preference: float) -> tuple[Floats, Floats]:
    """By pair and imbalance: the chance of the counts, and of being listed. Either parent may have the other base."""
    copies = np.r_[0.5 - IMBALANCES, 0.5 + IMBALANCES]
    shares = (preference * copies / (preference * copies + 1 - copies)).clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    chances, kept = (
        values.reshape(-1, 2, len(IMBALANCES)).mean(axis=1)
        for values in (binomial(counts, shares), _kept(counts, shares))
    )
    return chances, kept


def _other_kinds(counts: Counts) -> Floats:
    """By pair and kind, given that the site is listed. The last kind is a collapsed repeat, with any share."""
    shares = np.r_[_HOMOZYGOUS, _STRAY]
    return np.column_stack([binomial(counts, shares) / _kept(counts, shares), 1 / (counts.ref + counts.alt + 1)])


def fit_weights(chances: Floats, sites: Ints, weights: Floats) -> Floats:
    """The shares of a mixture's kinds, from the chance of each pair of counts under each."""
    for _ in range(_FIT_ROUNDS):
        weights = weights * ((sites / (chances @ weights)) @ chances) / sites.sum()
    return weights


def fit_snps(snps: Records) -> SnpModel:
    """From some usable SNPs from all over the genome."""
    if not len(snps):
        return SnpModel(1.0, np.r_[0, np.ones(len(_HOMOZYGOUS) + len(_STRAY) + 1)])
    counts = counts_of(snps)
    middling = counts.sites * (3 * np.minimum(counts.ref, counts.alt) >= np.maximum(counts.ref, counts.alt))
    middling *= counts.ref >= least_alt(counts.ref + counts.alt)
    preference = float((middling @ counts.alt + _PRIOR_READS) / (middling @ counts.ref + _PRIOR_READS))
    (chances, kept), others = _heterozygous(counts, preference), _other_kinds(counts)
    # What the counts leave open stays with the heterozygous sites, which start with most of the weight.
    start = np.r_[np.ones(_TELLING.sum()), np.ones(others.shape[1])]
    weights = fit_weights(np.c_[(chances / kept)[:, _TELLING], others], counts.sites, start / start.sum())
    weights = np.r_[weights[: _TELLING.sum()].sum(), weights[_TELLING.sum() :]].clip(_LEAST_WEIGHT)
    return SnpModel(preference, weights / weights.sum())


def log_likelihoods(snps: Records, model: SnpModel, starts: Ints, ends: Ints) -> tuple[Floats, Ints]:
    """By flat interval and imbalance, from usable SNPs in order. Also the SNPs in each interval."""
    first, last = np.searchsorted(snps["at"], starts), np.searchsorted(snps["at"], ends)
    (owner, index), sums = spread(first, last), np.zeros((len(starts), len(IMBALANCES)), np.float32)
    if len(index):
        counts, het, others = counts_of(snps[index]), model.heterozygous, model.weights[1:]
        chances, kept = _heterozygous(counts, model.preference)
        logs = np.log((het * chances + (_other_kinds(counts) @ others)[:, None]) / (het * kept + others.sum()))
        heads = run_starts(owner)
        sums[owner[heads]] = np.add.reduceat((logs - logs[:, :1]).astype(np.float32)[counts.pair], heads)
    return sums, last - first

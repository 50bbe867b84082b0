"""The share of a sample's reads that are another person's, from its homozygous sites."""

import numpy as np

from cnvscale.arrays import Records
from cnvscale.methods.alleles.shares import binomial, counts_of, depth_of, fit_weights

_SHARES = np.r_[0, np.geomspace(0.002, 0.4, 54)]
# Where a person has two other bases, a stranger's chromosome has the reference's a third of the time, as alleles have
# a frequency f in proportion to 1 / f. Relatives have it less often, and people of the reference's own kin more.
_USUAL = 1 / 3
_HAS_REFERENCE = np.array([0.2, 0.26, _USUAL, 0.42, 0.55, 0.75, 1.0])
# How far one chromosome that has it makes the other likelier to: a quarter, if frequencies differ as above.
_KINSHIPS = np.array([0, 0.25])
_UNUSUAL_NATS = 10.0  # the spread of the reads tells far less surely than their mean
_OTHER_SHARES = np.array([0.08, 0.3, 0.4, 0.5, 0.6, 0.7])  # at sites of errors, and heterozygous ones
_MOST_REFERENCE = 0.2  # of the reads of a site that looks homozygous
_LEAST_SITES, _LEAST_HOMOZYGOUS = 200, 0.1  # a file with a smaller share lists only heterozygous sites
_LEAST_ERROR = 2e-4
_ROUNDS = 3  # the share and the weights of the kinds of site depend on each other


def contamination(snps: Records) -> float | None:
    """From usable SNPs where the sample has both parents' chromosomes. None if too few are homozygous.

    The stranger has none, one or two copies of the reference's base at such a site. The mean of those reads gives the
    share if his genotypes are the usual ones, and their spread gives it in any case.
    """
    plain = snps[snps["ref"] <= _MOST_REFERENCE * depth_of(snps)]
    if len(plain) < max(_LEAST_SITES, _LEAST_HOMOZYGOUS * len(snps)):
        return None
    # An error gives the reference's base as often as each of the two others.
    error = max(plain["other"].sum() / 2 / depth_of(plain).sum(), _LEAST_ERROR)
    first = np.tile(_HAS_REFERENCE, len(_KINSHIPS))
    second = first + (1 - first) * _KINSHIPS.repeat(len(_HAS_REFERENCE))
    genotypes = np.array([1 - first * (2 - second), 2 * first * (1 - second), first * second])
    surprise = _UNUSUAL_NATS * (first != _USUAL)
    counts = counts_of(snps)
    by_genotype = binomial(counts, (1 - error - np.outer(_SHARES, [0, 0.5, 1])).ravel())
    homozygous = (by_genotype.reshape(-1, len(genotypes)) @ genotypes).reshape(len(counts.ref), -1)
    others = np.c_[binomial(counts, _OTHER_SHARES), 1 / (counts.ref + counts.alt + 1)]
    kinds, best = np.c_[homozygous.mean(axis=1), others], 0
    for _ in range(_ROUNDS):
        weights = fit_weights(kinds, counts.sites, np.full(kinds.shape[1], 1 / kinds.shape[1]))
        fits = counts.sites @ np.log(weights[0] * homozygous + (others @ weights[1:])[:, None])
        best = int((fits.reshape(len(_SHARES), -1) - surprise).argmax())
        kinds[:, 0] = homozygous[:, best]
    return float(_SHARES[best // len(first)])

"""Across samples: merge calls into sites, and fit whole copy numbers and one shared depth bias at each."""

import numpy as np

from cnvscale.arrays import Array, quotient, run_starts, softmax
from cnvscale.methods.calls import confidence, is_gain, overlapping, sizes

_BIASES = np.exp(np.linspace(np.log(0.25), np.log(3), 51))
# Most sites have next to no bias; the rest can have any.
_BIAS_PRIOR = np.log(0.8 * softmax(-0.5 * (np.log(_BIASES) / 0.05) ** 2)[0] + 0.2 / len(_BIASES))
_STEPS = np.arange(-2, 5)
_FIT_SAMPLES = 100
_SAME_SITE = 0.6
# No artefact that samples share is this long.
LONGEST_ARTEFACT = 500_000


def merge_sites(calls: Array) -> Array:
    """One site for calls of one direction that mostly overlap. A weak call makes one only with another.

    The order of the calls does not matter.
    """
    best_first = (-calls["quality"], calls["fragments"] == 0, ~calls["precise"], calls["filters"] > 0)
    calls = calls[np.lexsort((calls["site"], calls["kind"], *best_first, calls["end"], calls["start"], is_gain(calls)))]
    heads = run_starts(is_gain(calls), calls["start"], calls["end"])
    calls, votes = calls[heads], np.diff(np.r_[heads, len(calls)])
    order = np.lexsort((-calls["quality"], -votes, calls["fragments"] == 0, ~calls["precise"], calls["filters"] > 0))
    calls, votes = calls[order], votes[order]

    # In rounds, so that the work grows with the calls and not with their pairs: the best call of each
    # neighbourhood and size leads, and takes in those that match it.
    leader = np.full(len(calls), -1)
    octave = np.log2(sizes(calls)).astype(np.int64)
    cell = (((calls["start"] + calls["end"]) >> (octave + 1)) * 64 + octave) * 2 + is_gain(calls)
    while len(free := np.flatnonzero(leader < 0)):
        heads = free[np.sort(np.unique(cell[free], return_index=True)[1])]
        i, j = _same_site(calls[heads], calls[heads])
        heads = np.delete(heads, i[j < i])
        i, j = _same_site(calls[free], calls[heads])
        best = np.full(len(free), len(heads))
        np.minimum.at(best, i, j)
        leader[free] = np.r_[heads, -1][best]

    heads = np.unique(leader)
    sites, site = calls[heads], np.searchsorted(heads, leader)
    rough = sites["fragments"] == 0
    for name in "start", "end":
        order = np.lexsort((calls[name], site))
        total = np.cumsum(votes[order])
        ends = total[np.r_[run_starts(site[order])[1:], len(order)] - 1] if len(order) else total
        middle = np.searchsorted(total, (np.r_[0, ends][:-1] + ends + 1) // 2)
        sites[name] = np.where(rough & ~sites["precise"], calls[name][order][middle], sites[name])
    return sites[(sites["filters"] == 0) | (np.bincount(site, votes, len(sites)) > 1)]


def _same_site(calls: Array, others: Array) -> tuple[Array, Array]:
    i, j, overlap = overlapping(calls, others)
    same = (overlap >= _SAME_SITE * np.maximum(sizes(calls)[i], sizes(others)[j])) & (
        is_gain(calls)[i] == is_gain(others)[j]
    )
    return i[same], j[same]


MEASURE = np.dtype(
    [
        ("reads", "f4"),  # observed and expected, each over the dispersion, so that they are as good as Poisson
        ("expected", "f4"),
        ("normal_copies", "u1"),
        ("joined", "?"),  # whether the sample's own junction reads show the site
    ]
)
GENOTYPE = np.dtype(
    [("copies", "i2"), ("quality", "u1"), ("normal_copies", "u1"), ("odds", "f2"), ("support", "f2"), ("ratio", "f2")]
)


def _likelihoods(measures: Array, gain: Array, bias: Array) -> Array:
    """By sample, site, bias and step."""
    normal = measures["normal_copies"][..., None, None].clip(1).astype(np.float32)
    copies = normal + _STEPS.astype(np.float32)
    means = np.maximum(copies / normal, 0.02) * bias[..., None].astype(np.float32)
    reads, expected = measures["reads"][..., None, None], measures["expected"][..., None, None]
    along = np.where(gain[:, None, None], _STEPS > 0, _STEPS < 0)
    unshown = measures["joined"][..., None, None] & ~along
    return reads * np.log(means) - expected * means - np.float32(8) * unshown - np.float32(1e30) * (copies < 0)


def _priors(frequency: Array, gain: Array, normal: Array) -> Array:
    """Hardy and Weinberg's shares of each step, with room for other alleles."""
    steps = np.where(gain[:, None, None], _STEPS, -_STEPS)
    frequency, haploid = frequency[..., None], (normal == 1)[..., None, None]
    two = (
        (steps == 0) * (1 - frequency) ** 2
        + (steps == 1) * 2 * frequency * (1 - frequency)
        + (steps == 2) * frequency**2
    )
    one = (steps == 0) * (1 - frequency) + (steps == 1) * frequency
    return np.log(np.where(haploid, one, two) + 0.003 * frequency * (steps > 0) + 1e-4).astype(np.float32)


def _fit_frequency(likelihoods: Array, gain: Array, normal: Array) -> tuple[Array, Array]:
    """The allele frequency and the log likelihood, by site and bias."""
    alleles = (np.where(gain[:, None, None], _STEPS, -_STEPS)).clip(0, 2).astype(np.float32)
    frequency = np.full(likelihoods.shape[1:3], 0.2)
    for _ in range(4):
        shares, fits = softmax(likelihoods + _priors(frequency, gain, normal))
        carried = np.minimum((shares * alleles).sum(axis=-1), normal[..., None]).sum(axis=0)
        frequency = (carried + 0.3) / (normal.clip(0, 2).sum(axis=0)[:, None] + 1)
    return frequency.clip(0, 0.999), fits.sum(axis=0)


def genotype(measures: Array, sites: Array, panel: Array, *, shared_bias: bool) -> Array:
    """Genotypes of samples by sites; copies is -1 where a sample has no depth to tell by.

    `panel` tells which samples have whole copy numbers in all their cells. They decide the bias and the priors.
    """
    gain = is_gain(sites)
    fitted = measures[panel][:: panel.sum() // _FIT_SAMPLES + 1]
    bias = np.ones(len(sites))
    if shared_bias:
        frequency, fits = _fit_frequency(_likelihoods(fitted, gain, _BIASES), gain, fitted["normal_copies"])
        # Depth alone cannot tell a change in everyone from a bias; junction reads and sheer size can.
        real = (sizes(sites) > LONGEST_ARTEFACT) | (2 * fitted["joined"].sum(axis=0) > len(fitted))
        fits -= 10 * frequency * ~real[:, None]  # common variants are rarer than biases
        near_one = np.abs(np.log(_BIASES)) < 0.15
        # Nor may a bias be invoked to make most samples carriers: half the depth and twice the copies fits anything.
        fits = np.where((real[:, None] | (frequency > 0.55)) & ~near_one, -np.inf, fits + _BIAS_PRIOR)
        bias = _BIASES[fits.argmax(axis=1)]
    likelihoods = _likelihoods(measures, gain, bias[:, None])
    frequency = _fit_frequency(likelihoods[panel], gain, measures["normal_copies"][panel])[0]
    posterior = (likelihoods + _priors(frequency, gain, measures["normal_copies"]))[:, :, 0].astype(np.float64)
    shares = softmax(posterior)[0]
    along = np.where(gain[:, None], _STEPS > 0, _STEPS < 0)
    odds = softmax(np.where(along, posterior, -1e30))[1] - softmax(np.where(along, -1e30, posterior))[1]

    table = np.zeros(measures.shape, GENOTYPE)
    normal = table["normal_copies"] = measures["normal_copies"]
    ratio = quotient(measures["reads"], measures["expected"] * bias, np.nan)
    step = _STEPS[shares.argmax(axis=-1)]
    copies = np.where((step == _STEPS[0]) | (step == _STEPS[-1]), np.rint(ratio * normal), normal + step)
    table["copies"] = np.where(np.isnan(ratio), -1, np.nan_to_num(copies).clip(0, 30_000))
    table["quality"] = confidence(shares) * ~np.isnan(ratio)
    table["odds"], table["ratio"] = odds.clip(-200, 200), ratio.clip(None, 60_000)
    own = likelihoods[:, :, 0].astype(np.float64)
    table["support"] = (np.where(along, own, -1e30).max(axis=-1) - own[..., _STEPS == 0][..., 0]).clip(-200, 200)
    return table

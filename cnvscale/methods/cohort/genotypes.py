"""Every sample's genotype at every site, from its depth, its junction reads and the allele's frequency."""

import numpy as np

from cnvscale.arrays import Flags, Floats, Records, quotient, softmax
from cnvscale.methods.calls import confidence, is_gain, signs, sizes
from cnvscale.methods.events.library import count_likelihood
from cnvscale.methods.events.tails import log_t
from cnvscale.methods.normalise.noise import LEVEL_ERROR
from cnvscale.methods.normalise.track import STRAYS

# A sample's state is its step along the site's direction, in copies per cell: the other way, none, mosaic, or whole.
_STATES = np.array([-2, -1, 0, 0.125, 0.25, 0.5, 1, 2, 3, 4])
_CARRIER, _MOSAIC = _STATES > 0, (_STATES > 0) & (_STATES < 1)
_OTHER_STATE, _FURTHER_COPY = 1e-4, 3e-3  # their prior; the second is for each carried chromosome
_HEAVINESS = np.array(1 / 6)  # of the tail of depth, at sites that have passed a sample's own tail already
_STRAY_FRAGMENT = 0.003  # the chance of one at a known junction that the sample lacks; each further one, its root
_BIASES = np.r_[np.geomspace(0.25, 3, 51), np.geomspace(3.3, 30, 16)]
# Most sites have next to no bias; the rest can have any.
_NO_BIAS, _NO_BIAS_SPREAD = 0.8, 0.05
_BIAS_PRIOR = np.log(
    _NO_BIAS * softmax(-0.5 * (np.log(_BIASES) / _NO_BIAS_SPREAD) ** 2)[0] + (1 - _NO_BIAS) / len(_BIASES)
)
# Among short stretches, a bias is commoner than a variant that everyone has: by this many nats.
_COMMON_VARIANT, LONGEST_ARTEFACT = 10.0, 500_000
_FIT_SAMPLES = 100  # more would add nothing to a bias but time
_FITS, _NEARLY_ALL = 2.5, 0.8  # standard errors; share of the samples
_MISMAPPED = 0.06  # in depth ratio: common deletions often lie between repeats, whose reads blur their levels
_EXACT_COPIES = 0.2
_MULTIALLELIC_BASES = 10_000  # in a shorter stretch, depth cannot tell high copy numbers from a pile
_MOST_FREQUENT = 0.55  # an allele that depth alone is believed to show beside a bias
_MOST_NATS = 200
MOST_COPIES = 30_000

GENOTYPE = np.dtype(
    [
        ("copies", "i2"),  # -1 if not known
        ("changed", "i2"),  # copies that this allele adds or takes; 0 if the sample lacks it
        ("fraction", "f2"),
        ("quality", "u1"),
        ("normal_copies", "u1"),
        ("splits", "u2"),
        ("pairs", "u2"),
        ("odds", "f2"),  # of carrying it, in nats
        ("support", "f2"),  # the part of that which the sample's own reads give
        ("ratio", "f2"),
        ("error", "f2"),
    ]
)


def _depth_likelihoods(measures: Records, sites: Records, bias: Floats) -> Floats:
    """By sample, site, bias and state."""
    cell = measures[..., None, None]
    level = cell["background"] + (signs(sites)[:, None, None] * _STATES).astype(np.float32) / cell[
        "normal_copies"
    ].clip(1)
    root = np.sqrt(np.maximum(level, STRAYS) * bias[..., None].astype(np.float32))
    variance = quotient(np.float32(0.25), cell["precision"], 1e6) + (LEVEL_ERROR / 2) ** 2
    misses = np.sqrt(np.maximum(cell["ratio"], STRAYS)) - root
    misses *= (_STATES[-1] > _STATES) | (misses * signs(sites)[:, None, None] < 0)  # the last state is "or more"
    fits = log_t(misses / np.sqrt(variance), np.array(1.0), _HEAVINESS)
    return np.where((level > -0.25) | (_STATES == 0), fits, -_MOST_NATS)


def _junction_likelihoods(measures: Records, sites: Records) -> Floats:
    """By sample, site and state. How well a site's junction shows is learned from those who have called it."""
    steps = np.abs(measures["ratio"] - measures["background"]).clip(0.5, 2) * measures["normal_copies"]
    seen, due = (
        (values * measures["called"]).sum(axis=0) for values in (measures["fragments"], measures["per_copy"] * steps)
    )
    means = (measures["per_copy"] * (seen + 0.01) / (due + 1))[..., None] * _STATES.clip(0)
    count = measures["fragments"][..., None].astype(np.int64)
    stray = np.where(count > 0, (count + 1) / 2 * np.log(_STRAY_FRAGMENT), 0)
    fits = np.where(_CARRIER, np.logaddexp(count_likelihood(count, means), stray + np.log(_STRAY_FRAGMENT)), stray)
    return fits * (sites["fragments"] > 0)[:, None]


def _priors(frequency: Floats, normal: Records) -> Floats:
    """Hardy and Weinberg's shares of the states, with room for other alleles and for mosaics."""
    f, haploid = frequency[..., None], (normal == 1)[..., None, None]
    two = (_STATES == 0) * (1 - f) ** 2 + (_STATES == 1) * 2 * f * (1 - f) + (_STATES == 2) * f**2
    one = (_STATES == 0) * (1 - f) + (_STATES == 1) * f
    logs: Floats = np.log(np.where(haploid, one, two) + _FURTHER_COPY * f * _CARRIER + _OTHER_STATE).astype(np.float32)
    return logs


def _fit_frequency(likelihoods: Floats, normal: Records) -> tuple[Floats, Floats]:
    """The allele frequency and the log likelihood, by site and bias."""
    alleles, frequency = np.floor(_STATES).clip(0, 2), np.full(likelihoods.shape[1:3], 0.2)
    for _ in range(4):
        shares, fits = softmax(likelihoods + _priors(frequency, normal))
        carried = np.minimum(shares @ alleles, normal[..., None]).sum(axis=0)
        frequency = (carried + 0.3) / (normal.clip(0, 2).sum(axis=0)[:, None] + 1)  # most alleles are rare
    return frequency.clip(0, 0.999), fits.sum(axis=0)


def _shared_bias(measures: Records, sites: Records, by_junctions: Floats) -> Floats:
    """One factor for each site, fitted together with whole copy numbers."""
    likelihoods = _depth_likelihoods(measures, sites, _BIASES) + by_junctions[:, :, None]
    frequency, fits = _fit_frequency(likelihoods, measures["normal_copies"])
    # Depth alone cannot tell a change in everyone from a bias; junction reads and sheer size can.
    fits -= _COMMON_VARIANT * frequency * ((sizes(sites) <= LONGEST_ARTEFACT) & (sites["fragments"] == 0))[:, None]
    # Nor may a bias be invoked to make most samples carriers: half the depth and twice the copies fits anything.
    invoked = (frequency > _MOST_FREQUENT) & (np.abs(np.log(_BIASES)) > 3 * _NO_BIAS_SPREAD)
    bias: Floats = _BIASES[np.where(invoked, -np.inf, fits + _BIAS_PRIOR).argmax(axis=1)]
    return bias


def orderly(sites: Records, measures: Records, table: Records) -> Flags:
    """By site: whether nearly every sample's depth is that of a whole number of copies, as at a real variant.

    A short stretch that is the same in everyone may as well be a fault of the reference. So may a short gain that
    few are without, or whose depth is too rough to show whole copies.
    """
    normal = table["normal_copies"].clip(1)
    ratio, error = table["ratio"].astype(np.float64), table["error"].astype(np.float64)
    short = sizes(sites) <= LONGEST_ARTEFACT
    nearest = np.rint(ratio * normal).clip(None, normal + np.where(sizes(sites) < _MULTIALLELIC_BASES, 2, _STATES[-1]))
    fits = np.abs(ratio - nearest / normal) < _FITS * np.hypot(error, np.where(is_gain(sites), LEVEL_ERROR, _MISMAPPED))
    exact = np.median(error * normal, axis=0) < _EXACT_COPIES
    varies = np.ptp((nearest - normal) / normal, axis=0) > 0
    without = (np.rint(measures["ratio"] * normal) == normal).mean(axis=0) >= (1 - _MOST_FREQUENT) ** 2
    real: Flags = (fits.mean(axis=0) >= _NEARLY_ALL) & (~short | (varies & ((without & exact) | ~is_gain(sites))))
    return real


def genotype(measures: Records, sites: Records, plain: Flags, *, shared_bias: bool) -> Records:
    """Samples by sites. `plain` tells the samples that are no tumours, which decide the bias and the frequencies."""
    by_junctions = _junction_likelihoods(measures, sites)
    bias: Floats = np.ones(len(sites))
    if shared_bias:
        fitted = np.flatnonzero(plain)[:: plain.sum() // _FIT_SAMPLES + 1]
        bias = _shared_bias(measures[fitted], sites, by_junctions[fitted])
    likelihoods = _depth_likelihoods(measures, sites, bias[:, None]) + by_junctions[:, :, None]
    normal = measures["normal_copies"]
    frequency = _fit_frequency(likelihoods[plain], normal[plain])[0]
    posterior, own = (likelihoods + _priors(frequency, normal))[:, :, 0], likelihoods[:, :, 0]
    shares = softmax(posterior)[0]
    odds = softmax(posterior[..., _CARRIER])[1] - softmax(posterior[..., ~_CARRIER])[1]
    state = _STATES[np.where((odds > 0)[..., None] == _CARRIER, shares, -1).argmax(axis=-1)]
    ratio, sign = measures["ratio"] / bias, signs(sites)
    seen = (ratio - measures["background"]) * normal * sign
    step = np.where(state == _STATES[-1], np.maximum(np.rint(seen), state), np.ceil(state))
    known = (measures["precision"] > 0) | (
        (sites["fragments"] > 0) & (normal > 0) & (measures["per_copy"] > 0) & (measures["fragments"] > 0)
    )

    table = np.zeros(measures.shape, GENOTYPE)
    copies = np.rint(measures["background"] * normal) + sign * step
    table["copies"] = np.where(known, copies.clip(0, MOST_COPIES), -1)
    table["changed"] = step.clip(0, MOST_COPIES) * known
    table["fraction"] = np.where((state > 0) & (state < 1), seen.clip(_STATES[_MOSAIC][0] / 2, 1), state > 0)
    table["quality"], table["odds"] = confidence(shares) * known, odds.clip(-_MOST_NATS, _MOST_NATS)
    table["support"] = (own[..., _CARRIER].max(axis=-1) - own[..., _STATES == 0][..., 0]).clip(-_MOST_NATS, _MOST_NATS)
    table["ratio"] = ratio.clip(None, MOST_COPIES)
    table["error"] = np.sqrt(quotient(np.maximum(ratio, STRAYS), measures["precision"], np.inf)).clip(None, MOST_COPIES)
    for name in "normal_copies", "splits", "pairs":
        table[name] = measures[name]
    return table

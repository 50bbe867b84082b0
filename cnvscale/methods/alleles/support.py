"""What alleles and mismatches say for or against an event that only depth shows."""

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, quotient, running_total
from cnvscale.methods.alleles.balance import Balance
from cnvscale.methods.alleles.shares import SnpModel, log_likelihoods
from cnvscale.methods.calls import sizes

_HOMOZYGOUS_BY_CHANCE = 0.3  # of the stretches of some kb
# Mismapped reads make heterozygous sites, mostly unbalanced ones.
_MOST_AGAINST, _MOST_FOR, _LONGEST_REPEAT = 4.0, 2.0, 100_000  # nats, for each stretch of so many bases
_LEAST_COPIES = 0.5  # where fewer are left, the reads are strays
_SLACK_COPIES = 0.3  # by which depth may take more from a parent than it has
_FLANK_BINS = 200
_DIVERSITY_SPREAD = 0.5  # places differ by this share in how many SNPs they have
_USUAL_SCORE, _FREEDOM = 2.0, 8  # beyond that score, a real gain is as rare as Student's t has it


def by_alleles(
    calls: Records, around: Floats, change: Floats, tilt: Floats, snps: Records, model: SnpModel, floor: float
) -> Floats:
    """Nats for each call. `around` is the mean copies without it, `tilt` their imbalance, and `change` its own."""
    logs = log_likelihoods(snps, model, calls["start"], calls["end"])[0]
    balance = Balance(np.logaddexp(logs, logs[:, -1:] + np.log(_HOMOZYGOUS_BY_CHANCE)), floor)
    # The change as measured or in whole copies, on the major parent, the minor one, or both.
    steps = np.column_stack([change, np.where(np.rint(change), np.rint(change), change)]).repeat(3, axis=1)
    on_major = steps * np.tile([1, 0, 0.5], 2)
    major, minor = (around * (0.5 + tilt))[:, None] + on_major, (around * (0.5 - tilt))[:, None] + steps - on_major
    possible = (np.minimum(major, minor) > -_SLACK_COPIES) & ((on_major != steps / 2) | (np.abs(steps) > 1.5))
    major, minor = major.clip(0), minor.clip(0)
    with_it = np.where(possible, balance.at(quotient(np.abs(major - minor), 2 * (major + minor))), -np.inf).max(axis=1)
    stretches = np.maximum(sizes(calls) / _LONGEST_REPEAT, 1)
    nats = (with_it - balance.at(tilt[:, None])[:, 0]).clip(-_MOST_AGAINST * stretches, _MOST_FOR * stretches)
    return np.where(possible.any(axis=1) & (around + change > _LEAST_COPIES), nats, 0)


def by_mismatches(mismatches: Ints, reads: Ints, bins: Ints, bounds: tuple[Ints, Ints], depth: float) -> Floats:
    """Nats against gains over some intervals of bins. A copy's reads match as well as any; a paralogue's do not."""
    (starts, stops), wrong, total = bins.T, running_total(mismatches.clip(0)), running_total(reads.clip(0))
    reach = np.maximum(stops - starts, _FLANK_BINS)
    low, high = np.maximum(starts - reach, bounds[0]), np.minimum(stops + reach, bounds[1])
    (seen, in_flanks), (own_reads, flank_reads) = (
        (values[stops] - values[starts], values[high] - values[low] - values[stops] + values[starts])
        for values in (wrong, total)
    )
    due = quotient(in_flanks, flank_reads, np.nan) * own_reads
    # One SNP gives as many mismatches as it has reads.
    scores = np.nan_to_num((seen - due) / np.sqrt((due + depth) * depth + (_DIVERSITY_SPREAD * due) ** 2))
    nats: Floats = -(_FREEDOM + 1) / 2 * np.log1p((scores - _USUAL_SCORE).clip(0) ** 2 / _FREEDOM)
    return nats

"""One posterior for every candidate of a sample, whatever proposed it.

odds = events of its kind and size x the likelihood of its depth and junction reads, summed over the steps
       / the look-alikes that noise makes.
The events, the steps and the look-alikes are all counted in the sample itself, in a few rounds.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cnvscale.arrays import Flags, Floats, Ints, Records, quotient, softmax
from cnvscale.config import Settings
from cnvscale.genome import Genome
from cnvscale.methods.calls import DELETION, GAIN, KINDS, Source, is_gain, passes, phred, signs, sizes
from cnvscale.methods.events import selection, steps
from cnvscale.methods.events.candidates import LOUD, Findings
from cnvscale.methods.events.library import Library, fit_junctions
from cnvscale.methods.events.lookalikes import look_alikes
from cnvscale.methods.events.nulls import DepthNull, depth_null
from cnvscale.methods.events.readings import octave_of, others_nearby, sums_of
from cnvscale.methods.segment.genome_wide import LargeScale

_ROUNDS, _COUNTING_ROUNDS = 5, 4
_GRANTED_EVENTS = 0.1  # of each kind and octave of size, before the sample has shown any
# People differ from the reference by some tens of losses and gains in each octave up to 30 kb, and by fewer beyond.
_EVENTS_PER_BASE, _COMMON_BASES = 1e-8, 30_000
_FADING = 0.5
_GRANTED_ANEUPLOIDIES = 0.25  # gains or losses of a whole chromosome, the commonest large events
_SILENT_SHARE = 0.25  # events between repeats, which no junction read shows, for each one that reads do show
# The best edges fit noise, too, by about this many nats better than the true ones.
_FREE_MISFIT = 3.0
_EXACT_COPIES = 0.125
_ROUGH_COPIES = 0.25  # an error at which depth no longer tells one copy number from the next
_WELL_SUPPORTED = 3  # fragments, which chance does not bring together
_MOST_MISDESCRIBED = 0.15  # so that this chance alone fails no call
MIN_ODDS = np.log(1 / 9)  # candidates under one in ten are not reported
_HOPELESS = -10.0  # odds under which a junction is nobody's rival, and only one more look-alike


@dataclass(frozen=True)
class Setting:
    """What the posterior needs to know of the sample and the run."""

    known: LargeScale
    library: Library
    genome: Genome
    settings: Settings
    corrected: bool  # for GC, or by a panel
    is_tumour: bool


class Verdict(NamedTuple):
    calls: Records  # the candidates that had any hope
    readings: Records
    odds: Floats
    won: Flags


class _Beliefs(NamedTuple):
    """What one round hands to the next."""

    posterior: Floats  # by candidate and step: the chance that it is an event with that step
    artefacts: Floats  # by candidate and shape: the chance that it is a depth artefact
    doubts: Floats  # how much of a look-alike a junction candidate stands for
    odds: Floats


def _logs(values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300, dtype=np.float64))


def _events_like(calls: Records, readings: Records, chances: Floats, null: DepthNull) -> Floats:
    """For each candidate, how many others of its kind and about its size are real."""
    joined, whole = readings["joined"], readings["is_level"] & (readings["free_edges"] == 0)
    octave, gain = octave_of(sizes(calls)), is_gain(calls).astype(np.int64)
    by_junctions = others_nearby(calls["kind"].astype(np.int64), len(KINDS), octave, chances * joined, _FADING)
    by_depth = others_nearby(gain, 2, octave, chances * (~joined + _SILENT_SHARE * joined), _FADING)
    usual = _EVENTS_PER_BASE * null.usable_bins * null.noise.bin_size * np.minimum(_COMMON_BASES / sizes(calls), 1)
    silent = (by_depth + _GRANTED_EVENTS + usual) * null.share + _GRANTED_ANEUPLOIDIES * whole
    # The bins at its ends hold only a part of an event, so it takes a third to show a level.
    return np.where(joined, by_junctions + _GRANTED_EVENTS, silent * (readings["bins"] > 2))


def _first_beliefs(calls: Records, readings: Records, won: Flags, null: DepthNull) -> _Beliefs:
    """No event is believed yet.

    Junctions whose depth goes the wrong way are noise, with as many that go the right way. Loud stretches are
    artefacts, unless their depth is exact enough to show whether it is that of whole copies.
    """
    joined, sums = readings["joined"], sums_of(readings)
    scores = null.noise.score(sums, readings["wave"])
    rough = null.noise.error(sums) * calls["normal_copies"] > _EXACT_COPIES
    artefacts = null.first_artefacts(1.0 * (rough & won & ~joined & (np.abs(scores) >= LOUD)))
    doubts = 2.0 * (signs(calls) * scores < 0)
    return _Beliefs(np.zeros((len(calls), len(steps.STEPS))), artefacts, doubts, np.full(len(calls), MIN_ODDS))


def _round(
    found: Findings, setting: Setting, null: DepthNull, background: Floats, won: Flags, old: _Beliefs
) -> tuple[_Beliefs, Floats]:
    """Also gives each candidate's likelihoods by step, as shares."""
    calls, readings, noise, joined = found.calls, found.readings, setting.known.model.noise, found.readings["joined"]
    # What alleles give away is no sign of artefacts among the stretches that they do not.
    may_mislead = won * ~joined * np.exp(readings["alleles"].clip(None, 0))
    scored = null.scored(calls, readings, background, expit(-old.odds) * may_mislead)
    by_depth = steps.step_likelihoods(calls, readings, background, noise, scored.tail)
    per_base = noise.reads_per_bin / noise.bin_size / setting.known.model.karyotype.ploidy
    junctions = fit_junctions(setting.library, per_base, calls[joined], old.posterior[joined], steps.STEPS)
    # A deleted repeat fills with the reads of its other copies. Its depth then says nothing, as if it had no step.
    no_step = scored.at_a_junction()
    filled = _logs((joined & ~is_gain(calls)) * calls["ambiguous"] ** 2) + no_step
    likelihoods = np.logaddexp(by_depth, filled[:, None] + _logs(np.isfinite(by_depth) * (steps.WHOLE > 0)))
    likelihoods[joined] += junctions.likelihoods(calls[joined], steps.STEPS)
    shares, scale = softmax(likelihoods)
    prior = steps.prior_steps(calls, any_step=setting.is_tumour or setting.settings.method != "combined")
    # Depth whose edges lie elsewhere does not speak for a junction.
    misfit = np.clip(readings["misfit"] - _FREE_MISFIT, 0, (by_depth.max(axis=1) - no_step).clip(0))

    (posterior, artefacts, doubts, odds), is_level = old, readings["is_level"]
    for _ in range(_COUNTING_ROUNDS):
        joint = shares * steps.learned_steps(prior, posterior, shares, is_level, joined | is_level)
        evidence = joint.sum(axis=1)
        against, as_artefact = scored.look_alikes(artefacts)
        alike = look_alikes(calls[joined], doubts[joined], found.chimeras, int(setting.genome.lengths.max()))
        against[joined] = (no_step + misfit)[joined] + np.log(alike)
        odds = _logs(evidence) + scale + _logs(_events_like(calls, readings, posterior.sum(axis=1), null)) - against
        odds = np.where(readings["settled"] > 0, np.maximum(odds, readings["settled"]), odds + readings["alleles"])
        posterior = joint * quotient(expit(odds) * won * passes(calls), evidence)[:, None]
        artefacts, doubts = as_artefact * (expit(-odds) * may_mislead)[:, None], expit(-odds)
    return _Beliefs(posterior, artefacts, doubts, odds), shares


class _Settled(NamedTuple):
    found: Findings  # without the hopeless
    null: DepthNull
    odds: Floats
    likelihoods: Floats
    context: selection.Context
    pairs: selection.Overlaps
    winner: Ints


def _telling(calls: Records) -> Flags:
    """Short junctions that chance did not make."""
    return (calls["fragments"] >= _WELL_SUPPORTED) & (sizes(calls) < _COMMON_BASES)


def _settle(found: Findings, setting: Setting, *, compete: bool) -> _Settled:
    """Beliefs, rivals and backgrounds depend on each other, so they take turns."""
    calls, readings, noise = found.calls, found.readings, setting.known.model.noise
    joined, use_svm = readings["joined"], setting.settings.combined_without != "ocsvm"
    pairs = selection.overlaps_of(calls, readings, ~joined & compete)
    # A stretch from depth that junction reads span too is no sign of artefacts, nor of events without such reads.
    won = np.bincount(pairs.one, pairs.rivals & joined[pairs.other] & ~joined[pairs.one], len(calls)) == 0
    null = depth_null(found, noise, setting.known.usable_bins, corrected=setting.corrected, use_svm=use_svm)
    # What a paper's method proposes has passed that method's test, and is not first taken for an artefact.
    beliefs = _first_beliefs(calls, readings, won & compete, null)
    for _ in range(_ROUNDS):
        context = selection.context_of(readings, won & (~joined | (beliefs.odds > 0)), pairs)
        undirected = ~joined & (calls["fragments"] == 0)
        calls["kind"][undirected] = np.where(sums_of(readings).ratio > context.background, GAIN, DELETION)[undirected]
        beliefs, likelihoods = _round(found, setting, null, context.background, won, beliefs)

        kept = ~joined | (beliefs.odds > _HOPELESS) | _telling(calls)
        found, null, likelihoods = found.without_chimeras(~kept), null.take(kept), likelihoods[kept]
        beliefs, context = _Beliefs(*(v[kept] for v in beliefs)), selection.Context(*(v[kept] for v in context))
        calls, readings, joined = found.calls, found.readings, joined[kept]
        pairs = selection.overlaps_of(calls, readings, (~joined | (beliefs.odds > _HOPELESS)) & compete)
        winner = selection.winners(joined, beliefs.odds, pairs)
        won = winner == np.arange(len(calls))
    return _Settled(found, null, beliefs.odds, likelihoods, context, pairs, winner)


def judge(found: Findings, setting: Setting, *, compete: bool = True) -> Verdict:
    """Unless they `compete`, each candidate is judged against the normal depth alone."""
    found = replace(found, calls=found.calls.copy())
    found, null, odds, likelihoods, context, pairs, winner = _settle(found, setting, compete=compete)
    calls, readings, noise = found.calls, found.readings, setting.known.model.noise
    joined, sums, won = readings["joined"], sums_of(readings), winner == np.arange(len(calls))
    # A rival in the same direction speaks for the same event.
    agrees = ~won & (is_gain(calls) == is_gain(calls)[winner]) & ~joined & (odds > MIN_ODDS)
    np.maximum.at(odds, winner[agrees], odds[agrees])
    calls["sources"][winner[agrees]] |= Source.DEPTH.value
    step = (sums.ratio / readings["wave"] - context.background) * (sums.expected > 0)
    calls["ratio"] = (context.around + step).clip(0)
    calls["error"] = noise.error(sums, readings["explained"])
    # A dip that leaves a gain above normal is a call only as far as that gain is one, and likewise for a loss.
    leans = (
        pairs.inside
        & pairs.counts
        & won[pairs.other]
        & ((calls["ratio"] - 1) * signs(calls) < calls["error"])[pairs.one]
    )
    leans &= (np.abs(context.around - 1) > calls["error"])[pairs.one]
    np.minimum.at(odds, pairs.one[leans], odds[pairs.other[leans]])
    wrong = _misdescribed(calls, odds, won & joined, null)
    calls["quality"] = phred(np.log1p(-wrong) - np.logaddexp(-odds, _logs(wrong)))
    calls["background"] = context.around
    _set_changes(calls, step, likelihoods, joined)
    return Verdict(calls, readings, odds, won)


def _misdescribed(calls: Records, odds: Floats, joined: Flags, null: DepthNull) -> Floats:
    """The chance that a real change in depth with no exact ends is a part of some other allele.

    How often reads tell such a story shows in the share of short, well supported junctions that depth contradicts.
    """
    supported = joined & _telling(calls) & passes(calls)
    contradicted = expit(-odds[supported]).sum() / (supported.sum() + _WELL_SUPPORTED)
    chance: Floats = min(contradicted, _MOST_MISDESCRIBED) * null.plausible * (calls["splits"] < _WELL_SUPPORTED)
    return chance


def _set_changes(calls: Records, step: Floats, likelihoods: Floats, joined: Flags) -> None:
    """The change in copies is depth's, unless depth is too rough and junction reads have to help."""
    shares = likelihoods * np.sqrt(steps.STEPS)  # half way from the grid's even logarithms to even steps
    shares /= shares.sum(axis=1, keepdims=True)
    mean = shares @ steps.STEPS
    spread = np.sqrt((shares @ steps.STEPS**2 - mean**2).clip(0))
    by_depth, error = (values * calls["normal_copies"] for values in (step, calls["error"]))
    helped = joined & ((error > _ROUGH_COPIES) | (np.abs(signs(calls) * by_depth - mean) > _ROUGH_COPIES + mean / 2))
    calls["change"] = np.where(helped, signs(calls) * mean, by_depth)
    calls["change_error"] = np.where(helped, np.maximum(spread, mean / len(steps.STEPS)), error)

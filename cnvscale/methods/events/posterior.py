"""One posterior for every candidate of a sample, whatever proposed it.

odds = events of its kind and size x the likelihood of its depth and junction reads, summed over the steps
       / the look-alikes that noise makes.
The events, the steps and the look-alikes are all counted in the sample itself, in a few rounds.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cnvscale.arrays import Flags, Floats, Ints, Records, quotient, softmax
from cnvscale.config import Settings
from cnvscale.genome import Genome
from cnvscale.methods.calls import DELETION, GAIN, KINDS, Source, is_gain, phred, signs, sizes
from cnvscale.methods.events import selection, steps, tails, trust
from cnvscale.methods.events.candidates import LOUD, Findings
from cnvscale.methods.events.library import Library, copies_from_fragments, count_likelihood
from cnvscale.methods.events.lookalikes import look_alikes
from cnvscale.methods.events.readings import OCTAVES, null_sizes, null_strides, octave_of, sums_of
from cnvscale.methods.normalise.noise import Noise
from cnvscale.methods.segment.genome_wide import LargeScale

_ROUNDS, _COUNTING_ROUNDS = 4, 4
_GRANTED_EVENTS = 0.05  # of each kind and octave of size, before the sample has shown any
_NEAR = 0.4 ** np.abs(np.arange(OCTAVES)[:, None] - np.arange(OCTAVES))
_NEAR /= _NEAR[OCTAVES // 2].sum()
_SILENT_SHARE = 0.25  # events between repeats, which no junction read shows, for each one that reads do show
# Any library has an artefact or so of a fragment's size, however clean its windows; longer ones are ever rarer.
_GRANTED_ARTEFACTS = 1.0
# A few hard bases cost every fragment over them. Without GC correction, so does a whole CpG island.
_TWO_FRAGMENTS, _LONGEST_ISLAND = 800, 3000
_ARTEFACT_AT_A_JUNCTION = 0.1  # mismapped reads make a look-alike and a pile at once
# The best edges fit noise, too, by about this many nats better than the true ones.
_FREE_MISFIT = 3.0
_PRIOR_FRAGMENTS = 30  # what the predicted number of junction fragments weighs against those of the sample's events
_LEAST_SHARE = 0.02  # of the genome that is suspect, however few windows are
MIN_ODDS = np.log(1 / 9)  # candidates under one in ten are not reported


@dataclass(frozen=True)
class Setting:
    """What the posterior needs to know of the sample and the run."""

    known: LargeScale
    library: Library
    genome: Genome
    settings: Settings
    corrected: bool  # for GC, or by a panel

    @property
    def noise(self) -> Noise:
        return self.known.model.noise

    @property
    def usable_bins(self) -> float:
        return self.known.usable_bins

    @property
    def use_svm(self) -> bool:
        return self.settings.combined_without != "ocsvm"

    @property
    def artefact_bases(self) -> float:
        """The size up to which a dip or a pile is common."""
        return max(_TWO_FRAGMENTS if self.corrected else _LONGEST_ISLAND, 2 * self.genome.bin_size)


class Verdict(NamedTuple):
    calls: Records  # all candidates
    odds: Floats
    won: Flags
    efficiency: Floats  # junction fragments over those predicted: for events that pairs cannot show, and for the rest


def _logs(values: Floats) -> Floats:
    return np.log(np.maximum(values, 1e-300))


@dataclass(frozen=True)
class _Judge:
    found: Findings
    setting: Setting

    @cached_property
    def joined(self) -> Flags:
        return self.found.readings["joined"]

    @cached_property
    def suspect(self) -> tuple[Flags, Flags]:
        nulls, readings = self.found.nulls, self.found.readings
        if not self.setting.use_svm:
            return np.zeros(len(nulls), bool), np.zeros(len(readings), bool)
        return trust.suspects(nulls, readings)

    @cached_property
    def octave(self) -> Ints:
        return octave_of(self.found.readings["bins"])

    @cached_property
    def stratum_share(self) -> Floats:
        """The share of the windows of its size that are as trusted as each candidate."""
        octaves = self.found.nulls["octave"]
        suspect = (np.bincount(octaves, self.suspect[0], OCTAVES) + 0.1) / (np.bincount(octaves, minlength=OCTAVES) + 1)
        suspect = suspect.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)[self.octave]
        return np.where(self.suspect[1], suspect, 1 - suspect) if self.setting.use_svm else np.ones(len(suspect))

    @cached_property
    def null_counts(self) -> Floats:
        nulls = self.found.nulls
        return tails.histograms(tails.tail_class(self.suspect[0], nulls["score"] > 0, nulls["octave"]), nulls["score"])

    @cached_property
    def artefacts(self) -> Floats:
        """How common an artefact of each candidate's size is, against one of a fragment's."""
        return (self.setting.artefact_bases / (self.found.readings["bins"].clip(1) * self.setting.noise.bin_size)) ** 2

    def tail(self, scores: Floats, doubts: Floats) -> tails.Tail:
        """Each candidate's. Loud ones are not in the null windows, and count as far as they are doubted."""
        classes = tails.tail_class(self.suspect[1], is_gain(self.found.calls), self.octave)
        sampled = null_sizes(self.octave) / null_strides(self.octave, self.setting.usable_bins)
        weights = doubts * sampled * (np.abs(scores) >= LOUD) * ~self.joined
        windows = self.setting.usable_bins / null_sizes(np.arange(OCTAVES))
        fitted = tails.fit_tails(self.null_counts + tails.histograms(classes, scores, weights), windows)
        return tails.Tail(fitted.scale[classes], fitted.heaviness[classes])

    def depth_look_alikes(self, scores: Floats, tail: tails.Tail, as_artefact: Floats) -> Floats:
        """The log of how many stretches of each candidate's size noise gives its score."""
        readings = self.found.readings
        bins, plain = readings["bins"].clip(1), scores / tail.scale
        windows = (self.setting.usable_bins / bins).clip(1) * self.stratum_share
        # Chance has more tries where edges are free to move: z**2 / sqrt(8) for each, fewer if bins are coarse.
        tries = (plain**2 / np.sqrt(8) * np.exp(-0.583 * np.abs(plain) / np.sqrt(bins))) ** readings["free_edges"]
        chance = _logs(tries * (readings["free_edges"] > 0)) - plain**2 / 2 - np.log(np.sqrt(2 * np.pi) * tail.scale)
        noise = np.log(windows) + np.logaddexp(tail.log_density(scores), chance)
        return np.logaddexp(noise, np.log(_GRANTED_ARTEFACTS / 2 * self.artefacts) + as_artefact)

    def events(self, chances: Floats) -> Floats:
        """For each candidate, how many others of its kind and about its size are real."""
        calls, octave = self.found.calls, octave_of(sizes(self.found.calls))
        kind = np.where(self.joined, len(KINDS) + calls["kind"], np.where(is_gain(calls), GAIN, DELETION))
        counts = np.bincount(kind * OCTAVES + octave, chances, 2 * len(KINDS) * OCTAVES).reshape(2, len(KINDS), -1) @ _NEAR
        counts[0, DELETION] += _SILENT_SHARE * counts[1, DELETION]
        counts[0, GAIN] += _SILENT_SHARE * counts[1, GAIN:].sum(axis=0)
        others = (counts.reshape(-1, OCTAVES)[kind, octave] - _NEAR[0, 0] * chances).clip(0)
        return (others + _GRANTED_EVENTS) * np.where(self.joined, 1, self.stratum_share)

    def efficiency(self, predicted: Floats, posterior: Floats) -> tuple[Floats, Ints]:
        """Aligners differ in how many junction reads they give away. Also gives each candidate's index into that."""
        calls = self.found.calls
        paired = (self.setting.library.pair_share(calls) > 0.5).astype(np.int64)
        weight = posterior.sum(axis=1) * self.joined * (posterior @ steps.STEPS < 4)  # one amplicon would decide
        seen = np.bincount(paired, weight * calls["fragments"], 2)
        due = np.bincount(paired, (weight > 0) * predicted * (posterior @ steps.STEPS), 2)
        return (seen + _PRIOR_FRAGMENTS) / (due + _PRIOR_FRAGMENTS), paired


def judge(found: Findings, setting: Setting, *, compete: bool = True) -> Verdict:
    """Unless they `compete`, each candidate is judged against the normal depth alone."""
    calls, readings, noise = found.calls.copy(), found.readings, setting.noise
    on, sums = _Judge(found, setting), sums_of(readings)
    joined, is_level, own = on.joined, readings["is_level"], np.arange(len(calls))
    pairs = selection.overlaps_of(calls[: None if compete else 0], readings[: None if compete else 0])
    prior = steps.prior_steps(calls, any_step=setting.settings.method != "combined")
    predicted = setting.library.fragments_per_copy(calls, noise.reads_per_bin / noise.bin_size / setting.settings.ploidy)
    posterior, winner, odds = np.zeros(prior.shape), own, np.where(joined, -1.0, 0.0)
    doubts, junction_doubts = np.zeros(len(calls)), None

    for round_ in range(_ROUNDS):
        context = selection.context_of(readings, (winner == own) & (~joined | (odds > 0)), pairs)
        scores = noise.score(sums, context.background * readings["wave"], readings["explained"])
        calls["kind"][~joined & (calls["site"] == 0)] = np.where(scores > 0, GAIN, DELETION)[~joined & (calls["site"] == 0)]
        tail = on.tail(scores, doubts)
        by_depth = steps.step_likelihoods(calls, readings, context.background, noise, tail)
        as_artefact = softmax(by_depth + _logs(steps.ARTEFACT))[1]
        if not round_:
            # At first, a loud stretch is doubted as far as it fits no whole copy number.
            doubts = expit(as_artefact - softmax(by_depth + _logs(steps.WHOLE))[1])
            tail = on.tail(scores, doubts)
            by_depth = steps.step_likelihoods(calls, readings, context.background, noise, tail)
            as_artefact = softmax(by_depth + _logs(steps.ARTEFACT))[1]
            # And of the junctions, those whose depth goes the wrong way are noise, with as many that go the right way.
            junction_doubts = 2.0 * (signs(calls) * scores < 0)[joined]

        efficiency, paired = on.efficiency(predicted, posterior)
        per_copy = predicted * efficiency[paired]
        likelihoods = by_depth.copy()
        likelihoods[joined] += count_likelihood(calls["fragments"][joined, None], per_copy[joined, None] * steps.STEPS)
        shares, scale = softmax(likelihoods)
        pile = _ARTEFACT_AT_A_JUNCTION * np.minimum(on.artefacts, 1)
        no_step = np.logaddexp(np.log1p(-pile) + tail.log_density(scores), np.log(pile) + as_artefact)
        # Depth whose edges lie elsewhere does not speak for a junction.
        misfit = np.clip(readings["misfit"] - _FREE_MISFIT, 0, (by_depth.max(axis=1) - no_step).clip(0) + _FREE_MISFIT)
        against = np.where(joined, no_step + misfit, on.depth_look_alikes(scores, tail, as_artefact) - readings["lead"])
        for _ in range(_COUNTING_ROUNDS):
            joint = shares * steps.learned_steps(prior, posterior, is_level, joined | is_level)
            evidence = joint.sum(axis=1)
            odds = _logs(evidence) + scale + np.log(on.events(posterior.sum(axis=1))) - against
            odds[joined] -= np.log(look_alikes(calls[joined], junction_doubts, found.chimeras, int(setting.genome.lengths.max())))
            posterior = joint * quotient(expit(odds) * (winner == own) * (calls["filters"] == 0), evidence)[:, None]
            junction_doubts = expit(-odds[joined])
        winner = selection.winners(joined, odds, pairs)
        posterior *= (winner == own)[:, None]
        doubts = expit(-odds) * (winner == own)

    # A rival in the same direction speaks for the same event.
    agrees = (winner != own) & (is_gain(calls) == is_gain(calls)[winner]) & ~joined & (odds > MIN_ODDS)
    np.maximum.at(odds, winner[agrees], odds[agrees])
    calls["sources"][winner[agrees]] |= Source.DEPTH.value
    calls["quality"], calls["background"] = phred(odds), context.around
    step = (sums.ratio / readings["wave"] - context.background) * (sums.expected > 0)
    calls["ratio"] = (context.around + step).clip(0)
    calls["error"] = noise.error(sums, readings["explained"]) * np.maximum(tail.scale, 1)
    _set_changes(calls, step, per_copy, joined)
    return Verdict(calls, odds, winner == own, efficiency)


def _set_changes(calls: Records, step: Floats, per_copy: Floats, joined: Flags) -> None:
    """Depth and junction reads each measure the change in copies; weigh the two by their precision."""
    by_reads, variance = copies_from_fragments(calls["fragments"], per_copy)
    of_depth, of_reads = 1 / (calls["error"].astype(np.float64) * calls["normal_copies"]) ** 2, joined / variance
    weight = np.maximum(of_depth + of_reads, 1e-12)
    calls["change"] = (of_depth * step * calls["normal_copies"] + of_reads * signs(calls) * by_reads) / weight
    calls["change_error"] = weight**-0.5

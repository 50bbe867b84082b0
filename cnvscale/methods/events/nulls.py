"""What depth does where there is no event: the tail of the sample's windows, chance, and artefacts."""

from dataclasses import dataclass, replace

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, Records
from cnvscale.methods.calls import is_gain, signs
from cnvscale.methods.events import tails, trust
from cnvscale.methods.events.candidates import LOUD, Findings
from cnvscale.methods.events.readings import OCTAVES, null_sizes, null_strides, octave_of, others_nearby, sums_of
from cnvscale.methods.events.tails import Tail
from cnvscale.methods.normalise.noise import Noise

# The scores of artefacts fall off as powers, from a little under loud. Any mixture of these shapes can be learned.
_POWERS, _LEAST_SCORE = np.array([0.5, 1.5, 4.0]), LOUD - 0.5
# Any library has an artefact or so of a fragment's size, however clean its windows; longer ones are ever rarer.
_GRANTED_ARTEFACTS = np.array([0.5, 0, 0])
_FADING = 0.2  # their number changes fast with size
_UNSEEN_SHAPE = 0.01  # so that a shape can be learned at all
# A few hard bases cost every fragment over them. Without GC correction, so does a whole CpG island.
_TWO_FRAGMENTS, _LONGEST_ISLAND = 800, 3000
# Mismapped reads make a false junction and an artefact at once: how often in trusted places, and in suspect ones.
_ARTEFACT_AT_A_JUNCTION = 0.1, 0.5
_LONG_ARTEFACT_BASES = 200_000  # few segmental duplications are longer
_LEAST_SHARE = 0.02  # of the genome that is suspect, however few windows are
_NEAR_TAIL = 8.0  # beyond this score, Student's t leaves the artefacts to their own shapes
_OVERSHOOT = 0.583  # Siegmund's correction for a scan in steps of one bin


@dataclass(frozen=True)
class Scored:
    """The candidates' scores under the null."""

    null: "DepthNull"
    classes: Ints
    tail: Tail
    scores: Floats
    by_noise: Floats  # the log of how many windows and chance stretches have such a score
    shapes: Floats  # by candidate and shape: the density of its score as an artefact

    def look_alikes(self, artefacts: Floats) -> tuple[Floats, Floats]:
        """The log of how many stretches of each one's size have its score without an event, and each shape's share.

        `artefacts` holds each candidate's chance of being one, by shape.
        """
        kinds, octave = np.divmod(self.classes, OCTAVES)
        seen = np.column_stack([others_nearby(kinds, tails.KINDS, octave, chances, _FADING) for chances in artefacts.T])
        total = seen.sum(axis=1, keepdims=True)
        seen *= total / (total + 1)  # a doubt or two among real events is not yet a source of noise
        granted = self.null.commonness[:, None] * (_GRANTED_ARTEFACTS + _UNSEEN_SHAPE)
        by_shape = (seen * self.null.plausible[:, None] + granted) * self.shapes
        total = np.logaddexp(self.by_noise, np.log(by_shape.sum(axis=1) + 1e-300))
        return total, by_shape * np.exp(-total)[:, None]

    def at_a_junction(self) -> Floats:
        """The log density of each score under a false junction."""
        share = np.take(_ARTEFACT_AT_A_JUNCTION, self.null.suspect) * np.minimum(self.null.commonness * 25, 1)
        logs: Floats = np.logaddexp(
            np.log1p(-share) + self.tail.log_density(self.scores), np.log(share * self.shapes.mean(axis=1) + 1e-300)
        )
        return logs


@dataclass(frozen=True)
class DepthNull:
    """The arrays are by candidate."""

    noise: Noise
    usable_bins: float
    counts: Floats  # the null windows' scores, by class
    suspect: Flags
    share: Floats  # of the windows of its size, those that are as trusted
    commonness: Floats  # of an artefact of its size, against one of a fragment's
    plausible: Floats  # that an artefact is as long, however many the sample seems to have

    def take(self, which: Flags) -> "DepthNull":
        share, commonness, plausible = self.share[which], self.commonness[which], self.plausible[which]
        return replace(self, suspect=self.suspect[which], share=share, commonness=commonness, plausible=plausible)

    def first_artefacts(self, chances: Floats) -> Floats:
        return np.outer(chances, np.full(len(_POWERS), 1 / len(_POWERS)))

    def _tail(self, classes: Ints, scores: Floats, doubts: Floats) -> Tail:
        """Loud candidates are not in the null windows, and enter the tail as far as they are doubted."""
        octave, near = classes % OCTAVES, (np.abs(scores) >= LOUD) & (np.abs(scores) < _NEAR_TAIL)
        weights = null_sizes(octave) / null_strides(octave, self.usable_bins) * near * doubts * self.plausible
        windows = self.usable_bins / null_sizes(np.arange(OCTAVES))
        fitted = tails.fit_tails(self.counts + tails.histograms(classes, scores, weights), windows)
        return Tail(fitted.scale[classes], fitted.heaviness[classes])

    def scored(self, calls: Records, readings: Records, background: Floats, doubts: Floats) -> Scored:
        sums, level = sums_of(readings), background * readings["wave"]
        scores = self.noise.score(sums, level, readings["explained"])
        classes = tails.tail_class(self.suspect, is_gain(calls), octave_of(readings["bins"]))
        tail, bins = self._tail(classes, scores, doubts), readings["bins"].clip(1)
        # Chance has more tries where edges are free to move: z**2 / sqrt(8) for each, fewer if bins are coarse.
        plain, free = np.abs(scores) / tail.scale, readings["free_edges"]
        tries = (plain**2 / np.sqrt(8) * np.exp(-_OVERSHOOT * plain / np.sqrt(bins))) ** free * (free > 0)
        chance = np.log(tries + 1e-300) - plain**2 / 2 - np.log(np.sqrt(2 * np.pi) * tail.scale)
        by_noise = np.log((self.usable_bins / bins).clip(1) * self.share) + np.logaddexp(
            chance, tail.log_density(scores)
        )
        by_noise -= readings["lead"]  # chance seldom has a junction at its edge, though artefacts do

        # A loss can go no further than to no reads.
        emptied = -self.noise.score(sums._replace(observed=0 * sums.observed), level, readings["explained"])
        most = np.maximum(np.where(is_gain(calls), np.inf, emptied)[:, None], _LEAST_SCORE + 2) / _LEAST_SCORE
        along = (scores * signs(calls))[:, None] / _LEAST_SCORE
        shapes = (along >= 1) * _POWERS * along.clip(1) ** (-_POWERS - 1) / _LEAST_SCORE / (1 - most**-_POWERS)
        return Scored(self, classes, tail, scores, by_noise, shapes)


def depth_null(found: Findings, noise: Noise, usable_bins: float, *, corrected: bool, use_svm: bool) -> DepthNull:
    nulls, readings = found.nulls, found.readings
    of_nulls, suspect = trust.suspects(nulls if use_svm else nulls[:0], readings)
    of_nulls = of_nulls if use_svm else np.zeros(len(nulls), bool)
    counts = tails.histograms(tails.tail_class(of_nulls, nulls["score"] > 0, nulls["octave"]), nulls["score"])
    suspects = np.bincount(nulls["octave"], of_nulls, OCTAVES) / np.bincount(nulls["octave"], minlength=OCTAVES).clip(1)
    suspects = suspects.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)[octave_of(readings["bins"])]
    common_bases = max(_TWO_FRAGMENTS if corrected else _LONGEST_ISLAND, 2 * noise.bin_size)
    commonness = (common_bases / (readings["bins"].clip(1) * noise.bin_size)) ** 2
    plausible = np.minimum(max(_LONG_ARTEFACT_BASES / noise.bin_size, 2) / readings["bins"].clip(1), 1) ** 2
    # A long event is often rough or among others, as in a tumour, and no less likely for it.
    share = np.where(suspect, suspects, 1 - suspects) ** plausible
    return DepthNull(noise, usable_bins, counts, suspect, share, commonness, plausible)

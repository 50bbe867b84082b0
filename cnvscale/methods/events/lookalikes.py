"""How many candidates chimeras and mismapped reads make, counted in the sample itself."""

import numpy as np

from cnvscale.arrays import Floats, Ints, Records
from cnvscale.methods.calls import DISPERSED, KINDS, sizes
from cnvscale.methods.events.readings import OCTAVES, octave_of

# Classes of support: one fragment, two or more, each with a split read or without.
_SUPPORTS = 6
_CLASSES = len(KINDS) * _SUPPORTS
_GRANTED = 0.025  # look-alikes of each class and octave, before the sample has shown any
_OWN_OCTAVE = 0.5  # of the count at a size; the rest comes from the two octaves beside it
_SMOOTHING = _OWN_OCTAVE * np.eye(OCTAVES) + (1 - _OWN_OCTAVE) / 2 * (np.eye(OCTAVES, k=1) + np.eye(OCTAVES, k=-1))


def support(calls: Records) -> Ints:
    """A dispersed copy needs one fragment more to be a candidate at all."""
    fragments: Ints = calls["fragments"] - (calls["kind"] == DISPERSED)
    return fragments


def _class_of(calls: Records) -> Ints:
    grade = (support(calls) - 1).clip(0, 2)
    classes: Ints = calls["kind"].astype(np.int64) * _SUPPORTS + 2 * grade + (calls["splits"] > 0)
    return classes


def count_by_class(calls: Records, weights: Floats) -> Floats:
    cells = _class_of(calls) * OCTAVES + octave_of(sizes(calls))
    return np.bincount(cells, weights, _CLASSES * OCTAVES).astype(np.float64).reshape(_CLASSES, OCTAVES)


def look_alikes(calls: Records, doubts: Floats, chimeras: Floats, longest_contig: int) -> Floats:
    """For each candidate, how many of its kind, size and support noise makes.

    `doubts` is how much of a look-alike each one stands for, and `chimeras` counts those that were not measured.
    """
    row, octave = _class_of(calls), octave_of(sizes(calls))
    counts = chimeras + count_by_class(calls, doubts)
    smooth = counts @ _SMOOTHING
    near = (smooth[row, octave] - _OWN_OCTAVE * doubts).clip(0)
    near *= near / (near + 1)  # a doubt or two among real events is not yet a source of noise
    # Chimeras join any two places, so the many long ones tell how few short ones to expect.
    lengths = 2.0 ** np.arange(OCTAVES) * (2.0 ** np.arange(OCTAVES) < longest_contig)
    scattered = (counts.sum(axis=1)[row] - doubts) * (lengths / max(lengths.sum(), 1))[octave]
    # Noise with three fragments or more is mismapping, whose count has a long tail.
    count = support(calls)
    share = np.where(count > 2, 2 / (count * (count - 1.0)).clip(1), 1)
    expected: Floats = (np.maximum(near, scattered) + _GRANTED) * share
    return expected

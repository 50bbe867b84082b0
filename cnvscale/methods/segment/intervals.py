"""The copy number over any interval: that of its segment, unless its own depth says otherwise."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Records, best_of_each, softmax
from cnvscale.methods.calls import confidence, overlapping, sizes
from cnvscale.methods.normalise.noise import LEVEL_ERROR, Noise
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.segment.tiling import NO_DATA

# An interval that a user asks about often hides an event that was too short to call.
_LIKE_ITS_SEGMENT = 0.7
_ALL_OF_IT = 0.8  # an interval that is this much of a segment, and has this much in it, is that segment
# What is seen speaks for an interval only if it is most of it. The rest is like it no more surely than the prior says.
_LEAST_SEEN, _UNSEEN_QUALITY = 0.5, round(-10 * np.log10(1 - _LIKE_ITS_SEGMENT))
_NEARBY = np.arange(-3, 4)


class Answers(NamedTuple):
    """NaN where there is no data."""

    copies: Floats
    quality: Floats
    fraction: Floats


def genotype_intervals(intervals: Records, sums: Sums, segments: Records, noise: Noise, purity: float) -> Answers:
    """In a tumour or a mosaic segment, the copies are those of the altered cells."""
    interval, segment, bases = overlapping(intervals, segments)
    main = best_of_each(interval, -bases)
    interval, own, bases = interval[main], segments[segment[main]], bases[main]
    sums, normal = sums.take(interval), own["normal_copies"].astype(np.float64)
    cells = np.where(own["copies"] == normal, purity, np.nan_to_num(own["fraction"], nan=1))
    exact = (normal + (sums.ratio - 1) * normal / cells).clip(0)
    spread = (
        np.hypot(noise.error(sums).clip(None, 100), LEVEL_ERROR * np.maximum(sums.ratio, 1)) * normal.clip(1) / cells
    )
    numbers = np.column_stack([own["copies"], np.rint(exact)[:, None] + _NEARBY])
    prior = np.where(numbers == numbers[:, :1], 0, (1 - _LIKE_ITS_SEGMENT) / len(_NEARBY))
    prior[:, 0] = _LIKE_ITS_SEGMENT
    fits = np.log(prior * (numbers >= 0) + 1e-300) - 0.5 * ((numbers - exact[:, None]) / spread[:, None]) ** 2
    shares = softmax(fits)[0]
    copies, quality = numbers[np.arange(len(own)), shares.argmax(axis=1)], confidence(shares)
    is_segment = bases >= _ALL_OF_IT * np.maximum(sizes(intervals)[interval], sizes(own))
    # The segment's copy number may rest on junction reads, which depth alone does not know.
    quality = np.where(is_segment & (copies != own["copies"]), 0, quality)
    unseen = sums.bins * noise.bin_size < _LEAST_SEEN * sizes(intervals)[interval]
    quality = np.where(unseen, np.minimum(quality, _UNSEEN_QUALITY), quality)
    copies = np.where(is_segment, own["copies"], copies)
    known = (own["copies"] != NO_DATA) & ((sums.expected > 0) | is_segment)
    answers = np.full((len(Answers._fields), len(intervals)), np.nan)
    answers[:, interval[known]] = np.array([copies, quality, np.where(copies == normal, 1, cells)])[:, known]
    return Answers(*answers)

"""Tell an empty stretch that has no copy from one that was not sequenced."""

import numpy as np

from cnvscale.arrays import Flags, Ints, Records, covered, running_total, true_runs, union
from cnvscale.methods.calls import is_gain, matching, new_calls
from cnvscale.methods.normalise.masks import USABLE
from cnvscale.methods.normalise.track import Track

# Reads of other places stray into sequence, but never into a gap of the reference.
_LEAST_STRAYS = 3
_SPANNED = 0.7  # reciprocal overlap with a deletion that junction reads propose
_LEAST_NO_DATA_BASES, _LEAST_NO_DATA_BINS = 10_000, 3  # a shorter masked stretch takes the level around it


def find_voids(
    track: Track, empty: Ints, joined: Records, sequence: Flags, margin: int, bin_size: int, *, complete: bool
) -> Ints:
    """Those of the empty intervals that are missing data, with the margin in which depth tapers towards them.

    Intervals are in the track's bins. `sequence` tells the bins that are known to be no gap.
    """
    starts, stops = empty.T
    flat = (empty + track.start) * bin_size
    spanned = matching(new_calls(flat[:, 0], flat[:, 1]), joined[~is_gain(joined)], _SPANNED) >= 0
    low, high = track.contig_bounds(starts)
    flanked = (track.sums(low, starts).observed > 0) & (track.sums(stops, high).observed > 0)
    inner = np.minimum(starts + margin, stops)
    strays = track.sums(inner, np.maximum(stops - margin, inner)).observed >= _LEAST_STRAYS
    known = 2 * np.diff(running_total(sequence)[empty]).ravel() > stops - starts if len(empty) else strays
    deleted = spanned | (complete & (strays | (known & flanked)))
    return union(np.column_stack([np.maximum(starts - margin, low), np.minimum(stops + margin, high)])[~deleted])


def no_data(track: Track, voids: Ints, bin_size: int) -> Ints:
    """The voids, and the unusable stretches that are long or fill their contig."""
    unusable = true_runs(track.state != USABLE)
    edges = np.unique(np.r_[unusable.ravel(), track.edges])
    starts, stops = edges[:-1], edges[1:]
    low, high = track.contig_bounds(starts)
    matters = (stops - starts >= max(_LEAST_NO_DATA_BASES / bin_size, _LEAST_NO_DATA_BINS)) | (
        stops - starts == high - low
    )
    matters |= covered(voids, starts, stops) > 0
    return union(np.column_stack([starts, stops])[matters & (track.state[starts] != USABLE)])

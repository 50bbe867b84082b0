"""Where, to the bin, depth goes from one level to another."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints
from cnvscale.jit import kernel
from cnvscale.methods.normalise.noise import Noise
from cnvscale.methods.normalise.track import STRAYS, Track

# A search ends where it has fallen this many nats under its best place: what lies beyond is another event.
_GIVE_UP = 12.0
_MOST_BINS = 50_000
_INTERVAL_TAIL = 0.025
# No bin counts for more nats than this and a few times what a bin of either level does, or a spike would draw the edge.
_SPIKE_NATS, _SPIKE_BINS = 4.0, 3.0


class Edges(NamedTuple):
    best: Ints
    low: Ints  # the bounds of the 95% interval
    high: Ints
    gain: Floats  # nats by which the best place beats the given one


@kernel
def _search(observed: Floats, expected: Floats, searches: Ints, slopes: Floats, nats: Floats, out: Floats) -> None:
    """A search is the given place, the lowest and the highest. A slope is nats per observed and per expected read."""
    for row in range(len(searches)):
        given = best = first = last = searches[row, 0]
        nats[_MOST_BINS] = 0.0
        shift = _MOST_BINS - given
        for step in (1, -1):
            at, top = given, 0.0
            while at != searches[row, 2 if step > 0 else 1] and nats[at + shift] > top - _GIVE_UP:
                i = min(at, at + step)
                most = _SPIKE_NATS + _SPIKE_BINS * slopes[row, 2] * expected[i]
                gain = min(max(slopes[row, 0] * observed[i] - slopes[row, 1] * expected[i], -most), most)
                nats[at + step + shift] = nats[at + shift] + step * gain
                at += step
                top = max(top, nats[at + shift])
                best = at if nats[at + shift] > nats[best + shift] else best
            first, last = min(first, at), max(last, at)
        top, mass = nats[best + shift], 0.0
        for i in range(first + shift, last + shift + 1):
            mass += np.exp(nats[i] - top)
            nats[i] = mass
        low = high = first
        for i in range(first + shift, last + shift + 1):
            low, high = low + (nats[i] < _INTERVAL_TAIL * mass), high + (nats[i] < (1 - _INTERVAL_TAIL) * mass)
        out[row, 0], out[row, 1], out[row, 2], out[row, 3] = best, min(low, best), max(high, best), top


def place_edges(
    track: Track, noise: Noise, given: Ints, bounds: tuple[Ints, Ints], left: Floats, right: Floats
) -> Edges:
    """Edges between two depth ratios, each sought from a given bin of the track and within bounds."""
    left, right = np.maximum(left, STRAYS), np.maximum(right, STRAYS)
    low, high = bounds[0].clip(given - _MOST_BINS, given), bounds[1].clip(given, given + _MOST_BINS)
    # The noise that matters is that of the stretch over which the two levels can just be told apart.
    one_bin = noise.dispersion(noise.typical(np.ones(1)))
    blur = (one_bin * (left + right) / noise.reads_per_bin / np.maximum((left - right) ** 2, 1e-9)).clip(
        1, high - low + 1
    )
    dispersion = noise.dispersion(noise.typical(2 * blur), (left + right) / 2)
    per_read = np.log(left / right)
    slopes = np.column_stack([per_read, left - right, (left - right) * per_read / 2]) / dispersion[:, None]
    out = np.empty((len(given), 4))
    _search(
        track.observed, track.expected, np.column_stack([given, low, high]), slopes, np.empty(2 * _MOST_BINS + 1), out
    )
    best, first, last, gain = out.T
    return Edges(best.astype(np.int64), first.astype(np.int64), last.astype(np.int64), gain)

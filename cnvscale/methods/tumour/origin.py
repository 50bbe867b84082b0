"""Somatic means that the tumour differs from its normal."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, covered, union, weighted_quantile
from cnvscale.methods.calls import GERMLINE, SOMATIC, UNKNOWN_ORIGIN, matching, passes, signs, sizes, spans_of
from cnvscale.methods.normalise.noise import Noise
from cnvscale.methods.normalise.track import Sums
from cnvscale.methods.tumour.changes import LARGE_BASES, change_error, total_change

_APART = 3.0  # standard errors
_MOST_LEAK = 0.5  # a normal with more than this of a tumour's change has the event itself
_TOO_ROUGH = 0.25  # copies of error, at which the normal's own calls tell more than its depth


class Origins(NamedTuple):
    origin: Ints
    inherited: Ints  # the change in the normal's own cells, in whole copies
    leak: float  # the normal's share of tumour cells, over the tumour's


def _leak(in_tumour: Floats, in_normal: Floats, error: Floats) -> float:
    """The slope of the normal's changes on the tumour's, or 0 if chance could have made it."""
    slopes, weights = in_normal / in_tumour, (in_tumour / error) ** 2
    somatic = (np.abs(slopes) < _MOST_LEAK) & (weights > 0)
    if not somatic.any():
        return 0.0
    slope = weighted_quantile(slopes[somatic], weights[somatic])
    return slope if slope * np.sqrt(weights[somatic].sum()) > _APART else 0.0


def origins(calls: Records, normal: Sums, noise: Noise, normal_calls: Records) -> Origins:
    """From the normal's reads over the tumour's calls, its noise, and its own calls."""
    copies, total = calls["normal_copies"], total_change(calls)
    seen, error = (normal.ratio - 1) * copies, noise.error(normal) * copies
    sound = passes(calls) & (total != 0)
    leak = _leak(total[sound], seen[sound], error[sound])
    own = (seen - leak * total) / (1 - leak)
    normal_calls = normal_calls[passes(normal_calls)]
    twin = matching(calls, normal_calls)
    own = np.where((twin >= 0) & (error > _TOO_ROUGH), np.r_[normal_calls["change"], 0][twin], own)
    # The normal has it if it is nearer to the tumour's step, or to a whole copy, than to none; and not by chance.
    along = own * signs(calls)
    has_it = (along > np.minimum(np.abs(calls["change"]), 1) / 2) & ((along > 2 * error) | (along > 0.5))
    # What is large and inherited is a call in the normal. Any other slope of its depth is the library's.
    called = covered(union(spans_of(normal_calls)), calls["start"], calls["end"])
    has_it &= (sizes(calls) <= LARGE_BASES) | (2 * called > sizes(calls))
    inherited = np.rint(own).astype(np.int64) * has_it
    further = (total - own) * signs(calls) > _APART * np.hypot(change_error(calls, total), error)
    # An inherited gain scales with a somatic event over it. An inherited loss that goes deeper has lost its last copy.
    second_hit = further & (inherited != 0) & ((calls["background"] == 1) | (inherited < 0)) & (copies + inherited > 0)
    origin = np.where(has_it & ~second_hit, GERMLINE, SOMATIC)
    return Origins(np.where(np.isfinite(error) | (twin >= 0), origin, UNKNOWN_ORIGIN), inherited, leak)

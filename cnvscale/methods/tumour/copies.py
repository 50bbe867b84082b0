"""Whole copy numbers, and the share of cells that have them.

A stretch has f * C + (1 - f) * N copies per cell, where a share f of the cells has C, and the others have N.
"""

import numpy as np

from cnvscale.arrays import Flags, Floats, Ints, Records, softmax
from cnvscale.methods.alleles.states import NO_STATES
from cnvscale.methods.calls import (
    DELETION,
    GAIN,
    GERMLINE,
    SOMATIC,
    Filter,
    confidence,
    flag,
    in_order,
    is_gain,
    overlapping,
    passes,
    signs,
    sizes,
)
from cnvscale.methods.tumour.changes import GERMLINE_DECAY, change_error, somatic_decay, total_change
from cnvscale.methods.tumour.purity import germline_chances
from cnvscale.methods.tumour.settled import calls_of

_APART = 3.0  # standard errors by which a change must fall short of whole cells to be in a part of them
_WHOLE_BACKGROUND = 0.2  # copies from a whole number
_SLIGHT = 0.03  # of a call; so short a dip is an event inside it
_NEARBY = np.arange(-2, 3)


def _somatic(calls: Records, purity: float | None) -> Flags:
    """Without a normal, those that fit the tumour cells better than all cells."""
    if purity is None or purity == 1:
        return np.zeros(len(calls), bool)
    total = total_change(calls)
    # A loss too large for the tumour cells alone must be in all.
    possible = -total < purity * calls["normal_copies"] + _APART * change_error(calls, total)
    likelier = (germline_chances(calls, purity) < 0.5) & possible
    somatic: Flags = (calls["origin"] == SOMATIC) | ((calls["origin"] != GERMLINE) & likelier)
    return somatic


def _own_change(calls: Records, somatic: Flags) -> Floats:
    """An inherited step leaves out the mosaic or somatic event around it, which other cells' copies make."""
    around = (calls["background"].astype(np.float64) - 1) * calls["normal_copies"]
    step = calls["change"].astype(np.float64)
    is_whole = np.abs(step) > 1 - _APART * change_error(calls, step)
    in_mosaic = ~somatic & is_whole & (np.abs(around) < 1 - _WHOLE_BACKGROUND)
    return np.where(in_mosaic | (calls["origin"] == GERMLINE), step, around + step)


def _retype(calls: Records) -> None:
    """A record's type is that of its copies against the normal number, whichever way its junction goes."""
    change = calls["copies"] - calls["normal_copies"]
    flag(calls, change == 0, Filter.Normal)
    turned = change * signs(calls) < 0
    calls["kind"][turned] = np.where(is_gain(calls), DELETION, GAIN)[turned]
    for name in "fragments", "splits", "pairs", "site":
        calls[name][turned] = 0
    calls["changed_copies"] = np.abs(change)


def parted(calls: Records) -> Records:
    """A change in a part of the cells ends where depth is normal again, as like ones often lie side by side."""
    hosts = np.flatnonzero(passes(calls) & (calls["fraction"] < 1) & (calls["fragments"] == 0))
    gaps = calls[calls["filters"] == Filter.Normal]
    host, gap, bases = overlapping(calls[hosts], gaps)
    inside = (bases == sizes(gaps)[gap]) & (bases > _SLIGHT * sizes(calls)[hosts[host]])
    host, gaps = hosts[host[inside]], gaps[gap[inside]]
    # Each host's parts start at its start and at each gap's end, and end at each gap's start and at its end.
    owner = np.r_[np.arange(len(calls)), host]
    parts = calls[np.sort(owner)]
    for ours, theirs in ("start", "end"), ("end", "start"):
        order = np.lexsort((np.r_[calls[ours], gaps[theirs]], owner))
        for suffix in "", "_range":
            parts[ours + suffix] = np.r_[calls[ours + suffix], gaps[theirs + suffix]][order]
    return in_order(parts[sizes(parts) > 0])


def with_copies(
    calls: Records, purity: float | None, inherited: Ints | None = None, states: Records = NO_STATES
) -> tuple[Records, Ints]:
    """`inherited` is the change in the matched normal, on which a somatic one builds.

    A call that is one of the allelic `states` has that state's copies. Gives the calls, and each state's call.
    """
    if not len(calls):
        return calls, np.full(len(states), -1)
    calls, somatic = calls.copy(), _somatic(calls, purity)
    in_normal = np.zeros(len(calls), np.int64) if inherited is None else inherited
    inherited = in_normal * (calls["origin"] == SOMATIC)
    others, cells = calls["normal_copies"] + inherited, np.where(somatic, purity or 1, 1)
    # In the tumour, an inherited change is multiplied by the copies of its chromosome.
    change = np.where(
        (calls["origin"] == GERMLINE) & (in_normal != 0), in_normal, _own_change(calls, somatic) - inherited
    )
    error = change_error(calls, change)
    # Inside another event, depth that is back at the normal level is no change at all.
    nested = calls["background"] != 1
    undone = (
        nested
        & (np.abs(change) < np.minimum(np.abs(calls["change"]), cells) / 2)
        & (change * calls["change"] < np.abs(calls["change"]) * _APART * error)
    )
    sign = np.where(nested | (inherited != 0), np.sign(change), signs(calls))
    size = (change * sign).clip(0)

    steps = np.rint(size / cells)[:, None].clip(3) + _NEARBY
    scores = -0.5 * ((size[:, None] - steps * cells[:, None]) / error[:, None]) ** 2
    scores += steps * np.log(np.where(somatic, somatic_decay(calls), GERMLINE_DECAY))[:, None]
    steps = np.where((sign < 0)[:, None], np.minimum(steps, others[:, None]), steps)
    allowed = np.c_[np.ones(len(calls), bool), np.diff(steps) > 0]
    too_many = (sign < 0) & (np.rint(size / cells) > others)
    shares = softmax(np.where(allowed, scores, -np.inf))[0]
    step = np.where(too_many, others, steps[np.arange(len(calls)), shares.argmax(axis=1)]) * ~undone
    calls["copies"], calls["copy_quality"] = others + sign * step, confidence(shares)
    calls["exact_copies"] = (others + change / cells).clip(0)
    calls["fraction"] = np.where((step == 1) & (size < cells - _APART * error), size, np.where(undone, 1, cells))
    own = calls_of(states, calls, somatic | (calls["fraction"] < 1) | (purity == 1))
    for name in "copies", "fraction":
        calls[name][own[own >= 0]] = states[name][own >= 0]
    _retype(calls)
    return calls, own

"""From the judged candidates to a sample's calls, by each of the three methods."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Ints, Records, covered
from cnvscale.methods.calls import (
    Filter,
    Source,
    flag,
    in_order,
    is_gain,
    overlapping,
    sizes,
    spans_of,
)
from cnvscale.methods.events.candidates import LOUD, Findings
from cnvscale.methods.events.filters import flag_shoulders
from cnvscale.methods.events.posterior import MIN_ODDS, Setting, judge


class Outcome(NamedTuple):
    calls: Records
    cuts: Ints  # flat ends of the segments that stand out too little to be calls
    loud: Records  # the candidates whose depth stands out, as events or as artefacts


def _only(found: Findings, which: Ints) -> Findings:
    return replace(found, calls=found.calls[which], readings=found.readings[which])


def _mscnv(found: Findings, setting: Setting) -> Records:
    """A rough region is confirmed by fragments whose orientation and span fit it, and takes its ends from them."""
    joined, settings = found.readings["joined"], setting.settings
    regions = judge(_only(found, np.flatnonzero(~joined)), setting, compete=False).calls
    verdict = judge(_only(found, np.flatnonzero(joined)), setting)
    likely = verdict.won & (verdict.calls["fragments"] >= settings.mscnv_min_fragments) & (verdict.odds > MIN_ODDS)
    events = verdict.calls[likely]
    region, event, _ = overlapping(regions, events)
    reach = np.where(events["precise"], settings.mscnv_split_reach, settings.mscnv_pair_reach)[event]
    beyond = np.maximum(
        regions["start"][region] - events["start"][event], events["end"][event] - regions["end"][region]
    )
    fits = (beyond <= reach) & (is_gain(regions)[region] == is_gain(events)[event])
    confirmed, dropped = events[np.unique(event[fits])], np.delete(regions, region[fits])
    confirmed["sources"] |= Source.OCSVM.value
    dropped["filters"] = Filter.NoPairs
    return np.concatenate([confirmed, dropped])


def decide(found: Findings, setting: Setting, excluded: Ints) -> Outcome:
    """`excluded` holds flat intervals; a call that lies mostly in them is dropped."""
    settings, cuts = setting.settings, np.zeros(0, np.int64)
    loud = found.calls[:0]
    if settings.method == "mscnv":
        calls = _mscnv(found, setting)
    elif settings.method == "otsu":
        calls = judge(found, setting, compete=False).calls
    else:
        calls, readings, odds, won = judge(found, setting)
        cuts = spans_of(calls[won & readings["is_level"] & (calls["quality"] < settings.min_quality)]).ravel()
        loud = calls[won & (np.abs(calls["change"]) > LOUD * calls["change_error"]) & ~readings["joined"]]
        calls = calls[won & (odds > MIN_ODDS)]
    calls = calls[2 * covered(excluded, calls["start"], calls["end"]) < sizes(calls)]
    calls = in_order(calls[sizes(calls) >= settings.min_size])
    flag(calls, calls["quality"] < settings.min_quality, Filter.LowQual)
    flag_shoulders(calls)
    return Outcome(calls, cuts, loud)

"""From the judged candidates to a sample's calls, by each of the three methods."""

from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Floats, Ints, Records, covered
from cnvscale.config import Settings
from cnvscale.methods.calls import Filter, Source, flag, in_order, is_gain, overlapping, sizes, spans_of
from cnvscale.methods.events.candidates import Findings
from cnvscale.methods.events.posterior import MIN_ODDS, Setting, judge


class Outcome(NamedTuple):
    calls: Records
    cuts: Ints  # flat ends of the segments that stand out too little to be calls
    efficiency: Floats


def _only(found: Findings, which: Ints) -> Findings:
    return Findings(found.calls[which], found.readings[which], found.nulls, found.chimeras, found.voids, found.no_data)


def _mscnv(found: Findings, setting: Setting, settings: Settings) -> tuple[Records, Floats]:
    """A rough region is confirmed by fragments whose orientation and span fit it, and takes its ends from them."""
    joined = found.readings["joined"]
    regions = judge(_only(found, np.flatnonzero(~joined)), setting, compete=False).calls
    verdict = judge(_only(found, np.flatnonzero(joined)), setting)
    likely = verdict.won & (verdict.calls["fragments"] >= settings.mscnv_min_fragments) & (verdict.odds > MIN_ODDS)
    events = verdict.calls[likely]
    region, event, _ = overlapping(regions, events)
    reach = np.where(events["precise"], settings.mscnv_split_reach, settings.mscnv_pair_reach)[event]
    beyond = np.maximum(regions["start"][region] - events["start"][event], events["end"][event] - regions["end"][region])
    fits = (beyond <= reach) & (is_gain(regions)[region] == is_gain(events)[event])
    confirmed, dropped = events[np.unique(event[fits])], np.delete(regions, region[fits])
    confirmed["sources"] |= Source.OCSVM.value
    dropped["filters"] = Filter.NoPairs
    return np.concatenate([confirmed, dropped]), verdict.efficiency


def decide(found: Findings, setting: Setting, excluded: Ints) -> Outcome:
    """`excluded` holds flat intervals; a call that lies mostly in them is dropped."""
    settings, cuts = setting.settings, np.zeros(0, np.int64)
    if settings.method == "mscnv":
        calls, efficiency = _mscnv(found, setting, settings)
    elif settings.method == "otsu":
        calls, _, _, efficiency = judge(found, setting, compete=False)
    else:
        calls, odds, won, efficiency = judge(found, setting)
        cuts = spans_of(calls[won & found.readings["is_level"] & (calls["quality"] < settings.min_quality)]).ravel()
        calls = calls[won & (odds > MIN_ODDS)]
    calls = calls[2 * covered(excluded, calls["start"], calls["end"]) < sizes(calls)]
    calls = in_order(calls[sizes(calls) >= settings.min_size])
    flag(calls, calls["quality"] < settings.min_quality, Filter.LowQual)
    return Outcome(calls, cuts, efficiency)

"""From the judged candidates to a sample's calls, by each of the three methods."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cnvscale.arrays import Flags, Ints, Records, covered
from cnvscale.methods.calls import (
    Filter,
    Source,
    flag,
    in_order,
    is_gain,
    overlapping,
    shared_bases,
    sizes,
    spans_of,
    widened,
)
from cnvscale.methods.events.candidates import LOUD, Findings
from cnvscale.methods.events.filters import flag_shoulders
from cnvscale.methods.events.posterior import MIN_ODDS, Setting, judge
from cnvscale.methods.normalise.noise import DISTINCT, LEVEL_ERROR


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


def _completed(calls: Records, is_level: Flags) -> Records:
    """A stretch that carries a segment's level on past its edge is part of it: a short event had hidden the edge."""
    levels, pieces = np.flatnonzero(is_level), np.flatnonzero(~is_level & (calls["fragments"] == 0))
    i, j, _ = overlapping(widened(calls[levels]), widened(calls[pieces]))
    level, piece = calls[levels[i]], calls[pieces[j]]
    error = np.hypot(np.hypot(level["error"], piece["error"]), LEVEL_ERROR * (level["ratio"] - 1))
    apart = np.abs(level["ratio"] - piece["ratio"])
    alike = (apart < DISTINCT * error) & (2 * apart < np.abs(level["ratio"] - 1))
    joins = alike & (2 * shared_bases(level, piece) < sizes(piece)) & (sizes(piece) < sizes(level))
    np.minimum.at(calls["start"], levels[i[joins]], piece["start"][joins])
    np.maximum.at(calls["end"], levels[i[joins]], piece["end"][joins])
    return np.delete(calls, pieces[j[joins]])


def decide(found: Findings, setting: Setting, excluded: Ints) -> Outcome:
    """`excluded` holds flat intervals; a call that lies mostly in them is dropped."""
    settings, cuts = setting.settings, np.zeros(0, np.int64)
    loud = found.calls[:0]
    if settings.method == "mscnv":
        calls = _mscnv(found, setting)
    elif settings.method == "otsu":
        calls = judge(found, setting, compete=False).calls
    else:
        calls, odds, won = judge(found, setting)
        cuts = spans_of(calls[won & found.readings["is_level"] & (calls["quality"] < settings.min_quality)]).ravel()
        loud = calls[won & (np.abs(calls["change"]) > LOUD * calls["change_error"]) & ~found.readings["joined"]]
        kept = won & (odds > MIN_ODDS)
        calls = _completed(calls[kept], found.readings["is_level"][kept])
    calls = calls[2 * covered(excluded, calls["start"], calls["end"]) < sizes(calls)]
    calls = in_order(calls[sizes(calls) >= settings.min_size])
    flag(calls, calls["quality"] < settings.min_quality, Filter.LowQual)
    flag_shoulders(calls)
    return Outcome(calls, cuts, loud)

"""Whether a run renews the cohort's bias model and every sample's files, or only adds to them."""

from dataclasses import replace
from typing import NamedTuple

from cnvscale.pipeline.call import Caller, panel_members
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.joint import Analysed
from cnvscale.pipeline.progress import log
from cnvscale.store.contents import Sample
from cnvscale.store.state import Basis, Run
from cnvscale.store.store import PANELS


class Calling(NamedTuple):
    basis: Basis
    called: dict[str, Analysed]
    is_renewed: bool


def _as_member(sample: Sample) -> str:
    return digest(sample.scan, sample.sex, sample.is_tumour)


def _reason_to_renew(caller: Caller, last: Run, borrowed: str) -> str:
    """Empty if there is none. A new sample is taken to be what it is declared to be."""
    old, known = last.basis, {done.sample.scan for done in last.called}
    samples = {name: sample for name, sample in caller.samples.items() if name not in last.failures}
    found_tumours = {row["sample"] for row in last.measures if row.get("tumour") == "yes"}
    plain = [sample for name, sample in samples.items() if not sample.is_tumour and name not in found_tumours]
    if old.options != digest(caller.options, borrowed):
        return "the options or the version have changed"
    if len(samples) >= 2 * old.size:
        return "the cohort has doubled"
    if not old.panel and len(plain) >= caller.brief.settings.min_cohort and {s.scan for s in plain} - known:
        return "the cohort has grown enough for a bias model"
    if not set(old.members) <= set(map(_as_member, caller.samples.values())):
        return "a sample that they rest on has changed or gone"
    if old.panel and not caller.shelf.store.find(PANELS, old.panel):
        return "the bias model was damaged"
    return ""


def _members(called: dict[str, Analysed]) -> list[str]:
    """With no panel of its own, a cohort acts on a sample through the calls of all the others."""
    return [_as_member(each.sample) for each in called.values()]


def _labels(called: dict[str, Analysed]) -> set[str]:
    """Those that their failures would have."""
    return {label for each in called.values() for label in (each.sample.name, each.sample.source)}


def _renewed(caller: Caller, borrowed: str) -> Calling:
    panel = borrowed or caller.cohort_panel()
    called = caller.everyone(panel)
    drawn = panel_members(caller.samples, caller.brief.settings.min_cohort) if panel and not borrowed else None
    basis = Basis(
        digest([each.key for each in called.values()]),
        digest(caller.options, borrowed),
        len(called),
        panel,
        _members(called) if drawn is None else [_as_member(sample) for sample in drawn if sample.name in called],
        sorted(caller.runner.failures.keys() - _labels(called)),
    )
    return Calling(basis, called, True)


def call_everyone(caller: Caller, last: Run | None, borrowed: str, *, renew: bool) -> Calling:
    """`borrowed` is the key of a panel that is given."""
    if last is None or renew:
        return _renewed(caller, borrowed)
    if not (reason := _reason_to_renew(caller, last, borrowed)):
        old, called = last.basis, caller.everyone(last.basis.panel)
        if not _labels(called) & set(old.failed):
            return Calling(old if old.panel and not borrowed else replace(old, members=_members(called)), called, False)
        reason = "a sample that had failed is now called"
    log.info("every sample's calls and files are renewed, as %s", reason)
    return _renewed(caller, borrowed)

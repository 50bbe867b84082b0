"""Whether a run renews the cohort's bias model and every sample's files, or only adds to them."""

from cnvscale.pipeline.call import Caller, panel_members
from cnvscale.pipeline.job import digest
from cnvscale.pipeline.joint import Analysed
from cnvscale.pipeline.progress import log
from cnvscale.store.contents import Sample
from cnvscale.store.state import Basis
from cnvscale.store.store import PANELS


def _as_member(sample: Sample) -> str:
    return digest(sample.scan, sample.sex, sample.is_tumour)


def _reason_to_renew(caller: Caller, old: Basis, borrowed: str) -> str:
    """Empty if there is none."""
    samples = caller.samples
    if old.options != digest(caller.options, borrowed):
        return "the options or the version have changed"
    if len(samples) >= 2 * old.size:
        return "the cohort has doubled"
    if not borrowed and not old.could_learn and panel_members(samples, caller.brief.settings.min_cohort):
        return "the cohort has grown enough for a bias model"
    if not set(old.members) <= set(map(_as_member, samples.values())):
        return "a sample that they rest on has changed or gone"
    if old.panel and not caller.shelf.store.find(PANELS, old.panel):
        return "the bias model was damaged"
    return ""


def _renewed(caller: Caller, borrowed: str) -> tuple[Basis, dict[str, Analysed]]:
    drawn = [] if borrowed else panel_members(caller.samples, caller.brief.settings.min_cohort)
    panel = borrowed or caller.cohort_panel()
    called = caller.everyone(panel)
    # With no panel of its own, a cohort acts on a sample through the calls of all the others.
    members = [sample for sample in drawn if sample.name in called] or [each.sample for each in called.values()]
    basis = Basis(
        digest([each.key for each in called.values()]),
        digest(caller.options, borrowed),
        len(called),
        panel,
        list(map(_as_member, members)),
        bool(drawn),
        list(caller.runner.failures),
    )
    return basis, called


def call_everyone(
    caller: Caller, old: Basis | None, borrowed: str, *, renew: bool
) -> tuple[Basis, dict[str, Analysed]]:
    """`old` is that of the last run, and `borrowed` the key of a panel that is given."""
    if old is None or renew:
        return _renewed(caller, borrowed)
    if not (reason := _reason_to_renew(caller, old, borrowed)):
        called = caller.everyone(old.panel)
        if not any({each.sample.name, each.sample.source} & set(old.failed) for each in called.values()):
            return old, called
        reason = "a sample that had failed is now called"
    log.info("every sample's calls and files are renewed, as %s", reason)
    return _renewed(caller, borrowed)

"""The one record that says what a store holds. A run takes effect when it writes this."""

from dataclasses import asdict, dataclass, field
from typing import Any

from cnvscale.arrays import NO_INTERVALS, Ints
from cnvscale.store.contents import Reference, Sample

COHORT = ""  # in place of a sample's name, as the owner of files
ANY_SIZE = -1


@dataclass(frozen=True)
class Options:
    """Those that stay with the store, and what their files held."""

    given: dict[str, Any] = field(default_factory=dict)
    regions: Ints = field(default_factory=NO_INTERVALS.copy)  # flat intervals
    excluded: Ints = field(default_factory=NO_INTERVALS.copy)  # bin intervals
    gene_spans: Ints = field(default_factory=NO_INTERVALS.copy)
    gene_names: list[str] = field(default_factory=list)
    panel: str = ""  # the key of a borrowed one


@dataclass(frozen=True)
class Basis:
    """The cohort as it was when every sample's files were last renewed."""

    key: str = ""
    options: str = ""  # a digest of those that bear on the calls
    size: int = 0
    panel: str = ""
    members: list[str] = field(default_factory=list)  # digests of the samples that it rests on
    failed: list[str] = field(default_factory=list)  # the names or files that should have been in it


@dataclass(frozen=True)
class Finished:
    """A sample that was called, with only the alleles that were used."""

    sample: Sample
    result: str  # the key of its group
    analysis: str = ""
    panel: str = ""
    recipe: str = ""  # a digest of all that would make its files out of date
    same_person: list[str] = field(default_factory=list)  # as its files say


@dataclass(frozen=True)
class Run:
    """The last one that finished."""

    called: list[Finished]  # in order of name
    reference: Reference
    basis: Basis
    measures: list[dict[str, Any]]
    failures: dict[str, str]
    about: dict[str, Any]


@dataclass(frozen=True)
class State:
    samples: list[Sample] = field(default_factory=list)  # failed and unfinished ones too
    options: Options = field(default_factory=Options)
    reference: Reference = field(default_factory=Reference)
    # The files that runs have put into OUT: by owner and ending, the sizes that each may have.
    files: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    unsettled: list[str] = field(default_factory=list)  # owners whose files a run has begun to replace
    run: Run | None = None
    leaving: list[str] = field(default_factory=list)  # removed samples whose groups may not all be gone yet


def to_fields(state: State) -> dict[str, Any]:
    def plain(done: Finished) -> dict[str, Any]:
        return vars(done) | {"sample": vars(done.sample)}

    run = state.run and vars(state.run) | {
        "called": list(map(plain, state.run.called)),
        "reference": asdict(state.run.reference),
        "basis": asdict(state.run.basis),
    }
    options = {f"options.{name}": value for name, value in vars(state.options).items()}
    samples = list(map(vars, state.samples))
    files = {"files": state.files, "unsettled": state.unsettled, "leaving": state.leaving}
    return options | files | {"samples": samples, "reference": asdict(state.reference), "run": run}


def from_fields(fields: dict[str, Any]) -> State:
    if run := fields["run"]:
        called = [Finished(**done | {"sample": Sample(**done["sample"])}) for done in run["called"]]
        run = Run(
            **run | {"called": called, "reference": Reference(**run["reference"]), "basis": Basis(**run["basis"])}
        )
    options = Options(**{name[len("options.") :]: v for name, v in fields.items() if name.startswith("options.")})
    samples = [Sample(**sample) for sample in fields["samples"]]
    reference = Reference(**fields["reference"])
    return State(samples, options, reference, fields["files"], fields["unsettled"], run, fields["leaving"])

"""Options stay with the store until they are given again, or forgotten."""

import difflib
import shlex
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cnvscale.config import OF_SAMPLES, Settings
from cnvscale.errors import CnvscaleError, redacted
from cnvscale.pipeline.job import Job, digest, key_of_tracks
from cnvscale.pipeline.progress import log
from cnvscale.storage import Location
from cnvscale.store import format1
from cnvscale.store.contents import Sample
from cnvscale.store.state import Options, State
from cnvscale.store.store import Store

_DEFAULTS = Settings().of_store()
_OF_FASTA = ("reference", "no_reference")
_OF_REFERENCE = (*_OF_FASTA, "gc", "mappability")
_OTHERS = (*_OF_REFERENCE, "region", "exclude", "genes", "panel", "no_alleles")


def option_names(texts: list[str]) -> list[str]:
    """As `--forget` was given them: with or without hyphens, and with commas."""
    known = [*_DEFAULTS, *_OTHERS, *OF_SAMPLES, "normal"]
    names = [part.strip().lstrip("-").replace("-", "_").lower() for text in texts for part in text.split(",")]
    names = [{"tumor": "tumour", "alleles": "no_alleles"}.get(name, name) for name in names if name]
    for name in set(names) - {*known, "all"}:
        close = difflib.get_close_matches(name, known, 1)
        cure = f"did you mean {close[0]}?" if close else "a run lists those that it keeps"
        raise CnvscaleError(f"--forget: no option {name!r} stays with a store; {cure}")
    return known if "all" in names else names


def _given_files(job: Job) -> dict[str, Any]:
    """As the store holds them."""
    files = {"reference": job.reference, "genes": job.genes, "panel": job.panel, "gc": job.gc}
    texts: dict[str, Any] = {
        name: file and str(file) for name, file in (files | {"mappability": job.mappability}).items()
    }
    texts |= {"region": list(map(redacted, job.regions)), "exclude": list(map(redacted, job.exclude))}
    texts |= {"no_reference": job.no_reference, "no_alleles": job.alleles is False}
    return {name: text for name, text in texts.items() if text}


def _decided(job: Job) -> set[str]:
    """The options in which no earlier run has a say."""
    names = {*job.given_settings, *_given_files(job), *job.forget}
    if job.reference or job.no_reference:
        names |= set(_OF_FASTA)
    return names | ({"no_alleles"} if job.alleles is not None else set())


def with_kept(job: Job, stored: Mapping[str, Any]) -> Job:
    decided = _decided(job)
    kept = {name: value for name, value in stored.items() if name not in decided}
    settings = Settings().updated({name: kept[name] for name in kept if name in _DEFAULTS} | job.given_settings)
    return replace(
        job,
        kept=kept,
        settings=settings,
        reference=Location.of(kept["reference"]) if "reference" in kept else job.reference,
        no_reference=job.no_reference or "no_reference" in kept,
        alleles=False if "no_alleles" in kept else True if job.alleles is None else job.alleles,
    )


def with_ploidy_settled(job: Job, before: list[Sample], after: list[Sample]) -> Job:
    """In a cohort with declared tumours `ploidy` is theirs, so a kept one must not pass to or from the others."""
    had, has = (any(sample.is_tumour for sample in samples) for samples in (before, after))
    if "ploidy" in job.kept and before and has and not had:
        raise CnvscaleError(
            f"{job.out}: keeps --ploidy {job.kept['ploidy']:g} for its samples, which beside a tumour would be the "
            "tumour's alone; call the tumour into another folder, or give --ploidy or --forget ploidy"
        )
    if "ploidy" in job.kept and had and not has:
        log.warning("--ploidy %g is forgotten, as no tumour is left", job.kept["ploidy"])
        kept = {name: value for name, value in job.kept.items() if name != "ploidy"}
        job = replace(job, kept=kept, settings=replace(job.settings, ploidy=None))
    job.settings.normal_ploidy(has_tumours=has)
    return job


def to_keep(job: Job) -> dict[str, Any]:
    settings = {name: value for name, value in job.settings.of_store().items() if value != _DEFAULTS[name]}
    return job.kept | _given_files(job) | settings


def of_reference(options: Options) -> Options:
    return Options({name: value for name, value in options.given.items() if name in _OF_REFERENCE})


def about_options(job: Job) -> dict[str, Any]:
    """As the outputs give them."""
    kept = to_keep(job)
    alleles = str(job.alleles) if isinstance(job.alleles, Location) else job.alleles
    lists = {
        "regions": kept.get("region"),
        "exclude": kept.get("exclude"),
        "panel": "panel" in kept and [kept["panel"]],
    }
    return job.settings.of_results() | {"alleles": alleles} | {name: texts for name, texts in lists.items() if texts}


def spelled(options: Mapping[str, Any]) -> str:
    """As on a command line."""
    words = []
    for name, value in options.items():
        flag = name.replace("_", "-")
        for each in value if isinstance(value, list) else [value]:
            plain = shlex.quote(f"{each:g}" if isinstance(each, float) else str(each))
            words.append(f"--{flag}" if each is True else f"--no-{flag}" if each is False else f"--{flag} {plain}")
    return " ".join(words)


def comparable(store: Store, state: State) -> dict[str, str]:
    """For each option of a store, a digest of what it came to. Two jobs may know one file by different paths."""
    options, reference = state.options, state.reference.key
    if reference.startswith(format1.MARK):
        tracks = format1.reference_tracks(store, state.reference)
        reference = key_of_tracks(tracks) if tracks else ""
    meant = dict.fromkeys(_OF_REFERENCE, reference) | {"exclude": digest(options.excluded), "panel": options.panel}
    meant["genes"] = digest(options.gene_spans, options.gene_names)
    if len(options.regions):  # format 1 has only their texts
        meant["region"] = digest(options.regions)
    return {name: meant.get(name, repr(value)) for name, value in options.given.items()}


def check_agreement(job: Job, folders: Mapping[str, dict[str, str]]) -> None:
    """Folders that are merged into a new store must agree in the options that this run leaves to them."""
    (first, ours), decided = next(iter(folders.items())), _decided(job)
    for folder, theirs in folders.items():
        for name in sorted({*ours, *theirs} - decided):
            if ours.get(name) != theirs.get(name):
                flag = name.replace("_", "-")
                cure = "give one with -r" if name in _OF_FASTA else f"give it again, or --forget {flag}"
                raise CnvscaleError(f"{first} and {folder} were called with different --{flag}; {cure}")

"""The functions that users call, and the only ones that the command calls."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from cnvscale.config import Settings, as_given, from_toml
from cnvscale.errors import CnvscaleError, SamplesFailedError
from cnvscale.inputs.sheet import Request, read_sheet
from cnvscale.pipeline.job import Job
from cnvscale.pipeline.options import option_names
from cnvscale.reads.alignments import split_index
from cnvscale.results import Results, as_list, find_store
from cnvscale.storage import Location
from cnvscale.store.contents import Sample
from cnvscale.store.opening import scanned_blocks
from cnvscale.store.store import STORE_NAME

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

Path: TypeAlias = str | os.PathLike[str]
Watcher: TypeAlias = Callable[[dict[str, Any]], None]
DEFAULT_DASHBOARD_PORT = 8787

__all__ = ["Results", "call", "demo", "demo_tumour", "open", "remove", "status"]


def _location(path: Path | None) -> Location | None:
    return None if path is None else Location.of(path)


def _absolute(path: str) -> str:
    return "##idx##".join(part.url for part in split_index(path) if part)


def _requests(inputs: list[str], sheet: Location | None, normal: Path | None) -> list[Request]:
    """With a request for each normal that is given by its path alone."""
    requests = [Request(path) for path in inputs] + (read_sheet(sheet) if sheet else [])
    requests = [replace(request, path=_absolute(request.path)) for request in requests]
    if normal:
        if not requests:
            raise CnvscaleError("--normal needs a tumour; give the tumour's file too")
        normals = as_list(normal)
        path = _absolute(normals[0])
        if len(normals) > 1:
            raise CnvscaleError("--normal takes one matched normal; to pool several, give them as inputs or as --panel")
        if all(request.path == path for request in requests):
            raise CnvscaleError(f"{split_index(path)[0]}: given as its own normal; give the tumour as the input")
        requests = [r if r.path == path else replace(r, normal=r.normal or path) for r in requests]
    paths, names = {request.path for request in requests}, {request.name for request in requests}
    by_path = [r.normal for r in requests if r.normal and "/" in r.normal and r.normal not in names]
    return requests + [Request(path) for path in dict.fromkeys(map(_absolute, by_path)) if path not in paths]


def _run(job: Job, client: "Client | str | None", dashboard: int | bool | None, progress: Watcher | None) -> Results:
    port = DEFAULT_DASHBOARD_PORT if dashboard is True else None if dashboard is False else dashboard
    if port is not None and not 0 <= port < 65536:
        raise CnvscaleError(f"dashboard: {port} is no port; give one from 1 to 65535, or 0 for any free one")

    from cnvscale.pipeline.run import run  # Dask is slow to import, and reading results does without it

    store, state, failures = run(job, client, port, progress)
    if failures:
        raise SamplesFailedError(failures)
    return Results(store, state)


def call(
    inputs: Path | Iterable[Path] = (),
    *,
    out: Path,
    reference: Path | None = None,
    no_reference: bool = False,
    samples: Path | None = None,
    normal: Path | None = None,
    region: Path | Iterable[Path] = (),
    exclude: Path | Iterable[Path] = (),
    genes: Path | None = None,
    panel: Path | None = None,
    gc: Path | None = None,
    mappability: Path | None = None,
    alleles: Path | bool | None = None,
    forget: str | Iterable[str] = (),
    renew: bool = False,
    config: Path | None = None,
    client: "Client | str | None" = None,
    dashboard: int | bool | None = None,
    progress: Watcher | None = None,
    **settings: Any,
) -> Results:
    """Call CNVs in BAMs, CRAMs, count tables or finished output folders, with the samples that `out` holds already.

    The arguments are the options of `cnvscale call`, and any setting may be a keyword. One that is not given, or is
    None, stays as the last run into `out` had it. `client` is a Dask client or a scheduler's address; without it a
    cluster is started on loopback. `progress` is told four times a second how the run stands. Raises `CnvscaleError`
    for bad input, and `SamplesFailedError` once the other samples are done.
    """
    file = _location(config)
    given = (from_toml(file.read_text(), str(file)) if file else {}) | as_given(settings)
    if reference is not None and no_reference:
        raise CnvscaleError("both a reference and --no-reference were given; give one")
    job = Job(
        _requests(as_list(inputs), _location(samples), normal),
        Location.of(out),
        given,
        _location(reference),
        no_reference,
        as_list(region),
        as_list(exclude),
        _location(genes),
        _location(panel),
        _location(gc),
        _location(mappability),
        alleles if isinstance(alleles, bool | None) else Location.of(alleles),
        option_names(as_list(forget)),
        renew,
        settings=Settings().updated(given),
    )
    return _run(job, client, dashboard, progress)


def remove(
    out: Path,
    samples: str | Iterable[str],
    *,
    reference: Path | None = None,
    workers: int | None = None,
    client: "Client | str | None" = None,
    progress: Watcher | None = None,
) -> Results:
    """Take samples out of `out`, with their scans and files, and renew the cohort's files.

    `reference` is needed only if the stored one has moved. The other arguments are as for `call`.
    """
    root, given = find_store(Location.of(out)).store.root, as_given({"workers": workers})
    if root.name != STORE_NAME:
        raise CnvscaleError(f"{root}: is in no output folder; put it into one as {STORE_NAME}, and give that")
    if not (names := as_list(samples)):
        raise CnvscaleError(f"{root}: no sample to remove was named; `cnvscale status` lists them")
    job = Job([], root.parent, given, _location(reference), remove=names, settings=Settings().updated(given))
    return _run(job, client, None, progress)


def open(out: Path) -> Results:
    """The results of the last run into a folder."""
    store, state, _ = find_store(Location.of(out))
    return Results(store, state)


def status(out: Path) -> list[dict[str, Any]]:
    """For each sample of a finished, running or broken-off run: its state, and how many blocks are scanned."""
    store, state, _ = find_store(Location.of(out))
    failures, blocks = dict(state.run.failures if state.run else {}), len(store.blocks)
    called = {done.sample.scan for done in state.run.called} if state.run else set()

    def row(sample: Sample) -> dict[str, Any]:
        done = blocks if sample.scan in called else scanned_blocks(store, sample)
        scanned = "scanned" if done == blocks else "partly scanned" if done else "waiting"
        failure = failures.pop(sample.name, "")
        where = "called" if sample.scan in called else "failed" if failure else scanned
        return {"sample": sample.name, "state": where, "blocks_done": done, "blocks": blocks, "failure": failure}

    rows, unopened = list(map(row, state.samples)), {"state": "failed", "blocks_done": 0, "blocks": blocks}
    return rows + [{"sample": name, **unopened, "failure": failure} for name, failure in failures.items()]


def demo(out: Path, progress: Watcher | None = None) -> tuple[Results, "pd.DataFrame"]:
    """Make a small sample with known CNVs in `out`, and call it. Gives what was planted beside what was found."""
    from cnvscale.simulate.demo import compare, write_demo

    folder = Location.of(out)
    bam, reference, genes = write_demo(folder / "input")
    results = call(bam.url, out=folder.url, reference=reference.url, genes=genes.url, progress=progress)
    return results, compare(results.calls)


def demo_tumour(out: Path, progress: Watcher | None = None) -> tuple[Results, "pd.DataFrame"]:
    """The same for a doubled tumour and its normal: purity, ploidy, and the copies of each parent's chromosome."""
    from cnvscale.simulate.demo_tumour import compare, write_pair

    folder = Location.of(out)
    tumour, normal, reference = write_pair(folder / "input")
    results = call(tumour.url, out=folder.url, reference=reference.url, normal=normal.url, progress=progress)
    return results, compare(results.qc, results.segments)

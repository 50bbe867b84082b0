"""The functions that users call, and the only ones that the command calls."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from cnvscale.config import Settings, from_toml
from cnvscale.errors import CnvscaleError, SamplesFailedError
from cnvscale.inputs.counts import is_count_file
from cnvscale.inputs.sheet import Request, read_sheet
from cnvscale.pipeline.job import Job
from cnvscale.reads.alignments import split_index
from cnvscale.results import Results, as_list, find_store
from cnvscale.storage import Location

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

Path: TypeAlias = str | os.PathLike[str]
DEFAULT_DASHBOARD_PORT = 8787

__all__ = ["Results", "call", "demo", "demo_tumour", "open", "status"]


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
    paths = {request.path for request in requests}
    by_path = [
        r.normal for r in requests if r.normal and "/" in r.normal and r.normal not in {r.name for r in requests}
    ]
    return requests + [Request(path) for path in dict.fromkeys(map(_absolute, by_path)) if path not in paths]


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
    config: Path | None = None,
    client: "Client | str | None" = None,
    dashboard: int | bool | None = None,
    progress: Callable[[dict[str, Any]], None] | None = None,
    **settings: Any,
) -> Results:
    """Call CNVs in BAMs, CRAMs or count tables, together with the samples that `out` holds already.

    The arguments are the options of `cnvscale call`, and any setting may be a keyword. `client` is a Dask client or
    a scheduler's address; without it a cluster is started on loopback. `progress` is told four times a second how
    the run stands. Raises `CnvscaleError` for bad input, and `SamplesFailedError` once the other samples are done.
    """
    file = _location(config)
    chosen = (from_toml(file.read_text(), str(file)) if file else Settings()).updated(settings)
    requests = _requests(as_list(inputs), _location(samples), normal)
    if reference is not None and no_reference:
        raise CnvscaleError("both a reference and --no-reference were given; give one")
    if reference is None and not no_reference:
        for request in requests:
            if not is_count_file(file := split_index(request.path)[0]):
                raise CnvscaleError(f"{file}: no reference was given; give its FASTA with -r, or use --no-reference")
    port = DEFAULT_DASHBOARD_PORT if dashboard is True else None if dashboard is False else dashboard
    if port is not None and not 0 <= port < 65536:
        raise CnvscaleError(f"dashboard: {port} is no port; give one from 1 to 65535, or 0 for any free one")
    job = Job(
        requests,
        Location.of(out),
        chosen,
        _location(reference),
        no_reference,
        as_list(region),
        as_list(exclude),
        _location(genes),
        _location(panel),
        _location(gc),
        _location(mappability),
        alleles is not False if isinstance(alleles, bool | None) else Location.of(alleles),
    )

    from cnvscale.pipeline.run import run  # Dask is slow to import, and reading results does without it

    store, enrolled, record = run(job, client, port, progress)
    if record["failures"]:
        raise SamplesFailedError(record["failures"])
    return Results(store, enrolled, record)


def open(out: Path) -> Results:
    """The results of the last run into a folder."""
    store, samples = find_store(Location.of(out))
    if (run := store.fields("run")) is None:
        raise CnvscaleError(f"{store.root}: no run has finished here; run `cnvscale call` again to finish it")
    return Results(store, samples, run)


def status(out: Path) -> list[dict[str, Any]]:
    """For each sample of a finished, running or broken-off run: its state, and how many blocks are scanned."""
    store, samples = find_store(Location.of(out))
    run, rows = store.fields("run") or {"failures": {}, "fingerprints": []}, []
    failures, called = dict(run["failures"]), set(run["fingerprints"])
    for sample in samples:
        done, failure = len(store.finished_blocks(sample)), failures.pop(sample.name, "")
        state = "scanned" if done == len(store.blocks) else "partly scanned" if done else "waiting"
        state = "called" if sample.fingerprint in called and state == "scanned" else "failed" if failure else state
        rows.append(
            {
                "sample": sample.name,
                "state": state,
                "blocks_done": done,
                "blocks": len(store.blocks),
                "failure": failure,
            }
        )
    unopened = {"state": "failed", "blocks_done": 0, "blocks": len(store.blocks)}
    return rows + [{"sample": name, **unopened, "failure": failure} for name, failure in failures.items()]


def demo(out: Path, progress: Callable[[dict[str, Any]], None] | None = None) -> tuple[Results, "pd.DataFrame"]:
    """Make a small sample with known CNVs in `out`, and call it. Gives what was planted beside what was found."""
    from cnvscale.simulate.demo import compare, write_demo

    folder = Location.of(out)
    bam, reference, genes = write_demo(folder / "input")
    results = call(bam.url, out=folder.url, reference=reference.url, genes=genes.url, progress=progress)
    return results, compare(results.calls)


def demo_tumour(out: Path, progress: Callable[[dict[str, Any]], None] | None = None) -> tuple[Results, "pd.DataFrame"]:
    """The same for a doubled tumour and its normal: purity, ploidy, and the copies of each parent's chromosome."""
    from cnvscale.simulate.demo_tumour import compare, write_pair

    folder = Location.of(out)
    tumour, normal, reference = write_pair(folder / "input")
    results = call(tumour.url, out=folder.url, reference=reference.url, normal=normal.url, progress=progress)
    return results, compare(results.qc, results.segments)

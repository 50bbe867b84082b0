"""Time and memory, side by side with the cost of inflating the file and with the peers."""

import os
import sys
import time
from collections import Counter

from common import COMMAND, YARDSTICK, cache, measure, print_table, side_by_side

import cnvscale
from cnvscale.pipeline import runner


def ours(data, path, *options, env=None, out="speed"):
    return lambda: measure(
        *COMMAND, "call", path, "-r", path.parent / "ref.fa", "-o", data.fresh(out), *options, env=env
    )


def floor(path):
    return lambda: measure(sys.executable, YARDSTICK / "floor.py", path)


def peer(data, name, path):
    return lambda: measure(YARDSTICK / "peer.sh", name, path.parent / "ref.fa", path, data.fresh("peer"))


def report(title, found, against):
    rows = [
        [name, round(u.wall, 2), round(u.cpu, 1), round(u.megabytes), round(u.wall / found[against].wall, 2)]
        for name, u in found.items()
    ]
    print_table(title, ["", "wall s", "CPU s", "MB", f"wall over that of {against}"], rows)


def stage_times(path, out, **options):
    """CPU seconds of each stage's tasks, their number, and the CPU seconds of the whole call."""
    seconds, tasks, attempt = Counter(), Counter(), runner.attempt

    def timed(function, *arguments):
        started, result = time.thread_time(), attempt(function, *arguments)
        seconds[function.__name__] += time.thread_time() - started
        tasks[function.__name__] += 1
        return result

    runner.attempt, started = timed, time.process_time()
    try:
        cnvscale.call(path, reference=path.parent / "ref.fa", out=out, processes=False, **options)
    finally:
        runner.attempt = attempt
    return seconds, tasks, time.process_time() - started


def one_chromosome(data):
    bam = data.suite("germline", 1) / "30x.bam"
    cache(bam)
    ours(data, bam)()
    jobs = {"floor": floor(bam), "cnvscale": ours(data, bam), "Delly `call`": peer(data, "delly", bam)}
    jobs["cnvscale, no kernel cached"] = lambda: ours(
        data, bam, env=os.environ | {"NUMBA_CACHE_DIR": str(data.fresh("numba"))}
    )()
    jobs["`cnvscale --help`"] = lambda: measure(*COMMAND, "--help")
    found = side_by_side(jobs, data.repeats)
    report("`germline/30x`", found, "Delly `call`")
    scans = sorted(stage_times(bam, data.fresh("speed"))[0]["scan_block"] for _ in range(data.repeats + 1))
    scan = scans[(len(scans) - 1) // 2]
    print_table("Its scan", ["CPU s", "over the floor's"], [[round(scan, 2), round(scan / found["floor"].cpu, 2)]])


def ten_tiles(data):
    bam, cram = data.tiled("30x", 10) / "tiled.bam", data.cram()
    cache(bam, cram)
    jobs = {"floor": floor(bam), "mosdepth": peer(data, "mosdepth", bam), "cnvscale": ours(data, bam)}
    jobs["cnvscale, `--no-alleles`"] = ours(data, bam, "--no-alleles")
    jobs["the same, one worker"] = ours(data, bam, "--no-alleles", "--workers", 1)
    report("`germline/30x` tiled ten times", side_by_side(jobs, data.repeats), "mosdepth")
    jobs = {"mosdepth": peer(data, "mosdepth", cram), "cnvscale": ours(data, cram)}
    jobs["cnvscale, `--no-alleles`"] = ours(data, cram, "--no-alleles")
    report("The same as CRAM", side_by_side(jobs, data.repeats), "mosdepth")


def human(data):
    ten, whole = data.tiled("05x", 10) / "tiled.bam", data.tiled("05x", 49) / "tiled.bam"
    scaffolds, out = data.scaffolds() / "tiled.bam", data.root / "results/human"
    cache(ten, whole, scaffolds, *(path.parent / "ref.fa" for path in (ten, whole, scaffolds)))
    jobs = {
        "ten tiles": ours(data, ten),
        "100,000 scaffolds": ours(data, scaffolds),
        "49 tiles": ours(data, whole, out="human"),
    }
    report("`germline/05x` tiled", side_by_side(jobs, data.repeats), "ten tiles")

    def again(method):
        return lambda: measure(*COMMAND, "call", "-r", whole.parent / "ref.fa", "-o", out, "--method", method)

    jobs = {"floor": floor(data.tiled("30x", 10) / "tiled.bam")} | {
        name: again(name) for name in ("otsu", "mscnv", "combined")
    }
    report(
        "Calling the 49 tiles again from the store; the floor is that of ten tiles of `30x`",
        side_by_side(jobs, data.repeats),
        "floor",
    )
    locus, libraries = "40:2640000-2647000", "import numpy, numba, fsspec, numcodecs, "
    jobs = {
        "importing for `plot`": lambda: measure(sys.executable, "-c", libraries + "matplotlib.figure"),
        "`plot`": lambda: measure(*COMMAND, "plot", out, locus),
        "importing for `genotype`": lambda: measure(sys.executable, "-c", libraries + "pandas"),
        "`genotype`": lambda: measure(*COMMAND, "genotype", out, locus),
        "`plot` of the genome": lambda: measure(*COMMAND, "plot", out),
        "`genotype` of all its calls": lambda: measure(*COMMAND, "genotype", out, out / "sample.cnv.vcf.gz"),
        "`status`": lambda: measure(*COMMAND, "status", out),
        "`open().calls`": lambda: measure(sys.executable, "-c", f"import cnvscale; cnvscale.open({str(out)!r}).calls"),
        "`depth()` in 10 kb, computed": lambda: measure(
            sys.executable, "-c", f"import cnvscale; cnvscale.open({str(out)!r}).depth(bin_size=10000).compute()"
        ),
    }
    report(
        "Reading that store; `plot` and `genotype` are of one locus",
        side_by_side(jobs, data.repeats),
        "importing for `plot`",
    )


def deep_human(data):
    """Takes 28 GB of disk, and half an hour to build."""
    bam, ten = data.tiled("30x", 49) / "tiled.bam", data.tiled("30x", 10) / "tiled.bam"
    cache(ten)
    report(
        "`germline/30x` tiled",
        side_by_side({"ten tiles": ours(data, ten), "49 tiles": ours(data, bam)}, 1),
        "ten tiles",
    )
    stored = sum(path.stat().st_size for path in (data.root / "results/speed/store.zarr").rglob("*") if path.is_file())
    seconds, tasks, total = stage_times(bam, data.fresh("speed"))
    # All but the stages of many tasks counts as serial: start-up, the client, the scheduler and the lone tasks.
    start_up = measure(sys.executable, "-c", "import cnvscale.api, cnvscale.pipeline.run").cpu
    serial = (total + start_up - sum(seconds[stage] for stage in tasks if tasks[stage] > 8)) / (total + start_up)
    row = [
        round(stored / 1e6),
        f"{100 * stored / bam.stat().st_size:.2f}%",
        f"{100 * serial:.1f}%",
        round(1 / (serial + (1 - serial) / 64)),
    ]
    print_table(
        "The 49 tiles", ["store, MB", "of the BAM", "serial share of CPU", "speed-up on 64 cores (Amdahl's law)"], [row]
    )


def other_libraries(data):
    for name in "clipped", "deep":
        bam = data.suite(name) / f"{name}.bam"
        cache(bam)
        report(f"`{name}`", side_by_side({"floor": floor(bam), "cnvscale": ours(data, bam)}, data.repeats), "floor")


PARTS = [one_chromosome, ten_tiles, human, other_libraries, deep_human]

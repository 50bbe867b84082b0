"""Many samples and many segments, in stores that are filled directly."""

import operator
import resource
import time

import numpy as np
import psutil
import score
from common import COMMAND, measure, print_table
from distributed import Client
from services import Cluster

import cnvscale
from cnvscale.genome import Genome
from cnvscale.methods.events import evidence
from cnvscale.pipeline import runner
from cnvscale.pipeline.progress import Progress
from cnvscale.pipeline.reference import record_reference, write_annotations
from cnvscale.pipeline.scan import summarise, write_block
from cnvscale.storage import Location
from cnvscale.store.contents import Sample
from cnvscale.store.store import Store


def fill(out, lengths, depths):
    """A store with a sample for each array of mean reads per bin."""
    genome = Genome([f"chr{i + 1}" for i in range(len(lengths))], np.array(lengths), np.zeros(len(lengths), np.int64))
    store, samples, rng = Store(Location.of(out / "store.zarr"), genome, 80_000), [], np.random.default_rng(0)
    blocks = [write_annotations(store, i, np.full(b - a, 41)) for i, (a, b) in enumerate(store.blocks)]
    record_reference(store, "flat", "simulated", blocks)
    inserts, rows = np.zeros((1, evidence.MAX_INSERT + 1), np.int32), np.zeros(0, evidence.ROW)
    for row, depth in enumerate(depths):
        samples.append(sample := Sample(f"s{row:04d}", row, f"f{row}", "simulated"))
        counts = rng.poisson(depth) * np.array([[1], [0], [60]])
        done = [
            write_block(store, sample, i, counts[:, a:b], {}, inserts, rows) for i, (a, b) in enumerate(store.blocks)
        ]
        summarise(store, sample, done)
    store.write_manifest(samples)


def many_samples(data):
    """8 Mb with 200 sites, so that the number of samples is what grows."""
    rows = []
    for count in 100, 1000:
        rng, out = np.random.default_rng(data.seed), data.fresh("many")
        starts, sizes = np.arange(200) * 390 + 500, rng.integers(15, 150, 200)
        steps, frequencies = rng.choice([-0.5, 0.5], 200), 0.001 * 500 ** rng.random(200)

        def person(rng=rng, sites=(starts, sizes, steps, frequencies)):
            depth = np.full(80_000, 10.0)
            for start, size, step, frequency in zip(*sites, strict=True):
                depth[start : start + size] *= 1 + step * rng.binomial(2, frequency)
            return depth

        fill(out, [8_000_000], (person() for _ in range(count)))
        used = measure(*COMMAND, "call", "-o", out)
        rows.append([count, len(cnvscale.open(out).copy_numbers), round(used.wall, 1), round(used.megabytes)])
    print_table("Joint calling from the store", ["samples", "sites", "wall s", "MB, client and workers together"], rows)


def shattered(data):
    rng, out = np.random.default_rng(data.seed), data.fresh("shattered")
    edges = np.r_[0, np.sort(rng.choice(np.arange(1, 300_000), 9999, replace=False)) * 100, 30_000_000]
    copies = np.where(np.arange(10_000) % 2, rng.choice([0, 1, 1, 1, 3, 3, 3, 4, 5], 10_000), 2)
    fill(out, [125_000_000] * 24, [np.repeat(10 * (0.4 + 0.3 * copies), np.diff(edges))])
    used, results = measure(*COMMAND, "call", "-o", out), cnvscale.open(out)
    calls = results.calls.query("filter == 'PASS'")
    truth = {}
    for start, end, number in zip(edges[:-1] * 100, edges[1:] * 100, copies, strict=True):
        if number != 2:
            contig, start = divmod(start, 125_000_000)
            truth.setdefault(f"chr{contig + 1}", []).append(
                score.Interval("", start, start + (end - start - contig * 125_000_000), number > 2)
            )
    called = {contig: [] for contig in truth}
    for call in calls.itertuples():
        called[call.contig].append(score.Interval("", call.start, call.end, call.type == "DUP"))
    scores = [score.score(truth[contig], called[contig]) for contig in truth]
    row = [
        len(calls),
        np.mean([s["event_f1"] for s in scores]),
        results.measures[0]["purity"],
        round(used.wall, 1),
        round(used.megabytes),
    ]
    print_table(
        "3 Gb in 10,000 segments, half of them altered, at purity 0.6",
        ["PASS calls", "event F1", "purity", "wall s", "MB"],
        [row],
    )


def scheduling(data, genomes=1000):
    """Replays the stages of one real run, with their real arguments and a function that does nothing."""
    folder, stages, run = data.tiled("05x", 49), [], runner.Runner.map

    def noting(self, stage, function, context, items, *rest):
        stages.append((stage, context, items))
        return run(self, stage, function, context, items, *rest)

    runner.Runner.map = noting
    cnvscale.call(folder / "tiled.bam", reference=folder / "ref.fa", out=data.fresh("human"))
    runner.Runner.map = run
    stages = [stage for stage in stages if stage[0] not in ("reference", "open")]
    with Cluster(data.fresh("cluster"), 1, threads=46) as cluster, Client(cluster.address) as client:
        replay, scheduler, started = (
            runner.Runner(client, Progress()),
            psutil.Process(cluster.scheduler.pid),
            time.time(),
        )
        peaks = replay.each_sample(
            lambda _: (
                [replay.map(stage, operator.is_, context, items) for stage, context, items in stages]
                and scheduler.memory_info().rss
            ),
            [str(i) for i in range(genomes)],
        )
        row = [genomes, sum(len(items) for *_, items in stages), round(max(peaks.values()) / 2**20)]
        row += [
            round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024),
            sum(scheduler.cpu_times()[:2]) / genomes,
            (time.time() - started) / genomes,
        ]
    header = ["genomes", "tasks each", "scheduler, MB", "client, MB", "scheduler CPU s each", "wall s each"]
    print_table("Scheduling alone", header, [row])


PARTS = [many_samples, shattered, scheduling]

#!/usr/bin/env python3
"""OUT SAMPLES SITES: time the cohort's last stage on random genotypes.

Prints its wall seconds, the peak MB of the client and of the largest worker, and the MB of the VCF.
"""

import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import HERE  # noqa: F401 - it puts the tests' helpers on the path
from scale import HUMAN, genome_of

from cnvscale.config import Settings
from cnvscale.methods.calls import DELETION, DISPERSED, TANDEM, is_gain, new_calls
from cnvscale.methods.cohort.genotypes import GENOTYPE
from cnvscale.output.qc import MEASURES
from cnvscale.pipeline import amend, joint
from cnvscale.pipeline.cluster import connect
from cnvscale.pipeline.desk import Desk
from cnvscale.pipeline.progress import Progress
from cnvscale.pipeline.runner import Runner
from cnvscale.pipeline.tracks import Shelf
from cnvscale.pipeline.write import Destination, Share
from cnvscale.pipeline.write_cohort import write_cohort
from cnvscale.storage import Location
from cnvscale.store.contents import Reference
from cnvscale.store.store import SHARES, Store

SEGMENTS = 2500  # in a sample's SEG


def make_sites(count, genome):
    rng = np.random.default_rng(0)
    starts = np.sort(rng.choice(genome.bins // 1000, count)) * 100_000 + rng.integers(0, 50_000, count)
    sites = new_calls(np.sort(starts), np.sort(starts) + rng.integers(300, 20_000, count))
    sites["kind"] = rng.choice([DELETION, TANDEM, DISPERSED], count, p=[0.8, 0.18, 0.02])
    sites["site"], sites["quality"] = rng.choice(starts, count) + 30_000, 50
    return sites


def write_batch(context, job):
    (store, matrix, sites), (index, names) = context, job
    rng, frequency = np.random.default_rng(index), 0.001 * 500 ** np.random.default_rng(0).random(len(sites))
    table = np.zeros((len(names), len(sites)), GENOTYPE)
    table["changed"] = changed = rng.binomial(2, frequency, table.shape)
    table["copies"], table["normal_copies"] = 2 + changed * np.where(is_gain(sites), 1, -1), 2
    table["fraction"], table["quality"] = changed > 0, rng.integers(20, 160, table.shape).clip(None, 99)
    table["splits"], table["pairs"] = rng.poisson(5 * changed), rng.poisson(8 * changed)
    for name in names:
        measures = dict.fromkeys(MEASURES, 1.0) | {"sample": name, "note": "", "coverage": rng.normal(30, 2)}
        seg = "".join(f"{name}\tchr1\t{at}\t{at + 10**6}\t10000\t0.0123\n" for at in range(SEGMENTS))
        heat = rng.integers(60, 69, 1000).astype(np.uint8)
        store.put(f"{SHARES}/{name}", Share(sites[:0], sites[:0], False, measures, heat, seg))
    return amend.write_rows(matrix, store.genome, sites, index, table)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main(out, samples, count):
    store = Store(Location.of(out / "store.zarr"), genome_of(HUMAN), 80_000)
    sites, desk, names = make_sites(count, store.genome), Desk(Location.of(out)), [f"s{i:05d}" for i in range(samples)]
    settings = Settings(processes=True)
    about = {"version": "0", "reference": "none", "settings": settings.of_results()}
    with connect(None, settings, None, remote_files=False) as client:
        runner = Runner(client, Progress())
        batches = joint.batches_of(names, runner.threads, count)
        matrix = amend.new_matrix(desk, store.genome, sites, batches)
        carriers = runner.map("fill", write_batch, (store, replace(matrix, names=[]), sites), list(enumerate(batches)))
        desk.put("matrix-sites", sites=sites, carriers=np.sum(carriers, axis=0))
        destination = Destination(Shelf(store, Reference()), desk, None, None, np.zeros((0, 2), int), about)
        started = time.monotonic()
        written = write_cohort(runner, destination, matrix, {name: name for name in names}, {}, 2)
        seconds, workers = time.monotonic() - started, max(client.run(peak_megabytes).values())
    print(round(seconds, 1), round(peak_megabytes()), round(workers), round(written.sizes["cnv.vcf.gz"] / 1e6))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))

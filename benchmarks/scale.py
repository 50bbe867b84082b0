"""Many samples and many segments, in stores that are filled directly."""

import gzip
import subprocess
import sys

import numpy as np
import score
from common import COMMAND, HERE, measure, print_table
from support import make_genome, make_sample

import cnvscale
from cnvscale.genome import Genome
from cnvscale.pipeline.annotations import write_tracks
from cnvscale.simulate.sample import Event
from cnvscale.storage import Location
from cnvscale.store.contents import Reference, Sample
from cnvscale.store.opening import STATE, packed_state
from cnvscale.store.scans import new_block, whole_scan
from cnvscale.store.state import Basis, Finished, Run, State
from cnvscale.store.store import Store

HUMAN = [125_000_000] * 24


def genome_of(lengths):
    return Genome([f"chr{i + 1}" for i in range(len(lengths))], np.array(lengths), np.zeros(len(lengths), np.int64))


def fill(out, lengths, depths, first=0, gc=None):
    """A store with a sample for each array of mean reads per bin. It passes for finished, and has no results."""
    genome, samples = genome_of(lengths), []
    store = Store(Location.of(out / "store.zarr"), genome, 80_000)
    reference = Reference(
        write_tracks(store, {"bin_gc": np.full(genome.bins, 41, np.uint8) if gc is None else gc}), "simulated"
    )
    for number, depth in enumerate(depths, first):
        samples.append(sample := Sample(f"s{number:04d}", f"f{number}", f"f{number}", "simulated"))
        reads = np.random.default_rng(number).poisson(depth)
        blocks = (new_block(store, i, reads[a:b] * np.array([[1], [0], [60]])) for i, (a, b) in enumerate(store.blocks))
        whole_scan(store, blocks).write(store, sample.scan)
    run = Run([Finished(sample, "none") for sample in samples], reference, Basis(), [], {}, {})
    (store.root / STATE).write(packed_state(store, State(samples, reference=reference, run=run)))


def people(rng, bins, sites, reads):
    """The mean reads per bin of one person after another, who share sites of 1.5 to 15 kb at all frequencies."""
    starts, sizes = np.arange(sites) * (bins // sites - 10) + 500, rng.integers(15, 150, sites)
    steps, frequencies = rng.choice([-0.5, 0.5], sites), 0.001 * 500 ** rng.random(sites)
    while True:
        depth, alleles = np.full(bins, reads, np.float32), rng.binomial(2, frequencies)
        for i in np.flatnonzero(alleles):
            depth[starts[i] : starts[i] + sizes[i]] *= 1 + steps[i] * alleles[i]
        yield depth


def merged_humans(data, count=50):
    """3 Gb at 100 bp and 30x, with a GC bias, a bias that all share to some degree, and about 1,400 events each."""
    rng, bins, folder = np.random.default_rng(data.seed), sum(HUMAN) // 100, data.root / f"s{data.seed}/humans"
    gc = np.repeat(rng.normal(41, 5, bins // 5).clip(20, 70), 5).astype(np.uint8)
    shared = np.repeat(rng.normal(0, 0.04, bins // 10).astype(np.float32), 10)
    for i, depth in zip(range(count), people(rng, bins, 10_000, 20), strict=False):
        slope, share = rng.normal(0, 0.005), rng.uniform(0.5, 1.5)
        if not (folder / f"job{i}/store.zarr" / STATE).exists():
            depth *= (1 + np.float32(slope) * (gc - np.float32(41))) * (1 + np.float32(share) * shared)
            fill(folder / f"job{i}", HUMAN, [depth], i, gc)
    used = measure(*COMMAND, "call", *(folder / f"job{i}" for i in range(count)), "-o", out := data.fresh("merged"))
    objects = sum(path.is_file() for path in (out / "store.zarr").rglob("*")) / count
    row = [
        count,
        len(cnvscale.open(out).copy_numbers),
        round(used.cpu / count, 1),
        round(used.megabytes),
        round(objects),
    ]
    header = ["samples", "sites", "CPU s a sample", "MB, client and workers together", "objects a sample"]
    print_table("Human-sized stores, merged", header, [row])


def from_genotypes(data):
    """The last stage alone, on worker processes, so that the client's memory is its own."""
    rows = []
    for count in 1000, 10_000:
        command = [sys.executable, HERE / "write_genotypes.py", data.fresh("genotypes"), count, 20_000]
        done = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
        rows.append([count, *map(float, done.stdout.split())])
    header = ["samples", "wall s", "client, MB", "largest worker, MB", "VCF, MB"]
    print_table("From genotypes at 20,000 sites to matrix, VCF, QC and report", header, rows)


def one_more(data):
    """From BAMs of 1 Mb at 20x, and from filled stores of 8 Mb."""
    folder, rng, rows = data.root / f"s{data.seed}/two-hundred", np.random.default_rng(data.seed), []
    bams = [folder / f"p{i:03d}.bam" for i in range(201)]
    if not bams[-1].with_suffix(".bam.bai").exists():
        folder.mkdir(parents=True, exist_ok=True)
        genome = make_genome(folder, {"chr1": 1_000_000})[0]
        sites = [
            Event("chr1", at, at + 4000, rng.choice(["deletion", "tandem"])) for at in range(20_000, 980_000, 32_000)
        ]
        frequencies = 0.002 * 250 ** rng.random(len(sites))
        for i, bam in enumerate(bams):
            make_sample(
                bam, genome, [site for site, f in zip(sites, frequencies, strict=True) if rng.random() < f], seed=i
            )
    stores, depths = [data.fresh("two-hundred"), data.fresh("one-more")], people(rng, 80_000, 200, 10)
    fill(stores[0], [8_000_000], (next(depths) for _ in range(200)))
    fill(stores[1], [8_000_000], [next(depths)], 200)
    kinds = {"BAMs": ([*bams[:200], "-r", folder / "ref.fa"], bams[200]), "stores": ([stores[0]], stores[1])}
    for kind, (first, last) in kinds.items():
        out = data.fresh("added")
        whole, added = measure(*COMMAND, "call", *first, "-o", out), measure(*COMMAND, "call", last, "-o", out)
        rows.append([kind, round(whole.cpu, 1), round(added.cpu, 1), added.cpu / whole.cpu])
    print_table("One sample added to 200", ["from", "the 200, CPU s", "one more, CPU s", "share"], rows)


def many_tables(data):
    """As mosdepth writes them: 100 Mb in bins of 1 kb."""
    folder, rows = data.root / f"s{data.seed}/tables", []
    tables = [folder / f"t{i:03d}.regions.bed.gz" for i in range(500)]
    if not tables[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(data.seed)
        places, depths = [f"chr1\t{at}\t{at + 1000}\t" for at in range(0, 10**8, 1000)], people(rng, 100_000, 100, 200)
        for table in tables:
            values = (rng.poisson(next(depths)) * 0.15).round(2).tolist()
            table.write_bytes(
                gzip.compress("".join(f"{p}{v}\n" for p, v in zip(places, values, strict=True)).encode(), 1)
            )
    for count in 50, 500:
        used = measure(*COMMAND, "call", *tables[:count], "-o", data.fresh("tables"))
        rows.append([count, round(used.wall, 1), round(used.megabytes)])
    print_table("mosdepth tables", ["tables", "wall s", "MB, client and workers together"], rows)


def many_samples(data):
    """8 Mb with 200 sites, so that the number of samples is what grows."""
    rows = []
    for count in 100, 1000:
        rng, out = np.random.default_rng(data.seed), data.fresh("many")
        depths = people(rng, 80_000, 200, 10)
        fill(out, [8_000_000], (next(depths) for _ in range(count)))
        used = measure(*COMMAND, "call", "-o", out)
        rows.append([count, len(cnvscale.open(out).copy_numbers), round(used.wall, 1), round(used.megabytes)])
    print_table("Joint calling from the store", ["samples", "sites", "wall s", "MB, client and workers together"], rows)


def shattered(data):
    rng, out = np.random.default_rng(data.seed), data.fresh("shattered")
    edges = np.r_[0, np.sort(rng.choice(np.arange(1, 300_000), 9999, replace=False)) * 100, 30_000_000]
    copies = np.where(np.arange(10_000) % 2, rng.choice([0, 1, 1, 1, 3, 3, 3, 4, 5], 10_000), 2)
    fill(out, HUMAN, [np.repeat(10 * (0.4 + 0.3 * copies), np.diff(edges))])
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


PARTS = [merged_humans, from_genotypes, one_more, many_tables, many_samples, shattered]

"""A real S3 server on loopback: the same records, the bytes fetched, slow requests, and faults."""

import gzip
import itertools
import os
import random
import shutil
import tarfile
import time

import format1
from common import COMMAND, measure, print_table, side_by_side
from services import S3, Cluster, Relay, kill, process
from speed import ours, report
from support import ROOT, all_records, make_genome, records

# Dummy keys, and no look-up of credentials beyond loopback.
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummy-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def server(data):
    return S3(shutil.which("weed"), data.fresh("s3"))


def upload(s3, folder, bams):
    """Gives the arguments that name them."""
    for path in [folder / "ref.fa", folder / "ref.fa.fai", *bams, *(bam.with_suffix(".bam.bai") for bam in bams)]:
        s3.fs.put_file(str(path), f"bucket/in/{path.name}")
    return ["call", *(f"s3://bucket/in/{bam.name}" for bam in bams), "-r", "s3://bucket/in/ref.fa"]


def same_records(s3, prefix, local):
    def remote(name):
        return [
            line
            for line in gzip.decompress(s3.fs.cat_file(f"{prefix}/{name}")).decode().splitlines(True)
            if line[0] != "#"
        ]

    return all(remote(path.name) == records(path) for path in local.glob("*.vcf.gz"))


def called_locally(data, folder, bams):
    out = data.fresh("local")
    measure(*COMMAND, "call", *bams, "-r", folder / "ref.fa", "-o", out)
    return out


def cohort(data):
    folder = data.suite("cohort")
    bams = sorted(folder.glob("*.bam"))[:8]
    local, jobs, merged = called_locally(data, folder, bams), data.fresh("jobs"), data.fresh("merged")
    for bam in bams:
        measure(*COMMAND, "call", bam, "-r", folder / "ref.fa", "-o", jobs / bam.stem)
    measure(*COMMAND, "call", *sorted(jobs.iterdir()), "-o", merged)
    rows = [["eight jobs and a merge", all_records(merged) == all_records(local), None]]
    with server(data) as s3:
        given, relay = upload(s3, folder, bams), Relay(s3.ports["s3.port"])
        env = {"AWS_ENDPOINT_URL": relay.url}
        with Cluster(data.fresh("cluster"), env=env) as cluster:
            on_cluster = ["--scheduler", cluster.address]
            measure(*COMMAND, *given, "-o", "s3://bucket/out", *on_cluster, env=os.environ | env)
            fetched = relay.fetched(".bam") / sum(bam.stat().st_size for bam in bams)
            rows.append(["from and to S3, on two worker processes", same_records(s3, "bucket/out", local), fetched])
            s3.fs.put(f"{jobs}/", "bucket/jobs/", recursive=True)
            folders = [f"s3://bucket/jobs/{bam.stem}" for bam in bams]
            measure(*COMMAND, "call", *folders, "-o", "s3://bucket/merged", *on_cluster, env=os.environ | env)
            rows.append(["the merge, from and to S3", same_records(s3, "bucket/merged", local), None])
    header = ["", "the records of one local command", "bytes fetched over the BAMs' size"]
    print_table("Eight samples of `cohort`", header, rows)


def latency(data):
    folder = data.suite("germline", 1)
    with server(data) as s3:
        given = upload(s3, folder, [folder / "30x.bam"])

        def through(url, remote_out):
            def job():
                out = f"s3://bucket/out{time.time_ns()}" if remote_out else data.fresh("speed")
                return measure(*COMMAND, *given, "-o", out, env=os.environ | {"AWS_ENDPOINT_URL": url})

            return job

        slow = Relay(s3.ports["s3.port"], 0.05).url
        jobs = {
            "local": ours(data, folder / "30x.bam"),
            "from S3": through(s3.url, False),
            "from S3, 50 ms": through(slow, False),
        }
        jobs |= {"from and to S3": through(s3.url, True), "from and to S3, 50 ms": through(slow, True)}
        report("`germline/30x` with the server on the same two cores", side_by_side(jobs, data.repeats), "local")


def old_store(data):
    """The tests' store of format 1 with its reference, and what a run makes of it."""
    folder = data.fresh("old")
    with tarfile.open(ROOT / "tests/data/format1.tar.gz") as archive:
        archive.extractall(folder / "before", filter="data")
    fasta = make_genome(folder, format1.LENGTHS)[1]
    measure(*COMMAND, "call", "-r", fasta, "-o", shutil.copytree(folder / "before", folder / "after"))
    return folder


def strike(fault, client, cluster, s3):
    if fault == "worker killed":
        kill(next(worker for worker in cluster.workers if worker.poll() is None))
        cluster.add_worker()
    elif fault == "client killed":
        kill(client)
    else:
        s3.stop()
        s3.start()


def faults(data, count=20):
    folder, old = data.suite("cohort"), old_store(data)
    bams = sorted(folder.glob("*.bam"))[:6]
    local, rng, rows = called_locally(data, folder, bams), random.Random(data.seed), {}
    with server(data) as s3:
        env = os.environ | {"AWS_ENDPOINT_URL": s3.url}
        runs = {
            "a run from BAMs": ([*upload(s3, folder, bams), "--block-size", "2000000"], local),
            "a merge": (["call", "s3://bucket/clean-0"], local),
            "a migration": (["call", "-r", old / "ref.fa"], old / "after"),
        }
        with Cluster(data.fresh("cluster"), env=env) as cluster:

            def command(run, out):
                if run == "a migration" and not s3.fs.exists(out):
                    s3.fs.put(f"{old}/before/", f"{out}/", recursive=True)
                return [*COMMAND, *runs[run][0], "--scheduler", cluster.address, "-o", f"s3://{out}"]

            measure(*command("a run from BAMs", "bucket/warm-up"), env=env)
            seconds = {run: measure(*command(run, f"bucket/clean-{i}"), env=env).wall for i, run in enumerate(runs)}
            kinds = itertools.product(runs, ("client killed", "worker killed", "server restarted"))
            for i, (run, fault) in zip(range(count), itertools.cycle(kinds), strict=False):
                with process(*command(run, out := f"bucket/fault-{i}-out"), env=env) as client:
                    time.sleep(rng.uniform(0.15, 0.95) * seconds[run])
                    strike(fault, client, cluster, s3)
                    rerun = client.wait(300) != 0
                if rerun:
                    measure(*command(run, out), env=env)
                tally = rows.setdefault((run, fault), [0, 0, 0])
                tally[:] = tally[0] + 1, tally[1] + rerun, tally[2] + same_records(s3, out, runs[run][1])
    header = ["during", "fault", "times", "needed one rerun", "ended in the clean run's records"]
    print_table("Faults at random moments, six samples", header, [[*kind, *tally] for kind, tally in rows.items()])


PARTS = [cohort, latency, faults]

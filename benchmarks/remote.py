"""A real S3 server on loopback: the same records, the bytes fetched, slow requests, and faults."""

import gzip
import os
import random
import shutil
import subprocess
import time

from common import COMMAND, measure, print_table, side_by_side
from services import S3, Cluster, Relay, kill, process
from speed import ours, report
from support import records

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
    bams = sorted(folder.glob("*.bam"))
    local = called_locally(data, folder, bams)
    with server(data) as s3:
        given, relay = upload(s3, folder, bams), Relay(s3.ports["s3.port"])
        env = {"AWS_ENDPOINT_URL": relay.url}
        with Cluster(data.fresh("cluster"), env=env) as cluster:
            measure(*COMMAND, *given, "-o", "s3://bucket/out", "--scheduler", cluster.address, env=os.environ | env)
        row = [same_records(s3, "bucket/out", local), relay.fetched(".bam") / sum(bam.stat().st_size for bam in bams)]
    print_table(
        "`cohort` from and to S3, on two worker processes", ["same records", "bytes fetched over the BAMs' size"], [row]
    )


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


def faults(data, count=20):
    folder = data.suite("cohort")
    bams = sorted(folder.glob("*.bam"))[:6]
    local, rng, rows = called_locally(data, folder, bams), random.Random(data.seed), {}
    with server(data) as s3:
        env = os.environ | {"AWS_ENDPOINT_URL": s3.url}
        with Cluster(data.fresh("cluster"), env=env) as cluster:
            given = [*COMMAND, *upload(s3, folder, bams), "--scheduler", cluster.address, "--block-size", "2000000"]
            duration = [measure(*given, "-o", f"s3://bucket/clean{i}", env=env).wall for i in range(2)][1]
            for i in range(count):
                fault, out = ("worker killed", "client killed", "server restarted")[i % 3], f"bucket/fault{i}"
                with process(*given, "-o", f"s3://{out}", env=env) as client:
                    time.sleep(rng.uniform(0.15, 0.95) * duration)
                    if fault == "worker killed":
                        kill(next(worker for worker in cluster.workers if worker.poll() is None))
                        cluster.add_worker()
                    elif fault == "client killed":
                        kill(client)
                    else:
                        s3.stop()
                        s3.start()
                    rerun = client.wait(300) != 0
                if rerun:
                    subprocess.run(
                        [*given, "-o", f"s3://{out}"],
                        env=env,
                        check=True,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                    )
                tally = rows.setdefault(fault, [0, 0, 0])
                tally[:] = tally[0] + 1, tally[1] + rerun, tally[2] + same_records(s3, out, local)
    header = ["fault", "times", "needed one rerun", "ended in the clean run's records"]
    print_table("Faults at random moments, six samples", header, [[fault, *tally] for fault, tally in rows.items()])


PARTS = [cohort, latency, faults]

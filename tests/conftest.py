import os

# Before any cloud client is imported: dummy keys, and no look-up of credentials or metadata beyond loopback.
os.environ |= {
    "AWS_ACCESS_KEY_ID": "dummy-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:9",
    "GCE_METADATA_HOST": "127.0.0.1:9",
    "NO_GCE_CHECK": "true",
    "DO_NOT_TRACK": "1",
    "FSSPEC_GS": '{"token": "anon", "project": "dummy"}',
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    "OPENBLAS_NUM_THREADS": "1",
}

import itertools
from types import SimpleNamespace

import pytest
from distributed import Client
from hypothesis import HealthCheck, settings
from support import EVENTS, make_genome, make_sample

import cnvscale
from cnvscale.pipeline import analyse
from cnvscale.store.scans import Block, Waiting

settings.register_profile(
    "quick", derandomize=True, max_examples=40, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(
        processes=False, n_workers=1, threads_per_worker=2, scheduler_kwargs={"dashboard": False}, **options
    ) as made:
        yield made


@pytest.fixture
def call(client, tmp_path):
    """`cnvscale.call` on the shared cluster, into a new folder unless one is given."""
    numbers = itertools.count()

    def run(inputs=(), reference=None, **options):
        options.setdefault("out", tmp_path / f"out{next(numbers)}")
        return cnvscale.call(inputs, reference=reference, client=client, **options)

    return run


@pytest.fixture
def work(monkeypatch):
    """What the cluster's threads do: the blocks that are scanned, and the samples that are segmented."""
    done, put, call = SimpleNamespace(scanned=[], segmented=[]), Waiting.put, analyse.call

    def noting_put(self, block, found):
        done.scanned.extend([block] * isinstance(found, Block))
        put(self, block, found)

    def noting_call(tasks, first, *rest):
        done.segmented.append(first.reader.sample.name)
        return call(tasks, first, *rest)

    def forget():
        done.scanned, done.segmented = [], []

    monkeypatch.setattr(Waiting, "put", noting_put)
    monkeypatch.setattr(analyse, "call", noting_call)
    done.forget = forget
    return done


@pytest.fixture(scope="session")
def clean(tmp_path_factory, client):
    """A small, tidy sample, and its results."""
    folder = tmp_path_factory.mktemp("clean")
    genome, fasta = make_genome(folder, {"chr1": 600_000, "chr2": 300_000})
    bam = make_sample(folder / "clean.bam", genome, EVENTS)
    results = cnvscale.call(bam, reference=fasta, out=folder / "out", client=client)
    return SimpleNamespace(genome=genome, fasta=fasta, bam=bam, out=folder / "out", results=results)

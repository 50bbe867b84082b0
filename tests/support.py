"""What several test files need: samples, comparisons and programs."""

import gzip
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pysam
import pytest

from cnvscale.simulate.sample import Event, Library, random_genome, write_bam, write_fasta

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="../shared/data is absent")
BIN = Path(sys.executable).parent
COMMAND = [sys.executable, "-m", "cnvscale"]

EVENTS = [
    Event("chr1", 95_000, 105_000, "deletion"),
    Event("chr1", 190_000, 215_000, "tandem"),
    Event("chr1", 397_000, 403_000, "dispersed", site=("chr2", 50_000)),
    Event("chr2", 150_000, 154_000, "deletion", 2),
]


def program(name):
    if found := shutil.which(name):
        return found
    (pytest.fail if os.environ.get("CNVSCALE_ALL_TOOLS") else pytest.skip)(f"{name} is not installed")


def run(*arguments, **options):
    done = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, timeout=240, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)


def make_genome(folder, lengths, seed=0, **options):
    genome = random_genome(lengths, np.random.default_rng(seed), **options)
    write_fasta(genome, folder / "ref.fa")
    return genome, folder / "ref.fa"


def repeat_masked(genome, share, seed=0):
    """With a share of its pieces of 300 bp, the length of an Alu, turned to N. They do not start where bins do."""
    rng, masked = np.random.default_rng(seed), {}
    for name, bases in genome.items():
        hidden = np.repeat(rng.random(len(bases) // 300 + 2) < share, 300)[37 : 37 + len(bases)]
        masked[name] = np.where(hidden, np.uint8(ord("N")), np.frombuffer(bases, np.uint8)).tobytes()
    return masked


def make_sample(path, genome, events=(), *, seed=0, purity=1.0, copies=None, **library):
    write_bam(path, genome, events, [Library(**library)], seed=seed, purity=purity, copies=copies)
    return path


def rewrite(source, target, change=lambda read: read, header=lambda fields: fields, index=True):
    """A copy of a BAM, each read changed in place or replaced by a list of reads."""
    with pysam.AlignmentFile(source) as old:
        fields = header(old.header.to_dict())
        with pysam.AlignmentFile(target, "wb0", header=fields) as new:
            for read in old:
                changed = change(read)
                for each in changed if isinstance(changed, list) else [read]:
                    new.write(each)
    if index:
        pysam.index(str(target))
    return target


def without_junctions(read):
    """As where an event lies between repeats: no read is split, clipped or discordant."""
    if read.is_supplementary:
        return []
    read.cigarstring = f"{read.reference_length}M"
    read.query_sequence = None
    read.set_tag("SA", None)
    if read.next_reference_id != read.reference_id or not 0 < read.template_length * (-1) ** read.is_reverse < 750:
        read.mate_is_unmapped = True
    return read


def passing(results, sample=None):
    calls = results.calls
    return calls[(calls["filter"] == "PASS") & (calls["sample"] == (sample or results.samples[0]))]


def overlap_share(calls, event):
    shared = calls["end"].clip(upper=event.end) - calls["start"].clip(lower=event.start)
    longer = (calls["end"] - calls["start"]).clip(lower=event.end - event.start)
    same = (calls["contig"] == event.contig) & ((calls["type"] == "DEL") == (event.kind == "deletion"))
    return shared / longer * same


def assert_calls(results, events, sample=None, share=0.8):
    """The PASS calls are these events and nothing else. Gives them in the events' order."""
    calls = passing(results, sample)
    shown = results.calls.drop(columns=["genes", "origin"]).to_string()
    assert len(calls) == len(events), shown
    best = [overlap_share(calls, event) for event in events]
    assert all(shares.max() >= share for shares in best), shown
    return calls.loc[[shares.idxmax() for shares in best]]


def records(path):
    with gzip.open(path, "rt") as file:
        return [line for line in file if not line.startswith("#")]


def contents(folder, pattern="**/*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


def all_records(out):
    """Of every VCF in a folder."""
    return {path.name: records(path) for path in out.glob("*.vcf.gz")}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value

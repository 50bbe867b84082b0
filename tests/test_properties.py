"""What must always hold, on seeded random samples."""

import numpy as np
import pandas as pd
import pysam
import pytest
from counts import MB, Sample
from support import EVENTS, make_genome, make_sample, overlap_share, passing, records

from cnvscale.methods.normalise import masks
from cnvscale.methods.papers import search
from cnvscale.pipeline import analyse, papers, tracks
from cnvscale.simulate.sample import Event

LENGTHS = {"chr1": 30 * MB, "chr2": 20 * MB, "chrX": 10 * MB}
SEEDS = range(4)


def sample_of(name, seed, sex="female"):
    return Sample(name, sex, LENGTHS, width=2000, seed=seed)


def plant(sample, count, sizes, changes):
    """Events anywhere, on top of one another too. Gives them."""
    events = []
    for _ in range(count):
        contig, size = sample.rng.choice(["chr1", "chr2"]), np.exp(sample.rng.uniform(*np.log(sizes))).round(2)
        start, change = round(sample.rng.uniform(0, LENGTHS[contig] / MB - size), 2), sample.rng.choice(changes)
        sample.add(change, contig, start, start + size)
        events.append(
            Event(contig, round(start * MB), round((start + size) * MB), "tandem" if change > 0 else "deletion")
        )
    return events


@pytest.mark.parametrize("seed", SEEDS)
def test_a_del_has_fewer_copies_and_a_dup_more_in_every_file(call, tmp_path, seed):
    samples = [sample_of(name, seed, sex) for name, sex in (("a", "female"), ("b", "male"), ("t", "female"))]
    for sample, cells in zip(samples, (1, 1, 0.6), strict=True):
        plant(sample, 8, (1, 8), np.array([-1, 1, 2, 0.4]) * cells)
        plant(sample, 40, (0.02, 1), [-1, 1, -cells, cells])
        sample.add(1, "chrX", 2, 6).add(-1, "chrX", 3, 3.1)
    rows = [f"{sample.write(tmp_path, reads=600)},{sample.name == 't'}\n" for sample in samples]
    (tmp_path / "sheet.csv").write_text("path,tumour\n" + "".join(rows))
    results = call(samples=tmp_path / "sheet.csv", out=tmp_path / "out")

    def right_way(name, contig, kind, copies):
        normal = 1 if (results.qc.loc[name, "sex"], contig) == ("male", "chrX") else 2
        return copies < normal if kind == "DEL" else copies > normal

    assert len(results.calls) > 90
    assert all(right_way(c.sample, c.contig, c.type, c.copy_number) for c in results.calls.itertuples())
    for path in (tmp_path / "out").glob("*.vcf.gz"):
        for record in pysam.VariantFile(path):
            carriers = {name: cell["CN"] for name, cell in record.samples.items() if 1 in cell["GT"]}
            assert carriers and all(right_way(n, record.chrom, record.info["SVTYPE"], c) for n, c in carriers.items())
    for name in results.samples:
        segments = pd.read_csv(tmp_path / f"out/{name}.segments.tsv", sep="\t")
        for contig, own in segments.groupby("contig"):
            assert [*own["start"], LENGTHS[contig]] == [0, *own["end"]]
        assert set(segments["contig"]) == set(LENGTHS)


@pytest.mark.parametrize("seed", SEEDS)
def test_spikes_and_short_events_neither_remove_nor_shorten_a_large_call(call, tmp_path, seed):
    sample = sample_of("s", seed).add(0.3, "chr1", 5, 17).add(-1, "chr2", 8, 20).add(2, "chr1", 22, 25)
    before = passing(call(sample.write(tmp_path, reads=600))).query("end - start > 1_000_000")
    plant(sample, 30, (0.01, 0.1), [-1, 1, 3])
    for copies in sample.copies.values():
        copies[sample.rng.integers(len(copies), size=40)] *= sample.rng.choice([0, 5, 200], 40)
    results = call(sample.write(tmp_path, reads=600))
    after, long = passing(results), results.segments.query("end - start > 500_000")
    copies = 2 + long["cell_fraction"] * (long["copy_number"].astype(float) - 2)
    assert (abs(long["depth_ratio"] - copies / 2) < 0.1).all()
    assert len(before) == 3
    for large in before.itertuples():
        shares = overlap_share(
            after, Event(large.contig, large.start, large.end, "deletion" if large.type == "DEL" else "")
        )
        assert shares.max() > 0.97 and after.loc[shares.idxmax(), "copy_number"] == large.copy_number


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_more_samples_make_no_calls_markedly_worse(call, tmp_path, seed):
    rng = np.random.default_rng(seed)
    batches = [np.repeat(rng.normal(0, 0.12, 3000), 5) for _ in range(2)]
    tables, truth = [], []
    for person in range(12):
        sample = sample_of(f"s{person:02d}", seed, ("female", "male")[person % 2])
        truth.append(plant(sample, 12, (0.03, 0.2), [-1, 1]))
        if person % 4 == 3:
            plant(sample, 2, (5, 10), [-0.3, 0.3])
        for copies in sample.copies.values():
            copies *= np.exp(batches[person % 3 == 2][: len(copies)] * (person > 0) * rng.uniform(0.5, 1.5))
        tables.append(sample.write(tmp_path, reads=(600, 600, 60)[person % 3]))

    def errors(results, person):
        calls = passing(results, f"s{person:02d}")
        found = sum(overlap_share(calls, event).max() > 0.5 for event in truth[person])
        return len(calls) + len(truth[person]) - 2 * found

    cohorts = [call(tables[:size]) for size in (3, 6, 12)]
    for person in 0, 1:
        alone = errors(call(tables[person]), person)
        assert all(errors(results, person) <= alone + 2 for results in cohorts)


def test_no_call_depends_on_which_contigs_share_a_task(call, tmp_path, monkeypatch):
    genome, fasta = make_genome(tmp_path, {"chr1": 600_000, "chr2": 300_000, "chr3": 150_000, "chr4": 20_000})
    events = [
        *EVENTS,
        Event("chr3", 20_000, 21_000, "deletion"),
        Event("chr3", 90_000, 95_000, "dispersed", site=("chr1", 10_000)),
    ]
    bam = make_sample(tmp_path / "s.bam", genome, events, coverage=8)
    together = call(bam, fasta, out=tmp_path / "together")
    monkeypatch.setattr(analyse, "SPAN", 100)
    assert len(together._store.genome.groups(100)) == 4
    call(bam, fasta, out=tmp_path / "apart")
    assert len(together.calls) >= 5
    assert records(tmp_path / "apart/s.cnv.vcf.gz") == records(tmp_path / "together/s.cnv.vcf.gz")


@pytest.fixture(scope="module")
def long_contig(tmp_path_factory):
    """Far longer than any halo."""
    sample = Sample("s", lengths={"chr1": 40 * MB}, width=1000)
    for start in np.arange(0.98, 39, 2):
        sample.add(sample.rng.choice([-1, 1, 2]), "chr1", start, start + 0.05)
    return sample.write(tmp_path_factory.mktemp("long"), reads=100)


@pytest.mark.parametrize("method", ["otsu", "mscnv"])
def test_the_papers_halos_suffice_and_shorter_ones_do_not(call, long_contig, monkeypatch, method):
    whole = call(long_contig, method=method).calls
    monkeypatch.setattr(papers, "spans", lambda bins: [(at, min(at + 1000, bins)) for at in range(0, bins, 1000)])
    assert call(long_contig, method=method).calls.equals(whole)
    monkeypatch.setattr(search, "halo", lambda *_: 0)
    assert not call(long_contig, method=method).calls.equals(whole)


def test_the_halos_of_a_track_suffice_and_shorter_ones_do_not(call, clean, tmp_path, monkeypatch):
    bams = [make_sample(tmp_path / f"p{i}.bam", clean.genome, seed=i, coverage=6, gc_bias=i / 10) for i in range(5)]
    reader, result = call(bams, clean.fasta)._reader("p0")

    def agrees():
        whole = reader.track(0, 6000, result.fit.model).expected
        parts = [reader.track(start, start + 500, result.fit.model).expected for start in range(0, 6000, 500)]
        return np.allclose(np.concatenate(parts), whole, rtol=1e-5)

    assert agrees()
    for module, name, value in (masks, "halo", lambda *_: 2), (tracks, "HALO_CELLS", 2):
        with monkeypatch.context() as patch:
            patch.setattr(module, name, value)
            assert not agrees()

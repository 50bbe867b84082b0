"""The store: open to xarray, never read twice, never trusted without its records, and one writer at a time."""

import errno
import json
import os
import shutil

import numpy as np
import pytest
import xarray as xr
from generated import pysam_counts
from support import EVENTS, assert_calls, make_sample, records, rewrite

import cnvscale
from cnvscale import CnvscaleError, storage
from cnvscale.pipeline import run, scan
from cnvscale.storage import Location
from cnvscale.store import lease


@pytest.fixture
def scanned(monkeypatch):
    """The sample and block of each scan, as the cluster's threads do them."""
    done, write = [], scan.write_block
    monkeypatch.setattr(
        scan,
        "write_block",
        lambda store, sample, block, *rest: done.append((sample.name, block)) or write(store, sample, block, *rest),
    )
    return done


def test_plain_xarray_reads_it(call, clean, tmp_path):
    call(clean.bam, clean.fasta, out=tmp_path, block_size=250_000)
    store = xr.open_zarr(tmp_path / "store.zarr", consolidated=False)
    assert (store.attrs["cnvscale_format"], store.attrs["bin_size"]) == (2, 100)
    assert store["reads"].chunks == ((1,), (2500, 2500, 2500, 1500))
    assert (store["sample_name"].values.tolist(), store["contig_offset"].values.tolist()) == (["clean"], [0, 6000])
    counts = np.array([store[name][0] for name in ("reads", "ambiguous_reads", "mapq_sum")])
    assert (counts == pysam_counts(clean.bam, clean.results._store.genome)).all()
    assert store["bin_gc"][0] == clean.genome["chr1"][:100].count(b"G") + clean.genome["chr1"][:100].count(b"C")


def test_other_settings_read_no_alignment(call, clean, tmp_path):
    bam = rewrite(clean.bam, tmp_path / "x.bam")
    call(bam, clean.fasta, out=tmp_path / "out")
    before = bam.stat()
    bam.write_bytes(bytes(before.st_size))
    os.utime(bam, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_calls(call(bam, clean.fasta, out=tmp_path / "out", method="mscnv", bin_size=300), EVENTS)
    bam.unlink()
    call(reference=clean.fasta, out=tmp_path / "out")
    assert records(tmp_path / "out/clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")


def test_only_what_is_new_unfinished_or_changed_is_scanned(call, clean, tmp_path, scanned):
    def blocks(*inputs, reference=clean.fasta, **options):
        scanned.clear()
        results = call(inputs, reference, out=tmp_path / "out", block_size=300_000, **options)
        return results, sorted(scanned)

    other = make_sample(tmp_path / "other.bam", clean.genome, coverage=8)
    assert blocks(clean.bam)[1] == [("clean", 0), ("clean", 1), ("clean", 2)]
    (folder,) = (tmp_path / "out/store.zarr/records/scans").iterdir()
    for name in "1", "summary":
        (folder / name).unlink()
    assert cnvscale.status(tmp_path / "out")[0] == {
        "sample": "clean",
        "state": "partly scanned",
        "blocks_done": 2,
        "blocks": 3,
        "failure": "",
    }
    results, done = blocks(clean.bam, other)
    assert done == [("clean", 1), ("other", 0), ("other", 1), ("other", 2)]
    assert_calls(results, [], "other")

    results, done = blocks(make_sample(other, clean.genome, EVENTS[:1], seed=1))
    assert {name for name, _ in done} == {"other"} and results.samples == ["clean", "other"]
    assert_calls(results, EVENTS[:1], "other")
    assert len(blocks(clean.bam, other, min_mapq=20)[1]) == 6

    masked = tmp_path / "masked.fa"
    masked.write_bytes(
        b"\n".join(
            b"N" * 60 if 3000 < i < 3700 else line for i, line in enumerate(clean.fasta.read_bytes().split(b"\n"))
        )
    )
    results, done = blocks(clean.bam, reference=masked, min_mapq=20, alleles=False)
    assert not done and results.genotype("chr1:190001-215000")["depth_ratio"].isna().all()


def test_another_genome_is_refused(call, clean, tmp_path):
    shutil.copytree(clean.out, tmp_path / "out")
    other = make_sample(tmp_path / "other.bam", {"chr1": clean.genome["chr1"][:-100]}, coverage=3)
    with pytest.raises(CnvscaleError, match="builds differ"):
        call(other, no_reference=True, out=tmp_path / "out")
    assert_calls(cnvscale.open(tmp_path / "out"), EVENTS, "clean")


@pytest.mark.parametrize("harm", ["flip", "remove", "swap"])
@pytest.mark.parametrize("key", ["reads/c/0/0", "ambiguous_reads/c/0/0", "bin_gc/c/0", "records/scans/*/0"])
def test_damage_is_refused_and_then_mended(call, clean, tmp_path, key, harm):
    shutil.copytree(clean.out, tmp_path / "out")
    (path,) = (tmp_path / "out/store.zarr").glob(key)
    data = path.read_bytes()
    path.write_bytes(
        data[:-9] + bytes([data[-9] ^ 1]) + data[-8:]
        if harm == "flip"
        else (tmp_path / "out/store.zarr/mapq_sum/c/0/0").read_bytes()
    )
    if harm == "remove":
        path.unlink()
    with pytest.raises(CnvscaleError, match="damaged or missing"):
        call(clean.bam, clean.fasta, out=tmp_path / "out")
    call(clean.bam, clean.fasta, out=tmp_path / "out")
    assert records(tmp_path / "out/clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")


def test_a_newer_format_is_refused(call, clean, tmp_path):
    shutil.copytree(clean.out, tmp_path / "out")
    path = tmp_path / "out/store.zarr/zarr.json"
    document = json.loads(path.read_text())
    document["attributes"]["cnvscale_format"] = 3
    path.write_text(json.dumps(document))
    for attempt in lambda: cnvscale.open(tmp_path / "out"), lambda: call(clean.bam, clean.fasta, out=tmp_path / "out"):
        with pytest.raises(CnvscaleError, match="format 3 is newer"):
            attempt()


def test_a_live_lease_refuses_and_a_dead_one_expires(call, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "_EXPIRY_SECONDS", 1.5)
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.1)
    root = Location.of(tmp_path / "store.zarr")
    with lease.Lease(root), pytest.raises(CnvscaleError, match="another run is writing"):
        call(clean.bam, clean.fasta, out=tmp_path)
    lease.lease_file(root).write(b"a run that died")
    assert_calls(call(clean.bam, clean.fasta, out=tmp_path), EVENTS)
    assert lease.lease_file(root).read_if_there() is None


def test_a_full_disk_stops_the_run_and_the_next_goes_on(call, clean, tmp_path, monkeypatch):
    write = storage._write_local

    def fill_up(path, data, exclusive):
        if path.endswith("mapq_sum/c/0/2"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write(path, data, exclusive)

    with monkeypatch.context() as patch, pytest.raises(CnvscaleError, match=r"No space left.*free some space"):
        patch.setattr(storage, "_write_local", fill_up)
        call(clean.bam, clean.fasta, out=tmp_path, block_size=300_000)
    call(clean.bam, clean.fasta, out=tmp_path)
    assert records(tmp_path / "clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")


def test_a_rerun_keeps_its_reference_and_refuses_what_no_longer_fits(call, clean, tmp_path):
    shutil.copytree(clean.out, out := tmp_path / "out")
    call(out=out)
    assert records(out / "clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")
    (tmp_path / "one.fa").write_bytes(clean.fasta.read_bytes().partition(b">chr2")[0])
    (tmp_path / "sheet.csv").write_text(f"path,name\n{clean.bam},CLEAN\n")
    refused = {"chr2, which .* lacks": {"reference": tmp_path / "one.fa"}, "scanned with min_mapq 10": {"min_mapq": 30}}
    refused["both named"] = {"samples": tmp_path / "sheet.csv", "reference": clean.fasta}
    for cause, options in refused.items():
        with pytest.raises(CnvscaleError, match=cause):
            call(out=out, **options)
    assert records(out / "clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")


def test_old_and_new_outputs_never_read_as_one_run(call, clean, tmp_path, monkeypatch):
    other = make_sample(tmp_path / "other.bam", clean.genome, coverage=3)
    call([clean.bam, other], clean.fasta, out=(out := tmp_path / "out"))
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(run, "write_cohort", None)
        call(out=out, region="chr2")
    with pytest.raises(CnvscaleError, match="no run has finished"):
        cnvscale.open(out)
    other.write_bytes(other.read_bytes()[:20_000] + bytes(50) + other.read_bytes()[20_050:])
    with pytest.raises(cnvscale.SamplesFailedError):
        call([clean.bam, other], clean.fasta, out=out)
    assert not list(out.glob("cohort.*")) and not (out / "store.zarr/cohort").exists()


def test_a_normal_takes_no_purity_and_a_bad_one_fails_only_its_tumour(call, clean, tmp_path):
    normal = make_sample(tmp_path / "n.bam", clean.genome, coverage=5)
    call(clean.bam, clean.fasta, normal=normal, out=tmp_path / "a")
    assert call(out=tmp_path / "a", purity=0.5).qc["purity"].to_dict() == {"clean": 0.5, "n": 1}
    (tmp_path / "sheet.csv").write_text(f"path,name,normal\n{clean.bam},T,none.bam\nnone.bam,N,\nn.bam,C,\n")
    with pytest.raises(cnvscale.SamplesFailedError) as failed:
        call(samples=tmp_path / "sheet.csv", reference=clean.fasta, out=tmp_path / "b")
    assert set(failed.value.failures) == {"T", "N"} and cnvscale.open(tmp_path / "b").samples == ["C"]

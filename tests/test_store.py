"""The store: open to xarray, never read twice, never trusted without its records, and one writer at a time."""

import errno
import json
import os
import shutil

import numpy as np
import pytest
import xarray as xr
from generated import pysam_counts
from hypothesis import given
from hypothesis import strategies as st
from support import EVENTS, all_records, assert_calls, command, contents, make_sample, records, rewrite

import cnvscale
from cnvscale import CnvscaleError, storage
from cnvscale.pipeline import analyse, outputs
from cnvscale.storage import Location
from cnvscale.store import lease, shards
from cnvscale.store.group import open_group, write_group
from cnvscale.store.schema import ALLELES, GROUPS, RESULT, SCAN, VARIABLES


def plain(out, group=None):
    return xr.open_zarr(out / "store.zarr", group=group, consolidated=False)


def test_plain_xarray_reads_it(call, clean, tmp_path):
    results = call(clean.bam, clean.fasta, out=tmp_path, block_size=250_000)
    root = plain(tmp_path)
    assert (root.attrs["cnvscale_format"], root.attrs["bin_size"]) == (2, 100)
    assert (root["sample_name"].values.tolist(), root["contig_offset"].values.tolist()) == (["clean"], [0, 6000])
    scan, alleles, result = (
        plain(tmp_path, root[f"sample_{name}"].values[0]) for name in ("scan", "alleles", "result")
    )
    assert (set(scan), set(alleles), set(result)) == (set(SCAN) - {"contig_md5"}, set(ALLELES), set(RESULT))
    assert (scan["reads"].encoding["chunks"], scan["reads"].encoding["shards"]) == ((2500,), (10_000,))
    counts = np.array([scan[name] for name in ("reads", "ambiguous_reads", "mapq_sum")])
    assert (counts == pysam_counts(clean.bam, results._store.genome)).all()
    first = clean.genome["chr1"][:100]
    assert plain(tmp_path, root.attrs["reference"])["bin_gc"][0] == first.count(b"G") + first.count(b"C")
    for table, frame in ("call", results.calls), ("segment", results.segments):
        assert root["contig_name"].values[result[f"{table}_contig"].values].tolist() == frame["contig"].tolist()
        for name, column in ("start", "start"), ("end", "end"), ("copies", "copy_number"):
            assert result[f"{table}_{name}"].fillna(-1).values.tolist() == frame[column].fillna(-1).tolist()
    ratio, spread = (result[f"window_{name}"].values.astype(float) for name in ("ratio", "spread"))
    assert ratio[96:104].mean() == pytest.approx(0.5, abs=0.07) and np.nanmean(ratio[300:390]) == pytest.approx(
        1, abs=0.03
    )
    assert np.nanstd((ratio[220:390] - 1) / spread[220:390]) == pytest.approx(1, abs=0.2)
    own = results.sample()
    for group in scan, alleles, result:
        assert all(own[name].variable.equals(group[name].variable) for name in group)


@given(
    st.sampled_from(sorted(VARIABLES)), st.integers(0, 40), st.integers(1, 9), st.integers(0, 40), st.integers(0, 50)
)
def test_zarr_reads_any_array_as_we_do(tmp_path_factory, name, length, rows, start, stop):
    shape = (length, 3)[: len(VARIABLES[name].dimensions)]
    values = np.random.default_rng(length).integers(0, 100, shape)
    values = np.char.add("é", values.astype(str)).astype(object) if VARIABLES[name].dtype == "str" else values
    values, folder = values.astype(shards.dtype_of(name)), tmp_path_factory.mktemp("group")
    write_group(Location.of(folder), {}, {name: shards.encode(name, values, rows)})
    assert xr.open_zarr(folder, consolidated=False)[name].values.tolist() == values.tolist()
    assert open_group(Location.of(folder)).read(name, start, stop).tolist() == values[start:stop].tolist()


def test_a_sample_is_under_200_objects_whatever_its_size(call, clean, tmp_path):
    def objects(block_size):
        call(clean.bam, clean.fasta, out=(out := tmp_path / str(block_size)), block_size=block_size)
        return len(contents(out))

    assert objects(1_000_000) == objects(20_000) < 200 + 2 * len(GROUPS["/"])
    assert len(contents(tmp_path / "20000/store.zarr", "[sar]*/*/**/*")) < 180


def test_other_settings_scan_nothing_and_need_no_file(call, clean, tmp_path, work):
    bam = shutil.copytree(clean.bam.parent, tmp_path / "in", ignore=shutil.ignore_patterns("out")) / "clean.bam"
    call(bam, clean.fasta, out=tmp_path / "out")
    scan = contents(tmp_path / "out/store.zarr/scans")
    work.forget()
    assert_calls(call(bam, clean.fasta, out=tmp_path / "out", method="mscnv", bin_size=300), EVENTS)
    bam.unlink()
    call(out=tmp_path / "out", forget="method,bin-size")
    assert records(tmp_path / "out/clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")
    assert not work.scanned and contents(tmp_path / "out/store.zarr/scans") == scan


def test_only_what_is_new_or_changed_is_scanned(call, clean, tmp_path, work):
    def blocks(*inputs, reference=clean.fasta, **options):
        work.forget()
        results = call(inputs, reference, out=tmp_path / "out", block_size=300_000, **options)
        return results, len(work.scanned)

    other = make_sample(tmp_path / "other.bam", clean.genome, coverage=8)
    assert blocks(clean.bam)[1] == 3
    results, done = blocks(clean.bam, other)
    assert done == 3
    assert_calls(results, [], "other")

    results, done = blocks(make_sample(other, clean.genome, EVENTS[:1], seed=1))
    assert done == 3 and results.samples == ["clean", "other"]
    assert_calls(results, EVENTS[:1], "other")
    assert blocks(clean.bam, other, min_mapq=20)[1] == 6
    assert len(list(tmp_path.glob("out/store.zarr/scans/*/zarr.json"))) == 2

    lines = enumerate(clean.fasta.read_bytes().split(b"\n"))
    (masked := tmp_path / "masked.fa").write_bytes(
        b"\n".join(b"N" * 60 if 3000 < i < 3700 else line for i, line in lines)
    )
    results, done = blocks(clean.bam, reference=masked, alleles=False)
    assert not done and results.genotype("chr1:190001-215000")["depth_ratio"].isna().all()


def test_a_file_is_known_by_its_content(call, clean, tmp_path, work):
    def as_duplicate(read):
        read.is_duplicate = read.reference_id == 0 and 300_000 < read.reference_start < 310_000

    out, copy = shutil.copytree(clean.out, tmp_path / "out"), tmp_path / "copy.bam"
    for ending in ".bam", ".bam.bai":
        shutil.copy(clean.bam.with_suffix(ending), copy.with_suffix(ending))
    assert call(copy, out=out).samples == ["clean"] and not work.scanned and not work.segmented

    # Stored without compression, both are of one size, and differ in a few flags alone.
    call(bam := rewrite(clean.bam, tmp_path / "x.bam"), out=out)
    before = bam.stat()
    os.utime(rewrite(clean.bam, bam, as_duplicate), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert bam.stat().st_size == before.st_size
    assert call(bam, out=out).genotype("chr1:301001-309000")["depth_ratio"].fillna(0).item() < 0.1


def test_another_genome_is_refused(call, clean, tmp_path):
    shutil.copytree(clean.out, tmp_path / "out")
    other = make_sample(tmp_path / "other.bam", {"chr1": clean.genome["chr1"][:-100]}, coverage=3)
    with pytest.raises(CnvscaleError, match="builds differ"):
        call(other, no_reference=True, out=tmp_path / "out")
    assert_calls(cnvscale.open(tmp_path / "out"), EVENTS, "clean")


def flip(path):
    data = path.read_bytes()
    path.write_bytes(data[:20] + bytes([data[20] ^ 1]) + data[21:])


@pytest.mark.parametrize("harm", [flip, os.remove, lambda path: path.write_bytes(path.read_bytes()[:9])])
@pytest.mark.parametrize("key", ["scans/*/reads/c/0", "references/*/bin_gc/c/0", "results/*/zarr.json"])
def test_damage_is_refused_by_a_reader_and_mended_by_a_run(call, clean, tmp_path, key, harm):
    out = shutil.copytree(clean.out, tmp_path / "out")
    harm(*(out / "store.zarr").glob(key))
    before = contents(out)
    with pytest.raises(CnvscaleError, match="damaged or missing"):
        cnvscale.open(out).genotype("chr1")
    assert contents(out) == before
    assert call(clean.bam, clean.fasta, out=out).genotype("chr1").equals(clean.results.genotype("chr1"))
    assert all_records(out) == all_records(clean.out)


@pytest.mark.parametrize("adds", [False, True])
def test_one_run_mends_any_amount_of_damage(call, clean, tmp_path, adds):
    bams = [make_sample(tmp_path / f"p{i}.bam", clean.genome, EVENTS[: i % 3], seed=i, coverage=5) for i in range(6)]
    call(bams[:5], clean.fasta, out=(out := tmp_path / "out"))
    call(bams[: 5 + adds], out=shutil.copytree(out, tmp_path / "clean"), renew=True)
    harmed = [path for key in ("*/*/*/c/0", "records/*/*") for path in (out / "store.zarr").glob(key) if path.is_file()]
    for path in harmed:
        flip(path)
    assert len(harmed) > 200
    results = call(bams[: 5 + adds], out=out)
    assert all_records(out) == all_records(tmp_path / "clean") and len(results.genotype("chr2")) == 5 + adds


def test_a_damaged_scan_whose_file_is_gone_fails_alone_and_stays(call, clean, tmp_path):
    out = shutil.copytree(clean.out, tmp_path / "out")
    (shard,) = out.glob("store.zarr/scans/*/reads/c/0")
    flip(shard)
    with pytest.raises(cnvscale.SamplesFailedError, match=f"clean failed: .*damaged.*give {clean.bam} again"):
        call(make_sample(tmp_path / "other.bam", clean.genome, coverage=5), out=out)
    assert cnvscale.open(out).samples == ["other"] and shard.exists()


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
        if "/blocks/" in path and path.endswith("/2"):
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
    other = make_sample(tmp_path / "other.bam", clean.genome, coverage=3)
    (tmp_path / "one.fa").write_bytes(clean.fasta.read_bytes().partition(b">chr2")[0])
    (tmp_path / "sheet.csv").write_text(f"path,name\n{other},CLEAN\n")
    refused = {"chr2, which .* lacks": {"reference": tmp_path / "one.fa"}, "scanned with min_mapq 10": {"min_mapq": 30}}
    refused["both named"] = {"samples": tmp_path / "sheet.csv", "reference": clean.fasta}
    for cause, options in refused.items():
        with pytest.raises(CnvscaleError, match=cause):
            call(out=out, **options)
    assert records(out / "clean.cnv.vcf.gz") == records(clean.out / "clean.cnv.vcf.gz")


def test_a_run_that_dies_leaves_the_last_ones_results_whole(call, clean, tmp_path, monkeypatch):
    other = make_sample(tmp_path / "other.bam", clean.genome, coverage=3)
    first = call([clean.bam, other], clean.fasta, out=(out := tmp_path / "out"))
    files, calls = contents(out, "*.*"), first.calls
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(outputs, "write_cohort", None)
        call(out=out, region="chr2")
    assert contents(out, "*.*") == files and cnvscale.open(out).calls.equals(calls)
    assert len(cnvscale.open(out).copy_numbers) == len(EVENTS) and call(out=out).calls.equals(calls)


def test_a_run_that_has_lost_its_lease_moves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "_EXPIRY_SECONDS", 0.3)
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 600)
    root, check = Location.of(tmp_path), lease.Lease.check

    def stand_still_after_the_check(self):
        monkeypatch.setattr(lease.Lease, "check", check)
        check(self)
        with lease.Lease(root) as next_run:
            next_run.publish(root, {"result": b"new"})

    with pytest.raises(CnvscaleError, match="another run took over"), lease.Lease(root) as paused:
        monkeypatch.setattr(lease.Lease, "check", stand_still_after_the_check)
        paused.publish(root, {"result": b"old"})
    assert (tmp_path / "result").read_bytes() == b"new"


@pytest.mark.parametrize("stage", ["scan", "fit"])
def test_a_refused_file_leaves_the_sample_whose_name_it_has(call, clean, tmp_path, monkeypatch, stage):
    def on_targets(read):
        return None if read.reference_start % 20_000 < 300 else []

    out, exome = shutil.copytree(clean.out, tmp_path / "out"), rewrite(clean.bam, tmp_path / "exome.bam", on_targets)
    if stage == "scan":
        exome.write_bytes(exome.read_bytes()[:20_000] + bytes(50) + exome.read_bytes()[20_050:])
    scans = contents(out / "store.zarr/scans")
    with pytest.raises(cnvscale.SamplesFailedError, match=r"exome\.bam failed"):
        call(exome, out=out)
    assert contents(out / "store.zarr/scans") == scans and all_records(out) == all_records(clean.out)
    assert_calls(cnvscale.open(out), EVENTS, "clean")
    assert_calls(call(out=out, min_size=300), EVENTS, "clean")


@pytest.mark.parametrize("name", ["clean.seg", "clean.fits.tsv", "cohort.cnv.vcf.gz"])
def test_a_file_that_cnvscale_did_not_write_is_refused_before_any_work(call, clean, tmp_path, work, name):
    other, out = make_sample(tmp_path / "other.bam", clean.genome, coverage=3), tmp_path / "out"
    out.mkdir()
    (out / name).write_text("mine")
    with pytest.raises(CnvscaleError, match=f"{name}: cnvscale did not write it"):
        call([clean.bam, other], clean.fasta, out=out)
    assert [path.name for path in out.iterdir()] == [name] and not work.scanned
    call(other, clean.fasta, out=out)
    assert (out / name).read_text() == "mine"


def test_a_changed_file_is_kept_and_a_missing_one_comes_back(call, clean, tmp_path):
    out = shutil.copytree(clean.out, tmp_path / "out")
    (out / "clean.cnv.tsv").write_text("with my notes")
    with pytest.raises(CnvscaleError, match="changed since cnvscale wrote it"):
        call(out=out)
    (out / "clean.cnv.tsv").unlink()
    call(out=out)
    assert contents(out, "*.*") == contents(clean.out, "*.*")


@pytest.mark.parametrize("others", [1, 4])
def test_an_unexpected_exception_fails_one_sample(call, clean, tmp_path, monkeypatch, caplog, others):
    def normalise(tasks, reader, brief, real=analyse.normalise):
        return 1 / 0 if reader.sample.name == "clean" else real(tasks, reader, brief)

    bams = [make_sample(tmp_path / f"p{i}.bam", clean.genome, seed=i, coverage=3) for i in range(others)]
    monkeypatch.setattr(analyse, "normalise", normalise)
    with caplog.at_level("DEBUG", "cnvscale"), pytest.raises(cnvscale.SamplesFailedError) as failed:
        call([clean.bam, *bams], clean.fasta, out=tmp_path / "out")
    assert list(failed.value.failures) == ["clean"] and "ZeroDivisionError" in str(failed.value)
    assert "return 1 / 0" in caplog.text and len(cnvscale.open(tmp_path / "out").samples) == others


def test_only_debug_shows_a_traceback(clean, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import cnvscale.api\ncnvscale.api.find_store = None")
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}
    quiet, loud = (command("status", clean.out, *more, env=env) for more in ((), ("--debug",)))
    assert (quiet.returncode, loud.returncode) == (1, 1) and "--debug" in quiet.stderr
    assert "Traceback" not in quiet.stderr and "Traceback" in loud.stderr


def test_a_normal_takes_no_purity_and_a_bad_one_fails_only_its_tumour(call, clean, tmp_path):
    normal = make_sample(tmp_path / "n.bam", clean.genome, coverage=5)
    call(clean.bam, clean.fasta, normal=normal, out=tmp_path / "a")
    assert call(out=tmp_path / "a", purity=0.5).qc["purity"].to_dict() == {"clean": 0.5, "n": 1}
    (tmp_path / "sheet.csv").write_text(f"path,name,normal\n{clean.bam},T,none.bam\nnone.bam,N,\nn.bam,C,\n")
    with pytest.raises(cnvscale.SamplesFailedError) as failed:
        call(samples=tmp_path / "sheet.csv", reference=clean.fasta, out=tmp_path / "b")
    assert set(failed.value.failures) == {"T", "N"} and cnvscale.open(tmp_path / "b").samples == ["C"]

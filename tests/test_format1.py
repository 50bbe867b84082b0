"""A store that 0.1.0 wrote opens whole, with its BAMs gone."""

import hashlib
import shutil
import tarfile

import pytest
import xarray as xr
from format1 import DELETION, LENGTHS, TANDEM, events_of
from support import ROOT, all_records, assert_calls, contents, make_genome, make_sample

import cnvscale
from cnvscale.storage import Location
from cnvscale.store import records


@pytest.fixture
def old(tmp_path):
    with tarfile.open(ROOT / "tests/data/format1.tar.gz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"


def test_it_is_read_and_not_changed(old):
    before, results = contents(old), cnvscale.open(old)
    for person in range(6):
        assert_calls(results, events_of(person), f"p{person}")
    assert results.copy_numbers.to_numpy().tolist() == [[1, 1, 1, 2, 2, 2], [3, 2, 2, 2, 2, 2]]
    assert results.genotype("chr1:52001-58000")["copy_number"].tolist() == [1, 1, 1, 2, 2, 2]
    assert results.segments.query("sample == 'p0'")["copy_number"].tolist() == [2, 1, 2, 2, 3, 2]
    assert results.depth("chr2:30001-38000", 8000)["ratio"][0].mean() == pytest.approx(1.5, abs=0.15)
    assert len(results.plot("chr1:50001-60000").axes) == 12 and len(results.qc) == 6
    assert {row["state"] for row in cnvscale.status(old)} == {"called"}
    own = results.sample("p0")
    assert own["reads"].equals(results.dataset["reads"].sel(sample="p0", drop=True)) and own.sizes["junction"] > 10
    assert float(own["window_ratio"][51:59].astype(float).mean()) == pytest.approx(0.5, abs=0.1)
    assert contents(old) == before


def test_it_lends_its_bias_and_is_called_again(call, old, tmp_path):
    genome, fasta = make_genome(tmp_path, LENGTHS)
    new = make_sample(tmp_path / "new.bam", genome, [TANDEM], seed=9)
    assert_calls(call(new, fasta, panel=old), [TANDEM])
    results = call(new, fasta, out=old)
    assert_calls(results, [DELETION, TANDEM], "p0")
    assert len(results.samples) == 7
    assert xr.open_zarr(old / "store.zarr", consolidated=False).attrs["cnvscale_format"] == 2
    assert not any((old / "store.zarr" / name).exists() for name in ("reads", "records/manifest", "records/scans"))


def test_its_samples_are_merged_as_they_are_migrated(call, old, tmp_path):
    fasta, before = make_genome(tmp_path, LENGTHS)[1], contents(old)
    counts = cnvscale.open(old).dataset["reads"].values
    merged = call(old, fasta, out=tmp_path / "merged")
    assert contents(old) == before and (merged.dataset["reads"].values == counts).all()
    call(reference=fasta, out=old)
    assert all_records(old) == all_records(tmp_path / "merged")


def test_a_migration_may_die_at_any_change_to_the_store(call, old, tmp_path, monkeypatch):
    """From its n-th change on, the run can make none. One moment of each phase is tried."""
    fasta, calls = make_genome(tmp_path, LENGTHS)[1], cnvscale.open(old).calls
    changes, last = [], [None]

    def counted(name):
        real = getattr(Location, name)

        def change(self, *arguments, **options):
            target = (arguments[0] if name == "move_to" else self).url.partition("/try/")[2]
            if target and "records/desks" not in target and "records/lease" not in target:
                if last[0] is not None and len(changes) >= last[0]:
                    raise cnvscale.CnvscaleError("killed")
                changes.append(target)
            return real(self, *arguments, **options)

        return change

    for name in "write", "move_to", "remove", "remove_folder":
        monkeypatch.setattr(Location, name, counted(name))
    call(reference=fasta, out=shutil.copytree(old, tmp_path / "try"))
    expected, states = (
        all_records(tmp_path / "try"),
        [i for i, key in enumerate(changes) if key.endswith("records/state")],
    )
    first_shard = next(i for i, key in enumerate(changes) if "/scans/" in key)
    moments = [first_shard + 5, *(i + 1 for i in states), states[-2] + 20, states[-1], len(changes) - 1]
    for moment in moments:
        shutil.rmtree(tmp_path / "try")
        changes.clear()
        last[0] = moment
        with pytest.raises(cnvscale.CnvscaleError, match="killed"):
            call(reference=fasta, out=shutil.copytree(old, tmp_path / "try"))
        last[0], found = None, cnvscale.open(tmp_path / "try")
        assert found.calls.equals(calls) or moment > states[-1]
        assert found.genotype("chr1:52001-58000")["copy_number"].tolist() == [1, 1, 1, 2, 2, 2]
        call(reference=fasta, out=tmp_path / "try")
        assert all_records(tmp_path / "try") == expected and not (tmp_path / "try/store.zarr/reads").exists()


def test_its_options_stay(call, tmp_path):
    with tarfile.open(ROOT / "tests/data/format1_options.tar.gz") as archive:
        archive.extractall(out := tmp_path / "out", filter="data")
    results = call(out=out)
    settings, calls = results.about["settings"], results.calls.query("filter == 'PASS'")
    assert (settings["ploidy"], settings["regions"], settings["min_cohort"]) == (4, ["chr1"], 5)
    assert calls[["start", "copy_number", "genes"]].to_numpy().tolist() == [[2_000_000, 2, "LOST"]]
    assert results.genotype("chr1:6000001-7000000")["copy_number"].isna().all()
    assert results.qc["gc_bias"].item() > 0.05


def test_its_folders_must_agree_to_be_merged(call, old, tmp_path):
    fasta = make_genome(tmp_path, LENGTHS)[1]
    other = make_genome(tmp_path / "old", LENGTHS, seed=1)
    call(make_sample(tmp_path / "a.bam", other[0]), other[1], out=tmp_path / "other")
    with pytest.raises(cnvscale.CnvscaleError, match="called with different --reference"):
        call([tmp_path / "other", old])
    call(make_sample(tmp_path / "b.bam", make_genome(tmp_path, LENGTHS)[0], seed=9), fasta, out=tmp_path / "same")
    assert len(call([tmp_path / "same", old]).samples) == 7


def test_its_file_under_a_new_name_is_a_rename(call, old, tmp_path):
    genome, fasta = make_genome(tmp_path, LENGTHS)
    bam, manifest = make_sample(tmp_path / "p0.bam", genome, events_of(0)), old / "store.zarr/records/manifest"
    fields = records.unpack(manifest.read_bytes())
    # As 0.1.0 would have it, had it scanned the file where it now lies.
    key = hashlib.sha256(repr(("p0", Location.of(bam).stat()[1], 10)).encode()).hexdigest()[:20]
    (scans := old / "store.zarr/records/scans").joinpath(fields["samples"][0]["fingerprint"]).rename(scans / key)
    fields["samples"][0] |= {"source": str(bam), "fingerprint": key}
    manifest.write_bytes(records.pack(fields))
    (tmp_path / "sheet.csv").write_text("path,name\np0.bam,q\n")
    assert call(samples=tmp_path / "sheet.csv", reference=fasta, out=old).samples == ["p1", "p2", "p3", "p4", "p5", "q"]

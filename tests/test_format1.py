"""A store that 0.1.0 wrote opens whole, with its BAMs gone."""

import tarfile

import pytest
import xarray as xr
from format1 import DELETION, LENGTHS, TANDEM, events_of
from support import ROOT, assert_calls, make_genome, make_sample

import cnvscale


@pytest.fixture
def old(tmp_path):
    with tarfile.open(ROOT / "tests/data/format1.tar.gz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    return tmp_path / "old"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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
    assert contents(old) == before


def test_it_lends_its_bias_and_is_called_again(call, old, tmp_path):
    genome, fasta = make_genome(tmp_path, LENGTHS)
    new = make_sample(tmp_path / "new.bam", genome, [TANDEM], seed=9)
    assert_calls(call(new, fasta, panel=old), [TANDEM])
    results = call(new, fasta, out=old)
    assert_calls(results, [DELETION, TANDEM], "p0")
    assert len(results.samples) == 7
    assert xr.open_zarr(old / "store.zarr", consolidated=False).attrs["cnvscale_format"] == 2

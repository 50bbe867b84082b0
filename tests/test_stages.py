"""The stages as functions from a Dataset to a Dataset."""

import dask
import numpy as np
import pytest
from support import EVENTS, make_sample

import cnvscale
from cnvscale import stages
from cnvscale.store.group import Group
from cnvscale.store.schema import RESULT


def sure(dataset):
    calls = dataset[["call_contig", "call_start", "call_copies"]].to_dataframe()[dataset["call_filters"].values == 0]
    return [(contig, round(start, -3), copies) for contig, start, copies in calls.to_numpy().tolist()]


def test_they_give_what_the_command_does(clean):
    stored = cnvscale.open(clean.out).sample()
    for found in cnvscale.segment(cnvscale.normalise(stored)), cnvscale.segment(stored):
        assert all(found[name].equals(stored[name]) for name in RESULT if not name.startswith("window"))
        assert found.attrs == stored.attrs and len(sure(found)) == len(EVENTS)
    assert [start for _, start, _ in sure(cnvscale.segment(stored, min_size=20_000))] == [190_000]


def test_they_run_on_a_cluster_with_a_cohorts_bias(call, client, clean, tmp_path):
    bams = [make_sample(tmp_path / f"p{i}.bam", clean.genome, EVENTS[:i], seed=i, coverage=6) for i in range(5)]
    stored = call(bams, clean.fasta).sample("p1")
    with dask.config.set(scheduler=client):
        found = cnvscale.segment(cnvscale.normalise(stored))
    assert stored.attrs["panel"] and found.attrs["loadings"] == stored.attrs["loadings"] and sure(found) == sure(stored)


def test_normalised_depth_is_lazy_and_the_same_in_any_chunks(clean, monkeypatch):
    stored = cnvscale.open(clean.out).sample()
    whole = cnvscale.normalise(stored)
    monkeypatch.setattr(stages, "SPAN", 700)
    cut = cnvscale.normalise(stored)
    assert len(cut["depth_ratio"].chunks[0]) == 13 and cut["depth_ratio"].equals(whole["depth_ratio"])
    assert float(whole["depth_ratio"][955:1045].mean()) == pytest.approx(0.5, abs=0.07)
    assert float(((whole["depth_ratio"] - 1) / whole["depth_spread"])[2200:3900].std()) == pytest.approx(1, abs=0.15)


def test_a_stage_of_ones_own_is_followed(clean):
    def own_normalise(dataset):
        """It knows of a bias where the first deletion is, and expects more of a plain stretch."""
        bins = np.arange(dataset.sizes["bin"])
        factor = np.select([(bins >= 950) & (bins < 1050), (bins >= 5000) & (bins < 5200)], [0.5, 2], 1)
        expected = cnvscale.normalise(dataset)["expected_reads"] * factor
        return dataset.assign(expected_reads=expected)

    stored = cnvscale.open(clean.out).sample()
    found = sure(cnvscale.segment(own_normalise(stored), combined_without="junctions"))
    assert (0, 500_000, 1) in found and not any(start == 95_000 for _, start, _ in found)


def test_a_cohorts_dataset_reads_only_what_is_asked(clean, monkeypatch):
    results, read, real = cnvscale.open(clean.out), [], Group.read
    monkeypatch.setattr(Group, "read", lambda self, name, *rest: read.append(name) or real(self, name, *rest))
    dataset = results.dataset
    assert not read and dataset["reads"].dims == ("sample", "bin")
    assert int(dataset["reads"].sel(sample="clean").sum()) == results.qc["reads"].item() and read == ["reads"]


def test_a_dataset_of_the_wrong_kind_is_refused(clean):
    results = cnvscale.open(clean.out)
    for dataset, cause in (
        (results.dataset, "not that of one sample"),
        (results.sample().isel(bin=slice(99)), "only a part"),
    ):
        with pytest.raises(cnvscale.CnvscaleError, match=cause):
            cnvscale.normalise(dataset)

"""Small inputs with known answers. Each stands for a whole kind."""

import numpy as np
import pysam
import pytest
from counts import HUMAN, MB, Sample, at
from support import SHARED, needs_shared, passing

ARMS = [
    (1, "chr1", 125, 249),
    (-1, "chr3", 0, 90),
    (1, "chr7", 0, 159),
    (1, "chr8", 46, 145),
    (-1, "chr10", 0, 134),
    (-1, "chr17", 0, 22),
]


def tumour(purity, name="t", sex="female"):
    sample = Sample(name, sex)
    for change, *arm in ARMS:
        sample.add(change * purity, *arm)
    return sample


def test_a_mosaic_trisomy(call, tmp_path):
    results = call(Sample("s").add(0.1, "chr21").write(tmp_path))
    assert at(results, "s", "chr21", 0, 47)["cell_fraction"] == pytest.approx(0.1, abs=0.03)


def test_mosaic_events_do_not_rescale_inherited_ones(call, tmp_path):
    sample = Sample("s").add(0.5, "chr4", 0, 30).add(-0.5, "chr8", 0, 20)
    sample.add(-1, "chr22", 19, 21.5).add(1, "chr16", 29.6, 30.2).add(-1, "chr4", 10, 10.4)
    results = call(sample.write(tmp_path))
    places = ("chr22", 19, 21.5), ("chr16", 29.6, 30.2), ("chr4", 10, 10.4), ("chr4", 0, 30)
    assert [at(results, "s", *where)["copy_number"] for where in places] == [1, 3, 1, 3]
    assert results.measures[0]["tumour"] == "no"


def test_no_copies_over_two_megabases(call, tmp_path):
    results = call(Sample("s", "male").add(-1, "chrX", 6.5, 8.5).write(tmp_path))
    assert at(results, "s", "chrX", 6.5, 8.5)["copy_number"] == 0


def test_depth_domains_are_no_calls(call, tmp_path):
    sample = Sample("s", lengths=dict.fromkeys(["chr1", "chr2", "chr3"], 60 * MB), width=1000)
    for copies in sample.copies.values():
        steps = np.repeat(sample.rng.choice([-0.06, 0.06], 120), sample.rng.integers(500, 2000, 120))[: len(copies)]
        copies *= 1 + np.convolve(steps, np.ones(200) / 200, "same")
    results = call(sample.write(tmp_path, reads=200, roughness=0))
    assert (len(passing(results)), results.measures[0]["purity"]) == (0, 1)


def test_heavy_tails_make_few_calls_and_hide_no_large_one(call, tmp_path):
    sample = Sample("s", lengths={"chr1": 120 * MB}, width=1000).add(1, "chr1", 30, 42).add(0.4, "chr1", 60, 90)
    copies = sample.copies["chr1"]
    copies *= np.exp(np.convolve(0.035 * sample.rng.standard_t(3, len(copies)).clip(-30, 30), np.ones(3), "same"))
    results = call(sample.write(tmp_path, reads=1000))
    assert at(results, "s", "chr1", 30, 42)["type"] == at(results, "s", "chr1", 60, 90)["type"] == "DUP"
    assert len(passing(results)) <= 20


def test_a_woman_with_some_male_dna(call, tmp_path):
    results = call(Sample("s").add(-0.12, "chrX").add(0.12, "chrY").write(tmp_path))
    qc = results.measures[0]
    assert (qc["sex"], qc["x_copies"], qc["y_copies"], qc["note"]) == (
        "female",
        1.88,
        0.12,
        "a mixture of the sexes, 12% male",
    )
    assert passing(results).empty


def test_a_male_mouse_with_accessions_for_names(call, tmp_path):
    lengths = {f"NC_0000{67 + i}.7": (150 - 4 * i) * MB for i in range(19)} | {
        "NC_000086.8": 169 * MB,
        "NC_000087.8": 91 * MB,
    }
    table = Sample("s", lengths=lengths).add(-1, "NC_000086.8").add(-1, "NC_000087.8").write(tmp_path)
    assert passing(call(table)).empty
    told = call(table, x_contig="NC_000086.8", y_contig="NC_000087.8")
    assert passing(told).empty and told.measures[0]["sex"] == "male"
    told = call(table, autosomes="NC_000086.8", skip_contigs=["NC_000087.8"])
    assert passing(told)["contig"].tolist() == ["NC_000086.8"] and told.measures[0]["skipped_contigs"] == 1


@pytest.mark.parametrize("names", [list("ABCDEFGHIJKLM"), ["unplaced", *(f"scaffold_{i}_hap1" for i in range(1, 13))]])
def test_a_name_alone_skips_no_chromosome(call, tmp_path, names):
    sample = Sample("s", lengths=dict.fromkeys(names, MB), width=1000).add(-1, names[2], 0.4, 0.5)
    assert at(call(sample.write(tmp_path, reads=200)), "s", names[2], 0.4, 0.5)["copy_number"] == 1


def test_a_growing_bacterium(call, tmp_path):
    sample = Sample("s", lengths={"chromosome": 4 * MB}, width=1000)
    sample.copies["chromosome"] *= 2 ** np.abs(np.linspace(-1, 1, 4000))
    sample.bins("chromosome", 1, 1.05)[:] *= 2
    results = call(sample.write(tmp_path, reads=300), ploidy=1)
    assert len(passing(results)) == 1 and at(results, "s", "chromosome", 1, 1.05)["copy_number"] == 2


@pytest.mark.parametrize("purity", [0.08, 0.03])
def test_arms_at_low_purity(call, tmp_path, purity):
    results = call(tumour(purity).write(tmp_path), normal=Sample("n").write(tmp_path))
    assert [at(results, "t", *arm)["copy_number"] for _, *arm in ARMS] == [2 + arm[0] for arm in ARMS]
    qc = results.qc.loc["t"]
    assert qc["purity_low"] <= purity * 1.02 and purity * 0.98 <= qc["purity_high"] < qc["purity_low"] + 0.02


def test_a_few_subclonal_chromosomes_do_not_halve_the_purity(call, tmp_path):
    sample = Sample("t").add(0.09, "chr2").add(0.11, "chr5").add(0.31, "chr9")
    for contig in "chr1", "chr3", "chr4", "chr6", "chr7", "chr8":
        for start in 10, 60, 110:
            sample.add(0.2, contig, start, start + 25)
    assert call(sample.write(tmp_path), tumour=True).measures[0]["purity"] == pytest.approx(0.2, abs=0.02)


def test_a_shattered_genome_is_not_noise(call, tmp_path):
    sample = Sample("t", lengths={"chr1": 60 * MB, "chr2": 60 * MB}, width=2000)
    for contig in sample.copies:
        for start, end in np.sort(sample.rng.uniform(0, 60, 200)).reshape(-1, 2):
            sample.add(0.6 * sample.rng.choice([-1, -1, 1, 1, 2]), contig, start, end)
    results = call(sample.write(tmp_path, reads=200, roughness=0))
    assert len(passing(results)) > 170 and results.measures[0]["purity"] == pytest.approx(0.6, abs=0.03)


def test_a_tumour_with_no_change_has_no_purity(call, tmp_path):
    (tmp_path / "sheet.csv").write_text(f"path,Tumor\n{Sample('t').write(tmp_path)},Yes\n")
    qc = call(samples=tmp_path / "sheet.csv", out=tmp_path).measures[0]
    assert qc["purity"] is None and qc["purity_high"] < 0.03
    assert "##cnvscale_purity=not_estimable" in str(pysam.VariantFile(tmp_path / "t.cnv.vcf.gz").header)


def test_tumour_cells_in_the_normal(call, tmp_path):
    paths = [
        tumour(purity, name).add(purity * 40, "chr12", 68, 70).write(tmp_path)
        for name, purity in (("t", 0.6), ("n", 0.03))
    ]
    results = call(paths[0], normal=paths[1])
    found = at(results, "t", "chr12", 68, 70)
    assert (found["origin"], found["copy_number"]) == ("somatic", pytest.approx(42, abs=4))
    assert results.qc.loc["t", "tumour_in_normal"] == pytest.approx(0.03, abs=0.005)


def test_a_second_hit_is_somatic(call, tmp_path):
    normal = Sample("n").add(-1, "chr13", 48, 48.5).add(-1, "chr14", 48, 48.5).write(tmp_path)
    results = call(tumour(0.6).add(-1.6, "chr13", 48, 48.5).add(-1, "chr14", 48, 48.5).write(tmp_path), normal=normal)
    found = [at(results, "t", contig, 48, 48.5)[["origin", "copy_number"]].tolist() for contig in ("chr13", "chr14")]
    assert found == [["somatic", 0], ["germline", 1]]


def test_a_dip_in_a_gain_is_no_deletion(call, tmp_path):
    calls = passing(call(Sample("s").add(3, "chr5", 20, 60).add(-1, "chr5", 38, 40).write(tmp_path)))
    assert calls[["type", "copy_number"]].to_numpy().tolist() == [["DUP", 5], ["DUP", 4]]


def test_two_kinds_of_library_in_one_cohort(call, tmp_path):
    samples = [Sample(f"s{i}", lengths={"chr1": 20 * MB}, width=1000) for i in range(9)]
    for sample in samples[1:]:
        for start in np.arange(0.5, 19.5, 0.6):
            sample.bins("chr1", start, start + 0.02)[:] *= 0.7
    tables = [sample.write(tmp_path, reads=200) for sample in samples]
    assert call(tables).calls.query("filter == 'PASS'").empty
    call(tables[1:], out=tmp_path / "panel")
    assert passing(call(tables[0], panel=tmp_path / "panel")).empty


def family_sites(call, tmp_path, **changes):
    family = [Sample(name, lengths={"chr1": HUMAN["chr1"]}) for name in changes]
    for sample in family:
        for change in changes[sample.name]:
            sample.add(change[0], "chr1", *change[1:])
    call([sample.write(tmp_path) for sample in family], out=tmp_path)
    return list(pysam.VariantFile(tmp_path / "cohort.cnv.vcf.gz"))


def test_a_mosaic_parent_is_not_ruled_out(call, tmp_path):
    (site,) = family_sites(call, tmp_path, child=[(-1, 50, 53)], mother=[(-0.25, 50, 53)], father=[])
    assert [site.samples[name]["GT"] for name in ("child", "mother", "father")] == [(0, 1), (0, 1), (0, 0)]
    assert site.samples["mother"]["CF"] == pytest.approx(0.25, abs=0.05)


def test_two_overlapping_alleles_stay_two(call, tmp_path):
    sites = family_sites(call, tmp_path, mother=[(-1, 50, 54)], father=[(-1, 50.5, 54.5)], child=[(-1, 50, 54)])
    assert [[site.samples[name]["GT"] for name in ("mother", "father", "child")] for site in sites] == [
        [(0, 1), (0, 0), (0, 1)],
        [(0, 0), (0, 1), (0, 0)],
    ]


@needs_shared
@pytest.mark.parametrize(("name", "region"), [("HG002", "20:10000000-10100000"), ("NA07051", "20:20000000-20300000")])
def test_a_real_slice_with_no_cnv(call, name, region):
    assert passing(call(SHARED / f"alignments/chr20-slices/{name}.bam", no_reference=True, region=region)).empty


@needs_shared
def test_real_maternal_plasma(call):
    results = call(SHARED / "binned/nipter-t21/counts.50kb.tsv.gz")
    for name in results.samples:
        calls = passing(results, name)
        large = set(calls.query("end - start > 10_000_000")["contig"]) - {"X", "Y"}
        assert (results.qc.loc[name, "sex"], large) == ("female", {"21"} if name == "Trisomy21" else set())
        assert len(calls) <= 10 and results.qc.loc[name, "tumour"] == "no"


@needs_shared
def test_a_deletion_that_most_people_have(call):
    results = call(SHARED / "binned/1kg-chr1p/depth.tsv.gz")
    assert results.genotype("chr1:72301001-72345000")["copy_number"].value_counts().to_dict() == {0: 11, 1: 4, 2: 3}
    assert set(results.qc["tumour"]) == {"no"} and results.qc.eval("deletions + duplications").max() <= 25


def test_a_normal_stretch_parts_two_like_somatic_losses(call, tmp_path):
    sample = Sample("s", lengths={"chr1": 30 * MB}, width=2000).add(-0.6, "chr1", 5, 5.6).add(-0.6, "chr1", 5.66, 6.4)
    calls = passing(call(sample.write(tmp_path, reads=600), purity=0.6))
    assert calls[["start", "end"]].to_numpy().tolist() == [[5_000_000, 5_600_000], [5_660_000, 6_400_000]]

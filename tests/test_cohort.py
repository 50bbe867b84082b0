"""Joint calling."""

from types import SimpleNamespace

import numpy as np
import pysam
import pytest
import xarray as xr
from support import assert_calls, make_genome, make_sample, records, rewrite, without_junctions

import cnvscale
from cnvscale.output.qc import with_outliers
from cnvscale.simulate.sample import Event

ARTEFACTS = [(60_000, 68_000, 0.5), (330_000, 340_000, 0.65)]
COMMON, FAMILY = Event("chr1", 120_000, 130_000, "deletion"), Event("chr1", 200_000, 212_000, "deletion")
FIXED, RARE = Event("chr1", 260_000, 266_000, "tandem", 2), Event("chrX", 50_000, 60_000, "deletion")


def planted(person):
    common = [Event("chr1", 120_000, 130_000, "deletion", person % 3)] * (person % 3 > 0)
    return common + [FAMILY] * (person < 6) + [FIXED] + [RARE] * (person == 1)


def make_person(folder, genome, name, events, seed, **options):
    """Only FIXED and somatic events keep their junction reads."""
    rng = np.random.default_rng(seed)

    def spoil(read):
        if read.reference_name == "chr1":
            if any(start < read.reference_start + 75 < end and rng.random() > kept for start, end, kept in ARTEFACTS):
                return []
            if read.reference_start > 250_000:
                return read
        return without_junctions(read)

    copies = {"chrX": 2 - seed % 2, "chrY": seed % 2}
    (folder / "raw").mkdir(exist_ok=True)
    bam = make_sample(folder / f"raw/{name}.bam", genome, events, seed=seed, copies=copies, **options)
    return rewrite(bam, folder / f"{name}.bam", spoil)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("cohort")
    genome, fasta = make_genome(folder, {"chr1": 600_000, "chrX": 120_000, "chrY": 50_000})
    bams = [make_person(folder, genome, f"p{i}", planted(i), i, coverage=14) for i in range(8)]
    results = cnvscale.call(bams, reference=fasta, out=folder / "out", client=client)
    return SimpleNamespace(genome=genome, fasta=fasta, bams=bams, out=folder / "out", results=results)


def test_shared_bias_goes_and_common_variants_stay(call, cohort):
    assert len(call(cohort.bams[6], cohort.fasta).calls.query("filter == 'PASS' and start < 70_000")) == 1
    for person in range(8):
        assert_calls(cohort.results, planted(person), f"p{person}")
    assert cohort.results.qc["sex"].tolist() == ["female", "male"] * 4


def test_the_matrix_is_the_same_in_the_vcf_the_table_and_the_store(cohort):
    expected = [[2 - i % 3 for i in range(8)], [1] * 6 + [2] * 2, [4] * 8, [2, 0, 2, 1, 2, 1, 2, 1]]
    assert cohort.results.copy_numbers.to_numpy().tolist() == expected
    store = xr.open_zarr(cohort.out / "store.zarr", group="cohort", consolidated=False)
    assert store["copy_number"].values.tolist() == expected and store["copy_number"].dims == ("site", "sample")
    rows = [
        line.split("\t") for line in (cohort.out / "cohort.copy_number.tsv").read_text().splitlines() if line[0] != "#"
    ]
    assert rows[0][-8:] == cohort.results.samples and [list(map(int, row[-8:])) for row in rows[1:]] == expected
    sites = list(pysam.VariantFile(cohort.out / "cohort.cnv.vcf.gz"))
    assert [[sample["CN"] for sample in site.samples.values()] for site in sites] == expected
    assert [site.info["AF"][0] for site in sites] == pytest.approx([7 / 16, 6 / 16, 1, 1 / 12], abs=1e-4)
    assert [sites[0].samples[i]["GT"] for i in range(3)] == [(0, 0), (0, 1), (1, 1)] and sites[3].samples[1]["GT"] == (
        1,
    )
    assert min(sample["CNQ"] for sample in sites[0].samples.values()) > 15


def test_order_and_batches_change_nothing(call, cohort, tmp_path):
    call(cohort.bams[:4:-1], cohort.fasta, out=tmp_path)
    (tmp_path / "sheet.csv").write_text("path\n" + "".join(f"{bam}\n" for bam in cohort.bams[4::-1]))
    call(reference=cohort.fasta, samples=tmp_path / "sheet.csv", out=tmp_path)
    call(out=tmp_path, min_size=260)
    assert len(list(tmp_path.glob("store.zarr/panels/*/zarr.json"))) == 1
    for name in "cohort", "p0", "p7":
        assert records(tmp_path / f"{name}.cnv.vcf.gz") == records(cohort.out / f"{name}.cnv.vcf.gz")


def test_a_panel_lends_its_bias(call, clean, cohort, tmp_path):
    bam = make_person(tmp_path, cohort.genome, "new", [COMMON, FIXED], 20)
    assert_calls(call(bam, cohort.fasta, panel=cohort.out / "store.zarr"), [COMMON, FIXED])
    with pytest.raises(cnvscale.CnvscaleError, match="not a finished cohort"):
        call(bam, cohort.fasta, panel=clean.out)


def test_relatives_and_tumours_do_not_cancel_each_other(call, cohort, tmp_path):
    trio = call(cohort.bams[:3], cohort.fasta).calls.query("filter == 'PASS' and 195_000 < start < 205_000")
    assert trio["sample"].tolist() == ["p0", "p1", "p2"]

    kinds = "deletion", "tandem", "deletion"
    somatic = [
        Event("chr1", 380_000 + 70_000 * i, 410_000 + 70_000 * i, kind, somatic=True) for i, kind in enumerate(kinds)
    ]
    tumours = [make_person(tmp_path, cohort.genome, f"t{i}", somatic, 30 + 2 * i, purity=0.6) for i in range(6)]
    results = call(cohort.bams + tumours, cohort.fasta)
    for i in range(6):
        assert assert_calls(results, somatic, f"t{i}")["copy_number"].tolist() == [1, 3, 1]
    assert results.copy_numbers.query("contig == 'chr1' and start > 370_000")["t0"].tolist() == [1, 3, 1]


def test_a_sample_too_shallow_to_tell_is_given_no_call(call, cohort, tmp_path):
    shallow = make_person(tmp_path, cohort.genome, "shallow", [], 40, coverage=0.3)
    assert_calls(call([*cohort.bams[:3], shallow], cohort.fasta), [], "shallow")


def test_qc_outliers():
    rows = [
        {"coverage": 30 + i, "noise": 1.2, "deletions": 20, "duplications": 9, "median_insert": None} for i in range(7)
    ]
    rows[2]["coverage"], rows[4]["noise"], rows[4]["deletions"] = 8, 3.0, 400
    assert [row["outlier"] for row in with_outliers(rows)] == ["", "", "coverage", "", "noise,deletions", "", ""]

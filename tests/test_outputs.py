"""The files, through the programs that read them; the API; and users' text in all of them."""

import gzip
import itertools
import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pysam
import pytest
from support import EVENTS, command, make_sample, passing, program, records, run

import cnvscale
from cnvscale.output import tables

ODD_NAME = '=1+1 ../<b>"é'
ODD_STEM = "=1+1 ..%2F%3Cb%3E%22é"
ODD_GENE = "=A;B=c,</script>"


@pytest.fixture(scope="module")
def pair(tmp_path_factory, client, clean):
    folder = tmp_path_factory.mktemp("pair")
    make_sample(folder / "b.bam", clean.genome, EVENTS[:2], seed=1)
    pd.DataFrame({"path": [clean.bam, "b.bam"], "name": ["cohort", ODD_NAME]}).to_csv(folder / "sheet.csv", index=False)
    (folder / "genes.bed").write_text(
        f"chr1\t90000\t96000\tONE\nchr1\t100000\t101000\tTWO\nchr1\t200000\t201000\t{ODD_GENE}\n"
    )
    results = cnvscale.call(
        samples=folder / "sheet.csv",
        reference=clean.fasta,
        genes=folder / "genes.bed",
        out=folder / "out",
        client=client,
    )
    return SimpleNamespace(out=folder / "out", results=results)


def test_bcftools_reads_every_vcf_without_a_warning(clean, pair):
    for path in [clean.out / "clean.cnv.vcf.gz", *pair.out.glob("*.vcf.gz")]:
        checked = run(program("bcftools"), "view", "-Ou", path, "-o", "/dev/null")
        assert checked.stderr == ""
        assert "REF_MISMATCH" not in run("bcftools", "norm", "-c", "e", "-f", clean.fasta, path).stderr
        assert run("bcftools", "view", "-H", "-r", "chr1:99000-99001", path).stdout.split("\t")[1] == "95000"


def test_htsjdk_reads_the_vcfs_and_the_bed(clean, pair, tmp_path):
    picard = program("PicardCommandLine")
    for name in "cohort", "%63ohort":
        source = shutil.copy(pair.out / f"{name}.cnv.vcf.gz", tmp_path / "in.vcf.gz")
        run(picard, "SortVcf", "-I", source, "-O", tmp_path / "out.vcf", "--VALIDATION_STRINGENCY", "STRICT")
        assert sum(line[:1] != b"#" for line in (tmp_path / "out.vcf").read_bytes().splitlines()) == len(
            records(source)
        )
    run(
        picard,
        "BedToIntervalList",
        "-I",
        clean.out / "clean.cnv.bed",
        "-SD",
        clean.bam,
        "-O",
        tmp_path / "x.interval_list",
    )
    assert "chr1\t95001\t105000\t+\tDEL:CN1" in (tmp_path / "x.interval_list").read_text()


def test_bedtools_reads_the_bed_and_the_vcf(clean, tmp_path):
    (tmp_path / "x.bed").write_text("chr1\t0\t100000\n")
    for path in "clean.cnv.bed", "clean.cnv.vcf.gz":
        found = run(program("bedtools"), "intersect", "-u", "-a", clean.out / path, "-b", tmp_path / "x.bed").stdout
        assert [line.split("\t")[1] for line in found.splitlines()] == ["95000"]


def test_truvari_matches_the_truth(clean, tmp_path):
    header = str(pysam.VariantFile(clean.out / "clean.cnv.vcf.gz").header)
    rows = [(e, "DEL" if e.kind == "deletion" else "DUP") for e in EVENTS]
    lines = [
        f"{e.contig}\t{e.start}\t.\tN\t<{kind}>\t.\tPASS\tSVTYPE={kind};END={e.end};SVLEN={e.end - e.start}\tGT\t0/1\n"
        for e, kind in rows
    ]
    (tmp_path / "truth.vcf").write_text(header + "".join(lines))
    truth = pysam.tabix_index(str(tmp_path / "truth.vcf"), preset="vcf")
    options = ["--pctseq", 0, "--passonly", "--bnddist", -1]
    run(
        program("truvari"),
        "bench",
        "-b",
        truth,
        "-c",
        clean.out / "clean.cnv.vcf.gz",
        "-o",
        tmp_path / "bench",
        *options,
    )
    summary = json.loads((tmp_path / "bench/summary.json").read_text())
    assert (summary["TP-base"], summary["FP"], summary["FN"]) == (4, 0, 0)


def test_multiqc_makes_one_table_of_all_samples(pair, tmp_path):
    run(
        program("multiqc"),
        "--no-version-check",
        "--no-ai",
        "--strict",
        "-m",
        "custom_content",
        "-o",
        tmp_path,
        pair.out,
    )
    (path,) = tmp_path.glob("multiqc_data/*cnvscale*.txt")
    assert sorted(pd.read_csv(path, sep="\t").iloc[:, 1:].filter(regex="(?i)deletions").iloc[:, 0]) == [1, 2]
    assert "<b>&quot;é" not in (report := (tmp_path / "multiqc_report.html").read_text()) and '<b>"é' not in report


@pytest.mark.parametrize("most", [2500, 6])
def test_seg_tiles_each_contig(call, clean, tmp_path, monkeypatch, most):
    monkeypatch.setattr(tables, "MAX_SEGMENTS", most)
    call(clean.bam, clean.fasta, out=tmp_path)
    seg = pd.read_csv(tmp_path / "clean.seg", sep="\t", comment="#")
    assert len(seg) == min(most, 10) and list(seg)[-1] == "seg.mean"
    for contig, rows in seg.groupby("chrom"):
        assert [*rows["loc.start"], len(clean.genome[contig]) + 1] == [1, *(rows["loc.end"] + 1)]
    loss, gain = np.log2(passing(clean.results)["depth_ratio"][:2])
    assert seg["seg.mean"][:5].tolist() == pytest.approx([0, loss, 0, gain, 0], abs=0.04)


def test_the_depth_track_is_fixed_step_wig(clean):
    values = {}
    for line in gzip.decompress((clean.out / "clean.depth.wig.gz").read_bytes()).decode().splitlines()[1:]:
        if line.startswith("fixedStep"):
            fields = dict(field.split("=") for field in line.split()[1:])
            places = itertools.count(int(fields["start"]), int(fields["step"]))
        elif line[0] != "#":
            values[fields["chrom"], next(places)] = float(line)
    assert len(values) == 900
    assert [values["chr2", at] == 0 for at in range(149_001, 155_001, 1000)] == [False, True, True, True, True, False]


def test_every_output_says_how_it_was_made(clean, pair):
    pair.results.plot("chr1", path=[pair.out / f"x.{kind}" for kind in ("png", "svg", "pdf")])
    about = pair.results.about
    assert [json.loads(path.read_text()) for path in pair.out.glob("*.run.json")] == [about] * 3
    assert (about["reference"], about["settings"]["method"], about["cohort"]["samples"]) == (
        str(clean.fasta),
        "combined",
        2,
    )
    plain = ".tbi", ".tsv", ".seg", ".run.json"
    for path in pair.out.glob("*.*"):
        if path.is_file() and not path.name.endswith(plain):
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            assert all(
                text.encode() in data
                for text in (
                    f"cnvscale {cnvscale.__version__}",
                    str(clean.fasta),
                    "method=combined",
                    about["cohort"]["id"],
                )
            ), path


def test_names_stay_text(pair):
    vcf = pysam.VariantFile(pair.out / f"{ODD_STEM}.cnv.vcf.gz")
    assert list(vcf.header.samples) == [ODD_NAME]
    assert [record.info["GENES"] for record in vcf if "PASS" in record.filter] == [
        ("ONE", "TWO"),
        ("%3DA%3BB%3Dc%2C</script>",),
    ]
    assert passing(pair.results, ODD_NAME)["genes"].tolist() == ["ONE,TWO", ODD_GENE]
    assert len(pysam.VariantFile(pair.out / "cohort.cnv.vcf.gz").header.samples) == 2
    for path in [*pair.out.glob("*.tsv"), *pair.out.glob("*.bed"), *pair.out.glob("*.seg")]:
        assert not any(cell.startswith("=") for line in path.read_text().splitlines() for cell in line.split("\t")), (
            path
        )
    assert "'=1+1" in (pair.out / "cohort.qc.tsv").read_text()


def test_open_gives_what_call_gave(pair):
    again = cnvscale.open(pair.out)
    pd.testing.assert_frame_equal(again.calls, pair.results.calls)
    pd.testing.assert_frame_equal(again.qc, pair.results.qc)


def test_a_sample_with_no_calls(call, clean, tmp_path):
    results = call(make_sample(tmp_path / "s.bam", clean.genome, coverage=2), clean.fasta, out=tmp_path, min_size=1e5)
    assert results.calls.empty and (results.calls.dtypes == clean.results.calls.dtypes).all()
    assert results.genotype(tmp_path / "s.cnv.vcf.gz").empty


def test_depth_is_lazy_and_by_region(pair):
    depth = pair.results.depth("chr2:140,001-160,000", bin_size=2000)
    assert depth["ratio"].chunks and depth["start"].values.tolist() == list(range(140_000, 160_000, 2000))
    assert depth["ratio"].sel(sample="cohort").values == pytest.approx([1] * 5 + [0] * 2 + [1] * 3, abs=0.3)
    assert depth["reads"].sel(sample=ODD_NAME).values == pytest.approx(260, rel=0.3)
    assert np.isnan(pair.results.depth()["ratio"][0, 0])


def test_genotype_takes_regions_beds_and_vcfs(clean, pair):
    for regions in (
        clean.out / "clean.cnv.bed",
        clean.out / "clean.cnv.vcf.gz",
        [f"{e.contig}:{e.start + 1}-{e.end}" for e in EVENTS],
    ):
        found = pair.results.genotype(regions).query("start in [95000, 190000, 397000, 150000]")
        assert found["copy_number"].tolist() == [1, 1, 3, 3, 2, 3, 2, 0] and found["quality"].min() > 10
    assert pair.results.genotype(passing(clean.results), "cohort")["copy_number"].tolist() == [1, 3, 3, 0]
    assert pair.results.genotype("chr1:5001-5100")["quality"].max() < 15
    lines = command("genotype", pair.out, "chr2:150001-154000", "-s", ODD_NAME).stdout.splitlines()
    assert lines[-1].split("\t")[:6] == ["chr2", "150000", "154000", "", "'" + ODD_NAME, "2"]


def test_plots(pair, tmp_path):
    locus = pair.results.plot("chr1:95001-105000", "cohort")
    depth, reads = locus.axes
    assert depth.get_xlim() == (90_000, 110_000) and len(reads.collections[0].get_segments()) >= 10
    x, y = depth.lines[0].get_data()
    assert y[abs(x - 100_000) < 4500].mean() == pytest.approx(1, abs=0.15)
    assert [axes.get_title("left") for axes in pair.results.plot().axes] == [ODD_NAME, "cohort"]
    assert command("plot", pair.out, "chr2", "-o", tmp_path / "x.svg").returncode == 0
    assert "&lt;b&gt;" in (tmp_path / "x.svg").read_text()
    assert "end it in .png" in command("plot", pair.out, "-o", tmp_path / "x.jpg").stderr
    assert "holds no store.zarr" in command("plot", tmp_path).stderr


def test_help_loads_no_library():
    code = "import sys; from cnvscale.cli.main import parse; parse(['call', 'a', '-o', 'b', 'c']); print(*sys.modules)"
    assert not {"numpy", "dask", "fsspec", "rich"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )

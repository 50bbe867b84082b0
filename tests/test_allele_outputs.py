"""What users see of the alleles: ploidy, LOH, fits, runs of homozygosity, sample checks and pictures."""

import gzip
import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pysam
import pytest
from matplotlib.colors import to_hex
from support import command, program, records, run
from tumours import write_pair

import cnvscale
from cnvscale.methods.segment.tiling import NO_DATA, SEGMENT
from cnvscale.methods.tumour.purity import Purity
from cnvscale.output import notes, plot
from cnvscale.output.allele_track import MOST_SNPS
from cnvscale.output.loh import neutral_loh

MB = 1_000_000
LENGTHS = {f"chr{i}": 60 * MB for i in range(1, 11)}
OPTIONS = {"lengths": LENGTHS, "density": 0.05}


def whole(states):
    return [(contig, 0, length, *state) for (contig, length), state in zip(LENGTHS.items(), states, strict=False)]


DOUBLED = [
    *whole([(2, 2), (2, 1), (2, 0), (3, 2), (4, 2), (3, 1), (2, 1), (2, 2), (3, 0), (2, 2)]),
    ("chr3", 30 * MB, 30 * MB + 400_000, 6, 0),
]


def header(path):
    return dict(re.findall(r"(?m)^##cnvscale_(\w+)=(.*)$", gzip.decompress(path.read_bytes()).decode()))


def loh_records(path):
    return [record for record in pysam.VariantFile(path) if record.info["SVTYPE"] == "CNV"]


@pytest.fixture(scope="module")
def doubled(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("doubled")
    made = write_pair(folder, DOUBLED, 0.6, **OPTIONS)
    (folder / "genes.bed").write_text("chr3\t5000000\t5100000\tLOST;1\nchr4\t5000000\t5100000\tKEPT\n")
    made.options = {"normal": made.normal, "alleles": made.vcf, "genes": folder / "genes.bed"}
    made.out = folder / "out"
    made.results = cnvscale.call(made.tumour, out=made.out, client=client, **made.options)
    return made


def test_a_doubled_tumours_summary(doubled):
    tumour, normal = (doubled.results.qc.loc[name] for name in ("tumour", "normal"))
    assert tumour["ploidy"] == pytest.approx(doubled.ploidy, abs=0.03) and normal["ploidy"] == 2
    assert (tumour["loh_share"], tumour["subclonal_share"]) == pytest.approx((0.2, 0), abs=0.01)
    assert tumour[["genome_doubled", "alleles", "same_person", "note"]].tolist() == ["yes", "file", "", ""]
    assert normal[["genome_doubled", "homozygous_share", "same_person"]].tolist() == ["no", 0, ""]
    lines = header(doubled.out / "tumour.cnv.vcf.gz")
    assert float(lines["ploidy"]) == tumour["ploidy"] and float(lines["loh_share"]) == tumour["loh_share"]
    assert (lines["genome_doubled"], lines["alleles"], lines["assumed_ploidy"]) == ("yes", "file", "2")
    assert header(doubled.out / "normal.cnv.vcf.gz")["ploidy"] == "2"
    assert header(doubled.out / "cohort.cnv.vcf.gz")["assumed_ploidy"] == "2"

    fits = pd.read_csv(doubled.out / "tumour.fits.tsv", sep="\t")
    pd.testing.assert_frame_equal(fits, doubled.results.fits.drop(columns="sample"))
    assert fits["chosen"].tolist() == [True] + [False] * (len(fits) - 1) and fits["purity"][0] == tumour["purity"]
    assert [list(map(float, fit.split(":"))) for fit in lines["runners_up"].split(",")] == fits.values[1:, :3].tolist()
    assert not (doubled.out / "normal.fits.tsv").exists() and not (doubled.out / "tumour.roh.bed").exists()


def test_ploidy_allows_for_a_subclone(call, tmp_path):
    made = write_pair(tmp_path, [*DOUBLED, ("chr10", 0, 60 * MB, 3, 2, 0.3)], 0.6, **OPTIONS)
    qc = call(made.tumour, normal=made.normal, alleles=made.vcf).qc.loc["tumour"]
    assert (qc["ploidy"], qc["subclonal_share"]) == pytest.approx((made.ploidy, 0.1), abs=0.03)


def test_calls_have_their_minor_copies(doubled):
    calls = doubled.results.calls.query("sample == 'tumour'")
    long = calls[calls["end"] - calls["start"] > 50 * MB]
    assert long["minor"].tolist() == [2, 1, 2, 2, 1, 1, 2, 0, 2]
    table = pd.read_csv(doubled.out / "tumour.cnv.tsv", sep="\t", comment="#", dtype={"minor": "Int64"})
    assert list(table)[-1] == "minor" and table["minor"].tolist() == calls["minor"].tolist()
    vcf = [r.samples[0]["MCN"] for r in pysam.VariantFile(doubled.out / "tumour.cnv.vcf.gz") if "LOH" not in r.info]
    assert pd.array(vcf, "Int64").tolist() == calls["minor"].tolist()


def test_copy_neutral_loh_is_one_record_and_no_call(doubled):
    path = doubled.out / "tumour.cnv.vcf.gz"
    (record,) = loh_records(path)
    assert (record.chrom, record.pos, record.stop, record.alts) == ("chr3", 1, 60 * MB, ("<CNV>",))
    assert record.info["LOH"] and record.info["SOMATIC"] and record.info["GENES"] == ("LOST%3B1",)
    assert [record.samples[0][name] for name in ("CN", "MCN", "CF")] == pytest.approx([2, 0, 0.6], abs=0.02)
    assert doubled.results.calls.query("contig == 'chr3'")["copy_number"].tolist() == [6]
    assert not loh_records(doubled.out / "cohort.cnv.vcf.gz")
    assert doubled.results.genotype(path, "tumour").query("name == 'LOH1'")["copy_number"].tolist() == [2]


def test_bcftools_and_htsjdk_read_loh(doubled, tmp_path):
    path = doubled.out / "tumour.cnv.vcf.gz"
    found = run(program("bcftools"), "query", "-i", "LOH=1", "-r", "chr3:5000000", "-f", "%SVTYPE [%MCN]\n", path)
    assert (found.stdout, found.stderr) == ("CNV 0\n", "")
    source, options = shutil.copy(path, tmp_path), ["-O", tmp_path / "out.vcf", "--VALIDATION_STRINGENCY", "STRICT"]
    run(program("PicardCommandLine"), "SortVcf", "-I", source, *options)
    assert len(list(pysam.VariantFile(tmp_path / "out.vcf"))) == len(records(path))
    assert len(loh_records(tmp_path / "out.vcf")) == 1


@pytest.mark.parametrize(
    ("between", "count"),
    [
        ([(5000, 1, 0, 1)], 1),
        ([(5 * MB, NO_DATA, -1, np.nan)], 1),
        ([(5000, 2, 0, 1)], 2),
        ([(5000, 2, 1, 1)], 2),
        ([(600_000, 3, 0, 0.5), (5000, NO_DATA, -1, np.nan), (600_000, 3, 0, 0.5)], 2),
    ],
)
def test_what_parts_a_run_of_loh(between, count):
    rows = [(MB, 2, 0, 0.5), *between, (MB, 2, 0, 0.5)]
    segments = np.zeros(len(rows), SEGMENT)
    size, segments["copies"], segments["minor"], segments["fraction"] = zip(*rows, strict=True)
    segments["end"], segments["start"], segments["normal_copies"] = np.cumsum(size), np.cumsum(size) - size, 2
    events = neutral_loh(segments, SimpleNamespace(contig_of=np.zeros_like))
    assert len(events) == count and (events["start"].min(), events["end"].max()) == (0, sum(size))


def test_a_later_run_leaves_nothing_of_the_alleles(call, doubled, tmp_path):
    out = shutil.copytree(doubled.out, tmp_path / "out")
    call(out=out, region="chr4")
    assert not loh_records(out / "tumour.cnv.vcf.gz") and (out / "normal.roh.bed").exists()
    results = call(out=out, alleles=False)
    assert not [*out.glob("*.roh.bed"), *out.glob("*.fits.tsv")]
    assert results.fits.empty and results.homozygous_runs.empty and results.calls["minor"].isna().all()
    assert set(results.qc["alleles"]) == {"not used"} and not results.qc["note"].str.contains("depth alone").any()
    lines = header(out / "tumour.cnv.vcf.gz")
    assert (lines["alleles"], lines["genome_doubled"]) == ("not used: there are no allele counts", "unknown")
    assert len(results.plot().axes) == 2


def test_a_runner_up_can_be_chosen(call, doubled, tmp_path):
    other = doubled.results.fits.iloc[1]
    results = call(doubled.tumour, purity=other["purity"], ploidy=other["ploidy"], **doubled.options)
    assert results.qc.loc["tumour", "ploidy"] == pytest.approx(other["ploidy"], abs=0.2)


@pytest.mark.parametrize(
    ("nats", "is_all_even", "words"),
    [
        ((0, 3.1), False, []),
        ((0, 2), False, ["another fit is about as good, which --purity 0.75 --ploidy 1.8 chooses"]),
        ((9, 0), True, ["another fit is better", "no odd copy number"]),
    ],
)
def test_notes_on_fits(nats, is_all_even, words):
    purity = Purity(0.6, is_tumour=True, fits=[[0.6, 3.6, nats[0]], [0.75, 1.8, nats[1]]])
    found = notes._of_fits(purity, SimpleNamespace(is_all_even=is_all_even))
    assert all(note.startswith(start) for note, start in zip(found, words, strict=True))


def test_runs_of_homozygosity_and_disomy(call, tmp_path):
    runs = [("chr2", 0, 60 * MB), ("chr5", 20 * MB, 35 * MB)]
    made = write_pair(tmp_path, homozygous=runs, tumour_only=True, **OPTIONS)
    results = call(made.tumour, alleles=made.vcf, out=tmp_path)
    bed = pd.read_csv(tmp_path / "tumour.roh.bed", sep="\t", comment="#", names=["contig", "start", "end"])
    pd.testing.assert_frame_equal(bed, results.homozygous_runs.drop(columns="sample"))
    assert bed["contig"].tolist() == ["chr2", "chr5"]
    assert bed[["start", "end"]].values == pytest.approx(np.array([run[1:] for run in runs]), abs=MB)
    assert results.measures[0]["homozygous_share"] == pytest.approx(0.125, abs=0.005)
    assert results.measures[0]["note"] == "possible uniparental disomy of chr2"
    assert not loh_records(tmp_path / "tumour.cnv.vcf.gz")
    assert call(out=tmp_path, region="chr5:1-30,000,000").homozygous_runs["contig"].tolist() == ["chr5"]


@pytest.mark.parametrize(
    ("options", "ploidy", "note"),
    [
        ({"karyotype": whole([(2, 1)] * 10)}, 3, "triploid"),
        ({"contamination": 0.05}, 2, r"contamination: [3-6]\.\d% of the reads are from another person"),
        ({"coverage": 6}, 2, "called from depth alone: too few reads at each site"),
    ],
)
def test_notes_on_a_sample(call, tmp_path, options, ploidy, note):
    made = write_pair(tmp_path, tumour_only=True, **options, **OPTIONS)
    (measures,) = call(made.tumour, alleles=made.vcf).measures
    assert measures["ploidy"] == ploidy and re.fullmatch(note, measures["note"])


@pytest.mark.parametrize("strangers", [False, True])
def test_two_inputs_of_one_person(tmp_path, strangers):
    made = write_pair(tmp_path, other_normal=strangers, **OPTIONS)
    done = command("call", made.tumour, made.normal, "--alleles", made.vcf, "-o", tmp_path)
    assert ("normal: the same person as tumour" in done.stdout) != strangers, done.stderr
    assert cnvscale.open(tmp_path).qc["same_person"].tolist() == (["", ""] if strangers else ["tumour", "normal"])


def test_multiqc_gets_no_markup_from_a_note(call, tmp_path):
    made = write_pair(tmp_path, **OPTIONS)
    text = gzip.decompress(made.vcf.read_bytes()).replace(b"\tnormal\n", b"\t<b>\n")
    (tmp_path / "odd.vcf").write_bytes(text)
    (tmp_path / "sheet.tsv").write_text(f"path\tname\n{made.tumour}\ttumour\n{made.normal}\t<b>\n")
    call(
        samples=tmp_path / "sheet.tsv", alleles=pysam.tabix_index(str(tmp_path / "odd.vcf"), preset="vcf"), out=tmp_path
    )
    values = json.loads((tmp_path / "tumour.qc_mqc.json").read_text())["data"]["tumour"]
    assert values["same_person"] == "&lt;b&gt;" and "<" not in values["note"]


def test_the_plot_has_allele_fractions(doubled):
    _, alleles = doubled.results.plot("chr3", "tumour").axes
    fractions = alleles.lines[0].get_ydata()
    assert np.median(np.abs(fractions - 0.5)) == pytest.approx(0.3, abs=0.03)
    loh = [lines for lines in alleles.collections if to_hex(lines.get_color()[0]) == plot.LOH.lower()]
    assert [lines.get_segments()[0][0, 1] for lines in loh] == pytest.approx([0.2, 0.8], abs=0.02)
    assert alleles.get_title("right").startswith("Purity, ploidy: 0.")
    _, alleles = doubled.results.plot(None, "normal").axes
    assert len(fractions := alleles.lines[0].get_ydata()) == MOST_SNPS and fractions.max() < 0.96
    assert len(doubled.results.plot("chr3:1,000,001-1,500,000").axes) == 6

"""The next tool reads our files: pandas, GISTIC by its rules, and bcftools."""

import gzip
import io
import json

import pandas as pd
import pysam
import pytest
from counts import MB, Sample
from support import program, run

import cnvscale
from cnvscale.cli import genotype

LENGTHS = {f"chr{i}": 20 * MB for i in range(1, 9)}
FIRST_COLUMNS = {"arms": "arm", "genes": "gene", "fits": "purity", "qc": "sample"}


@pytest.fixture(scope="module")
def out(tmp_path_factory, client):
    folder = tmp_path_factory.mktemp("consumers")
    samples = [Sample(name, lengths=LENGTHS).add(2, "chr3", 4, 7) for name in "abc"]
    samples[0].add(2, "chr1", 5, 7).add(-2, "chr2", 10, 12)
    samples[1].add(-1, "chr2", 10, 12)
    (folder / "genes.bed").write_text("chr1\t5500000\t5600000\tGENE\n")
    tables = [sample.write(folder) for sample in samples]
    cnvscale.call(tables, out=folder / "out", genes=folder / "genes.bed", client=client)
    return folder / "out"


def test_every_table_starts_with_its_header(out, capsys):
    assert {path.suffixes[0][1:] for path in out.glob("*.tsv")} >= {
        "cnv",
        "segments",
        "arms",
        "genes",
        "copy_number",
        "qc",
    }
    for path in out.glob("*.tsv"):
        table = pd.read_csv(path, sep="\t")
        assert table.columns[0] == FIRST_COLUMNS.get(path.suffixes[0][1:], "contig"), path
        assert len(table) == len(path.read_text().splitlines()) - 1 and isinstance(table.index, pd.RangeIndex)
    genotype.run(str(out), ["chr2:10000001-12000000"], None)
    assert pd.read_csv(io.StringIO(capsys.readouterr().out), sep="\t")["copy_number"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("owner", ["a", "cohort"])
def test_a_seg_keeps_gistics_rules(out, owner):
    seg = pd.read_csv(out / f"{owner}.seg", sep="\t")
    assert seg.columns.tolist() == ["ID", "chrom", "loc.start", "loc.end", "num.mark", "seg.mean"]
    assert [kind.kind for kind in seg.dtypes[2:]] == list("iiif") and seg.notna().all(axis=None)
    for _, rows in seg.groupby(["ID", "chrom"]):
        assert (rows["loc.start"].to_numpy()[1:] > rows["loc.end"].to_numpy()[:-1]).all()


def test_allele_counts_are_those_of_the_genotypes(out, tmp_path):
    run(program("bcftools"), "+fill-tags", out / "cohort.cnv.vcf.gz", "-o", tmp_path / "x.vcf", "--", "-t", "AC,AN,AF")
    ours, theirs = (
        [(site.info["AC"][0], site.info["AN"], round(site.info["AF"][0], 3)) for site in pysam.VariantFile(path)]
        for path in (out / "cohort.cnv.vcf.gz", tmp_path / "x.vcf")
    )
    assert ours == theirs == [(1, 5, 0.2), (3, 6, 0.5), (3, 3, 1)]
    assert pd.read_csv(out / "cohort.copy_number.tsv", sep="\t")["frequency"].tolist() == [0.2, 0.5, 1]


def test_a_count_table_is_no_reference(out):
    for owner in "a", "cohort":
        about = json.loads((out / f"{owner}.run.json").read_text())
        assert about["reference"] == "none" and about["gc"].endswith("a.tsv")
        assert b"##reference=none\n" in gzip.decompress((out / f"{owner}.cnv.vcf.gz").read_bytes())

"""Sample sheets, BED files, count tables, genes and settings, as people and spreadsheets save them."""

import gzip
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, assert_calls, make_genome

from cnvscale import CnvscaleError
from cnvscale.config import Settings, from_toml
from cnvscale.genome import Genome
from cnvscale.inputs.counts import read_binned
from cnvscale.inputs.genes import read_genes
from cnvscale.inputs.regions import read_regions
from cnvscale.inputs.sheet import Request, read_sheet
from cnvscale.simulate.sample import Event
from cnvscale.storage import Location

GENOME = Genome(["chr1", "chr2"], np.array([50_000, 9000]), np.zeros(2, int))
SAVED = {
    "tabs": lambda rows: "".join("\t".join(row) + "\n" for row in rows),
    "commas, CRLF and a BOM": lambda rows: "\ufeff" + "".join(",".join(row) + "\r\n" for row in rows),
    "semicolons, quoted": lambda rows: "".join(";".join(f'"{cell}"' for cell in row) + "\n" for row in rows),
    "a title and empty rows": lambda rows: "My cohort\n\n" + "".join(",".join(row) + "\n,,,\n" for row in rows),
    "padded cells": lambda rows: "".join(" , ".join(row) + " ,\n" for row in rows),
    "an upper-case header, old Mac lines": lambda rows: "\r".join(
        ["\t".join(rows[0]).upper(), *map("\t".join, rows[1:])]
    ),
    "an empty first column": lambda rows: "".join("," + ",".join(row) + "\n" for row in rows),
}


def saved(folder, text, name="x.csv"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return Location.of(folder / name)


@pytest.mark.parametrize("way", SAVED)
def test_sheets(tmp_path, way):
    rows = [
        ["path", "name", "sex", "matched normal"],
        ["a b.bam", "007", "F", "NA"],
        ["s3://b/t.cram", "Tümor", "", "007"],
    ]
    assert read_sheet(saved(tmp_path, SAVED[way](rows))) == [
        Request(str(tmp_path / "a b.bam"), "007", "female"),
        Request("s3://b/t.cram", "Tümor", None, "007"),
    ]


@pytest.mark.parametrize("typed", ["6.5E-01", "6,5e-1", "65%", "6.5E+01 %", ".65"])
def test_a_purity_in_any_notation(tmp_path, typed):
    assert read_sheet(saved(tmp_path, f"path;purity\na.bam;{typed}\n"))[0].purity == 0.65


@pytest.mark.parametrize("way", SAVED)
def test_bed_files(tmp_path, way):
    rows = [["chrom", "start", "end", "name"], ["chr1", "0", "1000", "a"], ["2", "500", "99999", "b"]]
    found = read_regions([saved(tmp_path, SAVED[way](rows)).url], GENOME)
    assert (found.flat.tolist(), found.names) == ([[0, 1000], [50_500, 59_000]], ["a", "b"])


@pytest.mark.parametrize("way", SAVED)
def test_count_tables(tmp_path, way):
    rows = [["contig", "start", "end", "A", "gc"], ["1", "0", "1000", "12", "0.4"], ["1", "1000", "2000", "NA", "0.5"]]
    table = read_binned(saved(tmp_path, SAVED[way](rows)))
    assert (table.contigs, table.starts.tolist(), table.annotations["gc"].tolist()) == (["1"], [0, 1000], [0.4, 0.5])
    assert list(table.samples) == ["A"] and np.array_equal(table.samples["A"], [12, np.nan], equal_nan=True)


@pytest.mark.parametrize(
    "text",
    [
        "chr;start;end;count\n1;0;100.000;1.200\n1;100.000;200.000;980\n",
        "remark,count,end,start,chr\nfine,1200,100000,0,1\nalso,980,200000,100000,1\n",
        '"","chromosome","start","end","reads"\n"1","1",1,1e+05,1200\n"2","1",100001,2e+05,980\n',
        "1 0 100000 first 1200\n1  100000  200000  second  980\n",
    ],
    ids=["grouped digits", "other columns", "from R", "spaces and names"],
)
def test_other_forms_of_count_table(tmp_path, text):
    table = read_binned(saved(tmp_path, text))
    assert (table.starts.tolist(), table.ends.tolist()) == ([0, 100_000], [100_000, 200_000])
    assert {name: values.tolist() for name, values in table.samples.items()} == {"x": [1200, 980]}


@pytest.mark.parametrize(
    ("reader", "text", "cause"),
    [
        (read_sheet, "a.bam,x\n", "no header names"),
        (read_sheet, "path,sex\na.bam,1\n", "line 2: the sex '1' is unclear"),
        (read_sheet, "path,purity\na.bam,60%\nb.bam,60\n", "line 3: the purity '60' is unclear"),
        (read_sheet, "path,name\n,x\n", "line 2: the path is empty"),
        (read_sheet, "path,name\na.bam,Doe, J\n", "more cells"),
        (read_sheet, "path\nä.bam\n".encode("utf-16"), "not UTF-8"),
        (lambda file: read_regions([file.url], GENOME), "chr1\t1\t5\nchr1\t1.2E+04\t20000\n", "line 2"),
        (lambda file: read_regions([file.url], GENOME), "chr1\t9\t5\n", "before the start"),
        (lambda file: read_regions([file.url], GENOME), "\n", "no interval"),
        (read_binned, "1\t0\t100\t5\n1\t100\t200\tmany\n", "'many' in column 4"),
        (read_binned, "variableStep chrom=1\n5 3\n", "no fixed bins"),
    ],
)
def test_unclear_text_is_refused_with_its_place(tmp_path, reader, text, cause):
    with pytest.raises(CnvscaleError, match=cause):
        reader(saved(tmp_path, text))


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.integers(0, 50), st.lists(st.integers(0, 999), min_size=1, max_size=5)),
        min_size=1,
        max_size=4,
    )
)
def test_wig_gives_each_value_its_bin(tmp_path_factory, blocks):
    text = "track type=wiggle_0\n" + "".join(
        f"fixedStep chrom={name} start={100 * first + 1} step=100 span=100\n"
        + "".join(f"{value}\n" for value in values)
        for name, first, values in blocks
    )
    table = read_binned(saved(tmp_path_factory.mktemp("wig"), text, "s.wig"))
    found = zip([table.contigs[i] for i in table.contig], table.starts, table.ends, table.samples["s"], strict=True)
    due = [(name, 100 * at, 100 * at + 100, v) for name, first, values in blocks for at, v in enumerate(values, first)]
    ends = {name: end for name, _, end, _ in sorted(due)}
    np.testing.assert_equal(
        list(found), [(name, start, end, np.nan if end == ends[name] else value) for name, start, end, value in due]
    )


@pytest.mark.parametrize("source", ["column", "file", "reference"])
def test_counts_are_called_with_gc_from_any_source(call, clean, tmp_path, source):
    rng, bases = np.random.default_rng(0), clean.genome["chr1"]
    starts = np.arange(0, len(bases), 1000)
    gc = np.array([(bases[at : at + 1000].count(b"G") + bases[at : at + 1000].count(b"C")) / 1000 for at in starts])
    depth = rng.poisson(300 * np.exp(6 * (gc - 0.41)) * np.where((starts >= 200_000) & (starts < 230_000), 0.5, 1)) / 10
    rows = [
        f"chr1\t{at}\t{at + 1000}\t{value}"
        for at, value in zip(starts, depth, strict=True)
        if not 400_000 <= at < 450_000
    ]
    options = {"reference": clean.fasta} if source == "reference" else {}
    if source == "column":
        rows = ["chr\tstart\tend\tdepth\tGC", *(f"{row}\t{gc[int(row.split()[1]) // 1000]}" for row in rows)]
    if source == "file":
        options["gc"] = saved(tmp_path, "fixedStep chrom=1 start=1 step=1000\n" + "\n".join(map(str, gc)), "gc.wig").url
    results = call(saved(tmp_path, gzip.compress("\n".join(rows).encode()), "s.regions.bed.gz").url, **options)
    assert results.samples == ["s"] and results.measures[0]["noise"] < 5
    assert_calls(results, [Event("chr1", 200_000, 230_000, "deletion")], share=0.95)


@pytest.mark.parametrize(
    "preamble",
    [
        "@HD\tVN:1.6\n" + "".join(f"@SQ\tSN:c{i}\tLN:9\tM5:0\tUR:x\n" for i in range(40_000)) + "@RG\tID:G\tSM:s\n",
        "".join(f'# step {i}: "a, b\n' if i < 200 else f"# step {i}\n" for i in range(300)),
    ],
    ids=["GATK", "comments"],
)
def test_a_long_preamble(tmp_path, preamble):
    text = preamble + "CONTIG\tSTART\tEND\tCOUNT\n1\t1\t1000\t7\n1\t1001\t2000\t9\n2\t1\t1000\t4\n3\t1\t1000\t5\n"
    table = read_binned(saved(tmp_path, text, "s.counts.tsv"))
    assert (table.starts.tolist(), table.samples["s"].tolist()) == ([0, 1000, 0, 0], [7, 9, 4, 5])
    with pytest.raises(CnvscaleError, match=f"line {text.count(chr(10)) + 1},"):
        read_binned(saved(tmp_path, text + "4\t1\t1000\t5\t6\t7\n"))


def test_a_bedgraph_with_equal_neighbours_merged_gives_the_same_calls(call, tmp_path):
    depth = np.random.default_rng(0).poisson(40, 2000)
    depth[500:540] = depth[-3:] = 0
    found = []
    # As deepTools does, the merged file starts anew every so often.
    for edges in np.arange(2000), np.flatnonzero((np.diff(depth, prepend=-1) != 0) | (np.arange(2000) % 260 == 0)):
        rows = [f"1\t{500 * a}\t{min(500 * b, 999_700)}\t{depth[a]}\n" for a, b in pairwise([*edges, 2000])]
        found.append(call(saved(tmp_path, "track type=bedGraph\n" + "".join(rows), "s.bedgraph").url).segments)
    assert found[0].equals(found[1]) and len(rows) < 1900


@pytest.mark.parametrize("form", ["counts", "depths", "wig", "whole rows"])
def test_a_short_last_bin_is_no_deletion(call, tmp_path, form):
    lengths = {f"chr{i}": 2_000_000 + rest for i, rest in enumerate((60, 3000, 5000), 1)}
    rng, lines = np.random.default_rng(0), []
    for name, length in lengths.items():
        starts = np.arange(0, length, 10_000)
        ends = np.minimum(starts + 10_000, length)
        # Reads thin out over the last 200 bp.
        values = rng.poisson(0.3 * (np.minimum(ends, length - 100) - starts).clip(5))
        if form == "depths":
            values = (100 * values / (ends - starts)).round(2)
        if form == "wig":
            lines += [f"fixedStep chrom={name} start=1 step=10000", *map(str, values)]
        else:
            ends = starts + 10_000 if form == "whole rows" else ends
            lines += [f"{name}\t{a}\t{b}\t{value}" for a, b, value in zip(starts, ends, values, strict=True)]
    fasta = make_genome(tmp_path, lengths)[1] if form == "whole rows" else None
    results = call(saved(tmp_path, "\n".join(lines), "s.wig" if form == "wig" else "s.bed").url, fasta)
    assert_calls(results, [])
    assert results.genotype([f"{name}:2000001-" for name in lengths])["depth_ratio"].isna().all()


def test_bins_of_several_sizes_are_refused(call, tmp_path):
    with pytest.raises(CnvscaleError, match="bins differ in size"):
        call(saved(tmp_path, "1\t0\t100\t5\n1\t100\t400\t5\n1\t400\t500\t5\n").url)


@pytest.mark.parametrize(
    "text",
    [
        'chr1\tx\tgene\t101\t900\t.\t+\t.\tgene_id "G1"; gene_name "A B";\n'
        'chr1\tx\texon\t101\t200\t.\t+\t.\tgene_name "A B";\n',
        "##gff-version 3\n1\tx\tncRNA_gene\t101\t900\t.\t-\t.\tID=gene:1;Name=A%20B\n"
        "other\tx\tgene\t1\t9\t.\t+\t.\tName=C\n",
        "".join(f'chr1\tx\texon\t{at}\t{at + 99}\t.\t+\t.\tgene_id "A B"; transcript_id "t";\n' for at in (101, 801)),
        "track name=genes\nchr1\t100\t900\tA B\t0\t+\n",
    ],
)
def test_genes(tmp_path, text):
    genes = read_genes(saved(tmp_path, text), GENOME)
    assert (genes.flat.tolist(), genes.names) == ([[100, 900]], ["A B"])


def test_settings_files():
    assert Settings(**from_toml('Method = "OTSU"\nbin-size = "2000"\n[otsu]\nwindow = 40.0', "x")) == Settings(
        "otsu", 2000, otsu_window=40
    )
    for text, cause in (
        ("method = otsu", "not valid TOML"),
        ("min_size = 300.5", "whole number"),
        ("[otsu]\nwindo = 3", "otsu_window"),
    ):
        with pytest.raises(CnvscaleError, match=f"x.toml: .*{cause}"):
            from_toml(text, "x.toml")


def test_the_papers_presets_hold_the_defaults_and_options_override_a_file(call, clean):
    presets = {
        path.stem: Settings(**from_toml(path.read_text(), path.name)) for path in (ROOT / "configs").glob("*.toml")
    }
    assert (presets["otsucnv"], presets["mscnv"]) == (Settings("otsu", 1000), Settings("mscnv", 500))
    settings = call(clean.bam, clean.fasta, config=ROOT / "configs/strict.toml", min_size=5000).about["settings"]
    assert (settings["min_quality"], settings["min_size"]) == (20, 5000)

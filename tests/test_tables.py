"""Copy number by arm and by gene, and SEG: against a count of every base, and from end to end."""

import gzip
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from counts import MB, Sample
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, needs_shared

import cnvscale
from cnvscale.arms import arms_of
from cnvscale.arrays import NO_INTERVALS
from cnvscale.centromeres import BUILDS
from cnvscale.genome import Genome
from cnvscale.inputs.regions import Regions
from cnvscale.methods.calls import new_calls, sizes
from cnvscale.methods.segment.summaries import Cover, changed_shares, loh_share, median_copies
from cnvscale.methods.segment.tiling import NO_DATA, no_data_segments
from cnvscale.methods.tumour.inherited import without_inherited
from cnvscale.output.summaries import gene_columns
from cnvscale.output.view import segment_columns

seeds = st.integers(0, 2**32 - 1)
GRCH38 = {f"chr{name}": length for name, (length, *_) in BUILDS["GRCh38"].items()}


def genome_of(lengths, bin_size=100):
    return Genome(list(lengths), np.array(list(lengths.values())), np.zeros(len(lengths), np.int64), bin_size)


SMALL = genome_of({"a": 600, "b": 300, "c": 100})


def random_segments(rng):
    edges = np.unique(np.r_[0, 600, 900, 1000, rng.integers(1000, size=rng.integers(30))])
    segments = no_data_segments(len(edges) - 1)
    segments["start"], segments["end"], segments["normal_copies"] = edges[:-1], edges[1:], 2
    known = rng.random(len(segments)) < 0.8
    copies = rng.integers(6, size=known.sum())
    segments["copies"][known], segments["minor"][known] = copies, rng.integers(-1, copies // 2 + 1)
    segments["fraction"][known], segments["ratio"][known], segments["bins"][known] = 1, copies / 2, 5
    return segments


def commonest(values):
    return min(Counter(values.tolist()).items(), key=lambda item: (-item[1], item[0]))[0]


def read(path):
    return pd.read_csv(path, sep="\t")


@given(seeds)
def test_summaries_are_those_of_every_base(seed):
    segments = random_segments(rng := np.random.default_rng(seed))
    starts = rng.integers(900, size=12)
    stretches = new_calls(starts, starts + rng.integers(1, 100, 12))
    cover, per_base = Cover(stretches, segments), np.repeat(segments, sizes(segments))
    found = np.column_stack(
        [
            *(cover.typical()[name] for name in ("copies", "minor", "ratio")),
            *(cover.extreme_copies(sign) for sign in (-1, 1)),
            *(cover.counts, cover.data_share, *changed_shares(cover, 1.5), loh_share(cover)),
        ]
    )
    for stretch, row in zip(stretches, found, strict=True):
        bases = per_base[stretch["start"] : stretch["end"]]
        known = bases[bases["copies"] != NO_DATA]
        copies, minor = known["copies"], known["minor"]
        expected = [-1, -1, np.nan, -1, -1, 0, 0, np.nan, np.nan, np.nan]
        if len(known):
            expected = [commonest(copies), commonest(minor[copies == commonest(copies)]), known["ratio"].mean()]
            expected += [copies.min(), copies.max(), len(set(known["start"])), len(known) / len(bases)]
            expected += [(copies > 3).mean(), (copies < 3).mean(), (minor == 0).mean() if minor.max() >= 0 else np.nan]
        assert row == pytest.approx(expected, nan_ok=True)
    copies = np.sort(per_base["copies"][per_base["copies"] != NO_DATA])
    assert median_copies(segments, 2) == (max(copies[(len(copies) - 1) // 2], 1) if len(copies) else 2)


@given(seeds)
def test_inherited_segments_take_a_neighbours_level_and_leave_no_edge(seed):
    segments = random_segments(rng := np.random.default_rng(seed))
    inherited = (rng.random(len(segments)) < 0.4) & (segments["copies"] != NO_DATA)
    left = without_inherited(segments, inherited, SMALL)
    assert [*left["start"], 1000] == [0, *left["end"]] and {600, 900} <= set(left["end"])
    before, after = (np.repeat(each, sizes(each)) for each in (segments, left))
    filled = np.repeat(inherited, sizes(segments))
    assert (before["copies"] == after["copies"])[~filled].all()
    assert after["ratio"][filled] == pytest.approx(after["copies"][filled] / 2)
    contig = SMALL.contig_of(np.arange(1000))
    for at in segments["start"][inherited]:
        others = np.flatnonzero(~filled & (before["copies"] != NO_DATA) & (contig == contig[at]))
        nearest = [*others[others < at][-1:], *others[others > at][:1]]
        assert after["copies"][at] in (before["copies"][nearest] if nearest else [2])
    assert not set(left["start"]) & set(segments["start"][1:][inherited[1:] & inherited[:-1]]) - {600, 900}


def test_the_copies_of_each_parent():
    segments = no_data_segments(6)
    segments["end"], segments["normal_copies"] = 1, [2, 2, 2, 1, 2, 2]
    segments["copies"], segments["minor"] = [2, 2, 3, 1, 2, NO_DATA], [1, 0, 0, 0, -1, 0]
    columns = segment_columns(segments, SMALL)
    assert (columns["major"], columns["minor"]) == ([1, 2, 3, 1, None, None], [1, 0, 0, 0, None, None])
    assert columns["state"] == ["neutral", "loh", "gain", "neutral", "neutral", "no_data"]


def test_transcripts_are_one_gene_and_distant_namesakes_are_not():
    genes = Regions(np.array([[500, 600], [20, 90], [600, 650], [10, 50], [30, 40]]), ["U6", "A", "U6", "A", "B"])
    columns = gene_columns(genes, no_data_segments(0), SMALL, NO_INTERVALS)
    rows = list(zip(*(columns[name] for name in ("gene", "contig", "start", "end")), strict=True))
    assert rows == [("A", "a", 10, 90), ("B", "a", 30, 40), ("U6", "a", 500, 600), ("U6", "b", 0, 50)]


@needs_shared
@pytest.mark.parametrize("build", ["GRCh37", "GRCh38"])
def test_the_centromeres_are_the_acen_bands(build):
    with gzip.open(SHARED / f"annotation/cytoBand_{build}.txt.gz") as file:
        bands = pd.read_csv(file, sep="\t", names=["contig", "start", "end", "band", "stain"])
    for name, facts in BUILDS[build].items():
        own = bands[bands["contig"] == f"chr{name}"]
        assert facts == (own["end"].max(), *own[own["stain"] == "acen"].agg({"start": "min", "end": "max"}))


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(
    ("name", "length", "bin_size", "only"),
    [
        ("chr{}", lambda n: n, 100, None),
        ("20", lambda n: n, 100, "20"),
        ("NC_{}.1", lambda n: n, 100, None),
        ("{}", lambda n: -(-n // MB) * MB, MB, None),
        ("{}", lambda n: (n // 10_000 - 1) * 10_000, 10_000, None),
        ("{}", lambda n: (n // 10_000 - 1) * 10_000, 10_000, "20"),
        ("{}", lambda n: n // 1000 * 1000 - 60_000, 1000, None),
    ],
)
def test_the_build_is_known_by_its_lengths(build, name, length, bin_size, only):
    facts = {key: value for key, value in BUILDS[build].items() if only in (None, key)}
    genome = genome_of({name.format(key): length(n) for key, (n, *_) in facts.items()} | {"other": MB}, bin_size)
    arms = arms_of(genome, np.ones(len(genome.names), bool))
    assert arms.names == [*(key + arm for key in facts for arm in "pq"), "other"]
    centromeres = arms.flat[:-1].reshape(-1, 4)[:, 1:3] - genome.shifts[:-1, None]
    assert centromeres.tolist() == [list(each[1:]) for each in facts.values()]


def test_other_genomes_have_their_longest_contigs_whole():
    # One length that happens to be a human's makes no human.
    lengths = {"chr1": 195 * MB, "chr2": 182 * MB, "chr7": GRCH38["chr7"]} | {f"s{i}": 1000 + i for i in range(5000)}
    arms = arms_of(genome_of(lengths), np.arange(len(lengths)) != 1)
    assert arms.names[:3] == ["chr1", "chr7", "s4002"] and len(arms.names) == 1000


def patient(name):
    """A male with an inherited deletion and an inherited gain, and no reads on 13p."""
    sample = Sample(name, "male", GRCH38, 100_000).add(-1, "chr8", 80, 81).add(1, "chr2", 30, 31)
    sample.bins("chr13", 0, 18)[:] = np.nan
    return sample


def written(sample, folder):
    missing = {contig: np.isnan(copies) for contig, copies in sample.copies.items()}
    sample.copies = {contig: np.nan_to_num(copies) for contig, copies in sample.copies.items()}
    counts = read(path := sample.write(folder))
    counts[~np.concatenate(list(missing.values()))].to_csv(path, sep="\t", index=False)
    return path


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    tumour = patient("tumour").add(0.6, "chr8", 45).add(-0.6, "chr17", 0, 25).add(-0.6, "chr13", 18)
    tumour.add(-0.6, "chr3", 0, 30).add(3, "chr7", 55, 57)
    genes = {"MYC": ("chr8", 127, 128), "=EDGE": ("chr7", 54, 55.4), "OWN": ("chr2", 30.2, 30.4)}
    genes |= {"PLAIN": ("chr1", 5, 6), "UNSEEN": ("chr13", 5, 6)}
    (folder / "genes.bed").write_text(
        "".join(f"{c}\t{round(start * MB)}\t{round(end * MB)}\t{name}\n" for name, (c, start, end) in genes.items())
    )
    return written(tumour, folder), written(patient("normal"), folder), folder / "genes.bed"


def assert_somatic_only(out):
    arms = read(out / "tumour.arms.tsv").set_index("arm")
    assert arms["call"][arms["call"] != "neutral"].fillna("NA").to_dict() == {
        "8q": "gain",
        "13p": "NA",
        "13q": "loss",
        "17p": "loss",
    }
    assert arms.loc[["8q", "17p", "Xq"], ["copy_number", "baseline"]].to_numpy().tolist() == [[3, 2], [1, 2], [1, 1]]
    assert arms.loc["3p", "lost_share"] == pytest.approx(30 / 87.8, abs=0.01) and arms.loc["2p", "gained_share"] == 0
    seg = pd.read_csv(out / "tumour.seg", sep="\t", comment="#")
    assert seg.query("chrom == 'chr2'")["seg.mean"].tolist() == pytest.approx([0], abs=0.02)
    eighth = seg.query("chrom == 'chr8'")
    assert eighth["seg.mean"].tolist() == pytest.approx([0, np.log2(1.3)], abs=0.02)
    assert [*eighth["loc.start"], 145_100_001] == [1, *(eighth["loc.end"] + 1)]


def test_a_tumour_and_its_normal(call, inputs, tmp_path):
    tumour, normal, genes = inputs
    results = call(tumour, normal=normal, genes=genes, out=tmp_path)
    assert_somatic_only(tmp_path)
    segs = [pd.read_csv(tmp_path / f"{name}.seg", sep="\t", comment="#") for name in ("normal", "tumour")]
    pd.testing.assert_frame_equal(read(tmp_path / "cohort.seg"), pd.concat(segs, ignore_index=True))
    assert len(segs[0].query("chrom == 'chr2'")) == 3

    table = read(tmp_path / "tumour.genes.tsv").set_index("gene")
    assert table[["copy_number", "least_copies", "most_copies", "segments", "state"]].fillna(-1).T.to_dict("list") == {
        "PLAIN": [2, 2, 2, 1, "neutral"],
        "OWN": [3, 3, 3, 1, "gain"],
        "'=EDGE": [2, 2, 7, 2, "neutral"],
        "MYC": [3, 3, 3, 1, "gain"],
        "UNSEEN": [-1, -1, -1, 0, "no_data"],
    }
    assert table.loc[["OWN", "MYC"], "origin"].tolist() == ["germline", "somatic"]
    for name in "arms", "genes", "segments":
        given, frame = read(tmp_path / f"tumour.{name}.tsv"), getattr(results, name).query("sample == 'tumour'")
        assert list(frame) == ["sample", *given] and frame["minor"].dtype == "Int64"
        assert frame["copy_number"].fillna(-1).tolist() == given["copy_number"].fillna(-1).tolist()

    results = call(out=tmp_path, region="chr8:100000001-100100000", forget="genes")
    assert not list(tmp_path.glob("*.genes.tsv")) and read(tmp_path / "tumour.arms.tsv")["arm"].tolist() == ["8q"]
    with pytest.raises(cnvscale.CnvscaleError, match="--genes"):
        _ = results.genes


def test_a_tumour_alone(call, inputs, tmp_path):
    call(inputs[0], tumour=True, out=tmp_path)
    assert_somatic_only(tmp_path)
    assert not (tmp_path / "cohort.seg").exists()


def test_a_doubled_tumour_is_judged_against_its_own_ploidy(call, inputs):
    results = call(inputs[0], tumour=True)
    segments = (result := results._result("tumour")).segments
    known = segments["copies"] != NO_DATA
    segments["copies"][known] += segments["normal_copies"][known]
    segments["fraction"][known] = result.purity.value
    results._result = lambda _: result
    arms = results.arms.set_index("arm").loc[["1p", "8q", "17p", "Xq"], ["copy_number", "baseline", "call"]]
    assert arms.to_numpy().tolist() == [[4, 4, "neutral"], [5, 4, "gain"], [3, 4, "loss"], [2, 2, "neutral"]]

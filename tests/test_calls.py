"""Planted events, and what must not be taken for one."""

import numpy as np
import pysam
import pytest
from support import EVENTS, assert_calls, make_genome, make_sample, passing, records, rewrite, without_junctions

from cnvscale.output import tables
from cnvscale.simulate.sample import Event, Library, write_bam, write_fasta

SEXED = {"chr1": 700_000, "chrX": 300_000, "chrY": 150_000, "chrM": 16_000}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return make_genome(tmp_path_factory.mktemp("plain"), {"chr1": 900_000, "chr2": 500_000, "chr3": 200_000})


@pytest.fixture(scope="module")
def sexed(tmp_path_factory):
    return make_genome(tmp_path_factory.mktemp("sexed"), SEXED)


def test_ends_kinds_and_copies_are_exact(clean):
    calls = assert_calls(clean.results, EVENTS)
    assert calls[["start", "end", "kind"]].to_numpy().tolist() == [[e.start, e.end, e.kind] for e in EVENTS]
    assert calls["copy_number"].tolist() == [1, 3, 3, 0]
    assert calls["precise"].all()
    assert clean.results.measures[0]["purity"] == 1


def test_mscnv_finds_the_three_kinds_and_keeps_what_it_drops(call, clean):
    results = call(clean.bam, clean.fasta, method="mscnv")
    assert assert_calls(results, EVENTS, share=1)["kind"].tolist() == [event.kind for event in EVENTS]
    assert results.calls["filter"].str.contains("NoPairs").any()


def test_otsu_finds_long_events_and_nothing_where_there_are_none(call, tmp_path):
    genome, fasta = make_genome(tmp_path, {"chr1": 3_000_000})
    events = [Event("chr1", 500_000, 560_000, "deletion", 2), Event("chr1", 2_000_000, 2_080_000, "tandem", 2)]
    found = assert_calls(
        call(make_sample(tmp_path / "a.bam", genome, events, coverage=5), fasta, method="otsu"), events
    )
    assert found["copy_number"].tolist() == [0, 4]
    assert_calls(call(make_sample(tmp_path / "b.bam", genome, coverage=5), fasta, method="otsu"), [])


def test_every_size_comes_out_whole_and_small_events_show_inside_large_ones(call, plain, tmp_path):
    events = [
        Event("chr1", 50_000, 50_300, "deletion"),
        Event("chr1", 100_000, 100_400, "tandem"),
        Event("chr1", 300_000, 600_000, "tandem"),
        Event("chr1", 420_000, 426_000, "deletion"),
    ]
    bam = make_sample(tmp_path / "s.bam", plain[0], events, copies={"chr3": 3}, coverage=30)
    results = call(bam, plain[1])
    calls = assert_calls(results, [*events[:3], Event("chr3", 0, 200_000, "tandem")], share=0.95)
    assert calls["copy_number"].tolist() == [1, 3, 3, 3]
    inner = results.segments.query("contig == 'chr1' and 300_000 <= start < 600_000")
    assert inner[["end", "copy_number"]].to_numpy().tolist() == [[420_000, 3], [426_000, 2], [600_000, 3]]


def test_depth_alone_gives_imprecise_calls_whose_intervals_hold_the_truth(call, plain, tmp_path):
    events = [
        Event("chr1", 100_000 * i + 30, 100_000 * i + 9070, *how)
        for i, how in enumerate([("deletion", 1), ("tandem", 1), ("deletion", 2)] * 2, 1)
    ]
    bam = rewrite(make_sample(tmp_path / "a.bam", plain[0], events), tmp_path / "s.bam", without_junctions)
    results = call(bam, plain[1], out=tmp_path / "out")
    assert not assert_calls(results, events)["precise"].any()
    found = [record for record in pysam.VariantFile(tmp_path / "out/a.cnv.vcf.gz") if "PASS" in record.filter]
    held = [
        record.info[key][0] <= true - given <= record.info[key][1]
        for record, event in zip(found, events, strict=True)
        for key, given, true in (("CIPOS", record.pos, event.start), ("CIEND", record.stop, event.end))
    ]
    assert sum(held) >= 11


@pytest.mark.parametrize(
    ("site", "inverted"), [(("chr1", 50_000), False), (("chr1", 700_000), True), (("chr2", 90_000), True)]
)
def test_a_dispersed_copy_has_its_site_and_its_breakends(call, plain, tmp_path, site, inverted):
    event = Event("chr1", 300_000, 308_000, "dispersed", site=site, inverted=inverted)
    assert_calls(call(make_sample(tmp_path / "s.bam", plain[0], [event]), plain[1], out=tmp_path / "out"), [event])
    found = {
        record.id: record for record in pysam.VariantFile(tmp_path / "out/s.cnv.vcf.gz") if "PASS" in record.filter
    }
    copy = next(record for record in found.values() if record.info["SVTYPE"] == "DUP")
    assert (copy.info["INSSITE"], copy.info["INVERTED"]) == (f"{site[0]}:{site[1]}", inverted)
    ends = {(record.chrom, record.pos): record for record in found.values() if record.info["SVTYPE"] == "BND"}
    before, after = ends[site], ends[site[0], site[1] + 1]
    assert before.alts[0] == before.ref + ("]chr1:308000]" if inverted else "[chr1:300001[")
    assert after.alts[0] == ("[chr1:300001[" if inverted else "]chr1:308000]") + after.ref
    for record in ends.values():
        assert found[record.info["MATEID"][0]].info["MATEID"] == (record.id,)
        assert record.ref == chr(plain[0][record.chrom][record.pos - 1])


def test_inversions_insertions_and_pseudogenes_are_no_cnvs(call, plain, tmp_path):
    exons = [(500_000 + 4000 * i, 500_000 + 4000 * i + size) for i, size in enumerate([300, 200, 250, 1500])]
    events = [
        Event("chr1", 100_000, 112_000, "inversion"),
        Event("chr1", 200_000, 200_300, "dispersed", site=("chr2", 70_000)),
    ]
    events += [Event("chr1", *exon, "dispersed", site=("chr2", 300_000)) for exon in exons]
    assert_calls(call(make_sample(tmp_path / "s.bam", plain[0], events, coverage=30), plain[1]), [])


def test_a_balanced_translocation_is_no_cnv(call, plain, tmp_path):
    events = [
        Event("chr1", 700_000, 900_000, "deletion", 2),
        Event("chr1", 700_000, 900_000, "dispersed", 2, site=("chr2", 400_000)),
        Event("chr2", 400_000, 500_000, "deletion", 2),
        Event("chr2", 400_000, 500_000, "dispersed", 2, site=("chr1", 700_000)),
    ]
    assert_calls(call(make_sample(tmp_path / "s.bam", plain[0], events), plain[1]), [])


def test_repeats_gap_edges_and_pile_ups_pass_no_call(call, plain, tmp_path):
    genome = plain[0] | {"chr2": plain[0]["chr2"][:200_000] + b"N" * 30_000 + plain[0]["chr2"][230_000:]}
    write_fasta(genome, tmp_path / "ref.fa")
    rng = np.random.default_rng(0)

    def spoil(read):
        place = read.reference_name, read.reference_start // 1000
        if place[0] == "chr1" and 100 <= place[1] < 130:
            read.mapping_quality = 0
            return [read] * int(rng.random() < 0.4)
        if place[0] == "chr2" and 196 <= place[1] < 200:
            return [read] * int(rng.random() < 0.4)
        return [read] * 30 if place == ("chr1", 500) else read

    results = call(rewrite(make_sample(tmp_path / "a.bam", genome), tmp_path / "s.bam", spoil), tmp_path / "ref.fa")
    assert_calls(results, [])


def test_excluded_regions_have_no_calls(call, clean, tmp_path):
    (tmp_path / "x.bed").write_text("chr1\t90000\t110000\nchr2\nchrUn_1\t0\t5\n")
    assert_calls(call(clean.bam, clean.fasta, exclude=tmp_path / "x.bed"), EVENTS[1:3])


def test_a_region_inside_a_cnv_is_judged_against_the_rest(call, clean):
    assert (
        assert_calls(call(clean.bam, clean.fasta, region="chr1:200,000-205,000"), EVENTS[1:2])["copy_number"].item()
        == 3
    )


@pytest.mark.parametrize(
    ("x", "y", "sex", "expected"),
    [
        (2, 0, "female", []),
        (1, 1, "male", []),
        (1, 0, "female", [("chrX", 1)]),
        (2, 1, "male", [("chrX", 2)]),
        (1, 2, "male", [("chrY", 2)]),
    ],
)
def test_sex_chromosomes_are_judged_against_the_sex(call, sexed, tmp_path, x, y, sex, expected):
    bam = make_sample(tmp_path / "s.bam", sexed[0], copies={"chrX": x, "chrY": y, "chrM": 40}, coverage=10)
    results = call(bam, sexed[1], out=tmp_path / "out")
    calls = passing(results)
    assert results.measures[0]["sex"] == sex
    assert list(zip(calls["contig"], calls["copy_number"], strict=True)) == expected
    assert ((calls["end"] - calls["start"]) > 0.95 * calls["contig"].map(SEXED)).all()
    skipped = "chrM" if y else "chrY,chrM"
    assert f"##cnvscale_skipped_contigs={skipped}\n" in str(pysam.VariantFile(tmp_path / "out/s.cnv.vcf.gz").header)


def test_a_males_x_deletion_has_no_copy_and_a_wrong_sex_is_named(call, sexed, tmp_path):
    event = Event("chrX", 100_000, 110_000, "deletion")
    bam = make_sample(tmp_path / "s.bam", sexed[0], [event], copies={"chrX": 1, "chrY": 1, "chrM": 0})
    assert_calls(call(bam, sexed[1], out=tmp_path / "out"), [event])
    assert [
        line.split("\t")[9].split(":")[:2] for line in records(tmp_path / "out/s.cnv.vcf.gz") if "PASS" in line
    ] == [["1", "0"]]
    stated = call(bam, sexed[1], sex="Female")
    assert_calls(stated, [event])
    assert stated.measures[0]["note"].startswith("stated as female, but the depth is that of a male")


def test_zw_is_female(call, tmp_path):
    genome, fasta = make_genome(tmp_path, {"1": 500_000, "Z": 300_000, "W": 100_000})
    for copies, sex in ({"Z": 1, "W": 1}, "female"), ({"W": 0}, "male"):
        results = call(make_sample(tmp_path / f"{sex}.bam", genome, copies=copies, coverage=8), fasta)
        assert results.measures[0]["sex"] == sex
        assert_calls(results, [])


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize(
    ("x", "y", "x_ends", "y_ends"),
    [
        (155_270_560, 59_373_566, (2_699_520, 154_931_043), (2_649_520, 59_034_049)),
        (156_040_895, 57_227_415, (2_781_479, 155_701_382), (2_781_479, 56_887_902)),
        (154_259_566, 62_460_029, (2_394_410, 153_925_834), (2_458_320, 62_122_809)),
    ],
)
def test_pseudoautosomal_regions_are_known_by_length(call, tmp_path, masked, x, y, x_ends, y_ends):
    rng, lines = np.random.default_rng(0), []
    for name, length, ends in ("1", 200_000_000, (0, 1 << 40)), ("X", x, x_ends), ("Y", y, y_ends):
        for start in range(60_000, length, 20_000):
            shared = not ends[0] <= start + 10_000 < ends[1]
            copies = 2 if name == "1" else 1 if not (shared and masked) else 2 * (name == "X")
            lines.append(f"{name}\t{start}\t{min(start + 20_000, length)}\t{rng.poisson(200 * copies)}\n")
    (tmp_path / "male.tsv").write_text("".join(lines))
    results = call(tmp_path / "male.tsv")
    assert results.measures[0]["sex"] == "male"
    assert_calls(results, [])


def tumour_events():
    kinds = [("deletion", 1), ("tandem", 1), ("deletion", 2), ("tandem", 2), ("deletion", 1), ("tandem", 3)]
    somatic = [
        Event("chr1", 60_000 + 140_000 * i, 100_000 + 140_000 * i, *how, somatic=True) for i, how in enumerate(kinds)
    ]
    germline = [
        Event("chr2", 40_000 + 75_000 * i, 60_000 + 75_000 * i, *how) for i, how in enumerate(kinds[:4] + kinds[:2])
    ]
    return somatic, germline


@pytest.mark.parametrize("purity", [0.35, 0.7])
def test_germline_events_neither_pull_the_purity_nor_get_rescaled(call, plain, tmp_path, purity):
    somatic, germline = tumour_events()
    results = call(make_sample(tmp_path / "t.bam", plain[0], somatic + germline, purity=purity, coverage=30), plain[1])
    assert results.measures[0]["purity"] == pytest.approx(purity, abs=0.05)
    found = assert_calls(results, somatic + germline)["copy_number"].tolist()
    # At these purities three extra copies are as deep as one or two in all cells; only a normal can tell.
    assert found[:5] + found[6:] == [1, 3, 0, 4, 1, 1, 3, 0, 4, 1, 3]


def test_a_mosaic_event_keeps_its_fraction(call, plain, tmp_path):
    events = [Event("chr1", 200_000, 400_000, "deletion", somatic=True), *tumour_events()[1]]
    bam = make_sample(tmp_path / "s.bam", plain[0], events, purity=0.4)
    results = call(bam, plain[1])
    assert results.measures[0]["purity"] == 1
    assert assert_calls(results, events)["cell_fraction"].tolist() == pytest.approx([0.4] + [1] * 6, abs=0.06)
    assert passing(call(bam, plain[1], purity=0.2))["copy_number"].iloc[0] == 0


def test_a_normal_cancels_shared_bias_marks_origins_and_lends_its_sex(call, tmp_path):
    genome, fasta = make_genome(tmp_path, {"chr1": 900_000, "chr2": 500_000, "chrX": 200_000, "chrY": 100_000})
    somatic, germline = tumour_events()
    rng = np.random.default_rng(0)

    def biased(read):
        return (
            []
            if read.reference_name == "chr1" and 820_000 < read.reference_start < 880_000 and rng.random() < 0.27
            else read
        )

    lost_y = [Event("chrY", 0, 100_000, "deletion", somatic=True)]
    tumour = make_sample(
        tmp_path / "t.bam", genome, somatic + germline + lost_y, purity=0.5, copies={"chrX": 1, "chrY": 1}, coverage=30
    )
    normal = make_sample(tmp_path / "n.bam", genome, germline, seed=1, copies={"chrX": 1, "chrY": 1})
    tumour, normal = (rewrite(bam, tmp_path / f"biased-{bam.name}", biased) for bam in (tumour, normal))
    results = call(tumour, fasta, normal=normal)
    calls = assert_calls(results, somatic + germline + lost_y, "t")
    assert calls["origin"].tolist() == ["somatic"] * 6 + ["germline"] * 6 + ["somatic"]
    assert calls["copy_number"].tolist() == [1, 3, 0, 4, 1, 5, 1, 3, 0, 4, 1, 3, 0]
    assert results.qc.loc["t", "sex"] == "male"


def test_half_the_genome_altered_and_fifty_copies_hide_nothing(call, plain, tmp_path):
    events = [
        Event("chr1", 20_000, 420_000, "deletion"),
        Event("chr1", 600_000, 612_000, "tandem", 48),
        Event("chr1", 630_000, 636_000, "deletion"),
        Event("chr2", 50_000, 450_000, "tandem"),
    ]
    found = assert_calls(call(make_sample(tmp_path / "s.bam", plain[0], events), plain[1]), events)[
        "copy_number"
    ].tolist()
    assert found == [1, pytest.approx(50, abs=2), 1, 3]


def test_missing_data_is_no_deletion(call, clean, tmp_path):
    one = rewrite(clean.bam, tmp_path / "one.bam", lambda read: [read] * (read.reference_name == "chr1"))
    results = call(one, clean.fasta)
    assert_calls(results, EVENTS[:3])
    assert results.genotype("chr2:1000-90000")["copy_number"].isna().all()

    def holes(read):
        return (
            []
            if read.reference_name == "chr1"
            and (250_000 < read.reference_start < 300_000 or read.reference_start > 500_000)
            else read
        )

    results = call(rewrite(clean.bam, tmp_path / "holes.bam", holes), no_reference=True)
    assert_calls(results, EVENTS)
    assert results.genotype("chr1:260000-290000")["copy_number"].isna().all()


@pytest.mark.parametrize(
    "libraries",
    [
        [Library(insert=0, coverage=25)],
        [Library(read_length=36, insert=200, coverage=10)],
        [Library(read_length=300, insert=600, coverage=30)],
        [Library(read_length=120, insert=167)],
        [Library(insert=300, coverage=12), Library(insert=900, coverage=12, group="2")],
        [Library(sa_tags=False, coverage=30)],
        [Library(insert=0, sa_tags=False, coverage=40)],
    ],
    ids=["single", "36 bp", "300 bp", "cell-free", "two libraries", "no SA", "clips alone"],
)
def test_other_kinds_of_library(call, clean, tmp_path, libraries):
    write_bam(tmp_path / "s.bam", clean.genome, EVENTS, libraries)
    calls = assert_calls(call(tmp_path / "s.bam", clean.fasta), EVENTS, share=0.95 if libraries[0].sa_tags else 1)
    assert calls["copy_number"].tolist() == [1, 3, 3, 0]


def test_unmarked_duplicates(call, clean, tmp_path):
    twice = rewrite(
        clean.bam, tmp_path / "s.bam", lambda read: [read] * (1, 1, 2, 4)[int(read.query_name.split(".")[1]) % 4]
    )
    assert assert_calls(call(twice, clean.fasta), EVENTS)["copy_number"].tolist() == [1, 3, 3, 0]


@pytest.mark.parametrize(
    ("lengths", "event", "options", "gc"),
    [
        ({"chr1": 12_000_000}, Event("chr1", 4_000_000, 6_000_000, "deletion"), {"coverage": 0.1}, 0.41),
        ({"chr1": 120_000}, Event("chr1", 50_000, 52_000, "tandem"), {"coverage": 300}, 0.41),
        ({"chr1": 1_000_000}, Event("chr1", 500_000, 510_000, "deletion"), {"coverage": 25}, 0.2),
    ],
    ids=["0.1x", "300x", "20% GC"],
)
def test_extremes_of_depth_and_composition(call, tmp_path, lengths, event, options, gc):
    genome, fasta = make_genome(tmp_path, lengths, gc=gc)
    calls = assert_calls(call(make_sample(tmp_path / "s.bam", genome, [event], **options), fasta), [event])
    assert calls["copy_number"].item() == (1 if event.kind == "deletion" else 3)


def test_a_haploid_microbe(call, tmp_path):
    genome, fasta = make_genome(tmp_path, {"NC_000913.3": 2_000_000}, gc=0.5)
    events = [Event("NC_000913.3", 300_000, 305_000, "deletion"), Event("NC_000913.3", 900_000, 920_000, "tandem")]
    bam = make_sample(tmp_path / "s.bam", genome, events, copies={"NC_000913.3": 1})
    assert assert_calls(call(bam, fasta, ploidy=1), events)["copy_number"].tolist() == [0, 2]


def test_a_draft_assembly(call, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_SEGMENTS", 100)
    genome, fasta = make_genome(tmp_path, {f"scaffold_{i}": 3000 + i % 7 * 500 for i in range(400)} | {"long": 60_000})
    event = Event("long", 20_000, 26_000, "deletion")
    assert_calls(call(make_sample(tmp_path / "s.bam", genome, [event], coverage=12), fasta, out=tmp_path), [event])
    segments = (tmp_path / "s.seg").read_text()
    assert segments.count("\ns\t") == 100 and "long\t20001\t26000\t" in segments


def test_a_million_reads_in_one_bin(call, clean, tmp_path):
    pile = []

    def pile_up(read):
        if pile or read.reference_start < 300_000:
            return read
        pile.append(read.reference_start)
        read.cigarstring = "30S120M"
        return [read] * 1_000_000

    results = call(rewrite(clean.bam, tmp_path / "s.bam", pile_up), clean.fasta)
    assert_calls(results, EVENTS)
    assert results.depth("chr1:299,001-301,000")["reads"].max() > 1_000_000
    assert results.depth("chr1:299,001-301,000")["mapq"].min() == 60


def test_events_beside_and_across_one_another(call, plain, tmp_path):
    events = [
        Event("chr1", 100_000, 130_000, "deletion"),
        Event("chr1", 132_000, 160_000, "deletion"),
        Event("chr1", 300_000, 340_000, "deletion"),
        Event("chr1", 340_000, 380_000, "tandem"),
        Event("chr1", 600_000, 800_000, "tandem"),
        Event("chr1", 680_000, 700_000, "deletion"),
    ]
    assert_calls(call(make_sample(tmp_path / "s.bam", plain[0], events, coverage=25), plain[1]), events[:5], share=1)


def test_a_shallow_normal_adds_no_call_and_a_tumour_that_lost_y_stays_male(call, sexed, tmp_path):
    lost_y, male = Event("chrY", 0, 150_000, "deletion", somatic=True), {"chrX": 1, "chrY": 1, "chrM": 0}
    tumour = make_sample(tmp_path / "t.bam", sexed[0], [lost_y], purity=0.75, copies=male, coverage=30)
    assert_calls(call(tumour, sexed[1]), [lost_y])
    for seed in 1, 2:
        assert_calls(
            call(
                tumour, sexed[1], normal=make_sample(tmp_path / "n.bam", sexed[0], seed=seed, copies=male, coverage=6)
            ),
            [lost_y],
            "t",
        )


def test_a_deletion_written_into_the_cigar(call, clean, tmp_path):
    event = Event("chr1", 300_000, 300_400, "deletion", 2)

    def joined(read):
        if not read.has_tag("SA"):
            return read
        if read.is_supplementary:
            return []
        is_left = read.reference_start < event.start
        left = read.query_alignment_length if is_left else 150 - read.query_alignment_length
        read.reference_start, read.cigarstring = event.start - left, f"{left}M400D{150 - left}M"
        read.set_tag("SA", None)
        return read

    bam = make_sample(tmp_path / "a.bam", clean.genome, [event], insert=0, coverage=30)
    pysam.sort(
        "--write-index", "-o", str(tmp_path / "s.bam"), str(rewrite(bam, tmp_path / "b.bam", joined, index=False))
    )
    results = call(tmp_path / "s.bam", clean.fasta)
    found = assert_calls(results, [event], share=1).iloc[0]
    assert (found["copy_number"], found["precise"]) == (0, True) and found["split_reads"] > 10
    assert results.depth("chr1:300001-300400")["reads"].sum() == 0


@pytest.mark.parametrize("with_inward", [False, True])
def test_read_groups_that_face_outward(call, clean, tmp_path, with_inward):
    def turned(read):
        if read.get_tag("RG") == "mates":
            read.is_reverse, read.mate_is_reverse = not read.is_reverse, not read.mate_is_reverse
        return read

    libraries = [Library(read_length=75, insert=3000, coverage=4, sa_tags=False, group="mates")]
    write_bam(tmp_path / "a.bam", clean.genome, EVENTS[:2], libraries + [Library(coverage=4)] * with_inward)
    calls = assert_calls(call(rewrite(tmp_path / "a.bam", tmp_path / "s.bam", turned), clean.fasta), EVENTS[:2])
    assert calls["kind"].tolist() == ["deletion", "tandem"] and calls["pairs"].min() > 15


@pytest.mark.parametrize(("changed", "copies"), [(1, 1), (2, 0)])
def test_junction_reads_call_and_genotype_a_deleted_repeat(call, plain, tmp_path, changed, copies):
    event, rng = Event("chr1", 300_000, 302_000, "deletion", changed), np.random.default_rng(0)
    others = [Event("chr2", 50_000 * i, 50_000 * i + 3000, "deletion") for i in range(1, 6)]

    def in_a_repeat(read):
        if read.reference_name == "chr1" and event.start <= read.reference_start < event.end - 150:
            read.mapping_quality = 0
        return read

    own = rewrite(
        make_sample(tmp_path / "a.bam", plain[0], [event, *others], coverage=40), tmp_path / "b.bam", in_a_repeat
    )
    strays = make_sample(tmp_path / "c.bam", plain[0], seed=1, coverage=20)
    rewrite(
        strays,
        tmp_path / "d.bam",
        lambda read: [read] * (in_a_repeat(read).mapping_quality == 0 and rng.random() < 0.9),
        lambda h: h | {"RG": [{"ID": "1", "SM": "a"}]},
    )
    pysam.merge("-c", "--write-index", "-o", str(tmp_path / "s.bam"), str(own), str(tmp_path / "d.bam"))
    assert assert_calls(call(tmp_path / "s.bam", plain[1]), [event, *others], share=1)["copy_number"].iloc[0] == copies


def test_an_empty_stretch_is_a_deletion_with_one_fragment_across_it_and_missing_without(call, clean, tmp_path):
    event, kept = Event("chr1", 200_000, 350_000, "deletion", 2), []

    def one_fragment(read):
        if abs(read.template_length) > 100_000 and not read.has_tag("SA") and read.is_forward and not kept:
            kept.append(read.query_name)
        return read if read.query_name in kept else without_junctions(read)

    bam = make_sample(tmp_path / "a.bam", clean.genome, [event])
    spanned = call(rewrite(bam, tmp_path / "one.bam", one_fragment), no_reference=True)
    assert assert_calls(spanned, [event])[["copy_number", "pairs"]].to_numpy().tolist() == [[0, 1]]
    missing = call(rewrite(bam, tmp_path / "none.bam", without_junctions), no_reference=True)
    assert_calls(missing, [])
    assert missing.segments["state"].tolist() == ["neutral", "no_data", "neutral", "neutral"]

"""The allele model: its parts against plain versions, and people and tumours whose copies are known."""

import itertools

import numpy as np
import pytest
from counts import MB
from scipy.stats import binom
from support import SHARED, make_genome, needs_shared, passing, rewrite
from tumours import write_pair

from cnvscale import CnvscaleError, SamplesFailedError
from cnvscale.methods.alleles import balance, identity, paths, shares
from cnvscale.methods.alleles.contamination import contamination
from cnvscale.methods.alleles.snps import least_alt, new_snps
from cnvscale.simulate.people import Population
from cnvscale.simulate.sample import Event
from cnvscale.simulate.tissue import Stretch, write_tissue

LENGTHS = {f"chr{i}": 60 * MB for i in range(1, 11)} | {"chrX": 40 * MB, "chrY": 10 * MB}


def karyotype(*states):
    """A state for each half of a chromosome, from the first on."""
    return [(f"chr{i // 2 + 1}", i % 2 * 30 * MB, (i % 2 + 1) * 30 * MB, *state) for i, state in enumerate(states)]


def states_of(text):
    return karyotype(*(tuple(map(int, word)) for word in text.split()))


DIPLOID = states_of("11 10 11 11 21 21 11 20 11 11 10 10 11 31 11 11 11 21 11 11")
DOUBLED = states_of("22 20 21 21 22 32 22 12 42 02 22 22 21 22 32 32 22 21 11 22")
HAPLOID = states_of("10 10 10 10 10 10 11 11 10 10 10 10 11 11 10 10 10 10 11 21")


def pair(tmp_path, rows=(), purity=1.0, **options):
    return write_pair(tmp_path / "in", rows, purity, **{"lengths": LENGTHS, "density": 0.1} | options)


def right_share(results, rows, sample="tumour"):
    segments, right = results.segments.query("sample == @sample").dropna(subset="minor"), 0
    for contig, start, end, *copies in rows:
        own = segments[(segments["contig"] == contig) & (segments["major"] == max(copies[:2]))]
        own = own[own["minor"] == min(copies[:2])]
        right += (own["end"].clip(upper=end) - own["start"].clip(lower=start)).clip(lower=0).sum()
    return right / sum(end - start for _, start, end, *_ in rows)


def snps_with(shares_of_alt, depth, rng):
    total = rng.poisson(depth, len(shares_of_alt))
    alt = rng.binomial(total, shares_of_alt)
    return shares.usable(new_snps(np.arange(len(alt)) * 1000, np.column_stack([total - alt, alt, 0 * alt])))


def test_the_likelihood_of_a_snp_is_a_mixture_of_binomials_given_that_it_is_listed():
    rng = np.random.default_rng(0)
    snps = snps_with(rng.choice([0.1, 0.5, 0.9, 0.999], 40), 30, rng)
    weights = np.array([0.6, 0.2, 0.05, 0.05, 0.02, 0.02, 0.02, 0.04])
    found, count = shares.log_likelihoods(snps, shares.SnpModel(0.9, weights), np.array([0]), np.array([10**6]))

    def plain(imbalance):
        total = 0
        for ref, alt in snps[["ref", "alt"]].tolist():
            depth, least = ref + alt, least_alt(np.array(ref + alt))
            both = [np.clip(0.9 * b / (0.9 * b + 1 - b), 0.002, 0.998) for b in (0.5 - imbalance, 0.5 + imbalance)]
            kinds = [
                binom.pmf(alt, depth, s) / binom.sf(least - 1, depth, s) for s in (0.998, 0.99, 0.97, 0.01, 0.03, 0.08)
            ]
            chance = 0.6 * binom.pmf(alt, depth, both).mean() + weights[1:] @ [*kinds, 1 / (depth + 1)]
            total += np.log(chance / (0.6 * binom.sf(least - 1, depth, both).mean() + 0.4))
        return total

    assert count == len(snps)
    assert found[0, ::10] == pytest.approx([plain(value) - plain(0) for value in shares.IMBALANCES[::10]], abs=1e-3)


@pytest.mark.parametrize("depth", [15, 60])
@pytest.mark.parametrize("imbalance", [0.05, 0.17, 0.42])
def test_an_imbalance_is_measured_closely_at_any_depth(depth, imbalance):
    rng = np.random.default_rng(depth)
    snps = snps_with(rng.choice([0.5 - imbalance, 0.5 + imbalance, 0.999], 60_000), depth, rng)
    logs, _ = shares.log_likelihoods(snps, shares.fit_snps(snps), np.array([0]), np.array([10**9]))
    assert balance.peaks_of(-logs.astype(float)).imbalance[0] == pytest.approx(imbalance, abs=0.3 / depth + 0.005)


@pytest.mark.parametrize("seed", range(5))
def test_the_path_by_alleles_is_the_cheapest_of_all(seed):
    costs, opens = np.random.default_rng(seed).exponential(2, (7, 3)), np.isin(np.arange(7), [0, 4])

    def total(path):
        return costs[np.arange(7), path].sum() + 1.5 * (opens | (np.diff(path, prepend=-1) != 0)).sum()

    best = min(total(np.array(path)) for path in itertools.product(range(3), repeat=7))
    assert total(paths.path_by_alleles(costs, opens, 1.5).astype(int)) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("share", [0, 0.01, 0.03, 0.08])
@pytest.mark.parametrize("stranger", ["of the population", "like the reference"])
def test_contamination_is_found_whatever_the_strangers_genotypes(share, stranger):
    population, rng = Population({"c": 40 * MB}), np.random.default_rng(1)
    own, other = (population.person(number).alleles["c"].mean(axis=0) for number in (0, 1))
    mixed = (1 - share) * own + share * other * (stranger == "of the population")
    assert contamination(snps_with(mixed.clip(0.0003, 0.9997), 30, rng)) == pytest.approx(share, abs=0.003 + share / 6)


def test_samples_of_one_person_are_told_from_his_child_and_from_strangers():
    population, rng = Population({"c": 10 * MB}), np.random.default_rng(2)
    one, two = (population.person(number).alleles["c"] for number in (0, 1))
    with_loh = np.where(np.arange(one.shape[1]) % 2, one[0], one.mean(axis=0))
    people = [one.mean(axis=0), two.mean(axis=0), np.mean([one[0], two[1]], axis=0), with_loh]
    sketches = [identity.drawn(snps_with(own.clip(0.001, 0.999), 30, rng), identity.SKETCH_SNPS) for own in people]
    assert [others.tolist() for others in identity.same_people(sketches)] == [[3], [], [], [0]]
    assert identity.same_person(sketches[0], sketches[0][:20]) is None


@pytest.mark.parametrize("has_normal", [True, False])
@pytest.mark.parametrize(("rows", "purity"), [(DIPLOID, 0.2), (DOUBLED, 0.55), (DOUBLED, 0.97), (HAPLOID, 0.7)])
def test_a_tumours_copies_purity_and_ploidy(call, tmp_path, rows, purity, has_normal):
    made = pair(tmp_path, [*rows, ("chrX", 0, 40 * MB, *((2, 2) if rows is DOUBLED else (1, 1)))], purity)
    results = call(made.tumour, alleles=made.vcf, **({"normal": made.normal} if has_normal else {"tumour": True}))
    measures = results.qc.loc["tumour"]
    assert measures["purity"] == pytest.approx(purity, abs=0.02) and measures["sex"] == "female"
    assert measures["ploidy"] == pytest.approx(made.ploidy, abs=0.05)
    assert right_share(results, rows) > 0.98
    calls = passing(results, "tumour")
    assert ((calls["type"] == "DUP") == (calls["copy_number"] > 2)).all() and (calls["copy_number"] != 2).all()
    altered = results.segments.query("sample == 'tumour' and state in ('gain', 'loss')")
    assert (calls["end"] - calls["start"]).sum() == pytest.approx((altered["end"] - altered["start"]).sum(), rel=0.01)


def test_a_subclone_has_its_own_fraction_and_doubles_no_genome(call, tmp_path):
    made = pair(tmp_path, [*DIPLOID, ("chr8", 0, 60 * MB, 2, 1, 0.3)], 0.6)
    results = call(made.tumour, normal=made.normal, alleles=made.vcf)
    subclone = results.segments.query("sample == 'tumour' and contig == 'chr8'")
    assert subclone[["major", "minor"]].to_numpy().tolist() == [[2, 1]]
    assert subclone["cell_fraction"].item() == pytest.approx(0.3, abs=0.04)
    assert results.qc.loc["tumour", "purity"] == pytest.approx(0.6, abs=0.02)


def test_a_mans_single_chromosomes_double_with_the_rest(call, tmp_path):
    made = pair(tmp_path, [*DOUBLED, ("chrX", 0, 40 * MB, 2, 0), ("chrY", 0, 10 * MB, 2, 0)], 0.7, sex="male")
    results = call(made.tumour, alleles=made.vcf, tumour=True)
    single = results.segments.query("contig in ('chrX', 'chrY')")
    assert single[["normal_copies", "major", "minor"]].to_numpy().tolist() == [[1, 2, 0]] * 2


def test_purity_and_ploidy_choose_among_the_fits_and_leave_the_normal_diploid(call, tmp_path):
    made, out = pair(tmp_path, DIPLOID, 0.5), tmp_path / "out"
    results = call(made.tumour, normal=made.normal, alleles=made.vcf, ploidy=4, out=out)
    # With no normal cells left, the same depth and alleles mean one more copy of each parent.
    assert right_share(results, [(*row[:3], row[3] + 1, row[4] + 1) for row in DIPLOID]) > 0.98
    assert results.qc.loc["tumour", "purity"] > 0.97 and results.fits["nats_behind"].iloc[0] > 0
    assert set(results.segments["normal_copies"]) == {2} and passing(results, "normal").empty
    assert right_share(call(purity=0.333, out=out), [(*row[:3], 2 * row[3], 2 * row[4]) for row in DIPLOID]) > 0.98
    with pytest.raises(CnvscaleError, match="no whole number"):
        call(made.normal, ploidy=3.4)


def test_a_given_ploidy_places_the_copies_of_a_tumour_without_alleles(call, tmp_path):
    made = pair(tmp_path, DOUBLED, 0.6)
    results = call(made.tumour, tumour=True, ploidy=3.6, sex="female")
    segments = results.segments.query("contig == 'chr3'")
    assert segments["copy_number"].tolist() == [4, 5] and segments["minor"].isna().all()
    assert results.qc.loc["tumour", "purity"] == pytest.approx(0.6, abs=0.03)


def test_an_undeclared_doubled_tumour_is_found_to_be_one(call, tmp_path):
    made = pair(tmp_path, DOUBLED, 0.6, tumour_only=True)
    results = call(made.tumour, alleles=made.vcf)
    assert results.qc.loc["tumour", "tumour"] == "yes" and right_share(results, DOUBLED) > 0.98


def test_a_tumour_with_no_change_has_no_purity(call, tmp_path):
    made = pair(tmp_path)
    results = call(made.tumour, normal=made.normal, alleles=made.vcf)
    assert results.measures[1]["purity"] is None and set(results.segments["state"]) == {"neutral"}


def test_the_normal_of_another_person_is_refused_unless_the_user_insists(call, tmp_path):
    made, out = pair(tmp_path, DIPLOID, 0.6, other_normal=True), tmp_path / "out"
    with pytest.raises(SamplesFailedError, match=r"not those of its normal.*--no-check-identity"):
        call(made.tumour, normal=made.normal, alleles=made.vcf, out=out)
    assert right_share(call(out=out, check_identity=False), DIPLOID) > 0.98


def test_a_tumours_loh_is_no_contamination_and_a_stranger_is(call, tmp_path):
    for share in 0, 0.04:
        made = pair(tmp_path, HAPLOID, 0.9, contamination=share, tumour_only=True, density=0.3)
        results = call(made.tumour, alleles=made.vcf, tumour=True)
        assert results.qc.loc["tumour", "contamination"] == pytest.approx(share, abs=0.01)


def test_mosaics_keep_their_own_fractions_and_make_no_tumour(call, tmp_path):
    rows = [("chr1", 0, 20 * MB, 2, 0, 0.15), ("chr2", 10 * MB, 40 * MB, 2, 1, 0.3), ("chr3", 0, 60 * MB, 1, 0, 0.6)]
    made = pair(tmp_path, rows, coverage=30, tumour_only=True, density=1.0, lengths=dict(list(LENGTHS.items())[:6]))
    results = call(made.tumour, alleles=made.vcf)
    altered = results.segments.query("state != 'neutral'")
    assert altered["state"].tolist() == ["loh", "gain", "loss"] and right_share(results, rows) > 0.98
    assert altered["cell_fraction"].tolist() == pytest.approx([0.15, 0.3, 0.6], abs=0.03)
    assert results.qc.loc["tumour", "tumour"] == "no" and passing(results)["type"].tolist() == ["DUP", "DEL"]


def test_runs_of_homozygosity_are_no_loh_and_a_whole_chromosome_is_flagged(call, tmp_path):
    runs = [("chr2", 5 * MB, 9 * MB), ("chr5", 0, 60 * MB)]
    made = pair(tmp_path, homozygous=runs, coverage=30, tumour_only=True, density=0.5)
    results = call(made.tumour, alleles=made.vcf)
    found = results.homozygous_runs
    assert found["contig"].tolist() == ["chr2", "chr5"]
    assert found[["start", "end"]].to_numpy().ravel() == pytest.approx([5 * MB, 9 * MB, 0, 60 * MB], abs=300_000)
    assert results.measures[0]["homozygous_share"] == pytest.approx(64 / 600, abs=0.003)
    assert "chr5" in results.measures[0]["note"] and set(results.segments["state"]) == {"neutral"}


@pytest.mark.parametrize(("sex", "x", "y"), [("female", (2, 1), 0), ("male", (2, 0), 1), ("male", (1, 0), 2)])
def test_a_triploid_has_three_copies_of_every_autosome(call, tmp_path, sex, x, y):
    rows = karyotype(*[(2, 1)] * 20)
    others = [("chrX", 0, 40 * MB, *x), ("chrY", 0, 10 * MB, y, 0)]
    made = pair(tmp_path, rows + others, sex=sex, coverage=30, tumour_only=True)
    results = call(made.tumour, alleles=made.vcf)
    measures, copies = results.measures[0], results.segments.groupby("contig")["copy_number"].max()
    assert (measures["tumour"], measures["sex"], measures["ploidy"]) == ("no", sex, 3) and "triploid" in measures[
        "note"
    ]
    assert right_share(results, rows) > 0.99 and (copies["chrX"], copies.get("chrY", 0)) == (sum(x), y)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"coverage": 4}, "too few reads"),
        ({"homozygous": [(contig, 0, length) for contig, length in LENGTHS.items()]}, "too few heterozygous"),
        ({"contamination": 0.3}, "mixture"),
    ],
)
def test_a_sample_with_few_usable_sites_falls_back_to_depth_and_says_so(call, tmp_path, options, reason):
    made = pair(tmp_path, [("chr2", 0, 20 * MB, 1, 0)], tumour_only=True, **options)
    results = call(made.tumour, alleles=made.vcf)
    assert reason in results.measures[0]["note"] and results.segments["minor"].isna().all()
    assert passing(results)["type"].tolist() == ["DEL"]


@pytest.fixture(scope="module")
def person(tmp_path_factory):
    folder, lengths = tmp_path_factory.mktemp("person"), {"chr1": 2 * MB}
    genome, fasta = make_genome(folder, lengths)
    return folder, genome, fasta, Population(lengths).person()


def qualities(call, bam, fasta, start, end):
    """Of the call over a stretch, with alleles and without."""
    found = (call(bam, fasta, alleles=alleles).calls for alleles in (True, False))
    return [max(calls["quality"][(calls["start"] < end) & (calls["end"] > start)], default=0) for calls in found]


def test_heterozygous_sites_speak_against_a_deletion_and_their_absence_for_one(call, person):
    folder, genome, fasta, someone = person
    write_tissue(folder / "a.bam", genome, someone, [Stretch("chr1", 500_000, 512_000, (1, 0))])

    def half_lost(read):
        return [] if 1_500_000 < read.reference_start < 1_512_000 and read.reference_start % 2 else read

    bam = rewrite(folder / "a.bam", folder / "b.bam", half_lost)
    real, false = qualities(call, bam, fasta, 500_000, 512_000), qualities(call, bam, fasta, 1_500_000, 1_512_000)
    assert real[0] > real[1] + 2 and false[0] < false[1] - 10


def test_foreign_reads_are_told_from_a_gain_by_their_mismatches(call, person):
    folder, genome, fasta, someone = person
    write_tissue(folder / "c.bam", genome, someone, [Stretch("chr1", 500_000, 510_000, (2, 1))])
    paralogue = np.frombuffer(genome["chr1"], np.uint8).copy()
    paralogue[::37] = np.where(paralogue[::37] == ord("A"), ord("C"), ord("A"))

    def with_foreign(read):
        if not (1_500_000 < read.reference_start < 1_510_000 and read.reference_start % 2):
            return read
        foreign = read.__copy__()
        foreign.query_sequence = paralogue[read.reference_start : read.reference_end].tobytes().decode()
        return [read, foreign]

    bam = rewrite(folder / "c.bam", folder / "d.bam", with_foreign)
    real, false = qualities(call, bam, fasta, 500_000, 510_000), qualities(call, bam, fasta, 1_500_000, 1_510_000)
    assert real[0] > real[1] - 3 > 5 and false[0] < 5 < false[1]


def test_an_inherited_deletion_in_a_doubled_tumour_keeps_the_normals_copies(call, tmp_path):
    lengths, deletion = {"chr1": 8 * MB}, Event("chr1", 500_000, 520_000, "deletion")
    (genome, fasta), someone = make_genome(tmp_path, lengths), Population(lengths).person()
    states = [(2, 2), (2, 1), (2, 0), (3, 2), (2, 2), (2, 1), (1, 0), (3, 1)]
    stretches = [Stretch("chr1", i * MB, (i + 1) * MB, copies) for i, copies in enumerate(states)]
    write_tissue(tmp_path / "normal.bam", genome, someone, events=[deletion])
    write_tissue(tmp_path / "tumour.bam", genome, someone, stretches, [deletion], seed=1, purity=0.7)
    results = call(tmp_path / "tumour.bam", fasta, normal=tmp_path / "normal.bam")
    inherited = passing(results, "tumour").query("origin == 'germline'")
    assert inherited[["start", "type", "copy_number"]].to_numpy().tolist() == [[500_000, "DEL", 1]]
    assert right_share(results, [(s.contig, s.start, s.end, *s.copies) for s in stretches]) > 0.97


@needs_shared
def test_a_real_stomach_tumour_agrees_with_facets(call):
    folder = SHARED / "tumours/facets-stomach"
    results = call(folder / "tumour.tsv.gz", normal=folder / "normal.tsv.gz", alleles=folder / "snps.vcf.gz")
    measures = results.qc.loc["tumour"]
    assert measures["purity"] == pytest.approx(0.89, abs=0.05) and measures["ploidy"] == pytest.approx(2.07, abs=0.15)
    assert measures["sex"] == "female" and "loh" in set(results.segments.query("contig == '3'")["state"])

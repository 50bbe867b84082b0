"""Each part of the default method's model, against a plain version of it or a simulation of what it describes."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cnvscale.contigs import roles_of
from cnvscale.errors import CnvscaleError
from cnvscale.genome import Genome
from cnvscale.methods.calls import DELETION, GAIN, TANDEM, mean_over, new_calls
from cnvscale.methods.cohort import genotypes, measures, sites
from cnvscale.methods.events import library, lookalikes, readings, selection, tails, trust
from cnvscale.methods.normalise import bias, noise, panel, regional, sexes, trend
from cnvscale.methods.normalise.karyotype import all_autosomes
from cnvscale.methods.normalise.track import Sums, Track
from cnvscale.methods.segment import classes, edges, pieces, tiling, viterbi
from cnvscale.methods.tumour import copies, faint, purity

seeds = st.integers(0, 10**6)
COUNTING = noise.Noise(np.full(noise.SCALES, np.nan), 1.0, np.zeros(noise.SCALES), 100.0, 1.0, 1000)


def genome_of(**lengths):
    return Genome(list(lengths), np.array(list(lengths.values())), np.zeros(len(lengths), int))


def wavy_reads(rng, size):
    """100 reads a bin, with waves of 16 bins and of 256."""
    waves = (np.convolve(rng.normal(size=size + n - 1), np.ones(n), "valid") * 0.05 / n**0.5 for n in (16, 256))
    return rng.poisson(100 * (1 + sum(waves))).astype(float)


def test_noise_predicts_the_spread_of_stretches_steps_and_flanks():
    reads = wavy_reads(np.random.default_rng(0), 1 << 19)
    between = noise.measured(noise.neighbour_dispersions(reads, np.full(len(reads), 100.0))[:13])
    model = noise.fit_noise(between, 100, 1, 1000, longest=1)
    for bins in 1, 8, 128:
        observed = reads.reshape(-1, bins).sum(axis=1)
        sums = model.typical(np.full(len(observed), bins))._replace(observed=observed)
        assert model.score(sums).std() == pytest.approx(1, abs=0.12)
        before, middle, after = (sums.take(slice(i, len(observed) - 2 + i)) for i in range(3))
        assert np.sqrt(np.mean(model.difference(before, middle) ** 2)) == pytest.approx(1, abs=0.1)
        wave, explained = model.from_flanks(middle.bins, Sums.of(before.rows + after.rows))
        assert model.score(middle, wave, explained).std() == pytest.approx(1, abs=0.12)
        assert (middle.ratio - wave).std() < middle.ratio.std()


@given(st.integers(0, 300), st.floats(0.1, 3))
def test_a_score_is_the_root_of_poissons_likelihood_ratio(observed, level):
    score = COUNTING.score(Sums(np.array([float(observed)]), np.array([100.0]), np.ones(1)), level)[0]
    gain = stats.poisson.logpmf(observed, observed) - stats.poisson.logpmf(observed, 100 * level)
    assert score == pytest.approx(np.sign(observed - 100 * level) * np.sqrt(max(2 * gain, 0)), abs=1e-5)


@given(seeds, st.sampled_from([3, np.inf]))
def test_viterbi_finds_the_best_path(seed, cap):
    rng, levels = np.random.default_rng(seed), np.array([0.01, 0.5, 1, 2, 4])
    precision = rng.uniform(5, 15, 50) * (rng.random(50) > 0.1)
    ratio = rng.poisson(10 * np.repeat(rng.choice([0, 0.5, 1, 2], 5), 10)) / 10

    def cost(start, stop, level):
        squares = 4 * precision[start:stop] * (np.sqrt(ratio[start:stop]) - np.sqrt(level)) ** 2 / max(level, 1) ** 0.5
        return np.minimum(squares / 2, cap).sum() + 4

    best = [0.0]
    for stop in range(1, 51):
        best.append(min(best[start] + cost(start, stop, level) for start in range(stop) for level in levels))
    starts, found = viterbi.best_path(ratio, precision, np.array([0, 50]), levels, 4, cap)
    assert sum(map(cost, starts, [*starts[1:], 50], found)) == pytest.approx(best[-1], abs=0.01)


@given(seeds)
def test_an_edge_is_where_the_likelihood_is_greatest(seed):
    rng = np.random.default_rng(seed)
    reads = rng.poisson(np.repeat([100, 90], 200)).astype(np.float32)
    due = np.full(400, 100, np.float32)
    track, one = Track(0, np.array([0, 400]), np.zeros(400, np.uint8), reads, due, due), np.ones(1)
    found = edges.place_edges(track, COUNTING, np.array([190]), (np.array([150]), np.array([250])), one, 0.9 * one)
    fits = [stats.poisson.logpmf(reads, np.where(np.arange(400) < at, 100, 90)).sum() for at in range(150, 251)]
    assert found.low <= found.best == 150 + np.argmax(fits) <= found.high
    assert found.gain[0] == pytest.approx(max(fits) - fits[40], abs=0.01)


@pytest.mark.parametrize(
    ("levels", "sizes", "outer"),
    [
        ([2, 1, 2], [100, 10, 170], [(0, 280)]),
        ([2, 1, 2], [100, 50, 170], [(0, 100), (100, 150), (150, 320)]),
        ([2, 9, 1.5], [100, 1, 100], [(0, 100), (100, 101), (101, 201)]),
        ([0.5, 3, 9, 0.5], [90, 1, 1, 90], [(0, 182)]),
    ],
)
def test_only_like_pieces_are_bridged_and_only_over_short_ones(levels, sizes, outer):
    sums, stops = COUNTING.typical(np.array(sizes)), np.cumsum(sizes)
    given = pieces.Pieces(stops - sizes, stops, sums._replace(observed=sums.expected * levels))
    found, _ = pieces.bridged(given, np.zeros(len(sizes)), np.array(levels) != 1, COUNTING)
    assert list(zip(found.starts, found.stops, strict=True)) == outer and found.sums.ratio[0] == levels[0]


def test_classes_pool_like_levels_and_otsu_splits_only_what_lies_apart():
    rng = np.random.default_rng(0)
    true = rng.choice([0.9, 1, 1.1], 60, p=[0.25, 0.5, 0.25])
    ratio, ones = rng.normal(true, 0.01), np.ones(60)
    found = classes.t_test_classes(ratio, 0.01 * ones, ones)
    assert found.levels[found.member] == pytest.approx([ratio[true == level].mean() for level in true])
    assert found.levels[classes.normal_class(found)] == pytest.approx(1, abs=0.005)
    assert (classes.otsu_split(np.abs(ratio - 1), ones)[0] == (true != 1)).all()
    assert not classes.otsu_split(np.abs(ratio - true), ones)[0].any()


def test_a_trend_is_followed_and_a_step_is_not():
    rng, places = np.random.default_rng(0), np.arange(400)
    slope, step = 2 ** np.abs(places / 200 - 1), np.where((places > 50) & (places < 120), 1.5, 1)
    line = np.interp(places, *trend.fit_trend(places, rng.normal(slope * step, 0.02))) / slope
    assert np.ptp(np.log(line)) < 0.12
    assert trend.fit_trend(places, rng.normal(step, 0.02)) is None


def test_regional_gc_is_fitted_across_arms_and_not_to_them():
    rng, contigs = np.random.default_rng(0), np.arange(2000) // 100
    gc = rng.normal(41, 3, 2000) + 4 * (contigs == 3)
    arms = np.where(contigs == 3, 1.5, 1) * np.where(np.arange(2000) % 170 < 40, 0.7, 1) * rng.normal(1, 0.01, 2000)
    effect = np.exp(0.01 * (gc - np.median(gc)))
    assert regional.regional_factors(gc, arms * effect, contigs) == pytest.approx(effect, abs=0.005)
    assert (regional.regional_factors(gc, arms, contigs) == 1).all()


@given(seeds)
def test_what_the_others_leave_is_the_residual_of_a_regression(seed):
    rows = np.random.default_rng(seed).normal(size=(4, 300)).cumsum(axis=0).astype(np.float32)
    left = rows[0] - np.linalg.lstsq(rows[1:].T, rows[0])[0] @ rows[1:]
    assert panel.left_by_others(rows)[0] == pytest.approx(left, abs=0.1)


@pytest.mark.parametrize("share", [0, 0.5, 1.5])
def test_a_sample_takes_only_the_bias_that_it_has_and_noisy_cells_count_less(share):
    rng, nowhere = np.random.default_rng(0), np.zeros(20_000, bool)
    shared, noisy = np.repeat(rng.normal(0, 0.1, 2000), 10), np.arange(20_000) % 1000 < 50
    due = np.full(20_000, 400.0)

    def reads(amount):
        return rng.poisson(due * np.exp(amount * shared + noisy * rng.normal(0, 0.2, 20_000))).astype(float)

    members = [panel.Cells(reads(rng.uniform(0.5, 1.5)), due, nowhere, nowhere, nowhere) for _ in range(10)]
    learned = panel.build_panel(members, 1000)
    loadings = bias.fit_loadings(Sums(reads(share), due, due / 400), learned, None, 20_000_000)
    assert (np.log(bias.predict(learned, loadings)) - share * shared)[~noisy].std() < 0.005 + 0.02 * share
    weights = bias.weights_of(learned, loadings)
    assert np.median(weights[noisy]) < 0.3 and np.median(weights[~noisy]) == 1


@pytest.mark.parametrize(("freedom", "scale"), [(3, 1), (8, 0.8), (1000, 1.3)])
def test_the_tail_is_students_t(freedom, scale):
    scores = scale * np.random.default_rng(0).standard_t(freedom, 20_000)
    fitted = tails.fit_tails(tails.histograms(np.zeros(20_000, int), scores), np.full(readings.OCTAVES, 1e6))
    assert fitted.scale[0] == pytest.approx(scale, rel=0.05)
    assert fitted.heaviness[0] == pytest.approx(1 / freedom, abs=0.04)
    assert tails.log_t(scores, scale, np.array(1 / freedom)) == pytest.approx(stats.t.logpdf(scores, freedom, 0, scale))


def test_the_svm_sets_apart_what_is_far_from_most_windows_and_on_the_bad_side():
    rng, nulls = np.random.default_rng(0), np.zeros(3000, readings.NULL)
    nulls["roughness"], nulls["doubt"] = rng.normal(size=3000), rng.exponential(0.02, 3000)
    asked = np.zeros(6, readings.READING)
    asked["roughness"][1:3], asked["doubt"][3], asked["unrest"][4], asked["clipping"][5] = (-5, 5), 0.6, 6, 0.1
    of_nulls, suspect = trust.suspects(nulls, asked)
    assert suspect.tolist() == [False, False, True, True, True, True] and 0 < of_nulls.mean() < 0.12


def test_junction_fragments_follow_a_mixture_of_negative_binomials():
    counts = np.arange(400)
    plain, hidden = stats.nbinom.pmf(counts, 8, 8 / (8 + 12)), stats.nbinom.pmf(counts, 1, 1 / (1 + 6))
    assert np.exp(library.count_likelihood(counts, np.array(12.0))) == pytest.approx(0.9 * plain + 0.1 * hidden)


def test_long_chimeras_tell_how_few_short_ones_to_expect():
    lengths = np.random.default_rng(0).integers(1, 1 << 26, 20_000)
    calls = new_calls(np.zeros(20_001, int), np.r_[lengths, 5000])
    calls["fragments"] = 1
    found = lookalikes.look_alikes(
        calls, np.ones(len(calls)), lookalikes.count_by_class(calls[:0], np.zeros(0)), 1 << 26
    )
    assert found[-1] == pytest.approx(20_000 * 4096 / (1 << 26), rel=0.5)


def test_overlapping_events_each_get_their_own_step():
    calls = new_calls(np.array([0, 2000, 7000]), np.array([10_000, 3000, 16_000]))
    calls["kind"], calls["fragments"], steps = [TANDEM, DELETION, DELETION], 9, np.array([1, -0.5, -0.5])
    depth = 1 + sum(
        step * (np.arange(16_000) >= c["start"]) * (np.arange(16_000) < c["end"])
        for step, c in zip(steps, calls, strict=True)
    )
    found = np.zeros(3, readings.READING)
    found["joined"], found["offset"], found["end_offset"] = True, calls["start"], calls["end"]
    found["expected"], found["observed"] = (
        calls["end"] - calls["start"],
        [depth[c["start"] : c["end"]].sum() for c in calls],
    )
    context = selection.context_of(found, np.ones(3, bool), selection.overlaps_of(calls, found, np.ones(3, bool)))
    assert found["observed"] / found["expected"] - context.background == pytest.approx(steps, abs=0.01)
    assert context.around == pytest.approx([1, 2, 1], abs=0.01)


@given(seeds, st.integers(3, 30))
def test_segments_are_the_shortest_call_at_each_base(seed, most):
    rng, genome = np.random.default_rng(seed), genome_of(a=950, b=300)
    starts = rng.integers(700, size=6)
    calls = new_calls(starts, starts + rng.choice(np.arange(1, 250), 6, replace=False))
    calls["copies"], calls["fraction"] = np.arange(3, 9), 1
    expected = np.full(1300, 2)
    for call in calls[np.argsort(calls["start"] - calls["end"])]:
        expected[call["start"] : call["end"]] = call["copies"]
    assert mean_over(calls, calls["copies"], 2, np.array([100]), np.array([800]))[0] == pytest.approx(
        expected[100:800].mean()
    )
    expected[1100:1200] = tiling.NO_DATA
    segments = tiling.tile(genome, all_autosomes(np.ones(2, bool), 2), calls, np.array([500]), np.array([[1100, 1200]]))
    assert np.repeat(segments["copies"], segments["end"] - segments["start"]).tolist() == [
        *expected[:950],
        *expected[1000:],
    ]
    fewer = tiling.thinned(segments, genome, most)
    assert 0 < len(fewer) <= most and (fewer["start"][1:] >= fewer["end"][:-1]).all()


@pytest.mark.parametrize(
    ("x", "y", "stated", "is_tumour", "sex", "sets", "note"),
    [
        (2, 0.2, None, False, "female", (2, 0), ""),
        (1, 0.95, None, False, "male", (1, 1), ""),
        (1.3, 0.7, None, False, "male", (1, 1), "a mixture"),
        (1, 0.4, None, False, "male", (1, 1), "Y is lost in 60%"),
        (1, 0, None, False, "female", (2, 0), "one X and no Y"),
        (1, 0, None, True, "", (1, 0), "one X and no Y"),
        (1, 0, "male", False, "male", (1, 0), "Y is lost"),
        (2, 0, "male", False, "male", (2, 0), "stated as male"),
        (1, None, None, False, "male", (1, 0), ""),
    ],
)
def test_sex_comes_from_both_dosages(x, y, stated, is_tumour, sex, sets, note):
    found = sexes.read_sex(x, y, stated, sexes.XY, is_tumour=is_tumour)
    assert (found.sex, (found.major, found.minor)) == (sex, sets)
    assert found.note.startswith(note) and bool(found.note) == bool(note)


def test_size_overrules_a_name_and_the_user_overrules_both():
    genome = genome_of(A=10**6, C=600_000, chrM=16_000, A_alt=200_000, X=900_000, other=500_000)
    assert roles_of(genome).skipped.tolist() == [False, False, True, True, False, False]
    told = roles_of(genome, x="other", skip="a", autosomes="X, A_alt")
    assert (told.major, told.autosomes.tolist()) == (5, [False, True, False, True, True, False])
    with pytest.raises(CnvscaleError, match="skip_contigs: there is no contig 'B'"):
        roles_of(genome, skip="B")


def calls_with(changes, size=10**7, background=1.0):
    calls = new_calls(np.zeros(len(changes), int), np.full(len(changes), size))
    calls["change"], calls["change_error"], calls["normal_copies"], calls["background"] = changes, 0.01, 2, background
    calls["kind"] = np.where(np.array(changes) > 0, GAIN, DELETION)
    return calls


@given(st.floats(0.1, 0.85))
def test_purity_is_the_spacing_and_copies_are_those_of_the_tumour_cells(share):
    calls = calls_with(share * np.array([-1, -1, 1, 1, 1, 2, -1, 3]))
    found = purity.estimate_purity(calls, calls[:0], 2, declared=False)
    assert found.low <= share * 1.02 and found.value == pytest.approx(share, rel=0.03)
    calls, _ = copies.with_copies(calls, found.value)
    assert calls["copies"].tolist() == [1, 1, 3, 3, 3, 4, 1, 5]
    assert purity.estimate_purity(calls[:3], calls[:0], 2, declared=False) == purity.Purity(1.0)


def test_the_sum_over_paths_is_that_over_every_path():
    blocks = np.zeros(4, [("contig", int), ("ratio", float), ("error", float)])
    blocks["contig"], blocks["ratio"], blocks["error"] = [0, 0, 0, 1], [1, 1.1, 1.08, 0.9], 0.03
    total = 0
    for offset, path in itertools.product(faint._OFFSETS, itertools.product(range(5), repeat=4)):
        steps, shares = 0.1 * (faint._CHANGES[list(path)] + offset), faint._SHARES[list(path)]
        shares[1:3] = 0.1 * shares[1:3] + 0.9 * (np.diff(path)[:2] == 0)
        total += np.prod(shares * stats.t.pdf(blocks["ratio"], 6, 1 + steps, np.hypot(0.03, 0.025 * steps)))
    assert faint.block_likelihoods(blocks, np.array([0.2]), 2)[0] == pytest.approx(np.log(total))


@given(seeds)
def test_sites_do_not_depend_on_the_order_of_calls(seed):
    rng = np.random.default_rng(seed)
    starts = np.repeat([10_000, 50_000, 51_000], 15) + rng.integers(-2, 3, 45) * 100
    calls = new_calls(starts, starts + np.repeat([3000, 20_000, 2000], 15) + rng.integers(-2, 3, 45) * 100)
    calls["quality"], calls["start_range"], calls["end_range"] = rng.integers(10, 13, 45), (-200, 200), (-200, 200)
    merged = sites.merge_sites(calls)
    assert len(merged) == 3
    assert (sites.merge_sites(rng.permutation(calls)) == merged).all()


@pytest.mark.parametrize(
    ("shared", "true"),
    [
        (0.6, [2] * 20),
        (1.45, [2] * 20),
        (1, [1] * 16 + [2] * 4),
        (1, [0] * 12 + [1] * 6 + [2] * 2),
        (1.3, [1] * 6 + [2] * 14),
    ],
)
def test_a_shared_bias_is_told_from_a_common_variant(shared, true):
    found = np.zeros((20, 1), measures.MEASURE)
    found["precision"], found["normal_copies"], found["background"] = 400, 2, 1
    found["ratio"][:, 0] = np.random.default_rng(0).poisson(200 * shared * np.array(true)) / 400
    table = genotypes.genotype(found, new_calls(np.array([0]), np.array([5000])), np.ones(20, bool), shared_bias=True)
    assert table["copies"][:, 0].tolist() == true

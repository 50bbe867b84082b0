"""The kernels and the statistics, against slow and plain versions of them."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.svm import OneClassSVM

from cnvscale import arrays
from cnvscale.config import Settings
from cnvscale.genome import Genome
from cnvscale.methods.calls import new_calls, overlapping
from cnvscale.methods.merging import merge_neighbours
from cnvscale.methods.normalise import baseline, gc, masks
from cnvscale.methods.papers import breakpoints, ocsvm, otsu
from cnvscale.methods.papers.denoise import total_variation

seeds = st.integers(0, 10**6)
intervals = st.lists(st.tuples(st.integers(0, 60), st.integers(1, 25)), max_size=8).map(
    lambda pairs: np.array([(start, start + size) for start, size in pairs], np.int64).reshape(-1, 2)
)


def random_edges(rng, size):
    return np.unique(np.r_[0, rng.integers(size, size=2), size])


@given(intervals, intervals)
def test_interval_arithmetic_agrees_with_sets(first, second):
    inside = {i for start, stop in first for i in range(start, stop)}
    merged = arrays.union(first)
    assert set(np.flatnonzero(arrays.painted(merged, 5, 70)) + 5) == inside & set(range(5, 70))
    assert arrays.covered(merged, *second.T).tolist() == [len(inside & set(range(*pair))) for pair in second]
    i, j, overlap = overlapping(new_calls(*first.T), new_calls(*second.T))
    pairs = itertools.product(enumerate(first), enumerate(second))
    expected = [(a, b, size) for (a, x), (b, y) in pairs if (size := len(set(range(*x)) & set(range(*y))))]
    assert sorted(zip(i, j, overlap, strict=True)) == expected


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=12), st.integers(1, 9))
def test_grids_and_groups_respect_contigs(lengths, size):
    genome = Genome([f"c{i}" for i in range(len(lengths))], np.array(lengths), np.zeros(len(lengths), int))
    expected = [at for start, stop in itertools.pairwise(genome.offsets) for at in range(start, stop, size)]
    assert genome.grid(0, genome.bins, size).tolist() == [*expected, genome.bins]
    edges = np.array(genome.groups(5 * size))
    assert set(edges.ravel()) <= set(genome.offsets)
    assert (edges[1:, 0] == edges[:-1, 1]).all() and (edges[0, 0], edges[-1, 1]) == (0, genome.bins)


@given(seeds, st.sampled_from([0, 0.05, 0.25, 3]))
def test_total_variation_solves_the_dual_problem(seed, penalty):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=30).round(1) + np.repeat(rng.integers(3, size=3), 10)
    edges = random_edges(rng, 30)
    found = total_variation(values, edges, penalty)
    for start, stop in itertools.pairwise(edges):
        expected = values[start:stop]
        if penalty and stop - start > 1:
            steps = np.diff(np.eye(stop - start), axis=0).T
            expected = expected - steps @ optimize.lsq_linear(steps, expected, (-penalty, penalty), "bvls").x
        assert found[start:stop] == pytest.approx(expected, abs=1e-7)


def one_sided_mean(values, window, min_weight):
    weights = np.exp(-np.cumsum(np.diff(values[:window], prepend=values[0]) ** 2))
    return np.average(values[:window][weights >= min_weight], weights=weights[weights >= min_weight])


@given(seeds, st.integers(2, 40), st.sampled_from([0, 0.3, 0.7, 1]))
def test_diff_is_the_papers(seed, window, min_weight):
    rng = np.random.default_rng(seed)
    values, edges = rng.random(120) * rng.choice([0.2, 1]), random_edges(rng, 120)
    expected = np.zeros(120)
    for start, stop in itertools.pairwise(edges):
        for i in range(start + 1, stop):
            sides = values[i:stop], values[start:i][::-1]
            expected[i] = np.subtract(*(one_sided_mean(side, window, min_weight) for side in sides))
    assert breakpoints.mean_differences(values, edges, window, min_weight) == pytest.approx(expected, abs=1e-7)


@given(seeds)
def test_t_test_and_otsu_threshold(seed):
    rng = np.random.default_rng(seed)
    samples = rng.normal(size=rng.integers(2, 9)), rng.normal(1, size=rng.integers(2, 9))
    moments = [np.array([[len(x), x.sum(), (x**2).sum()]]) for x in samples]
    assert otsu.t_test(*moments)[0] == pytest.approx(stats.ttest_ind(*samples).pvalue)

    values, weights = rng.random(12), rng.integers(1, 9, 12)

    def within(threshold):
        groups = (
            np.repeat(values, weights)[side]
            for side in np.array([[True], [False]]) == (np.repeat(values, weights) > threshold)
        )
        return sum(len(group) * group.var() for group in groups)

    assert otsu.otsu_threshold(values, weights) == min(np.sort(values)[:-1], key=within)


def test_the_normal_level_ignores_the_altered_part():
    values = np.r_[np.linspace(0.9, 1.1, 65), np.linspace(2, 9, 35)]
    assert otsu.shortest_interval_middle(values, 0.6) == pytest.approx(1, abs=0.02)
    noisy = np.random.default_rng(0).normal(1, 0.02, 400)
    for altered in [0.5] * 200, [1.5] * 200, [0.7] * 110 + [1.3] * 110:
        assert baseline.normal_level(noisy * np.r_[altered, np.ones(400 - len(altered))]) == pytest.approx(1, abs=0.02)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40))
def test_merging_ends_with_no_cheap_pair_and_loses_nothing(values):
    sums = np.column_stack([values, np.ones(len(values))])

    def cost(first, second):
        return np.abs(first[:, 0] / first[:, 1] - second[:, 0] / second[:, 1])

    heads, merged = merge_neighbours(sums, np.zeros(len(values)), cost, 1.5)
    assert (cost(merged[:-1], merged[1:]) >= 1.5).all()
    assert (merged == np.add.reduceat(sums, heads)).all()


def test_the_grid_gives_the_svms_own_verdict():
    rng = np.random.default_rng(0)
    ratio, mapq = rng.normal(1, 0.1, 1400), rng.normal(50, 6, 1400)
    fitted = ocsvm.fit_outliers(ratio, mapq, Settings())
    features = (np.column_stack([ratio, mapq]) - fitted.centre) / fitted.spread
    scores = OneClassSVM(nu=0.5, gamma=0.5).fit(features).decision_function(features)
    assert np.mean(fitted.outlying[fitted.cells(ratio, mapq)] == (scores < np.quantile(scores, 0.15))) > 0.99


def test_rough_regions_need_two_bins_and_span_gaps_of_two():
    outlying = np.ones((321, 321), bool)
    outlying[140:181] = False
    ratio = 1 + np.array([1, 0, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 1, 1, 1, 1, -1, -1]) * 0.5
    model = ocsvm.Outliers(np.array([1, 60]), np.array([0.1, 5]), outlying)
    found = ocsvm.rough_regions(ratio, np.full(19, 60.0), np.array([0, 15, 19]), model, Settings())
    assert sorted(found.tolist()) == [[4, 10], [13, 15], [15, 17], [17, 19]]


@given(seeds)
def test_bins_are_classified_as_defined(seed):
    rng = np.random.default_rng(seed)
    reads = rng.poisson(6, 200).astype(np.int32)
    ambiguous = rng.binomial(reads, np.repeat(rng.choice([0, 0.3, 1], 10), 20)).astype(np.int32)
    percent = np.where(rng.random(200) < 0.02, masks.NO_GC, rng.integers(101, size=200)).astype(np.uint8)
    percent[50 : 50 + rng.choice([0, 5, 95, 96])] = masks.NO_GC
    edges, weights = random_edges(rng, 200), masks.fragment_weights(100, 300, 100)
    state, gc_class = masks.classify_bins(reads, ambiguous, percent, edges, weights, 6.0)
    half, contig = len(weights) // 2, np.searchsorted(edges, np.arange(200), side="right")
    known, gaps = percent != masks.NO_GC, np.zeros(200, bool)
    for _, run in itertools.groupby(range(200), lambda i: (known[i], contig[i])):
        run = list(run)
        gaps[run] = not known[run[0]] and (len(run) >= 16 * 2 * half or run[0] in edges or run[-1] + 1 in edges)
    reads, ambiguous = reads * known, ambiguous * known
    for i in range(200):
        around, near = np.arange(i - 2 * half, i + 2 * half + 1), slice(i - half, i + half + 1)
        if not known[i]:
            assert state[i] == masks.GAP
        elif around[0] < 0 or around[-1] >= 200 or np.ptp(contig[around]) or gaps[around].any():
            assert state[i] == masks.EDGE
        else:
            doubtful = ambiguous[i - 1 : i + 2].sum() > max(reads[i - 1 : i + 2].sum(), 9) / 4
            assert state[i] == (masks.AMBIGUOUS if doubtful else masks.USABLE)
            assert abs(gc_class[i] - np.average(percent[near], weights=weights * known[near])) <= 0.5


def test_the_gc_curve_holds_when_copy_number_follows_gc_and_says_where_it_ends():
    rng = np.random.default_rng(0)
    window = np.arange(200_000) // 1000
    gc_class = np.rint(rng.normal(np.where(window < 100, 38, 46), 6)).astype(np.uint8)
    truth = np.exp(-(((np.arange(101) - 42) / 25) ** 2))
    curve = gc.fit_curve(rng.poisson(20 * truth[gc_class] * np.where(window < 100, 1, 1.5)), gc_class, window)
    assert (curve / curve[42])[24:61] == pytest.approx(truth[24:61], rel=0.05)
    assert not curve[:12].any() and not curve[72:].any()

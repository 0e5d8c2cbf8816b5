"""GA-SVDD against brute force and general solvers."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn.metrics.pairwise import rbf_kernel

import bearingbench as bb
from bearingbench_plugins.common.inversions import count_inversions
from bearingbench_plugins.detectors.svdd import search
from bearingbench_plugins.detectors.svdd.detectors import GaSvdd, Svdd
from bearingbench_plugins.detectors.svdd.kernel import Centre, compute_support_weights
from bearingbench_plugins.detectors.svdd.objectives import Monotonicity, Separation

NAMES = ["std-frequency", "rms"]


def simulate_degradation(count, seed=0):
    rng = np.random.default_rng(seed)
    healthy = np.c_[np.linspace(0, 1, count), np.zeros(count)] + rng.normal(0, 0.1, (count, 2))
    return healthy, rng.normal(2, 0.3, (30, 2))


def make_windows(features, names=NAMES):
    return bb.Windows(1, features=features, feature_names=names)


def compute_reference_distances(rows, healthy, weights):
    gram = rbf_kernel(healthy, gamma=0.5)
    return 1 - 2 * rbf_kernel(rows, healthy, gamma=0.5) @ weights + weights @ gram @ weights


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 600), st.integers(1, 2000), st.sampled_from([np.float32, np.float64]))
def test_count_inversions_equals_brute_force(length, levels, dtype):
    series = (
        np.random.default_rng(length).integers(-levels, levels, (3, length)).astype(dtype) * -0.5
    )
    before, after = (series[:, index] for index in np.triu_indices(length, 1))
    assert (
        count_inversions(series).tolist()
        == ((before > after).sum(1) + (before == after).sum(1) / 2).tolist()
    )


def test_count_inversions_matches_kendall_tau_on_a_long_series():
    series = np.random.default_rng(0).normal(np.linspace(0, 1, 300_000))
    pairs = len(series) * (len(series) - 1) / 2
    tau = stats.kendalltau(np.arange(len(series)), series).statistic
    assert count_inversions(series[None])[0] == pytest.approx(pairs * (1 - tau) / 2, abs=0.5)


@pytest.mark.parametrize("c", [1, 0.3, 0.25, 0.07, 0.01])
def test_boundary_equals_the_linear_program_solution(c):
    healthy, faults = simulate_degradation(100)
    detector = GaSvdd(C=c, generations=5)
    detector.fit(make_windows(healthy), make_windows(faults))
    distances = detector.score(make_windows(healthy))
    alpha = optimize.linprog(-distances, A_eq=np.ones((1, 100)), b_eq=[1], bounds=(0, c)).x
    assert compute_support_weights(distances, c) == pytest.approx(alpha, abs=1e-9)
    assert detector.boundary == pytest.approx(distances[alpha > 1e-9].mean())


def test_indicator_and_objectives_equal_the_equations_of_the_paper():
    healthy, faults = simulate_degradation(200)
    vertices, vertex_weights, weights = (
        np.array([[3, 50, 199]]),
        np.array([[0.2, 0.5, 0.3]]),
        np.zeros(200),
    )
    weights[vertices] = vertex_weights
    expected = compute_reference_distances(healthy, healthy, weights)
    assert Centre.from_weights(healthy, weights, 1).compute_distances(healthy) == pytest.approx(
        expected
    )
    mean_fault_distance = compute_reference_distances(faults, healthy, weights).mean()
    assert Separation(healthy, faults, 1)(vertices, vertex_weights)[0] == pytest.approx(
        mean_fault_distance
    )
    within_runs = count_inversions(expected.reshape(2, 100)).sum()
    trend = Monotonicity(healthy, np.arange(200) // 100, 1)
    assert trend(vertices, vertex_weights)[0] == pytest.approx(-within_runs, abs=1)


@pytest.mark.parametrize("count", [300, 2000])
@pytest.mark.parametrize("seed", range(3))
def test_separation_search_reaches_its_known_optimum(count, seed):
    healthy, faults = simulate_degradation(count, seed)
    least_similar = rbf_kernel(healthy, faults, gamma=0.5).sum(1).argmin()
    objective = Separation(healthy, faults, 1)
    for weights in (
        search.run_genetic_search(objective, 50, 100, seed),
        search.find_best_vertex(objective),
    ):
        assert weights[least_similar] == pytest.approx(1)


@pytest.mark.parametrize("solver", ["ga", "greedy"])
def test_ga_svdd_rises_with_age_where_classic_svdd_does_not(solver):
    healthy, faults = simulate_degradation(500)
    ga_svdd, classic = GaSvdd(solver=solver), Svdd()
    ga_svdd.fit(make_windows(healthy), make_windows(faults))
    classic.fit(make_windows(healthy))
    trends = [
        stats.spearmanr(range(500), d.score(make_windows(healthy))).statistic
        for d in (ga_svdd, classic)
    ]
    assert trends[0] > 0.9 > 0.3 > abs(trends[1])
    assert ga_svdd.centre.weights.sum() == pytest.approx(1)
    assert (ga_svdd.score(make_windows(faults)) > ga_svdd.boundary).all()


def test_classic_svdd_solves_its_quadratic_program():
    healthy = simulate_degradation(40)[0]
    detector = Svdd(C=0.15)
    detector.fit(make_windows(healthy))
    scaled = (healthy - healthy.min(0)) / np.ptp(healthy, axis=0)
    gram = rbf_kernel(scaled, gamma=0.5)
    alpha = optimize.minimize(
        lambda a: a @ gram @ a,
        np.full(40, 1 / 40),
        bounds=[(0, 0.15)] * 40,
        constraints=optimize.LinearConstraint(np.ones(40), 1, 1),
        tol=1e-12,
    ).x
    expected = compute_reference_distances(scaled, scaled, alpha)
    assert detector.score(make_windows(healthy)) == pytest.approx(expected, abs=1e-4)
    on_sphere = (alpha > 1e-4) & (alpha < 0.15 - 1e-4)
    assert detector.boundary == pytest.approx(expected[on_sphere].mean(), abs=1e-4)


def test_selection_takes_the_most_monotonic_and_the_most_separating_feature():
    rng, names = np.random.default_rng(0), ["rms", "noise", "falling", "jumping"]
    healthy, faults = rng.normal(size=(200, 4)), rng.normal([0, 0, 0, 9], size=(20, 4))
    healthy[:, 2] -= np.linspace(0, 5, 200)
    for given_faults, second in ((faults, "jumping"), (faults[:0], "rms")):
        detector = GaSvdd(features="select", generations=1)
        detector.fit(make_windows(healthy, names), make_windows(given_faults, names))
        assert detector.exhibit()["features"] == ["falling", second]
    assert "coef is 1" in detector.note


def test_fifty_thousand_windows_need_no_kernel_matrix():
    healthy, faults = simulate_degradation(50_000)
    detector = GaSvdd()
    tracemalloc.start()
    detector.fit(make_windows(healthy), make_windows(faults))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500e6
    assert stats.spearmanr(range(50_000), detector.score(make_windows(healthy))).statistic > 0.9


def test_rows_that_used_faults_are_marked_and_ranked_by_their_own_boundary(project):
    protocol = '[protocol]\nsplits = ["half-faults", "forward"]\nrules = ["own"]'
    project.write_benchmark(["ga-svdd", "rms"], chains='["statistics"]', more=protocol)
    run = project.run_benchmark()
    leaderboard = run.leaderboard.set_index(["split", "detector"])
    assert leaderboard.index[leaderboard.used_faults].tolist() == [("half-faults", "ga-svdd")]
    assert leaderboard.rule["forward"].to_dict() == {"ga-svdd": "own", "rms": "single"}
    assert "ga-svdd †" in run.markdown
    assert (
        "coef is 1"
        in run.results.query("split == 'forward' and detector == 'ga-svdd'").message.iloc[0]
    )

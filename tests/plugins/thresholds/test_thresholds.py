"""The built-in thresholds against independent calculations."""

import json
import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bearingbench as bb
from bearingbench_plugins.thresholds import (
    Conformal,
    Cusum,
    Ewma,
    Margin,
    Percentile,
    Pot,
    Sigma,
    Tracking,
)
from bearingbench_plugins.thresholds.tail import fit_pareto

RUNNING_THRESHOLDS = [Ewma(), Cusum(), Tracking(), Tracking(baseline=7, lag=1)]
ALL_THRESHOLDS = [Percentile(), Margin(), Sigma(), Conformal(), Pot(), *RUNNING_THRESHOLDS]
CALIBRATION = np.random.default_rng(0).lognormal(size=250)
SCORES = np.random.default_rng(1).lognormal(np.linspace(0, 3, 613) ** 2 / 2)


def get_class_name(threshold):
    return type(threshold).__name__


def get_distribution_name(distribution):
    return distribution.dist.name


def compute_statistic(threshold, scores, calibration=CALIBRATION, percentile=99):
    if hasattr(threshold, "statistic"):
        return threshold.statistic(scores, calibration, percentile)
    return scores


def compute_alarms(threshold, scores, calibration=CALIBRATION, percentile=99):
    limit = threshold.limit(calibration, percentile)
    return compute_statistic(threshold, scores, calibration, percentile) > limit


def compute_expected_margin(scores, percentile, k):
    return (1 + k) * np.percentile(scores, percentile) - k * np.median(scores)


@pytest.mark.parametrize("score_count", [1, 2, 3, 100, 101, 250])
def test_percentile_and_margin_limits_equal_numpy(score_count):
    scores = CALIBRATION[:score_count]
    for percentile in (50, 90, 95, 99, 99.9, 100):
        assert Percentile().limit(scores, percentile) == np.percentile(scores, percentile)
        expected_margin = compute_expected_margin(scores, percentile, k=3)
        assert Margin().limit(scores, percentile) == pytest.approx(expected_margin)


def test_sigma_limit_has_z_score_of_k():
    limit = Sigma(k=2).limit(CALIBRATION, 99)
    assert stats.zmap([limit], CALIBRATION, ddof=1) == pytest.approx(2)


@pytest.mark.parametrize("score_count", [99, 199, 249, 250])
def test_conformal_alarms_when_p_value_is_at_most_nominal_rate(score_count):
    calibration = CALIBRATION[:score_count]
    descending_ranks = 1 + (calibration >= SCORES[:, None]).sum(axis=1)
    for percentile in (80, 95, 99):
        expected = 100 * descending_ranks <= (100 - percentile) * (score_count + 1)
        assert (compute_alarms(Conformal(), SCORES, calibration, percentile) == expected).all()


@pytest.mark.parametrize("shape", [-0.4, 0, 0.3])
def test_fit_pareto_recovers_parameters_of_scipy_sample(shape):
    peaks = np.sort(stats.genpareto(shape, scale=2).rvs(50_000, random_state=0))
    assert fit_pareto(peaks) == pytest.approx((shape, 2), abs=0.03)


def test_pot_limit_is_quantile_of_scipy_distribution():
    location, *tail_scores = np.sort(CALIBRATION)[-26:]
    peaks = tail_scores - location
    mean, l_scale = stats.lmoment(peaks, order=[1, 2])
    shape, scale = fit_pareto(peaks)
    tail = stats.genpareto(shape, location, scale)
    assert tail.mean() - location == pytest.approx(mean)
    assert tail.expect(lambda x: x * (2 * tail.cdf(x) - 1)) == pytest.approx(l_scale, rel=1e-5)
    for percentile in (95, 99, 99.9):
        alarm_probability = tail.sf(Pot().limit(CALIBRATION, percentile)) * 26 / 251
        assert alarm_probability == pytest.approx(1 - percentile / 100)


@pytest.mark.parametrize(
    "distribution", [stats.norm(), stats.t(3), stats.lognorm(1)], ids=get_distribution_name
)
def test_false_alarm_rate_is_nominal_on_independent_scores(distribution):
    repetition_count, score_count = 50, 4999
    calibrations = distribution.rvs((repetition_count, score_count), random_state=0)
    for threshold, nominal_rate in product([Percentile(), Conformal(), Pot()], [0.05, 0.01]):
        limits = [threshold.limit(scores, 100 - 100 * nominal_rate) for scores in calibrations]
        standard_error = np.sqrt(nominal_rate / (repetition_count * score_count))
        rate = distribution.sf(limits).mean()
        assert rate == pytest.approx(nominal_rate, abs=3 * standard_error), threshold


def test_ewma_statistic_and_limit_equal_pandas():
    def compute_expected(scores):
        return pd.Series(scores).ewm(alpha=0.3, adjust=False).mean().to_numpy()

    threshold = Ewma(weight=0.3)
    assert compute_statistic(threshold, SCORES) == pytest.approx(compute_expected(SCORES))
    expected_limit = np.percentile(compute_expected(CALIBRATION), 95)
    assert threshold.limit(CALIBRATION, 95) == pytest.approx(expected_limit)


def test_cusum_statistic_and_limit_equal_page_recursion():
    reference = CALIBRATION.mean() + CALIBRATION.std(ddof=1) / 2

    def compute_expected(scores):
        sums = [0]
        for score in scores:
            sums.append(max(0, sums[-1] + score - reference))
        return sums[1:]

    assert compute_statistic(Cusum(), SCORES) == pytest.approx(compute_expected(SCORES))
    expected_limit = np.percentile(compute_expected(CALIBRATION), 95)
    assert Cusum().limit(CALIBRATION, 95) == pytest.approx(expected_limit)


@pytest.mark.parametrize(("baseline", "lag"), [(100, 20), (7, 1), (10, 33)])
def test_tracking_statistic_equals_naive_implementation(baseline, lag):
    scores = SCORES * np.where(np.arange(len(SCORES)) % 100 > 95, 100, 1)
    limits = []
    for start in range(0, len(scores), lag):
        # One flag per score: "x" for an alarm, and "E" for an alarm of a possible event.
        flags = "".join(np.where(scores[: max(0, start - lag)] > limits[:-lag], "x", "."))
        flags = re.sub("x{3,}|x+$", lambda event: "E" * len(event[0]), flags)
        accepted = [score for score, flag in zip(scores, flags, strict=False) if flag != "E"]
        baseline_scores = [*CALIBRATION, *accepted][-baseline:]
        limits += [compute_expected_margin(baseline_scores, 99, k=0.5)] * lag
    assert set(flags) == set(".xE")
    assert len(set(limits)) > 3
    expected = scores - limits[: len(scores)]
    assert compute_statistic(Tracking(baseline, lag), scores) == pytest.approx(expected)


def test_tracking_ignores_slow_drift_and_keeps_alarming_after_step():
    noise = np.random.default_rng(0).normal(size=3250)
    calibration = noise[:250]
    scores = noise[250:] + np.linspace(0, 6, 3000) + 10 * (np.arange(3000) >= 2500)
    tracking_alarms = compute_alarms(Tracking(), scores, calibration)
    fixed_alarms = compute_alarms(Margin(k=0.5), scores, calibration)
    assert tracking_alarms[:2500].mean() < 0.02
    assert fixed_alarms[:2500].mean() > 0.2
    assert tracking_alarms[2500:].all()


@pytest.mark.parametrize("threshold", RUNNING_THRESHOLDS, ids=repr)
def test_resume_statistic_in_pieces_equals_statistic_of_the_whole(threshold):
    state = None
    pieces = []
    for scores in np.split(SCORES, [0, 1, 8, 20, 21, 21, 100, 333, 600]):
        piece, state = threshold.resume_statistic(scores, CALIBRATION, 99, state)
        state = json.loads(json.dumps(state))
        pieces.append(piece)
    assert np.array_equal(np.concatenate(pieces), threshold.statistic(SCORES, CALIBRATION, 99))


@pytest.mark.parametrize("threshold", RUNNING_THRESHOLDS, ids=get_class_name)
def test_running_statistic_does_not_depend_on_later_scores(threshold):
    statistic = compute_statistic(threshold, SCORES).tolist()
    for length in (0, 1, 19, 20, 40, 41, 140, 141, 333, 612):
        assert compute_statistic(threshold, SCORES[:length]).tolist() == statistic[:length]
        for later_score in (-1e9, 1e9):
            modified = np.where(np.arange(len(SCORES)) < length, SCORES, later_score)
            assert compute_statistic(threshold, modified)[:length].tolist() == statistic[:length]


@pytest.mark.parametrize("threshold", ALL_THRESHOLDS, ids=get_class_name)
def test_constant_calibration_alarms_only_above_the_constant(threshold):
    constants = (0.0, 0.1, -1e9 / 7, np.float32(0.3))
    for percentile, constant, score_count in product((50, 99, 100), constants, (1, 3, 250)):
        scores = np.full(300, constant)
        calibration = scores[:score_count]
        assert not compute_alarms(threshold, scores, calibration, percentile).any()
        assert compute_alarms(threshold, scores + 1, calibration, percentile).all()


@pytest.mark.parametrize("threshold", ALL_THRESHOLDS, ids=get_class_name)
def test_tied_or_short_calibration_separates_low_from_high_scores(threshold):
    tied = [np.arange(250.0) % 2, np.repeat([0.0, 1], [235, 15]), CALIBRATION.round()]
    calibrations = [*tied, CALIBRATION[:3], CALIBRATION[:20], CALIBRATION]
    for percentile, calibration in product((50, 99, 100), calibrations):
        low_scores = np.full(30, calibration.min())
        high_scores = np.full(30, 100 * calibration.max())
        assert not compute_alarms(threshold, low_scores, calibration, percentile).any()
        assert compute_alarms(threshold, high_scores, calibration, percentile).all()


@pytest.mark.parametrize(
    "threshold", [Percentile(), Margin(), Conformal(), Pot()], ids=get_class_name
)
@pytest.mark.parametrize("distribution", [stats.uniform(), stats.t(2)], ids=get_distribution_name)
def test_limit_rises_with_percentile_until_no_score_alarms(threshold, distribution):
    percentiles = (50, 85, 89.5, 90, 95, 99, 99.999, 100)
    for scores in distribution.rvs((20, 250), random_state=0):
        limits = [threshold.limit(scores, percentile) for percentile in percentiles]
        assert limits == sorted(limits)
        assert scores.max() <= limits[-1] < np.inf


@pytest.mark.parametrize(
    ("threshold_class", "name", "value"),
    [
        (Margin, "k", -1),
        (Sigma, "k", np.nan),
        (Cusum, "k", np.inf),
        (Pot, "tail", 10),
        (Ewma, "weight", 0),
        (Tracking, "lag", 0),
        (Tracking, "baseline", 1),
    ],
)
def test_threshold_rejects_parameter_out_of_range(threshold_class, name, value):
    with pytest.raises(bb.InputError, match=f"{name} must be"):
        threshold_class(**{name: value})

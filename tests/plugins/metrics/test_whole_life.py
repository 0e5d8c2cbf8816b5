"""The health-indicator metrics, MCC and VUS-PR, against independent implementations."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as sklearn_metrics

import bearingbench as bb
from bearingbench_plugins.metrics import alarms, health_indicator, vus

METRICS = (
    "trendability monotonicity robustness prognosability first-prediction-time "
    "first-prediction-hours mcc vus-pr"
).split()


def make_outcome(score, faulty=None):
    score = np.asarray(score, float)
    faulty = np.zeros(len(score), bool) if faulty is None else faulty
    life = bb.Life(score, np.arange(len(score)), faulty, np.ones(len(score), bool))
    return bb.Outcome(faulty, score, life=life, lives=[life, life])


def compute_brute_force_vus_pr(score, faulty, max_buffer):
    """Evaluate each buffer and threshold separately, from the definition."""
    positions = np.arange(len(score))
    runs = [list(run) for key, run in itertools.groupby(positions, faulty.__getitem__) if key]
    distances = np.array([np.abs(positions[:, None] - run).min(axis=1) for run in runs])
    thresholds = np.sort(score)[::-1][np.linspace(0, len(score) - 1, 250).astype(int)]
    total = 0
    for buffer in range(max_buffer + 1):
        is_near = distances <= buffer // 2
        soft_label = np.sqrt(is_near * (1 - distances / max(buffer, 1))).sum(axis=0).clip(max=1)
        ranges = [is_near[0]]
        for mask in is_near[1:]:
            ranges.append(ranges.pop() | mask if (ranges[-1] & mask).any() else mask)
        previous_recall = 0
        for threshold in dict.fromkeys(thresholds):
            alarm = score >= threshold
            label = np.where(faulty, 1, soft_label * alarm)
            recall = min(label @ alarm / ((faulty.sum() + label.sum()) / 2), 1)
            recall *= np.mean([alarm[mask].any() for mask in ranges])
            total += (recall - previous_recall) * (label @ alarm) / alarm.sum()
            previous_recall = recall
    return total / (max_buffer + 1)


@pytest.mark.parametrize("seed", range(8))
def test_vus_pr_equals_brute_force_with_ties_and_several_ranges(seed):
    rng = np.random.default_rng(seed)
    faulty = np.repeat(rng.permutation(20) < 6, rng.integers(1, 6, 20))
    score = (rng.normal(size=len(faulty)) + faulty).round(1)
    actual = vus.compute_vus_pr(make_outcome(score, faulty), max_buffer=11)
    assert actual == pytest.approx(compute_brute_force_vus_pr(score, faulty, 11))
    without_buffer = vus.compute_vus_pr(make_outcome(score, np.sort(faulty)), max_buffer=0)
    expected = sklearn_metrics.average_precision_score(np.sort(faulty), score)
    assert without_buffer == pytest.approx(expected)


def test_vus_pr_equals_the_value_of_tsb_ad():
    index = np.arange(600)
    faulty = ((index >= 200) & (index < 230)) | (index >= 520)
    score = np.sin(index * 1.7) + 0.8 * faulty
    # From `generate_curve(faulty, score, 100)` of TSB-AD 1.5.
    assert vus.compute_vus_pr(make_outcome(score, faulty)) == pytest.approx(0.6789333959)


def test_mcc_equals_scikit_learn_for_every_small_input():
    faulty = np.array([False, False, False, True, True])
    for alarm in map(np.array, itertools.product([False, True], repeat=5)):
        actual = alarms.compute_mcc(bb.Outcome(faulty, alarm * 1.0, alarm))
        assert actual == pytest.approx(sklearn_metrics.matthews_corrcoef(faulty, alarm))
    assert alarms.compute_mcc(bb.Outcome(faulty[:3], alarm[:3], alarm[:3])) is None


@pytest.mark.parametrize("smoothing", [1, 2, 5, 30])
def test_smoothed_metrics_equal_rolling_means_of_pandas(smoothing):
    score = pd.Series(np.random.default_rng(0).normal(size=40).cumsum())
    outcome = make_outcome(score)
    steps = score.rolling(smoothing).mean().diff().dropna()
    expected = abs((steps > 0).sum() - (steps < 0).sum()) / len(steps)
    assert health_indicator.compute_monotonicity(outcome, smoothing) == pytest.approx(expected)
    trend = score.rolling(smoothing, center=True, min_periods=1).mean()
    expected = np.exp(-((score - trend) / score).abs()).mean()
    assert health_indicator.compute_robustness(outcome, smoothing) == pytest.approx(expected)


def test_constant_score_has_no_trend_and_no_prognosability():
    outcome = make_outcome(np.zeros(9))
    assert health_indicator.compute_trendability(outcome) == 0
    assert health_indicator.compute_monotonicity(outcome) == 0
    assert health_indicator.compute_robustness(outcome) == 1
    assert health_indicator.compute_prognosability(outcome) is None


def run_simulation(directory, protocol):
    dataset = {"use": "sim-rolling", "bearings": 3, "snapshots": 60, "samples": 768, "window": 256}
    benchmark = {
        "datasets": [dataset],
        "detectors": ["rms"],
        "metrics": METRICS,
        "protocol": {"percentiles": [99], **protocol},
    }
    return bb.run(benchmark, out=directory, debug=True, report=False, progress=False)


def compute_expected_prognosability(lives):
    first, final = np.array([life["score"].iloc[[0, -1]] for life in lives]).T
    return np.exp(-stats.tstd(final) / np.abs(final - first).mean())


@pytest.mark.parametrize(("decision", "split"), [("window", "grouped"), ("snapshot", "forward")])
def test_run_computes_each_metric_from_the_bearing_s_own_scores(tmp_path, decision, split):
    run = run_simulation(tmp_path / "out", {"decision": decision, "splits": [split]})
    values = run.results.set_index(["unit", "metric"])["value"]
    lives = []
    for unit, scores in run.scores.groupby("unit"):
        limit = np.percentile(scores["score"][scores["role"] == "calibration"], 99)
        windows = scores[scores["role"] == "evaluation"] if split == "grouped" else scores
        columns = {"score": "median", "role": "first", "label": "first"}
        snapshots = windows.groupby("time", as_index=False).agg(columns)
        life = snapshots if decision == "snapshot" else windows
        lives.append(life)
        evaluated = life[(life["role"] == "evaluation") & (life["label"] != "unclear")]
        score, faulty = evaluated["score"].to_numpy(), (evaluated["label"] == "faulty").to_numpy()
        is_alarm = (snapshots["score"] > limit) & (snapshots["role"] == "evaluation")
        event_times = snapshots["time"][is_alarm.rolling(3).sum() == 3]
        seconds = min([*event_times, life["time"].max()]) - life["time"].min()
        expected = {
            "trendability": stats.spearmanr(life["score"], life["time"]).statistic,
            "monotonicity": abs(np.sign(life["score"].diff()).mean()),
            "robustness": health_indicator.compute_robustness(make_outcome(life["score"])),
            "mcc": sklearn_metrics.matthews_corrcoef(faulty, score > limit),
            "vus-pr": vus.compute_vus_pr(make_outcome(score, faulty)),
            "first-prediction-time": seconds / np.ptp(life["time"]),
            "first-prediction-hours": seconds / 3600,
        }
        assert values[unit][list(expected)].to_dict() == pytest.approx(expected, rel=1e-5)
    assert values[:, "prognosability"].count() == 1
    expected = compute_expected_prognosability(lives)
    assert run.leaderboard["prognosability"].item() == pytest.approx(expected)


def test_prognosability_covers_only_the_bearings_of_the_table(tmp_path):
    tuned = run_simulation(tmp_path / "tuned", {"tune_on": ["sim3"]})
    lives = [life for unit, life in tuned.scores.groupby("unit") if unit != "sim3"]
    expected = compute_expected_prognosability(lives)
    assert tuned.leaderboard["prognosability"].item() == pytest.approx(expected)
    # The other run's value includes sim3, which the comparison reserves for tuning.
    untuned = run_simulation(tmp_path / "untuned", {})
    merged = bb.compare([untuned, tuned], out=tmp_path / "merged", report=False)
    values = merged.results.query("metric == 'prognosability'")["value"]
    assert values.dropna().tolist() == pytest.approx([expected])

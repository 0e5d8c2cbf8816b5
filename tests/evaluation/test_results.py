"""results.csv equals an independent computation from scores.parquet."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import config_context, metrics
from support.project import DRAW_PHASE, NOISE_SCORE, make_detector_source, save_signals

METRICS = (
    "accuracy precision recall f1 fpr balanced-accuracy auroc pauc average-precision "
    "mon1 mon2 pearson spearman false-events detected lead-time"
).split()
CELL_COLUMNS = ["dataset", "unit", "split", "preprocessor", "detector", "seed"]


def compute_rule_score(indicators, is_calibration, rule):
    """Return each window's score under `rule`. `indicators` has a column per indicator."""
    calibration = indicators[is_calibration]
    if rule == "or":
        return ((indicators - calibration.mean()) / calibration.std(ddof=0)).max(axis=1)
    if rule == "linear":
        first_mean, second_mean = calibration.mean()
        return indicators.iloc[:, 0] + first_mean / (second_mean + 1e-8) * indicators.iloc[:, 1]
    return indicators[rule] if rule in indicators else indicators.iloc[:, 0]


def compute_alarms(windows, indicators, rule, percentile):
    is_calibration = windows.role == "calibration"
    if rule == "or":
        limits = np.percentile(indicators[is_calibration], percentile, axis=0)
        return (indicators > limits).any(axis=1)
    if rule == "own":
        return windows.score > windows.boundary[0]
    return windows.score > np.percentile(windows.score[is_calibration], percentile)


def find_events(alarms):
    """Return the index of the third alarm in each sequence of three or more."""
    start = 0
    event_indexes = []
    for is_alarm, group in itertools.groupby(alarms):
        length = len(list(group))
        if is_alarm and length >= 3:
            event_indexes.append(start + 2)
        start += length
    return event_indexes


def compute_event_metrics(windows, split):
    evaluated = windows[windows.role == "evaluation"]
    life_times = evaluated.time if split == "grouped" else windows.time
    snapshots = evaluated.groupby("time")
    alarm = snapshots.alarm.mean() > 0.5
    label = snapshots.label.first()
    healthy_alarm = alarm[label == "healthy"]
    false_events = find_events(healthy_alarm)
    later_alarm = alarm[alarm.index > healthy_alarm.index.max()]
    later_events = find_events(later_alarm)
    lead_time = 0
    if later_events and not false_events:
        lead_time = (life_times.max() - later_alarm.index[later_events[0]]) / np.ptp(life_times)
    return {
        "false-events": 1000 * len(false_events) / len(healthy_alarm),
        "detected": float(bool(find_events(alarm[label == "faulty"]))),
        "lead-time": lead_time,
    }


def compute_trend_metrics(windows, split):
    is_included = (windows.role == "evaluation") | (split == "half-faults")
    healthy = windows[(windows.label == "healthy") & is_included]
    scores = healthy.sort_values(["time", "window"]).score.to_numpy()
    width = max(3, len(scores) // 50)
    starts = range(len(scores) - width + 1)
    trend = np.array([math.fsum(scores[start : start + width]) for start in starts])
    pair_signs = np.sign(trend[None] - trend[:, None])[np.triu_indices(len(trend), 1)]
    time = np.arange(len(trend))
    return {
        "mon1": abs(np.sign(np.diff(trend)).mean()),
        "mon2": (1 + pair_signs.mean()) / 2,
        "pearson": stats.pearsonr(time, trend).statistic,
        "spearman": stats.spearmanr(time, trend).statistic,
    }


def select_evaluated_windows(windows):
    evaluated = windows[(windows.role == "evaluation") & (windows.label != "unclear")]
    return evaluated, (evaluated.label == "faulty").to_numpy()


def compute_score_metrics(windows):
    evaluated, is_faulty = select_evaluated_windows(windows)
    if not is_faulty.any():
        return {}
    score = evaluated.score.to_numpy()
    return {
        "auroc": metrics.roc_auc_score(is_faulty, score),
        "pauc": metrics.roc_auc_score(is_faulty, score, max_fpr=0.1),
        "average-precision": metrics.average_precision_score(is_faulty, score),
    }


def compute_alarm_metrics(windows):
    evaluated, is_faulty = select_evaluated_windows(windows)
    alarm = evaluated.alarm.to_numpy()
    values = {"accuracy": (is_faulty == alarm).mean(), "fpr": alarm[~is_faulty].mean()}
    if is_faulty.any():
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            is_faulty, alarm, average="binary", zero_division=np.nan
        )
        values |= {
            "precision": precision,
            "recall": recall,
            "f1": f1 if alarm.any() else 0,
            "balanced-accuracy": (recall + 1 - values["fpr"]) / 2,
        }
    recall_by_state = evaluated[is_faulty].groupby("state").alarm.mean()
    return values | {f"recall{state}": recall for state, recall in recall_by_state.items()}


@config_context(skip_parameter_validation=True, assume_finite=True)
def test_every_result_equals_independent_computation_from_scores(project):
    project.write_plugin(
        make_detector_source("pair", "{'a': windows.features[:, 0], 'b': windows.features[:, 3]}")
        + make_detector_source("tied", "np.round(windows.features[:, 2] * 4)", "self.boundary = 13")
    )
    simulated = (
        '{ use = "sim-rolling", bearings = 3, snapshots = 70, window = 800, fault_rise = 0.1 }'
    )
    project.write_benchmark(
        ["pair", "tied"],
        f"{simulated}, {save_signals(project.directory / 'rig', samples=8000)}",
        more=f"""
        metrics = {METRICS}
        [protocol]
        splits = ["forward", "grouped", "shuffled", "half-faults"]
        percentiles = [90, 99]""",
    )
    project.run_benchmark()
    results = pd.read_csv(project.output_directory / "results.csv")
    results = results.fillna({"state": "", "percentile": 99})
    all_scores = pd.read_parquet(project.output_directory / "scores.parquet")
    scores_by_cell = dict(list(all_scores.groupby(CELL_COLUMNS)))
    assert set(results.rule) == {"single", "own", "a", "b", "or", "linear"}
    assert set(results.metric[results.value.notna()]) == set(METRICS)

    for cell, cell_results in results.groupby(CELL_COLUMNS):
        dataset, _, split, *_ = cell
        is_run_to_failure = dataset == "sim-rolling"
        groups = dict(list(scores_by_cell[cell].groupby("indicator", sort=False)))
        indicators = pd.DataFrame({name: rows.score.to_numpy() for name, rows in groups.items()})
        windows = next(iter(groups.values())).reset_index()
        for rule, rule_results in cell_results.groupby("rule"):
            windows["score"] = compute_rule_score(indicators, windows.role == "calibration", rule)
            threshold_free_values = compute_score_metrics(windows)
            if is_run_to_failure and split != "shuffled":
                threshold_free_values |= compute_trend_metrics(windows, split)
            for percentile, rows in rule_results.groupby("percentile"):
                windows["alarm"] = compute_alarms(windows, indicators, rule, percentile)
                expected_values = threshold_free_values | compute_alarm_metrics(windows)
                if is_run_to_failure:
                    expected_values |= compute_event_metrics(windows, split)
                for name, value in zip(rows.metric + rows.state, rows.value, strict=True):
                    expected = pytest.approx(
                        expected_values.get(name, np.nan), nan_ok=True, abs=1e-9
                    )
                    assert value == expected, (cell, rule, percentile, name)


def test_leaderboard_averages_over_seeds_then_units(project):
    project.write_plugin(
        make_detector_source("noisy", f"windows.features[:, 0] + {NOISE_SCORE} / 3", DRAW_PHASE)
    )
    project.write_benchmark(["noisy", "rms"], more="[protocol]\nseeds = [1, 2, 3]")
    run = project.run_benchmark()
    rows = run.results.query("metric == 'balanced-accuracy' and percentile == 99")
    expected_means = rows.groupby(["detector", "unit"]).value.mean().groupby("detector").mean()
    leaderboard = run.leaderboard.set_index("detector")
    assert list(leaderboard.index) == ["rms", "noisy"]
    assert leaderboard["balanced-accuracy"].to_dict() == pytest.approx(expected_means.to_dict())
    assert rows.query("detector == 'noisy'").value.nunique() > 2
    sources = run.cells.groupby("detector").source.value_counts().to_dict()
    assert sources == {("noisy", "computed"): 6, ("rms", "computed"): 2, ("rms", "shared"): 4}
    assert "cannot resolve the 99th percentile" in run.markdown


def test_unclear_as_faulty_equals_balanced_accuracy_with_relabelled_windows(project):
    project.write_benchmark(["kurtosis"])
    run = project.run_benchmark()
    for cell in run.cells.itertuples():
        rows = run.scores_of(unit=cell.unit)
        limit = np.percentile(rows.score[rows.role == "calibration"], 99)
        rows = rows[rows.role == "evaluation"]
        assert (rows.label == "unclear").any()
        expected = metrics.balanced_accuracy_score(rows.label != "healthy", rows.score > limit)
        assert cell.unclear_as_faulty == pytest.approx(expected)

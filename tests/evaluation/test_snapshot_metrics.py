"""Snapshot metrics, the delay and the AMOC curve against brute force, and against `score`."""

from itertools import groupby
from statistics import mean, median_low

import numpy as np
import pandas as pd
import pytest

import bearingbench as bb

RATE = 1000
METRICS = "fpr recall auroc confounder-alarms false-events detection-delay detection-delay-hours"
OPTIONS = {"debug": True, "report": False, "progress": False}


@bb.detector("rounded", needs="signal", trained=False)
class Rounded:
    """Its scores have many ties."""

    def score(self, windows):
        return windows.signal.std(axis=(1, 2)).round(1)


@bb.dataset("random-lives")
class RandomLives:
    """Bearings with stages, levels, snapshot lengths and intervals drawn at random."""

    time_in_seconds = True

    def __init__(self, seed: int = 0):
        self.seed = seed

    def records(self):
        rng = np.random.default_rng(self.seed)
        for unit in "abcde":
            stages = {"healthy": rng.integers(15, 50), "unclear": rng.integers(4)}
            stages["faulty"] = rng.integers(1, 14)
            labels = np.repeat(list(stages), list(stages.values())).tolist()
            labels.insert(rng.integers(8, len(labels)), "confounder")
            levels = np.repeat(rng.uniform(1, 2, len(labels)), 3)
            times = np.cumsum(rng.integers(1, 9000, len(labels)))
            for index, label in enumerate(labels):
                level = levels[index] + (label != "healthy") * rng.uniform(0.1, 0.8)
                yield bb.Record(
                    signal=rng.normal(0, level, 32 * rng.integers(2, 7)),
                    sample_rate=RATE,
                    name=f"{unit}{index}",
                    label=label,
                    unit=unit,
                    time=float(times[index]),
                )


def group_snapshots(scores):
    """Return the first row of each snapshot, with `values` as the list of its windows' scores."""
    groups = groupby(scores.to_dict("records"), lambda row: (row["record"], row["snapshot"]))
    windows_by_snapshot = [list(rows) for _, rows in groups]
    return [rows[0] | {"values": [row["score"] for row in rows]} for rows in windows_by_snapshot]


def is_alarm(snapshot, limit):
    return sum(value > limit for value in snapshot["values"]) > len(snapshot["values"]) / 2


def compute_alarm_rate(snapshots, limit):
    return mean(is_alarm(snapshot, limit) for snapshot in snapshots) if snapshots else np.nan


def compute_event_values(snapshots, limit):
    """Return the false events per 1,000 healthy snapshots, and the delay in snapshots and hours."""
    snapshots = [snapshot for snapshot in snapshots if snapshot["label"] != "confounder"]
    healthy = [
        is_alarm(snapshot, limit) for snapshot in snapshots if snapshot["label"] == "healthy"
    ]
    false_events = sum(alarm and len(list(run)) >= 3 for alarm, run in groupby(healthy))
    onset = [snapshot["label"] for snapshot in snapshots].index("faulty")
    hours = [snapshot["time"] / 3600 for snapshot in snapshots]
    delays = len(hours), (hours[-1] - hours[0]) * len(hours) / (len(hours) - 1)
    alarm_count = 0
    for index, snapshot in enumerate(snapshots):
        is_counted = is_alarm(snapshot, limit) and snapshot["label"] != "healthy"
        alarm_count = alarm_count + 1 if is_counted else 0
        if alarm_count >= 3 and index >= onset:
            delays = index - onset, hours[index] - hours[onset]
            break
    return 1000 * false_events / len(healthy), *delays


@pytest.mark.parametrize("seed", range(3))
def test_snapshot_metrics_curves_and_amoc_equal_brute_force(seed):
    benchmark = {
        "datasets": [{"use": RandomLives, "seed": seed, "window": 32}],
        "detectors": [Rounded, {"use": Rounded, "window": 20, "as": "short"}],
        "metrics": METRICS.split(),
        "perturbations": [{"use": "wear", "levels": [-3], "profile": "step"}, "noise"],
        "protocol": {"decision": "snapshot", "percentiles": [60]},
    }
    run = bb.run(benchmark, **OPTIONS)
    perturbed = pd.read_parquet(run.folder / "perturbed.parquet")
    results = run.results.query("state == ''").set_index(["unit", "detector", "metric"])["value"]
    curves = run.perturbed.set_index(["unit", "detector", "perturbation"])
    is_missed = set()
    for cell, scores in run.scores.groupby(["unit", "detector"]):
        unit, detector = cell
        limit = float(np.percentile(scores[scores["role"] == "calibration"]["score"], 60))
        snapshots = group_snapshots(scores[scores["role"] == "evaluation"])
        healthy, faulty, confounders = (
            [snapshot for snapshot in snapshots if snapshot["label"] == label]
            for label in ("healthy", "faulty", "confounder")
        )
        auroc = mean(
            (np.sign(median_low(positive["values"]) - median_low(negative["values"])) + 1) / 2
            for positive in faulty
            for negative in healthy
        )
        rates = [compute_alarm_rate(group, limit) for group in (healthy, faulty, confounders)]
        expected = [*rates[:2], auroc, rates[2], *compute_event_values(snapshots, limit)]
        assert [results[*cell, metric] for metric in METRICS.split()] == pytest.approx(expected)
        is_missed.add(expected[-2] == len(snapshots) - 1)

        healthy_names = [snapshot["record"] for snapshot in healthy]
        rows = perturbed.query("unit == @unit and detector == @detector")
        rows = rows[rows["record"].isin(healthy_names)]
        for name, column in (("wear", "recall"), ("noise", "false_alarms")):
            rate = compute_alarm_rate(group_snapshots(rows[rows["perturbation"] == name]), limit)
            assert curves.loc[(*cell, name), column] == pytest.approx(rate)
        assert curves.loc[(*cell, "wear"), "false_alarms"] == pytest.approx(rates[0])

        amoc = run.compute_amoc_curve(unit=unit, detector=detector)
        medians = {median_low(s["values"]) for s in snapshots if s["label"] != "confounder"}
        thresholds = [*sorted(medians, reverse=True), -np.inf]
        expected = [(value, *compute_event_values(snapshots, value)) for value in thresholds]
        np.testing.assert_allclose(amoc, expected)
    assert is_missed == {True, False}


def test_report_exports_amoc_delays_before_false_events_are_first_exceeded(project, monkeypatch):
    monkeypatch.setattr("bearingbench.reporting.exporting.IMAGE_FORMATS", ("svg",))
    benchmark = {"datasets": [{"use": RandomLives, "window": 32}], "detectors": [Rounded]}
    run = bb.run(benchmark | {"protocol": {"decision": "snapshot"}}, out="out", **OPTIONS)
    project.run_cli("report", "out", "--export", "paper")

    expected = []
    for unit in "abcde":
        amoc = run.compute_amoc_curve(unit=unit)
        expected.append(amoc["delay"][amoc["false_events"].cumsum() == 0].iloc[-1])
    (path,) = (project.directory / "paper").glob("*delay*false-events.csv")
    assert pd.read_csv(path)["0 per 1,000"].tolist() == [pytest.approx(mean(expected))]
    assert len(list((project.directory / "paper").glob("*amoc-curves*.svg"))) == 2


@pytest.mark.parametrize(
    ("detector", "threshold"),
    [
        ({"use": "rms", "window": "0.3s"}, "percentile"),
        ({"use": "rms", "window": "record"}, "ewma"),
        ({"use": "drift-guard", "window": 700}, "percentile"),
    ],
)
@pytest.mark.parametrize("is_run_to_failure", [True, False])
def test_score_gives_each_snapshot_the_decision_of_the_benchmark(
    tmp_path, detector, threshold, is_run_to_failure
):
    rng = np.random.default_rng(0)
    levels = np.append(rng.uniform(1, 1.02, 30), rng.uniform(1, 1.3, 10) ** np.linspace(0, 6, 10))
    signals = rng.normal(size=(40, 4000)) * levels[:, None]
    (tmp_path / "pump").mkdir()
    files = [tmp_path / f"pump/{index}.npy" for index in range(40)]
    for path, signal in zip(files, signals, strict=True):
        np.save(path, signal)
    if is_run_to_failure:
        (tmp_path / "pump/onsets.csv").write_text("unit,last_healthy,first_faulty\npump,30,31")
    else:  # the same snapshots, as the pieces of one recording
        (tmp_path / "rig/healthy").mkdir(parents=True)
        np.save(tmp_path / "rig/healthy/long.npy", signals.ravel())
    expected = []

    @bb.metric("list-alarms")
    def list_alarms(outcome):
        expected.extend(outcome.alarm.tolist())

    path = "pump" if is_run_to_failure else "rig"
    benchmark = {
        "datasets": [{"use": "recordings", "path": path, "sample_rate": 4000}],
        "detectors": [detector],
        "metrics": [list_alarms],
        "protocol": {"decision": "snapshot", "thresholds": [threshold], "percentiles": [70]},
    }
    bb.run(benchmark, out="out", **OPTIONS)
    bb.export("out", "pump.model")

    # The model of a labelled set starts each recording afresh, at its calibration snapshots.
    first_index = 40 - len(expected) if is_run_to_failure else 16
    verdicts = bb.score("pump.model", files[first_index:]).files["verdict"]
    assert (verdicts == "alarm").tolist()[-len(expected) :] == expected
    assert set(expected) == {True, False}

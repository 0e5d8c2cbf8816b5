"""Sequential detectors and running thresholds, tested through complete runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.spies import (
    WINDOW,
    CallCounter,
    HistorySpy,
    SmoothedRms,
    find_source_records,
    make_dataset_entry,
    make_recording,
    make_snapshots,
    pop_recorded_calls,
    read_perturbed_scores,
    run_in_process,
)

import bearingbench as bb
from bearingbench.registry.registry import Registry

SHORT_TRAINING = {"lstm-ae": {"steps": 10}}
SEQUENTIAL_DETECTORS = [
    {"use": plugin.name, **SHORT_TRAINING.get(plugin.name, {})}
    for plugin in Registry().list_plugins("detector")
    if plugin.tags.sequential
]
WEAR = {"use": "wear", "levels": [-6, 0]}


def test_each_bearing_is_scored_in_order_by_separate_copy():
    records = [record for unit in "abc" for record in make_snapshots(unit, 6, 2, windows=2)]
    run_in_process(records, [HistorySpy], protocol={"splits": ["grouped"]})
    histories = pop_recorded_calls("past")
    assert len(histories) == 3 * (8 + 6)  # the bearing under test, and the one that calibrates
    for history in histories:
        names = [[record.name for record in find_source_records(records, call)] for call in history]
        assert names == [[f"{names[0][0][0]}/{index}"] * 2 for index in range(len(history))]


def test_long_recording_is_scored_window_by_window():
    records = [make_recording("a", 20), make_recording("f", 5, "faulty")]
    run_in_process(records, [HistorySpy])
    call_counts = {
        b"".join(call.tobytes() for call in history): len(history)
        for history in pop_recorded_calls("past")
    }
    assert (
        call_counts[records[0].signal[8 * WINDOW :].tobytes()] == 12
    )  # calibration, then evaluation
    assert call_counts[records[1].signal.tobytes()] == 5


def test_injected_segment_follows_healthy_history_and_leaves_no_state():
    records = make_snapshots("a", 40, 4, windows=2)
    run = run_in_process(records, [HistorySpy], perturbations=[{"use": "wear", "levels": [-20]}])
    injected_count = 0
    for history in pop_recorded_calls("past"):
        sources = [find_source_records(records, call)[0] for call in history]
        if None in sources:
            injected_count += 1
            start = sources.index(None)
            assert sources[start:] == [None] * (len(sources) - start)
            expected_names = [f"a/{16 + index}" for index in range(start)]
            assert [record.name for record in sources[:start]] == expected_names
            for call, record in zip(history, records[16:], strict=False):
                assert (call.ravel() - record.signal).std() < 0.11
        assert {len(call) for call in history} == {2}
    assert injected_count == len(read_perturbed_scores(run)) / 2 > 0


def test_changing_or_truncating_later_data_changes_no_earlier_score():
    metadata = {"shaft_hz": 30.0, "fault_orders": {"bpfo": 3.6, "bpfi": 5.4}, "sample_rate": 12_000}
    records = make_snapshots("a", 70, 10, shape=2048, **metadata)
    changed = records[:55] + [
        replace(record, signal=3 * record.signal[::-1]) for record in records[55:]
    ]
    full_run, *modified_runs = (
        run_in_process(
            [make_dataset_entry(variant, window="record")],
            [SmoothedRms, *SEQUENTIAL_DETECTORS],
            out=f"out{index}",
            preprocessors=[["statistics", "stft"]],
            protocol={"splits": [{"use": "commissioning", "windows": 45}]},
        )
        for index, variant in enumerate([records, changed, records[:55]])
    )
    assert full_run.cells.status.tolist() == ["ok"] * (1 + len(SEQUENTIAL_DETECTORS))

    def select_early_scores(run):
        return run.scores[run.scores.time < 600 * 55].reset_index(drop=True)

    for modified_run in modified_runs:
        pd.testing.assert_frame_equal(
            select_early_scores(modified_run), select_early_scores(full_run), rtol=1e-6
        )
    assert not np.allclose(modified_runs[0].scores.score, full_run.scores.score)


def test_running_threshold_alarms_are_independent_of_later_data():
    def record_alarms(outcome):
        recorded_alarms.append(outcome.timeline.alarm[:90].tolist())
        return 0

    recorded_alarms = []
    thresholds = Registry().list_plugins("threshold")
    running_thresholds = [plugin.name for plugin in thresholds if plugin.tags.running]
    records = make_snapshots("a", 200, 0)
    for index, record in enumerate(records[60:], start=60):
        record.signal *= 1.3 if 110 <= index < 120 else 0.9
    changed = records[:150] + [
        replace(record, signal=2 * record.signal) for record in records[150:]
    ]
    for index, variant in enumerate([records, changed, records[:150]]):
        run_in_process(
            variant,
            out=f"out{index}",
            metrics=[bb.metric("alarms", needs="events")(record_alarms)],
            protocol={
                "splits": [{"use": "commissioning", "windows": 60}],
                "thresholds": running_thresholds,
            },
        )
    assert recorded_alarms == recorded_alarms[: len(running_thresholds)] * 3
    assert all(0 < sum(alarm) < 90 for alarm in recorded_alarms)


@pytest.mark.parametrize("run_to_failure", [True, False])
def test_sequential_ewma_of_rms_equals_ewma_threshold_on_rms(run_to_failure):
    records = (
        make_snapshots("a", 100, 9, windows=2)
        if run_to_failure
        else [make_recording(name, 200) for name in "ab"]
    )
    run = run_in_process(
        records,
        ["rms", SmoothedRms],
        perturbations=[{"use": "wear", "levels": [-15, -12, -9, -6]}, "noise"],
        protocol={"thresholds": ["percentile", "ewma"]},
    )
    scores = run.scores[run.scores.role != "train"]
    rms, smoothed = (scores[scores.detector == name] for name in ("rms", "smoothed-rms"))
    by_run = rms.groupby("unit" if run_to_failure else "record").score
    expected = by_run.transform(lambda score: score.ewm(alpha=0.2, adjust=False).mean())
    assert smoothed.score.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-5)
    if run_to_failure:  # two recordings calibrate as one chart, but as two copies of a detector
        curves = run.perturbed.set_index(["detector", "threshold"]).sort_index(kind="stable")
        chart, detector = curves.loc["rms", "ewma"], curves.loc["smoothed-rms", "percentile"]
        assert chart.recall.nunique() > 2
        for column in ("false_alarms", "recall"):
            assert chart[column].tolist() == detector[column].tolist()


@pytest.mark.parametrize("split", ["forward", {"use": "commissioning", "windows": 30}])
def test_call_counter_is_at_chance_on_injected_faults(split):
    counters = {"use": CallCounter, "grid": {"after": [0, 40, 60, 75, 1000]}}
    records = [record for unit in "abc" for record in make_snapshots(unit, 150, 3)]
    run = run_in_process(records, [counters], perturbations=[WEAR], protocol={"splits": [split]})
    accuracy = run.perturbed.groupby(["detector", "level"]).balanced_accuracy.mean()
    assert accuracy.to_numpy() == pytest.approx(0.5, abs=0.05)
    assert run.perturbed.false_alarms.between(0.2, 0.9).any()
    assert (run.leaderboard["faintest-fault"] == 9).all()


def test_shuffled_split_skips_sequential_detectors_and_running_thresholds():
    run = run_in_process(
        make_snapshots("a", 100),
        ["rms", SmoothedRms],
        protocol={"splits": ["shuffled"], "thresholds": ["percentile", "ewma"]},
    )
    assert run.leaderboard[["detector", "threshold"]].to_numpy().tolist() == [["rms", "percentile"]]
    assert "smoothed-rms is skipped under shuffled: it is sequential" in run.markdown
    assert "no order in time, so it leaves out ewma" in run.markdown


def test_false_alarms_per_day_and_warning_hours_use_dataset_time():
    records = make_snapshots("a", 360, 25)
    for index in (
        220,
        221,
        222,
        223,
        300,
        301,
        302,
    ):  # two events in 144 snapshots, which is one day
        records[index].signal *= 2
    run = run_in_process(
        records + make_snapshots("b", 360, 25),
        metrics=["false-alarms-per-day", "warning-hours"],
        protocol={"thresholds": [{"use": "margin", "k": 1}]},
    )
    values = run.results.set_index(["metric", "unit"]).value
    assert values["false-alarms-per-day"].tolist() == pytest.approx([2, 0])
    assert values["warning-hours"].tolist() == pytest.approx([0, 22 / 6])

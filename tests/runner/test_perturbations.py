"""Injected faults, nuisances and training perturbations, tested through complete runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal, stats
from support.spies import (
    RATE,
    WINDOW,
    Distance,
    SmoothedRms,
    Spy,
    find_source_records,
    make_dataset_entry,
    make_recording,
    make_snapshots,
    pop_recorded_calls,
    read_perturbed_scores,
    record_call,
    run_in_process,
)

import bearingbench as bb
from bearingbench.data.windows import perturbed
from bearingbench.planning import perturbing
from bearingbench.protocol.segments import choose_injection_segments, group_rows_by_run

FAULTS = ["impacts", "wear", "transplant"]
EMI_FILTER = {
    "use": "emi-filter",
    "fundamental_hz": 300,
    "highpass_hz": 100,
    "search_hz": 20,
    "harmonics": 2,
    "half_width_hz": 10,
    "max_half_width_hz": 30,
    "reference_hz": 30,
}
NUISANCES = ["spike", "tone", "noise", "gain", "speed"]
WINDOW_KEY = ["unit", "split", "preprocessor", "detector", "record", "window"]


def make_entries(levels, *names):
    return [{"use": name, "levels": levels} for name in names]


def make_long_recordings():
    return [make_recording("a", 100), make_recording("b", 80), make_recording("f", 30, "faulty")]


@bb.detector("constant", needs="signal", trained=False)
class Constant:
    def __init__(self, boundary: float):
        self.boundary = boundary

    def score(self, windows):
        return np.zeros(len(windows))


@bb.preprocessor("record-spy", on="records", deterministic=True)
class RecordSpy:
    def transform(self, record):
        record_call("record", np.array(record.samples))
        return record


def test_rms_detection_level_on_white_noise_matches_theory():
    """The variance of n Gaussian samples is a chi-square, and noise at a level scales it."""
    run = run_in_process(
        [make_recording("a", 5000)], perturbations=[{"use": "wear", "levels": list(range(-12, 0))}]
    )
    variance = stats.chi2(WINDOW - 1)
    required_recall = 2 * 0.9 - 0.99  # the recall at which balanced accuracy is 0.9
    power = optimize.brentq(
        lambda power: variance.sf(variance.ppf(0.99) / (1 + power)) - required_recall, 0, 9
    )
    assert run.leaderboard["faintest-fault"][0] == pytest.approx(10 * np.log10(power), abs=1)


def test_healthy_only_dataset_is_ranked_and_constant_detector_detects_nothing():
    always = {"use": Constant, "as": "always", "boundary": -1}
    never = {"use": Constant, "as": "never", "boundary": 1}
    run = run_in_process(
        [make_recording("a", 600)],
        [always, never, "rms"],
        perturbations=FAULTS,
        protocol={"rules": ["own"]},
    )
    leaderboard = run.leaderboard.set_index("detector")
    assert leaderboard.index[0] == "rms"
    assert (leaderboard.ranked_by == "selection-score").all()
    assert leaderboard.fpr[["always", "never"]].tolist() == [1, 0]
    assert leaderboard["faintest-fault"][["always", "never"]].tolist() == [9, 9]
    rows = [row for row in run.markdown.splitlines() if "| always " in row or "| never " in row]
    assert [row.replace("\\", "").replace("&gt;", ">").count("> 6") for row in rows] == [3, 3]
    assert set(run.perturbed.perturbation) == {"impacts", "wear"}
    assert "transplant is skipped where a unit has no faulty recordings." in run.markdown


@pytest.mark.parametrize("run_to_failure", [True, False])
def test_perturbation_level_is_within_fifth_of_decibel_of_definition(run_to_failure):
    records = make_snapshots("a", 30, 4, windows=2) if run_to_failure else make_long_recordings()
    records = [replace(record, signal=7 * record.signal + 30) for record in records]
    names = [*FAULTS, "spike", "tone", "noise"]
    run = run_in_process(records, [Spy], perturbations=make_entries([-24, 3], *names))
    scored_signals = np.concatenate(pop_recorded_calls("score"))[:, 0]
    by_score = dict(zip(scored_signals.std(axis=1).tolist(), scored_signals, strict=True))
    scores = run.scores.set_index(["record", "window"])
    baseline_rms = scores.score[scores.role == "calibration"].median()
    source_windows = {record.name: record.signal.reshape(-1, WINDOW) for record in records}
    groups = read_perturbed_scores(run).groupby(["perturbation", "level"])
    assert len(groups) == 2 * len(names)
    for (_, level), rows in groups:
        added = [
            by_score[row.score] - source_windows[row.record][row.window]
            for row in rows.itertuples()
        ]
        assert 10 * np.log10(np.mean(np.square(added)) / baseline_rms**2) == pytest.approx(
            level, abs=0.2
        )


def test_injected_impacts_have_fault_frequency_of_recording():
    metadata = {"shaft_hz": 10.0, "fault_orders": {"bpfo": 3.7}}
    records = make_snapshots("a", 15, 0, shape=4000, **metadata)
    run_in_process(
        [make_dataset_entry(records, window="record")],
        [Spy],
        perturbations=make_entries([6], "impacts"),
    )
    scored_signals = np.concatenate(pop_recorded_calls("score"))[:, 0]
    injected = [samples for samples in scored_signals if samples.std() > 2]
    spectrum = np.abs(np.fft.rfft(np.abs(signal.hilbert(injected)))).mean(axis=0)
    assert (spectrum[1:].argmax() + 1) * RATE / 4000 == pytest.approx(37, abs=0.5)


@pytest.mark.parametrize(
    ("run_to_failure", "overlap", "chain"),
    [
        (True, 0.5, []),
        (True, 0, [EMI_FILTER]),
        (False, 0.75, []),
        (False, 0.5, [EMI_FILTER]),
        (False, 0.5, [{"use": "resample", "rate": 1500}]),
    ],
)
def test_perturbation_at_minus_100_db_changes_no_alarm(run_to_failure, overlap, chain, monkeypatch):
    monkeypatch.setattr(perturbing, "_SHARD_SAMPLES", 150 * WINDOW)
    monkeypatch.setattr(perturbed, "_PIECE_SAMPLES", 25 * WINDOW)
    records = make_snapshots("a", 30, 4, windows=3) if run_to_failure else make_long_recordings()
    for record in records:  # an offset, and a tone for the filter to find
        record.signal += 5 + 3 * np.sin(0.95 * np.arange(len(record.signal)))
    run = run_in_process(
        [make_dataset_entry(records, overlap=overlap)],
        ["rms", Distance, SmoothedRms],
        preprocessors=[[*chain, "time-stats"]],
        perturbations=make_entries([-100], *FAULTS, *NUISANCES),
    )
    assert run.ok
    paired = read_perturbed_scores(run).merge(run.scores, on=WINDOW_KEY, suffixes=("", "_before"))
    assert paired.groupby(["detector", "perturbation"]).ngroups == 3 * 8
    calibration = run.scores[run.scores.role == "calibration"].groupby("detector").score
    limit = paired.detector.map(calibration.quantile(0.99))
    assert ((paired.score > limit) == (paired.score_before > limit)).all()
    tolerance = 0.01 * paired.detector.map(calibration.std())
    assert ((paired.score - paired.score_before).abs() < tolerance).all()


def test_record_filter_receives_nuisance_on_whole_evaluation_part(monkeypatch):
    monkeypatch.setattr(perturbing, "_SHARD_SAMPLES", 7 * WINDOW)
    record = make_recording("a", 100)
    run_in_process([record], preprocessors=[RecordSpy], perturbations=make_entries([0], "tone"))
    clean = record.signal[60 * WINDOW :]
    pieces = [piece[0] for piece in pop_recorded_calls("record") if piece.shape[1] == len(clean)]
    masks = [(piece - clean).reshape(-1, WINDOW).std(axis=1) > 0.5 for piece in pieces]
    assert {mask.mean() for mask in masks if mask.any()} == {1}


@bb.preprocessor("training-spy", gives="signal", deterministic=True)
class TrainingSpy:
    def fit(self, train):
        record_call("preprocessor", np.array(train.signal))

    def transform(self, windows):
        return windows.signal


@bb.threshold("calibration-spy")
class CalibrationSpy:
    def limit(self, calibration, percentile):
        record_call("calibration", np.array(calibration))
        return calibration.max()


@pytest.mark.parametrize("run_to_failure", [True, False])
def test_detector_cannot_train_on_or_identify_perturbed_windows(run_to_failure):
    records = make_snapshots("a", 100, 10, windows=2) if run_to_failure else make_long_recordings()
    run = run_in_process(
        records,
        [Spy],
        preprocessors=[TrainingSpy],
        perturbations=[*make_entries([-6, 0], *FAULTS), "tone"],
        protocol={"thresholds": [CalibrationSpy]},
    )
    (train,) = pop_recorded_calls("fit")
    (preprocessor_train,) = pop_recorded_calls("preprocessor")
    calls = pop_recorded_calls("score")
    assert np.array_equal(train, preprocessor_train)
    assert None not in find_source_records(records, train)
    assert len(train) == (run.scores.role == "train").sum()
    expected = run.scores.score[run.scores.role == "calibration"]
    assert all(
        np.array_equal(calibration, expected) for calibration in pop_recorded_calls("calibration")
    )
    assert None not in find_source_records(records, calls[0])
    assert len(calls[0]) == len(expected)

    # All perturbed windows are shuffled into the same call as the other evaluation windows.
    is_perturbed = np.array([record is None for record in find_source_records(records, calls[1])])
    assert is_perturbed.sum() == len(read_perturbed_scores(run))
    assert (~is_perturbed).sum() == (run.scores.role == "evaluation").sum()
    assert (
        stats.ks_2samp(np.flatnonzero(is_perturbed), np.flatnonzero(~is_perturbed)).pvalue > 0.001
    )
    assert stats.pearsonr(1.0 * is_perturbed[1:], 1.0 * is_perturbed[:-1]).pvalue > 0.001


def test_perturbed_signals_and_deterministic_fit_are_computed_once():
    @bb.perturbation("level-spy", levels=[-6, 0])
    class LevelSpy:
        def apply(self, signal, seeding):
            record_call("applied", seeding.level)
            return signal.samples + seeding.rms * seeding.rng.normal(size=signal.samples.shape)

    run = run_in_process(
        make_snapshots("a"),
        [Spy, "rms", Distance],
        preprocessors=["time-stats"],
        perturbations=[LevelSpy],
        protocol={"seeds": [1, 2]},
    )
    assert len(pop_recorded_calls("applied")) == len(read_perturbed_scores(run)) / 6 == 2 * 24
    assert len(pop_recorded_calls("fit")) == 1


@pytest.mark.parametrize("split", ["forward", "grouped"])
@pytest.mark.parametrize("run_to_failure", [True, False])
def test_evaluate_with_other_thresholds_equals_run_with_them(run_to_failure, split):
    records = [record for unit in "abc" for record in make_snapshots(unit, 25, 8, windows=2)]
    records = records if run_to_failure else [*make_long_recordings(), make_recording("c")]
    perturbations = [
        *make_entries([-9, -3], *FAULTS),
        "tone",
        *make_entries([0.05], "contamination"),
        "fewer",
    ]
    thresholds = [{"use": "margin", "k": 0.5}, "ewma", "cusum"]
    protocol = {"splits": [split]}
    first_run = run_in_process(records, out="first", perturbations=perturbations, protocol=protocol)
    protocol["thresholds"] = thresholds
    expected_run = run_in_process(
        records, out="direct", perturbations=perturbations, protocol=protocol
    )
    evaluated_run = bb.evaluate(first_run, thresholds=thresholds, report=False)
    assert set(expected_run.perturbed.threshold) == {"margin", "ewma", "cusum"}
    assert expected_run.perturbed.perturbation.nunique() == 6
    for name in ("results.csv", "perturbed.csv"):
        assert (evaluated_run.folder / name).read_text() == (expected_run.folder / name).read_text()


@pytest.mark.parametrize("threshold", ["percentile", "ewma"])
def test_perturbed_csv_equals_independent_computation_from_scores(threshold):
    run = run_in_process(
        make_long_recordings(),
        perturbations=[*make_entries([-9, -6, -3], "wear", "noise"), "fewer"],
        protocol={"thresholds": [threshold]},
    )

    def compute_statistic(scores):
        return scores.ewm(alpha=0.2, adjust=False).mean() if threshold == "ewma" else scores

    def compute_alarms(scores, perturbed_rows=None):
        """Return the alarms of the evaluation windows, or of one segment after its history."""
        limit = compute_statistic(scores.score[scores.role == "calibration"]).quantile(0.99)
        monitored = scores[scores.role != "train"]
        if perturbed_rows is None:
            alarm = monitored.groupby("record").score.transform(compute_statistic) > limit
            return monitored.assign(alarm=alarm)[monitored.role == "evaluation"]
        history = monitored[monitored.record == perturbed_rows.record.iloc[0]]
        series = pd.concat(
            [history.score[history.window < perturbed_rows.window.min()], perturbed_rows.score]
        )
        return perturbed_rows.assign(
            alarm=compute_statistic(series).to_numpy()[-len(perturbed_rows) :] > limit
        )

    table = pd.read_csv(run.folder / "perturbed.csv").set_index(["perturbation", "level"])
    window_labels = run.scores[["record", "window", "role", "label"]]
    unperturbed_rates = compute_alarms(run.scores).groupby("label").alarm.mean()
    groups = read_perturbed_scores(run).groupby(["perturbation", "level"])
    assert len(groups) == len(table) == 9
    for (name, level), rows in groups:
        if name == "fewer":
            decisions = compute_alarms(rows.merge(window_labels))
        else:
            segments = rows.groupby(["stretch", "record"])
            decisions = pd.concat(
                [
                    compute_alarms(run.scores, segment.merge(window_labels))
                    for _, segment in segments
                ]
            )
        rates = decisions.groupby("label").alarm.mean()
        if name == "wear":
            false_alarms, recall = unperturbed_rates.healthy, rates.healthy
        else:
            false_alarms, recall = rates.healthy, rates.faulty
        columns = ["false_alarms", "recall", "balanced_accuracy"]
        assert table.loc[(name, level), columns].tolist() == pytest.approx(
            [false_alarms, recall, (1 - false_alarms + recall) / 2]
        )
    values = run.results.set_index(["metric", "state"]).value
    assert values["nuisance-alarms", "noise"] == pytest.approx(table.false_alarms["noise"].mean())


def test_training_perturbations_refit_and_never_add_clipped_record():
    records = make_snapshots("a", 100, 30)
    clipped = records[100:118]
    for record in clipped:
        record.signal = record.signal.clip(-1.5, 1.5)
    run = run_in_process(
        records,
        [Spy],
        perturbations=[*make_entries([0.25], "fewer"), *make_entries([0.1, 0.5], "contamination")],
    )
    full_set, reduced_set, contaminated_set = (
        {record.name for record in find_source_records(records, fit)}
        for fit in pop_recorded_calls("fit")
    )
    assert (len(full_set), len(reduced_set), len(contaminated_set)) == (40, 10, 44)
    assert reduced_set < full_set < contaminated_set
    assert contaminated_set - full_set < {record.name for record in records[118:]}
    scored = read_perturbed_scores(run).query("perturbation == 'contamination'")
    assert set(scored.record) == {record.name for record in records} - contaminated_set
    assert "contamination at 0.5 is left out of some units" in run.markdown


@pytest.mark.parametrize("overlap", [0, 0.5])
@pytest.mark.parametrize("faulty_windows", [3, 40])
def test_transplant_adds_contiguous_samples_of_one_faulty_recording(overlap, faulty_windows):
    records = [make_recording("a", 150)]
    for index in (1, 2):  # slow sines with different offsets, so that any splice is a step
        wave = 9 * index + np.sin(0.05 * np.arange(faulty_windows * WINDOW) + index)
        records.append(replace(make_recording(f"f{index}", label="faulty"), signal=wave))
    run_in_process(
        [make_dataset_entry(records, overlap=overlap)],
        preprocessors=[RecordSpy],
        perturbations=make_entries([0], "transplant"),
    )
    filter_input = pop_recorded_calls("record")[-1][0]
    added = filter_input - records[0].signal[-len(filter_input) :]
    steps = np.abs(np.diff(added))[(added[1:] != 0) & (added[:-1] != 0)]
    assert len(steps) > 20 * WINDOW
    assert (steps > 0.2).sum() <= 5  # only at the boundaries between the six segments


@bb.perturbation("failing", levels=[-6, 0])
class FailingPerturbation:
    def __init__(self, mode: str):
        self.mode = mode
        if mode == "constructor":
            raise OSError("no table of gears")

    def apply(self, signal, seeding):
        if self.mode == "unsuitable" and seeding.level == 0:
            raise bb.Unsuitable("the shaft is too slow")
        if self.mode == "raises":
            raise KeyError("no such gear")
        return signal.samples[:, 1:] if self.mode == "shape" else signal.samples


@bb.perturbation("out-of-range", role="training", levels=[0.5])
class OutOfRangePerturbation:
    def choose(self, healthy, faulty, level, rng):
        return [healthy], []


@pytest.mark.parametrize("chain", [["time-stats"], [EMI_FILTER, "time-stats"]])
def test_failing_perturbation_affects_no_other_result(chain):
    modes = ["unsuitable", "raises", "shape", "constructor"]
    failing = [{"use": FailingPerturbation, "as": f"bad-{mode}", "mode": mode} for mode in modes]
    working = make_entries([-6, 0], "wear", "noise")

    def run_perturbations(output_directory, perturbations):
        return run_in_process(
            make_snapshots("a", 30),
            ["rms", Distance, SmoothedRms],
            out=output_directory,
            preprocessors=[chain],
            perturbations=perturbations,
        )

    run = run_perturbations("a", [working[0], *failing, OutOfRangePerturbation, working[1]])
    expected_run = run_perturbations("b", working)
    assert run.ok
    pd.testing.assert_frame_equal(run.perturbed, expected_run.perturbed)
    text = run.markdown.replace("\\", "")
    for cause in ("the shaft is too slow", "KeyError: 'no such gear'", "in the shape given"):
        assert text.count(cause) == 1
    assert "out-of-range at 0.5 is left out of some units: ContractError" in text


def test_detector_that_fails_on_perturbed_signal_fails_its_cell():
    @bb.detector("fragile", needs="signal", trained=False)
    class Fragile:
        def score(self, windows):
            level = windows.signal.std(axis=(1, 2))
            return np.where(level > 5, np.nan, level)

    run = run_in_process(
        make_snapshots("a"), [Fragile, "rms"], perturbations=make_entries([20], "wear")
    )
    assert run.cells.status.tolist() == ["error", "ok"]


@pytest.mark.parametrize(
    ("snapshot_count", "window_count"), [(1, 1), (5, 3), (40, 1), (900, 1), (30, 70)]
)
def test_injection_segments_are_consecutive_whole_snapshots_spread_over_healthy_stage(
    snapshot_count, window_count
):
    time_step = np.arange(snapshot_count).repeat(window_count)
    rows, segment = choose_injection_segments(time_step, "step", np.random.default_rng(0))
    segment_count = min(6, snapshot_count)
    assert (np.diff(rows) > 0).all()
    assert set(np.unique(time_step[rows], return_counts=True)[1]) == {window_count}
    for index in range(segment_count):
        segment_rows = rows[segment == index]
        assert (np.diff(segment_rows) == 1).all()
        start = index * snapshot_count // segment_count
        stop = (index + 1) * snapshot_count // segment_count
        assert start <= time_step[segment_rows[0]] <= time_step[segment_rows[-1]] < stop


def test_group_rows_by_run_joins_nonadjacent_rows():
    groups = group_rows_by_run(np.array([0, 0, 1, 1, 0, 2, 1]), np.arange(7) != 1)
    assert [rows.tolist() for rows in groups] == [[0, 4], [2, 3, 6], [5]]

"""The speed that a record preprocessor gives reaches later steps, in runs and in saved models."""

import numpy as np
import pandas as pd
import pytest
from support.recordings import make_noise, save_table

import bearingbench as bb

RATE = 4000
TIME = np.arange(RATE) / RATE
SPEED_PLUGINS = """
@bb.detector("speed", needs=("signal", "shaft_hz"), trained=False)
class Speed:
    def score(self, windows):
        assert windows.signal.shape[1] == 1
        return windows.shaft_hz

@bb.preprocessor("speed-feature", needs="shaft_hz")
class SpeedFeature:
    def transform(self, windows):
        return {"speed": windows.shaft_hz}

@bb.detector("first-feature", trained=False)
class FirstFeature:
    def score(self, windows):
        return windows.features[:, 0]
"""


def get_mean_speed(file_number):
    return 25 + file_number / 4


def save_recording(path, file_number, gain=1, header=("vibration", "Tacho")):
    """Write 1 s whose speed rises by 4 Hz, with a tachometer of 4 pulses per revolution."""
    revolutions = (get_mean_speed(file_number) - 2) * TIME + 2 * TIME**2
    columns = gain * make_noise(file_number, RATE), 5.0 * ((4 * revolutions) % 1 < 0.5)
    save_table(path, **dict(zip(header, columns, strict=True)))


def write_project(project, detectors, chains, tachometer="Tacho", more="", **options):
    for number in range(7):
        label = "healthy" if number < 6 else "faulty"
        save_recording(f"rig/{label}/{number}.csv", number, **options)
    project.write_plugin(SPEED_PLUGINS)
    dataset = (
        f"{{ use = 'recordings', path = 'rig', sample_rate = {RATE}, window = 1000, "
        f"tachometer = '{tachometer}', pulses_per_revolution = 4 }}"
    )
    project.write_benchmark(detectors, dataset, chains, more)


def assert_exact_speeds(scores):
    file_numbers = scores.record.str[-5].astype(int)
    expected = get_mean_speed(file_numbers) - 2 + 4 * (scores.window + 0.5) / 4
    np.testing.assert_allclose(scores.score, expected, rtol=3e-3)


@pytest.mark.parametrize(
    ("detector", "chain", "column"),
    [
        ("speed", '"tachometer"', "Tacho"),
        ("speed", '"tachometer", { use = "resample", rate = 2000 }', "pickup"),
        ("first-feature", '"tachometer", "speed-feature"', "Tacho"),
    ],
)
def test_run_gives_measured_speed_of_each_window_without_stated_speed(
    project, detector, chain, column
):
    write_project(project, [detector], f"[[{chain}]]", column, header=("vibration", column))
    scores = project.run_benchmark().scores
    assert len(scores) == 28
    assert_exact_speeds(scores)


def test_each_piece_of_a_recording_gets_its_part_of_the_tachometer(project):
    more = 'protocol.decision = "snapshot"\nperturbations = [{ use = "noise", levels = [20] }]'
    detectors = '["speed", { use = "speed", window = "record", as = "whole" }]'
    write_project(project, detectors, '["tachometer"]', more=more)
    save_recording("rig/healthy/1.csv", 1, gain=0)  # an excluded record shifts the offsets
    benchmark = project.directory / "bench.toml"
    benchmark.write_text(
        benchmark.read_text().replace("window = 1000", "window = 1000, snapshot = 2000")
    )
    run = project.run_benchmark()
    assert_exact_speeds(run.scores_of(detector="speed"))
    whole = run.scores_of(detector="whole")
    expected = get_mean_speed(whole.record.str[-5].astype(int)) - 1 + 2 * whole.snapshot
    np.testing.assert_allclose(whole.score, expected, rtol=3e-3)
    perturbed = pd.read_parquet(run.folder / "perturbed.parquet")
    assert len(perturbed) > 1
    assert perturbed.score.isin(run.scores.score).all()


def test_run_reads_tachometers_after_an_excluded_record_and_again_after_a_change(project):
    write_project(project, ["speed"], '["tachometer"]')
    save_recording("rig/healthy/1.csv", 1, gain=0)
    assert_exact_speeds(project.run_benchmark().scores)
    voltage = 5.0 * ((160 * TIME) % 1 < 0.5)
    save_table("rig/faulty/6.csv", vibration=make_noise(6, RATE), Tacho=voltage)
    scores = project.run_benchmark().scores
    np.testing.assert_allclose(scores.query("label == 'faulty'").score, 40, rtol=3e-3)


def test_perturbations_leave_tachometer_intact(project):
    more = 'perturbations = [{ use = "noise", levels = [20] }]'
    write_project(project, ["speed"], '["tachometer"]', more=more)
    run = project.run_benchmark()
    perturbed = pd.read_parquet(run.folder / "perturbed.parquet")
    expected = run.scores.score
    assert len(perturbed) > 1
    assert perturbed.score.is_unique
    assert perturbed.score.isin(expected).all()


def test_exported_model_reads_tachometer_of_new_files_and_scores_as_the_run_did(project):
    write_project(project, ["kurtosis"], '[["tachometer", "order-tracking"]]')
    expected = project.run_benchmark().scores.query("label == 'faulty'").score
    project.run_cli("export", "out", "--out", "rig.model", "--detector", "kurtosis")
    save_table("no-pulses.csv", vibration=make_noise(9, RATE), Tacho=np.zeros(RATE))
    save_table("gross.csv", vibration=3 * make_noise(9, RATE), Tacho=np.zeros(RATE))
    result = bb.score(
        "rig.model", ["rig/faulty/6.csv", "no-pulses.csv", "gross.csv"], report="a.html"
    )
    assert result.files.verdict[1:].tolist() == ["unreadable", "alarm"]
    np.testing.assert_allclose(result.windows.score, expected, rtol=1e-6)
    assert result.files.reason[1:].str.contains("the tachometer has 0 pulse").all()


def test_run_names_record_whose_tachometer_has_no_pulses(project):
    write_project(project, ["speed"], '["tachometer"]')
    save_table("rig/faulty/6.csv", vibration=make_noise(6, RATE), Tacho=np.zeros(RATE))
    assert "faulty/6.csv: the tachometer has 0 pulse" in project.run_benchmark(status=2)


def test_run_skips_only_the_chain_that_needs_a_missing_tachometer(project):
    write_project(project, ["kurtosis"], '["tachometer", "time-stats"]', tachometer="")
    run = project.run_benchmark()
    assert run.leaderboard.preprocessor.tolist() == ["none"]
    assert "kurtosis after tachometer is skipped: it needs tachometer." in run.markdown


def test_run_lists_columns_if_tachometer_is_not_among_them(project):
    write_project(project, ["speed"], '["tachometer"]', tachometer="encoder")
    assert "tachometer: the channel 'encoder' matches 0 of" in project.run_benchmark(status=2)


@pytest.mark.parametrize(
    ("gives", "shaft_hz", "message"),
    [
        ("signal", 20.0, 'declare gives="shaft_hz"'),
        ("shaft_hz", None, "above 0, not None"),
        ("shaft_hz", -1.0, "above 0, not -1"),
        ("shaft_hz", np.ones(3), r"not in shape \(3,\)"),
    ],
)
def test_check_rejects_undeclared_or_invalid_speed(gives, shaft_hz, message):
    @bb.preprocessor("wrong-speed", on="records", gives=gives)
    class WrongSpeed:
        def transform(self, signal):
            return bb.Signal(signal.samples, signal.sample_rate, signal.window, shaft_hz)

    with pytest.raises(AssertionError, match=message):
        bb.assert_sound(WrongSpeed)

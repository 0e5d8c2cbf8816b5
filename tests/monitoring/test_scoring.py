"""`score`: a run's fit, applied to new recordings."""

import io
import random
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import machine
from support.project import ROOT, make_detector_source, save_signals

import bearingbench as bb
from bearingbench_plugins.datasets.sim_rolling import SimRolling


@pytest.fixture
def run(project):
    dataset = save_signals(project.directory / "rig")
    pair = "{'a': windows.features[:, 0] * self.gain, 'b': windows.features[:, 1]}"
    project.write_plugin(make_detector_source("pair", pair, "self.gain = np.random.rand()"))
    chains = '["time-stats", [{ use = "resample", rate = 1000 }, "time-stats"]]'
    protocol = '[protocol]\nsplits = ["shuffled", "forward"]\nseeds = [5, 6]'
    project.write_benchmark(["kurtosis", "rms", "pair"], dataset, chains, protocol)
    return project.run_benchmark("--debug")


@pytest.mark.parametrize(
    ("preprocessor", "detector"), [("none", "rms"), ("resample+time-stats", "pair")]
)
def test_score_gives_the_runs_alarms_for_the_runs_files(project, run, preprocessor, detector):
    project.run_cli("cache", "clear")
    options = "--preprocessor", preprocessor, "--detector", detector, "--percentile", "95"
    windows = pd.read_csv(
        io.StringIO(project.run_cli("score", "out", "rig/faulty", "rig/healthy", *options))
    )
    stored = run.scores_of(split="forward", seed=5, preprocessor=preprocessor, detector=detector)
    alarm = np.zeros(500, bool)
    for name, rows in stored.groupby("indicator"):
        column = "score" if name == "score" else f"score_{name}"
        assert windows[column].to_numpy() == pytest.approx(rows.score.to_numpy())
        alarm |= rows.score.to_numpy() > np.percentile(rows.score[rows.role == "calibration"], 95)
    assert windows.alarm.tolist() == alarm.tolist()


def test_score_uses_the_winner_by_default_and_names_the_fit(project, run):
    np.save(project.directory / "=new.npy", np.random.default_rng(9).normal(size=2000) * 5)
    summary = project.run_cli("score", "out", "=new.npy", "--out", "alarms.csv")
    winner = run.board("recordings", "forward").iloc[0]
    assert f"{winner.detector} (preprocessor {winner.preprocessor}" in summary
    assert "under forward with seed 5" in summary
    assert "differs" not in summary
    table = pd.read_csv(project.directory / "alarms.csv")
    assert (table.file[0], table.alarm.sum(), table.time.max()) == ("'=new.npy", 10, 0.9)
    assert "holds something else" in project.run_cli(
        "score", "out", "=new.npy", "--out", "=new.npy", status=2
    )


def test_score_skips_notes_and_its_own_output_in_a_directory(project, run):
    save_signals(project.directory / "new", healthy=1, faulty=1, seed=1)
    project.write_file("new/README.txt", "Recorded on Monday.")
    for _ in range(2):
        project.run_cli("score", "out", "new", "--out", "new/alarms.csv")
    assert pd.read_csv(project.directory / "new/alarms.csv").file.nunique() == 2


def test_score_resamples_or_refuses_other_rates_and_refuses_other_channels(project, run):
    noise = np.random.default_rng(9).uniform(-1, 1, (8000, 2))
    soundfile.write(project.directory / "fast.wav", noise[:, 0], 4000)
    soundfile.write(project.directory / "stereo.wav", noise, 2000)
    with pytest.raises(bb.InputError, match="4000 Hz, but the detector was fitted at 2000 Hz"):
        bb.score("out", ["fast.wav"], detector="rms", preprocessor="none")
    assert len(bb.score("out", ["fast.wav"], detector="rms", preprocessor="resample").windows) == 20
    with pytest.raises(bb.InputError, match=r"stereo\.wav has ch1, ch2"):
        bb.score("out", ["stereo.wav"])


def test_score_reports_plugins_and_recordings_that_changed_since_the_run(project, run):
    project.write_plugin(
        make_detector_source("pair", "{'a': windows.features[:, 2], 'b': windows.features[:, 1]}")
    )
    assert "differs from the run's" in bb.score("out", ["rig/faulty"], detector="pair").fit
    save_signals(project.directory / "rig", seed=1)
    with pytest.raises(bb.InputError, match="have changed since the run"):
        bb.score("out", ["rig/faulty"])
    (project.directory / "rig").rename(project.directory / "moved")
    with pytest.raises(bb.InputError, match="have moved, run the benchmark again"):
        bb.score("out", ["moved/faulty"])


def test_score_needs_one_unit_and_reads_files_as_its_dataset_does(project, unpack_real_data):
    project.write_benchmark(
        ["rms"], f"{{ use = 'pronostia', path = '{unpack_real_data('pronostia')}' }}"
    )
    stored = project.run_benchmark().scores_of(unit="Bearing2_7")
    directory = unpack_real_data("pronostia") / "Full_Test_Set/Bearing2_7"
    assert "--unit: Bearing2_7, Bearing3_1" in project.run_cli("score", "out", directory, status=2)
    scored = bb.score("out", sorted(directory.glob("acc_002*")), unit="Bearing2_7")
    assert scored.windows.score.tolist() == stored.score[199:].tolist()


def test_refit_is_unchanged_when_files_are_added_or_directories_move(project):
    machine.run_detector("mahalanobis")
    new = machine.write_recording(project.directory / "new.npy")
    before = bb.score("out", new)

    def is_unchanged(run):
        after = bb.score(run, new)
        return after.windows.equals(before.windows) and after.fit == before.fit

    machine.write_recording("rig/healthy/today.npy")
    assert is_unchanged("out")
    project.write_file("rig/healthy/broken.npy", "half a file")
    assert is_unchanged("out")
    (project.directory / "a/b").mkdir(parents=True)
    shutil.move("out", "a/b/out")
    assert is_unchanged("a/b/out")
    shutil.move("rig", "a/b/rig")
    assert is_unchanged("a/b/out")


def test_run_of_format_1_can_be_scored_and_exported(project):
    shutil.copytree(ROOT / "tests/stored/format-1/run", "old")
    crest = "feature(name=crest)"
    stored = bb.load("old").scores_of(detector=crest)
    limit = bb.load("old").thresholds_of(detector=crest)["single"]
    record = list(SimRolling(bearings=1, snapshots=40, fault_rise=0.1).records())[-1]
    np.save("last.npy", record.signal().T)
    assert "differs" not in bb.export("old", "old.model", detector=crest)
    for scored in (
        bb.score("old", "last.npy", detector=crest),
        bb.score("old.model", "last.npy"),
    ):
        assert scored.windows.score[0] == pytest.approx(stored.score.iloc[-1])
        assert scored.windows.threshold[0] == pytest.approx(limit)
    # The level is now taken about the mean. The run's hash shows that the data is not the cause.
    assert "differs from the run's" in bb.score("old", "last.npy", detector="level").fit
    info = project.directory / "old/run.json"
    info.write_text(info.read_text().replace('"fault_rise": 0.1', '"fault_rise": 0.1, "seed": 1'))
    with pytest.raises(bb.InputError, match="have changed since the run"):
        bb.score("old", "last.npy", detector=crest)


def test_fit_has_a_caveat_when_ranked_without_real_or_injected_faults(project):
    project.write_plugin(make_detector_source("insensitive", "0 * windows.features[:, 0]"))
    dataset = save_signals(project.directory / "rig", faulty=0)
    protocol = '[protocol]\nsplits = "forward"\nthresholds = [{ use = "sigma", k = 99 }, "margin"]'
    project.write_benchmark(["insensitive", "rms"], dataset, more=protocol)
    project.run_benchmark("--debug")
    assert "ranks by false alarms only" in bb.export("out", "pump.model")
    scored = bb.score("pump.model", "rig/healthy/2.npy", plugins=["plugin.py"])
    assert "ranks by false alarms only" in scored.fit
    assert "false alarms only" not in bb.score("out", "rig/healthy/2.npy", detector="rms").fit

    project.write_benchmark(
        ["insensitive", "rms"], dataset, more=f'perturbations = "wear"\n{protocol}'
    )
    project.run_benchmark("--debug")
    fit = bb.score("out", "rig/healthy/2.npy").fit
    assert fit.startswith("rms ") and "threshold margin" in fit and "false alarms" not in fit


def test_score_and_export_take_another_threshold():
    thresholds = ["percentile", {"use": "sigma", "k": 9, "as": "wide"}]
    run = machine.run_detector("rms", thresholds=thresholds)
    calibration = run.scores_of(role="calibration").score.to_numpy()
    bb.export("out", "pump.model", threshold="wide")

    def get_limit(source, **options):
        return bb.score(source, "rig/faulty", **options).files.threshold[0]

    expected = pytest.approx(calibration.mean() + 9 * calibration.std(), rel=0.01)
    assert get_limit("pump.model") == get_limit("out", threshold="wide") == expected
    assert get_limit("pump.model", threshold="percentile", percentile=50) == np.median(calibration)
    with pytest.raises(bb.InputError, match="Did you mean 'ewma'"):
        get_limit("pump.model", threshold="ewmaa")


def test_run_and_its_model_file_are_one_model_and_keep_the_callers_random_state():
    model = machine.export_model()
    random_state = random.getstate()
    recordings = machine.write_recordings("alarm alarm alarm")
    for source, recording in zip(["out", model, "out"], recordings, strict=True):
        result = bb.score(source, recording, history="history.csv")
    assert result.files.event[0] == 1
    assert random.getstate() == random_state

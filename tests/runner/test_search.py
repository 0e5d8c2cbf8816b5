"""Searching for detectors' parameters with Optuna."""

import pytest
from support.project import assert_same_scores

import bearingbench as bb

optuna = pytest.importorskip("optuna")

DATASET = {"use": "sim-rolling", "bearings": 2, "snapshots": 40, "samples": 256, "window": "record"}
# Its score is its parameter, so the metric `distance` is a known function of that parameter.
PLUGINS = """
@bb.detector("constant", needs="signal", trained=False, deterministic=True)
class Constant:
    def __init__(self, x: float = 0.0, mode: str = "run"):
        self.x, self.mode = x, mode
    def score(self, windows):
        with open("calls.log", "a") as file:
            print(self.x, windows.signal[0, 0, 0], file=file)
        assert self.mode == "run", "asked to fail"
        return np.full(len(windows), float(self.x))

@bb.metric("distance", needs="scores", higher_is_better=False)
def distance(outcome):
    return abs(outcome.score[0] - 30)
"""
RANGE = {"x": {"low": 0, "high": 100}}


def run_search(project, detectors, **protocol):
    settings = {"tune_on": ["sim1"], "rank_by": "distance", "percentiles": [99], "trials": 2}
    benchmark = {
        "plugins": [str(project.write_plugin(PLUGINS))],
        "datasets": [DATASET],
        "detectors": detectors,
        "protocol": settings | protocol,
    }
    return bb.run(benchmark, out="first", debug=True, report=False, progress=False)


def test_trials_equal_those_of_optuna_and_see_only_the_tuning_unit(project):
    run = run_search(project, [{"use": "constant", "search": RANGE}], trials=13, split_seed=7)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=7))
    study.optimize(lambda trial: abs(trial.suggest_int("x", 0, 100) - 30), n_trials=13)
    assert run.trials["point"].tolist() == [trial.params for trial in study.trials]
    assert run.trials["value"].tolist() == [trial.value for trial in study.trials]
    best_x = study.best_params["x"]
    assert run.leaderboard["detector"].tolist() == [f"constant(x={best_x})"]
    assert "in 13 trials each, on sim1" in run.markdown

    calls = [line.split() for line in (project.directory / "calls.log").read_text().splitlines()]
    samples_of_best = {sample for x, sample in calls if int(x) == best_x}
    samples_of_others = {sample for x, sample in calls if int(x) != best_x}
    assert len(samples_of_best) == 2 * len(samples_of_others) > 0

    rerun = project.run_benchmark(benchmark="first/rerun.toml")
    assert rerun.trials.empty
    assert_same_scores(rerun.scores, run.scores)


def test_each_detector_gets_the_same_budget_and_a_failed_trial_counts(project):
    space = {"x": {"low": 1e-3, "high": 1e3, "log": True}, "mode": ["run", "fail"]}
    detectors = [
        {"use": "constant", "as": "integer", "search": RANGE},
        {"use": "constant", "as": "unreliable", "search": space},
    ]
    run = run_search(project, detectors, trials=4)
    assert run.trials["detector"].value_counts().to_dict() == {"integer": 4, "unreliable": 4}
    failed = run.trials[run.trials["value"].isna()]
    assert {point["mode"] for point in failed["point"]} == {"fail"}
    assert run.ok


@pytest.mark.parametrize(
    ("entry", "protocol", "message"),
    [
        ({"search": RANGE}, {"tune_on": []}, "a search needs protocol.tune_on"),
        ({"search": RANGE, "grid": {"mode": ["run"]}}, {}, "a grid or a search, not both"),
        ({"search": {"y": [1]}}, {}, "constant has no parameter 'y'"),
        ({"search": {"x": [1, "two"]}}, {}, "x must be a number, not 'two'"),
        ({"search": {"x": 3}}, {}, "constant.search.x must be a range or a list"),
        ({"search": {"x": {"low": 2, "high": 1}}}, {}, "low=2 must be below high=1"),
        ({"search": {"x": {"low": 0, "high": 1, "log": True}}}, {}, "low=0 must be above 0"),
        ({"search": {"x": {"min": 0, "high": 1}}}, {}, "unknown key 'min'"),
        ({"search": RANGE}, {"trials": 1}, "baseline: its grid has 2 points, .* protocol.trials=1"),
        ({"search": {"mode": ["fail"]}}, {}, "none of its 2 trials has a result .* asked to fail"),
    ],
)
def test_invalid_search_is_rejected(project, entry, protocol, message):
    baseline = {"use": "constant", "as": "baseline", "grid": {"x": [1, 2]}}
    with pytest.raises(bb.InputError, match=message):
        run_search(project, [{"use": "constant", **entry}, baseline], **protocol)

"""`--set` and `--seeds` equal an edit of the benchmark file."""

import tomllib
from pathlib import Path

import pytest
from support.project import assert_same_scores

import bearingbench as bb
from bearingbench.config.benchmark import Overrides
from bearingbench.config.loading import find_benchmark, load_benchmark
from bearingbench.registry.registry import Registry

PLUGIN = """
from pathlib import Path

@bb.detector("scaled", trained=False)
class Scaled:
    def __init__(self, factor=1, enabled=True, options=None, file: Path | None = None):
        self.factor = factor if enabled else 1
    def score(self, windows):
        return self.factor * windows.features[:, 0]
"""
TABLE = {
    "name": "study",
    "datasets": ["sim-rolling"],
    "preprocessors": ["time-stats", [{"use": "resample", "rate": 8000}, "time-stats"]],
    "detectors": [
        {"use": "feature", "as": "a", "grid": {"name": ["crest", "kurtosis"]}},
        {"use": "feature", "as": "a.b", "name": "crest", "seeds": [1]},
        {"use": "rms", "as": "resample"},
    ],
    "protocol": {"seeds": [1, 2]},
}


def load_file(**options):
    """Return the expanded benchmark file of `TABLE` under the `Overrides` in `options`."""
    with Registry() as registry:
        return load_benchmark(find_benchmark(TABLE, registry, Overrides(**options)), registry).file


def test_command_line_options_equal_edited_file_and_rerun_file_records_them(project):
    project.write_plugin(PLUGIN, "mine.py")
    project.write_file("weights.txt", "1")
    text = project.write_benchmark(["rms"]).read_text("utf-8")
    project.write_file("benchmarks/bench.toml", text)
    assignments = [
        "scaled.factor=.5",
        "scaled.enabled = True",
        "scaled.options.mode=fast",
        "scaled.file=weights.txt",
        "sim-rolling.bearings=1",
        "protocol.splits=forward, shuffled",
        "protocol.percentiles=[95, 99]",
    ]
    options = [word for assignment in assignments for word in ("--set", assignment)]
    options += ["--seeds", "3,4", "--plugin", "mine.py"]

    run = project.run_benchmark(*options, benchmark="benchmarks/bench.toml")

    rerun_table = tomllib.loads((run.folder / "rerun.toml").read_text("utf-8"))
    parameters = {"factor": 0.5, "enabled": True, "options": {"mode": "fast"}}
    assert rerun_table["detectors"][1].items() >= (parameters | {"file": "weights.txt"}).items()
    edited_table = tomllib.loads(text) | {
        "plugins": ["mine.py"],
        "detectors": ["rms", {"use": "scaled", "factor": 0.5}],
        "protocol": {"seeds": [3, 4], "splits": ["forward", "shuffled"]},
    }
    edited_table["datasets"][0]["bearings"] = 1
    for source in (edited_table, run.folder / "rerun.toml"):
        expected = bb.run(source, out="expected", debug=True, report=False, progress=False)
        assert_same_scores(run.scores, expected.scores)


def test_variants_keep_separate_run_directories(project):
    benchmark = project.write_benchmark(["rms"])
    variants = [{}, {"seeds": range(2)}, {"set": {"sim-rolling.bearings": 1}}]
    variants += [{"set": {"description": "x" * 200 + end}} for end in "ab"]
    runs = [bb.run(benchmark, debug=True, report=False, **variant) for variant in variants]
    names = [run.folder.name for run in runs]
    assert names[:3] == ["bench", "bench-seeds-0-1", "bench-sim-rolling-bearings-1"]
    assert len(list(Path("runs").iterdir())) == 5
    assert [len(run.cells) for run in runs[:3]] == [2, 4, 1]


def test_value_replaces_grid_and_longest_entry_name_applies():
    detectors = load_file(set={"a.name": "kurtosis", "a.b.grid.name": ["peak"]}).detectors
    assert detectors[0] == {"use": "feature", "as": "a", "name": "kurtosis"}
    assert detectors[1] == {"use": "feature", "as": "a.b", "seeds": [1], "grid": {"name": ["peak"]}}


def test_list_name_selects_among_entries_of_one_name():
    file = load_file(set={"preprocessors.resample.rate": 4000, "name": "mine"})
    assert (file.name, file.preprocessors[1][0]["rate"]) == ("mine", 4000)


def test_detector_with_fewer_seeds_keeps_their_count():
    file = load_file(seeds=[7, 8, 9])
    assert (file.protocol.seeds, file.detectors[2]["seeds"]) == ((7, 8, 9), [7])
    assert TABLE["detectors"][1]["seeds"] == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"set": {"sim-roling.bearings": 1}}, "--set sim-roling.bearings: .*mean 'sim-rolling'"),
        ({"set": {"sim-rolling.bearing": 1}}, "no parameter 'bearing'. Did you mean 'bearings'"),
        ({"set": {"sim-rolling.bearings": "x"}}, "--set .* must be an integer, not 'x'"),
        ({"set": {"protocol.split": "forward"}}, "--set protocol.split: unknown key 'split'"),
        ({"set": {"resample.rate": 1}}, "preprocessors.resample.rate or detectors.resample.rate"),
        ({"set": {"detectors.a": 1}}, "name a parameter of a"),
        ({"set": {"a.b.name.x": 1}}, "name='crest' is no table"),
        ({"set": {"splits": "forward"}}, "--set splits: .*protocol.splits"),
        ({"set": ["a.name=crest"]}, "set must be a dict"),
        ({"seeds": [1, 1]}, "--seeds: protocol.seeds lists 1 twice"),
        ({"seeds": [-1]}, "--seeds: .*>= 0"),
        ({"seeds": [1], "set": {"protocol.seeds": [2]}}, "not both"),
    ],
)
def test_invalid_assignment_is_rejected_with_its_key(options, message):
    with pytest.raises(bb.InputError, match=message):
        load_file(**options)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [("rms.k", "must have the form KEY=VALUE"), ("metrics=[f1,fpr]", "Quote its strings")],
)
def test_command_line_rejects_malformed_assignment(project, assignment, message):
    assert message in project.run_cli("run", "quickstart", "--set", assignment, status=2)

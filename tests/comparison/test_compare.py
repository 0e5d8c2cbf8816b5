"""`compare` equals a single run of all detectors, or raises an error that names the difference."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from support.project import ROOT, assert_same_scores, make_detector_source, save_signals

import bearingbench as bb
from bearingbench.comparison.publishing import pack_run
from bearingbench.reporting.display import format_p_value
from bearingbench.reporting.focus import build_focus_tables
from bearingbench.reporting.latex import build_paper_table, format_tabular
from bearingbench.reporting.pairwise import PairwiseComparison

COST_COLUMNS = ["fit_seconds", "score_seconds_per_window", "peak_memory_mb"]
SIMULATED = {"use": "sim-rolling", "bearings": 8, "snapshots": 60, "samples": 256}
PROTOCOL = {"splits": ["forward", "shuffled"], "percentiles": [95, 99], "seeds": [1, 2]}
IMPACTS = {"use": "impacts", "levels": [-12, -6, 0, 6]}
WEAR = IMPACTS | {"use": "wear"}
TWO_BEARINGS = {"bearings": 2}
GRID = {"use": "feature", "grid": {"name": ["crest", "kurtosis"]}}


@bb.detector("noisy", cacheable=True)
class Noisy:
    def __init__(self, noise_level: float = 0.2):
        self.noise_level = noise_level

    def fit(self, train):
        self.phase = np.random.default_rng(np.random.get_state()[1][0]).random()  # noqa: NPY002

    def score(self, windows):
        level = windows.features[:, 0].astype(float)
        return level * (1 + self.noise_level * ((1e4 * level + self.phase) * 997 % 1))


@pytest.fixture(scope="module", name="get_run")
def make_run_factory(tmp_path_factory):
    """Return a function that runs a benchmark on the first call with a name, and then loads it."""
    directory = tmp_path_factory.mktemp("runs")

    def get_run(name, detectors=("rms",), dataset=(), protocol=(), **keys):
        if (directory / name).exists():
            return bb.load(directory / name)
        table = {
            "datasets": [SIMULATED | {"window": "record"} | dict(dataset)],
            "preprocessors": ["time-stats"],
            "detectors": list(detectors),
            "perturbations": [IMPACTS, WEAR],
            "protocol": PROTOCOL | {"thresholds": ["percentile", "margin"]} | dict(protocol),
        }
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("BEARINGBENCH_CACHE", str(directory / "cache"))
            options = {"debug": True, "report": False, "progress": False}
            return bb.run(table | keys, out=directory / name, **options)

    return get_run


@pytest.fixture(name="first_run")
def get_first_run(get_run):
    return get_run("first", ["rms", GRID])


@pytest.fixture(name="second_run")
def get_second_run(get_run):
    return get_run("second", [Noisy])


@pytest.fixture(name="combined_run")
def get_combined_run(get_run):
    return get_run("whole", ["rms", GRID, Noisy])


def compare_runs(*sources, out="compared", **options):
    return bb.load(bb.compare(*sources, out=out, report=False, **options).folder)


def get_ranking(run):
    return run.leaderboard.drop(columns=COST_COLUMNS)


def assert_same_rankings(actual, expected, omitted=()):
    for get_frame in (get_ranking, lambda run: run.by_unit):
        expected_frame = get_frame(expected).drop(columns=list(omitted))
        pd.testing.assert_frame_equal(get_frame(actual), expected_frame, check_exact=True)


def get_focus_sections(run):
    return [
        section for section in run.markdown.split("\n## ") if "against each baseline" in section
    ]


def get_notes(run):
    return "\n".join(run.info["notes"])


def publish_run(project, run, name="published"):
    pack_run(run.stored, project.directory / f"{name}.parquet")
    code = f"""
        from pathlib import Path
        @bb.hookimpl
        def bearingbench_published_runs():
            return [Path(__file__).with_name("{name}.parquet")]
    """
    return project.write_plugin(code, "published.py")


def test_merged_runs_equal_single_run_of_all_detectors(first_run, second_run, combined_run):
    merged_run = compare_runs(first_run, second_run, focus="noisy")
    single_run = compare_runs(combined_run, focus="noisy", out="single")
    assert_same_rankings(merged_run, combined_run)
    assert len(get_focus_sections(merged_run)) == 2
    assert "untested" not in merged_run.markdown
    assert get_focus_sections(merged_run) == get_focus_sections(single_run)
    for table in ("results", "perturbed"):
        pd.testing.assert_frame_equal(getattr(merged_run, table), getattr(combined_run, table))
    assert merged_run.info["thresholds"] == combined_run.info["thresholds"]
    assert_same_scores(merged_run.scores, combined_run.scores)
    assert not get_notes(merged_run)


def test_chosen_baselines_are_stored_printed_and_exported_to_latex(project, combined_run):
    options = "--focus", "noisy", "--against", "rms, feature(name=crest)", "--no-report"
    output = project.run_cli("compare", combined_run.folder, *options, "--out", "out")
    assert "noisy against the chosen baselines" in output
    run = bb.evaluate("out", thresholds=["margin"], report=False)
    (table, _) = build_focus_tables(run.boards, run.stored.info)
    assert "correction for 2 baselines" in table.caption
    tests = run.get_pairwise_tests("noisy", against=["rms", "feature(name=crest)"])
    latex_rows = format_tabular(table).split("\\midrule")[1].splitlines()[1:3]
    for line, test in zip(latex_rows, tests[tests.split == "forward"].itertuples(), strict=True):
        assert f" & {test.baseline} & " in line
        assert f"{test.rank_biserial:.3f} & {format_p_value(test.p_value)} & {test.finding}" in line
    output = project.run_cli("compare", "out", "--against", "rms", status=2)
    assert "--against needs --focus" in output


def test_tables_show_spread_over_seeds_apart_from_spread_over_units(project, combined_run):
    selection = "metric == 'balanced-accuracy' and percentile == 99 and detector == 'noisy'"
    results = combined_run.results.query(f"{selection} and split == 'forward'")
    values = results.query("threshold == 'percentile'").pivot_table("value", "unit", "seed")
    mean, sd_units, sd_seeds = values.mean().mean(), values.mean(axis=1).std(), values.mean().std()
    assert sd_units > sd_seeds > 0.0005

    board = combined_run.board("sim-rolling", "forward").set_index(["threshold", "detector"])
    spread = board.loc["percentile", ["sd_units", "sd_seeds"]]
    assert spread.loc["noisy"].tolist() == pytest.approx([sd_units, sd_seeds])
    assert spread.sd_seeds["rms"] == 0
    by_seed = combined_run.by_seed.query("detector == 'noisy' and threshold == 'percentile'")
    seed_means = by_seed.xs("forward", level="split")["balanced-accuracy"]
    assert seed_means.tolist() == pytest.approx(values.mean().tolist())

    cells = rf"{mean:.3f}[ |]+{sd_units:.3f}[ |]+{sd_seeds:.3f}"
    assert re.search(cells, combined_run.markdown)
    assert re.search(cells, project.run_cli("compare", combined_run.folder, "--no-report"))
    comparison = PairwiseComparison(combined_run.boards[0], combined_run.stored.info)
    table, latex = build_paper_table(comparison, ["balanced-accuracy"])
    assert rf"{mean:.3f} $\pm$ {sd_units:.3f} ({sd_seeds:.3f})" in latex
    assert "over 8 bearings (and over seeds)" in table.caption


def test_comparison_can_be_reported_evaluated_and_compared_but_not_scored(
    project, first_run, second_run, combined_run
):
    project.run_cli("compare", first_run.folder, second_run.folder, "--focus", "noisy")
    directory = project.directory / "runs" / "first-vs-second"
    text = (directory / "leaderboard.md").read_text("utf-8")
    assert text == bb.load(directory)._repr_markdown_()
    assert "noisy against each baseline" in (directory / "report.html").read_text("utf-8")
    options = {"thresholds": ["sigma"], "percentiles": [90], "report": False}
    assert_same_rankings(
        bb.evaluate(directory, **options), bb.evaluate(combined_run, out="again", **options)
    )
    assert_same_rankings(compare_runs(directory, first_run), combined_run)
    np.save("new.npy", np.ones(256))
    assert "is a comparison" in project.run_cli("score", directory, "new.npy", status=2)


def test_unshared_settings_are_omitted_and_listed(get_run, first_run):
    protocol = {"splits": ["forward"], "percentiles": [90, 95], "thresholds": ["margin"]}
    keys = {"metrics": ["recall", "f1"], "perturbations": [IMPACTS]}
    dataset = {"bearings": 2, "as": "mine"}
    merged_run = compare_runs(get_run("less", [Noisy], dataset, protocol, **keys), first_run)
    protocol["percentiles"] = [95]
    keys["metrics"] = ["recall"]
    expected = get_run("shared", [Noisy, "rms", GRID], dataset, protocol, **keys)
    assert_same_rankings(merged_run, expected, omitted=["selection-score"])
    assert merged_run.info["thresholds"] == expected.info["thresholds"]
    for expected_note in (
        "splits: shuffled",
        "units of mine: sim3, sim4, sim5, sim6, sim7, sim8",
        "metrics: f1, auroc",
        "thresholds: percentile",
        "percentiles: 90, 99",
        "perturbations: wear",
        "at the 95th percentile",
    ):
        assert expected_note in get_notes(merged_run)
    assert_same_rankings(bb.evaluate(merged_run, report=False), expected, ["selection-score"])


def test_plugins_with_different_parameters_are_omitted(get_run, first_run):
    protocol = {"thresholds": ["percentile", {"use": "margin", "k": 5}], "splits": ["forward"]}
    changed = [IMPACTS, WEAR | {"levels": [0, 6]}]
    merged_run = compare_runs(
        first_run, get_run("changed", ["kurtosis"], TWO_BEARINGS, protocol, perturbations=changed)
    )
    assert "other parameters: thresholds: margin; perturbations: wear." in get_notes(merged_run)
    assert set(merged_run.results.threshold) == {"percentile"}
    units = merged_run.by_unit
    assert units["faintest-fault"].equals(units["faintest-fault: impacts"])


def test_different_split_seed_omits_shuffled_split_and_perturbations(get_run, first_run):
    merged_run = compare_runs(
        first_run, get_run("reseeded", ["kurtosis"], protocol={"split_seed": 7, "seeds": [1]})
    )
    assert set(merged_run.results.split) == {"forward"}
    assert merged_run.perturbed.empty
    notes = get_notes(merged_run)
    assert "differ in split_seed: units of sim-rolling under shuffled: sim1," in notes
    assert "perturbations: impacts, wear" in notes
    assert merged_run.leaderboard["faintest-fault"].isna().all()


def test_same_detector_name_is_merged_if_results_are_equal_else_renamed(get_run, second_run):
    other_run = get_run("other", [Noisy, "rms"], protocol={"seeds": [3]})
    merged_run = compare_runs(get_run("first", ["rms", GRID]), second_run, other_run)
    seeds = merged_run.cells.groupby("detector").seed.agg(set)
    assert seeds["rms"] == seeds["noisy@second"] == {1, 2}
    assert seeds["noisy@other"] == {3}
    assert not merged_run.results.duplicated().any()
    assert "noisy" not in seeds
    assert "noisy@other ran under 1 seed only" in merged_run.markdown
    assert "means over 2 seeds" in merged_run.markdown
    merged_scores = merged_run.scores_of(detector="noisy@other").assign(detector="noisy")
    assert_same_scores(merged_scores, other_run.scores_of(detector="noisy"))
    with pytest.raises(bb.InputError, match=r"no such detector.*noisy@"):
        compare_runs(second_run, other_run, focus="noisy")


def test_tuning_units_of_any_run_are_excluded_for_all(get_run, second_run):
    settings = {"dataset": {"bearings": 4}, "protocol": {"tune_on": ["sim1", "sim2"]}}
    merged_run = compare_runs(second_run, get_run("tuned", ["rms", GRID], **settings))
    assert_same_rankings(merged_run, get_run("all-tuned", [Noisy, "rms", GRID], **settings))
    assert "differ in tune_on" in get_notes(merged_run)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("samples", {"dataset": {"seed": 9}}, "differ in the samples of sim1, sim2"),
        ("windows", {"dataset": {"window": 128}}, r"the windows of sim1.* s against .* s\)"),
        ("unrelated", {"dataset": {"seed": 9, "as": "x"}}, "no unit in common"),
        ("percentile", {"protocol": {"percentiles": [90]}}, "no percentile in common"),
    ],
)
def test_error_names_what_differs_between_runs(get_run, first_run, project, name, change, message):
    dataset = TWO_BEARINGS | change.get("dataset", {})
    changed_run = get_run(
        name, dataset=dataset, protocol=change.get("protocol", {}), perturbations=[]
    )
    with pytest.raises(bb.InputError, match=message):
        compare_runs(first_run, changed_run)
    assert not (project.directory / "compared").exists()


def test_runs_with_different_labels_are_rejected(project):
    directory = project.directory / "data"
    project.write_benchmark(
        ["rms"], save_signals(directory.relative_to(project.directory), healthy=4)
    )
    project.run_benchmark("--debug").folder.rename("before")
    (directory / "healthy" / "3.npy").rename(directory / "faulty" / "3.npy")
    project.run_benchmark("--debug")
    assert "the labels" in project.run_cli("compare", "before", "out", status=2)


def test_format_1_runs_compare_only_with_same_protocol_version(project, first_run):
    for name in ("old", "older"):
        shutil.copytree(ROOT / "tests/stored/format-1/run", name)
    assert_same_rankings(compare_runs("old", "older"), bb.load("old"))
    output = project.run_cli("compare", "old", first_run.folder, status=2)
    assert "protocol version differs: old has 1 and first has 2" in output


def test_compare_rejects_missing_run_and_source_as_output(project, first_run, second_run):
    original_info = (first_run.folder / "run.json").read_bytes()
    output = project.run_cli(
        "compare", first_run.folder, second_run.folder, "--out", first_run.folder, status=2
    )
    assert "is one of the runs" in output
    assert (first_run.folder / "run.json").read_bytes() == original_info
    output = project.run_cli("compare", first_run.folder, "nowhere", status=2)
    assert "nor a published run" in output


def test_compare_executes_no_code_of_run_and_escapes_its_name(project, second_run, get_run):
    directory = shutil.copytree(second_run.folder, project.directory / "=x [a](b) & `c`")
    (directory / "untrusted.py").write_text("open('executed', 'w')")
    info = json.loads((directory / "run.json").read_text())
    info["benchmark"] |= {"base": ".", "plugins": ["untrusted.py"], "import_folders": ["."]}
    (directory / "run.json").write_text(json.dumps(info))
    other_run = get_run("other", [Noisy, "rms"], protocol={"seeds": [3]})
    project.run_cli("compare", directory, other_run.folder, "--out", "out")
    text = (project.output_directory / "leaderboard.md").read_text("utf-8")
    assert "noisy@=x \\[a\\](b) &amp; \\`c\\`" in text
    assert "[a](b)" not in text
    assert not list(project.directory.rglob("executed"))
    assert not (project.output_directory / "rerun.toml").exists()


def test_published_run_gives_same_tests_as_full_run(project, get_run, second_run, combined_run):
    plugin = publish_run(
        project,
        get_run("baselines", ["rms", GRID, {"use": Noisy, "noise_level": 1, "as": "noisier"}]),
    )
    merged_run = compare_runs(
        second_run, "published", focus="noisy", plugins=[plugin], out="packed"
    )
    full_run = compare_runs(second_run, get_run("baselines"), focus="noisy")
    assert get_focus_sections(merged_run) == get_focus_sections(full_run) != []
    # A published run holds means over seeds, so it has no scatter between seeds.
    rankings = [get_ranking(run).drop(columns="sd_seeds") for run in (merged_run, full_run)]
    pd.testing.assert_frame_equal(*rankings, atol=5.1e-4)
    assert merged_run.leaderboard.query("detector != 'noisy'")["sd_seeds"].isna().all()
    assert set(merged_run.scores.detector) == {"noisy"}
    assert "published is a published run" in get_notes(merged_run)

    evaluated_run = bb.evaluate(merged_run, rank_by="auroc", out="again", report=False)
    assert len(evaluated_run.results) == len(merged_run.results)
    assert evaluated_run.leaderboard["rank"].notna().all()
    output = project.run_cli("evaluate", "packed", "--thresholds", "sigma", status=2)
    assert "no scores to compute sigma" in output
    # A local detector that is also published keeps its scores.
    for local_runs in ([], [combined_run.folder]):
        project.run_cli("compare", "published", *local_runs, "--plugin", plugin, "--out", "out")
        assert ("rms" in set(bb.load("out").scores.detector)) == bool(local_runs)
        assert "@" not in bb.load("out").markdown
        report = (project.output_directory / "report.html").read_text("utf-8")
        assert "Could not be drawn" not in report


def test_only_option_runs_new_detector_under_benchmark_protocol(project):
    project.write_benchmark(["rms", "kurtosis"], more="[protocol]\npercentiles = [90]")
    project.write_plugin(make_detector_source("mine") + make_detector_source("spare"), "mine.py")
    for only, expected in (("mine", ["mine"]), ("kurtosis,neses", ["kurtosis", "neses"])):
        options = "--plugin", "mine.py", "--only", only, "--no-report", "--debug"
        project.run_cli("run", "bench.toml", *options)
        run = bb.load(f"runs/bench-{'-'.join(expected)}")
        assert list(run.info["detectors"]) == expected
        assert set(run.results.percentile.dropna()) == {90}
    assert "Did you mean" in project.run_benchmark("--only", "rsm", status=2)


def test_guide_example_prints_documented_output(project):
    page = (ROOT / "docs/guide/comparing-runs.md").read_text("utf-8")
    blocks = re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)
    project.write_file("bench.toml", blocks[0][1])
    output = ""
    for language, text in blocks:
        if language == "sh" and "reference" not in text:
            for line in text.splitlines():
                _, command, *arguments = line.split()
                options = ["--debug"] if command == "run" else []
                output = project.run_cli(command, *arguments, *options, "--no-report")
        elif language == "text":
            assert text in output


def test_run_with_only_failed_cells_is_listed_without_rank(project):
    project.write_plugin(make_detector_source("broken", fit="raise ValueError('no')"))
    project.write_benchmark(["rms"])
    project.run_benchmark("--debug").folder.rename("successful")
    plugin = publish_run(project, project.run_benchmark("--only", "broken", status=1))
    for failed_run in ("out", "published"):
        options = "--plugin", plugin, "--out", "both", "--no-report"
        assert "ValueError: no" in project.run_cli(
            "compare", failed_run, "successful", *options, status=1
        )
        leaderboard = bb.evaluate("both", report=False).leaderboard.fillna({"rank": 0})
        assert dict(zip(leaderboard.detector, leaderboard["rank"], strict=True)) == {
            "rms": 1,
            "broken": 0,
        }

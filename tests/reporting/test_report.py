"""The HTML of the page: what it says, and which runs it can report."""

import base64
import html
import json
import re
import shutil
import zlib
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from support.project import ROOT, make_detector_source, save_signals

import bearingbench as bb
from bearingbench.evaluation.ranking import RankingEntry
from bearingbench.protocol import EVALUATION, FAULTY, HEALTHY
from bearingbench.registry.registry import Registry
from bearingbench.reporting.contents import ReportContents
from bearingbench.reporting.glossary import Glossary
from bearingbench.reporting.page import write_report
from bearingbench.reporting.pairwise import iterate_comparisons
from bearingbench.reporting.timelines import iterate_unit_timelines
from bearingbench.store.directory import REPORT_MARKER
from bearingbench.store.stored_run import StoredRun

RUN_IN_PROCESS = "run", "bench.toml", "--out", "out", "--debug"


def read_report_text(project):
    """Return the text of the page as it opens, without markup."""
    page = (project.output_directory / "report.html").read_text("utf-8")
    body = page[page.index("<body>") : page.index("<script")]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def replace_protocol(run, **settings):
    info = run.stored.info
    protocol = structs.replace(info.settings, **settings)
    info.benchmark = structs.replace(info.benchmark, protocol=protocol)


def test_report_states_verdict_with_stored_values(ranked_project):
    run, text = bb.load(ranked_project.output_directory), read_report_text(ranked_project)
    best = run.board("sim-rolling", "forward").iloc[0]
    rates = run.by_unit.sort_index().loc["sim-rolling", "forward", "band-energy", "sharp"].fpr
    headline = (
        "sharp on band-energy ranks joint first, but is not shown to beat 1 of 9 other methods"
    )
    assert headline in text
    assert f"balanced-accuracy {best['balanced-accuracy']:.3f} under the forward split" in text
    assert f"It raises {best.fpr:.1%} false alarms, against a nominal 1.0%" in text
    assert f"By bearing, that runs from {rates.min():.1%} to {rates.max():.1%}" in text
    assert ("over twice nominal" in text) == (best.fpr > 0.02)
    assert "cannot be told apart from twin on band-energy (p = 1.000)" in text
    assert "It beats the plain baseline, rms" in text
    assert "The data is simulated" in text


def test_report_has_charts_failures_and_marker(ranked_project):
    text = read_report_text(ranked_project)
    titles = "Leakage gap", "Detector by unit", "Critical difference", "ROC curves", "Custom figure"
    assert [title for title in titles if title not in text] == []
    assert "Score over life: sim-rolling (simulated)" in text
    assert "ValueError: <b>fit failed</b>" in text
    assert REPORT_MARKER in (ranked_project.output_directory / "report.html").read_bytes()[:8192]


def test_failing_figure_or_hook_does_not_affect_other_figures(ranked_project):
    errors = re.findall(r"Could not be drawn: (\w+)", read_report_text(ranked_project))
    assert sorted(errors) == ["KeyError", "ZeroDivisionError"]
    page = (ranked_project.output_directory / "report.html").read_text("utf-8")
    assert 'img alt="Custom figure"' in page


def test_report_defines_metrics_splits_and_terms(ranked_project):
    text = read_report_text(ranked_project)
    for definition in (
        "lead-time Fraction of life left",
        "false-events Events per 1,000",
        "balanced-accuracy Mean of the accuracy",
        "shuffled split Assigns windows at random",
        "forward split Trains on early",
        "event Several alarming snapshots",
    ):
        assert definition in text


def test_report_explains_value_and_meaning_of_threshold_parameter(perturbed_project):
    run = bb.load(perturbed_project.output_directory)
    assert "weight = 0.2: The weight of the newest score" in read_report_text(perturbed_project)
    replace_protocol(run, thresholds=("percentile", {"use": "ewma", "grid": {"weight": [0.5]}}))
    comparison = next(iterate_comparisons(run.stored))
    definitions = Glossary(run.stored.info, Registry()).define_settings(comparison)
    assert "weight = 0.5: The weight" in definitions["ewma threshold"]


def test_every_table_shows_alarm_rates_as_percentages(perturbed_project):
    view = ReportContents(bb.load(perturbed_project.output_directory), Registry()).views[0]
    rate_cells = [cell for row in view.unit_tables["fpr"].format_cells() for cell in row[1:]]
    for table in (view.leaderboard_table, *view.detail_tables):
        for name, *cells in zip(table.columns, *table.format_cells(), strict=True):
            if name.startswith(("fpr", "recall", "nuisance-alarms")):
                rate_cells += cells
    assert len(rate_cells) > 50
    assert [cell for cell in rate_cells if not re.fullmatch(r"\d+\.\d%|", cell)] == []


def test_report_describes_and_marks_injected_results(perturbed_project):
    run, text = bb.load(perturbed_project.output_directory), read_report_text(perturbed_project)
    best = run.board("sim-rolling", "forward").iloc[0]
    level_db = best["faintest-fault: impacts"]
    assert re.search(rf"finds impacts at .+ the machine's own vibration \({level_db:.1f} dB", text)
    assert f"with {best.fpr:.1%} false alarms. These faults were injected" in text
    assert f"{best['nuisance-alarms: spike']:.1%} under spike" in text
    titles = "Detection against level: impacts", "Nuisances", "Nuisance by level: noise"
    for title in (*titles, "Sensitivity against false alarms", "Training: fewer"):
        assert f"{title} (injected) simulated" in text
    assert "Across datasets: mean rank" in text


def test_report_shows_settings_needed_to_repeat_run(perturbed_project):
    run, text = bb.load(perturbed_project.output_directory), read_report_text(perturbed_project)
    assert "split_seed = 0" in text
    assert "snapshots = 100" in text
    assert "grid = {weight = [0.5]}" in text
    assert f"windows of {run.info['datasets']['sim-rolling']['window_seconds']:.4g} s" in text
    assert "bearingbench run rerun.toml" in text


def test_grid_chart_has_every_point_under_tune_on(perturbed_project):
    run = bb.load(perturbed_project.output_directory)
    replace_protocol(run, tune_on=("sim1",))
    view = ReportContents(run, Registry()).views[0]
    assert view.comparison.units == ["sim2"]
    assert not any("Evaluation data chose" in caution for caution in view.verdict.cautions)
    charts = view.charts["details"]
    (chart,) = (chart for chart in charts if chart.x.title == "weight" and chart.variant == "fpr")
    (series,) = (series for series in chart.series if series.name == "<i>pair</i>")
    expected = run.results.query(
        "unit == 'sim2' and split == 'forward' and metric == 'fpr' and percentile == 99"
        " and rule == 'or' and threshold == 'percentile'"
    )
    assert series.x == [0.1, 0.5]
    assert series.y == pytest.approx(expected.value.tolist(), abs=1e-4)


@pytest.mark.parametrize(
    ("scored_detectors", "message"),
    [
        ((), "holds no scores for this leaderboard"),
        (("rms",), "no scores for 6 of the 8 ranked rows"),
    ],
)
def test_report_says_which_rows_have_no_scores(
    perturbed_project, project, monkeypatch, scored_detectors, message
):
    read_unit_scores = StoredRun.read_unit_scores

    def read_filtered_scores(stored, **options):
        for unit in read_unit_scores(stored, **options):
            cells = {key: cell for key, cell in unit.cells.items() if key[1] in scored_detectors}
            if cells:
                yield replace(unit, cells=cells)

    monkeypatch.setattr(StoredRun, "read_unit_scores", read_filtered_scores)
    shutil.copytree(perturbed_project.output_directory, project.output_directory)
    write_report(bb.load(project.output_directory), Registry())
    text = read_report_text(project)
    assert message in text
    assert "False alarms by bearing" in text
    assert ("Score over life" in text) == bool(scored_detectors)


def test_timeline_has_no_decisions_when_threshold_is_not_installed(perturbed_project):
    run = bb.load(perturbed_project.output_directory)
    replace_protocol(run, thresholds=("percentile", "not-installed"))
    entries = [RankingEntry("none", "rms", "single", name) for name in ("percentile", "ewma")]
    units = iterate_unit_timelines(run.stored, Registry(), {("sim-rolling", "forward"): entries})
    timelines = next(unit.timelines for unit in units if unit.timelines)
    assert [list(timelines[entry].decisions) for entry in entries] == [[90, 99], []]


def test_downsampled_timeline_keeps_every_alarm(project):
    dataset = save_signals(project.directory / "rig", samples=32_000)
    project.write_benchmark(["rms"], dataset.replace(" }", ", window = 16 }"), "[]")
    run = project.run_benchmark()
    (payload,) = ReportContents(run, Registry()).unit_payloads.values()
    header_line, _, data = zlib.decompress(base64.b64decode(payload)).partition(b"\n")
    header, scores = json.loads(header_line), run.scores.reset_index(drop=True)
    x, roles, labels = (np.array(header[key]) for key in ("x", "role", "label"))
    assert len(x) < 3000 < len(scores)
    decision = header["timelines"]["0"]["decisions"]["99"]
    point_alarms = np.unpackbits(np.frombuffer(data[decision["alarms"] :], np.uint8))[: len(x)]
    limit = run.thresholds_of(detector="rms")["single"]
    is_alarm = (scores.score > limit) & (scores.role == "evaluation")
    for label, name, count in zip(
        (HEALTHY, FAULTY), ("healthy", "faulty"), decision["counts"], strict=True
    ):
        window_numbers = scores.index[is_alarm & (scores.label == name)] + 1
        assert count == len(window_numbers) > 0
        mask = (roles == EVALUATION) & (labels == label)
        expected = np.unique(x[mask].searchsorted(window_numbers, "right") - 1)
        assert np.flatnonzero(point_alarms[mask]).tolist() == expected.tolist()


def test_report_on_two_units_has_paper_figures_and_no_claim(project):
    detectors = """[
        "svdd",
        { use = "ga-svdd", population = 4, generations = 2 },
        { use = "aadi-ad", epochs = 1 },
    ]"""
    sizes = "bearings = 2, snapshots = 60, channels = [0], samples = 2560"
    dataset = f'{{ use = "sim-rolling", {sizes} }}'
    metrics = 'metrics = ["mon1", "mon2", "pearson", "spearman"]'
    project.write_benchmark(detectors, dataset, '["statistics", "stft"]', metrics)
    output = project.run_cli(*RUN_IN_PROCESS)
    assert all(name in output for name in ("aadi-ad", "ga-svdd", "(simulated)"))
    text = read_report_text(project)
    assert "too few to test" in text
    assert "is best" not in text
    assert "Critical difference" not in text
    titles = "Dual-indicator plane", "Reconstruction error by state", "SVDD boundary"
    for title in (*titles, "Monotonicity", "Correlation with time"):
        assert f"{title}: sim-rolling (simulated)" in text
    assert "Could not be drawn" not in text


def test_report_shows_signal_before_and_after_record_filter(project):
    dataset = '{ use = "sim-sliding", scale = 0.02, share = 0.1 }'
    project.write_benchmark(["kurtosis"], dataset, '["emi-filter"]')
    project.run_cli(*RUN_IN_PROCESS)
    (preview,) = bb.load(project.output_directory).exhibits
    assert np.std(preview["before"]) > 10 * np.std(preview["after"])
    text = read_report_text(project)
    assert "Before and after emi-filter" in text
    assert "Could not be drawn" not in text


def test_report_rejects_damaged_or_newer_run(ranked_project, project):
    shutil.copytree(ranked_project.output_directory, project.output_directory)
    path = project.output_directory / "results.csv"
    path.write_text("".join(path.read_text("utf-8").splitlines(keepends=True)[:-3]), "utf-8")
    assert "is damaged" in project.run_cli("report", "out", status=2)
    project.write_file("out/run.json", '{"format_version": 999}')
    assert "newer bearingbench" in project.run_cli("report", "out", status=2)


@pytest.mark.parametrize(
    ("faulty_count", "detector", "status", "headline"),
    [(0, "rms", 0, "No detector can be called best"), (2, "failing", 1, "No detector finished")],
)
def test_report_says_when_run_has_no_winner(project, faulty_count, detector, status, headline):
    project.write_plugin(make_detector_source("failing", fit="raise ValueError"))
    project.write_benchmark([detector], save_signals(project.directory / "rig", 3, faulty_count))
    project.run_benchmark(status=status)
    project.run_cli("report", "out")
    text = read_report_text(project)
    assert headline in text
    assert "Could not be drawn" not in text


@pytest.mark.parametrize(
    "directory", sorted(ROOT.glob("tests/stored/format-*")), ids=lambda path: path.name
)
def test_run_of_each_stored_format_opens_and_equals_new_run(project, directory):
    shutil.copytree(directory / "run", project.output_directory)
    project.run_cli("report", "out")
    # Format 2 stores the metric's summary, and for format 1 it comes from the plugin.
    assert re.search(
        "fpr (Share|Fraction) of healthy windows that alarm", read_report_text(project)
    )
    old_run = bb.load(project.output_directory)
    new_run = bb.run(directory / "benchmark.toml", out="new", report=False, debug=True)
    assert len(old_run.scores) == len(new_run.scores)
    assert old_run.leaderboard.auroc.tolist() == pytest.approx(new_run.leaderboard.auroc.tolist())

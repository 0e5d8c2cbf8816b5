"""The summary that `run`, `evaluate` and `compare` print."""

import re
from pathlib import Path
from unicodedata import east_asian_width

import numpy as np
import pytest
from support.project import SMALL_DATASET, make_detector_source
from support.synthetic_runs import build_synthetic_run

import bearingbench as bb
from bearingbench.reporting.display import Table
from bearingbench.reporting.terminal import format_terminal_summary
from bearingbench.reporting.terminal_text import format_plain_table

SPLITS = "forward", "commissioning", "grouped"


def format_summary(run):
    return format_terminal_summary(run.stored, run.boards, Path("runs/example"))


def assert_fits_terminal(text, max_lines=47):
    lines = text.splitlines()
    assert len(lines) <= max_lines
    for line in lines:
        assert line.isprintable()
        assert sum(1 + (east_asian_width(character) in "WF") for character in line) <= 120


def test_run_prints_verdict_and_stored_values_of_top_rows(project):
    project.write_benchmark(["rms", "kurtosis"], chains="[]")
    output = project.run_cli("run", "bench.toml", "--out", "out", "--debug", "--no-report")
    run = bb.load(project.output_directory)
    assert re.search(rf"(?m)^{run.leaderboard.detector[0]} ranks .*first", output)
    for _, row in run.leaderboard.iterrows():
        cells = row.detector, f"{row['balanced-accuracy']:.3f}", f"{row.fpr:.1%}"
        assert re.search(" +".join(cells), output)
    assert "The data is simulated" in output
    assert output.endswith(f"{Path('out', 'leaderboard.md')}\n")
    assert "peak MB" in run.markdown


def test_cached_run_with_paired_tests_imports_neither_pandas_nor_scipy(project):
    dataset = SMALL_DATASET.replace("bearings = 2", "bearings = 7, channels = [0]")
    project.write_benchmark('["rms", "kurtosis", { use = "rms", as = "twin" }]', dataset, "[]")
    project.run_benchmark()
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    assert "is not shown to beat" in project.run_cli("run", "bench.toml", "--no-report")
    assert "computed now: 0" in project.stderr
    assert re.findall(r"\| +(numpy|pandas|scipy)\n", project.stderr) == ["numpy"]


def test_compare_of_published_reference_fits_terminal(project):
    output = project.run_cli("compare", "reference", "--focus", "rms", "--no-report")
    assert_fits_terminal(output + project.stderr, max_lines=50)
    run = bb.load(project.directory / "runs/reference-compared")
    assert [name for name in run.leaderboard.dataset if name not in output] == []
    assert "rms against each baseline" in output


def test_summary_shows_failed_cells_with_cause(ranked_project):
    output = format_summary(bb.load(ranked_project.output_directory))
    assert_fits_terminal(output)
    assert re.search(r"FAILED: failing, 24 cells \(.*fit\): ValueError: <b>fit failed", output)
    assert "report.html" not in format_summary(build_synthetic_run({("a", "forward"): {"b": [1]}}))


def test_summary_shows_own_detector_below_top_rows(project):
    project.write_plugin(make_detector_source("mine", "-windows.features[:, 0]"))
    copies = ", ".join(f'{{ use = "rms", as = "rms{index}" }}' for index in range(11))
    project.write_benchmark(f'[{copies}, "mine"]')
    output = format_summary(project.run_benchmark())
    assert "(11 of 12 rows)" in output
    assert re.search(r"12 +mine on time-stats", output)


@pytest.mark.parametrize("seed", range(8))
def test_summary_of_any_size_fits_terminal_and_keeps_cautions(seed):
    rng = np.random.default_rng(seed)
    prefix = ["", "軸" * 70, "\x1b[2J\n", "long-" * 40][seed % 4]
    datasets = [f"{prefix}rig{index}" for index in range([1, 3, 8, 20][seed // 2])]
    tables = {
        (dataset, split): {f"{prefix}d{index}": rng.random(4).tolist() for index in range(15)}
        | {f"broken{index}": [None] * 4 for index in range(seed)}
        for dataset in datasets
        for split in SPLITS
    }
    run = build_synthetic_run(tables, focus=f"{prefix}d0")
    run.stored.info.notes = [f"Note {index}: {prefix}" for index in range(10 * seed)]
    run.stored.info.datasets[datasets[0]].simulated = True
    output = format_summary(run)
    assert_fits_terminal(output)
    words = " ".join(output.split())
    assert "The data is simulated" in words
    assert [index for index in range(seed) if f"broken{index}" not in output] == []
    if seed > 2:
        assert re.search(r"And \d+ more notes", output)


def test_summary_names_winner_of_each_of_eight_datasets():
    tables = {
        (f"rig{number}", split): {f"d{index}": [float(index == number)] * 4 for index in range(30)}
        for number in range(8)
        for split in SPLITS
    }
    output = format_summary(build_synthetic_run(tables))
    assert_fits_terminal(output)
    assert "d0 ranks first" in output
    assert re.findall(r"rig(\d), forward +d(\d)", output) == [(str(n), str(n)) for n in range(1, 8)]
    assert "Across datasets" in output


def test_wide_table_omits_optional_columns_before_the_last_ones():
    table = Table(
        "", ["method", "r", "interval", "finding"], [["m" * 50, "r" * 9, "i" * 40, "f" * 20]]
    )
    assert format_plain_table(table)[0].split() == ["method", "r", "interval"]
    lines = format_plain_table(table, optional_columns=["r", "interval"])
    assert lines[0].split() == ["method", "interval", "finding"]

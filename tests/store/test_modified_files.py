"""A run directory whose files were sorted, saved by a spreadsheet, edited or mixed up."""

import csv
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from support.project import ROOT, Project

import bearingbench as bb

STORED = ROOT / "tests/stored"
BENCHMARK = tomllib.loads((STORED / "format-2/benchmark.toml").read_text("utf-8"))
TABLES = ["results.csv", "cells.csv", "perturbed.csv"]
METRIC = "@bb.metric('custom')\ndef compute_custom(outcome):\n    return outcome.alarm.mean() / 3"


@pytest.fixture(scope="module", name="runs")
def create_runs(tmp_path_factory):
    """The stored runs, and two new ones. `current` has a drop-in metric and numbers as names."""
    directory = tmp_path_factory.mktemp("runs")
    current = BENCHMARK | {
        "plugins": [str(Project(directory).write_plugin(METRIC))],
        "metrics": ["custom"],
        "detectors": [{"use": "rms", "as": "007"}, {"use": "kurtosis", "as": "1.10"}],
    }
    other = BENCHMARK | {"detectors": ["neses"], "perturbations": BENCHMARK["perturbations"][:1]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BEARINGBENCH_CACHE", str(directory / "cache"))
        for name, benchmark in (("current", current), ("other", other)):
            bb.run(benchmark, out=directory / name, report=False, debug=True)
    stored = {name: STORED / name / "run" for name in ("format-1", "format-2")}
    return stored | {name: directory / name for name in ("current", "other")}


def copy_run(source):
    return Path(shutil.copytree(source, "copy/run"))


def save_as_spreadsheet(path, delimiter=",", decimal=".", encoding="utf-8-sig", digits=9):
    """Reverse the rows, round the numbers, and add a column of notes and an empty row."""

    def format_cell(text):
        try:
            return f"{float(text):.{digits}G}".replace(".", decimal)
        except ValueError:
            return text.upper() if text in ("True", "False") else text

    header, *rows = csv.reader(path.read_text("utf-8").splitlines())
    with open(path, "w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow([*header, "notes"])
        writer.writerows([*map(format_cell, row), "geprüft"] for row in reversed(rows))
        writer.writerow([""] * len(header))


def edit_first_value(path, column):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    table.loc[0, column] = str(float(table.loc[0, column]) + 0.001)
    table.to_csv(path, index=False)


@pytest.mark.parametrize("name", ["format-1", "format-2", "current"])
@pytest.mark.parametrize("dialect", [(), (";", ",", "cp1252")], ids=["english", "german"])
def test_sorted_and_saved_tables_give_the_same_run(runs, name, dialect):
    directory = copy_run(runs[name])
    for path in directory.glob("*.csv"):
        save_as_spreadsheet(path, *dialect)
    actual, expected = bb.load(directory), bb.load(runs[name])
    assert actual.markdown == expected.markdown
    for table in ("results", "cells", "perturbed"):
        pd.testing.assert_frame_equal(
            getattr(actual, table), getattr(expected, table), check_exact=name == "current"
        )


@pytest.mark.parametrize("name", ["format-2", "current"])
def test_sorted_results_give_the_same_comparison_over_fewer_perturbations(runs, name):
    directory = copy_run(runs[name])
    save_as_spreadsheet(directory / "results.csv")
    actual, expected = (
        bb.compare(run, runs["other"], out=out, report=False).leaderboard
        for run, out in ((directory, "actual"), (runs[name], "expected"))
    )
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    assert actual["faintest-fault"].equals(actual["faintest-fault: wear"])


@pytest.mark.parametrize(
    ("name", "table", "column"),
    [
        ("current", "results.csv", "value"),
        ("current", "cells.csv", "fit_seconds"),
        ("current", "perturbed.csv", "recall"),
        ("format-2", "results.csv", "value"),
        ("format-2", "perturbed.csv", "recall"),
    ],
)
def test_edited_value_is_rejected_and_deleting_the_file_restores_the_run(runs, name, table, column):
    directory = copy_run(runs[name])
    edit_first_value(directory / table, column)
    with pytest.raises(bb.InputError, match=rf"{table} is .*column '{column}'.*or delete it"):
        bb.load(directory)
    (directory / table).unlink()
    actual, expected = bb.load(directory), bb.load(runs[name])
    assert actual.markdown == expected.markdown
    assert actual.perturbed.equals(expected.perturbed)


@pytest.mark.parametrize("name", ["format-2", "current"])
@pytest.mark.parametrize("file", [*TABLES, "scores.parquet", "perturbed.parquet", "run.json"])
def test_file_from_another_run_is_named_by_every_command(runs, project, name, file):
    directory = copy_run(runs[name])
    (runs["other"] / file).copy_into(directory)
    for command, *options in (["report"], ["evaluate"], ["compare"], ["export", "--out", "model"]):
        assert file in project.run_cli(command, directory, *options, status=2)


@pytest.mark.parametrize("file", ["results.csv", "cells.csv", "scores.parquet"])
def test_file_from_another_run_is_named_in_format_1(runs, file):
    directory = copy_run(runs["format-1"])
    (runs["other"] / file).copy_into(directory)
    with pytest.raises(bb.InputError, match=file):
        bb.load(directory)


def test_modified_exhibits_are_rejected(runs):
    directory = copy_run(runs["current"])
    (directory / "exhibits.json").write_text('[{"dataset": "other"}]')
    with pytest.raises(bb.InputError, match=r"exhibits\.json does not have its checksum"):
        bb.load(directory)


def test_recomputing_without_the_archive_needs_the_metric_plugin(runs):
    directory = copy_run(runs["current"])
    (directory / "tables.zip").unlink()
    expected = bb.load(directory).results
    save_as_spreadsheet(directory / "results.csv")
    with pytest.raises(bb.InputError, match=r"results\.csv .* needs the metric 'custom'"):
        bb.load(directory)
    plugins = [runs["current"].with_name("plugin.py")]
    assert bb.evaluate(directory, plugins=plugins, report=False).results.equals(expected)

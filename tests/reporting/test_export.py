"""The tables and figures that are saved for papers."""

import csv
import re
import shutil
import subprocess

import pytest
from support.project import Project

import bearingbench as bb

LEADERBOARD_STEM = "sim-rolling-simulated-forward-split-leak-free"


@pytest.fixture(scope="module")
def exported_project(ranked_project, tmp_path_factory):
    """An export into `paper`, made from a copy of the run directory alone."""
    project = Project(tmp_path_factory.mktemp("export"))
    shutil.copytree(ranked_project.output_directory, project.output_directory)
    project.run_cli("report", "out", "--export", "paper", "--columns", "fpr,balanced-accuracy")
    assert "warning" not in project.stderr
    return project


def test_export_escapes_special_names_in_every_format(exported_project, special_names):
    stem = exported_project.directory / "paper" / LEADERBOARD_STEM
    run_directory = exported_project.output_directory
    for path in (stem.with_suffix(".md"), run_directory / "leaderboard.md"):
        markdown = path.read_text("utf-8")
        assert "<script>" not in markdown
        assert r"a\|b" in markdown
        assert r"50%\_x" in markdown
    latex = stem.with_suffix(".tex").read_text("utf-8")
    assert r"50\%\_x" in latex
    assert r"\$\textbackslash{}bad\{\$" in latex
    assert r"\textless{}script" in latex
    run_tables = run_directory / "results.csv", run_directory / "cells.csv"
    for path in (stem.with_suffix(".csv"), *run_tables):
        with open(path, encoding="utf-8") as file:
            assert {"'=1+1", "a|b"} <= {row["detector"] for row in csv.DictReader(file)}
    assert set(bb.load(run_directory).results.detector) >= set(special_names)


def test_export_saves_figures_in_three_formats_marked_as_simulated(exported_project):
    for title in ("roc-curves", "health-indicator-over-life"):
        stem = exported_project.directory / f"paper/sim-rolling-simulated-{title}"
        assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
        assert stem.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        svg = stem.with_suffix(".svg").read_text("utf-8")
        assert "sharp on band-energy" in svg
        assert "sim-rolling (simulated)" in svg
    assert ">sim12<" in svg
    assert "faulty from here" in svg


def test_paper_table_has_means_and_deviations_with_best_in_bold(exported_project):
    path = exported_project.directory / f"paper/{LEADERBOARD_STEM}-for-a-paper.tex"
    latex = path.read_text("utf-8")
    assert "\\toprule\nmethod & fpr & balanced-accuracy \\\\\n\\midrule" in latex
    rows = [line.split(" & ") for line in latex.splitlines() if r"$\pm$" in line]
    run = bb.load(exported_project.output_directory)
    ranked_detectors = run.board("sim-rolling", "forward").dropna(subset="rank").detector
    results = run.results.query("split == 'forward' and percentile == 99 and state == ''")
    columns = (1, "fpr", "min", 100), (2, "balanced-accuracy", "max", 1)
    for column_index, metric, best, scale in columns:
        values = results[results.metric == metric].groupby("detector").value
        expected = values.agg(["mean", "std"]).loc[ranked_detectors]
        cells = [row[column_index] for row in rows]
        actual = [list(map(float, re.findall(r"\d\.\d+", cell))) for cell in cells]
        assert actual == pytest.approx(scale * expected.to_numpy(), abs=scale * 5.1e-4)
        is_best = (expected["mean"] - expected["mean"].agg(best)).abs() < 1e-12
        assert [r"\textbf" in cell for cell in cells] == is_best.tolist()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
def test_latex_document_inputs_every_table_and_compiles(exported_project):
    directory = exported_project.directory / "paper"
    inputs = re.findall(r"\\fitted\{(.+\.tex)\}", (directory / "all-tables.tex").read_text("utf-8"))
    assert {*inputs, "all-tables.tex"} == {path.name for path in directory.glob("*.tex")}
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "all-tables.tex"]
    process = subprocess.run(
        command, cwd=directory, capture_output=True, errors="replace", timeout=200
    )
    assert process.returncode == 0, process.stdout[-2000:]
    assert (directory / "all-tables.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--export", "out"], "holds other files"),
        (["--export", "out/run.json"], "is a file"),
        (["--export", "new", "--columns", "recal"], "no metric 'recal'. Did you mean"),
        (["--columns", "recall"], "needs --export"),
    ],
)
def test_export_rejects_invalid_options_before_writing(exported_project, options, message):
    assert message in exported_project.run_cli("report", "out", *options, status=2)
    assert not (exported_project.directory / "new").exists()

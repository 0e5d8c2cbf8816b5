"""Path parameters are resolved and keyed on content, however they are annotated."""

import pytest

PLUGIN = """
{future}
import os
from typing import TYPE_CHECKING, Annotated, NewType
import bearingbench as bb
{definitions}

@bb.detector("weighted", cacheable=True)
class Weighted:
    def __init__(self, weights: {annotation} = None, frame: DataFrame | None = None):
        self.weights = {expression}
    def fit(self, train):
        pass
    def score(self, windows):
        with open(self.weights) as file:
            return windows.features[:, 0] * float(file.read())
"""
IMPORT = "from pathlib import Path\n"
TYPING_IMPORT = "if TYPE_CHECKING:\n    from pathlib import Path\n"
SCALAR = '"weights.txt"', "weights"


@pytest.mark.parametrize(
    ("future", "definitions", "annotation", "value", "expression"),
    [
        ("", IMPORT + "type Weights = Path | None", "Weights", *SCALAR),
        ("", IMPORT + "type Maybe[T] = T | None", "Maybe[Path]", *SCALAR),
        ("", IMPORT + "Weights = NewType('Weights', Path)", "Annotated[Weights, 1]", *SCALAR),
        ("", TYPING_IMPORT, "Path | None", *SCALAR),
        ("", TYPING_IMPORT + "type Weights = Path | None", "Weights", *SCALAR),
        ("from __future__ import annotations", IMPORT, "Path", *SCALAR),
        ("", "", "str | os.PathLike[str]", *SCALAR),
        ("", IMPORT + "type File = Path", "list[File]", '["weights.txt"]', "weights[0]"),
        ("", IMPORT, "dict[str, Path]", '{ a = "weights.txt" }', "weights['a']"),
        ("", "", "UndefinedAlias", '"project/weights.txt"', "weights"),
    ],
)
def test_run_recomputes_when_path_parameter_content_changes(
    project, future, definitions, annotation, value, expression
):
    fields = {"definitions": definitions, "annotation": annotation, "expression": expression}
    project.write_file("project/plugin.py", PLUGIN.format(future=future, **fields))
    project.write_file(
        "project/bench.toml",
        f"""
        plugins = ["plugin.py"]
        datasets = [{{ use = "sim-rolling", bearings = 1, snapshots = 30 }}]
        preprocessors = ["time-stats"]
        detectors = [{{ use = "weighted", weights = {value} }}]
        """,
    )
    totals = []
    for weight in ("1", "2"):
        project.write_file("project/weights.txt", weight)
        totals.append(project.run_benchmark(benchmark="project/bench.toml").scores.score.sum())
    assert totals[1] == pytest.approx(2 * totals[0]) and totals[0] != 0

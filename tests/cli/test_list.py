"""`list NAME` describes one plugin."""

from bearingbench.api.plugin import KINDS
from bearingbench.registry.registry import Registry
from bearingbench.reporting.plugin_description import describe_plugin

PLUGIN = '''
from pathlib import Path
from typing import Literal

@bb.detector("mine", needs=("signal", "shaft_hz"), trained=False, sequential=True)
class Mine:
    """One line.

    Args:
        size: In samples.
    """
    def __init__(
        self, size: int, seed: int, mode: Literal["a", "b"] = "a", file: Path | None = None, on=True
    ): ...
    def score(self, windows): ...
'''


def test_list_name_shows_docstring_tags_and_settable_parameters(project):
    project.write_plugin(PLUGIN)
    output = project.run_cli("list", "mine", "--plugin", "plugin.py")
    assert [" ".join(line.split()) for line in output.splitlines() if line.strip("- ")] == [
        "mine (detector)",
        "One line.",
        "Args:",
        "size: In samples.",
        "Needs: signal, shaft_hz",
        "Properties: sequential",
        "parameter default type",
        "size (required) int",
        "mode \"a\" Literal['a', 'b']",
        "file (not set) Path",
        "on true",
    ]


def test_list_name_covers_wrapped_estimators_splits_benchmarks_and_typos(project):
    output = " ".join(project.run_cli("list", "pyod-knn").split())
    assert "n_neighbors 5" in output
    assert "@article{ramaswamy2000," in output
    assert "Not offered: it needs labelled faults" in project.run_cli("list", "pyod-xgbod")
    assert project.run_cli("list", "forward").startswith("forward (split)")
    output = project.run_cli("list", "recordings")
    assert "recordings (dataset)" in output
    assert "recordings (benchmark)" in output
    assert "'kurtosis'" in project.run_cli("list", "kurtsis", status=2)


def test_description_of_every_unwrapped_plugin_fits_a_terminal():
    registry = Registry()
    for plugin in (plugin for kind in KINDS for plugin in registry.list_plugins(kind)):
        if not plugin.signature:  # a wrapped library is slow to import
            text = describe_plugin(plugin, registry).partition("\n@")[0]
            assert plugin.summary in text
            assert max(map(len, text.splitlines())) <= 120, plugin.name

"""`bearingbench export`."""

from argparse import ArgumentParser
from typing import Any

from bearingbench.cli.options import add_fault_options, add_plugin_option

SUMMARY = "save a run's best detector as one model file"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("run_directory", metavar="RUN", help="a run folder")
    parser.add_argument("--out", required=True, metavar="FILE", help="the model file to write")
    add_fault_options(parser)
    add_selection_options(parser)


def add_selection_options(parser: ArgumentParser) -> None:
    """Add to `parser` the options that select one fitted detector of a run."""
    add = parser.add_argument
    add("--detector", help="a detector of the run (default: the winner)")
    add("--preprocessor", help="its chain (default: its best)")
    add("--dataset", help="where the run has several")
    add("--unit", help="the bearing or fold whose fit to use, where there are several")
    add("--threshold", metavar="NAME", help="default: the one that the detector ranks best with")
    add("--percentile", type=float, help="of the threshold (default: the ranking one)")
    add_plugin_option(parser, "a plugin file that the model needs")


def run_command(run_directory: str, out: str, **options: Any) -> int:
    """Call `bb.export` with `run_directory`, `out` and `options`, and return 0."""
    from bearingbench.monitoring.exporting import export

    print(f"{export(run_directory, out, **options)}\nSaved as {out}")
    return 0

"""`bearingbench evaluate`."""

from argparse import ArgumentParser
from typing import Any

from bearingbench.cli.options import add_no_report_option, add_plugin_option, make_list_parser
from bearingbench.cli.output import print_run

SUMMARY = "recompute the metrics of a stored run, without fitting"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add, default_help = parser.add_argument, "default: those of the run"
    name_list, number_list = make_list_parser(str), make_list_parser(float)
    add_plugin_option(parser, "add the metrics, thresholds and figures of this file")
    add("run_directory", metavar="RUN", help="a run directory")
    add("--metrics", type=name_list, default=(), metavar="A,B", help=default_help)
    add("--thresholds", type=name_list, default=(), metavar="A,B", help=default_help)
    add("--percentiles", type=number_list, default=(), metavar="90,99", help=default_help)
    add("--rank-by", metavar="METRIC", help="default: the ranking metric of the run")
    add("--out", metavar="DIR", help="the new run directory (default: RUN-evaluated)")
    add_no_report_option(parser)


def run_command(run_directory: str, **options: Any) -> int:
    """Call `bb.evaluate` with `run_directory` and `options`, and return the exit status."""
    from bearingbench.runner.reevaluating import evaluate

    return print_run(evaluate(run_directory, **options))

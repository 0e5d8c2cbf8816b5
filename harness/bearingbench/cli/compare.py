"""`bearingbench compare`."""

from argparse import ArgumentParser
from typing import Any

from bearingbench.cli.options import add_no_report_option, add_plugin_option, make_list_parser
from bearingbench.cli.output import print_run

SUMMARY = "put the detectors of several runs on one leaderboard"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add_plugin_option(parser, "add the figures and published runs of this file")
    add("runs", nargs="+", metavar="RUN", help="a run directory, or the name of a published run")
    add("--focus", metavar="DETECTOR", help="test this detector against each baseline")
    add("--against", type=make_list_parser(str), metavar="A,B", help="or against these alone")
    add("--out", metavar="DIR", help="the new run directory (default: runs/<first>-vs-<second>)")
    add_no_report_option(parser)


def run_command(runs: list[str], **options: Any) -> int:
    """Call `bb.compare` with `runs` and `options`, and return the exit status."""
    from bearingbench.runner.comparing import compare

    return print_run(compare(runs, **options))

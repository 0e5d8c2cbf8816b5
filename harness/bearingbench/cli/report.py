"""`bearingbench report`."""

from argparse import ArgumentParser

from bearingbench.cli.options import add_plugin_option, make_list_parser

SUMMARY = "write report.html from a stored run"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add, name_list = parser.add_argument, make_list_parser(str)
    add_plugin_option(parser, "use the figures and thresholds of this file too")
    add("run_directory", metavar="DIR", help="a run directory")
    add("--export", metavar="DIR", help="also save every table and figure here, for papers")
    add("--columns", type=name_list, default=[], metavar="A,B", help="the paper tables' metrics")


def run_command(
    run_directory: str, export: str | None, columns: list[str], plugins: list[str]
) -> int:
    """Write the report of `run_directory` again, print its path, and return 0.

    `export`, `columns` and `plugins` are passed to `bb.report`.
    """
    from bearingbench.reporting.page import report

    print(report(run_directory, export=export, columns=columns, plugins=plugins))
    return 0

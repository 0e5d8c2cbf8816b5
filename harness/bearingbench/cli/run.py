"""`bearingbench run`."""

from argparse import ArgumentParser
from typing import Any

from bearingbench.api.errors import InputError
from bearingbench.cli.options import (
    add_fault_options,
    add_no_report_option,
    add_plugin_option,
    add_recording_options,
    make_list_parser,
    parse_data_paths,
)
from bearingbench.cli.output import print_run

SUMMARY = "run a benchmark and print its summary"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add, name_list = parser.add_argument, make_list_parser(str)
    add("benchmark", help="a built-in name, a TOML file, or a directory of recordings")
    add("--out", metavar="DIR", help="the run directory (default: runs/<name>)")
    add("--data", action="append", default=[], metavar="NAME=DIR", help="the path of a dataset")
    add_plugin_option(parser, "add the plugins of this file to the benchmark")
    add("--only", type=name_list, default=(), metavar="A,B", help="run only these detectors")
    add("--seeds", type=make_list_parser(int), metavar="1,2,3", help="run these random seeds")
    add(
        "--set",
        dest="assignments",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change the benchmark, as in protocol.splits=grouped or pyod-knn.n_neighbors=9",
    )
    add("--jobs", type=int, metavar="N", help="worker processes (default: all cores)")
    add("--timeout", type=float, metavar="SECONDS", help="time limit per cell")
    add("--memory", metavar="SIZE", help="memory limit per cell, such as 2GB")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--device", default="auto", help="for torch detectors: auto, cpu, mps, cuda or cuda:N")
    add_recording_options(parser)
    add_fault_options(parser)
    add("--force", action="store_true", help="recompute everything, ignoring the cache")
    add("--resume", action="store_true", help="keep the finished cells of an interrupted run")
    add(
        "--debug",
        action="store_true",
        help="run cells in this process, for print() and breakpoint()",
    )
    add("--download", action="store_true", help="allow public datasets to be downloaded")
    add("--dry-run", action="store_true", help="list the cells and fit nothing")
    add_no_report_option(parser)


def run_command(
    benchmark: str, data: list[str], assignments: list[str], dry_run: bool, **options: Any
) -> int:
    """Run `benchmark`, or only list its cells if `dry_run`, and return the exit status.

    `data` holds `NAME=DIR` pairs, `assignments` holds `KEY=VALUE` pairs, and `options` the other
    keyword arguments of `bb.run`.
    """
    from bearingbench.config.benchmark import Overrides
    from bearingbench.runner import runner
    from bearingbench.workers.session import Resources

    options["data"] = parse_data_paths(data)
    options["set"] = dict(map(_parse_assignment, assignments))
    overrides = _extract_dataclass(Overrides, options)
    resources = _extract_dataclass(Resources, options)
    request = runner.RunRequest(benchmark, overrides, resources, **options)
    if dry_run:
        print(runner.describe_plan(request))
        return 0
    run, uncacheable_names = runner.execute_request(request)
    cells = run.stored.cells
    computed_count = sum(cell.source == "computed" for cell in cells)
    advice = ""
    if uncacheable_names:
        names = ", ".join(uncacheable_names)
        advice = f"{names} will run again next time, unless declared with cacheable=True."
    return print_run(run, f"Cells: {len(cells)}, computed now: {computed_count}. ", advice)


def _parse_assignment(pair: str) -> tuple[str, Any]:
    """Return the key and value of `KEY=VALUE`. See `_parse_value` for the value."""
    key, _, text = map(str.strip, pair.partition("="))
    if not key or not text:
        raise InputError(f"--set {pair!r} must have the form KEY=VALUE")
    return key, _parse_value(key, text)


def _parse_value(key: str, text: str) -> Any:
    """Parse `text` as TOML, but a string needs no quotes and a list no brackets."""
    import tomllib

    if text in ("True", "False"):  # as a string, "False" would be true
        text = text.lower()
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError) as error:
        if text[0] in "[{\"'":
            raise InputError(
                f"--set {key}: {text:.80} is not a TOML value. Quote its strings, and protect "
                f"them from the shell: --set \"{key}=['a', 'b']\""
            ) from error
    if "," in text:
        return [_parse_value(key, item) for item in map(str.strip, text.split(",")) if item]
    try:
        return float(text)  # TOML lacks forms such as .5
    except ValueError:
        return text


def _extract_dataclass(dataclass_type: Any, options: dict[str, Any]) -> Any:
    """Build a `dataclass_type` from the entries of `options` that it has, and remove those."""
    from dataclasses import fields

    names = [field.name for field in fields(dataclass_type) if field.name in options]
    return dataclass_type(**{name: options.pop(name) for name in names})

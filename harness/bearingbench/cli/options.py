"""Options and argument types that several commands share."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable

from bearingbench.api.errors import InputError

# Repeats `api.plugin.KINDS`, whose module is too slow to import for `--help`.
PLUGIN_KINDS = (
    "dataset",
    "preprocessor",
    "detector",
    "metric",
    "threshold",
    "perturbation",
    "split",
)


def add_plugin_option(parser: ArgumentParser, help_text: str) -> None:
    """Add the repeatable `--plugin FILE` to `parser`, described by `help_text`."""
    parser.add_argument(
        "--plugin", dest="plugins", action="append", default=[], metavar="FILE", help=help_text
    )


def add_no_report_option(parser: ArgumentParser) -> None:
    """Add `--no-report` to `parser`."""
    parser.add_argument(
        "--no-report", dest="report", action="store_false", help="write no report.html"
    )


def add_recording_options(parser: ArgumentParser) -> None:
    """Add to `parser` the options that say how recordings are read and split into windows."""
    add = parser.add_argument
    add("--sample-rate", type=float, metavar="HZ", help="for files that state none")
    add(
        "--channels",
        type=make_list_parser(_parse_int_or_string),
        metavar="A,B",
        help="names, or indices from 0",
    )
    add("--window", type=_parse_int_or_string, metavar="SIZE", help="samples, or like 0.5s or 8rev")
    add(
        "--snapshot",
        type=_parse_int_or_string,
        metavar="SIZE",
        help="the pieces of a long recording, like 1s",
    )
    add("--rpm", type=float, metavar="N", help="shaft speed, for files that state none")


def add_fault_options(parser: ArgumentParser) -> None:
    """Add to `parser` the two ways to give a bearing's fault frequencies."""
    parser.add_argument(
        "--fault-orders",
        type=_parse_named_numbers,
        metavar="bpfo=N,bpfi=N",
        help="fault frequencies divided by the shaft frequency; also bsf and ftf",
    )
    parser.add_argument(
        "--geometry",
        type=_parse_named_numbers,
        metavar="elements=N,ratio=R,angle=DEG",
        help="gives the fault orders; ratio is the element diameter over the pitch diameter",
    )


def make_list_parser[T](parse_item: Callable[[str], T]) -> Callable[[str], list[T]]:
    """Return an argparse type that splits at commas and converts each item with `parse_item`.

    A comma in parentheses, as in the grid point `svdd(nu=0.1, gamma=2)`, does not split.
    """

    def parse_list(text: str) -> list[T]:
        items = re.split(r",(?![^()]*\))", text)
        return [parse_item(item.strip()) for item in items if item.strip()]

    parse_list.__name__ = "comma-separated list"  # argparse prints "invalid <name> value"
    return parse_list


def parse_data_paths(pairs: list[str]) -> dict[str, str]:
    """Return the path by dataset name from the `NAME=DIR` `pairs` of `--data`."""
    paths = {}
    for pair in pairs:
        name, _, path = pair.partition("=")
        if not name or not path:
            raise InputError(f"--data {pair!r} must have the form NAME=DIR")
        paths[name] = path
    return paths


def _parse_named_numbers(text: str) -> dict[str, float]:
    numbers = {}
    for pair in text.split(","):
        name, _, value = (part.strip() for part in pair.partition("="))
        if name in numbers:
            raise ArgumentTypeError(f"{name} is given twice in {text!r}")
        try:
            numbers[name] = float(value)
        except ValueError:
            raise ArgumentTypeError(f"{pair!r} must have the form NAME=3.58") from None
    return numbers


def _parse_int_or_string(text: str) -> int | str:
    return int(text) if text.isdecimal() else text

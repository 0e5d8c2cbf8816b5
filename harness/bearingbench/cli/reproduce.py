"""`bearingbench reproduce`."""

from argparse import ArgumentParser
from typing import Any

from bearingbench.cli.options import parse_data_paths

SUMMARY = "run an archive again, and compare its data and results"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("archive", help="a zip file from `archive`, or its directory; its plugins are executed")
    add("--data", action="append", default=[], metavar="NAME=DIR", help="the path of a dataset")
    add("--out", metavar="DIR", help="the new run directory (default: <archive>/reproduced)")
    add("--download", action="store_true", help="allow public datasets to be downloaded")
    add("--jobs", type=int, metavar="N", help="worker processes (default: all cores)")
    add("--device", default="auto", help="for torch detectors: auto, cpu, mps, cuda or cuda:N")
    add("--debug", action="store_true", help="run cells in this process")


def run_command(archive: str, data: list[str], **options: Any) -> int:
    """Call `bb.reproduce` with `archive`, the `NAME=DIR` pairs in `data`, and `options`.

    Returns:
        The exit status: 0, or 1 if a result differs.
    """
    import sys

    from bearingbench.archiving.reproducing import reproduce

    reproduction = reproduce(archive, data=parse_data_paths(data), **options)
    print(reproduction.summary, flush=True)
    print(f"See {reproduction.run.folder}", file=sys.stderr)
    return 0 if reproduction.ok else 1

"""`bearingbench inspect`."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from bearingbench.api.errors import InputError
from bearingbench.cli.options import add_recording_options

SUMMARY = "show how a run would read a directory, or one recording"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("path", help="a directory of recordings, a .zip of one, a manifest, or one recording")
    add("--out", metavar="DIR", help="for the plot and onsets.csv (default: runs/<name>-inspected)")
    add_recording_options(parser)
    add("--json", dest="as_json", action="store_true", help="print JSON")


def run_command(path: str, as_json: bool, out: str | None, **options: Any) -> int:
    """Print a summary of the recordings at `path`, as text or `as_json`, and return 0.

    `out` is the directory for the plot and `onsets.csv`, and `options` holds the recording options.
    """
    import json

    from bearingbench.inspection.file import format_file_summary, inspect_file, is_dataset_path
    from bearingbench.registry.registry import Registry

    with Registry() as registry:
        if is_dataset_path(Path(path), registry):
            from bearingbench.config.benchmark import Overrides
            from bearingbench.inspection.directory import (
                format_directory_summary,
                inspect_directory,
            )

            summary = inspect_directory(Path(path), registry, Overrides(**options), out)
            print(json.dumps(summary) if as_json else format_directory_summary(path, summary))
            return 0
        sample_rate, channels = options.pop("sample_rate"), options.pop("channels")
        for option, value in {"out": out, **options}.items():
            if value is not None:
                raise InputError(f"--{option} {value} is for a directory, and {path} is one file")
        summary = inspect_file(path, registry, sample_rate, channels)
    print(json.dumps(summary) if as_json else format_file_summary(path, summary))
    return 0

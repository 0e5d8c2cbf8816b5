"""The command line: its commands and exit status."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from bearingbench import __version__
from bearingbench.api.errors import InputError
from bearingbench.cli.streams import configure_streams

# The modules of this package that are commands, in the order of `--help`.
_COMMANDS = (
    "run evaluate compare report archive reproduce export score status acknowledge "
    "list new check inspect cache"
).split()
_USAGE_ERROR_STATUS = 2
_INTERRUPTED_STATUS = 130


def entry_point() -> NoReturn:
    """Run the `bearingbench` program, and exit with its status."""
    gc.set_threshold(100_000)  # garbage collection is much of the import time of a short run
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers do the numerical work
    try:
        configure_streams()
        try:
            status = main()
        finally:  # also after --help, which raises SystemExit
            sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`
        status = 0
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        status = _USAGE_ERROR_STATUS
    gc.freeze()  # skips the final garbage collection of everything imported
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in `argv`, by default `sys.argv[1:]`, and return its exit status.

    That is 0 on success, 1 if cells or checks failed, and 2 for invalid usage or input.
    """
    options = vars(_build_parser().parse_args(argv))
    run_command = options.pop("run_command")
    try:
        return int(run_command(**options))
    except BrokenPipeError:
        raise
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return _USAGE_ERROR_STATUS
    except KeyboardInterrupt:
        print("\nInterrupted. Add --resume to a run to keep its finished cells.", file=sys.stderr)
        return _INTERRUPTED_STATUS


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "bearingbench", description="Benchmark bearing anomaly detectors under one fixed protocol."
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in _COMMANDS:
        command = import_module(f"bearingbench.cli.{name}")
        subparser = subparsers.add_parser(name, help=command.SUMMARY, description=command.SUMMARY)
        subparser.set_defaults(run_command=command.run_command)
        command.add_arguments(subparser)
    return parser

"""`bearingbench new`."""

from argparse import ArgumentParser
from typing import TYPE_CHECKING

from bearingbench.cli.options import PLUGIN_KINDS

if TYPE_CHECKING:
    from bearingbench.api.plugin import Kind

SUMMARY = "write a working plugin to start from"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("kind", choices=PLUGIN_KINDS)
    add("name", help="such as my-detector")
    add("--package", action="store_true", help="an installable package, with tests and tox.ini")


def run_command(kind: Kind, name: str, package: bool) -> int:
    """Write the plugin `name` of `kind`, as a file or as a `package`, and return 0."""
    from bearingbench.testing.scaffold import create_plugin

    print(create_plugin(kind, name, as_package=package))
    return 0

"""`bearingbench archive`."""

from argparse import ArgumentParser

from bearingbench.cli.options import add_plugin_option

SUMMARY = "pack a run, its plugins and its data checksums for a paper's supplement"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("run_directory", metavar="RUN", help="a run directory")
    parser.add_argument("--out", metavar="FILE", help="the zip file (default: <RUN's name>.zip)")
    add_plugin_option(parser, "defines plugins that the run got as objects, or from evaluate")


def run_command(run_directory: str, out: str | None, plugins: list[str]) -> int:
    """Call `bb.archive` with `run_directory`, `out` and `plugins`, and list what it packed."""
    import textwrap
    from zipfile import ZipFile

    from bearingbench.archiving.documents import RUN_DIRECTORY_NAME
    from bearingbench.archiving.packing import archive

    path = archive(run_directory, out, plugins=plugins)
    run_prefix = f"{RUN_DIRECTORY_NAME}/"
    with ZipFile(path) as file:
        names = [name for name in file.namelist() if not name.startswith(run_prefix)]
    text = f"Wrote {path}, with {', '.join([run_prefix, *names])}."
    print(textwrap.fill(text, 100, max_lines=20, break_on_hyphens=False, break_long_words=False))
    return 0

"""The output of the commands that write a run directory."""

import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bearingbench.reporting.run import Run


def print_run(run: Run, prefix: str = "", advice: str = "") -> int:
    """Print the summary of a run to stdout and the run directory to stderr.

    Args:
        run: The finished run.
        prefix: Text to print before the directory.
        advice: A sentence to print after the directory.

    Returns:
        The exit status: 0, or 1 if a cell or a metric failed.
    """
    from bearingbench.reporting.terminal import format_terminal_summary
    from bearingbench.reporting.terminal_text import MAX_WIDTH

    directory = run.folder
    if directory.is_relative_to(Path.cwd()):
        directory = directory.relative_to(Path.cwd())
    print(format_terminal_summary(run.stored, run.boards, directory), flush=True)
    print(f"{prefix}See {directory}", file=sys.stderr)
    if advice:
        print(textwrap.fill(advice, MAX_WIDTH, max_lines=2), file=sys.stderr)
    return 0 if run.ok else 1

"""`bearingbench check`."""

from argparse import ArgumentParser

SUMMARY = "test a plugin's behaviour against the contract"


def add_arguments(parser: ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("plugin", help="a plugin file, or the name of an installed plugin")
    parser.add_argument("--data", metavar="DIR", help="the `path` of a dataset")


def run_command(plugin: str, data: str | None) -> int:
    """Check `plugin`, with `data` as its `path`. Return 1 if a check failed, else 0."""
    from bearingbench.testing.check import check

    parameters = {"path": data} if data else {}
    findings = check(plugin, **parameters)
    print("\n".join(map(str, findings)))
    return 1 if any(finding.verdict == "FAIL" for finding in findings) else 0

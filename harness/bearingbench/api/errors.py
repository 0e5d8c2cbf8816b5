"""The exceptions that the harness and its plugins raise."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad usage or input. The message names the file or key and the cause."""


class Unsuitable(Exception):  # noqa: N818 - a reason to skip, not an error
    """This plugin or split cannot work on this data. The cell is skipped and the reason shown."""


def suggestion(wrong: str, valid: Iterable[str]) -> str:
    """Return a hint for an error about an unknown name: the closest match, or all choices.

    Args:
        wrong: The unknown name.
        valid: The valid names.
    """
    import difflib

    names = sorted(valid)
    matches = difflib.get_close_matches(wrong.lower(), names, n=1)
    if matches:
        return f"Did you mean {matches[0]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none to choose from."

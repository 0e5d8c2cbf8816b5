"""The standard streams of the command line, which a caller may have closed or redirected."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bearingbench.api.errors import InputError


class _StandardOutput(io.TextIOWrapper):
    """A stream whose errors name standard output: the OSError of a failed write names no file."""

    def write(self, text: str) -> int:
        with self._wrap_errors():
            return super().write(text)

    def flush(self) -> None:
        with self._wrap_errors():
            super().flush()

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Discard what is still buffered, so that the flush at exit does not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            if isinstance(error, BrokenPipeError):
                raise
            raise InputError(f"cannot write to standard output: {error.strerror}") from error


def configure_streams() -> None:
    """Replace a closed stdin or stderr by the null device. Raise InputError if stdout is closed."""
    is_stdout_closed = sys.stdout is None
    # In this order each gets its standard descriptor, which is the lowest free one.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            stream = open(os.devnull, mode, encoding="utf-8")  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)
            setattr(sys, name, stream)
    if is_stdout_closed:
        raise InputError("cannot write to standard output: it is closed")
    stdout, stderr = sys.stdout, sys.stderr
    assert isinstance(stdout, io.TextIOWrapper) and isinstance(stderr, io.TextIOWrapper)
    stderr.reconfigure(errors="backslashreplace")
    sys.stdout = _StandardOutput(
        stdout.buffer,
        stdout.encoding,
        "backslashreplace",
        line_buffering=stdout.line_buffering,
        write_through=stdout.write_through,
    )

"""The interface between a running plugin and its worker process."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class WorkerContext:
    """The state of this process as a worker.

    Attributes:
        cores: The number of threads that the current task may start.
        send: Sends a message, given its kind and content, to the parent process.
        import_seconds: The time that this process has spent on imports.
        import_bytes: The memory that imports have added during the current task.
    """

    cores: int = 1
    send: Callable[[str, object], None] = lambda kind, content: None
    import_seconds: float = 0.0
    import_bytes: int = 0


current = WorkerContext()


def report_progress(text: str) -> None:
    """Show `text`, such as an epoch count, beside the progress bar.

    Args:
        text: A short status message.
    """
    current.send("progress", text)


def spare_cores() -> int:
    """Return the number of threads that this cell may start. Scores must not depend on it."""
    return current.cores


def get_work_time() -> float:
    """Return a monotonic time in seconds that excludes the time spent on imports."""
    return time.perf_counter() - current.import_seconds


def enter_stage(name: str) -> None:
    """Report the start of the stage `name` to the parent, which attributes a crash to it."""
    current.send("stage", name)

"""Opening the state of a history: for one writer at a time, or for reading."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bearingbench.api.errors import InputError
from bearingbench.monitoring.database import (
    LOCK_TIMEOUT_SECONDS,
    Database,
    get_state_path,
    open_database,
)
from bearingbench.monitoring.migration import import_history


@contextmanager
def open_history(path: Path | None) -> Iterator[Database]:
    """Lock the history at `path`, and yield its state in a transaction that the caller commits.

    Another job on the same history waits. With no `path`, the state is empty and in memory.
    """
    if path is None:
        with open_database(None) as database:
            database.execute("BEGIN")
            database.create_schema()
            yield database
        return
    from filelock import FileLock, Timeout

    target = path.resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} exists and holds something else. Choose another history.")
    target.parent.mkdir(parents=True, exist_ok=True)
    state_path = get_state_path(path)
    lock = FileLock(target.with_name(f".{target.name}.lock"), LOCK_TIMEOUT_SECONDS)
    try:
        lock.acquire()
    except Timeout as error:
        message = f"{path}: another job has held its lock for {LOCK_TIMEOUT_SECONDS} s"
        raise InputError(message) from error
    try:
        with open_database(state_path) as database:
            database.execute("BEGIN IMMEDIATE")
            if not database.has_schema:
                import_history(database, path)
            yield database
    finally:
        with suppress(OSError):
            if not state_path.stat().st_size:  # nothing was ever committed
                state_path.unlink()
        lock.release()


@contextmanager
def read_history(path: Path) -> Iterator[Database]:
    """Yield a consistent view of the state of the history at `path`. No file is changed."""
    validate_history_exists(path)
    state_path = get_state_path(path)
    if state_path.exists():
        with open_database(state_path) as database:
            database.execute("BEGIN")
            if database.has_schema:
                yield database
                return
    with open_database(None) as database:
        import_history(database, path)
        yield database


def validate_history_exists(path: Path) -> None:
    """Raise an error if there is neither a CSV at `path` nor a state file beside it."""
    if not (path.is_file() or get_state_path(path).exists()):
        raise InputError(f"{path}: no such history file")

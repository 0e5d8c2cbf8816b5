"""Measuring the imports inside a task, which only the first task of a process pays for."""

import importlib._bootstrap
import threading
import time
from typing import Any

from bearingbench.api import context
from bearingbench.workers.memory import get_memory_usage


def measure_imports() -> None:
    """Add the time and memory of every later import of the main thread to `context.current`.

    The `import` statement and `import_module` both load a module through `_find_and_load`.
    """
    bootstrap: Any = importlib._bootstrap
    find_and_load = bootstrap._find_and_load
    is_importing = False

    def find_and_load_measured(*arguments: Any, **keywords: Any) -> Any:
        nonlocal is_importing
        if is_importing or threading.current_thread() is not threading.main_thread():
            return find_and_load(*arguments, **keywords)
        is_importing = True
        start_time, start_bytes = time.perf_counter(), get_memory_usage().private
        try:
            return find_and_load(*arguments, **keywords)
        finally:
            is_importing = False
            context.current.import_bytes += get_memory_usage().private - start_bytes
            context.current.import_seconds += time.perf_counter() - start_time

    bootstrap._find_and_load = find_and_load_measured

"""The worker process: it reads requests from standard input and replies on standard output.

It preloads libraries. Where forking is safe, it executes each task in a fork of itself.
"""

import ctypes
import faulthandler
import gc
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

from bearingbench.api import context
from bearingbench.cache import entries
from bearingbench.workers.imports import measure_imports
from bearingbench.workers.memory import get_memory_usage, reset_peak
from bearingbench.workers.tasks import Request, WorkerSetup

# On macOS, a fork of a process that has loaded the system's libraries may crash.
USES_FORK = sys.platform == "linux" and hasattr(os, "fork")
_SIGKILL = 9  # Windows has no signal.SIGKILL
_COMMON_MODULES = ("bearingbench.api.decorators", "numpy.ma", "numpy.random")
_PR_SET_PDEATHSIG = 1
_FORK_SUCCESS_STATUS = 83  # an exit status that no plugin is likely to use


def main() -> None:
    """Execute requests until the parent closes standard input or kills this process."""
    request_pipe = os.fdopen(os.dup(0), "rb")
    reply_pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what plugins print goes to the log, not into the reply pipe
    faulthandler.enable()
    receive_message = _make_receiver(request_pipe)
    context.current.send = _make_sender(reply_pipe)

    setup: WorkerSetup = receive_message()
    sys.path[:] = dict.fromkeys([*setup.search_path, *sys.path])
    setup.snapshot.install_hook()
    entries.read_policy = setup.read_policy
    gc.set_threshold(20_000)  # collection is a third of the import time of torch or scikit-learn
    for module in _COMMON_MODULES:
        import_module(module)
    get_memory_usage()  # it may import psutil, and so cannot measure that import
    measure_imports()

    preloaded: set[bytes] = set()
    while True:
        request: Request = receive_message()
        _preload_libraries(request, preloaded)
        if not USES_FORK:
            _handle_request(request)
            continue
        pid = os.fork()
        if pid:
            _wait_for_fork(pid)
            continue
        _set_parent_death_signal()
        _handle_request(request)
        while request.fork_key is not None:
            request = receive_message()
            _handle_request(request)
        _exit_fork()


def _preload_libraries(request: Request, preloaded: set[bytes]) -> None:
    for code in request.code:
        identity = pickle.dumps(code)
        if identity not in preloaded:
            preloaded.add(identity)
            code.preload_libraries()
            gc.freeze()  # a collection in the fork would copy every page that it visits


def _handle_request(request: Request) -> None:
    context.current.cores = request.cores
    context.current.import_bytes = 0
    reset_peak()
    before = get_memory_usage()
    context.current.send("begin", (os.getpid(), before.total))
    reply = request.call_function()
    after = get_memory_usage()
    # Library code and imported modules stay resident for later tasks, so no task is charged.
    mapped_bytes = max(0, after.total - after.private - (before.total - before.private))
    shared_bytes = mapped_bytes + context.current.import_bytes
    reply.added_bytes = max(0, after.peak - before.total - shared_bytes)
    context.current.send("reply", reply)


def _wait_for_fork(pid: int) -> None:
    """Wait for the fork `pid`. If it failed, exit the same way, so the parent sees the cause."""
    _, wait_status = os.waitpid(pid, 0)
    exit_code = os.waitstatus_to_exitcode(wait_status)
    if exit_code < 0:
        signal_number = -exit_code
        faulthandler.disable()
        with suppress(OSError):
            signal.signal(signal_number, signal.SIG_DFL)
        os.kill(os.getpid(), signal_number)
    if exit_code != _FORK_SUCCESS_STATUS:
        os._exit(exit_code)


def _exit_fork() -> None:
    """Kill any process that a plugin has left running, and exit."""
    with suppress(ChildProcessError):
        os.waitpid(-1, os.WNOHANG)  # raises if there is no child, which avoids importing psutil
        import psutil

        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
    os._exit(_FORK_SUCCESS_STATUS)


def _set_parent_death_signal() -> None:
    """Have Linux kill this process when its parent exits."""
    ctypes.pythonapi.prctl(_PR_SET_PDEATHSIG, _SIGKILL)


def _make_sender(reply_pipe: IO[bytes]) -> Callable[[str, object], None]:
    """Return a thread-safe function that writes a message's kind and content to `reply_pipe`."""
    lock = threading.Lock()

    def send_message(kind: str, content: object) -> None:
        message = pickle.dumps((kind, content), pickle.HIGHEST_PROTOCOL)
        with lock:
            reply_pipe.write(message)
            reply_pipe.flush()

    return send_message


def _make_receiver(request_pipe: IO[bytes]) -> Callable[[], Any]:
    """Return a function that waits for a message, and make this process exit with its parent."""

    def read_message() -> Any:
        try:
            return pickle.load(request_pipe)
        except EOFError:
            os._exit(0)

    if USES_FORK:
        _set_parent_death_signal()
        return read_message

    # A thread keeps reading, so that it detects the parent's exit while a task runs.
    messages: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def read_messages() -> None:
        while True:
            messages.put(read_message())

    threading.Thread(target=read_messages, daemon=True).start()
    return messages.get


if __name__ == "__main__":
    main()

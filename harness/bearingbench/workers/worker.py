"""The parent's handle on one worker process, with the watchdog that enforces limits."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from bearingbench.cache.sizes import format_size
from bearingbench.workers.tasks import Limits, Reply, Request, Status, Task, WorkerSetup

_SIGKILL = 9  # Windows has no signal.SIGKILL
_POLL_SECONDS = 0.05
_POLLS_PER_FULL_CHECK = 5
_STARTUP_TIMEOUT_SECONDS = 120.0
_MAX_LOG_BYTES = 64 << 10
# A task that has added this much memory is killed when this much of the machine's is in use.
_LARGE_TASK_BYTES = 1 << 30
_MAX_SYSTEM_MEMORY_PERCENT = 95
_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR", "BLIS")
WORKER_ENVIRONMENT = {
    # One thread each: the workers occupy all cores, and scores must not depend on `--jobs`.
    **{f"{library}_NUM_THREADS": "1" for library in _THREAD_POOLS},
    "VECLIB_MAXIMUM_THREADS": "1",
    "POLARS_MAX_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "MPLBACKEND": "agg",
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # asking for a GPU must not start CUDA before a fork
    # glibc would otherwise unmap each large temporary array and fault it in again.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


class Worker:
    """Runs tasks one at a time, in a process that it replaces whenever that dies.

    Args:
        setup: The first message to each process.
        limits: The time and memory limits of each isolated task.
        on_progress: Receives the text of `report_progress`. It must not block, because `close`
            waits for it.
    """

    def __init__(
        self,
        setup: WorkerSetup,
        limits: Limits,
        on_progress: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._setup = setup
        self._limits = limits
        self._on_progress = on_progress
        self._process: _WorkerProcess | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def execute_request(self, request: Request) -> Reply:
        """Run `request`, and return its reply. A crash or an exceeded limit is a reply too."""
        with self._lock:
            if self._is_closed:
                return Reply("crashed", message="the run was stopped")
            if self._process and self._process.has_exited():
                self._discard_process()
            if self._process is None:
                self._process = _WorkerProcess(self._setup, self._on_progress)
            process = self._process
        reply = process.execute_request(request, self._limits if request.isolated else Limits())
        if reply.status in ("timeout", "memory", "crashed"):
            with self._lock:
                self._discard_process()
        return reply

    def close(self) -> None:
        """Kill the process, and reject further requests. Any thread may call this."""
        with self._lock:
            self._is_closed = True
            self._discard_process()

    def _discard_process(self) -> None:
        if self._process:
            self._process.close()
        self._process = None


class _WorkerProcess:
    """One `workers.child` process, with a watchdog thread that kills it at a limit."""

    def __init__(self, setup: WorkerSetup, on_progress: Callable[[str], None]) -> None:
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - lives with the process
        self._popen = subprocess.Popen(
            [sys.executable, "-P", "-m", "bearingbench.workers.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | WORKER_ENVIRONMENT | setup.environment,
            start_new_session=True,
        )
        assert self._popen.stdin and self._popen.stdout
        self._request_pipe = self._popen.stdin
        self._reply_pipe = self._popen.stdout
        self._pipe_lock = threading.Lock()
        self._on_progress = on_progress
        self._unsent_setup = pickle.dumps(setup)
        self._fork_key: object = None
        # The state of the current task, which the watchdog reads.
        self._limits: Limits | None = None  # None between tasks
        self._task_process: tuple[int, int] | None = None  # its PID and initial resident bytes
        self._deadline = 0.0
        self._peak_bytes = 0
        self._violation: tuple[Status, str] | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._run_watchdog, daemon=True).start()

    def has_exited(self) -> bool:
        return self._popen.poll() is not None

    def execute_request(self, request: Request, limits: Limits) -> Reply:
        """Run `request` within `limits`, and return its reply."""
        if self._fork_key not in (None, request.fork_key):
            self._fork_key = None
            empty_request = Task(int, ()).to_request(cores=1)  # it ends the shared fork
            self.execute_request(empty_request, Limits())
        self._fork_key = request.fork_key
        start_time = time.monotonic()
        stages = [("start", start_time)]
        # The time limit starts with the second stage, so that slow imports do not count.
        self._deadline = start_time + max(limits.seconds or 0, _STARTUP_TIMEOUT_SECONDS)
        self._peak_bytes = 0
        self._task_process = None
        self._limits = limits
        with self._pipe_lock:
            try:
                self._send_request(request)
                reply = self._receive_reply(stages, limits)
                self._peak_bytes = max(self._peak_bytes, reply.added_bytes)
                self._task_process = None
                self._check_limits(is_full_check=False)
            except EOFError, OSError, ValueError, pickle.UnpicklingError:
                reply = Reply("crashed", message=self._describe_exit())
            self._limits = None
            if self._violation:
                status, message = self._violation
                reply = Reply(status, message=message)
            # On Linux, a task that ends normally has measured its exact peak itself.
            if reply.status != "ok" or sys.platform != "linux":
                reply.added_bytes = self._peak_bytes
            reply.log = self._read_log() + reply.log
        reply.record_timings(stages)
        return reply

    def close(self) -> None:
        self._closed.set()
        self._kill_process_tree()
        self._popen.wait()
        with self._pipe_lock:
            for file in (self._request_pipe, self._reply_pipe, self._log):
                with suppress(OSError):
                    file.close()

    def _send_request(self, request: Request) -> None:
        self._request_pipe.write(self._unsent_setup + pickle.dumps(request))
        self._request_pipe.flush()
        self._unsent_setup = b""

    def _receive_reply(self, stages: list[tuple[str, float]], limits: Limits) -> Reply:
        """Handle messages until the reply arrives, and append each stage to `stages`."""
        while True:
            kind, content = pickle.load(self._reply_pipe)
            match kind:
                case "reply":
                    return content
                case "begin":
                    self._task_process = content
                case "progress":
                    self._on_progress(content)
                case "stage":
                    stages.append((content, time.monotonic()))
                    _, work_start = stages[1]
                    self._deadline = work_start + (limits.seconds or 0)

    def _kill_process_tree(self) -> None:
        with suppress(OSError, psutil.Error):
            if hasattr(os, "killpg"):
                os.killpg(self._popen.pid, _SIGKILL)
            else:  # on Windows, a virtual environment's python.exe only launches the interpreter
                launcher = psutil.Process(self._popen.pid)
                for process in (*launcher.children(recursive=True), launcher):
                    process.kill()

    def _run_watchdog(self) -> None:
        poll_count = 0
        while not self._closed.wait(_POLL_SECONDS):
            poll_count += 1
            self._check_limits(is_full_check=poll_count % _POLLS_PER_FULL_CHECK == 0)
            if self.has_exited():
                self._kill_process_tree()  # its children may still hold the pipe open
                return

    def _check_limits(self, is_full_check: bool) -> None:
        """Kill the task if it exceeds a limit. A full check also makes the expensive queries."""
        limits = self._limits
        if limits is None:
            return
        self._update_peak(include_children=is_full_check and bool(limits.memory))
        if limits.memory and self._peak_bytes > limits.memory:
            self._violation = "memory", f"over the limit of {format_size(limits.memory)}"
        elif limits.seconds and time.monotonic() > self._deadline:
            self._violation = "timeout", f"over the limit of {limits.seconds:g} s"
        elif (
            is_full_check
            and self._peak_bytes > _LARGE_TASK_BYTES
            and psutil.virtual_memory().percent > _MAX_SYSTEM_MEMORY_PERCENT
        ):
            peak = format_size(self._peak_bytes)
            self._violation = "memory", f"the machine ran out of memory at {peak}"
        if self._violation:
            self._kill_process_tree()

    def _update_peak(self, include_children: bool) -> None:
        task_process = self._task_process  # another thread may reset the attribute
        if task_process is None:
            return
        pid, initial_bytes = task_process
        with suppress(psutil.Error):
            processes = [psutil.Process(pid)]
            if include_children:
                processes += processes[0].children(recursive=True)
            resident_bytes = sum(process.memory_info().rss for process in processes)
            self._peak_bytes = max(self._peak_bytes, resident_bytes - initial_bytes)

    def _describe_exit(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(timeout=1)
        exit_code = self._popen.returncode
        if exit_code is not None and exit_code < 0:
            return f"the worker was killed by {signal.Signals(-exit_code).name}"
        return f"the worker exited with status {exit_code}"

    def _read_log(self) -> str:
        """Return the last `_MAX_LOG_BYTES` that the process printed, and empty the log."""
        size = 0 if self._log.closed else self._log.seek(0, os.SEEK_END)
        if not size:
            return ""
        self._log.seek(max(0, size - _MAX_LOG_BYTES))
        text = self._log.read().decode(errors="replace")
        self._log.seek(0)
        self._log.truncate()
        return text

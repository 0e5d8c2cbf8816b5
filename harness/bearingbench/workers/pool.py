"""Workers on this machine."""

import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence

from bearingbench.workers.tasks import Limits, Reply, Task, WorkerSetup
from bearingbench.workers.worker import Worker

_POLL_SECONDS = 0.2


def count_available_cores() -> int:
    """Return the number of cores on which this process may run."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalPool:
    """Runs tasks in local processes. Each has its own thread, so none can block another.

    Args:
        jobs: The maximum number of worker processes.
        setup: The first message to each worker process.
        limits: The time and memory limits of each task.
        on_poll: Called regularly with the latest text of `report_progress`, in the thread that
            waits for the replies.
    """

    def __init__(
        self, jobs: int, setup: WorkerSetup, limits: Limits, on_poll: Callable[[str], None]
    ) -> None:
        self._jobs = jobs
        self._setup = setup
        self._limits = limits
        self._on_poll = on_poll
        self._progress_text = ""
        self._workers: list[Worker] = []
        # Tasks share objects that initialize lazily, so only one thread may pickle at a time.
        self._serialization_lock = threading.Lock()
        self._pending: queue.SimpleQueue[tuple[int, Task, int] | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[tuple[int, Reply | Exception]] = queue.SimpleQueue()

    def submit_tasks(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Reply]]:
        """Start `tasks` in order. The iterator yields the index and reply of each as it ends."""
        self._progress_text = ""
        cores_per_task = max(1, self._jobs // max(1, len(tasks)))
        for index, task in enumerate(tasks):
            self._pending.put((index, task, cores_per_task))
        while len(self._workers) < min(self._jobs, len(tasks)):
            worker = Worker(self._setup, self._limits, self._store_progress)
            self._workers.append(worker)
            threading.Thread(target=self._dispatch_tasks, args=[worker], daemon=True).start()
        return self._iterate_replies(len(tasks))

    def close(self) -> None:
        """Kill every worker process, and stop its thread."""
        for worker in self._workers:
            worker.close()
            self._pending.put(None)

    def _store_progress(self, text: str) -> None:
        # Drawing here could block forever: tqdm keeps its lock if Ctrl-C interrupts a refresh.
        self._progress_text = text

    def _iterate_replies(self, remaining_count: int) -> Iterator[tuple[int, Reply]]:
        while remaining_count:
            self._on_poll(self._progress_text)
            try:
                # Ctrl-C may not interrupt a wait that has no timeout.
                index, result = self._results.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            remaining_count -= 1
            if isinstance(result, Exception):
                raise result
            yield index, result

    def _dispatch_tasks(self, worker: Worker) -> None:
        for index, task, cores in iter(self._pending.get, None):
            try:
                with self._serialization_lock:
                    request = task.to_request(cores)
                self._results.put((index, worker.execute_request(request)))
            except Exception as error:  # raised again by `_iterate_replies`
                self._results.put((index, error))

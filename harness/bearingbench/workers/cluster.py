"""Workers on a Dask cluster. Each Dask thread drives a worker process, as a local thread does."""

import pickle
import sys
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from bearingbench.api.errors import InputError
from bearingbench.workers.tasks import Limits, Reply, Task, WorkerSetup
from bearingbench.workers.worker import Worker

type _WorkerKey = tuple[str, int]  # the run's ID and the Dask thread's ID

_IDLE_TIMEOUT_SECONDS = 10.0
# In a Dask worker process: each thread's worker, and its idle timer while no task is running.
_workers: dict[_WorkerKey, tuple[Worker, threading.Timer | None]] = {}
_workers_lock = threading.Lock()


class ClusterExecutor:
    """Runs tasks on a Dask cluster.

    Args:
        scheduler: The address of a Dask scheduler, or a `distributed.Client`.
        setup: The first message to each worker process.
        limits: The time and memory limits of each task.
    """

    def __init__(self, scheduler: Any, setup: WorkerSetup, limits: Limits) -> None:
        try:
            import distributed
        except ImportError as error:
            raise InputError(
                f'scheduler={scheduler!r} needs the cluster extra: pip install ".[cluster]"'
            ) from error
        self._owns_client = isinstance(scheduler, str)
        self._client: Any = scheduler
        if self._owns_client:
            try:
                self._client = distributed.Client(scheduler, timeout=10, set_as_default=False)
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from error
        self._run_id = uuid.uuid4().hex
        self._pickled_setup = pickle.dumps(setup)
        self._limits = limits
        self._task_indices: dict[Any, int] = {}  # by pending future

    def submit_tasks(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Reply]]:
        """Start `tasks` in order. The iterator yields the index and reply of each as it ends."""
        self._task_indices = {}
        for index, task in enumerate(tasks):
            # Dask does not inspect bytes, so its own processes import no plugin.
            pickled_request = pickle.dumps(task.to_request(cores=1))
            arguments = self._run_id, self._pickled_setup, self._limits, pickled_request
            future = self._client.submit(_execute_request, *arguments, pure=False, priority=-index)
            self._task_indices[future] = index
        if not self._client.nthreads():
            print("The Dask scheduler has no workers. Waiting for one to join.", file=sys.stderr)
        return self._iterate_replies()

    def close(self) -> None:
        """Cancel the pending tasks, and terminate this run's worker processes."""
        with suppress(Exception):  # if the scheduler is gone, the idle timeout ends the workers
            self._client.cancel(list(self._task_indices))
            self._client.run(_close_workers, self._run_id, on_error="ignore")
        if self._owns_client:
            self._client.close()

    def _iterate_replies(self) -> Iterator[tuple[int, Reply]]:
        import distributed

        for future in distributed.as_completed(list(self._task_indices), loop=self._client.loop):
            try:
                reply = future.result()
            except Exception as error:  # Dask exhausted its retries, or lost its scheduler
                reply = Reply("crashed", message=f"{type(error).__name__}: {error}", stage="start")
            yield self._task_indices.pop(future), reply


def _execute_request(
    run_id: str, pickled_setup: bytes, limits: Limits, pickled_request: bytes
) -> Reply:
    key = run_id, threading.get_ident()
    with _workers_lock:
        if key in _workers:
            worker, idle_timer = _workers[key]
        else:
            worker, idle_timer = Worker(pickle.loads(pickled_setup), limits), None
        _workers[key] = worker, None
    if idle_timer:
        idle_timer.cancel()
    try:
        return worker.execute_request(pickle.loads(pickled_request))
    finally:
        # A client that was killed cannot close its workers, so they have an idle timeout.
        idle_timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, _close_if_idle, [key])
        idle_timer.daemon = True
        with _workers_lock:
            _workers[key] = worker, idle_timer
        idle_timer.start()


def _close_if_idle(key: _WorkerKey) -> None:
    with _workers_lock:
        worker, idle_timer = _workers.get(key, (None, None))
        if worker and idle_timer is threading.current_thread():
            del _workers[key]
            worker.close()


def _close_workers(run_id: str) -> None:
    with _workers_lock:
        for key in [key for key in _workers if key[0] == run_id]:
            worker, _ = _workers.pop(key)
            worker.close()

"""A run's executor with its progress bar. No process starts before the first task."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

from bearingbench.api.errors import InputError
from bearingbench.cache import entries
from bearingbench.cache.sizes import parse_size
from bearingbench.registry.dropins import SourceSnapshot
from bearingbench.workers.interrupts import InterruptLatch
from bearingbench.workers.tasks import Executor, Limits, Reply, Task, WorkerSetup


@dataclass(frozen=True)
class Resources:
    """Where cells run, and within which limits. `bb.run` documents each field."""

    jobs: int | None = None
    timeout: float | None = None
    memory: str | int | None = None
    scheduler: Any = None
    device: str = "auto"
    progress: bool = True
    debug: bool = False

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"--jobs must be 1 or more, not {self.jobs}")
        if self.timeout is not None and not self.timeout > 0:
            raise InputError(f"--timeout must be above 0, not {self.timeout}")
        for name in ("scheduler", "timeout", "memory"):
            value = getattr(self, name)
            if self.debug and value is not None:
                raise InputError(
                    "--debug runs cells in this process, with no cluster and no limits. "
                    f"Remove --{name} {value}."
                )
        if not re.fullmatch(r"auto|cpu|mps|(cuda|xpu)(:\d+)?", self.device):
            raise InputError(
                f"--device must be auto, cpu, mps, cuda or cuda:N, not {self.device!r}"
            )


class Session:
    """A context manager that runs tasks. On exit it terminates the workers and trims the cache.

    Attributes:
        snapshot: The source of the drop-in files, for the workers.
        resources: Where tasks run, and within which limits.
        log: The sections of `cells.log` for the work that cells share.
    """

    def __init__(self, snapshot: SourceSnapshot, resources: Resources) -> None:
        self.snapshot = snapshot
        self.resources = resources
        self.log: list[str] = []
        memory = None if resources.memory is None else parse_size(resources.memory, "--memory")
        self._limits = Limits(seconds=resources.timeout, memory=memory)
        self._cache_size_limit = entries.get_size_limit()
        self._executor: Executor | None = None
        self._progress_bar: Any = None
        self._interrupt_latch = InterruptLatch()

    def __enter__(self) -> Self:
        if not self.resources.debug:  # a debugger handles Ctrl-C, and continues afterwards
            self._interrupt_latch.install_handler()
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *details: object) -> None:
        self._interrupt_latch.restore_handler()
        if self._executor is not None:
            self._executor.close()
            entries.trim_cache(self._cache_size_limit)
        if self._progress_bar is not None:
            self._progress_bar.close()
        if exception_type is not KeyboardInterrupt:
            self._interrupt_latch.raise_if_interrupted()

    def run_tasks(
        self, title: str, tasks: Sequence[Task], preload: str = ""
    ) -> Iterator[tuple[int, Reply]]:
        """Yield the index and the reply of each task as it ends.

        Args:
            title: The label of the progress bar.
            tasks: The tasks, in the order in which they start.
            preload: A module that this process imports while the first tasks run.
        """
        if not tasks:
            return
        if self._executor is None:
            self._executor = self._create_executor()
        replies = self._executor.submit_tasks(tasks)
        self._progress_bar = self._create_progress_bar(title, len(tasks))
        if preload:
            import_module(preload)
        self._interrupt_latch.raise_if_interrupted()
        for index, reply in replies:
            if reply.is_fatal:
                raise entries.StorageError(reply.message)
            self._progress_bar.update()
            yield index, reply
            self._interrupt_latch.raise_if_interrupted()
        self._progress_bar.set_postfix_str("", refresh=False)
        self._progress_bar.close()

    def log_reply(self, title: str, reply: Reply) -> None:
        """Add the output of `reply` to `log`, under `title`."""
        self.log.append(reply.format_log(title))

    def _handle_poll(self, progress_text: str) -> None:
        self._interrupt_latch.raise_if_interrupted()
        if progress_text:
            self._progress_bar.set_postfix_str(progress_text, refresh=False)
            self._progress_bar.update(0)

    def _create_progress_bar(self, title: str, task_count: int) -> Any:
        from tqdm import tqdm

        return tqdm(
            desc=title,
            total=task_count,
            bar_format="{desc}: {n}/{total} {bar:24} {elapsed}{postfix}",
            disable=not self.resources.progress or self.resources.debug,
            mininterval=0.1 if sys.stderr.isatty() else 10,
            miniters=0,
            smoothing=0,
        )

    def _create_executor(self) -> Executor:
        resources = self.resources
        if resources.debug:
            from bearingbench.workers.inline import InlineExecutor

            return InlineExecutor()
        setup = WorkerSetup(
            search_path=[],
            snapshot=self.snapshot,
            read_policy=entries.read_policy,
            # Some libraries use any GPU that is visible.
            environment={"CUDA_VISIBLE_DEVICES": ""} if resources.device == "cpu" else {},
        )
        if resources.scheduler is not None:
            from bearingbench.workers.cluster import ClusterExecutor

            return ClusterExecutor(resources.scheduler, setup, self._limits)
        from bearingbench.workers.pool import LocalPool, count_available_cores

        setup = setup._replace(search_path=[os.path.abspath(entry) for entry in sys.path])
        jobs = resources.jobs or count_available_cores()
        return LocalPool(jobs, setup, self._limits, self._handle_poll)

"""The messages between the parent and its workers, and the execution of a task."""

import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Protocol

from bearingbench.api.errors import InputError, Unsuitable
from bearingbench.cache.entries import ReadPolicy, StorageError
from bearingbench.cache.serialization import SerializedArgument
from bearingbench.config.configured import PluginCode
from bearingbench.registry.dropins import SourceSnapshot, restore_modules
from bearingbench.registry.generators import seed_everything

type Status = Literal["ok", "skipped", "error", "timeout", "memory", "crashed"]


class Task(NamedTuple):
    """A function call to make in a worker.

    Attributes:
        function: The function to call.
        arguments: Its arguments. Each `SerializedArgument` is deserialized first.
        code: The code of the plugins that it uses.
        isolated: Whether its changes to those plugins are hidden from other tasks. Tasks that
            only read data are not isolated, so that they can share a dataset's record list, and
            no limits apply to them.
    """

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    code: tuple[PluginCode, ...] = ()
    isolated: bool = True

    def to_request(self, cores: int) -> Request:
        """Serialize the task. `cores` is the number of threads that it may start."""
        return Request(
            function=self.function,
            arguments=pickle.dumps(self.arguments, pickle.HIGHEST_PROTOCOL),
            code=self.code,
            isolated=self.isolated,
            cores=cores,
        )


class Request(NamedTuple):
    """A serialized `Task`. Its plugins' modules are imported only when `arguments` is unpickled."""

    function: Callable[..., Any]
    arguments: bytes
    code: tuple[PluginCode, ...]
    isolated: bool
    cores: int

    @property
    def fork_key(self) -> object:
        """Consecutive requests with an equal key share a fork. None requires a separate fork.

        A fork takes milliseconds. Cacheable plugins have declared that they depend on no state,
        so importing their modules again isolates them sufficiently.
        """
        if not self.isolated:
            return "reading"
        if self.code and all(code.cacheable for code in self.code):
            return [(code.libraries, code.modules) for code in self.code]
        return None

    def call_function(self) -> Reply:
        """Call the function in this process. Any error but `KeyboardInterrupt` becomes a reply."""
        try:
            seed_everything(0)  # a module may draw random numbers when it is imported
            with self._reset_plugin_modules():
                arguments = [
                    value.deserialize() if isinstance(value, SerializedArgument) else value
                    for value in pickle.loads(self.arguments)
                ]
                return Reply("ok", self.function(*arguments))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # including SystemExit from a plugin
            return make_failure_reply(error)

    @contextmanager
    def _reset_plugin_modules(self) -> Iterator[None]:
        names = {name for code in self.code for name in code.modules}
        previous_modules = {name: sys.modules.pop(name, None) for name in names}
        try:
            yield
        finally:
            restore_modules(previous_modules)


@dataclass
class Reply:
    """The result of a task.

    Attributes:
        status: How it ended.
        value: The return value of its function.
        message: The reason for any other status than "ok".
        stage: The last stage that it entered.
        log: Its printed output and traceback.
        seconds: Its duration, without the first stage, which loads the code.
        stage_seconds: The duration of each completed stage.
        added_bytes: Its peak memory, above that of the worker before it.
        is_fatal: Whether the error must stop the whole run.
    """

    status: Status
    value: Any = None
    message: str = ""
    stage: str = ""
    log: str = ""
    seconds: float = 0.0
    stage_seconds: dict[str, float] = field(default_factory=dict)
    added_bytes: int = 0
    is_fatal: bool = False

    def format_log(self, title: str) -> str:
        """Return its section of `cells.log` under `title`, or "" if it has nothing to report."""
        if not self.log and self.status in ("ok", "skipped"):
            return ""
        return f"== {title}: {self.status} in {self.stage} {self.message}\n{self.log}\n"

    def record_timings(self, stages: list[tuple[str, float]]) -> None:
        """Set the stage and durations from `stages`: each name, with its `time.monotonic` start."""
        self.stage = stages[-1][0]
        _, work_start = stages[1] if len(stages) > 1 else stages[0]
        self.seconds = time.monotonic() - work_start
        self.stage_seconds = {name: end - start for (name, start), (_, end) in pairwise(stages)}


class Limits(NamedTuple):
    """The maximum duration of a task in seconds, and the memory that it may add in bytes."""

    seconds: float | None = None
    memory: int | None = None


class WorkerSetup(NamedTuple):
    """The first message to every worker process of a run.

    Attributes:
        search_path: Directories to prepend to `sys.path`.
        snapshot: The source of the drop-in files.
        read_policy: How the run treats existing cache entries.
        environment: Additional environment variables.
    """

    search_path: list[str]
    snapshot: SourceSnapshot
    read_policy: ReadPolicy
    environment: dict[str, str]


class Executor(Protocol):
    """Runs tasks: in a local pool, on a cluster, or in this process."""

    def submit_tasks(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Reply]]:
        """Start `tasks` in order. The iterator yields the index and reply of each as it ends."""

    def close(self) -> None:
        """Terminate every worker process."""


def make_failure_reply(error: BaseException) -> Reply:
    """Return the reply of a task that raised `error`."""
    if isinstance(error, Unsuitable):
        return Reply("skipped", message=str(error))
    log = "".join(traceback.format_exception(error))
    if isinstance(error, InputError):
        return Reply("error", message=str(error), log=log, is_fatal=isinstance(error, StorageError))
    message = f"{type(error).__name__}: {error}".removesuffix(": ")
    return Reply("memory" if isinstance(error, MemoryError) else "error", message=message, log=log)

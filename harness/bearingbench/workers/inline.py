"""Running tasks in this process, for `--debug`."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from bearingbench.api import context
from bearingbench.cache.mapped import close_entries
from bearingbench.data.ingest.parsing import clear_record_lists
from bearingbench.workers.tasks import Reply, Task


class InlineExecutor:
    """Prints appear at once, `breakpoint()` works, and each failure's traceback is printed."""

    def submit_tasks(self, tasks: Sequence[Task]) -> Iterator[tuple[int, Reply]]:
        """Run `tasks` in order, and yield the index and reply of each."""
        for code in dict.fromkeys(code for task in tasks for code in task.code):
            code.preload_libraries()
        with use_single_thread():
            for index, task in enumerate(tasks):
                reply = _execute_task(task)
                if reply.message == "BdbQuit":  # the user quit the debugger
                    raise KeyboardInterrupt
                print(reply.log, end="", file=sys.stderr)
                yield index, reply

    def close(self) -> None:
        """Release the state that a worker process would release by exiting."""
        close_entries()
        clear_record_lists()


def _execute_task(task: Task) -> Reply:
    request = task.to_request(cores=1)
    stages = [("start", time.monotonic())]

    def record_stage(kind: str, content: object) -> None:
        if kind == "stage":
            stages.append((str(content), time.monotonic()))

    previous_send = context.current.send
    context.current.send = record_stage
    try:
        reply = request.call_function()
    finally:
        context.current.send = previous_send
    reply.record_timings(stages)
    return reply


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit numerical libraries to one thread, as in a worker. Other counts round differently."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        torch = sys.modules.get("torch")
        if torch:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield

"""What the checks of all plugin kinds have in common."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bearingbench.cache.serialization import SerializedArgument
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.registry.registry import Registry
from bearingbench.testing.samples import SampleData
from bearingbench.workers.session import Session
from bearingbench.workers.tasks import Task

WORKER_ADVICE = (
    "Define the plugin at the top level of its file, and let it depend on its parameters alone, "
    "not on state that other code sets up."
)


class Check(NamedTuple):
    """One requirement of a plugin contract.

    Attributes:
        name: What the output calls it.
        predicate: Takes a `CheckContext`. Returns whether the plugin meets the requirement, or
            None if the requirement does not apply.
        advice: How to fix a failure.
        requires: The checks that must pass first, so that one defect gives one failure.
    """

    name: str
    predicate: Callable[[Any], bool | None]
    advice: str
    requires: tuple[str, ...] = ()


@dataclass
class CheckContext:
    """The plugin under test, `configured`. All plugins of one call share the other attributes."""

    configured: ConfiguredPlugin[Any]
    registry: Registry
    sample_data: SampleData
    session: Session

    def run_in_worker(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call `function` with `arguments` in a worker process, and return its result."""
        task = Task(function, tuple(map(SerializedArgument, arguments)), (self.configured.code,))
        ((_, reply),) = self.session.run_tasks("check", [task])
        if reply.status != "ok":
            raise RuntimeError(reply.message)
        return reply.value


def is_close(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether `first` and `second` have one shape, and differ by float32 rounding only."""
    if first.shape != second.shape:
        return False
    absolute_tolerance = 1e-5 * np.abs(first).max(initial=0)
    return bool(np.allclose(first, second, rtol=1e-4, atol=absolute_tolerance))

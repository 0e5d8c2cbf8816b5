"""What a detector reports about its network while it trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import isfinite
from typing import Any, SupportsFloat

import numpy as np

MAX_CURVE_POINTS = 200


@dataclass
class TrainingLog:
    """The reports of one fit.

    Attributes:
        parameter_count: The last count that was reported.
        points: By the name of a loss and its axis, "epoch" or "step": each position and value.
    """

    parameter_count: int | None = None
    points: dict[tuple[str, str], list[tuple[float, float]]] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any] | None:
        """Return the log as JSON-compatible values, or None if nothing was reported."""
        if self.parameter_count is None and not self.points:
            return None
        curves = [
            {"name": name, "axis": axis, **_reduce_curve(points)}
            for (name, axis), points in self.points.items()
        ]
        return {"parameter_count": self.parameter_count, "curves": curves}


_active_logs: list[TrainingLog] = []


@contextmanager
def capture_training_log() -> Iterator[TrainingLog]:
    """Yield the log that receives this process's reports. Outside such a block, none is kept."""
    _active_logs.append(TrainingLog())
    try:
        yield _active_logs[-1]
    finally:
        _active_logs.pop()


def report_parameter_count(count: int) -> None:
    """Store the size of the detector's model in the run. Call it in `fit` or `pretrain`.

    Args:
        count: The number of parameters, such as `sum(p.numel() for p in network.parameters())`.
    """
    for log in _active_logs:
        log.parameter_count = int(count)


def report_losses(
    *, epoch: int | None = None, step: int | None = None, **losses: SupportsFloat
) -> None:
    """Add a point to the training curves that the run stores. Call it in `fit` or `pretrain`.

    A curve of over 200 points is stored as the means of 200 consecutive blocks.

    Args:
        epoch: The number of passes over the training windows so far.
        step: Instead of `epoch`, the number of optimizer steps so far.
        losses: The value of each curve, by its name, such as `training=0.2, validation=0.3`.
    """
    position = step if epoch is None else epoch
    if position is None or None not in (epoch, step):
        raise TypeError(f"report_losses needs either epoch or step, not {epoch=} and {step=}")
    axis = "step" if epoch is None else "epoch"
    for log in _active_logs:
        for name, loss in losses.items():
            # Unlike `float`, `item` takes a torch tensor that has a gradient without a warning.
            value = loss.item() if hasattr(loss, "item") else loss
            log.points.setdefault((name, axis), []).append((float(position), float(value)))


def _reduce_curve(points: list[tuple[float, float]]) -> dict[str, list[float | None]]:
    """Return at most `MAX_CURVE_POINTS` positions and values. A non-finite value is None."""
    blocks = np.array_split(np.array(points), min(len(points), MAX_CURVE_POINTS))
    values = [float(f"{block[:, 1].mean():.6g}") for block in blocks]
    return {
        "positions": [float(block[-1, 0]) for block in blocks],
        "values": [value if isfinite(value) else None for value in values],
    }

"""Calling a detector's `score`, and validating the result. Invalid scores are never repaired."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from bearingbench.api.windows import Windows
from bearingbench.data.windows.transform import ContractError
from bearingbench.protocol.rules import RESERVED_RULES
from bearingbench.protocol.table import find_run_starts

_BATCH_BYTES = 16 << 20
_SAMPLE_BATCH_SIZE = 5  # the windows that the invariance check scores again as one batch
_BATCH_DEPENDENCE_HINT = (
    "A window's score must not depend on the others. Take means, ranks and scales in fit(), turn "
    "dropout off, and declare sequential=True for state over time"
)


class Scorer:
    """Returns scores as (indicators, windows). `indicators` names the rows after the first call."""

    def __init__(self) -> None:
        self.indicators: list[str] = []
        self._sample: tuple[Windows, np.ndarray] | None = None

    def score_batch(self, detector: Any, windows: Windows) -> np.ndarray:
        """Score `windows` in one call of the fitted `detector`."""
        return self._stack_indicators(detector.score(windows), len(windows))

    def _stack_indicators(self, result: Any, window_count: int) -> np.ndarray:
        scores = validate_scores(result, window_count)
        self.indicators = self.indicators or list(scores)
        if scores.keys() != set(self.indicators):
            raise ContractError(f"the indicators changed from {self.indicators} to {list(scores)}")
        return np.array([scores[name] for name in self.indicators])

    def score_in_batches(
        self, detector: Any, windows: Windows, keep_sample: bool = False
    ) -> np.ndarray:
        """Score `windows` with the fitted `detector`, in batches of bounded size.

        With `keep_sample`, a few of them are kept for `check_batch_invariance`.
        """
        batch_scores: list[np.ndarray] = []
        for lazy_batch in windows.batches(_BATCH_BYTES):
            batch = lazy_batch.detached()
            scores = self.score_batch(detector, batch)
            if keep_sample and not batch_scores:
                reversed_rows = np.arange(len(batch))[_SAMPLE_BATCH_SIZE - 1 :: -1]
                rows = np.append(scores[0].argmax(), reversed_rows)
                self._sample = batch.detached(rows), scores[:, rows]
            batch_scores.append(scores)
        return np.hstack(batch_scores)

    def score_sequentially(self, detector: Any, windows: Windows, steps: np.ndarray) -> np.ndarray:
        """Call a sequential `detector` once for each run of `windows` with equal time `steps`.

        If it has `score_snapshots`, that is called instead, once for many runs.
        """
        edges = np.append(find_run_starts(steps), len(steps))
        batch_size = len(next(windows.batches(_BATCH_BYTES)))
        step_scores = []
        start = 0
        while start < len(edges) - 1:
            # Load as many whole steps as fit in a batch, and at least one.
            stop = max(start + 1, int(edges.searchsorted(edges[start] + batch_size, "right")) - 1)
            batch = windows[edges[start] : edges[stop]].detached()
            batch_edges = edges[start : stop + 1] - edges[start]
            if has_snapshot_scoring(type(detector)):
                result = detector.score_snapshots(batch, batch_edges[:-1])
                step_scores.append(self._stack_indicators(result, len(batch)))
            else:
                for first_row, end_row in pairwise(batch_edges.tolist()):
                    step_windows = batch.detached(slice(first_row, end_row))
                    step_scores.append(self.score_batch(detector, step_windows))
            start = stop
        return np.hstack(step_scores)

    def check_batch_invariance(self, detector: Any, calibration_scores: np.ndarray) -> None:
        """Score the kept sample again: its highest-scoring window alone, and the rest reversed.

        Args:
            detector: The fitted detector.
            calibration_scores: An array of (indicators, windows), which sets the tolerance.

        Raises:
            ContractError: If a score changes.
        """
        assert self._sample
        windows, expected = self._sample
        mean = calibration_scores.mean(axis=1, keepdims=True)
        std = calibration_scores.std(axis=1, keepdims=True)
        tolerance = 1e-3 * np.abs(expected - mean) + 1e-2 * std
        tolerance += 1e-5 * np.abs(expected).max(axis=1, keepdims=True)  # float32 rounding
        for rows, context in ((slice(1), "alone"), (slice(1, None), "in another batch")):
            batch = windows.detached(rows)
            try:
                scores = _get_indicators(detector.score(batch))
                actual = np.array([np.ravel(scores[name]) for name in self.indicators], float)
                is_close = np.abs(actual - expected[:, rows]) <= tolerance[:, rows]
            except Exception as error:
                raise ContractError(
                    f"scoring a window {context} gave {type(error).__name__}: {error}. "
                    f"{_BATCH_DEPENDENCE_HINT}"
                ) from error
            if not is_close.all():
                index = tuple(np.argwhere(~is_close)[0])
                raise ContractError(
                    f"a window scored {expected[:, rows][index]:.6g} in its batch, and "
                    f"{actual[index]:.6g} {context}. {_BATCH_DEPENDENCE_HINT}"
                )


def has_snapshot_scoring(detector_class: type) -> bool:
    """Return whether `detector_class` has a `score_snapshots` that no later `score` overrides."""
    for base in detector_class.__mro__:
        if "score" in vars(base) or "score_snapshots" in vars(base):
            return "score_snapshots" in vars(base)
    return False


def validate_scores(result: Any, window_count: int) -> dict[str, np.ndarray]:
    """Return a detector's `result` as a float array of (`window_count`,) for each indicator.

    Raises:
        ContractError: If a name is reserved, or the values have another shape or are not finite.
    """
    indicators = _get_indicators(result)
    has_valid_names = all(
        isinstance(name, str) and name not in RESERVED_RULES for name in indicators
    )
    if not (indicators and has_valid_names):
        raise ContractError(
            f"indicators need names other than {', '.join(RESERVED_RULES)}, not {list(indicators)}"
        )
    # `np.array` would pass `copy` to the `__array__` of a torch tensor, which does not take it.
    scores = {name: np.asarray(values).astype(float) for name, values in indicators.items()}
    for name, values in scores.items():
        if values.shape != (window_count,):
            raise ContractError(
                f"{name} has shape {values.shape}, not one value for {window_count} windows"
            )
        if not np.isfinite(values).all():
            kind = "NaN" if np.isnan(values).any() else "infinite"
            raise ContractError(f"{name} is {kind} for {(~np.isfinite(values)).sum()} windows")
    return scores


def _get_indicators(result: Any) -> Mapping[str, Any]:
    return result if isinstance(result, Mapping) else {"score": result}

"""The segments into which faults are injected, and the sequences that carry state in time."""

from typing import Literal

import numpy as np

from bearingbench.protocol.table import find_run_starts

type Profile = Literal["step", "ramp"]

DEFAULT_PROFILE: Profile = "step"
_MAX_SEGMENTS = 6
_MAX_SEGMENT_STEPS = 12  # snapshots, or windows of a long recording
_MAX_SEGMENT_WINDOWS = 48  # unless a single snapshot has more
_MIN_RAMP_SEGMENTS = 3
_MAX_RAMP_STEPS = 36
_RAMP_GROWTH_FRACTION = 2 / 3


def choose_injection_segments(
    time_steps: np.ndarray, profile: Profile, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Divide the healthy evaluation windows into equal parts, and draw one segment in each.

    Args:
        time_steps: The snapshot number of each window, or in a labelled set its window number.
            Shape (windows,).
        profile: A `ramp` has longer segments than a `step`, and fewer if they do not fit.
        rng: The random generator.

    Returns:
        The indices into `time_steps` of the chosen windows, and the segment ID of each.
    """
    step_edges = np.append(find_run_starts(time_steps), len(time_steps))
    step_count = len(step_edges) - 1
    segment_count = min(_MAX_SEGMENTS, step_count)
    if profile == "ramp":
        segment_count = min(segment_count, max(_MIN_RAMP_SEGMENTS, step_count // _MAX_RAMP_STEPS))
        max_length = _MAX_RAMP_STEPS
    else:
        steps_within_window_limit = max(1, _MAX_SEGMENT_WINDOWS * step_count // len(time_steps))
        max_length = min(_MAX_SEGMENT_STEPS, steps_within_window_limit)
    length = min(max_length, step_count // segment_count)
    part_edges = np.arange(segment_count + 1) * step_count // segment_count
    first_steps = rng.integers(part_edges[:-1], part_edges[1:] - length + 1)
    segments = [np.arange(step_edges[step], step_edges[step + length]) for step in first_steps]
    segment_ids = np.repeat(np.arange(segment_count), [len(segment) for segment in segments])
    return np.concatenate(segments), segment_ids


def compute_amplitudes(
    time_steps: np.ndarray, segment_ids: np.ndarray, profile: Profile
) -> np.ndarray:
    """Return the amplitude of an injected fault in each window, as a fraction of its level.

    A `ramp` rises linearly from 0 over the first two thirds of each segment, and then stays at 1.
    Only windows at 1 count toward recall.

    Args:
        time_steps: As for `choose_injection_segments`, of the chosen windows. Shape (windows,).
        segment_ids: The ID of each window's injection segment, shape (windows,).
        profile: A `step` is 1 throughout.
    """
    amplitudes = np.ones(len(time_steps))
    if profile == "ramp":
        for rows in np.split(np.arange(len(time_steps)), find_run_starts(segment_ids)[1:]):
            step_numbers = np.append(1, np.diff(time_steps[rows]) != 0).cumsum()
            growth_step_count = int(step_numbers[-1] * _RAMP_GROWTH_FRACTION)
            amplitudes[rows] = np.minimum(step_numbers / (growth_step_count + 1), 1)
    return amplitudes


def group_rows_by_run(run_ids: np.ndarray, mask: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the selected windows, as one array per bearing or recording.

    Args:
        run_ids: The ID of each window's bearing or recording, shape (windows,).
        mask: Whether each window is selected, shape (windows,).
    """
    rows = np.flatnonzero(mask)
    if not len(rows):
        return []
    rows = rows[np.argsort(run_ids[rows], kind="stable")]
    return np.split(rows, find_run_starts(run_ids[rows])[1:])


def group_rows_by_segment(run_ids: np.ndarray, segment_ids: np.ndarray) -> list[np.ndarray]:
    """Return the window indices of each segment, divided where a recording and its state end.

    Args:
        run_ids: The ID of each window's bearing or recording, shape (windows,).
        segment_ids: The ID of each window's injection segment, shape (windows,).
    """
    if not len(run_ids):
        return []
    starts = np.union1d(find_run_starts(run_ids), find_run_starts(segment_ids))
    return np.split(np.arange(len(run_ids)), starts[1:])

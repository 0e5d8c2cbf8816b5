"""The reader of LabVIEW measurement files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers import text
from bearingbench_plugins.readers.columns import Column
from bearingbench_plugins.readers.instruments import convert_step_to_rate, is_time_axis
from bearingbench_plugins.readers.recording import build_recording
from bearingbench_plugins.readers.timing import estimate_rate_and_pauses

_DECIMALS = 6  # of X_Value, and of Delta_X unless it is in scientific notation


def read_lvm(path: str) -> bb.Recording:
    """Read the file at `path`, with or without LabVIEW's header, and concatenate its segments."""
    content = bb.decode(Path(path).read_bytes())
    # LabVIEW ends every row, so a row with no line end may be cut inside a number.
    end = max(content.rfind("\n"), content.rfind("\r")) + 1
    is_truncated = bool(content[end:].strip())
    if "***End_of_Header***" in content:
        recording = _parse_segments(path, content[:end], is_truncated)
    else:
        recording = text.read_content(path, content[:end].encode())
    if not is_truncated:
        return recording
    note = {"the last row": "it has no line end, so it may be cut short"}
    return replace(recording, left_out={**recording.left_out, **note})


def _parse_segments(path: str, content: str, is_truncated: bool) -> bb.Recording:
    import lvm_read

    # Unlike `read`, `read_str` neither loads nor writes a pickle beside the file.
    parsed = lvm_read.read_str(content)
    segment_count = parsed["Segments"]
    segments = [
        _get_columns(path, parsed[index], is_truncated and index == segment_count - 1)
        for index in range(segment_count)
    ]
    schemas = {
        tuple((column.name, column.unit, column.rate) for column in segment) for segment in segments
    }
    if len(schemas) > 1:
        raise bb.InputError(f"{path}: its segments differ in their channels, units or rates")
    columns = [
        pieces[0]._replace(values=np.concatenate([piece.values for piece in pieces]))
        for pieces in zip(*segments, strict=True)
    ]
    step, rate = parsed[0].get("Delta_X", [1])[0], columns[-1].rate
    if not rate or round(step, _DECIMALS) != step:
        return build_recording(path, columns)
    if parsed[0]["Channel names"][0] != "X_Value":
        # Without times to correct a rounded Delta_X, the user's rate must be able to override it.
        return replace(build_recording(path, columns), rate_inferred=round(rate, 3) % 1 != 0)
    measured, _ = estimate_rate_and_pauses(columns[0].values, columns[0].unit)
    # Use the rate of the times if it explains the rounded Delta_X.
    if measured and abs(step * rate / measured.hertz - step) <= 0.51 * 10**-_DECIMALS:
        columns = [
            column._replace(rate=measured.hertz) if column.rate == rate else column
            for column in columns
        ]
    return build_recording(path, columns)


def _get_columns(path: str, segment: dict[str, Any], lacks_last_row: bool) -> list[Column]:
    """Return the times and channels of a `segment`."""
    names, rows = segment["Channel names"], segment["data"]
    has_times = names[0] == "X_Value"
    # The header's properties of a channel are above that channel, after one column of keys.
    offset = 1 if has_times else 0
    columns: list[Column] = []
    for index, name in enumerate(names):
        if name in ("X_Value", "Comment"):
            continue
        properties = {
            key: cells[index - offset]
            for key, cells in segment.items()
            if isinstance(cells, list) and len(cells) > index - offset
        }
        axis_unit = properties.get("X_Unit_Label", "")
        if not is_time_axis(properties.get("X_Dimension", ""), axis_unit):
            raise bb.InputError(
                f"{path}: it holds a spectrum or other function, and no time signal"
            )
        if len(rows) + lacks_last_row < properties.get("Samples", 0):
            raise ValueError(f"it holds {len(rows)} of {properties['Samples']} stated samples")
        rate = convert_step_to_rate(properties.get("Delta_X", 1), axis_unit)
        if not columns and (has_times or rate):
            if has_times:
                times = rows[:, 0]
            else:
                start = np.nan_to_num(properties.get("X0", 0))
                times = start + np.arange(len(rows)) * properties["Delta_X"]
            columns.append(Column("time", times, (axis_unit or "s") if rate else ""))
        columns.append(Column(name, rows[:, index], properties.get("Y_Unit_Label", ""), rate))
    return columns

"""The readers of recorder formats: audio, UFF and DASP."""

import os
import struct
from pathlib import Path
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers.columns import SPECTRUM, Column
from bearingbench_plugins.readers.limits import SAMPLE_BYTES, validate_size
from bearingbench_plugins.readers.names import (
    UNITS_PER_SECOND,
    is_unit,
    normalize_unit,
    parse_heading,
)
from bearingbench_plugins.readers.recording import build_recording

_UFF_TIME_FUNCTIONS, _UFF_TIME_AXES = (0, 1), (0, 17)  # unknown, or time
_UFF_DIRECTIONS = ("", "X", "Y", "Z", "RX", "RY", "RZ")
_STREAMED_SIZE = 0x7FFF0000  # a WAV written as a stream states this size or more


def read_audio(path: str) -> bb.Recording:
    """Read the audio file at `path`. Integer samples are scaled to ±1, like float samples."""
    import soundfile

    _validate_wav_length(path)
    with soundfile.SoundFile(path) as file:
        validate_size(path, file.frames * file.channels * SAMPLE_BYTES)
        samples = file.read(dtype="float32", always_2d=True)
    return bb.Recording({f"ch{k + 1}": row for k, row in enumerate(samples.T)}, file.samplerate)


def read_uff(path: str) -> bb.Recording:
    """Read the time functions among the type 58 blocks of the universal file at `path`."""
    import pyuff

    file = pyuff.UFF(path)
    block_types = enumerate(file.get_dataset_types())
    blocks = [file.read_datasets(index) for index, block_type in block_types if block_type == 58]
    if not blocks:
        raise bb.InputError(f"{path}: it holds no whole type 58 block, and no time signal")
    titles = [block["id1"].strip() for block in blocks]
    columns: list[Column] = []
    left_out, times = {}, np.empty(0)
    for title, block in zip(titles, blocks, strict=True):
        name = "" if title.upper() == "NONE" else title
        if not name or titles.count(title) > 1:
            name = f"{name} {_format_uff_location(block)}".strip()
        axis_unit = block["abscissa_axis_units_lab"]
        has_pairs = block["abscissa_spacing"] != 1  # each sample is stored with its x value
        if not _is_uff_time_function(block, has_pairs):
            left_out[name] = SPECTRUM
        elif len(block["data"]) < block["num_pts"]:
            raise ValueError(
                f"the block {name} holds {len(block['data'])} of {block['num_pts']} stated samples"
            )
        else:
            count = block["num_pts"] or None  # the last line may be padded with zeros
            if has_pairs and not np.array_equal(times, block["x"][:count]):
                times = block["x"][:count]
                columns.append(Column("time", times, normalize_unit(axis_unit) or "s"))
            rate = None if has_pairs else convert_step_to_rate(block["abscissa_inc"], axis_unit)
            unit = block["ordinate_axis_units_lab"]
            columns.append(Column(name, block["data"][:count], unit, rate))
    return build_time_recording(path, columns, left_out)


def read_dasp(path: str) -> bb.Recording:
    """Read the raw float32 samples at `path`.

    A `.tsp` file of the same stem holds the sample rate, gain, calibration and unit.
    """
    byte_count = os.path.getsize(path)
    if byte_count % 4:
        raise ValueError(f"its {byte_count} bytes end inside a 4-byte sample")
    candidates = (Path(path).with_suffix(suffix) for suffix in (".tsp", ".TSP"))
    header_path = next(filter(Path.exists, candidates), None)
    if header_path is None:
        raise bb.InputError(
            f"{path}: its .tsp file, which holds the rate and the scale, is missing"
        )
    fields = header_path.read_text("gbk", errors="replace").split(",")
    try:
        rate = float(fields[0])
        scale = 1 / (float(fields[5]) * float(fields[7]))
    except (IndexError, ValueError, ZeroDivisionError) as error:
        raise bb.InputError(
            f"{header_path}: no rate, gain and calibration in fields 0, 5, 7"
        ) from error
    unit_field = fields[8] if len(fields) > 8 else ""
    unit = normalize_unit(unit_field.partition("\n")[0].strip('" \r'))
    samples = np.fromfile(path, "<f4") * np.float32(scale)
    return bb.Recording({"ch1": samples}, rate, units={"ch1": unit} if unit else {})


def is_time_axis(name: str, unit: str) -> bool:
    """Return whether an axis with this `name` and `unit` may be a time."""
    axis = parse_heading(name, unit)
    return axis.unit in UNITS_PER_SECOND or not (axis.may_be_frequency or is_unit(unit))


def convert_step_to_rate(step: float, axis_unit: str) -> float | None:
    """Return the sample rate in Hz of a time `step` in `axis_unit`, or None if it gives none.

    Recorders write a step of 1 s when the rate is unknown.
    """
    per_second = UNITS_PER_SECOND.get(normalize_unit(axis_unit) or "s")
    return per_second / step if per_second and step > 0 and step != per_second else None


def build_time_recording(
    path: str, columns: list[Column], left_out: dict[str, str]
) -> bb.Recording:
    """Call `build_recording` with `path`, `columns` and `left_out`; reject empty `columns`."""
    if not columns:
        detail = "a spectrum or other function, and " if SPECTRUM in left_out.values() else ""
        raise bb.InputError(f"{path}: it holds {detail}no time signal")
    return build_recording(path, columns, left_out=left_out)


def _is_uff_time_function(block: dict[str, Any], has_pairs: bool) -> bool:
    function_type, axis_type = block["func_type"], block["abscissa_spec_data_type"]
    return (
        function_type in _UFF_TIME_FUNCTIONS
        and axis_type in _UFF_TIME_AXES
        and is_time_axis(block["abscissa_axis_lab"], block["abscissa_axis_units_lab"])
        and not (has_pairs and function_type == axis_type == 0)
        and not np.iscomplexobj(block["data"])
    )


def _format_uff_location(block: dict[str, Any]) -> str:
    """Return the measurement location of `block`, such as "node 3 +Z"."""
    entity, direction = block["rsp_ent_name"].strip(), block["rsp_dir"]
    if entity.upper() == "NONE":
        entity = ""
    sign = "-" if direction < 0 else "+"
    axis = sign + _UFF_DIRECTIONS[abs(direction)] if direction else ""
    return f"{entity} node {block['rsp_node']} {axis}".strip()


def _validate_wav_length(path: str) -> None:
    """Raise a ValueError if a WAV or RF64 file is cut short, which libsndfile accepts."""
    with open(path, "rb") as file:
        magic = file.read(12)[:4]
        if magic not in (b"RIFF", b"RIFX", b"RF64"):
            return
        byte_order = ">" if magic == b"RIFX" else "<"
        frame_bytes, rf64_bytes = 1, 0
        while len(header := file.read(8)) == 8:
            chunk_id, chunk_bytes = struct.unpack(f"{byte_order}4sI", header)
            start = file.tell()
            if chunk_id == b"fmt ":
                (frame_bytes,) = struct.unpack(f"{byte_order}12xH", file.read(14))
            elif chunk_id == b"ds64":
                (rf64_bytes,) = struct.unpack("<8xQ", file.read(16))
            elif chunk_id == b"data":
                stated_bytes = rf64_bytes or (chunk_bytes if chunk_bytes < _STREAMED_SIZE else 0)
                stored_bytes = os.path.getsize(path) - start
                if stored_bytes < stated_bytes:
                    raise ValueError(
                        f"it holds {stored_bytes // frame_bytes} of "
                        f"{stated_bytes // frame_bytes} stated samples"
                    )
                return
            file.seek(start + chunk_bytes + chunk_bytes % 2)

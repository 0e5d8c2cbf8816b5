"""Checking a new recording against a model: each channel alone, the layout, and the speed."""

import math
from dataclasses import dataclass

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.records import Record, is_same_rate
from bearingbench.cache.keys import compute_key
from bearingbench.data.ingest.channels import get_channel_units, validate_channels_match
from bearingbench.data.ingest.parsed_record import ParsedRecord
from bearingbench.data.ingest.signal_quality import (
    classify_defect,
    compute_overall_rms,
    measure_channels,
)
from bearingbench.data.ingest.source import LoadedSignal, get_display_name
from bearingbench.data.windows.framing import mark_contiguous_windows
from bearingbench.monitoring import severity
from bearingbench.pipeline.fitted import FittedModel, ModelInput
from bearingbench.pipeline.metadata import ModelMetadata

_MIN_RUNNING_RISE_DB = -6.0  # a channel below this, beside a silent one, means a stopped machine


@dataclass(slots=True, kw_only=True)
class CheckedSignal:
    """A recording after the checks.

    Attributes:
        input: Its samples as read, but with zeros for a channel that holds NaN.
        channels: The name of each channel.
        rms: Of all channels together.
        defects: What is wrong with the signal, in words.
        speed_error: How its speed is outside the training range, or "".
        rises_db: By index, each usable channel's RMS over the baseline. Empty if none is usable.
        velocity_mm_s: The velocity RMS of the usable channels, or NaN.
        window_indices: The windows to score.
        scores: Their scores, shape (indicators, windows), if they were computed with other files.
    """

    input: ModelInput
    channels: list[str]
    rms: float
    defects: list[str]
    speed_error: str
    rises_db: dict[int, float]
    velocity_mm_s: float = math.nan
    window_indices: np.ndarray
    scores: np.ndarray | None = None

    @property
    def is_comparable(self) -> bool:
        """Whether every channel is usable and the speed is known to the model."""
        return len(self.rises_db) == len(self.channels) and not self.speed_error


def check_recording(
    record: Record, signal: LoadedSignal, model: FittedModel, acceleration_unit: str | None
) -> CheckedSignal:
    """Check `signal`, the content of `record`, against `model`.

    `acceleration_unit` is that of channels that state none.

    Raises:
        InputError: If it has other channels than the model, no finite channel, or no whole window.
    """
    metadata = model.metadata
    parsed, samples, defects = _parse_signal(record, signal)
    has_model_width = len(parsed.channels) == len(metadata.sensors.channels)
    min_baseline = severity.get_min_baseline_rms(metadata, record.shaft_hz)
    usable_indices = _check_channels(parsed, min_baseline if has_model_width else None, defects)
    sample_rate = parsed.sample_rate
    if is_same_rate(sample_rate, metadata.sensors.rate):
        sample_rate = metadata.sensors.rate
    checked = CheckedSignal(
        input=ModelInput(
            record.name, samples, sample_rate, record.shaft_hz, parsed.digest, signal.tachometer
        ),
        channels=parsed.channels,
        rms=parsed.rms,
        defects=[defects[index] for index in sorted(defects)],
        speed_error=validate_shaft_speed(metadata, record.shaft_hz),
        rises_db={},
        window_indices=np.zeros(0, int),
    )
    if not usable_indices:
        return checked
    _validate_layout(parsed, metadata)
    window_length, hop_length = model.get_window_and_hop(sample_rate)
    is_contiguous = mark_contiguous_windows(parsed, window_length, hop_length)
    checked.window_indices = np.flatnonzero(is_contiguous)
    if not len(checked.window_indices):
        raise InputError(f"{record.name}: it is shorter than a window of {window_length} samples")
    baseline = severity.get_baseline_rms(metadata, record.shaft_hz)
    for index in usable_indices:
        rise_db = severity.compute_rise_db(parsed.channel_rms[index], baseline[index])
        checked.rises_db[index] = rise_db
    units = [
        (unit or acceleration_unit or "") if index in checked.rises_db else ""
        for index, unit in enumerate(get_channel_units(parsed))
    ]
    checked.velocity_mm_s = severity.compute_max_velocity(samples, sample_rate, units)
    return checked


def validate_shaft_speed(metadata: ModelMetadata, shaft_hz: float | None) -> str:
    """Return an error message if `shaft_hz` is outside the training range of `metadata`, or ""."""
    if shaft_hz == 0:
        return "rpm=0: the machine is stopped"
    if shaft_hz is None or not metadata.speeds:
        return ""
    min_hz, max_hz = metadata.speeds
    if min_hz / severity.SPEED_TOLERANCE <= shaft_hz <= max_hz * severity.SPEED_TOLERANCE:
        return ""
    training_range = " to ".join(dict.fromkeys(f"{60 * speed:.5g}" for speed in metadata.speeds))
    return f"rpm={60 * shaft_hz:.5g} is outside the training range of {training_range} rpm"


def _parse_signal(
    record: Record, signal: LoadedSignal
) -> tuple[ParsedRecord, np.ndarray, dict[int, str]]:
    """Measure each channel. Return that, the finite samples, and the other channels' defects."""
    samples = signal.samples
    defects = {}
    if len(samples) > 1:
        is_finite = np.isfinite(samples).all(axis=1)
        if is_finite.any() and not is_finite.all():
            samples = np.where(is_finite[:, None], samples, 0)
            for index in np.flatnonzero(~is_finite).tolist():
                defects[index] = f"the channel {signal.channels[index]} holds NaN or infinity"
    channel_rms, defect_kinds = measure_channels(samples, get_display_name(record))
    parsed = ParsedRecord(
        record=record,
        shard_index=0,
        index_in_shard=0,
        digest=compute_key(samples),
        sample_count=samples.shape[1],
        sample_rate=signal.sample_rate,
        rms=compute_overall_rms(channel_rms),
        channels=signal.channels,
        available_channels=signal.available_channels,
        channel_units=signal.channel_units,
        left_out=signal.left_out,
        pauses=signal.pauses,
        rate_note=signal.rate_note,
        channel_rms=channel_rms,
        defect_kinds=defect_kinds,
        fingerprints="",
    )
    return parsed, samples, defects


def _check_channels(
    parsed: ParsedRecord, baseline_rms: list[float] | None, defects: dict[int, str]
) -> list[int]:
    """Add each channel's defect to `defects`, and return the indices of the usable channels."""
    usable_indices = []
    for index, name in enumerate(parsed.channels):
        if index in defects:
            continue
        rms, kind = parsed.channel_rms[index], parsed.defect_kinds[index]
        baseline = baseline_rms and [baseline_rms[index]]
        defect = classify_defect([rms], [kind], [name], baseline)
        if defect:
            is_named = defect.kind != "stopped"
            defects[index] = defect.reason if is_named else f"the channel {name}: {defect.reason}"
        if not defect or defect.kind == "clipped":  # a fault may be what saturates the sensor
            usable_indices.append(index)
    if baseline_rms and 0 < len(usable_indices) < len(parsed.channels):
        max_rise_db = max(
            severity.compute_rise_db(parsed.channel_rms[index], baseline_rms[index])
            for index in usable_indices
        )
        if max_rise_db < _MIN_RUNNING_RISE_DB:
            return []
    return usable_indices


def _validate_layout(parsed: ParsedRecord, metadata: ModelMetadata) -> None:
    sensors = metadata.sensors
    layout = parsed.channels, parsed.available_channels, parsed.channel_units
    if layout == (sensors.channels, sensors.offered, sensors.units):
        return
    expected = parsed._replace(
        record=Record(files=[sensors.example], name=sensors.example, channels=sensors.picked),
        channels=sensors.channels,
        available_channels=sensors.offered,
        channel_units=sensors.units,
        left_out=sensors.left_out,
    )
    remedy = "New files need the fitted sensors, in the same order and under the same names."
    validate_channels_match([expected, parsed], sensors.names_may_differ, remedy)

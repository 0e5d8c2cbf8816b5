"""The figures of the evidence page. Each is one panel, narrow enough to read on a phone."""

import base64
import math
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bearingbench.api.figure import Figure
from bearingbench.monitoring.database import StoredFile
from bearingbench.pipeline.diagnosis import HARMONIC_COUNT, FaultFrequency
from bearingbench.pipeline.spectra import DEMODULATION_BANDS, Spectra, interpolate_power

_WIDTH_INCHES = 3.6
_ALARM_COLOUR = "#c62828"
_BASELINE_COLOUR = "#52606d"
_VERDICT_STYLES = {
    "ok": ("o", "#1f77b4"),
    "intermittent": ("D", "#e07b00"),
    "alarm": ("^", _ALARM_COLOUR),
    "unknown-regime": ("s", "#7d6608"),
    "bad-signal": ("x", "#6a1b9a"),
}
_FAULT_COLOURS = ("#1f77b4", "#2e7d32", "#6a1b9a", "#b26a00")
_SEVERITY_TITLES = {
    "rise_db": "Rise over the baseline, dB",
    "velocity_mm_s": "Velocity RMS, 10 to 1,000 Hz, mm/s",
}
_MIN_DATED_SPAN_SECONDS = 3600
_MAX_VECTOR_POINTS = 1500


class Image(NamedTuple):
    """A panel's `title`, and its `svg` in Base64."""

    title: str
    svg: str


def render_trends(files: Sequence[StoredFile]) -> list[Image]:
    """Return a panel for each score and each measure of severity of `files`, in time order."""
    score_columns = [name for name in files[-1].cells if name.partition("_")[0] == "score"]
    titles = {name: name.replace("_", ": ", 1).capitalize() for name in score_columns}
    images = []
    for column, title in (titles | _SEVERITY_TITLES).items():
        if np.isfinite(_get_column(files, column)).any():
            images.append(_render_panel(title, partial(_draw_trend, files, column), 2.2))
    return images


def render_spectra(
    spectra: Spectra,
    baseline: Spectra,
    faults: Sequence[FaultFrequency],
    channel_index: int,
    band_index: int,
) -> list[Image]:
    """Return the panels that compare `spectra` with `baseline`, and mark the `faults`.

    `channel_index` and `band_index` select the channel and the demodulation band.
    """
    arguments = spectra, baseline, channel_index, band_index
    return [
        _render_panel("Spectrum, dB", partial(_draw_spectrum, *arguments), 2.5),
        _render_panel("Envelope spectrum", partial(_draw_envelope, *arguments, faults), 2.5),
    ]


def _render_panel(title: str, draw: Callable[[Any], None], height_inches: float) -> Image:
    from bearingbench.reporting.drawing import render_figure

    def draw_figure(canvas: Any) -> None:
        axes = canvas.subplots()
        axes.set_title(title, loc="left", fontweight="bold")
        draw(axes)
        canvas.legend(loc="outside lower center", ncols=3, columnspacing=1, handletextpad=0.3)

    svg = render_figure(Figure(title, "", draw_figure, (_WIDTH_INCHES, height_inches)), ["svg"])
    return Image(title, base64.b64encode(svg["svg"]).decode())


def _get_column(files: Sequence[StoredFile], column: str) -> np.ndarray:
    return np.array([file.cells.get(column, math.nan) for file in files], float)


def _draw_trend(files: Sequence[StoredFile], column: str, axes: Any) -> None:
    values = _get_column(files, column)
    verdicts = np.array([file.verdict for file in files])
    positions = _set_time_axis(files, axes)
    axes.plot(positions, values, color="0.8", linewidth=0.8)
    style = {"markersize": 4 if len(files) < 100 else 2, "linestyle": ""}
    for verdict, (marker, colour) in _VERDICT_STYLES.items():
        mask = (verdicts == verdict) & np.isfinite(values)
        if mask.any():
            (line,) = axes.plot(positions[mask], values[mask], marker=marker, color=colour, **style)
            line.set(label=verdict, rasterized=len(files) > _MAX_VECTOR_POINTS)
    if column not in _SEVERITY_TITLES:
        limits = _get_column(files, column.replace("score", "threshold", 1))
        for limit in limits[np.isfinite(limits)][-1:]:
            axes.axhline(limit, color="black", linestyle="--", linewidth=1, label="threshold")


def _set_time_axis(files: Sequence[StoredFile], axes: Any) -> np.ndarray:
    """Return each file's position on `axes`: its date if the dates spread out, else its number."""
    from matplotlib import dates

    timestamps = np.array([file.timestamp for file in files])
    if np.ptp(timestamps) < _MIN_DATED_SPAN_SECONDS or (np.diff(timestamps) < 0).any():
        axes.set_xlabel("file")
        axes.xaxis.get_major_locator().set_params(integer=True, nbins=6)
        return np.arange(1, len(files) + 1)
    locator = dates.AutoDateLocator(minticks=2, maxticks=6)  # type: ignore[no-untyped-call]
    formatter = dates.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    return np.array([datetime.fromtimestamp(timestamp) for timestamp in timestamps.tolist()])


def _draw_spectrum(
    spectra: Spectra, baseline: Spectra, channel_index: int, band_index: int, axes: Any
) -> None:
    curves = (
        (spectra.signal, "this file", _ALARM_COLOUR),
        (baseline.signal, "healthy", _BASELINE_COLOUR),
    )
    for spectrum, label, colour in curves:
        decibels = 10 * np.log10(spectrum.power[channel_index, 1:] + 1e-30)
        axes.plot(spectrum.frequencies_hz[1:], decibels, color=colour, label=label, linewidth=0.8)
    band_hz = np.multiply(DEMODULATION_BANDS[band_index], spectra.max_frequency_hz)
    axes.axvspan(*band_hz, color="0.9", zorder=0)
    axes.set(xlabel="Hz", xlim=(0, spectra.signal.frequencies_hz[-1]))


def _draw_envelope(
    spectra: Spectra,
    baseline: Spectra,
    channel_index: int,
    band_index: int,
    faults: Sequence[FaultFrequency],
    axes: Any,
) -> None:
    frequencies_hz = spectra.envelope.frequencies_hz
    for envelope, colour in (
        (spectra.envelope, _ALARM_COLOUR),
        (baseline.envelope, _BASELINE_COLOUR),
    ):
        power = interpolate_power(envelope, frequencies_hz)[channel_index, band_index]
        axes.plot(frequencies_hz, np.sqrt(power), color=colour, linewidth=0.8)
    for index, fault in enumerate(sorted(faults)):
        harmonics_hz = fault.frequency_hz * np.arange(1, HARMONIC_COUNT + 1)
        colour = _FAULT_COLOURS[index % len(_FAULT_COLOURS)]
        style = {"colors": colour, "label": fault.part, "linewidth": 1, "linestyles": ":"}
        axes.vlines(harmonics_hz, 0, 1, transform=axes.get_xaxis_transform(), zorder=1, **style)
    max_hz = (HARMONIC_COUNT + 0.5) * max(
        (fault.frequency_hz for fault in faults), default=math.inf
    )
    axes.set(xlabel="Hz", xlim=(0, min(max_hz, frequencies_hz[-1])), ylim=(0, None))

"""The evidence page: a work order for each machine, with its trends and its latest alarms."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bearingbench.api.attribution import Attribution
from bearingbench.api.errors import InputError
from bearingbench.api.records import Record
from bearingbench.cache.keys import compute_file_key
from bearingbench.monitoring.database import Database, StoredFile
from bearingbench.monitoring.evidence_figures import Image, render_spectra, render_trends
from bearingbench.monitoring.inputs import InputFile
from bearingbench.monitoring.models import get_diagnosis_orders
from bearingbench.monitoring.outputs import EVIDENCE_TITLE
from bearingbench.monitoring.pages import write_page
from bearingbench.monitoring.reading import fill_record, get_default_record, read_batches
from bearingbench.monitoring.signal_check import CheckedSignal, check_recording
from bearingbench.monitoring.status import describe_file, describe_series, get_sort_key
from bearingbench.monitoring.verdicts import FileClassifier
from bearingbench.pipeline.diagnosis import (
    FaultFrequency,
    measure_fault_frequencies,
    select_fault,
)
from bearingbench.pipeline.fitted import FittedModel
from bearingbench.pipeline.spectra import DEMODULATION_BANDS, Spectra, compute_spectra
from bearingbench.registry.registry import Registry
from bearingbench.workers.tasks import make_failure_reply

_MAX_TREND_FILES = 5000
_MAX_LISTED_FILES = 15
_MAX_DRAWN_ALARMS = 3


class AlarmEvidence(NamedTuple):
    """What the page shows of one alarm.

    Attributes:
        file: Its row.
        finding: A sentence that names the fault, or says why none is named.
        fault: The named fault.
        measurements: Every fault frequency, the most prominent first.
        caption: The channel and the band that `images` show.
        images: Its spectrum and its envelope spectrum.
        indicators: A line for each result of the detector's `explain_score`.
    """

    file: StoredFile
    finding: str
    fault: FaultFrequency | None = None
    measurements: Sequence[FaultFrequency] = ()
    caption: str = ""
    images: Sequence[Image] = ()
    indicators: Sequence[str] = ()


@dataclass
class EvidencePage:
    """The page for the files in `database`, the state of the history at `history_path`.

    `model` has the healthy spectra and the fault orders, and `registry` has the readers.
    """

    database: Database
    history_path: Path | None
    model: FittedModel
    registry: Registry

    def write_html(self, path: Path, default_name: str, fit: str) -> None:
        """Write the page to `path`.

        `default_name` is that of a machine without a unit, and `fit` describes the model.
        """
        machines = describe_series(self.database, Path(), default_name)
        sections = [self._build_section(key, machine) for key, machine in machines.items()]
        sections.sort(key=get_sort_key)
        write_page(path, "evidence.html", title=EVIDENCE_TITLE, machines=sections, fit=fit)

    def _build_section(self, series_id: int, machine: dict[str, Any]) -> dict[str, Any]:
        latest_files = self.database.list_latest_files(series_id, _MAX_TREND_FILES)
        files = [file for file in latest_files if file.model == latest_files[0].model]
        alarm_files = [file for file in files if file.verdict in ("alarm", "intermittent")]
        alarms = [self._explain_alarm(file) for file in alarm_files[:_MAX_DRAWN_ALARMS]]
        current_alarms = []
        if machine["condition"] in ("event", "alarm", "intermittent"):
            current_alarms = [alarm for alarm in alarms if not alarm.file.is_acknowledged]
        counts = Counter(file.verdict for file in reversed(files))
        return machine | {
            "counts": ", ".join(f"{count} {verdict}" for verdict, count in counts.items()),
            "trends": render_trends(files[::-1]),
            "alarms": alarms,
            "main_alarm": max(current_alarms, key=lambda alarm: bool(alarm.fault), default=None),
            "files": [describe_file(file.cells) for file in latest_files[:_MAX_LISTED_FILES]],
        }

    def _explain_alarm(self, file: StoredFile) -> AlarmEvidence:
        if file.model != self.model.model_id:
            return AlarmEvidence(file, "Another model scored it, so it has no baseline here.")
        rpm = file.cells.get("rpm", math.nan)
        shaft_hz = rpm / 60 if rpm > 0 else None
        baseline = select_baseline_spectra(self.model, shaft_hz)
        signal = self._load_signal(file, shaft_hz)
        if signal is None:
            return AlarmEvidence(file, "Its file has since moved or changed, so it is not drawn.")
        samples, sample_rate = signal.input.samples, signal.input.sample_rate
        spectra = compute_spectra(samples, sample_rate, shaft_hz, baseline.max_frequency_hz)
        metadata = self.model.metadata
        fault_orders = get_diagnosis_orders(self.model)
        measurements = measure_fault_frequencies(spectra, baseline, fault_orders)
        fault = select_fault(measurements)
        if fault:
            finding = f"Likeliest fault: {fault.part}, with impacts at {fault.frequency_hz:.1f} Hz."
            channel_index, band_index = fault.channel_index, fault.band_index
        else:
            finding = _explain_missing_fault(measurements, bool(fault_orders and shaft_hz))
            channel_index, band_index = _locate_highest_rise(spectra, baseline)
        low_hz, high_hz = np.multiply(DEMODULATION_BANDS[band_index], spectra.max_frequency_hz)
        caption = (
            f"Channel {metadata.sensors.channels[channel_index]}. The envelope is that of the "
            f"shaded band, {low_hz:.0f} to {high_hz:.0f} Hz. Impacts show in it as harmonics."
        )
        marked = [fault] if fault else measurements
        images = render_spectra(spectra, baseline, marked, channel_index, band_index)
        indicators = self._describe_indicators(signal)
        return AlarmEvidence(file, finding, fault, measurements, caption, images, indicators)

    def _describe_indicators(self, signal: CheckedSignal) -> list[str]:
        if not hasattr(self.model.initial_state.detector, "explain_score"):
            return []
        try:
            attributions = FileClassifier(self.model).explain_file(signal)
            return [_format_attribution(item, signal.channels) for item in attributions]
        except (Exception, SystemExit) as error:  # from a plugin; it must not cost the page
            return [f"explain_score failed: {make_failure_reply(error).message}"]

    def _load_signal(self, file: StoredFile, shaft_hz: float | None) -> CheckedSignal | None:
        """Read `file` again. Return None if it is no longer where and what it was."""
        path = os.fsdecode(file.path)
        if self.history_path:
            path = os.path.normpath(self.history_path.resolve().parent / path)
            with suppress(OSError):
                if compute_file_key(path) != file.content:
                    return None
        record = Record(files=[path], name=path, shaft_hz=shaft_hz, **file.read_options)
        fill_record(record, get_default_record(self.model), self.model.metadata.sensors.rate, None)
        ((_, signal),) = next(read_batches([InputFile(record, path)], self.model, self.registry))
        if isinstance(signal, str):
            return None
        try:
            checked = check_recording(record, signal, self.model, None)
        except InputError:
            return None
        return checked if checked.rises_db else None


def select_baseline_spectra(model: FittedModel, shaft_hz: float | None) -> Spectra:
    """Return the healthy spectra of `model` whose speed is nearest to `shaft_hz`."""
    return min(
        model.healthy_spectra, key=lambda spectra: abs((spectra.shaft_hz or 0) - (shaft_hz or 0))
    )


def _format_attribution(attribution: Attribution, channels: Sequence[str]) -> str:
    """Return, for example, "periodicity 2.31 (BPFO), channel x, 2000 to 3000 Hz"."""
    detail = f" ({attribution.detail})" if attribution.detail else ""
    parts = [f"{attribution.indicator} {attribution.value:.3g}{detail}"]
    if attribution.channel is not None:
        parts.append(f"channel {channels[attribution.channel]}")
    if attribution.band_hz is not None:
        low_hz, high_hz = attribution.band_hz
        parts.append(f"{low_hz:.0f} to {high_hz:.0f} Hz")
    return ", ".join(parts)


def _explain_missing_fault(measurements: Sequence[FaultFrequency], has_orders: bool) -> str:
    if not has_orders:
        return "To name a fault, give the shaft speed, and --fault-orders or --geometry."
    if not measurements:
        return "The recording is too short, or its rate too low, to show a fault frequency."
    return "No fault frequency stands out: none is named."


def _locate_highest_rise(spectra: Spectra, baseline: Spectra) -> tuple[int, int]:
    """Return the indices of the channel and the band whose envelope has risen most."""
    rise = spectra.envelope.power.mean(axis=-1) / (baseline.envelope.power.mean(axis=-1) + 1e-30)
    channel_index, band_index = np.unravel_index(rise.argmax(), rise.shape)
    return int(channel_index), int(band_index)

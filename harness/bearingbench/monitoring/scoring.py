"""`score`: a verdict for each new recording, from a model file or from a stored run."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bearingbench.api.errors import InputError
from bearingbench.api.geometry import resolve_fault_orders
from bearingbench.data.ingest.source import LoadedSignal
from bearingbench.monitoring.batching import score_small_files
from bearingbench.monitoring.database import Database, get_state_path
from bearingbench.monitoring.events import list_events
from bearingbench.monitoring.history import HISTORY_COLUMNS, HistoryWriter
from bearingbench.monitoring.history_csv import write_history
from bearingbench.monitoring.inputs import WINDOWS_HEADER, InputFile, has_header, list_input_files
from bearingbench.monitoring.locking import open_history
from bearingbench.monitoring.models import describe_model, open_model, open_registry, set_threshold
from bearingbench.monitoring.outputs import (
    EVIDENCE_TITLE,
    StrPath,
    validate_output_path,
    validate_page_path,
)
from bearingbench.monitoring.reading import fill_record, get_default_record, read_batches
from bearingbench.monitoring.rows import create_blank_row
from bearingbench.monitoring.score_result import ScoredWindows, ScoreResult
from bearingbench.monitoring.severity import ACCELERATION_UNITS
from bearingbench.monitoring.signal_check import CheckedSignal, check_recording
from bearingbench.monitoring.verdicts import FileClassifier
from bearingbench.monitoring.window_alarms import WindowAlarms
from bearingbench.pipeline.container import write_atomically
from bearingbench.pipeline.fitted import FittedModel
from bearingbench.registry.registry import Registry
from bearingbench.workers.inline import use_single_thread


def score(
    folder: StrPath,
    files: StrPath | Iterable[StrPath],
    *,
    detector: str | None = None,
    preprocessor: str | None = None,
    dataset: str | None = None,
    unit: str | None = None,
    threshold: str | None = None,
    percentile: float | None = None,
    sample_rate: float | None = None,
    rpm: float | None = None,
    fault_orders: Mapping[str, float] | None = None,
    geometry: Mapping[str, float] | None = None,
    acceleration_unit: str | None = None,
    plugins: Sequence[Any] = (),
    out: StrPath | None = None,
    history: StrPath | None = None,
    report: StrPath | None = None,
    check: bool = False,
    deliver: Callable[[ScoreResult], object] | None = None,
) -> ScoreResult:
    """Give each recording a verdict. They are one machine's, unless a manifest names their units.

    Args:
        folder: A model file from `export`, or a run directory, whose winner is then fitted again.
        files: Recordings, directories of them, or manifests that list them.
        detector: A detector of the run, in place of the winner.
        preprocessor: Its preprocessors. The default is those with which it ranks best.
        dataset: The dataset whose fit to use, where the run has several.
        unit: The unit whose fit to use, where the run has several.
        threshold: One of the run's thresholds or any other, in place of the winner's.
        percentile: Of the threshold, up to 100. The default is the one that the run ranks by.
        sample_rate: In Hz, for files that state none.
        rpm: The shaft speed, where no manifest gives it.
        fault_orders: For the `report`, in place of the model's: such as `{"bpfo": 3.58}`.
        geometry: Gives the fault orders: such as `{"elements": 9, "ratio": 0.2, "angle": 0}`.
        acceleration_unit: "g", "mg", "m/s2" or "mm/s2", for channels that state no unit.
        plugins: Plugin files or objects that the model needs, and no package offers.
        out: A CSV file to write each window's score to.
        history: A CSV file that gains a row for each new file. Its state lies beside it.
        report: An HTML file to write the evidence page to.
        check: Return the verdicts even if no file can be read. Without it, or a `history`,
            that is an error.
        deliver: Is called with the result, to send it on. If it raises, the next call with this
            `history` reports the same verdicts again.
    """
    _validate_signal_options(sample_rate, rpm, acceleration_unit)
    _validate_outputs(out, history, report)
    fault_orders = resolve_fault_orders(fault_orders, geometry)
    history_path = Path(history) if history else None
    arguments = [files] if isinstance(files, str | os.PathLike) else files
    fit = {"detector": detector, "preprocessor": preprocessor, "dataset": dataset, "unit": unit}
    with ExitStack() as history_stack:
        with open_registry() as registry:
            opened = open_model(Path(folder), fit, plugins, registry)
            model = opened.model
            set_threshold(model, threshold, percentile, opened.thresholds, registry)
            model.metadata.diagnosis_orders = fault_orders or model.metadata.diagnosis_orders
            input_files = list_input_files(arguments, registry)
            model_record = get_default_record(model)
            for file in input_files:
                default = opened.records.get(os.path.abspath(file.path), model_record)
                fill_record(file.record, default, sample_rate, rpm)
            database = history_stack.enter_context(open_history(history_path))
            job = _ScoringJob(model, registry, database, history_path, acceleration_unit)
            result = job.score_files(input_files)
            is_all_unreadable = {row["verdict"] for row in result.rows} == {"unreadable"}
            if is_all_unreadable and not (history or check):
                raise InputError(result.rows[0]["reason"])
            if out:  # before the commit, since a later call would skip these files
                _write_windows(Path(out), result)
            database.execute("COMMIT")
            if history_path:
                write_history(
                    database, history_path, [*create_blank_row(model.metadata), *HISTORY_COLUMNS]
                )
            if report:
                from bearingbench.monitoring.evidence import EvidencePage

                page = EvidencePage(database, history_path, model, registry)
                page.write_html(Path(report), Path(history or folder).stem, result.fit)
        if deliver:
            deliver(result)
        database.execute("UPDATE files SET is_reported = 1 WHERE NOT is_reported")
    return result


@dataclass
class _ScoringJob:
    model: FittedModel
    registry: Registry
    database: Database
    history_path: Path | None
    acceleration_unit: str | None

    def score_files(self, files: list[InputFile]) -> ScoreResult:
        """Add the new `files` to the database, and return every verdict not yet delivered."""
        classifier = FileClassifier(self.model)
        writer = HistoryWriter(self.database, self.history_path, classifier, self.registry)
        added_ids = set()
        windows_by_id = {}
        sample_rates = set()
        with use_single_thread():
            for batch in read_batches(writer.select_new_files(files), self.model, self.registry):
                signals = [self._check_file(file, signal) for file, signal in batch]
                # Batches change the rounding, and a history must not depend on how calls split it.
                if not self.history_path:
                    score_small_files(signals, self.model)
                for (file, _), signal in zip(batch, signals, strict=True):
                    file_id, result = writer.add_file(file, signal)
                    added_ids.add(file_id)
                    if result.alarms and isinstance(signal, CheckedSignal):
                        windows_by_id[file_id] = self._locate_windows(signal, result.alarms)
                        sample_rates.add(signal.input.sample_rate)
        writer.save_states()
        cells_by_id = self.database.get_unreported_cells()
        blank_row = create_blank_row(self.model.metadata)
        return ScoreResult(
            fit=describe_model(self.model, list(sample_rates)),
            rows=[
                {name: cells.get(name, blank) for name, blank in blank_row.items()}
                for cells in cells_by_id.values()
            ],
            skipped=len(files) - len(added_ids & cells_by_id.keys()),
            open_events=[
                series.label
                for series_id, series in self.database.list_series().items()
                if list_events(self.database, series_id, open_only=True)
            ],
            _metadata=self.model.metadata,
            _limits=classifier.threshold.limits.tolist(),
            _windows=[windows_by_id[key] for key in cells_by_id if key in windows_by_id],
        )

    def _check_file(self, file: InputFile, signal: LoadedSignal | str) -> CheckedSignal | str:
        if isinstance(signal, str):
            return signal
        try:
            return check_recording(file.record, signal, self.model, self.acceleration_unit)
        except InputError as error:
            return str(error)

    def _locate_windows(self, signal: CheckedSignal, alarms: WindowAlarms) -> ScoredWindows:
        sample_rate, indices = signal.input.sample_rate, signal.window_indices
        _, hop_length = self.model.get_window_and_hop(sample_rate)
        return ScoredWindows(
            signal.input.name, indices, indices * (hop_length / sample_rate), alarms
        )


def _validate_signal_options(
    sample_rate: float | None, rpm: float | None, unit: str | None
) -> None:
    if sample_rate is not None and not 0 < sample_rate < math.inf:
        raise InputError(f"--sample-rate must be above 0, not {sample_rate:g}")
    if rpm is not None and not 0 <= rpm < math.inf:
        raise InputError(f"--rpm must be 0 or more, not {rpm:g}")
    if unit is not None and unit not in ACCELERATION_UNITS:
        allowed = ", ".join(ACCELERATION_UNITS)
        raise InputError(f"--acceleration-unit must be one of {allowed}, not {unit!r}")


def _validate_outputs(out: StrPath | None, history: StrPath | None, report: StrPath | None) -> None:
    paths = [Path(path).resolve() for path in (out, history, report) if path]
    if history:
        paths.append(get_state_path(Path(history)))
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"--out, --history and --report each need their own file, not {path}")
    if out:
        validate_output_path(Path(out), "--out", lambda path: has_header(path, WINDOWS_HEADER))
    if report:
        validate_page_path(Path(report), EVIDENCE_TITLE)


def _write_windows(path: Path, result: ScoreResult) -> None:
    content = result.format_windows_csv().encode(errors="backslashreplace")
    if not path.exists() or path.is_file():
        write_atomically(path, content)
        return
    try:
        path.write_bytes(content)  # a device or a pipe
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from error

"""`bearingbench inspect` for a directory: the records, labels and notes that a run would use."""

import io
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.records import is_same_rate
from bearingbench.config.benchmark import Overrides
from bearingbench.config.loading import find_benchmark, load_benchmark
from bearingbench.data.ingest.channels import format_channels
from bearingbench.data.ingest.labels import group_by_bearing
from bearingbench.data.windows.index import DatasetIndex
from bearingbench.inspection.level_plot import Panel, render_level_plots
from bearingbench.planning.reading import build_dataset_indexes
from bearingbench.protocol import LABELS
from bearingbench.registry.registry import Registry
from bearingbench.runner.output_directory import get_default_directory
from bearingbench.store.text import write_csv
from bearingbench.workers.session import Resources, Session


def inspect_directory(
    path: Path, registry: Registry, overrides: Overrides, output_directory: str | None
) -> dict[str, Any]:
    """Index a dataset, write its level plots and onsets table, and return a summary of JSON values.

    Args:
        path: A directory of recordings, or an archive or manifest that stands for one.
        registry: Provides the dataset plugin and the readers.
        overrides: The command-line options that `run` also takes, such as the sample rate.
        output_directory: For the plots and the table. By default, one next to the default run's.
    """
    benchmark = load_benchmark(find_benchmark(path, registry, overrides), registry)
    with Session(registry.snapshot, Resources()) as session:
        (dataset_index,) = build_dataset_indexes(benchmark, registry, session)
    output_directory = output_directory or f"{get_default_directory(benchmark)}-inspected"
    return _summarize_dataset(dataset_index, Path(output_directory))


def format_directory_summary(path: str, summary: dict[str, Any]) -> str:
    """Return the `summary` that `inspect_directory` gave for `path` as text."""
    from tabulate import tabulate

    records, run_to_failure = summary["records"], summary["run_to_failure"]
    rows = _summarize_groups(records, run_to_failure)
    columns = [column for column in rows[0] if any(row[column] != "" for row in rows)]
    cells = [[row[column] for column in columns] for row in rows]
    kind = f"snapshots of {len(rows)} bearing(s)" if run_to_failure else "labelled recordings"
    window_count = sum(record["windows"] for record in records)
    if not run_to_failure and summary["snapshots"] > len(records):
        kind += f", in {summary['snapshots']} snapshots of {summary['snapshot_seconds']:.4g} s"
    lines = [
        f"{path}: {len(records)} {kind}, in {window_count} windows of "
        f"{summary['window_seconds']:.4g} s. Channels: {summary['channels']}.",
        "",
        tabulate(cells, columns, disable_numparse=True),
        "",
    ]
    if summary["notes"]:
        lines += [*(f"- {note}" for note in summary["notes"]), ""]
    lines.append(f"Wrote {', '.join(summary['files'])}.")
    if run_to_failure:
        lines.append("To change labels, correct that table and put it in the folder as onsets.csv.")
    return "\n".join(lines)


def _summarize_dataset(dataset_index: DatasetIndex, output_directory: Path) -> dict[str, Any]:
    table, records = dataset_index.table, dataset_index.parsed_records
    _, first_rows, window_counts = np.unique(table.record, return_index=True, return_counts=True)
    labels = table.label[first_rows]
    record_summaries = [
        {
            "name": parsed.record.name,
            "unit": parsed.record.unit,
            "time": parsed.record.time,
            "condition": parsed.record.condition,
            "label": LABELS[label],
            "sample_rate": parsed.sample_rate,
            "samples": parsed.sample_count,
            "windows": window_count,
            "level": parsed.rms,
        }
        for parsed, label, window_count in zip(
            records, labels.tolist(), window_counts.tolist(), strict=True
        )
    ]
    panels = list(_build_panels(dataset_index, labels))
    images = render_level_plots(panels, table.run_to_failure)
    paths = [_write_without_overwriting(output_directory, "levels.png", image) for image in images]
    if table.run_to_failure:
        onsets = _format_onsets_csv(panels)
        paths.append(_write_without_overwriting(output_directory, "onsets.csv", onsets))

    notes = list(dataset_index.notes)
    rates = {parsed.sample_rate for parsed in records}
    if not is_same_rate(min(rates), max(rates)):
        notes.append(
            f"The rates differ, so `preprocessors` must start by resampling to {min(rates):g} Hz."
        )
    layout = dataset_index.snapshots
    return {
        "run_to_failure": table.run_to_failure,
        "channels": format_channels(records[0]),
        "window_seconds": dataset_index.window_seconds,
        "snapshots": len(layout.record) if layout else 0,
        "snapshot_seconds": float(np.median(layout.seconds)) if layout else None,
        "records": record_summaries,
        "left_out": dataset_index.excluded_records,
        "notes": notes,
        "files": list(map(str, paths)),
    }


def _summarize_groups(records: list[dict[str, Any]], run_to_failure: bool) -> list[dict[str, Any]]:
    """Return a table row per bearing or, in a labelled set, per unit, condition and label."""
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for record in records:
        condition, label = ("", "") if run_to_failure else (record["condition"], record["label"])
        groups.setdefault((record["unit"], condition, label), []).append(record)
    labels = list(LABELS)
    if all(record["label"] != "confounder" for record in records):
        labels.remove("confounder")
    rows = []
    for (unit, condition, _), members in groups.items():
        label_counts = Counter(record["label"] for record in members)
        rates = sorted({record["sample_rate"] for record in members})
        rows.append(
            {
                "unit": unit,
                "condition": condition,
                **{label: label_counts[label] for label in labels},
                "Hz": ", ".join(f"{rate:g}" for rate in rates),
                "first": members[0]["name"],
                "last": members[-1]["name"],
            }
        )
    return rows


def _build_panels(dataset_index: DatasetIndex, labels: np.ndarray) -> Iterator[Panel]:
    records = dataset_index.parsed_records
    rms = np.array([parsed.rms for parsed in records])
    if not dataset_index.table.run_to_failure:
        order = np.argsort(labels, kind="stable")
        yield Panel(dataset_index.name, np.arange(len(records)) + 1, rms[order], labels[order])
        return
    # An onsets file numbers all snapshots, including the excluded ones.
    all_records = [record for batch in dataset_index.scan.batches for record in batch.records]
    all_records.sort(key=lambda record: (record.unit, record.time))
    number_by_id = {
        id(record): number
        for _, snapshots in groupby(all_records, lambda record: record.unit)
        for number, record in enumerate(snapshots, start=1)
    }
    for unit, indices in group_by_bearing(records):
        numbers = np.array([number_by_id[id(records[index].record)] for index in indices])
        yield Panel(unit, numbers, rms[indices], labels[indices])


def _format_onsets_csv(panels: list[Panel]) -> bytes:
    rows = (
        [
            panel.name,
            panel.last_healthy,
            panel.first_faulty if panel.last_healthy else None,
            " ".join(f"{first}..{last}" for first, last in panel.interruptions),
        ]
        for panel in panels
    )
    buffer = io.StringIO()
    write_csv(buffer, ["unit", "last_healthy", "first_faulty", "unclear"], rows)
    return buffer.getvalue().encode("utf-8", "backslashreplace")


def _write_without_overwriting(directory: Path, name: str, content: bytes) -> Path:
    """Write `content` to the first of a.csv, a.2.csv and so on that is absent or identical."""
    path, number = directory / name, 1
    try:
        while path.exists():
            if path.is_file() and path.read_bytes() == content:
                return path
            number += 1
            path = directory / name.replace(".", f".{number}.")
        directory.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}. Choose another --out.") from error
    return path

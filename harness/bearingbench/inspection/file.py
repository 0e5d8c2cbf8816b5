"""`bearingbench inspect` for one file: the channels, rate and pauses that a run would read."""

import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.records import Record, Recording, normalize_rate
from bearingbench.data.ingest.signal_quality import check_signal
from bearingbench.data.ingest.source import resolve_sample_rate, select_channels
from bearingbench.registry.registry import Registry


def is_dataset_path(path: Path, registry: Registry) -> bool:
    """Return whether `path` is a directory, a manifest or an archive of several recordings.

    The readers of `registry` determine which files are recordings.
    """
    readers, suffix = registry.readers, path.suffix.lower()
    if not path.is_file() or suffix not in registry.defaults["folder_suffixes"]:
        return path.is_dir()
    if suffix == ".zip":
        # A damaged archive is treated as one file, whose reader reports the cause.
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            members = (member for member in archive.infolist() if not member.is_dir())
            names = (Path(member.filename).name for member in members)
            recordings = [
                name for name in names if readers.find(name) and not readers.is_clutter(name)
            ]
            return len(recordings) > 1
    return readers.is_clutter(path.name)  # true for a manifest


def inspect_file(
    path: str,
    registry: Registry,
    sample_rate: float | None = None,
    selection: Sequence[str | int] | None = None,
) -> dict[str, Any]:
    """Return a summary of what a run would read from one recording, as JSON values.

    Args:
        path: The recording.
        registry: Provides the readers.
        sample_rate: In Hz. It applies unless the file states a rate.
        selection: The channels to show, by name or index. By default, all.
    """
    if sample_rate is not None and not 0 < sample_rate < np.inf:
        raise InputError(f"--sample-rate must be above 0, not {sample_rate:g}")
    try:
        (recording,) = registry.readers.read([path])
    except MemoryError as error:
        raise InputError(f"{path}: there is not enough memory to read it; split it") from error
    names = select_channels(recording, [selection], path)
    if not names:
        reasons = "".join(f"; {name}: {reason}" for name, reason in recording.left_out.items())
        raise InputError(f"{path}: it holds no signal{reasons}")
    channels = [_summarize_channel(path, recording, name) for name in names]
    rate, rate_note = recording.sample_rate, ""
    if sample_rate:
        record = Record(files=[path], sample_rate=sample_rate)
        rate, rate_note = resolve_sample_rate(record, recording)
    left_out = {name: reason for name, reason in recording.left_out.items() if name not in names}
    return {
        "sample_rate": normalize_rate(rate) if rate else None,
        "rate_inferred": recording.rate_inferred and not sample_rate,
        "rate_remark": rate_note,
        "channels": channels,
        "left_out": left_out,
        "pauses": list(map(int, recording.pauses)),
    }


def format_file_summary(path: str, summary: dict[str, Any]) -> str:
    """Return the `summary` that `inspect_file` gave for `path` as text."""
    from tabulate import tabulate

    rate, channels, pauses = summary["sample_rate"], summary["channels"], summary["pauses"]
    heading = f"{rate:g} Hz" if rate else "no sample rate stated; give it with --sample-rate"
    if rate and summary["rate_inferred"]:
        heading += " (inferred; --sample-rate overrides it)"
    if summary["rate_remark"]:
        heading += f" ({summary['rate_remark']})"
    columns = [key for key in channels[0] if any(channel[key] != "" for channel in channels)]
    rows = [[channel[key] for key in columns] for channel in channels]
    notes = [f"Left out: {name} ({reason})." for name, reason in summary["left_out"].items()]
    if pauses:
        notes.append(f"It pauses {len(pauses)} time(s), first after sample {pauses[0]}.")
    table = tabulate(rows, columns, showindex=True, disable_numparse=[1])
    return "\n\n".join(filter(None, [f"{path}: {heading}", table, "\n".join(notes)]))


def _summarize_channel(path: str, recording: Recording, name: str) -> dict[str, Any]:
    values = recording.channels[name] if name in recording.channels else recording.spare[name]
    if not len(values):
        raise InputError(f"{path}: the channel {name} has no samples")
    square_sum = np.einsum("i,i", values, values, dtype=float)
    if not np.isfinite(square_sum):
        number = np.isfinite(values).argmin() + 1
        raise InputError(f"{path}: sample {number} of the channel {name} is NaN or infinite")
    defect = check_signal(np.asarray(values, np.float32)[None], [name])
    return {
        "name": name,
        "samples": len(values),
        "rms": float(np.sqrt(square_sum / len(values))),
        "unit": recording.units.get(name, ""),
        "flaw": defect.kind if defect else "",
    }

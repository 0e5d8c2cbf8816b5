"""The leaderboard's notes on how the files of a dataset were read."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from bearingbench.data.ingest.channels import format_channels
from bearingbench.data.ingest.parsed_record import ParsedRecord

_MAX_LISTED_NAMES = 20
_PAUSE_NOTE = "the recording pauses, and no window spans a pause"


def join_truncated(names: Sequence[str], separator: str = ", ") -> str:
    """Join the first 20 `names` with `separator`, and append the number of the others."""
    text = separator.join(names[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def format_exclusions(excluded: Mapping[str, str]) -> str:
    """Return the record names in `excluded`, each followed by its reason."""
    return join_truncated([f"{name} {reason}" for name, reason in excluded.items()], "; ")


def describe_reading(records: Sequence[ParsedRecord], excluded: Mapping[str, str]) -> Iterator[str]:
    """Yield notes on `excluded` records, and on unused columns, rates and pauses in `records`."""
    if excluded:
        yield f"{len(excluded)} record(s) are left out: {format_exclusions(excluded)}."
    names_by_part: dict[str, list[str]] = {}
    names_by_note: dict[str, list[str]] = {}
    for parsed in records:
        name = parsed.record.name
        for part, reason in parsed.left_out.items():
            names_by_part.setdefault(f"{part} ({reason})", []).append(name)
        if parsed.rate_note:
            names_by_note.setdefault(parsed.rate_note, []).append(name)
        if parsed.pauses:
            names_by_note.setdefault(_PAUSE_NOTE, []).append(name)
    if names_by_part:
        parts = [f"{part} in {_summarize_names(names)}" for part, names in names_by_part.items()]
        yield f"Left out of the files: {join_truncated(parts, '; ')}."
    for note, names in names_by_note.items():
        yield f"In {_summarize_names(names)}, {note}."


def describe_channels(parsed: ParsedRecord) -> Iterator[str]:
    """Yield a note on the channels of `parsed`, unless its file has only one column."""
    available = parsed.available_channels
    if len(available) > 1 or parsed.left_out or parsed.channels != available:
        yield f"Channels used: {format_channels(parsed)}."


def describe_short_snapshots(snapshots: Sequence[ParsedRecord]) -> Iterator[str]:
    """Yield a note if up to a tenth of one bearing's `snapshots` are shorter than the median."""
    median_length = median(snapshot.sample_count for snapshot in snapshots)
    short = [snapshot for snapshot in snapshots if snapshot.sample_count < median_length]
    if 0 < len(short) <= len(snapshots) / 10:
        yield f"{short[0].record.name} is shorter than the other snapshots; it may be cut short."


def _summarize_names(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"

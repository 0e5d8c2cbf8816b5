"""Onset labels: a bearing is healthy, then unclear, then faulty, by snapshot number from 1."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import bearingbench as bb
from bearingbench_plugins.datasets.sheets import Row, normalize_keyword, read_sheet

_BUILT_IN_PATH = Path(__file__).with_name("onsets.csv")
_LABELLED_DATASETS = {"pronostia", "xjtu-sy", "ims"}


class Onset(NamedTuple):
    """The stages of one bearing, by snapshot number from 1.

    Attributes:
        last_healthy: The last snapshot of the healthy stage.
        first_faulty: The first snapshot of the faulty stage, or infinity if there is none.
        source: The origin of the labels, for the notes.
        unclear_segments: Segments of the healthy stage that are labelled unclear.
    """

    last_healthy: int
    first_faulty: float
    source: str
    unclear_segments: tuple[range, ...] = ()

    def get_label(self, snapshot_number: int) -> bb.Label:
        """Return the label of `snapshot_number`, counted from 1."""
        if snapshot_number > self.last_healthy:
            return "faulty" if snapshot_number >= self.first_faulty else "unclear"
        is_unclear = any(snapshot_number in segment for segment in self.unclear_segments)
        return "unclear" if is_unclear else "healthy"


class Onsets:
    """The built-in onsets of a dataset, overridden by the rows of a user's file.

    Args:
        dataset: The dataset's name in the `dataset` column.
        user_path: The user's table of onsets, or None.
    """

    def __init__(self, dataset: str, user_path: Path | None) -> None:
        self._user_path = user_path
        self._user_onsets = _read_onsets(user_path, dataset, user_path.name) if user_path else {}
        self._onsets = _read_onsets(_BUILT_IN_PATH, dataset) | self._user_onsets

    def get_label(self, unit: str, snapshot_number: int) -> bb.Label | None:
        """Return the label of `snapshot_number`, from 1, or None if `unit` has no listed onset."""
        onset = self._onsets.get(normalize_keyword(unit))
        return onset.get_label(snapshot_number) if onset else None

    def validate_snapshot_count(self, unit: str, snapshot_count: int) -> None:
        """Raise an `InputError` if the user's onset of `unit` exceeds `snapshot_count`.

        Such an onset counts something other than snapshots.
        """
        onset = self._user_onsets.get(normalize_keyword(unit))
        if not onset:
            return
        numbers = {"last_healthy": onset.last_healthy, "first_faulty": onset.first_faulty}
        for column, number in numbers.items():
            if snapshot_count < number < math.inf:
                raise bb.InputError(
                    f"{self._user_path}: {column} of {unit} is {number:.0f}, but it has "
                    f"{snapshot_count} snapshots. Count them from 1, in time order, and leave "
                    "first_faulty empty if it has no fault."
                )

    def describe_sources(self, units: Iterable[str]) -> list[str]:
        """Return notes on the sources of the labels of `units`.

        Raises:
            InputError: If the user's file lists none of `units`.
        """
        keys = [normalize_keyword(unit) for unit in units]
        unlisted_keys = [key for key in keys if key not in self._user_onsets]
        if self._user_path and unlisted_keys == keys:
            raise bb.InputError(f"{self._user_path}: it has no row for any of {', '.join(keys)}")
        sources = dict.fromkeys(onset.source for onset in map(self._onsets.get, keys) if onset)
        notes = [f"Onset labels: {', '.join(sources)}."] if sources else []
        if "model-labelled" in sources:
            notes[0] += " They were read partly from the level, so they favour RMS."
        if self._user_onsets and unlisted_keys:
            notes.append(f"The onsets file has no row for {', '.join(unlisted_keys)}.")
        return notes


def _read_onsets(path: Path, dataset: str, source: str = "") -> dict[str, Onset | None]:
    """Return the onsets of `dataset` by normalized unit. `source` overrides that column."""
    rows = read_sheet(path, ("unit", "last_healthy", "first_faulty"), {"bearing": "unit"})
    # A user's file may give its dataset any name, or be an edited copy of the built-in file.
    other_datasets = _LABELLED_DATASETS - {dataset}
    onsets: dict[str, Onset | None] = {}
    for row in rows:
        if row["dataset"].lower() in other_datasets:
            continue
        unit = normalize_keyword(row["unit"]).removeprefix("'")  # a spreadsheet's formula escape
        if not unit:
            raise row.make_error("unit is blank; it must name a bearing")
        if unit in onsets:
            raise row.make_error(f"unit {row['unit']!r} is listed twice")
        onsets[unit] = _parse_onset(row, source or row["source"])
    return onsets


def _parse_onset(row: Row, source: str) -> Onset | None:
    last_healthy = row.parse_number("last_healthy")
    first_faulty = row.parse_number("first_faulty")
    if last_healthy is None and first_faulty is None:
        return None
    if last_healthy is None or not last_healthy.is_integer() or last_healthy < 1:
        raise row.make_error(
            f"last_healthy must be a snapshot number from 1, not {row['last_healthy']!r}"
        )
    if first_faulty is None:
        first_faulty = math.inf
    elif not first_faulty.is_integer() or first_faulty <= last_healthy:
        raise row.make_error(
            f"first_faulty must be a snapshot number above last_healthy = {last_healthy:.0f}, "
            f"not {row['first_faulty']!r}"
        )
    return Onset(int(last_healthy), first_faulty, source, _parse_unclear_segments(row))


def _parse_unclear_segments(row: Row) -> tuple[range, ...]:
    segments = []
    for text in re.findall(r"[^\s,;]+", row["unclear"]):
        match = re.fullmatch(r"(\d+)(?:(?:\.\.|-)(\d+))?", text)
        segment = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
        if not segment:
            raise row.make_error(
                f"unclear {row['unclear']!r} is not a list of ranges such as 31..38 52..60"
            )
        segments.append(segment)
    return tuple(segments)

"""How a dataset's records are cut into windows."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from bearingbench.api.errors import InputError
from bearingbench.config.file import to_list

type Unit = Literal["samples", "seconds", "turns", "record"]

MIN_WINDOW_SAMPLES = 8
_KEYS = ("channels", "window", "overlap", "snapshot")
_LENGTH_PATTERN = re.compile(r"(?i)\s*(\d*+\.\d++|\d++)\s*+(?:(s|ms|rev)s?\s*)?")
_UNITS: dict[str, Unit] = {"": "samples", "s": "seconds", "ms": "seconds", "rev": "turns"}
_MAX_LENGTHS = {"samples": 1_000_000_000, "seconds": 86_400, "turns": 1_000_000}


class WindowLength(NamedTuple):
    """The length of a window."""

    amount: float
    unit: Unit

    @classmethod
    def parse(cls, window: object, key: str = "window") -> WindowLength:
        """Parse `window`, the value of the setting `key`: 2048, "0.5s", "8rev" or "record"."""
        if window == "record":
            return cls(1, "record")
        match = _LENGTH_PATTERN.fullmatch(str(window))
        if match and float(match[1]) > 0:
            number, suffix = match[1], (match[2] or "").lower()
            amount = float(number) / 1000 if suffix == "ms" else float(number)
            unit = _UNITS[suffix]
            if amount > _MAX_LENGTHS[unit]:
                raise InputError(
                    f"{key}={window!r:.40} is over the limit of {_MAX_LENGTHS[unit]:,} {unit}"
                )
            if unit != "samples":
                return cls(amount, unit)
            if number.isdecimal() and amount >= MIN_WINDOW_SAMPLES:
                return cls(int(amount), unit)
        raise InputError(
            f'{key} must be {MIN_WINDOW_SAMPLES} or more samples, seconds such as "0.5s", shaft '
            f'revolutions such as "8rev", or "record", not {window!r}'
        )


@dataclass(frozen=True)
class Framing:
    """The keys that every dataset accepts.

    Attributes:
        channels: The channels to use, by name or by zero-based index. By default, all.
        window: A number of samples, seconds such as "0.5s", revolutions such as "8rev", or
            "record".
        overlap: The fraction of a window that the next one repeats.
        snapshot: The length of the pieces of a long recording, in the units of `window`.
        has_snapshots: Whether the protocol decides by snapshot. It is not a key.
    """

    channels: Sequence[str | int] | None = None
    window: int | str | None = None
    overlap: float = 0.0
    snapshot: int | str | None = None
    has_snapshots: bool = False

    @classmethod
    def pop_from_entry(
        cls, entry: dict[str, Any], keep: Container[str], has_snapshots: bool
    ) -> Framing:
        """Validate the framing keys of a dataset's `entry`, and remove those not in `keep`.

        A `snapshot` in `keep` belongs to the plugin alone. `has_snapshots` is as in the class.
        """
        values = {key: entry[key] for key in _KEYS if key in entry}
        if "snapshot" in keep:
            values.pop("snapshot", None)
        for key in values:
            if key not in keep:
                del entry[key]
        if values.get("channels") is not None:
            values["channels"] = to_list(values["channels"])
        framing = cls(**values, has_snapshots=has_snapshots)
        if framing.snapshot is not None:
            validate_snapshot_length(framing.snapshot, "snapshot", has_snapshots)
        if framing.window is not None:
            WindowLength.parse(framing.window)
        if type(framing.overlap) not in (int, float) or not 0 <= framing.overlap < 1:
            raise InputError(
                f"overlap must be a fraction from 0 to below 1, not {framing.overlap!r}"
            )
        if framing.channels == []:
            raise InputError("channels must be a list of names or zero-based indices, not []")
        return framing

    def to_dict(self) -> dict[str, Any]:
        """Return the keys that are set."""
        return {key: getattr(self, key) for key in _KEYS if getattr(self, key)}


def validate_snapshot_length(length: object, key: str, has_snapshots: bool) -> None:
    """Validate `length`, the value of a setting `key` that is allowed only if `has_snapshots`."""
    WindowLength.parse(length, key)
    if not has_snapshots:
        raise InputError(
            f'{key}={length!r} needs protocol.decision = "snapshot", under which the metrics '
            "count snapshots and not windows"
        )

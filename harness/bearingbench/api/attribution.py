"""The result type of a detector's `explain_score`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Attribution:
    """What one indicator contributes to a window's score, and where in the signal.

    Attributes:
        indicator: The indicator's name.
        value: Its value, on the scale of the score.
        channel: The index, from 0, of the channel of `Windows.signal` that contributes most.
        band_hz: The lower and upper edge of the frequency band that contributes most.
        detail: A few words for the reader, such as the name of a fault frequency.
    """

    indicator: str
    value: float
    channel: int | None = None
    band_hz: tuple[float, float] | None = None
    detail: str = ""

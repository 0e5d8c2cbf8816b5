"""Selection and loading of the signals of a public dataset.

`signals` is a DataFrame of the package's metadata, with one row per channel of a recording.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

import bearingbench as bb

_PREFERRED_QUANTITIES = ("acceleration", "velocity", "sound_pressure", "displacement")
_MIN_SAMPLE_RATE = 1000  # a phone's accelerometer is too slow for a bearing's impacts


def resolve_channels(names: Sequence[str], selectors: Sequence[str | int]) -> list[str]:
    """Return the one of `names` for each of `selectors`: a name, a substring or an index."""
    channels = []
    for selector in selectors:
        matches = _match_channels(names, selector)
        if len(matches) != 1:
            raise bb.InputError(
                f"channels: {selector!r} matches {len(matches)} of: {', '.join(names)} "
                "(indices count from 0)"
            )
        channels += matches
    return channels


def _match_channels(names: Sequence[str], selector: str | int) -> list[str]:
    if isinstance(selector, int):
        return [names[selector]] if 0 <= selector < len(names) else []
    exact_matches = [name for name in names if name.lower() == selector.lower()]
    pattern = f"*{selector.lower()}*"
    return exact_matches or [name for name in names if fnmatchcase(name.lower(), pattern)]


def choose_default_channels(signals: Any) -> list[str]:
    """Return the fastest channels of the preferred quantity that all recordings in `signals` have.

    A quantity that is sampled below `_MIN_SAMPLE_RATE` is the last choice.
    """
    hint = f"Choose with `channels` from: {', '.join(signals['channel'].unique())}."
    if "quantity" in signals:
        max_rates = signals.groupby("quantity")["fs"].max()
        quantities = [quantity for quantity in _PREFERRED_QUANTITIES if quantity in max_rates]
        if not quantities:
            raise bb.InputError(f"none of its channels is known to be vibration or sound. {hint}")
        best_quantity = min(quantities, key=lambda quantity: max_rates[quantity] < _MIN_SAMPLE_RATE)
        signals = signals[signals["quantity"] == best_quantity]
    by_channel = signals.groupby("channel", sort=False)
    is_in_all_recordings = by_channel.size() == signals["recording_id"].nunique()
    channel_rates = by_channel["fs"].max()[is_in_all_recordings]
    if channel_rates.empty:
        raise bb.InputError(f"no channel is in all of its recordings. {hint}")
    return list(channel_rates.index[channel_rates == channel_rates.max()])


def select_channels(signals: Any, channels: Sequence[str]) -> Any:
    """Return the rows of `signals` for `channels`, in the recordings that have all of them."""
    signals = signals[signals["channel"].isin(channels)]
    channel_counts = signals.groupby("recording_id")["channel"].transform("size")
    signals = signals[channel_counts == len(set(channels))]
    if signals.empty or signals.groupby("recording_id")["fs"].nunique().max() > 1:
        raise bb.InputError(
            f"channels: {', '.join(channels)} were not recorded together at one sample rate"
        )
    return signals


def split_runs_by_bearing(signals: Any) -> Any:
    """Return `signals` with a separate run for each bearing of a test, from its first sensor."""
    bearings = signals["channel"].str.extract(r"(bearing\d+)", expand=False)
    run_ids = signals["run_id"] + "-" + bearings
    failed_lists = signals["failed_bearing"].str.replace("_", "").str.split("+")
    survived = [
        bearing not in failed for bearing, failed in zip(bearings, failed_lists, strict=True)
    ]
    return signals.assign(
        run_id=run_ids,
        recording_id=run_ids + "/" + signals["recording_id"],
        channel="vibration",
        survived=survived,
    ).drop_duplicates("recording_id")


def find_target_units(signals: Any) -> dict[str, str]:
    """Return the physical unit to convert to, for each channel of `signals` that has several."""
    from bearing_datasets.units import convert

    target_units = {}
    for channel, units in signals.groupby("channel")["unit"].unique().items():
        for unit in units[1:]:
            try:
                convert(np.zeros(1), unit, units[0])
            except ValueError as error:
                raise bb.InputError(f"{channel} is stored in several units: {error}") from None
            target_units[channel] = units[0]
    return target_units


@dataclass(frozen=True)
class RecordingLoader:
    """Loads the recordings of one dataset.

    Attributes:
        dataset: The package's `Dataset`.
        channel_names: The channels that each recording lists. The harness applies `channels` to
            them again, so unused channels are listed as empty arrays to preserve the indices.
        target_units: The physical unit to convert to, by channel.
    """

    dataset: Any
    channel_names: Sequence[str]
    target_units: Mapping[str, str]

    def load_recording(
        self, signal_ids: Mapping[str, Sequence[str]], sample_rate: float
    ) -> bb.Recording:
        """Return the concatenated signals. A run of NaN is removed, and marked as a pause.

        Args:
            signal_ids: The ids of the segments in time order, by channel.
            sample_rate: In Hz.
        """
        channels = {name: self._load_channel(name, ids) for name, ids in signal_ids.items()}
        pauses: list[int] = []
        has_equal_lengths = len({len(samples) for samples in channels.values()}) == 1
        if has_equal_lengths:
            is_gap = np.logical_or.reduce([np.isnan(samples) for samples in channels.values()])
            if is_gap.any():
                kept_indices = np.flatnonzero(~is_gap)
                pauses = (np.flatnonzero(np.diff(kept_indices) > 1) + 1).tolist()
                channels = {name: samples[~is_gap] for name, samples in channels.items()}
        all_channels = {name: channels.get(name, np.empty(0)) for name in self.channel_names}
        return bb.Recording(all_channels, sample_rate, pauses=pauses)

    def _load_channel(self, channel: str, signal_ids: Sequence[str]) -> np.ndarray:
        unit = self.target_units.get(channel)
        segments = [
            self.dataset.signal(signal_id, unit=unit, dtype=np.float32) for signal_id in signal_ids
        ]
        return np.concatenate(segments)

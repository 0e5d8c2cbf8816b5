"""The windows of a detector that has its own `window`, in the same snapshots as all others."""

from collections.abc import Sequence

import numpy as np

from bearingbench.api.errors import InputError, Unsuitable
from bearingbench.api.records import is_same_rate
from bearingbench.data.windows.folds import FoldPart
from bearingbench.data.windows.index import DatasetIndex
from bearingbench.data.windows.snapshots import reframe_index

# A detector's `window`, or None for the dataset's.
type WindowSetting = int | str | None

DURATION_TOLERANCE = 0.01  # relative, between the windows of datasets with different sample rates


class Reframer:
    """Cuts each dataset into each window length once."""

    def __init__(self) -> None:
        self._indexes: dict[tuple[str, WindowSetting], DatasetIndex] = {}

    def get_index(self, dataset_index: DatasetIndex, window: WindowSetting) -> DatasetIndex:
        """Return `dataset_index` with the length `window`, or raise Unsuitable."""
        if window is None:
            return dataset_index
        key = dataset_index.name, window
        if key not in self._indexes:
            try:
                self._indexes[key] = reframe_index(dataset_index, window)
            except InputError as error:
                raise Unsuitable(str(error).rstrip(".")) from error
        return self._indexes[key]

    def reframe_parts(self, parts: Sequence[FoldPart], window: WindowSetting) -> list[FoldPart]:
        """Return the `parts` of a fold with the length `window`, or raise Unsuitable."""
        reframed = [part.reframe(self.get_index(part.dataset_index, window)) for part in parts]
        for part in reframed[:-1]:
            validate_window_shapes(part.dataset_index, reframed[-1].dataset_index)
        return reframed


def describe_record_window(dataset_index: DatasetIndex) -> list[str]:
    """Return a note if the snapshots of `dataset_index` are longer than a "record" window."""
    layout = dataset_index.snapshots
    assert layout
    seconds = layout.seconds
    if np.ptp(seconds) <= DURATION_TOLERANCE * seconds.max():
        return []
    name = dataset_index.parsed_records[layout.record[seconds.argmin()]].record.name
    return [
        f'Snapshots last up to {seconds.max():.4g} s, but window = "record" is the shortest one: '
        f"{seconds.min():.4g} s, in {name}."
    ]


def validate_window_shapes(first: DatasetIndex, second: DatasetIndex) -> None:
    """Raise Unsuitable unless the windows of `first` and `second` match, apart from the rate."""
    shards = first.shards[0], second.shards[0]
    channel_counts = [int(shard.channel_counts[0]) for shard in shards]
    if channel_counts[0] != channel_counts[1]:
        raise Unsuitable(
            f"{first.name} has {channel_counts[0]} channel(s) and {second.name} has "
            f"{channel_counts[1]}. Choose as many of each with `channels`"
        )
    rates = [float(shard.sample_rates[0]) for shard in shards]
    lengths = [int(shard.window_lengths[0]) for shard in shards]
    seconds = np.divide(lengths, rates)
    if is_same_rate(*rates):
        is_compatible = lengths[0] == lengths[1]
    else:
        is_compatible = np.ptp(seconds) <= DURATION_TOLERANCE * seconds[0]
    if not is_compatible:
        raise Unsuitable(
            f"the windows of {first.name} last {seconds[0]:.4g} s and those of {second.name} "
            f'{seconds[1]:.4g} s. Give both the same `window`, such as "0.1s"'
        )

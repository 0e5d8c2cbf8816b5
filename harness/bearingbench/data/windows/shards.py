"""Shards: consecutive records that are parsed together and cached as one memory-mapped array."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bearingbench.api.errors import InputError
from bearingbench.api.records import Signal
from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key
from bearingbench.cache.mapped import open_entry
from bearingbench.cache.serialization import SerializedArgument

if TYPE_CHECKING:
    from bearingbench.data.ingest.source import DatasetSource


@dataclass(frozen=True, eq=False)
class Shard:
    """The origin and the framing of a shard's records. Arrays have the shape (records,).

    The windows of all records are numbered consecutively from 0. That number is a window's row.
    Under snapshot decisions, each piece of a long recording is a record of the shard.

    Attributes:
        source: The dataset, for parsing the records again if the cache entry is lost.
        record_indices: The indices of the shard's batch in the dataset.
        content_key: The key of the cache entry that holds the samples of the batch.
        record_names: The name of each record.
        channel_counts: The number of channels.
        sample_counts: The number of samples per channel.
        sample_rates: In Hz.
        window_lengths: In samples.
        hop_lengths: The number of samples from the start of one window to the start of the next.
        window_counts: The number of windows.
        shaft_hz: The shaft frequency in Hz, or NaN if it is unknown.
        pulses_per_revolution: Of the tachometer, or 0 if there is none. Its signal is stored as a
            row after the channels.
        fault_orders: The fault orders, if all records have the same.
        cuts: By record index, the windows before which the record is split for filtering, so
            that no samples leak between roles.
        stored_offsets: Each record's offset in the cache entry, if that also holds excluded ones.
        channel_strides: If the records are pieces, the length of the recording of each.
    """

    source: SerializedArgument[DatasetSource]
    record_indices: range
    content_key: str
    record_names: list[str]
    channel_counts: np.ndarray
    sample_counts: np.ndarray
    sample_rates: np.ndarray
    window_lengths: np.ndarray
    hop_lengths: np.ndarray
    window_counts: np.ndarray
    shaft_hz: np.ndarray
    pulses_per_revolution: np.ndarray
    fault_orders: dict[str, float] | None
    cuts: dict[int, list[int]] = field(default_factory=dict)
    stored_offsets: np.ndarray | None = None
    channel_strides: np.ndarray | None = None

    def get_key(self, with_cuts: bool) -> str:
        """Return a hash of the samples and the framing, and of `cuts` too if `with_cuts`."""
        if with_cuts and self.cuts:
            return compute_key(self._uncut_key, self.cuts)
        return self._uncut_key

    @cached_property
    def _uncut_key(self) -> str:
        piece_lengths = [] if self.channel_strides is None else [self.sample_counts]
        return compute_key(
            self.content_key,
            self.stored_offsets,
            self.sample_rates,
            self.window_lengths,
            self.hop_lengths,
            self.shaft_hz,
            self.fault_orders,
            *piece_lengths,
            *self.pulses_per_revolution[self.pulses_per_revolution > 0].tolist(),
        )

    @cached_property
    def window_count(self) -> int:
        """The number of windows of all records."""
        return int(self.window_counts.sum())

    @cached_property
    def offsets(self) -> np.ndarray:
        """The offset of each record in the flat array of `load_signals`."""
        if self.stored_offsets is not None:
            return self.stored_offsets
        sizes = (self.channel_counts + (self.pulses_per_revolution > 0)) * self.sample_counts
        return np.cumsum(sizes) - sizes

    @property
    def _strides(self) -> np.ndarray:
        return self.sample_counts if self.channel_strides is None else self.channel_strides

    @property
    def first_rows(self) -> np.ndarray:
        """The row of each record's first window."""
        return np.cumsum(self.window_counts) - self.window_counts

    @property
    def window_shaft_hz(self) -> np.ndarray:
        """The shaft frequency of each window in Hz, or NaN if it is unknown."""
        return np.repeat(self.shaft_hz, self.window_counts)

    def locate_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the record index of each of `rows`, and its window index in that record."""
        first_rows = self.first_rows
        record_indices = np.searchsorted(first_rows, rows, "right") - 1
        return record_indices, rows - first_rows[record_indices]

    def load_signals(self) -> entries.CacheEntry:
        """Return the samples of all records as one flat array, parsing them on a cache miss."""
        return open_entry("signals", self.content_key, self._parse_signals)

    def load_record(self, index: int) -> Signal:
        """Return the record at `index` in this shard, with samples of shape (channels, samples)."""
        start, channel_count = self.offsets[index], self.channel_counts[index]
        length, stride = self.sample_counts[index], self._strides[index]
        span = self.load_signals().array[start : start + (channel_count - 1) * stride + length]
        if stride == length:
            samples = span.reshape(channel_count, length)
        else:
            samples = np.ascontiguousarray(sliding_window_view(span, length)[::stride])
            samples.flags.writeable = False
        return Signal(samples, float(self.sample_rates[index]), int(self.window_lengths[index]))

    def load_tachometer(self, index: int) -> np.ndarray | None:
        """Return the tachometer of the record at `index`, shape (samples,), if it has one."""
        if not self.pulses_per_revolution[index]:
            return None
        start = self.offsets[index] + self.channel_counts[index] * self._strides[index]
        return self.load_signals().array[start : start + self.sample_counts[index]]

    def attach_metadata(self, index: int, signal: Signal) -> Signal:
        """Return `signal` with the speed, fault orders and tachometer of the record at `index`."""
        shaft_hz = float(self.shaft_hz[index])
        return replace(
            signal,
            shaft_hz=None if np.isnan(shaft_hz) else shaft_hz,
            fault_orders=self.fault_orders,
            tachometer=self.load_tachometer(index),
            pulses_per_revolution=float(self.pulses_per_revolution[index]) or 1.0,
        )

    def load_windows(self, rows: np.ndarray) -> np.ndarray:
        """Return a copy of the equally shaped windows at `rows`, as (rows, channels, samples)."""
        records, windows = self.locate_rows(rows)
        reference = records[0] if len(records) else 0
        window_starts = self.offsets[records] + windows * self.hop_lengths[records]
        channels = range(self.channel_counts[reference])
        starts = window_starts[:, None] + np.outer(self._strides[records], channels)
        candidates = sliding_window_view(self.load_signals().array, self.window_lengths[reference])
        return np.asarray(candidates[starts])

    def _parse_signals(self) -> entries.CacheEntry:
        from bearingbench.data.ingest.parsing import list_record_range, parse_with_samples

        source = self.source.deserialize()
        dataset, records = list_record_range(source, self.record_indices)
        metadata, signals = parse_with_samples(source, dataset, records)
        if metadata["content"] != self.content_key:
            raise InputError(f"{self.record_names[0]}, or a record near it, changed during the run")
        entry = entries.read_entry("signals", self.content_key)
        return entry or entries.CacheEntry({}, np.concatenate(signals, axis=None))

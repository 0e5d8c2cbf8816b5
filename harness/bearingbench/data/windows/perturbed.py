"""Shards of perturbed windows, which are derived from other shards and cached like any view."""

import math
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bearingbench.api.errors import Unsuitable
from bearingbench.api.records import Signal, is_same_rate
from bearingbench.api.seeding import Seeding
from bearingbench.api.tags import PerturbationTags
from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key, derive_seed
from bearingbench.cache.serialization import SerializedArgument
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.data.windows.filtering import WindowBlock
from bearingbench.data.windows.folds import get_shard_boundaries
from bearingbench.data.windows.healthy_spectrum import compute_healthy_spectrum
from bearingbench.data.windows.shards import Shard
from bearingbench.data.windows.transform import ContractError
from bearingbench.registry.generators import seed_everything

# Takes a shard, a record index and that record's signal. Returns its filtered windows.
type RecordFilter = Callable[[Shard, int, Signal], WindowBlock]

_PIECE_SAMPLES = 1 << 21  # the most of a long recording that a perturbation receives per call
_MAX_SPECTRUM_RECORDS = 32


class PerturbationSkippedError(Unsuitable):
    """The perturbation `label` is unsuitable or failed. The cell continues without it."""

    def __init__(self, label: str, cause: Exception) -> None:
        super().__init__(f"{label} is left out: {format_perturbation_error(cause)}")
        self.label = label


def format_perturbation_error(error: Exception) -> str:
    """Return the message of `error`, preceded by its type unless it is `Unsuitable`."""
    return str(error) if isinstance(error, Unsuitable) else f"{type(error).__name__}: {error}"


def apply_perturbation(instance: Any, signal: Signal, seeding: Seeding) -> np.ndarray:
    """Return `instance.apply(signal, seeding)` as validated float32 (channels, samples)."""
    samples = np.asarray(instance.apply(signal, seeding), np.float32)
    requirement = "apply() must return finite samples in the shape given"
    if samples.shape != signal.samples.shape:
        raise ContractError(f"{requirement}: {signal.samples.shape}, not {samples.shape}")
    if not np.isfinite(samples).all():
        raise ContractError(f"{requirement}, not NaN or infinity")
    return samples


def choose_training_windows(
    instance: Any, healthy_count: int, faulty_count: int, level: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Call the `choose` method of a training perturbation, and validate its result.

    Args:
        instance: The perturbation.
        healthy_count: The number of healthy training windows.
        faulty_count: The number of faulty windows that may be added.
        level: The perturbation's level.
        rng: The generator for its random choices.

    Returns:
        The sorted indices of the healthy windows to keep, and of the faulty windows to add.
    """
    kept, added = map(np.unique, instance.choose(healthy_count, faulty_count, level, rng))
    for indices, count in ((kept, healthy_count), (added, faulty_count)):
        if not len(indices):
            continue
        if indices.dtype.kind not in "iu" or indices[0] < 0 or indices[-1] >= count:
            raise ContractError(
                f"choose() must return integer indices from 0 to below {count}, not "
                f"{indices[0]} to {indices[-1]}"
            )
    if not len(kept) + len(added):
        raise ContractError("choose() must leave a window to train on")
    return kept.astype(int), added.astype(int)


@dataclass(frozen=True, eq=False)
class PerturbationTarget:
    """The fold that is perturbed.

    Attributes:
        key: A hash of the other attributes and of the fold.
        shards: The fold's shards.
        calibration_indices: The window indices of the calibration windows, which define 0 dB.
        healthy_indices: The window indices of the healthy evaluation windows.
        faulty_indices: The window indices of the faulty windows that may be transplanted.
        seed: The unit's random seed.
    """

    key: str
    shards: Sequence[Shard]
    calibration_indices: np.ndarray
    healthy_indices: np.ndarray
    faulty_indices: np.ndarray
    seed: int

    @cached_property
    def source_windows(self) -> np.ndarray:
        """The locations of `faulty_indices`, as `locate_windows` returns them."""
        return self.locate_windows(self.faulty_indices)

    def locate_windows(self, window_indices: np.ndarray) -> np.ndarray:
        """Return the shard, record and window index of all `window_indices`, as (windows, 3)."""
        boundaries = get_shard_boundaries(self.shards)
        locations = np.empty((len(window_indices), 3), int)
        locations[:, 0] = np.searchsorted(boundaries, window_indices, "right") - 1
        for shard_index in np.unique(locations[:, 0]).tolist():
            is_in_shard = locations[:, 0] == shard_index
            rows = window_indices[is_in_shard] - boundaries[shard_index]
            locations[is_in_shard, 1:] = np.transpose(self.shards[shard_index].locate_rows(rows))
        return locations

    def load_window(self, shard_index: int, record_index: int, window_index: int) -> np.ndarray:
        """Return the window at `shard_index`, `record_index` and `window_index` in that record.

        Its shape is (channels, samples).
        """
        shard = self.shards[shard_index]
        signal = shard.load_record(record_index)
        start = window_index * shard.hop_lengths[record_index]
        return signal.samples[:, start : start + signal.window]

    def count_windows(self, sample_count: int) -> int:
        """Return how many windows, at least 1, hold `sample_count` samples over all channels."""
        shard = self.shards[-1]
        return max(1, sample_count // int(shard.window_lengths[0] * shard.channel_counts[0]))

    def get_baseline_rms(self) -> float:
        """Return 0 dB: the median RMS of the calibration windows, about each channel's mean."""
        key = compute_key("baseline rms", self.key)
        entry = entries.read_entry("indexes", key)
        if entry:
            return float(entry.metadata["rms"])
        locations = self.locate_windows(self.calibration_indices).tolist()
        variances = [self.load_window(*location).var(axis=1).mean() for location in locations]
        rms = float(np.sqrt(np.median(variances)))
        entries.write_entry("indexes", key, {"rms": rms})
        return rms

    def get_healthy_spectrum(self, sample_rate: float) -> np.ndarray:
        """Return the spectrum, as (channels, bins), of the healthy records at `sample_rate` Hz."""
        key = compute_key("healthy spectrum", self.key, sample_rate)
        entry = entries.read_entry("indexes", key)
        if entry:
            return np.array(entry.metadata["power"])
        locations = np.unique(self.locate_windows(self.healthy_indices)[:, :2], axis=0).tolist()
        records = [
            (self.shards[shard_index], record_index)
            for shard_index, record_index in locations
            if is_same_rate(self.shards[shard_index].sample_rates[record_index], sample_rate)
        ]
        if not records:
            raise Unsuitable(f"this unit has no healthy recording at {sample_rate:g} samples/s")
        records = records[:: math.ceil(len(records) / _MAX_SPECTRUM_RECORDS)]
        power = compute_healthy_spectrum(
            shard.load_record(index).samples for shard, index in records
        )
        entries.write_entry("indexes", key, {"power": power.tolist()})
        return power


@dataclass(frozen=True, eq=False)
class PerturbedShard:
    """Windows of a fold with one perturbation applied. Arrays have the shape (windows,).

    Attributes:
        target: The fold.
        perturbation: The plugin and its parameters.
        label: The perturbation's name in the run.
        perturbation_key: The cache key of `perturbation`.
        window_indices: The index of each original window in the shards of `target`.
        levels: The level that is applied to each window.
        amplitudes: The fraction of that level's amplitude, which is below 1 while a ramp grows.
        segment: The code of each window's injection segment.
        index_in_segment: The index of each window in that segment.
    """

    target: PerturbationTarget
    perturbation: SerializedArgument[ConfiguredPlugin[PerturbationTags]]
    label: str
    perturbation_key: str
    window_indices: np.ndarray
    levels: np.ndarray
    amplitudes: np.ndarray
    segment: np.ndarray
    index_in_segment: np.ndarray

    def get_key(self, with_cuts: bool) -> str:
        """Return a hash of the windows. `with_cuts` is ignored: `target.key` includes the cuts."""
        return self._key

    @cached_property
    def _key(self) -> str:
        return compute_key(self.perturbation_key, self.content_key)

    @cached_property
    def content_key(self) -> str:
        """A hash that excludes the perturbation's code, from which random seeds are derived."""
        return compute_key(
            self.target.key,
            self.label,
            self.window_indices,
            self.levels,
            self.amplitudes,
            self.segment,
        )

    @cached_property
    def _base_seeds(self) -> tuple[int, int]:
        return self.target.seed, derive_seed(self.label)

    @property
    def source_shards(self) -> Sequence[Shard]:
        """The unperturbed shards, whose windows have the same shape."""
        return self.target.shards

    @property
    def window_count(self) -> int:
        """The number of windows."""
        return len(self.window_indices)

    @property
    def window_shaft_hz(self) -> np.ndarray:
        """The shaft frequency of each window in Hz, or NaN if it is unknown."""
        shaft_hz = np.concatenate([shard.window_shaft_hz for shard in self.target.shards])
        return shaft_hz[self.window_indices]

    def generate_windows(self, record_filter: RecordFilter | None) -> Iterator[WindowBlock]:
        """Yield blocks of perturbed windows.

        Args:
            record_filter: If given, it is applied to each whole record after the perturbation.
        """
        shard_indices, records, windows = self.target.locate_windows(self.window_indices).T
        baseline_rms = self.target.get_baseline_rms()
        seed_everything(derive_seed(self.content_key))  # only once, since seeding torch is slow
        with self._wrap_plugin_errors():
            instance = self.perturbation.deserialize().create_instance()
        # A piece is a bounded run of consecutive windows of one record, amplitude and segment.
        record_bounds = _find_boundaries(shard_indices, records, self.levels)
        gaps = windows - np.arange(self.window_count)
        blocks = windows // self.target.count_windows(_PIECE_SAMPLES)
        piece_bounds = np.union1d(
            record_bounds, _find_boundaries(gaps, self.segment, self.amplitudes, blocks)
        )

        for record_start, record_end in pairwise(record_bounds.tolist()):
            shard = self.target.shards[int(shard_indices[record_start])]
            record = records[record_start]
            signal, hop_length = shard.load_record(record), shard.hop_lengths[record]
            record_samples = np.array(signal.samples) if record_filter else signal.samples
            first_bound, last_bound = piece_bounds.searchsorted([record_start, record_end])
            for start, end in pairwise(piece_bounds[first_bound : last_bound + 1].tolist()):
                span = slice(
                    windows[start] * hop_length, windows[end - 1] * hop_length + signal.window
                )
                piece = replace(signal, samples=signal.samples[:, span])
                seeding = self._create_seeding(piece, shard, record, start, baseline_rms)
                with self._wrap_plugin_errors():
                    samples = apply_perturbation(instance, piece, seeding)
                if record_filter:
                    record_samples[:, span] = samples
                else:
                    piece_windows = _split_windows(samples, signal.window, hop_length)
                    yield WindowBlock(piece_windows, signal.sample_rate)
            if record_filter:
                perturbed = replace(signal, samples=record_samples)
                filtered = record_filter(shard, record, perturbed)
                yield filtered.select_rows(windows[record_start:record_end])

    def _create_seeding(
        self, piece: Signal, shard: Shard, record_index: int, first_row: int, baseline_rms: float
    ) -> Seeding:
        index_in_segment = int(self.index_in_segment[first_row])
        segment_seeds = [*self._base_seeds, int(self.segment[first_row])]
        shaft_hz = float(shard.shaft_hz[record_index])
        level = float(self.levels[first_row] + 20 * math.log10(self.amplitudes[first_row]))
        return Seeding(
            level=level,
            rms=baseline_rms * 10 ** (level / 20),
            rng=np.random.default_rng([*segment_seeds, index_in_segment + 1]),
            stretch_rng=np.random.default_rng(segment_seeds),
            shaft_hz=None if np.isnan(shaft_hz) else shaft_hz,
            fault_orders=shard.fault_orders,
            faulty=partial(self._load_faulty_samples, piece, segment_seeds, index_in_segment),
            healthy_spectrum=partial(_get_healthy_spectrum, self.target, piece.sample_rate),
        )

    @contextmanager
    def _wrap_plugin_errors(self) -> Iterator[None]:
        try:
            yield
        except MemoryError, entries.StorageError:  # not caused by the perturbation
            raise
        except Exception as error:
            if not isinstance(error, Unsuitable):
                traceback.print_exc()  # for cells.log
            raise PerturbationSkippedError(self.label, error) from error

    def _load_faulty_samples(
        self, piece: Signal, segment_seeds: list[int], index_in_segment: int
    ) -> np.ndarray:
        """Return contiguous samples of one faulty record, as many as `piece` has.

        Each segment starts at a random faulty window. A discontinuity would resemble an impact, so
        a record that is too short is extended by reflection.
        """
        sources, length = self.target.source_windows, piece.samples.shape[1]
        if not len(sources):
            raise Unsuitable("it takes faulty recordings, and this unit has none")
        first_source = np.random.default_rng([*segment_seeds, 0, 1]).integers(len(sources))
        source = sources[(first_source + index_in_segment) % len(sources)]
        shard_index, record_index, window_index = map(int, source)
        shard = self.target.shards[shard_index]
        samples = shard.load_record(record_index).samples
        window_start = window_index * shard.hop_lengths[record_index]
        start = max(0, min(window_start, samples.shape[1] - length))
        samples = samples[:, start : start + length]
        missing_count = length - samples.shape[1]
        if missing_count:
            return np.pad(samples, ((0, 0), (0, missing_count)), "reflect")
        return samples.copy()


@lru_cache(maxsize=1)
def _get_healthy_spectrum(target: PerturbationTarget, sample_rate: float) -> np.ndarray:
    return target.get_healthy_spectrum(sample_rate)


def _split_windows(samples: np.ndarray, window_length: int, hop_length: int) -> np.ndarray:
    """Return the windows of `samples` as a copy, since a perturbation may reuse its array."""
    if samples.shape[1] == window_length:
        return samples[None].copy()
    windows = sliding_window_view(samples, window_length, axis=1)[:, ::hop_length]
    return windows.swapaxes(0, 1).copy()


def _find_boundaries(*columns: np.ndarray) -> np.ndarray:
    """Return 0, each index at which any of `columns` changes, and their length."""
    changes = [np.flatnonzero(np.diff(column)) + 1 for column in columns]
    return np.unique(np.concatenate([[0, len(columns[0])], *changes]))

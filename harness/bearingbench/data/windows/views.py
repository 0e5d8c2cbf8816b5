"""Assembling the views that preprocessors produce from a list of shards.

The output of a preprocessor that needs no fit is cached per shard, and all cells share it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bearingbench.api.context import get_work_time
from bearingbench.api.errors import Unsuitable
from bearingbench.api.records import Signal, is_same_rate
from bearingbench.api.windows import LazyView, Windows
from bearingbench.cache import entries
from bearingbench.cache.keys import compute_key, derive_seed
from bearingbench.cache.mapped import open_entry
from bearingbench.config.benchmark import ConfiguredPreprocessor, PreprocessorChain
from bearingbench.data.windows import transform
from bearingbench.data.windows.dependencies import (
    count_filters,
    format_preprocessor_names,
    get_lineage,
    get_preprocessor_keys,
    is_random,
    is_trainable,
    should_append_features,
)
from bearingbench.data.windows.filtering import WindowBlock, filter_record
from bearingbench.data.windows.folds import get_shard_boundaries
from bearingbench.data.windows.perturbed import PerturbedShard
from bearingbench.data.windows.shards import Shard
from bearingbench.registry.generators import seed_everything

type AnyShard = Shard | PerturbedShard
# The metadata of a cache entry, and the blocks of rows that form its array.
type _EntryContent = tuple[dict[str, Any], list[np.ndarray]]

_FLOAT32_BYTES = 4


@dataclass(frozen=True)
class ViewSet:
    """Lazy views with one row per window of a list of shards.

    Attributes:
        sample_rate: In Hz, after any filters.
        shaft_hz: The shaft frequency of each window in Hz, or None if any is unknown.
        fault_orders: The fault orders, if all shards have the same.
        by_name: The views, under the names "signal", "features" and "spectrogram".
        feature_names: The name of each column of "features".
        seconds_per_window: The time that computing the cached views took.
    """

    sample_rate: float
    shaft_hz: np.ndarray | None
    fault_orders: dict[str, float] | None
    by_name: dict[str, LazyView]
    feature_names: list[str] = field(default_factory=list)
    seconds_per_window: float = 0.0

    def select_windows(
        self,
        rows: np.ndarray,
        needs: Iterable[str],
        run: np.ndarray | None = None,
        condition: np.ndarray | None = None,
    ) -> Windows:
        """Return a plugin's input.

        Args:
            rows: The window indices, of shape (windows,).
            needs: The names of the views to include. If it names none, "signal" is included.
            run: The run code of each window, of shape (windows,).
            condition: The code of each window's operating condition, of shape (windows,).
        """
        views = {name: self.by_name[name] for name in needs if name in self.by_name}
        if not views:
            views = {"signal": self.by_name["signal"]}
        return Windows(
            self.sample_rate,
            feature_names=self.feature_names if "features" in views else (),
            fault_orders=self.fault_orders,
            shaft_hz=None if self.shaft_hz is None else self.shaft_hz[rows],
            run=run,
            condition=condition,
            rows=rows,
            **views,
        )


class _CachedView(NamedTuple):
    view: LazyView
    sample_rate: float
    feature_names: list[str]
    seconds_per_window: float
    shaft_hz: np.ndarray | None = None  # of each window, if a filter has replaced the stated one


def assemble_views(
    shards: Sequence[AnyShard],
    preprocessors: PreprocessorChain,
    seed: int = 0,
    get_fitted_preprocessor: Callable[[int, ViewSet], Any] | None = None,
) -> ViewSet:
    """Return the views that result from applying `preprocessors` to `shards`.

    Args:
        shards: The shards whose windows form the rows.
        preprocessors: The preprocessors, in order.
        seed: The seed of those that are not deterministic.
        get_fitted_preprocessor: Returns the instance for an index in `preprocessors`, given its
            input views. It is required if any preprocessor needs a fit.
    """
    filter_count = count_filters(preprocessors)
    if filter_count:
        signal = _open_cached_view(shards, preprocessors[:filter_count], seed)
    else:
        signal = _open_signal_view(shards)
    seconds_per_window = signal.seconds_per_window
    shaft_hz = signal.shaft_hz
    if shaft_hz is None:
        shaft_hz = np.concatenate([shard.window_shaft_hz for shard in shards])
    orders = [shard.fault_orders for shard in _get_source_shards(shards)]
    views = ViewSet(
        sample_rate=signal.sample_rate,
        shaft_hz=None if np.isnan(shaft_hz).any() else shaft_hz,
        fault_orders=orders[0] if all(other == orders[0] for other in orders) else None,
        by_name={"signal": signal.view},
    )
    for index in range(filter_count, len(preprocessors)):
        preprocessor, lineage = preprocessors[index], get_lineage(preprocessors, index)
        if is_trainable(lineage):
            assert get_fitted_preprocessor
            instance = get_fitted_preprocessor(index, views)
            view, feature_names = _create_computed_view(preprocessor, instance, views)
        else:
            cached = _open_cached_view(shards, lineage, seed)
            view, feature_names = cached.view, cached.feature_names
            seconds_per_window += cached.seconds_per_window
        if should_append_features(preprocessor) and "features" in views.by_name:
            view = _concatenate_features(views.by_name["features"], view)
            feature_names = views.feature_names + feature_names
        views = replace(
            views,
            by_name=views.by_name | {preprocessor.tags.gives: view},
            feature_names=feature_names or views.feature_names,
        )
    return replace(views, seconds_per_window=seconds_per_window)


def get_view_key(shard: AnyShard, lineage: PreprocessorChain, seed: int) -> str:
    """Return the cache key of `lineage` applied to `shard`. `seed` counts only if it is random."""
    shard_key = shard.get_key(with_cuts=bool(lineage) and lineage[0].tags.on_records)
    effective_seed = seed if is_random(lineage) else None
    return compute_key(shard_key, get_preprocessor_keys(lineage), effective_seed)


def load_cached_view(shard: AnyShard, lineage: PreprocessorChain, seed: int) -> entries.CacheEntry:
    """Return the output of `lineage` for `shard` as a flat array, computing it on a cache miss.

    Args:
        shard: The input windows.
        lineage: Preprocessors that need no fit. With none, this returns the windows themselves.
        seed: The seed of those that are not deterministic.
    """
    key = get_view_key(shard, lineage, seed)

    def compute_entry() -> entries.CacheEntry:
        effective_seed = seed if is_random(lineage) else None
        name = format_preprocessor_names(lineage)
        shard_seed = derive_seed(shard.content_key, name, effective_seed)
        if lineage and not lineage[-1].tags.on_records:
            metadata, blocks = _transform_shard(shard, lineage, seed, shard_seed)
        else:
            metadata, blocks = _filter_shard(shard, lineage, shard_seed)
        metadata["shape"] = [sum(map(len, blocks)), *blocks[0].shape[1:]]
        entries.write_entry("views", key, metadata, blocks)
        entry = entries.read_entry("views", key)
        return entry or entries.CacheEntry(metadata, np.concatenate(blocks, axis=None))

    return open_entry("views", key, compute_entry)


def _transform_shard(
    shard: AnyShard, lineage: PreprocessorChain, seed: int, shard_seed: int
) -> _EntryContent:
    """Apply the last preprocessor of `lineage` to the output of the others."""
    preprocessor = lineage[-1]
    inputs = assemble_views([shard], lineage[:-1], seed)
    windows = inputs.select_windows(np.arange(shard.window_count), preprocessor.tags.needs)
    seed_everything(shard_seed)
    instance = preprocessor.create_instance(seed=shard_seed)
    start_time = get_work_time()
    values, feature_names = transform.transform_windows(preprocessor, instance, windows)
    seconds = get_work_time() - start_time
    transform.validate_batch_invariance(preprocessor, instance, windows)
    return {"rate": inputs.sample_rate, "names": feature_names, "seconds": seconds}, [values]


def _filter_shard(shard: AnyShard, filters: PreprocessorChain, shard_seed: int) -> _EntryContent:
    """Apply `filters` to the records of `shard`, and split the results into windows."""
    seed_everything(shard_seed)
    instances = [preprocessor.create_instance(seed=shard_seed) for preprocessor in filters]

    def apply_filters(source: Shard, index: int, signal: Signal) -> WindowBlock:
        starts = np.arange(source.window_counts[index]) * source.hop_lengths[index]
        record = source.attach_metadata(index, signal)
        try:
            return filter_record(filters, instances, record, starts, source.cuts.get(index, []))
        except Unsuitable as error:
            raise Unsuitable(f"{source.record_names[index]}: {error}") from error

    start_time = get_work_time()
    if isinstance(shard, Shard):
        names = shard.record_names
        results = [
            apply_filters(shard, index, shard.load_record(index)) for index in range(len(names))
        ]
    else:
        results = list(shard.generate_windows(apply_filters if filters else None))
        names = [f"a record under {shard.label}"] * len(results)
    blocks, sample_rates, speeds = zip(*results, strict=True)
    sample_rate = _get_common_rate(zip(sample_rates, names, strict=True))
    metadata = {"rate": sample_rate, "names": [], "seconds": get_work_time() - start_time}
    if speeds[0] is not None:
        metadata["shaft_hz"] = np.concatenate(speeds).tolist()
    return metadata, list(blocks)


def _get_source_shards(shards: Sequence[AnyShard]) -> list[Shard]:
    """Return the unperturbed `shards` or, if there are none, those that were perturbed."""
    unperturbed = [shard for shard in shards if isinstance(shard, Shard)]
    perturbed = [shard for shard in shards if isinstance(shard, PerturbedShard)]
    return unperturbed or [source for shard in perturbed for source in shard.source_shards]


def _open_signal_view(shards: Sequence[AnyShard]) -> _CachedView:
    """Return the unfiltered windows of `shards`."""
    sources = _get_source_shards(shards)
    sample_rate = _get_common_rate(
        (float(shard.sample_rates[index]), shard.record_names[index])
        for shard in sources
        for index in (shard.sample_rates.argmin(), shard.sample_rates.argmax())
    )
    row_shape = int(sources[0].channel_counts[0]), int(sources[0].window_lengths[0])

    def read_rows(shard_index: int, rows: np.ndarray) -> np.ndarray:
        shard = shards[shard_index]
        if isinstance(shard, Shard):
            return shard.load_windows(rows)
        return load_cached_view(shard, (), seed=0).array.reshape(-1, *row_shape)[rows]

    view = _create_sharded_view(shards, read_rows, row_shape)
    return _CachedView(view, sample_rate, feature_names=[], seconds_per_window=0.0)


def _open_cached_view(
    shards: Sequence[AnyShard], lineage: PreprocessorChain, seed: int
) -> _CachedView:
    """Return the concatenated output of `lineage`, which needs no fit, for `shards`."""
    metadata = [load_cached_view(shard, lineage, seed).metadata for shard in shards]
    record_names = [
        shard.record_names[0] if isinstance(shard, Shard) else "a perturbed record"
        for shard in shards
    ]
    sample_rates = [entry["rate"] for entry in metadata]
    sample_rate = _get_common_rate(zip(sample_rates, record_names, strict=True))
    feature_names, row_shape = metadata[0]["names"], metadata[0]["shape"][1:]
    for entry, record_name in zip(metadata, record_names, strict=True):
        if entry["shape"][1:] != row_shape:
            raise Unsuitable(
                f"{format_preprocessor_names(lineage)} gives windows of shape {row_shape} for "
                f"{record_names[0]}, and {entry['shape'][1:]} for {record_name}. Choose a "
                "`window` that is a whole number of samples at both rates."
            )

    def read_rows(shard_index: int, rows: np.ndarray | slice) -> np.ndarray:
        array = load_cached_view(shards[shard_index], lineage, seed).array
        return array.reshape(-1, *row_shape)[rows]

    if feature_names:  # features are small enough to hold in memory
        blocks = [read_rows(index, slice(None)) for index in range(len(shards))]
        view = LazyView.from_array(np.concatenate(blocks))
    else:
        view = _create_sharded_view(shards, read_rows, row_shape)
    seconds = sum(entry["seconds"] for entry in metadata)
    window_count = sum(shard.window_count for shard in shards)
    speeds = [entry["shaft_hz"] for entry in metadata if "shaft_hz" in entry]
    shaft_hz = np.concatenate(speeds) if speeds else None
    return _CachedView(view, sample_rate, feature_names, seconds / window_count, shaft_hz)


def _create_computed_view(
    preprocessor: ConfiguredPreprocessor, instance: Any, inputs: ViewSet
) -> tuple[LazyView, list[str]]:
    """Return a view that transforms its rows on every access, and its feature names."""

    def transform_rows(rows: np.ndarray) -> tuple[np.ndarray, list[str]]:
        windows = inputs.select_windows(rows, preprocessor.tags.needs)
        return transform.transform_windows(preprocessor, instance, windows)

    first_row, feature_names = transform_rows(np.zeros(1, int))

    def read_rows(rows: np.ndarray) -> np.ndarray:
        return transform_rows(rows)[0] if len(rows) else first_row[:0]

    return LazyView(read_rows, first_row.nbytes), feature_names


def _concatenate_features(left: LazyView, right: LazyView) -> LazyView:
    return LazyView(
        lambda rows: np.hstack([left.load_rows(rows), right.load_rows(rows)]),
        left.row_bytes + right.row_bytes,
    )


def _create_sharded_view(
    shards: Sequence[AnyShard],
    read_rows: Callable[[int, np.ndarray], np.ndarray],
    row_shape: Sequence[int],
) -> LazyView:
    """Return a float32 view of `shards`. `read_rows` takes a shard index and rows of that shard."""
    load_rows = partial(collect_rows, get_shard_boundaries(shards), read_rows)
    return LazyView(load_rows, int(np.prod(row_shape)) * _FLOAT32_BYTES)


def collect_rows(
    boundaries: np.ndarray,
    read_rows: Callable[[int, np.ndarray], np.ndarray],
    window_indices: np.ndarray,
) -> np.ndarray:
    """Return the `window_indices` of shards that start at `boundaries`, each by `read_rows`."""
    shard_indices = np.searchsorted(boundaries, window_indices, "right") - 1
    output = None
    for shard_index in np.flatnonzero(np.bincount(shard_indices)).tolist() or [0]:
        output_rows = np.flatnonzero(shard_indices == shard_index)
        values = read_rows(shard_index, window_indices[output_rows] - boundaries[shard_index])
        if len(output_rows) == len(window_indices):
            return values
        if output is None:
            output = np.empty((len(window_indices), *values.shape[1:]), values.dtype)
        output[output_rows] = values
    assert output is not None
    return output


def _get_common_rate(rates_and_names: Iterable[tuple[float, str]]) -> float:
    """Return the lowest rate, or raise `Unsuitable` if the rates differ by more than rounding."""
    pairs = list(rates_and_names)
    (min_rate, min_name), (max_rate, max_name) = min(pairs), max(pairs)
    if not is_same_rate(min_rate, max_rate):
        raise Unsuitable(
            f"mixed sample rates: {min_name} is at {min_rate:g} Hz and {max_name} at "
            f"{max_rate:g} Hz. Start `preprocessors` with one that resamples to {min_rate:g} Hz."
        )
    return min_rate

"""Raw windows that keep their position in a fold."""

from math import nan

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.records import is_same_rate
from bearingbench.api.windows import LazyView, Windows
from bearingbench.data.windows.folds import Fold, get_shard_boundaries
from bearingbench.data.windows.views import collect_rows
from bearingbench.registry.dropins import SourceSnapshot

_FLOAT32_BYTES = 4


class FoldSignals:
    """The raw samples of `fold`, whose dataset's plugin file is in `snapshot`.

    Unlike a `ViewSet`, it allows mixed sample rates, which a pipeline may resample.

    Attributes:
        sample_rates: In Hz, for each row of the fold.
        window_lengths: In samples, for each row of the fold.
        shaft_hz: The shaft frequency in Hz or NaN, for each row of the fold.
    """

    def __init__(self, fold: Fold, snapshot: SourceSnapshot) -> None:
        self.fold = fold
        self._snapshot = snapshot
        self._boundaries = get_shard_boundaries(fold.shards)
        self.channel_count = int(fold.shards[0].channel_counts[0])
        self.sample_rates = self._get_row_values("sample_rates")
        self.window_lengths = self._get_row_values("window_lengths")
        self.shaft_hz = self._get_row_values("shaft_hz")
        self.row_bytes = self.channel_count * int(self.window_lengths.max()) * _FLOAT32_BYTES
        orders = [shard.fault_orders for shard in fold.shards]
        self.fault_orders = orders[0] if all(other == orders[0] for other in orders) else None

    def get_sample_rate(self, rows: np.ndarray) -> float:
        """Return the sample rate in Hz of the fold's `rows`, or NaN if they have several."""
        rates = self.sample_rates[rows] if len(rows) else self.sample_rates[:1]
        return float(rates.min()) if is_same_rate(rates.min(), rates.max()) else nan

    def load_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return the samples of the fold's `rows`, shape (rows, channels, samples)."""
        if np.isnan(self.get_sample_rate(rows)):
            rates = self.sample_rates[rows]
            raise InputError(
                f"these windows have sample rates from {rates.min():g} to {rates.max():g} Hz, so "
                "`signal` is not one array. Select the rows of one rate, such as one record's."
            )
        shards = self.fold.shards
        with self._snapshot.use_hook():  # a record that has left the cache is parsed again
            return collect_rows(
                self._boundaries,
                lambda shard_index, shard_rows: shards[shard_index].load_windows(shard_rows),
                self.fold.window_indices[rows],
            )

    def _get_row_values(self, name: str) -> np.ndarray:
        """Repeat the shards' attribute `name`, which has a value per record, for each row."""
        blocks = [
            np.repeat(getattr(shard, name), shard.window_counts) for shard in self.fold.shards
        ]
        return np.concatenate(blocks)[self.fold.window_indices]


class FoldWindows(Windows):
    """The `fold_rows` of `signals`. They keep that position after `windows[rows]`.

    A pipeline needs it to filter whole records, and to give a sequential detector its history.
    """

    def __init__(self, signals: FoldSignals, fold_rows: np.ndarray) -> None:
        shaft_hz = signals.shaft_hz[fold_rows]
        super().__init__(
            signals.get_sample_rate(fold_rows),
            fault_orders=signals.fault_orders,
            shaft_hz=None if np.isnan(shaft_hz).any() else shaft_hz,
            rows=fold_rows,
            signal=LazyView(signals.load_rows, signals.row_bytes),
        )
        self.signals = signals
        self.fold_rows = fold_rows

    def __getitem__(self, rows: slice | np.ndarray) -> FoldWindows:
        """`rows` may also be an integer, a list, or a pandas mask or index."""
        return FoldWindows(self.signals, np.atleast_1d(self.fold_rows[rows]))

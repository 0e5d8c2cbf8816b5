"""The windows that preprocessors and detectors work on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

_BATCH_BYTES = 1 << 20  # fits the CPU cache


class LazyView(NamedTuple):
    """An array whose rows are read or computed on demand.

    Attributes:
        load_rows: Returns a new array with the rows at the given indices.
        row_bytes: The size of one row.
    """

    load_rows: Callable[[np.ndarray], np.ndarray]
    row_bytes: int

    @classmethod
    def from_array(cls, array: np.ndarray) -> LazyView:
        """Return a view of `array`, whose first axis is the window."""
        return cls(array.__getitem__, array[:1].nbytes)


class Windows:
    """Read-only views of the same windows, one row per window.

    A view loads when it is first used; `batches()` and `windows[rows]` avoid loading it all.

    Attributes:
        signal: (windows, channels, samples).
        features: (windows, features).
        feature_names: The name of each feature.
        spectrogram: (windows, channels, frequencies, frames).
        sample_rate: In Hz.
        shaft_hz: Each window's shaft frequency in Hz, shape (windows,), or None.
        fault_orders: The fault frequencies as multiples of the shaft frequency, or None.
        run: In `fit` and `pretrain` only: an integer ID of each row's bearing or recording, shape
            (windows,). Rows with the same ID are in time order.
        condition: Like `run`, an integer ID of each row's operating condition. A condition can
            span several speeds.
    """

    def __init__(
        self,
        sample_rate: float,
        *,
        feature_names: Sequence[str] = (),
        fault_orders: Mapping[str, float] | None = None,
        shaft_hz: np.ndarray | None = None,
        run: np.ndarray | None = None,
        condition: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        **views: np.ndarray | LazyView,
    ) -> None:
        self.sample_rate = sample_rate
        self.feature_names = tuple(feature_names)
        self.fault_orders = dict(fault_orders) if fault_orders else None
        self.shaft_hz = shaft_hz
        self.run = run
        self.condition = condition
        self._views = views
        self._rows = np.arange(len(next(iter(views.values())))) if rows is None else rows

    @property
    def signal(self) -> np.ndarray:
        return self._load_view("signal")

    @property
    def features(self) -> np.ndarray:
        return self._load_view("features")

    @property
    def spectrogram(self) -> np.ndarray:
        return self._load_view("spectrogram")

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice | np.ndarray) -> Windows:
        views = {
            name: view if isinstance(view, LazyView) else view[rows]
            for name, view in self._views.items()
        }
        return self._copy_with_views(views, rows, self._rows[rows])

    def __repr__(self) -> str:
        return f"<{len(self)} windows at {self.sample_rate:g} Hz: {', '.join(self._views)}>"

    def batches(self, size: int = _BATCH_BYTES) -> Iterator[Windows]:
        """Yield the rows in order and in batches, without loading them all.

        Args:
            size: The approximate size of a batch, in bytes.
        """
        row_bytes = sum(
            view.row_bytes if isinstance(view, LazyView) else view[:1].nbytes
            for view in self._views.values()
        )
        batch_length = max(1, size // max(1, row_bytes))
        for start in range(0, len(self), batch_length):
            yield self[start : start + batch_length]

    def detached(self, rows: slice | np.ndarray | None = None) -> Windows:
        """Return windows of in-memory arrays, with no reference to their source or row indices.

        Args:
            rows: The rows to copy. The default is all rows.
        """
        if rows is None:
            views = {name: self._load_view(name) for name in self._views}
            return self._copy_with_views(views, slice(None), rows=None)
        views = {name: self._load_view(name)[rows].copy() for name in self._views}
        return self._copy_with_views(views, selection=rows, rows=None)

    def _copy_with_views(
        self,
        views: Mapping[str, np.ndarray | LazyView],
        selection: slice | np.ndarray,
        rows: np.ndarray | None,
    ) -> Windows:
        return Windows(
            self.sample_rate,
            feature_names=self.feature_names,
            fault_orders=self.fault_orders,
            shaft_hz=None if self.shaft_hz is None else self.shaft_hz[selection].copy(),
            run=None if self.run is None else self.run[selection],
            condition=None if self.condition is None else self.condition[selection],
            rows=rows,
            **views,
        )

    def _load_view(self, name: str) -> np.ndarray:
        if name not in self._views:
            raise AttributeError(f"these windows have no {name}: add {name!r} to `needs`")
        view = self._views[name]
        if isinstance(view, LazyView):
            view = view.load_rows(self._rows)
            self._views[name] = view
        view = view.view()
        view.flags.writeable = False
        return view

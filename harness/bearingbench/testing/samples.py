"""The synthetic data that `check` runs plugins on."""

from collections.abc import Iterable
from functools import cached_property
from typing import override

import numpy as np

from bearingbench.api.records import Signal
from bearingbench.api.tags import VIEWS
from bearingbench.api.windows import Windows
from bearingbench.config.configured import configure_plugin
from bearingbench.data.windows.transform import transform_windows
from bearingbench.registry.registry import Registry

SAMPLE_RATE_HZ = 25_600.0
WINDOW_LENGTH = 2560
SHAFT_FREQUENCY_HZ = 30.0
FAULT_ORDERS = {"bpfo": 3.6, "bpfi": 5.4}
_PULSES_PER_REVOLUTION = 10

# Indices of windows in `SampleData.signal`.
TRAIN_ROWS = np.arange(200)
OTHER_MACHINE_ROWS = np.arange(200, 400)
HEALTHY_ROWS = np.arange(400, 430)
FAULTY_ROWS = np.arange(430, 460)
EVALUATION_ROWS = np.concatenate([HEALTHY_ROWS, FAULTY_ROWS])


def create_record(samples: np.ndarray) -> Signal:
    """Return `samples`, shape (channels, samples), as a record with a speed and a tachometer."""
    revolutions = np.arange(samples.shape[1]) * SHAFT_FREQUENCY_HZ / SAMPLE_RATE_HZ
    is_pulse_high = (revolutions * _PULSES_PER_REVOLUTION) % 1 < 0.5
    return Signal(
        samples=samples,
        sample_rate=SAMPLE_RATE_HZ,
        window=samples.shape[1],
        shaft_hz=SHAFT_FREQUENCY_HZ,
        fault_orders=FAULT_ORDERS,
        tachometer=np.asarray(5 * is_pulse_high, np.float32),
        pulses_per_revolution=_PULSES_PER_REVOLUTION,
    )


class _WritableWindows(Windows):
    """Windows that a plugin can write into, so that a check can detect and report the write."""

    @override
    def _load_view(self, name: str) -> np.ndarray:
        view = super()._load_view(name)
        view.flags.writeable = True
        return view


class SampleData:
    """The synthetic windows. The default preprocessors of `registry` compute their other views."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._views: dict[str, np.ndarray] = {}
        self._feature_names: list[str] = []

    @cached_property
    def signal(self) -> np.ndarray:
        """Low-pass noise, shape (windows, 2 channels, samples).

        The other machine has a higher amplitude and more high frequencies. The faulty windows have
        impacts at the outer race frequency.
        """
        rng = np.random.default_rng(0)
        spectrum = np.fft.rfft(rng.normal(size=(FAULTY_ROWS[-1] + 1, 2, WINDOW_LENGTH)))
        signal = np.fft.irfft(spectrum / (1 + np.arange(spectrum.shape[-1]) / 60))
        white_noise = rng.laplace(size=signal[OTHER_MACHINE_ROWS].shape)
        signal[OTHER_MACHINE_ROWS] = 3 * signal[OTHER_MACHINE_ROWS] + white_noise
        impact_period = round(SAMPLE_RATE_HZ / (SHAFT_FREQUENCY_HZ * FAULT_ORDERS["bpfo"]))
        signal[FAULTY_ROWS, :, 50::impact_period] += 8
        gains = rng.lognormal(0, 0.03, (len(signal), 2, 1))
        return np.asarray(signal * gains, np.float32)

    def create_windows(
        self, rows: np.ndarray, needs: Iterable[str], is_training: bool = False
    ) -> Windows:
        """Return a writable copy of the windows at the indices `rows`.

        Args:
            rows: Shape (windows,).
            needs: The plugin's tag. The copy has the views that it names, or else the signal.
            is_training: Whether to give the windows a `run`, as training windows have.
        """
        views = {name: self._get_view(name)[rows] for name in needs if name in VIEWS}
        return _WritableWindows(
            SAMPLE_RATE_HZ,
            feature_names=self._feature_names if "features" in views else (),
            fault_orders=FAULT_ORDERS,
            shaft_hz=np.full(len(rows), SHAFT_FREQUENCY_HZ),
            run=np.zeros(len(rows), int) if is_training else None,
            condition=np.zeros(len(rows), int) if is_training else None,
            rows=None,
            **views or {"signal": self.signal[rows]},
        )

    def _get_view(self, name: str) -> np.ndarray:
        if name == "signal":
            return self.signal
        if name not in self._views:
            self._views[name] = self._compute_view(name)
        return self._views[name]

    def _compute_view(self, view_name: str) -> np.ndarray:
        registry = self._registry
        plugin_names = registry.defaults["check_chain"]
        plugins = (registry.find_plugin("preprocessor", name) for name in plugin_names)
        plugin = next(plugin for plugin in plugins if plugin.tags.gives == view_name)
        configured = configure_plugin(registry, plugin, {})
        instance = configured.create_instance()
        if plugin.tags.learns:
            instance.fit(Windows(SAMPLE_RATE_HZ, signal=self.signal[TRAIN_ROWS]))
        windows = Windows(SAMPLE_RATE_HZ, signal=self.signal)
        view, feature_names = transform_windows(configured, instance, windows)
        self._feature_names = feature_names or self._feature_names
        return view

"""The plugin timings of everything.py."""

import io
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import replace

import numpy as np
from timing import measure_call, print_table

import bearingbench as bb
from bearingbench.config.configured import ConfiguredPlugin, configure_plugin
from bearingbench.data.windows.transform import transform_windows
from bearingbench.registry.registry import Registry
from bearingbench.testing.samples import create_record

SAMPLE_RATE = 25_600
WINDOW_LENGTH = 2560
SMALL_WINDOW_COUNT = 200
SCORES_PER_WINDOW = 100  # Plugins that work on scores are fast, so they get larger inputs.

# A timer returns the seconds that a plugin needs for an input as large as the given windows.
type Timer = Callable[[bb.Plugin, bb.Windows], float]

rng = np.random.default_rng(0)
registry = Registry()


def _configure_plugin(plugin: bb.Plugin) -> ConfiguredPlugin:
    return configure_plugin(registry, plugin, getattr(plugin.factory, "check_parameters", {}))


def _generate_windows(count: int) -> bb.Windows:
    signal = rng.standard_normal((count, 2, WINDOW_LENGTH), np.float32)
    raw_windows = bb.Windows(SAMPLE_RATE, signal=signal)
    time_stats = _configure_plugin(registry.find_plugin("preprocessor", "time-stats"))
    stft = _configure_plugin(registry.find_plugin("preprocessor", "stft"))
    fitted_stft = stft.create_instance()
    fitted_stft.fit(raw_windows)
    return bb.Windows(
        SAMPLE_RATE,
        signal=signal,
        features=transform_windows(time_stats, time_stats.create_instance(), raw_windows)[0],
        feature_names=["std-frequency", "rms", *"cdefghij"],  # ga-svdd needs the first two.
        spectrogram=transform_windows(stft, fitted_stft, raw_windows)[0],
        shaft_hz=np.full(count, 30.0),
        fault_orders={"bpfo": 3.6, "bpfi": 5.4},
    )


def _measure_preprocessor(plugin: bb.Plugin, windows: bb.Windows) -> float:
    configured = _configure_plugin(plugin)
    preprocessor = configured.create_instance()
    if plugin.tags.on_records:
        record = replace(create_record(windows.signal.reshape(2, -1)), window=WINDOW_LENGTH)
        return measure_call(lambda: preprocessor.transform(record))
    raw_windows = bb.Windows(SAMPLE_RATE, signal=windows.signal)
    fit_seconds = measure_call(lambda: preprocessor.fit(raw_windows)) if plugin.tags.learns else 0
    return fit_seconds + measure_call(
        lambda: transform_windows(configured, preprocessor, raw_windows)
    )


def _measure_detector(plugin: bb.Plugin, windows: bb.Windows) -> float:
    detector = _configure_plugin(plugin).create_instance(seed=0, device="cpu")
    fit_arguments = (windows, windows[:0]) if plugin.tags.uses_faults else (windows,)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        fit_seconds = (
            measure_call(lambda: detector.fit(*fit_arguments)) if plugin.tags.trained else 0
        )
        return fit_seconds + measure_call(lambda: detector.score(windows))


def _measure_metric(plugin: bb.Plugin, windows: bb.Windows) -> float:
    count = SCORES_PER_WINDOW * len(windows)
    scores = rng.normal(size=count)
    is_faulty = np.arange(count) > 0.8 * count
    timeline = bb.Timeline(
        alarm=scores > 1, healthy=~is_faulty, faulty=is_faulty, life_left=scores, hours_left=scores
    )
    curve = bb.Curve(np.arange(11.0), false_alarms=np.zeros(11), recall=np.linspace(0, 1, 11))
    life = bb.Life(scores, np.arange(count), faulty=is_faulty, evaluated=np.ones(count, bool))
    outcome = bb.Outcome(
        is_faulty,
        score=scores,
        alarm=scores > 1,
        timeline=timeline,
        trend=scores,
        curve=curve,
        confounder_alarm=scores > 1,
        life=life,
        lives=[life] * (len(windows) // 10),
    )
    return measure_call(lambda: plugin.factory(outcome))


def _measure_threshold(plugin: bb.Plugin, windows: bb.Windows) -> float:
    threshold = _configure_plugin(plugin).create_instance()
    scores = rng.normal(size=SCORES_PER_WINDOW * len(windows))
    calibration = scores[: len(scores) // 5]
    seconds = measure_call(lambda: threshold.limit(calibration, 99))
    if hasattr(threshold, "statistic"):
        seconds += measure_call(lambda: threshold.statistic(scores, calibration, 99))
    return seconds


def _measure_perturbation(plugin: bb.Plugin, windows: bb.Windows) -> float:
    perturbation = _configure_plugin(plugin).create_instance()
    if plugin.tags.role == "training":
        count = SCORES_PER_WINDOW * len(windows)
        return measure_call(lambda: perturbation.choose(count, count, 0.1, rng))
    samples = windows.signal.reshape(2, -1)
    signal = bb.Signal(samples, SAMPLE_RATE, WINDOW_LENGTH)
    seeding = bb.Seeding(level=-6, rms=0.5, rng=rng, stretch_rng=rng, faulty=lambda: samples)
    return measure_call(lambda: perturbation.apply(signal, seeding))


TIMERS: dict[str, Timer] = {
    "preprocessor": _measure_preprocessor,
    "detector": _measure_detector,
    "metric": _measure_metric,
    "threshold": _measure_threshold,
    "perturbation": _measure_perturbation,
}


def measure_plugins() -> None:
    """Print a table for each plugin kind, with each plugin's time at both sizes."""
    small_windows = _generate_windows(SMALL_WINDOW_COUNT)
    large_windows = _generate_windows(10 * SMALL_WINDOW_COUNT)
    for kind, timer in TIMERS.items():
        rows = []
        for plugin in registry.list_plugins(kind):
            if plugin.unavailable:
                continue
            with suppress(bb.InputError, bb.Unsuitable):  # An optional dependency may be missing.
                timer(plugin, small_windows)  # The first call includes imports and compilation.
                small_ms = 1000 * timer(plugin, small_windows)
                large_ms = 1000 * timer(plugin, large_windows)
                rows.append((plugin.name, small_ms, large_ms, large_ms / small_ms))
        print_table([kind, "small ms", "large ms", "ratio"], rows)

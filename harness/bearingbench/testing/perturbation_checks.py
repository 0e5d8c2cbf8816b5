"""Checks of perturbations: those that change signals, and those that change the training set."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bearingbench.api.errors import Unsuitable
from bearingbench.api.records import Signal
from bearingbench.api.seeding import Seeding
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.data.windows.healthy_spectrum import compute_healthy_spectrum
from bearingbench.data.windows.perturbed import apply_perturbation, choose_training_windows
from bearingbench.registry.generators import seed_everything
from bearingbench.testing import samples
from bearingbench.testing.check_context import WORKER_ADVICE, Check, CheckContext, is_close

_LEVEL_TOLERANCE_DB = 0.2
_NEGLIGIBLE_LEVEL_DB, _MAX_NEGLIGIBLE_CHANGE_DB = -100.0, -80.0
_GAIN = 40  # the signal's RMS is far from 1, so a perturbation must scale by `seeding.rms`
_TRAINING_WINDOW_COUNT, _FAULTY_WINDOW_COUNT = 200, 400


def _create_inputs(
    context: CheckContext, level_db: float | None = None, window_count: int = 1
) -> tuple[Signal, Seeding]:
    """Return the arguments of `apply` at `level_db`, by default the plugin's highest level."""
    if level_db is None:
        level_db = max(context.configured.tags.levels)
    healthy, faulty = (
        np.hstack(list(_GAIN * context.sample_data.signal[rows[:window_count]]))
        for rows in (samples.HEALTHY_ROWS, samples.FAULTY_ROWS)
    )
    seeding = Seeding(
        level=level_db,
        rms=float(healthy.std()) * 10 ** (level_db / 20),
        rng=np.random.default_rng(0),
        stretch_rng=np.random.default_rng(1),
        shaft_hz=samples.SHAFT_FREQUENCY_HZ,
        fault_orders=samples.FAULT_ORDERS,
        faulty=faulty.copy,
        healthy_spectrum=compute_healthy_spectrum([healthy]).copy,
    )
    return Signal(healthy, samples.SAMPLE_RATE_HZ, samples.WINDOW_LENGTH), seeding


def _apply_new_instance(
    configured: ConfiguredPlugin[Any], signal: Signal, seeding: Seeding
) -> np.ndarray:
    seed_everything(1)
    return apply_perturbation(configured.create_instance(), signal, seeding)


def _measure_change_db(context: CheckContext, level_db: float, window_count: int = 1) -> float:
    """Return the power of what the plugin adds at `level_db`, in dB relative to the signal."""
    signal, seeding = _create_inputs(context, level_db, window_count)
    original = signal.samples.copy()
    change = _apply_new_instance(context.configured, signal, seeding) - original.astype(float)
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(np.mean(change**2) / original.var()))


def _has_valid_output(context: CheckContext) -> bool:
    inputs = (_create_inputs(context, window_count=count) for count in (1, 3))
    return all(_apply_new_instance(context.configured, *arguments).size for arguments in inputs)


def _has_correct_level(context: CheckContext) -> bool:
    tags = context.configured.tags
    if tags.role == "nuisance":  # it need not be additive: a change of speed is not
        return _measure_change_db(context, max(tags.levels)) > -np.inf
    errors_db = [
        _measure_change_db(context, level_db, window_count) - level_db
        for level_db in (-24, 6)
        for window_count in (1, 3)
    ]
    return bool(np.abs(errors_db).max() <= _LEVEL_TOLERANCE_DB)


def _is_identity_at_negligible_level(context: CheckContext) -> bool:
    return _measure_change_db(context, _NEGLIGIBLE_LEVEL_DB) < _MAX_NEGLIGIBLE_CHANGE_DB


def _supports_minimal_input(context: CheckContext) -> bool:
    """Apply it to one channel with no speed. Any exception but `Unsuitable` fails the check."""
    signal, seeding = _create_inputs(context)
    faulty_channel = seeding.faulty()[:1]
    seeding = replace(
        seeding,
        shaft_hz=None,
        fault_orders=None,
        faulty=faulty_channel.copy,
        healthy_spectrum=seeding.healthy_spectrum()[:1].copy,
    )
    signal = replace(signal, samples=signal.samples[:1])
    with suppress(Unsuitable):
        _apply_new_instance(context.configured, signal, seeding)
    return True


def _has_unmodified_inputs(context: CheckContext) -> bool:
    signal, seeding = _create_inputs(context)
    original = signal.samples.copy()
    _apply_new_instance(context.configured, signal, seeding)
    return np.array_equal(signal.samples, original)


def _is_repeatable(context: CheckContext) -> bool:
    """A run reuses one instance for many signals, so a used one must equal a new one."""
    instance = context.configured.create_instance()
    apply_perturbation(instance, *_create_inputs(context, level_db=0, window_count=3))
    seed_everything(1)
    output = apply_perturbation(instance, *_create_inputs(context))
    return is_close(output, _apply_new_instance(context.configured, *_create_inputs(context)))


def _is_equal_in_worker(context: CheckContext) -> bool:
    configured = context.configured
    output = context.run_in_worker(_apply_new_instance, configured, *_create_inputs(context))
    return is_close(output, _apply_new_instance(configured, *_create_inputs(context)))


def _choose_windows(context: CheckContext) -> list[list[int]]:
    """Return the index lists that `choose` gives at each level that is suitable."""
    index_arrays: list[np.ndarray] = []
    for level in context.configured.tags.levels:
        with suppress(Unsuitable):
            instance, rng = context.configured.create_instance(), np.random.default_rng(0)
            index_arrays += choose_training_windows(
                instance, _TRAINING_WINDOW_COUNT, _FAULTY_WINDOW_COUNT, level, rng
            )
    return [indices.tolist() for indices in index_arrays]


PERTURBATION_CHECKS = [
    Check(
        "shape and finiteness",
        _has_valid_output,
        "apply() must return finite samples in the shape of signal.samples.",
    ),
    Check(
        "level",
        _has_correct_level,
        "Scale what is added so that its RMS, over all channels, is seeding.rms.",
    ),
    Check(
        "no trace",
        _is_identity_at_negligible_level,
        "At -100 dB the signal must be unchanged, or detectors find an artefact of the injection "
        "and not the fault. Do not centre, filter or rescale it.",
        requires=("level",),
    ),
    Check(
        "one channel and no speed",
        _supports_minimal_input,
        "shaft_hz and fault_orders may be None. Draw plausible ones, or raise bb.Unsuitable.",
    ),
    Check(
        "repeatability",
        _is_repeatable,
        "The same `seeding` gave two results. Draw from seeding.rng and seeding.stretch_rng, and "
        "keep no state on self between calls.",
    ),
    Check(
        "untouched inputs",
        _has_unmodified_inputs,
        "signal.samples is read-only in a run. Return a new array.",
    ),
    Check("travel to a worker", _is_equal_in_worker, WORKER_ADVICE, requires=("repeatability",)),
]

TRAINING_CHECKS = [
    Check(
        "positions",
        lambda context: bool(_choose_windows(context)),
        "choose() must return the indices of the training windows to keep, and of the faulty "
        "ones to add. Its `levels` are fractions, from 0 to 1.",
    ),
    Check(
        "repeatability",
        lambda context: _choose_windows(context) == _choose_windows(context),
        "The same level gave two results. Draw from `rng` alone.",
    ),
]

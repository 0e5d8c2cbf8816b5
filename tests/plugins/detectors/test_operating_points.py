"""Limits between the speeds that a detector knows."""

import numpy as np
import pytest

import bearingbench as bb
from bearingbench_plugins.detectors.drift_guard import DriftGuard
from bearingbench_plugins.detectors.operating_points import interpolate_limits


def test_limits_are_exact_at_known_speeds_and_reach_the_higher_one_halfway():
    limits = np.array([[0.0, 8], [4, 0], [4, 2]])
    actual = interpolate_limits(
        np.array([5, 10, 12.5, 15, 20, 35, 99]), np.array([10.0, 20, 40]), limits
    )
    assert actual.tolist() == [[0, 8], [0, 8], [2, 8], [4, 8], [4, 0], [4, 2], [4, 2]]


def test_single_training_speed_gives_constant_limits():
    actual = interpolate_limits(np.array([1.0, 30, 99]), np.array([30.0]), np.array([[0.1, 0.7]]))
    assert actual.tolist() == [[0.1, 0.7]] * 3


def test_drift_guard_is_continuous_and_does_not_alarm_between_training_speeds():
    def make_windows(rpm, gain=1):
        noise = np.random.default_rng(len(rpm)).normal(size=(len(rpm), 1, 2000))
        signal = gain * noise * (rpm[:, None, None] / 1000) ** 2
        return bb.Windows(20_000, signal=signal.astype(np.float32), shaft_hz=rpm / 60)

    detector = DriftGuard()
    detector.fit(make_windows(np.repeat([800.0, 1000, 1400], 40)))
    sweep = np.arange(1000.0, 1401, 10)
    assert not detector.score(make_windows(sweep)).any()
    assert detector.score(make_windows(sweep, gain=2)).all()
    below, above = (
        detector.score(make_windows(np.full(5, rpm), gain=2)) for rpm in (1199.5, 1200.5)
    )
    assert below == pytest.approx(above, abs=0.1)

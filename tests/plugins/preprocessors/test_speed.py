"""`refine-speed`, `tachometer` and `order-tracking`, against signals whose speed is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import hilbert
from support.recordings import make_noise

import bearingbench as bb
from bearingbench_plugins.datasets.sim_rolling import SimRolling
from bearingbench_plugins.preprocessors.order_tracking import OrderTracking
from bearingbench_plugins.preprocessors.refine_speed import RefineSpeed
from bearingbench_plugins.preprocessors.tachometer import Tachometer

RATE = 8000
TIME = np.arange(RATE) / RATE
RAMP_HZ = 27 + 6 * TIME
RAMP_REVOLUTIONS = 27 * TIME + 3 * TIME**2


def make_signal(samples, **metadata):
    return bb.Signal(np.atleast_2d(samples).astype(np.float32), RATE, 800, **metadata)


def make_lines(frequencies_hz, duration_seconds=1):
    time = np.arange(round(duration_seconds * RATE)) / RATE
    lines = sum(0.4 * np.sin(2 * np.pi * frequency * time) for frequency in frequencies_hz)
    return 5 + lines + make_noise(0, len(time))


def make_pulses(revolutions, pulses_per_revolution, duty=0.5):
    return 5.0 * ((revolutions * pulses_per_revolution) % 1 < duty)


def measure_speed(voltage, **metadata):
    return Tachometer().transform(make_signal(TIME, tachometer=voltage, **metadata)).shaft_hz


def find_envelope_peak(samples, sample_rate, shaft_hz):
    """Return the order, between 2.5 and 6, and the amplitude of the envelope's largest line."""
    envelope = np.abs(hilbert(np.diff(samples))) ** 2
    length = 16 * len(samples)
    tapered = (envelope - envelope.mean()) * np.hanning(len(envelope))
    amplitudes = np.abs(np.fft.rfft(tapered, length)) / envelope.mean()
    orders = np.fft.rfftfreq(length, 1 / sample_rate) / shaft_hz
    peak = np.argmax(amplitudes * (orders > 2.5) * (orders < 6))
    return orders[peak], amplitudes[peak]


@pytest.mark.parametrize(("true_hz", "duration_seconds"), [(28.8, 1), (30.9, 1), (29.37, 12)])
def test_refine_speed_finds_speed_of_shaft_harmonics(true_hz, duration_seconds):
    samples = make_lines([true_hz, 2 * true_hz, 3 * true_hz], duration_seconds)
    signal = make_signal(samples, shaft_hz=30.0)
    refined = RefineSpeed().transform(signal)
    assert refined.shaft_hz == pytest.approx(true_hz, rel=1e-3)
    assert refined.samples is signal.samples


def test_refine_speed_uses_fault_frequencies_when_shaft_has_no_lines():
    orders = {"bpfo": 7.1, "bpfi": 8.9}
    signal = make_signal(make_lines([7.1 * 29.2, 8.9 * 29.2]), shaft_hz=30.0)
    assert RefineSpeed().transform(signal).shaft_hz == 30
    refined = RefineSpeed().transform(replace(signal, fault_orders=orders))
    assert refined.shaft_hz == pytest.approx(29.2, rel=1e-3)


@pytest.mark.parametrize(
    "samples",
    [np.zeros(RATE), make_lines([29, 58, 87], 0.3), make_lines([28.35, 56.7, 85.05])],
    ids=["silent", "under 10 revolutions", "just outside the tolerance"],
)
def test_refine_speed_keeps_stated_speed_without_evidence(samples):
    assert RefineSpeed().transform(make_signal(samples, shaft_hz=30.0)).shaft_hz == 30


def test_refine_speed_rarely_changes_speed_of_pure_noise():
    signals = [make_signal(make_noise(seed, RATE), shaft_hz=30.0) for seed in range(200)]
    assert sum(RefineSpeed().transform(signal).shaft_hz != 30 for signal in signals) <= 6


@pytest.mark.parametrize("tolerance", [0, 5, float("nan")])
def test_refine_speed_rejects_tolerance_that_is_no_small_fraction(tolerance):
    with pytest.raises(bb.InputError, match=f"tolerance .* not {tolerance}"):
        RefineSpeed(tolerance)


@pytest.mark.parametrize(("pulse_count", "duty", "gain"), [(1, 0.02, 1), (10, 0.5, -0.01)])
def test_tachometer_follows_ramp_despite_noise_and_polarity(pulse_count, duty, gain):
    voltage = gain * (make_pulses(RAMP_REVOLUTIONS, pulse_count, duty) + 0.3 * make_noise(0, RATE))
    speeds_hz = measure_speed(voltage, pulses_per_revolution=pulse_count)
    np.testing.assert_allclose(speeds_hz[500:-500], RAMP_HZ[500:-500], rtol=5e-3)


def test_tachometer_bridges_missing_and_extra_pulses():
    voltage = make_pulses(30 * TIME, 1, duty=0.1)
    voltage[2600:2750] = 0
    voltage[5450:5455] = 5
    np.testing.assert_allclose(measure_speed(voltage), 30, rtol=0.01)


def test_tachometer_cancels_uneven_spacing_of_marks():
    revolutions = 30 * TIME + 0.01 * np.sin(2 * np.pi * 30 * TIME)
    speeds_hz = measure_speed(make_pulses(revolutions, 8), pulses_per_revolution=8)
    np.testing.assert_allclose(speeds_hz, 30, rtol=5e-3)


@pytest.mark.parametrize(
    ("voltage", "message"),
    [
        (np.full(RATE, 5.0), "has 0 pulse"),
        (make_noise(0, RATE), "evenly spaced"),
        (make_pulses(30 * TIME, 2), "gives 3600 rpm with pulses_per_revolution = 1"),
        (None, "must precede"),
    ],
)
def test_tachometer_refuses_signal_that_gives_no_plausible_speed(voltage, message):
    with pytest.raises(bb.Unsuitable, match=message):
        measure_speed(voltage, shaft_hz=30.0)


def test_order_tracking_turns_swept_order_into_tone_at_mean_speed():
    signal = make_signal(1 + np.sin(2 * np.pi * 80 * RAMP_REVOLUTIONS), shaft_hz=RAMP_HZ)
    tracked = OrderTracking().transform(signal)
    mean_hz = RAMP_REVOLUTIONS[-1] / TIME[-1]
    assert tracked.shaft_hz == pytest.approx(mean_hz)
    expected = 1 + np.sin(2 * np.pi * 80 * mean_hz * TIME)
    np.testing.assert_allclose(tracked.samples[0, 200:-200], expected[200:-200], atol=0.01)


def test_order_tracking_removes_frequencies_that_would_alias():
    signal = make_signal(np.sin(2 * np.pi * 3100 * TIME), shaft_hz=20 + 20 * TIME)
    assert np.abs(OrderTracking().transform(signal).samples[0, 200:-200]).max() < 0.01


def test_order_tracking_refuses_run_up_from_standstill():
    with pytest.raises(bb.Unsuitable, match="under half of its mean"):
        OrderTracking().transform(make_signal(TIME, shaft_hz=1 + 40 * TIME))


@pytest.mark.parametrize(("pulse_count", "speed_ramp"), [(1, 0.2), (10, -0.2)])
def test_order_tracking_recovers_simulated_fault_order_under_ramp(pulse_count, speed_ramp):
    dataset = SimRolling(
        bearings=2,
        snapshots=20,
        samples=25_600,
        speed_ramp=speed_ramp,
        pulses_per_revolution=pulse_count,
    )
    records = list(dataset.records())
    diameter_ratio = 7.94 / 39.04
    expected_orders = 4.5 * (1 - diameter_ratio), 4.5 * (1 + diameter_ratio)
    for record, expected_order in zip(records[19::20], expected_orders, strict=True):
        rows = record.signal()
        signal = bb.Signal(
            rows[:2], 25_600, 2560, tachometer=rows[2], pulses_per_revolution=pulse_count
        )
        tracked = OrderTracking().transform(Tachometer().transform(signal))
        order, amplitude = find_envelope_peak(tracked.samples[0], 25_600, tracked.shaft_hz)
        _, untracked_amplitude = find_envelope_peak(rows[0], 25_600, record.shaft_hz)
        assert order == pytest.approx(expected_order, rel=0.005)
        assert amplitude > 2 * untracked_amplitude


def test_sim_rolling_tachometer_pulses_at_exact_angles_and_leaves_vibration_unchanged():
    parameters = {"bearings": 1, "snapshots": 1, "samples": 25_600, "speed_ramp": 0.2}
    (plain,) = SimRolling(**parameters).records()
    (record,) = SimRolling(**parameters, pulses_per_revolution=4).records()
    np.testing.assert_array_equal(record.signal()[:2], plain.signal())
    times = np.flatnonzero(np.diff(record.signal()[2]) > 0) / 25_600
    np.testing.assert_allclose(np.diff(27 * times + 3 * times**2), 1 / 4, atol=2e-3)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("bearings", 0),
        ("samples", 1),
        ("sample_rate", 0),
        ("fault_rise", -1),
        ("seed", -1),
        ("speed_ramp", 20),
        ("drift", float("nan")),
        ("pulses_per_revolution", 1000),
    ],
)
def test_sim_rolling_rejects_parameter_out_of_range(name, value):
    with pytest.raises(bb.InputError, match=f"{name} must be .* not {value}"):
        SimRolling(**{name: value})

"""Preprocessors and plain detectors against SciPy and textbook formulas."""

import numpy as np
import pytest
from scipy import signal, stats
from sklearn.covariance import LedoitWolf

import bearingbench as bb
from bearingbench_plugins.datasets.sim_rolling import SimRolling
from bearingbench_plugins.detectors.baselines import levels, vibration
from bearingbench_plugins.detectors.drift_guard import DriftGuard
from bearingbench_plugins.preprocessors.bands import BandEnergy, Envelope, compute_envelope_spectrum
from bearingbench_plugins.preprocessors.statistics import Statistics
from bearingbench_plugins.preprocessors.time_stats import TimeStats

SAMPLE_RATE = 25_600
TIME = np.arange(2560) / SAMPLE_RATE
SIGNAL = np.random.default_rng(0).gamma(2, size=(40, 2, 2560)).astype(np.float32).astype(float)


def make_windows(array, **fields):
    return bb.Windows(SAMPLE_RATE, signal=np.asarray(array, np.float32), **fields)


def assert_features(actual, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=2e-4, atol=1e-6, err_msg=name)


def test_time_stats_rms_and_kurtosis_match_scipy():
    rms, peak = np.sqrt((SIGNAL**2).mean(-1)), np.abs(SIGNAL).max(-1)
    expected = {"rms": rms, "peak": peak, "crest": peak / rms}
    expected |= {
        "kurtosis": stats.kurtosis(SIGNAL, -1, fisher=False),
        "skewness": stats.skew(SIGNAL, -1),
    }
    assert_features(TimeStats().transform(make_windows(SIGNAL)), expected)
    assert levels.Rms().score(make_windows(SIGNAL)) == pytest.approx(
        np.sqrt(SIGNAL.var(-1).mean(1))
    )
    assert levels.Kurtosis().score(make_windows(SIGNAL)) == pytest.approx(
        expected["kurtosis"].max(1)
    )


def test_statistics_match_their_definitions():
    actual = Statistics().transform(make_windows(SIGNAL))
    amplitude = np.abs(np.fft.rfft(SIGNAL))[..., 1:] / 1280
    hz = np.fft.rfftfreq(2560, 1 / SAMPLE_RATE)[1:]

    def compute_weighted_mean(values):
        return (values * amplitude).sum(-1) / amplitude.sum(-1)

    offset = hz - compute_weighted_mean(hz)[..., None]
    std_hz = np.sqrt(compute_weighted_mean(offset**2))
    expected = {
        "std": SIGNAL.std(-1),
        "peak-to-peak": np.ptp(SIGNAL, axis=-1),
        "clearance": SIGNAL.max(-1) / np.sqrt(SIGNAL).mean(-1) ** 2,
        "mobility": np.sqrt((np.diff(SIGNAL) ** 2).mean(-1)) / SIGNAL.std(-1),
        "spectrum-kurtosis": stats.kurtosis(amplitude, -1, fisher=False),
        "centroid": compute_weighted_mean(hz),
        "std-frequency": std_hz,
        "frequency-skewness": compute_weighted_mean(offset**3) / std_hz**3,
        "frequency-kurtosis": compute_weighted_mean(offset**4) / std_hz**4,
        "entropy": stats.entropy(amplitude, axis=-1) / np.log(1280),
        "flatness": stats.gmean(amplitude, -1) / amplitude.mean(-1),
    }
    assert len(actual) == 35
    assert_features(actual, expected)


def test_band_energy_matches_the_periodogram():
    power = (
        signal.periodogram(SIGNAL, scaling="spectrum")[1][..., 1:].reshape(40, 2, 16, -1).sum(-1)
    )
    expected = {f"band{k + 1}": np.log10(power[..., k]) for k in range(16)}
    assert_features(BandEnergy().transform(make_windows(SIGNAL)), expected)


def test_envelope_finds_the_modulation_of_a_carrier():
    modulated = (1 + 0.5 * np.cos(2 * np.pi * 160 * TIME)) * np.sin(2 * np.pi * 5000 * TIME)
    modulated_windows = make_windows([[modulated + 9 * np.sin(2 * np.pi * 50 * TIME)]])
    expected = signal.periodogram(np.abs(signal.hilbert(modulated)), scaling="spectrum")[1][1:]
    assert compute_envelope_spectrum(modulated_windows, None, None)[0, 0] == pytest.approx(
        expected, abs=1e-5
    )
    assert Envelope().transform(modulated_windows)["envelope2"].item() == pytest.approx(
        np.log10(0.125), abs=1e-4
    )
    for order, amplitude in ((160 / 30, np.sqrt(0.125)), (7.7, 0)):
        with_orders = make_windows(
            modulated_windows.signal, shaft_hz=np.array([30.0]), fault_orders={"bpfo": order}
        )
        assert vibration.EnvelopePeaks().score(with_orders) == pytest.approx([amplitude], abs=1e-3)


def test_neses_matches_scipy():
    squared = np.abs(signal.hilbert(signal.detrend(SIGNAL, type="constant"))) ** 2
    lines = signal.periodogram(squared)[1][..., 1:]
    negentropy = np.log(1280) - stats.entropy(lines, axis=-1)
    assert levels.Neses().score(make_windows(SIGNAL)) == pytest.approx(negentropy.max(1), rel=1e-4)


def test_spectral_kurtosis_matches_scipy_stft():
    peaks = []
    for size in (16, 32, 64, 128):
        stft = signal.stft(signal.detrend(SIGNAL, type="constant"), nperseg=size, boundary=None)[2]
        power = np.abs(stft[:, :, 1:-1]) ** 2
        peaks.append(((power**2).mean(-1) / power.mean(-1) ** 2 - 2).max((1, 2)))
    assert vibration.SpectralKurtosis().score(make_windows(SIGNAL)) == pytest.approx(
        np.max(peaks, 0), rel=1e-3
    )


def test_mahalanobis_matches_scikit_learn():
    detector = vibration.Mahalanobis(bands=4)
    detector.fit(make_windows(SIGNAL[:30]))
    logs = np.log10(signal.periodogram(SIGNAL)[1][..., 1:].reshape(40, 8, -1).sum(-1))
    expected = np.sqrt(LedoitWolf().fit(logs[:30]).mahalanobis(logs[30:]))
    assert detector.score(make_windows(SIGNAL[30:])) == pytest.approx(expected, rel=1e-3)


def test_fault_orders_of_the_6205_bearing_match_those_that_cwru_publishes():
    actual = bb.compute_fault_orders(9, 0.3126, 1.537)
    actual["bsf"] *= 2
    assert actual == pytest.approx(
        {"bpfo": 3.5848, "bpfi": 5.4152, "bsf": 4.7135, "ftf": 0.39828}, rel=1e-3
    )


def test_rolling_simulator_has_its_envelope_peak_at_the_fault_frequency():
    for record in list(SimRolling(bearings=2, snapshots=50, samples=SAMPLE_RATE).records())[49::50]:
        lines = compute_envelope_spectrum(make_windows([record.signal()]), None, None)[0, 0]
        order = record.fault_orders[{"outer-race": "bpfo", "inner-race": "bpfi"}[record.state]]
        hz = order * record.shaft_hz
        assert lines[: int(1.5 * hz)].argmax() + 1 == pytest.approx(hz, abs=1.5)


def test_drift_guard_finds_a_periodic_fault_that_raises_rms_by_under_5_percent():
    dataset = {"use": "sim-rolling", "fault_rise": 0.045, "seed": 7}
    benchmark = {"datasets": [dataset], "detectors": ["drift-guard"], "metrics": ["detected"]}
    leaderboard = bb.run(benchmark, report=False, debug=True).leaderboard
    assert (leaderboard["detected"][0], leaderboard["fpr"][0]) == pytest.approx((1, 0), abs=0.005)
    last = [list(SimRolling(seed=7, fault_rise=rise).records())[590:600] for rise in (0.045, 0)]
    faulty, healthy = (np.std([record.signal() for record in records]) for records in last)
    assert 1.03 < faulty / healthy < 1.05


def test_drift_guard_ignores_decreases_and_isolated_spikes_but_not_rises():
    noise = np.random.default_rng(1).normal(size=(240, 2, 2560))
    detector, healthy = DriftGuard(), noise[200:]
    detector.fit(make_windows(noise[:200]))
    spiked = healthy.copy()
    spiked[:, :, 900] += 80
    alarm_rates = [
        (detector.score(make_windows(x)) > 0).mean()
        for x in (healthy, healthy / 3, spiked, healthy * 1.6)
    ]
    assert alarm_rates == pytest.approx([0, 0, 0, 1], abs=0.03)


def test_drift_guard_has_a_baseline_for_each_speed():
    noise = np.random.default_rng(2).normal(size=(100, 1, 2560))
    speeds = np.repeat([10.0, 20.0], 40)
    detector = DriftGuard()
    detector.fit(make_windows(noise[:80] * speeds[:, None, None], shaft_hz=speeds))
    for speed, expected_rate in ((10.0, 1), (20.0, 0)):
        scores = detector.score(make_windows(noise[80:] * 20, shaft_hz=np.full(20, speed)))
        assert (scores > 0).mean() == expected_rate


def test_drift_guard_scores_windows_of_576_samples_and_refuses_shorter_ones():
    detector = DriftGuard()
    detector.fit(make_windows(SIGNAL[..., :576]))
    assert detector.score(make_windows(3 * SIGNAL[..., :576])).all()
    with pytest.raises(bb.Unsuitable, match="576 samples or more, and these have 575"):
        detector.fit(make_windows(SIGNAL[..., :575]))

"""The built-in perturbations against their definitions."""

import numpy as np
import pytest
from scipy import signal as scipy_signal
from scipy import stats

import bearingbench as bb
from bearingbench_plugins.perturbations import (
    Contamination,
    Fewer,
    Gain,
    Impacts,
    Noise,
    Speed,
    Spike,
    Tone,
    Transplant,
    Wear,
)

SAMPLE_RATE = 25_600
SHAFT_HZ = 30.0
FAULT_ORDERS = {"bpfo": 5.61, "bpfi": 7.39, "bsf": 3.59, "ftf": 0.43}
KINEMATICS = {"shaft_hz": SHAFT_HZ, "fault_orders": FAULT_ORDERS}
ADDITIVE_PLUGINS = [Impacts, Wear, Transplant, Spike, Tone, Noise]


def make_noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def apply_perturbation(
    plugin, samples, level=0, seed=0, segment_seed=0, window=2560, rate=SAMPLE_RATE, **metadata
):
    metadata.setdefault("faulty", lambda: 7 * make_noise(samples.shape, seed + 1) + 50)
    metadata.setdefault("healthy_spectrum", lambda: np.ones((len(samples), 257)))
    seeding = bb.Seeding(
        level=level,
        rms=10 ** (level / 20),
        rng=np.random.default_rng([1, seed]),
        stretch_rng=np.random.default_rng([2, segment_seed]),
        **metadata,
    )
    samples.flags.writeable = False
    return plugin().apply(bb.Signal(samples, rate, window), seeding)


def compute_addition(plugin, length, **settings):
    """Return what `plugin` adds to two channels of `length` zeros."""
    return apply_perturbation(plugin, np.zeros((2, length), np.float32), **settings).astype(float)


def compute_level_db(samples, axis=None):
    return 10 * np.log10(np.mean(np.square(samples, dtype=float), axis))


def compute_spectrum(samples, segment_length=2560):
    return scipy_signal.welch(samples, SAMPLE_RATE, nperseg=segment_length)


def compute_envelope_spectrum(samples):
    return compute_spectrum(np.abs(scipy_signal.hilbert(samples)), SAMPLE_RATE // 2)


def find_peak_frequency(frequencies, power):
    return frequencies[power.argmax()]


def choose_windows(plugin, level):
    return plugin().choose(healthy=180, faulty=60, level=level, rng=np.random.default_rng(0))


@pytest.mark.parametrize("plugin", ADDITIVE_PLUGINS)
def test_addition_has_requested_level(plugin):
    for length in (5, 64, 2560, 30_011):
        samples = make_noise((2, length)) + 3
        for seed, level in enumerate(range(-24, 7, 3)):
            metadata = {"shaft_hz": [None, 0.5, SHAFT_HZ][seed % 3], "fault_orders": FAULT_ORDERS}
            result = apply_perturbation(plugin, samples, level, seed, seed, **metadata)
            assert (result.shape, result.dtype) == (samples.shape, samples.dtype)
            assert compute_level_db(result - samples) == pytest.approx(level, abs=0.01)


@pytest.mark.parametrize("plugin", ADDITIVE_PLUGINS)
def test_addition_scales_with_level_and_changes_with_seed(plugin):
    addition = compute_addition(plugin, 2560)
    attenuated = compute_addition(plugin, 2560, level=-20)
    np.testing.assert_allclose(attenuated * 10, addition, rtol=0, atol=1e-4)
    assert not np.allclose(compute_addition(plugin, 2560, seed=1), addition, atol=0.01)


@pytest.mark.parametrize("plugin", [*ADDITIVE_PLUGINS, Gain, Speed])
@pytest.mark.parametrize("length", [2560, 256_000])
def test_perturbation_at_minus_100_db_is_negligible(plugin, length):
    samples = make_noise((2, length)) + 3
    difference = apply_perturbation(plugin, samples, level=-100) - samples
    assert compute_level_db(difference + 1e-12) < -99.9


@pytest.mark.parametrize(
    ("fault_type", "impacts_per_cycle", "modulation_order"),
    [("bpfo", 1, None), ("bpfi", 1, 1), ("bsf", 2, FAULT_ORDERS["ftf"])],
)
@pytest.mark.parametrize("seed", range(4))
def test_impacts_envelope_peaks_at_fault_frequency(
    fault_type, impacts_per_cycle, modulation_order, seed
):
    impacts = compute_addition(
        Impacts,
        4 * SAMPLE_RATE,
        seed=seed,
        segment_seed=seed,
        shaft_hz=SHAFT_HZ,
        fault_orders={fault_type.upper(): FAULT_ORDERS[fault_type], "ftf": FAULT_ORDERS["ftf"]},
    )
    frequencies, power = compute_envelope_spectrum(impacts[0])
    expected_hz = impacts_per_cycle * FAULT_ORDERS[fault_type] * SHAFT_HZ
    assert find_peak_frequency(frequencies, power) == pytest.approx(expected_hz, rel=0.017)
    is_low = frequencies < 100
    if modulation_order:
        modulation_hz = find_peak_frequency(frequencies[is_low], power[is_low])
        assert modulation_hz == pytest.approx(modulation_order * SHAFT_HZ, abs=2)
    assert (power[is_low].max() > power.max() / 50) == bool(modulation_order)


def test_impacts_keep_fault_type_and_resonance_within_segment():
    orders = np.empty((16, 2))
    resonances = np.empty((16, 2))
    for segment, snapshot in np.ndindex(16, 2):
        impacts = compute_addition(
            Impacts, SAMPLE_RATE, seed=2 * segment + snapshot, segment_seed=segment, **KINEMATICS
        )[0]
        impact_hz = find_peak_frequency(*compute_envelope_spectrum(impacts))
        resonance_hz = find_peak_frequency(*compute_spectrum(impacts, 128))
        orders[segment, snapshot] = impact_hz / SHAFT_HZ
        resonances[segment, snapshot] = resonance_hz / SAMPLE_RATE
    assert orders[:, 0] == pytest.approx(orders[:, 1], rel=0.03)
    assert resonances[:, 0] == pytest.approx(resonances[:, 1], abs=0.01)
    assert orders[:, 0].min() < 6 < 7 < orders[:, 0].max()
    assert 0.07 < resonances[:, 0].min() < 0.15 < 0.33 < resonances[:, 0].max() < 0.41


@pytest.mark.parametrize("segment_seed", range(6))
def test_impacts_have_plausible_frequency_when_kinematics_are_unknown(segment_seed):
    def measure_impact_frequency(**settings):
        impacts = compute_addition(Impacts, SAMPLE_RATE, segment_seed=segment_seed, **settings)
        return find_peak_frequency(*compute_envelope_spectrum(impacts[0]))

    impact_hz = measure_impact_frequency()
    assert 35 < impact_hz < 620
    assert measure_impact_frequency(seed=1) == pytest.approx(impact_hz, rel=0.04)
    assert 2.4 < measure_impact_frequency(shaft_hz=SHAFT_HZ) / SHAFT_HZ < 10.4
    low_rate_impacts = compute_addition(Impacts, 500, segment_seed=segment_seed, rate=100)
    assert compute_level_db(low_rate_impacts) == pytest.approx(0, abs=0.01)


def test_impacts_above_nyquist_frequency_are_unsuitable():
    with pytest.raises(bb.Unsuitable, match="above the Nyquist frequency at 200 samples/s"):
        compute_addition(Impacts, 500, rate=200, **KINEMATICS)


def test_transplant_of_constant_signal_is_unsuitable():
    with pytest.raises(bb.Unsuitable, match="silent"):
        compute_addition(Transplant, 500, faulty=lambda: np.ones((2, 500)))


@pytest.mark.parametrize("segment_seed", range(4))
def test_wear_is_gaussian_noise_in_one_broad_band(segment_seed):
    band_edges = []
    for seed in range(2):
        wear = compute_addition(Wear, 2 * SAMPLE_RATE, seed=seed, segment_seed=segment_seed)[0]
        assert stats.kurtosis(wear) == pytest.approx(0, abs=0.15)
        frequencies, power = compute_spectrum(wear, 512)
        band = frequencies[power > power.max() / 10] / SAMPLE_RATE
        assert 0.045 < band[0] < band[-1] < 0.455
        assert 0.095 < np.ptp(band) < 0.205
        assert np.diff(band).max() == pytest.approx(1 / 512)
        band_edges.append(band[[0, -1]])
    assert band_edges[0] == pytest.approx(band_edges[1], abs=0.003)


def test_transplant_adds_source_signal_without_its_mean():
    source = make_noise((2, 2560)) * [[1], [4]] + [[9], [-2]]
    expected = source - source.mean(axis=1, keepdims=True)
    addition = compute_addition(Transplant, 2560, faulty=lambda: source)
    np.testing.assert_allclose(addition, expected / expected.std(), rtol=0, atol=1e-5)


def test_spike_occurs_once_per_window_at_full_level():
    windows = compute_addition(Spike, 50 * 256, window=256).reshape(2, 50, 256)
    assert compute_level_db(windows, axis=(0, 2)) == pytest.approx(0, abs=0.01)
    spike_indices = np.array([np.flatnonzero(window) for window in windows[0]])
    assert (np.ptp(spike_indices, axis=1) == 7).all()
    assert len(set(spike_indices[:, 0])) > 30


def test_tone_is_one_spectral_line_with_constant_frequency():
    peak_frequencies = []
    for seed in range(2):
        tone = compute_addition(Tone, 400_000, seed=seed)[0, -2560:]
        frequencies, power = compute_spectrum(tone)
        peak_hz = find_peak_frequency(frequencies, power)
        assert 0.15 <= peak_hz / SAMPLE_RATE <= 0.4
        assert power[np.abs(frequencies - peak_hz) < 50].sum() > 0.9999 * power.sum()
        peak_frequencies.append(peak_hz)
    assert peak_frequencies[0] == peak_frequencies[1]


def test_gain_scales_deviation_and_keeps_mean():
    samples = make_noise((2, 2560)) + np.float32([[5], [-1]])
    result = apply_perturbation(Gain, samples, level=-20)
    assert result.std(axis=1) == pytest.approx(1.1 * samples.std(axis=1), rel=1e-5)
    assert result.mean(axis=1) == pytest.approx(samples.mean(axis=1), rel=1e-5)


def test_speed_scales_frequencies_without_discontinuity():
    def compute_tones(time):
        return np.sin(2 * np.pi * 333 * time + 1) + np.sin(2 * np.pi * 4003 * time) / 10

    time = np.arange(2560) / SAMPLE_RATE
    samples = np.float32([compute_tones(time) + 5])
    result = apply_perturbation(Speed, samples, level=-20)
    assert (result.shape, result.dtype) == (samples.shape, samples.dtype)
    assert result.mean() == pytest.approx(samples.mean())
    assert result[0, :2300] == pytest.approx(compute_tones(1.1 * time[:2300]) + 5, abs=0.03)
    assert np.abs(np.diff(result)).max() < 1.5 * np.abs(np.diff(samples)).max()


def test_speed_keeps_white_noise_level_in_every_band():
    def compute_band_powers(samples):
        return scipy_signal.periodogram(samples.reshape(-1, 32), window="hann")[1].mean(axis=0)

    samples = make_noise((1, 256_000))
    result = apply_perturbation(Speed, samples, level=-34)
    expected = compute_band_powers(samples) / 1.02
    assert compute_band_powers(result) == pytest.approx(expected, rel=0.05)


def test_fewer_keeps_sorted_nested_subsets():
    subsets = [choose_windows(Fewer, level)[0].tolist() for level in (0.001, 0.1, 0.5, 1)]
    assert [len(subset) for subset in subsets] == [1, 18, 90, 180]
    assert set(subsets[0]) < set(subsets[1]) < set(subsets[2]) < set(subsets[3])
    assert subsets[3] == list(range(180))
    assert len(choose_windows(Fewer, 0.5)[1]) == 0


def test_contamination_adds_nested_subsets_of_faulty_windows():
    choices = [choose_windows(Contamination, level) for level in (0, 0.001, 0.1)]
    assert all(healthy.tolist() == list(range(180)) for healthy, _ in choices)
    subsets = [faulty for _, faulty in choices]
    assert [len(subset) for subset in subsets] == [0, 1, 20]
    assert set(subsets[1]) < set(subsets[2]) < set(range(60))


def test_contamination_with_over_half_of_faulty_windows_is_unsuitable():
    with pytest.raises(bb.Unsuitable, match="45 of the 60"):
        choose_windows(Contamination, 0.2)


@pytest.mark.parametrize("plugin", [Fewer, Contamination])
@pytest.mark.parametrize("level", [-6, 10])
def test_training_perturbation_rejects_level_that_is_not_a_fraction(plugin, level):
    with pytest.raises(bb.InputError, match="fractions"):
        choose_windows(plugin, level)

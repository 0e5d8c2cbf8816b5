"""spectral-fusion on synthetic signals whose faults, nuisances and scatter are known."""

import numpy as np
import pytest
from scipy.signal import lfilter

import bearingbench as bb
from bearingbench_plugins.detectors.spectral_fusion.detector import SpectralFusion
from bearingbench_plugins.detectors.spectral_fusion.scatter import OperatingPoints

SAMPLE_RATE, LENGTH, SHAFT_HZ = 16_000, 8000, 30.0
TIME = np.arange(LENGTH) / SAMPLE_RATE
ORDERS = {"BPFO": 3.6, "BPFI": 5.4, "BSF": 2.35, "FTF": 0.4}
METADATA = {"shaft_hz": SHAFT_HZ, "fault_orders": ORDERS}


def make_noise(count=10, seed=1, channels=2):
    return np.random.default_rng(seed).normal(size=(count, channels, LENGTH))


def make_impacts(order, level_db):
    """Return impacts that excite a resonance at 5 kHz."""
    force = np.diff(np.floor(TIME * order * SHAFT_HZ + 0.5), prepend=0)
    response = lfilter([1], [1, -1.8 * np.cos(2 * np.pi * 5000 / SAMPLE_RATE), 0.81], force)
    return response / response.std() * 10 ** (level_db / 20)


def tilt_spectrum(signal, tilt_db):
    """Scale each window's spectrum from `-tilt_db` at 0 Hz to `tilt_db` at Nyquist."""
    gains_db = np.multiply.outer(tilt_db, np.linspace(-1, 1, LENGTH // 2 + 1))[..., None, :]
    return np.fft.irfft(np.fft.rfft(signal) * 10 ** (gains_db / 20))


def make_windows(signal, shaft_hz=None, **metadata):
    speeds = None if shaft_hz is None else np.broadcast_to(shaft_hz, len(signal))
    return bb.Windows(SAMPLE_RATE, signal=np.float32(signal), shaft_hz=speeds, **metadata)


def fit_detector(signal=None, parameters=None, **metadata):
    detector = SpectralFusion(**parameters or {})
    detector.fit(make_windows(make_noise(24, seed=0) if signal is None else signal, **metadata))
    return detector


@pytest.fixture(scope="module")
def detector():
    return fit_detector(**METADATA)


@pytest.mark.parametrize(
    ("metadata", "detail"),
    [(METADATA, "BPFI"), ({"shaft_hz": SHAFT_HZ}, "near order 5."), ({}, "near 1")],
)
def test_weak_impacts_off_the_stated_speed_alarm_and_are_located(metadata, detail):
    detector = fit_detector(**metadata)
    signal = make_noise()
    assert detector.score(make_windows(signal, **metadata)).max() < 1
    signal[:, 1] += make_impacts(5.4 * 0.975, -8)
    assert detector.score(make_windows(signal, **metadata)).min() > 1
    first = detector.explain_score(make_windows(signal[:1], **metadata))[0]
    assert (first.indicator, first.channel, first.band_hz) == ("periodicity", 1, (4000, 6000))
    assert first.detail.startswith(detail)


def test_score_is_continuous_and_rises_with_the_fault(detector):
    assert len(set(detector.score(make_windows(make_noise(), **METADATA)))) == 10
    signal = [make_noise(1)[0] + make_impacts(3.6, level_db) for level_db in range(-12, 37, 6)]
    assert (np.diff(detector.score(make_windows(signal, **METADATA))) > 0).all()


def test_score_is_the_fusion_of_the_explained_indicators(detector):
    window = make_windows(make_noise(1) + make_impacts(3.6, 3), **METADATA)
    values = np.array([attribution.value for attribution in detector.explain_score(window)])
    assert (values > 1).sum() > 1
    assert detector.score(window)[0] == pytest.approx(1 + (values[values > 1] - 1).sum())


def test_narrow_band_of_noise_is_attributed_to_its_band(detector):
    spectrum = np.fft.rfft(make_noise(1))
    spectrum[0, 0, 1250:1500] *= 3
    first = detector.explain_score(make_windows(np.fft.irfft(spectrum), **METADATA))[0]
    assert first == bb.Attribution("spectrum", first.value, 0, (2500, 3000), "increase")
    assert first.value > 1


@pytest.mark.parametrize("nuisance", ["spike", "tone", "gain", "offset"])
def test_nuisance_gives_no_alarm(detector, nuisance):
    signal = make_noise()
    signal[..., 3000] += 80 * (nuisance == "spike")
    signal += np.sin(2 * np.pi * 3217 * TIME) * (nuisance == "tone")
    signal = signal * (1.12 if nuisance == "gain" else 1) + 100 * (nuisance == "offset")
    assert detector.score(make_windows(signal, **METADATA)).max() < 1


def test_periodicity_alone_ignores_a_level_rise_and_detects_impacts():
    detector = fit_detector(parameters={"indicators": ("periodicity",)}, **METADATA)
    assert detector.score(make_windows(5 * make_noise(), **METADATA)).max() < 1
    assert detector.score(make_windows(make_noise() + make_impacts(3.6, -8), **METADATA)).min() > 1


def test_periodicity_in_training_gives_no_alarm():
    impacts = make_impacts(3.6, -6)
    detector = fit_detector(make_noise(24, 0) + impacts, **METADATA)
    assert detector.score(make_windows(make_noise() + impacts, **METADATA)).max() < 1


@pytest.mark.parametrize("piece_count", [1, 4])
def test_drift_between_files_widens_the_tolerance_of_one_reference(piece_count):
    run = np.arange(12).repeat(piece_count)
    train = make_noise(len(run), 0, channels=1)
    drifting = fit_detector(tilt_spectrum(train, run / 4 - 1.4), run=run)
    steady = fit_detector(train, run=run)
    later = make_windows(tilt_spectrum(make_noise(channels=1), 2.5))
    assert drifting.score(later).max() < 1 < steady.score(later).min()
    assert len(drifting.get_state()["baseline"]["references"]["bands"]) == 1


def test_correlated_noise_of_all_bands_gives_few_alarms():
    tilts_db = np.random.default_rng(0).normal(0, 4, 80)
    signal = tilt_spectrum(make_noise(80, channels=1), tilts_db)
    detector = fit_detector(signal[:40], {"indicators": ("spectrum",), "drift_factor": 0})
    assert (detector.score(make_windows(signal[40:])) > 1).sum() <= 1


def test_each_condition_has_its_own_reference():
    condition = np.arange(24) // 12
    train = tilt_spectrum(make_noise(24, 0), 6.0 * condition)
    detector = fit_detector(train, condition=condition)
    scores = detector.score(make_windows(tilt_spectrum(make_noise(3), np.array([0, 6, 3]))))
    assert (scores > 1).tolist() == [False, False, True]
    pooled = fit_detector(train, {"ignore": ("condition",)}, condition=condition)
    assert pooled.score(make_windows(tilt_spectrum(make_noise(), 3))).max() < 1


def test_higher_speed_explains_a_rise_with_its_square_and_no_more(detector):
    def score_at_speed(gain, shaft_hz):
        return detector.score(make_windows(gain * make_noise(), shaft_hz, fault_orders=ORDERS))

    assert score_at_speed(1.3**2, 1.3 * SHAFT_HZ).max() < 1
    assert score_at_speed(1.3**2, SHAFT_HZ).min() > 1
    assert score_at_speed(2 * 1.3**2, 1.3 * SHAFT_HZ).min() > 1


@pytest.mark.parametrize("metadata", [{"shaft_hz": SHAFT_HZ, "fault_orders": {"bpfo": 7.1}}, {}])
def test_other_metadata_than_in_training_still_separates_a_fault(detector, metadata):
    signal = np.concatenate([make_noise(3), make_noise(3) + make_impacts(7.1, -6)])
    assert (detector.score(make_windows(signal, **metadata)) > 1).tolist() == [0, 0, 0, 1, 1, 1]


def test_periodicity_at_a_low_speed_does_not_depend_on_rounding():
    metadata = {"shaft_hz": 3.0, "fault_orders": ORDERS}
    detector = fit_detector(parameters={"indicators": ("periodicity",)}, **metadata)
    expected = detector.score(make_windows(make_noise(), **metadata))
    actual = detector.score(make_windows(1.001 * make_noise(), **metadata))
    assert actual == pytest.approx(expected, abs=1e-4)


def test_silent_channel_gives_finite_scores():
    signal = make_noise(8) * [[1], [0]]
    assert fit_detector(signal).score(make_windows(signal)).max() < 1


def test_noise_and_drift_estimates_match_the_simulated_values():
    rng = np.random.default_rng(0)
    run = np.arange(2000).repeat(3)
    trend = np.linspace(0, 2 * 12**0.5, len(run))
    values = rng.normal(0, 0.6, len(run)) + rng.normal(0, 0.8, 2000)[run] + trend
    points = OperatingPoints(bb.Windows(1, signal=values, run=run))
    assert points.estimate_noise(values) == pytest.approx(1, rel=0.05)
    assert points.estimate_drift(values) == pytest.approx(2, rel=0.05)


def test_operating_points_join_close_speeds_and_pool_single_window_conditions():
    shaft_hz = np.array([24.6, 40, 25.2, 24.9, 40.5, 25.0])
    points = OperatingPoints(
        bb.Windows(1, signal=shaft_hz, shaft_hz=shaft_hz, condition=np.arange(6))
    )
    assert [rows.tolist() for rows in points.groups] == [[0, 2, 3, 5], [1, 4]]


@pytest.mark.parametrize(
    ("signal", "message"),
    [(make_noise(1), "2 training windows"), (make_noise()[..., :511], "512 samples")],
)
def test_too_little_training_data_is_unsuitable(signal, message):
    with pytest.raises(bb.Unsuitable, match=message):
        fit_detector(signal)


@pytest.mark.parametrize("parameters", [{"indicators": ()}, {"drift_factor": -1}])
def test_invalid_parameter_is_named(parameters):
    with pytest.raises(bb.InputError, match=next(iter(parameters))):
        SpectralFusion(**parameters)


def test_run_passes_the_conditions_of_a_directory_to_fit(project):
    directory = project.directory / "rig"
    directory.mkdir()
    for index, signal in enumerate(tilt_spectrum(make_noise(20), 6.0 * (np.arange(20) // 10))):
        np.save(directory / f"{index}.npy", signal.T)

    def run_with_conditions(conditions):
        rows = [f"{index}.npy,healthy,{name}" for index, name in enumerate(conditions)]
        project.write_file("rig/manifest.csv", "\n".join(["path,label,condition", *rows]))
        dataset = {"use": "recordings", "path": "rig", "sample_rate": SAMPLE_RATE}
        pooled = {"use": "spectral-fusion", "ignore": ["condition"], "as": "pooled"}
        benchmark = {"datasets": [dataset], "detectors": ["spectral-fusion", pooled]}
        scores = bb.run(benchmark, report=False, debug=True).scores_of(role="evaluation")
        return [rows.score.tolist() for _, rows in scores.groupby("detector", observed=True)]

    first, second = run_with_conditions("a" * 10 + "b" * 10)
    assert first != second
    first, second = run_with_conditions("a" * 20)
    assert first == second

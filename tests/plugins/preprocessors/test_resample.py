"""Resampling removes all information about a record's original sample rate."""

import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

import bearingbench as bb
from bearingbench_plugins.preprocessors.resample import Resample


@pytest.mark.parametrize(("rate", "stopband_hz"), [(48_000, 9000), (48_000, 5000), (12_000, 5000)])
def test_resample_keeps_passband_tones_and_removes_stopband_tone(rate, stopband_hz):
    time = np.arange(rate) / rate
    passband = 5 + np.sin(2 * np.pi * 1000 * time) + np.sin(2 * np.pi * 4000 * time)
    samples = passband + np.sin(2 * np.pi * stopband_hz * time)
    result = Resample(12_000).transform(bb.Signal(samples[None], rate, rate // 10))
    assert (result.sample_rate, result.window) == (12_000, 1200)
    expected = passband[:: rate // 12_000]
    np.testing.assert_allclose(result.samples[0, 300:-300], expected[300:-300], rtol=0, atol=1e-3)


def test_resample_keeps_complete_window_when_record_is_one_window():
    rng = np.random.default_rng(0)
    for rate, length in zip(rng.integers(1000, 9000, 50), rng.integers(80, 400, 50), strict=True):
        samples = rng.normal(size=(2, length)).astype(np.float32)
        result = Resample(1000).transform(bb.Signal(samples, float(rate), int(length)))
        assert result.samples.shape == (2, round(length * (1000 / rate)))
        assert result.samples.shape[1] >= result.window


def test_resample_rejects_upsampling():
    with pytest.raises(bb.Unsuitable, match="above a record's 8000 Hz"):
        Resample(12_000).transform(bb.Signal(np.ones((1, 800)), 8000, 80))


@pytest.mark.parametrize("has_anti_aliasing", [False, True])
@pytest.mark.parametrize("rates", [(48_000, 12_000), (97_656, 48_828), (44_100, 12_000)])
def test_classifier_is_at_chance_on_equal_noise_from_two_rates(rates, has_anti_aliasing):
    rng = np.random.default_rng(0)
    target_rate = min(rates)
    window_count = 400
    band_powers = []
    for rate in rates:
        sample_count = window_count * 1024 * rate // target_rate + 9
        noise = rng.normal(0, (rate / target_rate) ** 0.5, sample_count)  # equal power per Hz
        if has_anti_aliasing:  # as in an analyser, whose band ends at its rate / 2.56
            noise = signal.sosfilt(signal.ellip(10, 0.01, 90, 2 / 2.5, output="sos"), noise)
        record = bb.Signal(noise[None].astype(np.float32), rate, 1024)
        samples = Resample(target_rate).transform(record).samples
        windows = samples[0, : window_count * 1024].reshape(window_count, -1)
        power = signal.periodogram(windows, window="hann")[1][:, 1:]
        band_powers.append(np.log(power.reshape(window_count, 32, -1).mean(axis=2)))
    features = scale(np.vstack(band_powers).astype(float))
    labels = np.repeat([0, 1], window_count)
    model = LogisticRegression().fit(features[::2], labels[::2])
    auroc = roc_auc_score(labels[1::2], model.decision_function(features[1::2]))
    assert auroc == pytest.approx(0.5, abs=0.1)


def test_run_is_at_chance_on_equal_noise_at_48_and_12_khz(project):
    rng = np.random.default_rng(0)
    for label, rate in {"healthy": 48_000, "faulty": 12_000}.items():
        directory = project.directory / "rig" / label
        directory.mkdir(parents=True)
        noise = rng.normal(0, (rate / 12_000) ** 0.5, 60 * rate).astype(np.float32)
        wavfile.write(directory / f"{label}.wav", rate, noise)
    preprocessors = '[[{ use = "resample", rate = 12000 }]]'
    project.write_benchmark(["mahalanobis"], '{ use = "recordings", path = "rig" }', preprocessors)
    assert project.run_benchmark().leaderboard.auroc.item() == pytest.approx(0.5, abs=0.08)

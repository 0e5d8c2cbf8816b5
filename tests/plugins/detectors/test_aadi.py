"""AADI-AD against the paper's text and figures."""

import copy

import numpy as np
import pytest
import torch
from scipy import signal, stats
from torch.nn import functional

import bearingbench as bb
from bearingbench.evaluation.thresholding import apply_threshold
from bearingbench.protocol.rules import apply_rules
from bearingbench_plugins.datasets.sim_sliding import SimSliding
from bearingbench_plugins.detectors.aadi.detectors import AadiAd
from bearingbench_plugins.detectors.aadi.networks import Autoencoder
from bearingbench_plugins.detectors.aadi.stage import TwoBranchStage
from bearingbench_plugins.detectors.aadi.training import Schedule, Trainer
from bearingbench_plugins.metrics import alarms
from bearingbench_plugins.preprocessors.emi_filter import EmiFilter
from bearingbench_plugins.preprocessors.stft import Stft
from bearingbench_plugins.thresholds import Percentile

SAMPLE_RATE, WINDOW_LENGTH = 216_000, 108_000
TIME = np.arange(4 * WINDOW_LENGTH) / SAMPLE_RATE
NOISE = np.random.default_rng(0).normal(size=len(TIME))


@pytest.fixture(autouse=True)
def _use_one_thread():
    torch.set_num_threads(1)


def add_interference(fundamental):
    return NOISE + sum(9 / k * np.sin(2 * np.pi * k * fundamental * TIME + k) for k in range(1, 8))


def apply_filter(samples, window=WINDOW_LENGTH, **options):
    return (
        EmiFilter(**options)
        .transform(bb.Signal(np.float32(samples)[None], SAMPLE_RATE, window))
        .samples[0]
    )


def apply_reference_filter(x, emi, highpass):
    """Section 2.1, step by step, in float64."""
    x = signal.detrend(x)
    hz, power = signal.welch(x, SAMPLE_RATE, nperseg=16_384)
    near = abs(hz - 15_000) <= 500
    f0 = hz[near][power[near].argmax()]
    if emi:
        x = signal.filtfilt(*signal.iirnotch(f0, 30, SAMPLE_RATE), x)
    if highpass:
        x = signal.sosfiltfilt(
            signal.butter(4, 20_000, "highpass", fs=SAMPLE_RATE, output="sos"), x
        )
    if not emi:
        return x
    hz, windows = np.fft.rfftfreq(WINDOW_LENGTH, 1 / SAMPLE_RATE), []
    for window in x.reshape(-1, WINDOW_LENGTH):
        spectrum = np.fft.rfft(window * signal.windows.tukey(WINDOW_LENGTH, 0.02))
        magnitude = abs(spectrum)
        for k in range(2, 8):
            half, offset = min(400 * (1 + 1.5 * (k - 1)), 3000), hz - k * f0
            below, above = (
                magnitude[(s * offset > half) & (s * offset < half + 500)] for s in (-1, 1)
            )
            band = abs(offset) <= half
            magnitude[band] = np.linspace(
                np.median(below), np.median(above if above.size else below), band.sum()
            )
        windows.append(np.fft.irfft(magnitude * np.exp(1j * np.angle(spectrum))))
    return np.concatenate(windows)


@pytest.mark.parametrize("emi", [True, False])
@pytest.mark.parametrize("highpass", [True, False])
def test_emi_filter_equals_the_reference_away_from_the_ends(emi, highpass):
    x = add_interference(15_040) + 30 * np.sin(2 * np.pi * 300 * TIME) + 20 * TIME + 100
    expected = apply_reference_filter(x, emi, highpass)[WINDOW_LENGTH:-WINDOW_LENGTH]
    error = apply_filter(x, emi=emi, highpass=highpass)[WINDOW_LENGTH:-WINDOW_LENGTH] - expected
    assert error.std() < 1e-3 * expected.std()


@pytest.mark.parametrize("fundamental", [14_500, 14_777, 15_000, 15_333, 15_500])
def test_emi_filter_finds_the_fundamental_and_attenuates_each_harmonic_by_20_db(fundamental):
    x = add_interference(fundamental)
    assert EmiFilter().find_fundamental(x, SAMPLE_RATE) == pytest.approx(
        fundamental, abs=SAMPLE_RATE / 16_384
    )
    before, after = (
        np.abs(np.fft.rfft(s[WINDOW_LENGTH : 3 * WINDOW_LENGTH])) for s in (x, apply_filter(x))
    )
    lines = [k * fundamental for k in range(1, 8) if k * fundamental < SAMPLE_RATE / 2]
    assert (after[lines] < before[lines] / 10).all()


def test_emi_filter_uses_the_nominal_frequency_without_a_peak():
    assert EmiFilter().find_fundamental(NOISE, SAMPLE_RATE) == 15_000


def test_emi_filter_does_not_shift_a_burst():
    burst = 60 * np.exp(-(((TIME - 0.7) / 4e-5) ** 2)) * np.cos(2 * np.pi * 37_000 * (TIME - 0.7))
    assert np.abs(apply_filter(add_interference(15_040) + burst)).argmax() == np.abs(burst).argmax()


def test_emi_filter_is_unsuitable_when_a_harmonic_band_covers_the_whole_spectrum():
    recording = bb.Signal(np.float32(NOISE[None, :1280]), 6400, 640)
    with pytest.raises(bb.Unsuitable, match=r"2400 Hz around harmonic 3 .* max_half_width_hz"):
        EmiFilter(
            fundamental_hz=700,
            search_hz=0,
            highpass_hz=900,
            half_width_hz=600,
            max_half_width_hz=2800,
        ).transform(recording)


def test_stft_has_one_scale_for_all_windows():
    x = (NOISE.reshape(-1, 1, 13_500) * np.linspace(1, 5, 32)[:, None, None]).astype(np.float32)
    stft = Stft(size=1024, hop=512)
    stft.fit(bb.Windows(SAMPLE_RATE, signal=x))
    assert stft.reference_amplitude == pytest.approx(np.percentile(np.abs(x), 99.9))
    image, amplified = (
        stft.transform(bb.Windows(SAMPLE_RATE, signal=x[:2] * gain)) for gain in (1, 10)
    )
    expected = signal.stft(
        x[:2] / stft.reference_amplitude, nperseg=1024, boundary=None, padded=False
    )[2]
    assert image == pytest.approx(20 * np.log10(np.abs(expected) + 1e-9), abs=0.5, rel=0.1)
    assert np.median(np.abs(image - 20 * np.log10(np.abs(expected)))) < 1e-3
    assert np.median(amplified - image) == pytest.approx(20, abs=1e-3)


def test_simulator_matches_table_1_on_full_size_windows():
    kurtosis_by_stage = {}
    for record in SimSliding(share=0.025).records():
        x = record.signal()
        for stage, samples in (("raw", x), ("clean", apply_filter(x))):
            windows = samples[: len(x) // WINDOW_LENGTH * WINDOW_LENGTH].reshape(-1, WINDOW_LENGTH)
            kurtosis_by_stage.setdefault((record.state, stage), []).extend(
                stats.kurtosis(window, fisher=False) for window in windows
            )
    medians = [np.median(values) for values in kurtosis_by_stage.values()]
    assert medians == pytest.approx([2.85, 5.68, 5.55, 14.90, 3.68, 15.17], rel=0.2)


def test_simulator_gives_the_window_counts_of_the_paper():
    benchmark = {
        "datasets": [{"use": "sim-sliding", "scale": 0.02}],
        "detectors": ["rms"],
        "protocol": {"splits": ["shuffled"]},
    }
    scores = bb.run(benchmark, report=False, debug=True).scores
    assert scores.groupby(["state", "role"]).size().tolist() == [317, 136, 1808, 802, 797]
    assert (scores.record.nunique(), scores.condition.nunique()) == (15, 3)


def test_stage_has_a_time_branch_and_a_frequency_branch():
    stage, impulse = TwoBranchStage(1, 4), torch.zeros(1, 1, 21, 21)
    impulse[0, 0, 10, 10] = 1
    for branch, frequencies, times in ((stage.along_time, 1, 9), (stage.along_frequency, 9, 1)):
        receptive_field = (branch(impulse) != branch(0 * impulse))[0, 0]
        assert (receptive_field.any(1).sum(), receptive_field.any(0).sum()) == (frequencies, times)
    weights = stage.compute_branch_weights(torch.randn(5, 4))
    assert weights.shape == (5, 2, 4)
    assert torch.allclose(weights.sum(1), torch.ones(5, 4))


def run_reference_network(network, x):
    """Equations 3 to 8 and the decoder, left to autograd."""
    latent = x
    for stage in network.encoder:
        h, v = stage.along_time(latent).relu(), stage.along_frequency(latent).relu()
        weights = stage.gate((h + v).mean((2, 3))).view(len(x), 2, -1, 1, 1).softmax(1)
        latent = functional.max_pool2d(weights[:, 0] * h + weights[:, 1] * v, 2, ceil_mode=True)
    first, second, third = network.decoder
    return third(second(first(latent).relu()).relu())[:, :, : x.shape[2], : x.shape[3]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["kernels", "torch"])
@pytest.mark.parametrize("shape", [(1, 16, 24), (2, 13, 5), (3, 9, 18), (1, 1, 1)])
def test_network_outputs_and_gradients_equal_the_reference(shape, dtype):
    torch.manual_seed(0)
    network = Autoencoder(shape[0], "asymmetric", 12, 0, False).to(dtype)
    x = torch.randn(3, *shape, dtype=dtype)
    x[2] = 0  # the maxima of the pooling are tied
    actual, expected = network(x)[0], run_reference_network(network, x)
    torch.testing.assert_close(actual, expected)
    gradients = (
        torch.autograd.grad((y - x).square().sum(), network.parameters())
        for y in (actual, expected)
    )
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-6)


def test_chunked_training_equals_plain_adam_for_any_thread_count():
    torch.manual_seed(0)
    images = np.random.default_rng(0).normal(size=(16, 1, 120, 104)).astype(np.float32)
    reference = Autoencoder(1, "asymmetric", 12, 0, False)
    trainers = [
        Trainer.from_images(copy.deepcopy(reference), images, torch.device("cpu"), n)
        for n in (1, 2)
    ]
    for trainer in trainers:
        trainer.fit(images, Schedule(3, 16, 1e-3, 1e-4, 0), seed=0)
    x = torch.from_numpy((images - trainer.image_mean) / trainer.image_std)
    optimizer = torch.optim.Adam(reference.parameters(), 1e-3, weight_decay=1e-4)
    for _ in range(3):
        optimizer.zero_grad()
        functional.mse_loss(run_reference_network(reference, x), x).backward()
        optimizer.step()
    one_thread, two_threads = (trainer.network.state_dict() for trainer in trainers)
    torch.testing.assert_close(one_thread, two_threads, rtol=0, atol=0)
    torch.testing.assert_close(one_thread, reference.state_dict(), rtol=0, atol=1e-4)


def test_metrics_reproduce_table_5():
    faulty = np.arange(1735) >= 136
    alarm = faulty.copy()
    alarm[:2], alarm[-10:] = True, False
    outcome = bb.Outcome(faulty, alarm.astype(float), alarm)
    metrics = (
        alarms.compute_accuracy,
        alarms.compute_precision,
        alarms.compute_recall,
        alarms.compute_f1,
        alarms.compute_fpr,
    )
    assert [round(100 * metric(outcome), 2) for metric in metrics] == [
        99.31,
        99.87,
        99.37,
        99.62,
        1.47,
    ]


def test_or_rule_alarms_on_either_indicator():
    calibration = np.array([[1.0, 2, 3], [10, 20, 30]])
    values = np.array([[4.0, 1, 1, 3], [10, 31, 10, 30]])
    calibrating = np.arange(3)
    rules = apply_rules(["mse", "kurtosis"], np.hstack([calibration, values]), calibrating)
    alarm = apply_threshold(rules["or"], Percentile(), 100, calibrating).alarm
    assert alarm[3:].tolist() == [True, True, False, False]
    assert rules["linear"].score[3:] == pytest.approx(values[0] + values[1] / 10)


def test_trained_network_beats_the_mean_image_and_separates_severe_wear():
    simulator, signals = SimSliding(scale=0.03, share=0.15), {}
    for record in simulator.records():
        if record.state == "mild":
            continue
        x = apply_filter(record.signal(), simulator.window)
        truncated = x[: len(x) // simulator.window * simulator.window]
        signals.setdefault(record.state, []).extend(truncated.reshape(-1, 1, simulator.window))
    healthy = np.random.default_rng(0).permutation(signals[""])
    stft = Stft()
    stft.fit(bb.Windows(SAMPLE_RATE, signal=healthy[:280]))
    train, held_out, severe = (
        bb.Windows(
            SAMPLE_RATE, signal=x, spectrogram=stft.transform(bb.Windows(SAMPLE_RATE, signal=x))
        )
        for x in (healthy[:280], healthy[280:], np.array(signals["severe"]))
    )
    detector = AadiAd(epochs=10, learning_rate=2e-3, device="cpu")
    detector.fit(train)
    errors = detector.score(held_out)["mse"]
    assert errors.mean() < 0.97 * ((held_out.spectrogram - train.spectrogram.mean(0)) ** 2).mean()
    assert (detector.score(severe)["mse"] > np.percentile(errors, 99)).mean() > 0.9

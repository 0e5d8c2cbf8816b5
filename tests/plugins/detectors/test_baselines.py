"""The four baselines, each on the kind of change that it is meant to find."""

import copy
import shutil
import sys

import numpy as np
import pytest
import torch
from scipy import signal as scipy_signal
from sklearn.neighbors import NearestNeighbors
from torch.nn import functional

import bearingbench as bb
from bearingbench_plugins.detectors.baselines.conv_ae import ConvAe
from bearingbench_plugins.detectors.baselines.conv_layers import Downsampling, Upsampling
from bearingbench_plugins.detectors.baselines.cyclostationary import Cyclostationary
from bearingbench_plugins.detectors.baselines.lstm_ae import LstmAe
from bearingbench_plugins.detectors.baselines.pretrained_knn import PretrainedKnn

SAMPLE_RATE = 25_600
TIME = np.arange(2560) / SAMPLE_RATE


def draw_normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def fit_scorer(detector, **views):
    detector.fit(bb.Windows(SAMPLE_RATE, **views))
    return lambda **views: copy.deepcopy(detector).score(bb.Windows(SAMPLE_RATE, **views))


def make_tones(hz, seed):
    phases = 10 * draw_normal(20, 1, 1, seed=seed)
    return (np.sin(2 * np.pi * hz * TIME[:700] + phases) + 3).astype(np.float32)


def test_conv_ae_reconstructs_only_the_training_tone():
    score = fit_scorer(ConvAe(steps=80, batch_size=8, device="cpu"), signal=make_tones(1000, 0))
    assert (
        score(signal=make_tones(1000, 1)).max()
        < 0.1
        < 0.5
        < score(signal=make_tones(5300, 1)).min()
    )


@pytest.mark.parametrize(
    ("detector_class", "views"),
    [(ConvAe, {"signal": draw_normal(9, 2, 200)}), (LstmAe, {"features": draw_normal(9, 3)})],
)
def test_autoencoder_scores_depend_only_on_the_seed(detector_class, views):
    first, repeated, other = (
        fit_scorer(detector_class(steps=2, seed=s), **views)(**views) for s in (1, 1, 2)
    )
    assert np.array_equal(first, repeated)
    assert not np.allclose(first, other)


def test_lstm_ae_detects_normal_values_in_an_abnormal_order():
    angle = np.arange(200) * 0.7
    cycle = np.c_[np.sin(angle), np.cos(angle)]
    score = fit_scorer(LstmAe(steps=200, learning_rate=0.01), features=cycle)
    shuffled = np.random.default_rng(0).permutation(cycle)
    assert 10 * score(features=cycle)[8:].mean() < score(features=shuffled)[8:].mean()


def test_lstm_ae_keeps_its_state_between_calls():
    detector, rows = LstmAe(steps=2), draw_normal(20, 3)
    expected = fit_scorer(detector, features=rows)(features=rows)
    parts = [
        detector.score(bb.Windows(SAMPLE_RATE, features=part))
        for part in np.split(rows, [1, 4, 15])
    ]
    assert np.concatenate(parts) == pytest.approx(expected, rel=1e-4)


def test_enhanced_envelope_spectrum_matches_scipy_spectrogram():
    x = draw_normal(3, 2, 2560)
    x -= x.mean(axis=-1, keepdims=True)
    power = scipy_signal.spectrogram(x, window="hann", nperseg=32, noverlap=24, detrend=False)[2]
    power = power[:, :, 1:-1].astype(float)
    cyclic = np.fft.rfft(power - power.mean(axis=-1, keepdims=True), 640)
    expected = np.abs(cyclic / power.sum(axis=-1, keepdims=True)).mean(axis=(1, 2))
    assert Cyclostationary().compute_spectrum(x) == pytest.approx(expected, abs=1e-5)


def test_cyclostationary_uses_the_fault_orders_or_else_all_frequencies():
    score = fit_scorer(Cyclostationary(), signal=draw_normal(50, 1, 2560))
    healthy = draw_normal(20, 1, 2560, seed=1)
    faulty = healthy * (1 + 1.5 * (TIME * 163 % 1 < 0.1))
    assert score(signal=faulty).min() > 1.8 > score(signal=3 * healthy).max()
    for orders, should_alarm in (
        ({"bpfi": 5.4}, True),
        ({"bsf": 2.7}, True),
        ({"bpfo": 4.3}, False),
    ):
        scores = score(signal=faulty, shaft_hz=np.full(20, 30.0), fault_orders=orders)
        assert ((scores > 1.8) == should_alarm).all()


@pytest.mark.parametrize(
    ("detector", "error", "message"),
    [
        (ConvAe(steps=0), bb.InputError, "steps must be above 0"),
        (LstmAe(length=0), bb.InputError, "length must be above 0"),
        (Cyclostationary(size=30), bb.InputError, "multiple of 4"),
        (Cyclostationary(), bb.Unsuitable, "512 samples"),
        (PretrainedKnn(neighbours=0), bb.InputError, "neighbours must be above 0"),
    ],
)
def test_fit_refuses_invalid_parameters_and_short_windows(detector, error, message):
    with pytest.raises(error, match=message):
        fit_scorer(detector, signal=draw_normal(5, 1, 100), features=draw_normal(5, 2))


def test_pretrained_knn_names_its_extra_when_transformers_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(bb.InputError, match=r'pip install "\.\[pretrained\]"'):
        bb.run({"datasets": ["sim-rolling"], "detectors": ["pretrained-knn"]})


def test_pretrained_knn_matches_scikit_learn_after_its_directory_is_removed(tmp_path):
    import torch
    import transformers

    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    network = transformers.ResNetModel(config).eval()
    network.save_pretrained(tmp_path / "model")
    train, new_images = draw_normal(40, 2, 16, 16), 2 * draw_normal(7, 2, 16, 16, seed=1)
    detector = PretrainedKnn(folder=tmp_path / "model", size=16, neighbours=3, device="cpu")
    score = fit_scorer(detector, spectrogram=train)
    shutil.rmtree(tmp_path / "model")

    def embed_images(images):
        greyscale = torch.from_numpy((images - train.mean()) / train.std()).reshape(-1, 1, 16, 16)
        return network(greyscale.repeat(1, 3, 1, 1)).pooler_output.detach().reshape(len(images), -1)

    distances, _ = (
        NearestNeighbors(n_neighbors=3)
        .fit(embed_images(train))
        .kneighbors(embed_images(new_images))
    )
    assert score(spectrogram=new_images) == pytest.approx(distances.mean(axis=1), rel=1e-3)
    state = detector.get_state()
    state["network_config"] |= {"attn_implementation": "untrusted/kernel"}  # as in a forged file
    restored = PretrainedKnn.from_state(state, version=1)
    assert restored.score(bb.Windows(SAMPLE_RATE, spectrogram=new_images)) == pytest.approx(
        distances.mean(axis=1), rel=1e-3
    )
    for directory, message in (
        (tmp_path / "model", "no such directory"),
        (tmp_path, "cannot be loaded"),
    ):
        with pytest.raises(bb.InputError, match=message):
            fit_scorer(PretrainedKnn(folder=directory), spectrogram=train)


@pytest.mark.parametrize("out_channels", [2, 16])
@pytest.mark.parametrize(
    ("layer_class", "convolve"),
    [(Downsampling, functional.conv1d), (Upsampling, functional.conv_transpose1d)],
)
def test_conv_ae_layers_equal_the_one_dimensional_ones(layer_class, convolve, out_channels):
    layer, inputs = layer_class(3, out_channels, stride=4), torch.from_numpy(draw_normal(2, 3, 16))
    expected = convolve(inputs, layer.weight, layer.bias, stride=4, padding=2)
    torch.testing.assert_close(layer(inputs[:, :, None])[:, :, 0], expected)

"""The indicators that need no training."""

import numpy as np
import pytest

import bearingbench as bb
from bearingbench.registry.registry import Registry
from bearingbench_plugins.detectors.baselines.levels import Rms


@pytest.mark.parametrize("offset", [0, 2.5, 30_000])
def test_rms_ignores_each_channels_offset(offset):
    signal = np.random.default_rng(0).normal(size=(120, 2, 2560)) * [[1], [3]]
    windows = bb.Windows(1, signal=np.float32(signal + offset * np.c_[[1, -1]]))
    assert Rms().score(windows) == pytest.approx(np.sqrt(signal.var(axis=2).mean(axis=1)), rel=1e-4)


@pytest.mark.parametrize("name", ["rms", "envelope-peaks", "cyclostationary", "svdd", "conv-ae"])
def test_workers_preload_torch_only_for_a_network(name):
    registry = Registry()
    libraries = registry.get_fingerprint(registry.find_plugin("detector", name)).libraries
    assert ("torch" in libraries) == (name == "conv-ae")
    assert "transformers" not in libraries

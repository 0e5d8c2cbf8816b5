"""velocity-rms and envelope-comb, against closed-form answers."""

import numpy as np
import pytest

import bearingbench as bb
from bearingbench_plugins.detectors.baselines.envelope_comb import EnvelopeComb
from bearingbench_plugins.detectors.baselines.levels import VelocityRms

SAMPLE_RATE = 16_000
TIME = np.arange(SAMPLE_RATE) / SAMPLE_RATE


def make_sine(frequency_hz):
    return np.sin(2 * np.pi * frequency_hz * TIME)


def test_velocity_rms_integrates_the_band_on_the_largest_channel():
    out_of_band = 9.8 + 20 * make_sine(3) + 500 * make_sine(2000)
    signal = np.float32([[make_sine(200), 3 * make_sine(49.5) + out_of_band]])
    expected = 3 / (2 * np.pi * 49.5) / 2**0.5
    assert VelocityRms().score(bb.Windows(SAMPLE_RATE, signal=signal)) == pytest.approx(
        [expected], rel=0.002
    )


@pytest.mark.parametrize(("sample_rate", "length"), [(16_000, 1599), (1999, 4000)])
def test_velocity_rms_is_unsuitable_where_the_band_is_not_covered(sample_rate, length):
    with pytest.raises(bb.Unsuitable, match=f"at {sample_rate} Hz"):
        bb.compute_velocity_rms(np.ones(length), sample_rate)


@pytest.mark.parametrize("fault_orders", [{"bpfo": 4.0, "bpfi": 6.3}, None])
def test_envelope_comb_gives_the_modulation_amplitude_off_the_stated_speed(fault_orders):
    fault_hz = 4.0 * 30 * 0.975
    modulation = 0.4 * make_sine(fault_hz) + 0.3 * make_sine(3 * fault_hz)
    signal = np.float32([[(1 + modulation) * make_sine(4000)]] * 2)
    shaft_hz = np.array([30.0, 200.0])
    windows = bb.Windows(SAMPLE_RATE, signal=signal, shaft_hz=shaft_hz, fault_orders=fault_orders)
    assert EnvelopeComb().score(windows) == pytest.approx([0.5 / 2**0.5, 0], abs=0.002)

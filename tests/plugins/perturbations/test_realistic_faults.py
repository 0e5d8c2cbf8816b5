"""`profile`, `resonance` and `speed_error` of injected faults."""

from collections import deque

import numpy as np
import pytest
from scipy import signal
from support.spies import (
    RATE,
    Spy,
    make_dataset_entry,
    make_snapshots,
    pop_recorded_calls,
    read_perturbed_scores,
    run_in_process,
)

import bearingbench as bb
from bearingbench_plugins.perturbations import Impacts, Wear

FREQUENCIES = np.linspace(0, 0.5, 257)  # in cycles per sample


@bb.detector("adaptive", needs="signal", deterministic=True, trained=False, sequential=True)
class AdaptiveRms:
    """The rise of the RMS over its median in the last 25 snapshots."""

    def __init__(self):
        self.history = deque([1.0], maxlen=25)

    def score(self, windows):
        rms = windows.signal.std(axis=(1, 2))
        rise = rms / np.median(self.history)
        self.history.extend(rms)
        return rise


def compute_addition(plugin, seed, power=None, sample_count=8192, **metadata):
    seeding = bb.Seeding(
        level=0,
        rms=1,
        rng=np.random.default_rng([1, seed]),
        stretch_rng=np.random.default_rng([2, seed]),
        healthy_spectrum=lambda: power,
        **metadata,
    )
    return plugin.apply(bb.Signal(np.zeros((2, sample_count), np.float32), 8192, 512), seeding)


def make_peak(frequency, height):
    return height / (1 + ((FREQUENCIES - frequency) / 0.015) ** 2) ** 2


def find_peak_frequency(samples, frame_length=64):
    frequencies, power = signal.welch(samples, nperseg=frame_length)
    return frequencies[power.argmax()]


@pytest.mark.parametrize("plugin", [Impacts, Wear])
def test_measured_resonance_follows_broad_peaks_by_power_and_ignores_tone(plugin):
    power = np.array([make_peak(0.11, 3), make_peak(0.36, 1)]) + 1e-4
    power[0, 127:130] = 1000
    additions = [compute_addition(plugin(resonance="measured"), seed, power) for seed in range(80)]
    is_first_channel = np.array([np.ptp(first) > 9 * np.ptp(second) for first, second in additions])
    peaks = np.array([find_peak_frequency(addition.sum(axis=0)) for addition in additions])
    assert peaks == pytest.approx(np.where(is_first_channel, 0.11, 0.36), abs=0.02)
    assert is_first_channel.mean() == pytest.approx(0.75, abs=0.12)


def test_measured_resonance_of_silent_recordings_is_unsuitable():
    with pytest.raises(bb.Unsuitable, match="silent"):
        compute_addition(Impacts(resonance="measured"), 0, np.zeros((2, 257)))


def test_run_injects_at_resonance_of_healthy_recordings():
    records = make_snapshots("a", 15, 0, shape=2000)
    for record in records:
        record.signal = signal.lfilter(*signal.iirpeak(0.3 * RATE, 10, fs=RATE), record.signal)
    run_in_process(
        [make_dataset_entry(records, window="record")],
        [Spy],
        perturbations=[{"use": "impacts", "levels": [40], "resonance": "measured"}],
    )
    scored_signals = np.concatenate(pop_recorded_calls("score"))[:, 0]
    peaks = [find_peak_frequency(samples) for samples in scored_signals if samples.std() > 5]
    assert len(peaks) >= 6
    assert np.array(peaks) == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("speed_error", [0, 0.1])
def test_speed_error_bounds_offset_of_fault_frequency(speed_error):
    plugin = Impacts(resonance="random", speed_error=speed_error)
    offsets = []
    for seed in range(24):
        impacts = compute_addition(plugin, seed, shaft_hz=50, fault_orders={"bpfo": 4})[0]
        envelope = np.abs(signal.hilbert(impacts))
        offsets.append(8192 * find_peak_frequency(envelope, 8192) / 200 - 1)
    max_slip = 0.016
    assert -speed_error - max_slip < min(offsets) < -0.7 * speed_error
    assert 0.7 * speed_error < max(offsets) < speed_error + max_slip


def test_ramp_grows_linearly_and_only_its_plateau_counts_toward_recall():
    entry = {"use": "wear", "levels": [40], "profile": "ramp"}
    run = run_in_process(make_snapshots("a", 270, 0), perturbations=[entry])
    amplitudes = read_perturbed_scores(run).score.to_numpy().reshape(3, 36) / 100
    expected = np.minimum(np.arange(1, 37) / 25, 1)
    assert amplitudes == pytest.approx(np.tile(expected, (3, 1)), abs=0.02)

    run = run_in_process(make_snapshots("a", 270, 0), perturbations=[entry | {"levels": [-4]}])
    limit = run.scores.score[run.scores.role == "calibration"].quantile(0.99)
    alarms = read_perturbed_scores(run).score.to_numpy().reshape(3, 36) > limit
    assert alarms.mean() < alarms[:, 24:].mean() == run.perturbed.recall.item()


def test_adaptive_detector_matches_fixed_one_on_step_and_loses_on_ramp():
    entries = [
        {"use": "wear", "as": profile, "profile": profile, "levels": [-1]}
        for profile in ("step", "ramp")
    ]
    run = run_in_process(make_snapshots("a", 270, 0), ["rms", AdaptiveRms], perturbations=entries)
    recall = run.perturbed.set_index(["perturbation", "detector"]).recall
    assert min(recall["step", "rms"], recall["step", "adaptive"], recall["ramp", "rms"]) > 0.9
    assert recall["ramp", "adaptive"] < 0.7


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"use": "tone", "profile": "ramp"}, "applies to faults only"),
        ({"use": "wear", "profile": "slope"}, "profile"),
        ({"use": "wear", "resonance": "loud"}, "resonance"),
        ({"use": "impacts", "speed_error": 3}, "speed_error must be a fraction"),
    ],
)
def test_invalid_fault_setting_is_rejected(entry, message):
    with pytest.raises(bb.InputError, match=message):
        run_in_process(make_snapshots("a", 15, 0), perturbations=[entry])

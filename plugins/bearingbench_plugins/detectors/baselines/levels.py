"""Condition indicators that need no training."""

from dataclasses import dataclass

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.state import ExplicitState


@bb.detector("rms", needs="signal", deterministic=True, trained=False, cacheable=True)
class Rms(ExplicitState):
    """Root mean square of all channels pooled, each about its mean."""

    state_version = 1

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the RMS of each of `windows`, in the signal's unit."""
        signals = (dsp.remove_mean(batch.signal) for batch in windows.batches())
        variances = [dsp.compute_mean_product(signal, signal).mean(axis=1) for signal in signals]
        return np.sqrt(np.concatenate(variances))


@bb.detector("velocity-rms", needs="signal", deterministic=True, trained=False, cacheable=True)
class VelocityRms(ExplicitState):
    """The velocity RMS from 10 to 1,000 Hz, as in ISO 20816, on the largest channel."""

    state_version = 1

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the velocity RMS of each of `windows` of acceleration, in its unit times 1 s."""
        velocities = [
            bb.compute_velocity_rms(batch.signal, windows.sample_rate)
            for batch in windows.batches()
        ]
        return np.concatenate(velocities).max(axis=1)


@bb.detector("kurtosis", needs="signal", deterministic=True, trained=False, cacheable=True)
class Kurtosis(ExplicitState):
    """Kurtosis of the most impulsive channel; Gaussian noise gives 3."""

    state_version = 1

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the kurtosis of each of `windows`."""
        return compute_max_kurtosis(windows)


@bb.detector("neses", needs="signal", deterministic=True, trained=False, cacheable=True)
class Neses(ExplicitState):
    """Negative entropy of the squared envelope spectrum, on the largest channel."""

    state_version = 1

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the negentropy of each of `windows`, in nats."""
        return np.concatenate([_compute_negentropy(batch.signal) for batch in windows.batches()])


@bb.detector("feature", needs="features", deterministic=True, trained=False, cacheable=True)
@dataclass
class Feature(ExplicitState):
    """One named feature as it is, or negated with `sign = -1`."""

    name: str = "std-frequency"
    sign: float = 1.0

    state_version = 1

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return `sign` times the feature `name` of each of `windows`."""
        return self.sign * windows.features[:, find_feature_index(self.name, windows.feature_names)]


def find_feature_index(name: str, feature_names: tuple[str, ...]) -> int:
    """Return the index of `name` in `feature_names`, or else that of its first channel."""
    for candidate in (name, f"{name}_ch1"):
        if candidate in feature_names:
            return feature_names.index(candidate)
    hint = bb.suggestion(name, feature_names)
    raise bb.Unsuitable(f"its preprocessors give no feature {name!r}. {hint}")


def compute_max_kurtosis(windows: bb.Windows) -> np.ndarray:
    """Return the largest kurtosis among the channels of each of `windows`, as (windows,)."""
    moments = (dsp.compute_moments(batch.signal) for batch in windows.batches())
    return np.concatenate([batch_moments.kurtosis.max(axis=1) for batch_moments in moments])


def _compute_negentropy(signal: np.ndarray) -> np.ndarray:
    spectrum = dsp.compute_rfft(dsp.remove_mean(signal))
    # Negentropy is scale-invariant, and normalizing keeps fourth powers within float32.
    peak = np.abs(spectrum).max(axis=-1, keepdims=True)
    spectrum *= dsp.divide_or_zero(np.ones(1, np.float32), peak)
    if signal.shape[-1] % 2 == 0:
        spectrum[..., -1] /= 2
    power = dsp.compute_power_spectrum(dsp.compute_squared_envelope(spectrum, signal.shape[-1]))
    relative_power = dsp.divide_or_zero(power, power.mean(axis=-1, keepdims=True))
    negentropy = dsp.compute_mean_product(relative_power, np.log(relative_power + dsp.EPSILON))
    return np.asarray(negentropy.max(axis=1))

"""Cepstral features and a nearest-neighbour detector, as an example of a plugin package."""

import numpy as np

import bearingbench as bb


@bb.preprocessor("cepstrum")
class Cepstrum:
    """The first real cepstral coefficients of each channel, which describe the spectral envelope.

    Args:
        coefficients: The number of coefficients per channel.
    """

    def __init__(self, coefficients: int = 12) -> None:
        self.coefficients = coefficients

    def transform(self, windows: bb.Windows) -> dict[str, np.ndarray]:
        """Return an array of shape (windows, channels) for each coefficient of `windows`."""
        log_spectrum = np.log(np.abs(np.fft.rfft(windows.signal)) + 1e-12)
        cepstrum = np.fft.irfft(log_spectrum)
        return {f"cepstrum{index}": cepstrum[..., index] for index in range(self.coefficients)}


@bb.detector("nearest-prototype", needs="features")
class NearestPrototype:
    """The distance to the nearest window in a random sample of the training windows.

    Args:
        prototypes: The size of the sample.
        seed: The random seed, which the harness passes.
    """

    def __init__(self, prototypes: int = 64, seed: int = 0) -> None:
        self.prototype_count = prototypes
        self.seed = seed

    def fit(self, train: bb.Windows) -> None:
        """Sample the prototypes from the healthy windows `train`."""
        self.scale = train.features.std(axis=0) + 1e-12
        shuffled = np.random.default_rng(self.seed).permutation(train.features)
        self.prototypes = shuffled[: self.prototype_count]

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the standardised distance for each of `windows`, of shape (windows,)."""
        distances = [
            np.linalg.norm((windows.features - prototype) / self.scale, axis=1)
            for prototype in self.prototypes
        ]
        return np.min(distances, axis=0)

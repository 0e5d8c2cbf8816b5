"""Direct implementations of the papers' three expensive jobs, as baselines for methods.py.

Usage: plain_methods.py {preprocessing,training,search}
"""

import json
import random
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from timing import measure_call

SAMPLE_RATE = 216_000
WINDOW_LENGTH = 108_000
RECORDING_SECONDS = 120
IMAGES_SHAPE = (64, 1, 512, 208)
HEALTHY_WINDOW_COUNT = 2000


def generate_recording() -> np.ndarray:
    """Return noise with a motor drive's tone, of shape (samples,)."""
    time = np.arange(SAMPLE_RATE * RECORDING_SECONDS) / SAMPLE_RATE
    return np.random.default_rng(0).normal(size=len(time)) + 5 * np.sin(2 * np.pi * 15_040 * time)


def generate_ageing_features(window_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return drifting healthy features of shape (`window_count`, 2), and faulty ones of (50, 2)."""
    rng = np.random.default_rng(0)
    healthy = rng.normal(0, 0.1, (window_count, 2))
    healthy[:, 0] += np.linspace(0, 1, window_count)
    return healthy, rng.normal(2, 0.3, (50, 2))


def create_network() -> Any:
    """Return an untrained AADI-AD network with the default settings."""
    from bearingbench_plugins.detectors.aadi.networks import Autoencoder

    return Autoencoder(1, "asymmetric", 12, 0.2, False)


def _compute_harmonic_bands(fundamental_hz: float) -> list[np.ndarray]:
    """Return the four edge bins of each harmonic's band and of its two reference bands."""
    bands = []
    for harmonic in range(2, 8):
        half_width = min(400 + 600 * (harmonic - 1), 3000)
        offsets = np.array([-half_width - 500, -half_width, half_width, half_width + 500])
        bins = (harmonic * fundamental_hz + offsets) * WINDOW_LENGTH // SAMPLE_RATE
        bands.append(np.minimum(bins, WINDOW_LENGTH // 2).astype(int))
    return bands


def measure_preprocessing() -> dict[str, float]:
    """Time the EMI filter, STFT and kurtosis of one record."""
    from scipy import signal, stats

    def preprocess_record(samples: np.ndarray) -> None:
        samples = signal.detrend(samples)
        frequencies, power = signal.welch(samples, SAMPLE_RATE, nperseg=16_384)
        fundamental_hz = frequencies[np.where(abs(frequencies - 15_000) <= 500, power, 0).argmax()]
        samples = signal.filtfilt(*signal.iirnotch(fundamental_hz, 30, SAMPLE_RATE), samples)
        high_pass = signal.butter(4, 20_000, "high", fs=SAMPLE_RATE, output="sos")
        samples = signal.sosfiltfilt(high_pass, samples)
        taper = signal.windows.tukey(WINDOW_LENGTH, 0.02)
        bands = _compute_harmonic_bands(fundamental_hz)
        for window in samples.reshape(-1, WINDOW_LENGTH):
            spectrum = np.fft.rfft(window * taper)
            magnitude = abs(spectrum)
            for lower, start, stop, upper in bands:
                left = np.median(magnitude[lower:start])
                right = np.median(magnitude[stop:upper]) if upper > stop else left
                interpolated = np.linspace(left, right, stop - start)
                spectrum[start:stop] *= interpolated / magnitude[start:stop]
            filtered = np.fft.irfft(spectrum)
            stats.kurtosis(filtered, fisher=False)
            20 * np.log10(abs(signal.stft(filtered, nperseg=1024)[2]) + 1e-12)

    recording = generate_recording()
    return {"seconds": measure_call(lambda: preprocess_record(recording))}


def create_epoch_function(device: object) -> Callable[[Any], Any]:
    """Return a function that trains a network on `device` for an epoch, and returns a loss."""
    import torch
    from torch.nn import functional

    network = create_network().to(device)  # Its layers are used, and not its own forward pass.
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, weight_decay=1e-4)

    def forward(x: torch.Tensor) -> torch.Tensor:
        for stage in network.encoder:
            along_time = stage.along_time(x).relu()
            along_frequency = stage.along_frequency(x).relu()
            pooled = (along_time + along_frequency).mean((2, 3))
            weights = stage.compute_branch_weights(pooled)[..., None, None]
            mixed = weights[:, 0] * along_time + weights[:, 1] * along_frequency
            x = functional.max_pool2d(mixed, 2)
        first, second, third = network.decoder
        return third(second(first(functional.dropout(x, 0.2)).relu()).relu())

    def train_epoch(images: torch.Tensor) -> torch.Tensor:
        for batch in images.split(16):
            optimizer.zero_grad()
            loss = functional.mse_loss(forward(batch), batch)
            loss.backward()
            optimizer.step()
        return loss

    return train_epoch


def measure_training() -> dict[str, float]:
    """Time one epoch of the AADI-AD network, after one batch as a warm-up."""
    import torch

    train_epoch = create_epoch_function("cpu")
    images = torch.randn(IMAGES_SHAPE)
    train_epoch(images[:16])
    return {"seconds": measure_call(lambda: train_epoch(images))}


def measure_search() -> dict[str, float]:
    """Time both GA-SVDD searches, and correlate the first search's best score with time."""
    from deap import algorithms, base, creator, tools
    from scipy.stats import kendalltau
    from sklearn.metrics.pairwise import rbf_kernel

    random.seed(0)
    rng = np.random.default_rng(0)
    creator.create("Fitness", base.Fitness, weights=[1.0])
    creator.create("Individual", list, fitness=creator.Fitness)
    toolbox = base.Toolbox()
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", tools.cxTwoPoint)
    toolbox.register("mutate", tools.mutGaussian, mu=0, sigma=0.2, indpb=0.05)
    best_fitnesses = []

    def run_searches() -> None:
        healthy, faulty = generate_ageing_features(HEALTHY_WINDOW_COUNT)
        gram = rbf_kernel(healthy, healthy, gamma=0.5)
        fault_kernel = rbf_kernel(faulty, healthy, gamma=0.5)

        def compute_scores(genes: list[float], kernel: np.ndarray) -> np.ndarray:
            weights = np.abs(genes)
            weights /= weights.sum()
            return 1 - 2 * (kernel @ weights) + weights @ gram @ weights

        def evaluate_trend(genes: list[float]) -> list[float]:
            return [kendalltau(np.arange(len(healthy)), compute_scores(genes, gram)).statistic]

        def evaluate_separation(genes: list[float]) -> list[float]:
            return [compute_scores(genes, fault_kernel).sum()]

        for objective in (evaluate_trend, evaluate_separation):
            toolbox.register("evaluate", objective)
            population = [creator.Individual(rng.random(len(healthy)).tolist()) for _ in range(50)]
            best = tools.HallOfFame(1)
            algorithms.eaSimple(
                population, toolbox, cxpb=0.8, mutpb=0.2, ngen=100, halloffame=best, verbose=False
            )
            best_fitnesses.append(best[0].fitness.values[0])

    seconds = measure_call(run_searches)
    return {"seconds": seconds, "tau": best_fitnesses[0]}


JOBS = {
    "preprocessing": measure_preprocessing,
    "training": measure_training,
    "search": measure_search,
}

if __name__ == "__main__":
    print(json.dumps(JOBS[sys.argv[1]]()))

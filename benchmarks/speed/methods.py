"""Time AADI-AD and GA-SVDD against direct implementations of their papers. Usage: methods.py

Each job runs in a new process, as `methods.py JOB` or `plain_methods.py JOB`, and prints its
measurements as JSON. Imports are not timed on either side.
"""

import json
import os
import subprocess
import sys

import numpy as np
import plain_methods as plain
from timing import measure_best_times, measure_call, print_ratios, print_table

import bearingbench as bb
from bearingbench.workers.memory import get_memory_usage
from bearingbench.workers.pool import count_available_cores
from bearingbench.workers.worker import WORKER_ENVIRONMENT


def measure_preprocessing() -> dict[str, float]:
    """Time one record on one core. In a run, the other cores process other records."""
    import scipy.fft  # noqa: F401

    from bearingbench_plugins.detectors.baselines.levels import compute_max_kurtosis
    from bearingbench_plugins.preprocessors.emi_filter import EmiFilter
    from bearingbench_plugins.preprocessors.stft import Stft

    samples = plain.generate_recording()

    def preprocess_record() -> None:
        record = bb.Signal(samples.astype(np.float32)[None], plain.SAMPLE_RATE, plain.WINDOW_LENGTH)
        filtered = EmiFilter().transform(record).samples
        windows = bb.Windows(plain.SAMPLE_RATE, signal=filtered.reshape(-1, 1, plain.WINDOW_LENGTH))
        stft = Stft(size=1024, hop=512)
        stft.fit(windows)
        for batch in windows.batches():
            stft.transform(batch)
            compute_max_kurtosis(batch)

    return {"seconds": measure_call(preprocess_record)}


def measure_training() -> dict[str, float]:
    """Time one epoch of the AADI-AD network, after one batch as a warm-up."""
    import torch

    from bearingbench_plugins.detectors.aadi.training import Schedule, Trainer

    images = np.random.default_rng(0).standard_normal(plain.IMAGES_SHAPE, np.float32)
    trainer = Trainer.from_images(
        plain.create_network(), images, torch.device("cpu"), count_available_cores()
    )
    schedule = Schedule(
        epochs=1, batch_size=16, learning_rate=1e-4, weight_decay=1e-4, validation=0
    )
    trainer.fit(images[:16], schedule, 0)
    return {"seconds": measure_call(lambda: trainer.fit(images, schedule, 0))}


def measure_search(window_count: int = plain.HEALTHY_WINDOW_COUNT) -> dict[str, float]:
    """Time both GA-SVDD searches on `window_count` windows, and correlate the score with time."""
    import deap.algorithms  # noqa: F401
    from scipy.stats import kendalltau

    from bearingbench_plugins.detectors.svdd.detectors import GaSvdd

    healthy, faulty = (
        bb.Windows(1, features=features, feature_names="ab")
        for features in plain.generate_ageing_features(window_count)
    )
    detector = GaSvdd(features="all", population=50, generations=100)
    seconds = measure_call(lambda: detector.fit(healthy, faulty))
    tau = kendalltau(np.arange(window_count), detector.score(healthy)).statistic
    return {"seconds": seconds, "tau": tau}


def measure_large_search() -> dict[str, float]:
    """Time both GA-SVDD searches on 50,000 windows, and measure the peak memory."""
    return measure_search(50_000) | {"peak_mb": get_memory_usage().peak / 2**20}


JOBS = {
    "preprocessing": measure_preprocessing,
    "training": measure_training,
    "search": measure_search,
    "large-search": measure_large_search,
}


def run_baseline_job(job: str) -> dict[str, float]:
    """Return the measurements of the direct implementation of `job`, which may use all cores."""
    return json.loads(subprocess.check_output([sys.executable, plain.__file__, job]))


def run_our_job(job: str) -> dict[str, float]:
    """Return the measurements of our implementation of `job`, in a worker's environment."""
    env = os.environ | WORKER_ENVIRONMENT
    return json.loads(subprocess.check_output([sys.executable, __file__, job], env=env))


def compare_job(job: str) -> tuple[str, float, float]:
    """Return `job` with the best seconds of the baseline and of our implementation."""
    baseline_seconds, our_seconds = measure_best_times(
        lambda: run_baseline_job(job)["seconds"], lambda: run_our_job(job)["seconds"]
    )
    return job, baseline_seconds, our_seconds


def main() -> None:
    rows = [compare_job("preprocessing"), compare_job("training")]
    baseline, ours = run_baseline_job("search"), run_our_job("search")
    print_ratios([*rows, ("search", baseline["seconds"], ours["seconds"])])

    row = "Kendall's tau of score and time", baseline["tau"], ours["tau"]
    print_table(["search", "baseline", "ours"], [row])

    large = run_our_job("large-search")
    row = "search, 50,000 windows", large["seconds"], large["peak_mb"]
    print_table(["job", "s", "peak MB"], [row])


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(JOBS[sys.argv[1]]()))
    else:
        main()

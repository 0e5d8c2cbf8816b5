"""The `pronostia` benchmark as a plain script with pandas, SciPy and PyOD, on all cores.

Usage: plain_pronostia.py DIR [--features-only]

Each process handles one bearing at a time, starting with the longest. Each file is parsed once and
each model is fitted once. Set the thread counts of BLAS and torch to 1, as pronostia.py does.
"""

import inspect
import sys
import tomllib
from collections.abc import Iterator
from importlib import import_module
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal, stats

ROOT = Path(__file__).parents[2]
PYOD_CLASSES = (
    "abod.ABOD ae1svm.AE1SVM auto_encoder.AutoEncoder cblof.CBLOF copod.COPOD deep_svdd.DeepSVDD "
    "ecod.ECOD gmm.GMM hbos.HBOS iforest.IForest inne.INNE kde.KDE knn.KNN "
    "kpca.KPCA loda.LODA lof.LOF lunar.LUNAR mcd.MCD ocsvm.OCSVM pca.PCA sampling.Sampling vae.VAE"
).split()


def _read_snapshots(directory: Path) -> np.ndarray:
    """Return the snapshots of one bearing, of shape (snapshots, channels, samples)."""
    paths = sorted(directory.glob("acc_*.csv"))
    separator = ";" if ";" in paths[0].read_text() else ","
    frames = (pd.read_csv(path, sep=separator, header=None, usecols=[4, 5]) for path in paths)
    return np.stack([frame.to_numpy().T for frame in frames])


def _compute_feature_sets(snapshots: np.ndarray) -> list[np.ndarray]:
    """Return the features of `time-stats` and of `band-energy`."""
    rms = np.sqrt((snapshots**2).mean(-1))
    peak = np.abs(snapshots).max(-1)
    kurtosis = stats.kurtosis(snapshots, -1, fisher=False)
    time_stats = np.hstack([rms, peak, peak / rms, kurtosis, stats.skew(snapshots, -1)])
    bands = signal.periodogram(snapshots)[1][..., 1:].reshape(len(snapshots), 32, -1).sum(-1)
    return [time_stats, np.log10(bands)]


def _compute_indicators(snapshots: np.ndarray) -> list[np.ndarray]:
    """Return the scores of `rms`, `kurtosis` and `neses`."""
    envelope_spectrum = signal.periodogram(np.abs(signal.hilbert(snapshots)) ** 2)[1][..., 1:]
    return [
        np.sqrt(snapshots.var(-1).mean(1)),
        stats.kurtosis(snapshots, -1, fisher=False).max(1),
        -stats.entropy(envelope_spectrum, axis=-1).min(1),
    ]


def _read_detector_parameters() -> dict[str, dict[str, object]]:
    """Return the parameters of each detector in the benchmark file, by name."""
    parameters = {}
    for entry in tomllib.loads((ROOT / "benchmarks/pronostia.toml").read_text())["detectors"]:
        if isinstance(entry, str):
            parameters[entry] = {}
        else:
            parameters[entry["use"]] = {key: values[0] for key, values in entry["grid"].items()}
    return parameters


def _compute_pyod_scores(
    features: np.ndarray, train_rows: np.ndarray, scored_rows: np.ndarray
) -> Iterator[np.ndarray]:
    """Fit each PyOD detector of the benchmark, and yield its scores for `scored_rows`."""
    detector_parameters = _read_detector_parameters()
    features = (features - features[train_rows].mean(0)) / features[train_rows].std(0)
    padded_rows = scored_rows
    if len(scored_rows) % 32 == 1:  # AE1SVM fails on a last batch of one row.
        padded_rows = np.append(scored_rows, scored_rows[0])
    for path in PYOD_CLASSES:
        module, class_name = path.split(".")
        name = f"pyod-{class_name.lower()}"
        if name not in detector_parameters:
            continue
        cls = getattr(import_module(f"pyod.models.{module}"), class_name)
        options = {"random_state": 42, "verbose": 0, "n_features": features.shape[1]}
        options |= detector_parameters[name]
        accepted = inspect.signature(cls).parameters
        model = cls(**{key: value for key, value in options.items() if key in accepted})
        model.fit(features[train_rows])
        yield model.decision_function(features[padded_rows])[: len(scored_rows)]


def _print_metrics(scores: np.ndarray, calibration_count: int, is_faulty: np.ndarray) -> None:
    from sklearn.metrics import roc_auc_score

    calibration_scores, evaluation_scores = np.split(scores, [calibration_count])
    thresholds = np.percentile(calibration_scores, [95, 97.5, 99, 99.5])
    alarms = evaluation_scores[:, None] > thresholds
    auroc = roc_auc_score(is_faulty, evaluation_scores)
    print(alarms[is_faulty].mean(0), alarms[~is_faulty].mean(0), auroc)


def _process_bearing(
    directory: Path, last_healthy: int, first_faulty: int, features_only: bool
) -> None:
    """Evaluate one bearing under both splits. The onsets are file numbers, counted from 1."""
    snapshots = _read_snapshots(directory)
    feature_sets = _compute_feature_sets(snapshots)
    if features_only:
        return
    indicators = _compute_indicators(snapshots)
    forward = np.arange(last_healthy), [0.4, 0.6]
    shuffled = np.random.default_rng(42).permutation(last_healthy), [0.8, 0.94]
    for order, fractions in (forward, shuffled):
        boundaries = [int(fraction * last_healthy) for fraction in fractions]
        train_rows, calibration_rows, healthy_rows = np.split(order, boundaries)
        evaluation_rows = np.r_[healthy_rows, first_faulty - 1 : len(snapshots)]
        scored_rows = np.r_[calibration_rows, evaluation_rows]
        all_scores = [indicator[scored_rows] for indicator in indicators]
        for features in feature_sets:
            all_scores.extend(_compute_pyod_scores(features, train_rows, scored_rows))
        for scores in all_scores:
            _print_metrics(scores, len(calibration_rows), evaluation_rows >= last_healthy)


def main() -> None:
    data_directory = Path(sys.argv[1])
    features_only = "--features-only" in sys.argv
    onsets = pd.read_csv(ROOT / "plugins/bearingbench_plugins/datasets/onsets.csv")
    bearings = onsets[onsets.dataset == "pronostia"].sort_values("last_healthy", ascending=False)
    jobs = [
        (directory, int(bearing.last_healthy), int(bearing.first_faulty), features_only)
        for bearing in bearings.itertuples()
        for directory in data_directory.glob(f"[LF]*/{bearing.unit}")  # Not in Test_set.
    ]
    with Pool() as pool:
        pool.starmap(_process_bearing, jobs, chunksize=1)


if __name__ == "__main__":
    main()

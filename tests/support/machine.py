"""A small simulated machine, and models of it."""

import csv
from pathlib import Path

import numpy as np

import bearingbench as bb

SAMPLE_RATE_HZ = 2000
# The RMS of a recording that gets each verdict from a model of `export_model`.
LEVELS = {"ok": 0.9, "alarm": 3.0, "bad-signal": 0.0}
# A sequential detector, whose baseline follows the level.
FOLLOWER_PLUGIN = """
@bb.detector("follower", needs="signal", sequential=True)
class Follower:
    def fit(self, train):
        self.baseline = train.signal.std()
    def score(self, windows):
        levels = windows.signal.std(axis=(1, 2))
        scores = levels - self.baseline
        self.baseline = 0.999 * self.baseline + 0.001 * levels.mean()
        return scores
"""


def write_recording(path, level=1.0, seed=None, seconds=1.2, impact_hz=None):
    """Write noise that depends on `path`. A tuple as `level` gives the RMS of several channels."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(path.as_posix().encode()) if seed is None else seed)
    samples = np.array(level) * rng.normal(size=(round(seconds * SAMPLE_RATE_HZ), *np.shape(level)))
    if impact_hz:
        last_channel = samples if samples.ndim == 1 else samples[:, -1]
        indices = np.arange(0, len(samples) - 1, SAMPLE_RATE_HZ / impact_hz)
        last_channel[indices.round().astype(int)] += 12
    np.save(path, samples)
    return path


def write_recordings(verdicts, directory="inbox", start=0):
    """Write a numbered file for each of the space-separated `verdicts`, and return the paths."""
    return [
        write_recording(f"{directory}/{number}.npy", LEVELS[verdict])
        for number, verdict in enumerate(verdicts.split(), start)
    ]


def write_rig(level=1.0, **options):
    """Write the healthy and faulty recordings that `run_detector` uses."""
    for number in range(4):
        write_recording(f"rig/healthy/{number}.npy", level, seconds=10, **options)
    write_recording("rig/faulty/0.npy", np.multiply(2, level))


def run_detector(
    detector, preprocessors=(), plugins=(), thresholds="percentile", rules=(), **dataset
):
    """Run one detector in this process on the directory `rig`, which is written if missing."""
    if not Path("rig").exists():
        write_rig()
    benchmark = {
        "plugins": list(plugins),
        "datasets": [
            {"use": "recordings", "path": "rig", "sample_rate": SAMPLE_RATE_HZ, **dataset}
        ],
        "preprocessors": [list(preprocessors)],
        "detectors": [detector],
        "protocol": {"splits": ["forward"], "thresholds": thresholds, "rules": list(rules)},
    }
    return bb.run(benchmark, out="out", report=False, debug=True)


def export_model(detector="rms", *arguments, **options):
    """Export the fit of `run_detector`, and return the path of the model file."""
    run_detector(detector, *arguments, **options)
    bb.export("out", "pump.model")
    return "pump.model"


def read_csv_rows(path="history.csv"):
    """Return the rows of a CSV that we wrote as lists of text, the header first."""
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def write_csv_rows(rows, path="history.csv", encoding="utf-8", **dialect):
    with open(path, "w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def read_column(name, path="history.csv"):
    header, *rows = read_csv_rows(path)
    return [row[header.index(name)] for row in rows]

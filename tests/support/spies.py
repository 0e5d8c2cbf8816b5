"""White-noise records with known samples, and plugins that record their inputs."""

import pickle
from collections import UserList
from pathlib import Path

import numpy as np
import pandas as pd

import bearingbench as bb

RATE, WINDOW = 2000, 200


def make_snapshots(unit, healthy=60, faulty=10, windows=1, seed=0, shape=None, **fields):
    """Return the snapshots of the bearing `unit`, ten minutes apart. Faults double the RMS.

    `healthy` and `faulty` count the snapshots. Each has `windows` windows, or the array `shape`.
    `seed` is the random seed, and `fields` are passed to `Record`.
    """
    rng = np.random.default_rng([seed, *unit.encode()])
    records = []
    for index in range(healthy + faulty):
        is_faulty = index >= healthy
        signal = rng.normal(0, 2 if is_faulty else 1, shape or windows * WINDOW)
        record = bb.Record(
            signal=signal.astype(np.float32),
            name=f"{unit}/{index}",
            label="faulty" if is_faulty else "healthy",
            unit=unit,
            time=600.0 * index,
            **{"sample_rate": RATE} | fields,
        )
        records.append(record)
    return records


def make_recording(name, windows=60, label="healthy", seed=0, shape=None, **fields):
    """Return a long recording with this `name` and `label`; see `make_snapshots` for the rest."""
    rng = np.random.default_rng([seed, *name.encode()])
    signal = rng.normal(0, 2 if label == "faulty" else 1, shape or windows * WINDOW)
    return bb.Record(
        signal=signal.astype(np.float32), name=name, label=label, **{"sample_rate": RATE} | fields
    )


class _RecordList(UserList):
    """A run stores the `repr` of such a parameter, which for signals takes longer than the run."""

    def __repr__(self):
        return f"<{len(self)} records>"


@bb.dataset("given")
class InMemoryDataset:
    time_in_seconds = True

    def __init__(self, listed):
        self.listed = listed

    def records(self):
        return self.listed


def make_dataset_entry(records, name="rig", **entry):
    """Return the benchmark entry of a dataset `name` with `records`, and the keys of `entry`."""
    records = _RecordList(records)
    return {"use": InMemoryDataset, "as": name, "listed": records, "window": WINDOW} | entry


def run_in_process(datasets, detectors=("rms",), out="out", report=False, protocol=None, **table):
    """Run a benchmark without workers. `datasets` holds entries, or the records of one dataset.

    `detectors`, `protocol` and `table` are keys of the benchmark; `out` and `report` of `bb.run`.
    """
    datasets = [make_dataset_entry(datasets)] if isinstance(datasets[0], bb.Record) else datasets
    table |= {"datasets": datasets, "detectors": list(detectors)}
    table["protocol"] = {"percentiles": [99]} | (protocol or {})
    return bb.run(table, out=out, report=report, debug=True)


def read_perturbed_scores(run):
    """Return the scores of the perturbed windows of `run`."""
    return pd.read_parquet(run.folder / "perturbed.parquet")


def record_call(kind, content):
    """Append `content` to the call log of this `kind`, a file in the working directory."""
    with open(f"{kind}.calls", "ab") as file:
        pickle.dump(content, file)


def pop_recorded_calls(kind):
    """Return the contents of the call log of this `kind` in order, and delete the log."""
    path = Path(f"{kind}.calls")
    calls = []
    with path.open("rb") as file:
        while file.peek(1):
            calls.append(pickle.load(file))
    path.unlink()
    return calls


def find_source_records(records, signal):
    """Return, for each window of `signal`, the one of `records` that contains it, or None."""
    records_by_window = {
        window.tobytes(): record
        for record in records
        for window in record.signal.reshape(-1, WINDOW)
    }
    return [records_by_window.get(window.tobytes()) for window in signal]


@bb.detector("spy", needs="signal", deterministic=True)
class Spy:
    def fit(self, train):
        record_call("fit", np.array(train.signal))

    def score(self, windows):
        record_call("score", np.array(windows.signal))
        return windows.signal.std(axis=(1, 2))


@bb.detector("pretraining-spy", needs="signal", deterministic=True)
class PretrainingSpy:
    def pretrain(self, others):
        self.others = np.array(others.signal), others.run

    def fit(self, train):
        self.train = np.array(train.signal)

    def score(self, windows):
        return windows.signal.std(axis=(1, 2))

    def exhibit(self):
        return {"others": self.others[0], "run": self.others[1], "train": self.train}


@bb.detector("distance", deterministic=True)
class Distance:
    def fit(self, train):
        self.centre, self.std = train.features.mean(axis=0), train.features.std(axis=0)

    def score(self, windows):
        return np.linalg.norm((windows.features - self.centre) / self.std, axis=1)


@bb.detector("smoothed-rms", needs="signal", deterministic=True, trained=False, sequential=True)
class SmoothedRms:
    def __init__(self, weight: float = 0.2):
        self.weight, self.average = weight, None

    def score(self, windows):
        averages = []
        for rms in windows.signal.astype(float).std(axis=(1, 2)):
            previous = rms if self.average is None else self.average
            self.average = previous + self.weight * (rms - previous)
            averages.append(self.average)
        return np.array(averages)


@bb.detector("counter", needs="signal", deterministic=True, trained=False, sequential=True)
class CallCounter:
    """Alarms from its call number `after` on."""

    def __init__(self, after: int = 0):
        self.after, self.calls = after, 0

    def score(self, windows):
        self.calls += 1
        return np.full(len(windows), max(0, self.calls - self.after))


@bb.detector("diarist", needs="signal", deterministic=True, trained=False, sequential=True)
class HistorySpy:
    """Records, on each call, the windows of all calls to this instance so far."""

    def __init__(self):
        self.seen = []

    def score(self, windows):
        self.seen.append(np.array(windows.signal))
        record_call("past", self.seen)
        return windows.signal.std(axis=(1, 2))

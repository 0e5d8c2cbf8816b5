"""Select a detector from a machine's first healthy files, and monitor the rest of its life with it.

Usage: python benchmarks/first_files.py BENCHMARK DATASET=DIR ...

BENCHMARK is `development` or `holdout`. For each run-to-failure bearing, and for UESTC, the
snapshots that train and calibrate under `forward` are saved in a directory `healthy/`. That goes
through `run`, `export` and `score` with no option but the sample rate: the speeds are in a
manifest, and no fault order is given.
"""

import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bearingbench as bb
from bearingbench.reporting.display import Table
from bearingbench.reporting.pairwise import format_entry_name

MAX_FALSE_ALARM_RATE = 0.03
MIN_RECALL = 0.9
MONITORED_DATASETS = ("pronostia", "xjtu-sy", "ims", "ims-test1", "uestc")


def save_snapshots(windows: bb.Windows, table: pd.DataFrame, directory: Path) -> None:
    """Save each of `windows` as a file in `directory`, with a manifest from `table`."""
    directory.mkdir(parents=True)
    names = [f"{number:05}.npy" for number in range(len(windows))]
    for name, samples in zip(names, windows.signal, strict=True):
        np.save(directory / name, samples.T)
    manifest = {"path": names, "rpm": 60 * windows.shaft_hz, "condition": table.condition}
    if (table.label == "healthy").all():
        manifest["label"] = "healthy"
    pd.DataFrame(manifest).to_csv(directory / "manifest.csv", index=False)


def monitor_unit(dataset: dict[str, Any], unit: str, directory: Path) -> dict[str, Any]:
    """Return the selection for `unit` of `dataset` and its rates, using the scratch `directory`."""
    windows, table = bb.load_windows(dataset, unit=unit, decision="snapshot", window="record")
    is_later = (table.role == "evaluation").to_numpy()
    save_snapshots(windows[~is_later], table[~is_later], directory / "first")
    save_snapshots(windows[is_later], table[is_later], directory / "later")
    rate = windows.sample_rate
    run = bb.run(
        directory / "first", sample_rate=rate, out=directory / "run", report=False, progress=False
    )
    result: dict[str, Any] = {"first files": int((~is_later).sum())}
    try:
        bb.export(run, directory / "model")
    except bb.InputError as error:
        print(error, file=sys.stderr)
        return result | {"selected": "none: export refuses"}
    files = bb.score(directory / "model", directory / "later", sample_rate=rate).files
    is_alarm = (files.sort_values("file").verdict == "alarm").to_numpy()
    labels = table.label[is_later].to_numpy()
    return result | {
        "selected": format_entry_name(run.boards[0].rows[0].entry),
        "fpr": is_alarm[labels == "healthy"].mean(),
        "recall": is_alarm[labels == "faulty"].mean(),
    }


def build_table(benchmark_name: str, data_directories: dict[str, str]) -> Table:
    """Return a row for each unit of `benchmark_name` whose dataset is in `data_directories`."""
    benchmark = tomllib.loads(Path(__file__).with_name(f"{benchmark_name}.toml").read_text())
    rows = []
    for entry in benchmark["datasets"]:
        name = entry.get("as", entry["use"])
        if name not in MONITORED_DATASETS or name not in data_directories:
            continue
        dataset = entry | {"path": data_directories[name]}
        del dataset["optional"]
        with tempfile.TemporaryDirectory() as scratch:
            listing = {
                "datasets": [dataset],
                "detectors": ["rms"],
                "protocol": {"decision": "snapshot"},
            }
            run = bb.run(listing, out=scratch, report=False, progress=False)
            units = run.units(name, "forward")
        for unit in units.unit[units.faulty > 0]:
            with tempfile.TemporaryDirectory() as scratch:
                result = monitor_unit(dataset, unit, Path(scratch))
            rows.append({"dataset": name, "unit": unit, **result})
            print(rows[-1], file=sys.stderr)
    frame = pd.DataFrame(rows)
    is_met = (frame.fpr <= MAX_FALSE_ALARM_RATE) & (frame.recall >= MIN_RECALL)
    frame["both goals met"] = is_met.map({True: "yes", False: "no"})
    is_bearing = frame.dataset != "uestc"
    caption = (
        f"{is_met[is_bearing].sum()} of {is_bearing.sum()} run-to-failure bearings have at most "
        f"{MAX_FALSE_ALARM_RATE:.0%} false alarms and a recall of at least {MIN_RECALL}."
    )
    return Table.from_frame("From the first healthy files to monitoring", frame, caption)


if __name__ == "__main__":
    directories = dict(argument.split("=", 1) for argument in sys.argv[2:])
    print(build_table(sys.argv[1], directories).to_markdown())

"""Replay bearing 1 of IMS test 2 as a nightly job would. Usage: ims_replay.py IMS_TEST_2_DIRECTORY

`rms` is fitted on the bearing's early life. Its 984 files are then scored in one call each, and
again in a single call. The evidence page is written for each file alone, at the nameplate speed.
"""

import re
import sys
import tempfile
from collections import Counter
from itertools import groupby
from pathlib import Path
from unittest.mock import patch

import pandas as pd

import bearingbench as bb
from bearingbench.monitoring import evidence
from bearingbench.monitoring.evidence import select_baseline_spectra
from bearingbench.monitoring.inputs import InputFile
from bearingbench.monitoring.reading import read_batches
from bearingbench.pipeline.diagnosis import measure_fault_frequencies, select_fault
from bearingbench.pipeline.model_file import load_model
from bearingbench.pipeline.spectra import compute_spectra
from bearingbench.registry.registry import Registry
from bearingbench_plugins.datasets.run_to_failure import Ims

UNIT = "test2-bearing1"
LAST_HEALTHY, FIRST_FAULTY = 530, 545  # file numbers from 1, model-labelled
PAGE_FINDING = re.compile(r"Likeliest fault: ([a-z ]+)")


def get_label(number: int) -> str:
    """Return the label of the file with this `number`, from 1."""
    return (
        "healthy" if number <= LAST_HEALTHY else "faulty" if number >= FIRST_FAULTY else "unclear"
    )


def print_replay(model: Path, files: list[str], directory: Path) -> None:
    """Score `files` with `model` into two histories in `directory`, and print what they hold."""
    for file in files:
        bb.score(model, file, history=directory / "nightly.csv")
    bb.score(model, files, history=directory / "at-once.csv")
    nightly, at_once = (
        pd.read_csv(directory / name, dtype=str).drop(columns="scored")
        for name in ("nightly.csv", "at-once.csv")
    )
    runs = [f"{len(list(group))} {verdict}" for verdict, group in groupby(nightly.verdict)]
    is_open = (nightly.event == "1").tolist()
    opening_index = is_open.index(True)
    print(f"Verdicts: {', '.join(runs)}.")
    print(f"The event opens at file {opening_index + 1}.")
    print(f"It stays open to the end: {all(is_open[opening_index:])}.")
    print(f"status --check exits with {bb.status(directory / 'nightly.csv').status}.")
    print(f"One call gives the same history as {len(files)} calls: {nightly.equals(at_once)}.")


def print_diagnoses(model_path: Path, records: list[bb.Record]) -> None:
    """Print the faults that the model at `model_path` names in `records`, alarming or not."""
    registry = Registry()
    model = load_model(model_path, registry)
    files = [InputFile(record, record.files[0]) for record in records]
    signals = (signal for batch in read_batches(files, model, registry) for _, signal in batch)
    counts: Counter[str] = Counter()
    speeds_rpm = []
    for number, (record, signal) in enumerate(zip(records, signals, strict=True), start=1):
        spectra = compute_spectra(signal.samples, signal.sample_rate, record.shaft_hz)
        baseline = select_baseline_spectra(model, record.shaft_hz)
        fault = select_fault(measure_fault_frequencies(spectra, baseline, record.fault_orders))
        counts[f"{get_label(number)}: {fault.part if fault else 'none'}"] += 1
        speeds_rpm += [60 * fault.shaft_hz] if fault else []
    print(f"Diagnosis of every file: {dict(counts)}.")
    print(f"Median speed found: {pd.Series(speeds_rpm).median():.0f} rpm.")


def print_page_findings(model: Path, files: list[str], page: Path) -> None:
    """Write `page` for each of `files` with `model`, and print the faults that the pages name."""
    counts: Counter[str] = Counter()
    for number, file in enumerate(files, start=1):
        # Drawing would take most of the time, and does not affect the finding.
        with patch.multiple(evidence, render_trends=lambda *_: [], render_spectra=lambda *_: []):
            bb.score(model, file, report=page, rpm=2000)
        finding = PAGE_FINDING.search(page.read_text("utf-8"))
        counts[f"{get_label(number)}: {finding[1] if finding else 'none'}"] += 1
    print(f"Named on the page: {dict(counts)}.")


def main() -> None:
    data_directory = Path(sys.argv[1]).absolute()
    records = list(Ims(data_directory, [UNIT]).records())
    files = [record.files[0] for record in records]
    dataset = {"use": "ims", "path": str(data_directory), "units": [UNIT]}
    benchmark = {"datasets": [dataset], "detectors": ["rms"], "protocol": {"splits": ["forward"]}}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        model = directory / "ims.model"
        bb.run(benchmark, out=directory / "run", report=False, progress=False)
        print(bb.export(directory / "run", model))
        print_replay(model, files, directory)
        print_diagnoses(model, records)
        print_page_findings(model, files, directory / "page.html")


if __name__ == "__main__":
    main()

"""Count how often the evidence page diagnoses each fault. Usage: fault_naming.py XJTU_SY_DIRECTORY

Every record is diagnosed, whether or not it would raise an alarm.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import bearingbench as bb
from bearingbench.monitoring.evidence import select_baseline_spectra
from bearingbench.monitoring.inputs import InputFile
from bearingbench.monitoring.reading import read_batches
from bearingbench.pipeline.diagnosis import measure_fault_frequencies, select_fault
from bearingbench.pipeline.fitted import FittedModel
from bearingbench.pipeline.model_file import load_model
from bearingbench.pipeline.spectra import compute_spectra
from bearingbench.registry.registry import Registry
from bearingbench_plugins.datasets.run_to_failure import XjtuSy
from bearingbench_plugins.datasets.sim_rolling import SimRolling

XJTU_SY_UNITS = ["Bearing1_1", "Bearing1_2", "Bearing1_3"]


def diagnose_record(record: bb.Record, model: FittedModel, registry: Registry) -> str:
    """Return the bearing part that is diagnosed in `record` under `model`, or "none"."""
    if record.signal:
        samples, sample_rate = record.signal(), record.sample_rate
    else:
        ((_, signal),) = next(read_batches([InputFile(record, record.files[0])], model, registry))
        samples, sample_rate = signal.samples, signal.sample_rate
    spectra = compute_spectra(samples, sample_rate, record.shaft_hz)
    baseline = select_baseline_spectra(model, record.shaft_hz)
    fault = select_fault(measure_fault_frequencies(spectra, baseline, record.fault_orders))
    return fault.part if fault else "none"


def print_diagnoses(entry: str | dict[str, object], dataset: bb.Dataset) -> None:
    """Print the diagnoses by unit and label for `dataset`, whose benchmark entry is `entry`."""
    records = list(dataset.records())
    registry = Registry()
    with tempfile.TemporaryDirectory() as directory:
        run_directory, model_path = Path(directory, "run"), Path(directory, "model")
        benchmark = {"datasets": [entry], "detectors": ["rms"], "protocol": {"splits": ["forward"]}}
        bb.run(benchmark, out=run_directory, report=False, progress=False)
        for unit in dict.fromkeys(record.unit for record in records):
            bb.export(run_directory, model_path, unit=unit)
            model = load_model(model_path, registry)
            unit_records = [record for record in records if record.unit == unit]
            counts = Counter(
                f"{record.label}: {diagnose_record(record, model, registry)}"
                for record in unit_records
            )
            print(unit, unit_records[-1].state, dict(counts), flush=True)


def main() -> None:
    directory = Path(sys.argv[1]).absolute()
    entry = {"use": "xjtu-sy", "path": str(directory), "units": XJTU_SY_UNITS}
    print_diagnoses(entry, XjtuSy(directory, XJTU_SY_UNITS))
    print_diagnoses("sim-rolling", SimRolling())


if __name__ == "__main__":
    main()

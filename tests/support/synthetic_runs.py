"""In-memory runs with given results, for testing the tables that are computed from them."""

from pathlib import Path

from bearingbench.config.file import BenchmarkFile
from bearingbench.protocol.settings import ProtocolSettings
from bearingbench.reporting.run import Run
from bearingbench.store import info
from bearingbench.store.rows import CellRow, ResultRow
from bearingbench.store.stored_run import StoredRun


def build_synthetic_run(tables, higher_is_better=True, focus="", against=()):
    """Return a run that is ranked by the metric "merit".

    Args:
        tables: By (dataset, split) and then by detector, the value in each unit. None is a crash.
        higher_is_better: The direction of the metric.
        focus: The detector to test against the others.
        against: The detectors to test it against instead.
    """
    cells = []
    results = []
    units = {}
    for (dataset, split), values_by_detector in tables.items():
        for detector, values in values_by_detector.items():
            for index, value in enumerate(values):
                unit_names = dataset, f"u{index}", split
                units[unit_names] = info.UnitInfo(
                    *unit_names,
                    train=100,
                    calibration=100,
                    healthy=10,
                    faulty=10,
                    unclear=0,
                    hash="",
                )
                names = *unit_names, "none", detector
                status = "crash" if value is None else "ok"
                cells.append(CellRow(*names, seed=42, status=status, stage="", source=""))
                if value is not None:
                    results += [
                        _build_result(names, "merit", value),
                        _build_result(names, "fpr", 0.0),
                    ]
    splits = tuple(dict.fromkeys(split for _, split in tables))
    run_info = info.RunInfo(
        bearingbench_version="",
        protocol_version=0,
        created="",
        benchmark=BenchmarkFile("made up", protocol=ProtocolSettings(splits=splits)),
        device="",
        ranking=info.RankingSettings("merit", percentile=99, false_alarms="fpr", baseline=None),
        metrics={"merit": info.MetricInfo(higher_is_better), "fpr": info.MetricInfo(False)},
        datasets={dataset: _build_dataset_info() for dataset, _ in tables},
        detectors={cell.detector: info.DetectorInfo(cell.detector.split("(")[0]) for cell in cells},
        threshold_names=["percentile"],
        focus=focus,
        against=list(against),
        plugin_hashes={},
        libraries={},
        hardware={},
        units=list(units.values()),
    )
    return Run(StoredRun(Path(), run_info, cells, results, curves=[]))


def _build_result(names, metric, value):
    return ResultRow(
        *names,
        rule="single",
        seed=42,
        percentile=99,
        metric=metric,
        state="",
        value=value,
        status="ok",
        message="",
        threshold="percentile",
    )


def _build_dataset_info():
    return info.DatasetInfo(
        hash="",
        simulated=False,
        run_to_failure=True,
        records=1,
        windows=1,
        sample_rates=[],
        channels=[],
        notes=[],
    )

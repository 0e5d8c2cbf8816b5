"""`bb.evaluate`: writing the run directory of a reevaluation, which `evaluation` computes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bearingbench.evaluation.loading import load_stored_run
from bearingbench.evaluation.reevaluation import EvaluationOptions, evaluate_stored_run
from bearingbench.registry.registry import Registry
from bearingbench.reporting.run import Run
from bearingbench.runner import output_directory


def evaluate(
    run: str | os.PathLike[str] | Run,
    *,
    out: str | os.PathLike[str] | None = None,
    metrics: Sequence[Any] = (),
    thresholds: Sequence[Any] = (),
    percentiles: Sequence[float] = (),
    rank_by: str | None = None,
    plugins: Sequence[Any] = (),
    report: bool = True,
) -> Run:
    """Evaluate a run's stored scores again. It needs no recordings or cache, and fits nothing.

    Args:
        run: A run, or its directory.
        out: The directory of the new run. The default is the old one's name with `-evaluated`.
        metrics: Metric entries, as in a benchmark file. The default is the run's metrics.
        thresholds: Threshold entries, as in a benchmark file. The default is the run's thresholds.
        percentiles: Threshold percentiles, such as 99. The default is the run's percentiles.
        rank_by: The ranking metric. The default is the run's ranking metric.
        plugins: Plugin files or decorated objects with metrics, thresholds or figures. A metric or
            threshold of the run whose plugin is not available keeps its stored values.
        report: Whether to write `report.html`.
    """
    with Registry() as registry:
        added_plugins = [plugin for source in plugins for plugin in registry.add_plugin(source)]
        registry.validate_unique_names()
        old_run = load_stored_run(run.folder if isinstance(run, Run) else run, registry)
        old_directory = old_run.directory
        directory = Path(out) if out else old_directory.with_name(f"{old_directory.name}-evaluated")
        output_directory.validate_writable(
            directory, has_report=report, has_perturbations=bool(old_run.info.perturbations)
        )
        options = EvaluationOptions(metrics, thresholds, percentiles, rank_by, added_plugins)
        new_run = evaluate_stored_run(old_run, options, registry, directory)

        def copy_outputs(staging_directory: Path) -> None:
            names = ["scores.parquet", "exhibits.json", "cells.log"]
            if "perturbed.parquet" in old_run.info.files:
                names.append("perturbed.parquet")
            for name in names:
                if (old_directory / name).exists():
                    (old_directory / name).copy_into(staging_directory)

        return output_directory.save_run(new_run, copy_outputs, registry if report else None)

"""`bb.compare`: writing the run directory of a comparison, which `comparison` computes."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bearingbench.api.errors import InputError
from bearingbench.comparison.merging import format_title, merge_runs
from bearingbench.comparison.scores import merge_exhibits, merge_logs, merge_scores
from bearingbench.comparison.sources import load_sources
from bearingbench.registry.registry import Registry
from bearingbench.reporting.run import Run
from bearingbench.runner import output_directory
from bearingbench.store.stored_run import write_text

type RunLike = str | os.PathLike[str] | Run


def compare(
    *runs: RunLike | Sequence[RunLike],
    focus: str | None = None,
    against: str | Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    plugins: Sequence[Any] = (),
    report: bool = True,
) -> Run:
    """Rank the detectors of several runs together. It needs no recordings, and fits nothing.

    What only some of the runs have is omitted, and listed in the leaderboard.

    Args:
        runs: Runs, run directories or names of published runs, such as `"reference"`; or one list
            of those.
        focus: A detector to test against each of the others.
        against: The detectors to test `focus` against instead, each by its best row. The p-values
            are then corrected for these alone.
        out: The directory of the new run. The default is `runs/<first>-vs-<second>`.
        plugins: Plugin files with figures for the report, or with published runs.
        report: Whether to write `report.html`.
    """
    locations = list(_iterate_locations(runs))
    if not locations:
        raise InputError("runs is empty: name at least one run to compare")
    with Registry() as registry:
        for plugin in plugins:
            registry.add_plugin(plugin)
        sources = load_sources(locations, registry)
        default_name = output_directory.to_directory_name(format_title(sources))
        directory = Path(out) if out else Path("runs", default_name)
        if directory.resolve() in (source.directory for source in sources):
            raise InputError(f"{directory} is one of the runs to compare. Choose another --out.")
        merged_run = merge_runs(sources, directory, focus, against)
        output_directory.validate_writable(
            directory, has_report=report, has_perturbations=bool(merged_run.info.perturbations)
        )

        def write_outputs(staging_directory: Path) -> None:
            from bearingbench.store.parquet import write_scores

            write_scores(
                staging_directory,
                merge_scores(sources, merged_run.info),
                merged_run.info.settings.has_snapshots,
            )
            write_text(staging_directory / "exhibits.json", json.dumps(merge_exhibits(sources)))
            (staging_directory / "cells.log").write_bytes(merge_logs(sources))

        return output_directory.save_run(merged_run, write_outputs, registry if report else None)


def _iterate_locations(runs: Sequence[Any]) -> Iterator[str | Path]:
    """Yield the directory of each of `runs`, or its string, which may name a published run."""
    for argument in runs:
        for run in argument if isinstance(argument, list | tuple) else [argument]:
            if isinstance(run, Run) and run.stored.published_name:
                run = run.stored.published_name
            yield run if isinstance(run, str) else Path(run)

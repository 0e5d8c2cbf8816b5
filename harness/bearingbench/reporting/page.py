"""Writing `report.html`: one file that holds its scripts, styles and data."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.config.file import to_list
from bearingbench.registry.registry import Registry
from bearingbench.reporting.chart import Chart
from bearingbench.reporting.contents import ReportContents
from bearingbench.reporting.display import Table
from bearingbench.reporting.leaderboard import format_dataset_title, format_metric_heading
from bearingbench.reporting.notes import build_dataset_notes
from bearingbench.reporting.page_data import encode_payload
from bearingbench.reporting.pairwise import PairwiseComparison, format_entry_name
from bearingbench.reporting.plugin_figures import RenderedFigure, render_plugin_figures
from bearingbench.reporting.run import Run, load
from bearingbench.reporting.tables import merge_key_columns
from bearingbench.store.directory import REPORT_FILE_NAME, validate_output_directory
from bearingbench.store.stored_run import write_text
from bearingbench.store.text import format_count, format_ordinal

_DEFAULT_SELECTED_ROW_COUNT = 4
_MAX_SHADE = 6
_MAX_UNWRAPPED_LENGTH = 60
_NUMERIC_CELL = re.compile(r"(> )?-?\d[\d.e%-]*( to (> )?-?[\d.%]+|/\d+)?|")
_NAME_COLUMNS = ("method", "detector", "name", "what")


def report(
    run: str | os.PathLike[str] | Run,
    *,
    export: str | os.PathLike[str] | None = None,
    columns: Sequence[str] = (),
    plugins: Sequence[Any] = (),
) -> Path:
    """Write `report.html` into a run's directory, and return its path. It needs no recordings.

    Args:
        run: A run, or its directory.
        export: A directory in which to save every table as LaTeX, CSV and Markdown, and every
            figure as PDF, SVG and PNG. It must be new, empty or an earlier export.
        columns: The metrics of the exported paper tables. The default is all.
        plugins: Plugin files with more figures and thresholds, or decorated thresholds.
    """
    run = load(run)
    export_directory = Path(export) if export else None
    columns = to_list(columns)
    validate_output_directory(run.folder, [REPORT_FILE_NAME])
    if columns and not export_directory:
        names = ",".join(columns)
        raise InputError(f"--columns {names} selects what is exported, so it needs --export")
    with Registry() as registry, _wrap_write_errors(run.folder / REPORT_FILE_NAME):
        for plugin in plugins:
            registry.add_plugin(plugin)
        return write_report(run, registry, export_directory, columns)


def write_report(
    run: Run, registry: Registry, export_directory: Path | None = None, columns: Sequence[str] = ()
) -> Path:
    """Write `report.html` into the directory of a run, and return its path.

    Args:
        run: The run.
        registry: The source of figures, thresholds and the plugins' summaries.
        export_directory: If given, also save the tables and figures there.
        columns: The metrics of the exported paper tables. The default is all.
    """
    formats: Sequence[str] = ("svg",)
    if export_directory:
        from bearingbench.reporting import exporting

        exporting.validate_export(run, export_directory, columns)
        formats = exporting.IMAGE_FORMATS
    contents = ReportContents(run, registry)
    figures = list(render_plugin_figures(run, registry, formats))
    temporary_path = run.folder / f".{REPORT_FILE_NAME}.part"
    try:
        write_text(temporary_path, _render_page(contents, figures))
        if export_directory:
            with _wrap_write_errors(export_directory):
                exporting.export_report(contents, figures, export_directory, columns)
        return temporary_path.replace(run.folder / REPORT_FILE_NAME)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def _wrap_write_errors(destination: Path) -> Iterator[None]:
    """Turn an OSError into an InputError that names `destination`: a failed write names no file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {destination}: {error.strerror or error}") from error


def _render_page(contents: ReportContents, figures: Sequence[RenderedFigure]) -> str:
    environment = _create_environment(contents)
    unit_ids = {key: index for index, key in enumerate(contents.unit_payloads)}
    rendered_views, selections = [], []
    for view in contents.views:
        comparison = view.comparison
        dataset, split = comparison.leaderboard.dataset, comparison.leaderboard.split
        scored_units = {
            unit: unit_ids[dataset, unit, split]
            for unit in comparison.units
            if (dataset, unit, split) in unit_ids
        }
        rows = _describe_rows(comparison, contents)
        html = {  # by the id of the element that it fills
            name: environment.get_template(f"{name}.html").render(
                view=view, scored_units=scored_units, rows=rows
            )
            for name in ("verdict", "view")
        }
        rendered_views.append(
            {
                "html": html,
                "rows": rows,
                "rankedCount": len(comparison.ranked_rows),
                "defaultRows": comparison.get_top_indices(_DEFAULT_SELECTED_ROW_COUNT),
            }
        )
        selections.append([dataset, split, comparison.threshold, f"{comparison.percentile:g}"])
    return environment.get_template("page.html").render(
        contents=contents,
        headlines={name: view.verdict.headline for name, view in contents.main_views.items()},
        first_view=rendered_views[0]["html"] if rendered_views else None,
        selections=selections,
        view_payloads=list(map(encode_payload, rendered_views)),
        figures=figures,
        plotly_source=_read_plotly_source(),
    )


def _create_environment(contents: ReportContents) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    info, stored = contents.info, contents.run.stored
    environment.globals |= {
        "info": info,
        "has_failures": contents.failure_table is not None,
        "run_notes": list(filter(None, [info.benchmark.description, *info.notes])),
        "glossary": contents.glossary,
        "dataset_notes": {name: build_dataset_notes(stored, name) for name in info.datasets},
        "compute_shades": _compute_shades,
        "format_count": format_count,
        "format_dataset_title": format_dataset_title,
        "format_metric_heading": format_metric_heading,
        "format_ordinal": format_ordinal,
        "get_column_classes": _get_column_classes,
        "group_chart_variants": _group_chart_variants,
        "merge_key_columns": merge_key_columns,
        "zip": zip,
    }
    return environment


def _describe_rows(
    comparison: PairwiseComparison, contents: ReportContents
) -> list[dict[str, Any]]:
    """Describe each row for `page.js`. The ranked ones come first, so `Series.row` indexes both."""
    leaderboard = comparison.leaderboard
    return [
        {
            "name": format_entry_name(entry),
            "id": contents.entry_ids[entry],
            "method": format_entry_name(entry._replace(threshold="")),
            "hasScores": (leaderboard.dataset, leaderboard.split, entry) in contents.scored_entries,
        }
        for entry in (row.entry for row in leaderboard.rows)
    ]


def _group_chart_variants(charts: Sequence[Chart]) -> Iterator[tuple[list[Chart], str]]:
    """Yield the adjacent `charts` of each title, and the same as JSON."""
    for _, group in groupby(charts, lambda chart: chart.title):
        variants = list(group)
        yield variants, json.dumps(msgspec.to_builtins(variants), separators=(",", ":"))


def _get_column_classes(table: Table, cells: list[list[str]]) -> list[str]:
    """Return each column's CSS class: "numeric", "long", "name" (which stays in view) or ""."""
    if not cells:
        return [""] * len(table.columns)
    classes = []
    for texts in zip(*cells, strict=True):
        if all(map(_NUMERIC_CELL.fullmatch, texts)):
            classes.append("numeric")
        else:
            classes.append("long" if max(map(len, texts)) > _MAX_UNWRAPPED_LENGTH else "")
    name_columns = [name for name in _NAME_COLUMNS if name in table.columns]
    if name_columns:
        classes[table.columns.index(name_columns[0])] = "name"
    return classes


def _compute_shades(table: Table, higher_is_better: bool) -> list[list[int]]:
    """Return a shade for each cell of a unit table, from 0 (best, or a name) to `_MAX_SHADE`."""
    losses = np.array([row[1:] for row in table.rows], float) * (-1 if higher_is_better else 1)
    finite = losses[np.isfinite(losses)]
    fractions = (losses - finite.min()) / (np.ptp(finite) or 1) if finite.size else losses
    shades = np.rint(np.nan_to_num(fractions, posinf=0, neginf=0) * _MAX_SHADE).astype(int)
    return [[0, *row] for row in shades.tolist()]


def _read_plotly_source() -> str:
    """Return the JavaScript that the `plotly` package ships, without importing the package."""
    spec = find_spec("plotly")
    if not spec or not spec.origin:
        raise InputError("the report needs plotly: install it, or pass --no-report")
    return (Path(spec.origin).parent / "package_data/plotly.min.js").read_text("utf-8")

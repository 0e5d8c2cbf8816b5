"""Saving the report's tables and figures as files, for papers."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from bearingbench.api.errors import InputError
from bearingbench.reporting import latex
from bearingbench.reporting.citations import BIBLIOGRAPHY_FILE_NAME, format_bibliography
from bearingbench.reporting.contents import ReportContents
from bearingbench.reporting.display import Table
from bearingbench.reporting.paper_figures import build_paper_figures
from bearingbench.reporting.plugin_figures import RenderedFigure, try_render_figure
from bearingbench.reporting.run import Run
from bearingbench.store.stored_run import write_text
from bearingbench.store.text import write_csv

IMAGE_FORMATS = ("svg", "png", "pdf")
_MARKER_FILE_NAME = ".bearingbench-export"
_DOCUMENT_STEM = "all-tables"
_MAX_STEM_BYTES = 150


def validate_export(run: Run, directory: Path, columns: Sequence[str]) -> None:
    """Raise InputError if `directory` holds other files, or `run` lacks one of `columns`."""
    advice = "Export to a new or empty directory, or to an earlier export."
    if directory.is_dir():
        if not (directory / _MARKER_FILE_NAME).exists() and any(directory.iterdir()):
            raise InputError(f"--export: {directory} holds other files. {advice}")
    elif directory.exists():
        raise InputError(f"--export: {directory} is a file. {advice}")
    latex.validate_columns(columns, run.boards, "--columns")


def export_report(
    contents: ReportContents,
    plugin_figures: Sequence[RenderedFigure],
    directory: Path,
    columns: Sequence[str],
) -> None:
    """Save every leaderboard at the ranking percentile, and the charts of each main view.

    Args:
        contents: The report.
        plugin_figures: The plugins' figures, in `IMAGE_FORMATS`.
        directory: Where to write.
        columns: The metrics of the paper tables. If empty, all.
    """
    writer = _ExportWriter(directory)
    for view in contents.views:
        comparison = view.comparison
        if comparison.threshold or comparison.percentile != contents.info.ranking.percentile:
            continue
        if comparison.ranked_rows:
            writer.write_table(*latex.build_paper_table(comparison, columns))
        for table in (view.leaderboard_table, *view.focus_tables):
            writer.write_table(table)
        if view is contents.main_views[comparison.leaderboard.dataset]:
            for table in (*view.unit_tables.values(), *view.detail_tables):
                writer.write_table(table)
            for figure in build_paper_figures(view, contents):
                title = f"{comparison.title} {figure.title}"
                writer.write_figure(title, try_render_figure(figure, IMAGE_FORMATS))
    run_tables = *contents.overall_tables, contents.failure_table, *contents.about_tables
    for table in filter(None, run_tables):
        writer.write_table(table)
    for plugin_figure in plugin_figures:
        writer.write_figure(plugin_figure.title, plugin_figure)
    writer.write_document()
    bibliography = format_bibliography(contents.info, contents.registry)
    write_text(directory / BIBLIOGRAPHY_FILE_NAME, bibliography)


class _ExportWriter:
    """Writes tables and figures into `directory`, with unique names from their titles."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / _MARKER_FILE_NAME).touch()
        self._directory = directory
        self._used_stems = {_DOCUMENT_STEM}
        self._tables: list[tuple[str, Table]] = []

    def write_table(self, table: Table, latex_source: str = "") -> None:
        """Write `table` as CSV, Markdown and LaTeX, the last from `latex_source` if it is given."""
        if not table.rows:
            return
        path = self._allocate_path(table.title)
        write_csv(path.with_suffix(".csv"), table.columns, table.rows)
        write_text(path.with_suffix(".md"), table.to_markdown() + "\n")
        write_text(path.with_suffix(".tex"), latex_source or latex.format_tabular(table))
        self._tables.append((f"{path.name}.tex", table))

    def write_figure(self, title: str, figure: RenderedFigure) -> None:
        """Write each image of `figure` under `title`, or print a warning if it has none."""
        path = self._allocate_path(title)
        for image_format, image in figure.images.items():
            path.with_suffix(f".{image_format}").write_bytes(image)
        if not figure.images:
            print(f"warning: {title}: {figure.caption}", file=sys.stderr)

    def write_document(self) -> None:
        """Write the LaTeX document that inputs every table written so far."""
        write_text(self._directory / f"{_DOCUMENT_STEM}.tex", latex.format_document(self._tables))

    def _allocate_path(self, title: str) -> Path:
        slug = re.sub(r"[\W_]+", "-", title.lower()).strip("-")
        slug = slug.encode()[:_MAX_STEM_BYTES].decode(errors="ignore") or "untitled"
        stem, number = slug, 1
        while stem in self._used_stems:
            number += 1
            stem = f"{slug}-{number}"
        self._used_stems.add(stem)
        return self._directory / stem

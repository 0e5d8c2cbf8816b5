"""The row types of the CSV files. An undefined number is NaN in a row and empty in the file."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain
from math import nan
from pathlib import Path

import msgspec
from msgspec import Struct

from bearingbench.store.info import CellLimits
from bearingbench.store.text import write_csv

PUBLISHED = "published"  # the `source` of a cell that is a mean over seeds, and has no scores


class ResultRow(Struct, gc=False):
    """A row of `results.csv`: one value of one metric.

    `rule` and `threshold` are empty for a failed cell. `threshold` is also empty under `own`.
    """

    dataset: str
    unit: str
    split: str
    preprocessor: str
    detector: str
    rule: str
    seed: int
    percentile: float
    metric: str
    state: str
    value: float
    status: str
    message: str
    threshold: str = ""


class CellRow(Struct, gc=False):
    """A row of `cells.csv`: the status and cost of one cell.

    Attributes:
        unclear_as_faulty: The ranking metric with unclear windows counted as faulty.
        saturated: Whether the maximum score equals the limit, so that no window can alarm.
        own_threshold: Whether the detector has thresholded its scores, so that the protocol's
            threshold has no effect.
    """

    dataset: str
    unit: str
    split: str
    preprocessor: str
    detector: str
    seed: int
    status: str
    stage: str
    source: str
    fit_seconds: float = nan
    score_seconds_per_window: float = nan
    total_seconds: float = nan
    peak_memory_mb: float = nan
    used_faults: bool = False
    unclear_as_faulty: float = nan
    message: str = ""
    saturated: bool = False
    own_threshold: bool = False


class CurveRow(Struct, gc=False):
    """A row of `perturbed.csv`: one level of one perturbation, at the ranking percentile."""

    dataset: str
    unit: str
    split: str
    preprocessor: str
    detector: str
    rule: str
    seed: int
    percentile: float
    threshold: str
    perturbation: str
    role: str
    level: float
    false_alarms: float
    recall: float
    balanced_accuracy: float


type AnyRow = CellRow | ResultRow | CurveRow | CellLimits


def get_cell_names(row: AnyRow) -> tuple[str, str, str, str, str, int]:
    """Return the dataset, unit, split, preprocessor, detector and seed of `row`."""
    return row.dataset, row.unit, row.split, row.preprocessor, row.detector, row.seed


def get_unit_pipeline_names(row: AnyRow) -> tuple[str, str, str, str, str]:
    """Return the names of `row` that are the same for all seeds."""
    return row.dataset, row.unit, row.split, row.preprocessor, row.detector


def write_rows[Row: Struct](path: Path, row_type: type[Row], rows: Iterable[Row]) -> None:
    """Write `rows` as CSV to `path`, with the field names of `row_type` as the header."""
    write_csv(path, row_type.__struct_fields__, map(msgspec.structs.astuple, rows))


def parse_rows[Row: Struct](lines: Iterator[str], row_type: type[Row]) -> list[Row]:
    """Return the rows of the CSV text in `lines`. Columns that `row_type` lacks are ignored."""
    records = list(parse_records(lines, row_type))
    return msgspec.convert(records, list[row_type], strict=False)  # type: ignore[valid-type]


def parse_records(lines: Iterator[str], row_type: type[Struct]) -> Iterator[dict[str, str]]:
    """Yield the text of each nonempty row in `lines`, by the field names of `row_type`.

    A spreadsheet may have saved the file with semicolons or tabs, and with decimal commas.
    """
    is_text = {field.name: field.type is str for field in msgspec.structs.fields(row_type)}
    csv.field_size_limit(2**31 - 1)  # a plugin's message may be long
    header = next(lines, "")
    delimiter = max(",;\t", key=header.count)
    for row in csv.DictReader(chain([header], lines), delimiter=delimiter):
        if any(row.values()):
            yield {
                name: cell.removeprefix("'") if is_text[name] else cell.replace(",", ".") or "nan"
                for name, cell in row.items()
                if name in is_text and cell is not None
            }

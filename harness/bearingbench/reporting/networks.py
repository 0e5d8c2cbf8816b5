"""The parameter counts and training curves of a run, as frames and as a table."""

from typing import TYPE_CHECKING

from bearingbench.reporting.display import Table
from bearingbench.store.exhibits import StoredTrainingLog
from bearingbench.store.rows import CellRow

if TYPE_CHECKING:
    import pandas as pd

_CELL_COLUMNS = CellRow.__struct_fields__[:6]


def build_parameter_count_frame(logs: list[StoredTrainingLog]) -> pd.DataFrame:
    """Return a row for each of `logs` that has a parameter count."""
    import pandas as pd

    columns = [*_CELL_COLUMNS, "parameter_count"]
    rows = [
        [getattr(log, column) for column in columns]
        for log in logs
        if log.parameter_count is not None
    ]
    return pd.DataFrame(rows, columns=columns)


def build_training_curve_frame(logs: list[StoredTrainingLog]) -> pd.DataFrame:
    """Return a row for each point of each curve of `logs`."""
    import pandas as pd

    rows = []
    for log in logs:
        names = [getattr(log, column) for column in _CELL_COLUMNS]
        for curve in log.curves:
            points = zip(curve.positions, curve.values, strict=True)
            rows += [(*names, curve.name, curve.axis, *point) for point in points]
    columns = [*_CELL_COLUMNS, "curve", "axis", "position", "loss"]
    return pd.DataFrame(rows, columns=columns).astype({"loss": float})


def build_parameter_count_tables(logs: list[StoredTrainingLog]) -> list[Table]:
    """Return the table of the parameter counts in `logs`, or no table if they have none."""
    counts: dict[tuple[str, str, str], set[int]] = {}
    for log in logs:
        if log.parameter_count is not None:
            key = log.dataset, log.preprocessor, log.detector
            counts.setdefault(key, set()).add(log.parameter_count)
    if not counts:
        return []
    table = Table(
        title="Model sizes",
        columns=["dataset", "preprocessor", "detector", "parameters"],
        rows=[[*key, format_count_range(values)] for key, values in counts.items()],
        caption="The number of parameters that each detector reported, over all of its fits.",
    )
    return [table]


def format_count_range(counts: set[int]) -> str:
    """Return the one value of `counts`, or their range, such as "1,200 to 1,400"."""
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))

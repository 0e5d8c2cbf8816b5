"""The ranking metric of a table's rows, paired by unit for significance tests."""

from math import isnan, nan
from typing import NamedTuple

import numpy as np

from bearingbench.evaluation.ranking import RankingRow, RankingTable
from bearingbench.store.info import RunInfo


class PairedValues(NamedTuple):
    """The ranked rows of a table, with their value in each unit.

    Attributes:
        rows: The rows that have a rank, best first.
        values: The ranking metric, shape (rows, units).
        sign: 1 if higher values are better, else -1.
    """

    rows: list[RankingRow]
    values: np.ndarray
    sign: int


def get_paired_values(table: RankingTable, info: RunInfo) -> PairedValues:
    """Return the ranked rows of `table`, on the units in which all of them have a value.

    `info` gives the direction of the ranking metric.
    """
    ranked_rows = [row for row in table.rows if not isnan(row.rank)]
    flat_values = [
        row.by_unit.get(unit.unit, {}).get(table.metric, nan)
        for row in ranked_rows
        for unit in table.units
    ]
    values = np.array(flat_values).reshape(len(ranked_rows), len(table.units))
    is_complete = ~np.isnan(values).any(axis=0)
    sign = 1 if info.metrics[table.metric].higher_is_better else -1
    return PairedValues(ranked_rows, values[:, is_complete], sign)

"""Checks of splits."""

from contextlib import suppress

import numpy as np

from bearingbench.api.errors import Unsuitable
from bearingbench.api.records import Record
from bearingbench.protocol import FAULTY, HEALTHY, UNCLEAR
from bearingbench.protocol.plugin_split import PluginSplitter
from bearingbench.protocol.roles import assign_roles
from bearingbench.protocol.settings import Split
from bearingbench.protocol.table import RoleAssignment, WindowTable
from bearingbench.testing.check_context import Check, CheckContext

_BEARINGS = [f"bearing{number}" for number in range(1, 7)]


def _simulate_dataset(run_to_failure: bool) -> tuple[WindowTable, list[Record]]:
    """Return six bearings, each with 300 snapshots of a life or with one long recording."""
    if run_to_failure:
        labels = np.tile(np.repeat([HEALTHY, UNCLEAR, FAULTY], [240, 20, 40]), len(_BEARINGS))
    else:
        labels = np.repeat([HEALTHY, FAULTY], [4, 2])
    windows_per_record = 2 if run_to_failure else 200
    records_per_bearing = len(labels) // len(_BEARINGS)
    records = [
        Record(
            name=f"{bearing}/{index}",
            unit=bearing,
            time=float(index) if run_to_failure else None,
        )
        for bearing in _BEARINGS
        for index in range(records_per_bearing)
    ]
    record, window = np.divmod(np.arange(len(records) * windows_per_record), windows_per_record)
    table = WindowTable(
        label=labels[record],
        record=record,
        window=window,
        overlapped=np.zeros_like(record),
        condition=np.zeros_like(record),
        group=record // records_per_bearing,
        group_names=_BEARINGS,
        groups_are_bearings=True,
        run_to_failure=run_to_failure,
    )
    return table, records


def _assign_sample_roles(context: CheckContext) -> list[RoleAssignment] | None:
    """Return the usable folds of both kinds of dataset, or None if the split suits neither."""
    configured = context.configured
    split = Split(configured.label, time_ordered=configured.tags.time_ordered)
    assignments = None
    for run_to_failure in (True, False):
        table, records = _simulate_dataset(run_to_failure)
        splitter = PluginSplitter(split, configured.create_instance(), records)
        with suppress(Unsuitable):
            assignments = [*(assignments or ()), *assign_roles(split, table, 0, {}, splitter)]
    return assignments


def _has_valid_roles(context: CheckContext) -> bool:
    _assign_sample_roles(context)  # it raises the error with which a run refuses the split
    return True


def _has_usable_fold(context: CheckContext) -> bool | None:
    assignments = _assign_sample_roles(context)
    return None if assignments is None else bool(assignments)


def _is_repeatable(context: CheckContext) -> bool:
    first, second = (
        [(rows.tolist(), roles.tolist()) for _, rows, roles, _ in assignments or ()]
        for assignments in (_assign_sample_roles(context), _assign_sample_roles(context))
    )
    return first == second


SPLIT_CHECKS = [
    Check(
        "valid roles",
        _has_valid_roles,
        "Yield a bb.Roles for each fold, or raise bb.Unsuitable for a dataset that does not fit.",
    ),
    Check(
        "a usable fold",
        _has_usable_fold,
        "Put healthy rows in each of train, calibration and evaluation.",
    ),
    Check(
        "repeatability",
        _is_repeatable,
        "The same table gave other roles. Draw random numbers from `rng` only.",
    ),
]

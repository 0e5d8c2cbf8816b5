"""Applying a split plugin, and refusing those of its folds that would give a wrong result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bearingbench.api.errors import InputError, Unsuitable
from bearingbench.api.records import Record
from bearingbench.api.splitting import Roles, SplitTable
from bearingbench.protocol import CALIBRATION, EVALUATION, FAULTY, HEALTHY, LABELS, ROLES, TRAIN
from bearingbench.protocol.settings import Split
from bearingbench.protocol.table import Cuts, RoleAssignment, WindowTable, find_run_starts


@dataclass(frozen=True)
class PluginSplitter:
    """The split plugin `instance`, with the settings `split`, for a dataset with `records`."""

    split: Split
    instance: Any
    records: Sequence[Record]

    def assign_roles(self, table: WindowTable, seed: int) -> Iterator[RoleAssignment]:
        """Yield the validated roles of each fold of `table`, drawn with the random `seed`.

        Raises:
            InputError: If the plugin fails, or a fold breaks a rule of the protocol.
            Unsuitable: If the plugin yields no fold, or raises this itself.
        """
        split_table = self._build_split_table(table)
        try:
            folds = list(self.instance.assign_roles(split_table, np.random.default_rng(seed)))
        except Unsuitable:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"the split {self.split.name} failed: {cause}") from error
        if not folds:
            raise Unsuitable("it gives no fold for this dataset")
        validator = _FoldValidator(table, split_table.record, self.split.time_ordered)
        for number, fold in enumerate(folds, start=1):
            try:
                rows, roles = _merge_roles(fold, len(split_table))
                validator.validate_fold(rows, roles)
            except InputError as error:
                raise InputError(
                    f"the split {self.split.name} is refused: in its fold {number}, {error}"
                ) from error
            evaluation_rows = rows[roles == EVALUATION]
            unit = f"fold-{number}" if len(folds) > 1 else "all"
            if table.run_to_failure and len(evaluation_rows):
                unit = table.group_names[table.group[evaluation_rows[0]]]
            yield RoleAssignment(unit, rows, roles, _find_cuts(table, rows, roles))

    def _build_split_table(self, table: WindowTable) -> SplitTable:
        def get_record_texts(field: str) -> np.ndarray:
            texts = [str(getattr(record, field) or "") for record in self.records]
            return np.array(texts, object)[table.record]

        order = np.argsort(table.group, kind="stable")
        unit_rows = np.split(order, find_run_starts(table.group[order])[1:])
        return SplitTable(
            label=np.array(LABELS, object)[table.label],
            unit=np.array(table.group_names, object)[table.group],
            record=get_record_texts("name"),
            condition=get_record_texts("condition"),
            state=get_record_texts("state"),
            time=np.array([record.time for record in self.records], float)[table.record],
            overlapped=table.overlapped.copy(),
            rows_by_unit={table.group_names[table.group[rows[0]]]: rows for rows in unit_rows},
            run_to_failure=table.run_to_failure,
        )


def _merge_roles(fold: Any, row_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of `fold` in ascending order, and their roles. A row may occur twice."""
    if not isinstance(fold, Roles):
        raise InputError(f"it must yield bb.Roles, not {type(fold).__name__}")
    rows_by_role = [_to_indices(role, getattr(fold, role), row_count) for role in ROLES]
    rows = np.concatenate(rows_by_role)
    roles = np.repeat(np.arange(len(ROLES), dtype=np.int8), list(map(len, rows_by_role)))
    order = np.argsort(rows, kind="stable")
    return rows[order], roles[order]


def _to_indices(role: str, value: Any, row_count: int) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype == bool and array.shape == (row_count,):
        return np.flatnonzero(array)
    is_integer = array.dtype.kind in "iu" or not array.size
    if array.ndim != 1 or not is_integer or not ((array >= 0) & (array < row_count)).all():
        raise InputError(
            f"{role} must be row indices from 0 to {row_count - 1}, or a mask of {row_count} rows"
        )
    return np.unique(array).astype(int)


def _find_cuts(table: WindowTable, rows: np.ndarray, roles: np.ndarray) -> Cuts:
    """Return a cut before each of `rows` that has another role than its record's previous row."""
    is_boundary = (np.diff(roles) != 0) & (np.diff(table.record[rows]) == 0)
    cuts: Cuts = {}
    for row in rows[1:][is_boundary].tolist():
        cuts.setdefault(int(table.record[row]), []).append(int(table.window[row]))
    return cuts


class _FoldValidator:
    """Validates the folds of `table` in turn. `record_names` has the name of each row's record."""

    def __init__(self, table: WindowTable, record_names: np.ndarray, is_time_ordered: bool) -> None:
        self._table = table
        self._record_names = record_names
        self._is_time_ordered = is_time_ordered
        self._was_evaluated = np.zeros(len(table.label), bool)
        self._evaluated_bearings: set[int] = set()

    def validate_fold(self, rows: np.ndarray, roles: np.ndarray) -> None:
        """Raise `InputError` if the `roles` of the ascending `rows` break a rule."""
        self._validate_separation(rows, roles)
        self._validate_labels(rows, roles)
        self._validate_evaluation(rows[roles == EVALUATION])
        if self._is_time_ordered:
            self._validate_time_order(rows, roles)

    def _validate_separation(self, rows: np.ndarray, roles: np.ndarray) -> None:
        table = self._table
        distances = np.diff(table.window[rows])
        is_close = (np.diff(table.record[rows]) == 0) & (distances <= table.overlapped[rows[:-1]])
        conflicts = np.flatnonzero(is_close & (np.diff(roles) != 0))
        if not len(conflicts):
            return
        pair = slice(conflicts[0], conflicts[0] + 2)
        first_row, second_row = rows[pair]
        first_role, second_role = (ROLES[role] for role in roles[pair])
        if first_row == second_row:
            raise InputError(
                f"{self._describe_row(first_row)} is in both {first_role} and {second_role}"
            )
        raise InputError(
            f"{self._describe_row(first_row)} in {first_role} shares samples with "
            f"{self._describe_row(second_row)} in {second_role}. Leave `table.overlapped` rows "
            "without a role between them, or set overlap = 0 on the dataset."
        )

    def _validate_labels(self, rows: np.ndarray, roles: np.ndarray) -> None:
        table = self._table
        is_trainable_fault = (roles == TRAIN) & (table.label[rows] == FAULTY)
        if table.trainable is not None:
            is_trainable_fault &= table.trainable[rows]
        is_allowed = (roles == EVALUATION) | (table.label[rows] == HEALTHY) | is_trainable_fault
        if is_allowed.all():
            return
        row, role = rows[is_allowed.argmin()], roles[is_allowed.argmin()]
        allowed = "healthy" if role == CALIBRATION else "healthy, or faulty and unclipped,"
        raise InputError(
            f"{self._describe_row(row)} is {LABELS[table.label[row]]}, but {ROLES[role]} takes "
            f"{allowed} rows only"
        )

    def _validate_evaluation(self, rows: np.ndarray) -> None:
        table = self._table
        reason = "but intervals and tests count folds as independent"
        if table.run_to_failure:
            bearings = np.unique(table.group[rows]).tolist()
            names = [table.group_names[bearing] for bearing in bearings]
            if len(names) > 1:
                raise InputError(
                    f"evaluation has rows of {names[0]} and {names[1]}. Yield one fold per bearing."
                )
            if self._evaluated_bearings.intersection(bearings):
                raise InputError(f"{names[0]} is evaluated again, {reason}")
            self._evaluated_bearings.update(bearings)
        repeated_rows = rows[self._was_evaluated[rows]]
        if len(repeated_rows):
            raise InputError(f"{self._describe_row(repeated_rows[0])} is evaluated again, {reason}")
        self._was_evaluated[rows] = True

    def _validate_time_order(self, rows: np.ndarray, roles: np.ndarray) -> None:
        table = self._table
        series = (table.group if table.run_to_failure else table.record)[rows]
        reversals = np.flatnonzero((np.diff(series) == 0) & (np.diff(roles) < 0))
        if len(reversals):
            index = reversals[0]
            raise InputError(
                f"{self._describe_row(rows[index + 1])} in {ROLES[roles[index + 1]]} is later than "
                f"a row in {ROLES[roles[index]]}. If that is intended, declare "
                "time_ordered=False in @bb.split."
            )

    def _describe_row(self, row: int) -> str:
        noun = "window" if self._table.snapshot is None else "snapshot"
        return f"{noun} {self._table.window[row]} of {self._record_names[row]}"

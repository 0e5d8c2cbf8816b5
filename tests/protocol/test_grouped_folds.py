"""The assignment of a labelled set's faulty recordings to the folds of `grouped`."""

import numpy as np
import pytest

from bearingbench.protocol import EVALUATION, FAULTY, HEALTHY
from bearingbench.protocol.roles import assign_roles
from bearingbench.protocol.settings import Split
from bearingbench.protocol.table import WindowTable


@pytest.mark.parametrize("seed", range(20))
def test_grouped_evaluates_each_fault_once_with_healthy_windows_of_its_condition(seed):
    rng = np.random.default_rng(seed)
    label = np.repeat([HEALTHY, FAULTY], rng.integers(3, 15, 2))
    condition, rows = rng.integers(0, 6, len(label)), np.arange(len(label))
    table = WindowTable(
        label=label,
        record=rows,
        window=rows * 0,
        overlapped=rows * 0,
        condition=condition,
        group=rows,
        group_names=list(map(str, rows)),
        groups_are_bearings=False,
        run_to_failure=False,
    )
    assignments = assign_roles(Split(use="grouped"), table, seed, {})
    folds = [assignment.rows[assignment.roles == EVALUATION] for assignment in assignments]
    assert sorted(np.concatenate(folds)) == list(rows)
    for fold in folds:
        healthy, faulty = (set(condition[fold[label[fold] == kind]]) for kind in (HEALTHY, FAULTY))
        assert faulty & set(condition[label == HEALTHY]) <= healthy

"""The metrics of injected faults and nuisances, against worked examples."""

import numpy as np
import pytest

import bearingbench as bb
from bearingbench_plugins.metrics.perturbations import (
    compute_faintest_fault,
    compute_nuisance_alarms,
)


def make_outcome(recall, false_alarms, levels=(-6, -3, 0, 3, 6)):
    columns = np.broadcast_arrays(np.array(levels, float), false_alarms, recall)
    return bb.Outcome(np.zeros(0, bool), np.zeros(0), curve=bb.Curve(*columns))


@pytest.mark.parametrize(
    ("recall", "false_alarms", "expected"),
    [
        ([0, 0.6, 1, 1, 1], 0, -1.5),
        ([0, 0.6, 1, 1, 1], 0.1, -0.75),
        ([1, 1, 0.6, 1, 1], 0, 1.5),  # detection must hold at all higher levels
        ([0, 0, 0.9, 0.9, 0.9], 0.1, 0),
        ([1, 1, 1, 1, 1], 0, -6),
        ([1, 1, 1, 1, 0.7], 0, 9),
        (1, 1, 9),
        (0, 0, 9),
    ],
)
def test_faintest_fault_equals_worked_examples(recall, false_alarms, expected):
    assert compute_faintest_fault(make_outcome(recall, false_alarms)) == pytest.approx(expected)


def test_faintest_fault_exceeds_all_levels_when_undetected():
    assert compute_faintest_fault(make_outcome(0, 0, levels=(0, 20))) > 20
    assert compute_faintest_fault(make_outcome(0, 0, levels=(-20, -10))) == 9


def test_nuisance_alarms_equal_mean_over_levels():
    outcome = make_outcome(np.nan, [0.1, 0.5], levels=(-10, 0))
    assert compute_nuisance_alarms(outcome) == pytest.approx(0.3)

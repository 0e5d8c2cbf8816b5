"""The `shuffled` and `half-faults` splits: windows get their roles at random."""

from collections.abc import Iterator

import numpy as np

from bearingbench.protocol import CALIBRATION, FAULTY, HEALTHY, TRAIN
from bearingbench.protocol.table import RoleAssignment, WindowTable, iterate_units


def assign_shuffled_roles(table: WindowTable, seed: int) -> Iterator[RoleAssignment]:
    """Yield the roles of each unit of `table`, drawn with the random `seed`.

    80% of the healthy windows train and 70% of the others calibrate, stratified by condition.
    """
    for unit, rows, roles in iterate_units(table):
        rng = np.random.default_rng(seed)
        healthy = np.flatnonzero(table.label[rows] == HEALTHY)
        healthy = healthy[draw_stratified_order(table.condition[rows[healthy]], rng)]
        training_count = len(healthy) * 4 // 5
        calibration_count = (len(healthy) - training_count) * 7 // 10
        roles[healthy[:training_count]] = TRAIN
        roles[healthy[training_count : training_count + calibration_count]] = CALIBRATION
        yield RoleAssignment(unit, rows, roles, {})


def assign_half_faults_roles(table: WindowTable, seed: int) -> Iterator[RoleAssignment]:
    """Yield the roles of each unit of `table`, drawn with the random `seed`.

    Half of the faulty windows train. The others are evaluated with as many healthy windows, but
    with at most half of those. The remaining healthy windows train and calibrate, in the ratio 4:1.
    """
    for unit, rows, roles in iterate_units(table):
        rng = np.random.default_rng(seed)
        faulty = rng.permutation(np.flatnonzero(table.label[rows] == FAULTY))
        healthy = rng.permutation(np.flatnonzero(table.label[rows] == HEALTHY))
        trainable = faulty if table.trainable is None else faulty[table.trainable[rows[faulty]]]
        faulty_training_count = len(faulty) // 2
        roles[trainable[:faulty_training_count]] = TRAIN
        evaluation_count = min(len(faulty) - faulty_training_count, len(healthy) // 2)
        remaining = healthy[evaluation_count:]
        roles[remaining] = CALIBRATION
        roles[remaining[: len(remaining) * 4 // 5]] = TRAIN
        yield RoleAssignment(unit, rows, roles, {})


def draw_stratified_order(strata: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random permutation in which every prefix contains the strata in proportion.

    Args:
        strata: The stratum ID of each item, shape (items,).
        rng: The random generator.
    """
    sort_keys = np.empty(len(strata))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        sort_keys[members] = (rng.permutation(len(members)) + rng.random()) / len(members)
    return np.argsort(sort_keys, kind="stable")

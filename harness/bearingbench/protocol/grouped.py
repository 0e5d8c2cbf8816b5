"""The `grouped` split: cross-validation in which each bearing or recording has a single role."""

from collections.abc import Iterator

import numpy as np

from bearingbench.api.errors import Unsuitable
from bearingbench.protocol import CALIBRATION, CONFOUNDER, EVALUATION, HEALTHY, TRAIN, UNUSED
from bearingbench.protocol.shuffled import draw_stratified_order
from bearingbench.protocol.table import RoleAssignment, WindowTable, find_run_starts

_MAX_FOLDS = 5
# Every fold stores the scores of its calibration bearings, so their number must be bounded.
_MAX_CALIBRATION_BEARINGS = 10


def assign_grouped_roles(table: WindowTable, seed: int) -> Iterator[RoleAssignment]:
    """Yield the roles of each fold of `table`, drawn with the random `seed`.

    Each run-to-failure bearing is a fold. A labelled set has up to `_MAX_FOLDS` folds.

    Raises:
        Unsuitable: If fewer than three groups have healthy windows.
    """
    rng = np.random.default_rng(seed)
    is_healthy = table.label == HEALTHY
    groups, first_rows = np.unique(table.group, return_index=True)
    healthy_groups = np.unique(table.group[is_healthy])
    if len(healthy_groups) < 3:
        kind = "bearings" if table.groups_are_bearings else "recordings"
        raise Unsuitable(f"it needs three healthy {kind}, and this set has {len(healthy_groups)}")
    group_conditions = np.zeros(groups.max() + 1, int)
    group_conditions[groups] = table.condition[first_rows]

    def shuffle_within_conditions(members: np.ndarray) -> np.ndarray:
        members = rng.permutation(members)
        return members[np.argsort(group_conditions[members], kind="stable")]

    if table.run_to_failure:
        folds = {table.group_names[group]: np.array([group]) for group in groups}
    else:
        shuffled_healthy = shuffle_within_conditions(healthy_groups)
        confounder_groups = np.setdiff1d(groups, table.group[table.label != CONFOUNDER])
        faulty_groups = np.setdiff1d(groups, np.union1d(healthy_groups, confounder_groups))
        shuffled_faulty = shuffle_within_conditions(faulty_groups)
        folds = _assign_folds(table, shuffled_healthy, shuffled_faulty, confounder_groups)
    for unit, held_out in folds.items():
        remaining = np.setdiff1d(healthy_groups, held_out)
        calibration = choose_calibration_groups(table, remaining, group_conditions[remaining], rng)
        roles = np.where(is_healthy, TRAIN, UNUSED).astype(np.int8)
        roles[is_healthy & np.isin(table.group, calibration)] = CALIBRATION
        roles[np.isin(table.group, held_out)] = EVALUATION
        yield RoleAssignment(unit, np.arange(len(roles)), roles, {})


def choose_calibration_groups(
    table: WindowTable, groups: np.ndarray, conditions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a random third of `groups`, stratified by operating condition.

    Args:
        table: The windows of the dataset.
        groups: The candidate group IDs, shape (groups,).
        conditions: The condition ID of each candidate, shape (groups,).
        rng: The random generator.
    """
    count = max(1, round(len(groups) / 3))
    if table.run_to_failure:
        count = min(count, _MAX_CALIBRATION_BEARINGS)
    return groups[draw_stratified_order(conditions, rng)][:count]


def _assign_folds(
    table: WindowTable,
    healthy_groups: np.ndarray,
    faulty_groups: np.ndarray,
    confounder_groups: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return the group IDs of each fold, by its name.

    Healthy groups are assigned round-robin, and each faulty group to a fold that shares its
    conditions. Otherwise speed or load alone could separate a fold's faulty and healthy windows.
    Confounder groups are assigned like faulty ones, but are balanced separately.
    """
    fold_count = min(_MAX_FOLDS, len(healthy_groups))
    group_folds = np.full(table.group.max() + 1, -1)
    group_folds[healthy_groups] = np.arange(len(healthy_groups)) % fold_count

    record_starts = find_run_starts(table.record)
    record_groups = table.group[record_starts]
    record_conditions = table.condition[record_starts]
    is_healthy = table.label[record_starts] == HEALTHY
    # coverage[condition, fold] is 1 if the fold has a healthy record at that condition.
    coverage = np.zeros((record_conditions.max() + 1, fold_count), int)
    coverage[record_conditions[is_healthy], group_folds[record_groups[is_healthy]]] = 1
    # match_counts[group, fold] counts the group's records at conditions that the fold covers.
    match_counts = np.zeros((len(group_folds), fold_count), int)
    np.add.at(match_counts, record_groups, coverage[record_conditions])

    for groups in (faulty_groups, confounder_groups):
        group_counts = np.zeros(fold_count, int)
        for group in groups:
            fold = np.lexsort((group_counts, -match_counts[group]))[0]
            group_folds[group] = fold
            group_counts[fold] += 1
    return {f"fold-{fold + 1}": np.flatnonzero(group_folds == fold) for fold in range(fold_count)}

"""Where each window gets its role: train, calibration or evaluation.

`assign_roles` calls the module of the requested split: `forward`, `commissioning`, `grouped` or
`shuffled`. The `transfer` split spans datasets, so the runner assembles its units, with
`transfer.assign_source_roles` for the source. Under snapshot decisions, the rows that a split
receives are whole snapshots.
"""

from collections.abc import Iterator

from bearingbench.protocol import CALIBRATION, EVALUATION, FAULTY, HEALTHY, TRAIN, UNUSED
from bearingbench.protocol.commissioning import assign_commissioning_roles
from bearingbench.protocol.forward import assign_forward_roles
from bearingbench.protocol.grouped import assign_grouped_roles
from bearingbench.protocol.plugin_split import PluginSplitter
from bearingbench.protocol.settings import Split
from bearingbench.protocol.shuffled import assign_half_faults_roles, assign_shuffled_roles
from bearingbench.protocol.snapshots import SnapshotTable
from bearingbench.protocol.table import RoleAssignment, WindowTable


def assign_roles(
    split: Split,
    table: WindowTable,
    seed: int,
    skip_reasons: dict[str, str],
    splitter: PluginSplitter | None = None,
) -> Iterator[RoleAssignment]:
    """Yield the window roles of each unit that has healthy windows in all three roles.

    Args:
        split: Any split but `transfer`.
        table: The windows of one dataset.
        seed: The random seed of the split.
        skip_reasons: Receives the reason for each omitted unit, by unit name.
        splitter: The plugin, if `split` is one.

    Raises:
        Unsuitable: If `split` cannot form any unit from `table`.
    """
    snapshots = SnapshotTable(table)
    noun = "windows" if table.snapshot is None else "snapshots"
    advice = "" if table.snapshot is None or table.run_to_failure else "; try a shorter `snapshot`"
    if splitter:
        assignments = splitter.assign_roles(snapshots.table, seed)
    else:
        assignments = _apply_split(split, snapshots.table, seed)
    for unit, rows, roles, cuts in assignments:
        labels = snapshots.table.label[rows]
        healthy_roles = roles[labels == HEALTHY]
        if all((healthy_roles == role).any() for role in (TRAIN, CALIBRATION, EVALUATION)):
            is_used = roles != UNUSED
            assignment = RoleAssignment(unit, rows[is_used], roles[is_used], cuts)
            yield snapshots.expand_assignment(assignment)
        elif split.use == "half-faults" and not (labels == FAULTY).any():
            skip_reasons[unit] = "it has no faulty windows"
        else:
            skip_reasons[unit] = (
                f"its {len(healthy_roles)} healthy {noun} are too few to train, calibrate and "
                f"evaluate{advice}"
            )


def _apply_split(split: Split, table: WindowTable, seed: int) -> Iterator[RoleAssignment]:
    match split.use:
        case "forward":
            return assign_forward_roles(table)
        case "commissioning":
            return assign_commissioning_roles(table, split.windows)
        case "grouped":
            return assign_grouped_roles(table, seed)
        case "shuffled":
            return assign_shuffled_roles(table, seed)
        case "half-faults":
            return assign_half_faults_roles(table, seed)
    raise ValueError(f"split={split.use!r} does not assign roles within a single dataset")

"""`bb.load_windows`: the raw windows of one unit, with a table of their labels and roles."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bearingbench.api.errors import InputError, Unsuitable, suggestion
from bearingbench.api.windows import Windows
from bearingbench.config.benchmark import Benchmark, Overrides
from bearingbench.config.framing import validate_snapshot_length
from bearingbench.config.loading import find_benchmark, load_benchmark
from bearingbench.data.windows.folds import FoldPart, build_fold
from bearingbench.data.windows.index import DatasetIndex
from bearingbench.planning.fold_assignment import FoldAssigner
from bearingbench.planning.plan import build_unit_windows
from bearingbench.planning.reading import build_dataset_indexes
from bearingbench.protocol import LABELS, ROLES
from bearingbench.protocol.settings import Split
from bearingbench.refitting.fold_windows import FoldSignals, FoldWindows
from bearingbench.registry.dropins import SourceSnapshot
from bearingbench.registry.registry import Registry
from bearingbench.workers.session import Resources, Session

if TYPE_CHECKING:
    import pandas as pd


def load_windows(
    dataset: Any,
    *,
    unit: str | None = None,
    split: str | Mapping[str, Any] = "forward",
    decision: str = "window",
    window: int | str | None = None,
    split_seed: int | None = None,
    plugins: Sequence[Any] = (),
    download: bool = False,
) -> tuple[Windows, pd.DataFrame]:
    """Return the raw windows of one unit, and a table with a row for each, as a run has them.

    The table has the columns `record`, `window`, `time`, `condition`, `state`, `role` and `label`
    of `Run.scores`, and `snapshot` under snapshot decisions. Samples load on first use, so select
    rows first: `windows[table.role == "evaluation"].signal`.

    Args:
        dataset: An entry of `datasets`, as in a benchmark: a name, a decorated class, or a dict
            such as `{"use": "pronostia", "path": path}`.
        unit: A unit of the split, such as a bearing. It is optional if there is only one.
        split: An entry of `protocol.splits`. It assigns the roles.
        decision: As `protocol.decision`: `"window"` or `"snapshot"`.
        window: Under snapshot decisions, a detector's own window length, such as `"record"`. The
            dataset's length is the key `window` of `dataset`.
        split_seed: As `protocol.split_seed`, and with the same default.
        plugins: Plugin files with the dataset, its readers or the split.
        download: Whether a public dataset may be downloaded.
    """
    protocol: dict[str, Any] = {"splits": [split], "decision": decision}
    if split_seed is not None:
        protocol["split_seed"] = split_seed
    with Registry() as registry:
        benchmark = _load_dataset_benchmark(dataset, protocol, plugins, download, registry)
        settings = benchmark.settings
        if window is not None:
            validate_snapshot_length(window, "window", settings.has_snapshots)
        with Session(registry.snapshot, Resources(progress=False)) as session:
            (index,) = build_dataset_indexes(benchmark, registry, session)
        assigner = FoldAssigner([index], benchmark)
        try:
            parts = _find_unit(assigner, index, settings.all_splits[0], unit)
            parts = assigner.reframer.reframe_parts(parts, window)
        except Unsuitable as reason:
            raise InputError(f"{index.name} with {split=} and {window=}: {reason}") from reason
    return open_unit_windows(parts, registry.snapshot)


def open_unit_windows(
    parts: list[FoldPart], snapshot: SourceSnapshot
) -> tuple[Windows, pd.DataFrame]:
    """Return the windows of `parts` and their table. `snapshot` has the dataset's plugin file."""
    fold = build_fold(parts)
    windows = FoldWindows(FoldSignals(fold, snapshot), np.arange(len(fold.roles)))
    return windows, _build_table(parts)


def _load_dataset_benchmark(
    dataset: Any,
    protocol: dict[str, Any],
    plugins: Sequence[Any],
    download: bool,
    registry: Registry,
) -> Benchmark:
    """Return a benchmark of `dataset` under `protocol`. Its detectors are not used."""
    table = {"plugins": list(plugins), "datasets": [dataset], "protocol": protocol}
    if registry.defaults["baseline"]:  # it is faster to configure than the default detectors
        table["detectors"] = [registry.defaults["baseline"]]
    located = find_benchmark(table, registry, Overrides(download=download))
    benchmark = load_benchmark(located, registry)
    if len(benchmark.datasets) > 1:
        raise InputError(f"dataset={dataset} is a grid, and must be a single dataset")
    return benchmark


def _find_unit(
    assigner: FoldAssigner, index: DatasetIndex, split: Split, unit: str | None
) -> list[FoldPart]:
    """Return the parts of `unit` under `split`, or of the only unit if `unit` is None."""
    skip_reasons: dict[str, str] = {}
    unit_names = []
    for parts in assigner.iterate_units(index, split, skip_reasons):
        unit_names.append(parts[-1].assignment.unit)
        if unit_names[-1] == unit:
            return parts
    if unit is None and len(unit_names) == 1:
        return parts
    if unit in skip_reasons or not unit_names:
        raise Unsuitable("; ".join(f"{name}: {reason}" for name, reason in skip_reasons.items()))
    problem = "unit is required for" if unit is None else f"{unit=} is not a unit of"
    hint = suggestion(unit or "", unit_names)
    raise InputError(f"{problem} {index.name} under the {split.name} split. {hint}")


def _build_table(parts: list[FoldPart]) -> pd.DataFrame:
    import pandas as pd

    windows = build_unit_windows(parts)
    records = pd.DataFrame(windows.records).iloc[windows.record].reset_index(drop=True)
    columns = {
        "record": records["name"],
        "window": windows.window.astype(int),
        "time": windows.time,
        "condition": records["condition"],
        "state": records["state"],
        "role": np.array(ROLES)[windows.role],
        "label": np.array(LABELS)[windows.label],
    }
    if windows.snapshot is not None:
        columns["snapshot"] = windows.snapshot.astype(int)
    return pd.DataFrame(columns)

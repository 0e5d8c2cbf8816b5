"""The counterparts of the GA-SVDD paper's tables, from runs that differ in their split seed."""

import pandas as pd

import bearingbench as bb
from bearingbench.reporting.display import Table

LEARNING_SET = [f"Bearing{condition}_{number}" for condition in "123" for number in "12"]
TREND_METRICS = ["mon1", "mon2", "pearson", "spearman"]
ACCURACY_METRICS = ["on healthy", "on faulty", "accuracy"]
METRICS = ACCURACY_METRICS + TREND_METRICS


def build_tables(runs: list[bb.Run]) -> list[Table]:
    """Return the means and the results by bearing of `runs`, whose split seeds count from 42."""
    results = pd.concat(run.by_unit for run in runs).reset_index()
    results["on healthy"] = 1 - results.fpr
    results["on faulty"] = results.recall
    keys = ["dataset", "split", "detector", "unit"]
    results = results.groupby(keys, sort=False)[METRICS].mean().reset_index()

    tables = []
    for (dataset, split), rows in results.groupby(["dataset", "split"], sort=False):
        is_random_split = split == "half-faults"
        caption = f"Means over split seeds 42 to {41 + len(runs)}." if is_random_split else ""
        for group, means in _compute_group_means(dataset, rows).items():
            tables.append(Table.from_frame(f"{dataset}, {split}: {group}", means, caption))
        if is_random_split:
            counts = runs[0].units(dataset, split).set_index("unit")[["healthy", "faulty"]]
            for name, values in _pivot_by_bearing(rows).items():
                frame = counts.add_suffix(" windows").join(values).reset_index()
                title = f"{dataset}, {split}, by bearing: {name}"
                tables.append(Table.from_frame(title, frame, caption))
    return tables


def _compute_group_means(dataset: str, rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return each detector's means over all bearings, and over each subset of PRONOSTIA."""
    groups = {f"all {rows.unit.nunique()} bearings": rows}
    if dataset == "pronostia":
        in_learning_set = rows.unit.isin(LEARNING_SET)
        groups["the six Learning_set bearings"] = rows[in_learning_set]
        groups["the other eleven"] = rows[~in_learning_set]
    return {
        name: group.groupby("detector", sort=False)[METRICS].mean().reset_index()
        for name, group in groups.items()
    }


def _pivot_by_bearing(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return frames indexed by unit: one per accuracy metric, and one for the trend metrics."""
    frames = {
        metric: rows.pivot(index="unit", columns="detector", values=metric)
        for metric in ACCURACY_METRICS
    }
    frames["trend of ga-svdd"] = rows[rows.detector == "ga-svdd"].set_index("unit")[TREND_METRICS]
    return frames

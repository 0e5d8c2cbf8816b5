"""Compare `spectral-fusion` with tuned baselines, and ablate it.

Usage: python benchmarks/fusion.py BENCHMARK DATASET=DIR ...

BENCHMARK is `development` or `holdout`. The baselines are always tuned on the development sets, so
`holdout` needs their directories too. It prints Markdown, and stores its runs in runs/fusion-*.
"""

import sys
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

import bearingbench as bb
from bearingbench.reporting.display import Table

SPLITS = ("forward", "commissioning")
ACCURACY = "balanced-accuracy"
# These sets have fewer healthy windows per condition than the default of `commissioning`.
# PHM 2009 learns from the first of its two recordings, and the others from 60% of their only one.
COMMISSIONING_WINDOWS = {"phm09": 30, "adi": 6, "hit-sm": 12}
DEFAULT_COMMISSIONING_WINDOWS = 150
EVENT_METRICS = ["first-prediction-hours", "first-prediction-time", "false-events"]
WINDOWS = ["0.05s", "0.1s", "record"]
BASELINES = [
    *("rms", "kurtosis", "spectral-kurtosis", "envelope-peaks", "envelope-comb", "mahalanobis"),
    *("pyod-knn", "pyod-lof", "pyod-iforest", "pyod-ecod"),
]
OURS = ("spectral-fusion", "first-warning", "drift-guard")
INDICATORS = ("periodicity", "spectrum", "level", "impulsiveness")
ABLATIONS: dict[str, dict[str, Any]] = {
    "all parts": {},
    **{
        f"without {name}": {"indicators": [other for other in INDICATORS if other != name]}
        for name in INDICATORS
    },
    "periodicity alone": {"indicators": ["periodicity"]},
    "without drift": {"drift_factor": 0},
    "without conditions": {"ignore": ["condition"]},
    "without speed or orders": {"ignore": ["shaft_hz", "fault_orders"]},
}
# One step to each side of the default, for the three constants that matter most.
NEIGHBOURS = {
    "periodicity_tolerance": (1.0, 1.4),
    "level_tolerance_db": (2.0, 3.0),
    "drift_factor": (3.0, 5.0),
}


def make_fusion_entry(label: str, **parameters: Any) -> dict[str, Any]:
    """Return the benchmark entry of `spectral-fusion` with `parameters`, named `label`."""
    return {"use": "spectral-fusion", "as": label, "window": "record", **parameters}


def run_both_splits(
    benchmark_name: str, run_name: str, directories: dict[str, str], **keys: Any
) -> pd.DataFrame:
    """Return the results of a built-in benchmark with `keys` replaced, on `directories`."""
    benchmark = tomllib.loads(Path(__file__).with_name(f"{benchmark_name}.toml").read_text())
    frames = []
    for entry in benchmark["datasets"]:
        dataset = entry.get("as", entry["use"])
        window_count = COMMISSIONING_WINDOWS.get(entry["use"], DEFAULT_COMMISSIONING_WINDOWS)
        splits = ["forward", {"use": "commissioning", "windows": window_count}]
        protocol = benchmark["protocol"] | {"splits": splits}
        metrics = [ACCURACY, "fpr", "confounder-alarms", *EVENT_METRICS]
        changes = {"datasets": [entry], "metrics": metrics, "perturbations": []}
        run = bb.run(
            benchmark | changes | {"protocol": protocol} | keys,
            data={dataset: directories[dataset]},
            out=f"runs/fusion-{run_name}-{dataset}",
            report=False,
        )
        frames.append(run.results)
    results = pd.concat(frames).fillna({"state": "", "threshold": ""})
    return results.assign(threshold=results.threshold.replace("", "own"))


def average_by_dataset(results: pd.DataFrame, metric: str, key: str) -> pd.DataFrame:
    """Return the mean `metric` of `results`, with a row per split and `key`, by dataset."""
    rows = results[(results.metric == metric) & (results.state == "")]
    return rows.pivot_table("value", ["split", key], "dataset")


def summarize_split(results: pd.DataFrame, split: str, key: str) -> pd.DataFrame:
    """Return the accuracy by dataset under `split`, its mean and the mean false-alarm rate."""
    accuracy = average_by_dataset(results, ACCURACY, key).loc[split]
    false_alarms = average_by_dataset(results, "fpr", key).loc[split]
    return accuracy.assign(mean=accuracy.mean(axis=1, skipna=False), fpr=false_alarms.mean(axis=1))


def select_tuned_methods(results: pd.DataFrame) -> list[str]:
    """Return each detector's `method` with the best accuracy over all datasets and both splits."""
    accuracy = average_by_dataset(results, ACCURACY, "method").mean(axis=1).groupby("method").mean()
    families = results.drop_duplicates("method").set_index("method").family
    return accuracy.groupby(families).idxmax().tolist()


def run_baselines(benchmark_name: str, directories: dict[str, str]) -> pd.DataFrame:
    """Return the results of all detectors and windows, with the columns `family` and `method`."""
    detectors = [make_fusion_entry(OURS[0]), *OURS[1:]]
    detectors += [{"use": name, "grid": {"window": WINDOWS}} for name in BASELINES]
    detectors += [{"use": "velocity-rms", "grid": {"window": WINDOWS[1:]}}]
    results = run_both_splits(benchmark_name, "baselines", directories, detectors=detectors)
    results = results[results.rule.isin(["single", "or", "own"])].copy()  # those that rank
    results["family"] = results.detector.str.partition("(")[0]
    features = (" on " + results.preprocessor).where(results.preprocessor != "none", "")
    results["method"] = results.detector + features + ", " + results.threshold
    return results


def build_comparison_tables(benchmark_name: str, directories: dict[str, str]) -> list[Table]:
    """Return the tables of `spectral-fusion` against the baselines on `benchmark_name`."""
    results = run_baselines("development", directories)
    methods = list(dict.fromkeys([*select_tuned_methods(results), "spectral-fusion, percentile"]))
    if benchmark_name != "development":
        results = run_baselines(benchmark_name, directories)
    tables = []
    for split in SPLITS:
        summary = summarize_split(results, split, "method")
        baselines = summary[~summary.index.str.startswith(OURS)].drop(columns=["mean", "fpr"])
        frame = summary.reindex(methods).sort_values("mean", ascending=False)
        frame.loc["best of the baselines above"] = baselines[baselines.index.isin(methods)].max()
        frame.loc["best baseline with any setting"] = baselines.max()
        caption = (
            "Each detector has the window, features and threshold with its best mean over the "
            "development sets and both splits. The last row chooses them for each cell."
        )
        title = f"Balanced accuracy under {split}"
        tables.append(Table.from_frame(title, frame.reset_index(), caption))
    return [*tables, build_event_table(results, methods)]


def build_event_table(results: pd.DataFrame, methods: list[str]) -> Table:
    """Return the first and the false events of fusion and `rms` among `methods`, by bearing."""
    shown = [name for name in methods if name.startswith(("spectral-fusion, own", "rms"))]
    rows = results[(results.dataset != "pronostia") & results.method.isin(shown)]
    rows = rows[rows.metric.isin(EVENT_METRICS)]
    frame = rows.pivot_table("value", ["split", "method", "metric"], "unit").reset_index()
    caption = (
        "The time of the first confirmed event, in hours and as a fraction of the life. IMS has a "
        "file every 10 minutes."
    )
    return Table.from_frame("Events", frame, caption)


def build_ablation_tables(directories: dict[str, str]) -> list[Table]:
    """Return the tables of the ablations, and of the choice of constants on other datasets."""
    variants = {
        f"{name} {value:g}": {name: value} for name in NEIGHBOURS for value in NEIGHBOURS[name]
    }
    detectors = [make_fusion_entry(label, **keys) for label, keys in (ABLATIONS | variants).items()]
    results = run_both_splits("development", "ablations", directories, detectors=detectors)
    results = results[results.rule == "own"]
    confounders = average_by_dataset(results, "confounder-alarms", "detector")
    tables = []
    for split in SPLITS:
        frame = summarize_split(results, split, "detector").loc[list(ABLATIONS)]
        frame["adi confounders"] = confounders.loc[split].adi
        caption = "Balanced accuracy under the rule own. The last column is a fraction of alarms."
        tables.append(Table.from_frame(f"Ablations under {split}", frame.reset_index(), caption))

    results = results[results.detector.isin(["all parts", *variants])]
    accuracy = average_by_dataset(results, ACCURACY, "detector")
    over_splits = accuracy.groupby("detector").mean()
    rows = []
    for dataset in accuracy:
        setting = over_splits.drop(columns=dataset).mean(axis=1).idxmax()
        values = [accuracy.loc[(split, setting), dataset] for split in SPLITS]
        rows.append([dataset, setting.replace("all parts", "the defaults"), *values])
    caption = (
        "Balanced accuracy with the best of the defaults and six neighbouring settings, chosen on "
        "the other five datasets. The design saw all six, so this is still optimistic."
    )
    return [
        *tables,
        Table("Leaving one dataset out", ["dataset", "setting", *SPLITS], rows, caption),
    ]


def build_nuisance_table(benchmark_name: str, directories: dict[str, str]) -> Table:
    """Return the fraction of healthy snapshots on which fusion alarms under each nuisance."""
    keys = {"detectors": [make_fusion_entry(OURS[0])], "perturbations": ["spike", "tone"]}
    results = run_both_splits(benchmark_name, "nuisances", directories, **keys)
    rows = results.query("rule == 'own' and metric == 'nuisance-alarms' and state != ''")
    frame = rows.pivot_table("value", ["split", "state"], "dataset")
    frame = frame.assign(mean=frame.mean(axis=1)).reset_index()
    return Table.from_frame("Alarms under injected nuisances", frame, "Under the rule own.")


def main() -> None:
    name, *arguments = sys.argv[1:]
    directories = dict(argument.split("=", 1) for argument in arguments)
    tables = [*build_comparison_tables(name, directories), build_nuisance_table(name, directories)]
    if name == "development":
        tables += build_ablation_tables(directories)
    print(f"# spectral-fusion on {name}\n")
    print("\n\n".join(table.to_markdown() for table in tables))


if __name__ == "__main__":
    main()

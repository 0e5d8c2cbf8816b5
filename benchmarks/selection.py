"""Measure the selection rule by what its choice loses on real faults.

Usage: python benchmarks/selection.py BENCHMARK DATASET=DIR ... [--write-record]

BENCHMARK is `development` or `holdout`. The rules see only the first 60% of each unit's healthy
snapshots, divided as `run DIRECTORY` would divide them. Their choice is judged on the later healthy
snapshots and the real faults. On `development`, each dataset gets a track record and weights from
the other datasets; on `holdout`, the rule is the installed one. --write-record replaces the track
record with the results on all development sets. The runs are stored in runs/selection-*.
"""

import sys
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bearingbench as bb
from bearingbench.evaluation.candidates import format_candidate, format_pipeline
from bearingbench.reporting.display import Table
from bearingbench_plugins.metrics.selection import (
    TRACK_RECORD_PATH,
    TrackRecord,
    Weights,
    combine_evidence,
)

WEIGHT_GRID = [
    Weights(*values) for values in product((0.2, 0.4, 0.8, 1.6), (1, 2, 4, 8), (0.02, 0.05, 0.1))
]
UNDETECTED_LEVEL_DB = 9  # the mean faintest-fault if no fault is found
BASELINE = "rms > single > percentile > 99"
CANDIDATE_COLUMNS = ["preprocessor", "detector", "rule", "threshold"]


@bb.split("first-files")
@dataclass
class FirstFiles:
    """Divides the first 60% of the healthy snapshots 2:1:2, and evaluates those or all later ones.

    Attributes:
        evaluates_later: Whether to evaluate what follows the first snapshots, with the faults.
    """

    evaluates_later: bool = False

    def assign_roles(self, table: bb.SplitTable, rng: np.random.Generator) -> Iterator[bb.Roles]:
        """Yield a fold for each run-to-failure bearing of `table`, or one for all conditions."""
        if table.run_to_failure:
            for rows in table.rows_by_unit.values():
                yield self._divide_rows(table, rows)
            return
        conditions = np.unique(table.condition[table.label == "healthy"])
        is_healthy = table.label == "healthy"
        groups = [np.flatnonzero(is_healthy & (table.condition == name)) for name in conditions]
        folds = [self._divide_rows(table, rows) for rows in groups]
        train, calibration, evaluation = map(np.concatenate, zip(*folds, strict=True))
        if self.evaluates_later:
            evaluation = np.append(evaluation, np.flatnonzero(table.label == "faulty"))
        yield bb.Roles(train, calibration, evaluation)

    def _divide_rows(self, table: bb.SplitTable, rows: np.ndarray) -> bb.Roles:
        healthy_rows = rows[table.label[rows] == "healthy"]
        first_rows = healthy_rows[: len(healthy_rows) * 3 // 5]
        count = len(first_rows)
        train, calibration, evaluation = np.split(first_rows, [count * 2 // 5, count * 3 // 5])
        if self.evaluates_later:
            evaluation = rows[rows > first_rows[-1]]
        return bb.Roles(train, calibration, evaluation)


@dataclass
class Results:
    """Rates with a row per candidate, and a column per (dataset, unit) that has real faults.

    The first three come from the later snapshots. The rules may use only the others.
    """

    accuracy: pd.DataFrame
    recall: pd.DataFrame
    later_false_alarms: pd.DataFrame
    false_alarms: pd.DataFrame
    healthy_count: pd.DataFrame
    nuisances: pd.DataFrame
    sensitivity: pd.DataFrame
    faintest_fault: pd.DataFrame
    selection_score: pd.DataFrame

    @property
    def datasets(self) -> list[str]:
        return list(self.accuracy.columns.unique("dataset"))

    def select_candidates(self, candidates: Sequence[str]) -> Results:
        """Return the rows of `candidates`."""
        return Results(*(frame.loc[candidates] for frame in vars(self).values()))


def run_first_files(
    name: str, variant: str, data: dict[str, str], evaluates_later: bool = False, **keys: Any
) -> bb.Run:
    """Run the benchmark `name` on `data` under `FirstFiles`, with `keys` replaced."""
    benchmark = tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text()) | keys
    benchmark["protocol"]["splits"] = [{"use": "first-files", "evaluates_later": evaluates_later}]
    output_directory = f"runs/selection-{name}-{variant}"
    return bb.run(benchmark, data=data, plugins=[FirstFiles], out=output_directory, report=False)


def pivot_rows(run: bb.Run, rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Return the mean `column` of `rows`, which are from `run`, by candidate and unit."""
    info = run.stored.info
    keys = list(rows[CANDIDATE_COLUMNS].fillna("").itertuples(index=False))
    names = {
        key: format_candidate(
            info, format_pipeline(info, key[:2]), *key[2:], info.ranking.percentile
        )
        for key in set(keys)
    }
    rows = rows.assign(candidate=[names[key] for key in keys])
    return rows.pivot_table(column, "candidate", ["dataset", "unit"])


def collect_results(first_run: bb.Run, later_run: bb.Run) -> Results:
    """Return the evidence of `first_run`, and the outcome in `later_run`."""

    def get_metric(run: bb.Run, name: str) -> pd.DataFrame:
        rows = run.results[(run.results.metric == name) & (run.results.state.fillna("") == "")]
        return pivot_rows(run, rows, "value")

    accuracy = get_metric(later_run, "balanced-accuracy")
    counts = {(unit.dataset, unit.unit): unit.healthy for unit in first_run.stored.info.units}
    frames = {
        "healthy_count": accuracy * 0 + [counts[unit] for unit in accuracy],
        "recall": get_metric(later_run, "recall"),
        "later_false_alarms": get_metric(later_run, "fpr"),
        "false_alarms": get_metric(first_run, "fpr"),
        "nuisances": get_metric(first_run, "nuisance-alarms"),
        "sensitivity": pivot_rows(
            first_run, first_run.perturbed.query("role == 'fault'"), "recall"
        ),
        "faintest_fault": get_metric(first_run, "faintest-fault"),
        "selection_score": get_metric(first_run, "selection-score"),
    }
    return Results(accuracy, **{key: frame.reindex_like(accuracy) for key, frame in frames.items()})


def average_by_dataset(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the mean of `frame` over the units of each dataset."""
    return frame.T.groupby("dataset").mean().T


def compute_records(results: Results, hidden_dataset: str = "") -> TrackRecord[pd.DataFrame]:
    """Return, for each unit, the track record without its own dataset and `hidden_dataset`."""

    def average_other_datasets(frame: pd.DataFrame) -> pd.DataFrame:
        by_dataset = average_by_dataset(frame).drop(columns=hidden_dataset, errors="ignore")
        means = [by_dataset.drop(columns=name, errors="ignore").mean(axis=1) for name, _ in frame]
        return pd.concat(means, axis=1, keys=frame.columns)

    return TrackRecord(*map(average_other_datasets, (results.accuracy, results.later_false_alarms)))


def compute_scores(
    results: Results, records: TrackRecord[pd.DataFrame], weights: Weights
) -> pd.DataFrame:
    """Return the selection score of each candidate in each unit."""
    return combine_evidence(
        record=records,
        sensitivity=results.sensitivity.where(results.faintest_fault < UNDETECTED_LEVEL_DB, 0),
        false_alarm_rate=results.false_alarms,
        healthy_count=results.healthy_count,
        nuisance_rate=results.nuisances,
        weights=weights,
    )


def evaluate_choices(results: Results, scores: pd.DataFrame) -> pd.DataFrame:
    """Return the regret and false alarms of the highest of `scores`, averaged by dataset."""
    choices = scores.where(results.accuracy.notna()).idxmax()
    best_accuracy = results.accuracy.max()
    rows = {
        unit: {
            "regret": best_accuracy[unit] - results.accuracy.loc[choice, unit],
            "fpr": results.later_false_alarms.loc[choice, unit],
        }
        for unit, choice in choices.items()
    }
    return average_by_dataset(pd.DataFrame(rows).rename_axis(columns=["dataset", "unit"]))


def fit_weights(results: Results, hidden_dataset: str = "") -> Weights:
    """Return the point of `WEIGHT_GRID` with the least mean regret outside `hidden_dataset`."""
    records = compute_records(results, hidden_dataset)

    def compute_mean_regret(weights: Weights) -> float:
        regrets = evaluate_choices(results, compute_scores(results, records, weights)).loc["regret"]
        return regrets.drop(hidden_dataset, errors="ignore").mean()

    return min(WEIGHT_GRID, key=compute_mean_regret)


def cross_validate_rule(results: Results) -> pd.DataFrame:
    """Return each unit's selection scores, by a record and weights from the other datasets."""
    records = compute_records(results)
    scores = {
        dataset: compute_scores(results, records, fit_weights(results, dataset))[dataset]
        for dataset in results.datasets
    }
    return pd.concat(scores, axis=1, names=["dataset"])


def build_regret_table(title: str, results: Results, plain: Results, is_holdout: bool) -> Table:
    """Return the regret of four rules. `plain` has the plain injected faults."""
    zeros = results.accuracy * 0
    if is_holdout:
        published = pd.read_csv(TRACK_RECORD_PATH, index_col="candidate").accuracy
        rule_scores, records = results.selection_score, zeros.add(published, axis=0)
    else:
        rule_scores, records = cross_validate_rule(results), compute_records(results).accuracy
    # Ties in the faintest fault go to the lower false-alarm rate.
    sensitivity_scores = -plain.faintest_fault - 1e-6 * plain.false_alarms
    scores_by_rule = {
        "selection-score": rule_scores,
        "always rms": zeros.loc[[BASELINE]],
        "best on the other datasets": records,
        "faintest-fault": sensitivity_scores.filter(like="> percentile >", axis=0),
    }
    rows = []
    for rule, scores in scores_by_rule.items():
        regrets, rates = evaluate_choices(results, scores.reindex_like(zeros)).to_numpy()
        rows.append([rule, *regrets, regrets.mean(), rates.mean()])
    caption = (
        f"Selection regret among {len(zeros)} candidates, and the false-alarm rate of the choice. "
        "Datasets have equal weight."
    )
    return Table(title, ["rule", *results.datasets, "mean", "fpr"], rows, caption)


def build_correlation_table(results: Results, plain: Results) -> Table:
    """Return how well each kind of injected fault predicts the candidates' order on real ones."""
    rows = []
    for name, source in (("realistic", results), ("plain", plain)):
        pairs = {
            "mean recall, against real recall": (source.sensitivity, source.recall),
            "faintest-fault, against balanced accuracy": (-source.faintest_fault, source.accuracy),
        }
        for measure, (injected, real) in pairs.items():
            correlations = injected.corrwith(real, method="spearman").groupby("dataset").mean()
            rows.append([name, measure, *correlations, correlations.mean()])
    caption = "Spearman's correlation over the candidates in each unit, averaged by dataset."
    columns = ["injected faults", "measure", *results.datasets, "mean"]
    return Table("Injected against real faults", columns, rows, caption)


def main() -> None:
    name, *arguments = sys.argv[1:]
    data = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    later_run = run_first_files(name, "later", data, evaluates_later=True, perturbations=[])
    results = collect_results(run_first_files(name, "realistic", data), later_run)
    plain_run = run_first_files(name, "plain", data, perturbations=["impacts", "wear"])
    plain = collect_results(plain_run, later_run)

    others = [label for label in results.accuracy.index if "spectral-fusion" not in label]
    pools = {
        "All candidates": results,
        "Without spectral-fusion": results.select_candidates(others),
    }
    is_holdout = name == "holdout"
    tables = [build_regret_table(title, pool, plain, is_holdout) for title, pool in pools.items()]
    tables.append(build_correlation_table(results, plain))
    print(f"# The selection rule on {name}\n")
    print("\n\n".join(table.to_markdown() for table in tables))
    if not is_holdout:
        print(f"\nThe best weights on all datasets are {fit_weights(results)}.")
    if "--write-record" in arguments and not is_holdout:
        frames = {"accuracy": results.accuracy, "fpr": results.later_false_alarms}
        record = pd.DataFrame(
            {column: average_by_dataset(frame).mean(axis=1) for column, frame in frames.items()}
        )
        record.to_csv(TRACK_RECORD_PATH, float_format="%.4f", lineterminator="\n")


if __name__ == "__main__":
    main()

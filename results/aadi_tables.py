"""The counterparts of the AADI-AD paper's tables, from one run under the `shuffled` split."""

import numpy as np
import pandas as pd

import bearingbench as bb
from bearingbench.reporting.display import Table

METRICS = ["accuracy", "precision", "recall", "f1", "fpr", "recall: mild", "recall: severe"]
AADI_AD = ("aadi-ad", "or")  # A detector and a decision rule.
BASELINES = [
    ("pyod-iforest", "single"),
    ("pyod-ocsvm", "single"),
    ("cae", "mse"),
    ("cae", "or"),
    ("vae", "or"),
]
CAPTION = "Simulated. In percent, over five seeds, at the 99th percentile unless stated."


def build_tables(run: bb.Run) -> list[Table]:
    """Return the paper's Tables 1 and 5 to 8, and the values of its Figure 7, for `run`."""
    percentages = _compute_percentages(run)
    means = percentages.groupby(["detector", "rule", "percentile"]).mean()

    def select_rows(*entries: tuple[str, str]) -> pd.DataFrame:
        return means.xs(99, level="percentile").loc[list(entries)].reset_index()

    by_seed = percentages.loc[*AADI_AD, 99]
    summary = pd.DataFrame({"mean": by_seed.mean(), "standard deviation": by_seed.std()}).T
    frames = {
        "Table 5: percentiles": _compute_thresholds(run).join(means.loc[AADI_AD]).reset_index(),
        "Table 6: decision rules": select_rows(("aadi-ad", "mse"), ("aadi-ad", "linear"), AADI_AD),
        "Table 7: methods": select_rows(*BASELINES, AADI_AD),
        "Table 8: five seeds": pd.concat([by_seed, summary]).reset_index(names="seed"),
        "Figure 7: ablations": select_rows(AADI_AD, ("aadi-ad-square", "or"), ("aadi-ad", "mse")),
    }
    tables = [Table.from_frame(title, frame, CAPTION) for title, frame in frames.items()]
    return [_build_kurtosis_table(run), *tables]


def _compute_percentages(run: bb.Run) -> pd.DataFrame:
    """Return `METRICS` in percent for the filtered signal, by detector, rule, percentile, seed."""
    results = run.results[run.results.preprocessor != "none"]
    state_suffix = (": " + results.state).where(results.state != "", "")
    results = results.assign(metric=results.metric + state_suffix)
    values = results.pivot_table("value", ["detector", "rule", "percentile", "seed"], "metric")
    return 100 * values[METRICS].rename_axis(columns=None)


def _format_quartiles(values: pd.Series) -> str:
    lower, median, upper = np.percentile(values, [25, 50, 75])
    return f"{median:.2f} ({lower:.2f} to {upper:.2f})"


def _build_kurtosis_table(run: bb.Run) -> Table:
    scores = run.scores_of(detector="kurtosis", seed=42)
    scores["state"] = scores.state.replace("", "healthy")
    quartiles = scores.groupby(["state", "preprocessor"]).score.agg(_format_quartiles)
    frame = quartiles.unstack()[["none", "emi-filter"]].set_axis(["raw", "filtered"], axis=1)
    frame.insert(0, "windows", scores[scores.preprocessor == "none"].groupby("state").size())
    caption = "Simulated. Median and quartiles."
    return Table.from_frame("Table 1: kurtosis", frame.reset_index(), caption)


def _compute_thresholds(run: bb.Run) -> pd.DataFrame:
    """Return, by percentile, each indicator's threshold and the calibration alarm rate of `or`."""
    percentiles = pd.Index(run.info["benchmark"]["protocol"]["percentiles"], name="percentile")
    frames = []
    for _, scores in run.scores_of(detector="aadi-ad", role="calibration").groupby("seed"):
        indicators = scores.pivot(index=["record", "window"], columns="indicator", values="score")
        thresholds = indicators.quantile(percentiles / 100).set_axis(percentiles)
        frame = thresholds.add_suffix(" threshold")
        frame["calibration or"] = [
            100 * (indicators > row).any(axis=1).mean() for _, row in thresholds.iterrows()
        ]
        frames.append(frame)
    return pd.concat(frames).groupby("percentile").mean()

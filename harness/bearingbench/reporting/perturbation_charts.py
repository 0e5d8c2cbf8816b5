"""The charts of injected faults, nuisances and changes to the training set."""

from collections.abc import Iterator
from math import isnan

from bearingbench.evaluation.ranking import format_column_name
from bearingbench.reporting.chart import Axis, Chart, make_series
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.perturbation_curves import PerturbationCurves
from bearingbench.reporting.ranking_charts import build_metric_axis

# By role of the perturbation: the title, x axis title, columns and caption of its charts by level.
_LEVEL_CHARTS = {
    "fault": (
        "Detection against level",
        "level, dB against the machine's own vibration",
        ("balanced_accuracy", "recall"),
        "Recall is the fraction of {decision}s with the injected fault that alarm. Balanced "
        "accuracy also counts the false alarms, so a detector that always alarms stays at 0.5.",
    ),
    "nuisance": (
        "Nuisance by level",
        "level, dB",
        ("false_alarms", "recall", "balanced_accuracy"),
        "Recall is of the faulty recordings, under the same nuisance.",
    ),
    "training": (
        "Training",
        "level",
        ("balanced_accuracy", "false_alarms", "recall"),
        "Each level is a new fit, and a mean over the units in which it could run.",
    ),
}


def build_perturbation_charts(
    comparison: PairwiseComparison, curves: PerturbationCurves
) -> Iterator[Chart]:
    """Yield the charts of each perturbation for the rows of `comparison`, from `curves`."""
    perturbations = comparison.info.perturbations
    for name, perturbation in perturbations.items():
        if perturbation.role == "fault":
            yield from build_level_charts(comparison, curves, name)
    yield from _build_sensitivity_charts(comparison)
    yield _build_nuisance_chart(comparison, curves)
    for name, perturbation in perturbations.items():
        is_nuisance_curve = perturbation.role == "nuisance" and len(perturbation.levels) > 1
        if is_nuisance_curve or perturbation.role == "training":
            yield from build_level_charts(comparison, curves, name)


def build_level_charts(
    comparison: PairwiseComparison, curves: PerturbationCurves, perturbation_name: str
) -> Iterator[Chart]:
    """Yield each column of `curves` against the level of `perturbation_name`, for `comparison`."""
    perturbation = comparison.info.perturbations[perturbation_name]
    title, x_title, columns, caption = _LEVEL_CHARTS[perturbation.role]
    caption = caption.format(decision=comparison.info.settings.decision)
    for column in columns:
        series = []
        for index, row in enumerate(comparison.ranked_rows):
            curve = curves.compute_curve(comparison, row.entry, perturbation_name, column)
            name = comparison.names[index]
            series.append(make_series(name, curve.keys(), curve.values(), "line", index))
        label = column.replace("_", " ")
        yield Chart(
            title=f"{title}: {perturbation_name} (injected)",
            caption=f"{perturbation.summary} {caption}".strip(),
            x=Axis(x_title),
            y=Axis(label, percent=column != "balanced_accuracy"),
            series=series,
            variant=label,
        )


def _build_sensitivity_charts(comparison: PairwiseComparison) -> Iterator[Chart]:
    info = comparison.info
    metric, false_alarm_metric = info.ranking.injected_fault_metric, info.ranking.false_alarms
    if not metric:
        return
    caption = "Low and to the left is good: a low-amplitude fault is found, with few false alarms."
    ceiling = info.metrics[metric].ceiling
    if ceiling is not None:
        caption += f" At > {ceiling:g}, the fault is not reliably found at any level."
    caption += " Grey markers are the detectors that are not selected."
    for fault in ["", *info.perturbations]:
        series = []
        for index, row in enumerate(comparison.ranked_rows):
            rate = row.get_mean(false_alarm_metric)
            level = row.get_mean(format_column_name(metric, fault))
            series.append(make_series(comparison.names[index], [rate], [level], "dots", index))
        yield Chart(
            title="Sensitivity against false alarms (injected)",
            caption=caption,
            x=build_metric_axis(comparison, false_alarm_metric),
            y=build_metric_axis(comparison, metric),
            series=series,
            variant=fault or "mean of all faults",
            show_unselected=True,
        )


def _build_nuisance_chart(comparison: PairwiseComparison, curves: PerturbationCurves) -> Chart:
    series, labels = [], []
    for index, row in enumerate(comparison.ranked_rows):
        nuisance_rates = curves.compute_nuisance_rates(comparison, row.entry)
        labels = ["no nuisance", *nuisance_rates]
        if not all(map(isnan, nuisance_rates.values())):
            rates = [row.get_mean(comparison.info.ranking.false_alarms), *nuisance_rates.values()]
            name = comparison.names[index]
            series.append(make_series(name, rates, range(len(rates)), "dots", index))
    return Chart(
        title="Nuisances (injected)",
        caption=(
            f"The fraction of healthy {comparison.info.settings.decision}s that alarm when a "
            "nuisance is added, averaged over its levels. A robust detector keeps the rate that it "
            "has with no nuisance."
        ),
        x=Axis("false alarms", percent=True),
        y=Axis(labels=labels),
        series=series,
    )

"""The conclusion that opens the report. It calls a detector better only where the tests do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import isnan, log10
from typing import NamedTuple

import numpy as np

from bearingbench.evaluation import significance
from bearingbench.evaluation.ranking import compute_nanmean, format_column_name
from bearingbench.evaluation.selection_evidence import (
    format_sample_size_caution,
    format_selection_explanation,
    misses_all_injected_faults,
)
from bearingbench.reporting.display import CappedValue, format_cell, format_p_value, wrap_value
from bearingbench.reporting.leaderboard import format_metric_heading, get_grid_point
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.perturbation_curves import PerturbationCurves
from bearingbench.store.text import format_count

_MAX_LISTED_ITEMS = 4
_FRACTIONS = {2: "half", 3: "a third of", 4: "a quarter of", 5: "a fifth of", 10: "a tenth of"}
_FRACTION_TOLERANCE_DB = 0.3


class KeyResult(NamedTuple):
    """One card of the verdict: a `value` in large type, its `text`, and a `metric` to define."""

    topic: str
    value: str
    text: str
    metric: str = ""


@dataclass
class Verdict:
    """The conclusion on a leaderboard's first row."""

    headline: str
    results: list[KeyResult] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    explanation: str = ""


def build_verdict(comparison: PairwiseComparison, curves: PerturbationCurves) -> Verdict:
    """Return the verdict on the first row of `comparison`, with its nuisances from `curves`."""
    verdict = build_brief_verdict(comparison)
    if has_winner(comparison):
        verdict.results = [
            *_describe_false_alarms(comparison, "It"),
            *_describe_real_faults(comparison),
            *_describe_injected_faults(comparison),
            *_describe_nuisances(comparison, curves),
            *_describe_significance(comparison),
        ]
    elif comparison.ranked_rows:
        verdict.results = list(_describe_false_alarms(comparison, comparison.names[0]))
    return verdict


def build_brief_verdict(comparison: PairwiseComparison) -> Verdict:
    """Return the verdict on `comparison` without its `results`, which are slow to compute."""
    if not comparison.ranked_rows:
        return Verdict("No detector finished every cell, so none can be recommended.")
    if not has_winner(comparison):
        return Verdict(
            f"No detector can be called best, because {comparison.info.ranking.metric} is "
            "undefined here. It needs faulty recordings as well as healthy ones, or injected "
            "faults."
        )
    return Verdict(
        headline=_format_headline(comparison),
        cautions=list(_list_cautions(comparison)),
        explanation=format_explanation(comparison),
    )


def has_winner(comparison: PairwiseComparison) -> bool:
    """Return whether `comparison` has a first row, by a metric of fault detection."""
    ranking = comparison.info.ranking
    detection_metrics = ranking.metric, *ranking.label_free_metrics
    return bool(comparison.ranked_rows) and comparison.leaderboard.metric in detection_metrics


def format_explanation(comparison: PairwiseComparison) -> str:
    """Return a sentence on the values by which the first row of `comparison` ranks first."""
    metric, first_row = comparison.leaderboard.metric, comparison.ranked_rows[0]
    if metric == comparison.info.ranking.selection_metric:
        return format_selection_explanation(comparison.leaderboard, first_row, comparison.info)
    mean = _format_metric_value(comparison, metric, first_row.get_mean(metric))
    text = f"Its mean {format_metric_heading(comparison.info, metric)} is {mean}"
    rate = first_row.get_mean(comparison.info.ranking.false_alarms)
    return f"{text}." if isnan(rate) else f"{text}, with {rate:.1%} false alarms."


def format_level_as_ratio(level_db: float) -> str:
    """Return `level_db` as an amplitude ratio, to precede "the machine's own vibration"."""
    for denominator, words in _FRACTIONS.items():
        if abs(level_db + 20 * log10(denominator)) <= _FRACTION_TOLERANCE_DB:
            return words
    ratio = 10 ** (level_db / 20)
    return f"{ratio:.1f} times" if ratio >= 0.995 else f"{100 * ratio:.2g}% of"


def _format_headline(comparison: PairwiseComparison) -> str:
    name, outcomes = comparison.names[0], comparison.outcomes[1:]
    if not outcomes:
        return f"{name} is the only detector ranked."
    unbeaten_count = sum(outcome <= 0 for outcome in outcomes)
    if not unbeaten_count:
        return f"{name} is best: the tests put it ahead of every other method."
    rank = "joint first" if comparison.ranked_rows[1].rank == 1 else "first"
    if not comparison.tests_against_first:
        return f"{name} ranks {rank}, but the {comparison.unit_noun}s are too few to test its rank."
    others = format_count(len(outcomes), "other method")
    return f"{name} ranks {rank}, but is not shown to beat {unbeaten_count} of {others}."


def _describe_false_alarms(comparison: PairwiseComparison, subject: str) -> Iterator[KeyResult]:
    metric, first_row = comparison.info.ranking.false_alarms, comparison.ranked_rows[0]
    rates = first_row.get_values(metric)
    if not rates:
        return
    mean_rate = first_row.get_mean(metric)
    has_nominal_rate = first_row.entry.rule != "own"
    text = f"{subject} raises {mean_rate:.1%} false alarms"
    text += f", against a nominal {comparison.nominal_rate:.1%}." if has_nominal_rate else "."
    if min(rates) < max(rates):
        text += f" By {comparison.unit_noun}, that runs from {min(rates):.1%} to {max(rates):.1%}."
    if len(rates) >= significance.MIN_UNITS_FOR_INTERVAL:
        lower, upper = significance.compute_bootstrap_intervals(np.array([rates]))[:, 0]
        text += f" The mean's 95% interval is {lower:.1%} to {upper:.1%}."
    max_rate = 2 * comparison.nominal_rate + 1e-12
    if has_nominal_rate and mean_rate > max_rate:
        text += f" That is over twice nominal. {_describe_first_row_within(comparison, max_rate)}"
    yield KeyResult("False alarms", f"{mean_rate:.1%}", text)


def _describe_first_row_within(comparison: PairwiseComparison, max_rate: float) -> str:
    for name, row in zip(comparison.names, comparison.ranked_rows, strict=True):
        rate = row.get_mean(comparison.info.ranking.false_alarms)
        if rate <= max_rate:
            return f"The best-ranked method to stay within that is {name}, with {rate:.1%}."
    return "No detector here stays within that."


def _describe_real_faults(comparison: PairwiseComparison) -> Iterator[KeyResult]:
    metric, first_row = comparison.info.ranking.metric, comparison.ranked_rows[0]
    values = first_row.get_values(metric)
    if not values or metric in comparison.info.ranking.label_free_metrics:
        return
    mean, lowest, highest = (
        _format_metric_value(comparison, metric, value)
        for value in (first_row.get_mean(metric), min(values), max(values))
    )
    heading = format_metric_heading(comparison.info, metric)
    text = f"It has {heading} {mean} under the {comparison.leaderboard.split} split"
    text += f", over {format_count(len(values), comparison.unit_noun)}"
    text += f": from {lowest} to {highest}." if lowest != highest else "."
    yield KeyResult(heading, mean, text, metric)


def _describe_injected_faults(comparison: PairwiseComparison) -> Iterator[KeyResult]:
    info, first_row = comparison.info, comparison.ranked_rows[0]
    metric = info.ranking.injected_fault_metric
    if not metric or not first_row.get_values(metric):
        return
    ceiling = info.metrics[metric].ceiling
    detected: list[str] = []
    missed: list[str] = []
    for name, perturbation in info.perturbations.items():
        levels = first_row.get_values(format_column_name(metric, name))
        if not levels:
            continue
        mean_level = compute_nanmean(levels)
        if ceiling is not None and mean_level > ceiling:
            missed.append(name)
            continue
        details = f"{mean_level:z.1f} dB"
        if max(levels) <= min(perturbation.levels):
            details += " or less"
        miss_count = sum(ceiling is not None and level > ceiling for level in levels)
        if miss_count:
            details += f"; never in {miss_count} of "
            details += format_count(len(levels), comparison.unit_noun)
        reference = "it" if detected else "the machine's own vibration"
        detected.append(f"{name} at {format_level_as_ratio(mean_level)} {reference} ({details})")

    sentences = []
    if detected:
        rate = first_row.get_mean(info.ranking.false_alarms)
        sentences.append(f"It finds {_join_items(detected)}, with {rate:.1%} false alarms.")
    if missed:
        highest_level = min(max(info.perturbations[name].levels) for name in missed)
        sentences.append(
            f"It does not reliably find {_join_items(missed, 'or')}, even at "
            f"{format_level_as_ratio(highest_level)} the machine's own vibration."
        )
    sentences.append("These faults were injected into healthy signals.")
    level = wrap_value(first_row.get_mean(metric), info.metrics[metric])
    value = "Not reliably found" if isinstance(level, CappedValue) else f"{level:z.1f} dB"
    yield KeyResult("Faintest fault (injected)", value, " ".join(sentences))


def _describe_nuisances(
    comparison: PairwiseComparison, curves: PerturbationCurves
) -> Iterator[KeyResult]:
    rates = curves.compute_nuisance_rates(comparison, comparison.ranked_rows[0].entry)
    rates = {name: rate for name, rate in rates.items() if not isnan(rate)}
    if rates:
        items = [f"{rate:.1%} under {name}" for name, rate in rates.items()]
        text = f"With a nuisance added, its false alarms are {_join_items(items, max_items=None)}."
        yield KeyResult("Worst nuisance (injected)", f"{max(rates.values()):.1%}", text)


def _describe_significance(comparison: PairwiseComparison) -> Iterator[KeyResult]:
    other_indices, tests = range(1, len(comparison.ranked_rows)), comparison.tests_against_first
    if not other_indices:
        return
    others = format_count(len(other_indices), "other method")
    if not tests:
        min_unit_count = significance.compute_min_unit_count(len(other_indices))
        text = (
            f"Testing it against {others} takes {min_unit_count} {comparison.unit_noun}s, and this "
            f"leaderboard has {comparison.paired_unit_count}. No difference is claimed."
        )
        yield KeyResult("Significance", "Untested", f"{text} {_describe_baseline(comparison)}")
        return

    def format_rows(indices: list[int]) -> list[str]:
        return [
            f"{comparison.names[index]} (p = {format_p_value(tests.p_values[0, index])})"
            for index in indices
        ]

    wins, ties, losses = (
        [index for index in other_indices if comparison.outcomes[index] == outcome]
        for outcome in (1, 0, -1)
    )
    heading = format_metric_heading(comparison.info, comparison.leaderboard.metric)
    units = format_count(comparison.paired_unit_count, comparison.unit_noun)
    text = f"In paired tests of {heading} over {units}, it is ahead of {len(wins)} of {others}."
    if any(tests.p_values[0, index] < significance.ALPHA for index in ties):
        text += " Friedman's test finds no difference among them all, so no single pair counts."
    elif ties:
        text += f" It cannot be told apart from {_join_items(format_rows(ties), 'or')}."
    if losses:
        text += f" Despite its mean, the tests put it behind {_join_items(format_rows(losses))}."
    value = f"Beats {len(wins)} of {len(other_indices)}"
    yield KeyResult("Significance", value, f"{text} {_describe_baseline(comparison)}")


def _describe_baseline(comparison: PairwiseComparison) -> str:
    index, metric = comparison.baseline_index, comparison.leaderboard.metric
    if index is None:
        return "The plain baseline did not run or finish here."
    if index == 0:
        return "It is the plain baseline itself."
    first_mean, baseline_mean = (
        _format_metric_value(comparison, metric, row.get_mean(metric))
        for row in (comparison.ranked_rows[0], comparison.ranked_rows[index])
    )
    claim = "It beats" if comparison.outcomes[index] > 0 else "It is not shown to beat"
    name = comparison.names[index]
    return f"{claim} the plain baseline, {name}: {first_mean} against {baseline_mean}."


def _list_cautions(comparison: PairwiseComparison) -> Iterator[str]:
    info, first_row = comparison.info, comparison.ranked_rows[0]
    if info.datasets[comparison.leaderboard.dataset].simulated:
        yield "The data is simulated, so this is no evidence about real bearings."
    if info.settings.get_split(comparison.leaderboard.split).is_plugin:
        yield "This split comes from a plugin, and is not the standard protocol."
    if not info.settings.is_leak_free(comparison.leaderboard.split):
        yield "This split leaks, so expect worse in service. The forward split shows how much."
    if misses_all_injected_faults(first_row, info):
        yield "The winner finds no injected fault, so `export` saves it only by --detector."
    is_selection = comparison.leaderboard.metric == info.ranking.selection_metric
    if is_selection:
        yield from filter(None, [format_sample_size_caution(comparison.leaderboard, info)])
    if first_row.has_own_threshold:
        yield "The winner sets its own threshold: the protocol's does not control its false alarms."
    selected = []
    if get_grid_point(info, first_row.entry):
        selected.append("grid point")
    if len({row.entry.threshold for row in comparison.ranked_rows}) > 1:
        selected.append("threshold")
    if selected and not info.settings.tune_on and not is_selection:
        yield (
            f"Evaluation data chose its {_join_items(selected)}, so its result is optimistic. Set "
            "tune_on to choose on other units."
        )


def _format_metric_value(comparison: PairwiseComparison, metric: str, value: float) -> str:
    return format_cell(metric, wrap_value(value, comparison.info.metrics[metric]))


def _join_items(
    items: Sequence[str], conjunction: str = "and", max_items: int | None = _MAX_LISTED_ITEMS
) -> str:
    """Return "a, b and c". Two or more items beyond `max_items` are replaced by their count."""
    if max_items and len(items) > max_items + 1:
        items = [*items[:max_items], f"{len(items) - max_items} more"]
    if len(items) == 1:
        return items[0]
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}"

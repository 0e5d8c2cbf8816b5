"""The definitions of the terms in `report.html`. A plugin's summary defines its name."""

from collections.abc import Iterable

from bearingbench.api.plugin import KINDS
from bearingbench.config.descriptions import get_parameter_descriptions
from bearingbench.config.file import PluginEntry
from bearingbench.config.parameters import get_defaults
from bearingbench.protocol.settings import NONSTANDARD_MARK, SPLITS, Split
from bearingbench.registry.registry import Registry
from bearingbench.reporting import tables
from bearingbench.reporting.leaderboard import format_metric_heading
from bearingbench.reporting.pairwise import PairwiseComparison
from bearingbench.reporting.provenance import iterate_plugin_entries
from bearingbench.store.info import RunInfo

_RULES = {
    "linear": "The score is a weighted sum of the detector's indicators.",
    "own": "The detector's own decision boundary replaces the threshold.",
}
_COLUMNS = {
    "method": "A detector, on its preprocessor, under its threshold.",
    tables.INTERVAL_COLUMN: "The confidence interval of the mean, by a bootstrap over units. It is "
    "not a test of a difference.",
    tables.P_VALUE_COLUMN: "Wilcoxon's paired test against the first row, with Holm's correction "
    "for the number of other rows. Below 0.05, chance is an unlikely cause.",
    tables.FINDING_COLUMN: "What that test finds, if Friedman's test over all rows finds any "
    "difference. The first row was chosen on the same units, so the tests are biased towards it.",
    "SD units": "The standard deviation of the ranking metric over units, each a mean over seeds.",
    "SD seeds": "The standard deviation of the ranking metric over seeds, each a mean over units.",
    "units": "How many units it finished.",
    "fit s": "Seconds to fit.",
    "µs/window": "Microseconds to preprocess and score one window.",
    "peak MB": "The most memory that one fit and its scoring took.",
}
_BASIC_TERMS = {
    "window": "A short segment of signal, which gets one score. A snapshot is one recording of a "
    "bearing, and holds one or more.",
    "unit": "One bearing run to failure, or one labelled set or fold. The tests count units.",
    "false alarm": "A healthy window that alarms.",
    "event": "Several alarming snapshots in a row. A false one lies in the healthy stage.",
}
_SNAPSHOT_TERMS = {
    "window": "A short segment of a snapshot, which gets one score.",
    "snapshot": "One recording, or an equal piece of a long one. It alarms if most of its windows "
    "do, and its score is their median. The metrics count snapshots.",
    "false alarm": "A healthy snapshot that alarms.",
}


class Glossary:
    """The definitions for the run that `info` describes, with the plugins of `registry`."""

    def __init__(self, info: RunInfo, registry: Registry) -> None:
        self._info = info
        plugin_summaries: dict[tuple[str, str], str] = {
            (kind, plugin.name): plugin.summary.replace("`", "")
            for kind in KINDS
            for plugin in registry.list_plugins(kind)
        }
        self._thresholds = {plugin.name: plugin for plugin in registry.list_plugins("threshold")}
        self._summaries = {
            (kind, name): plugin_summaries.get((kind, entry["use"]), "")
            for kind, name, entry in iterate_plugin_entries(info)
        }

    def define_metric(self, column: str) -> str:
        """Return the definition of a `column` such as "fpr" or "recall: outer"."""
        info = self._info
        if column not in info.metrics:
            state = column.partition(": ")[2]
            if state in info.perturbations:
                return f"For {state} alone. {info.perturbations[state].summary}".strip()
            return f"For the state {state} alone."
        metric = info.metrics[column]
        summary = metric.summary or self._summaries.get(("metric", column), "")
        summary = self._rename_windows(summary)
        if column == info.ranking.injected_fault_metric and metric.ceiling is not None:
            summary += (
                f" > {metric.ceiling:g} means that it is not reliably found at any level; in a "
                "mean, such a unit counts as a fixed level above that."
            )
        return f"{summary} {'Higher' if metric.higher_is_better else 'Lower'} is better.".strip()

    def define_settings(self, comparison: PairwiseComparison) -> dict[str, str]:
        """Define the split, the percentile and the thresholds of `comparison`."""
        settings, split = self._info.settings, comparison.leaderboard.split
        definitions = {
            f"{split} split": self._define_split(settings.get_split(split)),
            f"percentile {comparison.percentile:g}": "Sets the threshold from healthy calibration "
            f"windows, aiming at {comparison.nominal_rate:.1%} false alarms: the nominal rate.",
        }
        for other_split in settings.all_splits:  # the leakage gap mentions these
            definition = self._define_split(other_split)
            definitions.setdefault(f"{other_split.name} split", definition)
        thresholds = dict.fromkeys(row.entry.threshold for row in comparison.ranked_rows)
        if len(settings.thresholds) > 1 or "percentile" not in thresholds:
            for name in filter(None, thresholds):  # the rule `own` has none
                definitions[f"{name} threshold"] = self._define_threshold(name)
        return {term: definition for term, definition in definitions.items() if definition}

    def _define_split(self, split: Split) -> str:
        if not split.is_plugin:
            return self._rename_windows(SPLITS[split.use])
        summary = self._summaries.get(("split", split.name), "")
        return f"{summary} It comes from a plugin, and is {NONSTANDARD_MARK}.".strip()

    def _define_threshold(self, name: str) -> str:
        """Return the summary of the threshold `name`, and each parameter's value and meaning."""
        entry = PluginEntry.from_value(self._info.threshold_tables[name])
        plugin = self._thresholds.get(entry.use)
        descriptions = get_parameter_descriptions(plugin) if plugin else {}
        values = get_defaults(plugin) if plugin else {}
        values |= self._info.plugin_defaults.get(f"threshold {entry.use}", {})
        values |= entry.parameters | {key: points[0] for key, points in entry.grid.items()}
        sentences = [plugin.summary] if plugin else []
        for key, value in values.items():
            meaning = descriptions.get(key)
            sentences.append(f"{key} = {value}: {meaning}" if meaning else f"{key} = {value}.")
        return " ".join(sentences).replace("`", "")

    def define_columns(
        self, comparison: PairwiseComparison, columns: Iterable[str]
    ) -> dict[str, str]:
        """Define `columns` of the leaderboard of `comparison`, then its rules and basic terms."""
        definitions = {
            format_metric_heading(self._info, column): self.define_metric(column)
            for column in comparison.leaderboard.columns
        }
        definitions |= _COLUMNS
        rules = {row.entry.rule for row in comparison.ranked_rows}
        return (
            {column: definitions[column] for column in columns if column in definitions}
            | {f"({rule})": definition for rule, definition in _RULES.items() if rule in rules}
            | _BASIC_TERMS
            | (_SNAPSHOT_TERMS if self._info.settings.has_snapshots else {})
        )

    def define_methods(self) -> dict[str, str]:
        """Define the benchmark's detectors and preprocessors."""
        return {
            name: summary
            for (kind, name), summary in self._summaries.items()
            if kind in ("detector", "preprocessor") and summary
        }

    def _rename_windows(self, definition: str) -> str:
        """Return the `definition` of a metric or a split, for what the run's protocol counts."""
        return definition.replace("windows", f"{self._info.settings.decision}s")

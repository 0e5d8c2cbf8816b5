"""Identifying a leaderboard row by its plugins and parameters, whatever a benchmark calls them."""

from collections.abc import Mapping
from typing import Any

from bearingbench.store.info import RunInfo
from bearingbench.store.scores import PipelineNames

_NAMING_KEYS = ("use", "as", "grid", "preprocessors", "seeds")  # they do not change a score


def format_pipeline(info: RunInfo, names: PipelineNames) -> str:
    """Return the preprocessors and the detector that have the labels `names` in `info`."""
    chain, detector = names
    tables = {table["as"]: table for steps in info.benchmark.preprocessors for table in steps}
    labels = [] if chain == "none" else chain.split("+")
    steps = [_format_entry(tables[label]) if label in tables else label for label in labels]
    detector_table = info.benchmark.detectors[list(info.detectors).index(detector)]
    return " > ".join([*steps, _format_entry(detector_table)])


def format_candidate(
    info: RunInfo, pipeline: str, rule: str, threshold: str, percentile: float
) -> str:
    """Return `Evidence.candidate` for `pipeline` under `rule`, at `percentile`.

    `threshold` is a label of `info`, or "" under the rule `own`.
    """
    if not threshold:
        return f"{pipeline} > {rule}"
    threshold_entry = _format_entry(info.threshold_tables[threshold])
    return f"{pipeline} > {rule} > {threshold_entry} > {percentile:g}"


def _format_entry(table: Mapping[str, Any]) -> str:
    """Return the plugin's name, with any parameters that the benchmark file's `table` sets."""
    parameters = {key: value for key, value in table.items() if key not in _NAMING_KEYS}
    parameters |= {key: values[0] for key, values in table.get("grid", {}).items()}
    text = ", ".join(f"{key}={value}" for key, value in sorted(parameters.items()))
    return f"{table['use']}({text})" if text else str(table["use"])

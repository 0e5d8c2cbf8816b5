"""Opening a model from a file or from a run, adjusting its threshold, and describing it."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from bearingbench.api.errors import InputError
from bearingbench.api.records import Record
from bearingbench.config.benchmark import ConfiguredThreshold
from bearingbench.config.configured import ConfiguredPlugin
from bearingbench.config.parameters import validate_parameters
from bearingbench.pipeline.diagnosis import describe_baseline_fault
from bearingbench.pipeline.fitted import FittedModel
from bearingbench.pipeline.model_file import load_model
from bearingbench.registry.generators import preserve_random_states
from bearingbench.registry.registry import Registry
from bearingbench.store.text import format_ordinal


class OpenedModel(NamedTuple):
    """A `model`. One from a run comes with that run's `thresholds`, and `records` by their path."""

    model: FittedModel
    thresholds: Mapping[str, ConfiguredThreshold]
    records: Mapping[str, Record]


@contextmanager
def open_registry() -> Iterator[Registry]:
    """Yield a registry. Plugins print to stderr, and the caller's random states are restored."""
    with Registry() as registry, redirect_stdout(sys.stderr), preserve_random_states():
        yield registry


def open_model(
    source: Path, fit_options: Mapping[str, Any], plugins: Sequence[Any], registry: Registry
) -> OpenedModel:
    """Load a model file, or repeat a fit of a run.

    Args:
        source: The model file or the run directory.
        fit_options: The fields of a `FitRequest`. A model file takes none.
        plugins: Plugin files or objects that the model needs.
        registry: Gains those plugins.
    """
    if source.is_dir():
        from bearingbench.monitoring.fitting import refit_model
        from bearingbench.refitting.fit_selection import FitRequest

        result = refit_model(source, FitRequest(**fit_options), plugins, registry)
        return OpenedModel(result.model, result.thresholds, result.records)
    if not source.exists():
        raise InputError(f"{source}: no such model file or run directory")
    for option, value in fit_options.items():
        if value:
            raise InputError(
                f"--{option} {value} selects among the fits of a run, and {source} holds just one"
            )
    for plugin in plugins:
        registry.add_plugin(plugin)
    registry.validate_unique_names()
    return OpenedModel(load_model(source, registry), {}, {})


def set_threshold(
    model: FittedModel,
    name: str | None,
    percentile: float | None,
    run_thresholds: Mapping[str, ConfiguredThreshold],
    registry: Registry,
) -> None:
    """Give `model` the threshold `name` and the `percentile`, where they are given.

    `name` is that of one of `run_thresholds`, or of a plugin in `registry`.
    """
    metadata = model.metadata
    if percentile is not None:
        if not 1 < percentile <= 100:
            raise InputError(f"--percentile must be above 1 and up to 100, not {percentile:g}")
        metadata.percentile = percentile
    if name and metadata.rule == "own":
        metadata.rule = "single"
    if name and name != metadata.threshold_label:
        threshold = run_thresholds.get(name)
        if threshold is None:
            plugin = registry.find_plugin("threshold", name)
            threshold = ConfiguredPlugin(plugin, validate_parameters(plugin, {}, Path.cwd()))
        model.threshold = threshold.create_instance()
        metadata.threshold, metadata.threshold_label = threshold.plugin.name, name


def describe_model(model: FittedModel, sample_rates: Sequence[float] = ()) -> str:
    """Return which fit `model` is, the `sample_rates` in Hz of the files read, and any caveats."""
    metadata = model.metadata
    preprocessors = "+".join(step.label for step in metadata.chain) or "none"
    threshold = f"{metadata.threshold_label} ({format_ordinal(metadata.percentile)})"
    clauses = [
        f"{metadata.label} (preprocessor {preprocessors}, rule {metadata.rule}), "
        f"fitted on {metadata.fitted_on}",
        f"threshold {'at its own boundary' if metadata.rule == 'own' else threshold}",
    ]
    if sample_rates:
        rates = " and ".join(f"{rate:g}" for rate in sorted(set(sample_rates)))
        clauses.append(f"files read at {rates} Hz")
    sentences = ["; ".join(clauses) + ".", *metadata.caveats]
    baseline_fault = describe_baseline_fault(model.healthy_spectra, get_diagnosis_orders(model))
    return " ".join([*sentences, baseline_fault]).strip()


def get_diagnosis_orders(model: FittedModel) -> Mapping[str, float] | None:
    """Return the fault orders by which the faults that `model` finds are named."""
    return model.metadata.diagnosis_orders or model.metadata.fault_orders

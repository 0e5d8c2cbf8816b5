"""`export`: one fit of a stored run, as a model file that scores on any computer."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bearingbench.api.errors import InputError
from bearingbench.api.geometry import resolve_fault_orders
from bearingbench.monitoring.fitting import refit_model
from bearingbench.monitoring.models import describe_model, open_registry, set_threshold
from bearingbench.monitoring.outputs import StrPath, validate_output_path
from bearingbench.pipeline.allowlist import SerializationError
from bearingbench.pipeline.container import get_file_kind, write_atomically
from bearingbench.pipeline.fitted import ModelInput
from bearingbench.pipeline.model_file import (
    describe_score_mismatch,
    load_model,
    score_recording,
    serialize_model,
)
from bearingbench.refitting.fit_selection import FitRequest
from bearingbench.workers.inline import use_single_thread
from bearingbench.workers.tasks import make_failure_reply


def export(
    folder: StrPath,
    out: StrPath,
    *,
    detector: str | None = None,
    preprocessor: str | None = None,
    dataset: str | None = None,
    unit: str | None = None,
    threshold: str | None = None,
    percentile: float | None = None,
    fault_orders: Mapping[str, float] | None = None,
    geometry: Mapping[str, float] | None = None,
    plugins: Sequence[Any] = (),
) -> str:
    """Save a run's winner as a model file for `score`, and return a description of that fit.

    Args:
        folder: The run directory, or a `Run`.
        out: The file to write. Only an earlier model file is replaced.
        detector: A detector of the run, in place of the winner. A grid gives its best point.
        preprocessor: Its preprocessors. The default is those with which it ranks best.
        dataset: The dataset whose fit to use, where the run has several.
        unit: The unit whose fit to use, where the run has several.
        threshold: One of the run's thresholds or any other, in place of the winner's.
        percentile: Of the threshold, up to 100. The default is the one that the run ranks by.
        fault_orders: For the evidence page, in place of the run's: such as `{"bpfo": 3.58}`.
        geometry: Gives the fault orders: such as `{"elements": 9, "ratio": 0.2, "angle": 0}`.
        plugins: The run's plugins that were given as objects, or whose files have moved.
    """
    validate_output_path(Path(out), "--out", lambda path: get_file_kind(path) == "model")
    fault_orders = resolve_fault_orders(fault_orders, geometry)
    request = FitRequest(detector=detector, preprocessor=preprocessor, dataset=dataset, unit=unit)
    with open_registry() as registry:
        refit = refit_model(folder, request, plugins, registry)
        model, healthy_input = refit.model, refit.healthy_input
        set_threshold(model, threshold, percentile, refit.thresholds, registry)
        model.metadata.diagnosis_orders = fault_orders
        prefix = f"{model.metadata.label} cannot be saved"
        try:
            with use_single_thread():
                content = serialize_model(model, registry)
                expected_scores = score_recording(model, healthy_input)
        except Exception as error:
            is_ours = isinstance(error, SerializationError)
            cause = str(error) if is_ours else make_failure_reply(error).message
            raise InputError(
                f"{prefix}: {cause}. A model file holds plain values, arrays, scikit-learn and "
                "PyOD estimators, torch modules, and the plugin's own classes."
            ) from error
        all_plugins = [*registry.plugin_files, *plugins]
        # An estimator that is named by its import path may come from a file of the project.
        module_source = registry.snapshot.sources.get(model.metadata.detector.rpartition(".")[0])
        if module_source:
            all_plugins.append(module_source.path)
    mismatch = _verify_round_trip(content, all_plugins, healthy_input, expected_scores)
    if mismatch:
        raise InputError(
            f"{prefix}: loaded again, it gives {mismatch}. It must keep all that it learns in its "
            "own attributes."
        )
    write_atomically(Path(out), content)
    if threshold or percentile or not refit.explanation:  # it is about the run's threshold
        return describe_model(model)
    return f"{describe_model(model)}\n{refit.explanation}"


def _verify_round_trip(
    content: bytes, plugins: Sequence[Any], recording: ModelInput, expected_scores: np.ndarray
) -> str:
    """Load the model file `content`, and return how its scores of `recording` differ, or "".

    Plugin files are imported again, so what a fit left in their modules or classes is gone.
    """
    with open_registry() as registry, tempfile.TemporaryDirectory() as scratch, use_single_thread():
        for plugin in plugins:
            registry.add_plugin(plugin)
        path = Path(scratch, "model")
        path.write_bytes(content)
        try:
            return describe_score_mismatch(load_model(path, registry), recording, expected_scores)
        except InputError as error:
            return str(error.__cause__ or error)

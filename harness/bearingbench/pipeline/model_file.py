"""Saving and loading a fitted model, and its running state. See docs/reference/model-file.md."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bearingbench import __version__
from bearingbench.api.errors import InputError
from bearingbench.pipeline import migration
from bearingbench.pipeline.allowlist import ClassAllowlist
from bearingbench.pipeline.container import decode_container, open_container
from bearingbench.pipeline.deserialization import Deserializer
from bearingbench.pipeline.fitted import FittedModel, ModelInput, PipelineState
from bearingbench.pipeline.metadata import ModelMetadata
from bearingbench.pipeline.serialization import Serializer
from bearingbench.pipeline.spectra import Spectra, Spectrum
from bearingbench.registry.registry import Registry

_SELF_TEST_GAIN = 4


def serialize_model(model: FittedModel, registry: Registry) -> bytes:
    """Return the content of a model file.

    Args:
        model: The model to save. Its first healthy window, an amplified copy of that window and
            their scores are the self-test that `load_model` runs.
        registry: It has the model's plugins.

    Raises:
        SerializationError: If a plugin holds a value that a model file may not.
    """
    window, *other_windows = model.healthy_windows
    self_test: dict[str, Any] = {
        "samples": np.hstack([window.samples, _SELF_TEST_GAIN * window.samples]),
        "sample_rate": window.sample_rate,
        "shaft_hz": window.shaft_hz,
    }
    if window.tachometer is not None:
        self_test["tachometer"] = np.tile(window.tachometer, 2)
    parts = {
        "detector": model.initial_state.detector,
        "preprocessors": model.preprocessors,
        "threshold": model.threshold,
        "dataset": model.dataset,
        "calibration_scores": model.calibration_scores,
        "initial_scores": model.initial_state.scores,
        "healthy_spectra": list(map(_convert_spectra_to_dict, model.healthy_spectra)),
        "other_healthy_windows": [other._asdict() for other in other_windows],
        "self_test_input": self_test,
        "self_test_scores": score_recording(model, ModelInput(name="", digest="", **self_test)),
    }
    serializer = Serializer(ClassAllowlist(registry, model.metadata.plugins))
    content = {
        "written_by": __version__,
        "metadata": msgspec.to_builtins(model.metadata, order="deterministic"),
        "parts": {name: serializer.encode(part, name) for name, part in parts.items()},
    }
    return serializer.to_bytes("model", content)


def load_model(path: Path, registry: Registry) -> FittedModel:
    """Load the model file at `path`, with the plugins of `registry`.

    Raises:
        InputError: If the file is damaged, or the installed code fails its self-test.
    """
    with open_container(path, "model") as container:
        if container.format_version == 1:
            metadata, parts = migration.decode_format_1_model(container, registry)
        else:
            metadata = msgspec.convert(container.content["metadata"], ModelMetadata)
            deserializer = Deserializer(
                ClassAllowlist(registry, metadata.plugins), container.arrays
            )
            encoded_parts = container.content["parts"]
            parts = {name: deserializer.decode(part) for name, part in encoded_parts.items()}
        self_test = ModelInput(name="", digest="", **parts["self_test_input"])
        first_window = self_test.truncate(self_test.samples.shape[1] // 2)
        other_windows = [ModelInput(**fields) for fields in parts.get("other_healthy_windows", ())]
        model = FittedModel(
            metadata=metadata,
            preprocessors=parts["preprocessors"],
            initial_state=PipelineState(parts["detector"], parts["initial_scores"]),
            threshold=parts["threshold"],
            dataset=parts["dataset"],
            calibration_scores=parts["calibration_scores"],
            healthy_spectra=list(map(_convert_dict_to_spectra, parts["healthy_spectra"])),
            healthy_windows=[first_window, *other_windows],
        )
        expected_scores = parts["self_test_scores"]
    mismatch = describe_score_mismatch(model, self_test, expected_scores)
    if mismatch:
        raise InputError(
            f"{path} does not score here as it did when it was exported: {mismatch}. A plugin or a "
            "library has changed. Use the same versions, or export it again."
        ) from ValueError(mismatch)
    return model


def serialize_state(state: PipelineState, model: FittedModel, registry: Registry) -> bytes:
    """Return the running `state` of `model` as bytes. `registry` has the model's plugins.

    Raises:
        SerializationError: If the detector holds a value that a model file may not.
    """
    serializer = Serializer(ClassAllowlist(registry, model.metadata.plugins))
    # Only a sequential detector changes as it scores. Any other is in the model file.
    detector = state.detector if model.metadata.sequential else None
    content = {
        "detector": serializer.encode(detector, "detector"),
        "scores": serializer.encode(state.scores, "scores"),
    }
    return serializer.to_bytes("state", content)


def deserialize_state(
    data: bytes, model: FittedModel, registry: Registry, source: str
) -> PipelineState:
    """Return the running state that `serialize_state` gave as `data` for `model` and `registry`.

    Raises:
        InputError: If `data` is damaged. The message names `source`, the file that it came from.
    """
    with decode_container(data, "state", source) as container:
        allowlist = ClassAllowlist(registry, model.metadata.plugins)
        deserializer = Deserializer(allowlist, container.arrays)
        detector = deserializer.decode(container.content["detector"])
        scores = deserializer.decode(container.content["scores"])
    return PipelineState(model.initial_state.detector if detector is None else detector, scores)


def score_recording(model: FittedModel, recording: ModelInput) -> np.ndarray:
    """Return the scores (indicators, windows) of `recording`, from `model`'s initial state."""
    window_length, hop_length = model.get_window_and_hop(recording.sample_rate)
    window_count = (recording.samples.shape[1] - window_length) // hop_length + 1
    scores, _ = model.score_windows(
        recording, np.arange(window_count), model.initial_state.detector
    )
    return scores


def describe_score_mismatch(model: FittedModel, recording: ModelInput, expected: np.ndarray) -> str:
    """Return how `model`'s scores of `recording` differ from `expected` (indicators, windows).

    The result is "" if they differ by no more than rounding.
    """
    try:
        actual = score_recording(model, recording)
        calibration_std = model.calibration_scores.std(axis=1, keepdims=True)
        tolerance = 1e-3 * np.abs(expected) + 1e-2 * calibration_std
        is_different = np.abs(actual - expected) > tolerance
    except Exception as error:  # from a plugin
        return f"{type(error).__name__}: {error}"
    if not is_different.any():
        return ""
    return f"{actual[is_different][0]:.6g} in place of {expected[is_different][0]:.6g}"


def _convert_spectra_to_dict(spectra: Spectra) -> dict[str, Any]:
    nested = {"signal": spectra.signal._asdict(), "envelope": spectra.envelope._asdict()}
    return spectra._asdict() | nested


def _convert_dict_to_spectra(fields: dict[str, Any]) -> Spectra:
    signal, envelope = Spectrum(**fields["signal"]), Spectrum(**fields["envelope"])
    return Spectra(signal, envelope, fields["max_frequency_hz"], fields["shaft_hz"])

"""Reading format 1: the model files and `.memory` files of release 0.2.0.

Format 1 stores a built-in plugin by its attributes, and its helper classes by module. The table
at the end of this module converts each to version 1 of the plugin's explicit state. The names on
both sides are frozen: a plugin whose state changes reads version 1 in its own `from_state`.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bearingbench.pipeline.allowlist import ClassAllowlist
from bearingbench.pipeline.container import Container, open_container
from bearingbench.pipeline.deserialization import Deserializer
from bearingbench.pipeline.fitted import FittedModel, PipelineState
from bearingbench.pipeline.metadata import ModelMetadata
from bearingbench.registry.registry import Registry

type Attributes = dict[str, Any]
type State = dict[str, Any]

_SPECTRUM_FIELDS = ("power", "step_hz", "resolution_hz")


def decode_format_1_model(
    container: Container, registry: Registry
) -> tuple[ModelMetadata, dict[str, Any]]:
    """Return the metadata and the parts of `container`, under the names of format 2.

    Args:
        container: A model file of format 1.
        registry: It has the model's plugins.
    """
    metadata = msgspec.convert(container.content["about"], ModelMetadata)
    deserializer = _Format1Deserializer(
        ClassAllowlist(registry, metadata.plugins), container.arrays
    )
    parts = {name: deserializer.decode(part) for name, part in container.content["parts"].items()}
    (_, samples, sample_rate, shaft_hz, _), self_test_scores = parts["trial"]
    healthy_spectra = [
        {
            "signal": dict(zip(_SPECTRUM_FIELDS, signal, strict=True)),
            "envelope": dict(zip(_SPECTRUM_FIELDS, envelope, strict=True)),
            "max_frequency_hz": max_frequency_hz,
            "shaft_hz": spectra_shaft_hz,
        }
        for signal, envelope, max_frequency_hz, spectra_shaft_hz in parts["healthy"]
    ]
    return metadata, {
        "detector": parts["detector"],
        "preprocessors": parts["chain"],
        "threshold": parts["threshold"],
        "dataset": parts["dataset"],
        "calibration_scores": parts["calibration"],
        "initial_scores": parts["scores"],
        "healthy_spectra": healthy_spectra,
        "self_test_input": {"samples": samples, "sample_rate": sample_rate, "shaft_hz": shaft_hz},
        "self_test_scores": self_test_scores,
    }


def load_memory_file(
    path: Path, history_key: str, model: FittedModel, registry: Registry
) -> PipelineState | None:
    """Return the running state in a `.memory` or `.memory-next` file of release 0.2.0.

    Args:
        path: The file.
        history_key: The hash of the history rows that the state must follow. If the file has
            another, the result is None.
        model: The model that scored those rows.
        registry: It has the model's plugins.
    """
    with open_container(path, "memory") as container:
        if container.content["follows"] != history_key:
            return None
        allowlist = ClassAllowlist(registry, model.metadata.plugins)
        deserializer = _Format1Deserializer(allowlist, container.arrays)
        detector, scores = map(deserializer.decode, container.content["parts"])
    return PipelineState(model.initial_state.detector if detector is None else detector, scores)


class _Format1Deserializer(Deserializer):
    """Decodes the classes in `_FORMAT_1_CLASSES` by that table, and all others as they are."""

    def _decode_object(self, kind: str, object_number: int, content: list[Any]) -> Any:
        name, arguments, attributes, _, _ = content
        conversion = _CONVERSIONS.get(tuple(name))
        if kind != "object" or conversion is None:
            return super()._decode_object(kind, object_number, content)
        location, convert = conversion
        # A named tuple is stored as its fields, and any other object as its attributes.
        value = convert(list(map(self.decode, arguments)) or self.decode(attributes) or {})
        if location:
            value = self._restore_from_state((location, ""), 1, value)
        self._memo[object_number] = value
        return value


# Each converter pops the fitted attributes, so those that remain are the constructor's parameters.


def _convert_parameters(attributes: Attributes) -> State:
    return {"parameters": attributes}


def _convert_stft(attributes: Attributes) -> State:
    return {"reference_amplitude": attributes.pop("scale"), "parameters": attributes}


def _convert_mahalanobis(attributes: Attributes) -> State:
    covariance = attributes.pop("model")
    return {
        "mean": covariance.location_,
        "precision": covariance.precision_,
        "parameters": attributes,
    }


def _convert_cyclostationary(attributes: Attributes) -> State:
    return {"healthy_spectrum": attributes.pop("_healthy"), "parameters": attributes}


def _convert_drift_guard(attributes: Attributes) -> State:
    names = ("shaft_hz", "baseline_levels", "level_limits", "periodicity_limits")
    columns = map(np.array, zip(*attributes.pop("_regimes"), strict=True))
    return {**dict(zip(names, columns, strict=True)), "parameters": attributes}


def _convert_first_warning(attributes: Attributes) -> State:
    comb = attributes.pop("_comb")
    recent_levels = attributes.pop("_recent")
    return {
        "window_length": attributes.pop("_bands")["samples"],
        "max_shaft_hz": attributes.pop("_fastest"),
        "training_shaft_hz": attributes.pop("_known_hz"),
        "baseline_levels": attributes.pop("_usual"),
        "level_std": attributes.pop("_scatter"),
        "fault_orders": attributes.pop("_orders"),
        "comb_bins_per_hz": comb["_teeth"],
        "comb_healthy_power": comb["_healthy"],
        "shaft_hz": attributes.pop("_shaft_hz"),
        "expected_levels": attributes.pop("_expected"),
        "run_in_db": attributes.pop("_settled_db"),
        "recent_levels": recent_levels["_kept"],
        "snapshot_count": recent_levels["_count"],
        "periodicity_average": attributes.pop("_rhythm")["_value"],
        "step_average": attributes.pop("_step")["_value"],
        "level_average": attributes.pop("_level")["_value"],
        "parameters": attributes,
    }


def _convert_conv_ae(attributes: Attributes) -> State:
    return {
        "channel_std": attributes.pop("_unit"),
        "weights": _collect_weights(attributes.pop("_network")),
        "parameters": attributes,
    }


def _convert_lstm_ae(attributes: Attributes) -> State:
    return {
        "scaler": attributes.pop("_scale"),
        "weights": _collect_weights(attributes.pop("_network")),
        "previous_sequence": attributes.pop("_past"),
        "parameters": attributes,
    }


def _convert_pretrained_knn(attributes: Attributes) -> State:
    return {
        "network_config": attributes.pop("_config"),
        "weights": {name: tensor.numpy() for name, tensor in attributes.pop("_weights").items()},
        "image_mean": attributes.pop("_mean"),
        "image_std": attributes.pop("_spread"),
        "embeddings": attributes.pop("_healthy"),
        "parameters": attributes,
    }


def _convert_autoencoder(attributes: Attributes) -> State:
    trainer = attributes.pop("trainer")
    return {
        "weights": _collect_weights(trainer["network"]),
        "image_mean": trainer["mean"],
        "image_std": trainer["std"],
        "chunk_size": trainer["_part"],
        "thread_count": trainer["threads"],
        "parameters": attributes,
    }


def _convert_svdd(attributes: Attributes) -> State:
    for name in ("_seen", "_names", "note"):  # only the run uses these
        attributes.pop(name, None)
    centre = attributes.pop("centre")
    return {
        "feature_indices": attributes.pop("_columns"),
        "scaler": attributes.pop("_scale"),
        "centre_points": centre["points"],
        "centre_weights": centre["weights"],
        "boundary": attributes.pop("boundary"),
        "parameters": attributes,
    }


def _convert_estimator(attributes: Attributes) -> State:
    return {
        "path": attributes["path"],
        "parameters": {"seed": attributes["seed"], **attributes["parameters"]},
        "scaler": attributes["scale"],
        "scorer": attributes["scorer"],
    }


def _convert_scaler(fields: list[np.ndarray]) -> State:
    return {"offset": fields[0], "scale": fields[1]}


def _convert_native_scorer(attributes: Attributes) -> State:
    estimator = attributes["model"]
    if f"{type(estimator).__module__}.{type(estimator).__name__}" == "pyod.models.vae.VAE":
        del estimator.model.reparameterize  # a `_LatentMean`
    return {"method": "native", "estimator": estimator}


def _convert_pipeline_scorer(attributes: Attributes) -> State:
    scorer = attributes["scorer"]
    return scorer | {"transformers": [attributes["front"], *scorer.get("transformers", [])]}


def _convert_kpca_scorer(attributes: Attributes) -> State:
    return {
        "method": "kpca",
        "estimator": attributes["pca"],
        "component_count": attributes["components"],
    }


def _convert_tail_scorer(attributes: Attributes) -> State:
    method = "copod" if attributes["copod"] else "ecod"
    return {"method": method, "sorted_features": attributes["ordered"]}


def _collect_weights(module: Any, prefix: str = "") -> dict[str, np.ndarray]:
    """Return what `state_dict` would, for a torch `module` or the attributes of a built-in one."""
    attributes = module if isinstance(module, dict) else vars(module)
    weights = {
        prefix + name: parameter.detach().numpy()
        for name, parameter in attributes["_parameters"].items()
    }
    for name, child in attributes["_modules"].items():
        weights |= _collect_weights(child, f"{prefix}{name}.")
    return weights


# A class of `bearingbench_plugins` in release 0.2.0: (the location of the class that takes its
# state, or "" for a helper class, which becomes plain data; its converter).
_FORMAT_1_CLASSES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "datasets.run_to_failure.Ims": ("dataset ims", _convert_parameters),
    "datasets.run_to_failure.Pronostia": ("dataset pronostia", _convert_parameters),
    "datasets.run_to_failure.XjtuSy": ("dataset xjtu-sy", _convert_parameters),
    "detectors.aadi.detectors.AadiAd": ("detector aadi-ad", _convert_autoencoder),
    "detectors.aadi.detectors.Cae": ("detector cae", _convert_autoencoder),
    "detectors.aadi.detectors.Vae": ("detector vae", _convert_autoencoder),
    "detectors.aadi.networks.Autoencoder": ("", dict),
    "detectors.aadi.stage.TwoBranchStage": ("", dict),
    "detectors.aadi.training.Trainer": ("", dict),
    "detectors.drift_guard.DriftGuard": ("detector drift-guard", _convert_drift_guard),
    "detectors.drift_guard._Regime": ("", list),
    "detectors.first_warning.bands.Bands": ("", dict),
    "detectors.first_warning.comb.Comb": ("", dict),
    "detectors.first_warning.detector.FirstWarning": (
        "detector first-warning",
        _convert_first_warning,
    ),
    "detectors.first_warning.memory.Average": ("", dict),
    "detectors.first_warning.memory.Recent": ("", dict),
    "detectors.levels.Feature": ("detector feature", _convert_parameters),
    "detectors.levels.Kurtosis": ("detector kurtosis", _convert_parameters),
    "detectors.levels.Neses": ("detector neses", _convert_parameters),
    "detectors.levels.Rms": ("detector rms", _convert_parameters),
    "detectors.pyod.adapter.Estimator": ("class estimator", _convert_estimator),
    "detectors.pyod.adapter.EstimatorOnDevice": ("class estimator-on-device", _convert_estimator),
    "detectors.pyod.mending._After": ("", _convert_pipeline_scorer),
    "detectors.pyod.mending._LatentMean": ("", dict),
    "detectors.pyod.mending._Own": ("", _convert_native_scorer),
    "detectors.pyod.mending._Residual": ("", _convert_kpca_scorer),
    "detectors.pyod.mending._Tails": ("", _convert_tail_scorer),
    "detectors.rivals.conv_ae.ConvAe": ("detector conv-ae", _convert_conv_ae),
    "detectors.rivals.cyclostationary.Cyclostationary": (
        "detector cyclostationary",
        _convert_cyclostationary,
    ),
    "detectors.rivals.lstm_ae.LstmAe": ("detector lstm-ae", _convert_lstm_ae),
    "detectors.rivals.pretrained_knn.PretrainedKnn": (
        "detector pretrained-knn",
        _convert_pretrained_knn,
    ),
    "detectors.svdd.detectors.GaSvdd": ("detector ga-svdd", _convert_svdd),
    "detectors.svdd.detectors.Svdd": ("detector svdd", _convert_svdd),
    "detectors.svdd.kernel.Centre": ("", dict),
    "detectors.vibration.EnvelopePeaks": ("detector envelope-peaks", _convert_parameters),
    "detectors.vibration.Mahalanobis": ("detector mahalanobis", _convert_mahalanobis),
    "detectors.vibration.SpectralKurtosis": ("detector spectral-kurtosis", _convert_parameters),
    "preprocessors.bands.BandEnergy": ("preprocessor band-energy", _convert_parameters),
    "preprocessors.bands.Envelope": ("preprocessor envelope", _convert_parameters),
    "preprocessors.emi_filter.EmiFilter": ("preprocessor emi-filter", _convert_parameters),
    "preprocessors.resample.Resample": ("preprocessor resample", _convert_parameters),
    "preprocessors.statistics.Statistics": ("preprocessor statistics", _convert_parameters),
    "preprocessors.stft.Stft": ("preprocessor stft", _convert_stft),
    "preprocessors.time_stats.TimeStats": ("preprocessor time-stats", _convert_parameters),
    "scaling.Scale": ("", _convert_scaler),
    "thresholds.fixed.Conformal": ("threshold conformal", _convert_parameters),
    "thresholds.fixed.Margin": ("threshold margin", _convert_parameters),
    "thresholds.fixed.Percentile": ("threshold percentile", _convert_parameters),
    "thresholds.fixed.Sigma": ("threshold sigma", _convert_parameters),
    "thresholds.running.Cusum": ("threshold cusum", _convert_parameters),
    "thresholds.running.Ewma": ("threshold ewma", _convert_parameters),
    "thresholds.running.Tracking": ("threshold tracking", _convert_parameters),
    "thresholds.tail.Pot": ("threshold pot", _convert_parameters),
}
# Format 1 names the class of one of the model's own plugins by its location, and others by module.
_CONVERSIONS = {
    name: conversion
    for path, conversion in _FORMAT_1_CLASSES.items()
    for name in (tuple(f"bearingbench_plugins.{path}".rsplit(".", 1)), (conversion[0], ""))
}

"""The adapter from an estimator to a detector."""

import inspect
import warnings
from annotationlib import Format
from contextlib import suppress
from importlib import import_module
from typing import Any, Self

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.devices import get_torch_device
from bearingbench_plugins.common.scaling import Scaler, fit_standard_scaler
from bearingbench_plugins.common.state import State
from bearingbench_plugins.detectors.pyod.batch_invariant import BatchInvariantScorer, fit_scorer

_SUPPLIED_PARAMETERS = ("random_state", "n_features", "device", "verbose")


def import_estimator_class(path: str) -> Any:
    """Return the class at the import path `path`, such as "sklearn.svm.OneClassSVM"."""
    module_name, _, class_name = path.rpartition(".")
    try:
        cls = getattr(import_module(module_name), class_name, None) or import_module(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise bb.InputError(f"cannot import {path}: {error}") from error
    if not isinstance(cls, type):
        raise bb.InputError(f"{path} is not a class. Name one, such as sklearn.svm.OneClassSVM.")
    return cls


def get_estimator_signature(path: str) -> inspect.Signature:
    """Return the parameters that users may set on the class at `path`, without annotations."""
    cls = import_estimator_class(path)
    signature = inspect.signature(cls, annotation_format=Format.FORWARDREF)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name not in _SUPPLIED_PARAMETERS
    ]
    return signature.replace(parameters=parameters)


class Estimator:
    """An estimator on standardized features, with higher scores for more anomalous windows.

    Args:
        path: The import path of the estimator's class.
        seed: Its `random_state`.
        parameters: Its other constructor arguments.
    """

    state_version = 1

    def __init__(self, path: str, /, seed: int = 0, **parameters: Any) -> None:
        self.path = path
        self.seed = seed
        self.parameters = parameters
        self.device = "cpu"

    def fit(self, train: bb.Windows) -> None:
        """Fit the scaler and the estimator on the features of `train`."""
        self._scaler = fit_standard_scaler(train.features)
        features = self._scaler.transform(train.features)
        self._scorer = fit_scorer(self._create_estimator(features.shape[1]), features)

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the estimator's score for each of `windows`."""
        return np.asarray(self._scorer.score(self._scaler.transform(windows.features))).ravel()

    def get_state(self) -> State:
        """Return the parameters and the fitted state. It holds the library's own estimator."""
        return {
            "path": self.path,
            "parameters": {"seed": self.seed, **self.parameters},
            "scaler": self._scaler._asdict(),
            "scorer": self._scorer._asdict(),
        }

    @classmethod
    def from_state(cls, state: State, version: int) -> Self:
        """Return the detector that gave `state` when its `state_version` was `version`."""
        detector = cls(state["path"], **state["parameters"])
        detector._scaler = Scaler(**state["scaler"])
        detector._scorer = BatchInvariantScorer(**state["scorer"])
        return detector

    def _create_estimator(self, feature_count: int) -> Any:
        cls = import_estimator_class(self.path)
        accepted = inspect.signature(cls, annotation_format=Format.FORWARDREF).parameters
        has_boolean_verbose = getattr(accepted.get("verbose"), "default", 0) is False
        supplied = {
            "random_state": self.seed,
            "n_features": feature_count,
            "device": get_torch_device(self.device) if "device" in accepted else None,
            "verbose": False if has_boolean_verbose else 0,
            "novelty": True,  # scikit-learn's LOF scores new rows only with this
        }
        arguments = {name: value for name, value in supplied.items() if name in accepted}
        estimator = cls(**arguments | self.parameters)
        if "device" not in accepted and hasattr(estimator, "device"):  # it selected one itself
            estimator.device = get_torch_device(self.device)
        return estimator


class EstimatorOnDevice(Estimator):
    """An estimator that computes with torch on `device`, on which its scores may depend."""

    state_version = 1

    def __init__(
        self, path: str, /, seed: int = 0, device: str = "auto", **parameters: Any
    ) -> None:
        super().__init__(path, seed, **parameters)
        self.device = device


def preload_estimator(path: str) -> None:
    """Fit the class at `path` on noise, so that no cell pays for compiling or for thread pools."""
    windows = bb.Windows(1, features=np.random.default_rng(0).normal(size=(40, 3)))
    estimator = Estimator(path)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        estimator.fit(windows)
        estimator.score(windows)


def compile_autoencoder_distance() -> None:
    """Compile the distance that PyOD's autoencoders score by. Training must wait for the fork."""
    rows = np.zeros((2, 2), np.float32)
    import_module("pyod.utils.stat_models").pairwise_distances_no_broadcast(rows, rows)

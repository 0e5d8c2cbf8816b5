"""Scoring with an estimator, so that each row gets the score that it would get alone."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

import bearingbench as bb

_KPCA_BLOCK_ROWS = 256


class BatchInvariantScorer(NamedTuple):
    """A fitted estimator. The field names are stored in model files.

    Attributes:
        method: "native" for the estimator's own score, or the PyOD method that is computed here.
        estimator: The fitted estimator, or for "kpca" its projection.
        sorted_features: For "ecod" and "copod", the training features with each column sorted.
        component_count: For "kpca", the number of components in use, or None for all.
        transformers: For a scikit-learn pipeline, the fitted steps before its estimator.
    """

    method: Literal["native", "ecod", "copod", "kpca"]
    estimator: Any = None
    sorted_features: Any = None
    component_count: int | None = None
    transformers: Sequence[Any] = ()

    def score(self, features: np.ndarray) -> np.ndarray:
        """Return a score for each row of `features` (rows, features); higher is more anomalous."""
        for transformer in self.transformers:
            features = transformer.transform(features)
        if self.method == "native":
            return _compute_native_scores(self.estimator, features)
        if self.method == "kpca":
            return _compute_kpca_scores(self.estimator, self.component_count, features)
        return _compute_tail_scores(self.sorted_features, features, self.method == "copod")


def fit_scorer(estimator: Any, features: np.ndarray) -> BatchInvariantScorer:
    """Fit `estimator` on `features` (rows, features), and return its scorer."""
    if hasattr(estimator, "named_steps"):  # a scikit-learn pipeline
        if len(estimator) == 1:
            return fit_scorer(estimator[-1], features)
        transformer = estimator[:-1]
        scorer = fit_scorer(estimator[-1], transformer.fit_transform(features))
        return scorer._replace(transformers=[transformer, *scorer.transformers])
    name = _get_estimator_name(estimator)
    if name == "pyod.ECOD":
        return BatchInvariantScorer("ecod", sorted_features=np.sort(features, axis=0))
    if name == "pyod.COPOD":
        return BatchInvariantScorer("copod", sorted_features=np.sort(features, axis=0))
    if name == "pyod.KPCA":
        projection = _fit_kpca_projection(estimator, features)
        return BatchInvariantScorer(
            "kpca", projection, component_count=estimator.n_selected_components
        )
    estimator.fit(features)
    _report_network_size(estimator)
    if name in ("pyod.VAE", "pyod.AutoEncoder"):
        # Only training uses these, and a model file cannot hold the criterion, which is a function.
        estimator.criterion = estimator.optimizer = None
    return BatchInvariantScorer("native", estimator)


def _report_network_size(estimator: Any) -> None:
    """Report the parameter count of the torch modules among the attributes of `estimator`."""
    torch = sys.modules.get("torch")
    if torch is None:
        return
    attributes = getattr(estimator, "__dict__", {}).values()
    modules = torch.nn.ModuleList(item for item in attributes if isinstance(item, torch.nn.Module))
    count = sum(parameter.numel() for parameter in modules.parameters())
    if count:
        bb.report_parameter_count(count)


def _get_estimator_name(estimator: Any) -> str:
    return f"{type(estimator).__module__.partition('.')[0]}.{type(estimator).__name__}"


def _compute_native_scores(estimator: Any, features: np.ndarray) -> np.ndarray:
    name = _get_estimator_name(estimator)
    if name == "pyod.VAE":
        # PyOD samples the latent vector even when it scores. The override lasts for this call
        # only, since a model file cannot hold a function.
        estimator.model.reparameterize = lambda mean, log_variance: mean
        try:
            return estimator.decision_function(features)
        finally:
            del estimator.model.reparameterize
    if name == "pyod.AE1SVM" and len(features) % estimator.batch_size == 1:
        # Its dataset cannot index a batch of one row.
        return estimator.decision_function(np.vstack([features, features[:1]]))[: len(features)]
    if hasattr(estimator, "decision_scores_"):  # PyOD
        return estimator.decision_function(features)
    # In scikit-learn, higher means more normal.
    if hasattr(estimator, "score_samples"):
        return -estimator.score_samples(features)
    if hasattr(estimator, "mahalanobis"):
        return estimator.mahalanobis(features)
    is_inverted = getattr(estimator, "_estimator_type", None) or hasattr(estimator, "fit_predict")
    return (-1 if is_inverted else 1) * estimator.decision_function(features)


def _fit_kpca_projection(estimator: Any, features: np.ndarray) -> Any:
    """Fit only the projection. PyOD's own `fit` spends most of its time scoring the rows."""
    from pyod.models.kpca import PyODKernelPCA

    if estimator.sampling or estimator.n_selected_components is not None:
        return estimator.fit(features).kpca
    parameters = estimator.get_params()
    shared_names = parameters.keys() & inspect.signature(PyODKernelPCA).parameters.keys()
    return PyODKernelPCA(**{name: parameters[name] for name in shared_names}).fit(features)


def _compute_kpca_scores(
    projection: Any, component_count: int | None, features: np.ndarray
) -> np.ndarray:
    """Return PyOD's score in blocks of rows. PyOD calls the kernel once for each row."""
    scores = []
    for block in np.array_split(features, -(-len(features) // _KPCA_BLOCK_ROWS)):
        gram = projection.get_kernel(block, projection.X_fit_)
        self_similarity = np.diag(projection.get_kernel(block))
        squared_norm = self_similarity - 2 * gram.mean(axis=1) + projection.get_centerer.K_fit_all_
        components = projection.transform(block)[:, :component_count]
        scores.append(squared_norm - np.square(components).sum(axis=1))
    return np.concatenate(scores)


def _compute_tail_scores(
    sorted_features: np.ndarray, features: np.ndarray, is_copod: bool
) -> np.ndarray:
    """Return the ECOD or COPOD score of each row, as if it alone joined the training rows.

    PyOD ranks a whole batch together with the training rows, so that faults mask each other.
    """
    count = len(sorted_features)
    columns = list(zip(sorted_features.T, features.T, strict=True))
    count_at_most = np.stack([train.searchsorted(new, "right") for train, new in columns], axis=1)
    count_below = np.stack([train.searchsorted(new, "left") for train, new in columns], axis=1)
    left_tail = -np.log((count_at_most + 1) / (count + 1))
    right_tail = -np.log((count - count_below + 1) / (count + 1))
    mean = sorted_features.mean(axis=0)
    train_deviation, deviation = sorted_features - mean, features - mean
    third_moment = (
        (train_deviation**3).sum(axis=0)
        - 3 * deviation * (train_deviation**2).sum(axis=0) / (count + 1)
        + deviation**3 * count * (count - 1) / (count + 1) ** 2
    )
    skewed_tail = left_tail * (third_moment <= 0) + right_tail * (third_moment >= 0)
    two_tailed = (left_tail + right_tail) / 2 if is_copod else np.maximum(left_tail, right_tail)
    return np.asarray(np.maximum(skewed_tail, two_tailed).sum(axis=1))

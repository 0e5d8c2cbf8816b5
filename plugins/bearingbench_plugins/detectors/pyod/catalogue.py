"""Which PyOD detectors are offered, and why the others are not."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import bearingbench as bb
from bearingbench_plugins.detectors.pyod.adapter import (
    Estimator,
    EstimatorOnDevice,
    compile_autoencoder_distance,
    get_estimator_signature,
    import_estimator_class,
    preload_estimator,
)

_DETERMINISTIC = {
    "abod.ABOD": "Angle-based outlier detection",
    "copod.COPOD": "Copula-based tail probabilities",
    "ecod.ECOD": "Empirical tail probabilities",
    "hbos.HBOS": "Histograms of single features",
    "kde.KDE": "Kernel density",
    "knn.KNN": "Distance to the k-th nearest neighbour",
    "lof.LOF": "Local outlier factor",
    "ocsvm.OCSVM": "One-class support vector machine",
}
_STOCHASTIC = {
    "cblof.CBLOF": "Distance to large clusters",
    "gmm.GMM": "Gaussian mixture",
    "iforest.IForest": "Isolation forest",
    "inne.INNE": "Isolation by nearest-neighbour ensembles",
    "kpca.KPCA": "Kernel principal components",
    "loda.LODA": "Histograms of random projections",
    "mcd.MCD": "Minimum covariance determinant",
    "pca.PCA": "Principal components",
    "sampling.Sampling": "Distance to a small random sample",
}
_NEURAL = {
    "ae1svm.AE1SVM": "Autoencoder with a one-class SVM",
    "auto_encoder.AutoEncoder": "Dense autoencoder",
    "deep_svdd.DeepSVDD": "Deep one-class classification",
    "lunar.LUNAR": "A network on nearest-neighbour distances",
    "vae.VAE": "Dense variational autoencoder",
}
_CHECK_PARAMETERS = {
    "ae1svm.AE1SVM": {"epochs": 5},
    "auto_encoder.AutoEncoder": {"epoch_num": 5},
    "deep_svdd.DeepSVDD": {"epochs": 10},
    "lunar.LUNAR": {"n_epochs": 20},
    "vae.VAE": {"epoch_num": 5},
}
_REFUSED_BY_REASON = {
    "a row's score depends on the other rows of its batch": "ALAD CD DIF LOCI RGraph ROD SOD",
    "it draws random feature subsets in every call, so a row's score varies": "LSCP",
    "it ignores the training data when scoring": "COF LMDD SOS",
    "trained on a few hundred rows, it scores some far outliers below inliers": "QMCD",
    "its score falls for outliers in some directions, which depend on the seed": "SO_GAAL MO_GAAL",
    "its scores stop at 1, where the threshold then lies, so it cannot alarm": "HDBSCAN",
    "it is linear, and so cannot enclose standardised rows": "SGDOneClassSVM",
    "it trains again for every row that it scores": "AnoGAN",
    "it needs labelled faults": "DevNet XGBOD",
    "it takes a single feature; use the `feature` detector": "MAD",
    "it combines other detectors, through packages that PyOD does not install": (
        "FeatureBagging SUOD"
    ),
    "it reads a batch as a time series, so a row's score depends on later rows": (
        "AnomalyTransformer KShape SAND SpectralResidual TimeSeriesOD"
    ),
    "it reads a batch as a time series, and cannot score its first rows; use `lstm-ae`": "LSTMAD",
    "it scores only its training rows": "MatrixProfile",
    "it takes audio clips, not features; use `cae` on `stft`": "AudioAE",
    "it takes raw data for an encoder, not features": "EmbeddingOD MultiModalOD",
    "it takes a graph, not features": "ANOMALOUS AnomalyDAE CoLA CONAD DOMINANT GUIDE Radar SCAN",
}
# These give valid scores, so their import paths are accepted.
_REDUNDANT = {
    "DeepSAD": "without labelled faults, it has the objective of `pyod-deepsvdd`",
    "FastLOF": "it approximates `pyod-lof`, and compiles for seconds before its first fit",
}
_BATCH_INVARIANT = (
    "each row gets the score that PyOD gives it alone, and not one that depends on its batch"
)
_ALTERED = {
    "copod.COPOD": _BATCH_INVARIANT,
    "ecod.ECOD": _BATCH_INVARIANT,
    "kpca.KPCA": "PyOD's score is computed for blocks of rows, so it differs by rounding",
    "vae.VAE": "it scores from the latent mean, where PyOD draws a sample",
}
_SKLEARN_PATHS = {"SGDOneClassSVM": "sklearn.linear_model.SGDOneClassSVM"}
_LIBRARIES = ("pyod", "sklearn")
_REFUSAL_REASONS = {
    name: reason for reason, names in _REFUSED_BY_REASON.items() for name in names.split()
}


@bb.hookimpl
def bearingbench_detectors() -> Iterator[bb.Plugin[Any]]:
    """Offer PyOD's usable detectors, and list the others with the reason."""
    for short_path, summary in (_DETERMINISTIC | _STOCHASTIC | _NEURAL).items():
        name = _get_plugin_name(short_path.partition(".")[2])
        yield _make_plugin(name, f"pyod.models.{short_path}", f"{summary}.")
    for class_name, reason in (_REFUSAL_REASONS | _REDUNDANT).items():
        name = _SKLEARN_PATHS.get(class_name) or _get_plugin_name(class_name)
        yield bb.Plugin("detector", name, Estimator, unavailable=reason)


@bb.hookimpl(trylast=True)
def bearingbench_detector_by_path(path: str) -> bb.Plugin[Any]:
    """Wrap the estimator class at the import path `path`."""
    cls = import_estimator_class(path)
    if cls.__module__.partition(".")[0] in _LIBRARIES and cls.__name__ in _REFUSAL_REASONS:
        raise bb.InputError(f"{path} is not offered: {_REFUSAL_REASONS[cls.__name__]}")
    scoring_methods = ("decision_function", "score_samples", "mahalanobis")
    if not (hasattr(cls, "fit") and any(hasattr(cls, method) for method in scoring_methods)):
        raise bb.InputError(f"{path} needs fit() and decision_function() or score_samples()")
    return _make_plugin(path, path, "Named by import path.")


@bb.hookimpl
def bearingbench_state_classes() -> dict[str, type]:
    """Name the adapters for model files: the factories here are partials, and not classes."""
    return {"estimator": Estimator, "estimator-on-device": EstimatorOnDevice}


def _get_plugin_name(class_name: str) -> str:
    return "pyod-" + class_name.lower().replace("_", "-")


def _make_plugin(name: str, path: str, summary: str) -> bb.Plugin[Any]:
    short_path = path.removeprefix("pyod.models.")
    module_name = path.rpartition(".")[0]
    is_neural = short_path in _NEURAL
    is_library_class = path.partition(".")[0] in _LIBRARIES
    factory = partial(Estimator if is_library_class and not is_neural else EstimatorOnDevice, path)
    if short_path in _DETERMINISTIC | _STOCHASTIC:
        vars(factory)["warm_up"] = partial(preload_estimator, path)
    elif short_path in ("auto_encoder.AutoEncoder", "vae.VAE"):
        vars(factory)["warm_up"] = compile_autoencoder_distance
    vars(factory)["check_parameters"] = _CHECK_PARAMETERS.get(short_path, {})
    return bb.Plugin(
        "detector",
        name,
        factory,
        summary,
        needs=("features",),
        cacheable=is_library_class,
        altered=_ALTERED.get(short_path, ""),
        deterministic=short_path in _DETERMINISTIC,
        slow=is_neural,
        imports=(module_name, "torch") if is_neural else (module_name,),
        signature=partial(get_estimator_signature, path),
    )

"""GA-SVDD and classic SVDD. Both score by the squared kernel distance to a centre."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.scaling import Scaler, fit_min_max_scaler
from bearingbench_plugins.common.state import ExplicitState, State
from bearingbench_plugins.detectors.parameters import require_positive
from bearingbench_plugins.detectors.svdd import search, selection
from bearingbench_plugins.detectors.svdd.kernel import Centre, compute_support_weights
from bearingbench_plugins.detectors.svdd.objectives import Monotonicity, Objective, Separation

_OUTLIER_FRACTION = 0.01  # the default 1 / C, as a fraction of the training windows
_MAX_PLOTTED_ROWS = 300


@dataclass
class _Hypersphere(ExplicitState):
    """A sphere in the feature space of a Gaussian kernel.

    Attributes:
        features: The names of the features to use, or "select" or "all".
        sigma: The kernel's width, on features scaled to the range 0 to 1.
        C: The largest weight of one window. By default, 1% of them may lie outside.
    """

    features: Sequence[str] | Literal["select", "all"] = selection.PAPER_FEATURES
    sigma: float = 1.0
    C: float | None = None

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the squared kernel distance of each of `windows` from the centre."""
        return self.centre.compute_distances(self._scale_features(windows.features))

    def exhibit(self) -> dict[str, Any]:
        """Return the centre, the boundary and a sample of the training rows, for figures."""
        samples = {
            label: rows[:: len(rows) // _MAX_PLOTTED_ROWS + 1].round(4)
            for label, rows in self._training_rows.items()
        }
        return {
            "features": self._feature_names,
            "centre": [self.centre.points, self.centre.weights, self.sigma],
            "boundary": self.boundary,
            **samples,
        }

    def _prepare_features(self, train: bb.Windows, faults: np.ndarray | None = None) -> None:
        """Validate the parameters, then select and scale the features."""
        require_positive(sigma=self.sigma)
        if self.C is not None:
            require_positive(C=self.C)
        self._feature_indices = selection.select_features(self.features, train, faults)
        self._feature_names = [train.feature_names[index] for index in self._feature_indices]
        self._scaler = fit_min_max_scaler(train.features[:, self._feature_indices])
        self._training_rows = {"healthy": self._scale_features(train.features)}
        if faults is not None:
            self._training_rows["faulty"] = self._scale_features(faults)

    def _get_max_weight(self, window_count: int) -> float:
        """Return C, limited to the range in which the weights can sum to 1."""
        return min(1.0, max(self.C or 1 / (_OUTLIER_FRACTION * window_count), 1 / window_count))

    def _scale_features(self, features: np.ndarray) -> np.ndarray:
        return self._scaler.transform(features[:, self._feature_indices])

    def _get_fitted_state(self) -> State:
        return {
            "feature_indices": self._feature_indices,
            "scaler": self._scaler._asdict(),
            "centre_points": self.centre.points,
            "centre_weights": self.centre.weights,
            "boundary": self.boundary,
        }

    def _set_fitted_state(self, state: State) -> None:
        self._feature_indices = state["feature_indices"]
        self._scaler = Scaler(**state["scaler"])
        self.centre: Centre = Centre(state["centre_points"], state["centre_weights"], self.sigma)
        self.boundary: float = state["boundary"]


@bb.detector("ga-svdd", uses_faults=True, imports=["deap.algorithms"], cacheable=True)
@dataclass
class GaSvdd(_Hypersphere):
    """GA-SVDD: a centre chosen so that distance rises with age and faults lie far away.

    Attributes:
        coef: The weight of the monotonicity search's centre. The separation search has the rest.
        solver: "ga" for the genetic algorithm, or "greedy".
        population: The number of individuals in the genetic algorithm.
        generations: Its number of generations.
        seed: Its random seed.
    """

    coef: float = 0.9
    solver: Literal["ga", "greedy"] = "ga"
    population: int = 50
    generations: int = 100
    seed: int = 0

    state_version = 1

    def fit(self, train: bb.Windows, faults: bb.Windows) -> None:
        """Search for the centre with the healthy `train` and the `faults`, which may be empty."""
        if not 0 <= self.coef <= 1:
            raise bb.InputError(f"coef must be from 0 to 1, not {self.coef:g}")
        if self.population < 2:
            raise bb.InputError(f"population must be 2 or more, not {self.population}")
        self._prepare_features(train, faults.features)
        healthy, faulty = self._training_rows["healthy"], self._training_rows["faulty"]
        weights = self._search_weights(
            Monotonicity(healthy, selection.get_run_ids(train), self.sigma)
        )
        if len(faulty):
            separating_weights = self._search_weights(Separation(healthy, faulty, self.sigma))
            weights = self.coef * weights + (1 - self.coef) * separating_weights
        else:
            self.note = "no faulty training windows, so coef is 1"
        self.centre = Centre.from_weights(healthy, weights, self.sigma)
        distances = self.centre.compute_distances(healthy)
        is_support = compute_support_weights(distances, self._get_max_weight(len(train))) > 0
        self.boundary = float(distances[is_support].mean())

    def _search_weights(self, objective: Objective) -> np.ndarray:
        if self.solver == "ga":
            return search.run_genetic_search(
                objective, self.population, self.generations, self.seed
            )
        if isinstance(objective, Separation):  # it is convex
            return search.find_best_vertex(objective)
        return search.run_greedy_search(objective)


@bb.detector("svdd", deterministic=True, imports=["sklearn.svm"], cacheable=True)
class Svdd(_Hypersphere):
    """Classic support vector data description: the smallest sphere around the training windows."""

    state_version = 1

    def fit(self, train: bb.Windows) -> None:
        """Solve for the sphere around `train`."""
        from sklearn.svm import OneClassSVM

        self._prepare_features(train)
        # Under a Gaussian kernel, SVDD is the one-class SVM with nu = 1 / (C n).
        nu = min(1 / (self._get_max_weight(len(train)) * len(train)), 1 - 1e-9)
        svm = OneClassSVM(gamma=0.5 / self.sigma**2, nu=nu, tol=1e-6)
        svm.fit(self._training_rows["healthy"])
        weight_sum = svm.dual_coef_.sum()
        self.centre = Centre(svm.support_vectors_, svm.dual_coef_[0] / weight_sum, self.sigma)
        boundary_similarity = svm.offset_[0] / weight_sum
        self.boundary = float(1 - 2 * boundary_similarity + self.centre.squared_norm)

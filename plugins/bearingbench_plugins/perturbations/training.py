"""Perturbations of the training set. The sample of a level contains that of every lower level."""

import numpy as np

import bearingbench as bb


@bb.perturbation("fewer", role="training", levels=[0.1, 0.25, 0.5], cacheable=True)
class Fewer:
    """Only a fraction of the training windows."""

    def choose(
        self, healthy: int, faulty: int, level: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the healthy windows to train on, and no faulty indices.

        Args:
            healthy: The number of training windows.
            faulty: The number of faulty windows; not used.
            level: The fraction of the training windows to keep.
            rng: The generator that selects them.
        """
        if not 0 < level <= 1:
            raise bb.InputError(
                f"levels of 'fewer' are fractions above 0 and up to 1, not {level:g}"
            )
        kept_count = max(1, round(level * healthy))
        return _sample_indices(healthy, kept_count, rng), np.arange(0)


@bb.perturbation(
    "contamination", role="training", levels=[0.01, 0.05, 0.1], needs_faults=True, cacheable=True
)
class Contamination:
    """Faulty windows, labelled healthy, make up a fraction of the training set."""

    def choose(
        self, healthy: int, faulty: int, level: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of all healthy windows, and of the faulty windows to train on.

        Args:
            healthy: The number of training windows.
            faulty: The number of faulty windows.
            level: The fraction of the resulting training set that is faulty.
            rng: The generator that selects the faulty windows.
        """
        if not 0 <= level < 1:
            raise bb.InputError(
                f"levels of 'contamination' are fractions from 0 to below 1, not {level:g}"
            )
        added_count = max(1, round(healthy * level / (1 - level))) if level else 0
        if added_count > faulty / 2:
            raise bb.Unsuitable(
                f"level = {level:g} takes {added_count} of the {faulty} faulty windows, "
                "and half must stay for evaluation"
            )
        return np.arange(healthy), _sample_indices(faulty, added_count, rng)


def _sample_indices(population_size: int, sample_size: int, rng: np.random.Generator) -> np.ndarray:
    return np.sort(rng.permutation(population_size)[:sample_size])

"""The parameters and the training schedule that `conv-ae` and `lstm-ae` share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState
from bearingbench_plugins.detectors.parameters import require_positive


@dataclass
class BaseAutoencoder(ExplicitState):
    """A network that Adam trains for a fixed number of steps.

    Attributes:
        steps: The number of batches. It is fixed, so that a small training set gets as many
            updates as a large one.
        batch_size: The number of examples in each, drawn at random.
        learning_rate: Adam's step size.
        seed: The seed of the initial weights and of the draws.
    """

    steps: int = 500
    batch_size: int = 32
    learning_rate: float = 2e-3
    seed: int = 0

    check_parameters: ClassVar = {"steps": 5}

    def _train_network(
        self, network: Any, compute_loss: Callable[[np.random.Generator], Any]
    ) -> None:
        """`compute_loss` draws a batch with the generator that it is given."""
        from bearingbench_plugins.detectors.training import train_network

        require_positive(
            steps=self.steps, batch_size=self.batch_size, learning_rate=self.learning_rate
        )
        rng = np.random.default_rng(self.seed)

        def backpropagate(step: int) -> Any:
            loss = compute_loss(rng)
            loss.backward()
            return loss.detach()

        train_network(
            network,
            epochs=[self._iter_steps()],
            backpropagate=backpropagate,
            learning_rate=self.learning_rate,
        )
        network.eval().requires_grad_(False)

    def _iter_steps(self) -> Iterator[int]:
        for step in range(self.steps):
            if step % 100 == 0:
                bb.report_progress(f"step {step + 1}/{self.steps}")
            yield step

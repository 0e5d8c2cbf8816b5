"""An LSTM encoder and decoder over the features of the latest windows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.scaling import Scaler, fit_standard_scaler
from bearingbench_plugins.common.state import State
from bearingbench_plugins.detectors.baselines.autoencoder import BaseAutoencoder
from bearingbench_plugins.detectors.parameters import require_positive


@bb.detector("lstm-ae", sequential=True, slow=True, cacheable=True)
@dataclass
class LstmAe(BaseAutoencoder):
    """The newest window's reconstruction error in an LSTM autoencoder of the latest windows.

    Attributes:
        length: The number of windows in a sequence.
        hidden: The size of each LSTM's hidden state, and so of the latent vector.
    """

    length: int = 8
    hidden: int = 32

    state_version = 1

    def fit(self, train: bb.Windows) -> None:
        """Train on sequences of `train` that each lie within one bearing or recording."""
        import torch

        require_positive(length=self.length, hidden=self.hidden)
        self._scaler = fit_standard_scaler(train.features)
        features = self._scaler.transform(train.features).astype(np.float32)
        run_ids = np.zeros(len(features)) if train.run is None else train.run
        runs = np.split(features, np.flatnonzero(np.diff(run_ids)) + 1)
        sequences = np.concatenate([self._build_sequences(run[:1], run) for run in runs])
        torch.manual_seed(self.seed)
        self._network = self._build_network()

        def compute_loss(rng: np.random.Generator) -> Any:
            batch = sequences[rng.integers(len(sequences), size=self.batch_size)]
            return self._compute_errors(batch, self.length).mean()

        self._train_network(self._network, compute_loss)
        self._previous_sequence: np.ndarray | None = None

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the mean squared error of each of `windows`, on standardized features."""
        features = self._scaler.transform(windows.features).astype(np.float32)
        previous = features[:1] if self._previous_sequence is None else self._previous_sequence
        sequences = self._build_sequences(previous, features)
        self._previous_sequence = sequences[-1]
        return self._compute_errors(sequences, 1).numpy()

    def score_snapshots(self, windows: bb.Windows, starts: np.ndarray) -> np.ndarray:
        """Return `score` of `windows`, in which the snapshots' `starts` have no effect."""
        return self.score(windows)

    def _build_sequences(self, previous: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the sequence that ends at each row. A short `previous` repeats its first row."""
        indices = len(previous) + np.arange(len(features))[:, None] + np.arange(1 - self.length, 1)
        return np.concatenate([previous, features])[np.maximum(indices, 0)]

    def _compute_errors(self, sequences: np.ndarray, row_count: int) -> Any:
        """The decoder runs backwards in time, so it can stop after the newest `row_count` rows."""
        import torch

        encoder, decoder, output_layer = self._network
        inputs = torch.from_numpy(sequences)
        latent = encoder(inputs)[0][:, -1:]
        reconstruction = output_layer(decoder(latent.expand(-1, row_count, -1))[0])
        return (reconstruction - inputs.flip(1)[:, :row_count]).square().mean(dim=(1, 2))

    def _build_network(self) -> Any:
        from torch import nn

        feature_count = len(self._scaler.offset)
        encoder = nn.LSTM(feature_count, self.hidden, batch_first=True)
        decoder = nn.LSTM(self.hidden, self.hidden, batch_first=True)
        return nn.ModuleList([encoder, decoder, nn.Linear(self.hidden, feature_count)])

    def _get_fitted_state(self) -> State:
        from bearingbench_plugins.detectors.training import get_weights

        return {
            "scaler": self._scaler._asdict(),
            "weights": get_weights(self._network),
            "previous_sequence": self._previous_sequence,
        }

    def _set_fitted_state(self, state: State) -> None:
        from bearingbench_plugins.detectors.training import restore_network

        self._scaler = Scaler(**state["scaler"])
        self._network = restore_network(self._build_network, state["weights"])
        self._previous_sequence = state["previous_sequence"]

"""The three detectors. Each gives two indicators: a reconstruction error and the kurtosis."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.devices import get_torch_device
from bearingbench_plugins.common.state import ExplicitState, State
from bearingbench_plugins.detectors.baselines.levels import compute_max_kurtosis
from bearingbench_plugins.detectors.parameters import require_positive

_NEEDS = ("spectrogram", "signal")


@dataclass
class _DualIndicatorDetector(ExplicitState):
    """An autoencoder on spectrograms, beside the kurtosis of the signal.

    Attributes:
        epochs: The number of passes over the training windows.
        batch_size: The number of windows per optimizer step.
        learning_rate: Adam's step size.
        weight_decay: Adam's L2 penalty.
        dropout: The dropout probability in the bottleneck.
        bottleneck: The number of latent channels.
        validation: The fraction of the training windows that selects the best epoch.
        max_windows: The maximum number of training windows, or None for all.
        seed: The seed of the initial weights, the batches and the noise.
        device: The torch device.
    """

    epochs: int = 50
    batch_size: int = 16
    learning_rate: float = 1e-4
    weight_decay: float = 1e-4
    dropout: float = 0.2
    bottleneck: int = 12
    validation: float = 0.1
    max_windows: int | None = None
    seed: int = 0
    device: str = "auto"

    check_parameters: ClassVar = {"epochs": 2, "max_windows": 64}
    _is_variational: ClassVar[bool] = False

    def fit(self, train: bb.Windows) -> None:
        """Train the autoencoder on the spectrograms of `train`."""
        import torch

        from bearingbench_plugins.detectors.aadi.training import Schedule, Trainer

        require_positive(epochs=self.epochs, batch_size=self.batch_size, bottleneck=self.bottleneck)
        for name, fraction in (("dropout", self.dropout), ("validation", self.validation)):
            if not 0 <= fraction < 1:
                raise bb.InputError(f"{name} must be from 0 to below 1, not {fraction:g}")
        if self.max_windows and len(train) > self.max_windows:
            train = train[np.linspace(0, len(train) - 1, self.max_windows).astype(int)]
        images = train.spectrogram
        device = get_torch_device(self.device)
        torch.manual_seed(self.seed)
        network = self._build_network(channel_count=images.shape[1])
        self._trainer = Trainer.from_images(network, images, device, bb.spare_cores())
        schedule = Schedule(
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            validation=self.validation,
        )
        self._trainer.fit(images, schedule, self.seed)

    def score(self, windows: bb.Windows) -> dict[str, np.ndarray]:
        """Return the mean squared error in dB², and the kurtosis, of each of `windows`."""
        mse = self._trainer.compute_errors(windows.spectrogram, np.arange(len(windows)))
        return {"mse": mse, "kurtosis": compute_max_kurtosis(windows)}

    def _get_encoder_type(self) -> Literal["asymmetric", "square", "plain"]:
        return "plain"

    def _build_network(self, channel_count: int) -> Any:
        from bearingbench_plugins.detectors.aadi.networks import Autoencoder

        return Autoencoder(
            channel_count=channel_count,
            encoder_type=self._get_encoder_type(),
            bottleneck=self.bottleneck,
            dropout=self.dropout,
            is_variational=self._is_variational,
        )

    def _get_fitted_state(self) -> State:
        from bearingbench_plugins.detectors.training import get_weights

        return {
            "weights": get_weights(self._trainer.network),
            "image_mean": self._trainer.image_mean,
            "image_std": self._trainer.image_std,
            "chunk_size": self._trainer.chunk_size,
            "thread_count": self._trainer.thread_count,
        }

    def _set_fitted_state(self, state: State) -> None:
        from bearingbench_plugins.detectors.aadi.training import Trainer
        from bearingbench_plugins.detectors.training import restore_network

        channel_count = len(state["image_mean"])
        self._trainer = Trainer(
            network=restore_network(lambda: self._build_network(channel_count), state["weights"]),
            device=get_torch_device("cpu"),
            image_mean=state["image_mean"],
            image_std=state["image_std"],
            chunk_size=state["chunk_size"],
            thread_count=state["thread_count"],
        )


@bb.detector("aadi-ad", needs=_NEEDS, slow=True, cacheable=True)
@dataclass
class AadiAd(_DualIndicatorDetector):
    """AADI-AD: an autoencoder with asymmetric kernels, or kurtosis.

    Attributes:
        kernel: "asymmetric" for 1 x 9 and 9 x 1 kernels, or "square" for 3 x 3.
    """

    kernel: Literal["asymmetric", "square"] = "asymmetric"

    state_version = 1

    def _get_encoder_type(self) -> Literal["asymmetric", "square"]:
        return self.kernel


@bb.detector("cae", needs=_NEEDS, slow=True, cacheable=True)
class Cae(_DualIndicatorDetector):
    """A plain 3 x 3 convolutional autoencoder, or kurtosis."""

    state_version = 1


@bb.detector("vae", needs=_NEEDS, slow=True, cacheable=True)
class Vae(_DualIndicatorDetector):
    """A convolutional variational autoencoder, or kurtosis."""

    state_version = 1
    _is_variational = True

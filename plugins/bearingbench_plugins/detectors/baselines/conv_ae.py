"""A one-dimensional convolutional autoencoder on raw signals."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common import dsp
from bearingbench_plugins.common.devices import get_torch_device
from bearingbench_plugins.common.state import State
from bearingbench_plugins.detectors.baselines.autoencoder import BaseAutoencoder
from bearingbench_plugins.detectors.baselines.sampling import sample_evenly
from bearingbench_plugins.detectors.parameters import require_positive, require_window_length

_HIDDEN_CHANNELS = (16, 32)
_STRIDE = 4
_DOWNSAMPLING_FACTOR = _STRIDE ** (len(_HIDDEN_CHANNELS) + 1)
_CROP_LENGTH = 512


@bb.detector("conv-ae", needs="signal", slow=True, cacheable=True)
@dataclass
class ConvAe(BaseAutoencoder):
    """The reconstruction error of a convolutional autoencoder on the raw signal.

    Attributes:
        bottleneck: The number of latent values for each 64 samples of each channel.
        max_windows: The maximum number of training windows.
        device: The torch device.
    """

    bottleneck: int = 16
    max_windows: int = 2000
    device: str = "auto"

    state_version = 1

    def fit(self, train: bb.Windows) -> None:
        """Train on random crops of `train`. The convolutions take any length afterwards."""
        import torch

        require_positive(bottleneck=self.bottleneck, max_windows=self.max_windows)
        signal = _prepare_signal(sample_evenly(train, self.max_windows).signal)
        std = signal.std(axis=(0, 2), keepdims=True)
        self._channel_std = np.where(std > 0, std, 1)
        crop_length = min(_CROP_LENGTH, signal.shape[-1])
        crops = np.lib.stride_tricks.sliding_window_view(signal, crop_length, axis=-1)
        torch.manual_seed(self.seed)
        self._network = self._build_network().to(get_torch_device(self.device))

        def compute_loss(rng: np.random.Generator) -> Any:
            rows, starts = rng.integers((len(crops), crops.shape[2]), size=(self.batch_size, 2)).T
            return self._compute_errors(crops[rows, :, starts]).mean()

        self._train_network(self._network, compute_loss)

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the mean squared error of each of `windows`, over the training variance."""
        errors = (
            self._compute_errors(_prepare_signal(batch.signal)) for batch in windows.batches()
        )
        return np.concatenate([batch_errors.cpu().numpy() for batch_errors in errors])

    def _compute_errors(self, signal: np.ndarray) -> Any:
        import torch

        weight = next(self._network.parameters())
        channels = signal / self._channel_std
        channels_last = np.stack(list(channels.swapaxes(0, 1)), axis=-1)  # faster than a transpose
        inputs = torch.from_numpy(channels_last).to(weight).unsqueeze(1).permute(0, 3, 1, 2)
        return (self._network(inputs) - inputs).square().mean(dim=(1, 2, 3))

    def _build_network(self) -> Any:
        from torch import nn

        from bearingbench_plugins.detectors.baselines.conv_layers import Downsampling, Upsampling

        channel_count = self._channel_std.shape[1]
        widths = (channel_count, *_HIDDEN_CHANNELS, self.bottleneck * channel_count)
        layers: list[nn.Module] = []
        for layer_class, layer_widths in ((Downsampling, widths), (Upsampling, widths[::-1])):
            for in_channels, out_channels in pairwise(layer_widths):
                convolution = layer_class(in_channels, out_channels, _STRIDE)
                layers += [convolution, nn.LeakyReLU(0.2, inplace=True)]
            layers.pop()  # the latent layer and the output are linear
        return nn.Sequential(*layers)

    def _get_fitted_state(self) -> State:
        from bearingbench_plugins.detectors.training import get_weights

        return {"channel_std": self._channel_std, "weights": get_weights(self._network)}

    def _set_fitted_state(self, state: State) -> None:
        from bearingbench_plugins.detectors.training import restore_network

        self._channel_std = state["channel_std"]
        self._network = restore_network(self._build_network, state["weights"])


def _prepare_signal(signal: np.ndarray) -> np.ndarray:
    """Truncate `signal` to a length that the network reproduces, and remove its mean."""
    require_window_length(signal.shape[-1], _DOWNSAMPLING_FACTOR)
    length = signal.shape[-1] // _DOWNSAMPLING_FACTOR * _DOWNSAMPLING_FACTOR
    return dsp.remove_mean(signal[..., :length])

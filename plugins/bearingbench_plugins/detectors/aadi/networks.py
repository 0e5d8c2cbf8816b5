"""The autoencoders. They differ in their encoder stages and in their bottleneck.

The names of the submodules are the keys of the weights in model files.
"""

from functools import lru_cache
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from bearingbench_plugins.detectors.aadi.stage import TwoBranchStage

type EncoderType = Literal["asymmetric", "square", "plain"]


class Autoencoder(nn.Module):
    """Three downsampling stages and three transposed convolutions, for images of any size.

    Args:
        channel_count: The number of channels of an image.
        encoder_type: Two branches with "asymmetric" or "square" kernels, or one "plain" branch.
        bottleneck: The number of latent channels.
        dropout: The dropout probability in the bottleneck.
        is_variational: Whether the bottleneck is a Gaussian posterior.
    """

    def __init__(
        self,
        channel_count: int,
        encoder_type: EncoderType,
        bottleneck: int,
        dropout: float,
        is_variational: bool,
    ) -> None:
        super().__init__()
        widths = (channel_count, 16, 32, bottleneck)
        self.encoder = nn.Sequential(
            *(_build_stage(encoder_type, *channels) for channels in pairwise(widths))
        )
        self.posterior = nn.Conv2d(bottleneck, 2 * bottleneck, 1) if is_variational else None
        self.decoder = nn.ModuleList(
            nn.ConvTranspose2d(in_channels, out_channels, kernel_size=2, stride=2)
            for in_channels, out_channels in pairwise(widths[::-1])
        )
        self.dropout = dropout

    def forward(
        self, images: Tensor, generator: torch.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the reconstruction of `images`, and the KL divergence per pixel.

        Args:
            images: A tensor of (batch, channels, frequency, time).
            generator: In training, the source of the dropout mask and of the latent sample.
        """
        latent = self.encoder(images)
        divergence = images.new_zeros(())
        if self.posterior is not None:
            latent, log_variance = self.posterior(latent).chunk(2, dim=1)
            terms = latent**2 + log_variance.exp() - 1 - log_variance
            divergence = terms.sum() / (2 * images.numel())
            if generator:
                noise = torch.empty_like(latent).normal_(generator=generator)
                latent = latent + (log_variance / 2).exp() * noise
        if generator and self.dropout:
            mask = torch.empty_like(latent).uniform_(generator=generator) >= self.dropout
            latent = latent * mask / (1 - self.dropout)
        return self._decode_latent(latent, *images.shape[1:]), divergence

    def _decode_latent(self, latent: Tensor, channel_count: int, height: int, width: int) -> Tensor:
        """A 2 x 2 transposed convolution of stride 2 is a matrix product for each pixel.

        So the three layers run as products, and the pixels are rearranged once, at the end.
        """
        batch_size = len(latent)
        pixels = latent.permute(0, 2, 3, 1)
        for index, layer in enumerate(self.decoder):
            weight = layer.get_parameter("weight").permute(0, 2, 3, 1).flatten(1)
            bias = layer.get_parameter("bias").repeat(4)
            pixels = torch.addmm(bias, pixels.reshape(-1, len(weight)), weight)
            if index < len(self.decoder) - 1:
                pixels.relu_()
        indices = _get_pixel_indices(channel_count, height, width, pixels.device)
        image = pixels.view(batch_size, -1).gather(1, indices.expand(batch_size, -1))
        return image.view(batch_size, height, width, channel_count).permute(0, 3, 1, 2)


@lru_cache(maxsize=4)
def _get_pixel_indices(channel_count: int, height: int, width: int, device: torch.device) -> Tensor:
    """Return the index in the decoder's output of each value of a channels-last image, flat."""
    latent_height, latent_width = -(-height // 8), -(-width // 8)
    indices = torch.arange(latent_height * latent_width * 64 * channel_count, device=device)
    nested = indices.view(latent_height, latent_width, 2, 2, 2, 2, 2, 2, channel_count)
    interleaved = nested.permute(0, 2, 4, 6, 1, 3, 5, 7, 8)
    return interleaved.reshape(8 * latent_height, 8 * latent_width, -1)[:height, :width].flatten()


def _build_stage(encoder_type: EncoderType, in_channels: int, out_channels: int) -> nn.Module:
    if encoder_type == "plain":
        # ReLU commutes with max pooling, after which it has a quarter of the values to process.
        convolution = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        return nn.Sequential(convolution, nn.MaxPool2d(2, ceil_mode=True), nn.ReLU())
    kernel_size = (1, 9) if encoder_type == "asymmetric" else (3, 3)
    return TwoBranchStage(in_channels, out_channels, kernel_size)

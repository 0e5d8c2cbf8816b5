"""The layers of `conv-ae`, for tensors of (batch, channels, 1, samples) in channels-last memory.

On a CPU, torch is much faster in this layout than with its own one-dimensional layers, whose
parameters these keep. A kernel is two strides long, and the padding is half a stride.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_MIN_NATIVE_CHANNELS = 8


class Downsampling(nn.Conv1d):
    """A convolution from `in_channels` to `out_channels` that divides the length by `stride`."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__(in_channels, out_channels, 2 * stride, stride, padding=stride // 2)

    def forward(self, input: Tensor) -> Tensor:
        """Return the convolution of `input`."""
        (stride,) = self.stride
        weight = self.weight[:, :, None]
        return functional.conv2d(input, weight, self.bias, (1, stride), (0, stride // 2))


class Upsampling(nn.ConvTranspose1d):
    """The transpose of `Downsampling`: it multiplies the length by `stride`."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__(in_channels, out_channels, 2 * stride, stride, padding=stride // 2)

    def forward(self, input: Tensor, output_size: object = None) -> Tensor:
        """Return the transposed convolution of `input`. `output_size` is not used."""
        (stride,) = self.stride
        padding = stride // 2
        if self.out_channels >= _MIN_NATIVE_CHANNELS:
            weight = self.weight[:, :, None]
            return functional.conv_transpose2d(input, weight, self.bias, (1, stride), (0, padding))
        # The polyphase form: a convolution with two taps, and an output channel for each phase.
        halves = torch.unflatten(self.weight, 2, (2, stride))
        taps = halves.flip(2).permute(3, 1, 0, 2).flatten(0, 1)
        bias = self.get_parameter("bias").repeat(stride)
        phases = functional.conv2d(input, taps[:, :, None], bias, padding=(0, 1))
        samples = phases.permute(0, 2, 3, 1).reshape(len(input), 1, -1, self.out_channels)
        return samples[:, :, padding:-padding].permute(0, 3, 1, 2)

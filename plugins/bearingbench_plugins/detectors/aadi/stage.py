"""The encoder stage of AADI-AD (section 2.2)."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bearingbench_plugins.detectors.aadi import kernels


class TwoBranchStage(nn.Module):
    """Two convolutions, mixed per channel by a softmax over their pooled sum, then pooled by 2.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel_size: The (frequency, time) size of the time branch's kernel. The frequency branch
            has its transpose.
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: tuple[int, int] = (1, 9)
    ) -> None:
        super().__init__()
        hidden_size = max(out_channels // 4, 4)
        self.along_time, self.along_frequency = (
            nn.Conv2d(in_channels, out_channels, (height, width), padding=(height // 2, width // 2))
            for height, width in (kernel_size, kernel_size[::-1])
        )
        self.gate = nn.Sequential(
            nn.Linear(out_channels, hidden_size),
            nn.ReLU(),
            nn.Linear(hidden_size, 2 * out_channels),
        )

    def compute_branch_weights(self, pooled: Tensor) -> Tensor:
        """Return (batch, 2, channels) for `pooled` (batch, channels). The time branch is first."""
        weights: Tensor = self.gate(pooled).view(len(pooled), 2, -1).softmax(1)
        return weights

    def forward(self, images: Tensor) -> Tensor:
        """Encode `images` (batch, channels, frequency, time) at half their height and width."""
        time_branch = _apply_convolution(self.along_time, images)
        frequency_branch = _apply_convolution(self.along_frequency, images)
        if images.is_cpu and images.dtype == torch.float32:
            gate_parameters = self.gate.parameters()
            return _FusedMix.apply(self, time_branch, frequency_branch, *gate_parameters)
        time_branch, frequency_branch = time_branch.relu(), frequency_branch.relu()
        # Unlike that of a mean, the gradient of a sum needs no pass over the image.
        pixel_count = time_branch.shape[2] * time_branch.shape[3]
        pooled = (time_branch.sum((2, 3)) + frequency_branch.sum((2, 3))) / pixel_count
        time_weight = self.compute_branch_weights(pooled)[:, 0, :, None, None]
        mixed = torch.lerp(frequency_branch, time_branch, time_weight)
        return functional.max_pool2d(mixed, 2, ceil_mode=True)


class _FusedMix(torch.autograd.Function):
    """All that follows the convolutions in `TwoBranchStage.forward`, with `kernels`.

    The backward pass overwrites the branches with their gradients, so it can run only once.
    """

    @staticmethod
    def forward(
        context: Any,
        stage: TwoBranchStage,
        time_branch: Tensor,
        frequency_branch: Tensor,
        *gate_parameters: Tensor,
    ) -> Tensor:
        branches = _to_array(time_branch), _to_array(frequency_branch)
        batch_size, height, width, channel_count = branches[0].shape
        sums = np.zeros((batch_size, width, channel_count), np.float32)
        rows = (branch.reshape(batch_size, height, -1) for branch in branches)
        kernels.sum_activations(*rows, sums.reshape(batch_size, -1))
        means = torch.from_numpy(sums.sum(axis=1) / np.float32(height * width))
        with torch.set_grad_enabled(time_branch.requires_grad):
            time_weight = stage.compute_branch_weights(means.requires_grad_())[:, 0].contiguous()
        shape = batch_size, (height + 1) // 2, (width + 1) // 2, channel_count
        pooled, differences, positions = (np.empty(shape, np.float32) for _ in range(3))
        weights = time_weight.detach().numpy()
        kernels.mix_and_pool(*branches, weights, pooled, differences, positions)
        context.arrays = branches, weights, differences, positions
        context.gate_graph = time_weight, (means, *gate_parameters)
        return _to_tensor(pooled)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        branches, weights, differences, positions = context.arrays
        gradient = _to_array(output_gradients[0])
        differences *= gradient
        weight_gradient = torch.from_numpy(differences.sum(axis=1).sum(axis=1))
        time_weight, gate_inputs = context.gate_graph
        mean_gradient, *gate_gradients = torch.autograd.grad(
            time_weight, list(gate_inputs), weight_gradient
        )
        _, height, width, _ = branches[0].shape
        sum_gradient = mean_gradient.numpy() / np.float32(height * width)
        for branch, branch_weights in zip(branches, (weights, 1 - weights), strict=True):
            kernels.backpropagate_branch(branch, branch_weights, gradient, positions, sum_gradient)
        del context.arrays
        return None, *map(_to_tensor, branches), *gate_gradients


class _PatchConvolution(torch.autograd.Function):
    """A convolution of an input without gradient, whose weight gradient is one matrix product."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        batch_size, _, height, width = images.shape
        _, _, kernel_height, kernel_width = weight.shape
        padding = (kernel_width // 2,) * 2 + (kernel_height // 2,) * 2
        padded = functional.pad(images.contiguous(), padding)
        shifted = padded.unfold(2, height, 1).unfold(3, width, 1).permute(1, 2, 3, 0, 4, 5)
        # The last row holds ones, for the bias.
        patches = images.new_empty(weight[0].numel() + 1, batch_size * height * width)
        patches[:-1].view(shifted.shape).copy_(shifted)
        patches[-1] = 1
        context.patches, context.weight_shape = patches, weight.shape
        output = patches.T @ torch.column_stack([weight.flatten(1), bias]).T
        return output.view(batch_size, height, width, -1).permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, *output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradient = context.patches @ output_gradients[0].permute(0, 2, 3, 1).flatten(0, 2)
        return None, gradient[:-1].T.reshape(context.weight_shape), gradient[-1]


def _apply_convolution(convolution: nn.Conv2d, images: Tensor) -> Tensor:
    """On a CPU, torch's own weight gradient is several times slower for one input channel."""
    if images.is_cpu and images.shape[1] == 1 and not images.requires_grad:
        return _PatchConvolution.apply(images, convolution.weight, convolution.bias)
    return convolution.forward(images)


def _to_array(images: Tensor) -> np.ndarray:
    """Return `images` (batch, channels, height, width) as contiguous channels-last memory."""
    return images.detach().permute(0, 2, 3, 1).contiguous().numpy()


def _to_tensor(images: np.ndarray) -> Tensor:
    return torch.from_numpy(images).permute(0, 3, 1, 2)

"""Compiled loops for the element-wise part of an encoder stage, on a CPU.

As torch operations, the ReLUs, the mixing and the pooling make about twenty passes over a stage's
activations per training step. These loops make three. All images are contiguous float32 arrays of
(batch, height, width, channels), and the two branches are passed before their ReLU.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

_ZERO = np.float32(0)


def _compile_kernel(function: Callable[..., None]) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # Numba found no writable directory for its cache
        return numba.njit(function, nogil=True)


@_compile_kernel
def sum_activations(first: np.ndarray, second: np.ndarray, sums: np.ndarray) -> None:
    """Add the ReLUs of the branches `first` and `second` to `sums`, over their rows.

    The branches are (batch, height, width x channels), and `sums` is (batch, width x channels).
    """
    batch_size, height, row_length = first.shape
    for image in range(batch_size):
        for row in range(height):
            for index in range(row_length):
                activation = max(first[image, row, index], _ZERO)
                sums[image, index] += activation + max(second[image, row, index], _ZERO)


@_compile_kernel
def mix_and_pool(
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray,
    pooled: np.ndarray,
    differences: np.ndarray,
    positions: np.ndarray,
) -> None:
    """Mix the ReLUs of two branches, and take the maximum of each 2 x 2 block.

    Args:
        first: The first branch.
        second: The second branch.
        weights: The weight of the first branch, as (batch, channels).
        pooled: Receives the maxima. Its height and width are half the branches', rounded up.
        differences: Receives the first ReLU minus the second, at each maximum.
        positions: Receives the position of each maximum in its block, from 0 to 3 in row order.
    """
    batch_size, height, width, channel_count = first.shape
    for image in range(batch_size):
        for block_row in range(pooled.shape[1]):
            top = np.uintp(2 * block_row)
            bottom = np.uintp(min(2 * block_row + 1, height - 1))
            for block_column in range(pooled.shape[2]):
                left = np.uintp(2 * block_column)
                right = np.uintp(min(2 * block_column + 1, width - 1))
                for channel in range(channel_count):
                    maximum, best_difference, best_position = np.float32(-1), _ZERO, _ZERO
                    for position in range(4):
                        row = top if position < 2 else bottom
                        column = right if position % 2 else left
                        base = max(second[image, row, column, channel], _ZERO)
                        difference = max(first[image, row, column, channel], _ZERO) - base
                        mixed = base + weights[image, channel] * difference
                        is_higher = mixed > maximum
                        maximum = mixed if is_higher else maximum
                        best_difference = difference if is_higher else best_difference
                        best_position = np.float32(position) if is_higher else best_position
                    pooled[image, block_row, block_column, channel] = maximum
                    differences[image, block_row, block_column, channel] = best_difference
                    positions[image, block_row, block_column, channel] = best_position


@_compile_kernel
def backpropagate_branch(
    branch: np.ndarray,
    weights: np.ndarray,
    pooled_gradient: np.ndarray,
    positions: np.ndarray,
    sum_gradient: np.ndarray,
) -> None:
    """Overwrite `branch` with its gradient.

    Args:
        branch: One of the two branches.
        weights: Its weight in the mix, as (batch, channels).
        pooled_gradient: The gradient of the maxima of `mix_and_pool`.
        positions: The positions of those maxima.
        sum_gradient: The gradient of each channel's sum of activations, as (batch, channels).
    """
    batch_size, height, width, channel_count = branch.shape
    for image in range(batch_size):
        for row in range(height):
            for column in range(width):
                block_row, block_column = np.uintp(row >> 1), np.uintp(column >> 1)
                position = np.float32(2 * (row & 1) + (column & 1))
                for channel in range(channel_count):
                    gradient = pooled_gradient[image, block_row, block_column, channel]
                    is_maximum = positions[image, block_row, block_column, channel] == position
                    gradient = weights[image, channel] * (gradient if is_maximum else _ZERO)
                    gradient += sum_gradient[image, channel]
                    is_active = branch[image, row, column, channel] > 0
                    branch[image, row, column, channel] = gradient if is_active else _ZERO

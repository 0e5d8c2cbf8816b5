"""The training loop of all built-in networks, and their weights as named arrays.

This module imports torch, so a detector imports it inside its methods.
"""

import copy
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from torch import nn

import bearingbench as bb


def train_network[Batch](
    network: nn.Module,
    epochs: Iterable[Iterable[Batch]],
    backpropagate: Callable[[Batch], torch.Tensor],
    *,
    learning_rate: float,
    weight_decay: float = 0,
    compute_validation_error: Callable[[], float] | None = None,
) -> None:
    """Train `network` in place with Adam, one step per batch, and report its size and losses.

    Args:
        network: The network to train.
        epochs: The batches of each epoch.
        backpropagate: Sets the gradients of the network's parameters for one batch, and returns
            the batch's loss, detached.
        learning_rate: Adam's step size.
        weight_decay: Adam's L2 penalty.
        compute_validation_error: If given, it is called after each epoch, and the weights of the
            epoch with the lowest error are kept.
    """
    optimizer = torch.optim.Adam(
        network.parameters(), learning_rate, weight_decay=weight_decay, fused=True
    )
    best_error, best_weights = np.inf, None
    bb.report_parameter_count(sum(parameter.numel() for parameter in network.parameters()))
    step = 0
    for batches in epochs:
        losses = []  # they are read after the epoch, since each read waits for the device
        for batch in batches:
            losses.append(backpropagate(batch))
            optimizer.step()
            optimizer.zero_grad()
        for loss in losses:
            step += 1
            bb.report_losses(step=step, training=loss)
        error = np.inf
        if compute_validation_error:
            error = compute_validation_error()
            bb.report_losses(step=step, validation=error)
        if error < best_error:
            best_error, best_weights = error, copy.deepcopy(network.state_dict())
    if best_weights:
        network.load_state_dict(best_weights)


def get_weights(network: nn.Module) -> dict[str, np.ndarray]:
    """Return the parameters and buffers of `network`, by their names in its `state_dict`."""
    return {name: tensor.numpy(force=True) for name, tensor in network.state_dict().items()}


def restore_network[Network: nn.Module](
    build_network: Callable[[], Network], weights: Mapping[str, np.ndarray]
) -> Network:
    """Return `build_network()` with the `weights` from `get_weights`, for inference on the CPU."""
    with torch.random.fork_rng(devices=[]):  # initialization draws from the global generator
        network = build_network()
    network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    return network.eval().requires_grad_(False)

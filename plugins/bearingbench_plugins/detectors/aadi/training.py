"""Training and evaluating an autoencoder on spectrograms.

On a CPU, a batch is split into chunks whose activations fit in the cache. The chunks run on
separate threads and their gradients are summed in order, so the thread count changes no result.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial, reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor

import bearingbench as bb
from bearingbench_plugins.detectors.aadi.networks import Autoencoder
from bearingbench_plugins.detectors.training import train_network

_CPU_CHUNK_PIXELS = 60_000
_GPU_CHUNK_SIZE = 64


@dataclass(frozen=True)
class Schedule:
    """The training parameters. `validation` is the fraction of the images that is held out."""

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    validation: float


@dataclass(kw_only=True)
class Trainer:
    """A network, with the normalization of its input images.

    Attributes:
        network: The autoencoder. It is moved to `device`.
        device: The torch device.
        image_mean: The training mean in dB, of shape (channels, frequency, 1).
        image_std: The training standard deviation about that mean, in dB.
        chunk_size: The number of images in one forward pass.
        thread_count: The number of chunks that run at once.
    """

    network: Autoencoder
    device: torch.device
    image_mean: np.ndarray
    image_std: float
    chunk_size: int
    thread_count: int

    def __post_init__(self) -> None:
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def from_images(
        cls, network: Autoencoder, images: np.ndarray, device: torch.device, thread_count: int = 1
    ) -> Self:
        """Return a trainer of `network` on `device`, with `thread_count` threads.

        It takes its normalization from `images` (images, channels, frequency, time).
        """
        mean = np.mean([image.mean(axis=-1, keepdims=True) for image in images], axis=0)
        variance = np.mean([np.mean((image - mean) ** 2) for image in images])
        cpu_chunk_size = max(1, _CPU_CHUNK_PIXELS // (images.shape[2] * images.shape[3]))
        return cls(
            network=network,
            device=device,
            image_mean=mean,
            image_std=float(np.sqrt(variance)) or 1.0,
            chunk_size=cpu_chunk_size if device.type == "cpu" else _GPU_CHUNK_SIZE,
            thread_count=thread_count,
        )

    def fit(self, images: np.ndarray, schedule: Schedule, seed: int) -> None:
        """Train by `schedule`, and keep the epoch with the lowest validation error.

        `images` is (images, channels, frequency, time). `seed` sets the batches and the noise.
        """
        rng = np.random.default_rng(seed)
        validation_count = int(len(images) * schedule.validation)
        validation_rows, training_rows = np.split(rng.permutation(len(images)), [validation_count])
        parameters = list(self.network.parameters())

        def iter_epochs() -> Iterator[list[np.ndarray]]:
            for epoch in range(schedule.epochs):
                bb.report_progress(f"epoch {epoch + 1}/{schedule.epochs}")
                yield _split_rows(rng.permutation(training_rows), schedule.batch_size)

        def set_gradients(batch: np.ndarray) -> Tensor:
            chunks = _split_rows(batch, self.chunk_size)
            seeds = rng.integers(2**63, size=len(chunks)).tolist()
            compute_gradients = partial(self._compute_gradients, images, len(batch))
            map_chunks = pool.map if self.thread_count > 1 else map
            results = map_chunks(compute_gradients, chunks, seeds)
            losses, chunk_gradients = zip(*results, strict=True)
            for parameter, *gradients in zip(parameters, *chunk_gradients, strict=True):
                # The fused optimizer needs a gradient in the memory layout of its parameter.
                parameter.grad = torch.empty_like(parameter).copy_(reduce(torch.add, gradients))
            return reduce(torch.add, losses)

        def compute_validation_error() -> float:
            return float(self.compute_errors(images, validation_rows).mean()) / self.image_std**2

        with ThreadPoolExecutor(self.thread_count) as pool:
            train_network(
                self.network,
                epochs=iter_epochs(),
                backpropagate=set_gradients,
                learning_rate=schedule.learning_rate,
                weight_decay=schedule.weight_decay,
                compute_validation_error=compute_validation_error if validation_count else None,
            )

    def compute_errors(self, images: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the mean squared error in dB² of these `rows` of `images`, as (rows,)."""

        def compute_chunk_errors(chunk: np.ndarray) -> np.ndarray:
            with torch.no_grad():
                inputs = self._normalize_images(images[chunk])
                errors = (self.network(inputs)[0] - inputs).square_().mean(dim=(1, 2, 3))
            return np.asarray(errors.cpu().numpy(), float)

        with ThreadPoolExecutor(self.thread_count) as pool:
            map_chunks = pool.map if self.thread_count > 1 else map
            errors = list(map_chunks(compute_chunk_errors, _split_rows(rows, self.chunk_size)))
        return np.concatenate(errors) * self.image_std**2

    def _compute_gradients(
        self, images: np.ndarray, batch_size: int, chunk: np.ndarray, seed: int
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        inputs = self._normalize_images(images[chunk])
        generator = torch.Generator(self.device).manual_seed(seed)
        reconstruction, divergence = self.network(inputs, generator)
        loss = torch.nn.functional.mse_loss(reconstruction, inputs) + divergence
        loss = loss * (len(chunk) / batch_size)
        return loss.detach(), torch.autograd.grad(loss, list(self.network.parameters()))

    def _normalize_images(self, images: np.ndarray) -> Tensor:
        normalized = (images - self.image_mean) / np.float32(self.image_std)
        pixels = torch.from_numpy(normalized).to(self.device)
        return pixels.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)  # channels last


def _split_rows(rows: np.ndarray, size: int) -> list[np.ndarray]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]

"""Nearest neighbours among a pretrained image network's embeddings of spectrograms."""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.devices import get_torch_device
from bearingbench_plugins.common.state import ExplicitState, State
from bearingbench_plugins.detectors.baselines.sampling import sample_evenly
from bearingbench_plugins.detectors.parameters import require_positive

_BATCH_SIZE = 32  # images
_MODEL_TYPES = ("resnet", "convnext", "vit", "dinov2")
_ARCHITECTURE_KEYS = """depths downsample_in_bottleneck downsample_in_first_stage embedding_size
hidden_act hidden_size hidden_sizes image_size intermediate_size layer_norm_eps
layer_scale_init_value layer_type layerscale_value mlp_ratio num_attention_heads num_channels
num_hidden_layers num_stages patch_size pooler_act pooler_output_size qkv_bias use_mask_token
use_swiglu_ffn""".split()


@dataclass
class PretrainedKnn(ExplicitState):
    """The distance to the nearest healthy spectrograms, as an image network embeds them.

    Attributes:
        model: The name of an image model on the Hugging Face hub, and after `@` its commit.
        folder: A directory that holds such a model. The hub is then not used.
        size: The height and width, in pixels, that spectrograms are resized to.
        neighbours: The number of nearest distances that are averaged.
        max_windows: The maximum number of training windows.
        device: The torch device.
    """

    model: str = "microsoft/resnet-18@65a5785d9156231087c481e0c7dd33a5ff6f7e3e"
    folder: Path | None = None
    size: int = 64
    neighbours: int = 5
    max_windows: int = 1000
    device: str = "auto"

    state_version = 1

    def fit(self, train: bb.Windows) -> None:
        """Load the network, and embed the spectrograms of `train`."""
        from bearingbench_plugins.detectors.training import get_weights

        require_positive(size=self.size, neighbours=self.neighbours, max_windows=self.max_windows)
        network = self._load_network()
        bb.report_parameter_count(network.num_parameters())
        # Plain values and arrays, so that a saved detector needs neither the hub nor `folder`.
        self._network_config = _select_architecture(network.config.to_dict())
        self._weights = get_weights(network.float())
        images = sample_evenly(train, self.max_windows).spectrogram
        self._image_mean = float(images.mean())
        self._image_std = float(images.std()) or 1.0
        self._embeddings = self._embed_images(network, images)

    def score(self, windows: bb.Windows) -> np.ndarray:
        """Return the mean Euclidean distance of each of `windows` to its nearest neighbours."""
        from scipy.spatial.distance import cdist

        from bearingbench_plugins.detectors.training import restore_network

        network = restore_network(self._build_network, self._weights)
        distances = cdist(self._embed_images(network, windows.spectrogram), self._embeddings)
        return np.sort(distances)[:, : self.neighbours].mean(axis=1)

    def _load_network(self) -> Any:
        from transformers import AutoModel

        if self.folder and not self.folder.is_dir():
            raise bb.InputError(f"folder = {self.folder}: no such directory")
        if self.folder:
            source, commit = str(self.folder), ""
        else:
            source, _, commit = self.model.partition("@")
        try:
            return AutoModel.from_pretrained(
                source, revision=commit or "main", use_safetensors=True, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise bb.InputError(f"the image model {source} cannot be loaded: {error}") from error

    def _build_network(self) -> Any:
        from transformers import AutoConfig, AutoModel

        model_type = self._network_config.get("model_type")
        if model_type not in _MODEL_TYPES:
            raise bb.InputError(
                f"the image model's type is {model_type}, and not one of {', '.join(_MODEL_TYPES)}"
            )
        return AutoModel.from_config(AutoConfig.for_model(**self._network_config))

    def _embed_images(self, network: Any, images: np.ndarray) -> np.ndarray:
        """Each channel is embedded as a greyscale image, and a window's embeddings are joined."""
        import torch

        device = get_torch_device(self.device)
        network.to(device, torch.float32).eval()
        standardized = (images - self._image_mean) / self._image_std
        greyscale = torch.from_numpy(standardized).float().flatten(0, 1)
        embeddings = []
        with torch.inference_mode():
            for batch in torch.split(greyscale[:, None], _BATCH_SIZE):
                pixels = torch.nn.functional.interpolate(
                    batch, (self.size, self.size), mode="bilinear", antialias=True
                )
                pixels = pixels.to(device).expand(-1, 3, -1, -1)
                embeddings.append(network(pixel_values=pixels).pooler_output.flatten(1).cpu())
        return torch.cat(embeddings).reshape(len(images), -1).numpy()

    def _get_fitted_state(self) -> State:
        return {
            "network_config": self._network_config,
            "weights": self._weights,
            "image_mean": self._image_mean,
            "image_std": self._image_std,
            "embeddings": self._embeddings,
        }

    def _set_fitted_state(self, state: State) -> None:
        self._network_config = _select_architecture(state["network_config"])
        self._weights = state["weights"]
        self._image_mean = state["image_mean"]
        self._image_std = state["image_std"]
        self._embeddings = state["embeddings"]


def _select_architecture(config: dict[str, Any]) -> dict[str, Any]:
    """A model file may hold any `config`, and other keys make transformers load code."""
    return {key: config[key] for key in ("model_type", *_ARCHITECTURE_KEYS) if key in config}


@bb.hookimpl
def bearingbench_detectors() -> Iterator[bb.Plugin[Any]]:
    """Offer `pretrained-knn` if its extra is installed, and else say how to install it."""
    install_hint = 'it needs an extra: pip install ".[pretrained]"'
    yield bb.Plugin(
        "detector",
        "pretrained-knn",
        PretrainedKnn,
        summary=str(PretrainedKnn.__doc__).partition("\n")[0],
        needs=("spectrogram",),
        deterministic=True,
        slow=True,
        cacheable=True,
        unavailable="" if find_spec("transformers") else install_hint,
    )

"""Selection of the torch device."""

import os
from importlib import import_module
from typing import Any

import bearingbench as bb


def get_torch_device(name: str) -> Any:
    """Return the `torch.device` called `name`. "auto" is the accelerator, or else the CPU."""
    # Workers preload whatever an import statement names, for every plugin that uses this module.
    torch = import_module("torch")

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "cpu" or (name == "auto" and accelerator is None):
        return torch.device("cpu")
    device = accelerator if name == "auto" else torch.device(name)
    if accelerator is None or device is None or device.type != accelerator.type:
        available = "cpu" if accelerator is None else f"cpu or {accelerator.type}"
        raise bb.InputError(f"--device {name}: torch finds no such device. Use {available}.")
    # A seed must give the same result on a GPU too. cuBLAS reads this variable when it starts.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.deterministic = True
    return device

"""Resolving `--device auto`, so that cache keys and `run.json` have the device actually used."""

import ctypes
import sys
from importlib import import_module
from pathlib import Path

from bearingbench.config.benchmark import Benchmark
from bearingbench.registry.registry import Registry
from bearingbench.workers.session import Session
from bearingbench.workers.tasks import Task

_GPU_DEVICE_FILES = ("nvidiactl", "kfd", "dri", "dxg", "accel")  # CUDA, ROCm, XPU, WSL and others


def resolve_device(benchmark: Benchmark, registry: Registry, session: Session) -> str:
    """Return the torch device for a run, such as "cpu" or "cuda".

    Args:
        benchmark: If none of its detectors has a `device` parameter, `auto` means "cpu".
        registry: The source of the installed torch version.
        session: Has the requested device. One of its workers looks for an accelerator.
    """
    if session.resources.device != "auto":
        return session.resources.device
    if not any(detector.has_parameter("device") for detector, _ in benchmark.detectors):
        return "cpu"
    torch_version = registry.fingerprinter.versions.get("torch", "")
    if session.resources.scheduler is None and _is_limited_to_cpu(torch_version):
        return "cpu"  # this avoids importing torch, which takes seconds
    ((_, reply),) = session.run_tasks("finding a device", [Task(_detect_accelerator, ())])
    return str(reply.value or "cpu")


def _is_limited_to_cpu(torch_version: str) -> bool:
    """Return whether torch is a CPU build, or this is Linux with no GPU driver for any build."""
    if torch_version.endswith("+cpu"):
        return sys.platform != "darwin"
    if sys.platform != "linux" or any(Path("/dev", name).exists() for name in _GPU_DEVICE_FILES):
        return False
    try:
        ctypes.CDLL("libcuda.so.1")  # NVIDIA's device files may be created only on first use
    except OSError:
        return True
    return False


def _detect_accelerator() -> str:
    accelerator = import_module("torch").accelerator.current_accelerator(check_available=True)
    return str(accelerator.type) if accelerator else "cpu"

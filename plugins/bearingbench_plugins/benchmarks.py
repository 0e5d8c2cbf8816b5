"""The named benchmarks, their published runs, and the defaults that name a plugin."""

from importlib.resources import files
from pathlib import Path

import bearingbench as bb

_BENCHMARK_DIRECTORY = Path(str(files("bearingbench_benchmarks")))


@bb.hookimpl
def bearingbench_benchmarks() -> list[Path]:
    """Return the TOML file of each named benchmark."""
    return [path for path in _BENCHMARK_DIRECTORY.glob("*.toml") if path.stem != "defaults"]


@bb.hookimpl
def bearingbench_published_runs() -> list[Path]:
    """Return the Parquet file of each published run."""
    return list(_BENCHMARK_DIRECTORY.glob("*.parquet"))


@bb.hookimpl(trylast=True)
def bearingbench_defaults() -> Path:
    """Return the TOML file of the default benchmark settings."""
    return _BENCHMARK_DIRECTORY / "defaults.toml"

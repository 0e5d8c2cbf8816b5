"""Benchmark bearing anomaly detectors under one fixed protocol.

The public names are listed in `__init__.pyi`. Each is imported on first use, so that `--help` and
a starting worker import only what they need.
"""

from importlib import import_module

__version__ = "0.3.0"

with open(f"{__file__}i", encoding="utf-8") as _stub:
    _imports = [line.split() for line in _stub if line.startswith("from ")]
_MODULES = {words[-1]: words[1] for words in _imports}  # "from MODULE import NAME as NAME"
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'bearingbench' has no attribute {name!r}")
    value = getattr(import_module(_MODULES[name]), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__

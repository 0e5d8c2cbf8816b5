"""Built-in perturbations. docs/concepts/injected-faults.md gives the reason for each constant."""

from bearingbench_plugins.perturbations.faults import Impacts, Transplant, Wear
from bearingbench_plugins.perturbations.nuisances import Gain, Noise, Speed, Spike, Tone
from bearingbench_plugins.perturbations.training import Contamination, Fewer

__all__ = [
    "Contamination",
    "Fewer",
    "Gain",
    "Impacts",
    "Noise",
    "Speed",
    "Spike",
    "Tone",
    "Transplant",
    "Wear",
]

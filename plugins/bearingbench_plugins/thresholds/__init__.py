"""Built-in thresholds. docs/concepts/thresholds.md explains each."""

from bearingbench_plugins.thresholds.fixed import Conformal, Margin, Percentile, Sigma
from bearingbench_plugins.thresholds.running import Cusum, Ewma, Tracking
from bearingbench_plugins.thresholds.tail import Pot

__all__ = ["Conformal", "Cusum", "Ewma", "Margin", "Percentile", "Pot", "Sigma", "Tracking"]

"""The arguments of a perturbation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Seeding:
    """The parameters for perturbing one piece of signal.

    A piece is a snapshot, or whole windows of a long recording. Both generators give the same
    draws at every level, so that only the amplitude differs.

    Attributes:
        level: The perturbation's level in dB. It rises from piece to piece while a ramp grows.
        rms: That level in the signal's unit: the RMS, over all channels, of the added signal.
            0 dB is the median RMS of the calibration windows, about their mean.
        rng: A random generator for this piece only.
        stretch_rng: A generator that gives the same draws for every piece of an injection segment,
            for the constant properties of a fault: its type and its resonance.
        shaft_hz: The shaft frequency in Hz, if known.
        fault_orders: The fault frequencies as multiples of the shaft frequency, if known.
        faulty: Returns samples of the unit's own faulty recordings, in the shape of this piece.
            It needs `needs_faults=True`.
        healthy_spectrum: Returns the power spectrum of the unit's healthy recordings, of shape
            (channels, bins), from 0 Hz to the Nyquist frequency and on no fixed scale.
    """

    level: float
    rms: float
    rng: np.random.Generator
    stretch_rng: np.random.Generator
    shaft_hz: float | None = None
    fault_orders: Mapping[str, float] | None = None
    faulty: Callable[[], np.ndarray] = None  # type: ignore[assignment]
    healthy_spectrum: Callable[[], np.ndarray] = None  # type: ignore[assignment]

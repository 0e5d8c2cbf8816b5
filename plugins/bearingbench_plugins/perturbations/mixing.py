"""Addition of one signal to another at a given RMS."""

import numpy as np

import bearingbench as bb


def add_at_rms(signal: bb.Signal, addition: np.ndarray, rms: float) -> np.ndarray:
    """Return the samples of `signal` plus a scaled `addition`, of shape (channels, samples).

    Args:
        signal: The signal to add to.
        addition: Of shape (channels, samples), or (samples,) for the same in every channel.
        rms: The RMS of the scaled `addition` over all channels, in the unit of `signal`.
    """
    power = np.einsum("...i,...i", addition, addition, dtype=float).sum() / addition.size
    if not power:
        raise bb.Unsuitable(f"the signal to be added is silent, and cannot have rms = {rms:g}")
    dtype = np.result_type(signal.samples, np.float32)
    return signal.samples + np.multiply(addition, rms / np.sqrt(power), dtype=dtype)

"""Metrics of injected faults and nuisances."""

import numpy as np

import bearingbench as bb

_MIN_BALANCED_ACCURACY = 0.9
_MAX_LEVEL_DB = 6.0
_UNDETECTED_LEVEL_DB = 9.0


@bb.metric("faintest-fault", needs="faults", higher_is_better=False, ceiling=_MAX_LEVEL_DB)
def compute_faintest_fault(outcome: bb.Outcome) -> float:
    """The lowest level of an injected fault, in dB, from which balanced accuracy stays at 0.9.

    A fault that is missed at the highest level of `outcome.curve` counts as 3 dB above that level,
    and as at least 9 dB.
    """
    curve = outcome.curve
    balanced_accuracy = _compute_balanced_accuracy(curve)
    missed_indices = np.flatnonzero(_is_missed(balanced_accuracy))
    if not len(missed_indices):
        return float(curve.levels[0])
    last_missed_index = missed_indices[-1]
    if not is_fault_detected(curve):
        penalized_level = curve.levels[-1] + _UNDETECTED_LEVEL_DB - _MAX_LEVEL_DB
        return float(max(_UNDETECTED_LEVEL_DB, penalized_level))
    crossing = slice(last_missed_index, last_missed_index + 2)
    level = np.interp(_MIN_BALANCED_ACCURACY, balanced_accuracy[crossing], curve.levels[crossing])
    return float(level)


@bb.metric("nuisance-alarms", needs="nuisances", higher_is_better=False, percent=True)
def compute_nuisance_alarms(outcome: bb.Outcome) -> float:
    """Fraction of healthy windows that alarm under a nuisance, averaged over its levels.

    The levels are those of `outcome.curve`.
    """
    return float(outcome.curve.false_alarms.mean())


def is_fault_detected(curve: bb.Curve) -> bool:
    """Return whether the injected fault of `curve` is found reliably at its highest level."""
    return not _is_missed(_compute_balanced_accuracy(curve))[-1]


def _compute_balanced_accuracy(curve: bb.Curve) -> np.ndarray:
    return (curve.recall + 1 - curve.false_alarms) / 2


def _is_missed(balanced_accuracy: np.ndarray) -> np.ndarray:
    return balanced_accuracy < _MIN_BALANCED_ACCURACY - 1e-12

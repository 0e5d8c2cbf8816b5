"""Three indicators, each 0 until it exceeds a margin. See docs/methods/first-warning.md."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

import bearingbench as bb
from bearingbench_plugins.common.state import ExplicitState, State
from bearingbench_plugins.detectors.first_warning.bands import BAND_COUNT, FilterBank
from bearingbench_plugins.detectors.first_warning.comb import CombFilter
from bearingbench_plugins.detectors.first_warning.state import (
    MIN_SNAPSHOT_COUNT,
    ExponentialAverage,
    MovingMedian,
)
from bearingbench_plugins.detectors.operating_points import (
    SPEED_TOLERANCE,
    group_by_operating_point,
    interpolate_limits,
)

_INDICATORS = ("rhythm", "step", "level")
_DB_PER_DECADE_OF_SPEED = 40  # forces grow with the square of the speed
_MAX_RUN_IN_DB = 1.5  # the most by which a run-in lowers the broadband reference level
_AGREEING_BAND_COUNT = 3  # a tone raises two bands at most
_STD_LAG = 8  # in windows
_MIN_STD_DB = 0.3
_STEP_WEIGHT, _STEP_CLIP = 0.5, 3.0  # of a band's step, where it is added to its periodicity
_SEARCH_PENALTY = 0.2  # per e-fold of candidate frequencies; it keeps the false-alarm rate level


@bb.detector("first-warning", needs="signal", deterministic=True, sequential=True, cacheable=True)
@dataclass
class FirstWarning(ExplicitState):
    """A fault's periodicity, a step in one band, or a raised level, tracked over snapshots.

    Attributes:
        rhythm_margin: The periodicity that is still healthy, in standard deviations of noise.
        step_margin: The same for a band's rise over its recent level, in its standard deviations.
        level_margin_db: The same for the broadband level's rise over training.
        band_margin_db: The same for the rise over training that three bands agree on.
        weight: The newest window's weight in each moving average. 1 turns them off.
        snapshots: The number of snapshots in the recent level.
    """

    rhythm_margin: float = 3.4
    step_margin: float = 3.9
    level_margin_db: float = 2.5
    band_margin_db: float = 8.0
    weight: float = 0.4
    snapshots: int = 63

    state_version = 1

    def __post_init__(self) -> None:
        if not 0 < self.weight <= 1:
            raise bb.InputError(f"weight must be above 0 and up to 1, not {self.weight:g}")
        if self.snapshots < MIN_SNAPSHOT_COUNT:
            raise bb.InputError(
                f"snapshots must be {MIN_SNAPSHOT_COUNT} or more, not {self.snapshots}"
            )

    def fit(self, train: bb.Windows) -> None:
        """Learn the baseline levels of `train`, their variation, and its healthy periodicities."""
        self._filter_bank = FilterBank(train[:1].signal.shape[-1])
        self._max_shaft_hz = None if train.shaft_hz is None else float(train.shaft_hz.max())
        self._fault_orders = train.fault_orders
        self._comb = self._build_comb(train)
        batch_levels = []
        power_sum = np.zeros(())
        for batch in train.batches():
            levels, envelopes = self._filter_bank.measure_bands(batch.signal)
            batch_levels.append(levels)
            power = self._comb.compute_harmonic_power(envelopes, self._get_shaft_hz(batch))
            power_sum = power_sum + power.sum(axis=0)
        self._comb.set_healthy_power(power_sum / len(train))

        levels = np.concatenate(batch_levels)
        groups = group_by_operating_point(train)
        shaft_hz = self._get_shaft_hz(train)
        self._training_shaft_hz = np.array([np.median(shaft_hz[rows]) for rows in groups])
        self._baseline_levels = np.array([np.median(levels[rows], axis=0) for rows in groups])
        self._level_std = _estimate_short_term_std([levels[rows, 1:] for rows in groups])

        # These change with every snapshot.
        self._shaft_hz = np.nan
        self._expected_levels = self._baseline_levels.max(axis=0)
        self._run_in_db = 0.0
        self._recent_levels = MovingMedian(self.snapshots)
        self._periodicity_average = ExponentialAverage(self.weight)
        self._step_average = ExponentialAverage(self.weight)
        self._level_average = ExponentialAverage(self.weight)

    def score(self, windows: bb.Windows) -> dict[str, np.ndarray]:
        """Return each indicator's excess over its margin, for the `windows` of one snapshot."""
        return self.score_snapshots(windows, starts=np.zeros(1, int))

    def score_snapshots(self, windows: bb.Windows, starts: np.ndarray) -> dict[str, np.ndarray]:
        """Return `score` for the consecutive snapshots that begin at rows `starts` of `windows`."""
        self._update_fault_orders(windows)
        levels, periodicities = map(
            np.concatenate, zip(*map(self._measure_windows, windows.batches()), strict=True)
        )
        excesses = np.empty((len(_INDICATORS), len(windows)))
        latest_shaft_hz = None
        for start, stop in pairwise([*starts.tolist(), len(windows)]):
            if windows.shaft_hz is not None and windows.shaft_hz[start] != latest_shaft_hz:
                latest_shaft_hz = windows.shaft_hz[start]
                self._update_speed(windows.shaft_hz[start : start + 1])
            rows = slice(start, stop)
            excesses[:, rows] = self._update_excesses(levels[rows], periodicities[rows])
        return dict(zip(_INDICATORS, np.maximum(excesses, 0), strict=True))

    def _measure_windows(self, windows: bb.Windows) -> tuple[np.ndarray, np.ndarray]:
        """Return the levels and the periodicities, which do not depend on earlier snapshots."""
        levels, envelopes = self._filter_bank.measure_bands(windows.signal)
        return levels, self._comb.compute_periodicity(envelopes, self._get_shaft_hz(windows))

    def _update_excesses(self, levels: np.ndarray, periodicities: np.ndarray) -> list[np.ndarray]:
        """Add a snapshot. Return each of `_INDICATORS` minus its margin."""
        rises_db = levels - self._expected_levels
        band_steps = self._update_recent_levels(rises_db)
        # New impacts also raise the level of the band whose resonance they excite.
        periodicities += _STEP_WEIGHT * _clip_magnitude(band_steps, _STEP_CLIP)[:, None]
        periodicity = self._periodicity_average.add_rows(periodicities, initial=0).max(axis=(1, 2))
        periodicity -= self.rhythm_margin + _SEARCH_PENALTY * np.log(self._comb.candidate_count)

        # Clipping keeps a single outlying window from exceeding the margin.
        clipped_steps = _clip_magnitude(band_steps, 2 * self.step_margin)
        step = self._step_average.add_rows(clipped_steps, initial=0).max(axis=1)
        return [periodicity, step - self.step_margin, self._update_level_excess(rises_db)]

    def _update_recent_levels(self, rises_db: np.ndarray) -> np.ndarray:
        """Add a snapshot. Return each band's step from its recent level, in standard deviations."""
        recent_db = self._recent_levels.get_median()
        self._recent_levels.add_snapshot(rises_db)
        if recent_db is None:
            return np.zeros((len(rises_db), BAND_COUNT))
        self._run_in_db = max(-_MAX_RUN_IN_DB, min(self._run_in_db, float(recent_db[0])))
        steps = (rises_db - recent_db)[:, 1:] / self._level_std
        channel_steps = steps.reshape(len(rises_db), -1, BAND_COUNT)
        return channel_steps.sum(axis=1) / channel_steps.shape[1] ** 0.5

    def _update_level_excess(self, rises_db: np.ndarray) -> np.ndarray:
        sorted_band_rises = np.sort(rises_db[:, 1:].reshape(len(rises_db), -1, BAND_COUNT))
        excess_db = np.maximum(
            rises_db[:, 0] - (self._run_in_db + self.level_margin_db),
            sorted_band_rises[..., -_AGREEING_BAND_COUNT].max(axis=1) - self.band_margin_db,
        )
        # An all-zero window is hundreds of dB lower, and would mask the next ones in the average.
        excess_db = np.maximum(excess_db, -self.band_margin_db)
        return self._level_average.add_rows(excess_db, initial=excess_db[0])

    def _update_fault_orders(self, windows: bb.Windows) -> None:
        if windows.fault_orders != self._fault_orders:
            self._fault_orders = windows.fault_orders
            self._periodicity_average = ExponentialAverage(self.weight)
            self._comb = self._build_comb(windows)

    def _update_speed(self, shaft_hz: np.ndarray) -> None:
        """Adapt to a snapshot's speed, of shape (1,)."""
        if self._max_shaft_hz is None:
            return
        is_same_speed = abs(shaft_hz[0] / self._shaft_hz - 1) <= SPEED_TOLERANCE  # False for NaN
        if not is_same_speed:
            self._shaft_hz = float(shaft_hz[0])
            self._recent_levels = MovingMedian(self.snapshots)
            self._step_average = ExponentialAverage(self.weight)
        overspeed_db = _DB_PER_DECADE_OF_SPEED * np.log10(max(1, shaft_hz[0] / self._max_shaft_hz))
        baseline = interpolate_limits(shaft_hz, self._training_shaft_hz, self._baseline_levels)[0]
        self._expected_levels = baseline + overspeed_db

    def _build_comb(self, windows: bb.Windows) -> CombFilter:
        return CombFilter.from_fault_orders(
            self._filter_bank,
            fault_orders=None if self._max_shaft_hz is None else windows.fault_orders,
            window_seconds=self._filter_bank.window_length / windows.sample_rate,
            max_shaft_hz=self._max_shaft_hz or 1,
        )

    def _get_shaft_hz(self, windows: bb.Windows) -> np.ndarray:
        if self._max_shaft_hz is None or windows.shaft_hz is None:
            return np.full(len(windows), self._max_shaft_hz or 1)
        return windows.shaft_hz

    def _get_fitted_state(self) -> State:
        return {
            "window_length": self._filter_bank.window_length,
            "max_shaft_hz": self._max_shaft_hz,
            "training_shaft_hz": self._training_shaft_hz,
            "baseline_levels": self._baseline_levels,
            "level_std": self._level_std,
            "fault_orders": self._fault_orders,
            "comb_bins_per_hz": self._comb.bins_per_hz,
            "comb_healthy_power": self._comb.healthy_power,
            "shaft_hz": self._shaft_hz,
            "expected_levels": self._expected_levels,
            "run_in_db": self._run_in_db,
            "recent_levels": self._recent_levels.buffer,
            "snapshot_count": self._recent_levels.count,
            "periodicity_average": self._periodicity_average.value,
            "step_average": self._step_average.value,
            "level_average": self._level_average.value,
        }

    def _set_fitted_state(self, state: State) -> None:
        self._filter_bank = FilterBank(state["window_length"])
        self._max_shaft_hz = state["max_shaft_hz"]
        self._training_shaft_hz = state["training_shaft_hz"]
        self._baseline_levels = state["baseline_levels"]
        self._level_std = state["level_std"]
        self._fault_orders = state["fault_orders"]
        self._comb = CombFilter(
            self._filter_bank, state["comb_bins_per_hz"], state["comb_healthy_power"]
        )
        self._shaft_hz = state["shaft_hz"]
        self._expected_levels = state["expected_levels"]
        self._run_in_db = state["run_in_db"]
        self._recent_levels = MovingMedian(
            self.snapshots, count=state["snapshot_count"], buffer=state["recent_levels"]
        )
        self._periodicity_average = ExponentialAverage(self.weight, state["periodicity_average"])
        self._step_average = ExponentialAverage(self.weight, state["step_average"])
        self._level_average = ExponentialAverage(self.weight, state["level_average"])


def _clip_magnitude(values: np.ndarray, limit: float) -> np.ndarray:
    return np.minimum(np.maximum(values, -limit), limit)


def _estimate_short_term_std(groups: list[np.ndarray]) -> np.ndarray:
    """Return each band's standard deviation in dB, from lagged differences, which ignore drift."""
    lag = min(_STD_LAG, min(map(len, groups)) // 2)
    differences = np.concatenate([levels[lag:] - levels[: len(levels) - lag] for levels in groups])
    return np.maximum(np.median(abs(differences), axis=0) / (0.6745 * 2**0.5), _MIN_STD_DB)

"""Each file's verdict: `decide_verdict` is the rule, and `FileClassifier` gathers its inputs."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from bearingbench.api.attribution import Attribution
from bearingbench.api.errors import Unsuitable
from bearingbench.monitoring import severity
from bearingbench.monitoring.signal_check import CheckedSignal
from bearingbench.monitoring.substitution import list_healthy_windows, substitute_channels
from bearingbench.monitoring.window_alarms import FileThreshold, ThresholdState, WindowAlarms
from bearingbench.pipeline.fitted import FittedModel, ModelInput
from bearingbench.workers.tasks import make_failure_reply

type Verdict = Literal["ok", "intermittent", "alarm", "bad-signal", "unknown-regime", "unreadable"]

# A file is intermittent if its share of alarming windows passes all three of these bounds.
_MIN_INTERMITTENT_SHARE = 0.1
_MIN_FALSE_ALARM_MULTIPLE = 3
_MAX_BINOMIAL_PROBABILITY = 1e-3
_MAX_LOCATED_CHANNELS = 8  # each costs one more scoring of the file


class RunningState(NamedTuple):
    """What carries over from file to file: a sequential detector, and a running threshold."""

    detector: Any
    threshold: ThresholdState


@dataclass(slots=True)
class FileResult:
    """The outcome for one file.

    Attributes:
        verdict: From `decide_verdict`.
        reason: What is wrong with the file, or "".
        channel: The name of the channel that alarmed, or "".
        alarms: Those of its windows, if it was scored.
    """

    verdict: Verdict
    reason: str = ""
    channel: str = ""
    alarms: WindowAlarms | None = None


def decide_verdict(signal: CheckedSignal, is_alarm: bool, is_intermittent: bool) -> Verdict:
    """Return the verdict of a readable file. No other verdict hides an alarm.

    Args:
        signal: The file, with its defects and its speed.
        is_alarm: Whether most windows alarm, and neither a defect nor the speed explains it.
        is_intermittent: Whether far more windows alarm than the threshold allows.
    """
    if is_alarm:
        return "alarm"
    if len(signal.rises_db) < len(signal.channels) or signal.input.shaft_hz == 0:
        return "bad-signal"
    if signal.speed_error:
        return "unknown-regime"
    if signal.defects:
        return "bad-signal"
    return "intermittent" if is_intermittent else "ok"


def is_alarm_count_excessive(alarm_count: int, window_count: int, false_alarm_rate: float) -> bool:
    """Return whether `alarm_count` of `window_count` is far more than `false_alarm_rate` gives."""
    min_share = max(_MIN_INTERMITTENT_SHARE, _MIN_FALSE_ALARM_MULTIPLE * false_alarm_rate)
    if alarm_count < min_share * window_count:
        return False
    rate = max(false_alarm_rate, 1e-3)  # the 100th percentile promises no rate of 0
    counts = np.arange(1, window_count + 1)
    log_ratios = np.log((window_count - counts + 1) / counts * rate / (1 - rate))
    log_probabilities = window_count * math.log1p(-rate) + log_ratios.cumsum()
    return bool(np.exp(log_probabilities[alarm_count - 1 :]).sum() < _MAX_BINOMIAL_PROBABILITY)


class FileClassifier:
    """Scores checked files with `model`, and gives each its verdict.

    A detector needs all of its channels. To score some alone, the others are replaced by a
    healthy window of the model.
    """

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self.threshold = FileThreshold(model)
        self.initial_state = RunningState(
            model.initial_state.detector, self.threshold.initial_state
        )

    def classify_file(
        self, signal: CheckedSignal | str, state: RunningState
    ) -> tuple[FileResult, RunningState]:
        """Return the result of `signal`, and the `state` for the next file of its series.

        A string in place of `signal` is the reason why the file could not be read.
        """
        if isinstance(signal, str):
            return FileResult("unreadable", signal), state
        reasons = [*signal.defects, *filter(None, [signal.speed_error])]
        if not signal.rises_db or (
            signal.input.shaft_hz == 0 and not self._has_gross_fault(signal)
        ):
            return FileResult(decide_verdict(signal, False, False), "; ".join(reasons)), state
        # The run scored its own records from the initial state. They leave no trace in the state,
        # and nor does a file at an unknown speed or with a replaced channel.
        is_isolated = signal.speed_error or signal.input.digest in self.model.metadata.apart
        start_state = self.initial_state if is_isolated else state
        try:
            alarms, next_state = self._score_channels(signal, list(signal.rises_db), start_state)
            is_alarm = alarms.is_majority and not self._is_alarm_explained(signal, start_state)
        except (Exception, SystemExit) as error:  # from a plugin; it costs only this file
            reasons.append(make_failure_reply(error).message)
            # A failed tachometer, for example, must not hide a fault that needs no detector.
            if isinstance(error, Unsuitable) and self._has_gross_fault(signal):
                channel_index = max(signal.rises_db, key=signal.rises_db.__getitem__)
                return FileResult(
                    "alarm", "; ".join(reasons), signal.channels[channel_index]
                ), state
            return FileResult("unreadable", "; ".join(reasons)), state
        alarm_count, window_count = int(np.count_nonzero(alarms.is_alarm)), len(alarms.is_alarm)
        rate = self.threshold.false_alarm_rate
        is_intermittent = not is_alarm and is_alarm_count_excessive(alarm_count, window_count, rate)
        verdict = decide_verdict(signal, is_alarm, is_intermittent)
        if verdict == "intermittent":
            share = alarm_count / window_count
            reasons.append(f"{share:.0%} of its windows alarm; the threshold allows {rate:.0%}")
        channel = ""
        if verdict in ("alarm", "intermittent"):
            channel = signal.channels[self._locate_channel(signal, alarms, start_state)]
        result = FileResult(verdict, "; ".join(reasons), channel, alarms)
        return result, next_state if signal.is_comparable and not is_isolated else state

    def explain_file(self, signal: CheckedSignal) -> list[Attribution]:
        """Return the detector's `explain_score` for the highest-scoring window of `signal`."""
        recording = self._select_channels(signal, list(signal.rises_db))
        rows = signal.window_indices
        scores, _ = self.model.score_windows(recording, rows, self.initial_state.detector)
        alarms, _ = self.threshold.apply_to_scores(scores, self.initial_state.threshold)
        relative_scores = list(map(self.threshold.compute_relative_score, alarms.statistic.T))
        return self.model.explain_window(recording, rows[np.argmax(relative_scores)])

    def _is_alarm_explained(self, signal: CheckedSignal, state: RunningState) -> bool:
        """Return whether the speed, or the replacement of a channel, may be all that alarms."""
        if signal.is_comparable or self._has_gross_fault(signal):
            return False
        if signal.speed_error:
            return True
        # A detector may react to a window from another load, so each must give the alarm.
        _, *other_windows = list_healthy_windows(self.model, signal.input.shaft_hz)
        for window in other_windows:
            alarms, _ = self._score_channels(signal, list(signal.rises_db), state, window)
            if not alarms.is_majority:
                return True
        healthy_alarms, _ = self._score_channels(signal, [], state)
        return healthy_alarms.is_majority

    def _has_gross_fault(self, signal: CheckedSignal) -> bool:
        """Return whether the level or the impulsiveness is beyond what the speed explains."""
        rise_db = max(signal.rises_db.values())
        if severity.is_rise_unexplained(rise_db, self.model.metadata, signal.input.shaft_hz):
            return True
        indices = list(signal.rises_db)
        window_length, _ = self.model.get_window_and_hop(signal.input.sample_rate)
        window = list_healthy_windows(self.model, signal.input.shaft_hz)[0]
        samples = signal.input.samples[indices]
        return severity.has_new_impacts(samples, window.samples[indices], window_length)

    def _locate_channel(
        self, signal: CheckedSignal, alarms: WindowAlarms, state: RunningState
    ) -> int:
        """Return the index of the channel that scores highest alone in the alarming windows."""

        def score_channel(index: int) -> float:
            statistic = self._score_channels(signal, [index], state)[0].statistic
            return self.threshold.compute_relative_score(statistic[:, alarms.is_alarm].mean(axis=1))

        indices = sorted(signal.rises_db, key=lambda index: -signal.rises_db[index])
        if len(indices) > 1:
            with suppress(Exception, SystemExit):  # from a plugin; it must not cost the alarm
                return max(indices[:_MAX_LOCATED_CHANNELS], key=score_channel)
        return indices[0]

    def _score_channels(
        self,
        signal: CheckedSignal,
        indices: list[int],
        state: RunningState,
        healthy_window: ModelInput | None = None,
    ) -> tuple[WindowAlarms, RunningState]:
        """Score the channels at `indices`, with a `healthy_window` in place of the others."""
        scores, detector = signal.scores, state.detector
        if scores is None or len(indices) < len(signal.channels):
            recording = self._select_channels(signal, indices, healthy_window)
            scores, detector = self.model.score_windows(recording, signal.window_indices, detector)
        alarms, threshold_state = self.threshold.apply_to_scores(scores, state.threshold)
        return alarms, RunningState(detector, threshold_state)

    def _select_channels(
        self, signal: CheckedSignal, indices: list[int], healthy_window: ModelInput | None = None
    ) -> ModelInput:
        """Return the model's input, with a `healthy_window` in every channel but `indices`."""
        recording = signal.input
        if recording.shaft_hz == 0:  # the tachometer has failed, since the machine vibrates
            recording = recording._replace(shaft_hz=self.model.healthy_windows[0].shaft_hz)
        if len(indices) == len(signal.channels):
            return recording
        window = healthy_window or list_healthy_windows(self.model, recording.shaft_hz)[0]
        return substitute_channels(recording, indices, window)

"""Metrics of events. An event is a run of three or more consecutive alarming snapshots."""

import numpy as np

import bearingbench as bb


@bb.metric("false-events", needs="events", higher_is_better=False)
def compute_false_events(outcome: bb.Outcome) -> float | None:
    """Events per 1,000 healthy snapshots.

    None if the timeline of `outcome` has no healthy snapshots.
    """
    alarm = outcome.timeline.alarm[outcome.timeline.healthy]
    return 1000 * len(_find_events(alarm)) / len(alarm) if len(alarm) else None


@bb.metric("false-alarms-per-day", needs="events", higher_is_better=False)
def compute_false_alarms_per_day(outcome: bb.Outcome) -> float | None:
    """Events per 24 hours of the healthy stage.

    None unless the healthy stage of `outcome` has a known duration above 0.
    """
    timeline = outcome.timeline
    if timeline.hours_left is None:
        return None
    hours = timeline.hours_left[timeline.healthy]
    if not len(hours) or not np.ptp(hours):
        return None
    # Each snapshot represents one interval, including the last.
    days = np.ptp(hours) * len(hours) / (len(hours) - 1) / 24
    event_count = len(_find_events(timeline.alarm[timeline.healthy]))
    return float(event_count / days)


@bb.metric("detected", needs="events")
def compute_detected(outcome: bb.Outcome) -> float | None:
    """1 if the faulty stage has an event.

    None if the timeline of `outcome` has no faulty snapshots.
    """
    alarm = outcome.timeline.alarm[outcome.timeline.faulty]
    return float(len(_find_events(alarm)) > 0) if len(alarm) else None


@bb.metric("lead-time", needs="events")
def compute_lead_time(outcome: bb.Outcome) -> float | None:
    """Fraction of life left at the first event after the healthy stage; 0 after a false event.

    None if the timeline of `outcome` ends in the healthy stage.
    """
    return _get_remaining_life_at_first_event(outcome, outcome.timeline.life_left)


@bb.metric("warning-hours", needs="events")
def compute_warning_hours(outcome: bb.Outcome) -> float | None:
    """Hours of life left at the first event after the healthy stage; 0 after a false event.

    None if the timeline of `outcome` ends in the healthy stage, or its times have no known unit.
    """
    hours_left = outcome.timeline.hours_left
    return None if hours_left is None else _get_remaining_life_at_first_event(outcome, hours_left)


@bb.metric("detection-delay", needs="events", higher_is_better=False)
def compute_detection_delay(outcome: bb.Outcome) -> float | None:
    """Snapshots from the fault's onset to a confirmed event; the whole evaluation if it is missed.

    None if the timeline of `outcome` has no faulty snapshots.
    """
    return _get_delay(outcome.timeline, in_hours=False)


@bb.metric("detection-delay-hours", needs="events", higher_is_better=False)
def compute_detection_delay_hours(outcome: bb.Outcome) -> float | None:
    """Hours from the fault's onset to a confirmed event; the whole evaluation if it is missed.

    None if the timeline of `outcome` has no faulty snapshots, or its times have no known unit.
    """
    return _get_delay(outcome.timeline, in_hours=True)


@bb.metric("first-prediction-time", needs="events", higher_is_better=False)
def compute_first_prediction_time(outcome: bb.Outcome) -> float:
    """Fraction of life that has passed at the first event, true or false; 1 if there is none.

    After Li, Lei, Lin and Ding, "An improved exponential model for predicting remaining useful
    life of rolling element bearings", IEEE Transactions on Industrial Electronics 62(12) (2015).
    It reads no label of `outcome`.
    """
    event_indices = _find_events(outcome.timeline.alarm)
    return float(1 - outcome.timeline.life_left[event_indices[0]]) if len(event_indices) else 1.0


@bb.metric("first-prediction-hours", needs="events", higher_is_better=False)
def compute_first_prediction_hours(outcome: bb.Outcome) -> float | None:
    """Hours of life that have passed at the first event, true or false; all if there is none.

    None if the times of `outcome` have no known unit, or if only its last snapshot is evaluated.
    """
    timeline = outcome.timeline
    if timeline.hours_left is None or not timeline.life_left[0]:
        return None
    life_hours = timeline.hours_left[0] / timeline.life_left[0]
    return float(life_hours * compute_first_prediction_time(outcome))


def _get_delay(timeline: bb.Timeline, in_hours: bool) -> float | None:
    delays = timeline.list_delays(in_hours)
    if delays is None:
        return None
    onset = timeline.faulty.argmax()
    # False alarms confirm nothing. Alarms in the unclear stage just before the onset do.
    first_index = max(onset - 2, 0)
    event_indices = first_index + _find_events((timeline.alarm & ~timeline.healthy)[first_index:])
    return float(delays[event_indices[0] if len(event_indices) else -1])


def _find_events(alarm: np.ndarray) -> np.ndarray:
    """Return the index of each event's third snapshot, which confirms it."""
    starts_three_alarms = alarm[:-2] & alarm[1:-1] & alarm[2:]
    continues_event = np.append(False, starts_three_alarms[:-1])
    return np.flatnonzero(starts_three_alarms & ~continues_event) + 2


def _get_remaining_life_at_first_event(
    outcome: bb.Outcome, remaining_life: np.ndarray
) -> float | None:
    timeline = outcome.timeline
    healthy_stop = np.flatnonzero(timeline.healthy).max(initial=-1) + 1
    if healthy_stop == len(timeline.alarm):
        return None
    event_indices = _find_events(timeline.alarm[healthy_stop:])
    if compute_false_events(outcome) or not len(event_indices):
        return 0.0
    return float(remaining_life[healthy_stop + event_indices[0]])

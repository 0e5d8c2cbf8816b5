"""The event metrics in hours and days, against worked examples."""

import numpy as np
import pytest

import bearingbench as bb
from bearingbench_plugins.metrics import events


def make_outcome(healthy_flags, faulty_flags, interval_hours=2.0):
    """Return an outcome with one snapshot per character of the flags, in which `x` alarms."""
    alarm = np.array([flag == "x" for flag in healthy_flags + faulty_flags])
    remaining_snapshots = np.arange(len(alarm))[::-1]
    is_faulty = np.arange(len(alarm)) >= len(healthy_flags)
    timeline = bb.Timeline(
        alarm=alarm,
        healthy=~is_faulty,
        faulty=is_faulty,
        life_left=remaining_snapshots / 100,
        hours_left=None if interval_hours is None else interval_hours * remaining_snapshots,
    )
    return bb.Outcome(is_faulty, alarm.astype(float), alarm, timeline)


@pytest.mark.parametrize(
    ("healthy_flags", "faulty_flags", "events_per_day", "warning_hours"),
    [
        ("..xx..x.....", ".xxxxxxx", 0, 8),
        ("xxxx.xxx....", ".xxxxxxx", 2, 0),
        ("xxx...", "", 2, None),
        ("......", ".xx.xx", 0, 0),
        (".", "xxxx", None, 2),
        ("", "xxxx", None, 2),
    ],
)
def test_event_metrics_equal_worked_examples(
    healthy_flags, faulty_flags, events_per_day, warning_hours
):
    outcome = make_outcome(healthy_flags, faulty_flags)
    assert events.compute_false_alarms_per_day(outcome) == pytest.approx(events_per_day)
    assert events.compute_warning_hours(outcome) == warning_hours
    if events_per_day is not None:
        assert events.compute_false_events(outcome) == pytest.approx(1000 * events_per_day / 12)
    expected_lead_time = None if warning_hours is None else warning_hours / 200
    assert events.compute_lead_time(outcome) == expected_lead_time


def test_metrics_in_hours_are_undefined_without_time_unit():
    outcome = make_outcome("xxx...", "xxxx", interval_hours=None)
    assert events.compute_false_alarms_per_day(outcome) is None
    assert events.compute_warning_hours(outcome) is None

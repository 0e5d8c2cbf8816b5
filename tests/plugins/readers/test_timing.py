"""Detection of sample rates and pauses."""

import numpy as np
import pandas as pd
import pytest
import scipy.io

import bearingbench as bb

RNG = np.random.default_rng(0)
X = RNG.normal(size=2000).round(4)
INDICES = np.arange(2000)


def format_csv(heading, times):
    return pd.DataFrame({heading: times, "a": X}).to_csv(index=False, header=bool(heading))


@pytest.mark.parametrize(
    ("variables", "rate", "is_inferred"),
    [
        ({"fs": 24.9}, None, False),
        ({"fs": 1480}, 1480, True),
        ({"fs": 1e12}, None, False),
        ({"sr": 20_000, "rate": 30}, 20_000, True),
        ({"SampleFrequency": 20_000, "fs": 1480}, 20_000, False),
        ({"sample_rate_hz": 50}, 50, False),
        ({"dt": 1e-4}, 10_000, True),
    ],
)
def test_rate_variable_with_short_name_is_marked_inferred(read_file, variables, rate, is_inferred):
    scipy.io.savemat("a.mat", {"data": X, **variables})
    recording = read_file("a.mat")
    assert (recording.sample_rate, recording.rate_inferred) == (rate, is_inferred)


@pytest.mark.parametrize(
    ("heading", "times", "rate", "is_inferred"),
    [
        ("time", INDICES / 216, 216, True),
        ("", INDICES / 216, 216, True),
        ("time (ms)", INDICES / 216, 216_000, False),
        ("time", INDICES * 10, None, False),
        ("Elapsed time [s]", INDICES / 50, 50, False),
        ("time (s)", (INDICES / 950).round(3), 950, False),
        ("time (s)", (INDICES / 4000).round(3), 4000, False),
        ("time (s)", (INDICES / 4000).round(), None, False),
    ],
)
def test_time_column_rate_is_inferred_unless_it_has_a_unit(
    read_file, heading, times, rate, is_inferred
):
    recording = read_file("a.csv", format_csv(heading, times))
    assert recording.sample_rate == (rate and pytest.approx(rate, rel=1e-4))
    assert (recording.rate_inferred, recording.pauses) == (is_inferred, ())


@pytest.mark.parametrize("units", ["s,g", ",g", "[s],[g]"])
def test_time_unit_may_be_in_both_name_and_unit_row(read_file, units):
    recording = read_file("a.csv", f"Time (s),a\n{units}\n" + format_csv("", INDICES / 2000))
    assert (recording.sample_rate, recording.rate_inferred, recording.units["a"]) == (
        2000,
        False,
        "g",
    )


@pytest.mark.parametrize(
    ("header", "cause"),
    [("Time (s),a\nms,g", "another unit"), ("Sample rate: 4 kHz\nTime (s),a", "2000 and 4000 Hz")],
)
def test_contradictory_units_or_rates_are_rejected(read_file, header, cause):
    with pytest.raises(bb.InputError, match=cause):
        read_file("a.csv", f"{header}\n" + format_csv("", INDICES / 2000))


def test_jitter_gives_mean_rate_and_no_pause(read_file):
    times = np.cumsum(RNG.uniform(0.2, 1.8, 2000)) / 1000
    recording = read_file("a.csv", format_csv("time (s)", times))
    assert recording.sample_rate == pytest.approx(1999 / (times[-1] - times[0]))
    assert (recording.rate_inferred, recording.pauses) == (True, ())


@pytest.mark.parametrize("heading", ["time (s)", ""])
@pytest.mark.parametrize(
    ("shift", "pauses"),
    [
        (np.where(INDICES >= 700, 5000, 0), (700,)),
        (np.where(INDICES >= 700, 1, 0) + np.where(INDICES >= 900, 3, 0), (700, 900)),
        (np.where(INDICES >= 700, -700, 0), (700,)),
        (INDICES // 400 * 600, (400, 800, 1200, 1600)),
    ],
    ids=["a pause", "dropped samples", "a restart", "bursts"],
)
def test_pause_is_reported_and_does_not_change_rate(read_file, heading, shift, pauses):
    recording = read_file("a.csv", format_csv(heading, (INDICES + shift) / 2000))
    assert (recording.sample_rate, recording.pauses, len(recording.channels)) == (2000, pauses, 1)


def test_wrapping_counter_gives_pause_only_at_dropped_samples(read_file):
    recording = read_file("a.csv", format_csv("counter", (INDICES + (INDICES >= 700) * 2) % 256))
    assert (recording.sample_rate, recording.pauses, list(recording.channels)) == (
        None,
        (700,),
        ["a"],
    )


@pytest.mark.parametrize(
    "time_format",
    ["%d/%m/%Y %H:%M:%S.%f", "%d %b %Y %H:%M:%S.%f", "%m/%d/%y %I:%M:%S.%f %p", "%M:%S.%f"],
)
def test_timestamps_are_parsed_in_any_format_across_midnight(read_file, time_format):
    timestamps = pd.Timestamp("2024-01-05 23:59:59") + pd.to_timedelta(INDICES, "ms")
    recording = read_file("a.csv", format_csv("taken", timestamps.strftime(time_format)))
    assert (recording.sample_rate, recording.pauses) == (pytest.approx(1000), ())


@pytest.mark.parametrize(
    ("times", "rate"), [(45_316.5 + INDICES / 86_400, None), (45_316.5 + INDICES / 2000, 2000)]
)
def test_serial_dates_are_not_read_as_seconds(read_file, times, rate):
    assert read_file("a.csv", format_csv("time", times)).sample_rate == pytest.approx(rate)


def test_bursts_are_found_when_clock_is_slower_than_samples(read_file):
    recording = read_file(
        "a.csv", format_csv("time (s)", (INDICES / 4000).round(3) + INDICES // 400)
    )
    assert recording.pauses == (400, 800, 1200, 1600)
    assert recording.sample_rate == pytest.approx(4000, rel=1e-3)

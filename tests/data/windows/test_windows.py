"""Window lengths, pauses, and size limits."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.project import save_signals
from support.recordings import (
    index_dataset,
    make_dataset_entry,
    make_noise,
    run_rms,
    save_signal,
    save_table,
)

import bearingbench as bb
from bearingbench.data.ingest import scan
from bearingbench.data.windows import framing


def test_run_rejects_dataset_over_window_or_record_limit(tmp_path, monkeypatch):
    save_signals(tmp_path / "rig")
    monkeypatch.setattr(framing, "MAX_WINDOWS", 499)
    with pytest.raises(bb.InputError, match="500 windows are over the limit"):
        run_rms(make_dataset_entry())
    monkeypatch.setattr(scan, "MAX_RECORDS", 4)
    with pytest.raises(bb.InputError, match="over the limit of 4 records"):
        run_rms(make_dataset_entry())


def get_window_length(samples=20_000, **options):
    save_signal("rig/healthy/a.npy", make_noise(0, samples))
    return index_dataset(**options).shards[0].window_lengths[0]


@pytest.mark.parametrize(
    ("options", "expected_length"),
    [
        ({}, 200),
        ({"window": 512}, 512),
        ({"window": "512"}, 512),
        ({"window": "0.5s"}, 1000),
        ({"window": "250 ms"}, 500),
        ({"window": "8rev", "rpm": 1200}, 800),
        ({"window": "record"}, 20_000),
        ({"rpm": 1500}, 200),
        ({"rpm": 60}, 4000),
        ({"rpm": 70}, 3429),
        ({"rpm": 60, "samples": 3000}, 3000),
    ],
)
def test_index_converts_window_setting_to_samples(options, expected_length):
    assert get_window_length(**options) == expected_length


@pytest.mark.parametrize("window", [4, 0.5, "0s", "-1s", "fast", True, "8rev"])
def test_index_rejects_invalid_window_setting(window):
    with pytest.raises(bb.InputError, match="--rpm" if window == "8rev" else "window must be"):
        get_window_length(window=window)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.sets(st.integers(1, 3999), min_size=1, max_size=5), st.sampled_from([0, 0.5]))
def test_index_drops_exactly_the_windows_that_span_a_pause(pauses, overlap):
    recording = bb.Recording({"x": make_noise(0)}, 2000, pauses=sorted(pauses))
    dataset_index = index_dataset(
        [bb.Record(signal=lambda: recording, label="healthy")], overlap=overlap
    )
    hop = int(200 * (1 - overlap))
    expected_starts = [
        start
        for start in range(0, 3801, hop)
        if not any(start < pause < start + 200 for pause in pauses)
    ]
    assert (dataset_index.row_in_shard * hop).tolist() == expected_starts


def test_run_skips_window_that_spans_pause_in_time_column():
    seconds = np.arange(8000) / 2000 + 60 * (np.arange(8000) >= 5100)
    save_table("rig/healthy/a.csv", **{"time [s]": seconds, "x": make_noise(0, 8000)})
    run = run_rms(make_dataset_entry())
    assert set(range(40)) - set(run.scores.window) == {25}
    starts = run.scores.window.to_numpy()[:, None] * 200
    assert run.scores.score.to_numpy() == pytest.approx(
        make_noise(0, 8000)[starts + range(200)].std(1)
    )
    assert "no window spans a pause" in run.markdown

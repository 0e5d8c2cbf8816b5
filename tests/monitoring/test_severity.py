"""The rise over the baseline, and the velocity RMS."""

import numpy as np
import pytest
from support import machine

import bearingbench as bb
from bearingbench.monitoring.severity import compute_max_velocity


def test_rise_is_that_of_the_highest_channel_in_db(stereo_model):
    machine.write_recording("new/1.npy", (1, 1), seconds=5)
    machine.write_recording("new/2.npy", (1, 10), seconds=5)
    machine.write_recording("new/3.npy", (0, 2), seconds=5)
    assert bb.score(stereo_model, "new").files.rise_db.tolist() == pytest.approx(
        [0, 20, 6], abs=0.3
    )


def test_rise_is_over_the_baseline_of_the_files_speed(project):
    lines = ["path,label,rpm", "faulty.npy,faulty,600"]
    machine.write_recording("rig/faulty.npy", level=9)
    for number, rpm in enumerate([600, 600, 1200, 1200]):
        machine.write_recording(f"rig/{number}.npy", rpm / 600, seconds=10)
        lines.append(f"{number}.npy,healthy,{rpm}")
    project.write_file("rig/manifest.csv", "\n".join(lines))
    model, recording = machine.export_model(), machine.write_recording("new.npy", 2, seconds=5)
    rises = [bb.score(model, recording, rpm=rpm).rows[0]["rise_db"] for rpm in (600, 900, 1200)]
    assert rises == pytest.approx([6, 2.5, 0], abs=0.3)


@pytest.mark.parametrize(("unit", "mm_per_s2"), [("g", 9806.65), ("m/s2", 1000)])
def test_velocity_rms_of_sines_is_their_integral_within_the_band(unit, mm_per_s2):
    times = np.arange(16_000) / 8000
    amplitudes = {2.3: 5.0, 29.7: 0.1, 411.1: 0.8, 2500.0: 9.0}  # by frequency in Hz
    samples = 1 + sum(size * np.sin(2 * np.pi * hz * times) for hz, size in amplitudes.items())
    velocities = [amplitudes[hz] * mm_per_s2 / (2 * np.pi * hz) for hz in (29.7, 411.1)]
    expected = np.hypot(*velocities) / np.sqrt(2)
    channels = np.array([samples / 2, samples, samples * 2])
    assert compute_max_velocity(channels, 8000, [unit, unit, "v"]) == pytest.approx(expected, 1e-3)
    assert np.isnan(compute_max_velocity(channels, 1500, [unit] * 3))


def test_velocity_needs_a_unit_from_the_file_or_the_option(project, model):
    samples = np.sqrt(2) * np.sin(2 * np.pi * 50.3 * np.arange(4000) / machine.SAMPLE_RATE_HZ)
    np.save("plain.npy", samples)
    np.savetxt("stated.csv", samples, header="acc [m/s²]", comments="", encoding="utf-8")
    expected = 1000 / (2 * np.pi * 50.3)
    velocities = bb.score(model, ["plain.npy", "stated.csv"]).files.velocity_mm_s.tolist()
    assert velocities == pytest.approx([np.nan, expected], rel=1e-3, nan_ok=True)
    result = bb.score(model, ["plain.npy", "stated.csv"], acceleration_unit="g")
    assert result.files.velocity_mm_s.tolist() == pytest.approx(
        [9.80665 * expected, expected], 1e-3
    )
    message = project.run_cli("score", model, "plain.npy", "--acceleration-unit", "V", status=2)
    assert "--acceleration-unit must be one of g, mg, m/s2, mm/s2, not 'V'" in message

"""Null tests: equal noise under two labels is rejected or scores near chance, in any format."""

import os

import numpy as np
import pytest
import scipy.io
import soundfile
from support.recordings import make_dataset_entry, make_noise, run_rms, save_table

import bearingbench as bb

RATE, STANDARD_GRAVITY = 2000, 9.80665


def make_csv_writer(*header, gain=1, rate=RATE):
    def write_file(path, signal):
        columns = {"time [s]": np.arange(signal.shape[1]) / rate}
        # The second sensor has the higher amplitude, at any column index.
        columns |= {name: gain * signal[int(name[0] == "b")] for name in header}
        save_table(f"{path}.csv", **columns)

    return write_file


def make_wav_writer(subtype, rate=RATE, channels=1):
    return lambda path, signal: soundfile.write(
        f"{path}.wav", signal[:channels].T / 20, rate, subtype
    )


def make_npy_writer(gain=1):
    return lambda path, signal: np.save(f"{path}.npy", gain * signal[0])


def make_mat_writer(*names):
    return lambda path, signal: scipy.io.savemat(
        f"{path}.mat", {name: signal[int(name == "b")] for name in names}
    )


@pytest.mark.parametrize(
    ("write_healthy", "write_faulty", "is_accepted"),
    [
        (make_csv_writer("a"), make_npy_writer(), True),
        (make_csv_writer("a", "b"), make_mat_writer("a", "b"), True),
        (make_wav_writer("PCM_16"), make_wav_writer("FLOAT"), True),
        (make_csv_writer("a [m/s2]"), make_csv_writer("A (m/s²)"), True),
        (make_wav_writer("PCM_16"), make_npy_writer(), False),
        (make_csv_writer("a [g]"), make_npy_writer(STANDARD_GRAVITY), False),
        (make_csv_writer("a [g]"), make_csv_writer("a", gain=STANDARD_GRAVITY), False),
        (make_csv_writer("a [g]"), make_csv_writer("a [m/s2]", gain=STANDARD_GRAVITY), False),
        (make_csv_writer("a [g]"), make_csv_writer("a [mg]", gain=1000), False),
        (make_csv_writer("a"), make_csv_writer("b"), False),
        (make_csv_writer("a", "b"), make_csv_writer("b", "a"), False),
        (make_csv_writer("a", "b"), make_mat_writer("b", "a"), False),
        (make_wav_writer("FLOAT"), make_wav_writer("FLOAT", channels=2), False),
        (make_csv_writer("a"), make_csv_writer("a", rate=2 * RATE), False),
        (make_wav_writer("FLOAT"), make_wav_writer("FLOAT", rate=2 * RATE), False),
    ],
)
def test_run_rejects_equal_noise_or_scores_it_near_chance(write_healthy, write_faulty, is_accepted):
    for label_index, (label, write_file) in enumerate(
        {"healthy": write_healthy, "faulty": write_faulty}.items()
    ):
        os.makedirs(f"rig/{label}")
        for k in range(2):
            write_file(
                f"rig/{label}/{label}{k}", make_noise(2 * label_index + k, (2, 20_000)) * [[1], [2]]
            )
    if is_accepted:
        assert run_rms(make_dataset_entry()).leaderboard.auroc[0] == pytest.approx(0.5, abs=0.12)
    else:
        with pytest.raises(bb.InputError, match=r"scale|one unit|one name|mixed sample rates"):
            run_rms(make_dataset_entry())


def test_run_scores_equal_noise_at_two_rates_near_chance_after_resampling():
    for label_index, (label, rate) in enumerate({"healthy": 48_000, "faulty": 12_000}.items()):
        os.makedirs(f"rig/{label}")
        # White noise of one density, whose RMS grows with the bandwidth.
        signal = make_noise(label_index, 20 * rate) * (rate / 48_000) ** 0.5 / 10
        soundfile.write(f"rig/{label}/a.wav", signal, rate, "FLOAT")
    run = run_rms(make_dataset_entry(), preprocessors=[[{"use": "resample", "rate": 12_000}]])
    assert run.leaderboard.auroc[0] == pytest.approx(0.5, abs=0.12)

"""first-warning on synthetic signals whose faults and nuisances are known."""

import copy

import numpy as np
import pytest
from scipy.signal import lfilter

import bearingbench as bb
from bearingbench_plugins.detectors.first_warning.bands import FilterBank
from bearingbench_plugins.detectors.first_warning.comb import CombFilter
from bearingbench_plugins.detectors.first_warning.detector import FirstWarning
from bearingbench_plugins.detectors.first_warning.state import ExponentialAverage, MovingMedian

SAMPLE_RATE, WINDOW_LENGTH, SHAFT_HZ = 25_600, 2560, 30.0
TIME = np.arange(WINDOW_LENGTH) / SAMPLE_RATE
METADATA = {"shaft_hz": SHAFT_HZ, "orders": {"BPFO": 3.6, "BPFI": 5.4, "BSF": 2.35, "FTF": 0.4}}


def make_noise(count, seed=1, channels=2, samples=WINDOW_LENGTH):
    return np.random.default_rng(seed).normal(size=(count, channels, samples))


def make_impacts(order, db, pole=0.92, shaft_hz=SHAFT_HZ):
    force = np.diff(np.floor(TIME * order * shaft_hz + 0.5), prepend=0)
    ringing = lfilter([1], [1, -2 * pole * np.cos(1.3), pole**2], force)
    return ringing / ringing.std() * 10 ** (db / 20)


def make_windows(signal, shaft_hz=None, orders=None):
    speeds = None if shaft_hz is None else np.broadcast_to(shaft_hz, len(signal))
    signal = np.asarray(signal, np.float32)
    return bb.Windows(SAMPLE_RATE, signal=signal, shaft_hz=speeds, fault_orders=orders)


def fit_detector(signal=None, **metadata):
    detector = FirstWarning()
    detector.fit(make_windows(make_noise(100, seed=0) if signal is None else signal, **metadata))
    return detector


def score_stages(detector, *stages, **metadata):
    """Score one window per snapshot, and return the scores of the last stage."""
    detector = copy.deepcopy(detector)
    scores = [
        detector.score(make_windows(row[None], **metadata)) for stage in stages for row in stage
    ]
    last = scores[-len(stages[-1]) :]
    return {name: np.concatenate([snapshot[name] for snapshot in last]) for name in last[0]}


def find_alarms(scores):
    return np.any(list(scores.values()), axis=0)


@pytest.mark.parametrize("metadata", [METADATA, {"shaft_hz": SHAFT_HZ}, {}])
@pytest.mark.parametrize("order", [3.6, 5.4, 4.7])
def test_impacts_that_raise_rms_by_three_percent_give_a_periodicity_score(metadata, order):
    detector = fit_detector(**metadata)
    assert not find_alarms(score_stages(detector, make_noise(60), **metadata)).any()
    scores = score_stages(
        detector, make_noise(20), make_noise(20, 2) + make_impacts(order, -12), **metadata
    )
    assert (scores["rhythm"] > 0).mean() > 0.8
    assert not scores["level"].any()


def test_periodicity_in_training_gives_no_alarm():
    healthy_impacts = make_impacts(3.6, -12)
    assert score_stages(fit_detector(**METADATA), make_noise(30) + healthy_impacts, **METADATA)[
        "rhythm"
    ][3:].all()
    assert not find_alarms(
        score_stages(
            fit_detector(make_noise(100, 0) + healthy_impacts, **METADATA),
            make_noise(30) + healthy_impacts,
            **METADATA,
        )
    ).any()


def test_new_fault_orders_replace_those_of_training():
    other = METADATA | {"orders": {"bpfo": 6.5}}
    faulty = make_noise(10) + make_impacts(6.5, -12)
    assert not score_stages(fit_detector(**METADATA), faulty, **METADATA)["rhythm"].any()
    assert score_stages(fit_detector(**METADATA), faulty, **other)["rhythm"][3:].all()


def test_step_in_one_band_alarms_until_it_becomes_the_recent_level():
    hiss = lfilter([1], [1, -1.6 * np.cos(2), 0.64], make_noise(80, 3)) * [[0.45], [0]]
    scores = score_stages(fit_detector(), make_noise(70), make_noise(80, 2) + hiss)
    assert scores["step"][3:20].all()
    assert not find_alarms(scores)[50:].any()


def test_slow_level_rise_alarms_and_keeps_alarming():
    rise_db = np.minimum(np.arange(400) / 75, 4)
    scores = score_stages(fit_detector(), make_noise(400) * 10 ** (rise_db[:, None, None] / 20))
    assert not find_alarms(scores)[rise_db < 2].any()
    assert scores["level"][rise_db > 3].all()


def test_raised_bands_alarm_under_a_much_stronger_tone():
    hum = 30 * np.sin(2 * np.pi * 90 * TIME)
    detector = fit_detector(make_noise(100, 0) + hum)
    assert not find_alarms(score_stages(detector, make_noise(10) + hum)).any()
    assert score_stages(detector, 3 * make_noise(10) + hum)["level"].all()


def test_run_in_lowers_the_reference_and_a_stop_leaves_no_lasting_alarm():
    detector = fit_detector()
    assert not score_stages(detector, 1.25 * make_noise(10))["level"].any()
    assert score_stages(detector, 0.8 * make_noise(10, 2), 1.25 * make_noise(10))["level"][5:].all()
    assert not find_alarms(
        score_stages(detector, np.zeros((40, 2, WINDOW_LENGTH)), make_noise(80))
    )[50:].any()


def test_decreases_single_impulses_and_tones_do_not_alarm_but_repeated_impulses_do():
    once, twice = make_noise(30, 2), make_noise(30, 2)
    once[..., 900] += 40
    twice[..., [900, 1750]] += 40
    tone = make_noise(30, 2) + 0.7 * np.sin(2 * np.pi * 7013.7 * TIME)
    for changed in (make_noise(30, 2) / 3, once, tone):
        assert not find_alarms(
            score_stages(fit_detector(**METADATA), make_noise(20), changed, **METADATA)
        ).any()
    assert find_alarms(
        score_stages(fit_detector(**METADATA), make_noise(60), twice[:15], **METADATA)
    )[3:].all()


def test_each_speed_has_a_baseline_and_a_speed_change_is_no_step():
    new_windows = iter(make_noise(60)[:, None])

    def make_snapshot(speed, gain=1):
        return make_windows(gain * next(new_windows) * (speed / 20) ** 2, speed)

    speeds = np.repeat([20.0, 30.0], 50)
    detector = fit_detector(make_noise(100, 0) * (speeds[:, None, None] / 20) ** 2, shaft_hz=speeds)
    for speed in np.repeat([20.0, 25, 30, 40, 25, 21], 6):
        assert not find_alarms(detector.score(make_snapshot(speed))).any()
    for speed in (20.0, 25, 40):
        faulty = copy.deepcopy(detector)
        assert [faulty.score(make_snapshot(speed, gain=2.5)) for _ in range(4)][-1]["level"] > 0


@pytest.mark.parametrize("unit", [1e-6, 1e7])
def test_scores_do_not_depend_on_unit_or_offset(unit):
    train, later = (
        make_noise(100, 0),
        [make_noise(10), 1.5 * make_noise(10, 2) + make_impacts(3.6, -6)],
    )
    expected = score_stages(fit_detector(train), *later)
    scaled = score_stages(
        fit_detector((train + 5) * unit), *((stage + 5) * unit for stage in later)
    )
    for name, scores in expected.items():
        assert scores.any()
        assert scaled[name] == pytest.approx(scores, abs=0.01)


@pytest.mark.parametrize(("channels", "samples"), [(1, 512), (3, 1001), (1, 20_011)])
def test_detector_works_for_any_window_shape(channels, samples):
    detector = fit_detector(make_noise(30, 0, channels, samples), **METADATA)
    new_windows = make_noise(8, 1, channels, samples)
    assert not find_alarms(detector.score(make_windows(new_windows, **METADATA))).any()
    assert find_alarms(detector.score(make_windows(5 * new_windows, **METADATA))).all()


def test_invalid_parameters_and_short_windows_are_refused():
    with pytest.raises(bb.Unsuitable, match="512 samples"):
        fit_detector(make_noise(20, samples=511))
    for name, value in (("weight", 0), ("weight", 1.5), ("snapshots", 2)):
        with pytest.raises(bb.InputError, match=name):
            FirstWarning(**{name: value})


def test_broadband_level_is_the_energy_without_the_strongest_sixteenth():
    signal = make_noise(3) * np.linspace(1, 2, WINDOW_LENGTH)
    signal -= signal.mean(axis=-1, keepdims=True)
    power = (signal**2).sum(axis=1)
    rest = [
        np.roll(power, -start, axis=1)[:, 160:].sum(axis=1) for start in range(0, WINDOW_LENGTH, 80)
    ]
    levels, _ = FilterBank(WINDOW_LENGTH).measure_bands(signal.astype(np.float32))
    assert levels[:, 0] == pytest.approx(10 * np.log10(np.min(rest, axis=0)), abs=1e-3)


def test_noise_gives_unit_power_at_every_harmonic():
    bands = FilterBank(WINDOW_LENGTH)
    envelopes = bands.measure_bands(make_noise(200).astype(np.float32))[1]
    lines = (
        CombFilter.from_fault_orders(bands, None, 0.1, 1)
        .compute_harmonic_power(envelopes, np.ones(200))
        .mean(axis=(0, -1))
    )
    assert lines[:2] == pytest.approx(1, abs=0.2)


def test_running_statistics_match_a_linear_filter_and_a_sliding_median():
    rows = np.random.default_rng(0).normal(size=(30, 4))
    average, recent = ExponentialAverage(0.3), MovingMedian(7)
    actual = np.concatenate([average.add_rows(part, 0) for part in np.split(rows, [1, 12])])
    assert actual == pytest.approx(lfilter([0.3], [1, -0.7], rows, axis=0))
    assert recent.get_median() is None
    for snapshot in rows.reshape(15, 2, 4):
        recent.add_snapshot(snapshot)
    assert recent.get_median() == pytest.approx(
        np.median(rows[-14:].reshape(7, 2, 4).mean(1), axis=0)
    )


def test_detector_finds_a_simulated_fault_that_rms_misses():
    dataset = {"use": "sim-rolling", "bearings": 2, "snapshots": 250, "fault_rise": 0.05, "seed": 7}
    run = bb.run(
        {"datasets": [dataset], "detectors": ["first-warning", "rms"]}, report=False, debug=True
    )
    leaderboard = run.leaderboard.set_index("detector")
    assert leaderboard.loc["first-warning", "recall"] > 0.9 > 0.6 > leaderboard.loc["rms", "recall"]
    assert leaderboard.loc["first-warning", "fpr"] < 0.02

"""Pretraining, and the splits `commissioning` and `transfer`."""

from dataclasses import replace

import numpy as np
import pytest
from support.spies import (
    RATE,
    WINDOW,
    Distance,
    PretrainingSpy,
    Spy,
    find_source_records,
    make_dataset_entry,
    make_recording,
    make_snapshots,
    pop_recorded_calls,
    run_in_process,
)

import bearingbench as bb


def make_bearings(healthy=12):
    conditions = dict(zip("abcd", ["slow", "slow", "fast", "fast"], strict=True))
    return [
        record
        for unit, condition in conditions.items()
        for record in make_snapshots(unit, healthy, 3, condition=condition)
    ]


def make_labelled_records():
    return [
        make_recording(f"{load}-{label}", 30, label, condition=load)
        for load in ("light", "medium", "heavy")
        for label in ("healthy", "faulty")
    ]


def make_transfer_protocol(**keys):
    return {"splits": [{"use": "transfer", **keys}]}


def find_exhibit_records(records, exhibit, key):
    return find_source_records(records, np.array(exhibit[key], np.float32))


@pytest.mark.parametrize(
    "split", ["forward", "grouped", "shuffled", {"use": "commissioning", "windows": 6}]
)
def test_pretrain_receives_only_healthy_windows_of_other_bearings(split):
    records = make_bearings(20)
    run = run_in_process(records, [PretrainingSpy], protocol={"splits": [split]})
    assert len(run.exhibits) == 4
    for exhibit in run.exhibits:
        others = find_exhibit_records(records, exhibit, "others")
        held_out = run.scores[(run.scores.unit == exhibit["unit"]) & (run.scores.role != "train")]
        allowed = set("abcd") - {name[0] for name in held_out.record}
        assert exhibit["unit"] not in allowed
        assert others == [
            record for record in records if record.unit in allowed and record.label == "healthy"
        ]
        pairs = set(zip(exhibit["run"], (record.unit for record in others), strict=True))
        assert len(pairs) == len(allowed) == len(set(exhibit["run"]))


def test_pretrain_on_other_dataset_excludes_bearing_present_in_both():
    tested_records = make_snapshots("a", 12, 3)
    public_records = make_snapshots("x", 12, 3)
    duplicates = [replace(record, unit="duplicate") for record in tested_records]
    run = run_in_process(
        [
            make_dataset_entry(tested_records),
            make_dataset_entry(public_records + duplicates, "public"),
        ],
        [{"use": PretrainingSpy, "pretrain_on": "public"}],
    )
    (exhibit,) = (exhibit for exhibit in run.exhibits if exhibit["dataset"] == "rig")
    names = [
        record.name
        for record in find_exhibit_records(tested_records + public_records, exhibit, "others")
    ]
    assert names == [f"x/{index}" for index in range(12)]


def test_pretraining_is_skipped_without_other_bearings():
    run = run_in_process(make_labelled_records(), [PretrainingSpy, "rms"])
    assert run.leaderboard.detector.tolist() == ["rms"]
    assert "it pretrains, and there is no other bearing" in run.markdown


def test_commissioning_trains_on_first_whole_snapshots_regardless_of_onset():
    records = make_snapshots("early", 32, 48, windows=5) + make_snapshots("late", 75, 5, windows=5)
    records += make_snapshots("too-early", 20, 60, windows=5)
    run = run_in_process(records, protocol={"splits": [{"use": "commissioning", "windows": 148}]})
    expected = ["train"] * 100 + ["calibration"] * 50 + ["evaluation"] * 250
    roles = run.scores.groupby("unit").role.agg(list).to_dict()
    assert roles == {"early": expected, "late": expected}
    assert "too-early is left out of commissioning" in run.markdown


def test_commissioning_of_long_recording_shares_no_sample_between_roles():
    records = [make_recording(name, 100, condition=name) for name in ("light", "heavy")]
    run = run_in_process(
        [make_dataset_entry(records, overlap=0.75)],
        protocol={"splits": [{"use": "commissioning", "windows": 60}]},
    )
    spans = run.scores.groupby(["record", "role"], sort=False).window.agg(["min", "max"])
    assert spans.to_numpy().tolist() == [[0, 39], [43, 59], [63, 396]] * 2


@pytest.mark.parametrize(
    ("make_records", "keys", "sources"),
    [
        (make_bearings, {}, {"a": "c d", "b": "c d", "c": "a b", "d": "a b"}),
        (make_bearings, {"source": ["slow"]}, {"c": "a b", "d": "a b"}),
        (make_bearings, {"target": ["a"]}, {"a": "b c d"}),
        (make_bearings, {"source": ["a", "c"], "target": ["fast"]}, {"c": "a", "d": "a"}),
        (
            make_labelled_records,
            {},
            {"heavy": "light medium", "light": "heavy medium", "medium": "heavy light"},
        ),
        (make_labelled_records, {"source": ["light"], "target": ["heavy"]}, {"heavy": "light"}),
    ],
)
def test_transfer_excludes_target_from_training_and_calibration(make_records, keys, sources):
    records = make_records()
    run = run_in_process(
        records, [Spy], protocol=make_transfer_protocol(**keys), perturbations=["noise"]
    )
    assert run.cells.unit.tolist() == list(sources)

    def get_unit_or_condition(record):
        return record.unit or record.condition

    calls = pop_recorded_calls("score")
    fits = iter(pop_recorded_calls("fit"))
    for unit, source in sources.items():
        scores = run.scores[run.scores.unit == unit]
        by_role = {role: set(rows.record) for role, rows in scores.groupby("role")}
        assert by_role["evaluation"] == {
            record.name for record in records if get_unit_or_condition(record) == unit
        }
        expected = sorted(scores.score[scores.role == "calibration"])
        calibration = next(call for call in calls if sorted(call.std(axis=(1, 2))) == expected)
        train = next(fits)
        source_records = find_source_records(records, np.concatenate([train, calibration]))
        assert {(get_unit_or_condition(record), record.label) for record in source_records} == {
            (name, "healthy") for name in source.split()
        }
        assert not np.intersect1d(train[:, 0, 0], calibration[:, 0, 0]).size


def test_transfer_works_across_datasets_with_equal_record_names():
    lab = make_labelled_records()
    plant = [replace(record, signal=2 * record.signal) for record in make_labelled_records()]
    run = run_in_process(
        [make_dataset_entry(lab, "lab"), make_dataset_entry(plant, "plant")],
        [Spy],
        protocol=make_transfer_protocol(source=["lab"], target=["plant"])
        | {"thresholds": ["percentile", "ewma"]},
        perturbations=["wear"],
        report=True,
    )
    assert set(run.cells.dataset) == {"plant"}
    assert None not in find_source_records(lab, *pop_recorded_calls("fit"))
    assert (run.scores.role == "evaluation").sum() == 6 * 30
    assert run.leaderboard.fpr.tolist() == [1, 1]
    assert bb.evaluate(run, report=False).results.equals(run.results)


def make_two_datasets(channels=1, rate=RATE, **entry):
    records = [make_recording("x", shape=(channels, 60 * WINDOW), sample_rate=rate)]
    return [
        make_dataset_entry(records, "lab", **entry),
        make_dataset_entry(make_labelled_records(), "plant"),
    ]


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"channels": 2}, "lab has 2 channel.s. and plant has 1. Choose as many of each"),
        ({"rate": 2 * RATE}, "last 0.05 s and those of plant 0.1 s. Give both the same `window`"),
        ({"window": WINDOW + 1}, "last 0.1005 s and those of plant 0.1 s"),
        ({"rate": 2 * RATE, "window": "0.1s"}, "with one that resamples to 2000 Hz"),
    ],
)
def test_transfer_between_incompatible_datasets_raises_with_advice(keys, advice):
    with pytest.raises(bb.InputError, match=advice):
        run_in_process(make_two_datasets(**keys), protocol=make_transfer_protocol(source=["lab"]))


def test_transfer_raises_if_resampled_windows_differ_by_one_sample():
    with pytest.raises(bb.InputError, match="a whole number of samples at both rates"):
        run_in_process(
            make_two_datasets(rate=2564, window="0.1s"),
            preprocessors=[{"use": "resample", "rate": RATE}],
            protocol=make_transfer_protocol(source=["lab"]),
        )


@pytest.mark.parametrize("rate", [2 * RATE, 4096])
def test_transfer_between_sample_rates_works_with_resampling(rate):
    run = run_in_process(
        make_two_datasets(rate=rate, window="0.1s"),
        ["rms", Distance],
        preprocessors=[[{"use": "resample", "rate": RATE}, "time-stats"]],
        perturbations=["wear", "transplant"],
        protocol=make_transfer_protocol(source=["lab"]),
    )
    assert run.cells.status.tolist() == ["ok", "ok"]
    assert set(run.perturbed.perturbation) == {"wear", "transplant"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"target": ["hevy"]}, "no condition, unit or dataset 'hevy'. Did you mean 'heavy'"),
        ({"source": ["light"], "target": ["light"]}, "both the source and the target"),
        ({"target": ["rig"]}, "its source has too few healthy windows"),
    ],
)
def test_invalid_transfer_is_rejected(keys, message):
    with pytest.raises(bb.InputError, match=message):
        run_in_process(make_labelled_records(), protocol=make_transfer_protocol(**keys))


@pytest.mark.parametrize("keys", [{}, {"target": ["fast"]}, {"source": ["slow"]}])
def test_pretrain_receives_no_bearing_of_transfer_target(keys):
    records = [
        *make_bearings(),
        *make_snapshots("e", 12, 3, condition="slow"),
        *make_snapshots("f", 12, 3, condition="slow"),
    ]
    run = run_in_process(records, [PretrainingSpy], protocol=make_transfer_protocol(**keys))
    exhibits = [exhibit for exhibit in run.exhibits if exhibit["unit"] in "cd"]
    assert len(exhibits) == 2
    for exhibit in exhibits:
        others = find_exhibit_records(records, exhibit, "others")
        scores = run.scores[run.scores.unit == exhibit["unit"]]
        assert {(record.condition, record.label) for record in others} == {("slow", "healthy")}
        assert not {record.name for record in others} & set(scores.record)

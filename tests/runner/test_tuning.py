"""Selecting a grid point and a threshold on the `tune_on` units, and ranking on the others."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.spies import make_dataset_entry, make_recording, make_snapshots, run_in_process

import bearingbench as bb

THRESHOLDS = [{"use": "sigma", "k": 0, "as": "low"}, {"use": "sigma", "k": 4, "as": "high"}]


@bb.detector("half", needs="signal", deterministic=True)
class Half:
    """The RMS of one half of each window, relative to that of the training windows."""

    def __init__(self, part: int = 0):
        self.part = part

    def fit(self, train):
        self.baseline = train.signal.std() + getattr(self, "prior", 0)

    def score(self, windows):
        return np.split(windows.signal, 2, axis=2)[self.part].std(axis=(1, 2)) / self.baseline


@bb.detector("pretrained-half", needs="signal", deterministic=True)
class PretrainedHalf(Half):
    def pretrain(self, others):
        self.prior = others.signal.std()


GRID = {"use": Half, "grid": {"part": [0, 1]}}


def restrict_fault(part, records):
    """Restrict the fault in `records` to the half of each window at the index `part`."""
    for record in records:
        if record.label == "faulty":
            record.signal.reshape(-1, 2, 100)[:, 1 - part] /= 2
    return records


def make_bearings(part, names, seed=0):
    records = []
    for index, name in enumerate(names):
        records += make_snapshots(name, 25, 5, seed=seed, condition=str(index % 3))
    return restrict_fault(part, records)


@pytest.mark.parametrize("split", ["forward", "grouped", "transfer"])
def test_tuning_selection_is_independent_of_other_units(split):
    opposed_records = [
        replace(record, signal=1.2 * record.signal) for record in make_bearings(0, "xy", seed=1)
    ]
    protocol = {"splits": [split], "tune_on": list("abcd"), "thresholds": THRESHOLDS}
    agreeing, opposed = (
        run_in_process(
            make_bearings(1, "abcd") + others,
            [GRID, GRID | {"use": PretrainedHalf}],
            out,
            protocol=protocol,
        )
        for out, others in (("one", make_bearings(1, "xy")), ("two", opposed_records))
    )
    for run in (agreeing, opposed):
        leaderboard = run.leaderboard
        assert set(leaderboard.detector) == {"half(part=1)", "pretrained-half(part=1)"}
        assert leaderboard.threshold.tolist() == ["high", "high"]
        assert set(run.by_unit.index.unique("unit")) == {"x", "y"}
        assert sorted(run.boards[0].tuned_on) == list("abcd")
        assert "chosen on evaluation data" not in run.markdown
    assert (agreeing.leaderboard.recall > 0.9).all()
    assert (opposed.leaderboard.recall < 0.5).all()
    first, second = (run.scores[run.scores.unit < "x"] for run in (agreeing, opposed))
    assert set(first.unit) == set("abcd")
    pd.testing.assert_frame_equal(first, second, check_exact=True)


@pytest.mark.parametrize("split", ["forward", "grouped"])
def test_tune_on_accepts_labelled_dataset(split):
    def make_records(part, seed):
        healthy = [make_recording(name, 40, seed=seed) for name in "abc"]
        return healthy + restrict_fault(
            part, [make_recording(name, 20, "faulty", seed) for name in "fgh"]
        )

    run = run_in_process(
        [
            make_dataset_entry(make_records(1, 0), "lab"),
            make_dataset_entry(make_records(0, 1), "plant"),
        ],
        [GRID],
        protocol={"splits": [split], "tune_on": ["lab"]},
        report=True,
    )
    (row,) = run.leaderboard.itertuples()
    assert (row.dataset, row.detector) == ("plant", "half(part=1)")
    assert row.recall < 0.3
    assert "were chosen on lab" in run.markdown


def test_tuning_bearing_does_not_match_unit_of_labelled_dataset_with_same_name():
    labelled = [make_recording(name, 20, unit=name) for name in "abcxyz"]
    run = run_in_process(
        [make_dataset_entry(make_bearings(1, "abcx")), make_dataset_entry(labelled, "plant")],
        [GRID],
        protocol={"splits": ["grouped"], "tune_on": list("abc")},
    )
    assert run.leaderboard.set_index("dataset").units.to_dict() == {"rig": 1, "plant": 5}
    assert len(run.cells.query("dataset == 'plant'")) == 2 * 5


def test_leaderboard_notes_detector_without_tuning_results():
    """The only bearing in `tune_on` has no other to pretrain on."""
    detectors = [GRID, GRID | {"use": PretrainedHalf}]
    run = run_in_process(make_bearings(1, "axy"), detectors, protocol={"tune_on": ["a"]})
    assert set(run.leaderboard.detector) == {"half(part=1)", "pretrained-half(part=0)"}
    assert "pretrained-half: no setting has a result on those units" in run.markdown


def test_grid_without_tune_on_has_parameter_columns_and_warning():
    run = run_in_process(make_bearings(1, "ab"), [GRID, "rms"])
    leaderboard = run.leaderboard.set_index("detector")
    assert leaderboard.part[["half(part=0)", "half(part=1)"]].tolist() == [0, 1]
    assert pd.isna(leaderboard.part["rms"])
    assert "The best grid point of half is chosen on evaluation data" in run.markdown
    assert (
        "evaluation data"
        not in run_in_process(make_bearings(1, "ab"), [Half], out="plain").markdown
    )


@pytest.mark.parametrize(
    ("names", "message"),
    [(["aa"], "no dataset or bearing run to failure 'aa'"), (["a", "b"], "names every unit")],
)
def test_invalid_tune_on_is_rejected(names, message):
    with pytest.raises(bb.InputError, match=message):
        run_in_process(make_bearings(1, "ab"), protocol={"tune_on": names})


def test_tune_on_requires_dataset_for_ambiguous_bearing_name():
    simulated = {
        "use": "sim-rolling",
        "bearings": 2,
        "snapshots": 30,
        "samples": 256,
        "window": 256,
    }
    datasets = [simulated | {"as": "a"}, simulated | {"as": "b", "seed": 1}]
    datasets.append({"use": "pronostia", "optional": True})

    def list_ranked_units(*tune_on):
        table = {"datasets": datasets, "detectors": ["rms"], "protocol": {"tune_on": tune_on}}
        run = bb.run(table, report=False, debug=True)
        return [(ranking.dataset, unit.unit) for ranking in run.boards for unit in ranking.units]

    with pytest.raises(bb.InputError, match="Write a/sim1 or b/sim1"):
        list_ranked_units("sim1")
    assert list_ranked_units("a/sim1", "pronostia/Bearing1_1") == [
        ("a", "sim2"),
        ("b", "sim1"),
        ("b", "sim2"),
    ]

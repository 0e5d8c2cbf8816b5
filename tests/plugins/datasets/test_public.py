"""The `public` plugin, through the builders of bearing-datasets on synthetic files."""

import re

import bearing_datasets
import numpy as np
import pytest
from support.project import ROOT
from support.recordings import run_rms

import bearingbench as bb
from bearingbench_plugins.datasets.public import Public
from bearingbench_plugins.datasets.run_to_failure import Ims, Pronostia


def list_records(name, **parameters):
    return list(Public(name, **parameters).records())


def list_records_and_notes(name, **parameters):
    dataset = Public(name, **parameters)
    return list(dataset.records()), " ".join(dataset.notes)


def make_entry(name, **parameters):
    """Return a dataset entry with a window that fits the synthetic records."""
    return {"use": "public", "name": name, "window": 16, **parameters}


def read_documented_results(*statuses):
    """Return (dataset name, documented result) for each result that starts with a status."""
    page = (ROOT / "docs/reference/public-dataset-catalogue.md").read_text("utf-8")
    rows = re.findall(rf"^\| (`.*`) \| ((?:{'|'.join(statuses)})[^|]*) \|", page, re.MULTILINE)
    return [(name, result) for names, result in rows for name in re.findall(r"`(\w+)`", names)]


def test_docs_list_every_dataset_once():
    names = [name for name, _ in read_documented_results("Ranked", "Refused")]
    assert sorted(names) == bearing_datasets.list_datasets()


@pytest.mark.parametrize(("name", "documented"), read_documented_results("Ranked"))
def test_ranked_dataset_behaves_as_documented(use_dataset, name, documented):
    use_dataset(name)
    records, notes = list_records_and_notes(name)
    recordings = [record.signal() for record in records[:: 1 + len(records) // 40]]
    assert len({tuple(recording.channels) for recording in recordings}) == 1
    assert all(np.isfinite(list(recording.channels.values())).all() for recording in recordings)
    has_mixed_rates = len({recording.sample_rate for recording in recordings}) > 1
    assert has_mixed_rates == ("`resample`" in documented)
    assert ("Caution" in notes) == ("caution" in documented)
    assert all((record.time is not None) == ("over time" in documented) for record in records)
    if "over time" not in documented:
        assert {record.label for record in records} == {"healthy", "faulty"}


@pytest.mark.parametrize(("name", "documented"), read_documented_results("Refused"))
def test_rejected_dataset_raises_documented_error(use_dataset, name, documented):
    use_dataset(name)
    if "`where`" in documented:
        message = "machines"
    elif "`channels`" in documented:
        message = "vibration or sound"
    else:
        message = "no healthy"
    with pytest.raises(bb.InputError, match=message):
        list_records(name)


@pytest.mark.parametrize(
    ("name", "rate", "where"),
    [
        ("cwru", 12_000, {"native_label": ["Normal_0", "IR007_0"]}),
        ("mfpt", 48_828, {}),
        ("dirg", 51_200, {"native_label": ["0A", "4A"]}),
    ],
)
def test_only_resampled_pipeline_is_ranked_when_rate_depends_on_class(
    use_dataset, name, rate, where
):
    use_dataset(name, sample_count=640)
    preprocessors = [[{"use": "resample", "rate": rate}], []]
    run = run_rms(make_entry(name, where=where), preprocessors=preprocessors)
    assert run.leaderboard.preprocessor.tolist() == ["resample"]
    assert f"resamples to {rate} Hz" in run.markdown


@pytest.mark.parametrize(
    ("channels", "sensor", "bpfo"), [(None, "DE", 3.5848), ("fe", "FE", 3.053), ([1], "FE", 3.053)]
)
def test_channel_selects_faults_and_orders_of_its_bearing(use_dataset, channels, sensor, bpfo):
    source = use_dataset("cwru")
    records, notes = list_records_and_notes("cwru", channels=channels)
    assert {record.unit[:2] for record in records if record.label == "faulty"} == {sensor}
    assert {record.fault_orders["bpfo"] for record in records} == {bpfo}
    expected = source.signal(f"{records[0].name}/{sensor}")
    assert records[0].signal().channels[sensor] == pytest.approx(expected)
    assert "whose fault is at another sensor" in notes


def test_channels_of_different_bearings_select_all_faults_and_no_orders(use_dataset):
    use_dataset("cwru")
    records = list_records("cwru", channels=["DE", "FE"])
    assert {record.unit[:2] for record in records if record.label == "faulty"} == {"DE", "FE"}
    assert not any(record.fault_orders for record in records)


def test_fault_orders_are_those_of_tested_bearing(use_dataset):
    use_dataset("dirg")
    assert list_records("dirg")[0].fault_orders["bpfo"] == pytest.approx(5 * (1 - 9 / 40.5), 1e-5)


def test_fault_orders_are_omitted_when_bearing_models_differ(use_dataset):
    use_dataset("hust")
    assert not any(record.fault_orders for record in list_records("hust"))
    records = list_records("hust", where={"bearing_model": 6205})
    assert all(record.fault_orders for record in records)


def test_fault_orders_are_merged_when_nearly_equal(use_dataset):
    use_dataset("paderborn")
    (order,) = {record.fault_orders["bpfo"] for record in list_records("paderborn")}
    assert order == pytest.approx(3.06, abs=0.02)


def test_channel_stored_in_two_units_is_converted_to_first(use_dataset):
    source = use_dataset("kaist_speed")
    for record in list_records("kaist_speed"):
        stored = source.signal(f"{record.name}/x_housing_a")
        expected_g = stored / 9.80665 if "constant" in record.name else stored
        assert record.signal().channels["x_housing_a"] == pytest.approx(expected_g, rel=1e-6)


def test_field_machine_is_one_unit_in_date_order(use_dataset):
    use_dataset("sca", sample_count=160)
    records = [record for record in list_records("sca") if record.unit == "1-DS"]
    assert [record.label for record in records] == ["healthy"] * 14 + ["faulty"] * 4
    assert (records[1].time, records[9].time) == (86_400, 31 * 86_400)
    assert set(run_rms(make_entry("sca")).scores.unit) == {"1-DS", "2-DS"}


def test_dataset_with_two_rigs_requires_where(use_dataset):
    use_dataset("hit_sm")
    with pytest.raises(bb.InputError, match=r'2 machines.*where = \{ rig = "self_built" \}'):
        list_records("hit_sm")
    records = list_records("hit_sm", where={"rig": "self_built"})
    assert [record.name[:10] for record in records] == ["self_built"] * 21


def test_machine_without_healthy_recordings_is_excluded(use_dataset):
    use_dataset("mfpt")
    records, notes = list_records_and_notes("mfpt")
    assert {record.state for record in records} == {"", "inner-race", "outer-race"}
    assert "3 record(s) of a machine that lacks healthy" in notes


@pytest.mark.parametrize(("name", "channel"), [("subf_v1", "x"), ("subf_v2", "sound")])
def test_consecutive_segments_are_joined_into_one_group(use_dataset, name, channel):
    source = use_dataset(name)
    (record,) = [record for record in list_records(name) if record.label == "healthy"]
    segments = [source.signal(f"N_{number:04}/{channel}") for number in (8, 9, 10, 11)]
    assert record.signal().channels[channel] == pytest.approx(np.concatenate(segments))
    run = run_rms(make_entry(name), ["forward", "grouped"])
    assert "three healthy recordings, and this set has 1" in run.markdown


def test_nonconsecutive_segments_are_not_joined(use_dataset):
    use_dataset("subf_v2")
    records = list_records("subf_v2", where={"segment": [8, 9, 11], "native_label": "N"})
    assert [record.name for record in records] == ["N_0008 to N_0009", "N_0011 to N_0011"]


def test_pitch_bearing_has_one_record_per_acquisition(use_dataset):
    use_dataset("cumtb_pitch")
    records = list_records("cumtb_pitch")
    assert [len(record.signal().channels["vib_x_A"]) for record in records] == [640] * 4
    assert {record.condition for record in records} == {"Cond_1, 1 rpm", "Cond_1, 3 rpm"}


@pytest.mark.parametrize(
    ("name", "file_seconds", "files_per_record", "published_rate", "min_rpm"),
    [("just_slewing", 61, 1, 50_000, 2), ("cumtb_pitch", 60, 10, 38_500, 1)],
)
def test_default_window_of_slow_bearing_spans_two_revolutions(
    use_dataset, name, file_seconds, files_per_record, published_rate, min_rpm
):
    rate = 20  # keeps the published durations with few samples
    use_dataset(name, sample_count=file_seconds * rate, rate_override=(published_rate, rate))
    scores = run_rms({"use": "public", "name": name}).scores
    window_counts = scores[scores.label == "faulty"].groupby("record", observed=True).size()
    window_seconds = 2 * 60 / min_rpm
    assert set(window_counts) == {file_seconds * files_per_record // window_seconds}


def test_onset_after_last_snapshot_raises_error(use_dataset, project):
    use_dataset("femto")
    onsets = project.write_file("onsets.csv", "unit,last_healthy,first_faulty\nBearing1_1,300,310")
    for dataset in (Public("femto", onsets=onsets), Pronostia(onsets=onsets)):
        with pytest.raises(bb.InputError, match="is 300, but it has 10 snapshots"):
            list(dataset.records())


@pytest.mark.parametrize(
    ("name", "shaft_hz_by_profile"),
    [
        ("mcc5_thu_motor", {"constant": 50, "varying": None}),
        ("mcc5_thu_gearbox", {"": None}),
        ("laspi", {"": None}),
    ],
)
def test_shaft_frequency_is_unknown_for_sweep_or_geared_shaft(
    use_dataset, name, shaft_hz_by_profile
):
    use_dataset(name)
    records = list_records(name)
    for profile, expected in shaft_hz_by_profile.items():
        assert {record.shaft_hz for record in records if profile in record.condition} == {expected}


@pytest.mark.parametrize(
    ("name", "where"),
    [
        ("uoemd", {"operating_condition": "15Hz"}),
        ("vbl_va001", {}),
        ("im_vacd", {"phone": "iphone_13"}),
    ],
)
def test_leaderboard_warns_when_class_is_confounded_with_machine(use_dataset, name, where):
    use_dataset(name)
    run = run_rms(make_entry(name, where=where, window=8))
    assert re.search(r"Caution.* different (physical )?(motor|pump)", run.markdown)


def test_bearing_anomaly_of_unknown_type_is_faulty(use_dataset):
    use_dataset("dcase_bearing")
    records = list_records("dcase_bearing")
    assert all((record.label == "faulty") == ("anomaly" in record.name) for record in records)
    assert len(records) == 12


def test_dataset_without_vibration_requires_channels(use_dataset):
    use_dataset("lenze_mb", sample_count=160)
    with pytest.raises(bb.InputError, match="Choose with `channels` from: current_u"):
        list_records("lenze_mb")
    run = run_rms(make_entry("lenze_mb", channels=["current_u", 1]))
    assert "Channels used: current_u, current_v." in run.markdown


def test_nan_gap_is_removed_and_marked_as_pause(use_dataset):
    source = use_dataset("kaist_rtf")
    record = list_records("kaist_rtf")[0]
    expected = np.delete(source.signal(f"{record.name}/vibration_y"), [20, 21, 22])
    assert record.signal().channels["vibration_y"] == pytest.approx(expected)
    assert record.signal().pauses == [20]
    assert len(run_rms(make_entry("kaist_rtf")).leaderboard) == 1


@pytest.mark.parametrize(
    ("name", "first_times", "is_in_seconds"),
    [("unsw", [9000, 10_000], False), ("kaist_rtf", [0, 3600], True)],
)
def test_life_is_ordered_in_revolutions_or_seconds(use_dataset, name, first_times, is_in_seconds):
    use_dataset(name)
    dataset = Public(name)
    assert [record.time for record in dataset.records()][:2] == first_times
    assert dataset.time_in_seconds == is_in_seconds


def test_life_in_revolutions_is_ranked(use_dataset):
    use_dataset("unsw")
    assert len(run_rms(make_entry("unsw")).leaderboard) == 1


def test_bearings_of_one_test_are_units_with_separate_sensors(use_dataset):
    source = use_dataset("ims")
    failed_units = {"test1-bearing3", "test1-bearing4", "test2-bearing1", "test3-bearing3"}
    assert {record.unit for record in Public("ims").records()} == failed_units
    assert {record.unit for record in Ims().records()} == failed_units - {"test3-bearing3"}
    channel_by_unit = {"test1-bearing2": "bearing2_x", "test3-bearing4": "bearing4"}
    units = list(channel_by_unit)
    for dataset in (Public("ims", units=units), Ims(units=units)):
        first_records = [record for record in dataset.records() if record.time == 0]
        assert [record.unit for record in first_records] == units
        for record in first_records:
            (samples,) = record.signal().channels.values()
            signal_id = f"{record.unit[:5]}_2004.02.12.10.32.39/{channel_by_unit[record.unit]}"
            assert samples == pytest.approx(source.signal(signal_id))


def test_temperature_recordings_are_not_snapshots(use_dataset):
    use_dataset("femto")
    names = [record.name for record in list_records("femto", channels=["vertical"])]
    assert names == [record.name for record in Pronostia().records()]
    assert [name.split("_")[2] for name in names] == ["acc"] * 20
    run = run_rms(make_entry("femto", channels=["vertical"]))
    assert "Channels used: vertical." in run.markdown


def test_grouped_fold_evaluates_all_states_at_one_speed(use_dataset):
    use_dataset("uestc")
    scores = run_rms(make_entry("uestc"), ["grouped"]).scores
    folds = scores[scores.role == "evaluation"].groupby("unit", observed=True)
    assert folds.condition.nunique().tolist() == [1] * 4
    assert folds.state.nunique().tolist() == [4] * 4


def test_nearly_equal_speeds_form_one_condition(use_dataset):
    use_dataset("mafaulda")
    records, notes = list_records_and_notes("mafaulda")
    assert {record.shaft_hz for record in records} == {12.2, 12.3, 20.1, 20.2}
    assert len({record.condition for record in records}) == 2
    assert "Caution" not in notes


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"where": {"lod": 1}}, "no column 'lod'. Did you mean 'load'"),
        ({"where": {"load": [0.7, 9]}}, "no recording has load = 9"),
        ({"where": "K001"}, "where must be a table"),
        ({"where": {"fault_type": "outer"}}, "no healthy recordings"),
        ({"channels": ["force", "vibration"]}, "not recorded together at one sample rate"),
        ({"channels": "sound"}, "'sound' matches 0 of: force, phase_current_1, vibration"),
    ],
)
def test_invalid_selection_raises_error_with_cause(use_dataset, parameters, message):
    use_dataset("paderborn")
    with pytest.raises(bb.InputError, match=message):
        list_records("paderborn", **parameters)

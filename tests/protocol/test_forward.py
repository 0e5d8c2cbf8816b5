"""The `forward` split of a labelled set."""

import numpy as np
from support.project import save_signals
from support.recordings import (
    get_assignments,
    index_dataset,
    make_noise,
    save_signal,
)

import bearingbench as bb
from bearingbench.protocol import CALIBRATION, EVALUATION, TRAIN


def test_forward_assigns_whole_files_when_each_has_single_window(project):
    dataset = save_signals(project.directory / "rig", healthy=10, samples=200)
    project.write_benchmark(["rms"], dataset)
    roles = project.run_benchmark().scores.query("label == 'healthy'").role
    assert roles.tolist() == ["train"] * 4 + ["calibration"] * 2 + ["evaluation"] * 4


def get_roles_by_record():
    index = index_dataset()
    (assignment,) = get_assignments("forward", index)
    record_names = np.array([parsed.record.name for parsed in index.parsed_records])
    names = record_names[index.table.record[assignment.rows]]
    return {name: sorted(set(assignment.roles[names == name])) for name in dict.fromkeys(names)}


def test_forward_splits_recordings_only_when_condition_has_fewer_than_five():
    for number in range(9):
        save_signal(
            f"rig/healthy/{'fast' if number < 5 else 'slow'}/{number + 8}.npy", make_noise(number)
        )
    unsplit_roles = [[TRAIN], [TRAIN], [CALIBRATION], [EVALUATION], [EVALUATION]]
    assert (
        list(get_roles_by_record().values())
        == unsplit_roles + [[TRAIN, CALIBRATION, EVALUATION]] * 4
    )


def test_forward_orders_recordings_by_manifest_time(project):
    for number in range(5):
        save_signal(f"rig/{number}.npy", make_noise(number))
    rows = [f"{number}.npy,healthy,{20 - number}.01.2024" for number in range(5)]
    project.write_file("rig/manifest.csv", "\n".join(["path,label,time", *rows]))
    trained = [name for name, roles in get_roles_by_record().items() if roles == [TRAIN]]
    assert trained == ["4.npy", "3.npy"]


def test_forward_cuts_at_correct_window_when_recording_has_pause():
    content = bb.Recording({"x": make_noise(0, 2200)}, 2000, pauses=[300])
    index = index_dataset([bb.Record(signal=lambda: content, label="healthy")])
    (assignment,) = get_assignments("forward", index)
    windows = index.table.window[assignment.rows]
    assert assignment.cuts == {
        0: [windows[assignment.roles == role][0] for role in (CALIBRATION, EVALUATION)]
    }
    assert assignment.cuts == {0: [5, 7]}


def test_forward_trains_on_each_speed_when_manifest_has_no_conditions(project):
    rng, rows = np.random.default_rng(0), ["path,label,rpm"]
    for number in range(10):
        np.save(project.directory / f"{number}.npy", rng.normal(size=2000))
        rows.append(f"{number}.npy,healthy,{1500 + 1500 * (number // 5) + number}")
    project.write_file("manifest.csv", "\n".join(rows))
    project.write_benchmark(
        ["rms"], '{ use = "recordings", path = "manifest.csv", sample_rate = 2000 }'
    )
    trained = project.run_benchmark().scores_of(role="train").record.unique()
    assert [name[-5] for name in trained] == ["0", "1", "5", "6"]

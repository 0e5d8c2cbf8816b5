"""A seeded property test: whatever happens to a nightly job, each alarm counts exactly once."""

import os
import random
import signal
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import machine
from support.scoring_job import start_job

import bearingbench as bb

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it needs SIGKILL and a fork server")

UNITS = ("pump", "fan")
NIGHT_COUNT = 6
MAX_KILL_STEP = 170  # a job takes about as many
# The levels of the two channels, the speed, and the expected verdict.
FILE_KINDS = [
    ((0.9, 0.9), 600, "ok"),
    ((0.9, 3.0), 600, "alarm"),
    ((0.0, 3.0), 600, "alarm"),
    ((3.0, 0.9), 576, "alarm"),
    ((3.0, 0.0), 640, "alarm"),
    ((0.0, 0.9), 600, "bad-signal"),
    ((0.9, 0.9), 576, "unknown-regime"),
]


class Plant:
    """Writes files and edits the history, and keeps the answers by a plain rule."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.manifest = ["path,unit,rpm"]
        self.verdicts = {}
        self.alarm_runs = {unit: [] for unit in UNITS}
        self.events = {unit: [] for unit in UNITS}  # (first alarm, confirmation)
        self.open_units = set()
        self.notes = {}
        self.note_rows = []

    def write_files(self):
        """Return the last file, which is half written, and its whole samples."""
        for _ in range(self.rng.randint(3, 6)):
            levels, rpm, verdict = self.rng.choice(FILE_KINDS)
            unit = self.rng.choice(UNITS)
            path = machine.write_recording(f"inbox/{len(self.verdicts)}.npy", levels)
            self.manifest.append(f"{path.name},{unit},{rpm}")
            self.record_verdict(str(path), unit, verdict)
        Path("inbox/manifest.csv").write_text("\n".join(self.manifest))
        samples = np.load(path)
        np.save(path, samples[:1200])
        return path, samples

    def record_verdict(self, name, unit, verdict):
        self.verdicts[name] = verdict
        alarm_run = self.alarm_runs[unit]
        if verdict == "ok":
            alarm_run.clear()
        elif verdict == "alarm":
            alarm_run.append(name)
        if len(alarm_run) == 3 and unit not in self.open_units:
            self.open_units.add(unit)
            self.events[unit].append((alarm_run[0], name))

    def acknowledge_events(self):
        for unit in sorted(self.open_units):
            if self.rng.random() < 0.5:
                assert len(bb.acknowledge("history.csv", unit=unit)) == 1
                self.open_units.remove(unit)
                self.alarm_runs[unit].clear()

    def edit_history(self):
        header, *rows = machine.read_csv_rows()
        if "note" not in header:
            header, rows = ["note", *header], [["", *row] for row in rows]
        file_index = header.index("file")
        row = self.rng.choice([row for row in rows if row[file_index]])
        row[0] = self.notes[row[file_index]] = f'größer; "{self.rng.random()}", =1'
        self.rng.choice([row for row in rows if row[file_index]])[header.index("verdict")] = "ok"
        self.note_rows.append(f"inspection {len(self.note_rows)}")
        rows += [[self.note_rows[-1]], [""] * len(header)]
        self.rng.shuffle(rows)
        encoding, delimiter = self.rng.choice(
            [("utf-8-sig", ","), ("utf-16", "\t"), ("utf-8", ";")]
        )
        machine.write_csv_rows([header, *rows], encoding=encoding, delimiter=delimiter)


@pytest.mark.parametrize("seed", range(2))
def test_no_alarm_is_lost_or_counted_twice_and_no_user_cell_is_lost(project, seed):
    project.write_plugin(machine.FOLLOWER_PLUGIN)
    machine.write_rig((1.0, 1.0))
    model = machine.export_model("follower", plugins=["plugin.py"], rpm=600)
    Path("link.csv").symlink_to("history.csv")
    plant = Plant(seed)
    jobs = []
    for _ in range(NIGHT_COUNT):
        path, samples = plant.write_files()
        for is_complete in (False, True):
            if is_complete:
                np.save(path, samples)
            kill_steps = [plant.rng.randrange(MAX_KILL_STEP), plant.rng.randrange(MAX_KILL_STEP)]
            if is_complete:
                kill_steps[1] = None
            jobs += map(start_job, [model] * 2, ["history.csv", "link.csv"], kill_steps)
            for job in jobs[-2:]:
                job.join()
        assert jobs[-1].exitcode == 0
        plant.acknowledge_events()
        plant.edit_history()
    assert {job.exitcode for job in jobs} == {0, -signal.SIGKILL}
    assert not bb.score(model, "inbox", history="history.csv", plugins=["plugin.py"]).rows

    files = machine.read_column("file")
    verdicts = [pair for pair in zip(files, machine.read_column("verdict"), strict=True) if pair[0]]
    assert sorted(verdicts) == sorted(plant.verdicts.items())
    notes = [pair for pair in zip(files, machine.read_column("note"), strict=True) if pair[1]]
    assert sorted(notes) == sorted([*plant.notes.items(), *(("", n) for n in plant.note_rows)])

    assert any(plant.events.values())
    for row in bb.status("history.csv").machines:
        events = [(e["first_alarm"]["file"], e["confirmation"]["file"]) for e in row["events"]]
        assert events == plant.events[row["unit"]]
        assert (row["condition"] == "event") == (row["unit"] in plant.open_units)

    # A job that is killed after it has reported cannot know that, so only it may be repeated.
    reports = {job: Path(f"reported-{job.pid}.log") for job in jobs}
    lines = {job: path.read_text().splitlines() for job, path in reports.items() if path.exists()}
    all_reports = {line for job in lines for line in lines[job]}
    assert all_reports == {f"{name} {verdict}" for name, verdict in plant.verdicts.items()}
    finished_reports = Counter(line for job in lines if job.exitcode == 0 for line in lines[job])
    assert max(finished_reports.values()) == 1

    undisturbed = bb.score(model, "inbox", history="undisturbed.csv", plugins=["plugin.py"])
    scores = dict(zip(files, machine.read_column("score"), strict=True))
    assert [
        float(scores[row["file"]]) for row in undisturbed.rows
    ] == undisturbed.files.score.tolist()

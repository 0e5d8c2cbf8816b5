"""The data that a plugin can access, and the assignment of roles to windows."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support.project import save_signals

from bearingbench.protocol import CALIBRATION, EVALUATION, FAULTY, HEALTHY, TRAIN, UNCLEAR
from bearingbench.protocol.roles import assign_roles
from bearingbench.protocol.rules import estimate_false_alarm_rate, smooth_trend
from bearingbench.protocol.settings import SPLITS, Split
from bearingbench.protocol.table import WindowTable

BEARING_SAMPLES = 60 * 400

# Each sample is its own serial number, so the recorded calls identify the spy's input.
SPY = """
import pickle

@bb.dataset("numbered")
class Numbered:
    def __init__(self, timed: bool):
        self.timed = timed
    def records(self):
        count, length = (60, 400) if self.timed else (3, 8000)
        for index in range(3 * count):
            yield bb.Record(
                signal=np.arange(length) + index * float(length), sample_rate=1000,
                label="healthy" if index % count < count * 2 // 3 else "faulty",
                condition="" if self.timed else str(index % count),
                unit=f"b{index // count}", time=float(index % count) if self.timed else None,
            )

def record_call(kind, content):
    with open(f"calls/{kind}-{os.getpid()}-{time.monotonic_ns()}", "wb") as file:
        pickle.dump(content, file)

@bb.preprocessor("spy-filter", on="records")
class Filter:
    def transform(self, signal):
        record_call("filter", signal.samples[0, [0, -1]])
        return signal

@bb.preprocessor("spy-step", gives="signal")
class Step:
    def fit(self, train):
        self.seen = np.unique(train.signal)
        record_call("step", self.seen)
    def transform(self, windows):
        return windows.signal

@bb.detector("spy", needs="signal")
class Spy:
    def fit(self, train):
        self.seen, self.calls = np.unique(train.signal), []
        starts = train.signal[:, 0, 0]
        assert all((np.diff(starts[train.run == run]) > 0).all() for run in set(train.run))
    def score(self, windows):
        self.calls.append(windows.signal[:, 0, 0].copy())
        record_call("score", (windows, windows.signal.base is None or windows.signal.base.shape))
        return {
            "start": windows.signal[:, 0, 0],
            "seen": np.isin(windows.signal, self.seen).sum(axis=(1, 2)),
        }
    def exhibit(self):
        return {"seen": self.seen, "calls": self.calls}
"""


def read_calls(project, kind):
    return [
        pickle.loads(path.read_bytes()) for path in (project.directory / "calls").glob(f"{kind}-*")
    ]


@pytest.mark.parametrize(
    ("timed", "overlap"), [("true", 0), ("true", 0.5), ("false", 0), ("false", 0.75)]
)
def test_plugins_are_fitted_on_training_samples_only_and_see_no_labels(project, timed, overlap):
    (project.directory / "calls").mkdir()
    project.write_plugin(SPY)
    splits = ["forward", "grouped"]
    if not overlap:
        splits += ["shuffled", "half-faults"]
    dataset = f'{{ use = "numbered", timed = {timed}, overlap = {overlap} }}'
    project.write_benchmark(
        ["spy"], dataset, '[["spy-filter", "spy-step"]]', f"[protocol]\nsplits = {splits}"
    )
    run = project.run_benchmark()
    scores = run.scores
    assert set(scores.split) == set(splits)
    exhibits = [exhibit for exhibit in run.exhibits if "detector" in exhibit]
    assert len(exhibits) == len(run.cells)

    trained_on = []
    for exhibit in exhibits:
        cell = scores[(scores.unit == exhibit["unit"]) & (scores.split == exhibit["split"])]
        table = cell.pivot(
            index=["record", "window", "role", "label"], columns="indicator", values="score"
        )
        table = table.reset_index().sort_values("start")
        samples = {
            role: np.unique(rows.start.to_numpy()[:, None] + np.arange(100))
            for role, rows in table.groupby("role")
        }
        training = (table.role == "train") & (table.label == "healthy")
        assert (table.seen[training] == 100).all()
        assert (table.seen[~training] == 0).all()
        assert not np.intersect1d(samples["calibration"], samples["evaluation"]).size
        if exhibit["split"] == "grouped" and timed == "true":  # other bearings' scores are not kept
            assert not training.any()
            other = {0, 1, 2} - set(table.start // BEARING_SAMPLES)
            expected = other.pop() * BEARING_SAMPLES + np.arange(BEARING_SAMPLES * 2 // 3)
        else:
            expected = np.unique(table.start[training].to_numpy()[:, None] + np.arange(100))
        assert np.array_equal(exhibit["seen"], expected)
        trained_on.append(expected)
        for role, call in zip(("calibration", "evaluation"), exhibit["calls"], strict=False):
            assert sorted(call) == table.start[table.role == role].tolist()
        evaluated = exhibit["calls"][1]
        assert stats.spearmanr(evaluated, np.arange(len(evaluated))).pvalue > 1e-4

    for seen in read_calls(project, "step"):
        assert any(np.array_equal(seen, allowed) for allowed in trained_on)
    for windows, base_shape in read_calls(project, "score"):
        assert base_shape in (True, windows.signal.shape)
        attributes = {name: value for name, value in vars(windows).items() if value is not None}
        assert set(attributes) == {"sample_rate", "feature_names", "_views", "_rows"}
        assert list(attributes["_views"]) == ["signal"]
        assert (attributes["_rows"] == np.arange(len(windows))).all()


def test_forward_cuts_a_recording_before_it_is_filtered(project):
    (project.directory / "calls").mkdir()
    project.write_plugin(SPY)
    project.write_benchmark(["spy"], '{ use = "numbered", timed = false }', '["spy-filter"]')
    project.run_benchmark()
    pieces = {tuple(piece) for piece in read_calls(project, "filter") if piece[0] < 8000}
    assert pieces == {(0, 3199), (3200, 4799), (4800, 7999)}


def test_run_uses_duplicate_recording_once_and_rejects_conflicting_labels(project):
    dataset = save_signals(project.directory / "rig", healthy=4)
    original = project.directory / "rig/healthy/0.npy"
    original.with_name("copy.npy").write_bytes(original.read_bytes())
    project.write_benchmark(["rms"], dataset, more='[protocol]\nsplits = ["grouped"]')
    run = project.run_benchmark()
    assert "healthy/copy.npy" not in set(run.scores.record)
    assert "healthy/copy.npy repeats healthy/0.npy" in run.markdown
    original.with_name("copy.npy").rename(project.directory / "rig/faulty/copy.npy")
    assert "hold the same samples" in project.run_benchmark(status=2)


def make_table(bearings, windows, timed):
    """`bearings` holds the healthy, unclear and faulty record counts of each."""
    labels = [np.repeat([HEALTHY, UNCLEAR, FAULTY], counts) for counts in bearings]
    group = np.repeat(np.arange(len(labels)), [len(part) for part in labels]).repeat(windows)
    record = np.arange(len(group)) // windows
    return WindowTable(
        label=np.concatenate(labels).repeat(windows),
        record=record,
        window=np.arange(len(group)) % windows,
        overlapped=np.zeros(len(group), int),
        condition=group % 2,
        group=group,
        group_names=[f"b{index}" for index in range(len(labels))],
        groups_are_bearings=True,
        run_to_failure=timed,
    )


def get_assignments(name, table, seed):
    split = Split(name, windows=6) if name == "commissioning" else Split(name)
    return list(assign_roles(split, table, seed, {}))


RECORD_COUNTS = st.tuples(st.integers(15, 40), st.integers(0, 5), st.integers(2, 9))


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(RECORD_COUNTS, min_size=3, max_size=8),
    st.integers(1, 6),
    st.booleans(),
    st.integers(0, 99),
)
def test_assign_roles_satisfies_invariants_of_each_split(bearings, windows, timed, seed):
    table = make_table(bearings, windows, timed)
    for name in set(SPLITS) - {"transfer"}:  # transfer spans datasets
        assignments = get_assignments(name, table, seed)
        if timed:
            assert len(assignments) == len(bearings)
        else:
            assert len(assignments) == (min(5, len(bearings)) if name == "grouped" else 1)
        for _, rows, roles, _ in assignments:
            labels = table.label[rows]
            assert (labels[roles == CALIBRATION] == HEALTHY).all()
            assert (roles[labels == UNCLEAR] == EVALUATION).all()
            faults_trained = ((roles == TRAIN) & (labels == FAULTY)).sum()
            assert faults_trained == ((labels == FAULTY).sum() // 2 if name == "half-faults" else 0)
            if name == "grouped" or (name in ("forward", "commissioning") and timed):
                blocks = (table.group if name == "grouped" else table.record)[rows]
                assert all(len(set(roles[blocks == block])) == 1 for block in set(blocks))
            if name == "forward" and timed:
                assert (np.diff(roles) >= 0).all()
                snapshot_count = (labels == HEALTHY).sum() // windows
                assert (roles == TRAIN).sum() == snapshot_count * 2 // 5 * windows
        if name == "grouped":
            evaluated = np.concatenate(
                [rows[roles == EVALUATION] for _, rows, roles, _ in assignments]
            )
            assert sorted(evaluated) == list(range(len(table.label)))


def test_shuffled_gives_the_papers_counts_in_each_condition():
    table = make_table([(1500, 0, 2), (761, 0, 2)], 1, timed=False)
    ((_, rows, roles, _),) = get_assignments("shuffled", table, 42)
    healthy = table.label[rows] == HEALTHY
    assert np.bincount(roles[healthy]).tolist() == [1808, 317, 136]
    first = np.bincount(roles[healthy & (table.condition == 0)])
    assert first == pytest.approx(np.array([1808, 317, 136]) * 1500 / 2261, abs=1)


def test_half_faults_evaluates_as_many_healthy_windows_as_faults():
    ((_, rows, roles, _),) = get_assignments("half-faults", make_table([(110, 0, 20)], 1, True), 1)
    assert np.bincount(roles[rows < 110]).tolist() == [80, 20, 10]


@pytest.mark.parametrize("windows", [10, 40])
def test_estimate_false_alarm_rate_matches_simulation(windows):
    calibration = np.random.default_rng(0).random((20_000, windows))
    simulated = 1 - np.percentile(calibration, 99, axis=1).mean()
    assert estimate_false_alarm_rate(windows, 99) == pytest.approx(simulated, rel=0.03)
    assert estimate_false_alarm_rate(100, 99) is None


def test_smooth_trend_equals_moving_average():
    values = np.random.default_rng(0).lognormal(0, 3, 500) - 7
    assert smooth_trend(values) == pytest.approx(np.convolve(values, np.ones(10) / 10, "valid"))

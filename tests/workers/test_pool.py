"""The local pool: failures, limits, signals and scheduling."""

import signal
import sys
import threading
import time
from functools import partial

import psutil
import pytest
import tqdm
from support.project import POSIX, make_detector_source, save_signals, wait_until

import bearingbench as bb
from bearingbench.registry.dropins import SourceSnapshot
from bearingbench.workers.session import Resources, Session
from bearingbench.workers.tasks import Task

pytestmark = pytest.mark.workers


def test_pool_never_pickles_shared_argument_in_two_threads_at_once():
    def generate_slowly():
        time.sleep(0.1)
        yield 1

    class LazyArgument:
        generator, values = generate_slowly(), ()

        def __reduce__(self):
            self.values = self.values or tuple(self.generator)
            return tuple, (self.values,)

    with Session(SourceSnapshot(), Resources(jobs=2, progress=False)) as session:
        replies = session.run_tasks("lengths", [Task(len, (LazyArgument(),))] * 2)
        assert [reply.value for _, reply in replies] == [1, 1]


def test_pool_confines_each_failure_mode_to_its_cell(project):
    failure_modes = {
        "raises": ("raise ValueError('test error')", "error"),
        "exits": ("raise SystemExit(0)", "error"),
        "hangs": ("sum(range(10**12))", "timeout"),
        "allocates": ("arrays = [np.ones(10**7) for _ in range(100)]; time.sleep(9)", "memory"),
        "quits": ("os._exit(0)", "crashed"),
        "segfaults": ("import ctypes; ctypes.string_at(0)", "crashed"),
        "prints": ("print('x' * 10**6); os.write(1, b'y')", "ok"),
    }
    if not POSIX:
        del failure_modes["segfaults"]  # ctypes turns it into an exception there
    project.write_plugin(
        "".join(make_detector_source(name, fit=fit) for name, (fit, _) in failure_modes.items())
    )
    project.write_benchmark([*failure_modes, "rms"], save_signals(project.directory / "rig"))
    run = project.run_benchmark("--timeout", "1.5", "--memory", "200MB", status=1)
    expected = {name: status for name, (_, status) in failure_modes.items()} | {"rms": "ok"}
    cells = run.cells.set_index("detector")
    assert cells.status.to_dict() == expected
    assert run.results.groupby("detector").status.first().to_dict() == expected
    assert set(cells.stage[cells.status != "ok"]) == {"fit"}
    assert cells.total_seconds["hangs"] >= 1.4
    assert cells.peak_memory_mb["allocates"] > 200 > cells.peak_memory_mb["rms"] > 0
    log = (project.output_directory / "cells.log").read_text()
    assert "raise ValueError('test error')" in log
    if POSIX:
        assert "SIGSEGV" in cells.message["segfaults"]
        assert "Segmentation fault" in log


def test_peak_memory_counts_only_what_the_cell_added(project):
    project.write_plugin(
        make_detector_source("big", fit="self.x = np.ones(2**24)", tags="slow=True")
    )
    project.write_benchmark(["big", "rms"], save_signals(project.directory / "rig"))
    peaks = project.run_benchmark("--jobs", "1").cells.set_index("detector").peak_memory_mb
    assert 125 < peaks["big"] < 170
    assert peaks["rms"] < 30


def test_run_warns_once_when_installed_plugin_fails_on_import(project):
    project.write_file("site/bad.py", "import missing_library")
    project.write_plugin(make_detector_source("good"), "site/good.py")
    project.write_file("site/extra-1.dist-info/METADATA", "Name: extra\nVersion: 1\n")
    project.write_file(
        "site/extra-1.dist-info/entry_points.txt", "[bearingbench]\nbad = bad\ngood = good\n"
    )
    project.env["PYTHONPATH"] = str(project.directory / "site")
    project.write_benchmark(["good", "rms"])
    process = project.start_process("run", "bench.toml", "--no-report")
    _, stderr = process.communicate()
    assert process.returncode == 0
    assert stderr.count("missing_library") == 1
    assert set(bb.load("runs/bench").leaderboard.detector) == {"good", "rms"}


@pytest.mark.skipif(not POSIX, reason="it sends POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL", "SIGTERM"])
def test_workers_exit_when_run_receives_signal(project, signal_name):
    # Only Linux can terminate an orphaned worker that never releases the GIL.
    blocking_call = "sum(range(10**12))" if sys.platform == "linux" else "time.sleep(99)"
    project.write_plugin(
        make_detector_source("stuck", fit=f"open(f'pid-{{os.getpid()}}', 'w'); {blocking_call}")
    )
    project.write_benchmark(["stuck"])
    # If pytest runs in the background, SIGINT is ignored, and a subprocess would inherit that.
    reset_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = project.start_process("run", "bench.toml", "--jobs", "2", preexec_fn=reset_sigint)
    wait_until(lambda: len(list(project.directory.glob("pid-*"))) == 2)
    workers = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(getattr(signal, signal_name))
    assert "Traceback" not in process.communicate(timeout=30)[1]
    assert len(workers) >= 2

    def is_alive(worker):
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_until(lambda: not any(map(is_alive, workers)), timeout=10)


@pytest.fixture
def default_sigint_handler():
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.usefixtures("default_sigint_handler")
def test_session_stops_when_finalizer_discards_keyboard_interrupt():
    class InterruptedFinalizer:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    tasks = [Task(int, ()), Task(time.sleep, (20,))]
    indices = []
    with (
        pytest.raises(KeyboardInterrupt),
        Session(SourceSnapshot(), Resources(jobs=1, progress=False)) as session,
    ):
        for index, _ in session.run_tasks("sleeping", tasks):
            indices.append(index)
            InterruptedFinalizer()
    assert indices == [0]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_progress_text_is_drawn_by_main_thread_only(monkeypatch):
    """Another thread would block closing if Ctrl-C had left tqdm's lock with the main thread."""
    drawing_threads = set()

    def record_thread(bar, text, refresh):
        if text == "epoch 1":
            drawing_threads.add(threading.current_thread())

    monkeypatch.setattr(tqdm.tqdm, "set_postfix_str", record_thread)
    tasks = [Task(bb.report_progress, ("epoch 1",)), Task(int, ())]
    with Session(SourceSnapshot(), Resources(jobs=1, progress=False)) as session:
        list(session.run_tasks("training", tasks))
    assert drawing_threads == {threading.main_thread()}


def test_workers_use_single_thread_and_start_slow_cells_first(project):
    threads = "max(pool['num_threads'] for pool in __import__('threadpoolctl').threadpool_info())"
    log_fit = "open('order', 'a').write('{} ')"
    project.write_plugin(
        make_detector_source("quick", f"np.full(len(windows), {threads})", log_fit.format("quick"))
        + make_detector_source("long", fit=log_fit.format("long"), tags="slow=True")
    )
    project.write_benchmark(["quick", "long"])
    assert set(project.run_benchmark("--jobs", "1").scores_of(detector="quick").score) == {1}
    assert (project.directory / "order").read_text().split() == ["long", "long", "quick", "quick"]

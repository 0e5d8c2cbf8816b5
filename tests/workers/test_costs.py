"""The time and memory that are attributed to a cell, and the processes that it may start."""

import sys

import pytest
from support.project import CACHEABLE, make_detector_source


@pytest.mark.workers
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports the peak")
def test_fit_time_and_peak_memory_do_not_depend_on_cell_order(project):
    project.write_file("library.py", "import time\ntime.sleep(1)\nTABLE = b'1' * (100 << 20)")
    fit = "__import__('lib' + 'rary'); np.ones(20 << 17).sum()"
    project.write_plugin(make_detector_source("lazy", fit=fit, tags=CACHEABLE))
    project.write_benchmark(["lazy"])
    cells = project.run_benchmark("--jobs", 1).cells
    assert len(cells) == 2
    assert cells.peak_memory_mb.tolist() == pytest.approx([20, 20], abs=5)
    assert cells.fit_seconds.max() < 1  # the import alone sleeps this long


def test_time_per_window_includes_cached_preprocessing(project):
    project.write_plugin(
        make_detector_source("first")
        + make_detector_source("second")
        + """
@bb.preprocessor("sleeping", cacheable=True, deterministic=True)
class Sleeping:
    def transform(self, windows):
        time.sleep(5e-4 * len(windows))
        return {"level": windows.signal.std(axis=(1, 2))}
"""
    )
    for name in ("first", "second"):
        project.write_benchmark([name], chains="['sleeping']")
        assert project.run_benchmark().cells.score_seconds_per_window.min() >= 5e-4


@pytest.mark.workers
@pytest.mark.parametrize("start_method", [None, "spawn"])
def test_drop_in_plugin_starts_a_process_pool(project, start_method):
    fit = f"""context = multiprocessing.get_context({start_method!r})
        with ProcessPoolExecutor(1, context) as pool:
            self.note = pool.submit(get_file_name).result()"""
    header = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
def get_file_name():
    return os.path.basename(__file__)
"""
    project.write_plugin(header + make_detector_source("pooled", fit=fit))
    project.write_benchmark(
        ["pooled"], dataset="{ use = 'sim-rolling', bearings = 1, snapshots = 30 }"
    )
    assert project.run_benchmark().cells.message.tolist() == ["plugin.py"]

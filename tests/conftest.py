import gc
import os
import tarfile
from pathlib import Path

# Tests run in parallel, so thread pools would only compete for the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("POLARS_MAX_THREADS", "1")
# These avoid page faults for temporary arrays.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 << 20))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(256 << 20))

import pytest
from support.project import Project

from bearingbench.workers import pool


def pytest_configure():
    gc.set_threshold(100_000)


def pytest_collection_finish():
    gc.freeze()  # large libraries such as torch are imported by now, and never freed


@pytest.fixture(autouse=True)
def _isolate_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("BEARINGBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BEARING_DATASETS_ROOT", str(tmp_path / "public"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pool, "count_available_cores", lambda: 1)  # other tests use the others


@pytest.fixture
def project(tmp_path, request):
    return Project(tmp_path, workers=bool(request.node.get_closest_marker("workers")))


@pytest.fixture(scope="session")
def unpack_real_data(tmp_path_factory):
    """Return a function that unpacks the archive of real recordings with a given name."""
    archive_directory = os.environ.get("BEARINGBENCH_TEST_DATA")
    if not archive_directory or not Path(archive_directory).is_dir():
        pytest.skip("BEARINGBENCH_TEST_DATA names no directory of real recordings")
    output_directory = tmp_path_factory.mktemp("real")

    def unpack_archive(name):
        if not (output_directory / name).exists():
            with tarfile.open(Path(archive_directory, f"{name}.tar.xz")) as archive:
                archive.extractall(output_directory, filter="data")
        return output_directory / name

    return unpack_archive

"""An archive holds all that its run needs, and reruns elsewhere to the same results."""

import runpy
import shutil
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from support.project import ROOT, Project, assert_same_scores, make_detector_source, save_signals

import bearingbench as bb

PLUGIN = """
from pathlib import Path
from lib.scaling import EXPONENT

@bb.detector("weighted")
class Weighted:
    def __init__(self, weights: Path, offset: Path = Path(__file__).with_name("offset.txt")):
        self.weight = float(weights.read_text()) + float(offset.read_text())
    def fit(self, train):
        print("fitted by", __file__)
        self.phase = np.random.rand()
    def score(self, windows):
        noise = np.sin(self.weight * windows.features[:, 1] + self.phase)
        return windows.features[:, 0] ** EXPONENT + noise

@bb.detector("skipped")
class Skipped:
    def fit(self, train):
        raise bb.Unsuitable(f"no {__file__}")
    def score(self, windows): ...
"""
PATH_PLUGINS = """
from pathlib import Path

class WithFile:
    def __init__(self, file: Path):
        self.fraction = float(file.read_text())

@bb.split("early")
class Early(WithFile):
    def assign_roles(self, table, rng):
        for rows in table.rows_by_unit.values():
            early, late = np.split(rows, [int(len(rows) * self.fraction)])
            yield bb.Roles(*np.array_split(early, 2), evaluation=late)

@bb.detector("reading", trained=False)
class Reading(WithFile):
    def score(self, windows):
        return windows.features[:, 0]
"""
TINY_DATASET = '{ use = "sim-rolling", bearings = 1, snapshots = 50, samples = 512, window = 512 }'


@pytest.fixture(scope="module")
def author(tmp_path_factory):
    """A project with supplement.zip. Its plugin, weights and data were outside it, and are gone."""
    root = tmp_path_factory.mktemp("private-name")
    project = Project(root / "project", workers=False)
    plugin_path = project.write_plugin(PLUGIN, "../code/weighted.py").resolve()
    project.write_file("../code/lib/scaling.py", "EXPONENT = 2")
    project.write_file("../code/offset.txt", "1")
    project.write_file("../code/unrelated.py", "")
    weights_path = project.write_file("../models/weights.txt", "40").resolve()
    detectors = f"['rms', {{ use = 'weighted', weights = '{weights_path}' }}]"
    more = "perturbations = [{ use = 'impacts', levels = [0] }]\nprotocol.seeds = [0, 1]"
    project.write_benchmark(detectors, save_signals(root / "signals"), more=more)
    project.run_cli("run", "bench.toml", "--out=out", "--jobs=1", "--plugin", plugin_path)
    project.run_cli("archive", "out", "--out", "supplement.zip")
    for name in ("code", "models", "project/cache"):
        shutil.rmtree(root / name)
    return project


@pytest.fixture
def reader(author, project):
    """Another project, with an empty cache, the archive, and a copy of the recordings."""
    (author.directory / "supplement.zip").copy_into(project.directory)
    (author.directory.parent / "signals").copy(project.directory / "copy")
    return project


def reproduce_archive(project, archive="supplement.zip", status=0):
    return project.run_cli("reproduce", archive, "--data=recordings=copy", "--debug", status=status)


def test_archive_reruns_to_equal_results_elsewhere_with_empty_cache(author, reader):
    assert "results equal the archived ones" in reproduce_archive(reader)

    original = bb.load(author.output_directory)
    reproduced = bb.load("supplement/reproduced")
    assert "cache" not in set(reproduced.cells.source)
    assert_same_scores(original.scores, reproduced.scores)
    pd.testing.assert_frame_equal(original.perturbed, reproduced.perturbed)
    for run in (reproduced, bb.load("supplement/run")):
        pd.testing.assert_series_equal(original.results.value, run.results.value, check_exact=True)


def test_archive_holds_inputs_and_versions_but_no_recordings_or_machine_paths(author):
    with ZipFile(author.directory / "supplement.zip") as file:
        contents = {name: file.read(name) for name in file.namelist()}

    assert {name for name in contents if "/" in name and not name.startswith("run/")} == {
        "external/1/weighted.py",
        "external/1/lib/scaling.py",
        "external/1/offset.txt",
        "external/2/weights.txt",
    }
    assert b"fitted by external/1/weighted.py" in contents["run/cells.log"]
    assert "run/report.html" in contents
    for private_text in (b"private-name", bytes(ROOT)):
        assert [name for name, content in contents.items() if private_text in content] == []
    assert f"\nnumpy=={np.__version__}\n" in contents["requirements.txt"].decode()
    dataset = bb.load(author.output_directory).info["datasets"]["recordings"]
    assert dataset["bearings"][""]["samples"] in contents["README.md"].decode()


def test_reproduce_reports_one_changed_sample_by_checksum_before_any_fit(author, reader):
    samples = np.load("copy/faulty/1.npy")
    samples[7] += 0.001
    np.save("copy/faulty/1.npy", samples)

    output = reproduce_archive(reader, status=2)

    checksum = bb.load(author.output_directory).info["datasets"]["recordings"]["hash"]
    assert f"expected {checksum}. Different: the samples" in output
    assert not (reader.directory / "supplement/reproduced").exists()


def test_reproduce_says_where_missing_recordings_belong(reader):
    output = reader.run_cli("reproduce", "supplement.zip", status=2)
    assert "--data recordings=DIR" in output
    assert str(reader.directory / "supplement/data/recordings") in output


def test_reproduce_reports_differing_results_and_keeps_edited_file(reader):
    shutil.unpack_archive("supplement.zip", "supplement")
    reader.write_file("supplement/external/2/weights.txt", "70")
    (reader.directory / "supplement/run/report.html").unlink()

    assert "weights.txt exists, and differs" in reproduce_archive(reader, status=2)
    output = reproduce_archive(reader, "supplement", status=1)

    assert "results differ" in output
    assert ", weighted, " in output
    assert ", rms, " not in output
    assert "external/2/weights.txt has another checksum" in output


def test_archive_refuses_changed_plugin_comparison_and_foreign_output(project):
    project.write_plugin(make_detector_source("mine"))
    project.write_benchmark(["mine"], TINY_DATASET)
    project.run_benchmark()
    assert "is no archive" in project.run_cli("archive", "out", "--out=bench.toml", status=2)
    for _ in range(2):
        assert "plugin.py" in project.run_cli("archive", "out")
    project.run_cli("compare", "out", "--out=compared", "--no-report")
    assert "it is a comparison" in project.run_cli("archive", "compared", status=2)
    project.write_plugin(make_detector_source("mine", score="windows.features[:, 1]"))
    assert "plugin.py in" in project.run_cli("archive", "out", status=2)
    old_run = ROOT / "tests/stored/format-2/run"
    assert "Run the benchmark again" in project.run_cli("archive", old_run, status=2)


def test_archive_of_python_object_needs_its_file(project):
    path = project.write_plugin(make_detector_source("mine") + "\nMine = [*globals().values()][-1]")
    benchmark = {
        "datasets": [{"use": "sim-rolling", "bearings": 1, "snapshots": 50}],
        "preprocessors": ["time-stats"],
        "detectors": [runpy.run_path(str(path))["Mine"]],
    }
    run = bb.run(benchmark, debug=True, report=False)

    with pytest.raises(bb.InputError, match=r"(?s)unknown detector 'mine'.*plugins=\[FILE\]"):
        bb.archive(run)
    reproduction = bb.reproduce(bb.archive(run, plugins=[path]), debug=True)

    assert reproduction.ok
    assert reproduction.result_count == len(run.results)
    assert reproduction.changes == []


def test_archive_relocates_path_of_split_and_refuses_absolute_path_in_grid(tmp_path):
    project = Project(tmp_path / "project", workers=False)
    project.write_plugin(PATH_PLUGINS)
    path = project.write_file("../fraction.txt", "0.5").resolve()
    split = f"protocol.splits = [{{ use = 'early', file = '{path}' }}]"
    project.write_benchmark(["rms"], TINY_DATASET, more=split)
    project.run_benchmark()
    project.run_cli("archive", "out")
    with ZipFile(project.directory / "out.zip") as file:
        assert b'file = "external/1/fraction.txt"' in file.read("benchmark.toml")
        assert file.read("external/1/fraction.txt") == b"0.5"

    project.write_benchmark(f"[{{ use = 'reading', grid.file = ['{path}'] }}]", TINY_DATASET)
    project.run_benchmark()
    assert "the grid of reading has the path" in project.run_cli("archive", "out", status=2)

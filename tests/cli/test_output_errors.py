"""Output that cannot be written gives one error line that names its destination."""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from support.project import POSIX, ROOT, save_signals

pytestmark = pytest.mark.skipif(not POSIX, reason="needs preexec_fn and resource limits")


def limit_file_size(byte_count):
    import resource

    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, byte_count))


def test_closed_stdout_is_an_error(project):
    message = project.run_cli("list", status=2, preexec_fn=partial(os.close, 1))
    assert message == "error: cannot write to standard output: it is closed\n"


@pytest.mark.parametrize("arguments", [["cache", "info"], ["list"], ["--help"]])
def test_full_stdout_is_an_error(project, arguments):
    with open("output.txt", "w") as file:
        process = project.start_process(
            *arguments, stdout=file, preexec_fn=partial(limit_file_size, 0)
        )
    assert process.communicate()[1] == "error: cannot write to standard output: File too large\n"
    assert process.returncode == 2


def test_closed_pipe_is_not_an_error(project):
    process = project.start_process("--help")
    process.stdout.close()
    assert (process.communicate()[1], process.returncode) == ("", 0)


def test_run_works_with_closed_stdin_and_stderr(project):
    dataset = save_signals(project.directory / "rig")
    project.write_benchmark(["rms"], dataset, "[]")
    arguments = "run", "bench.toml", "--no-report", "--jobs", "1"
    output = project.run_cli(*arguments, preexec_fn=lambda: (os.close(0), os.close(2)))
    assert "1  rms" in output
    assert "Cells:" not in output


def test_unwritable_report_is_named_and_leaves_no_partial_file(project):
    shutil.copytree(ROOT / "tests/stored/format-1/run", project.output_directory)
    paths = set(project.output_directory.iterdir())
    message = project.run_cli("report", "out", status=2, preexec_fn=partial(limit_file_size, 10**6))
    report_path = project.output_directory / "report.html"
    assert message == f"error: cannot write to {report_path}: File too large\n"
    assert set(project.output_directory.iterdir()) == paths


@pytest.mark.parametrize(
    ("arguments", "suffix", "destination"),
    [
        (["evaluate", "out", "--out", "new"], ".part", "new"),
        (["report", "out", "--export", "paper"], ".md", "paper"),
    ],
)
def test_full_disk_error_names_the_directory(project, monkeypatch, arguments, suffix, destination):
    shutil.copytree(ROOT / "tests/stored/format-1/run", project.output_directory)
    write_text = Path.write_text

    def write_or_fail(path, *arguments):
        if path.suffix == suffix:
            raise OSError(28, "No space left on device")
        write_text(path, *arguments)

    monkeypatch.setattr(Path, "write_text", write_or_fail)
    message = project.run_cli(*arguments, status=2)
    assert message == f"error: cannot write to {destination}: No space left on device\n"

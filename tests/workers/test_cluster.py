"""Runs on a Dask cluster."""

import json
import os
import shutil
import subprocess
import sys

import psutil
import pytest
from support.project import (
    DRAW_PHASE,
    NOISE_SCORE,
    POSIX,
    assert_same_scores,
    make_detector_source,
    save_signals,
    wait_until,
)

import bearingbench as bb

pytestmark = [pytest.mark.workers, pytest.mark.slow]


@pytest.mark.skipif(not POSIX, reason="on Windows, each daemon is the child of a launcher")
def test_cluster_gives_local_scores_when_a_worker_is_killed(project, tmp_path_factory):
    project.write_file(
        "tools/helper.py", "import os\ndef get_node():\n    return os.environ.get('NODE', 'local')"
    )
    directory = project.directory.as_posix()
    fit = f"{DRAW_PHASE}; open(f'{directory}/ran-{{helper.get_node()}}', 'w'); time.sleep(DELAY)"
    project.write_plugin(
        "from tools import helper\nDELAY = 0.1 if 'NODE' in os.environ else 0\n"
        + make_detector_source("slow", NOISE_SCORE, fit)
    )
    project.write_benchmark(["slow", "rms"], more=f"[protocol]\nseeds = {list(range(10))}")
    local = project.run_benchmark("--debug").scores
    project.run_cli("cache", "clear")
    for file in project.directory.glob("ran-*"):
        file.unlink()

    node_directory = tmp_path_factory.mktemp("node")
    address_file = node_directory / "scheduler.json"

    def start_daemon(node, *arguments):
        common = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        return subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *common, "--scheduler-file", address_file],
            cwd=node_directory,
            env=os.environ
            | {"BEARINGBENCH_CACHE": str(node_directory / "cache"), "NODE": str(node)},
            stderr=subprocess.DEVNULL,
        )

    daemons = [start_daemon(0, "scheduler", "--port", "0")]
    try:
        wait_until(lambda: address_file.exists() and address_file.read_text().endswith("}"))
        address = json.loads(address_file.read_text())["address"]
        daemons += [
            start_daemon(node, "worker", "--nthreads", "1", "--no-nanny") for node in (1, 2)
        ]
        run = project.start_process(
            "run", "bench.toml", "--out", "out", "--no-report", "--scheduler", address
        )
        wait_until(lambda: list(project.directory.glob("ran-*")))
        shutil.rmtree(project.directory / "tools")  # workers must use the source snapshot
        (project.directory / "plugin.py").unlink()
        busy_node = int(next(project.directory.glob("ran-*")).name[4:])
        daemons[busy_node].kill()
        stderr = run.communicate(timeout=120)[1]
        assert run.returncode == 0, stderr
        assert len(list(project.directory.glob("ran-*"))) == 2
        assert not any(psutil.Process(daemon.pid).children() for daemon in daemons)
    finally:
        for daemon in daemons:
            daemon.kill()
            daemon.wait()
    assert_same_scores(local, bb.load(project.output_directory).scores)


def test_cluster_enforces_timeout_and_keeps_client_passed_from_python(project):
    import distributed

    project.write_plugin(make_detector_source("hangs", fit="time.sleep(99)"))
    benchmark = project.write_benchmark(["hangs", "rms"], save_signals(project.directory / "rig"))
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None) as client:
        run = bb.run(benchmark, scheduler=client, timeout=1, report=False)
        assert client.status == "running"
    assert run.cells.groupby("detector").status.first().to_dict() == {
        "hangs": "timeout",
        "rms": "ok",
    }


def test_cluster_prints_notice_when_scheduler_has_no_workers(project):
    import distributed

    project.write_benchmark(["rms"])
    options = {"processes": False, "n_workers": 0, "protocol": "tcp", "host": "127.0.0.1"}
    with distributed.LocalCluster(**options, dashboard_address=None) as cluster:
        process = project.start_process(
            "run", "bench.toml", "--scheduler", cluster.scheduler_address
        )
        notice = next(line for line in process.stderr if "Dask" in line)
        process.kill()
        process.communicate()
    assert "has no workers" in notice

"""The dataset and command timings of everything.py, from the command line and from Python."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.io import savemat
from timing import BEARINGBENCH, clear_cache, measure_call, measure_command, print_table

import bearingbench as bb
from bearingbench.cli.main import main

SAMPLE_RATE = 25_600
SCALES = (1, 10)

# The name of a job, and its seconds from the command line and from Python.
type Timing = tuple[str, float, float]

rng = np.random.default_rng(0)


def _write_csv(path: str, shape: tuple[int, int], **options: object) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(rng.normal(size=shape).round(3)).write_csv(path, **options)


def _write_datasets(scale: int) -> dict[str, str]:
    """Write about `100 * scale` windows in each layout, and return the datasets' parameters."""
    for index in range(100 * scale):
        path = f"pronostia{scale}/Bearing1_1/acc_{index + 1:05}.csv"
        _write_csv(path, (2560, 6), include_header=False)
    for index in range(10 * scale):
        _write_csv(f"xjtu{scale}/Bearing1_1/{index + 1}.csv", (32_768, 2))
        path = f"ims{scale}/2004.02.12.{index // 60:02}.{index % 60:02}.00"
        _write_csv(path, (20_480, 4), separator="\t", include_header=False)
        label = "faulty" if index % 3 == 0 else "healthy"
        _write_csv(f"rig{scale}/{label}/{index}.csv", (SAMPLE_RATE, 2))
    for index in range(5 * scale):
        setup = "HOR" if index % 3 == 0 else "GoB"
        path = f"adi{scale}/{1800 + index}_{setup}_GS_BaLo_WA_00lb.Wfm.csv"
        _write_csv(path, (40_000, 4), separator=";", include_header=False)
        path = f"phm{scale}/spur {4 if index % 3 == 0 else 1}_{30 + index}hz_High_1.txt"
        _write_csv(path, (133_333, 3), separator=" ", include_header=False)
        stem = f"{'OR2' if index % 3 == 0 else 'Normal'}_{1200 + index}"
        mat_path = Path(f"hit{scale}/Self-built dataset/{stem}.mat")
        mat_path.parent.mkdir(parents=True, exist_ok=True)
        savemat(mat_path, {"samples": rng.normal(size=(102_400, 1))})
    return {
        "sim-rolling": f"bearings = 1, snapshots = {100 * scale}",
        "sim-sliding": f"scale = 0.125, share = {scale / 40}",
        "pronostia": f"path = 'pronostia{scale}'",
        "xjtu-sy": f"path = 'xjtu{scale}'",
        "ims": f"path = 'ims{scale}'",
        "adi": f"path = 'adi{scale}'",
        "phm09": f"path = 'phm{scale}'",
        "hit-sm": f"path = 'hit{scale}'",
        "recordings": f"path = 'rig{scale}', sample_rate = {SAMPLE_RATE}",
    }


def _measure_job(
    job: str, command: str, function: Callable[[], object], cold: bool = False
) -> Timing:
    """Time `command` and the equivalent `function`, each with an empty cache if `cold`."""
    if cold:
        clear_cache()
    command_seconds = measure_command(BEARINGBENCH, *command.split())
    if cold:
        clear_cache()
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return job, command_seconds, measure_call(function)


def _measure_research_jobs(scale: int) -> Iterator[Timing]:
    """Time the ways to vary a benchmark, on `3 * scale` simulated bearings."""
    Path("research.toml").write_text(
        f"datasets = [{{ use = 'sim-rolling', bearings = {3 * scale}, snapshots = 60 }}]\n"
        "preprocessors = ['time-stats']\ndetectors = ['rms', 'pyod-knn']"
    )
    with redirect_stdout(io.StringIO()):
        main(["new", "split", f"split{scale}"])
    search = "--set protocol.tune_on=sim1 --set pyod-knn.search.n_neighbors={low=1,high=9}"
    options = {
        "run --seeds --set": "--out varied --seeds 1,2,3 --set pyod-knn.n_neighbors=3",
        "run, with a split plugin": f"--out split --plugin split{scale}.py",
        "run, with a search": f"--out searched {search} --set protocol.trials={5 * scale}",
    }
    for job, text in options.items():
        command = f"run research.toml --no-report {text}"
        yield _measure_job(job, command, partial(main, command.split()), cold=True)


def _measure_jobs(scale: int) -> Iterator[Timing]:
    run_command = "run bench.toml --out run --no-report"
    run_function = partial(bb.run, "bench.toml", out="run", report=False, progress=False)
    for dataset, parameters in _write_datasets(scale).items():
        benchmark = f"datasets = [{{ use = '{dataset}', {parameters} }}]\ndetectors = ['rms']"
        Path("bench.toml").write_text(benchmark)
        yield _measure_job(f"run {dataset}", run_command, run_function, cold=True)

    yield from _measure_research_jobs(scale)

    # The remaining jobs use the run of `recordings`.
    rig = f"rig{scale}"
    yield _measure_job("run, cached", run_command, run_function)
    yield _measure_job("score", f"score run {rig}", partial(bb.score, "run", [rig]))
    pl.DataFrame(rng.normal(size=(scale * 256_000, 2))).write_csv("long.csv")
    commands = {
        "export": "export run --out rig.model",
        "score, from a model file": f"score rig.model {rig}",
        "score --history": f"score rig.model {rig} --history history{scale}.csv",
        "status": f"status history{scale}.csv",
        "acknowledge": f"acknowledge history{scale}.csv",
        "evaluate": "evaluate run --thresholds margin,ewma --no-report --out evaluated",
        "compare": "compare run run --no-report --out compared",
        "compare --against": "compare searched --focus pyod-knn --against rms --no-report",
        "report": "report run",
        "archive": "archive run --out run.zip",
        "inspect a file": "inspect long.csv",
        "inspect a directory": f"inspect {rig} --sample-rate {SAMPLE_RATE}",
        "list": "list",
        "list NAME": "list first-warning",
        "check": "check rms",
    }
    for job, command in commands.items():
        yield _measure_job(job, command, partial(main, command.split()))
    archive_path = bb.archive("run", f"archive{scale}.zip")
    command = f"reproduce {archive_path} --data recordings={rig}"
    yield _measure_job("reproduce", command, partial(main, command.split()), cold=True)
    # `new` does not overwrite a file, so each call needs another name.
    create_detector = partial(main, ["new", "detector", f"second{scale}"])
    yield _measure_job("new", f"new detector first{scale}", create_detector)


def measure_commands() -> None:
    """Print a table with the time of each dataset and command at both sizes."""
    times = defaultdict(list)
    for scale in SCALES:
        for job, *seconds in _measure_jobs(scale):
            times[job] += seconds
    headers = ["command", "small s", "from Python", "large s", "from Python"]
    print_table(headers, [(job, *seconds) for job, seconds in times.items()])

"""Time the `reference` benchmark of another checkout there and here, cold, on PRONOSTIA bearings.

Usage: reference.py CHECKOUT DIR BEARING... [--only A,B]

CHECKOUT has its own `.venv`, and DIR is PRONOSTIA's directory. The `grouped` split needs three
bearings. The first bearing tunes the thresholds.
"""

import argparse
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import tomli_w
from timing import BEARINGBENCH, measure_command, print_ratios, print_table, use_temporary_directory

MAX_AUROC_LOSS = 0.01


def write_benchmark(checkout: Path, directory: Path, bearings: list[str]) -> None:
    """Write `reference.toml` of `checkout`, for copies of these `bearings` of `directory`."""
    for bearing in bearings:
        (source,) = directory.glob(f"[LF]*/{bearing}")  # not the truncated copy in Test_set
        shutil.copytree(source, Path("data", source.relative_to(directory)))
    benchmark = tomllib.loads((checkout / "benchmarks/reference.toml").read_text())
    benchmark["datasets"] = [{"use": "pronostia", "path": "data"}]
    del benchmark["protocol"]["tune_on"]
    if len(bearings) > 1:
        benchmark["protocol"]["tune_on"] = [f"pronostia/{bearings[0]}"]
    Path("reference.toml").write_text(tomli_w.dumps(benchmark))


def summarize_detectors(run_directory: Path) -> pd.DataFrame:
    """Return each detector's total `seconds` and mean `auroc` in `run_directory`."""
    cells = pd.read_csv(run_directory / "cells.csv", encoding="utf-8-sig")
    results = pd.read_csv(run_directory / "results.csv", encoding="utf-8-sig", low_memory=False)
    aurocs = results[(results.metric == "auroc") & results.state.isna()]
    seconds = cells.groupby("detector").total_seconds.sum()
    return pd.DataFrame({"seconds": seconds, "auroc": aurocs.groupby("detector").value.mean()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("bearings", nargs="+")
    parser.add_argument("--only", help="run only these detectors")
    arguments = parser.parse_args()
    checkout, directory = arguments.checkout.absolute(), arguments.directory.absolute()
    options = ["--only", arguments.only] if arguments.only else []
    commands = {"baseline": checkout / ".venv/bin/bearingbench", "ours": BEARINGBENCH}

    with use_temporary_directory() as temporary_directory:
        write_benchmark(checkout, directory, arguments.bearings)
        seconds = []
        for name, command in commands.items():
            env = {"BEARINGBENCH_CACHE": str(temporary_directory / f"cache-{name}")}
            command_line = command, "run", "reference.toml", "--out", name, *options
            seconds.append(measure_command(*command_line, env=env))
        baseline, ours = (summarize_detectors(Path(name)) for name in commands)

    print_ratios([(f"reference on {', '.join(arguments.bearings)}, cold", *seconds)])
    change = ours.auroc - baseline.auroc
    columns = [baseline.seconds, ours.seconds, baseline.auroc, change.round(4)]
    headers = ["detector", "baseline s", "ours s", "baseline mean AUROC", "change"]
    print_table(headers, list(pd.concat(columns, axis=1).itertuples()))
    worse_detectors = change.index[~(change >= -MAX_AUROC_LOSS)]
    print(f"Mean AUROC fell by more than {MAX_AUROC_LOSS}: {', '.join(worse_detectors) or 'none'}")


if __name__ == "__main__":
    main()

"""Run a built-in benchmark, and write its tables and figures into results/NAME.

Usage: python results/publish.py NAME [DATASET=DIR ...] [--stored]

The runs are stored in runs/. With --stored, the tables are rebuilt from those without running
anything. The reference run is also packed into benchmarks/reference.parquet for `compare`.
"""

import shutil
import sys
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import aadi_tables
import ga_svdd_tables
import reference_tables

import bearingbench as bb
from bearingbench.cli.main import main as run_command
from bearingbench.comparison.publishing import pack_run
from bearingbench.reporting.display import Table

RESULTS_DIRECTORY = Path(__file__).parent
BENCHMARKS_DIRECTORY = RESULTS_DIRECTORY.parent / "benchmarks"
PACKED_REFERENCE = BENCHMARKS_DIRECTORY / "reference.parquet"
MAX_PACKED_BYTES = 2_000_000
DEVELOPMENT_NOTE = (
    "The rows of first-warning are development results: it was designed on these same recordings "
    "and injected faults. drift-guard was designed on the tuning bearings. No baseline was "
    "designed on any of this data."
)


@dataclass(frozen=True)
class Runner:
    """Runs variants of the built-in benchmarks.

    Attributes:
        data_directories: The directory of each dataset, by name.
        use_stored: Whether to load each run from runs/ instead of running it.
    """

    data_directories: dict[str, str]
    use_stored: bool

    def run_benchmark(
        self, name: str, run_name: str = "", detectors: Sequence[Any] = (), **protocol: Any
    ) -> bb.Run:
        """Run the benchmark `name` into runs/`run_name`, overriding `detectors` and `protocol`."""
        output_directory = Path("runs", run_name or name)
        if self.use_stored:
            return bb.load(output_directory)
        benchmark = tomllib.loads((BENCHMARKS_DIRECTORY / f"{name}.toml").read_text())
        benchmark["protocol"] |= protocol
        benchmark["detectors"] = detectors or benchmark["detectors"]
        dataset_names = {_get_entry_name(entry) for entry in benchmark["datasets"]}
        data = {key: path for key, path in self.data_directories.items() if key in dataset_names}
        return bb.run(benchmark, out=output_directory, data=data, report=False)


class Publication(NamedTuple):
    """The content of one directory of results/.

    Attributes:
        run: The run whose figures are exported.
        leaderboard: The text of `leaderboard.md`.
        tables: The tables of `tables.md`.
        figure_patterns: Glob patterns for the stems of the exported figures to keep.
    """

    run: bb.Run
    leaderboard: str
    tables: Sequence[Table] = ()
    figure_patterns: Sequence[str] = ()


def _get_entry_name(entry: str | dict[str, Any]) -> str:
    return entry if isinstance(entry, str) else entry.get("as", entry["use"])


def _format_document(title: str, tables: Sequence[Table], preface: str = "") -> str:
    parts = [f"# {title}", preface, *(table.to_markdown() for table in tables)]
    return "\n\n".join(part for part in parts if part) + "\n"


def _run_aadi_paper(runner: Runner) -> Publication:
    shuffled = runner.run_benchmark("aadi-paper", "aadi-paper-shuffled", splits=["shuffled"])
    detectors = [{"use": "aadi-ad", "epochs": 20}, "pyod-iforest", "pyod-ocsvm", "kurtosis", "rms"]
    grouped = runner.run_benchmark(
        "aadi-paper", "aadi-paper-grouped", detectors, splits=["grouped"], seeds=[42]
    )
    return Publication(
        run=shuffled,
        leaderboard=f"{shuffled.markdown}\n{grouped.markdown}",
        tables=aadi_tables.build_tables(shuffled),
        figure_patterns=["dual-indicator-*", "before-and-after-*"],
    )


def _run_ga_svdd_paper(runner: Runner) -> Publication:
    name = "ga-svdd-paper"
    runs = [runner.run_benchmark(name)]
    for seed in range(43, 47):
        run = runner.run_benchmark(name, f"{name}-{seed}", splits=["half-faults"], split_seed=seed)
        runs.append(run)
    grid = {"sigma": [0.25, 1, 4], "coef": [0.5, 0.9], "C": [0.02, 0.1, 1]}
    tuned = runner.run_benchmark(
        name,
        f"{name}-tuned",
        detectors=[{"use": "ga-svdd", "grid": grid}, {"use": "ga-svdd", "as": "ga-svdd-default"}],
        splits=["half-faults"],
        tune_on=[f"pronostia/{unit}" for unit in ga_svdd_tables.LEARNING_SET],
    )
    return Publication(
        run=runs[0],
        leaderboard=f"{runs[0].markdown}\n{tuned.markdown}",
        tables=ga_svdd_tables.build_tables(runs),
        figure_patterns=["svdd-boundary-*"],
    )


def _run_pronostia(runner: Runner) -> Publication:
    run = runner.run_benchmark("pronostia")
    return Publication(run=run, leaderboard=run.markdown)


def _run_reference(runner: Runner) -> Publication:
    run = runner.run_benchmark("reference")
    run.stored.info.notes = [DEVELOPMENT_NOTE]
    pack_run(run.stored, PACKED_REFERENCE)
    size = PACKED_REFERENCE.stat().st_size
    if size >= MAX_PACKED_BYTES:
        sys.exit(f"{PACKED_REFERENCE} has {size:,} bytes, but must be under {MAX_PACKED_BYTES:,}")
    preface = (
        f"{DEVELOPMENT_NOTE}\n\n"
        "`bearingbench compare reference` prints these tables with all of their columns."
    )
    return Publication(
        run=run,
        leaderboard=_format_document("reference", reference_tables.build_leaderboard(run), preface),
        tables=reference_tables.build_tables(run),
        figure_patterns=[
            "pronostia-sensitivity-*-mean-of-all-faults",
            "pronostia-detector-*",
            "*-over-life",
        ],
    )


PUBLICATIONS: dict[str, Callable[[Runner], Publication]] = {
    "aadi-paper": _run_aadi_paper,
    "ga-svdd-paper": _run_ga_svdd_paper,
    "pronostia": _run_pronostia,
    "reference": _run_reference,
}


def write_publication(name: str, publication: Publication) -> None:
    """Write the tables and figures of `publication` into results/`name`."""
    directory = RESULTS_DIRECTORY / name
    directory.mkdir(exist_ok=True)
    (directory / "leaderboard.md").write_text(publication.leaderboard, "utf-8")
    if publication.tables:
        document = _format_document(f"{name}: tables", publication.tables)
        (directory / "tables.md").write_text(document, "utf-8")
    if publication.figure_patterns:
        export_directory = publication.run.folder / "export"
        run_command(["report", str(publication.run.folder), "--export", str(export_directory)])
        for pattern in publication.figure_patterns:
            paths = list(export_directory.glob(f"{pattern}.png"))
            if not paths:
                sys.exit(f"no figure in {export_directory} matches {pattern}.png")
            for path in paths:
                shutil.copy(path, directory)


def main() -> None:
    name, *arguments = sys.argv[1:]
    data_directories = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    runner = Runner(data_directories, use_stored="--stored" in arguments)
    write_publication(name, PUBLICATIONS[name](runner))


if __name__ == "__main__":
    main()

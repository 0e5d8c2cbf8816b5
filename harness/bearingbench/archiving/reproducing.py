"""`bb.reproduce`: running an archive again, and comparing its data and results with the stored."""

import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import isclose, isnan
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from bearingbench.api.errors import InputError
from bearingbench.archiving.documents import BENCHMARK_FILE_NAME, RUN_DIRECTORY_NAME
from bearingbench.archiving.packing import StrPath, list_changed_inputs
from bearingbench.comparison.shared_units import describe_data_difference
from bearingbench.config.benchmark import Benchmark, Overrides
from bearingbench.config.loading import find_benchmark, load_benchmark
from bearingbench.evaluation.loading import load_stored_run
from bearingbench.planning.reading import build_dataset_indexes
from bearingbench.registry.registry import Registry
from bearingbench.reporting.run import Run
from bearingbench.runner.provenance import describe_dataset
from bearingbench.runner.runner import RunRequest, execute_request
from bearingbench.store.directory import REPORT_FILE_NAME
from bearingbench.store.info import DatasetInfo, RunInfo
from bearingbench.store.rows import ResultRow
from bearingbench.store.stored_run import StoredRun
from bearingbench.workers.session import Resources, Session

_TOLERANCE = 1e-9  # relative and absolute; it absorbs only the order of a summation
_MAX_LISTED_COUNT = 10
_MAX_UNPACKED_BYTES = 20 << 30
_KEY_FIELDS = "dataset unit split preprocessor detector rule threshold metric state".split()


@dataclass(frozen=True)
class Reproduction:
    """The outcome of `reproduce`.

    Attributes:
        run: The new run.
        result_count: The number of values in `results.csv` that were compared.
        differences: A description of each value that differs, or that only one run has.
        changes: A description of each file, version or device that is not the archived run's.
    """

    run: Run
    result_count: int
    differences: list[str]
    changes: list[str]

    @property
    def ok(self) -> bool:
        """Whether every result equals the archived one."""
        return not self.differences

    @property
    def summary(self) -> str:
        """The text that the command prints."""
        lines = [f"All {self.result_count:,} results equal the archived ones."]
        if self.differences:
            count = f"{len(self.differences):,} of {self.result_count:,}"
            lines = [f"{count} results differ:", *_format_list(self.differences)]
        if self.changes:
            lines += ["Changed since the archived run:", *_format_list(self.changes)]
        return "\n".join(lines)


def reproduce(
    archive: StrPath,
    *,
    data: Mapping[str, StrPath] | None = None,
    out: StrPath | None = None,
    download: bool = False,
    jobs: int | None = None,
    device: str = "auto",
    debug: bool = False,
    progress: bool = True,
) -> Reproduction:
    """Run an archive again, and compare every result with the archived one.

    This executes the archive's plugin files. If the data has other checksums, it raises
    `InputError` before any fit.

    Args:
        archive: A zip file from `archive`, which is unpacked into a directory of its name in the
            working directory; or such a directory.
        data: The `path` of each dataset, by its name. The default is `data/<name>` in the archive.
        out: The new run directory. The default is `reproduced` in the archive's directory.
        download: Whether public datasets may be downloaded.
        jobs: The number of worker processes. The default is the number of cores.
        device: The device for torch detectors, as in `run`.
        debug: Whether to run cells in this process, as in `run`.
        progress: Whether to show progress bars.
    """
    directory = Path(archive) if os.path.isdir(archive) else _unpack_archive(Path(archive))
    if not (directory / BENCHMARK_FILE_NAME).is_file():
        raise InputError(f"{archive} is no archive of a run: it has no {BENCHMARK_FILE_NAME}")
    archived_run = load_stored_run(directory / RUN_DIRECTORY_NAME)
    output_directory = Path(out or directory / "reproduced")
    if output_directory.resolve() == archived_run.directory.resolve():
        raise InputError(f"{output_directory} is the archived run. Choose another --out.")
    request = RunRequest(
        benchmark=directory / BENCHMARK_FILE_NAME,
        overrides=Overrides(data=data or {}, download=download),
        resources=Resources(jobs=jobs, device=device, debug=debug, progress=progress),
        out=output_directory,
        report=(archived_run.directory / REPORT_FILE_NAME).exists(),
    )
    _verify_data(request, archived_run)
    new_run, _ = execute_request(request)
    expected = _index_results(archived_run.results)
    actual = _index_results(new_run.stored.results)
    return Reproduction(
        run=new_run,
        result_count=len(expected | actual),
        differences=list(_iterate_differences(expected, actual)),
        changes=list(_iterate_changes(archived_run, new_run.stored.info)),
    )


def _unpack_archive(path: Path) -> Path:
    """Unpack the zip at `path` into the working directory, without replacing other content."""
    directory = Path(path.stem)
    try:
        with ZipFile(path) as file:
            if BENCHMARK_FILE_NAME not in file.namelist():
                raise InputError(f"{path} is no archive of a run: it has no {BENCHMARK_FILE_NAME}")
            if sum(member.file_size for member in file.infolist()) > _MAX_UNPACKED_BYTES:
                limit = f"{_MAX_UNPACKED_BYTES >> 30} GB"
                raise InputError(f"{path} unpacks to more than the limit of {limit}")
            for member in file.infolist():
                target = directory / member.filename
                if target.is_file() and zlib.crc32(target.read_bytes()) != member.CRC:
                    raise InputError(
                        f"{target} exists, and differs from that file in {path}. Move {directory} "
                        "away, or name it instead of the zip file."
                    )
            file.extractall(directory)
    except (BadZipFile, zlib.error, OSError) as error:
        raise InputError(f"cannot unpack {path}: {error}") from error
    return directory


def _verify_data(request: RunRequest, archived_run: StoredRun) -> None:
    """Read the datasets of `request`, and raise InputError unless they are `archived_run`'s."""
    with Registry() as registry:
        located = find_benchmark(request.benchmark, registry, request.overrides)
        benchmark = load_benchmark(located, registry)
        _validate_data_exists(benchmark, archived_run)
        with Session(registry.snapshot, request.resources) as session:
            dataset_indexes = build_dataset_indexes(benchmark, registry, session)
    mismatches = []
    for dataset_index in dataset_indexes:
        expected = archived_run.info.datasets.get(dataset_index.name)
        actual = describe_dataset(dataset_index, plan_notes=[])
        if expected and expected.hash != actual.hash:
            mismatches.append(f"{dataset_index.name}: {_describe_mismatch(expected, actual)}")
    if mismatches:
        advice = f"To run on this data regardless: bearingbench run {request.benchmark}"
        raise InputError("\n".join(["the data is not the archived run's.", *mismatches, advice]))


def _validate_data_exists(benchmark: Benchmark, archived_run: StoredRun) -> None:
    locations = archived_run.info.inputs.data if archived_run.info.inputs else []
    data_paths = {(archived_run.project_directory / location).resolve() for location in locations}
    for configured, _ in benchmark.datasets:
        path = Path(configured.parameters.get("path", ""))
        if path in data_paths and not path.exists():
            raise InputError(
                f"the archive holds no recordings. Put those of {configured.family} at {path}, or "
                f"add --data {configured.family}=DIR."
            )


def _describe_mismatch(expected: DatasetInfo, actual: DatasetInfo) -> str:
    parts = [f"the checksum is {actual.hash}, expected {expected.hash}."]
    difference = describe_data_difference(expected, actual)
    if difference:
        parts.append(f"Different: {difference}.")
    for title, first, second in (("Missing", expected, actual), ("Added", actual, expected)):
        names = [name for name in first.bearings if name and name not in second.bearings]
        if names:
            parts.append(f"{title}: {', '.join(names[:_MAX_LISTED_COUNT])}.")
    if expected.records != actual.records:
        parts.append(f"It has {actual.records:,} records, expected {expected.records:,}.")
    return " ".join(parts)


def _index_results(rows: list[ResultRow]) -> dict[str, ResultRow]:
    """Return `rows` by a name made of the columns that identify a result."""
    results = {}
    for row in rows:
        parts = [getattr(row, field) for field in _KEY_FIELDS]
        parts.append(f"seed {row.seed}")
        if not isnan(row.percentile):
            parts.append(f"at {row.percentile}")
        results[", ".join(filter(None, parts))] = row
    return results


def _iterate_differences(
    expected: dict[str, ResultRow], actual: dict[str, ResultRow]
) -> Iterator[str]:
    for name in expected | actual:
        old_row, new_row = expected.get(name), actual.get(name)
        if not (old_row and new_row and _is_same_result(old_row, new_row)):
            yield f"{name}: {_format_result(new_row)}, archived {_format_result(old_row)}"


def _is_same_result(first: ResultRow, second: ResultRow) -> bool:
    if isnan(first.value) and isnan(second.value):
        return first.status == second.status
    return isclose(first.value, second.value, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)


def _format_result(row: ResultRow | None) -> str:
    if row is None:
        return "absent"
    return f"{row.value:.10g}" if row.status == "ok" else row.status


def _iterate_changes(archived_run: StoredRun, new_info: RunInfo) -> Iterator[str]:
    if archived_run.info.inputs:
        for path in list_changed_inputs(archived_run.info.inputs, archived_run.project_directory):
            yield f"{path} has another checksum"
    new_environment = _describe_environment(new_info)
    for name, old_value in _describe_environment(archived_run.info).items():
        if new_environment.get(name, old_value) != old_value:
            yield f"{name} is {new_environment[name]}, archived {old_value}"


def _describe_environment(info: RunInfo) -> dict[str, str]:
    return {
        "bearingbench": info.bearingbench_version,
        "Python": info.hardware["python"],
        "the system": info.hardware["system"],
        "the device": info.device,
        **(info.inputs.requirements if info.inputs else {}),
        **info.libraries,
    }


def _format_list(items: list[str]) -> list[str]:
    lines = [f"  {item}" for item in items[:_MAX_LISTED_COUNT]]
    if len(items) > _MAX_LISTED_COUNT:
        lines.append(f"  and {len(items) - _MAX_LISTED_COUNT:,} more")
    return lines

"""`bb.archive`: one zip file with a run and all that it needs but the recordings."""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from msgspec import structs

from bearingbench.api.errors import InputError
from bearingbench.archiving.documents import (
    BENCHMARK_FILE_NAME,
    RUN_DIRECTORY_NAME,
    format_documents,
)
from bearingbench.archiving.relocation import PathMap, Redactor
from bearingbench.cache.keys import compute_file_key, compute_key, iterate_files
from bearingbench.config.benchmark import Overrides
from bearingbench.config.loading import find_benchmark, load_benchmark
from bearingbench.evaluation.loading import load_stored_run
from bearingbench.registry.registry import Registry
from bearingbench.reporting.citations import BIBLIOGRAPHY_FILE_NAME, format_bibliography
from bearingbench.reporting.run import Run
from bearingbench.runner.inputs import collect_local_sources, collect_requirements
from bearingbench.runner.output_directory import save_run
from bearingbench.store.directory import REPORT_FILE_NAME
from bearingbench.store.info import RunInputs
from bearingbench.store.stored_run import StoredRun, write_text

type StrPath = str | os.PathLike[str]

_ZIP_COMMENT = b"bearingbench archive"


def archive(
    run: Run | StrPath, out: StrPath | None = None, *, plugins: Sequence[StrPath] = ()
) -> Path:
    """Pack a run for a paper's supplement, and return the path of the zip file.

    It holds the run, its benchmark, the plugin files and the files that their parameters name, the
    library versions, BibTeX and the data's checksums, but no recordings. `reproduce` reruns it.

    Args:
        run: A run from `run` or `evaluate`, or its directory.
        out: The file to write. The default is `<run>.zip` in the working directory. Only an
            earlier archive is replaced.
        plugins: The files that define plugins which the run got as Python objects, or which
            `evaluate` added.
    """
    stored_run = load_stored_run(Path(run))
    output_path = Path(out or f"{stored_run.directory.resolve().name}.zip")
    _validate_output_path(output_path)
    _validate_inputs(stored_run)
    _add_plugin_files(stored_run, plugins)
    with tempfile.TemporaryDirectory(prefix="bearingbench-") as directory_name:
        staging_directory = Path(directory_name).resolve()
        _stage_archive(stored_run, staging_directory)
        _write_zip(staging_directory, output_path)
    return output_path


def list_changed_inputs(inputs: RunInputs, project_directory: Path) -> list[str]:
    """Return the paths in `inputs` whose content in `project_directory` has another checksum."""
    changed_paths = []
    for stored_path, checksum in inputs.sources.items():
        path = project_directory / stored_path
        if not path.is_file() or compute_key(path.read_bytes()) != checksum:
            changed_paths.append(stored_path)
    for stored_path, checksum in inputs.files.items():
        if compute_file_key(project_directory / stored_path) != checksum:
            changed_paths.append(stored_path)
    return changed_paths


def _validate_output_path(path: Path) -> None:
    if not path.exists():
        return
    try:
        with ZipFile(path) as file:
            is_archive = file.comment == _ZIP_COMMENT
    except BadZipFile, OSError:
        is_archive = False
    if not is_archive:
        raise InputError(f"{path} exists and is no archive of a run. Choose another --out.")


def _validate_inputs(stored_run: StoredRun) -> None:
    info = stored_run.info
    prefix = f"{stored_run.directory} cannot be archived"
    if info.compared:
        raise InputError(
            f"{prefix}: it is a comparison, which has no benchmark to run. Archive the runs that "
            f"it compares: {', '.join(info.compared)}."
        )
    if info.inputs is None:
        raise InputError(
            f"{prefix}: bearingbench {info.bearingbench_version} stored no checksums of its "
            "plugin files. Run the benchmark again."
        )
    if info.inputs.object_parameters:
        raise InputError(
            f"{prefix}: a benchmark file cannot hold the value of the parameter "
            f"{', '.join(info.inputs.object_parameters)}. Build that value inside the plugin, "
            "and run again."
        )
    changed_paths = list_changed_inputs(info.inputs, stored_run.project_directory)
    if changed_paths:
        raise InputError(
            f"{prefix}: {', '.join(changed_paths)} in {stored_run.project_directory} changed or "
            "moved after the run. Restore that, or run the benchmark again."
        )


def _add_plugin_files(stored_run: StoredRun, plugin_files: Sequence[StrPath]) -> None:
    """Add `plugin_files` and their imports to the benchmark and inputs of `stored_run`."""
    if not plugin_files:
        return
    info = stored_run.info
    assert info.inputs
    with Registry() as registry:
        for plugin_file in plugin_files:
            if not isinstance(plugin_file, str | os.PathLike):
                raise InputError(f"plugins must be paths of Python files, not {plugin_file!r}")
            registry.add_plugin(Path(plugin_file))
        sources, import_roots = collect_local_sources(registry)
    info.inputs.sources |= {str(path): compute_key(code) for path, code in sources.items()}
    info.inputs.import_roots += map(str, import_roots)
    info.inputs.requirements = collect_requirements(registry, []) | info.inputs.requirements
    all_files = *info.benchmark.plugins, *map(str, registry.plugin_files)
    info.benchmark = structs.replace(info.benchmark, plugins=all_files)


def _stage_archive(stored_run: StoredRun, directory: Path) -> None:
    """Write the files of the archive of `stored_run` to the empty `directory`."""
    inputs = stored_run.info.inputs
    assert inputs
    path_map = PathMap(stored_run.project_directory, inputs)
    benchmark = structs.replace(path_map.relocate_benchmark(stored_run.info.benchmark), base="..")
    info = structs.replace(
        stored_run.info, benchmark=benchmark, origin=[], inputs=path_map.relocate_inputs()
    )
    has_report = (stored_run.directory / REPORT_FILE_NAME).exists()
    documents = format_documents(info, has_report)
    for name, text in documents.items():
        write_text(directory / name, text)
    reserved_names = (".", RUN_DIRECTORY_NAME, BIBLIOGRAPHY_FILE_NAME, *documents)
    for stored_path in (*inputs.sources, *inputs.files):
        location = path_map.relocate_path(stored_path)
        if location.partition("/")[0] in reserved_names:
            raise InputError(
                f"the run needs {path_map.resolve_path(stored_path)}, and the archive uses the "
                f"name {location!r} itself. Move it, and run again."
            )
        _copy_input(path_map.resolve_path(stored_path), directory / location)

    redactor = path_map.build_redactor()
    new_run = replace(stored_run, directory=directory / RUN_DIRECTORY_NAME, info=info)
    _redact_messages(new_run, redactor)

    def write_outputs(output_directory: Path) -> None:
        for name in ("scores.parquet", "perturbed.parquet"):
            if name in stored_run.info.files:
                stored_run.get_verified_path(name).copy_into(output_directory)
        exhibits = json.loads((stored_run.directory / "exhibits.json").read_bytes())
        write_text(
            output_directory / "exhibits.json", json.dumps(_redact_strings(exhibits, redactor))
        )
        log_path = stored_run.directory / "cells.log"
        log = log_path.read_text("utf-8", "replace") if log_path.exists() else ""
        write_text(output_directory / "cells.log", redactor.redact_text(log))

    with Registry() as registry:
        _validate_benchmark(directory / BENCHMARK_FILE_NAME, registry)
        write_text(directory / BIBLIOGRAPHY_FILE_NAME, format_bibliography(info, registry))
        save_run(new_run, write_outputs, registry if has_report else None)


def _copy_input(source: Path, destination: Path) -> None:
    """Copy the file or directory `source`. A parameter may also name a path that does not exist."""
    files = map(Path, iterate_files(source)) if source.is_dir() else filter(Path.exists, [source])
    for file in files:
        target = destination / file.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def _redact_messages(stored_run: StoredRun, redactor: Redactor) -> None:
    info = stored_run.info
    info.notes = _redact_strings(info.notes, redactor)
    for dataset in info.datasets.values():
        dataset.notes = _redact_strings(dataset.notes, redactor)
    for rows in (stored_run.cells, stored_run.results):
        for row in rows:
            if row.message:
                row.message = redactor.redact_text(row.message)


def _redact_strings(value: Any, redactor: Redactor) -> Any:
    """Return the JSON `value` with each of its strings passed through `redactor`."""
    if isinstance(value, dict):
        return {key: _redact_strings(item, redactor) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_strings(item, redactor) for item in value]
    return redactor.redact_text(value) if isinstance(value, str) else value


def _validate_benchmark(path: Path, registry: Registry) -> None:
    """Load the staged benchmark at `path` into `registry`, as the archive's reader will."""
    try:
        load_benchmark(find_benchmark(path, registry, Overrides()), registry)
    except InputError as error:
        cause = str(error).removeprefix(f"{path}: ").replace(f"{path.parent}{os.sep}", "")
        raise InputError(
            f"the archive would not run: {cause}\nIf the run got a plugin as a Python object, or "
            "from `evaluate`, name the file that defines it with --plugin (plugins=[FILE])."
        ) from error


def _write_zip(directory: Path, path: Path) -> None:
    """Replace the file at `path` atomically with a zip of the files in `directory`."""
    temporary_path = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with ZipFile(temporary_path, "w", ZIP_DEFLATED, strict_timestamps=False) as file:
                file.comment = _ZIP_COMMENT
                for member in iterate_files(directory):
                    file.write(member, os.path.relpath(member, directory))
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror or error}") from error

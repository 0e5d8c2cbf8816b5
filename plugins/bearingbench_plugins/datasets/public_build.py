"""Lookup of a dataset that `bearing-datasets` has built, and checks before it builds one."""

import hashlib
import json
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import bearingbench as bb

_EXTRACTORS_BY_FORMAT = {"7z": ("bsdtar",), "rar": ("unrar", "bsdtar")}

# The entries of a dataset's files.lock.json, each with a name, size and sha256.
type _LockedFiles = list[dict[str, Any]]


def open_dataset(name: str, path: Path | None, download: bool, display_name: str) -> Any:
    """Return the package's `Dataset`, and build it first if necessary.

    Args:
        name: The package's name for the dataset.
        path: The package's directory, or a directory with the dataset's files as published.
        download: Whether missing files may be downloaded.
        display_name: The dataset's name in error messages.
    """
    import bearing_datasets
    import platformdirs

    if path and not path.is_dir():
        raise bb.InputError(f"{path}: no such directory")
    configured_root = bearing_datasets.get_root()[0]
    default_root = configured_root or platformdirs.user_data_path("bearingbench") / "public"
    for root in (path, path.parent) if path else (default_root,):
        if _is_built(name, root):
            return bearing_datasets.open(name, root)
    known_names = bearing_datasets.list_datasets()
    if name not in known_names:
        raise bb.InputError(f"unknown name {name!r}. {bb.suggestion(name, known_names)}")
    root = path if path and (path / "_raw").is_dir() else default_root
    if not _is_built(name, root):
        _prepare_build(_load_spec(name), root / "_raw" / "sha256", path, download, display_name)
        bearing_datasets.build(name, root)
    return bearing_datasets.open(name, root)


def get_description(dataset: Any) -> str:
    """Return the package's description of `dataset`, or of the dataset that it is a subset of."""
    import bearing_datasets

    name = dataset.manifest.get("selection", {}).get("of", dataset.name)
    if name not in bearing_datasets.list_datasets():
        return ""
    return " ".join(_load_spec(name)["description"].split())


def _is_built(name: str, root: Path) -> bool:
    return (root / name / "manifest.json").is_file()


def read_citation(name: str) -> str:
    """Return the citation of the package's dataset `name`, or "" if it has no such dataset."""
    import bearing_datasets

    if name not in bearing_datasets.list_datasets():
        return ""
    return " ".join(_load_spec(name)["citation"].split())


def _load_spec(name: str) -> Any:
    return import_module("bearing_datasets.build").load_spec(name)


def _prepare_build(
    spec: Any, store: Path, source_directory: Path | None, download: bool, display_name: str
) -> None:
    """Raise an `InputError`, before any download, if the build is not allowed or cannot finish."""
    files = json.loads((spec["dir"] / "files.lock.json").read_text("utf-8"))
    summary = f"{spec['title']}: {spec.get('size', '?')}; licence: {spec['license']}"
    extractor_problem = _describe_missing_extractor(spec, files, store)
    has_all_files = _import_published_files(files, store, source_directory)
    if not (has_all_files or download):
        message = (
            f"its files are missing. Name their directory with --data {display_name}=DIR, or "
            f"fetch them with --download. {summary}"
        )
        if extractor_problem:
            message += f". To be unpacked, {extractor_problem}"
        raise bb.InputError(message)
    if extractor_problem:
        raise bb.InputError(f"nothing was downloaded or built, since {extractor_problem}")
    if not has_all_files:
        print(f"Downloading into {store.parent.parent}. {summary}", file=sys.stderr)


def _describe_missing_extractor(spec: Any, files: _LockedFiles, store: Path) -> str | None:
    if any((store / f"{file['sha256']}.d").is_dir() for file in files):
        return None  # the package has already extracted this dataset
    formats = {file["name"].rsplit(".", 1)[-1].lower() for file in files}
    # Only the builder's source names the formats of nested archives.
    builder_source = (spec["dir"] / "builder.py").read_text("utf-8")
    formats.update(re.findall(r"\b(?:7z|rar)\b", builder_source))
    for archive_format, programs in _EXTRACTORS_BY_FORMAT.items():
        if archive_format in formats and not any(map(shutil.which, programs)):
            return (
                f"its .{archive_format} archives need the program {' or '.join(programs)}, which "
                "is not installed (bsdtar is part of libarchive)"
            )
    return None


def _import_published_files(
    files: _LockedFiles, store: Path, source_directory: Path | None
) -> bool:
    """Copy missing `files` from `source_directory` into the package's content-addressed `store`.

    Returns:
        Whether `store` now has all `files`, so that the build needs no download.
    """
    missing = {
        (file["size"], file["sha256"]) for file in files if not (store / file["sha256"]).exists()
    }
    missing_sizes = {size for size, _ in missing}
    candidates = source_directory.rglob("*") if source_directory else ()
    for path in filter(Path.is_file, candidates):
        size = path.stat().st_size
        if size not in missing_sizes:
            continue
        with open(path, "rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        if (size, digest) in missing:
            store.mkdir(parents=True, exist_ok=True)
            path.copy(store / f"{digest}.part").replace(store / digest)
            missing.remove((size, digest))
    return not missing

"""Fingerprints of plugin code: its source files, and the versions of the libraries it uses."""

import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Mapping
from email.message import Message
from email.parser import HeaderParser
from functools import cached_property, lru_cache, partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from bearingbench.cache.keys import compute_key
from bearingbench.cache.sources import (
    SourceFile,
    collect_imports,
    find_source_file,
    get_top_level_name,
    is_third_party,
)

_CORE_DIRECTORY = Path(__file__).parent.parent
# The core source that can change a cached signal, view or score.
CORE_PATTERNS = (
    "api/*.py",
    "data/ingest/*.py",
    "data/windows/*.py",
    "pipeline/*.py",
    "protocol/segments.py",
    "runner/cell.py",
)


class Fingerprint(NamedTuple):
    """The identity of a plugin's code.

    Attributes:
        key: The content key of its source and of the versions of its libraries.
        modules: The modules whose source is in `key`.
        libraries: The installed modules that `modules` import.
    """

    key: str
    modules: tuple[str, ...]
    libraries: tuple[str, ...]


class Fingerprinter:
    """Computes the fingerprints of one run.

    Args:
        snapshot_sources: By module name, source that takes precedence over the files on disk.

    Attributes:
        versions: The version of each distribution that was looked up so far.
        sources: The source of each module that is in a fingerprint so far.
        imported_distributions: The distributions that those modules import directly.
        plugin_packages: The top-level packages that provide plugins through entry points.
    """

    def __init__(self, snapshot_sources: Mapping[str, SourceFile]) -> None:
        self.versions: dict[str, str] = {}
        self.sources: dict[str, SourceFile] = {}
        self.imported_distributions: set[str] = set()
        self.plugin_packages: set[str] = set()
        self._snapshot_sources = snapshot_sources
        self._fingerprints: dict[tuple[tuple[str, ...], tuple[str, ...]], Fingerprint] = {}
        self._import_roots: dict[str, str] = {}
        self._requirements: dict[str, list[str] | None] = {}

    @cached_property
    def core_key(self) -> str:
        """The content key of `CORE_PATTERNS`, and of the versions of Python and NumPy."""
        files = [file for pattern in CORE_PATTERNS for file in _find_core_files(pattern)]
        contents = [file.read_bytes() for file in files]
        return compute_key(sys.version_info[:2], self._collect_versions(["numpy"]), *contents)

    def compute_fingerprint(
        self, modules: tuple[str, ...], imports: tuple[str, ...] = ()
    ) -> Fingerprint:
        """Return the fingerprint of a plugin's `modules` and declared `imports`, transitively."""
        if (modules, imports) not in self._fingerprints:
            self._fingerprints[modules, imports] = self._build_fingerprint(modules, imports)
        return self._fingerprints[modules, imports]

    def _build_fingerprint(self, modules: tuple[str, ...], imports: tuple[str, ...]) -> Fingerprint:
        source_packages = {*map(get_top_level_name, modules), *self.plugin_packages}
        find_source = partial(self._find_source, source_packages)
        direct_names = [name for name in modules + imports if is_third_party(name)]
        direct_sources = {}
        for name in direct_names:
            source = find_source(name)
            if source:
                direct_sources[name] = source
        sources, external_names = collect_imports(direct_sources, find_source)

        names = {*direct_names, *external_names}
        packages = set(map(get_top_level_name, names))
        distributions = [name for package in packages for name in self._find_distributions(package)]
        versions = self._collect_versions(distributions)
        self.sources |= sources
        self.imported_distributions.update(distributions)
        key = compute_key(versions, *sorted(source.code for source in sources.values()))

        library_packages = packages - set(map(get_top_level_name, sources))
        libraries = sorted(name for name in names if get_top_level_name(name) in library_packages)
        return Fingerprint(key, tuple(sources), tuple(libraries))

    def _find_source(self, source_packages: set[str], module: str) -> SourceFile | None:
        if module in self._snapshot_sources:
            return self._snapshot_sources[module]
        package = get_top_level_name(module)
        root = self._find_import_root(package)
        if not root or (_is_site_directory(root) and package not in source_packages):
            return None  # a library, which is identified by its version
        return find_source_file(root, module)

    def _find_import_root(self, package: str) -> str:
        """Return the directory from which the top-level `package` is imported, or ""."""
        if package not in self._import_roots:
            module = sys.modules.get(package)
            if module:
                spec = getattr(module, "__spec__", None)
            else:
                spec = importlib.util.find_spec(package)
            location = (
                next(iter(spec.submodule_search_locations or ()), spec.origin) if spec else ""
            )
            self._import_roots[package] = os.path.dirname(location or "")
        return self._import_roots[package]

    def _find_distributions(self, package: str) -> list[str]:
        if package in self.plugin_packages:
            return []  # its source is in the key
        if self._read_requirements(package) is not None:
            return [package]
        if not _is_site_directory(self._find_import_root(package)):
            return []
        directories = (
            path for path in sys.path if _is_site_directory(path) and os.path.isdir(path)
        )
        signature = tuple((path, os.stat(path).st_mtime_ns) for path in directories)
        return _map_packages_to_distributions(signature).get(package, [])

    def _read_requirements(self, distribution: str) -> list[str] | None:
        """Return the names that `distribution` requires, or None if it is not installed."""
        if distribution not in self._requirements:
            try:
                header = _read_metadata_header(metadata.distribution(distribution))
            except metadata.PackageNotFoundError:
                self._requirements[distribution] = None
            else:
                self.versions[distribution] = str(header["Version"])
                lines = header.get_all("Requires-Dist") or ()
                self._requirements[distribution] = [
                    re.split(r"[^\w.-]", line)[0] for line in lines if "extra ==" not in line
                ]
        return self._requirements[distribution]

    def _collect_versions(self, distributions: Iterable[str]) -> list[tuple[str, str]]:
        """Return the names and versions of `distributions` and of all that they require."""
        versions = {}
        pending = list(distributions)
        while pending:
            name = pending.pop()
            if name not in versions and name != "bearingbench":
                pending.extend(self._read_requirements(name) or ())
                versions[name] = self.versions.get(name, "")
        return sorted(versions.items())


@lru_cache(maxsize=1)
def _map_packages_to_distributions(signature: object) -> Mapping[str, list[str]]:
    """The scan visits every installed file, so it is repeated only if `signature` changes."""
    return metadata.packages_distributions()


def _find_core_files(pattern: str) -> list[Path]:
    files = sorted(_CORE_DIRECTORY.glob(pattern))
    if not files:
        raise RuntimeError(
            f"the pattern {pattern!r} of CORE_PATTERNS matches no file in {_CORE_DIRECTORY}"
        )
    return files


def _read_metadata_header(distribution: metadata.Distribution) -> Message:
    """Return the metadata without the description, which is most of it and slow to parse."""
    text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or ""
    return HeaderParser().parsestr(text.partition("\n\n")[0])


def _is_site_directory(directory: str) -> bool:
    return os.path.basename(directory) in ("site-packages", "dist-packages")

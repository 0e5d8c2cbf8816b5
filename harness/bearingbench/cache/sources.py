"""Source files, and the modules that they import."""

import ast
import os
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from importlib.machinery import PathFinder
from typing import Any, NamedTuple


class SourceFile(NamedTuple):
    """The path and the content of a module's file."""

    path: str
    code: bytes

    @classmethod
    def read_file(cls, path: str) -> SourceFile:
        """Read the file at `path`."""
        with open(path, "rb") as file:
            return cls(path, file.read())

    @property
    def is_package(self) -> bool:
        return os.path.basename(self.path) == "__init__.py"


def collect_imports(
    initial_sources: dict[str, SourceFile], find_source: Callable[[str], SourceFile | None]
) -> tuple[dict[str, SourceFile], set[str]]:
    """Collect the third-party modules that some modules import, transitively.

    Args:
        initial_sources: The modules to start from, by name.
        find_source: Returns the source of a module, or None if it is not to be followed.

    Returns:
        `initial_sources` with every module that was followed, and the names of the other imports.
    """
    sources = dict(initial_sources)
    external_names = set()
    pending = list(initial_sources)
    visited = set(initial_sources)
    while pending:
        module = pending.pop()
        source = sources[module]
        package = module if source.is_package else module.rpartition(".")[0]
        for name in _parse_imports(source.code, package) - visited:
            visited.add(name)
            if not is_third_party(name):
                continue
            imported_source = find_source(name)
            if imported_source:
                sources[name] = imported_source
                pending.append(name)
            else:
                external_names.add(name)
    return sources, external_names


def get_top_level_name(module: str) -> str:
    """Return the first component of the dotted name `module`."""
    return module.partition(".")[0]


def is_third_party(module: str) -> bool:
    """Return whether `module` is outside the standard library, the harness and `__main__`."""
    name = get_top_level_name(module)
    return name not in sys.stdlib_module_names and name not in ("bearingbench", "__main__", "")


def find_source_file(root: str, module: str) -> SourceFile | None:
    """Return the file of `module` under the directory `root`, without importing its packages."""
    *packages, name = module.split(".")
    spec = PathFinder.find_spec(name, [os.path.join(root, *packages)])
    return SourceFile.read_file(spec.origin) if spec and spec.origin else None


def get_module_name(factory: Callable[..., Any]) -> str:
    """Return the name of the module that defines `factory`, or the function of a `partial`."""
    return get_module_name(factory.func) if isinstance(factory, partial) else factory.__module__


@lru_cache(maxsize=1024)
def _parse_imports(code: bytes, package: str) -> frozenset[str]:
    """Return every dotted name that `code`, a module of `package`, imports, with its parents."""
    try:
        pending: list[ast.AST] = [ast.parse(code)]
    except SyntaxError, ValueError:  # compiled code, or an error that importing will report
        return frozenset()
    names = {package} if package else set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            anchor = package.rsplit(".", node.level - 1)[0] if node.level else ""
            parent = ".".join(filter(None, (anchor, node.module)))
            names.update(f"{parent}.{alias.name}".lstrip(".") for alias in node.names)
        else:
            for field in ("body", "orelse", "handlers", "finalbody", "cases"):
                pending.extend(getattr(node, field, ()))
    prefixes: set[str] = set()
    for name in names:
        parts = name.split(".")
        prefixes.update(".".join(parts[:end]) for end in range(1, len(parts) + 1))
    return frozenset(prefixes)

"""File readers, and the selection of a reader by file suffix."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from stat import S_ISDIR

from bearingbench.api.errors import InputError
from bearingbench.api.records import Recording

MAX_FILE_BYTES = 8 << 30
_DEFAULT_CLUTTER_PATTERN = r"[.~_].*|(readme|licen[sc]e|notes?)(\..*)?"
_DIGITS = re.compile(r"(\d+)")


@dataclass(frozen=True)
class Reader:
    """Reads one file format.

    Attributes:
        suffixes: Such as ".wav" or ".wav.gz". "" stands for files that have none, or a numeric one.
        read: Returns the `Recording` at a path.
        read_many: Reads a list of files, faster than separate calls of `read`.
        companions: The suffixes of files beside a recording that `read` opens too.
        cacheable: Later runs may reuse its output; see `detector`.
        clutter: Case-insensitive regular expressions for the whole names of files that are stored
            with recordings but are not recordings.
    """

    suffixes: tuple[str, ...]
    read: Callable[[str], Recording]
    read_many: Callable[[Sequence[str]], Iterable[Recording]] | None = None
    companions: tuple[str, ...] = ()
    cacheable: bool = False
    clutter: tuple[str, ...] = ()


class Readers:
    """All registered readers. A dataset gets them through a `readers` keyword.

    Args:
        readers: The readers. If two declare the same suffix, the later one is used.

    Attributes:
        by_suffix: The reader for each suffix.
        max_file_bytes: The maximum size of a file, in bytes.
    """

    max_file_bytes = MAX_FILE_BYTES

    def __init__(self, readers: Iterable[Reader]) -> None:
        self._lazy_readers = readers  # iterated only when the first file needs a reader

    def __reduce__(self) -> tuple[type[Readers], tuple[list[Reader]]]:
        return Readers, (self._readers,)

    @cached_property
    def _readers(self) -> list[Reader]:
        return list(self._lazy_readers)

    @cached_property
    def by_suffix(self) -> dict[str, Reader]:
        return {suffix: reader for reader in self._readers for suffix in reader.suffixes}

    @cached_property
    def _clutter_pattern(self) -> re.Pattern[str]:
        patterns = (pattern for reader in self._readers for pattern in reader.clutter)
        return re.compile("|".join([_DEFAULT_CLUTTER_PATTERN, *patterns]), re.IGNORECASE)

    def find(self, path: str) -> Reader | None:
        """Return the reader for the suffix of `path`, or None."""
        reader = self.by_suffix.get(path[path.rfind(".") :])  # fast path for the common case
        if reader:
            return reader
        stem, suffix = os.path.splitext(path.lower())
        reader = self.by_suffix.get(os.path.splitext(stem)[1] + suffix)  # such as ".csv.gz"
        return reader or self.by_suffix.get("" if suffix[1:].isdigit() else suffix)

    def is_clutter(self, name: str) -> bool:
        """Return whether the file `name` is hidden, or is a note or table about recordings."""
        return bool(self._clutter_pattern.fullmatch(name))

    def read(self, paths: Iterable[str | os.PathLike[str]]) -> Iterator[Recording]:
        """Yield the content of each file in `paths`, or raise an `InputError` that names it."""
        for reader, group in groupby(map(str, paths), self._require_reader):
            batch = list(group)
            if reader.read_many:
                yield from reader.read_many(batch)
                continue
            for path in batch:
                try:
                    yield reader.read(path)
                except InputError, MemoryError:
                    raise
                except Exception as error:  # each format's library has exceptions of its own
                    raise InputError(f"{path}: damaged or cut short ({error})") from error

    def _require_reader(self, path: str) -> Reader:
        validate_file(path)
        reader = self.find(path)
        if reader:
            return reader
        suffixes = {suffix[suffix.rfind(".") :] for suffix in self.by_suffix if suffix}
        supported = " ".join(sorted(suffixes))
        raise InputError(f"{path}: no reader supports this file type. Supported: {supported}")


def validate_file(path: str) -> None:
    """Raise `InputError` if the file at `path` is missing, empty or over `MAX_FILE_BYTES`."""
    try:
        file_stat = os.stat(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if S_ISDIR(file_stat.st_mode):
        raise InputError(f"{path}: expected a file, but this is a directory")
    if file_stat.st_size == 0:
        raise InputError(f"{path}: the file is empty")
    if file_stat.st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{path}: its {file_stat.st_size:,} bytes are "
            f"over the limit of {MAX_FILE_BYTES >> 30} GB for one file"
        )


def decode(raw: bytes) -> str:
    """Decode a text file as editors and spreadsheets save it. Return "" for binary data.

    Args:
        raw: The content of the file.
    """
    from charset_normalizer import from_bytes

    encodings = ["ascii", "utf_8", "utf_16", "utf_16_le", "cp1252", "gb18030"]
    matches = from_bytes(raw, cp_isolation=encodings, threshold=1.0)
    # Text is hardly ever valid UTF-8 by chance, yet the library may rank a table of numbers lower.
    utf8_matches = (match for match in matches if match.encoding == "utf_8" and b"\0" not in raw)
    return str(next(utf8_matches, matches.best() or ""))


def natural_order(name: str) -> list[str | int]:
    """Return a sort key under which `2.csv` comes before `10.csv`.

    Args:
        name: The name of a file or bearing.
    """
    parts: list[str | int] = list(_DIGITS.split(name))
    parts[1::2] = map(int, parts[1::2])
    return parts

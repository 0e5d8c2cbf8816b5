"""The history's CSV. The state supplies our cells; other cells and the order are the user's."""

import csv
import io
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from bearingbench.api.errors import InputError
from bearingbench.api.readers import decode
from bearingbench.cache.keys import compute_key
from bearingbench.monitoring.database import Database, StoredFile
from bearingbench.pipeline.container import write_atomically
from bearingbench.store.text import write_csv

ID_COLUMN = "row_id"
_EDITS_COLUMN = "edits"  # keeps what a user typed over one of our cells
_HEADER_NAMES = {"file", "verdict", "content", ID_COLUMN}  # a header has at least two of them
_NUMBER_OR_DATE = re.compile(r"(?i)[-+\d\s.,:/%]*(e[-+]?\d+|[ap]m)?")
_MAX_CELL_LENGTH = 1 << 30


class CsvTable(NamedTuple):
    """A CSV file as text. Every row is as long as `header`."""

    header: list[str]
    rows: list[list[str]]

    def ensure_column(self, name: str) -> int:
        """Return the index of the first column called `name`. A missing one is appended."""
        if name not in self.header:
            self.header.append(name)
            for row in self.rows:
                row.append("")
        return self.header.index(name)


def parse_history(content: bytes, path: Path) -> CsvTable:
    """Parse `content`, that of the history at `path`, as we or a spreadsheet saved it."""
    text = content.decode() if content.isascii() and b"\0" not in content else decode(content)
    if not content or text.isspace():
        return CsvTable([], [])
    previous_limit = csv.field_size_limit(_MAX_CELL_LENGTH)
    try:
        for delimiter in ",;\t":
            rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
            for index, row in enumerate(rows):
                if len(_HEADER_NAMES.intersection(row)) >= 2:
                    width = max(map(len, rows))
                    rows = [cells + [""] * (width - len(cells)) for cells in rows]
                    return CsvTable(rows.pop(index), rows)
    finally:
        csv.field_size_limit(previous_limit)
    raise InputError(
        f"{path} exists and holds something else: no header names the columns file and verdict. "
        "Choose another history."
    )


def write_history(database: Database, path: Path, columns: Sequence[str]) -> None:
    """Bring the CSV at `path` up to date with `database`. It has at least `columns`."""
    content = path.read_bytes() if path.exists() else b""
    written = database.get_setting("csv")
    renamed = database.get_setting("renamed_columns", {})
    column_names = [renamed.get(name, name) for name in columns]
    files = None
    if written and written["content"] == compute_key(content):
        files = list(database.query_files("WHERE id > ? ORDER BY id", written["last_id"]))
        column_names += {renamed.get(name, name) for file in files for name in file.cells}
    if files is not None and set(column_names) <= set(written["header"]):
        if not files:
            return
        table = CsvTable(written["header"], [])
        _merge_files(table, files, renamed)
        new_content = content + _encode_rows(table.rows)
    else:
        table = parse_history(content, path)
        for name in columns:
            table.ensure_column(renamed.get(name, name))
        _merge_files(table, list(database.query_files("ORDER BY id")), renamed)
        new_content = _encode_rows([table.header, *table.rows])
        if not new_content.isascii() and _is_from_spreadsheet(content):
            new_content = "\ufeff".encode() + new_content  # or Excel would not read it as UTF-8
    if new_content != content:
        write_atomically(path, new_content)
    key, last_id = compute_key(new_content), database.get_last_file_id()
    database.set_setting("csv", {"content": key, "header": table.header, "last_id": last_id})


def invalidate_history(database: Database) -> None:
    """Make the next `write_history` of `database` rewrite every row, since one has changed."""
    database.set_setting("csv", None)


def _merge_files(table: CsvTable, files: list[StoredFile], renamed: dict[str, str]) -> None:
    """Write our cells of each of `files` into its row of `table`, or into a new last row."""
    names = list(dict.fromkeys(name for file in files for name in (*file.cells, ID_COLUMN)))
    indices = {name: table.ensure_column(renamed.get(name, name)) for name in names}
    if not files:
        return
    texts = _format_cells(files, names)
    unmatched_rows, rows_by_id = _match_rows(table, texts, indices)
    _drop_superseded_rows(table, unmatched_rows, indices)
    for file in files:
        row = rows_by_id.get(file.id)
        if row is None:
            row = [""] * len(table.header)
            table.rows.append(row)
        for name in (*file.cells, ID_COLUMN):
            cell, text = row[indices[name]], texts[file.id][name]
            if cell != text and _is_typed_by_user(name, cell, text, file):
                edits_index = table.ensure_column(_EDITS_COLUMN)
                row[edits_index] = f"{row[edits_index]} | {name}: {cell}".removeprefix(" | ")
            row[indices[name]] = text


def _format_cells(files: list[StoredFile], names: list[str]) -> dict[int, dict[str, str]]:
    """Return the text of the cells `names` of each file, by ID."""
    buffer = io.StringIO()
    rows = (file.cells | {ID_COLUMN: file.id} for file in files)
    write_csv(buffer, names, ([row.get(name, "") for name in names] for row in rows))
    text = buffer.getvalue().encode(errors="backslashreplace").decode()
    _, *texts = csv.reader(io.StringIO(text, newline=""))
    return {file.id: dict(zip(names, row)) for file, row in zip(files, texts)}  # noqa: B905


def _match_rows(
    table: CsvTable, texts: dict[int, dict[str, str]], indices: dict[str, int]
) -> tuple[list[list[str]], dict[int, list[str]]]:
    """Return the rows of `table` that belong to no file, and the others by the file's ID."""
    rows_by_id: dict[int, list[str]] = {}
    remaining = []
    for row in table.rows:
        cell = row[indices[ID_COLUMN]]
        file_id = int(cell) if cell.isdecimal() and len(cell) < 20 else 0
        expected = texts.get(file_id) if file_id not in rows_by_id else None
        # After the state was restored from a backup, an ID may have passed to another file.
        if expected and any(row[indices[k]] == expected[k] for k in ("file", "path", "content")):
            rows_by_id[file_id] = row
        else:
            remaining.append(row)
    # A row without its ID, such as one of an earlier release, is found by its file's name.
    for key in (("file", "content"), ("file",)):
        ids_by_key = defaultdict[tuple[str, ...], deque[int]](deque)
        for file_id in sorted(texts.keys() - rows_by_id.keys()) if remaining else ():
            ids_by_key[tuple(texts[file_id][name] for name in key)].append(file_id)
        rows, remaining = remaining, []
        for row in rows:
            ids = ids_by_key.get(tuple(row[indices[name]] for name in key))
            if ids and row[indices["verdict"]] + row[indices["content"]]:
                rows_by_id[ids.popleft()] = row
            else:
                remaining.append(row)
    return remaining, rows_by_id


def _drop_superseded_rows(table: CsvTable, rows: list[list[str]], indices: dict[str, int]) -> None:
    """Drop those of `rows` that stand for a failed read of a file, unless they are annotated."""
    user_indices = set(range(len(table.header))) - set(indices.values())
    dropped_ids = {
        id(row)
        for row in rows
        if row[indices["verdict"]] == "unreadable" and not any(row[k] for k in user_indices)
    }
    table.rows[:] = [row for row in table.rows if id(row) not in dropped_ids]


def _is_typed_by_user(name: str, cell: str, text: str, file: StoredFile) -> bool:
    """Return whether `cell` is neither an earlier `text` of ours nor a spreadsheet's form of it."""
    plain_cell = cell.removeprefix("'")
    if not cell or plain_cell == text.removeprefix("'") or plain_cell in file.earlier_cells:
        return False
    return name in ("verdict", "event", "reason") or not _NUMBER_OR_DATE.fullmatch(cell)


def _is_from_spreadsheet(content: bytes) -> bool:
    is_utf8 = content.decode(errors="ignore").encode() == content
    return not is_utf8 or content.startswith("\ufeff".encode())


def _encode_rows(rows: Iterable[list[str]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    return buffer.getvalue().encode()

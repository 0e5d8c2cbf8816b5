"""Property tests: a generated table, in any layout and slightly damaged, is never misread."""

import os
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import bearingbench as bb
from bearingbench_plugins.readers import text

TABLE_COUNT = int(os.environ.get("BEARINGBENCH_TEST_TABLES", "500"))
NAMES = [
    ["x", "y", "z"],
    ["acc1", "acc2", "acc3"],
    ["drive", "fan", "base"],
    ["load_x", "speed [mm/s]", "Gehäuse (m/s²)"],
]
BAD_CELLS = ["", "n/a", "#DIV/0!", "ERR", "1.2.3", "12x", "-"]


@dataclass
class GeneratedTable:
    """A table's cells, how they are written, and what they mean."""

    header_rows: list[list[str]]
    rows: list[list[str]]
    separator: str
    signals: dict[int, np.ndarray]  # by column index
    names: list[str] | None
    rate: float | None
    has_axis: bool
    quoted: bool
    encoding: str
    newline: str

    def write_file(self, path):
        quote = '"' if self.quoted else ""
        lines = [
            self.separator.join(quote + cell + quote for cell in row)
            for row in self.header_rows + self.rows
        ]
        Path(path).write_bytes((self.newline.join(lines) + self.newline).encode(self.encoding))


def generate_table(rng):
    length, width = rng.randint(40, 200), rng.randint(1, 3)
    separator = rng.choice([",", ",", ";", "\t", "|", " ", ", ", " ; "])
    quoted = len(separator) == 1 and rng.random() < 0.15
    mark = rng.choice(".,") if quoted or "," not in separator else "."
    scale, style = rng.choice([(1, ".4f"), (1, ".3f"), (1, ".5e"), (30, "g"), (2000, ".0f")])
    names = rng.choice(NAMES[: 3 if separator == " " else 4])[:width]
    rate = rng.choice([500, 2000, 10_000])
    axis = rng.choice([None, None, "time", "t_ms", "index", "timestamp"])
    format_axis_cell = {
        "time": lambda k: f"{k / rate:.4f}",
        "t_ms": lambda k: f"{k * 1000 / rate:.1f}",
        "index": str,
        "timestamp": lambda k: f"2024-01-31T14:05:{k / rate:07.4f}",
    }.get(axis)
    label = rng.choice([None, None, None, "1", "good"])
    cells = [[format(rng.gauss(0, scale), style) for _ in names] for _ in range(length)]
    rows = [
        [cell.replace(".", mark) for cell in ([format_axis_cell(k)] if axis else []) + row]
        + ([label] if label else [])
        for k, row in enumerate(cells)
    ]
    header_rows = []
    has_header = axis == "t_ms" or rng.random() < 0.75
    if has_header:
        header_rows = [([axis] if axis else []) + names + (["label"] if label else [])]
        if axis == "time" and not label and "load_x" not in names and rng.random() < 0.4:
            header_rows.append(["s"] + ["g"] * width)
        if rng.random() < 0.25:
            header_rows.insert(0, ["Pump 7 at noon"])
    return GeneratedTable(
        header_rows=header_rows,
        rows=rows,
        separator=separator,
        signals={k + bool(axis): np.array([float(row[k]) for row in cells]) for k in range(width)},
        names=names if has_header else None,
        rate=None if axis in (None, "index") else rate,
        has_axis=bool(axis),
        quoted=quoted,
        encoding=rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]),
        newline=rng.choice(["\n", "\n", "\r\n", "\r"]),
    )


def damage_table(rng, table):
    """Damage `table` slightly, mostly near its start, where the layout is detected."""
    rows = table.rows
    row_index = rng.choice([0, 1, 2, 3, rng.randrange(12), rng.randrange(len(rows))])
    column = rng.choice(list(table.signals))
    is_large = max(abs(table.signals[column])) > 1000
    kinds = ["cell", "comment", "blank row", "extra cell", "short row", "late column", "footer"]
    if table.header_rows:
        kinds.append("header again")
    if table.has_axis:
        kinds.append("lost rows")
    if is_large and (table.quoted or "," not in table.separator):
        kinds.append("thousands")
    kind = rng.choice(kinds)
    match kind:
        case "cell":
            rows[row_index][column] = rng.choice(BAD_CELLS)
        case "comment":
            rows.insert(row_index + 1, [rng.choice(["# sensor moved", "restart"])])
        case "blank row":
            rows.insert(row_index, rng.choice([[], [""] * len(rows[0])]))
        case "extra cell":
            rows[row_index].insert(column, "7")
        case "short row":
            del rows[row_index][column]
        case "late column":
            for row in rows[: row_index + 1]:
                row[column] = ""
        case "footer":
            rows.append(["total", *rows[-1][1:]])
        case "header again":
            rows.insert(row_index + 1, table.header_rows[-1])
        case "lost rows":
            first = min(
                row_index + 1, len(rows) - 6
            )  # without its last rows, a table is just shorter
            del rows[first : first + rng.randint(1, 5)]
        case "thousands":
            grouping = rng.choice([mark for mark in ",." if mark not in rows[0][0]])
            for row, value in zip(rows, table.signals[column], strict=True):
                row[column] = f"{value:,.0f}".replace(",", grouping)
    return kind


def is_correct(recording, table):
    return (
        len(recording.channels) == len(table.signals)
        and all(map(np.array_equal, recording.channels.values(), table.signals.values()))
        and table.names in (None, list(recording.channels))
        and (recording.sample_rate and round(recording.sample_rate)) == table.rate
        and not recording.pauses
    )


def is_reported(recording, table, clean):
    """Return whether `recording` differs from `clean` only by reported omissions."""

    def is_subsequence(values, signal):
        remaining = iter(signal)
        return all(value in remaining for value in values)

    new_reports = set(recording.left_out.items()) - set(clean.left_out.items()) or recording.pauses
    has_only_true_values = all(
        any(is_subsequence(values, signal) for signal in table.signals.values())
        for values in recording.channels.values()
    )
    return (
        bool(new_reports)
        and has_only_true_values
        and round(recording.sample_rate or 0) in (0, table.rate)
    )


def try_read_file(path):
    try:
        return text.read_file(path)
    except bb.InputError as error:
        assert str(error).startswith(path)
        return None


def classify_outcome(seed):
    rng = random.Random(seed)
    table = generate_table(rng)
    table.write_file("table.csv")
    clean = try_read_file("table.csv")
    if clean is None:
        return "clean", "rejected"
    if not is_correct(clean, table):
        return "clean", "silent"
    if seed % 4 == 0:
        return "clean", "correct"
    kind = damage_table(rng, table)
    table.write_file("table.csv")
    recording = try_read_file("table.csv")
    if recording is None:
        return kind, "rejected"
    if is_correct(recording, table):
        return kind, "correct"
    return kind, "reported" if is_reported(recording, table, clean) else "silent"


def test_damaged_table_is_read_correctly_or_rejected_or_reported():
    outcomes = {seed: classify_outcome(seed) for seed in range(TABLE_COUNT)}
    print(Counter(verdict for _, verdict in outcomes.values()))
    assert {seed: kind for seed, (kind, verdict) in outcomes.items() if verdict == "silent"} == {}
    # Only rows like 12,5 with no header may be rejected when undamaged.
    assert list(outcomes.values()).count(("clean", "rejected")) <= TABLE_COUNT // 2000


def test_batch_reading_equals_reading_each_file_alone():
    def get_content(recording):
        channels = {name: values.tolist() for name, values in recording.channels.items()}
        return channels, recording.sample_rate, recording.left_out, recording.pauses

    expected = {}
    for seed in range(60):
        for copy in range(3):  # equal in layout, so that they are parsed together
            table = generate_table(random.Random(seed))
            if copy != 1:
                damage_table(random.Random(seed * 3 + copy), table)
            path = f"{seed}-{copy}.csv"
            table.write_file(path)
            recording = try_read_file(path)
            if recording:
                expected[path] = get_content(recording)
    assert len(expected) > 80
    assert list(map(get_content, text.read_files(list(expected)))) == list(expected.values())

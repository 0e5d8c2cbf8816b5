"""Classification of columns as channels, and the reasons reported for the others."""

import numpy as np
import pandas as pd
import pytest

import bearingbench as bb

A, B = np.random.default_rng(0).normal(size=(2, 400)).round(4)
TIME = np.arange(400) / 2000


def format_csv(columns, **options):
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n", **options)


def join_lines(*rows):
    return "\n".join(map(str, rows)) + "\n"


@pytest.mark.parametrize(
    "name",
    [
        "speed [mm/s]",
        "load_x",
        "load_side",
        "acc_no_load",
        "acc_1800rpm",
        "acc_V",
        "t",
        "DE_time",
        "Mic (Pa)",
    ],
)
def test_sensor_column_is_kept_when_name_mentions_other_quantity(read_file, name):
    assert list(read_file("a.csv", format_csv({"a": A, name: B})).channels) == ["a", name]


@pytest.mark.parametrize(
    "name",
    [
        "Tacho (V)",
        "Current (A)",
        "I [mA]",
        "phase_current_1",
        "Temperature_housing",
        "load_kN",
        "Frequency (Hz)",
        "MotorSpeed",
    ],
)
def test_other_quantity_is_left_out_but_selectable(read_file, name):
    recording = read_file("a.csv", format_csv({"a": A, name: B}))
    assert (list(recording.channels), list(recording.left_out)) == (["a"], [name])
    assert np.array_equal(recording.spare[name], B)


def test_single_comma_follows_header_unless_values_contradict_it(read_file):
    rows = [f"{k * 7 % 23 - 9},{k % 9 + 1}" for k in range(40)]
    assert list(read_file("a.csv", join_lines("x,y", *rows)).channels) == ["x", "y"]
    assert read_file("a.csv", join_lines("x", *rows)).channels["x"][0] == -9.1
    with pytest.raises(bb.InputError, match="decimal comma or two whole numbers"):
        read_file("a.csv", join_lines("x,y", *rows, "-0,5"))


def test_table_of_currents_has_no_channel(read_file):
    for columns in ({"time": TIME, "Current (A)": A}, {"Current (A)": A}):
        recording = read_file("a.csv", format_csv(columns))
        assert not recording.channels
        assert "Current (A)" in recording.spare


@pytest.mark.parametrize("axis", ["Frequency (Hz)", "freq", "X [Hz]"])
def test_spectrum_table_is_rejected(read_file, axis):
    with pytest.raises(bb.InputError, match=r"a\.csv: it holds a spectrum"):
        read_file("a.csv", format_csv({axis: np.arange(400) * 2.5, "Amplitude (g)": abs(A)}))


def test_swept_drive_frequency_is_not_a_spectrum_axis(read_file):
    assert list(
        read_file("a.csv", format_csv({"time": TIME, "f (Hz)": TIME * 99, "a": A})).channels
    ) == ["a"]


@pytest.mark.parametrize(
    "columns",
    [
        {"x": A, "y": 0},
        {"ch1": 0, "ch2": A},
        {"base": A, "Vertical_vibration_signals": 0},
        {"base": A, "lid (g)": 5},
        {"base": A, "lid": 0, "foot": B},
    ],
)
def test_constant_sensor_column_stays_a_channel(read_file, columns):
    assert list(read_file("a.csv", format_csv(columns)).channels) == list(columns)


@pytest.mark.parametrize("name", ["y", "sensor_id", "broken"])
def test_constant_non_sensor_column_is_left_out(read_file, name):
    recording = read_file("a.csv", format_csv({"x1": A, "x2": B, name: 0}))
    assert (list(recording.channels), list(recording.left_out)) == (["x1", "x2"], [name])


def test_units_are_normalized(read_file):
    columns = {"a (m/s^2)": A, "b [m/s2]": B, "c_g": A, "d (drive end)": B, "e [furlong]": A}
    assert read_file("a.csv", format_csv(columns)).units == {
        "a (m/s^2)": "m/s²",
        "b [m/s2]": "m/s²",
        "c_g": "g",
        "e [furlong]": "furlong",
    }


def test_blank_column_in_first_file_is_read_in_second_file(readers, tmp_path):
    x, y = (A * 1000).astype(int), (B * 1000).astype(int)
    (tmp_path / "1.csv").write_text(format_csv({"x": x, "y": ""}, sep=";"))
    (tmp_path / "2.csv").write_text(format_csv({"x": x, "y": y}, sep=";"))
    first, second = readers.read(["1.csv", "2.csv"])
    assert first.left_out == {"y": "it is blank"}
    assert np.array_equal(second.channels["y"], y)


def test_column_with_blank_first_rows_is_rejected_or_left_out(read_file):
    with pytest.raises(bb.InputError, match="line 2: column 2 has no value"):
        read_file("a.csv", format_csv({"a": A, "b": np.r_[[np.nan] * 20, B[20:]]}))
    recording = read_file("a.csv", format_csv({"a": A, "b": np.r_[[np.nan] * 390, B[390:]]}))
    assert recording.left_out == {"b": "most of its cells are blank"}


@pytest.mark.parametrize("header", ["a,b\n", ""])
def test_comment_below_first_rows_is_rejected(read_file, header):
    rows = format_csv({"a": A, "b": B}, header=False).splitlines()
    with pytest.raises(bb.InputError, match="'# moved', stands among the rows"):
        read_file("a.csv", header + join_lines(*rows[:2], "# moved", *rows[2:]))


@pytest.mark.parametrize("row", [0, 1, 5, 300])
def test_text_in_another_column_drops_no_sample(read_file, row):
    recording = read_file(
        "a.csv", format_csv({"a": A, "note": np.where(np.arange(400) == row, "impact", "")})
    )
    assert np.array_equal(recording.channels["a"], A)
    assert recording.left_out == {"note": "it holds text"}


@pytest.mark.parametrize("mark", ",.")
@pytest.mark.parametrize("row", ["{}", "7;{}", '7,"{}"', "7\t{}"])
def test_thousands_separator_among_integers_is_rejected_as_ambiguous(read_file, row, mark):
    cells = [*range(-20, 20), f"3{mark}218", f"-1{mark}040"]
    with pytest.raises(bb.InputError, match=rf"line 41: 3\{mark}218 .* ambiguous: 3.218 or 3218"):
        read_file("a.csv", join_lines(*map(row.format, cells)))


def test_unambiguous_decimal_determines_decimal_mark(read_file):
    recording = read_file("a.csv", join_lines("a", 2, "3,218", "-1,040", -1, "0,5"))
    assert recording.channels["a"].tolist() == [2, 3.218, -1.04, -1, 0.5]


def test_decimal_commas_with_comma_separator_are_rejected(read_file):
    with pytest.raises(bb.InputError, match="2 names, but the rows have 4 values"):
        read_file("a.csv", format_csv({"a": A, "b": B}).replace(".", ","))


def test_unicode_minus_sign_is_parsed(read_file):
    content = format_csv(
        {"x": (A * 2000).astype(int), "y": B * 2000, "state": "run"}, float_format="%.2f"
    )
    recording = read_file("a.csv", content.replace("-", "\N{MINUS SIGN}"))
    assert recording.channels["y"] == pytest.approx(B * 2000)


@pytest.mark.parametrize("first", ["0.0,ERR", "2024-01-31T14:05:00.0,ERR", "0.0,0.5x", "0.0,２５"])
def test_damaged_first_row_is_rejected_instead_of_read_as_header(read_file, first):
    with pytest.raises(bb.InputError, match=r"\(line 1\), is not a number"):
        read_file(
            "a.csv",
            join_lines(first, *(f"{first.partition(',')[0]}{k:03},{a}" for k, a in enumerate(A))),
        )


@pytest.mark.parametrize("header_lines", [[], ["a"]])
@pytest.mark.parametrize(
    ("first", "values"),
    [("about 2593", (A * 2000).astype(int)), ("~2593", (A * 2000).astype(int)), ("0.5 approx", A)],
)
def test_single_column_is_rejected_when_first_value_has_text(
    read_file, header_lines, first, values
):
    with pytest.raises(bb.InputError, match=f"'{first}'.* is not a"):
        read_file("a.csv", join_lines(*header_lines, first, *values))


@pytest.mark.parametrize("name", ["Pump 7", "Pump 12", "Bearing 6205", "1797 rpm", "about_2593"])
def test_single_column_keeps_name_with_number(read_file, name):
    assert list(read_file("a.csv", join_lines(name, *(A * 2000).astype(int))).channels) == [name]


def test_separator_hint_is_no_column_name(read_file):
    assert list(read_file("a.csv", join_lines("sep=,", *A)).channels) == ["ch1"]


def test_quoted_thousands_are_ambiguous_without_whole_numbers(read_file):
    cells = ["2,319", "-2,808", "1,040", "3,500"]
    assert read_file("a.csv", join_lines("a", *cells)).channels["a"][0] == 2.319
    with pytest.raises(bb.InputError, match=r"ambiguous: 2\.319 or 2319"):
        read_file("a.csv", join_lines("a", *(f'"{cell}"' for cell in cells)))

"""Parsing of a manifest's `time` column: plain numbers, or dates in common formats."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, tzinfo

from bearingbench_plugins.datasets.sheets import Row

_MONTH_NAMES = (
    "january february march april may june july august september october november december".split()
)
_DATE_PATTERN = re.compile(
    r"(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<separator>[-/. ]) ?"
    r"(?P<second>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+"
    r"(?P<third>\d{1,4})(?!\d)[, T_]*(?P<time_of_day>.*)"
)
_TIME_OF_DAY_PATTERN = re.compile(
    r"(?i)(\d\d?)(:[\d:.,]+) ?(?:([ap])\.?m\.?)? ?(Z|UTC|[+-][\d:]+)?"
)


def has_dates(rows: Sequence[Row]) -> bool:
    """Return whether any time in `rows` is a date, so that `parse_times` returns seconds."""
    return any(_DATE_PATTERN.fullmatch(row["time"]) for row in rows)


def parse_times(rows: Sequence[Row], default_zone: tzinfo | None = UTC) -> list[float | None]:
    """Return the time of each of `rows`: a plain number unchanged, a date in seconds since 1970.

    A blank time is None. The whole column determines whether 05/01/2024 starts with the day or
    with the month. A date without a zone is in `default_zone`, or with None in local time.
    """
    if not has_dates(rows):
        return [row.parse_number("time", may_have_thousands_separator=False) for row in rows]
    timed_rows = [row for row in rows if row["time"]]
    matches = [_match_date(row) for row in timed_rows]
    dates = _resolve_dates(timed_rows, matches)
    timestamps = (
        datetime.combine(
            day, _parse_time_of_day(row, match["time_of_day"], default_zone)
        ).timestamp()
        for row, match, day in zip(timed_rows, matches, dates, strict=True)
    )
    return [next(timestamps) if row["time"] else None for row in rows]


def _match_date(row: Row) -> re.Match[str]:
    match = _DATE_PATTERN.fullmatch(row["time"])
    if not match:
        raise row.make_error(f"time {row['time']!r} is not a date, but those of other rows are")
    return match


def _resolve_dates(rows: Sequence[Row], matches: Sequence[re.Match[str]]) -> list[date]:
    """Return the dates under the one order of day and month that is valid for all `rows`."""
    day_first_dates = [_parse_date(match, is_day_first=True) for match in matches]
    month_first_dates = [_parse_date(match, is_day_first=False) for match in matches]
    ambiguous_rows = []
    for row, day_first, month_first in zip(rows, day_first_dates, month_first_dates, strict=True):
        if not (day_first or month_first):
            raise _make_format_error(row)
        if day_first != month_first:
            ambiguous_rows.append(row)
    candidates = [dates for dates in (day_first_dates, month_first_dates) if all(dates)]
    if not candidates or candidates[0] != candidates[-1]:
        row = ambiguous_rows[0]
        raise row.make_error(
            f"time {row['time']!r} could start with day or month; write 2024-01-31"
        )
    return list(filter(None, candidates[0]))


def _parse_date(match: re.Match[str], is_day_first: bool) -> date | None:
    """Return the date of `match`, or None if it is invalid or its year is ambiguous."""
    first, separator, second, third = match.group("first", "separator", "second", "third")
    may_start_with_year = separator == "-" and (first + second).isdigit()  # as in 24-01-31
    ends_with_year = len(third) == 4 or (len(third) == 2 and not may_start_with_year)
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif not ends_with_year:
        return None
    elif not first.isalpha() and (second.isalpha() or separator == "." or is_day_first):
        year, month, day = third, second, first
    else:
        year, month, day = third, first, second
    century = 2000 if len(year) == 2 else 0
    try:
        return date(century + int(year), _parse_month(month), int(day))
    except ValueError:
        return None


def _parse_month(text: str) -> int:
    for number, name in enumerate(_MONTH_NAMES, start=1):
        if name.startswith(text.lower()):
            return number
    return int(text)


def _parse_time_of_day(row: Row, text: str, default_zone: tzinfo | None) -> time:
    """Parse `text` as a 12-hour or 24-hour time. The defaults are midnight and `default_zone`."""
    match = _TIME_OF_DAY_PATTERN.fullmatch(text)
    if match:
        hour_text, minutes_and_seconds, meridiem, zone = match.groups("")
        hour = int(hour_text)
        if meridiem:
            hour = hour % 12 + (12 if meridiem.lower() == "p" else 0)
        text = f"{hour:02}{minutes_and_seconds}{zone.upper().replace('UTC', 'Z')}"
    try:
        time_of_day = time.fromisoformat(text or "00:00")
    except ValueError as error:
        raise _make_format_error(row) from error
    return time_of_day.replace(tzinfo=time_of_day.tzinfo or default_zone)


def _make_format_error(row: Row) -> Exception:
    return row.make_error(f"time {row['time']!r} is not in a format such as 2024-01-31 14:05:00")

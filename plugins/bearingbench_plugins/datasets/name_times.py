"""Parsing of the dates and times in file names, by the rules of a manifest's `time` column."""

import re
from collections.abc import Sequence

import bearingbench as bb
from bearingbench_plugins.datasets.dates import parse_times
from bearingbench_plugins.datasets.name_order import MERIDIEM_PATTERN
from bearingbench_plugins.datasets.sheets import Row

_YEAR = r"(?:19[7-9]\d|20\d\d)"
_DATE_PATTERN = re.compile(
    rf"(?<!\d)(?:(?P<compact>{_YEAR}(?:0[1-9]|1[0-2])[0-3]\d)(?=(?:\d{{4}}|\d{{6}})?(?!\d))"
    rf"|(?P<separated>{_YEAR}[-_.]\d\d?[-_.]\d\d?|\d\d?[-_.]\d\d?[-_.]{_YEAR})(?!\d))"
)
# It follows the date. Digits with a letter after them, as in 1400rpm, are something else.
_TIME_OF_DAY_PATTERN = re.compile(
    r"[-_. T]{0,3}(\d\d)[-_.:h]?(\d\d)(?:[-_.:m]?(\d\d)s?)?(Z)?(?![\da-zA-Z])"
)


def parse_name_times(names: Sequence[str]) -> list[float | None]:
    """Return the local time that each of `names` states, in seconds since 1970, or None.

    A date needs a four-digit year. All `names` together determine whether 05-01-2024 starts with
    the day, and whether the digits after a date are a time of day or a counter.
    """
    matches = {name: _DATE_PATTERN.search(name) for name in names}
    dated = {name: match for name, match in matches.items() if match}
    if not any(map(MERIDIEM_PATTERN.search, dated)):
        for has_time_of_day in (True, False):
            texts = [_format_match(match, has_time_of_day) for match in dated.values()]
            try:
                times = parse_times([Row("", {"time": text}) for text in texts], default_zone=None)
            except bb.InputError:
                continue
            return list(map(dict(zip(dated, times, strict=True)).get, names))
    return [None] * len(names)


def _format_match(match: re.Match[str], has_time_of_day: bool) -> str:
    """Return the date of `match`, and the time of day after it, as a manifest would hold them."""
    digits = match["compact"]
    text = f"{digits[:4]}-{digits[4:6]}-{digits[6:]}" if digits else match[0].replace("_", "-")
    time_of_day = _TIME_OF_DAY_PATTERN.match(match.string, match.end())
    if not (has_time_of_day and time_of_day):
        return text
    hour, minute, second, zone = time_of_day.groups("")
    return f"{text} {hour}:{minute}:{second or '00'}{zone}"

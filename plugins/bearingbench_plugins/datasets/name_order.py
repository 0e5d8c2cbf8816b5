"""Detection of file names whose natural order differs from the time order that they encode."""

import re
from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from math import sumprod
from typing import NamedTuple

MERIDIEM_PATTERN = re.compile(r"(?i)\d[ _]?[ap]\.?m(?![a-z])")
_MONTH_NAME_PATTERN = re.compile(
    r"(?i)(?<![a-z])(jan(uary?)?|feb(ruary?)?|mar(ch)?|märz?|apr(il)?|ma[iy]|jun[ei]?|jul[iy]?|"
    r"aug(ust)?|sep(t|tember)?|o[ck]t(ober)?|nov(ember)?|de[cz](ember)?)(?![a-z])"
    r"([-_ ]?(19|20)\d\d(?!\d))?"
)
_DECIMAL_PATTERN = re.compile(r"(?<![\d.,])(\d+)[.,](\d+)(?![.,]?\d)")
_POSSIBLE_DATE_PATTERN = re.compile(r"\d{6}|\d[-_.]\d\d?[-_.]\d")
_DATE_TEMPLATES = (
    r"(?P<y>YEAR)[-_.](?P<m>\d\d?)[-_.](?P<d>\d\d?)",
    r"(?P<y>YEAR)(?P<m>\d\d)(?P<d>\d\d)",
    r"(?P<d>\d\d?)[-_.](?P<m>\d\d?)[-_.](?P<y>YEAR)",
    r"(?P<m>\d\d?)[-_.](?P<d>\d\d?)[-_.](?P<y>YEAR)",
    r"(?P<d>\d\d)(?P<m>\d\d)(?P<y>YEAR)",
    r"(?P<m>\d\d)(?P<d>\d\d)(?P<y>YEAR)",
)
_DATE_PATTERNS_BY_YEAR_LENGTH = {
    year_length: [
        re.compile(rf"(?<!\d){template}(?!\d)".replace("YEAR", rf"\d{{{year_length}}}"))
        for template in _DATE_TEMPLATES
    ]
    for year_length in (4, 2)
}
_HOUR = r"([01]\d|2[0-3])"
_MINUTE = _SECOND = r"([0-5]\d)"
_MONTH = r"(0[1-9]|1[0-2])"
_DAY = r"(0[1-9]|[12]\d|3[01])"
_TIME_OF_DAY_PATTERN = re.compile(rf"(?<!\d){_HOUR}[-_.h]?{_MINUTE}(?:[-_.m]?{_SECOND})?(?!\d)")
_MONTH_DAY_PATTERN = re.compile(rf"(?<!\d){_MONTH}[-_.]?{_DAY}(?:\d{{4}}|\d{{6}})?(?!\d)")
_DAY_MONTH_PATTERN = re.compile(rf"(?<!\d){_DAY}[-_.]?{_MONTH}(?:\d{{4}}|\d{{6}})?(?!\d)")
_SECONDS_PER_DAY = 86_400
_DAYS_PER_YEAR = 12 * 31  # every month counts as 31 days


class _DateFormatFit(NamedTuple):
    """How well one date format fits the names. The smallest tuple is the most plausible format."""

    unmatched_count: int
    has_short_year: bool
    span_days: int
    is_unsorted: bool


def describe_order_mismatch(names: Sequence[str]) -> str | None:
    """Return why `names`, in natural order, may not be in time order, or None if they are."""
    cause = _find_mismatch_cause(names)
    return f"names with {cause}, such as {names[0]}, do not sort by time" if cause else None


def _find_mismatch_cause(names: Sequence[str]) -> str | None:
    if any(map(MERIDIEM_PATTERN.search, names)):
        return "AM and PM"
    month_names = {match[0] if match else None for match in map(_MONTH_NAME_PATTERN.search, names)}
    if len(month_names) > 1:
        return "months in words"
    date_fit = _find_best_date_format(names)
    if date_fit and date_fit.is_unsorted:
        return "dates that do not start with the year"
    # Six digits can be a date or a time of day; only a four-digit year is unambiguous.
    if not date_fit or date_fit.has_short_year:
        cause = _find_wraparound_cause(names)
        if cause:
            return cause
    has_decimals = any(map(_DECIMAL_PATTERN.search, names))
    if has_decimals and list(names) != sorted(names, key=_make_decimal_sort_key):
        return "decimal numbers"
    return None


def _find_best_date_format(names: Sequence[str]) -> _DateFormatFit | None:
    """Return the fit of the date format that puts the most `names` into the shortest time."""
    candidate_names = list(filter(_POSSIBLE_DATE_PATTERN.search, names))
    fits = []
    for year_length, patterns in _DATE_PATTERNS_BY_YEAR_LENGTH.items():
        for pattern in patterns:
            dates = _parse_dates(pattern, candidate_names)
            if dates:
                fit = _DateFormatFit(
                    unmatched_count=len(names) - len(dates),
                    has_short_year=year_length == 2,
                    span_days=(max(dates) - min(dates)).days,
                    is_unsorted=dates != sorted(dates),
                )
                fits.append(fit)
    return min(fits, default=None)


def _parse_dates(pattern: re.Pattern[str], names: Sequence[str]) -> list[date]:
    """Return the dates of the `names` that match `pattern`, or [] if any date is invalid."""
    dates = []
    for match in filter(None, map(pattern.search, names)):
        century = 2000 if len(match["y"]) == 2 else 0
        try:
            dates.append(date(century + int(match["y"]), int(match["m"]), int(match["d"])))
        except ValueError:
            return []
    return dates if all(1970 < day.year < 2100 for day in dates) else []


def _find_wraparound_cause(names: Sequence[str]) -> str | None:
    """Detect times of day that pass midnight, and dates that pass New Year or start with a day."""
    candidates = [
        _parse_cyclic_offsets(_MONTH_DAY_PATTERN, (31, 1), names),
        _parse_cyclic_offsets(_DAY_MONTH_PATTERN, (1, 31), names),
    ]
    days = min(
        filter(None, candidates),
        key=lambda offsets: _compute_cyclic_span(offsets, _DAYS_PER_YEAR),
        default=None,
    )
    if days and _can_wrap_around(days, _DAYS_PER_YEAR):
        return "dates that have no year"
    seconds = _parse_cyclic_offsets(_TIME_OF_DAY_PATTERN, (3600, 60, 1), names)
    if seconds and _can_wrap_around(seconds, _SECONDS_PER_DAY):
        return "times of day that may pass midnight"
    return None


def _parse_cyclic_offsets(
    pattern: re.Pattern[str], weights: Sequence[int], names: Sequence[str]
) -> list[int]:
    """Return each name's offset in a day or a year: the groups of `pattern` times `weights`.

    The result is [] unless all `names` match `pattern` after the same prefix.
    """
    offsets = []
    prefixes = set()
    for name in names:
        match = pattern.search(name)
        if not match:
            return []
        prefixes.add(name[: match.start()])
        offsets.append(int(sumprod(weights, map(int, match.groups("0")))))
    return offsets if len(prefixes) == 1 else []


def _compute_cyclic_gaps(offsets: list[int], period: int) -> list[int]:
    """Return the gap after each offset; the last gap extends to the first offset's next period."""
    return [after - before for before, after in pairwise([*offsets, offsets[0] + period])]


def _compute_cyclic_span(offsets: list[int], period: int) -> int:
    """Return the length of the shortest cyclic interval that contains all `offsets`."""
    return period - max(_compute_cyclic_gaps(sorted(offsets), period))


def _can_wrap_around(offsets: list[int], period: int) -> bool:
    """Return whether `offsets` are unsorted, or the gap after the last is not the longest."""
    gaps = _compute_cyclic_gaps(offsets, period)
    return min(gaps) < 0 or max(gaps[:-1], default=0) >= gaps[-1]


def _make_decimal_sort_key(name: str) -> list[str | float]:
    name = _DECIMAL_PATTERN.sub(r"\1.\2", name)
    parts: list[str | float] = list(re.split(r"(\d+(?:\.\d+)?)", name))
    parts[1::2] = map(float, parts[1::2])
    return parts

"""Parsing and formatting sizes in bytes."""

import re

from bearingbench.api.errors import InputError

_PREFIXES = ("", "K", "M", "G", "T")


def parse_size(value: str | int, parameter: str) -> int:
    """Return the number of bytes in `value`, such as "2GB". Errors name it as `parameter`."""
    match = re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)I?B?", str(value).strip().upper())
    if not match or not float(match[1]):
        raise InputError(f"{parameter} must be a positive size such as 500MB or 2GB, not {value!r}")
    return int(float(match[1]) * 1024 ** _PREFIXES.index(match[2]))


def format_size(byte_count: float) -> str:
    """Return `byte_count` as text such as "1.5 GB", in powers of 1,024."""
    power = max(int(byte_count).bit_length() - 1, 0) // 10
    power = min(power, len(_PREFIXES) - 1)
    return f"{byte_count / 1024**power:.4g} {_PREFIXES[power]}B"

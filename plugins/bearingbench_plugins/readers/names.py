"""Parsing the heading of a column: its unit, and the quantity that its name denotes."""

import re
from functools import lru_cache
from typing import NamedTuple

UNITS_PER_SECOND = {"s": 1.0, "ms": 1e3, "µs": 1e6, "ns": 1e9}
FREQUENCY_UNITS = ("Hz", "kHz", "cpm")

# Each normalized unit, and a pattern for its spellings in files.
_VIBRATION_UNITS = {
    "g": r"[gG]('?s|n)?",
    "mg": r"m[gG]",
    "m/s²": r"(?i)m(/s(ec)?(\^?2|\*\*2|²|/s)|[ ·*]?s(\^?-2|⁻²)|s2|ps2)",
    "mm/s²": r"(?i)mm/s(ec)?(\^?2|²)",
    "in/s²": r"(?i)in/s(ec)?(\^?2|²)",
    "m/s": r"(?i)m/s(ec)?",
    "mm/s": r"(?i)mm/s(ec)?",
    "µm/s": r"(?i)[uµ]m/s(ec)?",
    "in/s": r"(?i)in/s(ec)?|ips",
    "µm": r"(?i)[uµ]m|microns?",
    "mil": r"(?i)mils?",
}
_TRANSDUCER_UNITS = {
    "V": r"V|(?i:volts?)",
    "mV": r"(?i)mv|millivolts?",
    "Pa": r"(?i)pa",
    "mm": r"mm",
    "counts": r"(?i)counts?|lsb",
    "EU": r"(?i)eu",
}
_OTHER_UNITS = {
    "s": r"s|(?i:sec(ond)?s?)",
    "ms": r"(?i)ms|m(illi)?sec(ond)?s?",
    "µs": r"(?i)[uµ]s|(u|µ|micro)sec(ond)?s?",
    "ns": r"(?i)ns|n(ano)?sec(ond)?s?",
    "Hz": r"(?i)hz|hertz",
    "kHz": r"(?i)khz",
    "cpm": r"(?i)cpm",
    "rpm": r"(?i)rpm|([1ur]|rev)/min",
    "rad/s": r"(?i)rad/s",
    "°C": r"(?i)(°|º|deg ?)c",
    "°F": r"(?i)(°|º|deg ?)f",
    "A": r"A|(?i:amp(ere)?s?)",
    "mA": r"mA",
    "N": r"N",
    "kN": r"(?i)kn",
    "Nm": r"N[ .·]?m",
    "kW": r"(?i)kw",
    "bar": r"(?i)bar",
    "%": r"%",
}
_UNITS = _VIBRATION_UNITS | _TRANSDUCER_UNITS | _OTHER_UNITS

_BRACKETED_UNIT = re.compile(r"(.*?)[ _/]*([\[(])(?:in )?([^\[(]*)[\])]")
_SUFFIX_UNIT = re.compile(r"(.+?)(?: in |[_/, ]+)([^_, ]+)")
_WORD = re.compile(r"\d+(?i:rpm)|[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_STOP_WORD = re.compile(r"\d+|data|values?|signals?|raw")
_TIME = re.compile(r"t|time(stamp)?s?|time (stamp|of day)|zeit|temps|tiempo|date( ?time)?")
_FREQUENCY = re.compile(r"f|freq(uency|uencies|uenz|s)?|orders?")
_AXIS = re.compile(r"axis|vec(tor)?|array|bins?|lines")
_SPECTRUM = re.compile(r"fft|psd|spectrum|real|imag(inary)?|mag(nitude)?|phase")
_COUNTER = re.compile(
    r"((sample|packet|frame) )?(count(er)?|seq(uence)?)( no| num(ber)?| id)?|packet( id| number)?"
)
_VIBRATION = re.compile(r"acc(el\w*|[xyz])?|vib\w*")
_SENSOR = re.compile(r"a?[xyz]|horiz\w*|vert\w*|axial|radial|[dfn]d?e|ba|drive|fan|end|side")
_OTHER_QUANTITY = re.compile(
    r"label|rpm|drehzahl|tach(o|ometer)?|keyphasor|encoder|temp(eratur[ea]?)?|current|torque|unnamed"
)
# These may also give a sensor's location, as in "load side", so they match the last word only.
_OTHER_QUANTITY_IF_LAST = re.compile(
    r"index|idx|id|counter|class|target|state|status|speed|load|force|trigger|hours?|minutes?|"
    r"microseconds?"
)


class Heading(NamedTuple):
    """A parsed column heading.

    Attributes:
        unit: The normalized unit, or "".
        is_time: It can only denote a time. A bare `t` may also be the tangential axis.
        may_be_time: It mentions a time, as `DE_time` and `elapsed time` do.
        may_be_frequency: It denotes a frequency.
        may_be_spectrum: It denotes a spectrum or a part of one, such as its magnitude.
        is_counter: It denotes a counter of samples or packets.
        is_sensor: It denotes a vibration sensor.
        other_quantity: The word that denotes a quantity other than vibration, or "".
        name_pattern: Its words without numbers and single letters; equal for `ch1` and `ch2`.
    """

    unit: str
    is_time: bool
    may_be_time: bool
    may_be_frequency: bool
    may_be_spectrum: bool
    is_counter: bool
    is_sensor: bool
    other_quantity: str
    name_pattern: tuple[str, ...]


@lru_cache(maxsize=1024)
def parse_heading(name: str, stated_unit: str = "") -> Heading:
    """Parse a column's `name`. A `stated_unit`, given apart from it, overrides a unit in it."""
    stem, unit = _split_unit(name.strip())
    unit = normalize_unit(stated_unit) or unit
    if not unit and normalize_unit(stem) in UNITS_PER_SECOND and len(stem) > 1:
        unit = normalize_unit(stem)

    parts = [[word.lower() for word in _WORD.findall(part)] for part in re.split(r"[./]", stem)]
    words = _get_quantity_words(parts)
    has_time_name = bool(_TIME.fullmatch(" ".join(parts[-1])))
    has_time_unit = unit in UNITS_PER_SECOND
    has_sensor_unit = unit in _VIBRATION_UNITS or unit in _TRANSDUCER_UNITS
    sensor_word = words[-2] if len(words) > 1 and words[-1] == "time" else words[-1]
    has_sensor_name = bool(
        _VIBRATION.fullmatch(sensor_word) or (_SENSOR.fullmatch(sensor_word) and len(stem) > 1)
    )
    axis_word = words[-2] if len(words) > 1 and _AXIS.fullmatch(words[-1]) else words[-1]
    all_words = (word for part in parts for word in part)
    return Heading(
        unit=unit,
        is_time=has_time_name and (has_time_unit or not (len(stem) == 1 or unit in _UNITS)),
        may_be_time=has_time_unit or any(map(_TIME.fullmatch, words)),
        may_be_frequency=unit in FREQUENCY_UNITS or bool(_FREQUENCY.fullmatch(axis_word)),
        may_be_spectrum=any(map(_SPECTRUM.fullmatch, words)),
        is_counter=bool(_COUNTER.fullmatch(" ".join(words))),
        is_sensor=has_sensor_unit or has_sensor_name,
        other_quantity="" if unit in _VIBRATION_UNITS else _find_other_quantity(words),
        name_pattern=tuple("" if len(word) == 1 or word.isdigit() else word for word in all_words),
    )


@lru_cache(maxsize=1024)
def normalize_unit(unit: str) -> str:
    """Return "m/s²" for "[m/s^2]", "" for "-", and an unknown `unit` without its brackets."""
    unit = unit.strip().replace("\N{GREEK SMALL LETTER MU}", "\N{MICRO SIGN}")
    if unit[:1] + unit[-1:] in ("[]", "()"):
        unit = unit[1:-1].strip()
    if unit.lower() in ("-", "none"):
        return ""
    for normalized, pattern in _UNITS.items():
        if re.fullmatch(pattern, unit):
            return normalized
    return unit


def is_unit(text: str) -> bool:
    """Return whether `text` is a known unit, in any spelling."""
    return normalize_unit(text) in _UNITS


def is_non_vibration_unit(unit: str) -> bool:
    """Return whether the normalized `unit` belongs to a quantity other than vibration."""
    return unit in _OTHER_UNITS


def _split_unit(name: str) -> tuple[str, str]:
    """Split "speed [1/min]" into "speed" and "rpm", or "t_ms" into "t" and "ms"."""
    match = _BRACKETED_UNIT.fullmatch(name)
    if match:
        stem, bracket, content = match.groups()
        has_unit = (bracket == "[" and not content.isdigit()) or is_unit(content)
        return (stem, normalize_unit(content)) if has_unit else (name, "")
    match = _SUFFIX_UNIT.fullmatch(name)
    if match and is_unit(match[2]):
        stem, suffix = match.groups()
        # A single letter is mostly an axis or a phase: "acc_V" is vertical, not in volts.
        is_unambiguous = len(suffix) > 1 or suffix == "g" or _TIME.fullmatch(stem.lower())
        if is_unambiguous and not stem.isdigit():
            return stem, normalize_unit(suffix)
    return name, ""


def _get_quantity_words(parts: list[list[str]]) -> list[str]:
    """Return the words of the last meaningful part of a name: "speed" in "rig.speed.values"."""
    for part in reversed(parts):
        words = [word for word in part if not _STOP_WORD.fullmatch(word)]
        if words:
            return words
    return [""]


def _find_other_quantity(words: list[str]) -> str:
    """Return the word that denotes a quantity other than vibration, or ""."""
    mentions_vibration = any(map(_VIBRATION.fullmatch, words))
    if not mentions_vibration and _OTHER_QUANTITY_IF_LAST.fullmatch(words[-1]):
        return words[-1]
    return next(filter(_OTHER_QUANTITY.fullmatch, words), "")

"""Sizes and foreign text, as people write and read them."""

import re

from .errors import InputError

_UNITS = {
    "B": 1,
    **{f"{prefix}B": 1000**power for power, prefix in enumerate("KMGT", 1)},
    **{f"{prefix}iB": 1024**power for power, prefix in enumerate("KMGT", 1)},
}
_UNIT_SPELLINGS = {"": "B", **{unit.lower(): unit for unit in _UNITS}}


def parse_size(size: object) -> tuple[int, str]:
    """The bytes in a size such as 1024 or "40 GiB", and the unit that it was given in."""
    text = str(size) if isinstance(size, int | float | str) else ""
    match = re.fullmatch(r"\s*(\d{1,20}(?:\.\d+)?)\s*([a-z]*)\s*", text.lower())
    if not match or match[2] not in _UNIT_SPELLINGS:
        raise InputError(f"{size!r} is not a size; give bytes, or text such as '40GiB' or '40 GB'")
    unit = _UNIT_SPELLINGS[match[2]]
    return round(float(match[1]) * _UNITS[unit]), unit


def format_size(size: int, unit: str) -> str:
    # Rounded down, so that a card just short of a gate never seems to meet it.
    hundredths = size * 100 // _UNITS[unit]
    return f"{hundredths // 100}.{hundredths % 100:02}".rstrip("0").rstrip(".") + f" {unit}"


def plain(text: str) -> str:
    """One line that a terminal will show and not act on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def required_text(what: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{what} must be text that is not empty, not {value!r}")
    if re.search("[\0\ud800-\udfff]", value):
        raise InputError(f"{what} holds a NUL or half of a surrogate pair: {value!r}")
    return value.strip()

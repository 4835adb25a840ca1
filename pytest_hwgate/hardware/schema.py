"""Checks a device's attributes against its kind's schema."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ..errors import InputError, unknown_name
from ..text import parse_size
from .kind import COMMON_SCHEMA, DEVICE_TYPES, Kind

_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    list: "a list of text or numbers",
}


def check_attrs(
    kind: Kind, attrs: Mapping[str, Any], schema: Mapping[str, type] | None
) -> dict[str, Any]:
    """Canonical, hashable attributes. With no schema, keys beyond the common ones pass."""
    checked = {}
    for spelling, value in attrs.items():
        key = str(spelling).strip().lower().replace("-", "_")
        if schema is not None and key not in schema:
            raise unknown_name(f"{kind.name} key", spelling, sorted(schema))
        if value is not None:
            expected = (schema or COMMON_SCHEMA).get(key, type(value))
            checked[key] = _check_value(kind, key, value, expected)
    return checked


def _check_value(kind: Kind, key: str, value: Any, expected: type) -> Any:
    if key == "compute_version":
        return _compute_version(value)
    if expected is int and "memory" in key and isinstance(value, str):
        value = parse_size(value)[0]
    if expected is list and isinstance(value, tuple | set | frozenset):
        value = list(value)
    if expected is float and type(value) is int:
        value = float(value)
    if not _has_type(value, expected):
        wanted = _TYPE_NAMES.get(expected, "text, a number or a list")
        raise InputError(f"{kind.name} key {key!r} must be {wanted}, not {value!r}")
    if COMMON_SCHEMA.get(key) is int and value <= 0:
        raise InputError(f"{kind.name} key {key!r} must be above 0, not {value}")
    if key == "arch":
        return kind.archs.name(value)
    if key == "features":
        return frozenset(str(feature).strip().lower() for feature in value)
    if key == "type":
        value = value.strip().lower()
        if value not in DEVICE_TYPES:
            raise unknown_name("device type", value, DEVICE_TYPES)
    return tuple(value) if expected is list else value


def _has_type(value: Any, expected: type) -> bool:
    if isinstance(value, list) and not all(isinstance(part, str | int | float) for part in value):
        return False
    return type(value) is expected and expected in _TYPE_NAMES


def _compute_version(value: object) -> tuple[int, int]:
    text = ".".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"\s*(\d\d?)\.(\d)\s*", text)
    if not match:
        raise InputError(f"'compute_version' must be a pair such as [9, 0], not {value!r}")
    return int(match[1]), int(match[2])

"""Checks and prints the arguments that atoms share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

from ..errors import InputError
from ..text import required_text
from .user_code import function_text

P = ParamSpec("P")
T = TypeVar("T")


def call(function: Callable[..., T], args: Iterable[Any], keywords: Mapping[str, Any]) -> T:
    """Lets Python check the arguments against the signature, and rewords its complaint."""
    try:
        return function(*args, **keywords)
    except TypeError as error:
        parameters = ", ".join(inspect.signature(function).parameters) or "none"
        problem = str(error).partition("() ")[2] or error
        raise InputError(f"{problem}; its arguments are: {parameters}") from None


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Suites repeat the same call thousands of times. Unhashable arguments go uncached."""
    cached: Callable[..., T] = lru_cache(maxsize=4096, typed=True)(function)

    @wraps(function)
    def wrapper(*args: P.args, **keywords: P.kwargs) -> T:
        try:
            return cached(*args, **keywords)
        except TypeError:
            return function(*args, **keywords)

    return wrapper


def names(what: str, value: object) -> tuple[str, ...]:
    """One name or several: a collection, or text with commas or spaces."""
    parts = value if isinstance(value, list | tuple | set | frozenset) else [value]
    joined = " ".join(required_text(what, part) for part in parts)
    found = sorted(set(joined.lower().replace(",", " ").split()))
    if not found:
        raise InputError(f"{what} names nothing")
    return tuple(found)


def whole_number(what: str, value: object, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise InputError(f"{what} must be a whole number, {least} or more, not {value!r}")
    return value


def flag(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{what} must be True or False, not {value!r}")
    return value


def call_text(
    name: str, args: Iterable[object], keywords: Iterable[tuple[str, object]] = ()
) -> str:
    """How an atom is written in the text form."""
    written = [*map(repr, args), *(f"{key}={_value_text(value)}" for key, value in keywords)]
    return f"{name}({', '.join(written)})" if written else name


def _value_text(value: object) -> str:
    if callable(value):
        return function_text(value)
    return repr(value[0] if isinstance(value, tuple) and len(value) == 1 else value)

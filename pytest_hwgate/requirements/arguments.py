"""Checks, calls and prints what users give to atoms and markers: values and functions."""

import ast
import inspect
import linecache
import os
import traceback
import warnings
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, wraps
from types import CellType
from typing import Any

from ..errors import GateError, InputError
from ..text import required_text


def signature(function: Callable[..., object]) -> inspect.Signature:
    """Its annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def call_with_checked_arguments[T](
    function: Callable[..., T], args: Iterable[Any], keywords: Mapping[str, Any]
) -> T:
    """Lets Python check the arguments against the signature, and rewords its complaint."""
    try:
        return function(*args, **keywords)
    except TypeError as error:
        parameters = ", ".join(signature(function).parameters) or "none"
        problem = str(error).partition("() ")[2] or error
        raise InputError(f"{problem}; its arguments are: {parameters}") from None


def remembered[**P, T](function: Callable[P, T]) -> Callable[P, T]:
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


_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))


def call_user_code[T](what: str, function: Callable[..., T], /, *args: Any, **keywords: Any) -> T:
    try:
        return function(*args, **keywords)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit() and pytest.skip() too: neither may hide a fault.
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith((_OUR_FOLDER, "<frozen"))
            and frame.name != "import_module"
        ]
        trace = "".join(traceback.format_list(frames))
        raise GateError(f"{what} raised {type(error).__name__}: {error}\n{trace}".strip()) from None


def call_predicate(
    what: str, function: Callable[..., object], /, *args: Any, **keywords: Any
) -> bool:
    return call_user_code(what, lambda: bool(function(*args, **keywords)))


def function_text(function: Any) -> str:
    """Its name, or a lambda's source, with the plain values that it closes over."""
    name = str(getattr(function, "__name__", type(function).__name__))
    code = getattr(function, "__code__", None)
    if code is None:
        return name
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    values = [(key, cell.cell_contents) for key, cell in cells if cell != CellType()]
    words = [f"{key}={value!r}" for key, value in values if isinstance(value, int | float | str)]
    if name != "<lambda>":
        return f"<{name}, {', '.join(words)}>" if words else name
    here = [node for node in _lambdas(code.co_filename) if node.lineno == code.co_firstlineno]
    if len(here) > 1:
        starts = {(line, column) for line, _, column, _ in code.co_positions()}
        here = [node for node in here if (node.body.lineno, node.body.col_offset) in starts]
    place = f"lambda at {os.path.basename(code.co_filename)}:{code.co_firstlineno}"
    return f"<{', '.join([ast.unparse(here[0]) if len(here) == 1 else place, *words])}>"


@lru_cache(maxsize=8)
def _lambdas(file: str) -> list[ast.Lambda]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # It was edited meanwhile.
        return []
    return [node for node in ast.walk(tree) if isinstance(node, ast.Lambda)]

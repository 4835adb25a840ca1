"""Calls the user's functions and imports, and puts them and their failures into words."""

from __future__ import annotations

import ast
import linecache
import os
import traceback
import warnings
from collections.abc import Callable
from functools import lru_cache
from types import CellType
from typing import Any, TypeVar

from ..errors import GateError

T = TypeVar("T")

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))


def call(what: str, function: Callable[..., T], /, *args: Any, **keywords: Any) -> T:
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
    return call(what, lambda: bool(function(*args, **keywords)))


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
    if len(here) > 1 and hasattr(code, "co_positions"):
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

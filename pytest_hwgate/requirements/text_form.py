"""Reads a requirement from text. The text is parsed and never evaluated."""

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any

from ..errors import InputError, unknown_name
from ..text import required_text
from .logic import Requirement, all_of, any_of
from .software import Fact

type Atoms = Mapping[str, Callable[..., Requirement]]

LONGEST = 10_000
DEEPEST = 50
MOST_DIGITS = 40
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_TOO_DEEP = f"the requirement is nested deeper than {DEEPEST} levels"


def parse(text: str, atoms: Atoms) -> Requirement:
    if len(text) > LONGEST:
        raise InputError(f"the requirement has {len(text):,} characters; the limit is {LONGEST:,}")
    if not text.strip():
        raise InputError("the requirement is empty")
    line = re.sub(r"[\r\n]", " ", required_text("the requirement", text))
    if re.search(rf"(\d|0x)[\da-f_]{{{MOST_DIGITS}}}", line, re.I):
        raise InputError(f"the requirement holds a number of more than {MOST_DIGITS} digits")
    # Redundant brackets leave no trace in the tree, so they are counted here.
    code = _STRING.sub("", line)
    if max(accumulate((char in "([{") - (char in ")]}") for char in code), default=0) > DEEPEST:
        raise InputError(_TOO_DEEP)
    if "#" in code:
        raise InputError(f"cannot read the requirement {line!r}: it takes no comments")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(line, mode="eval").body
    except RecursionError, MemoryError:
        raise InputError(_TOO_DEEP) from None
    except (SyntaxError, ValueError) as error:
        column = getattr(error, "offset", None) or len(line)
        raise InputError(
            f"cannot read the requirement {line!r}: {getattr(error, 'msg', error)} at column "
            f"{column}; a valid one is \"cuda('>=9.0', count=2) | rocm\""
        ) from None
    return _build(tree, atoms, line, 0)


def _build(node: ast.expr, atoms: Atoms, line: str, depth: int) -> Requirement:
    if depth > DEEPEST:
        raise InputError(_TOO_DEEP)
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Invert | ast.Not):
        return ~_build(node.operand, atoms, line, depth + 1)
    if isinstance(node, ast.BinOp | ast.BoolOp) and isinstance(
        node.op, ast.BitAnd | ast.BitOr | ast.And | ast.Or
    ):
        combine = all_of if isinstance(node.op, ast.BitAnd | ast.And) else any_of
        return combine([_build(part, atoms, line, depth + 1) for part in _operands(node)])
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    match call.func:
        case ast.Name(id=spelled) | ast.Attribute(value=ast.Name(id="hw"), attr=spelled):
            pass
        case _:
            raise InputError(
                f"{ast.get_source_segment(line, node)!r} is not a requirement; "
                "write names and calls, such as cuda('>=9.0'), joined by &, | and ~"
            )
    name = spelled if spelled in atoms else spelled.lower()
    if name not in atoms:
        raise unknown_name("requirement", spelled, atoms)
    spell = str if isinstance(atoms[name], Fact) else str.lower
    args = [_literal(arg, line) for arg in call.args]
    keywords = {spell(word.arg or "**"): _literal(word.value, line) for word in call.keywords}
    if len(keywords) < len(call.keywords):
        raise InputError(f"{name} is given the same argument twice")
    return atoms[name](*args, **keywords)


def _operands(node: ast.BinOp | ast.BoolOp) -> list[ast.expr]:
    """`a | b | c` leans left in the tree, but is one level to its reader."""
    if isinstance(node, ast.BoolOp):
        return node.values
    operands = [node.right]
    while isinstance(node.left, ast.BinOp) and type(node.left.op) is type(node.op):
        node = node.left
        operands.append(node.right)
    return [node.left, *reversed(operands)]


def _literal(node: ast.expr, line: str) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError, TypeError, RecursionError:
        raise InputError(
            f"{ast.get_source_segment(line, node)!r} is not a number, quoted text or a list of them"
        ) from None

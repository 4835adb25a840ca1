"""Catches a test that `@requires_hw(plain_function)` has replaced with that function's result.

Given one named function, a mark decorates that function, which then decorates the test.
"""

import ast
from collections.abc import Container, Iterator

import pytest


def check_not_lost(
    collector: pytest.Module | pytest.Class, name: str, markers: Container[str]
) -> None:
    """Raises if one of our marks has turned the test of this name into a plain value."""
    source = collector.path.read_bytes() if collector.path.suffix == ".py" else b""
    if f"def {name}(".encode() not in source:
        return
    scopes: list[ast.AST] = [module := ast.parse(source)]
    if isinstance(collector, pytest.Class):
        owner = next(cls.__name__ for cls in collector.obj.__mro__ if name in vars(cls))
        scopes = [n for n in ast.walk(module) if isinstance(n, ast.ClassDef) and n.name == owner]
    bindings = [node for scope in scopes for node in _bindings(scope, name)]
    for decorator in getattr(bindings[-1], "decorator_list", ()) if bindings else ():
        match decorator:
            case ast.Call(func=ast.Attribute(attr=marker), args=[given], keywords=[]) if (
                marker in markers
            ):
                raise collector.CollectError(
                    f"{name} is lost: {marker} was given the plain function "
                    f"{ast.unparse(given)}; put @hw.fact on it and use requires_hw"
                )


def _bindings(scope: ast.AST, name: str) -> Iterator[ast.AST]:
    """Each definition of the name, or assignment to it, in this module or class itself."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from [node] if node.name == name else []
        elif isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store):
            yield node
        else:
            yield from _bindings(node, name)

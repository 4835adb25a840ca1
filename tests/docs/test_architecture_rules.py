"""The rules in docs/architecture.md that a test can check."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest_hwgate as hw
from pytest_hwgate.plugin.gating.markers import Markers

PACKAGE = Path(hw.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in PACKAGE.rglob("*.py")
}


def imports_of(module):
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                places = (f"{home}.{alias.name}", home, f"{home}.__init__")
                yield from [place for place in places if place in MODULES][:1]


def test_no_circle_of_imports_even_inside_functions():
    order = graphlib.TopologicalSorter({name: set(imports_of(name)) for name in MODULES})
    assert set(order.static_order()) == set(MODULES)


def test_only_kinds_and_probes_compare_a_kinds_name_with_a_literal():
    names = set(hw.Registry().kinds) - {"cpu"}  # That is a device type too.
    assert not [
        (module, node.lineno)
        for module, tree in MODULES.items()
        if module.split(".")[1] not in ("kinds", "probes", "frameworks")
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare)
        and any(isinstance(part, ast.Constant) and part.value in names for part in ast.walk(node))
    ]


def test_every_kind_is_exported_and_every_export_loads():
    assert {k.name for k in hw.Registry().kinds.values() if not k.is_rare} <= set(hw.__all__)
    assert all(getattr(hw, name) is not None for name in hw.__all__)


def test_every_marker_function_and_kind_has_its_name_declared(pytestconfig):
    helpers = {"function_of", "allows"}
    functions = {name for name in vars(Markers) if not name.startswith("_")} - helpers
    kinds = [
        kind for kind in hw.Registry().kinds.values() if kind.name != "cpu" and not kind.is_rare
    ]
    of_kinds = {f"requires_{name}" for kind in kinds for name in (kind.name, *kind.aliases)}
    declared = {line.partition(":")[0] for line in pytestconfig.getini("markers")}
    assert functions | of_kinds <= declared

"""What `pytest --markers` says of each marker, from its function's signature and docstring."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ...hardware.kind import NoArchGates
from ...requirements.devices import DeviceAtom
from ...requirements.software import Fact
from ...testbed import Testbed
from .conditions import common_keywords
from .markers import Markers


def describe(testbed: Testbed, name: str) -> str:
    if name in (*testbed.kinds, "gpu"):
        need = testbed.kinds[name].label if name in testbed.kinds else "a GPU"
        return f"{name}: cannot run without {need} (added by hwgate)"
    function = Markers(testbed).function_of(name)
    if isinstance(function, DeviceAtom | Fact):
        meaning = f"needs {function.need(testbed.evidence())}"
    else:
        meaning = function.__doc__ or ""
    return f"{name}{_signature(name, function)}: {meaning}"


def _signature(marker: str, function: Callable[..., Any]) -> inspect.Signature:
    takes_no_archs = isinstance(function, DeviceAtom) and isinstance(
        function.rules.archs, NoArchGates
    )
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if not (takes_no_archs and parameter.name == "archs")
    ]
    parameters += [
        inspect.Parameter(keyword, inspect.Parameter.KEYWORD_ONLY, default=None)
        for keyword in common_keywords(marker)
    ]
    return inspect.Signature(sorted(parameters, key=lambda parameter: parameter.kind))

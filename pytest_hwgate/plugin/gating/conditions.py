"""`when=`: whether a gate applies to one test's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial

import pytest

from ...errors import GateError
from ...hardware.target import Target
from ...requirements.arguments import remembered
from ...requirements.device_cases import DeviceCase
from ...requirements.logic import Requirement
from ...requirements.user_code import call, call_predicate

When = Callable[..., object]
# Yes or no; or a function, if that depends on the device; or text, if when= is at fault.
Applies = bool | Callable[[Target], bool] | str


def common_keywords(marker: str) -> tuple[str, ...]:
    """Those that a marker takes beyond its own function's."""
    if marker.startswith("requires_"):
        return "reason", "when"
    return ("when",) if marker == "xfail_hw" else ()


def applies_to(mark: pytest.Mark, params: Mapping[str, object]) -> Applies:
    when = mark.kwargs.get("when")
    if when is None or not common_keywords(mark.name):
        return True
    if not callable(when) or isinstance(when, Requirement):
        return f"when= must be a function of the test's parameters, not {when!r}"
    try:
        arguments = _arguments(when, params)
        if any(isinstance(value, DeviceCase) for value in arguments.values()):
            return partial(_on_target, when, arguments)
        return call_predicate("when=", when, **arguments)
    except GateError as error:
        return str(error)


def _on_target(when: When, arguments: Mapping[str, object], target: Target) -> bool:
    bound = {name: target for name, value in arguments.items() if isinstance(value, DeviceCase)}
    return call_predicate("when=", when, **{**arguments, **bound})


@remembered
def _parameters(when: When) -> list[inspect.Parameter]:
    return list(call("reading the arguments of when=", inspect.signature, when).parameters.values())


def _arguments(when: When, params: Mapping[str, object]) -> dict[str, object]:
    chosen = {}
    for parameter in _parameters(when):
        if parameter.kind is parameter.VAR_KEYWORD:
            return dict(params)
        if parameter.name in params:
            chosen[parameter.name] = params[parameter.name]
        elif parameter.default is parameter.empty:
            raise GateError(
                f"when= asks for {parameter.name!r}, which is not a parameter of this test; "
                f"it has: {', '.join(params) or 'none'}"
            )
    return chosen

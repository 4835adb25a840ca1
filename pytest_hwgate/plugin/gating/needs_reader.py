"""Reads a test's marks and parameters into its `Needs`."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import starmap
from operator import is_
from typing import Any

import pytest

from ...errors import GateError, InputError
from ...hardware.target import Target
from ...requirements import arguments
from ...requirements.arguments import call_predicate, call_user_code, remembered
from ...requirements.device_cases import DeviceCase, OnTargets
from ...requirements.logic import NO_REQUIREMENT, Explained, Requirement
from ...testbed import Testbed
from ...text import required_text
from .marker_names import MarkerNames, marks_named
from .markers import Markers, common_keywords
from .module_gates import ModuleGates
from .needs import Needs, needs_from, parameter_cases
from .notes import Notebook
from .target_cases import TARGET_MARKER, closest_target_marks, session_cases, target_cases

# The marks that a test had when it was last read, and what came of them.
_LAST_READ: pytest.StashKey[tuple[list[pytest.Mark], Needs | None]] = pytest.StashKey()


class NeedsReader:
    """Reads tests' marks. Equal marks give the same `Needs`, and so share a decision."""

    def __init__(self, testbed: Testbed, notebook: Notebook, names: MarkerNames) -> None:
        self._testbed, self._names = testbed, names
        self._module_gates = ModuleGates(notebook)
        self._needs: dict[object, tuple[Needs, object]] = {}
        self._cases: dict[object, tuple[list[DeviceCase], object]] = {}

    def needs_of(self, item: pytest.Item, marks: list[pytest.Mark]) -> Needs | None:
        if _LAST_READ in item.stash:
            read, needs = item.stash[_LAST_READ]
            # By identity, since marks with count=1 and count=True are equal.
            if len(read) == len(marks) and all(map(is_, read, marks, strict=True)):
                return needs
        needs = self._read(item, marks)
        item.stash[_LAST_READ] = marks, needs
        return needs

    def cases_of(self, definition: pytest.Item, fixture: str) -> list[DeviceCase]:
        """The parameters for one of our fixtures. A gate with when= never removes a case."""
        gates = marks_named(self._names.gates, definition) if fixture == "target" else []
        marks = [mark for mark in reversed(gates) if mark.name != TARGET_MARKER]
        marks += closest_target_marks(definition) if len(marks) < len(gates) else []
        conditional = [(mark, mark.kwargs.get("when") is None) for mark in marks]
        key = fixture, *starmap(_key, conditional)
        if key not in self._cases:
            markers = self._read_marks(conditional)
            gates_pick_device = fixture == "target"
            cases = (
                target_cases(markers, self._testbed)
                if gates_pick_device
                else session_cases(self._testbed)
            )
            if markers.each_device:  # Not kept: a later conftest may change what the probe finds.
                return cases
            self._cases[key] = cases, marks
        return self._cases[key][0]

    def _read(self, item: pytest.Item, marks: list[pytest.Mark]) -> Needs | None:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        cases = parameter_cases(item, params, self._testbed) if params else ()
        inherited = self._module_gates.of(item.parent) if item.parent else NO_REQUIREMENT
        if not marks and not cases and inherited is NO_REQUIREMENT:
            return None
        mistake = ""
        if TARGET_MARKER in [mark.name for mark in marks]:
            marks, mistake = _sort_out_target_marks(item, marks, cases, params)
        # Outermost first, as a reader meets them: the module's, the class's, then top down.
        conditional = [(mark, applies_to(mark, params)) for mark in reversed(marks)]
        key = *starmap(_key, conditional), cases, id(inherited), mistake
        if (known := self._needs.get(key)) is None:
            markers = self._read_marks(conditional)
            markers.mistakes += [mistake] if mistake else []
            needs = needs_from(markers, cases, inherited, self._testbed, self._names.implied)
            known = self._needs[key] = needs, marks  # Kept, since the key may hold a mark's id.
        return known[0]

    def _read_marks(self, marks: Iterable[tuple[pytest.Mark, Applies]]) -> Markers:
        markers = Markers(self._testbed.vocabulary)
        for mark, applies in marks:
            try:
                self._read_mark(markers, mark, applies)
            except InputError as error:
                markers.mistakes.append(f"malformed marker {mark.name}: {error}")
        return markers

    def _read_mark(self, markers: Markers, mark: pytest.Mark, applies: Applies) -> None:
        keywords, function = dict(mark.kwargs), markers.function_of(mark.name)
        if not common_keywords(mark.name):
            arguments.call_with_checked_arguments(function, mark.args, keywords)
            return
        keywords.pop("when", None)
        is_gate = mark.name.startswith("requires_")
        reason = keywords.pop("reason", None) if is_gate else None
        result = arguments.call_with_checked_arguments(function, mark.args, keywords)
        requirement, xfail = (
            (self._testbed.vocabulary.requirement(result), None) if is_gate else result
        )
        if reason is not None:
            requirement = Explained(requirement, required_text("reason=", reason))
        if isinstance(applies, str):
            raise InputError(applies)
        if callable(applies):
            requirement = OnTargets(requirement, applies, holds_elsewhere=is_gate)
        if applies and xfail:
            markers.xfails.insert(0, (requirement, xfail))  # The closest wins, as with xfail.
        elif applies:
            markers.requirements.append(requirement)


def _sort_out_target_marks(
    item: Any, marks: list[pytest.Mark], cases: Sequence[DeviceCase], params: dict[str, object]
) -> tuple[list[pytest.Mark], str]:
    """Keeps the parametrize_targets marks that are still to leave cases out; gives any mistake."""
    others = [mark for mark in marks if mark.name != TARGET_MARKER]
    on_param = (
        [mark for mark in item.callspec.marks if mark.name == TARGET_MARKER] if params else []
    )
    if any(case.gates_pick_device for case in cases):  # The other marks chose its cases.
        return others + on_param, ""
    if cases or any(mark.name == "hw_torch_device" for mark in marks):
        return others + (on_param or closest_target_marks(item)), ""
    is_own = any(mark.name == TARGET_MARKER for mark in item.own_markers)
    mistake = f"{TARGET_MARKER} needs a test that takes `target`"
    return others, mistake if is_own and "target" not in params else ""


def _key(mark: pytest.Mark, applies: Applies) -> object:
    """A key that is equal for marks that mean the same. It holds the types, since 1 == True."""
    values = mark.args
    if mark.kwargs:
        values += tuple(value for name, value in mark.kwargs.items() if name != "when")
    key = mark.name, applies, (*mark.kwargs,), values, *map(type, values)
    try:
        hash(key)
    except TypeError:  # An argument is a list or a dict.
        return id(mark), applies
    return key


type When = Callable[..., object]
# Yes or no; or a function, if that depends on the device; or text, if when= is at fault.
type Applies = bool | Callable[[Target], bool] | str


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
    signature = call_user_code("reading the arguments of when=", arguments.signature, when)
    return list(signature.parameters.values())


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

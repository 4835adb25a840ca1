"""Joins what a test's marks say with its device parameters, into its `Needs`."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

import pytest

from ...errors import InputError, unknown_name
from ...hardware.kind import Kinds
from ...hardware.machine import Machine
from ...hardware.target_list import TargetSpec
from ...requirements.device_cases import (
    DeviceCase,
    OnTargets,
    device_atoms,
    implied_marks,
    may_run_on,
)
from ...requirements.devices import DeviceAtom
from ...requirements.logic import NO_REQUIREMENT, Requirement, all_of, any_of
from ...testbed import Testbed
from .fixture_names import TARGET_FIXTURES
from .markers import Markers
from .needs import Needs


def parameter_cases(
    item: pytest.Item, params: Mapping[str, object], testbed: Testbed
) -> tuple[DeviceCase, ...]:
    """The cases behind our `target` and `session_target`, in that order."""
    return tuple(
        case_of(params[name], testbed, steers=name == "target")
        for name, proof in TARGET_FIXTURES.items()
        if name in params and proof in getattr(item, "fixturenames", ())
    )


def case_of(value: object, testbed: Testbed, steers: bool) -> DeviceCase:
    if isinstance(value, DeviceCase):
        return value
    try:  # The project parametrized our fixture itself, with indirect=True.
        given = TargetSpec.parse(value, testbed.kinds)
    except InputError as error:
        return DeviceCase("none", mistake=f"malformed target: {error}")
    spec = testbed.machine.targets.confine(given)[0]
    return DeviceCase(str(given), (spec,), str(given), named=True, steers=steers)


def _torch_case(name: str, named: bool, kinds: Kinds) -> DeviceCase:
    device_type, colon, index = name.partition(":")
    drivers = [kind.name for kind in kinds.values() if kind.torch_name() == device_type]
    if not drivers or (colon and not (index.isdecimal() and len(index) < 7)):
        known = dict.fromkeys(filter(None, (kind.torch_name() for kind in kinds.values())))
        return DeviceCase(name, mistake=str(unknown_name("PyTorch device", name, known)))
    number = int(index) if colon else None
    specs = tuple(TargetSpec(kind, number, as_process_counts=True) for kind in drivers)
    return DeviceCase(name, specs, name, named, steers=False, framework="torch")


def needs_from(
    said: Markers,
    parameters: Sequence[DeviceCase],
    inherited: Requirement,
    testbed: Testbed,
    may_imply: Container[str],
) -> Needs:
    kinds, requirement = testbed.kinds, all_of(said.requirements)
    given = [*parameters, *(_torch_case(*device, kinds) for device in said.torch_devices)]
    cases = [case.narrowed(said.allows) for case in given]
    impossible = not all(case.specs for case in cases)
    own = None
    # With several device parameters, the gates speak of `target`, or else of the machine.
    if cases and (len(cases) == 1 or cases[0].steers):
        possible = cases[0].narrowed(lambda kind: may_run_on(kind, requirement, kinds))
        impossible = impossible or not possible.specs
        own = cases[0] = possible if possible.specs else cases[0]

    implied = implied_marks(
        all_of([inherited, NO_REQUIREMENT if own else requirement]), None, kinds
    )
    devices = []
    for case, whole in zip(cases, given, strict=True):
        # A case that the markers leave out still says what it would have run on.
        if alternatives := case.kinds() or whole.kinds():
            gates = requirement if case is own else NO_REQUIREMENT
            implied |= set.intersection(*(implied_marks(gates, one, kinds) for one in alternatives))
            devices.append(_any_device_of(alternatives, kinds))
    known_failures = [
        (_any_device_of(sorted(failing), kinds), mark)
        for failing, mark in said.failing_kinds
        if own and not failing.isdisjoint(own.kinds())
    ]
    mistakes = [*said.mistakes, *(case.mistake for case in cases), _no_case(own, said, testbed)]
    return Needs(
        requirement=all_of([requirement, *_naming(own, inherited, testbed.machine)]),
        inherited=inherited,
        case=own,
        cases=tuple(cases),
        xfails=(*said.xfails, *known_failures),
        exclusive=said.exclusive,
        impossible=impossible,
        mistake="\n".join(dict.fromkeys(filter(None, mistakes))),
        implied_marks=tuple(getattr(pytest.mark, n) for n in sorted(implied) if n in may_imply),
        declared=all_of([*devices, inherited, requirement]),
    )


def _any_device_of(names: Sequence[str], kinds: Kinds) -> Requirement:
    return any_of(DeviceAtom.of(kinds[name]) for name in names)


def _no_case(own: DeviceCase | None, said: Markers, testbed: Testbed) -> str:
    """`session_target` adds no case for a test, which would then skip on every machine."""
    targets, requirement = testbed.machine.targets, all_of(said.requirements)
    if own is None or own.steers or own.framework or own.named or targets.source:
        return ""
    usual = (spec.kind for spec in targets.specs if said.allows(spec.kind))
    if any(may_run_on(kind, requirement, testbed.kinds) for kind in usual):
        return ""
    return "no case of session_target could run this test; list its kind in hwgate_targets"


def _naming(case: DeviceCase | None, inherited: Requirement, machine: Machine) -> list[Requirement]:
    """The parts of a module's `hw.require` that name the case's kind, and so bind its device."""

    def for_kind(kind: str, part: Requirement) -> Requirement:
        return OnTargets(part, lambda target: target.kind == kind, holds_elsewhere=True)

    return [
        for_kind(kind, part)
        for part in inherited.conjuncts()
        for kind in (case.kinds() if case else ())
        if any(kind in atom.kinds_to_search(machine, False) for atom in device_atoms(part))
    ]

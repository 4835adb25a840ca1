"""Generates the cases of a test that takes `target` or `session_target`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from ...hardware.target_list import TargetSpec, labels
from ...requirements.device_cases import DeviceCase, may_run_on
from ...requirements.logic import all_of
from ...testbed import Testbed
from .markers import Markers

TARGET_MARKER = "parametrize_targets"


def closest_target_marks(node: Any) -> list[pytest.Mark]:
    """A function's marks replace its class's, and a subclass's replace its base's."""
    for owner in reversed(node.listchain()):
        marks = [mark for mark in owner.own_markers if mark.name == TARGET_MARKER]
        for cls in owner.obj.__mro__ if marks and isinstance(owner, pytest.Class) else ():
            given = vars(cls).get("pytestmark", [])
            listed = given if isinstance(given, list | tuple) else [given]
            ids = {id(getattr(one, "mark", one)) for one in listed}
            if own := [mark for mark in marks if id(mark) in ids]:
                return own
        if marks:
            return marks
    return []


def session_cases(testbed: Testbed) -> list[DeviceCase]:
    """The same for every test, so that pytest can group the tests by device."""
    targets = testbed.machine.targets
    return [
        DeviceCase(label, (spec,), label, bool(targets.source), False)
        for spec, label in labels(targets.specs).items()
    ]


def target_cases(said: Markers, testbed: Testbed) -> list[DeviceCase]:
    """Only `each_device` probes, so the others are the same on every machine."""
    if said.mistakes:
        return [DeviceCase("none", mistake="\n".join(said.mistakes))]
    targets, requirement = testbed.machine.targets, all_of(said.requirements)

    def qualifies(kind: str) -> bool:
        return said.allows(kind) and may_run_on(kind, requirement, testbed.kinds)

    candidates = _named(said.targets, testbed) if said.targets else labels(targets.specs)
    named = bool(said.targets or targets.source)
    chosen = {spec: label for spec, label in candidates.items() if qualifies(spec.kind)}
    if not chosen and not said.targets:
        others = list(filter(qualifies, testbed.kinds))
        # A disabled kind skips, with a reason that names the setting. One such case is enough.
        enabled = [kind for kind in others if kind in targets.kinds]
        chosen, named = {TargetSpec(kind): kind for kind in enabled or others[:1]}, False
    if not chosen:
        limits = [f"it needs {requirement}"] if said.requirements else []
        limits += [f"its targets are {', '.join(candidates.values())}"] if said.targets else []
        excluded = ", ".join(sorted(said.excluded_kinds))
        limits += [f"it excludes {excluded}"] if excluded else []
        mistake = f"no kind of target could run this test: {'; '.join(limits)}"
        return [DeviceCase("none", mistake=mistake)]
    cases = [DeviceCase(label, (spec,), label, named) for spec, label in chosen.items()]
    if said.each_device and not testbed.fleet:
        testbed.start({spec.kind for spec in chosen} & {*targets.kinds})
        cases = list({one.id: one for case in cases for one in _per_device(case, testbed)}.values())
    return cases


def _named(specs: Sequence[TargetSpec], testbed: Testbed) -> dict[TargetSpec, str]:
    """A kind that the list confines to one device keeps the id that the test gave it."""
    named = {}
    for spec, label in labels(specs).items():
        confined = testbed.machine.targets.confine(spec)
        for entry in confined:
            named[entry] = label.replace(str(spec), str(entry), 1) if confined[1:] else label
    return named


def _per_device(case: DeviceCase, testbed: Testbed) -> Iterator[DeviceCase]:
    (spec,) = case.specs
    devices = list(filter(spec.admits, testbed.machine.runtime(spec.kind).devices))
    if not devices:
        yield case
    for index in sorted(device.listed_index for device in devices):
        name = str(spec) if case.id.startswith(str(spec)) else spec.kind
        own = spec._replace(device_index=index, picked="")
        yield replace(case, id=case.id.replace(name, str(own), 1), specs=(own,))

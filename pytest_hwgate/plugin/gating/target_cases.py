"""Generates the cases of a test that takes `target` or `session_target`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from ...hardware.target_list import TargetSpec, case_ids
from ...requirements.device_cases import DeviceCase, may_run_on
from ...requirements.logic import all_of
from ...testbed import Testbed
from .markers import Markers

TARGET_MARKER = "parametrize_targets"


def closest_target_marks(node: Any) -> list[pytest.Mark]:
    """The `parametrize_targets` marks that count: a function's, else the nearest class's."""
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
    """The cases of `session_target`: the same for all tests, so that pytest groups by device."""
    targets = testbed.machine.targets
    return [
        DeviceCase(label, (spec,), label, bool(targets.source), False)
        for spec, label in case_ids(targets.specs).items()
    ]


def target_cases(markers: Markers, testbed: Testbed) -> list[DeviceCase]:
    """The cases of `target`. They are the same on every machine, unless `each_device` is set."""
    if markers.mistakes:
        return [DeviceCase("none", mistake="\n".join(markers.mistakes))]
    targets, requirement = testbed.machine.targets, all_of(markers.requirements)

    def qualifies(kind: str) -> bool:
        return markers.allows(kind) and may_run_on(kind, requirement, testbed.kinds)

    candidates = _named(markers.targets, testbed) if markers.targets else case_ids(targets.specs)
    named = bool(markers.targets or targets.source)
    chosen = {spec: label for spec, label in candidates.items() if qualifies(spec.kind)}
    if not chosen and not markers.targets:
        others = list(filter(qualifies, testbed.kinds))
        # A disabled kind skips, with a reason that names the setting. One such case is enough.
        enabled = [kind for kind in others if kind in targets.kinds]
        chosen, named = {TargetSpec(kind): kind for kind in enabled or others[:1]}, False
    if not chosen:
        limits = [f"it needs {requirement}"] if markers.requirements else []
        limits += [f"its targets are {', '.join(candidates.values())}"] if markers.targets else []
        excluded = ", ".join(sorted(markers.excluded_kinds))
        limits += [f"it excludes {excluded}"] if excluded else []
        mistake = f"no kind of target could run this test: {'; '.join(limits)}"
        return [DeviceCase("none", mistake=mistake)]
    cases = [DeviceCase(label, (spec,), label, named) for spec, label in chosen.items()]
    if markers.each_device and not testbed.fleet:
        testbed.detection.start({spec.kind for spec in chosen} & {*targets.kinds})
        cases = list({one.id: one for case in cases for one in _per_device(case, testbed)}.values())
    return cases


def _named(specs: Sequence[TargetSpec], testbed: Testbed) -> dict[TargetSpec, str]:
    """The entries that a test names, on the list's devices, each with the id that it was given."""
    named = {}
    for spec, label in case_ids(specs).items():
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

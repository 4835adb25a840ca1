"""Generates the cases of a test that takes `target` or `session_target`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from ...hardware.target_list import TargetSpec, case_ids
from ...requirements.device_cases import DeviceCase, may_run_on, runtime_of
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
        for spec, label in case_ids(targets.specs, "session_target").items()
    ]


def target_cases(markers: Markers, testbed: Testbed) -> list[DeviceCase]:
    """The cases of `target`. They are the same on every machine, unless `each_device` is set."""
    if markers.mistakes:
        return [DeviceCase("none", mistake="\n".join(markers.mistakes))]
    targets, requirement = testbed.machine.targets, all_of(markers.requirements)

    def qualifies(spec: TargetSpec) -> bool:
        return markers.allows(spec) and may_run_on(spec, requirement, testbed.kinds)

    # An id that pytest would give counts only the entries that are not excluded.
    entries = [s for s in markers.targets or targets.specs if markers.allows(s) or not s.backend]
    candidates = _named(entries, testbed) if markers.targets else case_ids(entries)
    named = bool(markers.targets or targets.source)
    chosen = {spec: label for spec, label in candidates.items() if qualifies(spec)}
    if not chosen and not markers.targets:
        backends = [
            TargetSpec.parse(b.name, testbed.kinds) for b in testbed.kinds.backends.values()
        ]
        kinds = [TargetSpec(kind.name) for kind in testbed.kinds.values() if not kind.is_rare]
        others = list(filter(qualifies, backends)) or list(filter(qualifies, kinds))
        # A disabled kind skips, with a reason that names the setting. One such case is enough.
        enabled = [s for s in others if s.kind in targets.kinds and not targets.leaves_out(s)]
        chosen, named = case_ids(enabled or others[:1]), False
    if not chosen:
        limits = [f"it needs {requirement}"] if markers.requirements else []
        named_targets = ", ".join(map(str, markers.targets))
        limits += [f"its targets are {named_targets}"] if markers.targets else []
        excluded = ", ".join(sorted(set(map(str, markers.excluded))))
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
            named[entry] = _renamed(label, spec, entry) if confined[1:] else label
    return named


def _renamed(label: str, spec: TargetSpec, on_device: TargetSpec) -> str:
    """The id of a case that has been given one of several devices."""
    for name in (str(spec), spec.backend or spec.kind):
        if label.startswith(name):
            return label.replace(name, str(on_device), 1)
    return f"{label}:{str(on_device).partition(':')[2]}"


def _per_device(case: DeviceCase, testbed: Testbed) -> Iterator[DeviceCase]:
    (spec,) = case.specs
    devices = list(filter(spec.admits, runtime_of(spec, testbed.machine).devices))
    if not devices:
        yield case
    for index in sorted(device.listed_index for device in devices):
        own = spec._replace(device_index=index, picked="")
        yield replace(case, id=_renamed(case.id, spec, own), specs=(own,))

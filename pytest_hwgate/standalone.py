"""The answers outside pytest: in a script, under unittest, or in a test's child."""

import atexit
import json
import os
import sys
import unittest
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import NamedTuple

from . import child_log
from .errors import GateError, InputError
from .registry import Registry
from .requirements.logic import Requirement, as_requirement
from .requirements.verdict import Verdict
from .settings import INHERITED_VARIABLE, Given, Settings, look_up
from .testbed import Testbed


class StandaloneAnswerer:
    """Its settings are the HWGATE_ variables, and those of the pytest that began this process."""

    def __init__(self) -> None:
        folder, inherited, backends = json.loads(os.environ.get(INHERITED_VARIABLE, '[".",{},{}]'))
        settings = Settings({**look_up(), **{name: Given(*one) for name, one in inherited.items()}})
        registry = Registry()
        known = {own: kind for own, kind in backends.items() if kind in (None, *registry.kinds)}
        if known and settings.framework:
            registry.add_framework(settings.framework, known)
        elif settings.framework and settings.framework not in registry.frameworks:
            _call_imported_hooks(registry)
        self._testbed = Testbed(registry, settings, Path(folder), lenient=bool(inherited))
        if problem := self._testbed.missing_framework():
            raise InputError(problem)
        atexit.register(self._testbed.detector.cancel_all_but)
        if self._testbed.run_device:
            self._testbed.default_device()  # A missing device must not turn gates into skips.

    def testbed(self) -> Testbed:
        return self._testbed

    def judge(self, value: Requirement | str) -> Verdict:
        return self._testbed.answer(
            self._testbed.vocabulary.requirement(value), self._testbed.evidence()
        )

    def read_machine(self, _caller: FrameType) -> Testbed:
        _tell_pytest(None)
        return self._testbed

    def meets(self, value: Requirement | str, _caller: FrameType | None) -> bool:
        is_met = False
        try:
            is_met = self.judge(value).status == "met"
            return is_met
        finally:
            _tell_pytest(value, is_met)

    def require(self, value: Requirement | str, reason: str, caller: FrameType | None) -> None:
        __tracebackhide__ = True
        judge_gate(value, reason).enforce()

    def enforce_gate(
        self, _mark: object, value: Requirement | str, reason: str, caller: FrameType | None
    ) -> None:
        self.require(value, reason, caller)


answerer = cache(StandaloneAnswerer)


def _call_imported_hooks(registry: Registry) -> None:
    """No conftest is read here, so a project's framework comes from a module that it imported."""
    # Any attribute of a lazy module would load it, and a mock has every name.
    modules = (one for one in list(sys.modules.values()) if type(one) is ModuleType)
    hooks = (vars(module).get("pytest_hwgate_register") for module in modules)
    for hook in dict.fromkeys(filter(None, hooks)):
        hook(registry)


class Judgement(NamedTuple):
    """What a requirement came to, to be acted on when the gated code is called."""

    requirement: Requirement | str
    skip_reason: str = ""
    fault: GateError | InputError | None = None

    def enforce(self) -> None:
        __tracebackhide__ = True
        _tell_pytest(self.requirement, not (self.skip_reason or self.fault))
        if self.fault:
            raise type(self.fault)(str(self.fault))
        if self.skip_reason:
            raise unittest.SkipTest(self.skip_reason)


def judge_gate(requirement: Requirement | str, reason: str) -> Judgement:
    try:
        verdict = answerer().judge(requirement)
    except (GateError, InputError) as fault:
        return Judgement(requirement, fault=fault)
    return Judgement(requirement, "" if verdict.status == "met" else verdict.reason(reason))


def _tell_pytest(value: Requirement | str | None, is_met: bool = False) -> None:
    if path := os.environ.get(child_log.VARIABLE):
        child_log.append(path, None if value is None else str(as_requirement(value)), is_met)

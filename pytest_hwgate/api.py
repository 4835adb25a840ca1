"""The `hw.` functions that answer for the running session."""

from __future__ import annotations

import inspect
import linecache
import os
import sys
from types import FrameType
from typing import Any, Protocol

import pytest

from . import child_log, current
from .errors import InputError
from .hardware.machine import Machine
from .hardware.target import Target
from .hardware.target_list import TargetSpec
from .kinds.built_in import BUILT_IN
from .requirements.logic import Requirement
from .settings import Settings, look_up
from .testbed import Testbed, detect_machine
from .text import required_text


class Session(Protocol):
    """A pytest session, or the one that stands in outside pytest."""

    def read_machine(self, caller: FrameType) -> Testbed:
        """For code that looks at the devices itself, and so may depend on anything about them."""

    def meets(self, value: Requirement | str, caller: FrameType) -> bool: ...
    def require(self, value: Requirement | str, reason: str, caller: FrameType) -> None: ...


def _session() -> Session:
    session: Session = current.session()
    return session


def meets(requirement: Requirement | str) -> bool:
    """Whether the requirement is met. In a test with a device case, by that device."""
    __tracebackhide__ = True
    return _session().meets(requirement, sys._getframe(1))


def require(requirement: Requirement | str, *, reason: str = "") -> None:
    """Skips the test, fixture or module unless the requirement is met."""
    __tracebackhide__ = True
    if _is_decorator(caller := sys._getframe(1)):
        raise InputError("hw.require is a statement; as a decorator, write @hw.gate(...)")
    _session().require(requirement, reason, caller)


def _is_decorator(caller: FrameType) -> bool:
    if caller.f_code.co_flags & inspect.CO_OPTIMIZED:  # A function, and not a module or class.
        return False
    return linecache.getline(caller.f_code.co_filename, caller.f_lineno).lstrip().startswith("@")


def detect() -> Machine:
    """This machine, probed now. Within pytest it is the session's machine."""
    if current.sessions:
        return _session().read_machine(sys._getframe(1)).machine
    child_log.append(os.environ.get(child_log.VARIABLE), None)
    return detect_machine(Settings(look_up()))


def enabled_targets() -> list[Target]:
    """A Target for each listed target that this machine has."""
    testbed = _session().read_machine(sys._getframe(1))
    specs = testbed.machine.targets.specs
    testbed.start({spec.kind for spec in specs})
    found = (testbed.look_for(spec).target for spec in specs)
    return list(dict.fromkeys(target for target in found if target))


def device_enabled(target: Any) -> bool:
    """Whether a target is listed and available.

    It is given as a string, a dict, a Target, or any object with `.kind.name`.
    """
    testbed = _session().read_machine(sys._getframe(1))
    asked = TargetSpec.parse(target, testbed.kinds)
    listed = [spec for spec in testbed.machine.targets.specs if spec.kind == asked.kind]
    for entry in listed or [TargetSpec(asked.kind)]:
        given = tuple({**dict(entry.given), **dict(asked.given)}.items())
        chosen = asked if asked.names_a_device() else entry
        found = testbed.look_for(chosen._replace(given=given)).target
        if found and entry.admits(found):
            return True
    return False


def torch_devices(*names: str) -> list[Any]:
    """Parameters such as "cpu" and "cuda", for `parametrize` or a fixture's `params=`."""
    given = [required_text("a device's name", name).lower() for name in names]
    usual = [name for kind in BUILT_IN.values() if (name := kind.torch_name())]
    return [
        pytest.param(name, id=name, marks=pytest.mark.hw_torch_device(name, named=bool(names)))
        for name in dict.fromkeys(given or usual)
    ]

"""The `hw.` functions."""

import inspect
import linecache
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any, Protocol

from . import child_log, current
from .errors import InputError
from .hardware.kind import Kinds
from .hardware.machine import Machine
from .hardware.target import Target
from .hardware.target_list import TargetSpec
from .kinds import BUILT_IN
from .kinds.torch_extension import entry_points as extension_entry_points
from .requirements.logic import Requirement, as_requirement
from .requirements.vocabulary import atoms_by_name
from .settings import Settings, look_up
from .testbed import Testbed, real_testbed
from .text import required_text


class Answerer(Protocol):
    """A pytest session's, or the one that stands in outside pytest."""

    def read_machine(self, caller: FrameType) -> Testbed:
        """For code that looks at the devices itself, and so may depend on anything about them."""

    def testbed(self) -> Testbed: ...
    def meets(self, value: Requirement | str, caller: FrameType) -> bool: ...
    def require(self, value: Requirement | str, reason: str, caller: FrameType) -> None: ...


def _answerer() -> Answerer:
    answerer: Answerer = current.answerer()
    return answerer


def _known_kinds() -> Kinds:
    """Those that have been registered by now, a conftest's included."""
    kinds: Kinds = _answerer().testbed().kinds if current.sessions else BUILT_IN
    return kinds


ATOMS = atoms_by_name(BUILT_IN, _known_kinds)


def meets(requirement: Requirement | str) -> bool:
    """Whether the requirement is met. In a test with a device case, by that device."""
    __tracebackhide__ = True
    return _answerer().meets(requirement, sys._getframe(1))


def require(requirement: Requirement | str, *, reason: str = "") -> None:
    """Skips the test, fixture or module unless the requirement is met."""
    __tracebackhide__ = True
    if _is_decorator(caller := sys._getframe(1)):
        raise InputError("hw.require is a statement; as a decorator, write @hw.gate(...)")
    _answerer().require(requirement, reason, caller)


def _is_decorator(caller: FrameType) -> bool:
    if caller.f_code.co_flags & inspect.CO_OPTIMIZED:  # A function, and not a module or class.
        return False
    return linecache.getline(caller.f_code.co_filename, caller.f_lineno).lstrip().startswith("@")


def gate[T](requirement: Requirement | str, reason: str | None = None) -> Callable[[T], T]:
    """Skips the function, method or class unless the requirement is met."""
    from .gate_decorator import apply_gate

    as_requirement(requirement)
    return partial(apply_gate, requirement=requirement, reason=reason)


def detect() -> Machine:
    """This machine, probed now. Within pytest it is the session's machine."""
    if current.sessions:
        return _answerer().read_machine(sys._getframe(1)).machine
    child_log.append(os.environ.get(child_log.VARIABLE), None)
    with real_testbed(Settings(look_up())) as testbed:
        return replace(testbed.machine, found=testbed.machine.runtimes())


def default_device() -> str:
    """What the framework calls the run's device. Where none is set, the one that it would pick."""
    __tracebackhide__ = True
    return _answerer().testbed().default_device()


def enabled_targets() -> list[Target]:
    """A Target for each listed target that this machine has."""
    testbed = _answerer().read_machine(sys._getframe(1))
    specs = testbed.machine.targets.specs
    testbed.detection.start({spec.kind for spec in specs})
    found = (testbed.look_for(spec).target for spec in specs)
    return list(dict.fromkeys(target for target in found if target))


def device_enabled(target: Any) -> bool:
    """Whether a target is listed and available.

    It is given as a string, a dict, a Target, or any object with `.kind.name`.
    """
    testbed = _answerer().read_machine(sys._getframe(1))
    asked = TargetSpec.parse(target, testbed.kinds)
    listed = [s for s in testbed.machine.targets.specs if asked.covers(s) or s.covers(asked)]
    for entry in listed or [asked]:
        given = tuple({**dict(entry.given), **dict(asked.given)}.items())
        chosen = asked if asked.names_a_device() else entry
        chosen = chosen._replace(given=given, backend=asked.backend or entry.backend)
        found = testbed.look_for(chosen).target
        if found and entry.admits(found):
            return True
    return False


def torch_devices(*names: str) -> list[Any]:
    """Parameters such as "cpu" and "cuda", for `parametrize` or a fixture's `params=`."""
    import pytest

    given = [required_text("a device's name", name).lower() for name in names]
    usual = [name for kind in BUILT_IN.values() if (name := kind.torch_name())]
    if not given and extension_entry_points():
        usual += _answerer().testbed().extension_device_types()
    return [
        pytest.param(name, id=name, marks=pytest.mark.hw_torch_device(name, named=bool(names)))
        for name in dict.fromkeys(given or usual)
    ]

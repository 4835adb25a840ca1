"""`hw.gate`: a gate that also holds under `python -m unittest` and `python test_x.py`."""

from __future__ import annotations

import inspect
import sys
import traceback
import unittest
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from . import current
from .api import require
from .hardware.errors import GateError, InputError
from .requirements.logic import Requirement, as_requirement

T = TypeVar("T")


def gate(requirement: Requirement | str, reason: str | None = None) -> Callable[[T], T]:
    """Skips the function, method or class unless the requirement is met."""
    as_requirement(requirement)

    def check() -> None:
        __tracebackhide__ = True
        require(requirement, reason=reason or "")

    def decorate(test: Any) -> Any:
        if not callable(test) and not isinstance(test, classmethod):
            raise InputError(f"hw.gate goes on a function, method or class, not on {test!r}")
        if isinstance(test, classmethod | staticmethod):
            return type(test)(decorate(test.__func__))
        if current.sessions and _takes_marks(test):
            import pytest

            return pytest.mark.requires_hw(requirement, reason=reason)(test)
        gated = _gate_class(test, check) if inspect.isclass(test) else _gate_function(test, check)
        skip = _LateSkip(check, test, also_on_fault=inspect.isclass(test))
        gated.__unittest_skip__, gated.__unittest_skip_why__ = skip, skip.why
        return gated

    return decorate


def _takes_marks(test: Any) -> bool:
    """pytest reads no mark on a fixture, on setUp or on a helper."""
    return inspect.isclass(test) or getattr(test, "__name__", "").startswith("test")


class _LateReason(str):
    """Text that is filled in after other decorators have copied it. pytest insists on a str."""

    text = ""

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return repr(self.text)


class _LateSkip:
    """unittest tests this flag before setUpClass and setUp, which is when the gate is judged."""

    def __init__(self, check: Callable[[], None], test: Any, also_on_fault: bool) -> None:
        self.why = _LateReason("skipped by hw.gate")
        self._check, self._also_on_fault = check, also_on_fault
        self._earlier = getattr(test, "__unittest_skip__", False)
        self._earlier_why = getattr(test, "__unittest_skip_why__", "")

    def __bool__(self) -> bool:
        if self._earlier:
            self.why.text = str(self._earlier_why)
            return True
        if current.sessions:
            return False  # pytest asks while it collects. The wrapper decides later.
        try:
            self._check()
        except unittest.SkipTest as skip:
            self.why.text = str(skip)
            return True
        except (GateError, InputError):
            # An exception here would end the run, so the wrappers report it.
            return self._also_on_fault and _is_run_by_unittest()
        return False


def _is_run_by_unittest() -> bool:
    """Another runner, such as pytest without our plugin, would skip a class on the flag's word."""
    callers = (frame.f_globals for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(names.get("__name__") == "unittest.suite" for names in callers)


def _gate_function(function: Any, check: Callable[[], None]) -> Any:
    def checked(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        check()
        return function(*args, **keywords)

    async def checked_coroutine(*args: Any, **keywords: Any) -> Any:
        return await checked(*args, **keywords)

    def checked_generator(*args: Any, **keywords: Any) -> Any:
        return (yield from checked(*args, **keywords))

    if inspect.iscoroutinefunction(function):
        return wraps(function)(checked_coroutine)
    return wraps(function)(checked_generator if inspect.isgeneratorfunction(function) else checked)


def _gate_class(cls: Any, check: Callable[[], None]) -> Any:
    if not issubclass(cls, unittest.TestCase):
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            if name.startswith("test") and inspect.getattr_static(cls, name) is method:
                setattr(cls, name, _gate_function(method, check))
        return cls
    run = cls.run

    def run_or_report(self: Any, result: Any = None) -> Any:
        """The flag keeps setUpClass from a broken driver, and this makes each test an error."""
        try:
            check()
        except unittest.SkipTest:
            pass
        except (GateError, InputError) as error:
            if result is None:
                raise
            result.startTest(self)
            result.addError(self, (type(error), error, error.__traceback__))
            result.stopTest(self)
            return result
        return run(self, result)

    cls.run = run_or_report
    return cls

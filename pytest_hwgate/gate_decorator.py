"""`hw.gate`: a gate that also holds under `python -m unittest` and `python test_x.py`."""

import copy
import inspect
import sys
import unittest
from collections.abc import Callable, Iterable, Iterator
from functools import wraps
from types import FrameType
from typing import Any

from . import current
from .errors import InputError
from .requirements.logic import Requirement

_NOT_GIVEN = object()


def apply_gate(subject: Any, requirement: Requirement | str, reason: str | None) -> Any:
    return _gated(subject, (_MarkedGate if current.sessions else _JudgedGate)(requirement, reason))


class _MarkedGate:
    """Under pytest: a mark that is judged at the set-up of each test that has it."""

    def __init__(self, requirement: Requirement | str, reason: str | None) -> None:
        import pytest

        self._requirement, self._reason = requirement, reason or ""
        self._mark = pytest.mark.requires_hw.with_args(requirement, reason=reason)

    def put_on_class(self, cls: type) -> None:
        self._mark(cls)

    def put_on_wrapper(self, wrapper: Any) -> None:
        # Not in `pytestmark`, which pytest refuses on a function that becomes a fixture.
        wrapper.hwgate_marks = (*getattr(wrapper, "hwgate_marks", ()), self._mark)

    def enforce(self) -> None:
        __tracebackhide__ = True
        current.answerer().enforce_gate(self._mark.mark, self._requirement, self._reason, _caller())


class _JudgedGate:
    """Outside pytest: judged at once, as `unittest.skipUnless` is. A fault waits for the tests."""

    def __init__(self, requirement: Requirement | str, reason: str | None) -> None:
        from . import standalone

        self._judgement = standalone.judge_gate(requirement, reason or "")

    def put_on_class(self, cls: Any) -> None:
        if self._judgement.fault:
            _fail_every_test(cls, self._judgement.enforce)
        elif why := self._judgement.skip_reason:
            unittest.skip(why)(cls)
            if pytest := sys.modules.get("pytest"):  # It reads unittest's flag only on a TestCase.
                pytest.mark.skip(reason=why)(cls)

    def put_on_wrapper(self, wrapper: Any) -> None:
        if why := self._judgement.skip_reason:
            wrapper.__unittest_skip__, wrapper.__unittest_skip_why__ = True, why

    def enforce(self) -> None:
        __tracebackhide__ = True
        # unittest would take the fault for the expected failure, but not in a clean-up.
        if self._judgement.fault and (test := _running_test()) and _expects_failure(test):
            test.addCleanup(self._judgement.enforce)
        self._judgement.enforce()


def _gated(subject: Any, own: _MarkedGate | _JudgedGate) -> Any:
    if inspect.isclass(subject):
        own.put_on_class(subject)
        return subject
    if isinstance(subject, classmethod | staticmethod):
        return type(subject)(_gated(subject.__func__, own))
    if subject is None:
        raise InputError(
            "the decorator below hw.gate gave it nothing to gate, as parameterized.expand does; "
            "swap the two lines"
        )
    if not callable(subject):
        raise InputError(f"hw.gate goes on a function, method or class, not on {subject!r}")
    if not inspect.isfunction(subject):
        if isinstance(subject, Iterable):
            return _gated_cases(subject, own)
        if make_fixture := getattr(subject, "_fixture_function_marker", None):
            return make_fixture(_gated(inspect.unwrap(subject, stop=inspect.isfunction), own))
    wrapper = wraps(subject)(_wrapper(subject, own.enforce))
    own.put_on_wrapper(wrapper)
    takes_self = inspect.isfunction(subject) or inspect.ismethoddescriptor(subject)
    return wrapper if takes_self else staticmethod(wrapper)


def _gated_cases(cases: Any, own: _MarkedGate | _JudgedGate) -> Any:
    """absl's `parameterized` gives an object from which its metaclass takes a method per case."""
    original: Any = type(cases)

    def gated_methods(self: Any) -> Iterator[Any]:
        return (_gated(method, own) for method in original.__iter__(self))

    gated = copy.copy(cases)
    gated.__class__ = type(original.__name__, (original,), {"__iter__": gated_methods})
    return gated


def _wrapper(function: Any, enforce: Callable[[], None]) -> Any:
    """A function of the same sort, since runners look at that to tell how to call it."""

    def call(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        enforce()
        return function(*args, **keywords)

    async def coroutine(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        return await call(*args, **keywords)

    def generator(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        return (yield from call(*args, **keywords))

    async def async_generator(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        inner = call(*args, **keywords)
        step = inner.asend(None)
        while True:  # There is no `yield from` for these.
            try:
                value = await step
            except StopAsyncIteration:
                return
            try:
                step = inner.asend((yield value))
            except BaseException as error:
                step = inner.athrow(error)

    # pytest counts the parameters in the code of setup_method and its like, to tell what to pass.
    def with_one_parameter(first: Any = _NOT_GIVEN, /, *args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        return call(*([] if first is _NOT_GIVEN else [first]), *args, **keywords)

    if inspect.iscoroutinefunction(function):
        return coroutine
    if inspect.isasyncgenfunction(function):
        return async_generator
    if inspect.isgeneratorfunction(function):
        return generator
    has_one_parameter = inspect.isfunction(function) and function.__code__.co_argcount == 1
    return with_one_parameter if has_one_parameter else call


def _caller() -> FrameType | None:
    """The code that called the gated function, and may catch its skip. A runner keeps no answer."""
    frame = inspect.currentframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "") if frame else ""
    return None if module.startswith(("_pytest.", "unittest.case")) else frame


def _running_test() -> unittest.TestCase | None:
    """A helper or a static method is not handed the test."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not unittest.TestCase.run.__code__:
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def _expects_failure(test: unittest.TestCase) -> bool:
    owners = (test, getattr(test, test._testMethodName, None))
    return any(getattr(owner, "__unittest_expecting_failure__", False) for owner in owners)


def _fail_every_test(cls: Any, raise_fault: Callable[[], None]) -> None:
    """Replaces the set-up of the class, and of every class that will inherit from it."""

    def replace_set_up(owner: Any) -> None:
        for name in ("setUpClass", "tearDownClass", "setup_class", "teardown_class"):
            setattr(owner, name, classmethod(lambda _cls: None))
        owner.setUp = owner.setup_method = lambda _self: raise_fault()

    own_hook = vars(cls).get("__init_subclass__")

    def on_subclass(subclass: Any, /, **keywords: Any) -> None:
        hook = own_hook.__get__(None, subclass) if own_hook else None
        (hook or super(cls, subclass).__init_subclass__)(**keywords)
        replace_set_up(subclass)

    replace_set_up(cls)
    cls.__init_subclass__ = classmethod(on_subclass)

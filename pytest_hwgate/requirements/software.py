"""The atoms that no profile describes: variables, programs and the project's own facts."""

import os
import re
import shutil
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

from ..errors import GateError, InputError
from ..text import required_text
from . import arguments
from .logic import Atom, Cost
from .verdict import UNJUDGED, Evidence, SoftwareChecks, Verdict


class SoftwareAtom(Atom):
    """An atom about what is installed or set, and not about a device."""

    def cost(self) -> Cost:
        return Cost.ENVIRONMENT

    def check(self, software: SoftwareChecks) -> tuple[bool, str]:
        """Whether it holds, and what was found."""
        raise NotImplementedError

    def find(self, evidence: Evidence, negated: bool) -> Verdict:
        if evidence.software is None:
            return UNJUDGED
        holds, found = self.check(evidence.software)
        return Verdict("met" if holds else "unmet", found=(found,))


@dataclass(frozen=True, repr=False)
class Env(SoftwareAtom):
    """A variable that matches one of the globs, or with none, that is set and not empty."""

    name: str
    values: tuple[str, ...] = ()

    def __str__(self) -> str:
        return arguments.call_text("env", [self.name, *self.values])

    def need(self, evidence: Evidence) -> str:
        like = f" set to {' or '.join(map(repr, self.values))}" if self.values else ""
        return f"the variable {self.name}{like}"

    def holds(self) -> bool:
        value = os.environ.get(self.name)
        if value is None or not self.values:
            return bool(value)
        return any(fnmatchcase(value.strip().lower(), glob.lower()) for glob in self.values)

    def check(self, software: SoftwareChecks) -> tuple[bool, str]:
        """The value is never shown, since it may be a secret."""
        value, holds = os.environ.get(self.name), self.holds()
        state = "not set" if value is None else "empty" if not value else "set"
        return holds, f"{self.name} is {state}{' to another value' * bool(value and not holds)}"


def env(name: str, *values: str) -> Env:
    """A variable that matches one of these globs, or with none, that is set and not empty."""
    name = required_text("a variable's name", name)
    if re.search(r"[=$\s]", name):
        raise InputError(f"env takes a variable's name, and then any values; not {name!r}")
    return Env(name, tuple(required_text(f"a value of {name}", value) for value in values))


def _which(program: str, path: str, software: SoftwareChecks) -> str | None:
    return software.once(("which", program, path), lambda: shutil.which(program, path=path))


@dataclass(frozen=True, repr=False)
class Executable(SoftwareAtom):
    """A program on PATH."""

    name: str

    def __str__(self) -> str:
        return arguments.call_text("executable", [self.name])

    def need(self, evidence: Evidence) -> str:
        return f"the program {self.name}"

    def check(self, software: SoftwareChecks) -> tuple[bool, str]:
        found = _which(self.name, os.environ.get("PATH", os.defpath), software) is not None
        return found, f"{self.name} is {'' if found else 'not '}on PATH"


def executable(name: str) -> Executable:
    """A program on PATH."""
    return Executable(required_text("a program's name", name))


@dataclass(frozen=True, repr=False)
class Fact(SoftwareAtom):
    """One of the project's own checks. Call it to give it its arguments."""

    name: str
    function: Callable[..., object]
    args: tuple[object, ...] = ()
    keywords: tuple[tuple[str, object], ...] = ()

    def __call__(self, /, *args: object, **keywords: object) -> Fact:
        if self.args or self.keywords:
            raise InputError(f"{self} already has its arguments; as a gate, it goes in requires_hw")
        try:
            bound = arguments.signature(self.function).bind(*args, **keywords)
        except TypeError as error:
            raise InputError(f"the fact {self.name} cannot take these arguments: {error}") from None
        named = tuple((key, _frozen(value)) for key, value in bound.kwargs.items())
        return Fact(self.name, self.function, _frozen(bound.args), named)

    def __str__(self) -> str:
        return arguments.call_text(self.name, self.args, self.keywords)

    def cost(self) -> Cost:
        return Cost.FACT

    def need(self, evidence: Evidence) -> str:
        return str(self)

    def check(self, software: SoftwareChecks) -> tuple[bool, str]:
        ask = partial(self.function, *self.args, **dict(self.keywords))
        key = self.function, repr(self.args), repr(self.keywords)  # 1 and True are equal.
        holds, reason = software.once(key, lambda: ask_yes_or_no(f"the fact {self}", ask))
        return holds, reason or f"{self} is {'true' if holds else 'false'}"


def ask_yes_or_no(what: str, check: Callable[[], object]) -> tuple[bool, str]:
    """Calls a check of the project's, which returns a bool or (bool, reason)."""
    answer = arguments.call_user_code(what, check)
    holds, reason = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, "")
    # By name, to take NumPy's bool too. A None from a forgotten `return` must not skip.
    if type(holds).__name__ not in ("bool", "bool_"):
        raise GateError(f"{what} must return a bool or (bool, reason), not {answer!r}")
    return bool(holds), str(reason or "")


def _frozen(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    if not isinstance(value, Hashable):
        raise InputError(f"a fact's argument must be hashable, or a list; not {value!r}")
    return value


def fact(function: Callable[..., bool | tuple[bool, str]]) -> Fact:
    """Turns the project's own check into a requirement. It runs once for each set of arguments."""
    if isinstance(function, Fact):
        return function
    if not callable(function):
        raise InputError(f"fact takes a function, not {function!r}")
    return Fact(getattr(function, "__name__", "fact"), function)

"""The atoms that no profile describes: variables, programs and the project's own facts."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass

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
    """A variable that is set and not empty."""

    name: str

    def __str__(self) -> str:
        return arguments.call_text("env", [self.name])

    def need(self, evidence: Evidence) -> str:
        return f"the variable {self.name}"

    def is_set(self) -> bool:
        return bool(os.environ.get(self.name))

    def check(self, software: SoftwareChecks) -> tuple[bool, str]:
        value = os.environ.get(self.name)
        state = "set" if value else "not set" if value is None else "empty"
        return bool(value), f"{self.name} is {state}"


def env(name: str) -> Env:
    """A variable that is set and not empty."""
    name = required_text("a variable's name", name)
    if re.search(r"[=$\s]", name):
        raise InputError(f"env takes a variable's name alone, not {name!r}")
    return Env(name)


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
    """One of the project's own checks."""

    name: str
    function: Callable[[], object]

    def __call__(self) -> Fact:
        return self

    def __str__(self) -> str:
        return self.name

    def cost(self) -> Cost:
        return Cost.FACT

    def need(self, evidence: Evidence) -> str:
        return self.name

    def check(self, software: SoftwareChecks) -> tuple[bool, str]:
        return software.once(self.function, self._ask)

    def _ask(self) -> tuple[bool, str]:
        answer = arguments.call_user_code(f"the fact {self.name}", self.function)
        holds, reason = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, "")
        # By name, to take NumPy's bool too. A None from a forgotten `return` must not skip.
        if type(holds).__name__ not in ("bool", "bool_"):
            raise GateError(
                f"the fact {self.name} must return a bool or (bool, reason), not {answer!r}"
            )
        return bool(holds), str(reason or f"{self.name} is {'true' if holds else 'false'}")


def fact(function: Callable[[], bool | tuple[bool, str]]) -> Fact:
    """Turns the project's own check into a requirement. It runs once, and only if needed."""
    if isinstance(function, Fact):
        return function
    if not callable(function):
        raise InputError(f"fact takes a function, not {function!r}")
    return Fact(getattr(function, "__name__", "fact"), function)

"""The session that answers outside pytest: in a script, under unittest, or in a test's child."""

from __future__ import annotations

import atexit
import json
import os
import unittest
from functools import cache
from pathlib import Path
from typing import NoReturn

from .hardware.errors import InputError
from .registry import Registry
from .requirements.logic import Requirement
from .requirements.verdict import Verdict
from .settings import INHERITED_VARIABLE, Given, Settings, look_up
from .testbed import Testbed


class StandaloneSession:
    """Its settings are the HWGATE_ variables, and those of the pytest that began this process."""

    def __init__(self) -> None:
        folder, inherited = json.loads(os.environ.get(INHERITED_VARIABLE, '[".", {}]'))
        settings = Settings({**look_up(), **{name: Given(*one) for name, one in inherited.items()}})
        self._testbed = Testbed(Registry(), settings, Path(folder), lenient="targets" in inherited)
        if problem := self._testbed.missing_framework():
            raise InputError(problem)
        atexit.register(self._testbed.detector.cancel_all_but)

    def read_machine(self) -> Testbed:
        return self._testbed

    def ask(self, value: Requirement | str, required: bool) -> Verdict:
        return self._testbed.answer(self._testbed.requirement(value), self._testbed.evidence())

    def skip(self, reason: str) -> NoReturn:
        __tracebackhide__ = True
        raise unittest.SkipTest(reason)


session = cache(StandaloneSession)

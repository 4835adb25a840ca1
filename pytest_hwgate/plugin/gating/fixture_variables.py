"""Notices a wider fixture that changes a visibility variable after the gates have been judged."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from ...errors import GateError

if TYPE_CHECKING:
    from ...requirements.verdict import Evidence
    from ...testbed import Testbed


class FixtureVariables:
    """The variables that fixtures of class scope or wider have changed, and not yet restored."""

    def __init__(self) -> None:
        self.changes: dict[str, str | None] = {}
        self._fixture_of: dict[str, str] = {}

    def note(self, fixture: str, before: Mapping[str, str], frozen: Mapping[str, str]) -> None:
        """Call it when the fixture's set-up or teardown has ended."""
        for name, _ in before.items() ^ os.environ.items():
            self.changes[name], self._fixture_of[name] = os.environ.get(name), fixture
            if self.changes[name] == frozen.get(name):
                del self.changes[name]

    def check(self, testbed: Testbed, decide: Callable[[Evidence], object]) -> None:
        """Raises GateError if a fixture's change to a mask would have changed a decision."""
        names = testbed.variables_that_count(self.changes) if self.changes else ()
        changed = {name: self.changes[name] for name in names}
        if not changed:
            return
        before, after = (testbed.evidence(one).devices_only() for one in (None, changed))
        if decide(before) != decide(after):
            acts = (
                f"the fixture {self._fixture_of[name]} "
                + (f"unset {name}" if value is None else f"set {name}={value!r}")
                for name, value in changed.items()
            )
            raise GateError(
                f"{' and '.join(acts)}, so this test would get other hardware than its gates were "
                "judged on; set it before collection ends, in the shell or in pytest_configure"
            )

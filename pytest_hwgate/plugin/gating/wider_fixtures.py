"""Gives a fixture that outlives the test notes of its own, during its set-up and its teardown."""

import contextlib
import os
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pytest

from ...errors import GateError
from ..session import CollectionState, Gates
from .notes import Notebook, Notes, Query, SharedQuery, written_code

if TYPE_CHECKING:
    from ...requirements.verdict import Evidence
    from ...testbed import Testbed


class WiderFixtures:
    """Gives each such fixture its own notes, lest it take one test's device for the machine."""

    def __init__(
        self,
        gates: Gates,
        notebook: Notebook,
        collection: CollectionState,
        variables: FixtureVariables,
    ) -> None:
        self._gates, self._notebook = gates, notebook
        self._collection, self._variables = collection, variables

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: Any, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        test, name = self._notebook.current, fixturedef.argname
        if request.scope == "function":
            if test.item:
                test.fixtures.append(fixturedef.func)
            return (yield)
        notes = Notes()
        if _is_made_per_device(test, fixturedef, request):
            notes.verdict = test.verdict
        namesakes = self._notebook.by_fixture[name]
        namesakes.append(notes)
        teardown = contextlib.ExitStack()
        request.addfinalizer(lambda: namesakes.remove(notes))  # Finalizers run in reverse.
        request.addfinalizer(teardown.close)
        had_the_machine = "hardware" in request.fixturenames
        try:
            with self._running(name, notes):
                return (yield)
        finally:
            request.addfinalizer(lambda: teardown.enter_context(self._running(name, notes)))
            # If the fixture raised, pytest may not list it among the test's.
            for query in notes.queries:
                test.add(query)
            got_it = not had_the_machine and "hardware" in request.fixturenames
            if got_it or "hardware" in fixturedef.argnames:
                self._share_its_reading(fixturedef.func)

    @contextlib.contextmanager
    def _running(self, fixture: str, notes: Notes) -> Iterator[None]:
        """Encloses the fixture's own code."""
        self._notebook.hear_children()
        before = dict(os.environ) if self._gates.in_use and self._collection.has_ended else None
        with self._notebook.turned_to(notes):
            try:
                yield
            finally:
                self._notebook.hear_children()
                if before is not None:
                    self._variables.note(fixture, before, self._collection.last_environ)

    def _share_its_reading(self, fixture: Any) -> None:
        """Counts a fixture that takes `hardware` as reading the machine where it is written."""
        is_ours = any(notes.queries for notes in self._notebook.by_fixture.get("hardware", ()))
        if is_ours and (code := written_code(fixture)):
            self._notebook.share(SharedQuery(Query(None), code.co_filename), code.co_firstlineno)


def _is_made_per_device(test: Notes, fixturedef: Any, request: pytest.FixtureRequest) -> bool:
    """Whether pytest sets the fixture up anew for each device of the running test."""
    case = test.needs and test.needs.case
    if not case or case.gates_pick_device:
        return False
    if case.framework:
        value = getattr(request, "param", None)
        return isinstance(value, str) and value == case.id
    return "session_target" in fixturedef.argnames


class FixtureVariables:
    """The variables that fixtures of class scope or wider have changed, and not yet restored."""

    def __init__(self) -> None:
        self.changes: dict[str, str | None] = {}
        self._fixture_of: dict[str, str] = {}

    def note(self, fixture: str, before: Mapping[str, str], frozen: Mapping[str, str]) -> None:
        """Notes what a fixture's set-up or teardown has just changed."""
        for name, _ in before.items() ^ os.environ.items():
            self.changes[name], self._fixture_of[name] = os.environ.get(name), fixture
            if self.changes[name] == frozen.get(name):
                del self.changes[name]

    def check(self, testbed: Testbed, decide: Callable[[Evidence], object]) -> None:
        """Raises GateError if a fixture's change to a mask would have changed a decision."""
        names = testbed.detection.variables_that_count(self.changes) if self.changes else ()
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

"""Gives a fixture that outlives the test notes of its own, during its set-up and its teardown."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from ..session import Session
from .notes import Notes, Query, SharedQuery, written_code


class WiderFixtures:
    """Such a fixture must not take one test's device for the machine."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: Any, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if request.scope == "function":
            if self._session.notebook.current.item:
                self._session.notebook.current.fixtures.append(fixturedef.func)
            return (yield)
        visit = _Visit(self._session, fixturedef.argname)
        test = self._session.notebook.current
        if _takes_the_device(test, fixturedef, request):
            visit.notes.verdict = test.verdict
        namesakes = self._session.notebook.by_fixture[fixturedef.argname]
        namesakes.append(visit.notes)
        request.addfinalizer(lambda: namesakes.remove(visit.notes))  # Finalizers run in reverse.
        request.addfinalizer(visit.end)
        had_the_machine = "hardware" in request.fixturenames
        visit.begin()
        try:
            return (yield)
        finally:
            visit.end()
            request.addfinalizer(visit.begin)
            # If the fixture raised, pytest may not list it among the test's.
            for query in visit.notes.queries:
                test.add(query)
            got_it = not had_the_machine and "hardware" in request.fixturenames
            if got_it or "hardware" in fixturedef.argnames:
                self._share_its_reading(fixturedef.func)

    def _share_its_reading(self, fixture: Any) -> None:
        """A fixture that takes `hardware` reads the machine where that fixture is written."""
        notebook = self._session.notebook
        is_ours = any(notes.queries for notes in notebook.by_fixture.get("hardware", ()))
        if is_ours and (code := written_code(fixture)):
            notebook.share(SharedQuery(Query(None), code.co_filename), code.co_firstlineno)


def _takes_the_device(test: Notes, fixturedef: Any, request: pytest.FixtureRequest) -> bool:
    """Then pytest makes it anew for each device, so it may speak of that one."""
    case = test.needs and test.needs.case
    if not case or case.steers:
        return False
    if case.framework:
        value = getattr(request, "param", None)
        return isinstance(value, str) and value == case.id
    return "session_target" in fixturedef.argnames


class _Visit:
    """The time during which one fixture's own code runs."""

    def __init__(self, session: Session, fixture: str) -> None:
        self._session, self._fixture = session, fixture
        self.notes = Notes()
        self._test = self.notes
        self._environ: dict[str, str] | None = None

    def begin(self) -> None:
        notebook = self._session.notebook
        notebook.hear_children()
        self._test, notebook.current = notebook.current, self.notes
        self._environ = dict(os.environ) if self._session.in_use else None

    def end(self) -> None:
        session = self._session
        session.notebook.hear_children()
        session.notebook.current = self._test
        if self._environ is not None and session.environ is not None:
            session.fixture_variables.note(self._fixture, self._environ, session.environ)

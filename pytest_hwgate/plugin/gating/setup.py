"""Judges each test at set-up, on the marks that it has then: it runs, skips or errors."""

from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING

import pytest

from ...errors import GateError
from ..pytest_internals import read_xfail_marks_again
from ..session import Gates, LazyTestbed
from .notes import NOTES, Notebook, Notes, Query, variable_queries
from .report_labels import gate_failure, gated, is_flagged
from .wider_fixtures import FixtureVariables

if TYPE_CHECKING:
    from ..modes.leases import Leases
    from .needs import Decision, Needs


class Setup:
    """The hooks that run for every test."""

    def __init__(
        self,
        testbed: LazyTestbed,
        gates: Gates,
        notebook: Notebook,
        fixture_variables: FixtureVariables,
        leases: Callable[[], Leases],
    ) -> None:
        self._testbed, self._gates, self._notebook = testbed, gates, notebook
        self._fixture_variables, self._leases = fixture_variables, leases
        self._decisions: dict[Needs, tuple[Decision, tuple[Query, ...]]] = {}
        self._running: list[pytest.Item] = []

    def keep_from_other_runners(self, items: Iterable[pytest.Item]) -> None:
        """Takes unmet tests from pytest-asyncio-cooperative, which would run them before set-up."""
        for item in items:
            marks = [mark for mark in item.own_markers if mark.name != "asyncio_cooperative"]
            if len(marks) < len(item.own_markers) and (needs := self._gates.needs_of(item)):
                decision, _ = self._decisions.get(needs) or self._decide(needs)
                if not decision.runs_the_body():
                    item.own_markers[:] = marks

    @pytest.hookimpl(wrapper=True, specname="pytest_runtest_setup")
    def pytest_runtest_setup_around(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        notes = self._notebook.current = item.stash[NOTES] = Notes(item)
        self._running.append(item)
        try:
            result = yield
        except pytest.xfail.Exception as error:
            not_run = error
        else:
            self._check_fixture_variables(item, notes.needs)
            return result
        if not notes.is_judged:  # As with skipif, a gate wins over xfail(run=False).
            self.pytest_runtest_setup(item)
        raise not_run

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Judges the gates, after pytest's own skip marks and before any fixture."""
        __tracebackhide__ = True
        notes = item.stash[NOTES]
        notes.is_judged = True
        notes.needs = needs = self._gates.needs_of(item)
        if needs is None:
            return
        self._lease_if_exclusive(item, needs)
        decision, notes.variables = self._decisions.get(needs) or self._decide(needs)
        if decision.outcome == "skip":
            self._check_fixture_variables(item, needs)
        _apply(decision, item)
        notes.verdict, notes.has_xfail = decision.verdict, bool(decision.xfail)
        if decision.xfail:
            read_xfail_marks_again(item)

    def _lease_if_exclusive(self, item: pytest.Item, needs: Needs | None) -> None:
        """Takes the lease of a test that may have got `hw_exclusive` only after collection."""
        __tracebackhide__ = True
        if needs and needs.exclusive:
            self._leases().cover(item)

    def _decide(self, needs: Needs) -> tuple[Decision, tuple[Query, ...]]:
        """The decision, and the answers that the variables in the gates have now."""
        with self._notebook.turned_to(self._notebook.idle):  # For what a fact asks.
            decided = needs.decide_now(self._testbed()), variable_queries(needs.declared)
        if not needs.reads_free_memory():
            self._decisions[needs] = decided
        return decided

    def _check_fixture_variables(self, item: pytest.Item, needs: Needs | None) -> None:
        __tracebackhide__ = True
        variables = self._fixture_variables
        if needs is None or not variables.changes:
            return None
        try:
            return variables.check(
                self._testbed(), lambda on: needs.decide(on).outcome_and_models()
            )
        except GateError as error:
            reason = str(error)
        raise gate_failure(reason)

    @pytest.hookimpl(wrapper=True, trylast=True)  # Inside pytest's, which reads xfail marks last.
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        __tracebackhide__ = True
        mark = self._add_late_xfail(item)
        self._lease_if_exclusive(item, item.stash[NOTES].needs)
        if (
            mark
            and mark.kwargs.get("run") is False
            and not item.config.getoption("runxfail", False)
        ):
            pytest.xfail(f"[NOTRUN] {mark.kwargs['reason']}")
        try:
            return (yield)
        finally:
            self._add_late_xfail(item)

    def _add_late_xfail(self, item: pytest.Item) -> pytest.MarkDecorator | None:
        """Applies an xfail_hw that a fixture or the test itself has added."""
        __tracebackhide__ = True
        notes, needs = item.stash[NOTES], self._gates.needs_of(item)
        judged, notes.needs = notes.needs, needs
        if needs is None or needs is judged or notes.has_xfail:
            return None
        decision = needs.decide_xfails(notes.verdict, self._testbed().evidence())
        _apply(decision, item)
        notes.has_xfail = bool(decision.xfail)
        return decision.xfail

    def pytest_runtest_logfinish(self) -> None:
        self._notebook.current = self._notebook.idle
        while self._running:  # Its reports are made, and a large suite's notes would add up.
            stash = self._running.pop().stash
            if NOTES in stash:
                del stash[NOTES]


def _apply(decision: Decision, item: pytest.Item) -> None:
    if decision.outcome == "skip":
        raise gated(pytest.skip.Exception(decision.reason), by_marker=True)
    if decision.outcome == "error":
        if is_flagged(item, "skip"):
            pytest.skip("skipped by unittest")
        raise gate_failure(decision.reason)
    if decision.xfail:
        item.add_marker(decision.xfail)

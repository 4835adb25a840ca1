"""--hw-fleet: collects once, runs nothing, and says what each profile would run."""

from __future__ import annotations

from functools import partial
from typing import Any

import pytest

from ...errors import InputError
from ...reports.fleet import Forecaster, advice, plan_fleet
from ...reports.merged import coverage_report
from ...reports.record import Test
from ...reports.terminal import terminal_text
from ...requirements.verdict import Evidence
from ..gating.needs import Needs
from ..recording.collected_tests import Entries, collector_entry, collector_requirement, forecaster
from ..session import Session


class Fleet:
    """Takes the place of the run."""

    def __init__(self, session: Session, entries: Entries) -> None:
        if session.config.getoption("hw_json"):
            raise InputError("--hw-fleet runs nothing, so there is no record for --hw-json")
        self._session, self._entries = session, entries
        self._text = ""
        session.config.option.dist = "no"  # An -n in addopts would start workers for nothing.

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.testsfailed and not session.config.getoption("continue_on_collection_errors"):
            return None  # pytest stops for the collection errors.
        tests: list[tuple[Test, Forecaster]] = [
            (self._entries.entry_of(item), forecaster(item, needs))
            for item in session.items
            if (needs := self._session.needs_of(item))
        ]
        for collector, collect_report in self._session.uncollected:
            module, needs = (
                collector_entry(collector, collect_report),
                Needs(collector_requirement(collector)),
            )
            tests.append((module, partial(_forecast_unread, needs, module.result.reason)))
        fleet = self._session.testbed().fleet_evidence()
        coverage = plan_fleet(tests, fleet)
        assumption = "only hardware is judged: modules, programs, variables and facts are assumed"
        report = coverage_report(coverage, [*advice(tests, coverage, fleet[0]), assumption])
        self._text = terminal_text(report, verbose=session.config.getoption("verbose", 0) > 0)
        session.testsfailed += len(coverage.with_status("nowhere"))
        session.testscollected += len(self._session.uncollected)
        return True

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._text:
            terminalreporter.write_sep("=", "fleet plan (simulated)")
            for line in self._text.split("\n"):  # Where it cannot encode, pytest escapes "\n" too.
                terminalreporter.write_line(line)


def _forecast_unread(module: Needs, cause: str, evidence: Evidence) -> tuple[str, str]:
    """Its tests may have gates of their own, so meeting the module's is not coverage."""
    outcome, reason = module.forecast(evidence)
    if outcome in ("would_run", "unjudged"):
        return "unjudged", f"it cannot be collected on this machine: {cause}"
    return outcome, reason

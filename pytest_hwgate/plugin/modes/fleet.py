"""--hw-fleet: collects once, runs nothing, and says what each profile would run."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import pytest

from ...errors import InputError
from ...profiles import profile_names, simulate
from ...reports.coverage import Coverage, Policy
from ...reports.layout import cut
from ...reports.merged import coverage_report
from ...reports.record import Record, RecordedMachine, Result, Test
from ...reports.rendering import terminal_text
from ...requirements.verdict import Evidence
from ...testbed import Testbed
from ..gating.needs import Needs
from ..recording.collected_tests import (
    CollectedTests,
    Forecaster,
    collector_entry,
    collector_requirement,
    forecaster,
)
from ..session import CollectionState, Gates


class Fleet:
    """Prints the plan in place of running the tests."""

    def __init__(
        self,
        config: pytest.Config,
        testbed: Testbed,
        gates: Gates,
        collection: CollectionState,
        tests: CollectedTests,
    ) -> None:
        if config.getoption("hw_json"):
            raise InputError("--hw-fleet runs nothing, so there is no record for --hw-json")
        self._testbed, self._gates, self._collection = testbed, gates, collection
        self._tests = tests
        self._text = ""
        config.option.dist = "no"  # An -n in addopts would start workers for nothing.

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.testsfailed and not session.config.getoption("continue_on_collection_errors"):
            return None  # pytest stops for the collection errors.
        tests: list[tuple[Test, Forecaster]] = [
            (self._tests.test_of(item), forecaster(item, needs))
            for item in session.items
            if (needs := self._gates.needs_of(item))
        ]
        for collector, collect_report in self._collection.uncollected:
            module, needs = (
                collector_entry(collector, collect_report),
                Needs(collector_requirement(collector)),
            )
            tests.append((module, partial(_forecast_unread, needs, module.result.reason)))
        fleet = self._testbed.fleet_evidence()
        coverage = plan_fleet(tests, fleet)
        assumption = "only hardware is judged: modules, programs, variables and facts are assumed"
        report = coverage_report(coverage, [*advice(tests, coverage, fleet[0]), assumption])
        self._text = terminal_text(report, verbose=session.config.getoption("verbose", 0) > 0)
        session.testsfailed += len(coverage.with_status("nowhere"))
        session.testscollected += len(self._collection.uncollected)
        return True

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._text:
            terminalreporter.write_sep("=", "fleet plan (simulated)")
            for line in self._text.split("\n"):  # Where it cannot encode, pytest escapes "\n" too.
                terminalreporter.write_line(line)


def _forecast_unread(module: Needs, cause: str, evidence: Evidence) -> tuple[str, str]:
    """The forecast for an uncollected module: at best unjudged, as its tests may have gates."""
    outcome, reason = module.forecast(evidence)
    if outcome in ("would_run", "unjudged"):
        return "unjudged", f"it cannot be collected on this machine: {cause}"
    return outcome, reason


type Tests = Sequence[tuple[Test, Forecaster]]

_MOST_ADVICE = 5


def plan_fleet(tests: Tests, fleet: Sequence[Evidence]) -> Coverage:
    return Coverage((_forecast(tests, evidence) for evidence in fleet), Policy(), planned=True)


def _forecast(tests: Tests, evidence: Evidence) -> Record:
    @cache
    def forecast(result: Result, ask: Forecaster) -> Result:
        outcome, reason = ask(evidence)
        return result._replace(outcome=outcome, reason=reason)

    entries = [test._replace(result=forecast(test.result, ask)) for test, ask in tests]
    machine = evidence.machine
    return Record([RecordedMachine(machine.found)], entries, name=str(machine.simulated))


def advice(tests: Tests, coverage: Coverage, template: Evidence) -> Sequence[str]:
    """Which built-in profiles would close the most gaps."""
    nowhere = {row.test.id for row in coverage.with_status("nowhere")}
    stranded = Counter(ask for test, ask in tests if test.id in nowhere)
    if not stranded:
        return []
    gains = {}
    for name in (*profile_names(template.machine.kinds), "h100:8"):
        evidence = template._replace(machine=simulate(name, template.machine))
        gains[name] = sum(
            count for ask, count in stranded.items() if ask(evidence)[0] == "would_run"
        )
    if gains["h100:8"] == gains["h100"]:
        del gains["h100:8"]
    lines = [
        f"adding {name} would run {gain:,} more"
        for name, gain in sorted(gains.items(), key=lambda entry: -entry[1])
        if gain
    ]
    return cut(lines, _MOST_ADVICE, "profile") or ["no built-in profile would run any of them"]

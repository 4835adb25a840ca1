"""Judges one collection against several profiles."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from ..profiles import profile_names
from ..requirements.verdict import Evidence
from ..simulation import simulate
from .coverage import Coverage, Policy
from .layout import cut
from .record import Record, RecordedMachine, Result, Test

# Gives a test's outcome and reason. Tests with the same gates share one.
Forecaster = Callable[[Evidence], tuple[str, str]]
Tests = Sequence[tuple[Test, Forecaster]]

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

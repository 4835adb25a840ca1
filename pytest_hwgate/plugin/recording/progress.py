"""Works out a test's result from pytest's reports on it."""

import json
from functools import lru_cache

import pytest

from ...reports.record import Question, Result

# Most tests of a suite take the same steps, and so end with one result between them.
changed = lru_cache(maxsize=1024)(Result._replace)


@lru_cache(maxsize=1024)
def with_details(
    result: Result,
    requirement: str,
    declared: str,
    devices: str,
    model: str,
    questions: str,
    doubt: str,
) -> Result:
    """Adds what only the process that ran the test can know."""
    return result._replace(
        requirement=requirement,
        declared=declared,
        devices=tuple(devices.splitlines()),
        model=model,
        questions=frozenset(map(Question._make, json.loads(questions))),
        doubt=result.doubt or doubt,
    )


class Progress:
    """One run of a test: its result so far, and what later reports need to know."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self._body_started = False
        self._subtests: dict[str, int] = {}

    def begin(self, machine: int | None) -> None:
        """Starts an attempt. An earlier one leaves its doubt and its questions."""
        machine = self.result.machine if machine is None else machine
        self.result = changed(
            self.result, outcome="not_run", reason="", by_gate=False, machine=machine
        )
        self._body_started, self._subtests = False, {}

    def add(self, report: pytest.TestReport) -> None:
        if details := getattr(report, "hwgate_details", None):
            self.result = with_details(self.result, *details[:-1])
        if last := getattr(report, "hwgate_last_questions", None):
            known = self.result.questions
            earlier = {question._replace(required=False) for question in known}
            new = set(map(Question._make, last)) - earlier
            self.result = self.result._replace(questions=known | new)
        if report.outcome not in ("passed", "failed", "skipped"):
            self._doubt("it had to be rerun")
        elif hasattr(report, "context"):
            self._add_subtest(report)
        elif report.when == "setup" and report.passed:
            self._body_started = True
        elif report.when in ("setup", "call"):
            self._conclude(report)
        elif report.failed and self.result.is_waiting:  # Its process died.
            outcome, reason = ("failed", "") if self._body_started else ("error", _reason(report))
            self.result = self.result._replace(outcome=outcome, reason=reason)
        elif report.failed:
            self.result = self.result._replace(teardown_failed=True)
            self._doubt("something failed after its body")

    def _add_subtest(self, report: pytest.TestReport) -> None:
        outcome = "xfailed" if report.skipped and hasattr(report, "wasxfail") else report.outcome
        self._subtests[outcome] = self._subtests.get(outcome, 0) + 1
        if outcome == "skipped" and hasattr(report, "hwgate_gated"):
            self._explain(self.result.outcome, report)
        elif report.skipped:
            self._doubt("a subtest was skipped or xfailed")

    def _conclude(self, report: pytest.TestReport) -> None:
        """Sets the outcome. A test whose body ran keeps the reason for which a subtest skipped."""
        subtests = self._subtests
        outcome: str = report.outcome
        if hasattr(report, "wasxfail") and report.when != "call":
            reason = f"expected to fail: {report.wasxfail}"
            self.result = self.result._replace(outcome="not_run", reason=reason)
            return
        if hasattr(report, "wasxfail"):
            outcome = "xfailed" if report.skipped else "xpassed"
        elif report.when == "call" and "failed" in subtests:
            outcome = "failed"
        elif report.skipped:
            self._explain(outcome, report)
        elif report.when != "call" or (report.failed and hasattr(report, "hwgate_gated")):
            self._explain(outcome := "error", report)
        elif report.passed and set(subtests) == {"skipped"}:
            outcome = "skipped"
        counts = [f"{subtests[name]} {name}" for name in sorted(subtests)] if subtests else ()
        self.result = changed(self.result, outcome=outcome, subtests=", ".join(counts))

    def _explain(self, outcome: str, report: pytest.TestReport) -> None:
        by_gate = hasattr(report, "hwgate_gated")
        self.result = changed(self.result, outcome=outcome, reason=_reason(report), by_gate=by_gate)

    def _doubt(self, why: str) -> None:
        self.result = self.result._replace(doubt=self.result.doubt or why)


def _reason(report: pytest.TestReport) -> str:
    """The reason to save. A report lacks our details if the test's process died."""
    if details := getattr(report, "hwgate_details", None):
        return str(details[-1])
    return report.longrepr.partition("\n")[0] if isinstance(report.longrepr, str) else ""

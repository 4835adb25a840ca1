"""What a test needs, and the decision that follows from it: run, skip or error."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import pytest

from ...errors import GateError
from ...requirements.device_cases import DeviceCase
from ...requirements.logic import NO_REQUIREMENT, Cost, Requirement, all_of, both
from ...requirements.verdict import Evidence, Outcome, Verdict
from ...testbed import Testbed


class Decision(NamedTuple):
    """What happens to a test at set-up."""

    outcome: Outcome
    reason: str = ""
    verdict: Verdict | None = None  # For a test that runs.
    xfail: pytest.MarkDecorator | None = None

    def runs_the_body(self) -> bool:
        return self.outcome == "run" and (not self.xfail or self.xfail.kwargs.get("run", True))

    def essence(self) -> object:
        """Equal for two machines on which the test would fare alike."""
        return self.outcome, self.verdict and self.verdict.essence(), id(self.xfail)


@dataclass(frozen=True, eq=False)
class Needs:
    """All that a test's marks and parameters say. Tests that say the same share one."""

    requirement: Requirement = NO_REQUIREMENT
    # From hw.require at module level. The machine meets it, or the test would not exist.
    inherited: Requirement = NO_REQUIREMENT
    case: DeviceCase | None = None  # The one whose device the requirement speaks of.
    cases: tuple[DeviceCase, ...] = ()  # Every device parameter, that one included.
    xfails: tuple[tuple[Requirement, pytest.MarkDecorator], ...] = ()
    exclusive: bool = False
    impossible: bool = False  # The gates admit this device case on no machine.
    mistake: str = ""
    implied_marks: tuple[pytest.MarkDecorator, ...] = ()
    declared: Requirement = NO_REQUIREMENT  # For reports: both requirements, and the cases' kinds.

    def text(self, *more: Requirement) -> str:
        """The requirement in reports; empty for a test that is not gated."""
        return "(malformed)" if self.mistake else str(all_of([self.declared, *more]).canonical())

    def judge(self, evidence: Evidence) -> Verdict:
        """Raises GateError on a fault."""
        if self.mistake:
            raise GateError(self.mistake)
        others = [one.judge(NO_REQUIREMENT, evidence) for one in self.cases if one is not self.case]
        if any(verdict.status == "unmet" for verdict in others):
            return both(others)
        if self.case:
            return both([self.case.judge(self.requirement, evidence), *others])
        return both([self.requirement.judge(evidence), *others])._replace(target=None)

    def decide(self, evidence: Evidence) -> Decision:
        try:
            verdict = self.judge(evidence)
        except GateError as error:
            return Decision("error", str(error))
        if verdict.status != "met":
            return _refusal(verdict, evidence)
        return self.decide_xfails(verdict, evidence)

    def decide_now(self, testbed: Testbed) -> Decision:
        """For a test that is about to start, which may wait for free memory."""
        try:
            return self.decide(testbed.evidence_for_a_gate(self.requirement, self.judge))
        except GateError as error:
            return Decision("error", str(error))

    def decide_xfails(self, admitted: Verdict | None, evidence: Evidence) -> Decision:
        """A condition that cannot be judged is a fault too: the test may be one that hangs."""
        if self.mistake:
            return Decision("error", self.mistake)
        evidence = evidence.on_device_of(admitted)
        for condition, mark in self.xfails:
            try:
                verdict = condition.judge(evidence)
            except GateError as error:
                return Decision("error", str(error))
            if verdict.status == "broken":
                return _refusal(verdict._replace(note="xfail_hw cannot be judged"), evidence)
            if verdict.status == "met" and not verdict.assumed:
                return Decision("run", verdict=admitted, xfail=mark)
        return Decision("run", verdict=admitted)

    def forecast(self, evidence: Evidence) -> tuple[str, str]:
        """The outcome and reason to expect, also on a machine that would not collect the test."""
        decision = self.decide(evidence)
        if decision.outcome != "error" and self.inherited is not NO_REQUIREMENT:
            on_import = Needs(self.inherited).decide(evidence)
            decision = decision if on_import.outcome == "run" else on_import
        if decision.outcome != "run":
            return f"would_{decision.outcome}", decision.reason.partition("\n")[0]
        if decision.xfail and not decision.runs_the_body():
            return "would_skip", f"expected to fail, and not run: {decision.xfail.kwargs['reason']}"
        described = evidence._replace(assumed_kinds=frozenset())
        if evidence.assumed_kinds and self.forecast(described)[0] != "would_run":
            return "unjudged", ""  # It depends on a kind that no profile describes.
        return "would_run", ""

    def is_ruled_out(self, evidence: Evidence) -> bool:
        try:
            return self.judge(evidence).status in ("unmet", "unreported")
        except GateError:
            return False  # It stays, to show the error.

    def kinds_to_probe(self, testbed: Testbed) -> set[str]:
        evidence = testbed.evidence()
        kinds = {kind for case in self.cases for kind in case.kinds_to_probe(evidence)}
        for requirement in self._requirements():
            kinds |= testbed.kinds_to_probe(requirement, in_case=bool(self.case))
        return set() if self.mistake else kinds

    def reads_free_memory(self) -> bool:
        """That is the one figure which is read anew for each test."""
        return any(requirement.cost() is Cost.FREE_MEMORY for requirement in self._requirements())

    def _requirements(self) -> list[Requirement]:
        return [self.requirement, *(condition for condition, _ in self.xfails)]


def _refusal(verdict: Verdict, evidence: Evidence) -> Decision:
    if evidence.outcome(verdict) == "skip":
        return Decision("skip", verdict.reason())
    return Decision("error", f"{verdict.reason()} (--hw-broken=skip makes this a skip)")

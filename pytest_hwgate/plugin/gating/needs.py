"""What a test needs, and the decision that follows from it: run, skip or error."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pytest

from ...errors import GateError, InputError, unknown_name
from ...hardware.kind import Kinds
from ...hardware.machine import Machine
from ...hardware.target_list import TargetSpec
from ...names import TARGET_FIXTURES
from ...requirements.device_cases import (
    DeviceCase,
    OnTargets,
    device_atoms,
    implied_marks,
    kinds_to_probe,
    may_run_on,
)
from ...requirements.devices import DeviceAtom
from ...requirements.logic import NO_REQUIREMENT, Cost, Requirement, all_of, any_of, both
from ...requirements.run_device import judge_without_a_case
from ...requirements.verdict import Evidence, Outcome, Verdict
from ...testbed import Testbed
from .markers import Markers


class Decision(NamedTuple):
    """What happens to a test at set-up."""

    outcome: Outcome
    reason: str = ""
    verdict: Verdict | None = None  # For a test that runs.
    xfail: pytest.MarkDecorator | None = None

    def runs_the_body(self) -> bool:
        return self.outcome == "run" and (not self.xfail or self.xfail.kwargs.get("run", True))

    def outcome_and_models(self) -> object:
        """Equal for two machines on which the test would fare alike."""
        return self.outcome, self.verdict and self.verdict.status_and_models(), id(self.xfail)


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
        """The verdict on the gates and the device cases together. Raises GateError on a fault."""
        if self.mistake:
            raise GateError(self.mistake)
        others = [one.judge(NO_REQUIREMENT, evidence) for one in self.cases if one is not self.case]
        if evidence.run_device:
            # A module is collected if either the machine or the run's device meets its call.
            if not self.cases:
                whole = all_of([self.inherited, self.requirement])
                return judge_without_a_case(whole, evidence)._replace(target=None)
            others.append(self.inherited.judge(evidence)._replace(devices=()))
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
        """Decides for a test that is about to start, waiting for free memory if need be."""
        try:
            return self.decide(testbed.evidence_for_a_gate(self.requirement, self.judge))
        except GateError as error:
            return Decision("error", str(error))

    def for_questions(self, evidence: Evidence, admitted: Verdict | None) -> Evidence:
        """What the test's further questions speak of, once this verdict has let it run."""
        return (evidence.off_device() if self.cases else evidence).on_device_of(admitted)

    def decide_xfails(self, admitted: Verdict | None, evidence: Evidence) -> Decision:
        """Finds the xfail that applies. An unjudged one is an error, as the test may hang."""
        if self.mistake:
            return Decision("error", self.mistake)
        evidence = self.for_questions(evidence, admitted)
        for condition, mark in self.xfails:
            try:
                verdict = judge_without_a_case(condition, evidence)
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
        is_judged = evidence.run_device or self.inherited is NO_REQUIREMENT
        if decision.outcome != "error" and not is_judged:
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
            verdict = self.judge(evidence)
        except GateError:
            return False  # It stays, to show the error.
        return verdict.status != "met" and not verdict.is_fault()

    def kinds_to_probe(self, testbed: Testbed) -> set[str]:
        evidence = testbed.evidence()
        kinds = {kind for case in self.cases for kind in case.kinds_to_probe(evidence)}
        in_case = bool(self.case or (evidence.run_device and not self.cases))
        for requirement in self._requirements():
            kinds |= kinds_to_probe(requirement, testbed.machine, in_case)
        return set() if self.mistake else kinds

    def reads_free_memory(self) -> bool:
        """Whether a gate asks for free memory, so that its decision cannot be reused."""
        return any(requirement.cost() is Cost.FREE_MEMORY for requirement in self._requirements())

    def _requirements(self) -> list[Requirement]:
        return [self.requirement, *(condition for condition, _ in self.xfails)]


def _refusal(verdict: Verdict, evidence: Evidence) -> Decision:
    if evidence.outcome(verdict) == "skip":
        return Decision("skip", verdict.reason())
    return Decision("error", f"{verdict.reason()} (--hw-broken=skip makes this a skip)")


def parameter_cases(
    item: pytest.Item, params: Mapping[str, object], testbed: Testbed
) -> tuple[DeviceCase, ...]:
    """The cases behind our `target` and `session_target`, in that order."""
    return tuple(
        case_of(params[name], testbed, gates_pick_device=name == "target")
        for name, companion in TARGET_FIXTURES.items()
        if name in params and companion in getattr(item, "fixturenames", ())
    )


def case_of(value: object, testbed: Testbed, gates_pick_device: bool) -> DeviceCase:
    if isinstance(value, DeviceCase):
        return value
    try:  # The project parametrized our fixture itself, with indirect=True.
        given = TargetSpec.parse(value, testbed.kinds)
    except InputError as error:
        return DeviceCase("none", mistake=f"malformed target: {error}")
    spec = testbed.machine.targets.confine(given)[0]
    return DeviceCase(
        str(given), (spec,), str(given), named=True, gates_pick_device=gates_pick_device
    )


def _torch_case(name: str, named: bool, testbed: Testbed) -> DeviceCase:
    try:
        specs = testbed.torch_specs(name)
    except GateError as error:
        return DeviceCase(name, mistake=str(error))
    if not specs:
        known = dict.fromkeys(filter(None, (kind.torch_name() for kind in testbed.kinds.values())))
        return DeviceCase(name, mistake=str(unknown_name("PyTorch device", name, known)))
    return DeviceCase(name, specs, name, named, gates_pick_device=False, framework="torch")


def needs_from(
    markers: Markers,
    parameters: Sequence[DeviceCase],
    inherited: Requirement,
    testbed: Testbed,
    may_imply: Container[str],
) -> Needs:
    kinds, requirement = testbed.kinds, all_of(markers.requirements)
    given = [*parameters, *(_torch_case(*device, testbed) for device in markers.torch_devices)]
    cases = [case.narrowed(markers.allows) for case in given]
    impossible = not all(case.specs for case in cases)
    own = None
    # With several device parameters, the gates speak of `target`, or else of the machine.
    if cases and (len(cases) == 1 or cases[0].gates_pick_device):
        possible = cases[0].narrowed(lambda spec: may_run_on(spec, requirement, kinds))
        impossible = impossible or not possible.specs
        own = cases[0] = possible if possible.specs else cases[0]

    implied = implied_marks(
        all_of([inherited, NO_REQUIREMENT if own else requirement]), None, kinds
    )
    devices = []
    for case, whole in zip(cases, given, strict=True):
        # A case that the markers leave out still says what it would have run on.
        if alternatives := case.specs or whole.specs:
            gates = requirement if case is own else NO_REQUIREMENT
            implied |= set.intersection(*(implied_marks(gates, one, kinds) for one in alternatives))
            devices.append(_any_device_of(alternatives, kinds))
    known_failures = [
        (_any_device_of(failing, kinds), mark)
        for named, mark in markers.failing_kinds
        if own and (failing := [s for s in own.specs if any(one.covers(s) for one in named)])
    ]
    mistakes = [
        *markers.mistakes,
        *(case.mistake for case in cases),
        _no_case(own, markers, testbed),
    ]
    return Needs(
        requirement=all_of([requirement, *_naming(own, inherited, testbed.machine)]),
        inherited=inherited,
        case=own,
        cases=tuple(cases),
        xfails=(*markers.xfails, *known_failures),
        exclusive=markers.exclusive,
        impossible=impossible,
        mistake="\n".join(dict.fromkeys(filter(None, mistakes))),
        implied_marks=tuple(getattr(pytest.mark, n) for n in sorted(implied) if n in may_imply),
        declared=all_of([*devices, inherited, requirement]),
    )


def _any_device_of(specs: Sequence[TargetSpec], kinds: Kinds) -> Requirement:
    return any_of(DeviceAtom.of(kinds[spec.kind]) for spec in specs)


def _no_case(own: DeviceCase | None, markers: Markers, testbed: Testbed) -> str:
    """The mistake, if no case of `session_target` could run the test on any machine."""
    targets, requirement = testbed.machine.targets, all_of(markers.requirements)
    if own is None or own.gates_pick_device or own.framework or own.named or targets.source:
        return ""
    if any(
        may_run_on(s, requirement, testbed.kinds) for s in filter(markers.allows, targets.specs)
    ):
        return ""
    return "no case of session_target could run this test; list its kind in hwgate_targets"


def _naming(case: DeviceCase | None, inherited: Requirement, machine: Machine) -> list[Requirement]:
    """The parts of a module's `hw.require` that name the case's kind, and so bind its device."""

    def for_kind(kind: str, part: Requirement) -> Requirement:
        return OnTargets(part, lambda target: target.kind == kind, holds_elsewhere=True)

    return [
        for_kind(kind, part)
        for part in inherited.conjuncts()
        for kind in (case.kinds() if case else ())
        if any(kind in atom.kinds_to_search(machine, False) for atom in device_atoms(part))
    ]

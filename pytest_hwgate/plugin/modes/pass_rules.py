"""The passes in other runners' records, and the rules by which one counts on this machine."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import pytest

from ...errors import GateError, InputError
from ...reports.record import VERSION, Question, Record, Result, SharedQuestion, Test
from ...requirements.verdict import Evidence
from ...testbed import Testbed
from ..gating.needs import Decision, Needs
from ..gating.notes import SharedQuery
from ..recording.details import UNGATED, device_types, received_model
from ..session import Gates

_ADVICE = "; make it a gate or a function-scoped fixture"


class PassRules:
    """Each method gives the first rule that a pass breaks, in words, or nothing."""

    def __init__(
        self,
        config: pytest.Config,
        testbed: Testbed,
        gates: Gates,
        is_preview: bool,
        asked_here: Mapping[SharedQuestion, SharedQuery],
        functions: Mapping[str, Sequence[Test]],
    ) -> None:
        self._needs_of, self._testbed = gates.needs_of, testbed
        self._evidence = self._testbed.evidence()
        if is_preview:
            self._evidence = self._evidence.devices_only()
        # A hw.require that is met only here lets new tests in, and changes no other.
        self._asked_here = [
            question
            for question, (query, *_) in asked_here.items()
            if not (query.required and query.is_met)
        ]
        self._functions, self._backend = functions, testbed.describe_run_device()[0]
        self._any_is_a_prerequisite = _marks_every_test_as_a_dependency(config)
        self._decide = cache(
            lambda needs: Decision("run") if needs is UNGATED else needs.decide(self._evidence)
        )
        self._of_result, self._of_cases = cache(self._result_doubt), cache(self._cases_doubt)
        self._by_file = cache(self._shared_doubts)

    def weigh(self, item: pytest.Item, function: str, passes: Sequence[Pass]) -> tuple[str, str]:
        """The first record whose pass leaves no doubt, or else the doubt about the last."""
        if self._any_is_a_prerequisite or item.get_closest_marker("dependency"):
            return "", "another test may depend on it"
        needs, file = self._needs_of(item) or UNGATED, item.nodeid.partition("::")[0]
        for witness, result in passes:
            doubt = self._of_result(needs, witness, result) or self._of_cases(function, witness)
            if not doubt:
                shared = self._by_file(witness)
                doubt = shared.get("") or shared.get(file, "")
            if not doubt:
                return witness.name, ""
        return "", doubt

    def _result_doubt(self, needs: Needs, witness: Witness, there: Result) -> str:
        if needs.text() != there.declared:
            return "its requirement has changed"
        if needs.xfails:
            return "it has an xfail_hw"
        decision = self._decide(needs)
        if decision.outcome == "error":
            return "its gates cannot be judged here"
        if not needs.cases and not self._has_the_same_accelerators(witness, there.machine):
            return "that machine has other kinds of accelerator"
        if not needs.cases and self._backend != witness.machines[there.machine].backend:
            return "the run's device is another backend there"
        if device_types(decision.verdict) != there.devices:
            return "its device here is of another kind or type"
        if received_model(needs, decision.verdict) != there.model:
            return "it receives a Target of another model"
        own, whole = (needs.for_questions(self._evidence, one) for one in (decision.verdict, None))
        for question in sorted(there.questions):
            if how := self._difference(question, own if question.on_device else whole):
                return f"it depends on {question.text}, which {how}"
        return ""

    def _has_the_same_accelerators(self, witness: Witness, number: int) -> bool:
        machine, there = self._testbed.machine, witness.machines[number].runtimes
        kinds = [k.name for k in machine.kinds.values() if k.accelerator or k.always_gpu]
        self._testbed.detection.start({*kinds} & {*machine.targets.kinds})
        for kind in kinds:
            runtimes = [machine.runtime(kind), *([there[kind]] if kind in there else [])]
            types = [{device.type for device in runtime.devices} for runtime in runtimes]
            if types[0] != set().union(*types[1:]) or any(r.state == "broken" for r in runtimes):
                return False
        return True

    def _cases_doubt(self, function: str, witness: Witness) -> str:
        """Objects if the function has other cases here: dtype0 may then be another value."""
        here, there = self._functions[function], witness.functions.get(function, ())
        is_known = {test.id for test in here} <= {test.id for test in there}
        values = [{test.family or test.id for test in tests} for tests in (here, there)]
        return "" if is_known and values[0] == values[1] else "its function has other cases here"

    def _shared_doubts(self, witness: Witness) -> dict[str, str]:
        """The doubts from shared questions, by the test file that they keep, or "" for all."""
        doubts: dict[str, str] = {}
        known = {(one.question.text, one.question.answer, one.file) for one in witness.shared}
        new = [
            one
            for one in self._asked_here
            if known.isdisjoint((*one.question[:2], file) for file in (one.file, ""))
        ]
        for shared in (*witness.shared, *new):
            if shared.file not in doubts:
                how = self._difference(shared.question, self._evidence_for(shared.device))
                if how := how or ("was not asked there" if shared in new else ""):
                    text = shared.question.text
                    doubts[shared.file] = f"{shared.at} depends on {text}, which {how}{_ADVICE}"
        return doubts

    def _evidence_for(self, device: str) -> Evidence | None:
        """Evidence about the device of this name; None if this machine has none."""
        if not device:
            return self._evidence
        kind, machine = device.partition(":")[0], self._evidence.machine
        devices = machine.runtime(kind).devices if kind in machine.kinds else ()
        return next((self._evidence.on(one, one) for one in devices if str(one) == device), None)

    def _difference(self, question: Question, evidence: Evidence | None) -> str:
        if not question.repeatable:
            return "cannot be repeated"
        with contextlib.suppress(GateError, InputError):
            requirement = self._testbed.vocabulary.requirement(question.text)
            verdict = self._testbed.answer(requirement, evidence) if evidence else None
            if verdict and (verdict.status == "met") == question.answer:
                return ""
        return "has another answer here"


def _marks_every_test_as_a_dependency(config: pytest.Config) -> bool:
    try:
        return str(config.getini("automark_dependency")).lower() in ("1", "yes", "true", "on")
    except ValueError:  # pytest-dependency is not installed.
        return False


_DID_NOT_START = ("skipped", "deselected", "would_run", "would_skip", "would_error")


class Witness:
    """A record whose passes may count, with what the rules ask of it as a whole."""

    def __init__(self, record: Record) -> None:
        self.name, self.machines, self.shared = record.name, record.machines, record.shared
        self.functions: dict[str, list[Test]] = defaultdict(list)
        for test in record.tests:
            self.functions[test.function].append(test)


class Pass(NamedTuple):
    """A test's passing result, and the record that has it."""

    witness: Witness
    result: Result


class Passes:
    """Each test's passes, and the tests that no pass is enough for."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.by_id: dict[str, tuple[Pass, ...]] = {}
        self.doubts: dict[str, str] = {}
        self.notices: list[str] = []
        for record in records:
            self._add(record)

    def _add(self, record: Record) -> None:
        if problem := _why_no_witness(record):
            self.notices.append(f"{record.name} {problem}, so its passes do not count")
        witness = None if problem else Witness(record)
        passes: dict[Result, tuple[Pass]] = {}
        for nodeid, _, result, _ in record.tests:
            if result.outcome != "passed":
                if result.outcome not in _DID_NOT_START and not result.is_waiting:
                    self.doubts[nodeid] = "it failed or xfailed in a record"
            elif result.doubt:
                self.doubts.setdefault(nodeid, result.doubt)
            if result.outcome == "passed" and witness:
                own = passes.get(result) or passes.setdefault(result, (Pass(witness, result),))
                self.by_id[nodeid] = self.by_id.get(nodeid, ()) + own


def _why_no_witness(record: Record) -> str:
    if record.simulated is not None:
        return "is simulated"
    if record.version < VERSION:
        return f"has format {record.version}"
    if record.missing_part:
        return "lacks the results of a rank"
    return "" if record.machines else "describes no machine"

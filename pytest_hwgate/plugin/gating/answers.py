"""A pytest session's answers to `hw.meets`, `hw.require` and the other `hw.` functions."""

import os
from collections.abc import Callable
from types import FrameType

import pytest

from ... import child_log, current
from ...errors import GateError
from ...hardware.placement import PLACEMENT_VARIABLE
from ...requirements.logic import Requirement
from ...requirements.run_device import judge_without_a_case
from ...requirements.verdict import Evidence, Verdict
from ...testbed import Testbed
from ..session import CollectionState, Gates, LazyTestbed
from .marker_names import marks_named
from .notes import Notebook, Notes, Query, SharedQuery, variable_queries
from .report_labels import gated, is_flagged
from .wider_fixtures import FixtureVariables


class PytestAnswerer:
    """Answers for the running test's device, and writes each question into the notebook."""

    def __init__(
        self,
        testbed: LazyTestbed,
        gates: Gates,
        notebook: Notebook,
        collection: CollectionState,
        fixture_variables: FixtureVariables,
        is_preview: Callable[[], bool],
        pytests_pid: int,
    ) -> None:
        self.testbed, self._gates, self._notebook = testbed, gates, notebook
        self._collection, self._fixture_variables = collection, fixture_variables
        self._is_preview, self._pid = is_preview, pytests_pid

    def read_machine(self, caller: FrameType | None) -> Testbed:
        self._gates.note_use()
        self._write(Query(None), caller)
        return self.testbed()

    def meets(self, value: Requirement | str, caller: FrameType) -> bool:
        __tracebackhide__ = True
        return self._ask(value, False, caller)[1].is_met

    def require(self, value: Requirement | str, reason: str, caller: FrameType | None) -> None:
        __tracebackhide__ = True
        verdict, query, shared = self._ask(value, True, caller)
        if not query.is_met:
            if (item := self._notebook.current.item) and is_flagged(item, "expecting_failure"):
                import unittest  # It would take pytest's skip for the expected failure.

                raise unittest.SkipTest(verdict.reason(reason))
            skip = gated(pytest.skip.Exception(verdict.reason(reason), allow_module_level=True))
            vars(skip).update(hwgate_query=query, hwgate_shared=shared)
            raise skip

    def enforce_gate(
        self, mark: pytest.Mark, value: Requirement | str, reason: str, caller: FrameType | None
    ) -> None:
        """Judges a call of a function under `hw.gate`, unless set-up has judged that gate."""
        __tracebackhide__ = True
        notes = self._notebook.current
        judged = marks_named(self._gates.markers.gates, notes.item) if notes.is_judged else ()
        if not any(own is mark for own in judged):
            self.require(value, reason, caller)

    def _ask(
        self, value: Requirement | str, required: bool, caller: FrameType | None
    ) -> tuple[Verdict, Query, SharedQuery | None]:
        __tracebackhide__ = True
        with current.lock:
            self._gates.note_use()
            testbed, notes = self.testbed(), self._notebook.current
            requirement = testbed.vocabulary.requirement(value)
            device = str(notes.verdict.target or "") if notes.verdict else ""
            try:
                # A fact's answer is kept, so what a fact asks must not be about one test's device.
                with self._notebook.turned_to(self._notebook.idle):
                    verdict = self._judge(testbed, requirement, required, notes)
            except GateError as error:
                notes.fault = str(error)
                self._write(Query(requirement, False, required, device), caller)
                raise
            query = Query(requirement, verdict.status == "met", required, device)
            for variable in variable_queries(requirement) if required else ():
                notes.add(variable)
            return verdict, query, self._write(query, caller)

    def _judge(
        self, testbed: Testbed, requirement: Requirement, required: bool, notes: Notes
    ) -> Verdict:
        own = notes.verdict

        def about_the_test(evidence: Evidence) -> Evidence:
            needs = notes.needs
            return needs.for_questions(evidence, own) if needs else evidence.on_device_of(own)

        def judge(evidence: Evidence) -> Verdict:
            verdict = testbed.answer(requirement, about_the_test(evidence))
            gates_a_module = required and not self._collection.has_ended
            if gates_a_module and evidence.run_device and verdict.status != "met":
                # Its tests with a device parameter go by the machine. Set-up judges the others.
                on_machine = testbed.answer(requirement, evidence.off_device())
                return on_machine if on_machine.status == "met" else verdict
            return verdict

        if not required:
            verdict = judge(testbed.evidence())
        elif self._is_preview():
            verdict = judge(testbed.evidence().devices_only())  # Imports may need the hardware.
        else:
            verdict = judge(testbed.evidence_for_a_gate(requirement, judge))
        self._fixture_variables.check(
            testbed,
            lambda other: judge_without_a_case(
                requirement, about_the_test(other)
            ).status_and_models(),
        )
        skips_a_test = required and verdict.status != "met" and self._collection.has_ended
        if skips_a_test and PLACEMENT_VARIABLE in os.environ:
            from ..xdist.spread import refuse_skip_that_another_card_would_spare

            case = notes.needs.case if notes.needs else None
            refuse_skip_that_another_card_would_spare(testbed, requirement, verdict, own, case)
        return verdict

    def _write(self, query: Query, caller: FrameType | None) -> SharedQuery | None:
        if os.getpid() != self._pid:  # A fork's notes end with it.
            text = None if query.requirement is None else str(query.requirement)
            child_log.append(os.environ.get(child_log.VARIABLE), text, query.is_met, query.device)
        return self._notebook.write(query, caller)

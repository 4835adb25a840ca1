"""What the record says of each test when it has run."""

import hashlib
import json
from collections.abc import Generator
from functools import cache, lru_cache

import pytest

from ...files import anonymous
from ...hardware.target import Target
from ...requirements.logic import all_of
from ...requirements.verdict import Verdict
from ..gating.needs import Needs
from ..gating.notes import NOTES, Notebook, Notes, Query
from ..gating.report_labels import saved_reason
from ..options import is_worker
from ..session import Gates
from .questions import Questions

UNGATED = Needs()
_HAS_FAILED: pytest.StashKey[bool] = pytest.StashKey()


def device_types(verdict: Verdict | None) -> tuple[str, ...]:
    if not (verdict and verdict.devices):
        return ()
    return tuple(sorted({f"{device.kind} {device.type}" for device in verdict.devices}))


def received_model(needs: Needs, verdict: Verdict | None) -> str:
    """Names the `Target` that the test receives, with a digest of all that it can read there."""
    if not (verdict and verdict.target and any(not case.framework for case in needs.cases)):
        return ""
    return " and ".join(map(_model, [verdict.target, *verdict.devices[1:]]))


@lru_cache(maxsize=256)
def _model(target: Target) -> str:
    digest = hashlib.sha256(json.dumps(target.to_data(), sort_keys=True).encode())
    return f"{target.describe()} {digest.hexdigest()[:8]}"


class ReportDetails:
    """Puts on each report what only the process that ran the test can know."""

    def __init__(
        self, config: pytest.Config, gates: Gates, notebook: Notebook, questions: Questions
    ) -> None:
        self._gates, self._notebook, self._questions = gates, notebook, questions
        # The controller, which saves the record, does not know a remote worker's host or user.
        self._for_sending = cache(anonymous if is_worker(config) else lambda text: text)
        self._declared = cache(Needs.text)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "teardown":
            self._add_last_questions(item, report)
        elif call.when == "call" or not report.passed:
            vars(report)["hwgate_details"] = self._details(item, call, report)
        return report

    def _add_last_questions(self, item: pytest.Item, report: pytest.TestReport) -> None:
        if shared := self._questions.take_new():
            vars(report)["hwgate_shared"] = [(tuple(one[0]), *one[1:]) for one in shared]
        if (notes := item.stash.get(NOTES, None)) and notes.queries:
            last = (self._questions.of(one._replace(required=False)) for one in notes.queries)
            vars(report)["hwgate_last_questions"] = list(map(tuple, last))

    def _details(
        self, item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport
    ) -> tuple[str, ...]:
        """The arguments of `progress.with_details`, and the reason. Any plugin can send text."""
        notes = item.stash.get(NOTES, None) or Notes()
        needs = (notes.needs if notes.is_judged else self._gates.needs_of(item)) or UNGATED
        raised = call.excinfo.value if call.excinfo else None
        if raised is not None and (query := vars(raised).get("hwgate_query")):
            notes.add(query)  # pytest raises a cached fixture's skip again for each of its users.
            self._notebook.skip_was_reported(raised)
        _join_a_subtests_calls(notes)
        queries = [*self._notebook.within(item), *notes.variables]
        required = [q.requirement for q in queries if q.required and q.requirement is not None]
        declared = self._declared(needs)
        return (
            needs.text(*required) if required else declared,
            declared,
            "\n".join(device_types(notes.verdict)),
            received_model(needs, notes.verdict) if needs.cases else "",
            json.dumps(list(map(self._questions.of, queries))) if queries else "[]",
            "it has an xfail_hw" if needs.xfails else _doubt_of_a_rerun(item, raised),
            self._for_sending(saved_reason(report, raised)) if report.longrepr else "",
        )


def _doubt_of_a_rerun(item: pytest.Item, raised: BaseException | None) -> str:
    """The doubt about a test that has failed before. Some plugins never log such an attempt."""
    if raised is not None and not isinstance(raised, pytest.skip.Exception):
        item.stash[_HAS_FAILED] = True
        return ""
    return "it had to be rerun" if _HAS_FAILED in item.stash else ""


def _join_a_subtests_calls(notes: Notes) -> None:
    """Joins a subtest's `hw.require` calls, since one machine must meet them all."""
    calls = notes.unreported
    if len(calls) > 1:
        joined = all_of(call.requirement for call in calls if call.requirement is not None)
        notes.add(Query(joined, all(call.is_met for call in calls), True, calls[-1].device))
    calls.clear()

"""What the record says of each test when it has been collected."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import pytest

from ...reports.record import Record, RecordedMachine, Result, Test
from ...reports.record_writer import record_to_data
from ...requirements.logic import Requirement, all_of
from ...requirements.verdict import Evidence
from ...testbed import Testbed
from ..gating.marker_names import marks_named
from ..gating.needs import Needs
from ..gating.notes import NOTES
from ..gating.report_labels import is_flagged, unittest_flag
from ..pytest_internals import parameter_ids
from ..session import CollectionState, Gates
from ..summary import Summary
from .questions import Questions

# Gives a test's outcome and reason. Tests with the same gates share one.
type Forecaster = Callable[[Evidence], tuple[str, str]]


def recorded_id(item: pytest.Item) -> str:
    """The test's id, without the "@group" that xdist up to 3.8 appends under --dist loadgroup."""
    nodeid = item.nodeid
    plain = f"{item.parent.nodeid}::{item.name}" if "@" in nodeid and item.parent else nodeid
    return plain if nodeid.startswith(f"{plain}@") else nodeid


def recorded_test(item: pytest.Item, needs: Needs | None, result: Result) -> Test:
    nodeid = recorded_id(item)
    if not (isinstance(item, pytest.Function) and item.parent):
        return Test(nodeid, nodeid, result)
    name = _name_as_written(item)
    function = f"{item.parent.nodeid}::{name}"
    if not nodeid.startswith(function):  # A plugin has renamed it.
        return Test(nodeid, nodeid, result)
    family = _family(item, needs) if needs and needs.cases else ""
    return Test(nodeid, function, result, family and item.originalname[len(name) :] + family)


def _name_as_written(item: pytest.Function) -> str:
    """The name in the source: test_x, of which PyTorch's `parametrize` makes test_x_case1."""
    function = item.obj
    function = inspect.unwrap(function) if hasattr(function, "__wrapped__") else function
    written = getattr(function, "__name__", "")
    return written if item.originalname.startswith(f"{written}_") else item.originalname


def _family(item: pytest.Item, needs: Needs) -> str:
    """The test's parameters, with * for its device."""
    ids = list(parameter_ids(item))
    for case in needs.cases:
        if case.id in ids:
            ids[len(ids) - 1 - ids[::-1].index(case.id)] = "*"
    return f"[{'-'.join(ids)}]" if "*" in ids else ""


def collector_requirement(collector: pytest.Collector) -> Requirement:
    """What `hw.require` was asked while a module or folder was read, met or not."""
    asked = collector.stash[NOTES].queries
    return all_of(one.requirement for one in asked if one.required and one.requirement is not None)


def collector_entry(collector: pytest.Collector, report: pytest.CollectReport) -> Test:
    text = str(collector_requirement(collector).canonical())
    outcome, by_gate = "skipped" if report.skipped else "error", hasattr(report, "hwgate_gated")
    result = Result(outcome, text, vars(report)["hwgate_reason"], collector=True, by_gate=by_gate)
    return Test(collector.nodeid, collector.nodeid, result)


def forecaster(item: pytest.Item, needs: Needs | None) -> Forecaster:
    """What foretells the test's outcome. A skipif may be about this machine, and is ignored."""
    for mark in item.iter_markers():
        if mark.name == "skip":
            return _always(
                "would_skip", str(mark.kwargs.get("reason", *mark.args[:1]) or mark.name)
            )
        is_unconditional = not mark.args and "condition" not in mark.kwargs
        if mark.name == "xfail" and is_unconditional and not mark.kwargs.get("run", True):
            return _always("would_skip", "expected to fail, and not run")
    if is_flagged(item, "skip"):
        why = unittest_flag(item, "skip_why") or "no reason given"
        return _always("would_skip", f"unittest skips it on this machine: {why}")
    return needs.forecast if needs else _always("would_run", "")


@cache
def _always(outcome: str, reason: str) -> Forecaster:
    return lambda _evidence: (outcome, reason)


class CollectedTests:
    """Follows collection, in each process that collects."""

    def __init__(
        self,
        config: pytest.Config,
        testbed: Testbed,
        gates: Gates,
        collection: CollectionState,
        summary: Summary,
    ) -> None:
        self._config, self._testbed, self._gates = config, testbed, gates
        self._collection, self._summary = collection, summary
        self._collected: list[pytest.Item] = []
        self._deselected: list[pytest.Item] = []
        self._always_skipped: set[pytest.Item] = set()
        self._results = cache(self._result)

    @pytest.hookimpl(tryfirst=True)  # Before any hook adds a mark, perhaps for this machine alone.
    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)
        for mark in marks_named(("skip",), item):
            # pytest's own mark, for a list that may be empty only here.
            if not str(mark.kwargs.get("reason")).startswith("got empty parameter set"):
                self._always_skipped.add(item)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._deselected += items

    def test_of(self, item: pytest.Item, outcome: str = "not_run", reason: str = "") -> Test:
        needs, is_skipped = self._gates.needs_of(item), item in self._always_skipped
        return recorded_test(
            item, needs, self._results(needs, outcome, reason, is_skipped, _is_lint(item))
        )

    def _result(
        self, needs: Needs | None, outcome: str, reason: str, always_skipped: bool, lint: bool
    ) -> Result:
        result = Result(outcome, reason=reason, always_skipped=always_skipped, lint=lint)
        if needs is None:
            return result
        unnamed = [case for case in needs.cases if not (case.named or needs.impossible)]
        return result._replace(
            requirement=needs.text(),
            declared=needs.text(),
            target="-".join(case.entry for case in needs.cases),
            named=any(case.named for case in needs.cases),
            impossible=needs.impossible,
            build_lacks=any(map(self._testbed.has_what_the_build_lacks, unnamed)),
        )

    def at_collection(self, items: Sequence[pytest.Item], questions: Questions) -> Record:
        has_failed = any(report.failed for _, report in self._collection.uncollected)
        collected = self._config.getoption("continue_on_collection_errors") or not has_failed
        tests = {test.id: test for test in self._tests(items)}
        machine = RecordedMachine(
            self._testbed.machine.runtimes(), (), *self._testbed.describe_run_device()
        )
        return Record([machine], list(tests.values()), collected, shared=questions.so_far())

    def for_the_controller(
        self, items: Sequence[pytest.Item], questions: Questions
    ) -> tuple[dict[str, Any], dict[str, str]]:
        """The record so far, and the ids in it that differ from those that xdist will report."""
        ids = {item.nodeid: own for item in items if (own := recorded_id(item)) != item.nodeid}
        return record_to_data(self.at_collection(items, questions)), ids

    def _tests(self, items: Sequence[pytest.Item]) -> Iterator[Test]:
        """An entry for all that was collected. Of two with one id, the later counts."""
        summary = self._summary
        evidence = self._testbed.evidence().devices_only()
        forecast = cache(lambda ask: ask(evidence))
        for collector, report in self._collection.uncollected:
            yield collector_entry(collector, report)
        accounted_for = {*items, *self._deselected}
        for item in self._collected:
            if item not in accounted_for:
                yield self.test_of(item, "deselected", "dropped by a hook")
        for item in self._deselected:
            test = self.test_of(item, "deselected")
            if item.nodeid in summary.deselected and (needs := self._gates.needs_of(item)):
                why = test.result._replace(reason=forecast(needs.forecast)[1], by_gate=True)
                test = test._replace(result=why)
            if record := summary.left_out.get(item.nodeid):
                test = test._replace(result=test.result._replace(covered_by=record))
            yield test
        is_preview = self._config.getoption("collectonly")
        for item in items:
            fate = forecast(forecaster(item, self._gates.needs_of(item))) if is_preview else ()
            yield self.test_of(item, *fate)


def _is_lint(item: pytest.Item) -> bool:
    """Whether a plugin has made the item of a Python file without importing that file."""
    if isinstance(item, pytest.Function):
        return False
    return item.path.suffix == ".py" and item.getparent(pytest.Module) is None

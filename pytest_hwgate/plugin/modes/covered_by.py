"""--hw-covered-by: leaves out the tests whose pass on another runner is sure to hold here."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Generator
from typing import Any

import pytest

from ...files import listed_paths, matching_files
from ...reports.record import Result, Test
from ...reports.record_reader import read_records
from ...settings import Settings
from ...testbed import Testbed
from ...text import counted
from ..options import is_distributed, is_preview, is_worker
from ..pytest_internals import around_selection
from ..recording.collected_tests import recorded_id, recorded_test
from ..recording.questions import Questions
from ..session import Gates
from ..summary import Summary
from .pass_rules import Passes, PassRules

_WORKER_INPUT = "hwgate_covered_by"


class CoveredBy:
    """Deselects the covered tests. Under xdist the controller reads the records for all hosts."""

    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        testbed: Testbed,
        gates: Gates,
        questions: Questions,
        summary: Summary,
    ) -> None:
        self._config, self._testbed, self._gates = config, testbed, gates
        self._questions, self._summary = questions, summary
        self._is_preview = is_preview(config, settings)
        given = settings.given["covered_by"]
        self._collected: list[pytest.Item] = []
        self._passes: Passes
        if is_worker(config):
            self._passes = pickle.loads(vars(config)["workerinput"][_WORKER_INPUT])
            return
        with given.blamed():
            paths = matching_files(listed_paths(given.text, config.invocation_params.dir))
            self._passes = Passes(read_records(paths))
        self._for_workers = pickle.dumps(self._passes) if is_distributed(config) else b""

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_WORKER_INPUT] = self._for_workers

    # After -k and -m, so that only selected tests are left out, and before pytest-split shards.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, object, object]:
        self._collected = list(items)
        with around_selection(config, after=lambda: self._leave_out(items)):
            return (yield)

    def _leave_out(self, items: list[pytest.Item]) -> None:
        summary = self._summary
        functions: dict[str, list[Test]] = defaultdict(list)
        tests = {}
        for item in {*self._collected, *items}:
            test = tests[item] = recorded_test(item, self._gates.needs_of(item), Result("not_run"))
            functions[test.function].append(test)
        self._questions.take_new()
        rules = PassRules(
            self._config,
            self._testbed,
            self._gates,
            self._is_preview,
            self._questions.shared,
            functions,
        )
        kept: Counter[str] = Counter()
        for item in items:
            nodeid = recorded_id(item)
            if passes := self._passes.by_id.get(nodeid):
                record, doubt = rules.weigh(item, tests[item].function, passes)
                if doubt := self._passes.doubts.get(nodeid, doubt):
                    kept[doubt] += 1
                else:
                    summary.left_out[item.nodeid] = record
        if dropped := [item for item in items if item.nodeid in summary.left_out]:
            items[:] = [item for item in items if item.nodeid not in summary.left_out]
            self._config.hook.pytest_deselected(items=dropped)
        summary.notices += [f"hwgate: {notice}" for notice in self._passes.notices]
        summary.notices += [
            f"hwgate: kept {counted(count, 'test')} that passed elsewhere: {doubt}"
            for doubt, count in kept.most_common()
        ]

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and self._summary.left_out:
            session.exitstatus = pytest.ExitCode.OK

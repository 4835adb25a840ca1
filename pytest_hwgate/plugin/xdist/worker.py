"""The worker's side: borrows the controller's probes, and tells it what can run here."""

import itertools
import json
import os
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import pytest

from ..session import CollectionState, Gates, LazyTestbed
from ..summary import Summary
from .routing import ERRS, MAY_RUN, RUNS, SKIPS, WorkerForecast

if TYPE_CHECKING:
    from ...probes.detector import Answer
    from ..gating.needs import Needs
    from ..modes.guard import Guard

# Gives the record so far, and the ids in it that differ from those that xdist will report.
type DescribeCollection = Callable[[Sequence[pytest.Item]], tuple[dict[str, Any], dict[str, str]]]
_LEVELS = {"would_run": RUNS, "would_error": ERRS, "would_skip": SKIPS}


class Worker:
    """The hooks of an xdist worker."""

    def __init__(
        self,
        config: pytest.Config,
        testbed: LazyTestbed,
        gates: Gates,
        collection: CollectionState,
        summary: Summary,
        start_leases: Callable[[], object],
        guard: Guard | None,
        describe: DescribeCollection | None,
    ) -> None:
        self._config, self._testbed, self._gates = config, testbed, gates
        self._collection, self._summary, self._start_leases = collection, summary, start_leases
        self._settings, self._guard, self._describe = (
            testbed.configuration.settings,
            guard,
            describe,
        )
        link = vars(config)["workerinput"].get("hwgate", {})
        self._channel = link.get("channel")
        self._unlike: bool = link.get("unlike", False)
        self._loadgroup: bool = link.get("loadgroup", False)
        self._pid = os.getpid()
        self._tickets = itertools.count()
        self._answers: dict[int, Answer] = {}
        self._receiving = threading.Lock()
        if link.get("shares_probes"):
            testbed.probe_delegate = self._ask

    def _ask(self, kind: str, environ: dict[str, str]) -> BorrowedRun | None:
        if os.getpid() != self._pid:
            return None  # A forked test has no thread to receive with.
        ticket = next(self._tickets)
        self._channel.send(json.dumps(["probe", ticket, kind, environ]))
        return BorrowedRun(self, ticket)

    def wait_for(self, ticket: int) -> Answer:
        with self._receiving:
            while ticket not in self._answers:
                answered, answer = json.loads(self._channel.receive())
                self._answers[answered] = answer
        return self._answers[ticket]

    def pytest_collection(self) -> None:
        if self._describe:
            self._testbed().detection.start_all()

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        items = session.items
        is_judged = self._gates.in_use and self._collection.has_ended
        if is_judged:
            from ..modes.leases import may_be_marked_late

            if may_be_marked_late(self._config):  # Then the others must hold leases already.
                self._start_leases()
        if self._channel is None:
            return
        parents = {parent: place for place, parent in enumerate({i.parent: 0 for i in items})}
        forecast = WorkerForecast(
            has_plugin=True,
            parents=[parents[item.parent] for item in items],
            ancestors=[[node.nodeid for node in one.listchain()] if one else [] for one in parents],
            files=[_file_id(parent) for parent in parents],
            groups=[_group(item) for item in items] if self._loadgroup else None,
            uncollected=[collector.nodeid for collector, _ in self._collection.uncollected],
            notices=self._summary.notices,
            usage_error=self._spread_problem(),
        )
        if is_judged:
            forecast = self._judged(forecast, items)
        self._channel.send(json.dumps(["forecast", *forecast]))

    def _spread_problem(self) -> str | None:
        if not self._settings.flag("spread"):
            return None
        from ...hardware.placement import Placement

        placement = Placement.of(os.environ)
        for name in placement.overridden_in(os.environ):
            return (
                f"a conftest or a test module changed {name}, which undoes --hw-spread; set it "
                "in the shell or with os.environ.setdefault in the top conftest.py, or drop "
                "--hw-spread"
            )
        return placement.problem

    def _may_be_unlike(self) -> bool:
        """Whether a module or a fact may answer differently on another worker."""
        from ...hardware.placement import Placement

        kinds = self._testbed().kinds.values()
        changed = {name for name, _ in self._collection.first_environ.items() ^ os.environ.items()}
        masks = tuple(name for kind in kinds if kind.spread for name in kind.variables or ())
        has_own_mask = any(name.startswith(masks) for name in changed)
        return self._unlike or has_own_mask or Placement.of(os.environ).unlike

    def _judged(self, forecast: WorkerForecast, items: list[pytest.Item]) -> WorkerForecast:
        from ...requirements.logic import Cost

        testbed = self._testbed()
        evidence = testbed.evidence()
        # Like workers have the same software, so their imports can wait for the tests.
        unlike = self._may_be_unlike()
        evidence = evidence._replace(free_memory=None) if unlike else evidence.devices_only()

        @cache
        def level(needs: Needs | None) -> int:
            if needs is None:
                return RUNS
            is_judged = unlike or needs.requirement.cost() is Cost.DEVICES
            return min(_LEVELS[needs.forecast(evidence)[0]], RUNS if is_judged else MAY_RUN)

        all_needs = [self._gates.needs_of(item) for item in items]
        forecast = forecast._replace(
            uses_gates=True,
            levels=[level(needs) for needs in all_needs],
            device_cases=[index for index, needs in enumerate(all_needs) if needs and needs.cases],
            deselected=sorted(self._summary.deselected),
            left_out=self._summary.left_out,
            faults=sorted(self._summary.faults),
            usage_error=forecast.usage_error or testbed.missing_framework(),
            checks=self._guard.results() if self._guard else (),
        )
        if self._config.getoption("xmlpath", None):
            forecast = forecast._replace(devices=testbed.devices_in_brief())
        if not self._describe:
            return forecast
        record, recorded_ids = self._describe(items)
        return forecast._replace(record=record, recorded_ids=recorded_ids)


class BorrowedRun:
    """A probe that the controller runs for all of its local workers."""

    def __init__(self, worker: Worker, ticket: int) -> None:
        self.owner = os.getpid()
        self._worker = worker
        self._ticket = ticket

    def answer(self) -> Answer:
        return self._worker.wait_for(self._ticket)

    def cancel(self) -> None:
        """Does nothing: other workers may want the answer, and the controller ends the probe."""


def _group(item: pytest.Item) -> str | None:
    marks: Any = item.iter_markers("xdist_group")
    names = {
        str(mark.args[0] if mark.args else mark.kwargs.get("name", "default")) for mark in marks
    }
    return "_".join(sorted(names)) or None


def _file_id(node: Any) -> str:
    file = node and node.getparent(pytest.File)
    return str(file.nodeid) if file else ""

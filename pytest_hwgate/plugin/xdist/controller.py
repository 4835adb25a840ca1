"""The controller's side: probes for local workers, and hears what each worker can run."""

import contextlib
import json
import os
import threading
from collections.abc import Generator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from ...settings import INHERITED_VARIABLE, LEASE_VARIABLE
from ..options import usage_errors
from ..session import LazyTestbed
from ..summary import Summary
from . import internals
from .routing import WorkerForecast, WorkerTests, unexplained_difference
from .scheduler import DeferredChoice, RoutingScheduler

if TYPE_CHECKING:
    from ..modes.guard import Guard
    from ..recording.recorder import Recorder


class Controller:
    """The controller's hooks. A seat is a worker's place, which passes to its replacement."""

    def __init__(
        self,
        config: pytest.Config,
        testbed: LazyTestbed,
        summary: Summary,
        guard: Guard | None,
        recorder: Recorder | None,
    ) -> None:
        self._config, self._testbed, self._summary = config, testbed, summary
        self._settings, self._guard, self._recorder = (
            testbed.configuration.settings,
            guard,
            recorder,
        )
        self._choice: Any = None  # A DeferredChoice, where we may route.
        self._specs: Sequence[Any] = ()
        self._shares_probes: list[bool] = []
        self._unlike = False
        self._channels: list[Any] = []  # execnet closes a channel that nothing refers to.
        self._forecasts: dict[Any, WorkerForecast] = {}
        self._collected: dict[Any, Sequence[str]] = {}
        self._scheduler: RoutingScheduler | None = None
        self._decided = False
        self._guard_passed = False

    def _seat(self, node: Any) -> int:
        spec = internals.spec_of(node)
        return next(seat for seat, known in enumerate(self._specs) if known is spec)

    @pytest.hookimpl(trylast=True)  # After a conftest has given workers their own variables.
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        self._specs = specs
        places = [internals.place_of(spec) for spec in specs]
        self._shares_probes = [place == internals.HERE for place in places]
        self._unlike = not internals.are_alike(specs)
        for spec in specs:
            # ssh passes on no variable, and every worker must read the same settings.
            for name in os.environ:
                if name.startswith("HWGATE_") and name not in (INHERITED_VARIABLE, LEASE_VARIABLE):
                    internals.environment_of(spec).setdefault(name, os.environ[name])
        if self._settings.flag("spread") and not self._testbed().machine.simulated:
            from .spread import spread

            environments = [internals.environment_of(spec) for spec in specs]
            workers = list(zip(places, environments, strict=True))
            with usage_errors():
                spread(self._testbed(), self._settings.worker_memory(), workers)

    @pytest.hookimpl(wrapper=True)
    def pytest_xdist_make_scheduler(self) -> Generator[None, object, object]:
        scheduler = yield
        if not internals.is_routable(scheduler):
            return scheduler
        self._choice = DeferredChoice(scheduler)
        return self._choice

    def pytest_configure_node(self, node: Any) -> None:
        if self._settings.given:  # A suite that has not asked for us is checked if it does.
            internals.check_names(self._config, node)
        channel = internals.new_channel(node)
        channel.setcallback(partial(self._receive, node, channel))
        self._channels.append(channel)
        node.workerinput["hwgate"] = {
            "channel": channel,
            "shares_probes": self._shares_probes[self._seat(node)],
            "unlike": self._unlike,
            "loadgroup": self._config.getoption("dist") == "loadgroup",
        }

    def _receive(self, node: Any, channel: Any, message: str) -> None:
        """Takes a worker's message, without keeping execnet's receiving thread waiting."""
        subject, *content = json.loads(message)
        if subject == "forecast":
            self._forecasts[node] = WorkerForecast(*content)
        else:
            threading.Thread(target=self._probe, args=(channel, *content), daemon=True).start()

    def _probe(self, channel: Any, ticket: int, kind: str, environ: dict[str, str]) -> None:
        try:
            testbed = self._testbed()
            answer = testbed.detector.answer(testbed.kinds[kind], environ)
        except BaseException as error:  # The worker is waiting, so it must get some answer.
            answer = {"state": "broken", "detail": f"the controller could not probe it: {error!r}"}
        with contextlib.suppress(OSError):  # The worker died meanwhile.
            channel.send(json.dumps([ticket, answer]))

    def pytest_xdist_node_collection_finished(self, node: Any, ids: Sequence[str]) -> None:
        self._collected[node] = ids
        forecast = self._forecasts.setdefault(node, WorkerForecast())
        self._summary.faults.update(forecast.faults)
        self._summary.deselected.update(forecast.deselected)
        self._summary.left_out.update(forecast.left_out)
        self._summary.notices += forecast.notices
        devices = self._summary.devices
        for kind, own in forecast.devices.items():
            devices[kind] = " / ".join(sorted({own, *devices.get(kind, own).split(" / ")}))
        if forecast.uses_gates:
            internals.check_names(self._config, node)
        if forecast.usage_error:
            self._stop_workers()
            raise pytest.UsageError(f"on {internals.name_of(node)}, {forecast.usage_error}")
        if self._recorder and forecast.record:
            self._recorder.add_worker(
                internals.name_of(node), forecast.record, forecast.recorded_ids
            )
        everyone_is_in = len({self._seat(one) for one in self._collected}) == len(self._specs)
        if everyone_is_in and self._guard and not self._guard_passed:
            self._enforce_guard()
        # The stock scheduler starts at this count, even if a replacement is counted twice.
        if not self._decided and len(self._collected) >= len(self._specs):
            self._decided = True
            if any(forecast.uses_gates for forecast in self._forecasts.values()):
                self._choose_scheduler(node, everyone_is_in)

    def _stop_workers(self) -> None:
        for node in self._collected:
            node.shutdown()

    def _enforce_guard(self) -> None:
        guard = self._guard
        assert guard
        forecasts = {
            internals.name_of(node): forecast for node, forecast in self._forecasts.items()
        }
        results = {name: forecast.checks for name, forecast in forecasts.items() if forecast.checks}
        if not guard.is_met(results):
            self._stop_workers()
        guard.enforce(results)
        self._guard_passed = True

    def _collection(self, node: Any) -> WorkerTests:
        return WorkerTests(
            self._collected[node], self._forecasts[node], self._config.getoption("dist")
        )

    def _choose_scheduler(self, newest: Any, everyone_is_in: bool) -> None:
        views = [(ids, self._forecasts[node].levels) for node, ids in self._collected.items()]
        alike = all(view == views[0] for view in views)
        if (alike and everyone_is_in) or self._choice is None:
            return
        if odd := unexplained_difference([self._collection(node) for node in self._collected]):
            # xdist's own scheduler now stops the run, and shows the difference.
            self._summary.notices.append(
                f"hwgate: only some workers collected {odd!r}. If its parameters come from the "
                "hardware, use the same ones everywhere and gate them, or take `target`"
            )
            return
        config, seats = self._config, len(self._specs)
        restarts = internals.Restarts(config)
        self._scheduler = RoutingScheduler(config, restarts, seats, self._seat, self._collection)
        earlier = [node for node in self._collected if node is not newest]
        self._scheduler.take_over(self._choice.nodes, earlier)
        self._choice.choose(self._scheduler)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        if self._scheduler:
            session.testscollected = self._scheduler.total
            for nodeid, file in self._scheduler.abandoned():
                _report_abandoned(session.config, nodeid, file)
            for nodeid in {nodeid for ids in self._collected.values() for nodeid in ids}:
                self._summary.deselected.discard(nodeid)
                self._summary.left_out.pop(nodeid, None)
        return result


def _report_abandoned(config: pytest.Config, nodeid: str, file: str) -> None:
    location = file, None, nodeid.removeprefix(f"{file}::")
    message = "not run: no worker that can run it is left"
    config.hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for report in (
        pytest.TestReport(nodeid, location, {}, "failed", message, "setup"),
        pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
    ):
        config.hook.pytest_runtest_logreport(report=report)
    config.hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)

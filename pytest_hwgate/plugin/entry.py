"""The entry point: it reads the configuration, and registers the parts that this run needs.

A suite that uses none of our names pays for this module and its imports. So whatever judges,
probes or reports is imported on first use.
"""

import contextlib
import os
from collections.abc import Callable, Generator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import pytest

from .. import current
from ..errors import InputError
from ..settings import SPREAD_VARIABLE, Settings
from . import options
from .gating.collection import Collection
from .gating.fixtures import fixtures_to_register
from .gating.notes import Query, SharedQuery
from .gating.report_labels import ReportLabels
from .gating.setup import Setup
from .gating.wider_fixtures import FixtureVariables, WiderFixtures
from .options import Configuration, is_distributed, is_preview, is_worker, usage_errors
from .session import Session
from .summary import add_junit_properties

if TYPE_CHECKING:
    from ..registry import Registry
    from .gating.answers import PytestAnswerer
    from .modes.guard import Guard
    from .modes.leases import Leases
    from .recording.collected_tests import CollectedTests
    from .recording.recorder import Recorder
    from .xdist.worker import DescribeCollection

_PARTS: pytest.StashKey[Parts] = pytest.StashKey()


class Hooks:
    """The hooks that we add to pytest."""

    @pytest.hookspec
    def pytest_hwgate_register(self, registry: Registry) -> None:
        """Add names with `registry.add_kind`, `add_fact` and `add_framework`."""


class Parts:
    """Makes and registers every plugin object. docs/architecture.md has a table of them.

    They stand here in the order of registration. pytest calls the later one's hook first, and the
    later one's wrapper encloses the earlier one's.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._pid = config, os.getpid()
        self.session = Session(config, self._register_on_first_use)
        self._fixture_variables = FixtureVariables()
        self._leases = cache(self._register_leases)
        self.listen_to_children = cache(self._listen_to_children)
        answerer = cache(self._answerer)
        current.sessions.append(answerer)
        config.add_cleanup(lambda: current.sessions.remove(answerer))

    @classmethod
    def of(cls, config: pytest.Config) -> Parts:
        if _PARTS not in config.stash:
            config.stash[_PARTS] = cls(config)
        return config.stash[_PARTS]

    @property
    def settings(self) -> Settings:
        return self.session.testbed.configuration.settings

    def _register[T](self, name: str, part: T) -> T:
        self._config.pluginmanager.register(part, f"hwgate-{name}")
        return part

    def _answerer(self) -> PytestAnswerer:
        from .gating.answers import PytestAnswerer

        shared = self.session
        return PytestAnswerer(
            shared.testbed,
            shared.gates,
            shared.notebook,
            shared.collection,
            self._fixture_variables,
            lambda: is_preview(self._config, self.settings),
            self._pid,
        )

    def _listen_to_children(self) -> Callable[[], None]:
        from .recording.questions import listen_to_children

        return listen_to_children(self._config, self.session.notebook)

    def register_for_every_run(self) -> None:
        config, shared = self._config, self.session
        gates, notebook, state = shared.gates, shared.notebook, shared.collection
        collection = Collection(
            config, shared.testbed, gates, notebook, state, shared.summary, self._leases
        )
        self._register("collection", collection)
        self._register(
            "fixture-notes", WiderFixtures(gates, notebook, state, self._fixture_variables)
        )

    def _register_on_first_use(self) -> None:
        from .. import child_log

        # If a test started this pytest, that test depends on all that is judged here.
        child_log.append(self.session.collection.first_environ.get(child_log.VARIABLE), None)
        self._register("labels", ReportLabels())

    def register_for_options(self) -> None:
        config, shared, settings = self._config, self.session, self.settings
        options.check_combination(config, settings)
        backends = {}
        if settings.needs_a_testbed():
            shared.gates.note_use()
            testbed = shared.testbed()  # This checks its settings now, and not at the first test.
            shared.summary.simulated = None if testbed.fleet else testbed.machine.simulated
            if not is_distributed(config) and (problem := testbed.missing_framework()):
                raise InputError(problem)
            backends = {one.name: one.kind for one in testbed.kinds.backends.values()}
        options.hand_settings_to_children(config, settings, backends)
        if "fleet" in settings.given:
            self._register_fleet()
            return
        guard = self._register_guard()
        describe, recorder = self._register_users_of_records()
        if is_distributed(config):
            self._register_for_xdist(guard, describe, recorder)

    def _register_collected_tests(self) -> CollectedTests:
        from .recording.collected_tests import CollectedTests

        shared = self.session
        tests = CollectedTests(
            self._config, shared.testbed(), shared.gates, shared.collection, shared.summary
        )
        return self._register("collected-tests", tests)

    def _register_fleet(self) -> None:
        from .modes.fleet import Fleet

        shared, tests = self.session, self._register_collected_tests()
        fleet = Fleet(self._config, shared.testbed(), shared.gates, shared.collection, tests)
        self._register("fleet", fleet)

    def _register_guard(self) -> Guard | None:
        if self.settings.given.keys().isdisjoint({"require", "device"}):
            return None
        from .modes.guard import Guard

        guard = Guard(self._config, self.session.testbed(), self.settings)
        return self._register("guard", guard)

    def _register_users_of_records(self) -> tuple[DescribeCollection | None, Recorder | None]:
        """Registers covered-by and recording. Gives what a worker and a controller need of them."""
        config, shared, settings = self._config, self.session, self.settings
        if not settings.is_recording() and "covered_by" not in settings.given:
            return None, None
        from .recording.details import ReportDetails
        from .recording.questions import Questions
        from .recording.recorder import Recorder

        testbed = shared.testbed()
        questions = Questions(config, testbed.vocabulary, shared.notebook)
        if "json" in settings.given:
            stop_listening = self.listen_to_children()
            if is_distributed(config) and not is_worker(config):
                stop_listening()  # A worker is no test's child.
        if "covered_by" in settings.given:
            from .modes.covered_by import CoveredBy

            covered = CoveredBy(config, settings, testbed, shared.gates, questions, shared.summary)
            self._register("covered-by", covered)
        if not settings.is_recording():
            return None, None
        tests = self._register_collected_tests()
        # After the labels, which it reads.
        self._register("details", ReportDetails(config, shared.gates, shared.notebook, questions))
        if is_worker(config):
            return partial(tests.for_the_controller, questions=questions), None
        recorder = Recorder(config, settings, testbed, shared.collection, tests, questions)
        return None, self._register("recorder", recorder)

    def _register_for_xdist(
        self, guard: Guard | None, describe: DescribeCollection | None, recorder: Recorder | None
    ) -> None:
        config, shared = self._config, self.session
        if is_worker(config):
            from .xdist.worker import Worker

            # After xdist's own, so that it speaks just before xdist reports the collection.
            pieces = shared.testbed, shared.gates, shared.collection, shared.summary
            self._register("worker", Worker(config, *pieces, self._leases, guard, describe))
        else:
            from .xdist.controller import Controller

            controller = Controller(config, shared.testbed, shared.summary, guard, recorder)
            self._register("controller", controller)

    def _register_leases(self) -> Leases:
        """Switches leases on for the rest of the session, at the first test with `hw_exclusive`."""
        from .modes.leases import Leases

        shared = self.session
        return self._register("leases", Leases(self._config, shared.testbed(), shared.gates))

    def register_for_the_tests(self) -> Setup:
        """Registers set-up last of all, so that gates come straight after pytest's `skipif`."""
        shared = self.session
        pieces = shared.testbed, shared.gates, shared.notebook, self._fixture_variables
        return self._register("setup", Setup(*pieces, self._leases))


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(Hooks)
    pluginmanager.register(fixtures_to_register(pluginmanager), "hwgate-fixtures")
    if SPREAD_VARIABLE in os.environ:
        from .xdist.spread import place_own_devices

        place_own_devices(os.environ.pop(SPREAD_VARIABLE))


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, object, object]:
    parts = Parts.of(early_config)  # A conftest may call hw.meets while it is imported.
    with contextlib.suppress(InputError):  # It is reported when all settings are known.
        settings = Configuration(early_config, early_config.known_args_namespace).settings
        if "json" in settings.given:
            from .recording.recorder import supersede_old_record

            supersede_old_record(early_config, settings)
            parts.listen_to_children()  # A conftest may start one.
    try:
        return (yield)
    except pytest.skip.Exception as skip:
        if not hasattr(skip, "hwgate_gated"):
            raise
        raise pytest.UsageError(
            f"hw.require in a conftest.py {skip.msg}. pytest cannot skip a conftest that it loads "
            "at start-up; call hw.require in the test modules"
        ) from None


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_auto_num_workers(config: pytest.Config) -> int | None:
    """Counts --hw-spread's workers. xdist asks before `pytest_configure`, even to start none."""
    lists_only = any(config.getoption(name, False) for name in ("collectonly", "help", "markers"))
    if config.getoption("numprocesses") != "auto" or lists_only:
        return None
    with usage_errors():
        if not Configuration(config, config.option).settings.flag("spread"):
            return None
        from .xdist.spread import auto_worker_count

        return auto_worker_count(config, Parts.of(config).session.testbed)


def pytest_configure(config: pytest.Config) -> None:
    was_loaded_late = _PARTS not in config.stash
    parts = Parts.of(config)
    shared = parts.session
    with usage_errors():
        options.check_ini_keys(config)
        shared.configure(config)
        if was_loaded_late and current.was_asked_outside_pytest():
            options.refuse_settings_that_came_too_late(parts.settings)
            shared.notebook.share(SharedQuery(Query(None), "conftest.py"))
        if config.getoption("markers", False):
            from .gating.markers import describe

            shared.gates.markers.declare(lambda name: describe(shared.testbed(), name))
        else:
            shared.gates.markers.declare()
        parts.register_for_every_run()
        parts.register_for_options()


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, object, object]:
    setup = Parts.of(session.config).register_for_the_tests()
    if session.config.pluginmanager.has_plugin("asyncio-cooperative"):
        setup.keep_from_other_runners(session.items)
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    shared = Parts.of(session.config).session
    devices = shared.summary.devices
    if session.config.getoption("xmlpath", None) and (shared.gates.in_use or devices):
        devices = devices or shared.testbed().devices_in_brief()
        add_junit_properties(session.config, devices, shared.summary.simulated)


def pytest_report_header(config: pytest.Config) -> list[str]:
    return Parts.of(config).session.summary.header()


def pytest_terminal_summary(config: pytest.Config, terminalreporter: Any) -> None:
    for line in Parts.of(config).session.summary.lines(terminalreporter.stats):
        terminalreporter.write_line(line, yellow=True)

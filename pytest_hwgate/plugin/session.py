"""One pytest session: what its parts share, and its answers to `hw.meets` and `hw.require`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NoReturn

import pytest

from .. import current
from ..hardware.errors import GateError, InputError
from ..settings import JUDGING, Settings, variable_of
from .config import Configuration
from .fixture_variables import FixtureVariables
from .marker_names import MarkerNames, marks_named
from .notes import Notebook, Question
from .report_labels import ReportLabels, gated
from .summary import Summary

if TYPE_CHECKING:
    from ..probes.detector import Delegate, Run
    from ..registry import Registry
    from ..requirements.logic import Requirement
    from ..requirements.verdict import Verdict
    from ..testbed import Testbed
    from .needs import Needs
    from .reader import NeedsReader

SESSION: pytest.StashKey[Session] = pytest.StashKey()


class Session:
    """Holds the parts that hooks share, and makes the costly ones when they are first needed."""

    # Set by `configure`.
    settings: Settings
    markers: MarkerNames
    summary: Summary

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.configuration: Configuration | None = None
        self.notebook = Notebook()
        self.fixture_variables = FixtureVariables()
        self.in_use = False  # Whether the suite has used a gate, a fixture or an option of ours.
        self.first_environ = dict(os.environ)  # Before any conftest was loaded.
        self.environ: dict[str, str] | None = None  # As collection left it, once it has ended.
        # The modules, classes and folders that were skipped or failed during collection.
        self.uncollected: list[tuple[pytest.Collector, pytest.CollectReport]] = []
        self.probe_delegate: Delegate | None = None
        self._is_configured = False
        self._testbed: Testbed | None = None
        self._early_testbed: Testbed | None = None
        self._reader: NeedsReader | None = None
        current.sessions.append(self)
        config.add_cleanup(self._close)

    @classmethod
    def of(cls, config: pytest.Config) -> Session:
        if SESSION not in config.stash:
            config.stash[SESSION] = cls(config)
        return config.stash[SESSION]

    def _close(self) -> None:
        current.sessions.remove(self)
        if testbed := self._testbed or self._early_testbed:
            testbed.detector.cancel_all_but()

    def read_configuration(self, options: object) -> Registry | None:
        """Gives the registry, if the project adds to it."""
        self.configuration = Configuration(self.config, options)
        self.settings = self.configuration.settings
        return self.configuration.call_register_hooks()  # Last, since one may call hw.meets.

    def configure(self) -> None:
        added = self.read_configuration(self.config.option)
        self._is_configured = True
        self.markers = MarkerNames(self.config, self.settings, added)
        self.summary = Summary(self.settings)

    def adopt_earlier_questions(self) -> None:
        """For a conftest that called `hw.meets` before it loaded us, and saw only variables."""
        for name, given in self.settings.given.items():
            if name in (*JUDGING, "fleet") and given.source != variable_of(name):
                raise InputError(
                    f"{given.source} came too late for a conftest that asked about the hardware "
                    "before pytest_plugins loaded the plugin; add `-p hwgate` to addopts"
                )
        self.notebook.shared.add(Question(None))  # Any test may depend on the answers.

    def is_recording(self) -> bool:
        return self.settings.flag("report") or "json" in self.settings.given

    def is_preview(self) -> bool:
        """Whether tests are only listed, for a machine that is not this one."""
        is_listing = "as" in self.settings.given and self.config.getoption("collectonly", False)
        return bool(is_listing) or "fleet" in self.settings.given

    def activate(self) -> None:
        if not self.in_use:
            self.in_use = True
            self.config.pluginmanager.register(ReportLabels(), "hwgate-labels")

    def testbed(self) -> Testbed:
        if self._testbed:
            return self._testbed
        from ..testbed import Testbed

        with current.lock:
            # While start-up conftests load, more kinds may come, so each answer is made afresh.
            is_early = not self._is_configured
            if is_early and (not self.configuration or self.configuration.missed_plugins()):
                self.read_configuration(self.config.known_args_namespace)
            folder = self.config.invocation_params.dir
            assert self.configuration
            registry = self.configuration.registry()
            testbed = Testbed(registry, self.settings, folder, self._early_testbed, is_early)
            testbed.detector.delegate = self._delegate_probe
            if self.environ is not None:
                testbed.freeze_environment(self.environ)
            self._early_testbed, self._testbed = testbed, None if is_early else testbed
            return testbed

    def _delegate_probe(self, kind: str, environ: dict[str, str]) -> Run | None:
        return self.probe_delegate(kind, environ) if self.probe_delegate else None

    def freeze_environment(self) -> None:
        self.environ = dict(os.environ)
        if self._testbed:
            self._testbed.freeze_environment(self.environ)

    def reader(self) -> NeedsReader:
        if self._reader is None:
            from .reader import NeedsReader

            self.activate()
            self._reader = NeedsReader(self.testbed(), self.notebook, self.markers)
        return self._reader

    def needs_of(self, item: pytest.Item) -> Needs | None:
        """By the marks that the test has now. None for a test that we have nothing to do with."""
        marks = marks_named(self.markers.gates, item)
        if not marks and not self.in_use:
            return None
        return self.reader().needs_of(item, marks)

    # What `api.Session` asks for.

    def read_machine(self) -> Testbed:
        self.activate()
        self.notebook.write(Question(None))
        return self.testbed()

    def ask(self, value: Requirement | str, required: bool) -> Verdict:
        __tracebackhide__ = True
        with current.lock:
            self.activate()
            testbed, notes = self.testbed(), self.notebook.current
            requirement, own = testbed.requirement(value), notes.verdict
            evidence = testbed.evidence().on_device_of(own)
            if required and self.is_preview():
                evidence = evidence.devices_only()  # Its imports may need the hardware.
            is_met = False
            try:
                # A fact's answer is kept, so what a fact asks must not be about one test's device.
                with self.notebook.turned_to(self.notebook.shared):
                    verdict = testbed.answer(requirement, evidence)
                self.fixture_variables.check(
                    testbed, lambda other: requirement.judge(other.on_device_of(own)).essence()
                )
                is_met = verdict.status == "met"
                return verdict
            except GateError as error:
                notes.fault = str(error)
                raise
            finally:
                self.notebook.write(Question(requirement, is_met, required, bool(evidence.device)))

    def skip(self, reason: str) -> NoReturn:
        __tracebackhide__ = True
        raise gated(pytest.skip.Exception(reason, allow_module_level=True))

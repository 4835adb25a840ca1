"""One pytest session: what its parts share, and its answers to `hw.meets` and `hw.require`."""

from __future__ import annotations

import os
from types import FrameType
from typing import TYPE_CHECKING

import pytest

from .. import child_log, current
from ..errors import GateError, InputError
from ..settings import JUDGING, Settings, variable_of
from .gating.fixture_variables import FixtureVariables
from .gating.marker_names import MarkerNames, marks_named
from .gating.notes import Notebook, Notes, Query, SharedQuery, variable_queries
from .gating.report_labels import ReportLabels, gated
from .options import Configuration
from .summary import Summary

if TYPE_CHECKING:
    from ..probes.detector import Delegate, Run
    from ..registry import Registry
    from ..requirements.logic import Requirement
    from ..requirements.verdict import Evidence, Verdict
    from ..testbed import Testbed
    from .gating.needs import Needs
    from .gating.needs_reader import NeedsReader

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
        self._pid = os.getpid()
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
        self.notebook.share(SharedQuery(Query(None), "conftest.py"))  # Any test may depend on it.

    def is_recording(self) -> bool:
        return self.settings.flag("report") or "json" in self.settings.given

    def is_preview(self) -> bool:
        """Whether tests are only listed, for a machine that is not this one."""
        is_listing = "as" in self.settings.given and self.config.getoption("collectonly", False)
        return bool(is_listing) or "fleet" in self.settings.given

    def activate(self) -> None:
        if not self.in_use:
            self.in_use = True
            # If a test started this pytest, that test depends on all that is judged here.
            child_log.append(self.first_environ.get(child_log.VARIABLE), None)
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
            from .gating.module_gates import ModuleGates
            from .gating.needs_reader import NeedsReader

            self.activate()
            self._reader = NeedsReader(
                self.testbed(), ModuleGates(self.notebook, self.config.rootpath), self.markers
            )
        return self._reader

    def needs_of(self, item: pytest.Item) -> Needs | None:
        """By the marks that the test has now. None for a test that we have nothing to do with."""
        marks = marks_named(self.markers.gates, item)
        if not marks and not self.in_use:
            return None
        return self.reader().needs_of(item, marks)

    # What `api.Session` asks for.

    def read_machine(self, caller: FrameType | None) -> Testbed:
        self.activate()
        self._write(Query(None), caller)
        return self.testbed()

    def meets(self, value: Requirement | str, caller: FrameType) -> bool:
        __tracebackhide__ = True
        return self._ask(value, False, caller)[1].is_met

    def require(self, value: Requirement | str, reason: str, caller: FrameType | None) -> None:
        __tracebackhide__ = True
        verdict, query, shared = self._ask(value, True, caller)
        if not query.is_met:
            skip = gated(pytest.skip.Exception(verdict.reason(reason), allow_module_level=True))
            vars(skip).update(hwgate_query=query, hwgate_shared=shared)
            raise skip

    def enforce_gate(self, mark: pytest.Mark, value: Requirement | str, reason: str) -> None:
        """For a call of a function under `hw.gate`, unless the running test was judged on it."""
        __tracebackhide__ = True
        notes = self.notebook.current
        judged = marks_named(self.markers.gates, notes.item) if notes.is_judged else ()
        if not any(own is mark for own in judged):
            self.require(value, reason, None)

    def _ask(
        self, value: Requirement | str, required: bool, caller: FrameType | None
    ) -> tuple[Verdict, Query, SharedQuery | None]:
        __tracebackhide__ = True
        with current.lock:
            self.activate()
            requirement, notes = self.testbed().requirement(value), self.notebook.current
            own = notes.verdict.target if notes.verdict else None
            query = Query(requirement, False, required, str(own or ""))
            try:
                # A fact's answer is kept, so what a fact asks must not be about one test's device.
                with self.notebook.turned_to(self.notebook.idle):
                    verdict = self._judge(requirement, required, notes)
            except GateError as error:
                notes.fault = str(error)
                self._write(query, caller)
                raise
            query = query._replace(is_met=verdict.status == "met")
            for variable in variable_queries(requirement) if required and notes.item else ():
                notes.add(variable)
            return verdict, query, self._write(query, caller)

    def _judge(self, requirement: Requirement, required: bool, notes: Notes) -> Verdict:
        testbed, own = self.testbed(), notes.verdict

        def judge(evidence: Evidence) -> Verdict:
            return testbed.answer(requirement, evidence.on_device_of(own))

        if not required:
            verdict = judge(testbed.evidence())
        elif self.is_preview():
            verdict = judge(testbed.evidence().devices_only())  # Imports may need the hardware.
        else:
            verdict = judge(testbed.evidence_for_a_gate(requirement, judge))
        self.fixture_variables.check(
            testbed, lambda other: requirement.judge(other.on_device_of(own)).essence()
        )
        if required and verdict.status != "met" and self.environ is not None:
            from .xdist.spread import refuse_skip_that_another_card_would_spare

            case = notes.needs.case if notes.needs else None
            refuse_skip_that_another_card_would_spare(testbed, requirement, verdict, own, case)
        return verdict

    def _write(self, query: Query, caller: FrameType | None) -> SharedQuery | None:
        if os.getpid() != self._pid:  # A fork's notes end with it.
            text = None if query.requirement is None else str(query.requirement)
            child_log.append(os.environ.get(child_log.VARIABLE), text, query.is_met, query.device)
        return self.notebook.write(query, caller)

"""What the parts of one pytest session share. `entry` hands each part the pieces that it uses."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

from .. import current
from .gating.marker_names import MarkerNames, marks_named
from .gating.notes import Notebook
from .options import Configuration
from .summary import Summary

if TYPE_CHECKING:
    from ..probes.detector import Delegate, Run
    from ..registry import Registry
    from ..testbed import Testbed
    from .gating.needs import Needs
    from .gating.needs_reader import NeedsReader

TESTBED: pytest.StashKey[LazyTestbed] = pytest.StashKey()


class CollectionState:
    """How far collection has got, and what it could not collect."""

    def __init__(self) -> None:
        self.has_ended = False  # It stays false after an interrupt.
        self.first_environ = dict(os.environ)  # Before any conftest was loaded.
        self.last_environ: dict[str, str] = {}  # As collection left it.
        # The modules, classes and folders that were skipped or failed.
        self.uncollected: list[tuple[pytest.Collector, pytest.CollectReport]] = []


class LazyTestbed:
    """Call it for the session's testbed, which is made on first use."""

    configuration: Configuration

    def __init__(self, config: pytest.Config, collection: CollectionState) -> None:
        self._config, self._collection = config, collection
        self.probe_delegate: Delegate | None = None
        self._is_configured = False
        self._final: Testbed | None = None
        self._latest: Testbed | None = None
        config.stash[TESTBED] = self
        config.add_cleanup(self._end_probes)

    def read_configuration(self, options: object, is_final: bool = False) -> Registry | None:
        """Reads the settings and the registered names. Gives the registry, if any are added."""
        self.configuration = Configuration(self._config, options)
        added = self.configuration.call_register_hooks()  # Last, since one may call hw.meets.
        self._is_configured = is_final
        return added

    def __call__(self) -> Testbed:
        if self._final:
            return self._final
        from ..testbed import Testbed

        with current.lock:
            # While start-up conftests load, more kinds may come, so each answer is made afresh.
            is_early, is_read = not self._is_configured, hasattr(self, "configuration")
            if is_early and (not is_read or self.configuration.missed_plugins()):
                self.read_configuration(self._config.known_args_namespace)
            registry, settings = self.configuration.registry(), self.configuration.settings
            folder = self._config.invocation_params.dir
            testbed = Testbed(registry, settings, folder, self._latest, is_early)
            testbed.detector.delegate = self._delegate_probe
            if self._collection.has_ended:
                testbed.detection.freeze_environment(self._collection.last_environ)
            self._latest, self._final = testbed, None if is_early else testbed
            return testbed

    def end_collection(self) -> None:
        self._collection.has_ended, self._collection.last_environ = True, dict(os.environ)
        if self._final:
            self._final.detection.freeze_environment(self._collection.last_environ)

    def _end_probes(self) -> None:
        if self._latest:
            self._latest.detector.cancel_all_but()

    def _delegate_probe(self, kind: str, environ: dict[str, str]) -> Run | None:
        return self.probe_delegate(kind, environ) if self.probe_delegate else None


class Gates:
    """Gives each test's needs, and knows whether the suite has used anything of ours."""

    markers: MarkerNames  # Known once pytest is configured.

    def __init__(
        self, testbed: LazyTestbed, notebook: Notebook, on_first_use: Callable[[], None]
    ) -> None:
        self._testbed, self._notebook, self._on_first_use = testbed, notebook, on_first_use
        self.in_use = False
        self._reader: NeedsReader | None = None

    def note_use(self) -> None:
        if not self.in_use:
            self.in_use = True
            self._on_first_use()

    def reader(self) -> NeedsReader:
        if self._reader is None:
            from .gating.needs_reader import NeedsReader

            self.note_use()
            self._reader = NeedsReader(self._testbed(), self._notebook, self.markers)
        return self._reader

    def needs_of(self, item: pytest.Item) -> Needs | None:
        """By the marks that the test has now. None for a test that we have nothing to do with."""
        marks = marks_named(self.markers.gates, item)
        if not marks and not self.in_use:
            return None
        return (self._reader or self.reader()).needs_of(item, marks)


class Session:
    """All of the shared pieces."""

    summary: Summary  # Made once pytest is configured.

    def __init__(self, config: pytest.Config, on_first_use: Callable[[], None]) -> None:
        self.notebook = Notebook()
        self.collection = CollectionState()
        self.testbed = LazyTestbed(config, self.collection)
        self.gates = Gates(self.testbed, self.notebook, on_first_use)

    def configure(self, config: pytest.Config) -> None:
        added = self.testbed.read_configuration(config.option, is_final=True)
        settings = self.testbed.configuration.settings
        self.gates.markers = MarkerNames(config, settings, added)
        self.summary = Summary(settings)

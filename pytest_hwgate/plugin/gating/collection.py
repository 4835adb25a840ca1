"""Follows collection: device cases, implied marks, early probes and --hw-deselect."""

import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import TYPE_CHECKING

import pytest

from ...names import TARGET_FIXTURES
from ..options import is_preview
from ..pytest_internals import around_selection, parametrized_names, raised_in_collection
from ..session import CollectionState, Gates, LazyTestbed
from ..summary import Summary
from .marker_names import marks_named
from .notes import NOTES, Notebook, Notes
from .report_labels import reason_of, saved_reason

if TYPE_CHECKING:
    from .needs import Needs

# The needs whose implied marks the test has.
_FOLLOWED: pytest.StashKey[Needs | None] = pytest.StashKey()
_RESULTS_OF_A_CHECK = (int, str, tuple, type(None))


class Collection:
    """The collection hooks. Nothing here decides a test's outcome; set-up does."""

    def __init__(
        self,
        config: pytest.Config,
        testbed: LazyTestbed,
        gates: Gates,
        notebook: Notebook,
        collection: CollectionState,
        summary: Summary,
        start_leases: Callable[[], object],
    ) -> None:
        self._config, self._testbed, self._gates, self._notebook = config, testbed, gates, notebook
        self._collection, self._summary, self._start_leases = collection, summary, start_leases
        settings = self._settings = testbed.configuration.settings
        self._deselects = settings.flag("deselect") and "fleet" not in settings.given
        lists_only = config.getoption("collectonly")
        self._probes = not lists_only or settings.is_recording() or self._deselects
        self._kinds_of: dict[Needs, set[str]] = {}
        self._started: set[str] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        self._gates.markers.leave_declared_to_the_project()
        return (yield)

    def pytest_plugin_registered(self) -> None:
        """Gives up the markers that a newly loaded conftest declares."""
        self._gates.markers.leave_declared_to_the_project()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        if isinstance(collector, pytest.Module):
            self._notebook.test_files[collector.path] = collector.nodeid
        notes = collector.stash[NOTES] = Notes()
        with self._notebook.turned_to(notes):
            report = yield
        if report.passed:
            return report
        raised = raised_in_collection(report)
        if raised is not None and hasattr(raised, "hwgate_query"):
            self._notebook.skip_was_reported(raised)
            vars(report)["hwgate_gated"] = True
        elif notes.queries and report.failed and is_preview(self._config, self._settings):
            # Its imports may well need the hardware that this machine lacks.
            report.longrepr, report.outcome = (str(collector.path), 0, reason_of(report)), "skipped"
        vars(report)["hwgate_reason"] = saved_reason(report, raised)
        self._collection.uncollected.append((collector, report))
        return report

    def pytest_pycollect_makeitem(
        self, collector: pytest.Module | pytest.Class, name: str, obj: object
    ) -> None:
        if isinstance(obj, _RESULTS_OF_A_CHECK) and collector.funcnamefilter(name):
            from .lost_tests import check_not_lost

            check_not_lost(collector, name, self._gates.markers.gates)

    @pytest.hookimpl(wrapper=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> Generator[None, object, object]:
        result = yield  # First, since the project may parametrize these names itself.
        for name, companion in TARGET_FIXTURES.items():
            if companion in metafunc.fixturenames:
                reader, taken = self._gates.reader(), parametrized_names(metafunc)
                if companion in metafunc.fixturenames and name not in taken:
                    _add_marks_of_gates(metafunc.definition)
                    cases = reader.cases_of(metafunc.definition, name)
                    listed = self._testbed().machine.targets.kinds
                    self._start({kind for case in cases for kind in case.kinds() if kind in listed})
                    ids = [case.id for case in cases]
                    metafunc.parametrize(name, cases, indirect=True, ids=ids)
        return result

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        _add_marks_of_gates(item)
        self._follow(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, object, object]:
        for late in sorted(self._testbed.configuration.missed_plugins()):
            raise pytest.UsageError(
                f"{late} implements pytest_hwgate_register, but was loaded after the session "
                f"began; move the hook to {config.rootpath / 'conftest.py'}, or to a plugin"
            )
        if config.getoption("markexpr") or config.getoption("keyword"):
            with around_selection(config, before=lambda: self._follow_all(items)):
                result = yield
        else:
            result = yield
        self._testbed.end_collection()
        if self._deselects:
            self._deselect(items)
        return result

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, object, object]:
        # This hook also runs after an interrupt, when nothing may be waited for.
        if self._collection.has_ended:
            selected = self._follow_all(session.items)
            self._wait_for_probes(selected)
            # The first test reads for itself.
            self._read_free_memory(selected - set(map(self._follow, session.items[:1])))
            if any(needs.exclusive for needs in selected):
                self._start_leases()
            self._name_the_projects_markers(session.items)
        return (yield)

    def _follow(self, item: pytest.Item) -> Needs | None:
        """Brings the test's implied marks up to date, and starts its probes."""
        needs, stash = self._gates.needs_of(item), item.stash
        before = stash[_FOLLOWED] if _FOLLOWED in stash else None  # noqa: SIM401 (get raises within)
        if needs is before:
            return needs
        stash[_FOLLOWED] = needs
        if before:
            stale = {id(decorator.mark) for decorator in before.implied_marks}
            item.own_markers[:] = [mark for mark in item.own_markers if id(mark) not in stale]
        for decorator in needs.implied_marks if needs else ():
            item.add_marker(decorator)
        if needs and needs not in self._kinds_of:
            self._kinds_of[needs] = needs.kinds_to_probe(self._testbed())
            self._start(self._kinds_of[needs])
        return needs

    def _start(self, kinds: set[str]) -> None:
        if self._probes:
            self._testbed().detection.start(kinds - self._started)
            self._started |= kinds

    def _follow_all(self, items: Iterable[pytest.Item]) -> set[Needs]:
        return set(filter(None, map(self._follow, items)))

    def _wait_for_probes(self, selected: Iterable[Needs]) -> None:
        """Waits for the selected tests' probes, so that none runs beside a test or a fork."""
        kinds = {kind for needs in selected for kind in self._kinds_of[needs]}
        if kinds and self._probes and not self._testbed().machine.simulated:
            testbed = self._testbed()
            testbed.detection.start(kinds)  # Again, if a mask has changed since.
            runtimes = map(testbed.machine.runtime_even_if_unlisted, kinds)
            self._summary.faults.update(filter(None, (one.fault() for one in runtimes)))

    def _read_free_memory(self, selected: Iterable[Needs]) -> None:
        """Reads what the devices have before any test has taken some."""
        readers = [needs for needs in selected if needs.reads_free_memory()]
        if readers and not self._config.getoption("collectonly"):
            evidence = self._testbed().evidence()._replace(software=None)
            for needs in readers:
                needs.decide(evidence)

    def _deselect(self, items: list[pytest.Item]) -> None:
        selected = self._follow_all(items)
        self._wait_for_probes(selected)
        evidence = self._testbed().evidence().devices_only()
        ruled_out = {needs for needs in selected if needs.is_ruled_out(evidence)}
        dropped = [item for item in items if self._gates.needs_of(item) in ruled_out]
        if dropped:
            gone = set(map(id, dropped))
            items[:] = [item for item in items if id(item) not in gone]
            self._summary.deselected.update(item.nodeid for item in dropped)
            self._config.hook.pytest_deselected(items=dropped)

    def _name_the_projects_markers(self, items: Sequence[pytest.Item]) -> None:
        """Tells a suite that uses us which of its markers are its own, and so no gates."""
        theirs = self._gates.markers.theirs
        if theirs and self._suite_knows_us(items):
            used = {mark.name for item in items for mark in marks_named(theirs, item)}
            self._summary.notices += [
                f"hwgate: {name} is not a gate here, since the project declares that marker "
                "itself; delete the declaration, or list it in hwgate_ignore_markers"
                for name in sorted(used)
            ]

    def _suite_knows_us(self, items: Sequence[pytest.Item]) -> bool:
        knows_a_name = "pytest_hwgate.requirements.logic" in sys.modules
        if self._gates.in_use or self._settings.given or knows_a_name:
            return True
        package = sys.modules["pytest_hwgate"]
        modules = {getattr(item, "module", None) for item in items}
        modules.update(self._config.pluginmanager.get_plugins())
        names = (value for module in modules for value in getattr(module, "__dict__", {}).values())
        return any(value is package for value in names)


def _add_marks_of_gates(item: pytest.Item) -> None:
    """Gives the test the marks that `hw.gate` has left on its function."""
    if isinstance(item, pytest.Function):
        for mark in getattr(item.obj, "__dict__", {}).get("hwgate_marks", ()):
            item.add_marker(mark)

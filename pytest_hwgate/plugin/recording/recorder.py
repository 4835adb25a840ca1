"""--hw-report and --hw-json: keeps the run record, from pytest's reports."""

import os
from collections.abc import Generator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from ...errors import InputError
from ...files import is_stream, listed_paths, write_atomically
from ...launch import own_launch
from ...reports.machines import run_lines
from ...reports.record import Question, Record, RecordedMachine, Result, SharedQuestion, Test
from ...reports.record_reader import record_from_data
from ...reports.record_writer import RecordFile, rank_path, record_text
from ...settings import Settings
from ...testbed import Testbed
from ..options import is_distributed, usage_errors
from ..session import CollectionState
from ..xdist.internals import worker_of
from .collected_tests import CollectedTests
from .progress import Progress, changed
from .questions import Questions

_FINISHED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)


class Recorder:
    """Keeps the record where the reports arrive, which under xdist is the controller."""

    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        testbed: Testbed,
        collection: CollectionState,
        collected_tests: CollectedTests,
        questions: Questions,
    ) -> None:
        self._config, self._settings, self._testbed = config, settings, testbed
        self._collection, self._collected_tests, self._questions = (
            collection,
            collected_tests,
            questions,
        )
        self._machines: list[RecordedMachine] = []
        self._machine_of_worker: dict[str | None, int] = {}
        self._tests: list[Test] = []
        self._places: dict[object, int] = {}
        self._recorded_ids: dict[str, str] = {}
        self._progress: dict[object, tuple[Test, Progress]] = {}  # Of the tests under way.
        self._running: dict[str, None] = {}
        self._first_worker: dict[str, str] = {}
        self._shared: dict[SharedQuestion, None] = {}
        self._collections: list[bool] = []
        self._collections_due = 1
        self._stopped = False
        self._complete = False
        self._launch = own_launch()
        path = record_path(config, settings)
        self._file = RecordFile(path) if path else None

    def _record(self) -> Record:
        machines = self._machines
        if len(machines) == 1:
            machines = [machines[0]._replace(workers=())]
        collected = len(self._collections) >= self._collections_due and all(self._collections)
        simulated = self._testbed.machine.simulated
        record = Record(machines, self._tests, collected, self._complete, simulated)
        ranks = 1 if self._launch.rank else self._launch.size
        return record._replace(shared=list(self._shared), ranks=ranks)

    def _write(self, is_final: bool = False) -> None:
        if self._file:
            with usage_errors(), self._settings.given["json"].blamed():
                (self._file.finish if is_final else self._file.begin)(self._record())

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self._write()  # This proves the path before any test runs.
        if self._file:
            self._config.add_cleanup(self._file.close)
        if not is_distributed(self._config):
            self._testbed.detection.start_all()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[object]) -> None:
        self._collections_due = len(specs)

    @pytest.hookimpl(trylast=True)  # After any plugin that replaces tests.
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._collection.has_ended:
            self._add(None, self._collected_tests.at_collection(session.items, self._questions))

    def add_worker(self, name: str, data: dict[str, Any], recorded_ids: Mapping[str, str]) -> None:
        self._recorded_ids |= recorded_ids
        self._add(name, record_from_data(data))

    def _add(self, worker: str | None, collection: Record) -> None:
        self._collections.append(collection.collected)
        machine, known = collection.machines[0], [m._replace(workers=()) for m in self._machines]
        if machine not in known:
            self._machines.append(machine)
        number = self._machine_of_worker[worker] = [*known, machine].index(machine)
        workers = (*self._machines[number].workers, *filter(None, [worker]))
        self._machines[number] = machine._replace(workers=tuple(sorted(workers)))
        self._shared |= dict.fromkeys(collection.shared)
        for test in collection.tests:
            earlier = self._get(test.id)
            was_deselected = earlier and earlier.result.outcome == "deselected"
            if earlier is None or (was_deselected and test.result.is_waiting):
                self._put(test.id, test, changed(test.result, machine=number))
        if len(self._collections) >= self._collections_due:
            self._write()

    def _get(self, key: object) -> Test | None:
        return self._tests[self._places[key]] if key in self._places else None

    def _put(self, key: object, test: Test, result: Result) -> int:
        place = self._places.setdefault(key, len(self._tests))
        self._tests[place : place + 1] = [Test(test.id, test.function, result, test.family)]
        return place

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._file and (own := self._recorded_ids.get(nodeid, nodeid)) not in self._running:
            self._running[own] = None
            self._file.update(self._running)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        reported, worker = report.nodeid, worker_of(report)
        nodeid = self._recorded_ids.get(reported, reported)
        # Under --dist each a test runs on every worker, and each run gets an entry.
        is_repeat = worker and self._first_worker.setdefault(nodeid, worker) != worker
        key = (nodeid, worker) if is_repeat else nodeid
        when, under_way = report.when, self._progress.get(key)
        if under_way is None:
            test = self._get(key) or self._get(nodeid) or Test(nodeid, nodeid, Result("not_run"))
            under_way = self._progress[key] = test, Progress(test.result)
        test, progress = under_way
        if when == "setup":
            progress.begin(self._machine_of_worker.get(worker))
        progress.add(report)
        if when not in ("setup", "call"):  # A crashed worker's report is of no phase.
            del self._progress[key]
            self._save(self._put(key, test, progress.result), report)

    def _save(self, place: int, last: pytest.TestReport) -> None:
        new = []
        for question, *rest in getattr(last, "hwgate_shared", ()):
            if (shared := SharedQuestion(Question(*question), *rest)) not in self._shared:
                self._shared[shared] = None
                new.append(shared)
        if self._file:
            test = self._tests[place]
            self._running.pop(test.id, None)
            self._file.update(self._running, (place, test), new)

    def pytest_keyboard_interrupt(self) -> None:
        self._stopped = True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(
        self, session: pytest.Session, exitstatus: int
    ) -> Generator[None, object, object]:
        for key, (test, progress) in self._progress.items():
            self._put(key, test, progress.result)
        # xdist ends in order when it runs out of restarts, with tests still waiting.
        waiting = any(test.result.is_waiting for test in self._tests)
        stopped = self._stopped or session.shouldfail or session.shouldstop or waiting
        self._complete = exitstatus in _FINISHED and self._record().collected and not stopped
        try:
            return (yield)
        finally:
            try:
                self._shared |= dict.fromkeys(self._questions.take_new())  # A controller's own.
                self._write(is_final=True)
            except pytest.UsageError as error:  # The folder went away, or the disk filled.
                pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        record, config = self._record(), self._config
        if self._settings.flag("report") and record.machines:
            simulated = f" (simulated as {record.simulated!r})" if record.simulated else ""
            terminalreporter.write_sep("=", f"hardware report{simulated}")
            preview, verbose = config.getoption("collectonly"), config.getoption("verbose") > 0
            for line in run_lines(record, preview, verbose):
                terminalreporter.write_line(line)


def record_path(config: pytest.Config, settings: Settings) -> Path | None:
    def checked(text: str) -> Path:
        path = config.invocation_params.dir / Path(text).expanduser()
        # As in `--hw-json test_gemm.py`, where the path was forgotten.
        if path.suffix == ".py" or path.is_dir():
            raise InputError(
                f"{text!r} is {'a folder' if path.is_dir() else 'Python source'}; name a JSON file"
            )
        return path if is_stream(path) else rank_path(path, own_launch().rank)

    return settings.read("json", checked, None)


def supersede_old_record(config: pytest.Config, settings: Settings) -> None:
    """Writes an empty record at once, lest an earlier run's pass for this one's."""
    options = vars(config.known_args_namespace)
    only_tells = any(map(options.get, ("help", "version", "markers", "cacheshow", "hw_fleet")))
    if only_tells or "PYTEST_XDIST_WORKER" in os.environ:
        return
    path = record_path(config, settings)
    folder = config.invocation_params.dir
    inputs: list[Path] = settings.read("covered_by", lambda text: listed_paths(text, folder), [])
    patterns = [os.path.abspath(one).replace("[", "[[]") for one in inputs]
    if path and not is_stream(path):
        places = [os.path.abspath(place) for place in (path, *path.parents)]
        if not any(fnmatch(place, pattern) for place in places for pattern in patterns):
            write_atomically(path, record_text(Record([], [], collected=False, complete=False)))

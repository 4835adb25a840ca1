"""The run record: the machines, and what became of each test."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..hardware.machine import Runtime

VERSION = 3

BODY_RAN = frozenset({"passed", "failed", "xfailed", "xpassed"})
OUTCOMES = BODY_RAN | {
    *("skipped", "error", "deselected", "not_run", "running"),
    *("would_run", "would_skip", "would_error"),
}
_FATES = {"error": "errored", "running": "killed", "unjudged": "not judged"}


class Question(NamedTuple):
    """A call of `hw.meets` or `hw.require`, or a direct reading of the machine."""

    text: str
    answer: bool = False
    required: bool = False  # The running test called `hw.require`, so some of it depends on a yes.
    repeatable: bool = True  # The text is enough to ask it again.
    on_device: bool = False  # It was about the test's own device, and not the whole machine.


class SharedQuestion(NamedTuple):
    """A question by code that may have kept the answer for other tests."""

    question: Question
    at: str  # Its file and line.
    file: str = ""  # The test file whose tests may depend on it; empty for all tests.
    device: str = ""  # The device that it was about, if it was about one.


class Result(NamedTuple):
    """What became of a test. Many tests share one, so it holds nothing of their ids."""

    outcome: str
    requirement: str = ""  # Empty for a test that is not gated.
    reason: str = ""
    machine: int = 0
    collector: bool = False  # This is a module, class or folder that gave no tests.
    # For a test with a case per device:
    target: str = ""
    named: bool = False  # The project named this target, so no other case can stand in for it.
    impossible: bool = False  # The gates admit this case on no machine.
    # For --hw-covered-by:
    declared: str = ""  # The requirement without the `hw.require` calls of the running test.
    devices: tuple[str, ...] = ()  # The kind and type of each device that met the gates.
    questions: frozenset[Question] = frozenset()
    doubt: str = ""  # Why passing here says too little about another machine.
    covered_by: str = ""  # The record on whose word it was left out.
    model: str = ""  # Of the Target that it received.
    # For merging:
    by_gate: bool = False  # The reason is a gate's own.
    always_skipped: bool = False  # It is written with `pytest.mark.skip`.
    build_lacks: bool = False  # The machine has this case's device, and the build cannot use it.
    lint: bool = False  # It checks a Python file's text, and is no test of that module.
    # For comparing:
    teardown_failed: bool = False
    subtests: str = ""  # How many had each outcome.

    @property
    def fate(self) -> str:
        """The outcome, as reports word it."""
        return _FATES.get(self.outcome, self.outcome.replace("_", " "))

    @property
    def is_waiting(self) -> bool:
        """Whether the test was selected, and the run never got to it."""
        return self.outcome == "not_run" and not self.reason


class Test(NamedTuple):
    """One entry of a record."""

    id: str
    function: str  # The start of the id, which all cases of one function share.
    result: Result
    family: str = ""  # The same for those cases of a function that differ only in their device.


class RecordedMachine(NamedTuple):
    """The hardware that a run saw. If its xdist workers differ, each sort of worker has one."""

    runtimes: Mapping[str, Runtime]
    workers: tuple[str, ...] = ()
    backend: str = ""  # Of the run's device, with that device's type.
    device: str = ""  # The run's device, for people.


class Record(NamedTuple):
    """One run of pytest."""

    machines: Sequence[RecordedMachine]
    tests: Sequence[Test]
    collected: bool = True
    complete: bool = True
    simulated: str | None = None
    name: str = ""
    version: int = VERSION  # Of the format that it was saved in.
    shared: Sequence[SharedQuestion] = ()
    killed: bool = False  # Its process never wrote the end of it.
    ranks: int = 1  # How many processes were launched together. Each has a file.
    missing_part: str = ""  # The file of a rank, if it is not there.

    def flaw(self) -> str:
        """Why the record cannot show which tests exist; empty if it can."""
        if not self.collected:
            return "its run was killed or stopped before it had collected every test"
        if self.missing_part:
            return f"{self.missing_part} is missing"
        if self.killed:
            running = [test.id for test in self.tests if test.result.outcome == "running"]
            return "its run was killed" + (f" during {' and '.join(running)}" if running else "")
        has_tests = any(not (test.result.collector or test.result.lint) for test in self.tests)
        return "" if has_tests else "it has no tests"

"""Labels the reports of our skips and errors. A report is all that reaches an xdist controller."""

import os
from collections.abc import Generator
from functools import cache
from pathlib import Path

import pytest

from ...errors import GateError, InputError, WrongKindError
from .notes import NOTES


def gated(outcome: BaseException, by_marker: bool = False) -> BaseException:
    """Labels a skip or failure as ours. A fixture's skip is raised again for later tests."""
    vars(outcome).update(hwgate_gated=True, hwgate_by_marker=by_marker)
    return outcome


def gate_failure(reason: str) -> BaseException:
    return gated(pytest.fail.Exception(reason, pytrace=False))


class ReportLabels:
    """Marks the reports of our skips and faults, and keeps an xfail from swallowing a fault."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.excinfo:
            _label(report, item, call.excinfo.value)
        return report


def _label(report: pytest.TestReport, item: pytest.Item, raised: BaseException) -> None:
    if isinstance(raised, pytest.xfail.Exception) and is_flagged(item, "expecting_failure"):
        notes = item.stash.get(NOTES, None)
        if notes and notes.fault:
            raised, report.longrepr = GateError(), notes.fault
    if not hasattr(raised, "hwgate_gated") and not _is_fault(raised):
        return
    vars(report)["hwgate_gated"] = True
    if not isinstance(raised, pytest.skip.Exception):
        report.outcome = "failed"
        vars(report).pop("wasxfail", None)
    elif vars(raised)["hwgate_by_marker"] and isinstance(report.longrepr, tuple):
        path, line, _ = item.location  # So that -rs points at the test, and not at this plugin.
        where = _absolute(item.config.rootpath, path)
        report.longrepr = where, (line or 0) + 1, report.longrepr[2]


def _is_fault(raised: BaseException) -> bool:
    return isinstance(raised, GateError | InputError) and not isinstance(raised, WrongKindError)


@cache
def _absolute(root: Path, path: str) -> str:
    return os.path.normpath(root / path)


def is_flagged(item: pytest.Item, flag: str) -> bool:
    """Whether unittest's "skip" or "expecting_failure" is set on the test or on its class."""
    return bool(unittest_flag(item, flag))


def unittest_flag(item: pytest.Item, flag: str) -> object:
    cls = getattr(item, "cls", None)
    is_test_case = hasattr(cls, "skipTest")  # pytest ignores the flags of any other class.
    owners = (getattr(item, "function", None), cls if is_test_case else None)
    return next(filter(None, (getattr(one, f"__unittest_{flag}__", None) for one in owners)), None)


def saved_reason(
    report: pytest.TestReport | pytest.CollectReport, raised: BaseException | None
) -> str:
    """The reason for the record. Of another's error only the type: its text may hold a secret."""
    if isinstance(report.longrepr, tuple) or hasattr(report, "hwgate_gated"):
        return reason_of(report)
    if isinstance(raised, pytest.Collector.CollectError):
        raised = raised.__cause__ or raised
    if raised is not None and _is_fault(raised):
        return str(raised).partition("\n")[0]
    return "" if raised is None else type(raised).__name__


def reason_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    """A skip's reason, or the line of an error that says the most."""
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped: ")
    if crash := getattr(report.longrepr, "reprcrash", None):
        return str(crash.message).removeprefix("Failed: ").partition("\n")[0]
    return str(report.longrepr).strip().rpartition("\n")[2].removeprefix("E ").strip()

"""What a run says without being asked: in its summary, and in --junitxml's report."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pytest

from ..settings import Settings
from ..text import counted
from .pytest_internals import junit_writer


class Summary:
    """What the run has to say at its end. Under xdist, the workers' shares are added to it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.simulated: str | None = None
        self.faults: set[str] = set()
        self.deselected: set[str] = set()  # By --hw-deselect.
        self.left_out: dict[str, str] = {}  # By --hw-covered-by: the record that each passed in.
        self.devices: dict[str, str] = {}  # For --junitxml: by kind, what the workers found.
        self.notices: list[str] = []

    def header(self) -> list[str]:
        if self.simulated is None:
            return []
        warning = "these results say nothing of real hardware"
        return [f"hwgate: simulated as {self.simulated!r}; {warning}"]

    def lines(self, reports: Mapping[str, Sequence[Any]]) -> list[str]:
        """The summary, from the reports by outcome, which may come from workers or forks."""
        skipped, errors, failures = (
            [report for report in reports.get(outcome, ()) if hasattr(report, "hwgate_gated")]
            for outcome in ("skipped", "error", "failed")
        )
        modules = sum(report.when == "collect" for report in skipped)
        counts = (
            (len(skipped) - modules, "test", "skipped"),
            (modules, "module", "skipped"),
            (len(self.deselected), "test", "deselected"),
            (len(errors) + len(failures), "test", "errored"),
        )
        fates = ", ".join(f"{counted(count, noun)} {fate}" for count, noun, fate in counts if count)
        parts = [f"{fates} by gates"] if fates else []
        parts += sorted(self.faults)
        lines = [*dict.fromkeys(self.notices), *self.header()]
        if parts and "fleet" not in self._settings.given:
            pointer = "" if self._settings.flag("report") else " (--hw-report says why)"
            lines.append(f"hwgate: {'; '.join(parts)}{pointer}")
        if self.left_out:
            tests, records = counted(len(self.left_out), "test"), Counter(self.left_out.values())
            where = ", ".join(f"{count:,} in {name}" for name, count in records.items())
            lines.append(f"hwgate: left out {tests} that passed elsewhere ({where})")
        return lines


def add_junit_properties(
    config: pytest.Config, devices: Mapping[str, str], profile: str | None
) -> None:
    if writer := junit_writer(config):
        for name, value in {**({"simulated": profile} if profile else {}), **devices}.items():
            writer.add_global_property(f"hwgate.{name}", value)


def report_junit_error(config: pytest.Config, name: str, message: str) -> None:
    if writer := junit_writer(config):
        writer.pytest_collectreport(pytest.CollectReport(name, "failed", message, []))

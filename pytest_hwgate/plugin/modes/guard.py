"""--hw-require and --hw-device: a runner that lacks its hardware fails before any test."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import pytest

from ...errors import GateError
from ...requirements.device_cases import kinds_to_probe
from ...requirements.verdict import Evidence, Verdict
from ...settings import Settings
from ...testbed import Testbed
from ...text import plain
from ..options import is_distributed
from ..summary import report_junit_error
from ..xdist.spread import host_evidence

# In the order in which they are blamed.
_CAUSES = {
    "broken": "the driver is installed but does not work",
    "hidden": "a visibility variable set by the job or its scheduler",
    "disabled": "the target list leaves out a kind that is required",
    "available": "the job landed on a runner with other hardware than it asked for",
    "absent": "a runner without this hardware, a missing driver, or a container without access",
}


class Check(NamedTuple):
    """One thing that the runner must have."""

    source: str
    text: str
    judge: Callable[[Evidence], Verdict]
    is_the_runs_device: bool = False  # Every worker needs that. For the others, any one will do.


class Guard:
    """Stops the run before any test unless each requirement is met and its device is there."""

    def __init__(self, config: pytest.Config, testbed: Testbed, settings: Settings) -> None:
        self._config, self._testbed = config, testbed
        self._checks: list[Check] = []
        self._kinds: set[str] = set()
        if given := settings.given.get("require"):
            with given.blamed():
                for requirement in map(testbed.vocabulary.requirement, given.values):
                    self._checks.append(Check(given.source, str(requirement), requirement.judge))
                    self._kinds |= kinds_to_probe(requirement, testbed.machine)
        if testbed.run_device:
            given = settings.given["device"]
            self._checks.append(Check(given.source, given.text, testbed.run_device.find, True))

    def pytest_report_header(self) -> list[str]:
        if not (self._checks and self._checks[-1].is_the_runs_device):
            return []
        name = self._checks[-1].text
        if not is_distributed(self._config):  # Otherwise each worker finds its own.
            name = self._testbed.describe_run_device()[1] or name
        return [f"hwgate: the run's device is {plain(name)}"]

    def pytest_collection(self) -> None:
        if not is_distributed(self._config):
            self._testbed.detection.start(self._kinds)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if not is_distributed(session.config):
            self.enforce({"": self.shortfalls()})

    def shortfalls(self) -> list[list[str]]:
        """For each check, the lines that explain why it fails; none if it does not."""
        found = []
        for check in self._checks:
            lines = self._shortfall(check, self._testbed.evidence())
            if lines and not check.is_the_runs_device:
                lines = self._shortfall(check, host_evidence(self._testbed))
            found.append(lines)
        return found

    def _shortfall(self, check: Check, evidence: Evidence) -> list[str]:
        # Devices first, so that a missing module does not draw the blame for a broken driver.
        stages = (
            (evidence.devices_only(), ""),
            (evidence._replace(free_memory=None), "the job's set-up did not install or set it"),
            (evidence, "another process is using the device"),
        )
        try:
            for stage, cause in stages:
                verdict = check.judge(stage)
                if verdict.status != "met":
                    return [
                        f"needed: {verdict.need}",
                        f"found: {'; '.join(verdict.found)}",
                        f"likely cause: {cause or _device_cause(verdict)}",
                    ]
        except GateError as error:
            return f"error: {error}".splitlines()
        return []

    def unmet_lines(self, by_worker: Mapping[str, Sequence[list[str]]]) -> list[str]:
        """Explains each check that fails."""
        lines = []
        for place, check in enumerate(self._checks):
            fails = any if check.is_the_runs_device else all
            if fails(shortfalls[place] for shortfalls in by_worker.values()):
                lines.append(f"{check.source} is not met: {check.text}")
                alike: dict[tuple[str, ...], list[str]] = {}
                for worker, shortfalls in by_worker.items():
                    if shortfalls[place]:
                        alike.setdefault(tuple(shortfalls[place]), []).append(worker)
                for shortfall, workers in alike.items():
                    lines += [f" on {', '.join(workers)}:"] if any(workers) else []
                    lines += [f"  {line}" for line in shortfall]
        return lines

    def enforce(self, by_worker: Mapping[str, Sequence[list[str]]]) -> None:
        if lines := self.unmet_lines(by_worker):
            report_junit_error(self._config, "hw-require", "\n".join(lines))
            if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
                terminal.write_line("")
                for line in lines:
                    terminal.write_line(plain(line), red=True)
            pytest.exit(
                f"{lines[0].partition(': ')[0]}; no test was run", pytest.ExitCode.TESTS_FAILED
            )


def _device_cause(verdict: Verdict) -> str:
    states = verdict.states or ("available",)
    return next(cause for state, cause in _CAUSES.items() if state in states)

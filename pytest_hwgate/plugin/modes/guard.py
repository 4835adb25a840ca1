"""--hw-require: a runner that lacks its hardware fails, instead of skipping everything."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pytest

from ...errors import GateError
from ...requirements.device_cases import kinds_to_probe
from ...requirements.logic import Requirement, all_of
from ...requirements.verdict import Evidence, Verdict
from ...settings import Given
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


class Guard:
    """Stops the run before any test unless each requirement is met."""

    def __init__(self, config: pytest.Config, testbed: Testbed, given: Given) -> None:
        self._config, self._testbed = config, testbed
        self._source = given.source
        with given.blamed():
            self._requirements = [testbed.vocabulary.requirement(text) for text in given.values]

    def pytest_collection(self) -> None:
        if not is_distributed(self._config):
            kinds = kinds_to_probe(all_of(self._requirements), self._testbed.machine)
            self._testbed.detection.start(kinds)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if not is_distributed(session.config):
            self.enforce({"": self.shortfalls()})

    def shortfalls(self) -> list[list[str]]:
        """For each requirement, the lines that explain why it is not met; none if it is."""
        testbed = self._testbed
        return [
            self._shortfall(requirement, testbed.evidence())
            and self._shortfall(requirement, host_evidence(testbed))
            for requirement in self._requirements
        ]

    def _shortfall(self, requirement: Requirement, evidence: Evidence) -> list[str]:
        # Devices first, so that a missing module does not draw the blame for a broken driver.
        stages = (
            (evidence.devices_only(), ""),
            (evidence._replace(free_memory=None), "the job's set-up did not install or set it"),
            (evidence, "another process is using the device"),
        )
        try:
            for stage, cause in stages:
                verdict = requirement.judge(stage)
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
        """Explains each requirement that no worker meets."""
        lines = []
        for place, requirement in enumerate(self._requirements):
            if all(shortfalls[place] for shortfalls in by_worker.values()):
                lines.append(f"{self._source} is not met: {requirement}")
                alike: dict[tuple[str, ...], list[str]] = {}
                for worker, shortfalls in by_worker.items():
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
            pytest.exit(f"{self._source} is not met; no test was run", pytest.ExitCode.TESTS_FAILED)


def _device_cause(verdict: Verdict) -> str:
    states = verdict.states or ("available",)
    return next(cause for state, cause in _CAUSES.items() if state in states)

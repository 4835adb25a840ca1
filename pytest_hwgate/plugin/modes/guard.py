"""--hw-require and --hw-device: a runner that lacks its hardware fails before any test."""

from collections.abc import Iterator, Mapping, Sequence

import pytest

from ...requirements.runner_check import Check, CheckResult, checks_of
from ...settings import Settings
from ...testbed import Testbed
from ...text import plain
from ..options import is_distributed
from ..summary import report_junit_error
from ..xdist.spread import host_evidence

type ResultsByWorker = Mapping[str, Sequence[CheckResult]]


class Guard:
    """Stops the run before any test unless each requirement is met and its device is there."""

    def __init__(self, config: pytest.Config, testbed: Testbed, settings: Settings) -> None:
        self._config, self._testbed = config, testbed
        self._checks: list[Check] = []
        if given := settings.given.get("require"):
            self._checks = checks_of(given, testbed.vocabulary, testbed.machine)
        if testbed.run_device:
            given = settings.given["device"]
            kinds = testbed.run_device.candidates(testbed.machine)
            find = testbed.find_run_device
            self._checks.append(Check(given.source, given.text, find, kinds, True))

    def pytest_report_header(self) -> list[str]:
        if not (self._checks and self._checks[-1].is_the_runs_device):
            return []
        name = self._checks[-1].text
        if not is_distributed(self._config):  # Otherwise each worker finds its own.
            name = self._testbed.describe_run_device()[1] or name
        return [f"hwgate: the run's device is {plain(name)}"]

    def pytest_collection(self) -> None:
        if not is_distributed(self._config):
            self._testbed.detection.start({kind for check in self._checks for kind in check.kinds})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if not is_distributed(session.config):
            self.enforce({"": self.results()})

    def results(self) -> list[CheckResult]:
        """For each check, how this process fares."""
        results = []
        for check in self._checks:
            is_met, _ = result = check.result(self._testbed.evidence())
            if not (is_met or check.is_the_runs_device):
                result = check.result(host_evidence(self._testbed))
            results.append(result)
        return results

    def is_met(self, by_worker: ResultsByWorker) -> bool:
        return all(self._is_met(place, by_worker) for place in range(len(self._checks)))

    def _is_met(self, place: int, by_worker: ResultsByWorker) -> bool:
        enough = all if self._checks[place].is_the_runs_device else any
        return enough(results[place][0] for results in by_worker.values())

    def _lines(self, by_worker: ResultsByWorker, met: bool) -> Iterator[str]:
        """Explains the checks that are met, or those that are not."""
        for place, check in enumerate(self._checks):
            if self._is_met(place, by_worker) != met or (met and check.is_the_runs_device):
                continue
            yield check.headline(met)
            alike: dict[tuple[str, ...], list[str]] = {}
            for worker, results in by_worker.items():
                if results[place][0] == met:
                    alike.setdefault(tuple(results[place][1]), []).append(worker)
            for lines, workers in alike.items():
                yield from [f" on {', '.join(workers)}:"] if any(workers) and lines else []
                yield from (f"  {line}" for line in lines)

    def enforce(self, by_worker: ResultsByWorker) -> None:
        is_met = self.is_met(by_worker)
        lines = list(self._lines(by_worker, is_met))
        if lines and (terminal := self._config.pluginmanager.get_plugin("terminalreporter")):
            for line in lines if is_met else ["", *lines]:
                terminal.write_line(plain(line), red=not is_met)
        if not is_met:
            report_junit_error(self._config, "hw-require", "\n".join(lines))
            pytest.exit(
                f"{lines[0].partition(': ')[0]}; no test was run", pytest.ExitCode.TESTS_FAILED
            )

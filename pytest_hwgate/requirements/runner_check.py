"""What a runner must have, and what to say when it has it or lacks it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..errors import GateError
from ..hardware.machine import Machine
from ..settings import Given
from .device_cases import kinds_to_probe
from .verdict import Evidence, Verdict
from .vocabulary import Vocabulary

# In the order in which they are blamed.
_CAUSES = {
    "broken": "the driver is installed but does not work",
    "incomplete": "a device has failed; see the kernel log",
    "hidden": "a visibility variable set by the job or its scheduler",
    "disabled": "the target list leaves out a kind that is required",
    "available": "the job landed on a runner with other hardware than it asked for",
    "absent": "a runner without this hardware, a missing driver, or a container without access",
}

# Whether a check is met, and the lines that say what was found.
type CheckResult = tuple[bool, Sequence[str]]


class Check(NamedTuple):
    """One thing that the runner must have."""

    source: str
    text: str
    judge: Callable[[Evidence], Verdict]
    kinds: Sequence[str]  # Those that it asks about.
    is_the_runs_device: bool = False  # Every worker needs that. For the others, any one will do.

    def result(self, evidence: Evidence) -> CheckResult:
        # Devices first, so that a missing module does not draw the blame for a broken driver.
        stages = (
            (evidence.devices_only(), ""),
            (evidence._replace(free_memory=None), "the job's set-up did not install or set it"),
            (evidence, "another process is using the device"),
        )
        try:
            for stage, cause in stages:
                verdict = self.judge(stage)
                if verdict.status != "met":
                    return False, self._shortfall(verdict, cause, evidence.machine)
        except GateError as error:
            return False, f"error: {error}".splitlines()
        kinds = dict.fromkeys(device.kind for device in verdict.devices)
        runtimes = (evidence.machine.found[kind] for kind in kinds)
        found = [f"{one.kind} has {one.in_brief()} {one.detail}".rstrip() for one in runtimes]
        return True, [f"found: {finding}" for finding in found or verdict.found]

    def _shortfall(self, verdict: Verdict, cause: str, machine: Machine) -> list[str]:
        found = list(verdict.found)
        if not cause:
            states = verdict.states or ("available",)
            cause = next(cause for state, cause in _CAUSES.items() if state in states)
            # Only a mask or a loss gives a runtime both devices and a detail.
            limited = [
                one for one in map(machine.runtime, self.kinds) if one.devices and one.detail
            ]
            found += [runtime.describe_count() for runtime in limited]
            if limited and cause == _CAUSES["available"]:
                cause = f"{_CAUSES['hidden']}, or else {cause}"
        return [
            f"needed: {verdict.need}",
            f"found: {'; '.join(dict.fromkeys(found))}",
            f"likely cause: {cause}",
        ]

    def headline(self, is_met: bool) -> str:
        return f"{self.source} is {'met' if is_met else 'not met'}: {self.text}"


def checks_of(given: Given, vocabulary: Vocabulary, machine: Machine) -> list[Check]:
    with given.blamed():
        return [
            Check(given.source, str(one), one.judge, sorted(kinds_to_probe(one, machine)))
            for one in map(vocabulary.requirement, given.values)
        ]

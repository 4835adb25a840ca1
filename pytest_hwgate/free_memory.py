"""Reads devices' free memory, and waits for memory that they had earlier in the run."""

import time
from collections.abc import Callable

from .errors import DriverError, GateError
from .hardware.machine import Machine
from .hardware.target import Target
from .probes.detector import Detector
from .requirements.verdict import Evidence, Verdict

_PATIENCE = 3  # Seconds. A driver frees a process's memory a moment after that has ended.


class FreeMemory:
    """Remembers the most that each device has had."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._most: dict[Target, int] = {}
        self._patience = _PATIENCE

    def reader(self, machine: Machine) -> Callable[[Target], int | None]:
        """A function that reads all of a kind's devices once, when it is first asked about one."""
        readings: dict[str, list[int | str | None]] = {}

        def free_memory(device: Target) -> int | None:
            if device.kind not in readings:
                devices = machine.found[device.kind].devices
                readings[device.kind] = list(self._detector.free_memory(device.definition, devices))
            reading = readings[device.kind][device.index]
            if isinstance(reading, str):
                raise DriverError(f"the free memory of {device} cannot be read: {reading}")
            if reading is not None:
                self._most[device] = max(reading, self._most.get(device, 0))
            return reading

        return free_memory

    def wait(self, read: Callable[[], Evidence], judge: Callable[[Evidence], Verdict]) -> Evidence:
        """The evidence to go by. Raises if only memory that was free earlier stays taken."""
        deadline = time.monotonic() + self._patience
        while True:
            verdict = judge(evidence := read())
            if verdict.status == "met":
                self._patience = _PATIENCE
            at_best = evidence._replace(free_memory=self._most.get)
            if verdict.status != "unmet" or judge(at_best).status != "met":
                return evidence
            if time.monotonic() >= deadline:
                self._patience = 0  # Each of the next tests would wait as vainly.
                raise GateError(
                    f"{verdict.reason()}, though it had enough earlier in this run. Free what "
                    "earlier tests hold, as with gc.collect() and torch.cuda.empty_cache() in a "
                    "fixture; if other workers use the device, mark this test hw_exclusive"
                )
            time.sleep(0.2)

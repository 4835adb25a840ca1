"""What a requirement is judged against, and what comes of it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from ..errors import GateError
from ..hardware.machine import Machine, Runtime, State
from ..hardware.target import Target
from ..text import plain

# "unreported" and "broken" are the two ways to be unknown: one ends in a skip, one in an error.
type Status = Literal["met", "unmet", "unreported", "broken"]
type Outcome = Literal["run", "skip", "error"]


class Verdict(NamedTuple):
    """Whether a requirement is met, and if it is not, why."""

    status: Status
    need: str = ""
    found: tuple[str, ...] = ()
    devices: tuple[Target, ...] = ()  # Those that met it. In a device case, that one is first.
    note: str = ""  # A gate's own reason=.
    target: Target | None = None  # In a device case, what the test receives.
    assumed: bool = False  # Met so far, but a part is unjudged, so it may as well fail.
    negated: bool = False  # The need is for something not to be there.
    # Of the runtimes that fell short. "incomplete" is one whose lost device might have done.
    states: tuple[State | Literal["incomplete"], ...] = ()

    def reason(self, note: str = "") -> str:
        note = note or self.note
        explanation = "; ".join((f"needs {self.need}", *self.found))
        return plain(f"{note}: {explanation}" if note else explanation)

    def is_fault(self) -> bool:
        return self.status == "broken" or "incomplete" in self.states

    def doubt(self) -> int:
        """Of several that are not met, the one in most doubt decides."""
        return ("unmet", "unreported", "broken").index(self.status)

    def status_and_models(self) -> object:
        """Equal for two machines that meet a requirement with the same models, or both fail it."""
        return self.status == "met", [device.describe() for device in self.devices]

    def minding_losses(self, runtime: Runtime) -> Verdict:
        """Nobody can say what a lost device was like, so it is no ground for a skip."""
        if not runtime.lost or self.status == "met":
            return self
        found = dict.fromkeys([*self.found, runtime.describe_count()])
        return self._replace(found=tuple(found), states=("incomplete",))

    @classmethod
    def unavailable(cls, runtime: Runtime, need: str = "") -> Verdict:
        if runtime.is_users_fault:
            raise GateError(runtime.detail)
        status = _STATUS_OF_STATE.get(runtime.state, "unmet")
        return cls(status, need, (str(runtime),), states=(runtime.state,))


_STATUS_OF_STATE: dict[str, Status] = {"broken": "broken", "disabled": "unreported"}
MET = Verdict("met")
UNJUDGED = Verdict("met", assumed=True)


class SoftwareChecks:
    """Remembers each import, fact and tool version for the session, and each one's failure."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self._results: dict[object, Any] = {}
        self._failures: dict[object, str] = {}

    def once[T](self, key: object, check: Callable[[], T]) -> T:
        if key in self._failures:
            raise GateError(self._failures[key])
        if key not in self._results:
            try:
                self._results[key] = check()
            except GateError as error:
                self._failures[key] = str(error)
                raise
        result: T = self._results[key]
        return result


class Evidence(NamedTuple):
    """What a requirement is judged against. What is left out is assumed to be as the test needs."""

    machine: Machine
    software: SoftwareChecks | None = None
    free_memory: Callable[[Target], int | None] | None = None
    assumed_kinds: frozenset[str] = frozenset()
    # The machine as a framework's installed build can use it. No build is held against a profile.
    seen_by: Callable[[str], Machine] | None = None
    # Judges a requirement on the run's device, if the run has one.
    run_device: Callable[[Any, Evidence], Verdict] | None = None
    is_whole_run: bool = False  # The case below is that of the run's device.
    # In a device case: its kind and backend, its device if any, and what the test receives.
    kind: str | None = None
    backend: str = ""
    device: Target | None = None
    target: Target | None = None

    def on(self, device: Target, target: Target) -> Evidence:
        return self._replace(
            kind=device.kind, backend=target.backend_name, device=device, target=target
        )

    def on_device_of(self, verdict: Verdict | None) -> Evidence:
        """For further questions of a test that this verdict admitted."""
        return self.on(verdict.devices[0], verdict.target) if verdict and verdict.target else self

    def off_device(self) -> Evidence:
        """For a question about the machine, whatever the run's device."""
        return self._replace(
            run_device=None, is_whole_run=False, kind=None, device=None, target=None
        )

    def devices_only(self) -> Evidence:
        return self._replace(software=None, free_memory=None)

    def outcome(self, verdict: Verdict) -> Outcome:
        if verdict.status == "met":
            return "run"
        return "error" if verdict.is_fault() and not self.machine.skip_broken else "skip"

"""Probes each runtime once for each environment that could change its answer."""

import os
import re
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol

from ..errors import InputError
from ..hardware.kind import HOST, Kind, Kinds
from ..hardware.machine import Machine, Runtime
from ..hardware.placement import with_listed_indices
from ..hardware.target import Target
from .runner import ProbeRun

type Answer = dict[str, Any]

# Tells a probe that the target list or the framework's build names its kind.
_EXPECTED = "HWGATE_PROBE_EXPECTED"
_LOADER_VARIABLES = (_EXPECTED, "LD_", "DYLD_", *(["PATH"] if os.name == "nt" else []))
_MASK_NAME = re.compile("_VISIBLE_|_MASK$|_SELECTOR$|_ORDINAL$")


class Run(Protocol):
    """A probe that is under way, here or in an xdist controller."""

    owner: int  # The process that can wait for it.

    def answer(self) -> Answer: ...
    def cancel(self) -> None: ...


# Starts a probe somewhere else, or declines with None.
type Delegate = Callable[[str, dict[str, str]], Run | None]


def variables_of(kind: Kind, names: Iterable[str]) -> list[str]:
    """Those that could change what the kind's probe finds."""
    if kind.variables is None:
        return [name for name in names if not name.startswith("PYTEST_")]
    prefixes = kind.variables + _LOADER_VARIABLES
    return [name for name in names if name.startswith(prefixes)]


class Detector:
    """Starts probes, and keeps their answers for the session."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.delegate: Delegate | None = None
        self._frozen_environ: dict[str, str] | None = None
        self._runs: dict[object, Run] = {}
        self._answers: dict[object, Answer] = {}
        self._runtimes: dict[object, Runtime] = {}
        self._locks: dict[object, threading.Lock] = {}

    def freeze(self, environ: dict[str, str]) -> None:
        """Probe under this environment from now on, so that no test's `monkeypatch` counts."""
        self._frozen_environ = environ

    def environ(self, expected: bool = False) -> Mapping[str, str]:
        environ = os.environ if self._frozen_environ is None else self._frozen_environ
        return {**environ, _EXPECTED: "1"} if expected else environ

    def start(self, kind: Kind, environ: Mapping[str, str]) -> None:
        """Begins a probe without waiting, so that several run side by side."""
        # On Linux a probe dies with the thread that began it.
        if threading.current_thread() is threading.main_thread():
            self._begin(kind, environ, _key(kind, environ))

    def answer(self, kind: Kind, environ: Mapping[str, str]) -> Answer:
        """Safe to call from threads."""
        key = _key(kind, environ)
        with self._locks.setdefault(key, threading.Lock()):
            self._begin(kind, environ, key)
            if key not in self._answers:
                self._answers[key] = self._runs[key].answer()
        return self._answers[key]

    def runtime(self, kind: Kind, environ: Mapping[str, str]) -> Runtime:
        key = _key(kind, environ)
        if key not in self._runtimes:
            runtime = _with_masks(_runtime(kind, self.answer(kind, environ)), kind, environ)
            self._runtimes[key] = with_listed_indices(runtime, environ)
        return self._runtimes[key]

    def kinds_asked_about(self) -> set[str]:
        return {runtime.kind for runtime in self._runtimes.values()}

    def remember(self, kind: Kind, environ: Mapping[str, str], answer: Answer) -> None:
        """Spares a probe whose answer follows from another's."""
        self._answers[_key(kind, environ)] = answer

    def free_memory(self, kind: Kind, devices: Sequence[Target]) -> Sequence[int | str | None]:
        """For each device its free bytes, None if it does not say, or why the reading failed."""
        if kind.free_memory is None:
            return [None] * len(devices)
        arguments = [kind.free_memory, [device.identity for device in devices]]
        probe = f"{__package__}.child:read_free_memory"
        run = self._runs["free"] = ProbeRun(probe, arguments, self.environ(), self.timeout)
        answer = run.answer()
        return answer.get("value") or [answer["detail"]] * len(devices)

    def cancel_all_but(self, wanted: Iterable[tuple[Kind, Mapping[str, str]]] = ()) -> None:
        for key in self._runs.keys() - {_key(kind, environ) for kind, environ in wanted}:
            self._runs.pop(key).cancel()

    def _begin(self, kind: Kind, environ: Mapping[str, str], key: object) -> None:
        # A forked process cannot wait for its parent's children.
        is_under_way = key in self._runs and self._runs[key].owner == os.getpid()
        if key in self._answers or is_under_way:
            return
        if kind.absence and (reason := kind.absence()):
            self._answers[key] = {"state": "absent", "detail": reason}
        else:
            elsewhere = self.delegate(kind.name, dict(environ)) if self.delegate else None
            self._runs[key] = elsewhere or ProbeRun(
                kind.probe, kind.probe_arguments(), environ, self.timeout
            )


class Detection:
    """Drives the probes for one machine: which to start, and under which variables."""

    def __init__(self, detector: Detector, machine: Callable[[], Machine]) -> None:
        self._detector, self._machine = detector, machine

    def start(self, kinds: Iterable[str]) -> None:
        """Begins these probes side by side, without waiting."""
        machine = self._machine()
        for kind in () if machine.simulated else sorted(kinds):
            if kind == HOST or not machine.build.lacks(kind):
                self._detector.start(*self.probe_of(kind))

    def start_all(self) -> None:
        self.start({HOST, *self._machine().targets.kinds})

    def runtime(self, name: str, changes: Mapping[str, str | None] | None = None) -> Runtime:
        """Waits for the kind's probe. In `changes`, None unsets a variable."""
        kind, environ = self.probe_of(name)
        if changes:
            merged = {**environ, **changes}
            environ = {key: value for key, value in merged.items() if value is not None}
        return self._detector.runtime(kind, environ)

    def probe_of(self, kind: str) -> tuple[Kind, Mapping[str, str]]:
        machine = self._machine()
        is_listed = machine.targets.source is not None and kind in machine.targets.kinds
        is_expected = is_listed or machine.build.expects(kind)
        return machine.kinds[kind], self._detector.environ(is_expected)

    def variables_that_count(self, names: Collection[str]) -> set[str]:
        kinds = self._machine().kinds.values()
        return {name for kind in kinds for name in variables_of(kind, names)}

    def freeze_environment(self, environ: dict[str, str]) -> None:
        """From now on a changed variable does not count, and no superseded probe runs on."""
        self._detector.freeze(environ)
        self._detector.cancel_all_but(map(self.probe_of, self._machine().kinds))


def _key(kind: Kind, environ: Mapping[str, str]) -> object:
    names = variables_of(kind, environ)
    return kind.name, kind.probe, frozenset((name, environ[name]) for name in names)


def _runtime(kind: Kind, answer: Answer) -> Runtime:
    if answer.get("value") == []:
        return Runtime(kind.name, "absent", detail="its probe found no device")
    data = {"state": "available", "devices": answer["value"]} if "value" in answer else answer
    try:
        runtime = Runtime.from_data(kind.name, data, Kinds({kind.name: kind}))
    except (InputError, TypeError) as error:
        return Runtime(kind.name, "broken", detail=f"its probe gave a bad answer: {error}")
    lost = answer.get("lost")
    return runtime._replace(lost=len(lost), detail="; ".join(lost)) if lost else runtime


def _with_masks(runtime: Runtime, kind: Kind, environ: Mapping[str, str]) -> Runtime:
    """Names the variables that may hide more devices than these."""
    own = {device.mask[0] for device in runtime.devices if device.mask}
    related = variables_of(kind, environ) if own and kind.variables else ()
    names = sorted({*filter(_MASK_NAME.search, related), *own} & environ.keys())
    masks = " and ".join(f"{name}={environ[name]!r}" for name in names)
    return runtime.with_detail(masks and f"under {masks}")

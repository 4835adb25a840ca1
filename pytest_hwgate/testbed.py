"""The testbed: the machine and the software that a run's requirements are judged against."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from .errors import DriverError, GateError
from .frameworks import read_build
from .hardware.kind import HOST, Kind
from .hardware.machine import Machine, ProbedOnUse, Runtime
from .hardware.target import Target
from .hardware.target_list import TargetList, TargetSpec, parse_targets
from .probes.detector import Detector, variables_of
from .registry import Registry
from .requirements.device_cases import DeviceCase, judge_target
from .requirements.devices import DeviceAtom
from .requirements.logic import (
    NO_REQUIREMENT,
    Atom,
    Cost,
    Requirement,
    Text,
    as_requirement,
    either,
)
from .requirements.text_form import parse, vocabulary
from .requirements.verdict import Evidence, SoftwareChecks, Verdict
from .settings import FRAMEWORKS, Settings

_SECONDS_FOR_MEMORY = 3  # A driver frees a process's memory a moment after that has ended.


class Testbed:
    """This machine, a profile or a fleet, with the registered names and the target list."""

    __test__ = False

    def __init__(
        self,
        registry: Registry,
        settings: Settings,
        folder: Path = Path(),
        earlier: Testbed | None = None,
        lenient: bool = False,
    ) -> None:
        """It keeps what an `earlier` one found. `lenient` lets the list name kinds yet to come."""
        self.kinds = registry.kinds
        self.detector: Detector = earlier.detector if earlier else Detector(settings.timeout)
        self.software: SoftwareChecks = (
            earlier.software if earlier else SoftwareChecks(settings.timeout)
        )
        self.names = vocabulary(registry.kinds, registry.facts)
        self._parse = cache(lambda text: parse(text, self.names).replace_atoms(self._read_atom))
        self._settings = settings
        self._most_free: dict[Target, int] = {}
        self._seconds_to_wait = _SECONDS_FOR_MEMORY
        self._seen_by, self._build_of = cache(self._as_seen_by), cache(read_build)

        targets = TargetList.default(self.kinds, settings.framework)
        if given := settings.given.get("targets"):
            with given.blamed():
                specs = parse_targets(given.text, self.kinds, lenient)
            targets = TargetList.of(specs, given.source)
        found = ProbedOnUse(self.kinds, self._probe)
        self.machine = self._bare = real = Machine(
            found, self.kinds, targets, None, settings.skip_broken, settings.framework
        )
        self.fleet: list[Machine] = []
        if "as" in settings.given or "fleet" in settings.given:
            from .profiles import simulate, simulate_fleet, union

            self.fleet = settings.read("fleet", lambda text: simulate_fleet(text, real, folder), [])
            profile = settings.read("as", lambda text: simulate(text, real, folder), None)
            self.machine = profile or union(self.fleet)
        elif settings.framework:
            self.machine = self._seen_by(settings.framework)

    def missing_framework(self) -> str | None:
        """The complaint, if the framework that the settings name is missing where it counts."""
        framework = self._settings.framework
        if not framework or self.machine.simulated or self._build_of(framework):
            return None
        source = self._settings.given["framework"].source
        return f"{source}: {FRAMEWORKS[framework]} is not installed"

    # Reading requirements.

    def requirement(self, value: object) -> Requirement:
        """From a requirement or its text, with every name checked against the registered ones."""
        return as_requirement(value).replace_atoms(self._read_atom)

    def _read_atom(self, atom: Atom) -> Requirement:
        if isinstance(atom, Text):
            return self._parse(atom.text)
        return atom.for_kinds(self.kinds) if isinstance(atom, DeviceAtom) else atom

    def read_targets(self, entries: Iterable[object]) -> list[TargetSpec]:
        """From lists in text, configs and Targets, however they are nested."""
        specs: list[TargetSpec] = []
        for entry in entries:
            if isinstance(entry, str):
                specs += parse_targets(entry, self.kinds)
            elif isinstance(entry, list | tuple):
                specs += self.read_targets(entry)
            else:
                specs.append(TargetSpec.parse(entry, self.kinds))
        return specs

    # Judging them.

    def evidence(self, changed_variables: Mapping[str, str | None] | None = None) -> Evidence:
        """For one judgement, within which free memory is read once."""
        machine = self.machine
        if machine.simulated:
            return Evidence(machine, self.software, lambda device: device.total_memory)
        if changed_variables:
            found = ProbedOnUse(self.kinds, lambda kind: self._probe(kind, changed_variables))
            machine = replace(machine, found=found)
        readings: dict[str, list[int | str | None]] = {}

        def free_memory(device: Target) -> int | None:
            if device.kind not in readings:
                devices = machine.found[device.kind].devices
                readings[device.kind] = list(self.detector.free_memory(device.rules, devices))
            reading = readings[device.kind][device.index]
            if isinstance(reading, str):
                raise DriverError(f"the free memory of {device} cannot be read: {reading}")
            if reading is not None:
                self._most_free[device] = max(reading, self._most_free.get(device, 0))
            return reading

        def seen_by(framework: str) -> Machine:
            return replace(self._seen_by(framework), found=machine.found)

        return Evidence(machine, self.software, free_memory, seen_by=seen_by)

    def evidence_for_a_gate(
        self, requirement: Requirement, judge: Callable[[Evidence], Verdict]
    ) -> Evidence:
        """Waits for memory that was free earlier in this run, and raises if it stays taken."""
        deadline = time.monotonic() + self._seconds_to_wait
        while True:
            evidence = self.evidence()
            if requirement.cost() is not Cost.FREE_MEMORY:
                return evidence
            verdict = judge(evidence)
            if verdict.status == "met":
                self._seconds_to_wait = _SECONDS_FOR_MEMORY
            at_best = evidence._replace(free_memory=self._most_free.get)
            if verdict.status != "unmet" or judge(at_best).status != "met":
                return evidence
            if time.monotonic() >= deadline:
                self._seconds_to_wait = 0  # Each of the next tests would wait as vainly.
                raise GateError(
                    f"{verdict.reason()}, though it had enough earlier in this run. Free what "
                    "earlier tests hold, as with gc.collect() and torch.cuda.empty_cache() in a "
                    "fixture; if other workers use the device, mark this test hw_exclusive"
                )
            time.sleep(0.2)

    def fleet_evidence(self) -> list[Evidence]:
        """One per profile. Software, and kinds that no profile describes, are not judged."""
        described = {kind for machine in self.fleet for kind in machine.found}
        assumed = frozenset(self.machine.targets.kinds) - described
        return [Evidence(machine, assumed_kinds=assumed) for machine in self.fleet]

    def answer(self, requirement: Requirement, evidence: Evidence) -> Verdict:
        """For `hw.meets` and `hw.require`. Raises where a marker would error."""
        if self.fleet:
            each = (one._replace(software=evidence.software) for one in self.fleet_evidence())
            return either(map(requirement.judge, each))
        if len(kinds := self.kinds_to_probe(requirement, bool(evidence.kind))) > 1:
            self.start(kinds)
        return _unless_fault(requirement.judge(evidence), evidence)

    # Finding targets.

    def look_for(self, spec: TargetSpec) -> Verdict:
        evidence = self.evidence()
        verdict = judge_target(spec, NO_REQUIREMENT, evidence)
        return _unless_fault(verdict, evidence)

    def find_target(self, entry: object) -> Target:
        spec = self.machine.targets.confine(TargetSpec.parse(entry, self.kinds))[0]
        verdict = self.look_for(spec)
        if verdict.target is None:
            raise LookupError(f"there is no target {spec}: it {verdict.reason()}")
        return verdict.target

    # Probing.

    def kinds_to_probe(self, requirement: Requirement, in_case: bool = False) -> set[str]:
        """In a device case, the device atoms speak of that case's own device."""
        return {
            kind
            for atom, negated in requirement.atoms()
            if not (in_case and isinstance(atom, DeviceAtom))
            for kind in atom.kinds_to_probe(self.machine, negated)
        }

    def variables_that_count(self, names: Collection[str]) -> set[str]:
        return {name for kind in self.kinds.values() for name in variables_of(kind, names)}

    def start(self, kinds: Iterable[str]) -> None:
        """Begins these probes side by side, without waiting."""
        for kind in () if self.machine.simulated else sorted(kinds):
            if kind == HOST or kind not in self.machine.build_lacks:
                self.detector.start(*self.probe_of(kind))

    def start_all(self) -> None:
        self.start({HOST, *self.machine.targets.kinds})

    def freeze_environment(self, environ: dict[str, str]) -> None:
        """From now on a changed variable does not count, and no superseded probe runs on."""
        self.detector.freeze(environ)
        self.detector.cancel_all_but(map(self.probe_of, self.kinds))

    def devices_in_brief(self) -> dict[str, str]:
        """By kind, for those that a profile describes or that the run has asked about."""
        from .reports.machines import in_brief

        asked = self.machine.found if self.machine.simulated else self.detector.kinds_asked_about()
        runtimes = (self.machine.runtime_even_if_unlisted(k) for k in self.kinds if k in asked)
        return {runtime.kind: in_brief(runtime) for runtime in runtimes}

    def has_what_the_build_lacks(self, case: DeviceCase) -> bool:
        """Whether the machine has a device for this case that the framework's build cannot use."""
        lacks = case.machine_in(self.evidence()).build_lacks
        runtimes = (self._bare.runtime(kind) for kind in case.kinds() if kind in lacks)
        return any(runtime.state in ("available", "broken") for runtime in runtimes)

    def probe_of(self, kind: str) -> tuple[Kind, Mapping[str, str]]:
        machine = self.machine
        is_listed = machine.targets.source is not None and kind in machine.targets.kinds
        return self.kinds[kind], self.detector.environ(is_listed or kind in machine.build_toolkits)

    def _probe(self, name: str, changes: Mapping[str, str | None] | None = None) -> Runtime:
        kind, environ = self.probe_of(name)
        if changes:
            merged = {**environ, **changes}
            environ = {key: value for key, value in merged.items() if value is not None}
        return self.detector.runtime(kind, environ)

    def _as_seen_by(self, framework: str) -> Machine:
        build = self._build_of(framework)
        driven = [kind.name for kind in self.kinds.values() if framework in kind.frameworks]
        missing = dict.fromkeys(driven, f"{FRAMEWORKS[framework]} is not installed")
        lacks, toolkits = (build.lacks, build.toolkits) if build else (missing, {})
        return replace(self._bare, framework=framework, build_lacks=lacks, build_toolkits=toolkits)


def _unless_fault(verdict: Verdict, evidence: Evidence) -> Verdict:
    if evidence.outcome(verdict) == "error":
        raise GateError(verdict.reason())
    return verdict


def detect_machine(settings: Settings) -> Machine:
    """The real machine, whatever a profile or a framework says, with every probe finished."""
    kept = {name: settings.given[name] for name in settings.given.keys() - {"as", "framework"}}
    testbed = Testbed(Registry(), Settings(kept))
    try:
        testbed.start_all()
        return replace(testbed.machine, found=testbed.machine.runtimes())
    finally:
        testbed.detector.cancel_all_but()

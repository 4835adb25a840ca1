"""The testbed: the machine and the software that a run's requirements are judged against."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from .errors import GateError
from .frameworks import read_build
from .free_memory import FreeMemory
from .hardware.machine import Machine, ProbedOnUse
from .hardware.target import Target
from .hardware.target_list import TargetList, TargetSpec, parse_targets
from .probes.detector import Detection, Detector
from .registry import Registry
from .requirements.device_cases import DeviceCase, judge_target, kinds_to_probe
from .requirements.logic import NO_REQUIREMENT, Cost, Requirement, either
from .requirements.verdict import Evidence, SoftwareChecks, Verdict
from .requirements.vocabulary import Vocabulary
from .settings import FRAMEWORKS, Settings


class Testbed:
    """This machine, a profile or a fleet, as the settings and the registered names shape it."""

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
        self.vocabulary = Vocabulary(registry.kinds, registry.facts)
        self.detector: Detector = earlier.detector if earlier else Detector(settings.timeout)
        self.software: SoftwareChecks = (
            earlier.software if earlier else SoftwareChecks(settings.timeout)
        )
        self._settings = settings
        self._free_memory = FreeMemory(self.detector)
        self._seen_by, self._build_of = cache(self._as_seen_by), cache(read_build)

        targets = TargetList.default(self.kinds, settings.framework)
        if given := settings.given.get("targets"):
            with given.blamed():
                specs = parse_targets(given.text, self.kinds, lenient)
            targets = TargetList.of(specs, given.source)
        self.detection = Detection(self.detector, lambda: self.machine)
        found = ProbedOnUse(self.kinds, self.detection.runtime)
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

    def evidence(self, changed_variables: Mapping[str, str | None] | None = None) -> Evidence:
        """For one judgement, within which free memory is read once."""
        machine = self.machine
        if machine.simulated:
            return Evidence(machine, self.software, lambda device: device.total_memory)
        if changed_variables:
            found = ProbedOnUse(self.kinds, lambda k: self.detection.runtime(k, changed_variables))
            machine = replace(machine, found=found)

        def seen_by(framework: str) -> Machine:
            return replace(self._seen_by(framework), found=machine.found)

        return Evidence(machine, self.software, self._free_memory.reader(machine), seen_by=seen_by)

    def evidence_for_a_gate(
        self, requirement: Requirement, judge: Callable[[Evidence], Verdict]
    ) -> Evidence:
        """Unlike a question, a gate waits for free memory."""
        if requirement.cost() is Cost.FREE_MEMORY:
            return self._free_memory.wait(self.evidence, judge)
        return self.evidence()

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
        if len(kinds := kinds_to_probe(requirement, self.machine, bool(evidence.kind))) > 1:
            self.detection.start(kinds)
        return _unless_fault(requirement.judge(evidence), evidence)

    def look_for(self, spec: TargetSpec) -> Verdict:
        evidence = self.evidence()
        return _unless_fault(judge_target(spec, NO_REQUIREMENT, evidence), evidence)

    def find_target(self, entry: object) -> Target:
        spec = self.machine.targets.confine(TargetSpec.parse(entry, self.kinds))[0]
        verdict = self.look_for(spec)
        if verdict.target is None:
            raise LookupError(f"there is no target {spec}: it {verdict.reason()}")
        return verdict.target

    def has_what_the_build_lacks(self, case: DeviceCase) -> bool:
        """Whether the machine has a device for this case that the framework's build cannot use."""
        lacks = case.machine_in(self.evidence()).build_lacks
        runtimes = (self._bare.runtime(kind) for kind in case.kinds() if kind in lacks)
        return any(runtime.state in ("available", "broken") for runtime in runtimes)

    def devices_in_brief(self) -> dict[str, str]:
        """By kind, for those that a profile describes or that the run has asked about."""
        asked = self.machine.found if self.machine.simulated else self.detector.kinds_asked_about()
        runtimes = (self.machine.runtime_even_if_unlisted(k) for k in self.kinds if k in asked)
        return {runtime.kind: runtime.in_brief() for runtime in runtimes}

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
        testbed.detection.start_all()
        return replace(testbed.machine, found=testbed.machine.runtimes())
    finally:
        testbed.detector.cancel_all_but()

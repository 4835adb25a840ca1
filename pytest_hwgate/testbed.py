"""The testbed: the machine and the software that a run's requirements are judged against."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from .errors import GateError, InputError, unknown_name
from .frameworks import AnyBuild, Framework, InstalledBuild
from .free_memory import FreeMemory
from .hardware.machine import Build, Machine, ProbedOnUse
from .hardware.target import Target
from .hardware.target_list import TargetList, TargetSpec, parse_targets
from .kinds.torch_extension import KIND as EXTENSION
from .kinds.torch_extension import is_a_known_type
from .probes.detector import Detection, Detector
from .registry import Registry
from .requirements.device_cases import DeviceCase, judge_target, kinds_to_probe
from .requirements.logic import NO_REQUIREMENT, Cost, Requirement, either
from .requirements.run_device import AUTO, RunDevice, framework_name_of, judge_without_a_case
from .requirements.verdict import Evidence, SoftwareChecks, Verdict
from .requirements.vocabulary import Vocabulary
from .settings import Settings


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
        self.detector: Detector = earlier.detector if earlier else Detector(settings.timeout)
        self.software: SoftwareChecks = (
            earlier.software if earlier else SoftwareChecks(settings.timeout)
        )
        self._settings, self._frameworks = settings, registry.frameworks
        self._free_memory = FreeMemory(self.detector)
        self._seen_by = cache(self._as_seen_by)

        framework = _chosen_framework(registry, settings, lenient)
        self.kinds = registry.kinds_for(framework)
        self.vocabulary = Vocabulary(self.kinds, registry.facts)
        targets = TargetList.default(self.kinds, framework and framework.name)
        if given := settings.given.get("targets"):
            with given.blamed():
                specs = parse_targets(given.text, self.kinds, lenient)
            targets = TargetList.of(specs, given.source)
        self.run_device = settings.read(
            "device", lambda text: self._run_device(text, lenient), None
        )
        self._device_or_auto = self.run_device or RunDevice()
        self._on_the_runs_device = self._judge_on_the_device if self.run_device else None
        self._start_candidates_once = cache(self._start_candidates)
        self.detection = Detection(self.detector, lambda: self.machine)
        found = ProbedOnUse(self.kinds, self.detection.runtime)
        build = AnyBuild(self._with_checked_kinds(framework)) if framework else Build()
        self.machine = self._bare = real = Machine(
            found, self.kinds, targets, None, settings.skip_broken, build
        )
        self.fleet: list[Machine] = []
        if "as" in settings.given or "fleet" in settings.given:
            from .profiles import simulate, simulate_fleet, union

            self.fleet = settings.read("fleet", lambda text: simulate_fleet(text, real, folder), [])
            profile = settings.read("as", lambda text: simulate(text, real, folder), None)
            self.machine = profile or union(self.fleet)
        elif framework:
            self.machine = self._seen_by(framework.name)

    def _run_device(self, text: str, lenient: bool) -> RunDevice | None:
        """The word none lets one job set aside the project's own setting."""
        if text.lower() in (AUTO, "none"):
            return RunDevice() if text.lower() == AUTO else None
        try:
            return RunDevice(TargetSpec.parse(text, self.kinds))
        except InputError:
            if self._settings.framework == "torch" and (specs := self.torch_specs(text.lower())):
                return RunDevice(specs[0])
            if lenient:
                return None
            raise

    def _with_checked_kinds(self, framework: Framework) -> Framework:
        is_chosen = framework.name == self._settings.framework
        return framework._replace(backends=tuple(self.kinds.backends.values()) * is_chosen)

    def torch_specs(self, name: str) -> tuple[TargetSpec, ...]:
        """What a device string of PyTorch's may mean. Nothing, if it is no such string."""
        device_type, colon, index = name.partition(":")
        if colon and not (index.isdecimal() and len(index) < 7):
            return ()
        spec = TargetSpec("", int(index) if colon else None, as_process_counts=True)
        kinds = [kind.name for kind in self.kinds.values() if kind.torch_name() == device_type]
        if not kinds and (
            is_a_known_type(device_type) or device_type in self.extension_device_types()
        ):
            kinds, spec = [*{EXTENSION.name} & self.kinds.keys()], spec._replace(picked=device_type)
        return tuple(spec._replace(kind=kind) for kind in kinds)

    def extension_device_types(self) -> list[str]:
        """The device type that a package has added to PyTorch, if it has such a device here."""
        if "as" in self._settings.given or "fleet" in self._settings.given:
            return []
        if EXTENSION.name not in self.kinds:
            return []
        runtime = self.detector.runtime(self.kinds[EXTENSION.name], self.detector.environ())
        if runtime.state == "broken":
            raise GateError(str(runtime))
        return [device.attrs["platform"] for device in runtime.devices[:1]]

    def missing_framework(self) -> str | None:
        """The complaint, if the framework that the settings name is missing where it counts."""
        build = self.machine.build
        if not isinstance(build, InstalledBuild) or build.files():
            return None
        return f"{self._settings.given['framework'].source}: {build.label} is not installed"

    def evidence(self, changed_variables: Mapping[str, str | None] | None = None) -> Evidence:
        """For one judgement, within which free memory is read once."""
        machine = self.machine
        evidence = Evidence(machine, self.software, run_device=self._on_the_runs_device)
        if machine.simulated:
            return evidence._replace(free_memory=lambda device: device.total_memory)
        if changed_variables:
            found = ProbedOnUse(self.kinds, lambda k: self.detection.runtime(k, changed_variables))
            machine = replace(machine, found=found)

        def seen_by(framework: str) -> Machine:
            return replace(self._seen_by(framework), found=machine.found)

        free_memory = self._free_memory.reader(machine)
        return evidence._replace(machine=machine, free_memory=free_memory, seen_by=seen_by)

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
        usual = (kind for kind in self.machine.targets.kinds if not self.kinds[kind].is_rare)
        first = Evidence(self.machine, assumed_kinds=frozenset(usual) - described)
        return [
            first._replace(machine=one, run_device=self._on_the_runs_device) for one in self.fleet
        ]

    def answer(self, requirement: Requirement, evidence: Evidence) -> Verdict:
        """For `hw.meets` and `hw.require`. Raises where a marker would error."""
        if self.fleet:
            each = (one._replace(software=evidence.software) for one in self.fleet_evidence())
            plain = evidence.run_device is None
            each = (one.off_device() if plain else one for one in each)
            return either(judge_without_a_case(requirement, one) for one in each)
        in_case = bool(evidence.kind or evidence.run_device)
        if len(kinds := kinds_to_probe(requirement, self.machine, in_case)) > 1:
            self.detection.start(kinds)
        return _unless_fault(judge_without_a_case(requirement, evidence), evidence)

    def find_run_device(self, evidence: Evidence) -> Verdict:
        """Where the run has no device of its own, the one that `auto` would pick."""
        return self._judge_on_the_device(NO_REQUIREMENT, evidence)

    def _judge_on_the_device(self, requirement: Requirement, evidence: Evidence) -> Verdict:
        self._start_candidates_once()
        return self._device_or_auto.judge(requirement, evidence)

    def _start_candidates(self) -> None:
        self.detection.start(self._device_or_auto.candidates(self.machine))

    def default_device(self) -> str:
        found = self.find_run_device(self.evidence())
        spec = self._device_or_auto.spec_on(self.machine)
        return framework_name_of(spec, found, self.machine.build.name)

    def describe_run_device(self) -> tuple[str, str]:
        """Its backend and type, which two runs must share, and its name. Empty if there is none."""
        with contextlib.suppress(GateError):
            if self.run_device and (found := self.find_run_device(self.evidence()).target):
                name = f"{found} {found.describe()}"
                own = found.backend_name
                return f"{own or found.kind} {found.type}", f"{own} on {name}" if own else name
        return "", ""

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
        build = case.machine_in(self.evidence()).build
        specs = (s for s in case.specs if s.needs_device and build.lacks(s.kind, s.backend))
        runtimes = (self._bare.runtime(spec.kind) for spec in specs)
        return any(runtime.state in ("available", "broken") for runtime in runtimes)

    def devices_in_brief(self) -> dict[str, str]:
        """By kind, for those that a profile describes or that the run has asked about."""
        asked = self.machine.found if self.machine.simulated else self.detector.kinds_asked_about()
        runtimes = (self.machine.runtime_even_if_unlisted(k) for k in self.kinds if k in asked)
        shown = filter(self.machine.is_worth_a_mention, runtimes)
        return {runtime.kind: runtime.in_brief() for runtime in shown}

    def _as_seen_by(self, name: str) -> Machine:
        framework = self._with_checked_kinds(self._frameworks[name])
        build = InstalledBuild(framework, self.kinds, self.detector.environ)
        return replace(self._bare, build=build)


def _chosen_framework(registry: Registry, settings: Settings, lenient: bool) -> Framework | None:
    name = settings.framework
    if name is None or name in registry.frameworks or lenient:
        return registry.frameworks.get(name or "")
    with settings.given["framework"].blamed():
        problem = unknown_name("framework", name, [*registry.frameworks, "none"])
        raise InputError(f"{problem}. A conftest can register another with add_framework")


def _unless_fault(verdict: Verdict, evidence: Evidence) -> Verdict:
    if evidence.outcome(verdict) == "error":
        raise GateError(verdict.reason())
    return verdict


@contextlib.contextmanager
def real_testbed(settings: Settings) -> Iterator[Testbed]:
    """Of the real machine, whatever a profile or a framework says. No probe outlives it."""
    names = settings.given.keys() - {"as", "framework", "device"}
    testbed = Testbed(Registry(), Settings({name: settings.given[name] for name in names}))
    try:
        testbed.detection.start_all()
        yield testbed
    finally:
        testbed.detector.cancel_all_but()

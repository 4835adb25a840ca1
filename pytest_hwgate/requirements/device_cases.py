"""Device cases: the runs of one test on one device each, and how a requirement judges them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..errors import GateError, InputError
from ..hardware.kind import HOST, Backend, Kinds
from ..hardware.machine import Machine, Runtime
from ..hardware.target import Target
from ..hardware.target_list import TargetSpec
from ..text import required_text
from . import arguments
from .devices import DeviceAtom
from .logic import Assumption, Atom, Requirement, Wrapper, both, either
from .verdict import MET, UNJUDGED, Evidence, Verdict

GPU_MARK = "gpu"


@dataclass(frozen=True, repr=False)
class DeviceCase:
    """The parameter behind `target`, `session_target` or one of `hw.torch_devices`."""

    id: str
    specs: tuple[TargetSpec, ...] = ()  # Alternatives: PyTorch's "cuda" is CUDA or ROCm.
    entry: str = ""  # The entry of the target list that it came from.
    named: bool = False  # The project named that entry, so it needs a run of its own.
    gates_pick_device: bool = True  # The gates choose among the kind's devices.
    framework: str | None = None  # The one whose build must be able to use the device.
    mistake: str = ""

    def __repr__(self) -> str:
        return self.id

    def narrowed(self, keep: Callable[[TargetSpec], bool]) -> DeviceCase:
        return replace(self, specs=tuple(filter(keep, self.specs)))

    def kinds(self) -> list[str]:
        return [spec.kind for spec in self.specs]

    def kinds_to_probe(self, evidence: Evidence) -> set[str]:
        machine = self.machine_in(evidence)
        listed = (s for s in self.specs if s.kind in machine.targets.kinds or not s.needs_device)
        return {spec.kind for spec in listed if not machine.build.lacks(spec.kind, spec.backend)}

    def machine_in(self, evidence: Evidence) -> Machine:
        if self.framework and evidence.seen_by:
            return evidence.seen_by(self.framework)
        return evidence.machine

    def judge(self, requirement: Requirement, evidence: Evidence) -> Verdict:
        if not self.specs:
            return Verdict("unmet", "another target", (f"its markers leave out {self.id}",))
        evidence = evidence._replace(machine=self.machine_in(evidence))
        verdict = either(
            judge_target(spec, requirement, evidence, self.gates_pick_device) for spec in self.specs
        )
        device, framework = verdict.target, self.framework or evidence.machine.build.name
        if device and device.type == "virtual" and framework == "torch" and not self.named:
            # PyTorch calls a hosted Mac's device available, and then cannot allocate on it.
            found = f"{device} is {device.describe()}; name it to run there all the same"
            return Verdict("unmet", "a device that is not virtual", (found,), states=("available",))
        return verdict


@dataclass(frozen=True, repr=False)
class OnTargets(Wrapper):
    """A gate that applies to some devices only, as one whose `when=` asks about the `target`."""

    applies: Callable[[Target], bool]
    holds_elsewhere: bool  # True for a gate, and false for the condition of an xfail.

    def judge(self, evidence: Evidence, negated: bool = False) -> Verdict:
        if evidence.target is None or not self.applies(evidence.target):
            return MET if self.holds_elsewhere != negated else Verdict("unmet")
        return self.part.judge(evidence, negated)

    def may_hold(self, assumption: Assumption, negated: bool = False) -> bool:
        return True


@dataclass(frozen=True, repr=False)
class BackendAtom(Atom):
    """The case, or the run's device, is one of these backends."""

    names: tuple[str, ...]

    def __str__(self) -> str:
        return arguments.call_text("backend", self.names)

    def for_kinds(self, kinds: Kinds) -> BackendAtom:
        """With each name as it is registered. A kind stands for all of its backends."""
        known = kinds.backends

        def registered(name: str) -> str:
            if name.lower() in known:
                return known[name.lower()].name
            return name.lower() if _kind_of_platform(name, kinds) else kinds.find(name).name

        return BackendAtom(tuple(map(registered, self.names)))

    def backends(self, kinds: Kinds) -> list[Backend]:
        """A kind, or one of its platforms, is given as a backend of that kind."""
        return [
            kinds.backends.get(name.lower())
            or Backend(name, _kind_of_platform(name, kinds) or name, False)
            for name in self.names
        ]

    def is_met_by(self, kind: str, backend: str, kinds: Kinds) -> bool | None:
        """None where the device's platform decides."""
        is_kind = kind in self.names and not (backend and kind in kinds.backends)
        if is_kind or backend in self.names:
            return True
        return None if any(_kind_of_platform(n, kinds) == kind for n in self.names) else False

    def need(self, evidence: Evidence) -> str:
        return f"the backend {' or '.join(self.names)}"

    def find(self, evidence: Evidence, negated: bool) -> Verdict:
        if evidence.kind is None:
            raise GateError(f"{self} needs a test with a device case, or hwgate_device to be set")
        is_met = self.is_met_by(evidence.kind, evidence.backend, evidence.machine.kinds)
        found = f"the backend is {evidence.backend or evidence.kind}"
        if is_met is None and evidence.device:
            platforms = evidence.device.platform_names()
            is_met = any(name in platforms for name in self.names)
            found = f"the backend is {platforms[-1]}" if platforms else found
        return Verdict("met" if is_met else "unmet", found=(found,))


def _kind_of_platform(name: str, kinds: Kinds) -> str | None:
    """The kind with a well-known platform of this name, as PyTorch's "npu" is."""
    name = name.lower()
    if name in kinds.backends or any(name in (k.name, *k.aliases) for k in kinds.values()):
        return None
    return next((k.name for k in kinds.values() if name in k.platform_aliases.values()), None)


def backend(*names: str) -> BackendAtom:
    """The case, or the run's device, is one of these backends."""
    if not names:
        raise InputError("backend needs a name, such as 'cuda'")
    return BackendAtom(tuple(required_text("a backend's name", name) for name in names))


@dataclass(frozen=True, repr=False)
class HostBackend(Atom):
    """A backend that runs on the host is listed and built in, whatever the test's own device."""

    spec: TargetSpec

    def __str__(self) -> str:
        return self.spec.backend

    def need(self, evidence: Evidence) -> str:
        return self.spec.backend

    def find(self, evidence: Evidence, negated: bool) -> Verdict:
        runtime = runtime_of(self.spec, evidence.machine)
        if not runtime.devices:
            return Verdict.unavailable(runtime)
        return Verdict("met", found=(f"{self} is available",))


def runtime_of(spec: TargetSpec, machine: Machine, is_listed: bool = False) -> Runtime:
    """The state of the entry's kind, as far as its backend can use it."""
    if not is_listed and machine.targets.leaves_out(spec):
        return Runtime(
            spec.backend, "disabled", (), f"it is not listed in {machine.targets.source}"
        )
    if spec.backend and (lack := machine.build.lacks(spec.kind, spec.backend)):
        return lack._replace(kind=spec.backend)
    return machine.runtime(spec.kind) if spec.needs_device else machine.host()


def judge_target(
    spec: TargetSpec,
    requirement: Requirement,
    evidence: Evidence,
    gates_pick_device: bool = True,
    is_listed: bool = False,
) -> Verdict:
    """Binds the first device of the entry that meets the requirement."""
    if spec.kind in evidence.assumed_kinds:
        return UNJUDGED
    runtime = runtime_of(spec, evidence.machine, is_listed)
    label = spec.backend or evidence.machine.kinds[spec.kind].label
    evidence = evidence._replace(kind=spec.kind, backend=spec.backend)
    if not runtime.devices:
        missing = Verdict.unavailable(runtime, label)
        if missing.status == "broken":  # That is no error for a case that is ruled out anyway.
            return both([missing, requirement.judge(evidence)])
        gates = requirement.judge(evidence.devices_only())
        return missing if gates.status == "met" else missing._replace(note=gates.note)
    devices = [device for device in runtime.devices if spec.admits(device)]
    if not devices:
        found = runtime.describe_count()
        is_named = any(map(spec._replace(device_index=None).admits, runtime.devices))
        found = found if is_named else f"{found}, none so named"
        return Verdict("unmet", str(spec), (found,)).minding_losses(runtime)
    arch = dict(spec.given).get("arch")
    failed = {}
    for device in devices if gates_pick_device else devices[:1]:
        target = spec.shape(device)
        if arch and device.definition.archs.runs(device.attrs, arch) is False:
            verdict = Verdict("unmet", f"{label} {arch}", (f"{device} is {device.describe()}",))
            verdict = verdict.minding_losses(runtime)
        else:
            verdict = requirement.judge(evidence.on(device, target))
        if verdict.status == "met":
            return verdict._replace(devices=(device, *verdict.devices), target=target)
        failed[device] = verdict
    return either(failed[device] for device in _worth_naming(failed))


def _worth_naming(failed: dict[Target, Verdict]) -> Iterable[Target]:
    """The first device, and the best other one: any in doubt, or else the newest and largest."""
    first, *others = failed

    def rank(device: Target) -> tuple[object, ...]:
        return failed[device].doubt(), device.compute_version or (0, 0), device.total_memory or 0

    return [first, max(others, key=rank)] if others else [first]


def may_run_on(spec: TargetSpec, requirement: Requirement, kinds: Kinds) -> bool:
    """Whether a case of this entry could meet the requirement on some machine."""
    return requirement.may_hold(_in_case(spec, kinds))


def _in_case(spec: TargetSpec | None, kinds: Kinds) -> Assumption:
    """What holds on every machine where a case of this entry runs."""

    def assumption(atom: Atom) -> bool | None:
        if spec and isinstance(atom, BackendAtom):
            return atom.is_met_by(spec.kind, spec.backend, kinds)
        if spec is None or not isinstance(atom, DeviceAtom):
            return None
        kind = spec.kind
        if not atom.could_match(kinds[kind]) or (kind == HOST and atom.needs_gpu(kinds)):
            return False
        return True if atom.is_plain() and atom.kind == kind else None

    return assumption


def kinds_to_probe(requirement: Requirement, machine: Machine, in_case: bool = False) -> set[str]:
    """In a device case, the device atoms speak of that case's own device."""
    return {
        kind
        for atom, negated in requirement.atoms()
        if not (in_case and isinstance(atom, DeviceAtom))
        for kind in atom.kinds_to_probe(machine, negated)
    }


def device_atoms(requirement: Requirement) -> Sequence[DeviceAtom]:
    return [atom for atom, _ in requirement.atoms() if isinstance(atom, DeviceAtom)]


def implied_marks(requirement: Requirement, spec: TargetSpec | None, kinds: Kinds) -> set[str]:
    """The kinds that a test cannot run without, and "gpu" if it cannot run without one."""
    given = _in_case(spec, kinds)

    def fails_without(lost: str) -> bool:
        def needs_it(one: Backend) -> bool:
            if lost != GPU_MARK or one.kind is None:
                return one.kind == lost
            is_gpu = kinds[one.kind].always_gpu or _has_only_gpu_backends(one.kind, kinds)
            return one.is_gpu or is_gpu

        def assumption(atom: Atom) -> bool | None:
            if spec is None and isinstance(atom, BackendAtom):
                return False if all(map(needs_it, atom.backends(kinds))) else None
            if not isinstance(atom, DeviceAtom):
                return None
            needs_gpu = atom.needs_gpu(kinds) or _has_only_gpu_backends(atom.kind, kinds)
            is_lost = needs_gpu if lost == GPU_MARK else atom.kind == lost
            return False if is_lost else given(atom)

        return not requirement.may_hold(assumption)

    if spec is None:
        named = {atom.kind for atom in device_atoms(requirement)}
        for atom, _ in requirement.atoms():
            if isinstance(atom, BackendAtom):
                named |= {one.kind for one in atom.backends(kinds) if one.kind}
        return set(filter(fails_without, named & kinds.keys() | {GPU_MARK}))
    marks = {spec.kind} if spec.needs_device else set()
    is_gpu = kinds[spec.kind].always_gpu or (
        spec.backend and kinds.backends[spec.backend.lower()].is_gpu
    )
    if is_gpu or (requirement.may_hold(given) and fails_without(GPU_MARK)):
        return {*marks, GPU_MARK}
    return marks


def _has_only_gpu_backends(kind: str, kinds: Kinds) -> bool:
    return {one.is_gpu for one in kinds.backends.values() if one.kind == kind} == {True}
